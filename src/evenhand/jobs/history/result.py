"""The result of `load_history`."""

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evenhand.core.advice import as_typed
from evenhand.core.figures import format_fall
from evenhand.core.json_output import json_fields
from evenhand.core.text import counted, listed, shorten
from evenhand.evidence.drift import FEWEST_TO_KNOW_DAYS, Fall
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.jobs.evaluation import Evaluation, unstored_field
from evenhand.jobs.history import blocks
from evenhand.jobs.history.caveats import (
    how_to_choose_rows,
    slice_gaps,
    unscored_rows,
    what_was_left_out,
    what_was_not_compared,
)
from evenhand.jobs.history.filters import FilterStanding
from evenhand.jobs.history.marks import HistoryMark
from evenhand.jobs.history.novelty import FEWEST_NEW_ROWS, RowsToCount, answered_otherwise
from evenhand.jobs.history.readings import NO_METRIC, CountedRows, MeanReading, RunReadings, SeriesKey
from evenhand.jobs.history.series import FollowedSeries
from evenhand.report.sections import Block, Bullets, Document, Facts, Section, Verbatim

MOST_DOUBTS_TOLD = 6
ANOTHER_LEVEL = 0.1
"""A run that is this far from an average, and beyond its own interval, was not at that level."""
_ON = "On "
_NOT_EXPECTED = ("retired", "filtered out", "occasional")


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryFigure:
    """One metric's mean in one run, overall or in one slice.

    Attributes:
        metric: The metric's name.
        model: Whose outputs it is of, if the run has those of several models. It is None for all the rows.
        column: The column that was sliced by, or None for all the cases.
        value: The slice's value.
        mean: The mean score.
        low: The lower end of its 95% interval.
        high: The upper end.
        units: How many independent units it rests on.
        counted: Which of the run's rows count: "all", only the "new" ones, which the figure is then of, or "none".
    """

    metric: str
    model: str | None
    column: str | None
    value: str | None
    mean: float
    low: float
    high: float
    units: int
    counted: CountedRows

    @classmethod
    def of(cls, key: SeriesKey, reading: MeanReading) -> "HistoryFigure":
        mean = reading.mean
        figures: dict[str, Any] = {"mean": mean.estimate, "low": mean.low, "high": mean.high}
        return cls(**_names(key), **figures, units=reading.units, counted=reading.counted)


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryRun:
    """One run, or one job of a run, in a history.

    Attributes:
        id: The run's id.
        started: When it began, in seconds since 1970. A run that fills an older gap has the time of that gap.
        conclusion: What it found, in a sentence.
        gap: Why it lacks some figures or all. It is None if it has them all.
        filter: The rows that its `where` kept, in words. It is None if it had no `where`.
        metrics: Each metric's figure, by its name. A metric of which too little was scored is left out.
        slices: The same for each value of the columns in `by`.
        marks: The changes of judge, metric or filter that come just before it.
    """

    id: str
    started: float
    conclusion: str
    gap: str | None
    filter: str | None
    metrics: dict[str, HistoryFigure]
    slices: list[HistoryFigure]
    marks: list[HistoryMark]

    derived = ("conclusive",)

    @property
    def conclusive(self) -> bool:
        """Whether it is no gap."""
        return self.gap is None


@dataclass(frozen=True, slots=True, kw_only=True)
class Drift:
    """A fall in one metric, overall or in one slice.

    Attributes:
        metric: The metric's name.
        model: Whose outputs it is of, if the runs have those of several models. It is None for all the rows.
        column: The column that was sliced by, or None for all the cases.
        value: The slice's value.
        before: The mean of the runs that it fell from.
        after: The mean of the runs that are shown as fallen.
        since: The id of the run at which it most likely began.
        raised: The id of the run after which the alarm was raised.
        ended: The id of the first run that was back at the old level, if there is one.
        conclusion: All that, in a sentence.
    """

    metric: str
    model: str | None
    column: str | None
    value: str | None
    before: float
    after: float
    since: str
    raised: str
    ended: str | None
    conclusion: str

    @classmethod
    def of(cls, series: FollowedSeries, fall: Fall, runs: Sequence[RunReadings]) -> "Drift":
        last = [place for place in series.runs_of(fall) if place in series.counted][-1]
        sentence = _fell(series, fall)
        if rows := runs[fall.start].row_filter.text:
            sentence += f" on {rows}"
        if series.readings[fall.raised].counted == "new":
            sentence += ", counting only new rows"
        sentence += f", starting about {_day(runs[fall.start])}"
        if any(places[1:2] == [fall.start] for places in series.stretches):
            sentence += ", after a single run at the old level"
        is_last_told = False
        if fall.ended is not None and (series.doubt or series.state == "in doubt"):
            sentence += f". That alarm ended on {_day(runs[fall.ended])}, but the level is now in doubt"
        elif fall.ended is not None:
            sentence += f", and was back on {_day(runs[fall.ended])}"
        elif mark := next((mark for place, mark in series.changes.items() if place > series.runs_of(fall)[-1]), None):
            sentence += f", and had not come back when the {mark.kind}"
        elif not series.is_fallen(last, fall):
            mean = series.readings[last].mean.estimate
            which = "The newest run" if last == len(runs) - 1 else "Its last counted run"
            sentence += f". {which}, at {mean:.2f}, does not yet end the alarm"
            is_last_told = True
        sentence += "."
        if fall.ended is None and not is_last_told:
            sentence += _latest_mean(series, fall, len(runs) - 1)
        return cls(
            **_names(series.key),
            before=fall.before,
            after=fall.after,
            since=runs[fall.start].work.run,
            raised=runs[fall.raised].work.run,
            ended=None if fall.ended is None else runs[fall.ended].work.run,
            conclusion=sentence,
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class History(Evaluation):
    """The result of `load_history`: each metric over the runs of one name, and any drift.

    It has the members of every `Evaluation`, and these.

    Attributes:
        name: The runs' name.
        runs: Each run's figures, oldest first.
        drift: The falls that stand, those of whole metrics first. It is empty if there is none.
        recovered: The falls that have ended.
        doubts: A sentence for each way in which a filter's newest run cannot be passed. Any makes it inconclusive.
        accepted: The names of the metrics and slices that this call accepted.
        rows: Which rows it was told to count: "all" or "new". It is None if the runs' rows decided.
        fail_on_drift: Whether having no drift is the bar to meet.
        cases: The same as `runs`.
    """

    name: str
    runs: list[HistoryRun] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    recovered: list[Drift] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    rows: RowsToCount | None = None
    fail_on_drift: bool = False
    cases: Sequence[HistoryRun] = unstored_field()
    series: Sequence[FollowedSeries] = unstored_field()
    filters: Sequence[FilterStanding] = unstored_field()
    advice_on_rows: Sequence[str] = unstored_field()
    filled_gaps: Sequence[str] = unstored_field()

    kind = "history"
    case_type = HistoryRun
    instead_of_truth = "Give it `fail_on_drift=True`, or check `.drift` and `.conclusive`."

    @classmethod
    def of(
        cls,
        name: str,
        runs: Sequence[RunReadings],
        series: Sequence[FollowedSeries],
        filters: Sequence[FilterStanding],
        by: Sequence[str],
        rows: RowsToCount | None,
    ) -> "History":
        """Return the history of some runs.

        Args:
            name: Their name.
            runs: What each measured, oldest first.
            series: Each metric and slice, followed through them.
            filters: The same for each filter's runs alone.
            by: The columns that they were sliced by.
            rows: Which of their rows were to count, if the user said.
        """
        unseen = {} if rows else dict(_unseen_changes(runs))
        doubted = {*_keys_in_doubt(filters), *(each.key for each in series if each.key.metric in unseen)}
        series = [replace(s, state="in doubt") if s.state == "steady" and s.key in doubted else s for s in series]
        series = [replace(s, state="accepted") if s.state == "steady" and s.is_just_accepted else s for s in series]
        listed_runs = [_history_run(place, run, series) for place, run in enumerate(runs)]
        falls = [Drift.of(each, fall, runs) for each in series for fall in each.falls]
        needs_choice = not rows and (unseen or any(map(_turns_on_old_rows, filters)))
        drift = [each for each in falls if each.ended is None]
        doubts = list(dict.fromkeys([*_all_doubts(runs, filters, by), *unseen.values()]))
        is_advised_in_headline = needs_choice and doubts and not drift
        return cls(
            name=name,
            runs=listed_runs,
            cases=listed_runs,
            drift=drift,
            recovered=[each for each in falls if each.ended is not None],
            doubts=doubts,
            filters=filters,
            series=series,
            rows=rows,
            notes=tuple(what_was_left_out(series, runs, rows, with_advice=not is_advised_in_headline)),
            advice_on_rows=[how_to_choose_rows(runs)] if needs_choice else [],
            filled_gaps=[run.work.run for run in runs if run.is_filled],
        )

    @property
    def conclusive(self) -> bool:
        return not self.doubts

    @property
    def coverage(self) -> float:
        return sum(run.conclusive for run in self.runs) / max(1, len(self.runs))

    @property
    def has_bar(self) -> bool:
        return self.fail_on_drift

    @property
    def shortfalls(self) -> list[str]:
        return [each.conclusion for each in self.drift] if self.fail_on_drift else []

    @property
    def conclusion(self) -> str:
        if not self.accepted:
            return self._verdict
        levels = [
            f"{mean:.2f} for {each.key.name}" + (f" on {standing.row_filter}" if self.filters[1:] else "")
            for standing in self.filters
            for each in standing.series
            if each.key.name in self.accepted and (mean := each.accepted_mean) is not None
        ]
        held = f" Later runs are held to about {listed(levels, 3, 160)}." if levels else ""
        accepted = f"Accepted: {listed(self.accepted, 3, 120)}.{held}"
        return f"{self._verdict} {accepted}" if self.drift or self.doubts else f"{accepted} {self._verdict}"

    @property
    def _filled(self) -> str:
        return f" ({len(self.filled_gaps):,} filled later)" if self.filled_gaps else ""

    @property
    def _verdict(self) -> str:
        if self.drift:
            more = [f"There are {len(self.drift):,} falls in all."] if len(self.drift) > 1 else []
            slices = (each for each in self.drift if each.column)
            greatest = max(slices, key=lambda each: each.before - each.after, default=self.drift[0])
            if greatest is not self.drift[0]:
                more.append(f"The greatest in a slice: {greatest.conclusion}")
            return " ".join([f"Drift: {self.drift[0].conclusion}", *more, *self.doubts[:MOST_DOUBTS_TOLD]])
        if self.doubts:
            return " ".join(["Inconclusive.", *self.doubts[:MOST_DOUBTS_TOLD], *self.advice_on_rows])
        wholes = [each for each in self.series if not each.key.column and each.state not in _NOT_EXPECTED]
        compared = {each.compared for each in wholes}
        runs = counted(max(compared, default=0), "run")
        if any(each.compared + each.repeats < len(each.readings) for each in wholes):
            runs = f"the {runs if len(compared) == 1 else 'runs'} that can be compared with the newest"
        rows = f", on {self.runs[-1].filter}" if self.runs and self.runs[-1].filter else ""
        filters = [run.filter for run in self.runs]
        sentences = [f"No drift is found in {runs}{rows}.", *what_was_not_compared(self.series, filters)]
        if others := [str(each.row_filter) for each in self.filters[1:]]:
            sentences.insert(1, f"Nor is any found on {listed(others, 3, 120)}.")
        if min((each.compared for each in wholes), default=0) < FEWEST_TO_KNOW_DAYS:
            sentences.append("So short a history shows only large falls.")
        if self.recovered:
            sentences.append(f"{counted(len(self.recovered), 'earlier fall')} ended.")
        return " ".join(sentences)

    def without_figures(self) -> Self:
        return type(self)(name=self.name, rows=self.rows, fail_on_drift=self.fail_on_drift)

    def to_dict(self) -> dict[str, Any]:
        states = [{**_names(each.key), "state": each.state} for each in self.series]
        return super().to_dict() | {"series": states}

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each run and metric or slice. A run with no figure has one row, with its `gap`."""
        rows = []
        for run in self.runs:
            own = {"id": run.id, "started": run.started, "gap": run.gap, "filter": run.filter}
            rows += [own | json_fields(figure) for figure in (*run.metrics.values(), *run.slices)] or [own]
        return rows

    def section(self) -> Section:
        labels = [blocks.minute(run.started) for run in self.runs]
        conclusions = [[label, run.id, run.conclusion] for label, run in zip(labels, self.runs, strict=True)]
        shown: list[Block] = [
            Bullets("Falls that stand", [f"{each.conclusion} Its first run is {each.since}." for each in self.drift]),
            *blocks.timelines(self.series, labels, [run.filter for run in self.runs]),
            Bullets("Falls that ended", [each.conclusion for each in reversed(self.recovered)]),
            Bullets("Marks, newest first", list(self._marks())),
            blocks.runs_table([] if self.series else conclusions),
            Facts(list(self._facts())),
            *self._advice(),
        ]
        return Section("History", self.conclusion, shown, self.notes)

    def document(self) -> Document:
        """Return it as a whole report, for a page or for Markdown."""
        facts = {
            "Runs": f"{len(self.runs):,}",
            "Gaps": f"{sum(not run.conclusive for run in self.runs):,}{self._filled}",
            "First": f"{blocks.minute(self.runs[0].started)} UTC",
            "Newest": f"{blocks.minute(self.runs[-1].started)} UTC",
        }
        footer = "Each interval is at 95%, and allows for that run's sample of cases alone."
        return Document(f"evenhand history {self.name}", self.conclusion, facts, [self.section()], footer)

    def _marks(self) -> Iterator[str]:
        for run in reversed(self.runs):
            for mark in run.marks:
                yield f"{blocks.minute(run.started)}, {mark.metric}: {mark.reason}."

    def _facts(self) -> Iterator[tuple[str, str]]:
        newest = self.runs[-1]
        days = int((time.time() - newest.started) // 86400)
        yield "Newest", f"{newest.id}, {counted(days, 'day')} ago" if days > 1 else newest.id
        if newest.filter:
            yield "Filter", newest.filter
        if self.rows:
            yield "Rows", "all count, as asked" if self.rows == "all" else "only the new ones count, as asked"
        if gaps := [run for run in self.runs if run.gap and run.gap != NO_METRIC]:
            last = f"on {blocks.minute(gaps[-1].started)}, as {gaps[-1].gap}"
            yield "Gaps", f"{len(gaps):,} of {counted(len(self.runs), 'run')}{self._filled}; the last {last}"
        if self.accepted:
            yield "Accepted", listed(self.accepted, 12, 200)

    def _advice(self) -> Iterator[Block]:
        followed = (*self.series, *(each for standing in self.filters for each in standing.series))
        open_keys = [each.key for each in followed if each.can_be_accepted]
        if open_keys or any(each.startswith(_ON) for each in self.doubts):
            columns = dict.fromkeys(key.column for key in open_keys if key.column)
            flags = [*(f"--by={each}" for each in columns), *([f"--rows={self.rows}"] if self.rows else [])]
            command = shlex.join(["evenhand", "history", self.name, *flags, "--accept"])
            yield Verbatim("If the change is intended, accept it with", as_typed(command, "accept=True"))


def _names(key: SeriesKey) -> dict[str, Any]:
    return {"metric": key.measure, "model": key.model, "column": key.column, "value": key.value}


def _day(run: RunReadings) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(run.work.started))


def _fell(series: FollowedSeries, fall: Fall) -> str:
    """Return a clause on a fall. If the runs before it were at several levels, its level is only "about" theirs."""
    words = format_fall(fall.before, fall.after)
    means = [series.readings[place].mean for place in fall.level if place in series.readings]
    apart = [each for each in means if not each.low <= fall.before <= each.high]
    if any(abs(each.estimate - fall.before) >= ANOTHER_LEVEL for each in apart):
        estimates = [each.estimate for each in means]
        words = words.replace(" to ", f" (runs at {min(estimates):.2f} to {max(estimates):.2f}) to ")
        words = words.replace("from", "from about")
    return f"{shorten(series.key.name, 200)} {words}"


def _latest_mean(series: FollowedSeries, fall: Fall, newest: int) -> str:
    """Return a sentence on where a standing fall has got to, unless its own figure is that one run's."""
    places = series.runs_of(fall)
    evidence = [place for place in places if place in series.counted]
    # Old rows can hide a fall, so a run that does not count is told only if it is no higher than the last that does.
    place = min([places[-1], *evidence[-1:]], key=lambda place: series.readings[place].mean.estimate)
    reading = series.readings[place]
    mean = f"{reading.mean.estimate:.2f}"
    if places == [fall.start] or (len(evidence) < 2 and mean == f"{fall.after:.2f}"):
        return ""
    last = "Its last run" if place == places[-1] else "Its last counted run"
    rows = " on its new rows" if reading.counted == "new" else ""
    return f" {'The newest run' if place == newest else last} is at {mean}{rows}."


def _history_run(place: int, run: RunReadings, series: Sequence[FollowedSeries]) -> HistoryRun:
    figures = {each.key: HistoryFigure.of(each.key, each.readings[place]) for each in series if place in each.readings}
    marks = {each.marks[place]: None for each in series if place in each.marks and place in each.readings}
    return HistoryRun(
        id=run.work.run,
        started=run.work.started,
        conclusion=run.conclusion,
        gap=run.gap,
        filter=run.row_filter.text,
        metrics={key.name: figure for key, figure in figures.items() if not key.column},
        slices=[figure for key, figure in figures.items() if key.column],
        marks=list(marks),
    )


def _unproved_falls(runs: Sequence[RunReadings], standing: FilterStanding) -> Iterator[str]:
    """Yield a sentence on the first such fall, which names the others."""
    falls = [(each, each.doubt) for each in standing.series if each.doubt]
    for each, doubt in falls[:1]:
        fall = doubt.fall
        is_newest = fall.raised == standing.place
        run = "the newest run" if is_newest else f"the run of {_day(runs[fall.start])}"
        sentence = _fell(each, fall)
        if doubt.kind == "early" and is_newest:
            sentence += ", which sampling cannot explain, but there are too few runs to know how days vary."
        elif doubt.kind == "early":
            sentence += f" about {_day(runs[fall.start])}, which sampling cannot explain."
        elif doubt.kind == "lasting":
            low = sum(fall.start <= place <= fall.raised for place in each.runs_of(fall) if place in each.counted)
            sentence += f" about {_day(runs[fall.start])}, and stayed far down for {counted(low, 'run')}."
        elif doubt.kind == "unscored":
            sentence += f" about {_day(runs[fall.start])}, if unscored rows are counted as 0."
        elif doubt.kind == "new rows":
            sentence += f" on the new rows of {run}. That run counts whole, as many old outputs were changed."
        else:
            sentence += f" in {run}, which is not yet beyond chance."
        last = each.last_run_after(fall)
        if mark := next((mark for place, mark in each.changes.items() if last < place <= standing.place), None):
            sentence += f" It had not come back when the {mark.kind}."
        elif not is_newest:
            sentence += " Later runs do not yet show that it is back."
        if doubt.kind == "unscored":
            sentence = " ".join([sentence, *unscored_rows([each], standing.place)])
        else:
            sentence += _latest_mean(each, fall, standing.place)
        others = listed((other.key.name for other, _ in falls[1:]), 3, 120) if falls[1:] else ""
        yield f"{sentence} {others} may have fallen too." if others else sentence


def _all_doubts(runs: Sequence[RunReadings], filters: Sequence[FilterStanding], by: Sequence[str]) -> Iterator[str]:
    """Yield each filter's doubts. Those of a run before the newest say which filter they are about."""
    for standing in filters:
        for doubt in doubts_of(runs, standing, by):
            yield doubt if standing.place == len(runs) - 1 else f"{_ON}{standing.row_filter}: {doubt}"


def doubts_of(runs: Sequence[RunReadings], standing: FilterStanding, by: Sequence[str]) -> Iterator[str]:
    """Yield why a filter's newest run cannot be passed. A new metric is no reason, if others were compared."""
    newest, followed = runs[standing.place], standing.series
    series = [each for each in followed if not each.key.column]

    def names(state: str) -> str:
        return listed((each.key.name for each in series if each.state == state), 4)

    uncounted = _uncounted_metrics(series, standing.place)
    if newest.gap:
        yield f"The newest run is a gap, as {newest.gap}."
    elif uncounted:
        yield (
            f"The newest run has too few new rows to count, so it has nothing to be compared with on "
            f"{listed(uncounted, 4)}. Score new rows. To sample a log, draw from its new rows alone."
        )
    elif units := _too_few_units(series, standing.place):
        yield (
            f"The newest run has {counted(units, 'unit')}, where earlier runs had more. "
            f"It takes {FEWEST_TO_PROVE} to prove anything."
        )
    if missing := names("missing"):
        yield f"The newest run lacks {missing}."
    if not newest.readings:
        yield from _unproved_falls(runs, standing)
        return
    if absent := [column for column in dict.fromkeys([*by, *newest.still_inherited]) if column not in newest.columns]:
        way_on = "" if set(absent) <= set(by) else f" If it is gone on purpose, give {_accept()}."
        yield f"The newest run has no column {listed(absent)}.{way_on}"
    falls = list(_unproved_falls(runs, standing))
    yield from falls
    if falls and not newest.gap:
        yield from slice_gaps(followed)
    if newest.mixes:
        mixed = listed(dict.fromkeys(mix.name for mix in newest.mixes.values()), 2, 200)
        yield (
            f"The newest run mixes the snapshots {mixed}, so it has nothing to be compared with on "
            f"{listed(newest.mixes, 4)}. To get one snapshot, run `evenhand cache clear` and score it again. "
            f"If the provider serves them side by side, {_accept()} takes them for one judge."
        )
    elif changed := [each for each in series if each.state == "changed"]:
        kinds = listed({each.marks[max(each.marks)].kind: None for each in changed if each.marks})
        yield f"The newest run has nothing to be compared with on {names('changed')}, as the {kinds}."
    elif not newest.gap and all(each.state in ("new", "missing", *_NOT_EXPECTED) for each in series):
        yield "The newest run has nothing to be compared with yet."
    elif _only_one_run_counts(series):
        yield "There is nothing to compare yet, as only one run counts."


def _keys_in_doubt(filters: Sequence[FilterStanding]) -> Iterator[SeriesKey]:
    """Yield the series that may have fallen, and those of which the newest run can prove nothing."""
    yield from (each.key for standing in filters for each in standing.series if each.doubt)
    newest = filters[0]
    wholes = [each for each in newest.series if not each.key.column]
    uncounted = _uncounted_metrics(wholes, newest.place)
    proves_nothing = _too_few_units(wholes, newest.place) or _only_one_run_counts(wholes)
    yield from (each.key for each in newest.series if proves_nothing or each.key.metric in uncounted)


def _only_one_run_counts(series: Sequence[FollowedSeries]) -> bool:
    steady = [each for each in series if each.state == "steady"]
    return bool(steady) and all(map(_has_one_run, steady))


def _unseen_changes(runs: Sequence[RunReadings]) -> Iterator[tuple[str, str]]:
    """Yield a metric and a doubt if its rows left out as old may be fixed cases that fell. Only the user can tell."""
    *earlier, newest = runs
    partly_counted = {key.metric for key, each in newest.readings.items() if each and each.counted == "new"}
    for metric in sorted(partly_counted & newest.given.keys()):
        before = [run.given[metric] for run in earlier if metric in run.given]
        if (count := answered_otherwise(before, newest.given[metric])) >= FEWEST_NEW_ROWS:
            yield (
                metric,
                (
                    f"The newest run has {count:,} old rows with another output and score on {metric} than at first, "
                    "which are not counted."
                ),
            )


def _accept() -> str:
    return as_typed("--accept", "accept=True")


def _too_few_units(series: Sequence[FollowedSeries], place: int) -> int | None:
    """Return a run's units if they can prove nothing, though an earlier run's could.

    A run goes by its largest series, as one of several models or expectations may well have few rows.
    """
    now = max((each.readings[place].units for each in series if place in each.counted), default=0)
    most = max((each.readings[at].units for each in series for at in each.counted), default=0)
    return now if 0 < now < FEWEST_TO_PROVE <= most else None


def _uncounted_metrics(series: Sequence[FollowedSeries], place: int) -> list[str]:
    """Return the metrics on which a run is no evidence. One of several models may well have no new rows."""
    own = [each for each in series if place in each.readings]
    return sorted({each.key.metric for each in own} - {each.key.metric for each in own if place in each.counted})


def _turns_on_old_rows(standing: FilterStanding) -> bool:
    """Return whether rows were left out of the newest run, of one in doubt, or of all that it could be held to."""
    for series in standing.series:
        doubt = series.doubt
        if series.repeats and series.compared == 1:
            return True
        if doubt and (doubt.kind == "new rows" or series.with_gaps[doubt.fall.start].counted == "new"):
            return True
        if standing.place in series.readings and series.readings[standing.place].counted != "all":
            return True
    return False


def _has_one_run(series: FollowedSeries) -> bool:
    """A level that was accepted stands though no run has counted since."""
    return series.compared == 1 and series.stretches[-1][0] not in series.accepted
