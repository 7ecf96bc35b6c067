"""Strengths from paired comparisons (Bradley and Terry, 1952), by Newton's method on a table of wins.

In a table, `wins[i, j]` is how often model i beat model j, with a tie as half a win each. Leading axes
stack tables. A strength is a natural logarithm, and strengths have mean 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.stats.intervals import Floats

Indices = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Votes:
    """One entry a vote. Models and prompts are numbered from 0. `share` is `first`'s part of the win."""

    models: int
    first: Indices
    second: Indices
    share: Floats
    prompt: Indices

    def where(self, kept: NDArray[np.bool_] | Indices) -> "Votes":
        return Votes(self.models, self.first[kept], self.second[kept], self.share[kept], self.prompt[kept])

    def table(self) -> Floats:
        wins: Floats = self.tables(np.zeros_like(self.prompt), 1)[0]
        return wins

    def tables(self, group: Indices, groups: int) -> Floats:
        """A table of wins for each group of votes. A share of NaN adds nothing."""
        wins = np.zeros((groups, self.models, self.models))
        np.add.at(wins, (group, self.first, self.second), np.nan_to_num(self.share))
        np.add.at(wins, (group, self.second, self.first), np.nan_to_num(1 - self.share))
        return wins


def games(wins: Floats) -> Floats:
    return wins + wins.swapaxes(-1, -2)


def chances(strengths: Floats) -> Floats:
    """The chance that each model beats each other."""
    return logistic(_gaps(strengths))


def logistic(log_odds: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(log_odds / 2)) / 2  # This form cannot overflow.
    return chance


def _gaps(values: Floats) -> Floats:
    return values[..., :, None] - values[..., None, :]


def groups(wins: Floats) -> Indices:
    """Label each model with the first one that it was compared with, directly or through others."""
    labels: Indices = _reachable(games(wins)).argmax(axis=1)
    return labels


def fit(wins: Floats) -> Floats:
    """The most likely strengths of a connected table."""
    return solve(wins + padding(wins), np.zeros(len(wins)))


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
    moves = ((row[first] - row[second]) * surprise for row in np.linalg.inv(information(played + unknown, chance)))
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


def information(played: Floats, chance: Floats) -> Floats:
    """Fisher's information, plus a constant that holds the mean strength still and makes it invertible."""
    variance = played * np.maximum(chance * (1 - chance), 1e-9)  # A foregone game must still link its models.
    matrix: Floats = 1 / played.shape[-1] - variance
    diagonal = np.arange(played.shape[-1])
    matrix[..., diagonal, diagonal] += variance.sum(axis=-1)
    return matrix


def solve(wins: Floats, start: Floats, tolerance: float = 1e-9) -> Floats:
    played, won = games(wins), wins.sum(axis=-1)
    met = played > 0
    strengths: Floats = np.broadcast_to(start, won.shape).copy()
    for _ in range(200):
        chance = chances(strengths)
        surplus = won - (played * chance).sum(axis=-1)
        step = np.linalg.solve(information(played, chance), surplus[..., None])[..., 0]
        reach = _gaps(step).max(axis=(-2, -1), where=met, initial=0)[..., None]
        strengths += step * damping(reach)
        if reach.max() < tolerance:
            break
    return strengths


def damping(reach: Floats) -> Floats:
    """The part of a Newton step that surely raises the likelihood, when no log-odds moves past `reach`."""
    reach = np.maximum(reach, 1e-12)
    part: Floats = np.log1p(reach) / reach
    return part


def _reachable(links: Floats) -> NDArray[np.bool_]:
    reached = (links > 0) | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):
        paths = reached.astype(np.float32)
        reached = paths @ paths > 0
    return reached
