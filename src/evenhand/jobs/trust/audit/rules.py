"""Rules that turn several judges' verdicts into one, and how each rule is fitted to labels.

A rule decides a whole table of verdicts at once, just as the panel or cascade that it stands for decides one case.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats

Method = Literal["single", "majority", "weighted", "cascade"]

SLACK = 1e-9
"""The allowance for rounding error in a comparison, as in `core.outcomes.reaches`."""
TOLERANCE = 0.01
"""The accuracy that may be given up to save money."""
MARGINS = (0.05, 0.1, 0.2, 0.3)
"""The distances from the threshold that are tried, within which a cascade doubts a cheap judge's score."""


@dataclass(frozen=True)
class VoteTable:
    """Every judge's final verdicts and the labels, with a row for each case and a column for each judge.

    Attributes:
        votes: A score, or output a's share of the win. It is NaN where the verdict is unscored.
        flipped: Whether the two orders of a pair got different verdicts.
        truth: Each label, as 1 for a pass or output a, 0 for a fail or output b, and 0.5 for a tie.
        pairs: Whether the cases are pairs, rather than single outputs.
        prices: Each judge's cost for one judgment, if all are known.
        both_orders: False if many pairs were seen in one order only. They might have flipped, so no cascade is tried.
        unsure_at: For a pass mark, whether a decision model would be unsure of each verdict, if that is known.
    """

    votes: Floats
    flipped: Mask
    truth: Floats
    pairs: bool
    prices: Floats | None = None
    both_orders: bool = True
    unsure_at: Callable[[float], Mask] | None = None

    def __getitem__(self, rows: Mask) -> "VoteTable":
        some = replace(self, votes=self.votes[rows], flipped=self.flipped[rows], truth=self.truth[rows])
        unsure_at = self.unsure_at
        return some if unsure_at is None else replace(some, unsure_at=lambda mark: unsure_at(mark)[rows])

    @property
    def judge_count(self) -> int:
        return int(self.votes.shape[1])


@dataclass(frozen=True)
class Rule:
    """One way to reach a verdict from some of the judges in a `VoteTable`.

    Attributes:
        method: How their votes are combined.
        judges: Their columns in the table. A cascade's strong judge comes last.
        weights: Their weights, in a weighted panel.
        threshold: The pass mark, for scores.
        margin: How near the threshold a cheap judge's score must be for a cascade to ask its strong judge.
    """

    method: Method
    judges: tuple[int, ...]
    weights: tuple[float, ...] = ()
    threshold: float = 0.5
    margin: float = 0.0

    def decide(self, table: VoteTable) -> Floats:
        """Return a pass or a fail, or output a's share, for each case. It is NaN if a failed judge could change it."""
        if self.method == "cascade":
            votes = self.scores(table)
            return votes if table.pairs else passes(votes, self.threshold)
        if not table.pairs:
            low, high = self.bounds(table)
            return _where_equal(passes(low, self.threshold), passes(high, self.threshold))
        # As in `Strategy.share`, a judge that gave a win in one order and a tie in the other counts once as each.
        as_ties = np.where(np.abs(table.votes - 0.5) < 0.5, 0.5, table.votes)
        as_wins = winners(table.votes)
        return (self._winners(replace(table, votes=as_ties)) + self._winners(replace(table, votes=as_wins))) / 2

    def scores(self, table: VoteTable) -> Floats:
        """Return the combined score of each case, before any pass mark. It is NaN if a failed judge could change it."""
        if self.method != "cascade":
            return _where_equal(*self.bounds(table))
        deciders = np.where(self.escalates(table), self.judges[-1], self.judges[0])
        return table.votes[np.arange(len(deciders)), deciders]

    def _winners(self, table: VoteTable) -> Floats:
        low, high = self.bounds(table)
        return _where_equal(winners(low), winners(high))

    def credit(self, table: VoteTable) -> Floats:
        """Return how right the rule is on each case, from 0 to 1."""
        return credit(self.decide(table), table.truth)

    def bounds(self, table: VoteTable) -> tuple[Floats, Floats]:
        """Return the combined score had every failed judge given 0, and the same had every one given 1."""
        votes = table.votes[:, self.judges]
        failed = np.isnan(votes)
        low = self._combine(np.where(failed, 0, votes), table.pairs)
        high = self._combine(np.where(failed, 1, votes), table.pairs)
        return low, high

    def _combine(self, votes: Floats, pairs: bool) -> Floats:
        if self.method == "majority" and not pairs:
            # The lower median passes exactly when more than half of the scores do.
            return np.sort(votes, axis=1)[:, (len(self.judges) - 1) // 2]
        weights = np.array(self.weights or [1] * len(self.judges))
        mean: Floats = votes @ weights / weights.sum()
        return mean

    def escalates(self, table: VoteTable) -> Mask:
        """Return the cases on which a cascade asks its strong judge: where a cheap one is in doubt, or they differ."""
        cheap_judges = self.judges[:-1]
        votes = table.votes[:, cheap_judges]
        if table.pairs:
            doubtful = table.flipped[:, cheap_judges]
            verdicts = votes
        else:
            doubtful = np.abs(votes - self.threshold) <= self.margin + SLACK
            verdicts = passes(votes, self.threshold)
        if table.unsure_at is not None:
            doubtful = doubtful | table.unsure_at(self.threshold)[:, cheap_judges]
        differs = verdicts != verdicts[:, :1]  # NaN equals nothing, so a failure escalates too.
        escalated: Mask = (doubtful | differs).any(axis=1)
        return escalated

    def call_rates(self, table: VoteTable) -> Floats:
        """Return the share of cases on which each of the table's judges is asked."""
        rates = np.zeros(table.judge_count)
        rates[list(self.judges)] = 1
        if self.method == "cascade":
            rates[self.judges[-1]] = self.escalates(table).mean()
        return rates


def _where_equal(low: Floats, high: Floats) -> Floats:
    return np.where(low == high, low, np.nan)


def winners(shares: Floats) -> Floats:
    """Return 1 where output a has the greater share, 0 where b has, and 0.5 for a tie. NaN stays NaN."""
    return np.where(np.abs(shares - 0.5) < SLACK, 0.5, passes(shares, 0.5))


def passes(scores: Floats, threshold: float) -> Floats:
    """Return 1 where a score reaches the threshold, and 0 where it does not. NaN stays NaN."""
    return np.where(np.isnan(scores), np.nan, scores >= threshold - SLACK)


def credit(verdicts: Floats, truth: Floats) -> Floats:
    """Return how right each verdict is, from 0 to 1.

    People's own verdict earns 1, a tie where they chose a side earns a half, and any other verdict or none earns 0.
    A win in one order and a tie in the other earn the mean of the two.
    """
    earned: Floats = np.nan_to_num(1 - np.abs(verdicts - truth) * np.where(truth == 0.5, 2, 1))
    return earned


def best_constant_credit(truth: Floats, pairs: bool) -> Floats:
    """Return the credit on each case of the verdict that earns most if it is always given."""
    constants = (0, 0.5, 1) if pairs else (0, 1)
    credits = [credit(np.full_like(truth, constant), truth) for constant in constants]
    return max(credits, key=lambda earned: float(earned.mean()))


def best_threshold(low: Floats, high: Floats, truth: Floats) -> float:
    """Return the pass mark that gets most cases right, for scores known to lie between `low` and `high`.

    Of several that do equally well, it returns the middle one.
    """
    values = np.unique([low, high])
    cuts = np.round((values[:-1] + values[1:]) / 2, 4)
    cuts = cuts[cuts > 0]
    if not len(cuts):
        return 0.5
    bad_failed = np.searchsorted(np.sort(high[truth == 0]), cuts - SLACK)
    good_failed = np.searchsorted(np.sort(low[truth == 1]), cuts - SLACK)
    gain = bad_failed - good_failed
    best = cuts[gain == gain.max()]
    return float(best[len(best) // 2])


def fit_rules(table: VoteTable) -> dict[Method, Rule]:
    """Return the best rule of each method, in order of preference when nothing else tells them apart.

    A method that cannot be fitted, for want of a second good judge or a cheaper one, gets the best single judge.
    """
    columns = range(table.judge_count)
    singles = [_fit_threshold(Rule("single", (judge,)), table) for judge in columns]
    accuracies = np.array([rule.credit(table).mean() for rule in singles])
    prices = np.zeros(table.judge_count) if table.prices is None else table.prices
    ranked = [int(judge) for judge in np.lexsort((prices, -accuracies))]  # The most accurate, and then the cheapest.
    best = singles[ranked[0]]
    if table.judge_count == 1:
        return {"single": best}
    rules: dict[Method, Rule] = {
        "single": best,
        "weighted": _fit_weights(accuracies, table) or best,
        "majority": _fit_threshold(Rule("majority", tuple(columns)), table),
    }
    if table.both_orders:
        rules["cascade"] = _fit_cascade(best, ranked[1:], table) or best
    return rules


def _fit_threshold(rule: Rule, table: VoteTable) -> Rule:
    if table.pairs:
        return rule
    low, high = rule.bounds(table)
    return replace(rule, threshold=best_threshold(low, high, table.truth))


def _fit_weights(accuracies: Floats, table: VoteTable) -> Rule | None:
    """Return a weighted panel of the judges that beat chance, if there are at least two.

    Each weight is the log odds of being right, which is best for independent votes (Nitzan and Paroush, 1982).
    """
    count = len(table.truth)
    # One right and one wrong case are added, so that no weight is infinite.
    log_odds = np.log((accuracies * count + 1) / ((1 - accuracies) * count + 1))
    weights = np.round(log_odds, 3)  # As the settings will show them.
    judges = np.flatnonzero(weights > 0)
    if len(judges) < 2:
        return None
    return _fit_threshold(Rule("weighted", tuple(judges.tolist()), weights=tuple(weights[judges].tolist())), table)


def _fit_cascade(strong: Rule, others: list[int], table: VoteTable) -> Rule | None:
    """Return the cheapest cascade that rarely loses a case that its strong judge gets right, or else the safest.

    `others` are the remaining judges, the most accurate first. If none is cheaper, there is no cascade.
    """
    strong_judge = strong.judges[0]
    prices = table.prices
    if prices is None:  # Then only the strong judge's calls count, and fewer judges break a tie.
        prices = np.full(table.judge_count, 1e-6)
        prices[strong_judge] = 1
    by_accuracy = [judge for judge in others if prices[judge] < prices[strong_judge]]
    if not by_accuracy:
        return None
    by_price = sorted(by_accuracy, key=lambda judge: prices[judge])
    # Only the most accurate few and the cheapest few are tried, because a search of every subset would fit noise.
    teams = dict.fromkeys(tuple(ranked[:size]) for ranked in (by_accuracy, by_price) for size in (1, 2, 3))
    margins = (0.0,) if table.pairs else MARGINS
    cascades = [
        Rule("cascade", (*team, strong_judge), threshold=strong.threshold, margin=margin)
        for team in teams
        for margin in margins
    ]
    strong_credit = strong.credit(table)

    def loss_then_cost(rule: Rule) -> tuple[float, float]:
        # Lucky gains do not offset losses: among several candidates, one is usually lucky.
        loss = float(np.maximum(strong_credit - rule.credit(table), 0).mean())
        cost = float(rule.call_rates(table) @ prices)
        return max(loss, TOLERANCE + SLACK), cost

    return min(cascades, key=loss_then_cost)
