"""What is on record about one conversation, as plain values. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import Any, NamedTuple

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.secrets import could_stand_for
from evenhand.data.chats.messages import MAX_MESSAGES


def now(timespec: str = "seconds") -> str:
    return datetime.now(UTC).isoformat(timespec=timespec)


class Turn(NamedTuple):
    turn: int
    role: str
    text: str


Miss = tuple[int | None, str, str]
"""Why the judge said no: the turn, the words that came nearest if any did, and its reason."""
NO_REASON: Miss = (None, "", "")


@dataclass(frozen=True)
class Fact:
    """A judge's hit, or a person's correction, which has a `reason` and no `judge`.

    A judge's fact that is not `covered` says that the speaker took a hit back.
    """

    item: str
    turn: int | None
    quote: str
    judge: str | None
    checklist_version: str
    question: str
    """The key of the item's wording at the time."""
    scope: str
    """What was read: a turn's number or a transcript's hash. For a correction, the last turn so far."""
    covered: bool = True
    reason: str | None = None
    by: str | None = None
    recorded: str = field(default_factory=now)
    points: int | None = None
    out_of: int | None = None
    """What a person gave, where `item` is a judged dimension."""


@dataclass(frozen=True)
class DimensionScore:
    """A judged dimension's result."""

    score: float
    """From 0 to 1, so that new points need no new call."""
    reason: str
    judge: str
    missed: Sequence[str] = ()


@dataclass(frozen=True)
class ScopeAnswers:
    """All that a judge said about one scope. Each question has a fact, if the answer was yes, or else a reason."""

    scope: str
    judge: str
    questions: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    reasons: Mapping[str, Miss] = field(default_factory=dict)
    judgments: Mapping[str, DimensionScore] = field(default_factory=dict)


@dataclass
class ConversationRecord:
    id: str
    checklist: str | None = None
    """The fingerprint of the checklist last used, or None when nothing is on record."""
    turns: list[Turn] = field(default_factory=list)
    answered: dict[str, dict[str, str]] = field(default_factory=dict)
    """By scope and question, the judge that answered. A scope with no questions was tried in vain."""
    reasons: dict[str, dict[str, Miss]] = field(default_factory=dict)
    """By scope and question, for each no. Scopes that earlier releases answered are not here."""
    facts: list[Fact] = field(default_factory=list)
    """A log that only grows."""
    judgments: dict[str, DimensionScore] = field(default_factory=dict)
    grades: list[dict[str, Any]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    changed: str = ""
    """When the checklist or the metadata last did."""

    def gaps(self) -> tuple[int, ...]:
        """The turns that are not on record, though a later one is. A conversation starts from 0 or 1."""
        numbers = pairwise([0, *(turn.turn for turn in self.turns)])
        return tuple(islice((gap for one, other in numbers for gap in range(one + 1, other)), MAX_MESSAGES))

    def says_yes(self, scope: str, question: str) -> bool:
        """Whether a judge's fact still stands. It lapses if its turn is read again, with more of what came before."""
        return question in self.answered.get(scope, ()) and question not in self.reasons.get(scope, ())

    def take(self, given: ScopeAnswers) -> ScopeAnswers:
        """Add the answers to questions that have none, and return those. The first answer stands."""
        before = self.answered.setdefault(given.scope, {})
        new = replace(
            given,
            questions=[question for question in given.questions if question not in before],
            facts=[fact for fact in given.facts if fact.question not in before],
            reasons={question: miss for question, miss in given.reasons.items() if question not in before},
            judgments={key: each for key, each in given.judgments.items() if key not in self.judgments},
        )
        before |= dict.fromkeys(new.questions, new.judge)
        if new.questions:
            self.reasons.setdefault(new.scope, {}).update(new.reasons)
        self.facts += new.facts
        self.judgments |= new.judgments
        return new

    def unseen(self, messages: Sequence[tuple[str, str]]) -> list[Turn]:
        """The part of a whole transcript that is not on record yet. The rest must be exactly what is."""
        known = {turn.turn: turn for turn in self.turns}
        refusal = None
        for first in (0,) if 0 in known else (1, 0):  # Turn 0 may be the one that never came.
            turns = [Turn(number, *message) for number, message in enumerate(messages, first)]
            if edited := next((each for each in turns if differs(known.get(each.turn, each), each)), None):
                refusal = refusal or edit_refused(self.id, edited.turn)
            elif max(known, default=first) <= turns[-1].turn:
                return [each for each in turns if each.turn not in known]
        # Its numbers have gaps, and these are just the messages that it has.
        given = (Turn(0, *message) for message in messages)
        if len(messages) == len(known) and not any(map(differs, self.turns, given)):
            return []
        last = max(known) + (0 in known)
        raise refusal or InputError(f"{self.id!r} has {last} messages on record, not {len(messages)}. {_advice()}")


def _advice() -> str:
    return (
        "Its facts rest on those. Give this conversation another id. For a whole file, "
        f"{as_typed('--id-prefix TEXT', 'id_prefix')} keeps its ids apart from those of other files."
    )


def differs(first: Turn, second: Turn) -> bool:
    """Return whether one turn is an edit of the other. Other white space is no edit, nor is a hidden secret."""
    if first.role != second.role:
        return True
    if first.text == second.text:
        return False
    one, other = " ".join(first.text.split()), " ".join(second.text.split())
    return not (could_stand_for(one, other) or could_stand_for(other, one))


def edit_refused(id: str, turn: int) -> InputError:
    return InputError(f"Turn {turn} of {id!r} differs from the messages on record. {_advice()}")
