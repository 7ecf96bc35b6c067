"""What a judge is asked about a conversation, and how its reply is read."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.core.calls import Choice
from evenhand.core.outcomes import Answered, Planned, all_answered
from evenhand.core.prompts import tagged
from evenhand.core.text import shorten
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem, JudgedDimension
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.items import (
    ANSWER,
    ANSWER_FIELDS,
    NO_AWARDS,
    ChecklistAnswers,
    ChecklistTask,
    by_chance,
    chance_of_yes,
    keyed,
    keys_for,
    one_each,
    wording,
)
from evenhand.judging.metrics.replies import TEXT, number_in, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.rubric import Rubric
from evenhand.llm.gateway import Model, together
from evenhand.store.conversation_record import DimensionScore, Fact, Turn
from evenhand.store.conversations import MOST_CONTEXT

TURN = f"""\
For each item, say whether the message itself does it. The previous messages only help you to understand this one, as \
when it answers a question that they ask: nothing in them counts. {NO_AWARDS}
Reply with one JSON object that has exactly one key for each item, whose value is \
{{{ANSWER.format(source="the message")}}}."""

TAKES_BACK = 'Takes back or contradicts what they said in turn {turn}, "{quote}", which counted as: {description}'

DIMENSION = """\
Score how "{role}" did in the conversation against the criteria, from 0 (not at all) to {most} (fully). Which items \
were covered is settled and scored apart: take it as given. If "{role}" clearly did an item that is marked as not \
covered, list its key under "missed" for a person to review. {no_awards}
Reply with one JSON object: {{"reason": "<a short justification>", "score": <0 to {most}>, "missed": [<keys>]}}."""

WHOLE = """\
Grade "{role}" in the conversation. What anyone else says earns nothing. {no_awards}
Reply with one JSON object. Under "items" it has exactly one key for each item, whose value is {{"turn": <the first \
turn in which "{role}" does it, or 0>, {answer}, "taken_back": <a later turn in which they take it back or contradict \
it, or 0>}}. Under "judged" it has exactly one key for each of the criteria, whose value is {{"reason": "<a short \
justification>", "score": <a number on its scale>}}."""

# There is no previous turn here: with one, flan-t5-base measured slightly worse.
LOCAL_ITEM = """\
Setting: {context}
Message: "{text}"
Note: {guidance}
Can we conclude that the writer of the message {does}? Answer yes or no."""
LOCAL_DIMENSION = """\
Setting: {context}
Text: {text}
Covered: {covered}
Criteria: {criteria}
Does the {role} meet the criteria? Answer yes or no."""
LOCAL_YES = {"google/flan-t5-large": 0.8}
"""The probability that makes a hit, chosen on conversations that the benchmark leaves out. Other models get 0.5."""

EXCHANGES = 3
CONTEXT_CHARACTERS = 20_000


@dataclass(frozen=True)
class Retraction(ChecklistItem):
    """Asks whether a message takes back the words that earned an item."""

    @classmethod
    def of(cls, id: str, item: ChecklistItem, fact: Fact) -> "Retraction":
        return cls(id, TAKES_BACK.format(turn=fact.turn, quote=shorten(fact.quote, 200), description=item.description))


def context_for(earlier: Sequence[Turn], role: str) -> list[Turn]:
    """The last few exchanges, because "Yes" may answer a question that came before "Take your time"."""
    shown: list[Turn] = []
    exchanges = characters = 0
    for turn in reversed(earlier[-MOST_CONTEXT:]):
        exchanges += turn.role == role and bool(shown) and shown[-1].role != role
        if exchanges == EXCHANGES or characters > CONTEXT_CHARACTERS:
            break
        shown.append(turn)
        characters += len(turn.text)
    return shown[::-1]


@dataclass(frozen=True)
class ConversationTask(ChecklistTask):
    turns: Sequence[Turn]
    role: str
    covered: Collection[str] = field(default=(), kw_only=True)

    @property
    def quotable(self) -> Mapping[int | None, str]:
        return {turn.turn: turn.text for turn in self.turns if turn.role == self.role}

    @property
    def cited(self) -> tuple[str, int | None]:
        """The quote and the turn of a local model's yes."""
        return "", None

    def item_choice(self, item: ChecklistItem) -> Choice:
        does = item.description[0].lower() + item.description[1:].rstrip(".?")
        if isinstance(item, Retraction):
            does = "takes back something that they said before"
        elif not re.match(r"\w+(s|ed) ", does):  # A bare topic, such as "budget".
            does = f"brings up {does}"
        text = " ".join(self.quotable.values()).replace('"', "'")
        return yes_no(LOCAL_ITEM, "topic", context=self.context, text=text, guidance=item.guidance, does=does)

    def dimension_choice(self, judged: JudgedDimension) -> Choice:
        text = " ".join(f"{turn.role}: {turn.text.replace(':', ' -')}" for turn in self.turns if turn.text)
        fields = {"context": self.context, "covered": "; ".join(self.covered), "criteria": judged.rubric}
        return yes_no(LOCAL_DIMENSION, "grade", text=text, role=self.role, **fields)

    async def by_probability(self, model: Model, owner: str | None) -> ChecklistAnswers | Planned:
        items = self.items if any(text.strip() for text in self.quotable.values()) else ()
        choices = [*map(self.item_choice, items), *map(self.dimension_choice, self.judged.values())]
        chances = all_answered(await together(model.chance(choice, "checklist", owner) for choice in choices))
        judge = model.providers["topic"]
        if not isinstance(chances, Answered):
            return chances if isinstance(chances, Planned) else ChecklistAnswers(judge.name, error=chances.reason)
        enough, yes = LOCAL_YES.get(judge.model, 0.5), dict(zip(items, chances.value, strict=False))
        answers = {item.id: by_chance(yes.get(item, 0.0), enough, *self.cited) for item in self.items}
        judged = {
            name: DimensionScore(chance, chance_of_yes(chance), model.providers["grade"].name)
            for name, chance in zip(self.judged, chances.value[len(items) :], strict=True)
        }
        return ChecklistAnswers(judge.name, answers, judged)


class TurnTask(ConversationTask):
    """The last of the turns is the message, and any before it are context."""

    @property
    def quotable(self) -> Mapping[int | None, str]:
        return {self.turns[-1].turn: self.turns[-1].text}

    @property
    def cited(self) -> tuple[str, int | None]:
        return self.turns[-1].text, self.turns[-1].turn

    def prompt(self) -> tuple[str, Sequence[str]]:
        *before, turn = self.turns
        return TURN, [
            *(tagged("previous", f"{each.role}: {each.text}") for each in before),
            tagged("message", turn.text),
        ]


@dataclass(frozen=True)
class DimensionTask(ConversationTask):
    """One judged dimension, given the coverage that is on record."""

    checklist: Checklist = field(kw_only=True)

    def prompt(self) -> tuple[str, Sequence[str]]:
        [judged] = self.judged.values()
        marked = "\n".join(
            f"{key} ({'covered' if item.id in self.covered else 'not covered'}): {wording(item)}"
            for key, item in keyed(self.checklist.items).items()
        )
        instructions = DIMENSION.format(role=self.role, most=judged.max, no_awards=NO_AWARDS)
        return instructions, [tagged("criteria", judged.rubric), tagged("items", marked), _transcript(self.turns)]

    def schema(self) -> dict[str, Any]:
        [judged] = self.judged.values()
        return object_schema(**_scale(judged), missed={"type": "array", "items": TEXT})

    def read(self, reply: str, judge: str) -> ChecklistAnswers:
        [(name, judged)] = self.judged.items()
        verdict = verdict_in(reply, "score")
        flagged = verdict["missed"] if isinstance(verdict.get("missed"), list) else []
        items = keyed(self.checklist.items)
        missed = [item.id for key, item in items.items() if key in flagged and item.id not in self.covered]
        return ChecklistAnswers(judge, judged={name: _judgment(verdict, judged, judge, missed)})


class WholeTask(ConversationTask):
    """Items and dimensions together, from the whole transcript."""

    items_a_call = 13  # Each answer has more fields.

    def prompt(self) -> tuple[str, Sequence[str]]:
        criteria = "\n".join(f"{key} (0 to {each.max}): {each.rubric}" for key, (_, each) in self._dimensions().items())
        instructions = WHOLE.format(role=self.role, no_awards=NO_AWARDS, answer=ANSWER.format(source="that turn"))
        return instructions, [tagged("criteria", criteria), _transcript(self.turns)]

    def schema(self) -> dict[str, Any]:
        turn = {"type": "integer"}
        parts = {
            "items": dict.fromkeys(keyed(self.items), object_schema(turn=turn, **ANSWER_FIELDS, taken_back=turn)),
            "judged": {key: object_schema(**_scale(each)) for key, (_, each) in self._dimensions().items()},
        }
        return object_schema(**{name: object_schema(**part) for name, part in parts.items() if part})

    def read(self, reply: str, judge: str) -> ChecklistAnswers:
        verdict, dimensions = verdict_in(reply, None), self._dimensions()
        scores = one_each(verdict.get("judged", {}), dimensions) if dimensions else {}
        judged = {name: _judgment(scores[key], each, judge) for key, (name, each) in dimensions.items()}
        return replace(self.answers_in(verdict.get("items", {}), judge), judged=judged)

    def _dimensions(self) -> dict[str, tuple[str, JudgedDimension]]:
        return dict(zip(keys_for(list(self.judged)), self.judged.items(), strict=True))


def _transcript(turns: Sequence[Turn]) -> str:
    """The speaker stands outside the tags, so a message cannot pass its words off as another's."""
    return "\n".join(f"Turn {turn.turn}, {turn.role}:\n{tagged('message', turn.text)}" for turn in turns if turn.text)


def _scale(judged: JudgedDimension) -> Any:
    return Rubric(judged.rubric, (0, judged.max)).schema["properties"]


def _judgment(
    verdict: Mapping[str, Any], judged: JudgedDimension, judge: str, missed: Sequence[str] = ()
) -> DimensionScore:
    return DimensionScore(
        number_in(verdict.get("score"), 0, judged.max) / judged.max, reason_in(verdict), judge, missed
    )
