"""Follows each metric, overall and in each slice, through the runs of a history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import Literal

from evenhand.core.outcomes import reaches
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.drift import Fall, find_falls
from evenhand.evidence.findings import LARGE_FALL
from evenhand.jobs.history.marks import HistoryMark
from evenhand.jobs.history.readings import MeanReading, RunReadings, SeriesKey

SeriesState = Literal["fell", "steady", "accepted", "new", "changed", "gap", "missing", "retired"]
"""How a series stands after the newest run.

It has a fall that stands; or the run was compared with earlier ones, is the first at an accepted level, is its first,
is the first after a mark, scored too little of it or lacks it; or the user has accepted that it is gone.
"""

FEWEST_FRESH_SAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class FollowedSeries:
    """One series, with what the alarm found in it. Runs are given by their places in the history.

    Attributes:
        key: What it follows.
        readings: Its figure in each run that has one.
        marks: The marks that it has, by the run that follows each.
        accepted: The runs at which a level that the user accepted begins.
        falls: Its falls, in order.
        compared: How many runs have a figure since its last mark or accepted level.
        state: How it stands after the newest run.
        unproved_from: The earlier runs' median, if the newest is far under it and yet raised no alarm.
    """

    key: SeriesKey
    readings: dict[int, MeanReading]
    marks: dict[int, HistoryMark]
    accepted: list[int]
    falls: list[Fall] = field(default_factory=list)
    compared: int = 0
    state: SeriesState = "steady"
    unproved_from: float | None = None

    @property
    def standing(self) -> list[Fall]:
        """The falls that have neither ended nor been accepted. One from before a mark can only be accepted."""
        return [fall for fall in self.falls if fall.ended is None]


def follow_all(
    runs: Sequence[RunReadings], marks: Sequence[Mapping[str, HistoryMark]], rule: ChangeRule
) -> list[FollowedSeries]:
    """Return every series, the whole metrics first.

    The metrics share one chance of a false alarm, and the slices another, so slices never hide a fall of the whole.
    """
    by_key: dict[SeriesKey, dict[int, MeanReading]] = {}
    for place, run in enumerate(runs):
        for key, reading in run.readings.items():
            own = by_key.setdefault(key, {})
            if reading is not None:
                own[place] = reading
    # Most metrics apply to every answer, and then the share that they apply to says nothing.
    claimless = {key.metric for key, own in by_key.items() if key.is_share_with_claim and _any_below_one(own)}
    by_key = {key: own for key, own in by_key.items() if key.metric in claimless or not key.is_share_with_claim}

    followed = []
    for family in ([key for key in by_key if not key.column], [key for key in by_key if key.column]):
        tests = max(1, sum(len(by_key[key]) > 1 for key in family))
        followed += [_follow(key, by_key[key], runs, marks, rule, tests) for key in family]
    return followed


def _any_below_one(readings: Mapping[int, MeanReading]) -> bool:
    return any(each.mean.estimate < 1 for each in readings.values())


def _follow(
    key: SeriesKey,
    readings: dict[int, MeanReading],
    runs: Sequence[RunReadings],
    marks: Sequence[Mapping[str, HistoryMark]],
    rule: ChangeRule,
    tests: int,
) -> FollowedSeries:
    own_marks = {place: found[key.metric] for place, found in enumerate(marks) if key.metric in found}
    digests = {key.digest, key.whole.digest}
    accepted = [place for place, run in enumerate(runs) if not digests.isdisjoint(run.work.accepted)]
    breaks = sorted({0, *own_marks, *accepted, len(runs)})
    stretches = [[place for place in range(start, end) if place in readings] for start, end in pairwise(breaks)]
    falls = [
        fall for places in stretches for fall in _falls_in(_without_repeats(places, readings), readings, rule, tests)
    ]

    newest = len(runs) - 1
    state: SeriesState
    if any(fall.ended is None for fall in falls):
        state = "fell"
    elif newest in readings:
        state = _state_of_newest(stretches[-1], readings, is_accepted=breaks[-2] in accepted)
    elif key in runs[newest].readings or not runs[newest].readings:
        state = "gap"
    else:
        state = "missing"
    if state in ("gap", "missing") and key not in runs[newest].readings and _is_retired(readings, accepted):
        state = "retired"
    return FollowedSeries(
        key=key,
        readings=readings,
        marks=own_marks,
        accepted=accepted,
        falls=falls,
        compared=len(stretches[-1]),
        state=state,
        unproved_from=_far_above_newest(stretches[-1], readings) if state == "steady" else None,
    )


def _far_above_newest(stretch: Sequence[int], readings: Mapping[int, MeanReading]) -> float | None:
    """Return the median of the runs before the newest, if that fell from it by more than any gate passes as chance."""
    *earlier, newest = (readings[place].mean.estimate for place in stretch)
    return median(earlier) if reaches(median(earlier) - newest, LARGE_FALL) else None


def _state_of_newest(stretch: Sequence[int], readings: Mapping[int, MeanReading], *, is_accepted: bool) -> SeriesState:
    if len(_without_repeats(stretch, readings)) > 1:
        return "steady"
    if is_accepted:
        return "accepted"
    return "new" if len(readings) == 1 else "changed"


def _is_retired(readings: Mapping[int, MeanReading], accepted: Sequence[int]) -> bool:
    return bool(accepted) and accepted[-1] > max(readings, default=-1)


def _without_repeats(places: Sequence[int], readings: Mapping[int, MeanReading]) -> list[int]:
    """Where each run is a fresh sample, count once a sample that was scored again with the same result.

    Where the cases are fixed, as a suite's are, every run is evidence of how the system does on them.
    """
    results = [(readings[place].sample, readings[place].mean.estimate) for place in places]
    samples = {sample for sample, _ in results}
    if len(samples) < FEWEST_FRESH_SAMPLES or len(set(results)) > len(samples):
        return list(places)
    return [place for at, place in enumerate(places) if at == 0 or results[at] != results[at - 1]]


def _falls_in(
    places: Sequence[int], readings: Mapping[int, MeanReading], rule: ChangeRule, tests: int
) -> Iterator[Fall]:
    """Yield the falls among some runs, with their places in the whole history."""
    own = [readings[place] for place in places]
    for fall in find_falls([each.mean.estimate for each in own], [each.precision for each in own], rule, tests):
        yield Fall(
            start=places[fall.start],
            raised=places[fall.raised],
            ended=None if fall.ended is None else places[fall.ended],
            before=fall.before,
            after=fall.after,
        )
