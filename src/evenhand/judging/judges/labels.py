"""How several judges, or several repeats of one, agree on a classifier's label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from evenhand.core.outcomes import Cost, Unscored, reaches
from evenhand.core.text import listed
from evenhand.judging.judges.questions import VotedQuestion, describe_failures, describe_missing
from evenhand.judging.judges.strategies import PanelVotes, Strategy
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.results.scores import Result, Score


@dataclass(frozen=True)
class LabelQuestion(VotedQuestion):
    """The question of which label a case has.

    Labels that have scores of their own are combined by the panel's rule for scores. Other labels are counted as
    votes, without regard to which is expected, or a panel would be steered towards the right answer.
    """

    metric: Classifier

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        """Add the label to the result. With nothing to score the label against, leave out the score."""
        if isinstance(verdict, Score) and verdict.label is None and not self.metric.can_score(self.case):
            verdict = Unscored(verdict.reason)  # It is a blank, and there is no lowest score to give it.
        result = super().result(verdict, judge, cost, answers)
        if isinstance(verdict, Unscored):
            return result
        expected = self.metric.expected_label(self.case)
        result = replace(result, label=verdict.label, expected_label=expected, probability=verdict.probability)
        return result if self.metric.can_score(self.case) else replace(result, score=None, passed=None)

    def vote_value(self, vote: Result) -> float | None:
        """Return the label's own score or, if labels have none, its index among the choices."""
        if self.metric.scores:
            return vote.score
        return None if vote.label is None else self.metric.labels.index(vote.label)

    def is_settled(self, strategy: Strategy, values: PanelVotes) -> bool:
        if self.metric.scores:
            return super().is_settled(strategy, values)
        return _sure_plurality(strategy, values) is not None

    def combine(self, strategy: Strategy, votes: Sequence[Result | None], judge: str, /) -> Result:
        verdict = self._label_by_score(strategy, votes) if self.metric.scores else self._label_by_count(strategy, votes)
        return self.panel_result(verdict, votes, judge)

    def _label_by_count(self, strategy: Strategy, votes: Sequence[Result | None]) -> Score | Unscored:
        index = _sure_plurality(strategy, [None if vote is None else self.vote_value(vote) for vote in votes])
        if index is not None:
            label = self.metric.labels[int(index)]
            # A decision model's vote for the expected label scores 0 if it finds the others together as likely.
            score = median_low(vote.score or 0.0 for vote in votes if vote is not None and vote.label == label)
            return Score(score, _describe_votes(label, votes), label=label)
        if any(vote is not None and vote.error for vote in votes):
            return Unscored(describe_failures(votes))
        counts = _count_labels(votes).most_common()
        return Unscored(f"The votes are split: {listed(f'{count} for {label}' for label, count in counts)}.")

    def _label_by_score(self, strategy: Strategy, votes: Sequence[Result | None]) -> Score | Unscored:
        """Return the panel's score, with the chosen label that is nearest to it on the same side of the pass mark."""
        verdict = self.panel_score(strategy, votes)
        if isinstance(verdict, Unscored):
            return verdict
        scores, counts = self.metric.scores or {}, _count_labels(votes)
        passed = reaches(verdict.score, self.threshold)
        same_side = [label for label in counts if reaches(scores[label], self.threshold) == passed]
        label = min(same_side, key=lambda label: (round(abs(scores[label] - verdict.score), 9), -counts[label]))
        return Score(verdict.score, _describe_votes(label, votes), label=label)


def _sure_plurality(strategy: Strategy, values: PanelVotes) -> float | None:
    """Return the value with the most weight behind it, or None if the missing votes could catch up with it."""
    totals: dict[float | None, float] = defaultdict(float)
    for value, weight in zip(values, strategy.weights or [1.0] * len(values), strict=True):
        totals[value] += weight
    missing = totals.pop(None, 0.0)
    if not totals:
        return None
    if strategy.name == "unanimous" and (missing or len(totals) > 1):
        return None
    leader = max(totals, key=lambda value: totals[value])
    runner_up = max((weight for value, weight in totals.items() if value != leader), default=0.0)
    return None if reaches(runner_up + missing, totals[leader]) else leader


def _count_labels(votes: Sequence[Result | None]) -> Counter[str]:
    return Counter(vote.label for vote in votes if vote is not None and vote.label is not None)


def _describe_votes(label: str, votes: Sequence[Result | None]) -> str:
    agreeing = [vote for vote in votes if vote is not None and vote.label == label]
    tally = f"{len(agreeing)} of {len(votes)} votes for {label}{describe_missing(votes)}."
    return f"{tally} {agreeing[0].judge}: {agreeing[0].reason}"
