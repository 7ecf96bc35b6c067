"""Ways to turn several judges' verdicts into one, and how each is fitted to labels.

A rule decides a whole table of verdicts at once, just as the judge that it stands for decides one case.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats

Method = Literal["single", "majority", "weighted", "cascade"]

SLACK = 1e-9  # As in `reaches`.
TOLERANCE = 0.01
"""The accuracy that a cascade may give up to save money."""
MARGINS = (0.05, 0.1, 0.2, 0.3)


@dataclass(frozen=True)
class Ballots:
    """One row a labelled case and one column a judge."""

    votes: Floats
    """A score, or output a's share of the win. NaN is unscored."""
    flipped: Mask
    truth: Floats
    """1 for a pass or output a, 0 for a fail or output b, and 0.5 for a tie."""
    pairs: bool
    prices: Floats | None = None
    """Each judge's cost a judgment, if all are known."""
    complete: bool = True
    """False if many pairs were seen in one order only. They might have flipped, so no cascade can be tried."""

    def __getitem__(self, rows: Mask) -> "Ballots":
        return replace(self, votes=self.votes[rows], flipped=self.flipped[rows], truth=self.truth[rows])


@dataclass(frozen=True)
class Rule:
    method: Method
    judges: tuple[int, ...]
    """Columns of the ballots. A cascade's strong judge comes last."""
    weights: tuple[float, ...] = ()
    threshold: float = 0.5
    margin: float = 0.0

    def decide(self, ballots: Ballots) -> Floats:
        """A pass or a fail, or output a's share, for each case. NaN where a failed judge could have changed it."""
        if self.method == "cascade":
            asked = np.where(self.escalates(ballots), self.judges[-1], self.judges[0])
            votes = ballots.votes[np.arange(len(asked)), asked]
            return votes if ballots.pairs else passes(votes, self.threshold)
        if not ballots.pairs:
            return _settled(*(passes(bound, self.threshold) for bound in self.bounds(ballots)))
        # As in `Strategy.share`: a win and a tie vote once as a tie, and once as a win.
        readings = (np.where(np.abs(ballots.votes - 0.5) < 0.5, 0.5, ballots.votes), leaning(ballots.votes))
        strict, lenient = (_settled(*map(leaning, self.bounds(replace(ballots, votes=each)))) for each in readings)
        return (strict + lenient) / 2

    def credit(self, ballots: Ballots) -> Floats:
        return credit(self.decide(ballots), ballots.truth)

    def bounds(self, ballots: Ballots) -> list[Floats]:
        """The combined score, had every failed judge given 0, and had every one given 1."""
        votes = ballots.votes[:, self.judges]
        filled = (np.where(np.isnan(votes), fill, votes) for fill in (0, 1))
        if self.method == "majority" and not ballots.pairs:
            return [np.sort(each, axis=1)[:, (len(self.judges) - 1) // 2] for each in filled]
        weights = np.array(self.weights or [1] * len(self.judges))
        return [each @ weights / weights.sum() for each in filled]

    def escalates(self, ballots: Ballots) -> Mask:
        cheap = ballots.votes[:, self.judges[:-1]]
        if ballots.pairs:
            doubtful = ballots.flipped[:, self.judges[:-1]]
        else:
            doubtful = np.abs(cheap - self.threshold) <= self.margin + SLACK
        sides = cheap if ballots.pairs else passes(cheap, self.threshold)
        # NaN equals nothing, so a failure escalates too.
        escalated: Mask = (doubtful | (sides != sides[:, :1])).any(axis=1)
        return escalated

    def calls(self, ballots: Ballots) -> Floats:
        """The share of cases on which each column's judge is asked."""
        shares = np.zeros(ballots.votes.shape[1])
        shares[list(self.judges)] = 1
        if self.method == "cascade":
            shares[self.judges[-1]] = self.escalates(ballots).mean()
        return shares


def _settled(low: Floats, high: Floats) -> Floats:
    return np.where(low == high, low, np.nan)


def leaning(shares: Floats) -> Floats:
    """1 where output a has the greater share, 0 where b has, and 0.5 for a tie."""
    return np.where(np.abs(shares - 0.5) < SLACK, 0.5, passes(shares, 0.5))


def passes(scores: Floats, threshold: float) -> Floats:
    return np.where(np.isnan(scores), np.nan, scores >= threshold - SLACK)


def credit(verdicts: Floats, truth: Floats) -> Floats:
    """1 for the people's verdict, a half for a tie where they chose, and 0 for any other or none.

    A win and a tie earn the mean of the two.
    """
    earned: Floats = np.nan_to_num(1 - np.abs(verdicts - truth) * np.where(truth == 0.5, 2, 1))
    return earned


def best_constant(truth: Floats, pairs: bool) -> float:
    """What the best judge that reads nothing would earn."""
    return max(float(credit(np.full_like(truth, each), truth).mean()) for each in ((0, 0.5, 1) if pairs else (0, 1)))


def best_threshold(low: Floats, high: Floats, truth: Floats) -> float:
    """The cut that gets most cases right, for scores known to lie between `low` and `high`."""
    values = np.unique([low, high])
    cuts = np.round((values[:-1] + values[1:]) / 2, 4)
    cuts = cuts[cuts > 0]
    if not len(cuts):
        return 0.5
    good, bad = np.sort(low[truth == 1]), np.sort(high[truth == 0])
    right = np.searchsorted(bad, cuts - SLACK) - np.searchsorted(good, cuts - SLACK)
    best = cuts[right == right.max()]
    return float(best[len(best) // 2])


def fit_rules(ballots: Ballots) -> dict[Method, Rule]:
    """The best rule of each method, in order of preference when nothing else tells them apart."""
    singles = [_with_threshold(Rule("single", (judge,)), ballots) for judge in range(ballots.votes.shape[1])]
    accuracy = np.array([rule.credit(ballots).mean() for rule in singles])
    prices = np.zeros(len(singles)) if ballots.prices is None else ballots.prices
    ranked = [int(judge) for judge in np.lexsort((prices, -accuracy))]
    best = singles[ranked[0]]
    if len(singles) == 1:
        return {"single": best}
    rules: dict[Method, Rule] = {
        "single": best,
        "weighted": _fit_weights(accuracy, ballots) or best,
        "majority": _with_threshold(Rule("majority", tuple(range(len(singles)))), ballots),
    }
    if ballots.complete:
        rules["cascade"] = _fit_cascade(best, ranked[1:], ballots) or best
    return rules


def _with_threshold(rule: Rule, ballots: Ballots) -> Rule:
    if ballots.pairs:
        return rule
    low, high = rule.bounds(ballots)
    return replace(rule, threshold=best_threshold(low, high, ballots.truth))


def _fit_weights(accuracy: Floats, ballots: Ballots) -> Rule | None:
    """Log odds are the best weights for independent votes (Nitzan and Paroush, 1982)."""
    n = len(ballots.truth)
    odds = np.log((accuracy * n + 1) / ((1 - accuracy) * n + 1))  # Smoothed, so that no weight is infinite.
    weights = np.round(odds, 3)  # As the settings will show them.
    judges = np.flatnonzero(weights > 0)
    if len(judges) < 2:
        return None
    return _with_threshold(Rule("weighted", tuple(judges.tolist()), tuple(weights[judges].tolist())), ballots)


def _fit_cascade(strong: Rule, others: list[int], ballots: Ballots) -> Rule | None:
    """The cheapest cascade that rarely loses a case its strong judge gets right, or else the safest."""
    prices = ballots.prices
    if prices is None:  # Then only the strong judge's calls count, and fewer judges break a tie.
        prices = np.full(ballots.votes.shape[1], 1e-6)
        prices[strong.judges[0]] = 1
    others = [judge for judge in others if prices[judge] < prices[strong.judges[0]]]
    # Only the most accurate few and the cheapest few: a search of every subset would fit noise.
    orders = (others, sorted(others, key=lambda judge: prices[judge]))
    teams = dict.fromkeys(tuple(order[:size]) for order in orders for size in (1, 2, 3) if order)
    alone = strong.credit(ballots)

    def drawback(rule: Rule) -> tuple[float, float]:
        # Lucky gains do not offset losses: among several candidates, one is usually lucky.
        lost = float(np.maximum(alone - rule.credit(ballots), 0).mean())
        return max(lost, TOLERANCE + SLACK), float(rule.calls(ballots) @ prices)

    cascades = (
        Rule("cascade", cheap + strong.judges, threshold=strong.threshold, margin=margin)
        for cheap in teams
        for margin in ((0.0,) if ballots.pairs else MARGINS)
    )
    return min(cascades, key=drawback, default=None)
