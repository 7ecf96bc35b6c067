"""Who leads a ranking, and whether that is beyond chance."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from evenhand.core.outcomes import reaches
from evenhand.core.text import listed
from evenhand.data.case import Case
from evenhand.evidence.bradley_terry import Votes, field_rates, games, possible
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import FEWEST_PROMPTS, LEVEL
from evenhand.jobs.rank.corrected import Labels
from evenhand.jobs.rank.ratings import Fitted
from evenhand.report.progress import Progress


@dataclass(frozen=True, slots=True)
class Terms:
    """What a conclusion rests on, besides the votes."""

    min_coverage: float
    seed: int = 0
    level: float = LEVEL
    """How often a lead may be called significant when there is none."""
    running: Sequence[str] | None = None
    """Who is left of an adaptive race."""
    answered: Mapping[str, int] = field(default_factory=dict)
    """Each model's rows. Votes have none."""
    blanks: Mapping[str, int] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)

    def among(self, cases: Iterable[Case]) -> "Terms":
        rows = Counter((case.model or "", case.blank and not case.fault) for case in cases)
        answered = {model: rows[model, False] + rows[model, True] for model, _ in rows}
        return replace(self, answered=answered, blanks={model: rows[model, True] for model, blank in rows if blank})

    def missing(self, model: str) -> float:
        """How many fewer rows it has than its middling rival."""
        others = [count for other, count in self.answered.items() if other != model]
        return max(0, median(others) - self.answered[model]) if others else 0


def lead(
    models: Sequence[str],
    merit: Mapping[str, float],
    asked: Votes,
    fitted: Fitted,
    people: Labels | None,
    terms: Terms,
    prompts: int,
) -> tuple[str | None, bool, str]:
    """The best model by `merit`, whether it leads beyond chance, and the words for that."""
    running = terms.running or models
    top = level_at(max, {model: rate for model, rate in merit.items() if model in running})
    basis = ", going by people's labels" if people and people.rates else ""
    if len(top) > 1:
        return None, False, f"No model leads{basis}: {listed(top)} share first place"
    best, shares = top[0], people.shares if people and people.rates else None
    missing, has = terms.missing(best), terms.answered.get(best, 1)
    wins = (asked if shares is None else replace(asked, share=shares)).table()
    sparse = not reaches(has / (has + missing), terms.min_coverage)
    if sparse and not _still_first(wins, models.index(best), missing / has):
        why = f"{best} is first, but has only {has:,} answers where others have {has + missing:,.0f}"
        return None, False, f"No model leads{basis}: {why}"
    if people and people.chosen_by:
        return best, False, f"{best} leads by the judge alone: the labels are not a random sample"

    # A race drops a model on the prompts that both answered, which is not enough for a leader that lacks some.
    close = fitted.close_to(best, models if missing else running, terms.level, missing / has, shares)
    rivals = [model for model in models if model in close or (people and model != best and people.overlap(best, model))]
    if not rivals:
        return best, True, f"{best} is best{basis}, beyond chance"
    why = f"{listed(sorted(rivals, key=lambda model: -merit.get(model, 0)), 3)} could be as good"
    if prompts < FEWEST_PROMPTS:
        why = f"that takes at least {FEWEST_PROMPTS} prompts, not {prompts}"
    elif not (missing or people or np.isnan(asked.share).any() or wins[:, models.index(best)].any()):
        why = f"it won every pair, but among {len(models)} models {prompts} prompts are too few"
    return best, False, f"{best} leads{basis}, but not beyond chance: {why}"


def _still_first(wins: Floats, leader: int, shortfall: float) -> bool:
    """Whether it would be, had it lost `shortfall` more games for each that it played."""
    wins = possible(wins)
    wins[:, leader] += shortfall * games(wins)[leader]
    rates = field_rates(wins)
    return bool(rates[leader] > np.delete(rates, leader).max() + 1e-9)


def level_at(end: Callable[[Iterable[float]], float], rates: Mapping[str, float]) -> list[str]:
    """The models that share the first place, or the last."""
    extreme = end(rates.values() or [0])
    return [model for model, rate in rates.items() if abs(rate - extreme) < 1e-9]
