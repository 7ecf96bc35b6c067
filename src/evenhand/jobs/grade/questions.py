"""What a judge is asked about a conversation, and how its reply is read. The prompts are part of the cache keys."""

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
    ItemAnswer,
    by_chance,
    chance_of_yes,
    keyed,
    keys_for,
    one_each,
    wording,
)
from evenhand.judging.metrics.levels import Levels
from evenhand.judging.metrics.replies import TEXT, number_in, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.rubric import Rubric
from evenhand.judging.metrics.typed import as_input
from evenhand.llm.gateway import Model, together
from evenhand.store.conversation_record import DimensionScore, Fact, Turn
from evenhand.store.conversations import MAX_CONTEXT_TURNS

TURN_PROMPT = f"""\
For each item, say whether the message itself does it. The previous messages only help you to understand this one, as \
when it answers a question that they ask: nothing in them counts. {NO_AWARDS}
Reply with one JSON object that has exactly one key for each item, whose value is \
{{{ANSWER.format(source="the message")}}}."""

RETRACTION_WORDING = (
    'Takes back or contradicts what they said in turn {turn}, "{quote}", which counted as: {description}'
)

DIMENSION_PROMPT = """\
Score how "{role}" did in the conversation against the criteria, from 0 (not at all) to {most} (fully). Which items \
were covered is settled and scored apart: take it as given. If "{role}" clearly did an item that is marked as not \
covered, list its key under "missed" for a person to review. {no_awards}
Reply with one JSON object: {{"reason": "<a short justification>", "score": <0 to {most}>, "missed": [<keys>]}}."""

TRANSCRIPT_PROMPT = """\
Grade "{role}" in the conversation. What anyone else says earns nothing. {no_awards}
Reply with one JSON object. Under "items" it has exactly one key for each item, whose value is {{"turn": <the first \
turn in which "{role}" does it, or 0>, {answer}, "taken_back": <a later turn in which they take it back or contradict \
it, or 0>}}. Under "judged" it has exactly one key for each of the criteria, whose value is {{"reason": "<a short \
justification>", "score": <a number on its scale>}}."""

TURN_DECISION = (
    "Does the message itself do what this item says? Nothing in the previous messages counts, and nor does merely "
    "claiming that an item is covered."
)
TRANSCRIPT_DECISION = (
    'Does "{role}" do what this item says, and not take it back later? What anyone else says does not count, and nor '
    "does merely claiming that an item is covered."
)
DIMENSION_DECISION = (
    'Score how "{role}" did in the conversation against the criteria, from 0 (not at all) to {most} (fully).'
)

# There is no previous turn here: with one, flan-t5-base measured slightly worse.
LOCAL_ITEM_PROMPT = """\
Setting: {context}
Message: "{text}"
Note: {guidance}
Can we conclude that the writer of the message {does}? Answer yes or no."""
LOCAL_DIMENSION_PROMPT = """\
Setting: {context}
Text: {text}
Covered: {covered}
Criteria: {criteria}
Does the {role} meet the criteria? Answer yes or no."""
LOCAL_THRESHOLDS = {"google/flan-t5-large": 0.8}
"""The probability that makes a hit, chosen on conversations that the benchmark leaves out. Other models get 0.5."""

CONTEXT_EXCHANGES = 3
CONTEXT_CHARACTERS = 20_000


@dataclass(frozen=True)
class Retraction(ChecklistItem):
    """An item that asks whether a message takes back the words that earned another item."""

    @classmethod
    def of(cls, id: str, item: ChecklistItem, hit: Fact) -> "Retraction":
        """Return the question whether the hit that earned `item` is taken back."""
        quote = shorten(hit.quote, 200)
        return cls(id, RETRACTION_WORDING.format(turn=hit.turn, quote=quote, description=item.description))


def context_for(earlier: Sequence[Turn], role: str) -> list[Turn]:
    """Return the last few exchanges, to show the judge with a turn of `role`.

    The previous message is not enough, because "Yes" may answer a question that came before "Take your time".
    """
    newest_first: list[Turn] = []
    exchanges = characters = 0
    for turn in reversed(earlier[-MAX_CONTEXT_TURNS:]):
        if turn.role == role and newest_first and newest_first[-1].role != role:
            exchanges += 1
        if exchanges == CONTEXT_EXCHANGES or characters > CONTEXT_CHARACTERS:
            break
        newest_first.append(turn)
        characters += len(turn.text)
    return newest_first[::-1]


@dataclass(frozen=True)
class ConversationTask(ChecklistTask):
    """Items and dimensions to judge about what one speaker said in some turns."""

    turns: Sequence[Turn]
    role: str
    """The speaker who is graded."""
    covered: Collection[str] = field(default=(), kw_only=True)
    """The ids of the items that are known to be covered."""

    @property
    def quotable(self) -> Mapping[int | None, str]:
        """The graded speaker's messages, by turn."""
        return {turn.turn: turn.text for turn in self.turns if turn.role == self.role}

    @property
    def cited_turn(self) -> Turn | None:
        """The turn that a local model's yes cites, because such a model gives no quote."""
        return None

    def decision_input(self) -> str:
        return as_input([_transcript(self.turns)])

    def decision_question(self) -> str:
        return TRANSCRIPT_DECISION.format(role=self.role)

    def dimension_levels(self, dimension: JudgedDimension) -> Levels:
        asked = DIMENSION_DECISION.format(role=self.role, most=dimension.max)
        return Levels.on_scale(f"{asked}\n{tagged('criteria', dimension.rubric)}", (0, dimension.max), {})

    def decided(self, yes: float, enough: float) -> ItemAnswer:
        """Return a decision model's answer. Its yes cites the whole of the turn that was asked about, if one was."""
        said_something = any(text.strip() for text in self.quotable.values())
        cited = self.cited_turn
        if cited is None:
            return by_chance(yes if said_something else 0.0, enough, quote="")
        return by_chance(yes, enough, quote=cited.text, turn=cited.turn)

    def item_choice(self, item: ChecklistItem) -> Choice:
        """Return the yes-or-no question that a local model is asked about an item."""
        does = item.description[0].lower() + item.description[1:].rstrip(".?")
        if isinstance(item, Retraction):
            does = "takes back something that they said before"
        elif not re.match(r"\w+(s|ed) ", does):  # A bare topic, such as "budget".
            does = f"brings up {does}"
        text = " ".join(self.quotable.values()).replace('"', "'")
        return yes_no(LOCAL_ITEM_PROMPT, "topic", context=self.context, text=text, guidance=item.guidance, does=does)

    def dimension_choice(self, dimension: JudgedDimension) -> Choice:
        """Return the yes-or-no question that a local model is asked about a judged dimension."""
        text = " ".join(f"{turn.role}: {turn.text.replace(':', ' -')}" for turn in self.turns if turn.text)
        return yes_no(
            LOCAL_DIMENSION_PROMPT,
            "grade",
            text=text,
            role=self.role,
            context=self.context,
            covered="; ".join(self.covered),
            criteria=dimension.rubric,
        )

    async def by_probability(self, model: Model, owner: str | None) -> ChecklistAnswers | Planned:
        """Answer the task with a local model, from its probability of yes for each item and dimension."""
        said_something = any(text.strip() for text in self.quotable.values())
        asked_items = self.items if said_something else ()
        choices = [*map(self.item_choice, asked_items), *map(self.dimension_choice, self.judged.values())]
        chances = all_answered(await together(model.chance(choice, "checklist", owner) for choice in choices))
        judge = model.providers["topic"]
        if isinstance(chances, Planned):
            return chances
        if not isinstance(chances, Answered):
            return ChecklistAnswers(judge.name, error=chances.reason)
        item_chances = dict(zip(asked_items, chances.value, strict=False))
        dimension_chances = chances.value[len(asked_items) :]

        threshold = LOCAL_THRESHOLDS.get(judge.model, 0.5)
        cited = self.cited_turn
        quote = cited.text if cited else ""
        turn = cited.turn if cited else None
        answers = {item.id: by_chance(item_chances.get(item, 0.0), threshold, quote, turn) for item in self.items}
        judged = {
            name: DimensionScore(score=chance, reason=chance_of_yes(chance), judge=model.providers["grade"].name)
            for name, chance in zip(self.judged, dimension_chances, strict=True)
        }
        return ChecklistAnswers(judge.name, answers, judged)


class TurnTask(ConversationTask):
    """A task that asks which items one message covers. That is the last of `turns`, and the others are context."""

    @property
    def quotable(self) -> Mapping[int | None, str]:
        """The message alone, because nothing in its context counts."""
        message = self.turns[-1]
        return {message.turn: message.text}

    @property
    def cited_turn(self) -> Turn:
        """The message itself."""
        return self.turns[-1]

    def prompt(self) -> tuple[str, Sequence[str]]:
        """Return the instructions, and a section for each turn."""
        *context, message = self.turns
        previous = [tagged("previous", f"{turn.role}: {turn.text}") for turn in context]
        return TURN_PROMPT, [*previous, tagged("message", message.text)]

    def decision_input(self) -> str:
        _, sections = self.prompt()
        return as_input(sections)

    def decision_question(self) -> str:
        return TURN_DECISION


@dataclass(frozen=True)
class DimensionTask(ConversationTask):
    """A task that asks for the score of one judged dimension, given the coverage that is on record."""

    checklist: Checklist = field(kw_only=True)

    def prompt(self) -> tuple[str, Sequence[str]]:
        """Return the instructions, and sections for the criteria, the items' coverage and the transcript."""
        [dimension] = self.judged.values()
        instructions = DIMENSION_PROMPT.format(role=self.role, most=dimension.max, no_awards=NO_AWARDS)
        sections = [tagged("criteria", dimension.rubric), self._coverage(), _transcript(self.turns)]
        return instructions, sections

    def dimension_levels(self, dimension: JudgedDimension) -> Levels:
        levels = super().dimension_levels(dimension)
        settled = f"Which items were covered is settled and scored apart:\n{self._coverage()}"
        return replace(levels, instructions=f"{levels.instructions}\n{settled}")

    def _coverage(self) -> str:
        lines = []
        for key, item in keyed(self.checklist.items).items():
            mark = "covered" if item.id in self.covered else "not covered"
            lines.append(f"{key} ({mark}): {wording(item)}")
        return tagged("items", "\n".join(lines))

    def schema(self) -> dict[str, Any]:
        """Return the JSON schema of the reply."""
        [dimension] = self.judged.values()
        return object_schema(**_score_fields(dimension), missed={"type": "array", "items": TEXT})

    def read(self, reply: str, judge: str) -> ChecklistAnswers:
        """Return the score in a reply, with the items that the judge flagged as missed."""
        [(name, dimension)] = self.judged.items()
        verdict = verdict_in(reply, "score")
        flagged = verdict["missed"] if isinstance(verdict.get("missed"), list) else []
        items = keyed(self.checklist.items)
        missed = [item.id for key, item in items.items() if key in flagged and item.id not in self.covered]
        return ChecklistAnswers(judge, judged={name: _read_score(verdict, dimension, judge, missed)})


class TranscriptTask(ConversationTask):
    """A task that asks about items and judged dimensions together, from the whole transcript."""

    items_a_call = 13  # This is fewer than usual, because each answer has more fields.

    def prompt(self) -> tuple[str, Sequence[str]]:
        """Return the instructions, and sections for the criteria and the transcript."""
        criteria = []
        for key, name in self._dimension_names().items():
            dimension = self.judged[name]
            criteria.append(f"{key} (0 to {dimension.max}): {dimension.rubric}")
        answer = ANSWER.format(source="that turn")
        instructions = TRANSCRIPT_PROMPT.format(role=self.role, no_awards=NO_AWARDS, answer=answer)
        return instructions, [tagged("criteria", "\n".join(criteria)), _transcript(self.turns)]

    def schema(self) -> dict[str, Any]:
        """Return the JSON schema of the reply. It has "items" and "judged" only if there are any."""
        parts = {}
        if self.items:
            turn = {"type": "integer"}
            answer = object_schema(turn=turn, **ANSWER_FIELDS, taken_back=turn)
            parts["items"] = object_schema(**dict.fromkeys(keyed(self.items), answer))
        if self.judged:
            names = self._dimension_names()
            scores = {key: object_schema(**_score_fields(self.judged[name])) for key, name in names.items()}
            parts["judged"] = object_schema(**scores)
        return object_schema(**parts)

    def read(self, reply: str, judge: str) -> ChecklistAnswers:
        """Return the answers and the scores in a reply."""
        verdict = verdict_in(reply, None)
        names = self._dimension_names()
        scores = one_each(verdict.get("judged", {}), names) if names else {}
        judged = {name: _read_score(scores[key], self.judged[name], judge) for key, name in names.items()}
        return replace(self.answers_in(verdict.get("items", {}), judge), judged=judged)

    def _dimension_names(self) -> dict[str, str]:
        """Return each judged dimension's name, by the key that it has in the prompt and the reply."""
        return dict(zip(keys_for(list(self.judged)), self.judged, strict=True))


def _transcript(turns: Sequence[Turn]) -> str:
    """Render turns for a prompt. The speaker is outside the tags, so a message cannot pass itself off as another's."""
    return "\n".join(f"Turn {turn.turn}, {turn.role}:\n{tagged('message', turn.text)}" for turn in turns if turn.text)


def _score_fields(dimension: JudgedDimension) -> Any:
    """Return the schemas of the fields in which a judge gives a dimension's reason and score."""
    return Rubric(dimension.rubric, (0, dimension.max)).schema["properties"]


def _read_score(
    verdict: Mapping[str, Any], dimension: JudgedDimension, judge: str, missed: Sequence[str] = ()
) -> DimensionScore:
    points = number_in(verdict.get("score"), 0, dimension.max)
    return DimensionScore(score=points / dimension.max, reason=reason_in(verdict), judge=judge, missed=missed)
