"""From votes to a ranking, and one sentence that says how far to trust it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from evenhand.cases.answers import never_compared
from evenhand.core.errors import InputError, unknown
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.text import counted, listed
from evenhand.ranking.ratings import Fitted
from evenhand.ranking.result import PairwiseAnalysisResult, Rating
from evenhand.results.pairs import ComparedPair, Slot
from evenhand.stats.bradley_terry import Votes, games
from evenhand.stats.intervals import Floats
from evenhand.stats.resampling import FEWEST_PROMPTS, LEVEL

Control = Literal["length"]


def check_options(control: str | None, seed: int) -> None:
    if control not in (None, "length"):
        raise InputError(unknown("control", control, ["length"]))
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


def analyse_pairs(
    models: Sequence[str],
    pairs: Sequence[ComparedPair],
    min_coverage: float,
    seed: int = 0,
    control: Control | None = None,
    running: Sequence[str] | None = None,
) -> PairwiseAnalysisResult:
    models = sorted(models)
    number = {model: place for place, model in enumerate(models)}
    verdicts, asked_of = [each.comparison for each in pairs], [each.pair.a.prompt for each in pairs]
    prompts = {prompt: place for place, prompt in enumerate(sorted(set(asked_of)))}
    first, second = np.array([[number[model] for model in each.pair.models] for each in pairs], int).reshape(-1, 2).T
    shares = np.array([each.share for each in verdicts], dtype=float)
    asked = Votes(len(models), first, second, shares, np.array([prompts[each] for each in asked_of], int))
    lengths = np.array([(len(each.pair.output_a), len(each.pair.output_b)) for each in pairs]) if control else None
    slots = [both for each in verdicts if each for both in each.slots()]
    wins = [slot for both in slots for slot in both if slot is not Slot.TIE]
    return replace(
        analyse(models, asked, min_coverage, seed, lengths, running),
        total_comparisons=2 * len(pairs),
        flip_rate=sum(one.share + other.share != 1 for one, other in slots) / len(slots) if slots else None,
        first_slot_rate=wins.count(Slot.A) / len(wins) if wins else None,
        judge=", ".join(sorted({each.judge for each in verdicts})) or None,
        errors=dict(Counter(each.error for each in verdicts if each.error).most_common(5)),
        cost=total_cost(each.cost for each in verdicts),
        pairs=tuple(pairs),
    )


def analyse(
    models: Sequence[str],
    asked: Votes,
    min_coverage: float,
    seed: int = 0,
    lengths: Floats | None = None,
    running: Sequence[str] | None = None,
) -> PairwiseAnalysisResult:
    """An unscored vote has a share of NaN. `running` is who is left of an adaptive race."""
    scored = ~np.isnan(asked.share)
    wins = asked.where(scored).table()
    prompts = len(np.unique(asked.prompt[scored]))
    doubt = _doubt(models, replace(asked, share=np.ones(len(scored))).table(), wins, min_coverage)
    rates, matrix = _win_rates(models, wins)
    fitted = Fitted(models, asked, seed) if rates else None
    if fitted and running:  # The last models met only each other, so their raw rates are too low.
        rates |= fitted.expected_win_rates()
    control, notes = None, []
    if fitted and lengths is not None and not (control := fitted.at_equal_length(lengths)):
        notes.append("Length cannot be controlled for: it hardly varies, except from model to model.")

    contenders = {model: rate for model, rate in rates.items() if not running or model in running}
    order = sorted(rates, key=lambda model: (model not in contenders, -round(rates[model], 9), model))
    top, bottom = _level_with(order[:1], contenders), _level_with(order[-1:], rates)
    best, significant = None, False
    if doubt or not fitted:
        conclusion = f"Inconclusive: {doubt}."
    elif len(top) > 1:
        conclusion = f"No model leads: {listed(top)} share first place."
    else:
        best = order[0]
        close = running or fitted.close_to(best)
        rivals = [model for model in order[1:] if model in close]
        significant, conclusion = not rivals, _conclusion(best, rivals, fitted.ratings, prompts)
    return PairwiseAnalysisResult(
        conclusion=conclusion,
        models=order + [model for model in models if model not in rates],
        rankings=[(model, rates[model]) for model in order],
        win_rates={model: rates[model] for model in order},
        win_matrix={model: matrix[model] for model in order},
        best_model=best,
        worst_model=bottom[0] if len(bottom) == 1 and not doubt else None,
        total_comparisons=len(scored),
        ratings=fitted.ratings if fitted else {},
        significant=significant,
        coverage=int(scored.sum()) / max(1, len(scored)),
        inconclusive=doubt is not None,
        prompts=prompts,
        length_control=control,
        notes=tuple(notes),
    )


def with_unusable(
    result: PairwiseAnalysisResult, faults: Sequence[str], each: int, min_coverage: float
) -> PairwiseAnalysisResult:
    """Count rows that made no pair against coverage, as `each` unscored pairs or votes."""
    if not faults:
        return result
    orders = 2 if result.judge else 1
    asked = result.total_comparisons + len(faults) * each * orders
    coverage = result.coverage * result.total_comparisons / asked
    result = replace(
        result, total_comparisons=asked, coverage=coverage, errors=result.errors | {faults[0]: len(faults) * each}
    )
    if result.inconclusive or reaches(coverage, min_coverage):
        return result
    conclusion = f"Inconclusive: {counted(len(faults), 'row')} could not be used."
    return replace(
        result, conclusion=conclusion, inconclusive=True, significant=False, best_model=None, worst_model=None
    )


def _win_rates(models: Sequence[str], wins: Floats) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """Overall and head to head."""
    rates, matrix = {}, {}
    for model, won, played in zip(models, wins.tolist(), games(wins).tolist(), strict=True):
        if any(played):
            rates[model] = sum(won) / sum(played)
            matrix[model] = {rival: won[at] / played[at] for at, rival in enumerate(models) if played[at]}
    return rates, matrix


def _level_with(models: Sequence[str], rates: Mapping[str, float]) -> list[str]:
    return [other for model in models for other in rates if abs(rates[other] - rates[model]) < 1e-9]


def _doubt(models: Sequence[str], asked: Floats, wins: Floats, min_coverage: float) -> str | None:
    """Why nobody can be crowned, if so."""
    due, scored = games(asked).sum(axis=1), games(wins).sum(axis=1)
    all_due, all_scored = round(asked.sum()), round(wins.sum())
    if not all_scored or not reaches(all_scored / all_due, min_coverage):
        return f"only {all_scored:,} of {counted(all_due, 'pair')} could be scored"
    for model, own_due, own_scored in zip(models, due.round(), scored.round(), strict=True):
        if own_due and (
            not own_scored
            or (
                not reaches(own_scored / own_due, min_coverage)
                and _by_luck(own_due - own_scored, all_due - all_scored, own_due / all_due) < LEVEL / len(models)
            )
        ):
            return f"only {own_scored:,.0f} of the {counted(int(own_due), 'pair')} with {model} could be scored"
    return never_compared(models, wins)


def _by_luck(own: float, failures: int, exposure: float) -> float:
    """Chernoff's bound on the chance that so many of the failures fall on one model, if they fall evenly."""
    part = own / failures
    if part <= exposure:
        return 1.0
    return float((exposure / part) ** own * ((1 - exposure) / max(1 - part, 1e-9)) ** (failures - own))


def _conclusion(best: str, rivals: Sequence[str], ratings: Mapping[str, Rating], prompts: int) -> str:
    if not rivals:
        return f"{best} is best, beyond chance."
    highest = next(iter(ratings))
    if highest in rivals and ratings[highest]["rating"] > ratings[best]["rating"] + 1e-6:
        why = f"{highest} met stronger rivals and has the higher rating"
    elif prompts < FEWEST_PROMPTS:
        why = f"that takes at least {FEWEST_PROMPTS} prompts, not {prompts}"
    else:
        why = f"{listed(rivals, 3)} could be as good"
    return f"{best} leads, but not beyond chance: {why}."
