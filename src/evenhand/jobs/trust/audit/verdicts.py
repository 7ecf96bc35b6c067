"""What one judge said about every case, whether it was asked just now or recorded earlier."""

from dataclasses import dataclass, field

import numpy as np

from evenhand.core.outcomes import Cost
from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats


@dataclass
class Verdicts:
    """One row a case. `rounds` has a column for each order of a pair (ab, ba), or one for a score."""

    judge: str
    threshold: float
    """The judge's own pass mark, for scores."""
    rounds: Floats
    """A score from 0 to 1, or output a's share of the win. NaN is unscored, or not asked."""
    asked: Mask
    again: Floats
    """The same round asked a second time."""
    final: Floats
    """The verdict that a user of this judge gets, with both orders combined as in a ranking."""
    flipped: Mask
    costs: Floats
    """Dollars for all the rounds at a case. NaN is unknown."""
    reasons: dict[int, str] = field(default_factory=dict)
    errors: list[tuple[int, str]] = field(default_factory=list)
    """Each failure's case and cause."""
    unsent: int = 0
    """Rounds that a spent budget or an empty cache left open. They count against coverage, not the judge."""
    shows_orders: bool = True
    """False for a panel, whose verdict stands for both orders."""

    @classmethod
    def blank(cls, judge: str, cases: int, pairs: bool, threshold: float) -> "Verdicts":
        rounds = np.full((cases, 2 if pairs else 1), np.nan)
        nothing, never = np.full(cases, np.nan), np.zeros(rounds.shape, dtype=bool)
        return cls(judge, threshold, rounds, never, rounds.copy(), nothing, never[:, 0].copy(), nothing.copy())

    @property
    def seen(self) -> Mask:
        return self.asked[:, 0] | self.asked[:, -1]

    @property
    def cost(self) -> Cost:
        """The mean cost of the judgments that have one."""
        costs = self.costs[np.isfinite(self.costs)]
        return float(costs.mean()) if len(costs) else None
