"""The rules by which a panel's votes become one verdict. They are pure functions.

Every rule is monotone. So a verdict is settled exactly when it is the same whether the missing judges had all given 0
or all given 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import median_low

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import reaches
from evenhand.judging.results.pairs import Winner, winner_by_lead

NAMES = ("majority_vote", "average", "weighted_average", "unanimous", "any_pass", "trimmed_mean", "borda_count")
PanelVotes = Sequence[float | None]
"""A number for each member of a panel, or None for one that failed or was not asked."""


@dataclass(frozen=True, slots=True)
class Strategy:
    """A rule for combining votes, with its parameters. `ConsensusJudge` describes each."""

    name: str = "majority_vote"
    weights: tuple[float, ...] | None = None
    trim_percent: float = 0.1

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(unknown_name("strategy", self.name, NAMES))
        if not 0 <= self.trim_percent < 0.5:
            raise InputError(f"trim_percent must be at least 0 and under 0.5, not {self.trim_percent}.")
        if self.weights is None:
            return
        if self.name != "weighted_average":
            raise InputError(f'{self.name} ignores weights. Use strategy="weighted_average".')
        if not all(0 <= weight < math.inf for weight in self.weights) or not any(self.weights):
            raise InputError(f"Weights must not be negative, nor all zero: {list(self.weights)}.")

    def score(self, votes: PanelVotes, threshold: float) -> float | None:
        """Return the score of the judges that answered, or None if the others could have changed pass or fail."""
        answered = self._combine(votes)
        lowest = self._combine(_fill_missing(votes, 0.0))
        highest = self._combine(_fill_missing(votes, 1.0))
        if answered is None or lowest is None or highest is None:
            return None
        return answered if reaches(lowest, threshold) == reaches(highest, threshold) else None

    def winner(self, shares: PanelVotes) -> Winner | None:
        """Return a pair's winner, or None if the missing judges could have changed it.

        Each vote is 1 for output a, 0 for output b or 0.5 for a tie.
        """
        lowest = self._winner_of(_fill_missing(shares, 0.0))
        highest = self._winner_of(_fill_missing(shares, 1.0))
        return lowest if lowest is highest else None

    def share(self, shares: PanelVotes) -> float | None:
        """Return output a's share of the win from each judge's, or None if the missing judges could have changed it.

        A win in one order and a tie in the other count 0.75. So the panel votes twice, once with such a vote as a tie
        and once with it as a win, and the mean counts. A panel of one then has the share of its judge.
        """
        strict = self.winner([partial_win_as_tie(share) for share in shares])
        lenient = self.winner([_partial_win_as_win(share) for share in shares])
        if strict is None or lenient is None:
            return None
        return (strict.share + lenient.share) / 2

    def _combine(self, votes: PanelVotes) -> float | None:
        weights = self.weights or [1.0] * len(votes)
        weighted = [(vote, weight) for vote, weight in zip(votes, weights, strict=True) if vote is not None and weight]
        scores = sorted(vote for vote, _ in weighted)
        if not scores:
            return None
        match self.name:
            case "majority_vote":  # The lower median reaches the threshold just when more than half of the scores do.
                return median_low(scores)
            case "unanimous":
                return scores[0]
            case "any_pass":
                return scores[-1]
            case "trimmed_mean":
                least = 1 if len(scores) >= 3 else 0
                trim = max(math.floor(len(scores) * self.trim_percent + 1e-9), least)
                kept = scores[trim : len(scores) - trim]
                return math.fsum(kept) / len(kept)
            case _:
                total_weight = math.fsum(weight for _, weight in weighted)
                return math.fsum(vote * weight for vote, weight in weighted) / total_weight

    def _winner_of(self, shares: list[float]) -> Winner:
        for_a, for_b = shares.count(1.0), shares.count(0.0)
        match self.name:
            case "majority_vote" | "borda_count":
                return winner_by_lead(for_a - for_b)
            case "unanimous":
                return winner_by_lead(int(for_a == len(shares)) - int(for_b == len(shares)))
            case "any_pass":
                return winner_by_lead(int(for_a > 0) - int(for_b > 0))
            case _:
                return winner_by_lead(round((self._combine(shares) or 0.0) - 0.5, 9))


def partial_win_as_tie(share: float | None) -> float | None:
    """Return 0.5 for any share short of a whole win or a whole loss."""
    return share if share in (None, 0, 1) else 0.5


def _partial_win_as_win(share: float | None) -> float | None:
    if share is None or share == 0.5:
        return share
    return float(share > 0.5)


def borda_points(ballots: Sequence[PanelVotes]) -> list[float] | None:
    """Return each output's Borda count, or None if the missing scores could have changed the order.

    A ballot is one judge's score for each output. From each ballot, an output gets a point for every output that
    scored lower, and half a point for every one that scored the same.
    """
    outputs = range(len(ballots[0]))
    points = [0.0 for _ in outputs]
    undecided = [0 for _ in outputs]  # The further points that an output could have had, but for failed judgments.
    for ballot in ballots:
        for this, other in permutations(outputs, 2):
            score, rival = ballot[this], ballot[other]
            if score is None or rival is None:
                undecided[this] += 1
            elif math.isclose(score, rival, abs_tol=1e-9):
                points[this] += 0.5
            elif score > rival:
                points[this] += 1
    for this, other in permutations(outputs, 2):
        if undecided[this] and points[this] <= points[other] <= points[this] + undecided[this]:
            return None
    return points


def _fill_missing(votes: PanelVotes, value: float) -> list[float]:
    return [value if vote is None else vote for vote in votes]
