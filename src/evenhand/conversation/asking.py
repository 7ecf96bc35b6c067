"""A task as a question for any judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.conversation.checklist import MAX_ITEMS, Item, as_item
from evenhand.conversation.questions import Findings, Task, TurnTask
from evenhand.core.arguments import checked
from evenhand.core.calls import Choice, Request
from evenhand.core.cases import Case
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.messages import read_message
from evenhand.core.outcomes import Answered, Outcome, Planned, Unscored, all_answered, reaches
from evenhand.gateway import Model, together
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.model import ModelJudge
from evenhand.judges.names import resolve_judge
from evenhand.judges.panel import Panel
from evenhand.judges.questions import Question
from evenhand.judges.strategies import Strategy
from evenhand.metrics.base import Metric
from evenhand.store.conversations import DimensionScore, Turn

LOCAL_YES = {"google/flan-t5-large": 0.8}
"""The probability that makes a hit, chosen on conversations that the benchmark leaves out. Other models get 0.5."""
PANEL_YES = 0.500001
"""An even split is no evidence."""
TOKENS_AN_ITEM = 60


class _Items(Metric):
    """Stands for a checklist where a judge is checked or named."""

    name = version = "checklist"

    def choices(self, case: Case) -> list[Choice]:
        return [Choice((), (), "topic")]


@dataclass(frozen=True)
class TaskQuestion(Question[Findings | Unscored]):
    task: Task
    owner: str | None
    metric = _Items()

    async def ask(self, voice: ModelJudge, sample: int) -> Findings | Unscored | Planned:
        model = voice.model
        outcome = await (self._by_probability(model) if model.by_probability else self._by_prompt(model, sample))
        return outcome.value if isinstance(outcome, Answered) else outcome

    async def _by_prompt(self, model: Model, sample: int) -> Outcome[Findings]:
        task = self.task
        messages, schema = task.prompt()
        room = TOKENS_AN_ITEM * len(task.items)
        purpose = "checklist" if task.items else "judged dimension"
        request = Request(messages, purpose, schema, skill="topic", min_tokens=room, owner=self.owner)
        return await model.answer(request, lambda reply: task.read(reply, model.name), sample)

    async def _by_probability(self, model: Model) -> Outcome[Findings]:
        task, (text, hit) = self.task, self.task.evidence
        items = task.items if text.strip() else ()
        choices = [*map(task.item_choice, items), *map(task.dimension_choice, task.judged.values())]
        chances = all_answered(await together(model.chance(choice, "checklist", self.owner) for choice in choices))
        if not isinstance(chances, Answered):
            return chances
        enough = LOCAL_YES.get(model.providers["topic"].model, 0.5)
        hits = {item.id: hit for item, yes in zip(items, chances.value, strict=False) if yes > enough}
        judged = {
            name: DimensionScore(yes, f"The model's probability of yes is {yes:.2f}.", model.providers["grade"].name)
            for name, yes in zip(task.judged, chances.value[len(items) :], strict=True)
        }
        return Answered(Findings(model.providers["topic"].name, hits, judged))

    def combine(
        self, strategy: Strategy, seats: Sequence[Findings | Unscored | None], judge: str
    ) -> Findings | Unscored:
        votes = [each if isinstance(each, Findings) else None for each in seats]
        failure = next((each for each in seats if isinstance(each, Unscored)), None)
        hits, judged = {}, {}
        for item in self.task.items:
            share = strategy.score([float(item.id in vote.hits) if vote else None for vote in votes], PANEL_YES)
            if share is None:
                return failure or Unscored("The panel has no verdict.")
            if reaches(share, PANEL_YES):
                hits[item.id] = next(vote.hits[item.id] for vote in votes if vote and item.id in vote.hits)
        for name in self.task.judged:
            if failure:  # A missing score could always have moved the points.
                return failure
            given = [vote.judged[name] for vote in votes if vote]
            score = strategy.score([each.score for each in given], 0) or 0.0
            nearest = min(given, key=lambda each: abs(each.score - score))
            missed = sorted({item for each in given for item in each.missed})
            judged[name] = replace(nearest, score=score, judge=judge, missed=missed)
        return Findings(judge, hits, judged)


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
    outcome = await checklist_judge(judge).decide(TaskQuestion(TurnTask(turns, "user", list(items.values())), None))
    if isinstance(outcome, Unscored):
        raise JudgeError(outcome.reason)
    return [name for name, item in items.items() if isinstance(outcome, Findings) and item.id in outcome.hits]


def _as_items(topics: Iterable[Any]) -> dict[str, Item]:
    items = {}
    for place, topic in enumerate(topics, 1):
        item = Item(topic) if isinstance(topic, str) else as_item(topic, place)
        items[topic if isinstance(topic, str) else item.id] = replace(item, description=item.description or item.id)
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} topics, over the limit of {MAX_ITEMS}.")
    return items
