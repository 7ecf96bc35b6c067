"""A typed message and its parts. Every vendor's messages are parsed into these, and every job reads only these."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Details = Mapping[str, Any]
"""The further keys of a message or a part that could matter to a reader, such as a speaker's name."""


@dataclass(frozen=True, slots=True)
class TextPart:
    """Something that was said. Structured content is here as its JSON."""

    text: str
    kind: Literal["answer", "refusal", "commentary", "prompt"] = "answer"
    """Commentary is said on the way to an answer, and is no part of it. A prompt is what a program's step was asked."""
    details: Details = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ReasoningPart:
    """What a model thought before it spoke or acted. It is never the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class ImagePart:
    """An image, as it was given. Nothing has been opened, fetched or decoded."""

    source: str | bytes = field(repr=False)
    """A path, a data URL, an https URL or the image's bytes. Bare base64 is given as a data URL.

    It is empty where the message only marks the place of an image that is kept elsewhere, as in an `images` column.
    """
    media_type: str | None = None
    """Such as "image/png", if the message states it."""


@dataclass(frozen=True, slots=True)
class UnreadablePart:
    """Something that is known to be no tool call, and that no judge can read, such as audio or a PDF."""

    cause: str
    """Why whatever has to read it refuses the row."""


@dataclass(frozen=True, slots=True)
class ToolCallPart:
    """A model's call of a tool."""

    name: str | None
    given: Any = None
    """The arguments as they came: an object, its JSON, or None."""
    id: str | None = None
    free_text: bool = False
    """Whether the tool takes any text, as OpenAI's custom tools do."""
    details: Details = field(default_factory=dict)
    is_failure_event: bool = False
    """Whether it came as an event such as `tool_error`, which may repeat a call that was logged before."""
    other_names: tuple[str, ...] = field(default=(), compare=False)
    """Any further names that its step gives. The first may be only the step's own, so a prohibition reads them all."""

    @property
    def arguments(self) -> Any:
        """The arguments, decoded. Text that is not JSON stays text."""
        if self.given is None:
            return {}
        if self.free_text or not isinstance(self.given, str):
            return self.given
        try:
            return json.loads(self.given.strip() or "{}")
        except (ValueError, RecursionError):
            return self.given


@dataclass(frozen=True, slots=True)
class ToolResultPart:
    """What a tool gave back."""

    content: tuple[TextPart | ImagePart | UnreadablePart, ...]
    name: str | None = None
    id: str | None = None
    """The id of its call."""
    failed: bool = False
    details: Details = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The text of the result, without its images."""
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))


Part = TextPart | ReasoningPart | ImagePart | UnreadablePart | ToolCallPart | ToolResultPart


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """One message of a conversation, whichever vendor or framework wrote it.

    Attributes:
        role: "system", "user", "assistant" or "tool". Any other speaker keeps the name that it was given.
        parts: What the message holds, in order.
        details: Its further keys.
    """

    role: str
    parts: tuple[Part, ...] = ()
    details: Details = field(default_factory=dict)

    @property
    def calls(self) -> list[ToolCallPart]:
        """The tool calls. They were made at once, so their order means nothing."""
        return [part for part in self.parts if isinstance(part, ToolCallPart)]

    @property
    def repeated_ids(self) -> set[str]:
        """The ids that several of its calls have, as some servers give. Those tie no result to a call."""
        counts = Counter(call.id for call in self.calls)
        return {id for id, count in counts.items() if id and count > 1}

    @property
    def results(self) -> list[ToolResultPart]:
        """The tools' results."""
        return [part for part in self.parts if isinstance(part, ToolResultPart)]

    @property
    def images(self) -> list[ImagePart]:
        """The images in order, with those in the tools' results."""
        images = []
        for part in self.parts:
            inner = part.content if isinstance(part, ToolResultPart) else (part,)
            images += [each for each in inner if isinstance(each, ImagePart)]
        return images


@dataclass(frozen=True, slots=True)
class DataStep:
    """A step of a trajectory that is no message. A judge reads it as JSON."""

    value: Any


ChatStep = ChatMessage | DataStep


def without_parts(steps: Iterable[ChatStep], *kinds: type[Part]) -> list[ChatStep]:
    """Return steps without their parts of these kinds. A message that had no others is left out."""
    kept: list[ChatStep] = []
    for step in steps:
        if isinstance(step, DataStep) or not step.parts:
            kept.append(step)
        elif parts := tuple(part for part in step.parts if not isinstance(part, kinds)):
            kept.append(replace(step, parts=parts))
    return kept
