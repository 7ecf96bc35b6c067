"""Ranking in three steps that can be run apart: make the comparisons, judge them, analyse the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, TypedDict

from evenhand.core.arguments import check_arguments
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Cost, Planned
from evenhand.core.settings import load_settings
from evenhand.core.text import listed
from evenhand.data.case import Case, Pair
from evenhand.jobs.answers import check_field
from evenhand.jobs.lifecycle import completed, job
from evenhand.jobs.rank.analysis import analyse_pairs, check_options
from evenhand.jobs.rank.job import compare_pairs, conflict_of_interest
from evenhand.jobs.rank.lead import Terms
from evenhand.jobs.rank.result import Comparisons, PairwiseAnalysisResult
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair, Comparison, Round, Slot
from evenhand.llm.gateway import current_run
from evenhand.llm.gateway.journal import EvaluationRecorder

Dataset = Sequence[Any]
_SLOTS = {slot.share: slot for slot in Slot}


@dataclass(frozen=True, slots=True)
class GraderResult:
    """The verdict on one order of a pair.

    Attributes:
        score: 1.0 when slot A wins, 0.0 for slot B, 0.5 for a tie, and None with an `error`.
        reason: The judge's own words.
        error: Why there is no verdict.
        probability: Slot A's chance, from a judge that gives one.
        cost: Dollars, or None if the price is unknown.
        judge: The judge's name.
    """

    score: float | None
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    cost: Cost = 0.0
    judge: str | None = None
    comparison: Comparison | None = field(default=None, init=False, repr=False, compare=False)
    """The verdict on both orders that it came from. A result that the user made or changed has none."""

    def __post_init__(self) -> None:
        if self.score is not None and self.score not in _SLOTS:
            raise InputError(f"A pairwise score is 1.0, 0.0, 0.5 or None, not {self.score!r}.")

    def as_round(self) -> Round:
        return Round(
            None if self.score is None else _SLOTS[self.score], self.reason, self.error, self.probability, self.cost
        )


class TaskResults(TypedDict):
    pairwise: PairwiseAnalysisResult
    dataset: Dataset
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
    outputs = {model: case.text("output") or "" for model, case in cases.items()}
    check_field(list(outputs), "model_outputs")
    dataset = [
        {
            "evaluation_data": {
                "instruction": cases[first].text("input") or "",
                "response_a": outputs[first],
                "response_b": outputs[second],
            },
            "metadata": {"model_a": first, "model_b": second, "order": order},
        }
        for pair in combinations(outputs, 2)
        for order, (first, second) in (("original", pair), ("swapped", pair[::-1]))
    ]
    return dataset, list(model_outputs)


@check_arguments
async def run_pairwise_evaluation(
    dataset: Dataset,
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
    return await _judge(dataset, max_concurrency, model, criteria, current_run().record(Comparisons.kind))


async def _judge(
    dataset: Dataset,
    max_concurrency: int | None,
    model: JudgeLike | None,
    criteria: str | None,
    recording: EvaluationRecorder,
) -> list[GraderResult]:
    couples, judge = _couples(dataset), resolve_judge(model)
    judge.check(None)
    pairs = [replace(pair, criteria=criteria) for pair, _, _ in couples]
    warn_all(conflict_of_interest(judge, _contestants(pairs)))
    compared = await compare_pairs(pairs, judge, recording, max_concurrency)
    await current_run().journal.saved()
    results = {}
    for (_, forward, swapped), each in zip(couples, compared, strict=True):
        if isinstance(each, Planned):
            results[forward] = results[swapped] = GraderResult(None, error=each.stand_in, judge=judge.name)
        else:
            results[forward], results[swapped] = _by_order(each.comparison)
    return [results[place] for place in range(len(dataset))]


def _by_order(verdict: Comparison) -> list[GraderResult]:
    """A panel's verdict stands for both orders, and so does that on identical or blank outputs."""
    shares = (verdict.halves[0], 1 - verdict.halves[1]) if verdict.halves else (None, None)
    rounds = verdict.rounds or [
        Round(None if at is None else _SLOTS[at], verdict.reason, verdict.error) for at in shares
    ]
    results = []
    for each in rounds:
        cost = each.cost if verdict.rounds and not verdict.votes else verdict.cost and verdict.cost / 2
        score = None if each.slot is None else each.slot.share
        results.append(GraderResult(score, each.reason, each.error, each.probability, cost, verdict.judge))
        object.__setattr__(results[-1], "comparison", verdict)
    return results


def _joined(forward: GraderResult, swapped: GraderResult) -> Comparison:
    """The rows may have been shuffled since they were judged, so the order that comes first is checked."""
    if (whole := forward.comparison) is not None and _by_order(whole) == [forward, swapped]:
        return whole
    return Comparison.of(forward.as_round(), swapped.as_round(), forward.judge or "")


@job
def analyze_and_rank_models(
    dataset: Dataset,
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
    return _rank(dataset, grader_results, model_names, control, seed)


def _rank(
    dataset: Dataset,
    grader_results: Sequence[GraderResult],
    model_names: Sequence[str],
    control: Control | None = None,
    seed: int = 0,
) -> PairwiseAnalysisResult:
    check_options(control, seed)
    if len(dataset) != len(grader_results):
        raise InputError(f"The dataset has {len(dataset):,} rows, but there are {len(grader_results):,} results.")
    pairs = [
        ComparedPair(pair, _joined(grader_results[forward], grader_results[swapped]))
        for pair, forward, swapped in _couples(dataset)
    ]
    models = _contestants([each.pair for each in pairs])
    check_field(models, "The dataset")
    for model in models:
        if model not in model_names:
            raise InputError(f"The dataset does not match model_names. {unknown_name('model', model, model_names)}")
    # Verdicts that the user made up belong to no run, and analysing them writes nothing.
    run = current_run() if any(result.judge for result in grader_results) else None
    settings = run.settings if run else load_settings()
    cases = {(case.model, case.prompt): case for each in pairs for case in (each.pair.a, each.pair.b)}
    result = analyse_pairs(models, pairs, Terms(settings.min_coverage, seed).among(cases.values()), control)
    absent = sorted(set(model_names) - set(models))
    notes = [f"{listed(absent)} took part in no comparison."] if absent else []
    result = completed(replace(result, notes=(*notes, *result.notes)), run)
    if run:
        recording = run.record(result.kind)
        for each in pairs:
            recording.add(each)
        recording.finish(result)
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
    grader_results = await _judge(
        dataset, max_concurrency, model, criteria, EvaluationRecorder(None, "", "")
    )  # Analysis records them.
    analysis = _rank(dataset, grader_results, model_names)
    await current_run().journal.saved()
    return TaskResults(pairwise=analysis, dataset=dataset, grader_results=grader_results)


def _contestants(pairs: Sequence[Pair]) -> list[str]:
    return sorted({model for pair in pairs for model in pair.models})


def _couples(dataset: Dataset) -> list[tuple[Pair, int, int]]:
    """Each pair with the rows of its two orders, wherever they stand."""
    waiting: dict[tuple[Any, ...], list[int]] = {}
    couples = []
    for place, row in enumerate(dataset):
        try:
            texts, names = row["evaluation_data"], row["metadata"]
            a, b = ((texts[f"response_{side}"], texts["instruction"], names[f"model_{side}"]) for side in "ab")
        except (KeyError, TypeError):
            raise InputError(f"dataset[{place}] is not a row from prepare_comparison_data.") from None
        if earlier := waiting.get((b, a)):
            couples.append((Pair(Case(*b[:2], model=b[2]), Case(*a[:2], model=a[2])), earlier.pop(0), place))
        else:
            waiting.setdefault((a, b), []).append(place)
    if alone := [place for places in waiting.values() for place in places]:
        raise InputError(f"dataset[{min(alone)}] has no row for the other order. A pair needs both.")
    if not couples:
        raise InputError("The dataset is empty.")
    return couples
