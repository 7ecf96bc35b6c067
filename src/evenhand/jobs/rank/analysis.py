"""Turns votes or judged pairs into a ranking, with one sentence that says how far to trust it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.core.defaults import Control
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.text import commonest_causes, counted
from evenhand.data.case import Case
from evenhand.evidence.bradley_terry import Votes, games, is_round_robin
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.intervals import Floats
from evenhand.evidence.label_correction import DrawnLabels
from evenhand.jobs.answers import never_compared
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.label_correction import LabelCorrection
from evenhand.jobs.rank.leader import Leader, find_leader, tied_at
from evenhand.jobs.rank.prompt_units import PromptUnits
from evenhand.jobs.rank.ratings import RatingFit, scheduled_table
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.judging.results.pairs import ComparedPair, Slot


def check_options(control: str | None, seed: int) -> None:
    """Raise `InputError` for a value that no kind of ranking takes."""
    if control not in (None, "length"):
        raise InputError(unknown_name("control", control, ["length"]))
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


def analyse_pairs(
    models: Sequence[str],
    answers: Sequence[Case],
    pairs: Sequence[ComparedPair],
    units: PromptUnits,
    context: AnalysisContext,
    control: Control | None = None,
    labels: DrawnLabels | None = None,
) -> PairwiseAnalysisResult:
    """Rank models by a judge's verdicts, and add what those show about the judge, such as its bias for a position.

    Args:
        models: The models' names.
        answers: All their answers, including those that are in no pair.
        pairs: The pairs that were put to the judge.
        units: The units of the answers. For a slice, they are those that were found for the whole.
        context: The settings that the conclusion rests on.
        control: With "length", also rank as if all answers were equally long.
        labels: People's share for each pair, where they gave one.
    """
    models = sorted(models)
    verdicts = [compared.comparison for compared in pairs]

    # A case is in many pairs, and its prompt is slow to build, so it is built once for each case.
    cases = {id(compared.pair.a): compared.pair.a for compared in pairs}
    unit_of_case = {key: units.number_of[case.prompt_and_trial] for key, case in cases.items()}
    scored_cases = {id(compared.pair.a) for compared in pairs if compared.comparison.winner is not None}

    number_of = {model: number for number, model in enumerate(models)}
    sides = np.array([[number_of[model] for model in compared.pair.models] for compared in pairs], int).reshape(-1, 2)
    votes = Votes(
        models=len(models),
        first=sides[:, 0],
        second=sides[:, 1],
        share=np.array([verdict.share for verdict in verdicts], dtype=float),
        prompt=np.array([unit_of_case[id(compared.pair.a)] for compared in pairs], int),
    )
    lengths = None
    if control:
        lengths = np.array([(len(compared.pair.output_a), len(compared.pair.output_b)) for compared in pairs], float)

    picks = [both_orders for verdict in verdicts if verdict.winner is not None for both_orders in verdict.slots()]
    return replace(
        analyse_votes(models, votes, context.with_answers(answers), lengths, labels),
        prompts=len({cases[key].prompt for key in scored_cases}),
        units=units.count(answers),
        total_comparisons=2 * len(pairs),
        flip_rate=_flip_rate(picks),
        first_slot_rate=_first_slot_rate(picks),
        judge=", ".join(sorted({verdict.judge for verdict in verdicts})) or None,
        errors=commonest_causes(Counter(sorted(verdict.error for verdict in verdicts if verdict.error)), 5),
        cost=total_cost(verdict.cost for verdict in verdicts),
        cases=tuple(pairs),
    )


def _flip_rate(picks: Sequence[tuple[Slot, Slot]]) -> float | None:
    """Return the share of pairs on which the judge's picks in the two orders disagree."""
    if not picks:
        return None
    return sum(forward.share + swapped.share != 1 for forward, swapped in picks) / len(picks)


def _first_slot_rate(picks: Sequence[tuple[Slot, Slot]]) -> float | None:
    """Return the share of wins that went to the answer that was shown first."""
    winning_slots = [slot for both_orders in picks for slot in both_orders if slot is not Slot.TIE]
    if not winning_slots:
        return None
    return winning_slots.count(Slot.A) / len(winning_slots)


def analyse_votes(
    models: Sequence[str],
    votes: Votes,
    context: AnalysisContext,
    lengths: Floats | None = None,
    labels: DrawnLabels | None = None,
) -> PairwiseAnalysisResult:
    """Rank models by numbered votes.

    Args:
        models: The models' names, in the order of their numbers.
        votes: Every vote that was asked for. One that is unscored has a share of NaN.
        context: The settings and counts that the conclusion rests on.
        lengths: The lengths of each vote's two answers, to also rank as if they were equal.
        labels: People's share for each vote, where they gave one.
    """
    # Sums are rounded as they go, so the votes are put in an order that does not depend on that of the rows.
    order = np.lexsort((*(() if lengths is None else lengths.T), votes.share, votes.second, votes.first, votes.prompt))
    votes = votes.where(order)
    lengths = None if lengths is None else lengths[order]
    labels = None if labels is None else labels[order]

    is_scored = ~np.isnan(votes.share)
    scored_units = len(np.unique(votes.prompt[is_scored]))
    wins, scheduled = votes.table(), scheduled_table(votes)
    win_rates, win_matrix = _win_rates(models, wins), _win_matrix(models, wins)

    notes: list[str] = []
    rating_fit, length_control, predicted = None, None, False
    if win_rates:
        rating_fit = RatingFit(models, votes, context.seed, context.progress)
        predicted = not is_round_robin(scheduled)
        if predicted:
            win_rates |= rating_fit.field_rates()
        if lengths is not None:
            length_control, notes = rating_fit.at_equal_length(lengths)

    correction = None if labels is None else LabelCorrection.of(models, votes, labels)
    if correction and correction.chosen_by:
        notes.append(
            f"Which pairs have a label depends on {correction.chosen_by}, so the labels correct nothing. "
            "Label the ones that `evenhand sample` draws."
        )
    corrected, deciding_rates = None, win_rates
    if correction and correction.rates:
        corrected = correction.rates
        deciding_rates = {model: rate["win_rate"] for model, rate in corrected.items()}

    why_inconclusive = _why_inconclusive(models, scheduled, wins, context.min_coverage)
    leader, worst_model = Leader(conclusion=f"Inconclusive: {why_inconclusive}"), None
    if rating_fit and not why_inconclusive:
        leader = find_leader(
            models,
            deciding_rates,
            votes=votes,
            rating_fit=rating_fit,
            correction=correction,
            context=context,
            scored_units=scored_units,
        )
        in_last_place = tied_at(min, deciding_rates)
        if len(in_last_place) == 1 and len(deciding_rates) == len(win_rates):
            worst_model = in_last_place[0]

    running = context.still_running or models
    best_first = sorted(win_rates, key=lambda model: (model not in running, -round(win_rates[model], 9), model))
    return PairwiseAnalysisResult(
        conclusion=f"{leader.conclusion}{_clause_on_blanks(context.blank_counts)}.",
        models=best_first + [model for model in models if model not in win_rates],
        rankings=[(model, win_rates[model]) for model in best_first],
        win_rates={model: win_rates[model] for model in best_first},
        win_matrix={model: win_matrix[model] for model in best_first},
        pair_counts=_pair_counts(models, wins),
        best_model=leader.model,
        worst_model=worst_model,
        total_comparisons=len(is_scored),
        ratings=rating_fit.ratings if rating_fit else {},
        rank_ranges={model: leader.rank_ranges[model] for model in best_first if model in leader.rank_ranges},
        significant=leader.significant,
        coverage=int(is_scored.sum()) / max(1, len(is_scored)),
        inconclusive=why_inconclusive is not None,
        prompts=scored_units,
        length_control=length_control,
        corrected=corrected,
        notes=tuple(notes),
        predicted=predicted,
        blanks=dict(sorted(context.blank_counts.items())),
    )


def with_unusable_rows(
    result: PairwiseAnalysisResult, faults: Sequence[str], *, pairs_per_row: int, min_coverage: float
) -> PairwiseAnalysisResult:
    """Return the result with the rows that made no pair counted against its coverage.

    `faults` has a message for each such row, and each row counts as `pairs_per_row` unscored pairs or votes.
    """
    if not faults:
        return result
    lost_pairs = len(faults) * pairs_per_row
    orders = 2 if result.judge else 1
    total = result.total_comparisons + lost_pairs * orders
    coverage = result.coverage * result.total_comparisons / total
    result = replace(result, total_comparisons=total, coverage=coverage, errors=result.errors | {faults[0]: lost_pairs})
    if result.inconclusive or reaches(coverage, min_coverage):
        return result
    conclusion = f"Inconclusive: {counted(len(faults), 'row')} could not be used."
    return replace(
        result,
        conclusion=conclusion,
        inconclusive=True,
        significant=False,
        best_model=None,
        worst_model=None,
        rank_ranges={},
    )


def _clause_on_blanks(blank_counts: Mapping[str, int]) -> str:
    """Return the end of a conclusion, such as "; 3 answers from gpt were blank", or nothing if none was blank."""
    total = sum(blank_counts.values())
    if not total:
        return ""
    worst = max(sorted(blank_counts), key=lambda model: blank_counts[model])
    whose = f"from {worst}" if len(blank_counts) == 1 else f"({blank_counts[worst]:,} from {worst})"
    verb = "was" if total == 1 else "were"
    return f"; {counted(total, 'answer')} {whose} {verb} blank"


def _win_rates(models: Sequence[str], wins: Floats) -> dict[str, float]:
    """Return the overall win rate of each model that has a scored game."""
    rows = zip(models, wins.tolist(), games(wins).tolist(), strict=True)
    return {model: sum(won) / sum(played) for model, won, played in rows if any(played)}


def _win_matrix(models: Sequence[str], wins: Floats) -> dict[str, dict[str, float]]:
    """Return each model's win rate against each rival that it has a scored game with."""
    matrix = {}
    for model, won, played in zip(models, wins.tolist(), games(wins).tolist(), strict=True):
        matrix[model] = {rival: won[number] / played[number] for number, rival in enumerate(models) if played[number]}
    return matrix


def _pair_counts(models: Sequence[str], wins: Floats) -> dict[str, dict[str, int]]:
    """Return how many scored games each model has with each rival that it has any with."""
    return {
        model: {rival: round(count) for rival, count in zip(models, played, strict=True) if count}
        for model, played in zip(models, games(wins).tolist(), strict=True)
    }


def _why_inconclusive(models: Sequence[str], scheduled: Floats, wins: Floats, min_coverage: float) -> str | None:
    """Return the reason why too little was scored to name a best model, or None if enough was."""
    all_due, all_scored = round(scheduled.sum()), round(wins.sum())
    if not all_scored or not reaches(all_scored / all_due, min_coverage):
        return f"only {all_scored:,} of {counted(all_due, 'pair')} could be scored"

    due_by_model = games(scheduled).sum(axis=1).round()
    scored_by_model = games(wins).sum(axis=1).round()
    for model, due, scored in zip(models, due_by_model, scored_by_model, strict=True):
        if not due or (scored and reaches(scored / due, min_coverage)):
            continue
        # With few pairs, a model may fall short by bad luck alone. That is no reason to doubt the ranking.
        if not scored or _chance_of_failures(due - scored, all_due - all_scored, due / all_due) < LEVEL / len(models):
            return f"only {scored:,.0f} of the {counted(int(due), 'pair')} with {model} could be scored"
    return never_compared(models, wins)


def _chance_of_failures(on_model: float, in_all: int, exposure: float) -> float:
    """Return Chernoff's bound on the chance that so many of the failures fall on one model, if they fall evenly.

    `exposure` is the share of all the pairs that the model is in.
    """
    share = on_model / in_all
    if share <= exposure:
        return 1.0
    return float((exposure / share) ** on_model * ((1 - exposure) / max(1 - share, 1e-9)) ** (in_all - on_model))
