"""The things that are judged: a `Case` is one output with all that came with it, and a `Pair` is two of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.core.secrets import hide_fields
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.conversations import conversation_in, is_conversation, split_conversation
from evenhand.data.chats.transcripts import numbered
from evenhand.data.images.marking import CaseImage, ImageMarker, ImageRules, may_hold_image, restored
from evenhand.data.values import copy_containers, readable, steps_behind, to_builtin

FIELDS = ("output", "input", "context", "expected", "trajectory")
PROMPT_FIELDS = ("input", "system", "context", "expected")
_COLUMN_FIELDS = (*FIELDS, "system", "id", "model", "prompt_id")
_USERS_FIELDS = (*_COLUMN_FIELDS, "metadata", "fault", "failure", "trial", "metric_faults")
TRIAL = "trial"
"""The further column that numbers a case's trials."""


@dataclass(frozen=True, slots=True)
class Case:
    """One row to judge: an output, the input that led to it, and any other columns.

    Values are as the user gave them, except that secrets are hidden and a mark stands for each image. None means that a
    value is absent.

    Attributes:
        output: What is judged.
        input: What the output answers.
        context: What the output had to draw on, such as retrieved passages.
        expected: A reference answer.
        trajectory: The messages and tool calls that led to the output.
        system: The system prompt that the output was written under.
        id: The row's id, or else its position in the source.
        has_own_id: Whether the source gave the id.
        model: What wrote the output.
        prompt_id: An id that is shared by the cases that answer the same prompt.
        metadata: Every other column.
        trial: Which attempt at its case the output is, if the case was tried several times.
        fault: Why the case cannot be judged, when the user asked for such rows to be let through.
        metric_faults: The same for single metrics, by their names. The other metrics still judge the case.
        failure: Why the case's target gave no output. The case then gets the lowest score.
        images: The images that its marks stand for, and those that came beside the input.
    """

    output: Any = None
    input: Any = None
    context: Any = None
    expected: Any = None
    trajectory: Any = None
    system: Any = None
    id: str | int | None = None
    model: str | None = None
    prompt_id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    fault: str | None = None
    failure: str | None = None
    trial: str | int | None = None
    metric_faults: Mapping[str, str] | None = field(default=None, repr=False)
    has_own_id: bool = field(default=False, repr=False, compare=False)
    images: tuple[CaseImage, ...] = field(default=(), repr=False)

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
        images: Any = None,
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
            images: The images that go with the input. They become a further column too.
        """
        columns = dict(metadata or {})
        if expected_tools is not None:
            columns["expected_tools"] = expected_tools
        case = cls(
            output=to_builtin(output),
            input=to_builtin(input),
            context=to_builtin(context),
            expected=to_builtin(expected),
            trajectory=to_builtin(steps_behind(output) if trajectory is None else trajectory),
            metadata=to_builtin(columns),
            trial=as_trial(columns.get(TRIAL)),
        )
        return case.with_images_marked(to_builtin(images))

    def with_images_marked(self, images: Any = None) -> "Case":
        """Return the case with a mark for each image in a call's arguments. No path in its output is opened.

        Args:
            images: Any further images, which go with the input.
        """
        if images is None and not may_hold_image([*map(self.column, FIELDS), *self.metadata.values()]):
            return self
        marker = ImageMarker(ImageRules.for_arguments())
        beside_input = {} if images is None else {"images": marker.column(images)}
        fields = {name: marker.marked(self.column(name), opens_paths=name != "output") for name in FIELDS}
        metadata = {name: marker.marked(value) for name, value in self.metadata.items()}
        return replace(self, **fields, metadata=metadata | beside_input, images=(*self.images, *marker.images))

    def as_given(self, *, as_text: bool = False) -> "Case":
        """Return the case with each image back in its place, for the user's own code or files.

        Args:
            as_text: Give a data URL in place of bytes, as a file of rows needs.
        """
        if not self.images:
            return self
        fields = {name: self.restored(self.column(name), as_text=as_text) for name in (*FIELDS, "system")}
        return replace(self, **fields, metadata=self.metadata_as_given(as_text=as_text), images=())

    def copied(self) -> "Case":
        """Return it with lists and dictionaries of its own. Versions, trials and metrics otherwise share them."""
        fields = {name: copy_containers(getattr(self, name)) for name in FIELDS}
        return replace(self, **fields, metadata=copy_containers(dict(self.metadata)))

    def restored(self, value: Any, *, as_text: bool = False) -> Any:
        """Return one of its values, or anything made from them, with each image back in its place.

        Args:
            value: Text, or lists and dictionaries.
            as_text: As for `as_given`.
        """
        # An image may be both in the column and in a message, in two forms. The column's come first.
        return restored(value, reversed(self.images), as_text=as_text)

    def metadata_as_given(self, *, as_text: bool = True) -> Mapping[str, Any]:
        """Return `metadata` with each image back in its place.

        Args:
            as_text: As for `as_given`.
        """
        return restored(dict(self.metadata), self.images, as_text=as_text) if self.images else self.metadata

    @property
    def beside_input(self) -> str:
        """The marks of the images that came beside the input, a line each. It is empty if there are none."""
        return "\n".join(each.mark for each in self.images if each.in_column and not each.fault)

    def images_in(self, *names: str) -> list[Image]:
        """Return the images that a model is sent with the case: those beside its input, and those in some columns.

        Args:
            *names: The fields and other columns. By default they are all the fields.

        Raises:
            InputError: If one of them is missing, damaged or too large.
        """
        if not self.images:
            return []
        texts = {name: as_text(self.column(name)) for name in names or (*FIELDS, "system")}
        shown = {}
        for each in self.images:
            name = "input" if each.in_column else next((name for name in texts if each.mark in texts[name]), None)
            if name and each.fault:
                raise InputError(f"`{name}` cannot be judged: {each.fault}")
            if name and each.image:
                shown[each.mark] = each.image
        return list(shown.values())

    @property
    def prompt(self) -> str:
        """The input, system prompt, context and reference as one string, normalised so that copies are equal."""
        return "\0".join(_normalised(self.key(name)) for name in PROMPT_FIELDS).rstrip("\0")

    @property
    def prompt_and_trial(self) -> str:
        """What two models' outputs share if they are to be compared with each other."""
        return self.prompt if self.trial is None else f"{self.prompt}\0trial {self.trial}"

    @property
    def blank(self) -> bool:
        """Whether the case has no text in its output, and no steps of an agent either."""
        if self.output is None:
            return self.trajectory is None
        try:
            if readable(self.output, is_answer=True).strip():
                return False
            return self.trajectory is None or self.is_conversation
        except InputError:
            return False

    @property
    def is_conversation(self) -> bool:
        """Whether the input and the output are only the trajectory, split before the assistant's last message."""
        if not is_conversation(self.trajectory):
            return False
        return bool(split_conversation(self.trajectory, self.output).input == self.input)

    def column(self, name: str) -> Any:
        """Return the value of a field or of another column, or None if it is absent.

        Args:
            name: The name of a field, or a key of `metadata`.
        """
        if name == "model" and self.model is None:
            return self.metadata.get(name)  # The user has pooled the models.
        if name in _COLUMN_FIELDS:
            return getattr(self, name)
        return self.metadata.get(name)

    def text(self, name: str) -> str | None:
        """Return a field or another column as a judge reads it, or None if it is absent.

        A blank value counts as absent, except for the output. An output or a reference is without its reasoning.

        Args:
            name: The name of a field, or a key of `metadata`.

        Raises:
            InputError: If the value has no text for a judge to read, as with audio or a part of no known shape.
        """
        value = self.column(name)
        if value is None:
            return None
        is_list = isinstance(value, list | tuple)
        if is_list and not value and name != "output":
            return None
        try:
            if name == "context" and is_list:
                text = "\n\n".join(readable(passage) for passage in value if passage is not None)
            elif self.has_steps(name):
                text = numbered(value)
            else:
                text = readable(value, is_answer=name in ("output", "expected"))
        except InputError as error:
            raise InputError(f"`{name}` cannot be judged: {error}") from None
        return text if name == "output" or text.strip() else None

    def has_steps(self, name: str) -> bool:
        """Return whether a judge reads a field as a transcript of numbered steps, whoever speaks in it.

        Args:
            name: The name of a field.
        """
        if name == "input":
            return is_conversation(self.input) and len(self.input) > 1
        if name != "trajectory":
            return False
        return isinstance(self.trajectory, list | tuple) or conversation_in(self.trajectory) is not None

    def check_comparable(self) -> None:
        """Raise `InputError` if the case has no output, or has a field that the judge of a pair could not read."""
        if self.output is None:
            raise InputError("A comparison needs two outputs, and one is missing.")
        for name in ("output", *PROMPT_FIELDS, "trajectory"):
            self.text(name)
        self.images_in()

    def key(self, name: str) -> str:
        """Return a field as the text that ids are made from.

        A conversation is given as JSON, not as a transcript. People's labels are matched by id, and must survive a
        change in how transcripts are worded.

        Args:
            name: The name of a field, or a key of `metadata`.
        """
        value = self.column(name)
        if isinstance(value, str) and value.strip():
            key = value
        elif is_conversation(value) and len(value) > 1:
            key = as_text(value)
        else:
            key = self.shown(name)
        return self._with_images(key) if name == "input" else key

    def _with_images(self, input_key: str) -> str:
        """The same words about another image are another input."""
        return f"{input_key}\n{self.beside_input}".strip("\n") if self.images and self.beside_input else input_key

    def shown(self, name: str) -> str:
        """Return a field or another column as text for a report, even if a judge could not read it.

        Args:
            name: The name of a field, or a key of `metadata`.
        """
        try:
            return self.text(name) or ""
        except InputError:
            return shorten(as_text(self.column(name)), 300)


def as_trial(value: Any) -> str | int | None:
    """Return the name of a trial in one form, so that 1, 1.0 and "1" are the same trial."""
    value = to_builtin(value)
    name = "" if value is None else as_text(value).strip()
    digits = name.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else name or None


def _normalised(text: str) -> str:
    return normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n").strip()


@dataclass(frozen=True, slots=True)
class Pair:
    """Two cases that answer the same prompt, for a judge to choose between.

    Attributes:
        a: The first case.
        b: The second case.
        criteria: What the judge should prefer, if the user has said.
    """

    a: Case
    b: Case
    criteria: str | None = None

    def __post_init__(self) -> None:
        hide_fields(self, ("criteria",))

    @classmethod
    def of(cls, question: Any, output_a: Any, output_b: Any, criteria: str | None = None, images: Any = None) -> "Pair":
        """Make a pair from a call's arguments, and check that a judge can read both sides.

        Args:
            question: What both outputs answer.
            output_a: The first output.
            output_b: The second output.
            criteria: What the judge should prefer.
            images: The images that go with the question.
        """
        a, b = (Case.of(output, question, images=images) for output in (output_a, output_b))
        pair = cls(a=a, b=b, criteria=criteria)
        pair.a.check_comparable()
        pair.b.check_comparable()
        return pair

    @property
    def question(self) -> str:
        """The input that both outputs answer, as text."""
        return self.a.shown("input").strip()

    @property
    def output_a(self) -> str:
        """The first output, as text."""
        return self.a.shown("output")

    @property
    def output_b(self) -> str:
        """The second output, as text."""
        return self.b.shown("output")

    @property
    def models(self) -> tuple[str, str]:
        """The names of the two models. A side with no model is called "a" or "b"."""
        return self.a.model or "a", self.b.model or "b"

    @property
    def metadata(self) -> dict[str, Any]:
        """The columns that describe the prompt: both sides have the same value, or only one side has a value."""
        shared = {}
        for name, value_a in self.a.metadata.items():
            value_b = self.b.metadata.get(name)
            if value_a is None:
                shared[name] = value_b
            elif value_b is None or value_a == value_b:
                shared[name] = value_a
        return shared

    @property
    def steps(self) -> tuple[Any, Any]:
        """The trajectory of each side, or None where it says no more than the side's input and output."""
        steps_a = None if self.a.is_conversation else self.a.trajectory
        steps_b = None if self.b.is_conversation else self.b.trajectory
        return steps_a, steps_b

    def images_in(self) -> list[Image]:
        """Return the images that a judge is sent with the pair, each once."""
        return list(dict.fromkeys([*self.a.images_in(), *self.b.images_in()]))

    def swapped(self) -> "Pair":
        """Return the pair with its sides exchanged."""
        return Pair(a=self.b, b=self.a, criteria=self.criteria)
