"""Putting a task to a hosted model, a local model or a panel."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evenhand.conversation.checklist import MAX_ITEMS, Item, as_item
from evenhand.conversation.messages import read_message
from evenhand.conversation.questions import Findings, Task, TurnTask
from evenhand.core.calls import Request
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Unscored, reaches
from evenhand.gateway import admit, current_run, together
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.local import LocalJudge
from evenhand.judges.model import ModelJudge
from evenhand.judges.names import resolve_judge
from evenhand.judges.panel import ConsensusJudge
from evenhand.store.conversations import Judgment, Turn

LOCAL_YES = {"google/flan-t5-large": 0.8}
"""The probability that makes a hit, chosen on conversations that the benchmark leaves out. Other models get 0.5."""
PANEL_YES = 0.500001
"""An even split is no evidence."""
TOKENS_AN_ITEM = 60


async def ask(judge: Judge, task: Task, owner: str | None, sample: int = 0) -> Findings | Unscored:
    check_judge(judge)
    if isinstance(judge, ConsensusJudge):
        return await _ask_panel(judge, task, owner, sample)
    if isinstance(judge, LocalJudge):
        return await _ask_local(judge, task, owner)
    assert isinstance(judge, ModelJudge)
    messages, schema = task.prompt()
    cap = max(judge.max_output_tokens or current_run().settings.max_output_tokens, TOKENS_AN_ITEM * len(task.items))
    purpose = "checklist" if task.items else "judged dimension"
    request = Request(messages, purpose, schema, skill="topic", max_tokens=cap, sample=sample, owner=owner)
    outcome = await judge.ask(request, lambda reply: task.read(reply.text, judge.name))
    return outcome if isinstance(outcome, Unscored) else outcome.value


def check_judge(judge: Judge) -> None:
    if isinstance(judge, ConsensusJudge) and judge.strategy.name != "borda_count":
        for member in judge.members:
            check_judge(member)
    elif isinstance(judge, ModelJudge):
        admit(judge.provider("topic"))
    else:
        raise InputError(f"A conversation needs a model, or a panel that votes. {judge.name} is neither.")


async def _ask_local(judge: LocalJudge, task: Task, owner: str | None) -> Findings | Unscored:
    text, hit = task.evidence
    items = task.items if text.strip() else ()
    questions = [*map(task.item_question, items), *map(task.dimension_question, task.judged.values())]
    chances = []
    for outcome in await together(judge.chance(question, "checklist", owner) for question in questions):
        if isinstance(outcome, Unscored):
            return outcome
        chances.append(outcome.value)
    enough = LOCAL_YES.get(judge.provider("topic").model, 0.5)
    hits = {item.id: hit for item, yes in zip(items, chances, strict=False) if yes > enough}
    judged = {
        name: Judgment(yes, f"The model's probability of yes is {yes:.2f}.", judge.provider("grade").name)
        for name, yes in zip(task.judged, chances[len(items) :], strict=True)
    }
    return Findings(judge.provider("topic").name, hits, judged)


async def _ask_panel(panel: ConsensusJudge, task: Task, owner: str | None, sample: int) -> Findings | Unscored:
    names = [member.name for member in panel.members]
    outcomes = await together(
        ask(member, task, owner, sample + names[:seat].count(member.name))  # A judge in two seats is asked twice.
        for seat, member in enumerate(panel.members)
    )
    votes = [each if isinstance(each, Findings) else None for each in outcomes]
    failure = next((each for each in outcomes if isinstance(each, Unscored)), None)
    hits, judged = {}, {}
    for item in task.items:
        share = panel.strategy.score([float(item.id in vote.hits) if vote else None for vote in votes], PANEL_YES)
        if share is None:
            return failure or Unscored("The panel has no verdict.")
        if reaches(share, PANEL_YES):
            hits[item.id] = next(vote.hits[item.id] for vote in votes if vote and item.id in vote.hits)
    for name in task.judged:
        if failure:  # A missing score could always have moved the points.
            return failure
        given = [vote.judged[name] for vote in votes if vote]
        score = panel.strategy.score([each.score for each in given], 0) or 0.0
        nearest = min(given, key=lambda each: abs(each.score - score))
        missed = sorted({item for each in given for item in each.missed})
        judged[name] = replace(nearest, score=score, judge=panel.name, missed=missed)
    return Findings(panel.name, hits, judged)


async def classify_topics_mentioned(
    message: object, topics: Iterable[object], judge: JudgeLike | None = None, *, previous: str | None = None
) -> list[str]:
    """The strings, or the ids of the items, that a message covers. Nothing is recorded."""
    items = _as_items(topics)
    _, text = read_message(message if isinstance(message, dict) else {"role": "user", "content": message}, ())
    if not items or not text.strip():
        return []
    turns = [*([Turn(0, "other", previous)] if previous else []), Turn(1, "user", text)]
    outcome = await ask(resolve_judge(judge), TurnTask(turns, "user", list(items.values())), None)
    if isinstance(outcome, Findings):
        return [name for name, item in items.items() if item.id in outcome.hits]
    if current_run().dry_run:
        return []
    raise JudgeError(outcome.reason)


def _as_items(topics: Iterable[Any]) -> dict[str, Item]:
    if isinstance(topics, str):
        raise InputError("`topics` must be a list of topics, not one text.")
    items = {}
    for place, topic in enumerate(topics, 1):
        item = Item(topic) if isinstance(topic, str) else as_item(topic, place)
        items[topic if isinstance(topic, str) else item.id] = replace(item, description=item.description or item.id)
    if len(items) > MAX_ITEMS:
        raise InputError(f"There are {len(items):,} topics, over the limit of {MAX_ITEMS}.")
    return items
