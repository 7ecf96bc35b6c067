"""Which level an acceptance is of: where the metric was when it was given, and not all that came since the fall."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple, Self

from evenhand.core.outcomes import reaches
from evenhand.evidence.proportions import proportion
from evenhand.jobs.history.marks import HistorySetup, Measuring
from evenhand.jobs.history.readings import MeanReading, RunReadings, SeriesKey

ONE_LEVEL = 0.05
"""Runs that differ by less are at one level, however many cases they have."""
MATERIAL_FALL = 0.1
"""Where most slices are this much lower, they went down with the whole, however much further the whole fell."""


def end_digest(run: RunReadings, digest: str) -> str:
    """Return what the newest run keeps, to say that it was the newest when a fall from `run` on was accepted."""
    return f"until {run.work.run} {digest}"


class Acceptance(NamedTuple):
    """One acceptance that bears on a series.

    Attributes:
        began: The place of the run at which the accepted fall began.
        given: That of the run that was then the newest, if the records say.
        is_own: Whether the series itself was accepted. Otherwise it is a slice, and its whole metric was.
    """

    began: int
    given: int | None
    is_own: bool


def acceptances_of(key: SeriesKey, runs: Sequence[RunReadings]) -> list[Acceptance]:
    """Return the acceptances of a series and of its whole, in the order of their falls."""
    found = []
    for began, run in enumerate(runs):
        if not run.work.accepted:
            continue
        if accepted := next((each for each in (key, key.whole) if each.digest(began) in run.work.accepted), None):
            end = end_digest(run, accepted.digest(began))
            given = next((place for place, each in enumerate(runs) if end in each.work.accepted), None)
            found.append(Acceptance(began, given, is_own=accepted is key))
    return found


LevelKey = tuple[HistorySetup, int | None]
"""A setup, and the run at which the last acceptance for it began, if there is one."""


@dataclass(frozen=True, kw_only=True)
class HeldLevels:
    """Sorts one series' runs by the level that each is held to. Runs are given by their places in the history.

    Attributes:
        key: What the series follows.
        runs: All the history's runs.
        measured: How each run that has the series' metric measured it.
        acceptances: Its own, and those of its whole where it had gone down too, by the run at which each began.
    """

    key: SeriesKey
    runs: Sequence[RunReadings]
    measured: Mapping[int, Measuring]
    acceptances: Mapping[int, Acceptance]

    @classmethod
    def of(cls, key: SeriesKey, runs: Sequence[RunReadings], measured: Mapping[int, Measuring]) -> Self:
        kept: dict[int, Acceptance] = {}
        for acceptance in acceptances_of(key, runs):
            began, given, is_own = acceptance
            if not is_own and began in measured and given is not None:
                alike = [place for place, each in measured.items() if each.setup is measured[began].setup]
                first = max((place for place in kept if place in alike), default=0)
                earlier = [place for place in alike if first <= place < began]
                if _held_its_level(key, runs, earlier, [place for place in alike if began <= place <= given]):
                    continue
            kept[began] = acceptance
        return cls(key=key, runs=runs, measured=measured, acceptances=kept)

    @property
    def is_just_accepted(self) -> bool:
        """Whether no run has come since an acceptance."""
        return any(each.given == len(self.runs) - 1 for each in self.acceptances.values())

    def began(self, place: int, setup: HistorySetup) -> int | None:
        """Return the last acceptance that holds for a run: of its setup's level, or that the metric was gone."""
        own = (at for at in self.acceptances if at <= place and self.runs[at].row_filter == setup.row_filter)
        return max((at for at in own if at not in self.measured or self.measured[at].setup is setup), default=None)

    def sort(self, readings: Mapping[int, MeanReading]) -> tuple[dict[LevelKey, list[int]], dict[int, list[int]]]:
        """Return the runs of each level, and those that an acceptance passed over, by the run that follows them."""
        grouped = defaultdict[LevelKey, list[int]](list)
        for place in readings:
            setup = self.measured[place].setup
            grouped[setup, self.began(place, setup)].append(place)
        passed_over = {}
        last_began: dict[HistorySetup, int | None] = {}
        for (setup, began), places in list(grouped.items()):
            old = (setup, last_began.get(setup, -1))
            last_began[setup] = began
            if began is None:
                continue
            _, given, is_own = self.acceptances[began]
            # A slice that was accepted with its whole metric goes where that does.
            figures = readings if is_own else {at: self.runs[at].readings.get(self.key.whole) for at in readings}
            counted = {place: each for place, each in figures.items() if each and each.counted != "none"}
            if given is not None and (level := _accepted_level(counted, grouped.get(old, ()), places, given)):
                first, is_old_level = level
                at = places.index(first)
                passed_over[first] = places[:at]
                grouped[setup, began] = (grouped.pop(old) if is_old_level else []) + places[at:]
        return dict(grouped), passed_over


def _held_its_level(key: SeriesKey, runs: Sequence[RunReadings], earlier: Sequence[int], since: Sequence[int]) -> bool:
    """Return whether a slice is still held to the `earlier` runs, though its whole fell in those `since`."""
    whole, own = _step(key.whole, runs, earlier, since), _step(key, runs, earlier, since)
    if whole is None:
        return False
    material = min(MATERIAL_FALL, whole.fall / 2)
    slices = {each for at in since for each in runs[at].readings if each.column == key.column}
    steps = [step for each in slices if each.whole == key.whole and (step := _step(each, runs, earlier, since))]
    if sum(reaches(step.fall, material) for step in steps) <= len(steps) / 2:
        return True  # A dip may be chance, and a slice whose fall was shown is accepted by itself.
    # Where most slices fell, one that did not may only have been lucky, and would raise the same alarm days later.
    if own is None or reaches(own.fall, material):
        return False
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


def _accepted_level(
    readings: Mapping[int, MeanReading], earlier: Sequence[int], since: Sequence[int], end: int
) -> tuple[int, bool] | None:
    """Return the first run of an accepted level, and whether that is the old level. None means all the runs since.

    Args:
        readings: The figure of each run that counts.
        earlier: The runs of the old level.
        since: The runs from the fall on.
        end: The newest run when the fall was accepted.
    """
    means = {place: each.mean.estimate for place, each in readings.items()}
    seen = [place for place in since if place in means and place <= end]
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
