"""How several judges, or several samples of one, answer a checklist: they vote on each item."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evenhand.core.outcomes import Cost, Unscored, reaches, total_cost
from evenhand.judging.judges.labels import LabelQuestion
from evenhand.judging.judges.questions import ScoreQuestion, VotedQuestion
from evenhand.judging.judges.strategies import PanelVotes, Strategy
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.checklist import ChecklistMetric, tallied
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.items import ChecklistAnswers, ItemAnswer
from evenhand.judging.results.scores import Result, Score
from evenhand.store.conversation_record import DimensionScore

PANEL_YES = 0.500001
"""An even split is no evidence."""


def voted(
    strategy: Strategy, votes: Sequence[ChecklistAnswers], items: Iterable[str], judged: Iterable[str], judge: str
) -> ChecklistAnswers:
    """An item is left unknown if the answers that are missing could have changed it."""
    answers, scores, whole = {}, {}, True
    for id in items:
        given = [vote.answers.get(id) for vote in votes]
        share = strategy.score([None if each is None else float(each.covered) for each in given], PANEL_YES)
        if share is None:
            whole = False
            continue
        agreeing = (each for each in given if each and each.covered == reaches(share, PANEL_YES))
        answers[id] = max(agreeing, key=lambda each: each.taken_back is not None)
    for name in judged:
        if any(name not in vote.judged for vote in votes):  # A missing score could always have moved the points.
            whole = False
            continue
        each_score = [vote.judged[name] for vote in votes]
        score = strategy.score([each.score for each in each_score], 0) or 0.0
        nearest = min(each_score, key=lambda each: abs(each.score - score))
        missed = sorted({item for each in each_score for item in each.missed})
        scores[name] = replace(nearest, score=score, judge=judge, missed=missed)
    cause = next((f"{vote.judge}: {vote.error}" for vote in votes if vote.error), "The panel has no verdict.")
    return ChecklistAnswers(judge, answers, scores, error=None if whole else cause)


@dataclass(frozen=True)
class ChecklistQuestion(VotedQuestion):
    """Its score is always the tally of its items, and it passes only with every required one."""

    metric: ChecklistMetric

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        result = super().result(verdict, judge, cost, answers)
        if isinstance(verdict, Unscored):
            return result
        passed = result.passed and all(each.covered for each in verdict.items if each.required)
        return replace(result, passed=passed)

    def settled(self, strategy: Strategy, positions: PanelVotes) -> bool:
        return False  # Equal scores can rest on different items.

    def combine(self, strategy: Strategy, seats: Sequence[Result | None], judge: str) -> Result:
        votes = tuple(vote for vote in seats if vote is not None)
        if not all(vote.items or vote.error for vote in votes):  # A scripted judge gives only a score.
            return super().combine(strategy, seats, judge)
        checklist = self.metric.checklist(self.case)
        found = voted(strategy, list(map(_findings, votes)), checklist.questions, checklist.judged, judge)
        verdict = Unscored(found.error) if found.error else tallied(checklist, found)
        return replace(self.result(verdict, judge, total_cost(vote.cost for vote in votes), votes), votes=votes)


def question_for(metric: Metric) -> type[ScoreQuestion]:
    if isinstance(metric, Classifier):
        return LabelQuestion
    return ChecklistQuestion if isinstance(metric, ChecklistMetric) else ScoreQuestion


def _findings(vote: Result) -> ChecklistAnswers:
    answers = {
        each.id: ItemAnswer(each.covered, each.quote, each.reason) for each in vote.items if each.covered is not None
    }
    judged = {
        each.id: DimensionScore(each.points / each.out_of, each.reason, vote.judge)
        for each in vote.items
        if each.covered is None
    }
    return ChecklistAnswers(vote.judge, answers, judged, error=vote.error)
