"""The job that proposes causes for a run's failures, classifies them, and drops the causes that explain nothing."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from evenhand.core.advice import option
from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import reaches
from evenhand.core.text import shorten
from evenhand.data.cases.slices import SliceColumns
from evenhand.jobs.causes.classifying import CaseView, CauseClassifier, cause_known_by_code
from evenhand.jobs.causes.counting import as_classified, case_counts, cause_to_drop, count_causes
from evenhand.jobs.causes.outcomes import RunLike, RunOutcomes, on_shared_metrics
from evenhand.jobs.causes.proposing import STAND_IN_CAUSES, choose_proposer, draw_examples, propose
from evenhand.jobs.causes.samples import RunSample, SampledCase, columns_named, slice_columns
from evenhand.jobs.causes.saved import check_output, checked_causes, read_causes, write_causes
from evenhand.jobs.found_causes import OTHER, Causes, ClassifiedCase, DroppedCause
from evenhand.jobs.lifecycle import finish, job
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.llm.gateway import blocking, current_run

UNCOUNTED_CALLS = "If a cause is dropped, its cases are classified again. A dry run cannot count those calls."


@dataclass
class _CauseSearch:
    """The search for the causes of one run's failures, and of an earlier run's."""

    now: RunSample
    before: RunSample | None
    view: CaseView
    causes: dict[str, str]
    """The description of each cause that has not been dropped, by its name."""
    dropped: list[DroppedCause] = field(default_factory=list)
    examples: list[SampledCase] = field(default_factory=list)
    """The failures that the proposer saw."""
    judge: str | None = None
    proposer: str | None = None

    @property
    def runs(self) -> list[RunSample]:
        return [self.now, self.before] if self.before else [self.now]

    @property
    def failures(self) -> list[SampledCase]:
        return [failure for run in self.runs for failure in run.failures]

    async def classify(self, named_judge: JudgeLike | None, named_proposer: JudgeLike | None, seed: int) -> None:
        """Give every failure a cause: by code if it has no output, and otherwise by the judge."""
        blanks_pass = any(run.blanks_pass for run in self.runs)
        for failure in self.failures:
            failure.cause = cause_known_by_code(failure.outcome.case, blanks_pass=blanks_pass)
        unexplained = [failure for failure in self.failures if failure.cause is None]
        if not unexplained:
            return
        judge = resolve_judge(named_judge)
        self._check_readable(CauseClassifier(judge, self.causes or STAND_IN_CAUSES, self.view), unexplained)
        if not self.causes:
            model = choose_proposer(judge, named_proposer)
            model.check()
            self.proposer, self.examples = model.name, draw_examples(self.runs)
            self.causes = await propose(model, self.examples, self.view, seed)
        await self._classify_and_drop(judge, [*unexplained, *self.now.passes])

    def _check_readable(self, classifier: CauseClassifier, cases: Sequence[SampledCase]) -> None:
        """Raise, before any call, if too few of the cases could be shown to the judge for the result to stand."""
        self.judge = classifier.judge_name
        faults = [(case, fault) for case in cases if (fault := classifier.fault_in(case))]
        if not reaches(1 - len(faults) / len(self.failures), current_run().settings.min_coverage):
            case, fault = faults[0]
            raise InputError(
                f"{len(faults):,} of {len(self.failures):,} failures cannot be classified. "
                f"The first is {as_classified(case).name}: {fault}"
            )

    async def _classify_and_drop(self, judge: Judge, cases: Sequence[SampledCase]) -> None:
        """Classify the cases. While a cause explains nothing, drop it and classify its cases again without it."""
        waiting = cases
        while self.causes:
            if not await CauseClassifier(judge, self.causes, self.view).classify(waiting):
                warn_all([UNCOUNTED_CALLS])
                return
            if not self.without_causes().conclusive:
                return
            decoy = cause_to_drop(self.now, self.before, self.causes, self.examples)
            if decoy is None:
                return
            self.dropped.append(decoy)
            del self.causes[decoy.name]
            waiting = [case for case in cases if case.cause == decoy.name]
        for case in waiting:
            case.cause, case.cause_reason = OTHER, "Every cause was dropped."

    def without_causes(self) -> Causes:
        """Return the result so far, without the figures of each cause."""
        passes = self.now.passes if self.judge else []
        errors = (case.cause_reason for case in (*self.failures, *passes) if case.cause is None)
        return Causes(
            counts=case_counts(self.now),
            against=case_counts(self.before) if self.before else None,
            dropped=self.dropped,
            passes_drawn=len(passes),
            passes_classified=sum(case.cause is not None for case in passes),
            metrics=self.now.metrics,
            judge=self.judge,
            proposer=self.proposer,
            error=shorten(next(errors, ""), 300) or None,
            min_coverage=current_run().settings.min_coverage,
            units=self.now.units.select([case.place for case in self.now.failures]).count(),
        )


@job
async def afind_causes(
    run: RunLike | None = None,
    judge: JudgeLike | None = None,
    *,
    against: RunLike | None = None,
    causes: str | PathLike[str] | Mapping[str, str] | None = None,
    output: str | PathLike[str] | None = None,
    proposer: JudgeLike | None = None,
    metric: str | Sequence[str] | None = None,
    target: str | None = None,
    by: SliceColumns = None,
    shows: str | Sequence[str] | None = None,
    seed: int = 0,
) -> Causes:
    """Find why a run's cases failed: propose a few causes, sort every failure into them, and check them on passes.

    Args:
        run: A run's id, or the result of `score_file`, `run_suite`, `compare_targets` or `load_run`. By default it is
            the last run, apart from those that only looked for causes.
        judge: The judge that classifies, or its name. By default it is the setting `judge_model`.
        against: An earlier run, to say which causes have grown since. For a comparison it is by default the baseline.
        causes: A file of causes, or a dictionary from names to descriptions. None are then proposed.
        output: A new .json file in which to save the causes that are kept.
        proposer: The model that proposes the causes. By default it is the judge's.
        metric: The only metric by which a case fails, or a list. By default a case fails if any metric does.
        target: The only target or model to explain. By default it is a comparison's last, or all that were scored.
        by: The columns in which to look for each cause's commonest slice. By default they are the run's own, or else
            all that have a few values.
        shows: Further columns that the proposer and the judge see. None of them must tell whether a case passed.
        seed: Another number draws other examples and passes, and asks for a fresh proposal.
    """
    given = _given_causes(causes)
    if given and proposer is not None:
        raise InputError("With causes of your own none are proposed, so leave out the proposer.")
    if output is not None:
        check_output(Path(output))
    search = await asyncio.to_thread(
        _read_runs,
        run,
        against,
        causes=given,
        metrics=as_sequence(metric or ()),
        target=target,
        by=as_sequence(by or ()),
        shows=as_sequence(shows or ()),
        seed=seed,
    )
    if search.now.failures:
        await search.classify(judge, proposer, seed)

    recording = current_run().record(Causes.kind)
    result = replace(search.without_causes(), cases=recording.items(ClassifiedCase))
    if search.now.failures and not current_run().dry_run:
        counted = await asyncio.to_thread(count_causes, search.now, search.before, search.causes, search.examples)
        result = replace(result, causes=counted)
        order: dict[str | None, int] = {cause.name: place for place, cause in enumerate(counted)}
        for failure in sorted(search.now.failures, key=lambda failure: order.get(failure.cause, len(order))):
            recording.add(as_classified(failure))
    if output is not None and not current_run().dry_run:
        _save(result, search.causes, Path(output))
    return await finish(recording, result)


find_causes = blocking(afind_causes)


def _given_causes(causes: str | PathLike[str] | Mapping[str, str] | None) -> dict[str, str]:
    if causes is None:
        return {}
    return checked_causes(causes.items(), "`causes`") if isinstance(causes, Mapping) else read_causes(Path(causes))


def _read_runs(
    run: RunLike | None,
    against: RunLike | None,
    *,
    causes: dict[str, str],
    metrics: Sequence[str],
    target: str | None,
    by: Sequence[str],
    shows: Sequence[str],
    seed: int,
) -> _CauseSearch:
    """Read the run and the one to hold it against, or raise `InputError` if they cannot be explained as asked."""
    now = RunOutcomes.load(run, "the given result").of_target(target).on_metrics(metrics)
    before = now.baseline()
    if against is not None:
        before = RunOutcomes.load(against, "the other result")
        same_target = now.target if now.target in before.targets else None
        before = before.of_target((target or same_target) if before.targets else None)
        if against is run or before.name == now.name:
            raise InputError(f"{now.name} cannot be held against itself. Give an earlier run, from `evenhand runs`.")
        if now.row_filter != before.row_filter:
            raise InputError(
                f"{now.name} is of {now.row_filter}, and {before.name} is of {before.row_filter}, so their failures "
                f"cannot be compared. Score both with the same {option('where')}."
            )
        now, before = on_shared_metrics(now, before)
    warn_all(now.notes_on_tests())

    view = CaseView(columns_named(now, shows, "shows"))
    sample = RunSample.draw(now, slice_columns(now, by), seed)
    # With no failure now there is nothing to explain, and so nothing of the earlier run to pay for.
    earlier = RunSample.draw(before, (), seed) if before and sample.failures else None
    if not sample.scored:
        raise InputError(f"In {sample.name}, no case passed or failed.")
    if earlier and (gaps := _too_few_scored(sample) or _too_few_scored(earlier)):
        if against is not None:
            raise InputError(f"{gaps}, so it cannot be told which causes grew.")
        warn_all([f"{gaps}, so the causes are not compared with the baseline's."])
        earlier = None
    return _CauseSearch(sample, earlier, view, causes)


def _too_few_scored(run: RunSample) -> str | None:
    """Return how few of a run's cases were scored, if a cause could have grown unseen among the others."""
    if run.scored and reaches(run.scored / len(run.failed), current_run().settings.min_coverage):
        return None
    return f"In {run.name}, only {run.scored:,} of {len(run.failed):,} cases were scored"


def _save(result: Causes, causes: Mapping[str, str], path: Path) -> None:
    if not result.conclusive:  # The same command must be able to go on, and it would refuse a file that exists.
        warn_all([f"{path} was not written, as the causes could not be checked."])
    elif not causes:
        warn_all([f"{path} was not written, as there is no cause to save."])
    else:
        write_causes(causes, path)
