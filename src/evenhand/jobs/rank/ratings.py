"""Fits Bradley-Terry strengths to votes, and gives them as ratings on the Elo scale, by the models' names."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from evenhand.core.text import listed
from evenhand.evidence.bradley_terry import Votes, field_rates, fit, games, largest_group, sway
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import Prompts, close_rivals, strength_intervals
from evenhand.jobs.rank.length import LengthFit, fit_at_equal_length
from evenhand.jobs.rank.result import LengthControl, Rating
from evenhand.report.progress import Progress

_MEAN_RATING = 1000
_POINTS_PER_STRENGTH = 400 / math.log(10)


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

        is_linked = largest_group(votes.table())
        self._models = list(compress(models, is_linked))
        self._is_kept = votes.between(is_linked)
        self._votes = votes.among(is_linked)

        self._prompts = Prompts(self._votes, seed)
        wins = self._prompts.wins
        strengths = fit(wins)
        low, high = strength_intervals(self._prompts, strengths, seed, partial(progress.track, "Resampling"))
        # Failures gather on hard cases, so the intervals are widened to hold whichever way those pairs would have gone.
        unscored = self._votes.where(np.isnan(self._votes.share))
        unknown_games = games(scheduled_table(unscored)) / self._prompts.repeats
        self._could_fall, self._could_rise = sway(strengths, games(wins), unknown_games)
        self.ratings = _as_ratings(self._models, strengths, low - self._could_fall, high + self._could_rise)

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

    def at_equal_length(self, lengths: Floats) -> tuple[LengthControl | None, list[str]]:
        """Return the ratings as if all answers were equally long, if there can be any, and notes on what is left out.

        `lengths` has a row for each vote, scored or not, with the lengths of its two answers.
        """
        is_scored = ~np.isnan(self._votes.share)
        found = fit_at_equal_length(self._votes.where(is_scored), lengths[self._is_kept][is_scored])
        notes = _notes_on_length(self._models, found)
        if found.adjusted is None:
            return None, notes
        strengths, margins = found.adjusted.strengths, found.adjusted.margins
        lows = strengths - margins - self._could_fall[found.is_rated]
        highs = strengths + margins + self._could_rise[found.is_rated]
        effect = _POINTS_PER_STRENGTH * found.adjusted.effect
        effect_margin = _POINTS_PER_STRENGTH * found.adjusted.effect_margin
        control = LengthControl(
            ratings=_as_ratings(compress(self._models, found.is_rated), strengths, lows, highs),
            points_per_doubling=Rating(rating=effect, low=effect - effect_margin, high=effect + effect_margin),
        )
        return control, notes


def _as_ratings(models: Iterable[str], strengths: Floats, lows: Floats, highs: Floats) -> dict[str, Rating]:
    """Put strengths and their intervals on the Elo scale, best first."""
    points = (_MEAN_RATING + _POINTS_PER_STRENGTH * np.stack([strengths, lows, highs], axis=1)).tolist()
    ratings = {
        model: Rating(rating=rating, low=low, high=high)
        for model, (rating, low, high) in zip(models, points, strict=True)
    }
    best_first = sorted(ratings, key=lambda model: -round(ratings[model]["rating"], 6))
    return {model: ratings[model] for model in best_first}


def _notes_on_length(models: Sequence[str], found: LengthFit) -> list[str]:
    """Return the reasons why some or all of the models have no rating at equal length."""
    out_of_range = listed(compress(models, found.is_out_of_range))
    if found.is_rated.sum() < 2:
        return [
            f"Length cannot be controlled for: most answers from {out_of_range} are outside the range of their rivals' "
            "lengths, which leaves no two models to compare."
        ]
    if found.adjusted is None:
        return ["Length cannot be controlled for: it hardly varies, except from model to model."]
    notes = []
    if out_of_range:
        notes.append(
            f"No rating at equal length for {out_of_range}: most of the answers are outside the range of their rivals' "
            "lengths, so it would be a guess."
        )
    if unlinked := listed(compress(models, ~found.is_rated & ~found.is_out_of_range)):
        notes.append(f"No rating at equal length for {unlinked}, which only {out_of_range} linked to the rest.")
    return notes
