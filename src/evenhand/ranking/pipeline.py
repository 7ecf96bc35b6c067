"""Ranking in three steps that can be run apart: make the comparisons, judge them, analyse the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, TypedDict

from evenhand.config.settings import load_settings
from evenhand.core.errors import InputError, unknown
from evenhand.core.text import as_text
from evenhand.gateway import current_run
from evenhand.judges.base import JudgeLike
from evenhand.judges.names import resolve_judge
from evenhand.ranking.analysis import Control, analyse_pairs, check_options
from evenhand.ranking.contest import Matchup, check_field, listed
from evenhand.ranking.judged import GraderResult, JudgedPair
from evenhand.ranking.result import PairwiseAnalysisResult, announce
from evenhand.ranking.tournament import conflict_of_interest, judge_matchups

Dataset = Sequence[Mapping[str, Any]]


class TaskResults(TypedDict):
    pairwise: PairwiseAnalysisResult
    dataset: Dataset
    grader_results: list[GraderResult]


def prepare_comparison_data(
    instruction: Any, model_outputs: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Each pair of outputs in both orders, and the models' names. Datasets can be added together."""
    if not isinstance(model_outputs, Mapping):
        raise InputError("model_outputs must be a dictionary from each model's name to its output.")
    outputs = {model: as_text(output) for model, output in model_outputs.items() if output is not None}
    check_field(list(outputs), "model_outputs")
    if missing := [model for model in model_outputs if model not in outputs]:
        announce([f"Left out the pairs with {listed(missing)}, whose answer is missing."])
    dataset = [
        {
            "evaluation_data": {
                "instruction": as_text(instruction),
                "response_a": outputs[first],
                "response_b": outputs[second],
            },
            "metadata": {"model_a": first, "model_b": second, "order": order},
        }
        for pair in combinations(outputs, 2)
        for order, (first, second) in (("original", pair), ("swapped", pair[::-1]))
    ]
    return dataset, list(model_outputs)


async def run_pairwise_evaluation(
    dataset: Dataset,
    max_concurrency: int | None = None,
    model: JudgeLike | None = None,
    *,
    criteria: str | None = None,
) -> list[GraderResult]:
    """One result for each row of the dataset, in its order."""
    couples, judge = _couples(dataset), resolve_judge(model)
    judge.check(None)
    matchups = [matchup for matchup, _, _ in couples]
    announce(conflict_of_interest(judge, _contestants(matchups)))
    pairs = await judge_matchups(matchups, judge, criteria, max_concurrency)
    await current_run().saved()
    results = {}
    for (_, forward, swapped), pair in zip(couples, pairs, strict=True):
        results[forward], results[swapped] = pair.forward, pair.swapped
    return [results[place] for place in range(len(dataset))]


def analyze_and_rank_models(
    dataset: Dataset,
    grader_results: Sequence[GraderResult],
    model_names: Sequence[str],
    *,
    control: Control | None = None,
    seed: int = 0,
) -> PairwiseAnalysisResult:
    check_options(control, seed)
    if len(dataset) != len(grader_results):
        raise InputError(f"The dataset has {len(dataset):,} rows, but there are {len(grader_results):,} results.")
    pairs = [
        JudgedPair(matchup, grader_results[forward], grader_results[swapped])
        for matchup, forward, swapped in _couples(dataset)
    ]
    models = _contestants([pair.matchup for pair in pairs])
    check_field(models, "The dataset")
    for model in models:
        if model not in model_names:
            raise InputError(f"The dataset does not match model_names. {unknown('model', model, model_names)}")
    # Verdicts that the user made up belong to no run, and analysing them writes nothing.
    run = current_run() if any(result.judge for result in grader_results) else None
    settings = run.settings if run else load_settings()
    result = analyse_pairs(models, pairs, settings.min_coverage, seed, control)
    absent = sorted(set(model_names) - set(models))
    notes = [f"{listed(absent)} took part in no comparison."] if absent else []
    result = replace(result, notes=announce([*notes, *result.notes]))
    if run:
        run.record("ranking", result.to_dict())
        run.journal.flush()
    return result


async def evaluate_task(
    instruction: Any,
    model_outputs: Mapping[str, Any],
    max_concurrency: int | None = None,
    model: JudgeLike | None = None,
    *,
    criteria: str | None = None,
) -> TaskResults:
    """All three steps for one instruction."""
    dataset, model_names = prepare_comparison_data(instruction, model_outputs)
    grader_results = await run_pairwise_evaluation(dataset, max_concurrency, model, criteria=criteria)
    analysis = analyze_and_rank_models(dataset, grader_results, model_names)
    await current_run().saved()
    return TaskResults(pairwise=analysis, dataset=dataset, grader_results=grader_results)


def _contestants(matchups: Sequence[Matchup]) -> list[str]:
    return sorted({model for each in matchups for model in (each.model_a, each.model_b)})


def _couples(dataset: Dataset) -> list[tuple[Matchup, int, int]]:
    """Each pair with the rows of its two orders, wherever they stand."""
    waiting: dict[Matchup, list[int]] = {}
    couples = []
    for place, row in enumerate(dataset):
        try:
            texts, names = row["evaluation_data"], row["metadata"]
            shown = Matchup(
                texts["instruction"],
                names["model_a"],
                names["model_b"],
                texts["response_a"],
                texts["response_b"],
            )
        except (KeyError, TypeError):
            raise InputError(f"dataset[{place}] is not a row from prepare_comparison_data.") from None
        if earlier := waiting.get(shown.swapped()):
            couples.append((shown.swapped(), earlier.pop(0), place))
        else:
            waiting.setdefault(shown, []).append(place)
    if alone := [place for places in waiting.values() for place in places]:
        raise InputError(f"dataset[{min(alone)}] has no row for the other order. A pair needs both.")
    if not couples:
        raise InputError("The dataset is empty.")
    return couples
