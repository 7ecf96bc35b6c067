"""How a panel's votes become one verdict, as pure functions. None is a judge that failed or was not asked.

Every rule is monotone, so a verdict is settled exactly when it is the same whether the missing judges
had all given 0 or all given 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import reaches
from evenhand.judging.results.pairs import Winner

NAMES = ("majority_vote", "average", "weighted_average", "unanimous", "any_pass", "trimmed_mean", "borda_count")
PanelVotes = Sequence[float | None]


@dataclass(frozen=True, slots=True)
class Strategy:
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
        """The score of the judges that answered, if the others could not have changed pass or fail."""
        answered = self._combine(votes)
        lowest, highest = (self._combine(_filled(votes, missing)) for missing in (0.0, 1.0))
        if answered is None or lowest is None or highest is None:
            return None
        return answered if reaches(lowest, threshold) == reaches(highest, threshold) else None

    def winner(self, shares: PanelVotes) -> Winner | None:
        """From each judge's verdict on a pair: 1 for output a, 0 for b and 0.5 for a tie."""
        lowest, highest = (self._decide(_filled(shares, missing)) for missing in (0.0, 1.0))
        return lowest if lowest is highest else None

    def share(self, shares: PanelVotes) -> float | None:
        """Output a's part of the win, from each judge's.

        A win and a tie count 0.75, as half a win and half a tie. So the panel votes twice: once with such a verdict
        as a tie, and once with it as a win. A panel of one then has its judge's share.
        """
        strict, lenient = (self.winner(list(map(reading, shares))) for reading in (outright, _leaning))
        return None if strict is None or lenient is None else (strict.share + lenient.share) / 2

    def _combine(self, votes: PanelVotes) -> float | None:
        weighted = [
            (vote, weight)
            for vote, weight in zip(votes, self.weights or [1.0] * len(votes), strict=True)
            if vote is not None and weight
        ]
        scores = sorted(vote for vote, _ in weighted)
        if not scores:
            return None
        match self.name:
            case "majority_vote":  # The lower median reaches the threshold just when more than half do.
                return median_low(scores)
            case "unanimous":
                return scores[0]
            case "any_pass":
                return scores[-1]
            case "trimmed_mean":
                trim = max(math.floor(len(scores) * self.trim_percent + 1e-9), len(scores) >= 3)
                kept = scores[trim : len(scores) - trim]
                return math.fsum(kept) / len(kept)
            case _:
                return math.fsum(vote * weight for vote, weight in weighted) / math.fsum(
                    weight for _, weight in weighted
                )

    def _decide(self, shares: list[float]) -> Winner:
        for_a, for_b = shares.count(1.0), shares.count(0.0)
        lead: float
        match self.name:
            case "majority_vote" | "borda_count":
                lead = for_a - for_b
            case "unanimous":
                lead = (for_a == len(shares)) - (for_b == len(shares))
            case "any_pass":
                lead = bool(for_a) - bool(for_b)
            case _:
                lead = round((self._combine(shares) or 0.0) - 0.5, 9)
        return Winner.A if lead > 0 else Winner.B if lead < 0 else Winner.TIE


def outright(share: float | None) -> float | None:
    """Anything short of a whole win is a tie."""
    return share if share in (None, 0, 1) else 0.5


def _leaning(share: float | None) -> float | None:
    return share if share is None or share == 0.5 else float(share > 0.5)


def borda_points(ballots: Sequence[PanelVotes]) -> list[float] | None:
    """Each output's points from each judge's scores: one for each output below it, a half for each beside it.

    None if the missing scores could have changed the order.
    """
    places = range(len(ballots[0]))
    known = [[sum(_beats(ballot[this], ballot[other]) for ballot in ballots) for other in places] for this in places]
    # Each duel that a failed judgment leaves open could go to either side.
    doubt = [
        sum(None in (ballot[this], ballot[other]) for ballot in ballots for other in places if other != this)
        for this in places
    ]
    points = [sum(row) - known[this][this] for this, row in enumerate(known)]
    for this in places:
        if doubt[this] and any(
            points[this] <= points[other] <= points[this] + doubt[this] for other in places if other != this
        ):
            return None
    return points


def _beats(score: float | None, other: float | None) -> float:
    if score is None or other is None:
        return 0.0
    return 0.5 if math.isclose(score, other, abs_tol=1e-9) else float(score > other)


def _filled(votes: PanelVotes, missing: float) -> list[float]:
    return [missing if vote is None else vote for vote in votes]
