"""Finds the model that leads a ranking, and tests whether its lead is beyond chance."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed
from evenhand.evidence.bradley_terry import Votes, field_rates, games, possible
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import FEWEST_PROMPTS
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.label_correction import LabelCorrection
from evenhand.jobs.rank.places import Places
from evenhand.jobs.rank.ratings import RatingFit
from evenhand.jobs.rank.result import CorrectedWinRate, RankRange, Rating


@dataclass(frozen=True, slots=True, kw_only=True)
class Leader:
    """The outcome of looking for a ranking's best model.

    Attributes:
        model: The model in first place, or None if no model can be said to lead.
        significant: Whether it leads every other model beyond chance.
        conclusion: The same in words, with no full stop.
        rank_ranges: The ranks that each model could have. It is empty if the intervals cannot be trusted to say.
    """

    model: str | None = None
    significant: bool = False
    conclusion: str
    rank_ranges: Mapping[str, RankRange] = field(default_factory=dict)


def find_leader(
    models: Sequence[str],
    win_rates: Mapping[str, float],
    *,
    votes: Votes,
    rating_fit: RatingFit,
    correction: LabelCorrection | None,
    context: AnalysisContext,
    scored_units: int,
) -> Leader:
    """Return the model with the highest win rate, and whether it leads beyond chance.

    Where people's labels correct the ranking, `win_rates` are the corrected ones.
    """
    running = context.still_running or models
    basis, corrected_shares = "", None
    places = _places(models, rating_fit.ratings)
    if correction and correction.rates:
        basis, corrected_shares = ", going by people's labels", correction.shares
        if correction.skipped:
            basis += f" ({counted(correction.skipped, 'pair')} skipped)"
        places = _places(models, correction.rates)

    in_first_place = tied_at(max, {model: rate for model, rate in win_rates.items() if model in running})
    if len(in_first_place) > 1:
        conclusion = f"No model leads{basis}: {listed(in_first_place)} share first place"
        return Leader(conclusion=conclusion, rank_ranges=places.ranges())
    best = in_first_place[0]

    answered = context.answer_counts.get(best, 1)
    missing = context.missing_answers(best)
    counted_votes = votes if corrected_shares is None else replace(votes, share=corrected_shares)
    wins = counted_votes.table()
    has_too_few_answers = not reaches(answered / (answered + missing), context.min_coverage)
    if has_too_few_answers and not _stays_first(wins, models.index(best), missing / answered):
        reason = f"{best} is first, but has only {answered:,} answers where others have {answered + missing:,.0f}"
        return Leader(conclusion=f"No model leads{basis}: {reason}")
    if correction and correction.chosen_by:
        return Leader(model=best, conclusion=f"{best} leads by the judge alone: the labels are not a random sample")

    # A race drops a model on the prompts that both answered, which is not enough for a leader that lacks some.
    challengers = models if missing else running
    close = rating_fit.close_to(best, challengers, context.level, missing / answered, corrected_shares)
    if correction:
        close += [model for model in models if model != best and correction.overlaps(best, model)]
    others = sorted((model for model in models if model != best), key=lambda model: -round(win_rates.get(model, 0), 9))
    if not close:
        places.put_ahead(best, others)
        conclusion = f"{best} is best{basis}, beyond chance"
        return Leader(model=best, significant=True, conclusion=conclusion, rank_ranges=places.ranges())

    # The test is of a lead over all the rivals at once. Where that fails, the intervals say which are behind.
    places.put_ahead(best, (model for model in others if model not in challengers))
    overlapping = set(places.rivals_of(best))
    rivals = [model for model in others if model in overlapping]
    runner_up = next(model for model in others if model in close)
    if not rivals:
        places.leave_open(best, runner_up)

    has_gaps = missing or np.isnan(votes.share).any()
    lost_any = wins[:, models.index(best)].any()
    if scored_units < FEWEST_PROMPTS:
        reason = f"that takes at least {FEWEST_PROMPTS} prompts, not {scored_units}"
    elif not (has_gaps or lost_any or correction):
        reason = f"it won every pair, but among {len(models)} models {scored_units} prompts are too few"
    elif not rivals:
        reason = f"the stricter test of a lead cannot rule out {runner_up}, though their intervals are apart"
    elif len(rivals) < len(others):
        reason = f"it ranks 1 to {1 + len(rivals)} of {len(models)}, as {listed(rivals, 3)} could be as good"
    else:
        reason = f"{listed(rivals, 3)} could be as good"
    conclusion = f"{best} leads{basis}, but not beyond chance: {reason}"
    return Leader(model=best, conclusion=conclusion, rank_ranges=places.ranges())


def _places(models: Sequence[str], intervals: Mapping[str, Rating] | Mapping[str, CorrectedWinRate]) -> Places:
    """Return the places that the intervals give. A model that has none could be anywhere."""
    lows = {model: intervals[model]["low"] if model in intervals else -np.inf for model in models}
    highs = {model: intervals[model]["high"] if model in intervals else np.inf for model in models}
    return Places(lows, highs)


def _stays_first(wins: Floats, leader: int, shortfall: float) -> bool:
    """Return whether the leader would still be first, had it lost `shortfall` more games for each that it played."""
    wins = possible(wins)
    wins[:, leader] += shortfall * games(wins)[leader]
    rates = field_rates(wins)
    return bool(rates[leader] > np.delete(rates, leader).max() + 1e-9)


def tied_at(extreme: Callable[[Iterable[float]], float], win_rates: Mapping[str, float]) -> list[str]:
    """Return the models that share the first place, if `extreme` is `max`, or the last place, if it is `min`."""
    if not win_rates:
        return []
    extreme_rate = extreme(win_rates.values())
    return [model for model, rate in win_rates.items() if abs(rate - extreme_rate) < 1e-9]
