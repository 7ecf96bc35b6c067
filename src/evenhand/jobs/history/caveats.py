"""What a history that passes could not compare, as sentences for its headline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

from evenhand.core.advice import as_typed
from evenhand.core.text import counted, listed, shorten
from evenhand.jobs.history.marks import MarkKind
from evenhand.jobs.history.novelty import RowsToCount
from evenhand.jobs.history.readings import RunReadings
from evenhand.jobs.history.series import FollowedSeries

RECENT_RUNS = 10
RUNS_BESIDE_A_MARK = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class _LevelChange:
    """A series' means on the two sides of a mark."""

    name: str
    kind: MarkKind
    runs_since: int
    last_before: int
    before: float
    after: float

    @property
    def when(self) -> str:
        return "in the newest run" if self.runs_since == 1 else f"{counted(self.runs_since, 'run')} ago"

    @property
    def means(self) -> str:
        means = f"{self.before:.2f} just before and {self.after:.2f} just after"
        return f"{shorten(self.name, 200)} averaged {means}, which are not comparable"


def what_was_not_compared(series: Sequence[FollowedSeries], filters: Sequence[str | None]) -> Iterator[str]:
    """Yield a sentence on each kind of thing in the last few runs that the alarm could not see across.

    `filters` has each run's filter, in words.
    """
    runs = len(filters)
    recent = range(runs)[-RECENT_RUNS:]
    current = [each for each in series if not each.key.column and runs - 1 in each.readings]
    yield from unscored_rows(current, runs - 1)
    yield from slice_gaps(series)
    yield from _changed(current, recent)
    yield from _other_filter(current, recent, filters)
    yield from _repeats(current)
    oldest = min((min(each.readings) for each in current), default=0)
    yield from _new([each for each in current if min(each.readings) > oldest], recent)
    yield from _new(_later_slices(series, recent), recent)
    yield from _missing_parts(series, recent)


def unscored_rows(series: Sequence[FollowedSeries], newest: int) -> Iterator[str]:
    """Yield a sentence on the metric of which the newest run left most rows unscored, if it left any."""
    short = [each for each in series if newest in each.readings and each.readings[newest].unscored]
    if most := max(short, key=lambda each: each.readings[newest].unscored, default=None):
        reading = most.readings[newest]
        rows = counted(reading.in_mean + reading.unscored, "new row" if reading.counted == "new" else "row")
        yield f"The newest run left {reading.unscored:,} of {rows} unscored on {shorten(most.key.name, 200)}."


def slice_gaps(series: Sequence[FollowedSeries]) -> Iterator[str]:
    """Yield a sentence on the slices that are gaps in the newest run, if any are."""
    if names := [each.key.name for each in series if each.key.column and each.state == "gap"]:
        yield f"The newest run scored too little of {listed(names, 3, 120)}."


def what_was_left_out(
    series: Sequence[FollowedSeries], runs: Sequence[RunReadings], rows: RowsToCount | None, *, with_advice: bool
) -> Iterator[str]:
    """Yield a note if some rows were taken for old ones."""
    places = {place for each in series for place, reading in each.readings.items() if reading.counted != "all"}
    if places and not rows:
        which = f"{len(places):,} of {counted(len(runs), 'run')}"
        advice = f" {how_to_choose_rows(runs)}" if with_advice else ""
        yield f"Rows that another run had too, or may have had, are left out of {which}.{advice}"
    elif new := runs[-1].new_outputs:
        given = runs[-1].outputs.rows
        left_out = f"{given - new.rows:,} of the newest run's {counted(given, 'row')}"
        if not new.rows and any(each.drawn_from for each in runs[-1].given.values()):
            yield f"Left out: {left_out}. In a sample of a log, an old row that was never drawn can look new."
        else:
            yield f"Left out as old: {left_out}."


def how_to_choose_rows(runs: Sequence[RunReadings]) -> str:
    """Return a sentence on the option that takes the place of the rules for old rows."""
    whole, new = (as_typed(f"--rows {each}", f'rows="{each}"') for each in ("all", "new"))
    for_a_log = f", or {new} for a log" if all(run.has_ids for run in runs if run.readings) else ""
    return f"Give {whole} for fixed cases or a file a day{for_a_log}."


def _changed(current: Sequence[FollowedSeries], recent: range) -> Iterator[str]:
    steps = [step for each in current for step in _steps(each, recent) if step.kind != "filter changed"]
    if not steps:
        return
    latest = min(steps, key=lambda each: (each.runs_since, each.after - each.before))
    greatest = min(steps, key=lambda each: (each.after - each.before, each.runs_since))
    told = dict.fromkeys([latest, greatest])
    yield from (f"The {step.kind} {step.when}: {step.means}." for step in told)
    names = {step.name for step in told}
    if others := dict.fromkeys(each.name for each in steps if each.name not in names):
        yield f"A change of judge or metric also breaks {listed(others, 3, 120)}."


def _other_filter(current: Sequence[FollowedSeries], recent: range, filters: Sequence[str | None]) -> Iterator[str]:
    steps = [step for each in current for step in _steps(each, recent) if step.kind == "filter changed"]
    if step := min(steps, key=lambda each: (each.runs_since, each.after - each.before), default=None):
        yield f"The filter changed {step.when}, from {filters[step.last_before] or 'all rows'}: {step.means}."


def _repeats(current: Sequence[FollowedSeries]) -> Iterator[str]:
    if repeats := min((each.repeats for each in current), default=0):
        yield f"{counted(repeats, 'more run')} had too few new rows to count."


def _steps(series: FollowedSeries, recent: range) -> Iterator[_LevelChange]:
    def stretch_of(place: int) -> list[int]:
        return next(places for places in series.stretches if place in places)

    for at, mark in series.marks.items():
        if at not in recent or at <= min(series.readings):
            continue
        last = max(place for place in series.readings if place < at)
        first = min(place for place in series.readings if place >= at)
        if mark.kind == "filter changed" and stretch_of(last)[-1] > stretch_of(first)[0]:
            continue  # Filters that take turns are followed side by side, and neither came after the other.
        yield _LevelChange(
            name=series.key.name,
            kind=mark.kind,
            runs_since=recent.stop - at,
            last_before=last,
            before=_mean_beside_mark(series, [place for place in reversed(stretch_of(last)) if place < at]),
            after=_mean_beside_mark(series, [place for place in stretch_of(first) if place >= at]),
        )


def _mean_beside_mark(series: FollowedSeries, nearest_first: Sequence[int]) -> float:
    """Return the mean of the few runs next to a mark. It stops at another level, which the mark did not cause."""
    nearest, *others = nearest_first[:RUNS_BESIDE_A_MARK]
    mean = series.readings[nearest].mean
    fallen = {place for fall in series.falls for place in series.runs_of(fall)}

    def is_alike(place: int) -> bool:
        is_near = mean.low <= series.readings[place].mean.estimate <= mean.high
        return is_near and (place in fallen) == (nearest in fallen)

    return fmean(series.readings[place].mean.estimate for place in [nearest, *takewhile(is_alike, others)])


def _later_slices(series: Sequence[FollowedSeries], recent: range) -> list[FollowedSeries]:
    """Return the newest run's slices that began after their whole did. Those of a new metric are told with it."""
    began = {each.key: min(each.readings) for each in series if each.readings}
    slices = (each for each in series if each.key.column and recent[-1] in each.readings)
    return [each for each in slices if began[each.key] > began.get(each.key.whole, 0)]


def _new(latecomers: Sequence[FollowedSeries], recent: range) -> Iterator[str]:
    """A model, metric or slice that came after the others is never held to their level, however low its own."""
    new = [each for each in latecomers if min(each.readings) in recent]
    if not new:
        return
    lowest = min(new, key=lambda each: each.readings[recent[-1]].mean.estimate)
    mean = lowest.readings[recent[-1]].mean.estimate
    compared = f"is compared only among its own {counted(lowest.compared, 'run')}"
    if lowest.compared == 1:
        compared = "has nothing to be compared with"
    yield f"{shorten(lowest.key.name, 200)}, at {mean:.2f}, is new and {compared}."
    if others := [each.key.name for each in new if each is not lowest]:
        yield f"Also new: {listed(others, 3, 120)}."


def _missing_parts(series: Sequence[FollowedSeries], recent: range) -> Iterator[str]:
    missing = (each for each in series if each.state == ("missing" if each.key.column else "occasional"))
    if keys := [each.key for each in missing if any(place in each.readings for place in recent)]:
        yield f"The newest run lacks {listed((key.name for key in keys), 3, 120)}, which earlier runs had."
