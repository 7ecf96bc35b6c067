"""The shapes of a row: it may hold one output, a pair, a list of outputs, or a column for each model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.files import Dataset, Row
from evenhand.data.files.columns import Columns
from evenhand.data.files.rows import FILE

ModelOutputs = list[tuple[str | None, Any]]
"""A row's outputs, each after the name of the model that wrote it."""


@dataclass(frozen=True)
class OutputShape:
    """The shape of a row that holds one output, and perhaps names its model. The other shapes derive from it."""

    columns: Sequence[str] = ("output", "model")
    """The columns that the shape reads."""
    model_column: str = "model"

    def models(self, row: Row) -> Sequence[str | None]:
        """Return the names of the row's models. They are known even when its outputs cannot be read."""
        return [row.text(self.model_column)]

    def outputs(self, row: Row) -> ModelOutputs:
        """Return the row's outputs with their models, or raise `InputError` if they cannot be read."""
        return [(row.text(self.model_column), _output_in(row, "output"))]


@dataclass(frozen=True)
class PairShape(OutputShape):
    """The shape of a row that holds the two sides of a pair, in the first two of its `columns`."""

    def models(self, row: Row) -> Sequence[str | None]:
        model_a = row.text("model_a")
        model_b = row.text("model_b")
        if model_a and model_b and model_a != model_b:
            return [model_a, model_b]
        return self.columns[:2]

    def outputs(self, row: Row) -> ModelOutputs:
        sides = [_conversation_in(row, name) or _output_in(row, name) for name in self.columns[:2]]
        return list(zip(self.models(row), sides, strict=True))

    def holds_chats(self, dataset: Dataset, also: Sequence[str]) -> bool:
        """Return whether the sides of a source's first row are messages, which may hold the prompt too."""
        # Files of labels may differ in their other columns, so the fields that the job reads `also` are named.
        first = next(iter(dataset.rows(Columns(self.columns[:2], also))))
        return all(_conversation_in(first, name) for name in self.columns[:2])


@dataclass(frozen=True)
class CompletionsShape(OutputShape):
    """The shape of a row that holds a list of outputs: texts, messages, or objects with a `model` and an `output`."""

    columns: Sequence[str] = ("completions",)

    def outputs(self, row: Row) -> ModelOutputs:
        completions = row.structured("completions")
        if not isinstance(completions, list) or not completions:
            raise InputError(
                f"completions must be a list of outputs. If it is one output, add {field_option('output', 'COLUMN')}."
            )
        outputs: dict[str | None, Any] = {}
        for number, completion in enumerate(completions, 1):
            keys = {}
            if isinstance(completion, dict):
                keys = Columns((), ["model", "output"]).find(list(completion), "completions")
            model = as_text(completion[keys["model"]]) if "model" in keys else f"completion {number}"
            if model in outputs:
                model = f"{model} {number}"
            output = completion[keys["output"]] if "output" in keys else completion
            outputs[model] = "" if output is None else output
        return list(outputs.items())


@dataclass(frozen=True)
class WideShape(OutputShape):
    """The shape of a row that has a column for each model."""

    columns: Sequence[str] = ()

    def models(self, row: Row) -> Sequence[str | None]:
        return self.columns

    def outputs(self, row: Row) -> ModelOutputs:
        return [(name, _output_in(row, name)) for name in self.columns if row.has(name)]


TRAJECTORY_COLUMNS = ("trajectory_a", "trajectory_b")
"""The columns that hold the trajectory of each side of a pair."""
PAIR = PairShape(("output_a", "output_b", "model_a", "model_b", *TRAJECTORY_COLUMNS))
PREFERENCE = PairShape(("chosen", "rejected"))
COLUMNS = [name for shape in (OutputShape(), CompletionsShape(), PAIR, PREFERENCE) for name in shape.columns]
"""The columns that any shape reads."""
_THIRD_SIDES = [f"{name}{side}" for name in ("output", "response", "answer", "completion") for side in "3c"]
_DIALOGUE_ROLES = {"Human": "user", "Assistant": "assistant"}


def shape_of(dataset: Dataset, ranking: bool) -> OutputShape:
    """Return the shape of a source's rows, going by its columns.

    In a ranking, rows that name no model take it from the name of their file or of their column.
    """
    if not dataset.has("output"):
        more_than_two = any(map(dataset.is_named, _THIRD_SIDES)) and not dataset.is_mapped("output_a")
        for pair_shape in (PAIR, PREFERENCE):
            if dataset.has(*pair_shape.columns[:2]) and not more_than_two:
                return pair_shape
        dataset.refuse_if_only_later(*PAIR.columns[:2])
        if dataset.has("completions"):
            return CompletionsShape()
    if not ranking or dataset.has("model"):
        return OutputShape()
    if dataset.several and (dataset.has("output") or dataset.has("messages")):
        return OutputShape(model_column=FILE)
    return WideShape()


def _output_in(row: Row, name: str) -> Any:
    """Return the output in a column, or None if the row has no such key or path.

    An empty cell is an empty answer, unless the row's trajectory or messages may hold the answer.
    """
    value = row.value(name)
    if value is None and row.has(name) and not (row.get("trajectory") or row.get("messages")):
        return ""
    return value


def _conversation_in(row: Row, name: str) -> list[Any] | None:
    """Return the messages in a column, or None if it does not hold a conversation."""
    value = row.structured(name)
    if isinstance(value, str) and value.startswith("\n\nHuman: "):  # A dialogue as one text, as in hh-rlhf.
        parts = re.split(r"\n\n(Human|Assistant): ?", value)
        turns = zip(parts[1::2], parts[2::2], strict=True)
        return [{"role": _DIALOGUE_ROLES[speaker], "content": text} for speaker, text in turns]
    return value if is_conversation(value) else None
