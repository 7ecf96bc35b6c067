"""Slices a stored run by columns that its jobs were not given, as `report --by` does. No verdict of a job changes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from evenhand.core.advice import option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.jobs.compare.job import in_units
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.job import rank_slices
from evenhand.jobs.rank.pipeline import answers_by_prompt
from evenhand.jobs.rank.prompt_units import PromptUnits
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.jobs.score.result import Scores, ScoresTally
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.metrics.base import column_in


def sliced(run: StoredRun, names: Sequence[str], settings: Settings, only: type[Evaluation] = Evaluation) -> StoredRun:
    """Return a run with figures for each value of some columns, in every evaluation of the type `only` that has them.

    Raises:
        InputError: If no case has one of the columns, or the run has nothing that can be sliced.
    """
    settings = settings.model_copy(update={"min_coverage": run.info.min_coverage})
    cases = [_cases_of(evaluation) if isinstance(evaluation, only) else () for evaluation in run.evaluations]
    if not any(True for own in cases for _ in own):
        raise InputError(
            f"{option('by')} slices the stored cases of scores, a comparison, a judge's ranking or grades, "
            "and this run has none."
        )
    found = [{name: column for name in names if (column := _column(own, name))} for own in cases]
    for name in names:
        if not any(name in columns for columns in found):
            known = {key for own in cases for case in own for key in case.metadata}
            advice = " A check's columns are its `metadata`." if run.checks is not None else ""
            raise InputError(f"{option('by')}: {unknown_name('column', name, known)}{advice}")
    evaluations = [
        _with_slices(evaluation, Slicer(list(columns.values()), option("by")), settings) if columns else evaluation
        for evaluation, columns in zip(run.evaluations, found, strict=True)
    ]
    return replace(run, evaluations=evaluations)


def columns_of(scores: Sequence[Scores], names: Sequence[str]) -> list[str]:
    """Return what the cases of some scores call each column that the user named, leaving out those that none has."""
    cases = Reiterable(lambda: (scored.case for each in scores for scored in each.cases))
    return list(dict.fromkeys(filter(None, map(partial(_column, cases), names))))


def _column(cases: Iterable[Case], name: str) -> str | None:
    return next(filter(None, (column_in(case, name) for case in cases)), None)


def _cases_of(evaluation: Evaluation) -> Iterable[Case]:
    """Return the cases whose columns can slice an evaluation."""
    match evaluation:
        case Scores():
            return Reiterable(lambda: (scored.case for scored in evaluation.cases))
        case TargetComparison():
            return Reiterable(lambda: (compared.after.question for compared in evaluation.cases))
        case PairwiseAnalysisResult():
            return Reiterable(lambda: (case for each in evaluation.cases for case in (each.pair.a, each.pair.b)))
        case Grades():
            return [Case(id=grade.id, metadata=grade.metadata) for grade in evaluation]
        case _:
            return ()


def _with_slices(evaluation: Evaluation, slicer: Slicer, settings: Settings) -> Evaluation:
    match evaluation:
        case Scores():
            tally = ScoresTally(settings.min_coverage, evaluation.cases, slicer, so_far=evaluation.so_far)
            return replace(evaluation, slices=tally.scores(()).slices)
        case TargetComparison():
            return _sliced_comparison(evaluation, slicer, settings)
        case PairwiseAnalysisResult():
            return _sliced_ranking(evaluation, slicer, settings)
        case Grades():
            return evaluation.sliced_by(slicer.columns, settings.min_coverage)
        case _:
            return evaluation


def _sliced_comparison(comparison: TargetComparison, slicer: Slicer, settings: Settings) -> TargetComparison:
    """The job's own slices stay as they were, because its verdict rests on them."""
    own = {change.column for change in comparison.slices}
    slicer = Slicer([column for column in slicer.columns if column not in own], option("by"))
    if not slicer.columns:
        return comparison
    _refuse_if_adaptive(comparison.adaptive is not None, "comparison")
    cases = DiskList(
        replace(case, slices=(*case.slices, *slicer.keys(case.after.question))) for case in comparison.cases
    )
    if comparison.units:
        cases, _ = in_units(cases, comparison.units)
    observations = (each for case in cases for each in case.observations((None, *case.slices)))
    found = find_changes(observations, ChangeRule.of(settings, comparison.max_drop)).slices
    added = [change for change in found if change.column not in own]
    if not comparison.units:  # The job did not end, so its cases are no fair sample.
        added = [replace(change, finding="unknown", doubt=None) for change in added]
    return replace(comparison, cases=cases, slices=[*comparison.slices, *added], sliced_later=tuple(slicer.columns))


def _sliced_ranking(ranking: PairwiseAnalysisResult, slicer: Slicer, settings: Settings) -> PairwiseAnalysisResult:
    _refuse_if_adaptive(ranking.adaptive is not None, "ranking")
    pairs = list(ranking.cases)
    prompts = answers_by_prompt([compared.pair for compared in pairs])
    context = AnalysisContext(min_coverage=settings.min_coverage)
    return replace(ranking, slices=rank_slices(slicer, prompts, pairs, PromptUnits(prompts), context))


def _refuse_if_adaptive(is_adaptive: bool, noun: str) -> None:
    if is_adaptive:
        raise InputError(
            f"{option('by')}: this adaptive {noun} stopped having barely seen some slices, so it cannot be sliced now."
        )
