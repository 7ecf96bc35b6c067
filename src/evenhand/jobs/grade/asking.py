"""A task as a question for any judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Planned, Unscored
from evenhand.data.chats.messages import read_message
from evenhand.jobs.grade.history import owner_of
from evenhand.jobs.grade.progress import Standing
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
from evenhand.store.conversation_record import ConversationRecord, Turn


@dataclass(frozen=True)
class TaskQuestion(Question[ChecklistAnswers]):
    task: ChecklistTask
    owner: str | None
    metric = ChecklistMetric()

    async def ask(self, voice: ModelJudge, sample: int) -> ChecklistAnswers | Planned:
        return await self.task.ask(voice.model, sample, self.owner)

    def combine(self, strategy: Strategy, seats: Sequence[ChecklistAnswers | None], judge: str) -> ChecklistAnswers:
        votes = [vote or ChecklistAnswers(judge) for vote in seats]
        return voted(strategy, votes, [item.id for item in self.task.items], self.task.judged, judge)


def checklist_judge(given: JudgeLike | None) -> Judge:
    """Raise now, before any call, if it could not answer."""
    judge = resolve_judge(given)
    for each in judge.parts():
        if not isinstance(each, ModelJudge | Panel) or (
            isinstance(each, Panel) and each.strategy.name == "borda_count"
        ):
            raise InputError(f"A conversation needs a model, or a panel that votes. {each.name} is neither.")
    judge.check(TaskQuestion.metric)
    return judge


async def covered_in(
    messages: Sequence[tuple[str, str]], checklist: Checklist, judge: Judge, id: str
) -> set[str] | Unscored | Planned:
    """The items that grading would find, from the very same requests, with nothing put on record."""
    standing = Standing(
        ConversationRecord(id, turns=[Turn(number, *each) for number, each in enumerate(messages, 1)]), checklist
    )
    failure: Unscored | Planned | None = None
    for query in standing.coverage_queries():
        found = await judge.decide(TaskQuestion(query.task, owner_of(id)))
        if isinstance(found, Planned):
            failure = found
        else:
            standing.record.take(standing.answers(query, found))
            failure = failure or (Unscored(found.error) if found.error else None)
    return failure if failure and standing.unknown() else set(standing.covered(standing.facts()))


@check_arguments
async def classify_topics_mentioned(
    message: object, topics: Iterable[Any], judge: JudgeLike | None = None, *, previous: str | None = None
) -> list[str]:
    """The strings, or the ids of the items, that a message covers. Nothing is recorded."""
    items = _as_items(topics)
    _, text = read_message(message if isinstance(message, dict) else {"role": "user", "content": message}, ())
    if not items or not text.strip():
        return []
    turns = [*([Turn(0, "other", previous)] if previous else []), Turn(1, "user", text)]
    found = await checklist_judge(judge).decide(TaskQuestion(TurnTask(turns, "user", items=[*items.values()]), None))
    if isinstance(found, Planned):
        return []
    if found.error:
        raise JudgeError(found.error)
    return [name for name, item in items.items() if found.answers[item.id].covered]


def _as_items(topics: Iterable[Any]) -> dict[str, ChecklistItem]:
    items = {}
    for place, topic in enumerate(topics, 1):
        item = ChecklistItem(topic) if isinstance(topic, str) else as_item(topic, place)
        items[topic if isinstance(topic, str) else item.id] = replace(item, description=item.description or item.id)
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} topics, over the limit of {MAX_ITEMS}.")
    return items
