"""What is judged: one output with all that came with it, or two outputs for one prompt."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError
from evenhand.core.secrets import hide_fields
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.transcripts import numbered
from evenhand.data.values import as_data, is_conversation, readable, split_conversation, to_builtin

FIELDS = ("output", "input", "context", "expected", "trajectory")
PROMPT_FIELDS = ("input", "system", "context", "expected")
_USERS_FIELDS = (*FIELDS, "system", "id", "model", "prompt_id", "metadata", "fault", "failure")


@dataclass(frozen=True, slots=True)
class Case:
    """One row to judge: an output, the input that led to it, and any other columns.

    Values are as the user gave them, except that secrets are hidden. None means that a value is absent.
    """

    output: Any = None
    input: Any = None
    context: Any = None
    expected: Any = None
    trajectory: Any = None
    system: Any = None
    """The system prompt that the output was written under."""
    id: str | int | None = None
    model: str | None = None
    """What wrote the output."""
    prompt_id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Every other column."""
    fault: str | None = None
    """Why it cannot be judged, when the user asked for such rows to be let through."""
    failure: str | None = None
    """Why its target gave no output. It then gets the lowest score."""

    def __post_init__(self) -> None:
        hide_fields(self, _USERS_FIELDS)

    @classmethod
    def of(
        cls,
        output: Any = None,
        input: Any = None,
        context: Any = None,
        expected: Any = None,
        trajectory: Any = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        expected_tools: Any = None,
    ) -> "Case":
        """Make a case from a call's arguments, with NumPy, pandas and Polars values turned into plain ones.

        Args:
            output: What is judged.
            input: What the output answers.
            context: What the output had to draw on.
            expected: A reference answer.
            trajectory: The messages and tool calls that led to the output.
            metadata: Any further columns.
            expected_tools: The tool calls that should have been made. They become a further column.
        """
        columns = dict(metadata or {})
        if expected_tools is not None:
            columns["expected_tools"] = expected_tools
        return cls(
            output=to_builtin(output),
            input=to_builtin(input),
            context=to_builtin(context),
            expected=to_builtin(expected),
            trajectory=to_builtin(trajectory),
            metadata=to_builtin(columns),
        )

    @property
    def prompt(self) -> str:
        """All that the output answers, as one text in which copies that look the same are equal."""
        return "\0".join(_evened(self.key(name)) for name in PROMPT_FIELDS).rstrip("\0")

    @property
    def group(self) -> str:
        """A key that is the same for cases which share an input. Statistics count such cases as one."""
        return self.prompt_id or _evened(as_text(self.input or "")) or f"\0{self.id}"

    @property
    def blank(self) -> bool:
        """Whether nothing was said or done."""
        if self.output is None:
            return self.trajectory is None
        with suppress(InputError):
            return not readable(self.output).strip() and (self.trajectory is None or self.is_conversation)
        return False

    @property
    def is_conversation(self) -> bool:
        """Whether the input and the output are only the trajectory, split before the assistant's last message."""
        return is_conversation(self.trajectory) and split_conversation(self.trajectory, self.output)[1] == self.input

    def column(self, name: str) -> Any:
        """Return a value as it was given, or None if it is absent.

        Args:
            name: The name of a field or of a further column.
        """
        if name == "model" and self.model is None:
            return self.metadata.get(name)  # The user has pooled the models.
        return (
            getattr(self, name) if name in (*FIELDS, "system", "id", "model", "prompt_id") else self.metadata.get(name)
        )

    def text(self, name: str) -> str | None:
        """Return a value as a judge reads it, or None if it is absent. Only the output can be present and blank.

        Args:
            name: The name of a field or of a further column.

        Raises:
            InputError: If a judge could not read it, as with an image.
        """
        value = self.column(name)
        if value is None or (name != "output" and isinstance(value, list | tuple) and not value):
            return None
        try:
            if name == "context" and isinstance(value, list | tuple):
                text = "\n\n".join(readable(passage) for passage in value if passage is not None)
            else:
                text = numbered(as_data(value)) if self.has_steps(name) else readable(value)
        except InputError as error:
            raise InputError(f"`{name}` cannot be judged: {error}") from None
        return text if name == "output" or text.strip() else None

    def has_steps(self, name: str) -> bool:
        """Return whether a field is a transcript, whoever speaks in it.

        Args:
            name: The name of a field or of a further column.
        """
        if name == "input":
            return is_conversation(self.input) and len(self.input) > 1
        return name == "trajectory" and isinstance(self.trajectory, list | tuple)

    def check_comparable(self) -> None:
        """Raise if the judge of a pair could not read all of it."""
        if self.output is None:
            raise InputError("A comparison needs two outputs, and one is missing.")
        for name in ("output", *PROMPT_FIELDS, "trajectory"):
            self.text(name)

    def key(self, name: str) -> str:
        """Return a value as text to make an id from. Labels rely on ids, so it ignores how transcripts are worded.

        Args:
            name: The name of a field or of a further column.
        """
        value = self.column(name)
        return as_text(value) if is_conversation(value) and len(value) > 1 else self.shown(name)

    def shown(self, name: str) -> str:
        """Return a value as text for a report. It never raises, because reports also list the refused cases.

        Args:
            name: The name of a field or of a further column.
        """
        try:
            return self.text(name) or ""
        except InputError:
            return shorten(as_text(self.column(name)), 300)


def _evened(text: str) -> str:
    return normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n").strip()


@dataclass(frozen=True, slots=True)
class Pair:
    """Two cases with the same prompt."""

    a: Case
    b: Case
    criteria: str | None = None

    def __post_init__(self) -> None:
        hide_fields(self, ("criteria",))

    @classmethod
    def of(cls, question: Any, output_a: Any, output_b: Any, criteria: str | None = None) -> "Pair":
        pair = cls(Case.of(output_a, question), Case.of(output_b, question), criteria)
        pair.a.check_comparable()
        pair.b.check_comparable()
        return pair

    @property
    def question(self) -> str:
        return self.a.shown("input").strip()

    @property
    def output_a(self) -> str:
        return self.a.shown("output")

    @property
    def output_b(self) -> str:
        return self.b.shown("output")

    @property
    def models(self) -> tuple[str, str]:
        return self.a.model or "a", self.b.model or "b"

    @property
    def metadata(self) -> dict[str, Any]:
        """The columns that are about the prompt: both sides have the same value, or only one has any."""
        a, b = self.a.metadata, self.b.metadata
        return {
            name: b.get(name) if value is None else value
            for name, value in a.items()
            if None in (value, b.get(name)) or value == b.get(name)
        }

    @property
    def steps(self) -> tuple[Any, Any]:
        """Each side's trajectory, where it says more than its input and output."""
        a, b = (None if case.is_conversation else case.trajectory for case in (self.a, self.b))
        return a, b

    def swapped(self) -> "Pair":
        return Pair(self.b, self.a, self.criteria)
