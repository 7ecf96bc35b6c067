"""How several judges, or several samples of one, agree on a label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand.core.outcomes import Cost, Unscored, reaches, total_cost
from evenhand.core.text import listed
from evenhand.judging.judges.questions import ScoreQuestion, VotedQuestion, absent, failure
from evenhand.judging.judges.strategies import PanelVotes, Strategy
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.results.scores import Result, Score


@dataclass(frozen=True)
class LabelQuestion(VotedQuestion):
    """Labels with their own scores follow the panel's rule for scores. Others are counted, blind to the right one."""

    metric: Classifier

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        if isinstance(verdict, Score) and verdict.label is None and not self.metric.can_score(self.case):
            verdict = Unscored(verdict.reason)  # A blank, where there is no lowest score to give it.
        result = super().result(verdict, judge, cost, answers)
        if isinstance(verdict, Unscored):
            return result
        expected = self.metric.expected_label(self.case)
        result = replace(result, label=verdict.label, expected_label=expected, probability=verdict.probability)
        return result if self.metric.can_score(self.case) else replace(result, score=None, passed=None)

    def position(self, vote: Result) -> float | None:
        if self.metric.scores:
            return vote.score
        return None if vote.label is None else self.metric.labels.index(vote.label)

    def settled(self, strategy: Strategy, positions: PanelVotes) -> bool:
        return super().settled(strategy, positions) if self.metric.scores else _leader(strategy, positions) is not None

    def combine(self, strategy: Strategy, seats: Sequence[Result | None], judge: str) -> Result:
        votes = tuple(vote for vote in seats if vote is not None)
        verdict = self._by_score(strategy, seats) if self.metric.scores else self._by_count(strategy, seats)
        return replace(self.result(verdict, judge, total_cost(vote.cost for vote in votes), votes), votes=votes)

    def _by_count(self, strategy: Strategy, seats: Sequence[Result | None]) -> Score | Unscored:
        leader = _leader(strategy, [None if vote is None else self.position(vote) for vote in seats])
        if leader is not None:
            label = self.metric.labels[int(leader)]
            return self.metric.labelled(self.case, label, _reason(label, seats))
        if any(vote is not None and vote.error for vote in seats):
            return Unscored(failure(seats))
        counts = _counts(seats).most_common()
        return Unscored(f"The votes are split: {listed(f'{count} for {label}' for label, count in counts)}.")

    def _by_score(self, strategy: Strategy, seats: Sequence[Result | None]) -> Score | Unscored:
        """The label is the nearest that was chosen, on the same side of the pass mark."""
        whole = ScoreQuestion.combine(self, strategy, seats, "")
        if (score := whole.score) is None:
            return Unscored(failure(seats))
        own, counts = self.metric.scores or {}, _counts(seats)
        side = [label for label in counts if reaches(own[label], self.threshold) == whole.passed]
        label = min(side, key=lambda label: (round(abs(own[label] - score), 9), -counts[label]))
        return Score(score, _reason(label, seats), label=label)


def _leader(strategy: Strategy, positions: PanelVotes) -> float | None:
    """The position with the most weight, if the votes that are missing could not catch up with it."""
    totals: dict[float | None, float] = defaultdict(float)
    for position, weight in zip(positions, strategy.weights or [1.0] * len(positions), strict=True):
        totals[position] += weight
    missing = totals.pop(None, 0.0)
    if not totals or (strategy.name == "unanimous" and (missing or len(totals) > 1)):
        return None
    first, second, *_ = [*sorted(totals.values(), reverse=True), 0.0]
    return None if reaches(second + missing, first) else max(totals, key=totals.__getitem__)


def _counts(seats: Sequence[Result | None]) -> Counter[str]:
    return Counter(vote.label for vote in seats if vote is not None and vote.label is not None)


def _reason(label: str, seats: Sequence[Result | None]) -> str:
    first, *others = (vote for vote in seats if vote is not None and vote.label == label)
    return f"{len(others) + 1} of {len(seats)} votes for {label}{absent(seats)}. {first.judge}: {first.reason}"
