"""Which level an acceptance is of: where the metric was when it was given, and not all that came since the fall."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median

from evenhand.core.outcomes import reaches
from evenhand.evidence.drift import FEWEST_TO_KNOW_DAYS
from evenhand.evidence.findings import LARGE_FALL
from evenhand.jobs.history.readings import MeanReading, RunReadings

ONE_LEVEL = 0.05
"""Runs that differ by less are at one level, however many cases they have."""


def end_digest(run: RunReadings, digest: str) -> str:
    """Return what the newest run keeps, to say that it was the newest when a fall from `run` on was accepted."""
    return f"until {run.work.run} {digest}"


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
    fallen, old = fmean(means[place] for place in apart), [means[place] for place in earlier if place in means]
    return first, bool(old) and fallen < (fallen + median(old)) / 2 < means[seen[-1]]


def _are_apart(run: MeanReading, newest: MeanReading) -> bool:
    """A newest run that is small may raise the level, but lowers it only beyond chance."""
    then, now = run.mean, newest.mean
    is_lower = now.estimate < then.low and now.high < then.estimate
    return (now.estimate > then.high or is_lower) and reaches(abs(then.estimate - now.estimate), ONE_LEVEL)
