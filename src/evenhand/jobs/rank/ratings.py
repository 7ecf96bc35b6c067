"""Fitted strengths under their models' names, on the Elo scale."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from evenhand.evidence.bradley_terry import Votes, field_rates, fit, games, groups, sway
from evenhand.evidence.covariate import Adjusted, fit_with
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import Prompts, close_rivals, strength_intervals
from evenhand.jobs.rank.result import LengthControl, Rating
from evenhand.report.progress import Progress

_POINTS = 400 / math.log(10)
_MOST_DOUBLINGS = 3
_STUB = 1 / 8


class Fitted:
    """Only linked models share a scale. Where failures broke the links, this is the largest group."""

    def __init__(self, models: Sequence[str], asked: Votes, seed: int, progress: Progress) -> None:
        labels = groups(asked.table())
        linked = labels == np.bincount(labels).argmax()
        place = linked.cumsum() - 1
        self._models, self._seed, self._progress = list(compress(models, linked)), seed, progress
        self._kept = linked[asked.first] & linked[asked.second]
        renumbered = replace(asked, models=len(self._models), first=place[asked.first], second=place[asked.second])
        self._votes = renumbered.where(self._kept)
        self._prompts = Prompts(self._votes, seed)
        wins = self._prompts.wins
        strengths = fit(wins)
        low, high = strength_intervals(self._prompts, strengths, seed, partial(progress.track, "Resampling"))
        # Failures gather on hard cases, so the intervals hold whichever way those pairs would have gone.
        failed = self._votes.where(np.isnan(self._votes.share))
        self._sway = sway(strengths, games(wins), games(replace(failed, share=np.ones(len(failed.share))).table()))
        self.ratings = self._named(strengths, low, high)

    def field_rates(self) -> dict[str, float]:
        return dict(zip(self._models, field_rates(self._prompts.wins).tolist(), strict=True))

    def close_to(
        self, leader: str, among: Iterable[str], level: float, shortfall: float, shares: Floats | None = None
    ) -> list[str]:
        """The leader is taken to have lost each unscored pair, and `shortfall` more pairs for each that it had.

        `shares` stands in for the judge's.
        """
        votes, own = self._votes, self._models.index(leader)
        prompts = self._prompts
        if shares is not None:
            votes = replace(votes, share=shares[self._kept])
            prompts = Prompts(votes, self._seed)
        unknown = np.isnan(votes.share) + shortfall * ((votes.first == own) | (votes.second == own))
        rivals, track = map(self._models.index, among), partial(self._progress.track, "Testing the lead")
        close = close_rivals(prompts, own, self._seed, among=rivals, level=level, unknown=unknown, track=track)
        return [self._models[rival] for rival in close]

    def at_equal_length(self, lengths: Floats) -> LengthControl | None:
        """`lengths` has both answers' lengths for each vote asked."""
        scored = ~np.isnan(self._votes.share)
        if (adjusted := _fit_length(self._votes.where(scored), lengths[self._kept][scored])) is None:
            return None
        strengths, margins = adjusted.strengths, adjusted.margins
        effect, margin = _POINTS * adjusted.effect, _POINTS * adjusted.effect_margin
        return LengthControl(
            ratings=self._named(strengths, strengths - margins, strengths + margins),
            points_per_doubling=Rating(rating=effect, low=effect - margin, high=effect + margin),
        )

    def _named(self, strengths: Floats, low: Floats, high: Floats) -> dict[str, Rating]:
        fall, rise = self._sway
        points = (1000 + _POINTS * np.stack([strengths, low - fall, high + rise], axis=1)).tolist()
        best_first = sorted(zip(self._models, points, strict=True), key=lambda each: -round(each[1][0], 6))
        return {model: Rating(rating=rating, low=low, high=high) for model, (rating, low, high) in best_first}


def _fit_length(votes: Votes, lengths: Floats) -> Adjusted | None:
    """With a bounded term for how much longer the first answer is.

    A stub, such as a refusal, is far shorter than both its rival and what its model can write. It is no brief form of
    an answer, so it says nothing of length. And one that loses is taken to have had a usual edge in length, or else it
    would cost less than a bad answer in full.
    """
    sides = np.column_stack([votes.first, votes.second])
    full = np.array([np.quantile(lengths[sides == model], 0.9) for model in range(votes.models)])
    stub = lengths <= _STUB * np.minimum(lengths[:, ::-1], full[sides])
    first, second = np.log2(lengths.clip(1)).T
    doublings = np.where(stub.any(axis=1), 0, (first - second).clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS))
    lost = 1.0 * (stub[:, 0] & (votes.share == 0)) - (stub[:, 1] & (votes.share == 1))
    whole = ~stub.any(axis=1)
    if groups(votes.where(whole).table()).any():  # Only stubs link some models.
        whole[:] = True
    if (found := fit_with(votes.where(whole), doublings[whole])) is None or not stub.any():
        return found
    rated = fit_with(votes, doublings, lost * np.abs(found.effect * doublings[whole]).mean())
    return rated and replace(found, strengths=rated.strengths, margins=rated.margins)
