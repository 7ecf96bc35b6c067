"""Follows each metric, overall and in each slice, through the runs of a history."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean, median
from typing import Literal

from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.drift import Fall, Precision, find_falls
from evenhand.jobs.history.acceptance import HeldLevels, acceptances_of
from evenhand.jobs.history.doubts import DoubtSearch, HistoryDoubt
from evenhand.jobs.history.marks import HistoryMark, HistorySetup, Measuring
from evenhand.jobs.history.novelty import RowsToCount, count_by_rules, count_only_new
from evenhand.jobs.history.readings import MeanReading, RunReadings, SeriesKey

SeriesState = Literal[
    "fell",
    "in doubt",
    "steady",
    "accepted",
    "new",
    "changed",
    "gap",
    "missing",
    "retired",
    "filtered out",
    "occasional",
]
"""How a series stands after the newest run.

It has a fall that stands; or the run was compared with earlier ones, was the newest at an acceptance, is its first,
is the first of its setup, scored too little of it or lacks it; or the user has accepted that it is gone; or only runs
with another filter have it; or it is absent, and its model never had more than a few rows. A `History` says
"in doubt" in place of "steady" where one of its doubts is about the series.
"""

_ItemsByMetric = dict[str, list[int]]


@dataclass(frozen=True, kw_only=True)
class FollowedSeries:
    """One series, with what the alarm found in it. Runs are given by their places in the history.

    Attributes:
        key: What it follows.
        readings: Its figure in each run that has one.
        with_gaps: Those, and its worst case in each run that scored too little of this slice.
        marks: The marks that it has, by the run that follows each.
        turns: The marks that are only between filters that take turns.
        accepted: The runs at which a level that the user accepted begins.
        is_just_accepted: Whether its level was accepted, and no run has come since.
        falls: Its falls, in order.
        stretches: Its runs, in groups that share a setup and a level. The group of its last figure comes last.
        counted: The runs that are evidence. The others had too few rows that were not scored before.
        tests: How many series share its chance of a false alarm.
        state: How it stands after the newest run.
        doubt: The first fall that raised no alarm, and that later runs have not ended.
    """

    key: SeriesKey
    readings: dict[int, MeanReading]
    with_gaps: dict[int, MeanReading]
    marks: dict[int, HistoryMark]
    turns: frozenset[int] = frozenset()
    accepted: list[int]
    is_just_accepted: bool = False
    falls: list[Fall] = field(default_factory=list)
    stretches: list[list[int]] = field(default_factory=list)
    counted: frozenset[int] = frozenset()
    tests: int = 1
    state: SeriesState = "steady"
    doubt: HistoryDoubt | None = None

    @property
    def can_be_accepted(self) -> bool:
        """Whether it fell or is missing. A slice may well be absent from one run, so only a whole metric is missed."""
        return self.state == "fell" or bool(self.doubt) or (self.state == "missing" and not self.key.column)

    @property
    def standing(self) -> list[Fall]:
        """The falls that have neither ended nor been accepted. Only runs of its own setup can end one."""
        return [fall for fall in self.falls if fall.ended is None]

    @property
    def changes(self) -> dict[int, HistoryMark]:
        """The marks at which one way of measuring gave way to another. Filters that take turns are both still run."""
        return {place: mark for place, mark in self.marks.items() if place not in self.turns}

    @property
    def compared(self) -> int:
        """How many runs its last figure is compared among. Those that do not count are left out."""
        return sum(place in self.counted for places in self.stretches[-1:] for place in places)

    @property
    def repeats(self) -> int:
        """How many more runs are no evidence, as their rows were scored before."""
        return sum(place not in self.counted for places in self.stretches[-1:] for place in places)

    @property
    def accepted_mean(self) -> float | None:
        """The usual mean of the level that later runs are held to, if an acceptance made it."""
        if not self.stretches or not set(self.accepted) & set(self.stretches[-1]) or self.state == "retired":
            return None
        fallen = {place for fall in self.falls for place in self.runs_of(fall)}
        return median(self.evidence(sorted(self.counted.intersection(self.stretches[-1]) - fallen))[0])

    def evidence(self, places: Sequence[int]) -> tuple[list[float], list[Precision]]:
        """Return the means of some runs, and their precisions."""
        means = [self.readings[place].mean.estimate for place in places]
        return means, [self.readings[place].precision for place in places]

    def runs_of(self, fall: Fall) -> list[int]:
        """Return the runs that are part of a fall."""
        stretch = next(places for places in self.stretches if fall.start in places)
        return [place for place in stretch if place >= fall.start and (fall.ended is None or place < fall.ended)]

    def last_run_after(self, fall: Fall) -> int:
        """Return the last run that could have ended an open fall. One among unscored rows may begin at a gap."""
        return next((places[-1] for places in self.stretches if fall.start in places), fall.raised)

    def is_fallen(self, place: int, fall: Fall) -> bool:
        """Return whether one of a fall's runs is itself low. A good run may come before the alarm can end."""
        mean = self.readings[place].mean
        return mean.high < fall.before or mean.estimate <= (fall.before + fall.after) / 2


def partly_new(
    runs: Sequence[RunReadings], setups: Sequence[Mapping[str, Measuring]], rows: RowsToCount | None
) -> list[tuple[_ItemsByMetric, _ItemsByMetric]]:
    """Return each run's new items, on the metrics where some are old. Another judge or metric makes old rows new.

    First come the metrics on which only those count, and then the ones on which the run counts whole.
    """
    alike = defaultdict[tuple[str, HistorySetup], list[int]](list)
    for place, found in enumerate(setups):
        for metric, measuring in found.items():
            alike[metric, measuring.setup].append(place)
    new: list[tuple[_ItemsByMetric, _ItemsByMetric]] = [({}, {}) for _ in runs]
    for (metric, _), places in alike.items():
        given = [runs[place].given.get(metric) for place in places]
        counted = count_only_new(given) if rows == "new" else count_by_rules(given)
        scored = set[str]()
        for place, (items, beside) in zip(places, counted, strict=True):
            replayed = runs[place].replayed
            if replayed and replayed.id in scored and rows != "all":
                items, beside = [], None
            scored.add(replayed.id if replayed else runs[place].work.run)
            if items is not None:
                new[place][0][metric] = items
            if beside is not None:
                new[place][1][metric] = beside
    return new


def follow_all(
    runs: Sequence[RunReadings], setups: Sequence[Mapping[str, Measuring]], rule: ChangeRule
) -> list[FollowedSeries]:
    """Return every series, the whole metrics first.

    The metrics share one chance of a false alarm, and the slices another, so slices never hide a fall of the whole.
    """
    by_key: dict[SeriesKey, dict[int, MeanReading]] = {}
    for place, run in enumerate(runs):
        for key, reading in run.readings.items():
            own = by_key.setdefault(key, {})
            # A run that is a gap as a whole had an outage, which says nothing of one slice.
            if reading is not None and not (reading.is_worst_case and run.gap):
                own[place] = reading
    # Most metrics apply to every answer, and then the share that they apply to says nothing.
    claimless = {key.metric for key, own in by_key.items() if key.is_share_with_claim and _any_below_one(own)}
    by_key = {key: own for key, own in by_key.items() if key.metric in claimless or not key.is_share_with_claim}

    followed = []
    for family in ([key for key in by_key if not key.column], [key for key in by_key if key.column]):
        tests = max(1, sum(len(_without_gaps(by_key[key])) > 1 for key in family))
        followed += [_follow(key, by_key[key], runs, setups, rule, tests) for key in family]
    return followed


def follow_again(
    series: Sequence[FollowedSeries],
    places: Collection[int],
    runs: Sequence[RunReadings],
    setups: Sequence[Mapping[str, Measuring]],
    rule: ChangeRule,
) -> list[FollowedSeries]:
    """Return the series that some of the runs have, followed through those alone. `runs` may stop early."""
    followed = []
    for each in series:
        if any(each.key in runs[place].readings for place in places):
            own = {place: each.with_gaps[place] for place in places if place in each.with_gaps}
            followed.append(_follow(each.key, own, runs, setups[: len(runs)], rule, each.tests))
    return followed


def _without_gaps(readings: Mapping[int, MeanReading]) -> dict[int, MeanReading]:
    return {place: each for place, each in readings.items() if not each.is_worst_case}


def _any_below_one(readings: Mapping[int, MeanReading]) -> bool:
    return any(each.mean.estimate < 1 for each in readings.values())


def _follow(
    key: SeriesKey,
    with_gaps: dict[int, MeanReading],
    runs: Sequence[RunReadings],
    setups: Sequence[Mapping[str, Measuring]],
    rule: ChangeRule,
    tests: int,
) -> FollowedSeries:
    readings = _without_gaps(with_gaps)
    measured = {place: found[key.metric] for place, found in enumerate(setups) if key.metric in found}
    levels = HeldLevels.of(key, runs, measured)
    accepted = levels.acceptances
    grouped, passed = levels.sort(readings)
    stretches = sorted([*grouped.values(), *passed.values()], key=max)
    evidence = {place for place, reading in readings.items() if reading.counted != "none"}
    for places in stretches:  # A level begins with its first run, whatever rows that has, or with the one in its place.
        first = next((place for place in places if place in evidence), None)
        if first is None or (places[0] in accepted and not _have_same_rows(runs[places[0]], runs[first], key.metric)):
            evidence.add(places[0])
    counted = [[place for place in places if place in evidence] for places in stretches]
    series = FollowedSeries(
        key=key,
        readings=readings,
        with_gaps=with_gaps,
        marks={place: each.mark for place, each in measured.items() if each.mark},
        turns=frozenset(_turns(measured)),
        accepted=sorted({*accepted, *passed} - {places[0] for places in passed.values()}),
        is_just_accepted=levels.is_just_accepted,
        stretches=stretches,
        counted=frozenset(evidence),
        tests=tests,
    )
    left = {place for places in passed.values() for place in places}
    falls = [fall for places in counted if places[0] not in left for fall in _falls_in(series, places, rule, tests)]

    newest = len(runs) - 1
    state: SeriesState
    if any(fall.ended is None for fall in falls):
        state = "fell"
    elif newest in readings:
        is_accepted = levels.began(newest, measured[newest].setup) is not None
        state = _state_of_newest(stretches[-1], readings, is_accepted=is_accepted)
    else:
        state = _state_without_figure(key, runs)
    series = replace(series, falls=sorted(falls, key=lambda fall: fall.start), state=state)
    if state not in ("fell", "retired"):
        # Only a later acceptance closes a stretch. A change of judge or metric leaves its doubts open.
        unaccepted = [places for (setup, began), places in grouped.items() if began == levels.began(newest, setup)]
        doubt = _first_doubt(series, unaccepted, runs, rule) or _hidden_by_unscored(series, runs, setups, rule)
        series = replace(series, doubt=doubt)
    return series


def _turns(measured: Mapping[int, Measuring]) -> Iterator[int]:
    """Yield each run that follows another filter's, if either filter has run between two runs of the other."""
    filters = [(place, each.setup.row_filter) for place, each in measured.items()]
    first = {row_filter: place for place, row_filter in reversed(filters)}
    last = {row_filter: place for place, row_filter in filters}
    so_far = {}
    for (earlier, left), (place, entered) in pairwise(filters):
        so_far[left] = earlier
        if left != entered and (last[left] > place or so_far.get(entered, -1) > first[left]):
            yield place


def _hidden_by_unscored(
    series: FollowedSeries, runs: Sequence[RunReadings], setups: Sequence[Mapping[str, Measuring]], rule: ChangeRule
) -> HistoryDoubt | None:
    """Return the fall that a series has with a 0 for each unscored row, in the earlier runs as in the later."""
    readings = series.with_gaps
    if not any(each.unscored for each in readings.values()):
        return None
    zeroed = {place: each.with_unscored_as_zero() for place, each in readings.items()}
    at_worst = _follow(series.key, zeroed, runs, setups, rule, series.tests)
    for fall in at_worst.standing:  # With its unproved falls too, one steady history in twenty would be doubted.
        if any(readings[place].unscored for place in at_worst.runs_of(fall)):
            return HistoryDoubt(
                fall=replace(fall, level=()), units=zeroed[fall.raised].precision.units, kind="unscored"
            )
    # A gap has no figure of its own to cast a doubt, so in the newest run its worst case does.
    if series.state == "gap" and (doubt := at_worst.doubt) and doubt.fall.raised == len(runs) - 1:
        return replace(doubt, fall=replace(doubt.fall, level=()), kind="unscored")
    return None


def _have_same_rows(one: RunReadings, other: RunReadings, metric: str) -> bool:
    ours, theirs = one.given.get(metric), other.given.get(metric)
    return bool(ours and theirs and (ours.has_rows_of(theirs) or ours.is_drawn_like(theirs)))


def _is_minor(key: SeriesKey, runs: Sequence[RunReadings], place: int) -> bool:
    return key.model_at(place) in runs[place].minor_models


def _first_doubt(
    series: FollowedSeries, stretches: Sequence[Sequence[int]], runs: Sequence[RunReadings], rule: ChangeRule
) -> HistoryDoubt | None:
    key = series.key
    search = DoubtSearch(
        readings=series.readings,
        fallen={place for fall in series.falls for place in series.runs_of(fall)},
        parts={place for place in series.readings if key.column or _is_minor(key, runs, place)},
        rule=rule,
        tests=series.tests,
    )
    counted = ([place for place in places if place in series.counted] for places in stretches)
    doubts = (doubt for places in counted for doubt in search.open_in(places))
    return min(doubts, key=lambda each: (each.fall.start, -each.fall.raised), default=None)


def _state_of_newest(stretch: Sequence[int], readings: Mapping[int, MeanReading], *, is_accepted: bool) -> SeriesState:
    if len(stretch) > 1:
        return "steady"
    if is_accepted:
        return "accepted"
    return "new" if len(readings) == 1 else "changed"


def _state_without_figure(key: SeriesKey, runs: Sequence[RunReadings]) -> SeriesState:
    """The newest run need have only what the runs with its filter had. One with no figure may have had any filter."""
    newest = runs[-1]
    if key in newest.readings:
        return "gap"
    alike = [place for place, run in enumerate(runs) if not newest.readings or run.row_filter == newest.row_filter]
    if not any(key in runs[place].readings for place in alike):
        return "filtered out"
    if all(_is_minor(key, runs, place) for place in alike if key in runs[place].readings):
        return "occasional"
    last_figure = max((place for place in alike if runs[place].readings.get(key)), default=-1)
    if any(each.began > last_figure and each.began in alike for each in acceptances_of(key, runs)):
        return "retired"
    return "missing" if newest.readings else "gap"


def _falls_in(series: FollowedSeries, places: Sequence[int], rule: ChangeRule, tests: int) -> Iterator[Fall]:
    """Yield the falls among some runs, with their places in the whole history."""
    for fall in find_falls(*series.evidence(places), rule, tests):
        placed = Fall(
            start=places[fall.start],
            raised=places[fall.raised],
            ended=None if fall.ended is None else places[fall.ended],
            before=fall.before,
            after=fall.after,
            level=[places[each] for each in fall.level],
        )
        yield _at_mean_of_fallen(series, placed, places[fall.start : fall.ended])


def _at_mean_of_fallen(series: FollowedSeries, fall: Fall, places: Sequence[int]) -> Fall:
    """Return a fall with the mean of just the runs that are shown as fallen. A lower mean may rule out further ones."""
    while (fallen := [place for place in places if series.is_fallen(place, fall)]) and len(fallen) < len(places):
        means, precisions = series.evidence(fallen)
        fall, places = replace(fall, after=fmean(means, [each.units for each in precisions])), fallen
    return fall
