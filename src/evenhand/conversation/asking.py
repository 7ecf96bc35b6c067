"""A task as a question for any judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.checklists.checklist import MAX_ITEMS, Checklist, Item, as_item
from evenhand.conversation.history import owner_of
from evenhand.conversation.questions import TurnTask
from evenhand.conversation.standing import Standing
from evenhand.core.arguments import checked
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.messages import read_message
from evenhand.core.outcomes import Planned, Unscored
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.checklists import voted
from evenhand.judges.model import ModelJudge
from evenhand.judges.names import resolve_judge
from evenhand.judges.panel import Panel
from evenhand.judges.questions import Question
from evenhand.judges.strategies import Strategy
from evenhand.metrics.checklist import ChecklistMetric
from evenhand.metrics.items import Findings, Task
from evenhand.store.conversation_record import Record, Turn


@dataclass(frozen=True)
class TaskQuestion(Question[Findings]):
    task: Task
    owner: str | None
    metric = ChecklistMetric()

    async def ask(self, voice: ModelJudge, sample: int) -> Findings | Planned:
        return await self.task.ask(voice.model, sample, self.owner)

    def combine(self, strategy: Strategy, seats: Sequence[Findings | None], judge: str) -> Findings:
        votes = [vote or Findings(judge) for vote in seats]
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
    standing = Standing(Record(id, turns=[Turn(number, *each) for number, each in enumerate(messages, 1)]), checklist)
    failure: Unscored | Planned | None = None
    for query in standing.coverage_queries():
        found = await judge.decide(TaskQuestion(query.task, owner_of(id)))
        if isinstance(found, Planned):
            failure = found
        else:
            standing.record.take(standing.answers(query, found))
            failure = failure or (Unscored(found.error) if found.error else None)
    return failure if failure and standing.unknown() else set(standing.covered(standing.facts()))


@checked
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


def _as_items(topics: Iterable[Any]) -> dict[str, Item]:
    items = {}
    for place, topic in enumerate(topics, 1):
        item = Item(topic) if isinstance(topic, str) else as_item(topic, place)
        items[topic if isinstance(topic, str) else item.id] = replace(item, description=item.description or item.id)
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} topics, over the limit of {MAX_ITEMS}.")
    return items
