"""A session, which is one trial of one question, and the values that a target is given in it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.conversations import is_conversation, split_prompt

MESSAGES = "messages"
SESSION = "session"


def new_session_id() -> str:
    """Return a random UUID, which even a service that checks the form of its ids will take."""
    return str(uuid4())


@dataclass(slots=True)
class Session:
    """One target's attempt at one question.

    For a single answer, give a new session to `Target.make`. For a conversation, `add` the user's message, call `make`,
    `add` the reply, and go on with the same session. Sessions share nothing.

    Attributes:
        question: The case that is asked. It stays the same through a conversation.
        id: What the target gets as `session`.
        turns: The messages that have been added. Once there are any, they take the place of the question's input.
        kept: What the target keeps from one turn to the next, such as a service's cookies.
        save: Stores an `Output` of the trial so far, which stands if the run stops before the trial ends.
    """

    question: Case
    id: str = field(default_factory=new_session_id)
    turns: list[dict[str, Any]] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    save: Callable[[Any], Awaitable[None]] | None = None

    def add(self, role: str, content: Any) -> None:
        """Add a message of the "user" or of the "assistant" to the conversation."""
        self.turns.append({"role": role, "content": content})

    def as_given(self, *, as_text: bool = False) -> "Session":
        """Return a view with the question's images in place of their marks. With `as_text`, bytes are a data URL."""
        return replace(self, question=self.question.as_given(as_text=as_text)) if self.question.images else self

    @property
    def conversation(self) -> list[Any]:
        """The messages up to the answer, without the system prompt."""
        if self.turns:
            return list(self.turns)
        asked = self.question.input
        if is_conversation(asked):
            return list(asked)
        return [] if asked is None else [{"role": "user", "content": asked}]

    @property
    def messages(self) -> list[Any]:
        """The conversation, after the question's system prompt if it has one."""
        system = [{"role": "system", "content": self.question.system}] if self.question.system else []
        return [*system, *self.conversation]

    @property
    def has_recorded_history(self) -> bool:
        """Whether the question brings earlier turns, which the target took no part in and so cannot remember."""
        return not self.turns and is_conversation(self.question.input) and len(self.question.input) > 1

    def value(self, column: str, *, with_messages: bool) -> Any:
        """Return what a target gets for a name that `find_column` gave, or None if the question has nothing there.

        Args:
            column: A field, a further column, `messages` or `session`.
            with_messages: Whether the target gets `messages` too. Its `input` is then only the last of them.
        """
        if column == MESSAGES:
            return self.messages if self.conversation else None
        if column == "input":
            return self._input(with_messages)
        value = self.question.column(column)
        return self.id if column == SESSION and value in (None, "") else value

    def _input(self, with_messages: bool) -> Any:
        if self.turns:
            return self.turns[-1]["content"]
        asked = self.question.input
        if with_messages and is_conversation(asked):
            last = split_prompt(asked[-1:]).input
            if isinstance(last, str):
                return last
        return asked


def find_column(cases: Cases, name: str) -> str | None:
    """Return what a parameter or a placeholder stands for: a column in any of its spellings, or a session's value."""
    with suppress(InputError):
        return cases.column(name)
    if name in ("id", SESSION):
        return name
    if MESSAGES in cases.rows.fields:
        return name if name in ("input", "system") else None
    return name if name == MESSAGES and cases.prompt in cases.rows.fields else None
