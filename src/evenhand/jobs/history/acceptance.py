"""Which level an acceptance is of: where the metric was when it was given, and not all that came since the fall."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from evenhand.core.outcomes import reaches
from evenhand.evidence.drift import FEWEST_TO_KNOW_DAYS
from evenhand.evidence.findings import LARGE_FALL
from evenhand.evidence.proportions import proportion
from evenhand.jobs.history.readings import MeanReading, RunReadings, SeriesKey

ONE_LEVEL = 0.05
"""Runs that differ by less are at one level, however many cases they have."""
MATERIAL_FALL = 0.1
"""A slice that is this much lower went down with the whole, however much further the whole fell."""


def end_digest(run: RunReadings, digest: str) -> str:
    """Return what the newest run keeps, to say that it was the newest when a fall from `run` on was accepted."""
    return f"until {run.work.run} {digest}"


def accepted_at(runs: Sequence[RunReadings], key: SeriesKey, began: int) -> int | None:
    """Return the run that was the newest when a fall from `began` on was accepted, if the records say."""
    digest = end_digest(runs[began], key.digest(began))
    return next((place for place, run in enumerate(runs) if digest in run.work.accepted), None)


def held_its_level(key: SeriesKey, runs: Sequence[RunReadings], earlier: Sequence[int], since: Sequence[int]) -> bool:
    """Return whether a slice stayed where it was in the `earlier` runs, while its whole fell in those `since`."""
    whole, own = _step(key.whole, runs, earlier, since), _step(key, runs, earlier, since)
    if whole is None:
        return False
    material = min(MATERIAL_FALL, whole.fall / 2)
    if own and reaches(own.fall, material):
        return False
    others = {each for at in since for each in runs[at].readings if each.column == key.column and each != key}
    steps = [step for each in others if each.whole == key.whole and (step := _step(each, runs, earlier, since))]
    is_broad = sum(reaches(step.fall, material) for step in steps) > len(steps) / 2
    # Where most slices fell, one that did not may only have been lucky, and would raise the same alarm days later.
    if not is_broad or own is None:
        return not is_broad
    units = max(1, round(own.units))
    return proportion(round(own.mean * units), units).low > own.mean + own.fall - whole.fall


class _SliceStep(NamedTuple):
    fall: float
    mean: float
    units: float


def _step(
    key: SeriesKey, runs: Sequence[RunReadings], earlier: Sequence[int], since: Sequence[int]
) -> _SliceStep | None:
    """Return how far some runs' pooled mean is under the median of the earlier ones."""

    def counted(places: Sequence[int]) -> list[MeanReading]:
        found = (runs[place].readings.get(key) for place in places)
        return [each for each in found if each and each.counted != "none" and not each.is_worst_case]

    before, after = counted(earlier), counted(since)
    if not before or not after:
        return None
    units = [each.precision.units for each in after]
    mean = fmean([each.mean.estimate for each in after], units)
    return _SliceStep(median(each.mean.estimate for each in before) - mean, mean, sum(units))


def accepted_level(
    readings: Mapping[int, MeanReading], earlier: Sequence[int], since: Sequence[int], end: int | None
) -> tuple[int, bool] | None:
    """Return the first run of an accepted level, and whether that is the old level. None means all the runs since.

    Args:
        readings: The figure of each run that counts.
        earlier: The runs of the old level.
        since: The runs from the fall on.
        end: The newest run when the fall was accepted, if the records say.
    """
    means = {place: each.mean.estimate for place, each in readings.items()}
    since = [place for place in since if place in means]
    if end is None:  # A large rise soon after the fall may have come before the acceptance, so it is taken to have.
        risen = (place for place in since[:FEWEST_TO_KNOW_DAYS] if reaches(means[place] - means[since[0]], LARGE_FALL))
        end = next(risen, -1)
    seen = [place for place in since if place <= end]
    apart = [place for place in seen if _are_apart(readings[place], readings[seen[-1]])]
    if not apart:
        return None
    first = seen[seen.index(apart[-1]) + 1]
    fallen, old = fmean(means[place] for place in seen), [means[place] for place in earlier if place in means]
    return first, bool(old) and fallen < (fallen + median(old)) / 2 < means[seen[-1]]


def _are_apart(run: MeanReading, newest: MeanReading) -> bool:
    """A newest run that is small may raise the level, but lowers it only beyond chance."""
    then, now = run.mean, newest.mean
    is_lower = now.estimate < then.low and now.high < then.estimate
    return (now.estimate > then.high or is_lower) and reaches(abs(then.estimate - now.estimate), ONE_LEVEL)
