"""One judge's verdicts on every case, whether it was asked just now or they were recorded earlier."""

from dataclasses import dataclass, field

import numpy as np

from evenhand.core.outcomes import Cost
from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats
from evenhand.judging.judges.cascade import is_unsure
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result


@dataclass
class Verdicts:
    """One judge's verdicts, as arrays with a row for each case.

    A round is one question to the judge. A single output takes one round, and a pair takes one in each order (ab, ba).

    Attributes:
        judge: The judge's name.
        threshold: The judge's own pass mark, for scores.
        rounds: A column for each round, with a score from 0 to 1 or output a's share of the win. It is NaN where the
            round was unscored or not asked.
        asked: Which of the rounds were put to the judge.
        rechecks: The same rounds, where they were asked a second time.
        final: The score or, for a pair, output a's share of the win, with both orders combined as in a ranking.
        winners: For pairs, the verdict that `pairwise` gives: 1 for output a, 0 for b and 0.5 for a tie.
        flipped: Whether the two orders of a pair got different verdicts.
        costs: The dollars for all of a case's rounds, or NaN if that is unknown.
        reasons: The judge's reason, by the case's index.
        errors: The case's index and the cause, for each failure. A pair can fail once in each order.
        unsent: How many rounds were never sent, for a spent budget, an empty cache or an invalid row. They count
            against coverage, and not against the judge.
        absent: How many of the unscored rounds had no row in a file of verdicts.
        decisions: A decision model's answers, by the case's index.
        shows_orders: Whether `rounds` tells the two orders apart. A panel's verdict stands for both.
    """

    judge: str
    threshold: float
    rounds: Floats
    asked: Mask
    rechecks: Floats
    final: Floats
    winners: Floats
    flipped: Mask
    costs: Floats
    reasons: dict[int, str] = field(default_factory=dict)
    errors: list[tuple[int, str]] = field(default_factory=list)
    unsent: int = 0
    absent: int = 0
    decisions: dict[int, Result | Comparison] = field(default_factory=dict)
    shows_orders: bool = True

    @classmethod
    def blank(cls, judge: str, case_count: int, pairs: bool, threshold: float) -> "Verdicts":
        """Return the verdicts of a judge that has not been asked anything yet."""
        shape = (case_count, 2 if pairs else 1)
        return cls(
            judge=judge,
            threshold=threshold,
            rounds=np.full(shape, np.nan),
            asked=np.zeros(shape, dtype=bool),
            rechecks=np.full(shape, np.nan),
            final=np.full(case_count, np.nan),
            winners=np.full(case_count, np.nan),
            flipped=np.zeros(case_count, dtype=bool),
            costs=np.full(case_count, np.nan),
        )

    @property
    def seen(self) -> Mask:
        """Which cases the judge was asked about, in at least one order."""
        return self.asked[:, 0] | self.asked[:, -1]

    @property
    def slot_guesses(self) -> list[Floats]:
        """The verdicts of always picking the first slot, and the second. There are none if it saw both orders."""
        first = 0.5 + 0.5 * self.asked[:, 0] - 0.5 * self.asked[:, -1]
        return [first, 1 - first] if np.any(first != 0.5) else []

    def unsure_at(self, threshold: float) -> Mask:
        """Return the cases on which a decision model is so unsure that a cascade with this pass mark would ask on."""
        unsure = [index for index, answer in self.decisions.items() if is_unsure(answer, threshold)]
        return np.isin(np.arange(len(self.final)), unsure)

    @property
    def cost(self) -> Cost:
        """The mean cost of the judgments whose cost is known."""
        costs = self.costs[np.isfinite(self.costs)]
        return float(costs.mean()) if len(costs) else None
