"""Ranks models in three steps that can be run apart: make the comparisons, judge them, analyse the verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, TypedDict

from evenhand.core.arguments import check_arguments
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Cost, Planned
from evenhand.core.settings import load_settings
from evenhand.core.text import listed
from evenhand.data.case import Case, Pair
from evenhand.jobs.answers import cases_in, check_field
from evenhand.jobs.lifecycle import completed, job, store
from evenhand.jobs.rank.analysis import analyse_pairs, check_options
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.job import conflict_of_interest
from evenhand.jobs.rank.prompt_units import PromptUnits
from evenhand.jobs.rank.result import Comparisons, PairwiseAnalysisResult
from evenhand.jobs.rank.schedules import compare_pairs
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair, Comparison, Round, Slot
from evenhand.llm.gateway import current_run
from evenhand.llm.gateway.journal import EvaluationRecorder

ComparisonRows = Sequence[Any]
"""A dataset from `prepare_comparison_data`, which has a row for each order of each pair."""

_SLOT_BY_SHARE = {slot.share: slot for slot in Slot}


@dataclass(frozen=True, slots=True)
class GraderResult:
    """A judge's verdict on one order of a pair.

    Attributes:
        score: 1.0 when slot A wins, 0.0 for slot B, 0.5 for a tie, and None with an `error`.
        reason: The judge's own words.
        error: Why there is no verdict.
        probability: Slot A's chance, from a judge that gives one.
        cost: Dollars, or None if the price is unknown.
        judge: The judge's name.
        comparison: The verdict on both orders that this came from. A result that you made or changed has none.
    """

    score: float | None
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    cost: Cost = 0.0
    judge: str | None = None
    comparison: Comparison | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.score is not None and self.score not in _SLOT_BY_SHARE:
            raise InputError(f"A pairwise score is 1.0, 0.0, 0.5 or None, not {self.score!r}.")

    def as_round(self) -> Round:
        """Return the same verdict as a `Round`, which is how a `Comparison` holds each order."""
        return Round(
            slot=_slot_of(self.score),
            reason=self.reason,
            error=self.error,
            probability=self.probability,
            cost=self.cost,
        )


def _slot_of(share: float | None) -> Slot | None:
    return None if share is None else _SLOT_BY_SHARE[share]


class TaskResults(TypedDict):
    """What `evaluate_task` returns.

    Attributes:
        pairwise: The ranking.
        dataset: A row for each order of each pair.
        grader_results: The verdict on each of those rows.
    """

    pairwise: PairwiseAnalysisResult
    dataset: ComparisonRows
    grader_results: list[GraderResult]


@check_arguments
def prepare_comparison_data(
    instruction: Any, model_outputs: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a dataset with each pair of outputs in both orders, and the models' names. Datasets can be added together.

    Args:
        instruction: What every model was asked.
        model_outputs: Each model's answer, by the model's name.
    """
    cases = {model: Case.of(output, instruction) for model, output in model_outputs.items()}
    if any(case.images for case in cases.values()):
        raise InputError("This dataset holds only text. To rank answers with images, use `rank_models`.")
    outputs = {model: case.text("output") or "" for model, case in cases.items()}
    check_field(list(outputs), "model_outputs")

    def row(first: str, second: str, order: str) -> dict[str, Any]:
        return {
            "evaluation_data": {
                "instruction": cases[first].text("input") or "",
                "response_a": outputs[first],
                "response_b": outputs[second],
            },
            "metadata": {"model_a": first, "model_b": second, "order": order},
        }

    dataset = []
    for first, second in combinations(outputs, 2):
        dataset.append(row(first, second, "original"))
        dataset.append(row(second, first, "swapped"))
    return dataset, list(model_outputs)


@check_arguments
async def run_pairwise_evaluation(
    dataset: ComparisonRows,
    max_concurrency: int | None = None,
    model: JudgeLike | None = None,
    *,
    criteria: str | None = None,
) -> list[GraderResult]:
    """Judge a dataset, and return one result for each of its rows, in its order.

    Args:
        dataset: Rows from `prepare_comparison_data`.
        max_concurrency: The most calls in flight at once. By default it is the setting of that name.
        model: A judge or its name. By default it is the setting `judge_model`.
        criteria: What makes one answer better.
    """
    return await _judge_dataset(dataset, max_concurrency, model, criteria, current_run().record(Comparisons.kind))


async def _judge_dataset(
    dataset: ComparisonRows,
    max_concurrency: int | None,
    model: JudgeLike | None,
    criteria: str | None,
    recording: EvaluationRecorder,
) -> list[GraderResult]:
    paired_rows = _pair_up_rows(dataset)
    judge = resolve_judge(model)
    judge.check(None)
    pairs = [replace(rows.pair, criteria=criteria) for rows in paired_rows]
    warn_all(conflict_of_interest(judge, _contestants(pairs)))
    outcomes = await compare_pairs(pairs, judge, recording, max_concurrency)
    await current_run().journal.saved()

    results = {}
    for rows, outcome in zip(paired_rows, outcomes, strict=True):
        if isinstance(outcome, Planned):
            results[rows.forward] = results[rows.swapped] = GraderResult(None, error=outcome.stand_in, judge=judge.name)
        else:
            results[rows.forward], results[rows.swapped] = _split_by_order(outcome.comparison)
    return [results[index] for index in range(len(dataset))]


def _split_by_order(verdict: Comparison) -> list[GraderResult]:
    """Return a verdict as two results: the forward order's, and then the swapped order's."""
    results = []
    for one_order in _rounds_of(verdict):
        result = GraderResult(
            score=None if one_order.slot is None else one_order.slot.share,
            reason=one_order.reason,
            error=one_order.error,
            probability=one_order.probability,
            cost=one_order.cost,
            judge=verdict.judge,
        )
        object.__setattr__(result, "comparison", verdict)  # It is no argument, so that `replace` drops it.
        results.append(result)
    return results


def _rounds_of(verdict: Comparison) -> Sequence[Round]:
    """Return a verdict's two rounds, with their costs.

    A panel's verdict has no rounds, and nor has that on identical or blank outputs. It then stands for both orders.
    """
    if verdict.rounds and not verdict.votes:
        return verdict.rounds
    half_cost = None if verdict.cost is None else verdict.cost / 2
    if verdict.rounds:
        return [replace(one_order, cost=half_cost) for one_order in verdict.rounds]
    first_slot_shares: list[float | None] = [None, None]
    if verdict.halves:
        forward, swapped = verdict.halves
        first_slot_shares = [forward, 1 - swapped]
    return [
        Round(slot=_slot_of(share), reason=verdict.reason, error=verdict.error, cost=half_cost)
        for share in first_slot_shares
    ]


def _join_orders(forward: GraderResult, swapped: GraderResult) -> Comparison:
    """Return the verdict on a pair from the results of its two orders.

    The judge's original verdict is used only if it still matches, as the rows may have been shuffled or changed since.
    """
    original = forward.comparison
    if original is not None and _split_by_order(original) == [forward, swapped]:
        return original
    return Comparison.of(forward.as_round(), swapped.as_round(), forward.judge or "")


@job
def analyze_and_rank_models(
    dataset: ComparisonRows,
    grader_results: Sequence[GraderResult],
    model_names: Sequence[str],
    *,
    control: Control | None = None,
    seed: int = 0,
) -> PairwiseAnalysisResult:
    """Rank models by the verdicts that `run_pairwise_evaluation` gave on a dataset. No judge is called.

    Args:
        dataset: Rows from `prepare_comparison_data`.
        grader_results: One verdict for each row, in the same order.
        model_names: Every model in the dataset.
        control: With "length", also rank as if all answers were equally long.
        seed: Sets the resampling behind the intervals.
    """
    return _rank_dataset(dataset, grader_results, model_names, control, seed)


def _rank_dataset(
    dataset: ComparisonRows,
    grader_results: Sequence[GraderResult],
    model_names: Sequence[str],
    control: Control | None = None,
    seed: int = 0,
) -> PairwiseAnalysisResult:
    check_options(control, seed)
    if len(dataset) != len(grader_results):
        raise InputError(f"The dataset has {len(dataset):,} rows, but there are {len(grader_results):,} results.")
    pairs = [
        ComparedPair(rows.pair, _join_orders(grader_results[rows.forward], grader_results[rows.swapped]))
        for rows in _pair_up_rows(dataset)
    ]
    models = _contestants([compared.pair for compared in pairs])
    check_field(models, "The dataset")
    for model in models:
        if model not in model_names:
            raise InputError(f"The dataset does not match model_names. {unknown_name('model', model, model_names)}")

    # Verdicts that the user made up belong to no run, and analysing them writes nothing.
    run = current_run() if any(result.judge for result in grader_results) else None
    settings = run.settings if run else load_settings()
    prompts = answers_by_prompt([compared.pair for compared in pairs])
    context = AnalysisContext(min_coverage=settings.min_coverage, seed=seed)
    result = analyse_pairs(models, list(cases_in(prompts)), pairs, PromptUnits(prompts), context, control)
    absent = sorted(set(model_names) - set(models))
    notes = [f"{listed(absent)} took part in no comparison."] if absent else []
    result = completed(replace(result, notes=(*notes, *result.notes)), run)
    if run:
        recording = run.record(result.kind)
        for compared in pairs:
            recording.add(compared)
        store(recording, result)
        run.journal.flush()
    return result


@job
async def evaluate_task(
    instruction: Any,
    model_outputs: Mapping[str, Any],
    max_concurrency: int | None = None,
    model: JudgeLike | None = None,
    *,
    criteria: str | None = None,
) -> TaskResults:
    """Rank the answers to one instruction, and return the ranking (`pairwise`), the `dataset` and the `grader_results`.

    Args:
        instruction: What every model was asked.
        model_outputs: Each model's answer, by the model's name.
        max_concurrency: The most calls in flight at once. By default it is the setting of that name.
        model: A judge or its name. By default it is the setting `judge_model`.
        criteria: What makes one answer better.
    """
    dataset, model_names = prepare_comparison_data(instruction, model_outputs)
    no_recording = EvaluationRecorder(None, "", "")  # The pairs are recorded with the ranking.
    grader_results = await _judge_dataset(dataset, max_concurrency, model, criteria, no_recording)
    analysis = _rank_dataset(dataset, grader_results, model_names)
    await current_run().journal.saved()
    return TaskResults(pairwise=analysis, dataset=dataset, grader_results=grader_results)


def _contestants(pairs: Sequence[Pair]) -> list[str]:
    return sorted({model for pair in pairs for model in pair.models})


def answers_by_prompt(pairs: Sequence[Pair]) -> list[dict[str, Case]]:
    """Return each prompt's answers by model. Of several from one model, a blank one is kept, so that it is counted."""
    by_prompt: defaultdict[str, dict[str, Case]] = defaultdict(dict)
    for pair in pairs:
        by_model = by_prompt[pair.a.prompt_and_trial]
        for model, case in zip(pair.models, (pair.a, pair.b), strict=True):
            if model not in by_model or case.blank:
                by_model[model] = case
    return list(by_prompt.values())


class _SlotAnswer(NamedTuple):
    """The answer in one slot of a dataset's row."""

    model: Any
    instruction: Any
    response: Any

    def as_case(self) -> Case:
        return Case(output=self.response, input=self.instruction, model=self.model)


@dataclass(frozen=True, slots=True, kw_only=True)
class _PairedRows:
    """A pair, with the indices of the dataset's two rows that show it in each order."""

    pair: Pair
    forward: int
    swapped: int


def _pair_up_rows(dataset: ComparisonRows) -> list[_PairedRows]:
    """Match each row with the row for its other order, wherever that stands. The earlier one is the forward order."""
    waiting: dict[tuple[_SlotAnswer, _SlotAnswer], list[int]] = {}
    paired_rows = []
    for index, row in enumerate(dataset):
        try:
            first, second = _answer_in(row, "a"), _answer_in(row, "b")
        except (KeyError, TypeError):
            raise InputError(f"dataset[{index}] is not a row from prepare_comparison_data.") from None
        if other_order := waiting.get((second, first)):
            pair = Pair(second.as_case(), first.as_case())
            paired_rows.append(_PairedRows(pair=pair, forward=other_order.pop(0), swapped=index))
        else:
            waiting.setdefault((first, second), []).append(index)
    if unmatched := [index for indices in waiting.values() for index in indices]:
        raise InputError(f"dataset[{min(unmatched)}] has no row for the other order. A pair needs both.")
    if not paired_rows:
        raise InputError("The dataset is empty.")
    return paired_rows


def _answer_in(row: Any, slot: str) -> _SlotAnswer:
    texts, names = row["evaluation_data"], row["metadata"]
    return _SlotAnswer(
        model=names[f"model_{slot}"], instruction=texts["instruction"], response=texts[f"response_{slot}"]
    )
