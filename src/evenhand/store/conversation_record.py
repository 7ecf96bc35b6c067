"""The plain values that make up the record of one conversation. This module does no I/O.

Two words recur. A *question* is the key of a checklist item's wording, so a reworded item is a new question. A *scope*
names what a judge read: a turn's number as text, or the key of a whole transcript.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import Any, NamedTuple

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.secrets import could_stand_for
from evenhand.data.chats.messages import MAX_MESSAGES
from evenhand.data.chats.thinking import without_thinking


def now(timespec: str = "seconds") -> str:
    """Return the present time in UTC, in ISO 8601 format."""
    return datetime.now(UTC).isoformat(timespec=timespec)


class Turn(NamedTuple):
    """One message of a conversation, with its number. It is a tuple because stored keys hash it as a JSON list."""

    turn: int
    role: str
    text: str


class Miss(NamedTuple):
    """A judge's explanation of a no. It is stored as a JSON list."""

    turn: int | None
    quote: str
    """The words that came nearest, if any did."""
    reason: str


NO_REASON = Miss(turn=None, quote="", reason="")


@dataclass(frozen=True)
class Fact:
    """A finding about one item: a judge's yes (a hit), or a person's correction.

    A correction has a `reason` and no `judge`. A judge's fact that is not `covered` is a retraction: it says that the
    speaker took a hit back.

    Attributes:
        item: The item's id, or the name of a judged dimension.
        turn: The turn that shows it, if one does.
        quote: The words that show it.
        judge: The judge's name, or None for a correction.
        checklist_version: The checklist's version at the time.
        question: The key of the item's wording at the time.
        scope: What was read: a turn's number or a transcript's key. For a correction, it is the last turn so far.
        covered: Whether the item was done.
        reason: Why a person made the correction.
        by: Who made the correction.
        recorded: When it was recorded.
        points: The points that a person gave, if `item` is a judged dimension.
        out_of: The most points that this dimension gave at the time.
    """

    item: str
    turn: int | None
    quote: str
    judge: str | None
    checklist_version: str
    question: str
    scope: str
    covered: bool = True
    reason: str | None = None
    by: str | None = None
    recorded: str = field(default_factory=now)
    points: int | None = None
    out_of: int | None = None


@dataclass(frozen=True)
class DimensionScore:
    """A judge's score for one judged dimension."""

    score: float
    """It runs from 0 to 1, so that a change to the dimension's points needs no new call."""
    reason: str
    judge: str
    missed: Sequence[str] = ()
    """The ids of items that are marked as not covered, but that the judge thinks were."""


@dataclass(frozen=True)
class ScopeAnswers:
    """All that a judge said about one scope. Each question has a fact if the answer was yes, and else a reason."""

    scope: str
    judge: str
    questions: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    reasons: Mapping[str, Miss] = field(default_factory=dict)
    judgments: Mapping[str, DimensionScore] = field(default_factory=dict)


@dataclass
class ConversationRecord:
    """Everything that is stored about one conversation: its messages, the answers about them, and its grades."""

    id: str
    checklist: str | None = None
    """The fingerprint of the checklist last used, or None when nothing is on record."""
    turns: list[Turn] = field(default_factory=list)
    answered: dict[str, dict[str, str]] = field(default_factory=dict)
    """The judge that answered, by scope and question. A scope with no questions was asked about, but got no answer."""
    reasons: dict[str, dict[str, Miss]] = field(default_factory=dict)
    """The reason for each no, by scope and question. Scopes that earlier releases answered are not here."""
    facts: list[Fact] = field(default_factory=list)
    """A log that only grows, so that a grade can point at a fact by its position."""
    judgments: dict[str, DimensionScore] = field(default_factory=dict)
    """The scores of judged dimensions, by a key of everything that each depends on."""
    grades: list[dict[str, Any]] = field(default_factory=list)
    """The grades that were issued, in their stored form and in order of revision."""
    metadata: dict[str, Any] = field(default_factory=dict)
    changed: str = ""
    """When the checklist or the metadata last changed."""

    def gaps(self) -> tuple[int, ...]:
        """Return the turns that are not on record, though a later one is. A conversation starts from 0 or 1."""
        numbers = [0, *(turn.turn for turn in self.turns)]
        missing = (gap for before, after in pairwise(numbers) for gap in range(before + 1, after))
        return tuple(islice(missing, MAX_MESSAGES))

    def says_yes(self, scope: str, question: str) -> bool:
        """Return whether the current answer to a question is yes.

        A judge's fact stays in the log, but lapses if its turn is read again with more of what came before it.
        """
        return question in self.answered.get(scope, ()) and question not in self.reasons.get(scope, ())

    def add_answers(self, answers: ScopeAnswers) -> ScopeAnswers:
        """Add the answers to questions that have none yet, and return just those. The first answer stands."""
        answered = self.answered.setdefault(answers.scope, {})
        new = replace(
            answers,
            questions=[question for question in answers.questions if question not in answered],
            facts=[fact for fact in answers.facts if fact.question not in answered],
            reasons={question: miss for question, miss in answers.reasons.items() if question not in answered},
            judgments={key: score for key, score in answers.judgments.items() if key not in self.judgments},
        )
        answered |= dict.fromkeys(new.questions, new.judge)
        if new.questions:
            self.reasons.setdefault(new.scope, {}).update(new.reasons)
        self.facts += new.facts
        self.judgments |= new.judgments
        return new

    def new_turns(self, messages: Sequence[tuple[str, str]]) -> list[Turn]:
        """Return the turns of a whole transcript that are not on record yet.

        Raises:
            InputError: The transcript changes or leaves out a turn that is on record.
        """
        stored = {turn.turn: turn for turn in self.turns}
        # Without a turn 0 on record the transcript probably starts from 1, but turn 0 may be one that never came.
        possible_starts = (0,) if 0 in stored else (1, 0)
        refusal = None
        for start in possible_starts:
            turns = numbered_turns(messages, start)
            edits = (turn for turn in turns if turn.turn in stored and differs(stored[turn.turn], turn))
            if edited := next(edits, None):
                refusal = refusal or edit_refused(self.id, edited.turn)
            elif max(stored, default=start) <= turns[-1].turn:
                return [turn for turn in turns if turn.turn not in stored]
        # The record's numbers may have gaps, with the transcript holding just the messages that are on record.
        if len(messages) == len(stored) and not any(map(differs, self.turns, numbered_turns(messages, 0))):
            return []
        if refusal:
            raise refusal
        count = max(stored) + 1 if 0 in stored else max(stored)
        raise InputError(f"{self.id!r} has {count} messages on record, not {len(messages)}. {_use_another_id()}")


def numbered_turns(messages: Sequence[tuple[str, str]], start: int) -> list[Turn]:
    """Return a turn for each pair of role and text, numbered from `start`."""
    return [Turn(number, role, text) for number, (role, text) in enumerate(messages, start)]


def differs(first: Turn, second: Turn) -> bool:
    """Return whether one turn is an edit of the other. Other white space is no edit, nor is a hidden secret."""
    if first.role != second.role:
        return True
    if first.text == second.text:
        return False
    # Before 0.3.0, a turn was stored with its `<think>` block, a line end at each citation, and no tool's data.
    if first.role == "tool" and not first.text:
        return False
    first_words = " ".join(without_thinking(first.text).split())
    second_words = " ".join(without_thinking(second.text).split())
    if first.text.replace("\n", "") == second.text.replace("\n", ""):
        return False
    return not (could_stand_for(first_words, second_words) or could_stand_for(second_words, first_words))


def edit_refused(id: str, turn: int) -> InputError:
    """Return the error for an attempt to change a turn that is on record."""
    return InputError(f"Turn {turn} of {id!r} differs from the messages on record. {_use_another_id()}")


def _use_another_id() -> str:
    return (
        "Its facts rest on those. Give this conversation another id. For a whole file, "
        f"{as_typed('--id-prefix TEXT', 'id_prefix')} keeps its ids apart from those of other files."
    )
