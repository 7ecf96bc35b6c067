"""Reads what a history needs of each named run: every metric's mean, or else why the run is a gap."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from evenhand.core.advice import option
from evenhand.core.figures import Interval
from evenhand.core.selection import RowFilter
from evenhand.core.streams import Reiterable
from evenhand.core.text import caseless, fingerprint, listed
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slice, Slicer, by_column
from evenhand.data.files.columns import fold_name
from evenhand.evidence.drift import Precision
from evenhand.evidence.intervals import Z
from evenhand.evidence.proportions import proportion
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.grade.grades import Grade
from evenhand.jobs.history.novelty import ROW_FIELDS, GivenRows, RowsToCount
from evenhand.jobs.listing import conclusion_of_run
from evenhand.jobs.score.checks import Checks, SuiteOutcome
from evenhand.jobs.score.result import NO_MODEL, ScoreFigures, Scores, ScoresTally
from evenhand.jobs.score.scored_by import ScoredBy
from evenhand.jobs.score.summary import MetricSummary
from evenhand.jobs.stored_runs import restored
from evenhand.jobs.targets.activity import ReplayedRun
from evenhand.jobs.targets.base import OUTPUTS
from evenhand.judging.metrics.base import column_in
from evenhand.judging.results.scores import Result, ScoredCase
from evenhand.store.names import WHOLE_RUN, NamedWork
from evenhand.store.records import RunInfo, RunStore
from evenhand.store.stored import StoredEvaluation, StoredItems, stored_evaluations

GRADE = "grade"
TESTS_PASSED = "tests passed"
WITH_A_CLAIM = " (answers with a claim)"
WITH_AN_OUTPUT = "rows with an output"
NO_METRIC = "it has no metric"
MINOR_SHARE = 0.05
"""A model with less than this share of a run's rows, such as a fallback, may come and go."""
_KINDS_WITH_METRICS = (Scores.kind, Checks.kind, TargetComparison.kind, Grades.kind)
_ITEMS_PER_JOB = 2**40
"""An item's place in a run is its job's number times this, plus its own number."""
_UNFINISHED = {"unfinished": "it was killed, or is still running", "interrupted": "it was interrupted"}

CountedRows = Literal["all", "new", "none"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SeriesKey:
    """What one line of a history follows: a metric, of one model if there are several, overall or in one slice."""

    metric: str
    model: str | None = None
    column: str | None = None
    value: str | None = field(default=None, compare=False)
    caseless_value: str | None = field(default=None, repr=False)
    is_share_with_claim: bool = field(default=False, repr=False)
    names: tuple[tuple[int, str | None], ...] = field(default=(), compare=False, repr=False)
    """Each name that its model has had, after the place of the first run that had it."""

    def within(self, column: str, value: str | None) -> "SeriesKey":
        """Return the same series in one slice, however a run spells its value."""
        model = None if fold_name(column) == "model" else self.model
        return replace(self, model=model, column=column, value=value, caseless_value=value and caseless(value))

    @property
    def whole(self) -> "SeriesKey":
        """The same series over all the cases."""
        return replace(self, column=None, value=None, caseless_value=None)

    @property
    def measure(self) -> str:
        """The metric's name, or that of the share which is derived from it."""
        return self.metric + WITH_A_CLAIM if self.is_share_with_claim else self.metric

    @property
    def name(self) -> str:
        """As in "faithfulness of v2 where topic is refunds"."""
        whose = f" of {self.model}" if self.model else ""
        where = f" where {self.column} is {Slice(self.column, self.value, None).name}" if self.column else ""
        return f"{self.measure}{whose}{where}"

    def model_at(self, place: int) -> str | None:
        """Return the name that its model has in one run."""
        return next((name for since, name in reversed(self.names) if since <= place), None)

    def digest(self, place: int) -> str:
        """Return what one run's record knows it by. A slice's value may be personal, so it is not stored."""
        model = self.model_at(place)
        return fingerprint(self.measure, model, self.column and fold_name(self.column), self.caseless_value)


@dataclass(frozen=True, slots=True, kw_only=True)
class MeanReading:
    """One series' figure in one run.

    Attributes:
        mean: The mean, with its 95% interval.
        units: How many independent units it rests on.
        precision: How much it could vary by the choice of those units.
        counted: Which of the run's rows count. With "new", the figure is of those alone.
        is_worst_case: Whether it is of a slice of which too little was scored, with 0 for each unscored row.
        of_new_rows: The figure of its new rows alone, if the run counts whole because many old outputs changed.
        in_mean: How many rows it is the mean of, if it is a metric's.
        unscored: How many more went unscored.
    """

    mean: Interval
    units: int
    precision: Precision
    counted: CountedRows = "all"
    is_worst_case: bool = False
    of_new_rows: "MeanReading | None" = None
    in_mean: int = 0
    unscored: int = 0

    def with_unscored_as_zero(self) -> "MeanReading":
        """Return the figure with a 0 for each unscored row. The share that was scored varies by sampling too."""
        if self.is_worst_case or not self.unscored:
            return replace(self, is_worst_case=False, unscored=0)
        share, mean = self.in_mean / (self.in_mean + self.unscored), self.mean
        units = self.precision.units / share
        variance = share**2 * self.precision.variance + mean.estimate**2 * share * (1 - share) / units
        lowered = Interval(mean.estimate * share, mean.low, mean.high)  # The interval allows for those rows already.
        return replace(self, mean=lowered, precision=Precision(units=units, variance=variance), unscored=0)


_Readings = dict[SeriesKey, MeanReading | None]


@dataclass(frozen=True, slots=True)
class OutputCount:
    """How many rows were given to be scored, how many of them were blank, and how many independent units they are."""

    rows: int = 0
    blank: int = 0
    units: int = 0

    @classmethod
    def of(cls, summaries: Iterable[MetricSummary]) -> "OutputCount":
        """Return the counts of the metric that had most rows."""
        most = max(summaries, key=attrgetter("asked"), default=None)
        return cls(most.asked, most.blank, most.inputs or 1) if most else cls()


class SkippedRow(NamedTuple):
    """A blank row that was left out, with the series that it belongs to.

    It weighs the share of the other rows that were drawn for scoring.
    """

    weight: float
    parts: frozenset[SeriesKey]


class SnapshotMix(NamedTuple):
    """Several snapshots of one model in one mean: in words, and as a record knows them once they are accepted."""

    name: str
    digest: str


def column_digest(column: str) -> str:
    """Return what a run's record has if a column is not to be followed beyond that run."""
    return fingerprint("the column", fold_name(column))


@dataclass(frozen=True, kw_only=True)
class RunReadings:
    """What one named run or job measured.

    Attributes:
        work: Its name and start.
        conclusion: What it found, in a sentence.
        gap: Why it lacks some figures or all, as a clause.
        readings: Each series' figure. None is one of which too little was scored.
        pooled: The same over all its rows, if they are of several models.
        given: Its rows on each metric, unless they are to count even if an earlier run had them too.
        outputs: Its rows, apart from those that were skipped.
        new_outputs: The same for the rows that count, if those are not all.
        parts: Its `outputs` for each model and slice. Under no model, they are of all the models.
        new_parts: The same for its `new_outputs`.
        skipped: The blank rows that it left out, by their hashes.
        minor_models: The models that have very few of its rows.
        scored_by: What scored each metric.
        mixes: For each metric whose mean mixes snapshots of one model, that mix, unless it was accepted.
        row_filter: Which rows it was to read.
        columns: The columns that it is sliced by.
        own_columns: Those that its own jobs were sliced by.
        inherited: The others that earlier runs of its filter were sliced by, whether or not its rows have them.
        is_filled: Whether it is a gap whose rows a later run scored.
        replayed: The earlier run that all its outputs are from, if there is one.
    """

    work: NamedWork
    conclusion: str
    gap: str | None = None
    readings: dict[SeriesKey, MeanReading | None] = field(default_factory=dict)
    pooled: dict[SeriesKey, MeanReading | None] = field(default_factory=dict)
    given: dict[str, GivenRows] = field(default_factory=dict)
    outputs: OutputCount = OutputCount()
    new_outputs: OutputCount | None = None
    parts: dict[SeriesKey, OutputCount] = field(default_factory=dict)
    new_parts: dict[SeriesKey, OutputCount] = field(default_factory=dict)
    skipped: dict[str, SkippedRow] = field(default_factory=dict)
    minor_models: frozenset[str] = frozenset()
    scored_by: dict[str, ScoredBy] = field(default_factory=dict)
    mixes: dict[str, SnapshotMix] = field(default_factory=dict)
    row_filter: RowFilter = field(default_factory=RowFilter)
    columns: frozenset[str] = frozenset()
    own_columns: tuple[str, ...] = ()
    inherited: tuple[str, ...] = ()
    is_filled: bool = False
    replayed: ReplayedRun | None = None

    @property
    def still_inherited(self) -> list[str]:
        """The inherited columns that have not been retired at this run."""
        return [column for column in self.inherited if column_digest(column) not in self.work.accepted]

    @property
    def has_ids(self) -> bool:
        """Whether every given row is known to have an id of its own."""
        return bool(self.given) and all(rows.has_id.all() for rows in self.given.values())


def read_work(
    runs: RunStore,
    work: NamedWork,
    earlier: Sequence[RunReadings],
    by: Sequence[str],
    spellings: dict[str, str],
    rows: RowsToCount | None,
) -> RunReadings:
    """Return the figures of a named run or job, overall and for each value of the columns that it is sliced by.

    Those are its own, the ones in `by`, and the ones that the `earlier` runs of its filter were sliced by.

    `spellings` has the name that the history gives each column, by its folded name. New columns are added to it.
    """
    info = runs.find(work.run)
    is_whole_run = work.job == WHOLE_RUN
    if not is_whole_run and work.evaluation is None and info.status == "unfinished":
        return _gap(work, "its job did not end")
    if (is_whole_run and info.status != "done") or (not is_whole_run and work.evaluation is None):
        return _gap(work, _UNFINISHED.get(info.status, "it ended in an error"))
    stored = stored_evaluations(runs.database, info, key=work.evaluation)
    if any(not each.finished and each.kind in _KINDS_WITH_METRICS and each.kind != Checks.kind for each in stored):
        return _gap(work, "one of its jobs did not end")

    evaluations = _restored(stored, work)
    conclusion = conclusion_of_run(runs.database, info) if is_whole_run else " ".join(map(str, evaluations))
    selections = (each.selection for each in evaluations if not isinstance(each, Scores) or each.metrics)
    run = RunReadings(work=work, conclusion=conclusion, row_filter=RowFilter.of(selections))
    replayed = {each.replayed if isinstance(each, Scores | TargetComparison) else None for each in evaluations}
    if len(replayed) == 1:
        run = replace(run, replayed=replayed.pop())
    tests = next((each.suite for each in evaluations if isinstance(each, Checks)), None)
    if tests and tests.stopped_early:
        return replace(run, gap="pytest stopped before its last test")
    if any(isinstance(each, Grades) and not each.conclusive for each in evaluations):
        return replace(run, gap="too few of its conversations were graded")
    own = tuple(dict.fromkeys(spellings.setdefault(fold_name(name), name) for name in _own_columns(evaluations)))
    last = next((each for each in reversed(earlier) if each.readings and each.row_filter == run.row_filter), None)
    handed_on = (*last.own_columns, *last.still_inherited) if last else ()
    run = replace(run, own_columns=own, inherited=tuple(column for column in handed_on if column not in own))
    if rows == "new" or (rows is None and not any(map(_made_outputs, evaluations))):
        run = replace(run, given=dict(_given(evaluations, work.started)))
    return _with_readings(run, evaluations, tests, info, list(dict.fromkeys([*by, *own, *run.inherited])))


def rows_from_files(runs: RunStore, run: RunReadings) -> dict[str, GivenRows]:
    """Return a run's rows on each metric, as far as it recorded them, or none if it made its own outputs."""
    work = run.work
    if work.job != WHOLE_RUN and work.evaluation is None:
        return {}
    stored = stored_evaluations(runs.database, runs.find(work.run), key=work.evaluation)
    evaluations = _restored(stored, work)
    broke_off_with_target = any(each.kind == OUTPUTS for each in stored) and any(not each.finished for each in stored)
    if broke_off_with_target or any(map(_made_outputs, evaluations)):
        return {}
    return run.given or dict(_given(evaluations, work.started))


def _restored(stored: Iterable[StoredEvaluation], work: NamedWork) -> list[Evaluation]:
    results = (restored(each) for each in stored if each.kind in _KINDS_WITH_METRICS or work.job != WHOLE_RUN)
    return [each for each in results if each is not None]


def _own_columns(evaluations: Sequence[Evaluation]) -> Iterator[str]:
    """Yield the columns that the jobs themselves were sliced by."""
    for each in evaluations:
        if isinstance(each, Checks) and each.suite:
            yield from each.suite.by
        if isinstance(each, Scores | Grades | TargetComparison):
            yield from (part.column for part in each.slices if part.column)


def _gap(work: NamedWork, reason: str) -> RunReadings:
    return RunReadings(work=work, conclusion=f"It has no result, as {reason}.", gap=reason)


def _with_readings(
    run: RunReadings, evaluations: Sequence[Evaluation], tests: SuiteOutcome | None, info: RunInfo, by: Sequence[str]
) -> RunReadings:
    scores, columns = _scores(evaluations, info.min_coverage, by)
    readings, pooled = _all_readings(scores, columns, pools=bool(scores.models))
    if tests and (share := _tests_passed(tests)):
        readings[SeriesKey(metric=TESTS_PASSED)] = share

    gap = _too_little(readings, "{}") if readings else NO_METRIC
    read = {key.metric for key, each in readings.items() if each and not each.is_worst_case}
    scored_by = {name: each.scored_by for name, each in scores.metrics.items() if each.scored_by and name in read}
    records = (each.skipped for each in evaluations if isinstance(each, Scores | TargetComparison))
    known = [set(map(fold_name, each.columns)) for each in records if each]
    # A slice has no share of outputs if it is unknown which of the skipped rows are in it.
    placed = {column: name for column, name in columns.items() if all(fold_name(column) in each for each in known)}
    minor = (model for model, own in scores.models.items() if ScoreFigures(own).asked < MINOR_SHARE * scores.asked)
    return replace(
        run,
        gap=gap,
        readings=readings,
        pooled=pooled,
        outputs=OutputCount.of(scores.metrics.values()),
        parts=dict(_parts(scores, placed)),
        skipped=dict(_skipped(evaluations, placed)),
        minor_models=frozenset(minor),
        scored_by=scored_by,
        columns=frozenset(columns.values()),
    )


def _skipped(evaluations: Sequence[Evaluation], columns: Mapping[str, str]) -> Iterator[tuple[str, SkippedRow]]:
    for each in evaluations:
        if isinstance(each, Scores | TargetComparison) and (skipped := each.skipped):
            drawn = each.adaptive.cases / each.adaptive.of if each.adaptive else 1.0
            values = {fold_name(column): own for column, own in skipped.columns.items()}
            for place, (row, model) in enumerate(zip_longest(skipped.rows, skipped.models)):
                wholes = [SeriesKey(metric=WITH_AN_OUTPUT, model=whose) for whose in (None, model or NO_MODEL)]
                slices = (
                    whole.within(name, value)
                    for column, name in columns.items()
                    for value in values[fold_name(column)][place] or (None,)
                    for whole in wholes
                )
                yield row, SkippedRow(drawn, frozenset([*wholes, *slices]))


def _parts(scores: Scores, columns: Mapping[str, str]) -> Iterator[tuple[SeriesKey, OutputCount]]:
    """Yield the count of the rows of each model and of all, overall and by slice."""

    def by_model(figures: ScoreFigures) -> Iterator[tuple[SeriesKey, OutputCount]]:
        only_model = next((each.only_model for each in figures.metrics.values()), None) or NO_MODEL
        for model, summaries in [*(figures.models or {only_model: figures.metrics}).items(), (None, figures.metrics)]:
            yield SeriesKey(metric=WITH_AN_OUTPUT, model=model), OutputCount.of(summaries.values())

    yield from by_model(scores)
    for part in scores.slices:
        if part.column in columns:
            yield from ((key.within(columns[part.column], part.value), each) for key, each in by_model(part.figures))


def _all_readings(scores: Scores, columns: Mapping[str, str], *, pools: bool) -> tuple[_Readings, _Readings]:
    """Return each model's figures, overall and by slice, and with `pools` those of all the rows too."""
    readings, pooled = dict(_readings(scores)), dict(_pooled(scores))
    for column, slices in by_column(scores.slices).items():
        for part in slices if column in columns else ():
            name = columns[column]
            readings |= {key.within(name, part.value): each for key, each in _readings(part.figures, is_slice=True)}
            if column != "model":
                pooled |= {key.within(name, part.value): each for key, each in _pooled(part.figures, is_slice=True)}
    return readings, pooled if pools else {}


def _too_little(readings: _Readings, what: str) -> str | None:
    short = dict.fromkeys(key.metric for key, each in readings.items() if each is None and not key.column)
    return f"too little of {what.format(listed(short, 3))} was scored" if short else None


def on_new_rows(runs: RunStore, run: RunReadings, new: Mapping[str, Collection[int]]) -> RunReadings:
    """Return a run with some metrics' figures taken from their `new` items. A series with none does not count."""
    readings: _Readings = {}
    pooled: _Readings = {}
    outputs = OutputCount()
    parts: dict[SeriesKey, OutputCount] = {}
    if wanted := {item for items in new.values() for item in items}:
        info = runs.find(run.work.run)
        evaluations = _restored(stored_evaluations(runs.database, info, key=run.work.evaluation), run.work)
        scores, columns = _tallied(Reiterable(lambda: _items(evaluations, wanted)), info.min_coverage, run.columns)
        readings, pooled = _all_readings(scores, columns, pools=True)
        outputs, parts = OutputCount.of(scores.metrics.values()), dict(_parts(scores, columns))

    def narrowed(whole: _Readings, part: _Readings) -> Iterator[tuple[SeriesKey, MeanReading | None]]:
        for key, each in whole.items():
            if each is None or key.metric not in new:
                yield key, each
            elif key in part:
                yield key, (own := part[key]) and replace(own, counted="new")
            else:
                yield key, replace(each, counted="none")

    readings, pooled = dict(narrowed(run.readings, readings)), dict(narrowed(run.pooled, pooled))
    gap = run.gap or _too_little(readings, "{} on the new rows")
    return replace(run, readings=readings, pooled=pooled, new_outputs=outputs, new_parts=parts, gap=gap)


def with_new_rows(runs: RunStore, run: RunReadings, new: Mapping[str, Collection[int]]) -> RunReadings:
    """Return a run whose figures on some metrics each have that of their `new` items beside them."""
    narrowed = on_new_rows(runs, run, new)

    def joined(whole: _Readings, part: _Readings) -> Iterator[tuple[SeriesKey, MeanReading | None]]:
        for key, each in whole.items():
            own = part[key]
            is_read = key.metric in new and own and own.counted == "new" and not own.is_worst_case
            yield key, replace(each, of_new_rows=own) if each and is_read else each

    readings, pooled = dict(joined(run.readings, narrowed.readings)), dict(joined(run.pooled, narrowed.pooled))
    return replace(run, readings=readings, pooled=pooled)


def _made_outputs(evaluation: Evaluation) -> bool:
    """Return whether a job ran tests or a target. Outputs that come from a file took no time."""
    if isinstance(evaluation, Scores | TargetComparison) and evaluation.targets:
        return (
            evaluation.gate is not None
            or evaluation.targets[next(reversed(evaluation.targets))].latency_p50 is not None
        )
    return isinstance(evaluation, Checks)


def _given(evaluations: Sequence[Evaluation], started: float) -> Iterator[tuple[str, GivenRows]]:
    for metric, rows in GivenRows.by_metric(_given_rows(evaluations)).items():
        sources = [_drawn_from(evaluations[job]) for job in set((rows.items // _ITEMS_PER_JOB).tolist())]
        yield metric, replace(rows, started=started, drawn_from=tuple(sorted(set(sources))) if all(sources) else ())


def _drawn_from(evaluation: Evaluation) -> str:
    """Return the hash of the rows that a job's sample is from, or "" unless those rows hold the outputs too."""
    has_outputs = isinstance(evaluation, Grades) or (isinstance(evaluation, Scores) and not evaluation.targets)
    return (evaluation.selection.drawn_from or "") if has_outputs and evaluation.selection else ""


def _given_rows(evaluations: Sequence[Evaluation]) -> Iterator[tuple[int, Sequence[Any]]]:
    for job, each in enumerate(evaluations):
        rows: Iterable[tuple[int, Sequence[Any]]]
        if isinstance(each, Scores) and isinstance(each.cases, StoredItems):
            rows = each.cases.packed_fields(ROW_FIELDS)
        else:
            rows = enumerate(map(attrgetter(*ROW_FIELDS), _scored_cases(each)))
        yield from ((job * _ITEMS_PER_JOB + number, row) for number, row in rows)


def _items(evaluations: Sequence[Evaluation], places: Collection[int]) -> Iterator[ScoredCase]:
    """Yield the items at some of the places that `_given_rows` gave."""
    for job, each in enumerate(evaluations):
        own = {place % _ITEMS_PER_JOB for place in places if place // _ITEMS_PER_JOB == job}
        if isinstance(each, Scores) and isinstance(each.cases, StoredItems):
            yield from replace(each.cases, ids=sorted(own))
        else:
            yield from (item for number, item in enumerate(_scored_cases(each)) if number in own)


def _scores(evaluations: Sequence[Evaluation], min_coverage: float, by: Sequence[str]) -> tuple[Scores, dict[str, str]]:
    """Return some results as one set of scores, with the user's name for each column that they are sliced by."""
    if len(evaluations) == 1 and isinstance(scores := evaluations[0], Scores):
        sliced = {fold_name(column): column for column in by_column(scores.slices)}
        if all(fold_name(name) in sliced for name in by):  # Then no case need be read.
            return scores, {sliced[fold_name(name)]: name for name in by}
    items = Reiterable(lambda: (item for each in evaluations for item in _scored_cases(each)))
    return _tallied(items, min_coverage, by)


def _tallied(items: Iterable[ScoredCase], min_coverage: float, by: Iterable[str]) -> tuple[Scores, dict[str, str]]:
    columns = {column: name for name in by if (column := _column(items, name))}
    return ScoresTally(min_coverage, items, Slicer(list(columns), option("by"))).scores(()), columns


def _column(items: Iterable[ScoredCase], name: str) -> str | None:
    return next(filter(None, (column_in(item.case, name) for item in items)), None)


def _scored_cases(evaluation: Evaluation) -> Iterator[ScoredCase]:
    """Yield the scores that a history follows. A comparison gives its last target's own, or each model's of a file."""
    match evaluation:
        case Scores():
            yield from evaluation.cases
        case TargetComparison():
            last, is_of_file = next(reversed(evaluation.targets), None), _is_of_file(evaluation)
            for compared in (each for each in evaluation.cases if each.overall):
                is_last = compared.after.target == last
                if is_last and is_of_file:
                    yield from (ScoredCase(compared.before.case, before) for before, _ in compared.results)
                if is_last or is_of_file:
                    yield from (ScoredCase(compared.after.case, after) for _, after in compared.results)
        case Grades():
            yield from map(_as_score, evaluation)


def _is_of_file(comparison: TargetComparison) -> bool:
    """Return whether the targets are the models of a file of answers. Their order may then be only that of its rows."""
    return not _made_outputs(comparison) and not any(name.startswith("run:") for name in comparison.targets)


def _as_score(grade: Grade) -> ScoredCase:
    """Return a conversation's share of the points. Each conversation is a unit."""
    result = Result(
        score=None if grade.total is None or not grade.complete else grade.total / grade.out_of,
        passed=grade.passed,
        reason="",
        error=grade.error,
        cost=None,
        metric=GRADE,
        metric_version=fingerprint(grade.checklist.stored.fingerprint, grade.method),
        judge=", ".join(sorted(grade.judges)),
        threshold=0.0,
    )
    return ScoredCase(Case(id=grade.id, trajectory=grade.turns, metadata=grade.metadata), result)


def _readings(figures: ScoreFigures, *, is_slice: bool = False) -> Iterator[tuple[SeriesKey, MeanReading | None]]:
    """Yield each metric's mean and, as answers with no claim are in no mean, the share of the answers that have one."""
    for model, summaries in figures.models.items() or [(None, figures.metrics)]:
        for metric, summary in summaries.items():
            key = SeriesKey(metric=metric, model=model or summary.only_model or NO_MODEL)
            if not summary.conclusive:
                yield key, _worst_case(summary) if is_slice else None
            elif summary.only_labelled < summary.scored:
                if mean := _mean(summary):
                    yield key, mean
                yield replace(key, is_share_with_claim=True), _share_with_claim(summary)


def _pooled(figures: ScoreFigures, *, is_slice: bool = False) -> Iterator[tuple[SeriesKey, MeanReading | None]]:
    for key, each in _readings(ScoreFigures(figures.metrics), is_slice=is_slice):
        yield replace(key, model=None), each


def _worst_case(summary: MetricSummary) -> MeanReading:
    total = summary.mean.estimate * summary.in_mean if summary.mean else 0
    rows = summary.in_mean + summary.asked - summary.scored
    return replace(share_reading(total / rows, rows), is_worst_case=True, unscored=rows - summary.in_mean)


def _mean(summary: MetricSummary) -> MeanReading | None:
    if summary.mean is None or summary.precision is None:
        return None
    precision = summary.precision
    if correction := summary.correction:
        margin = (correction.below + correction.above) / 2
        precision = replace(precision, variance=precision.variance + (margin / Z) ** 2)
    return MeanReading(
        mean=summary.mean,
        units=summary.inputs or 1,
        precision=precision,
        in_mean=summary.in_mean,
        unscored=summary.asked - summary.scored,
    )


def _share_with_claim(summary: MetricSummary) -> MeanReading:
    judged = summary.scored - summary.only_labelled
    return share_reading(1 - summary.not_applicable / judged, summary.inputs or 1)


def _tests_passed(tests: SuiteOutcome) -> MeanReading | None:
    """A test that crashes or fails makes none of its later checks, so their means alone could hide it."""
    ran = tests.counts.get("passed", 0) + len(tests.failures)
    return share_reading(1 - len(tests.failures) / ran, ran) if ran else None


def share_reading(share: float, units: int) -> MeanReading:
    """Return the figure of a share of some independent units."""
    ends = proportion(round(share * units), units)
    mean = Interval(share, min(share, ends.low), max(share, ends.high))
    return MeanReading(mean=mean, units=units, precision=Precision.of_share(share, units))
