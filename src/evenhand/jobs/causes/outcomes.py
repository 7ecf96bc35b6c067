"""The cases of a run, each with whether it passed, whatever kind of job judged them."""

import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evenhand.core.advice import option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.selection import RowFilter, Selection
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import Case
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.found_causes import Causes
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.score.checks import Checks
from evenhand.jobs.score.result import Scores
from evenhand.jobs.score.scored_by import is_mix, snapshots_by_model
from evenhand.jobs.stored_runs import StoredRun, recorded_runs
from evenhand.judging.metrics.expectations import PASS_RATE
from evenhand.judging.results.scores import Check, Result, ScoredCase
from evenhand.llm.gateway import current_run

RUN_KIND = "why"

RunLike = str | os.PathLike[str] | StoredRun | Scores | TargetComparison
"""A run's id or file, a run that was read back, or the result of one of its jobs."""


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    """One output, with its result on each metric."""

    case: Case
    results: tuple[Result, ...]
    check: Check | None = None

    @property
    def faults(self) -> list[Result]:
        """The results that failed. A suite's pass rate only repeats the others, unless it failed alone."""
        failed = [result for result in self.results if result.passed is False]
        return [result for result in failed if result.metric != PASS_RATE] or failed

    @property
    def passed(self) -> bool | None:
        """One failed metric decides it. Otherwise it is None if any metric is unscored."""
        if self.faults:
            return False
        return True if all(result.passed for result in self.results) else None


@dataclass(frozen=True)
class RunOutcomes:
    """The cases of a run that have a verdict. They are read from the records each time they are iterated."""

    id: str
    evaluations: Sequence[Scores | TargetComparison]
    target: str | None = None
    """The only target or model whose cases are wanted. By default a comparison gives its last, and scores give all."""
    metrics: Collection[str] = ()
    """The only metrics that count, if they are not all."""
    measured: Collection[str] = field(default=(), kw_only=True)
    """The metrics whose checks count even where a test only measured them."""
    started: float | None = field(default=None, kw_only=True)

    @classmethod
    def load(cls, given: RunLike | None, unnamed: str) -> "RunOutcomes":
        """Read a run, or raise `InputError` if it has no passes and failures.

        Args:
            given: The run. None is the last one that did more than look for causes.
            unnamed: What to call it if it is a job's result, which has no id.
        """
        if isinstance(given, Scores | TargetComparison):
            return cls(unnamed, [given])._checked()
        run = current_run()
        run.journal.wait()
        if given is None:
            stored = _last_run()
        else:
            stored = given if isinstance(given, StoredRun) else StoredRun.load(run.settings, os.fspath(given))
        comparisons = [each for each in stored.evaluations if isinstance(each, TargetComparison)]
        found = cls(stored.id, [*stored.scores, *comparisons], started=stored.info.started)
        if not found.evaluations:
            raise InputError(_why_not(stored))
        if stored.info.status != "done" and stored.id != run.id:
            warn_all([f"The run {stored.id} did not finish, so these are only the cases that it reached."])
        if len(found.evaluations) > 1:
            warn_all([f"The {len(found.evaluations)} evaluations of the run {stored.id} are taken together."])
        return found._checked()

    def _checked(self) -> "RunOutcomes":
        if not self.judgings:
            results = (item.result for each in self.evaluations for item in self._items(each))
            if error := next((each.error for each in results if each.error), None):
                raise InputError(
                    f"In {self.id}, no case could be scored, so none passed or failed. Score it again, or give "
                    f"another run. Its first error: {shorten(error, 300)}"
                )
            raise InputError(
                f"In {self.id}, no case was scored against a pass mark, so none failed. "
                "Pairs and bare labels have no such mark: give the job a metric or a rubric."
            )
        return self

    @property
    def name(self) -> str:
        return f"{self.id} ({self.target})" if self.target else self.id

    @cached_property
    def judgings(self) -> dict[str, set[Hashable]]:
        """For each metric, the ways in which it was judged. Only scores that were judged alike can be compared."""
        found: defaultdict[str, set[Hashable]] = defaultdict(set)
        for evaluation in self.evaluations:
            for result in (item.result for item in self._items(evaluation) if item.result.score is not None):
                # What an expectation checks is part of its case, and so is no change of judge.
                way = None if result.is_expectation else (result.metric_version, result.judge, result.threshold)
                found[result.metric].add(way)
        return dict(found)

    @cached_property
    def snapshots(self) -> dict[tuple[str, str], set[str]]:
        """For each metric and model, what the provider said had answered."""
        found: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for evaluation in self.evaluations:
            for item in self._items(evaluation):
                for model, names in snapshots_by_model(item).items():
                    found[item.result.metric, model].update(names)
        return dict(found)

    @property
    def targets(self) -> list[str]:
        """The names of its targets or models, where an evaluation has several."""
        names = (each.models if isinstance(each, Scores) else each.targets for each in self.evaluations)
        return list(dict.fromkeys(name for own in names for name in own))

    @property
    def _only_models(self) -> set[str | None]:
        """The model of each scoring that has only one."""
        scorings = (each for each in self.evaluations if isinstance(each, Scores))
        return {summary.only_model for each in scorings for summary in each.metrics.values()}

    @property
    def row_filter(self) -> RowFilter:
        return RowFilter.of(each.selection for each in self.evaluations)

    @property
    def selections(self) -> tuple[Selection, ...]:
        """Those of its evaluations that left rows out."""
        return tuple(each.selection for each in self.evaluations if each.selection and each.selection.is_partial)

    @property
    def skipped_blanks(self) -> int:
        """How many blank outputs its jobs left out."""
        return sum(each.skipped.count(self.target) for each in self.evaluations if each.skipped)

    @property
    def sliced_by(self) -> list[str]:
        """The columns that the run itself was sliced by."""
        columns = [part.column for each in self.evaluations for part in each.slices if part.column]
        columns += [
            name for each in self.evaluations if isinstance(each, Checks) and each.suite for name in each.suite.by
        ]
        return list(dict.fromkeys(columns))

    def of_target(self, target: str | None) -> "RunOutcomes":
        """Return the cases of one target or model. None leaves it to the default."""
        if target is None:
            is_one_comparison = len(self.evaluations) == 1 and isinstance(self.evaluations[0], TargetComparison)
            return replace(self, target=self.targets[-1]) if is_one_comparison else self
        if not self.targets and target in self._only_models:
            return self
        if not self.targets:
            raise InputError(f"{option('target')} picks one of several targets or models, and {self.id} has only one.")
        if target not in self.targets:
            raise InputError(f"In {self.id}: {unknown_name('target', target, self.targets)}")
        return replace(self, target=target)

    def baseline(self) -> "RunOutcomes | None":
        """Return the cases of the baseline, if these are of another target in a comparison."""
        [first, *others] = self.evaluations
        if others or not isinstance(first, TargetComparison) or self.target == first.baseline:
            return None
        return replace(self, target=first.baseline)

    def on_metrics(self, names: Sequence[str]) -> "RunOutcomes":
        """Return the cases as only these metrics judge them."""
        for name in names:
            if name not in self.judgings:
                raise InputError(f"In {self.id}: {unknown_name('metric', name, self.judgings)}")
        return replace(self, metrics=names, measured=names) if names else self

    def __iter__(self) -> Iterator[CaseOutcome]:
        for evaluation in self.evaluations:
            items = filter(self._counts, self._items(evaluation))
            yield from map(_as_outcome, _by_output(items, has_ids=not isinstance(evaluation, Checks)))

    def _counts(self, item: ScoredCase) -> bool:
        metric = item.result.metric
        if item.result.only_labelled or (self.metrics and metric not in self.metrics):
            return False
        return item.asserted or metric in self.measured

    def notes_on_tests(self) -> Iterator[str]:
        """Yield a warning for each way in which a test suite's failures are not those that are explained."""
        for checks in (each for each in self.evaluations if isinstance(each, Checks)):
            measured, failed_tests = [], set()
            for item in checks.cases:
                if item.failed and item.check:
                    failed_tests.add(item.check.test)
                elif item.result.passed is False and not item.asserted:
                    measured.append(item.result.metric)
            if measured and not self.measured:
                yield (
                    f"{counted(len(measured), 'low score')} of {listed(dict.fromkeys(measured))} failed no test, as "
                    f"they were only measured. To count them, name the metric with {option('metric')}."
                )
            if checks.suite and (others := [test for test in checks.suite.failures if test not in failed_tests]):
                yield f"{counted(len(others), 'test')} failed outside a check, with no case to sort: {listed(others)}."

    def _items(self, evaluation: Scores | TargetComparison) -> Iterator[ScoredCase]:
        if isinstance(evaluation, Scores):
            yield from (item for item in evaluation.cases if self.target in (None, item.case.model))
            return
        last = next(reversed(evaluation.targets), None)
        is_baseline = self.target is not None and self.target == evaluation.baseline
        for compared in evaluation.cases:
            if is_baseline and compared.after.target == last:  # It is stored beside each of the other targets.
                case = compared.before.case
                yield from (ScoredCase(case, before) for before, _ in compared.results)
            elif compared.after.target == (self.target or last):
                case = compared.after.case
                yield from (ScoredCase(case, after) for _, after in compared.results)


def on_shared_metrics(now: RunOutcomes, before: RunOutcomes) -> tuple[RunOutcomes, RunOutcomes]:
    """Return two runs as only the metrics that both judged alike see them, so that a stricter judge is no growth."""
    wanted = set(now.metrics or (*now.judgings, *before.judgings))
    all_unlike = {metric for metric in (*now.judgings, *before.judgings) if not _is_alike(now, before, metric)}
    all_unlike |= {key[0] for key, names in now.snapshots.items() if before.snapshots.get(key, names) != names}
    # The shares of two snapshots in one run shift as the cache ages, so even the same two are another judge.
    mixed = {key[0] for run in (now, before) for key, names in run.snapshots.items() if is_mix(key[1], names)}
    mixed.discard(PASS_RATE)
    all_unlike |= mixed
    all_unlike.discard(PASS_RATE)
    if all_unlike:  # A suite's pass rate sums up all its metrics, so it is alike just when they are.
        all_unlike.add(PASS_RATE)
    unlike = wanted & all_unlike
    shared = wanted - unlike
    differs = (
        f"{now.id} and {before.id} did not judge {listed(sorted(unlike))} with the same metric, judge and pass mark"
    )
    if shared.isdisjoint(now.judgings) or shared.isdisjoint(before.judgings):
        remedy = "Score both in the same way."
        if mixed:
            remedy = "A run mixes snapshots of one model. Run `evenhand cache clear`, and score both again."
        raise InputError(f"{differs}, so their failures cannot be compared. {remedy}")
    if unlike:
        warn_all([f"{differs}, so only {listed(sorted(shared))} can fail a case here."])
    return replace(now, metrics=shared), replace(before, metrics=shared, measured=now.measured)


def _is_alike(now: RunOutcomes, before: RunOutcomes, metric: str) -> bool:
    ways_now, ways_before = now.judgings.get(metric, set()), before.judgings.get(metric, set())
    return None in ways_now | ways_before or not ways_now.isdisjoint(ways_before)


def _last_run() -> StoredRun:
    """Return the last run that did more than look for causes."""
    settings = current_run().settings
    with recorded_runs(settings) as runs:
        recorded = runs.newest()
    for info in recorded:
        if info.kind != RUN_KIND:
            run = StoredRun.load(settings, info.id)
            if info.kind != "python" or not all(isinstance(each, Causes) for each in run.evaluations):
                return run
    raise InputError(f"No run with failures to explain is recorded in {settings.records_dir} yet.")


def _why_not(run: StoredRun) -> str:
    if any(isinstance(each, Grades) for each in run.evaluations):
        return (
            f"The run {run.id} graded conversations, whose causes are the checklist's own items. "
            "`evenhand conversations` shows how often each was missed."
        )
    return (
        f"The run {run.id} ({run.info.kind}) has no cases that passed or failed. "
        "Give the id of a run of score, run, compare or pytest, from `evenhand runs`."
    )


def _by_output(items: Iterable[ScoredCase], *, has_ids: bool) -> Iterator[list[ScoredCase]]:
    """Yield the results of each output together. They are stored one after another, with one for each metric."""
    group: list[ScoredCase] = []
    last_key: Hashable = None
    for item in items:
        case = item.case
        key: Hashable = (case.id, case.model, case.trial)
        if not has_ids:
            key = (item.check and item.check.test, case.key("input"), case.key("output"))
        if group and (key != last_key or any(each.result.metric == item.result.metric for each in group)):
            yield group
            group = []
        group.append(item)
        last_key = key
    if group:
        yield group


def _as_outcome(items: Sequence[ScoredCase]) -> CaseOutcome:
    """Return one case for an output's results. Each check of a test may have been given other fields."""
    case = items[0].case
    for other in (item.case for item in items[1:] if item.case.id != case.id):
        lacking = {
            name: other.column(name) for name in ("context", "expected", "trajectory") if case.column(name) is None
        }
        images = (*case.images, *(image for image in other.images if image not in case.images))
        case = replace(case, **lacking, metadata={**other.metadata, **case.metadata}, images=images)
    return CaseOutcome(case, tuple(item.result for item in items), items[0].check)
