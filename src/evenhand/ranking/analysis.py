"""From votes to a ranking, and one sentence that says how far to trust it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from evenhand.core.errors import InputError, unknown
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.text import counted
from evenhand.ranking.contest import listed, never_compared
from evenhand.ranking.judged import JudgedPair, position_bias
from evenhand.ranking.result import LengthControl, PairwiseAnalysisResult, Rating
from evenhand.stats.bradley_terry import Votes, chances, fit, games, groups
from evenhand.stats.covariate import fit_with
from evenhand.stats.intervals import Floats
from evenhand.stats.resampling import FEWEST_PROMPTS, LEVEL, by_prompt, close_rivals, strength_intervals

Control = Literal["length"]
_POINTS = 400 / math.log(10)


def check_options(control: str | None, seed: int) -> None:
    if control not in (None, "length"):
        raise InputError(unknown("control", control, ["length"]))
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


def analyse_pairs(
    models: Sequence[str],
    pairs: Sequence[JudgedPair],
    min_coverage: float,
    seed: int = 0,
    control: Control | None = None,
    running: Sequence[str] | None = None,
) -> PairwiseAnalysisResult:
    models = sorted(models)
    number = {model: place for place, model in enumerate(models)}
    matchups = [pair.matchup for pair in pairs]
    prompts = {prompt: place for place, prompt in enumerate(sorted({each.prompt for each in matchups}))}
    asked = Votes(
        len(models),
        np.array([number[each.model_a] for each in matchups]),
        np.array([number[each.model_b] for each in matchups]),
        np.array([pair.share for pair in pairs], dtype=float),
        np.array([prompts[each.prompt] for each in matchups]),
    )
    lengths = np.array([(len(each.output_a), len(each.output_b)) for each in matchups]) if control else None
    result = analyse(models, asked, min_coverage, seed, lengths, running)
    flip_rate, first_slot_rate = position_bias(pairs)
    return replace(
        result,
        total_comparisons=2 * len(pairs),
        flip_rate=flip_rate,
        first_slot_rate=first_slot_rate,
        judge=", ".join(sorted({pair.forward.judge or "" for pair in pairs})) or None,
        errors=dict(Counter(error for pair in pairs if (error := pair.error)).most_common(5)),
        cost=total_cost(pair.cost for pair in pairs),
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
    played = games(wins)
    doubt = _doubt(models, replace(asked, share=np.ones(len(scored))).table(), wins, min_coverage)
    matrix = {
        model: {
            models[rival]: float(wins[at, rival] / played[at, rival]) for rival in np.flatnonzero(played[at]).tolist()
        }
        for at, model in enumerate(models)
        if played[at].any()
    }
    rates = {model: float(wins[at].sum() / played[at].sum()) for at, model in enumerate(models) if model in matrix}

    # Only linked models share a scale. Where failures broke the links, the largest group is rated.
    labels = groups(wins)
    linked = labels == np.bincount(labels).argmax()
    rated = [model for model, kept in zip(models, linked, strict=True) if kept]
    kept, place = scored & linked[asked.first], linked.cumsum() - 1
    votes = replace(asked, models=len(rated), first=place[asked.first], second=place[asked.second]).where(kept)
    ratings, control, notes = {}, None, []
    if kept.any():
        tables, strengths = by_prompt(votes, seed), fit(votes.table())
        ratings = _ratings(rated, strengths, *strength_intervals(tables, strengths, seed))
        if running is not None:  # The last models met only each other, so their raw rates are too low.
            rates |= zip(rated, ((chances(strengths).sum(axis=1) - 0.5) / (len(rated) - 1)).tolist(), strict=True)
        if lengths is not None and not (control := _control_length(rated, votes, lengths[kept])):
            notes.append("Length cannot be controlled for: it hardly varies, except from model to model.")

    order = sorted(rates, key=lambda model: (model not in (running or rates), -round(rates[model], 9), model))
    top = _level_with(order[:1], {model: rates[model] for model in order if model in (running or rates)})
    bottom = _level_with(order[-1:], rates)
    best = top[0] if len(top) == 1 and not doubt else None
    prompts = len(np.unique(asked.prompt[scored]))
    if doubt:
        rivals, conclusion = order, f"Inconclusive: {doubt}."
    elif best is None:
        rivals, conclusion = order, f"No model leads: {listed(top)} share first place."
    else:
        close = running or [rated[rival] for rival in close_rivals(tables, rated.index(best), seed)]
        rivals = [model for model in order if model in close and model != best]
        conclusion = _conclusion(best, rivals, ratings, prompts)
    return PairwiseAnalysisResult(
        conclusion=conclusion,
        models=order + [model for model in models if model not in rates],
        rankings=[(model, rates[model]) for model in order],
        win_rates={model: rates[model] for model in order},
        win_matrix={model: matrix[model] for model in order},
        best_model=best,
        worst_model=bottom[0] if len(bottom) == 1 and not doubt else None,
        total_comparisons=len(scored),
        ratings=ratings,
        significant=best is not None and not rivals,
        coverage=float(scored.mean()),
        inconclusive=doubt is not None,
        prompts=prompts,
        length_control=control,
        notes=tuple(notes),
    )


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


def _ratings(models: Sequence[str], strengths: Floats, low: Floats, high: Floats) -> dict[str, Rating]:
    points = (1000 + _POINTS * np.stack([strengths, low, high], axis=1)).tolist()
    best_first = sorted(zip(models, points, strict=True), key=lambda each: -round(each[1][0], 6))
    return {model: Rating(rating=rating, low=low, high=high) for model, (rating, low, high) in best_first}


def _control_length(models: Sequence[str], votes: Votes, lengths: Floats) -> LengthControl | None:
    doublings = np.log2(lengths.clip(1))
    fitted = fit_with(votes, doublings[:, 0] - doublings[:, 1])
    if fitted is None:
        return None
    effect, margin = _POINTS * fitted.effect, _POINTS * fitted.effect_margin
    return LengthControl(
        ratings=_ratings(
            models, fitted.strengths, fitted.strengths - fitted.margins, fitted.strengths + fitted.margins
        ),
        points_per_doubling=Rating(rating=effect, low=effect - margin, high=effect + margin),
    )
