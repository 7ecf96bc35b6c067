"""Putting a conversation's tasks to a judge, which may be one model or a panel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.images import Image
from evenhand.core.outcomes import Planned, Unscored
from evenhand.jobs.grade.assessment import Assessment
from evenhand.jobs.grade.history import cache_owner
from evenhand.jobs.grade.images import GradedMessages
from evenhand.jobs.grade.questions import TurnTask
from evenhand.judging.checklists.checklist import MAX_ITEMS, Checklist, ChecklistItem, as_item
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.checklists import voted
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.panel import Panel
from evenhand.judging.judges.questions import Question
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.strategies import Strategy
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.items import ChecklistAnswers, ChecklistTask
from evenhand.store.conversation_record import ConversationRecord, Turn, numbered_turns


@dataclass(frozen=True)
class TaskQuestion(Question[ChecklistAnswers]):
    """A checklist task in the form that any judge can decide."""

    task: ChecklistTask
    owner: str | None
    """The record whose deletion also deletes the cached replies."""
    images: Sequence[Image] = ()
    """The images that the task's turns may mark."""
    metric = ChecklistMetric()

    async def ask(self, voice: ModelJudge, sample: int) -> ChecklistAnswers | Planned:
        """Put the task to one model."""
        return await self.task.ask(voice.model.seeing(self.images), sample, self.owner)

    def combine(self, strategy: Strategy, seats: Sequence[ChecklistAnswers | None], judge: str) -> ChecklistAnswers:
        """Return a panel's vote on each item and dimension. A member that gave no answers abstains."""
        votes = [vote or ChecklistAnswers(judge) for vote in seats]
        return voted(strategy, votes, [item.id for item in self.task.items], self.task.judged, judge)


def checklist_judge(given: JudgeLike | None) -> Judge:
    """Return the judge that is named, or raise before any call if it cannot answer a checklist."""
    judge = resolve_judge(given)
    for part in judge.parts():
        is_voting_panel = isinstance(part, Panel) and part.strategy.name != "borda_count"
        if not (isinstance(part, ModelJudge) or is_voting_panel):
            raise InputError(f"A conversation needs a model, or a panel that votes. {part.name} is neither.")
    judge.check(TaskQuestion.metric)
    return judge


async def covered_in(
    graded: GradedMessages, checklist: Checklist, judge: Judge, id: str
) -> set[str] | Unscored | Planned:
    """Return the ids of the items that grading would find, from the very same requests, but record nothing."""
    assessment = Assessment(ConversationRecord(id, turns=numbered_turns(graded.messages, 1)), checklist)
    failure: Unscored | Planned | None = None
    for query in assessment.coverage_queries():
        reply = await judge.decide(TaskQuestion(query.task, cache_owner(id), graded.images))
        if isinstance(reply, Planned):
            failure = reply
            continue
        assessment.record.add_answers(assessment.to_scope_answers(query, reply))
        if reply.error and not failure:
            failure = Unscored(reply.error)
    if failure and assessment.unknown_scopes():
        return failure
    return set(assessment.covered_items(assessment.current_facts()))


@check_arguments
async def classify_topics_mentioned(
    message: object, topics: Iterable[Any], judge: JudgeLike | None = None, *, previous: str | None = None
) -> list[str]:
    """Return the topics that one message covers. Nothing is recorded.

    Args:
        message: The message's text, or a dictionary with its `role` and `content`.
        topics: Texts, or checklist items. A text is returned as it was given, and an item as its id.
        judge: A judge or its name. By default it is the setting `judge_model`.
        previous: The message before this one. It helps the judge to understand this one, and earns nothing itself.

    Raises:
        JudgeError: The judge did not answer for every topic.
    """
    items = _items_by_name(topics)
    if not isinstance(message, dict):
        message = {"role": "user", "content": message}
    [(_, text)], images = GradedMessages.of_one(message, ())
    if not items or not text.strip():
        return []
    turns = [Turn(1, "user", text)]
    if previous:
        turns.insert(0, Turn(0, "other", previous))
    task = TurnTask(turns, "user", items=list(items.values()))
    reply = await checklist_judge(judge).decide(TaskQuestion(task, owner=None, images=images))
    if isinstance(reply, Planned):
        return []
    if reply.error:
        raise JudgeError(reply.error)
    return [name for name, item in items.items() if reply.answers[item.id].covered]


def _items_by_name(topics: Iterable[Any]) -> dict[str, ChecklistItem]:
    """Return each topic as an item, under the name that the caller knows it by."""
    items = {}
    for position, topic in enumerate(topics, 1):
        if isinstance(topic, str):
            name, item = topic, ChecklistItem(topic)
        else:
            item = as_item(topic, position)
            name = item.id
        items[name] = replace(item, description=item.description or item.id)
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} topics, over the limit of {MAX_ITEMS}.")
    return items
