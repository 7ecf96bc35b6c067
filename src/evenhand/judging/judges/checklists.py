"""How several judges, or several repeats of one, answer a checklist: they vote on each item."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evenhand.core.outcomes import Cost, Unscored, reaches
from evenhand.judging.judges.questions import VotedQuestion
from evenhand.judging.judges.strategies import PanelVotes, Strategy
from evenhand.judging.metrics.checklist import ChecklistMetric, score_answers
from evenhand.judging.metrics.items import ChecklistAnswers, ItemAnswer
from evenhand.judging.results.scores import Result, Score
from evenhand.store.conversation_record import DimensionScore

PANEL_YES = 0.500001
"""The share of the votes that a yes needs. It is just over half, because an even split is no evidence."""


@dataclass(frozen=True)
class ChecklistQuestion(VotedQuestion):
    """The question of which items an output covers. The score is always the tally of the items."""

    metric: ChecklistMetric

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        """Return a result that passes only if it reaches the pass mark and covers every required item."""
        result = super().result(verdict, judge, cost, answers)
        if isinstance(verdict, Unscored):
            return result
        has_required = all(item.covered for item in verdict.items if item.required)
        return replace(result, passed=result.passed and has_required)

    def is_settled(self, strategy: Strategy, values: PanelVotes) -> bool:
        """Return False, so that every member is asked: equal scores can rest on different items."""
        return False

    def combine(self, strategy: Strategy, votes: Sequence[Result | None], judge: str, /) -> Result:
        cast = [vote for vote in votes if vote is not None]
        if not all(vote.items or vote.error for vote in cast):  # A scripted judge gives only a score.
            return super().combine(strategy, votes, judge)
        checklist = self.metric.checklist(self.case)
        answers = voted(strategy, [_answers_in(vote) for vote in cast], checklist.questions, checklist.judged, judge)
        verdict = Unscored(answers.error) if answers.error else score_answers(checklist, answers)
        return self.panel_result(verdict, votes, judge)


def voted(
    strategy: Strategy, votes: Sequence[ChecklistAnswers], items: Iterable[str], judged: Iterable[str], judge: str
) -> ChecklistAnswers:
    """Combine the members' answers. Whatever a missing answer could have changed is left out, and gives an error.

    Args:
        strategy: The panel's rule.
        votes: Each member's answers.
        items: The ids of the items that were asked.
        judged: The names of the judged dimensions that were asked.
        judge: The panel's name.
    """
    answers = {id: _vote_on_item(strategy, [vote.answers.get(id) for vote in votes]) for id in items}
    scores = {name: _vote_on_dimension(strategy, [vote.judged.get(name) for vote in votes], judge) for name in judged}
    error = None
    if None in answers.values() or None in scores.values():
        error = next((f"{vote.judge}: {vote.error}" for vote in votes if vote.error), "The panel has no verdict.")
    return ChecklistAnswers(
        judge=judge,
        answers={id: answer for id, answer in answers.items() if answer is not None},
        judged={name: score for name, score in scores.items() if score is not None},
        error=error,
    )


def _vote_on_item(strategy: Strategy, answers: Sequence[ItemAnswer | None]) -> ItemAnswer | None:
    """Return an answer from the winning side, preferring one which says that the speaker took the item back."""
    share = strategy.score([None if each is None else float(each.covered) for each in answers], PANEL_YES)
    if share is None:
        return None
    covered = reaches(share, PANEL_YES)
    agreeing = [each for each in answers if each is not None and each.covered == covered]
    return max(agreeing, key=lambda each: each.taken_back is not None)


def _vote_on_dimension(strategy: Strategy, votes: Sequence[DimensionScore | None], judge: str) -> DimensionScore | None:
    given = [each for each in votes if each is not None]
    if len(given) < len(votes):  # A missing score could always have moved the points.
        return None
    score = strategy.score([each.score for each in given], threshold=0) or 0.0
    nearest = min(given, key=lambda each: abs(each.score - score))
    missed = sorted({item for each in given for item in each.missed})
    return replace(nearest, score=score, judge=judge, missed=missed)


def _answers_in(vote: Result) -> ChecklistAnswers:
    answers, judged = {}, {}
    for item in vote.items:
        if item.covered is None:
            judged[item.id] = DimensionScore(score=item.points / item.out_of, reason=item.reason, judge=vote.judge)
        else:
            answers[item.id] = ItemAnswer(covered=item.covered, quote=item.quote, reason=item.reason)
    return ChecklistAnswers(judge=vote.judge, answers=answers, judged=judged, error=vote.error)
