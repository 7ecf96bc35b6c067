"""Strengths from paired comparisons (Bradley and Terry, 1952), fitted to a table of wins.

In a table, `wins[i, j]` is how often model i beat model j, with a tie as half a win each.
A strength is a natural logarithm, and strengths have mean 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.evidence.intervals import Floats
from evenhand.evidence.newton import Indices, ModelPairs, logistic, variance


@dataclass(frozen=True, slots=True)
class Votes:
    """One entry a vote. `share` is `first`'s part of the win, and `prompt` is its independent unit.

    Models and units are numbered from 0.
    """

    models: int
    first: Indices
    second: Indices
    share: Floats
    prompt: Indices

    def where(self, kept: NDArray[np.bool_] | Indices) -> "Votes":
        return Votes(self.models, self.first[kept], self.second[kept], self.share[kept], self.prompt[kept])

    def between(self, is_kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return, for each vote, whether both its models are kept."""
        return is_kept[self.first] & is_kept[self.second]

    def among(self, is_kept: NDArray[np.bool_]) -> "Votes":
        """Return the votes between the models that are kept, with those numbered again from 0."""
        number = is_kept.cumsum() - 1
        renumbered = Votes(int(is_kept.sum()), number[self.first], number[self.second], self.share, self.prompt)
        return renumbered.where(self.between(is_kept))

    def repeats(self) -> float:
        """Return the mean number of votes that two models have in a unit where they met.

        Priors and floors on uncertainty weigh so many votes as one, so that copies of the votes do not outweigh them.
        """
        matchup = np.minimum(self.first, self.second) * self.models + np.maximum(self.first, self.second)
        return len(matchup) / len(np.unique(self.prompt * self.models**2 + matchup))

    def table(self) -> Floats:
        """A share of NaN adds nothing."""
        wins = np.zeros((self.models, self.models))
        np.add.at(wins, (self.first, self.second), np.nan_to_num(self.share))
        np.add.at(wins, (self.second, self.first), np.nan_to_num(1 - self.share))
        return wins


def games(wins: Floats) -> Floats:
    return wins + wins.T


def chances(strengths: Floats) -> Floats:
    """The chance that each model beats each other."""
    return logistic(strengths[:, None] - strengths)


def groups(wins: Floats) -> Indices:
    """Label each model with the first one that it was compared with, directly or through others."""
    labels: Indices = _reachable(games(wins)).argmax(axis=1)
    return labels


def largest_group(wins: Floats) -> NDArray[np.bool_]:
    """Return, for each model, whether it is in the largest group that comparisons link."""
    labels = groups(wins)
    is_member: NDArray[np.bool_] = labels == np.bincount(labels).argmax()
    return is_member


def fit(wins: Floats) -> Floats:
    """The most likely strengths of a connected table."""
    wins = wins + padding(wins)
    met = np.nonzero(np.triu(games(wins), 1))
    return ModelPairs(len(wins), *met).fit(wins[met][:, None], games(wins)[met][:, None], np.zeros((len(wins), 1)))[
        :, 0
    ]


def field_rates(wins: Floats) -> Floats:
    """The win rates of a round robin. Where a connected table is not one, they are those that the strengths predict."""
    if is_round_robin(wins):
        return own_rates(wins)
    rates: Floats = (chances(fit(wins)).sum(axis=1) - 0.5) / (len(wins) - 1)
    return rates


def own_rates(wins: Floats) -> Floats:
    """Against the rivals that each model happened to meet."""
    rates: Floats = wins.sum(axis=1) / games(wins).sum(axis=1)
    return rates


def is_round_robin(wins: Floats) -> bool:
    return bool(np.ptp(games(wins)[np.triu_indices(len(wins), 1)]) < 1e-6)


def possible(wins: Floats) -> Floats:
    """Estimated wins, held between none and all of the games."""
    return wins.clip(0, games(wins))


def sway(strengths: Floats, played: Floats, unknown: Floats) -> tuple[Floats, Floats]:
    """How far each strength could fall and rise on the results of the `unknown` games: a damped Newton step."""
    chance = chances(strengths)
    first, second = np.nonzero(np.triu(unknown > 1e-6))
    surprise = unknown[first, second] * np.array([1 - chance[first, second], -chance[first, second]])
    moves = ((row[first] - row[second]) * surprise for row in np.linalg.inv(_information(played + unknown, chance)))
    fall, rise = np.log1p([(-each.min(axis=0).sum(), each.max(axis=0).sum()) for each in moves]).T
    return fall, rise


def padding(wins: Floats) -> Floats:
    """The wins to add so that strengths are finite.

    None, if every model beat every other through some chain (Ford, 1957). Otherwise about one tie a model,
    spread over its opponents, which for two models is Firth's correction.
    """
    if _reachable(wins).all():
        return np.zeros_like(wins)
    played = games(wins)
    return games(played / played.sum(axis=1, keepdims=True)) / 4


def _information(played: Floats, chance: Floats) -> Floats:
    """Fisher's information, plus a constant that holds the mean strength still and makes it invertible."""
    links = variance(played, chance)
    matrix: Floats = np.diag(links.sum(axis=1)) - links + 1 / len(links)
    return matrix


def _reachable(links: Floats) -> NDArray[np.bool_]:
    reached = (links > 0) | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):
        paths = reached.astype(np.float32)
        reached = paths @ paths > 0
    return reached
