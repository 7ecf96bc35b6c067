"""Fits Bradley-Terry strengths to votes, and gives them as ratings on the Elo scale, by the models' names."""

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

_MEAN_RATING = 1000
_POINTS_PER_STRENGTH = 400 / math.log(10)
_MOST_DOUBLINGS = 3
_STUB_FRACTION = 1 / 8


def scheduled_table(votes: Votes) -> Floats:
    """Return a table of wins in which every vote counts, scored or not, so that it shows which models were to meet."""
    return replace(votes, share=np.ones(len(votes.share))).table()


class RatingFit:
    """The Bradley-Terry ratings that fit a set of votes, with their intervals.

    Only models that are linked by scored votes share a scale. Where failures broke the links, only the largest group
    is rated.

    Attributes:
        ratings: Each rated model's rating and interval, best first.
    """

    def __init__(self, models: Sequence[str], votes: Votes, seed: int, progress: Progress) -> None:
        self._seed = seed
        self._progress = progress

        group_of = groups(votes.table())
        is_linked = group_of == np.bincount(group_of).argmax()
        new_number = is_linked.cumsum() - 1
        self._models = list(compress(models, is_linked))
        self._is_kept = is_linked[votes.first] & is_linked[votes.second]
        renumbered = replace(
            votes, models=len(self._models), first=new_number[votes.first], second=new_number[votes.second]
        )
        self._votes = renumbered.where(self._is_kept)

        self._prompts = Prompts(self._votes, seed)
        wins = self._prompts.wins
        strengths = fit(wins)
        low, high = strength_intervals(self._prompts, strengths, seed, partial(progress.track, "Resampling"))
        # Failures gather on hard cases, so the intervals are widened to hold whichever way those pairs would have gone.
        unscored = self._votes.where(np.isnan(self._votes.share))
        self._could_fall, self._could_rise = sway(strengths, games(wins), games(scheduled_table(unscored)))
        self.ratings = self._as_ratings(strengths, low, high)

    def field_rates(self) -> dict[str, float]:
        """Return each model's win rate against the whole field, as if every model had met every other equally often."""
        return dict(zip(self._models, field_rates(self._prompts.wins).tolist(), strict=True))

    def close_to(
        self, leader: str, among: Iterable[str], level: float, shortfall: float, shares: Floats | None = None
    ) -> list[str]:
        """Return the rivals that the leader does not beat beyond chance.

        The leader is taken to have lost each unscored pair.

        Args:
            leader: The model in first place.
            among: The models to test it against.
            level: The significance level.
            shortfall: How many more pairs the leader is taken to have lost for each that it had, as it lacks answers.
            shares: A share for each vote, to use in place of the judge's.
        """
        votes, prompts = self._votes, self._prompts
        if shares is not None:
            votes = replace(votes, share=shares[self._is_kept])
            prompts = Prompts(votes, self._seed)
        leader_number = self._models.index(leader)
        has_leader = (votes.first == leader_number) | (votes.second == leader_number)
        close = close_rivals(
            prompts,
            leader_number,
            self._seed,
            among=map(self._models.index, among),
            level=level,
            unknown=np.isnan(votes.share) + shortfall * has_leader,
            track=partial(self._progress.track, "Testing the lead"),
        )
        return [self._models[rival] for rival in close]

    def at_equal_length(self, lengths: Floats) -> LengthControl | None:
        """Return the ratings as if all answers were equally long, or None if length cannot be told from model.

        `lengths` has a row for each vote, scored or not, with the lengths of its two answers.
        """
        is_scored = ~np.isnan(self._votes.share)
        adjusted = _fit_with_length(self._votes.where(is_scored), lengths[self._is_kept][is_scored])
        if adjusted is None:
            return None
        strengths, margins = adjusted.strengths, adjusted.margins
        effect = _POINTS_PER_STRENGTH * adjusted.effect
        effect_margin = _POINTS_PER_STRENGTH * adjusted.effect_margin
        return LengthControl(
            ratings=self._as_ratings(strengths, strengths - margins, strengths + margins),
            points_per_doubling=Rating(rating=effect, low=effect - effect_margin, high=effect + effect_margin),
        )

    def _as_ratings(self, strengths: Floats, lows: Floats, highs: Floats) -> dict[str, Rating]:
        """Put strengths and their intervals on the Elo scale, best first, with room for the unscored pairs."""
        columns = np.stack([strengths, lows - self._could_fall, highs + self._could_rise], axis=1)
        points = (_MEAN_RATING + _POINTS_PER_STRENGTH * columns).tolist()
        ratings = {
            model: Rating(rating=rating, low=low, high=high)
            for model, (rating, low, high) in zip(self._models, points, strict=True)
        }
        best_first = sorted(ratings, key=lambda model: -round(ratings[model]["rating"], 6))
        return {model: ratings[model] for model in best_first}


def _fit_with_length(votes: Votes, lengths: Floats) -> Adjusted | None:
    """Fit the strengths together with a bounded term for how many times longer the first answer is.

    A stub, such as a refusal, is far shorter than both its rival and what its model can write. It is not a brief form
    of an answer, so it says nothing about the effect of length. A stub that loses is taken to have had a usual edge in
    length, or else refusing would cost a model less than a bad answer in full.
    """
    model_of_side = np.column_stack([votes.first, votes.second])
    full_length = np.array([np.quantile(lengths[model_of_side == model], 0.9) for model in range(votes.models)])
    rival_lengths = lengths[:, ::-1]
    is_stub = lengths <= _STUB_FRACTION * np.minimum(rival_lengths, full_length[model_of_side])
    has_stub = is_stub.any(axis=1)

    log_first, log_second = np.log2(lengths.clip(1)).T
    doublings = np.where(has_stub, 0, (log_first - log_second).clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS))

    shows_effect = ~has_stub
    if groups(votes.where(shows_effect).table()).any():  # Only stubs link some models, so every vote is needed.
        shows_effect[:] = True
    length_fit = fit_with(votes.where(shows_effect), doublings[shows_effect])
    if length_fit is None or not has_stub.any():
        return length_fit

    first_stub_lost = is_stub[:, 0] & (votes.share == 0)
    second_stub_lost = is_stub[:, 1] & (votes.share == 1)
    usual_edge = np.abs(length_fit.effect * doublings[shows_effect]).mean()
    full_fit = fit_with(votes, doublings, (first_stub_lost.astype(float) - second_stub_lost) * usual_edge)
    if full_fit is None:
        return None
    return replace(length_fit, strengths=full_fit.strengths, margins=full_fit.margins)
