"""Fitted strengths under their models' names, on the Elo scale."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from evenhand.ranking.result import LengthControl, Rating
from evenhand.stats.bradley_terry import Votes, chances, fit, groups
from evenhand.stats.covariate import fit_with
from evenhand.stats.intervals import Floats
from evenhand.stats.resampling import by_prompt, close_rivals, strength_intervals

_POINTS = 400 / math.log(10)


class Fitted:
    """Only linked models share a scale. Where failures broke the links, this is the largest group."""

    def __init__(self, models: Sequence[str], asked: Votes, seed: int) -> None:
        scored = ~np.isnan(asked.share)
        labels = groups(asked.where(scored).table())
        linked = labels == np.bincount(labels).argmax()
        place = linked.cumsum() - 1
        self._models, self._seed = list(compress(models, linked)), seed
        self._kept = scored & linked[asked.first]
        renumbered = replace(asked, models=len(self._models), first=place[asked.first], second=place[asked.second])
        self._votes = renumbered.where(self._kept)
        self._tables = by_prompt(self._votes, seed)
        self._strengths = fit(self._tables.sum(axis=0))
        self.ratings = self._named(self._strengths, *strength_intervals(self._tables, self._strengths, seed))

    def expected_win_rates(self) -> dict[str, float]:
        """Against the whole field."""
        rates = (chances(self._strengths).sum(axis=1) - 0.5) / (len(self._models) - 1)
        return dict(zip(self._models, rates.tolist(), strict=True))

    def close_to(self, leader: str) -> list[str]:
        return [self._models[rival] for rival in close_rivals(self._tables, self._models.index(leader), self._seed)]

    def at_equal_length(self, lengths: Floats) -> LengthControl | None:
        """`lengths` has both answers' lengths for each vote asked."""
        first, second = np.log2(lengths[self._kept].clip(1)).T
        if (adjusted := fit_with(self._votes, first - second)) is None:
            return None
        strengths, margins = adjusted.strengths, adjusted.margins
        effect, margin = _POINTS * adjusted.effect, _POINTS * adjusted.effect_margin
        return LengthControl(
            ratings=self._named(strengths, strengths - margins, strengths + margins),
            points_per_doubling=Rating(rating=effect, low=effect - margin, high=effect + margin),
        )

    def _named(self, strengths: Floats, low: Floats, high: Floats) -> dict[str, Rating]:
        points = (1000 + _POINTS * np.stack([strengths, low, high], axis=1)).tolist()
        best_first = sorted(zip(self._models, points, strict=True), key=lambda each: -round(each[1][0], 6))
        return {model: Rating(rating=rating, low=low, high=high) for model, (rating, low, high) in best_first}
