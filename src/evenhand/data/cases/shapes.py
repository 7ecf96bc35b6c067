"""The ways that a row can hold outputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.advice import map_option
from evenhand.data.files import Dataset, Row
from evenhand.data.files.columns import Columns
from evenhand.data.files.reading import FILE
from evenhand.data.values import is_conversation

Outputs = list[tuple[str | None, Any]]
"""Each with the model that wrote it."""


@dataclass(frozen=True)
class OutputShape:
    """One output, and perhaps its model."""

    columns: Sequence[str] = ("output", "model")
    model_column: str = "model"

    def models(self, row: Row) -> Sequence[str | None]:
        """Known even for a row whose outputs cannot be read."""
        return [row.text(self.model_column)]

    def outputs(self, row: Row) -> Outputs:
        return [(row.text(self.model_column), output_in(row, "output"))]


@dataclass(frozen=True)
class PairShape(OutputShape):
    """The two sides of a pair."""

    def models(self, row: Row) -> Sequence[str | None]:
        first, second = (row.text(f"model_{side}") for side in "ab")
        return [first, second] if first and second and first != second else self.columns[:2]

    def outputs(self, row: Row) -> Outputs:
        found = (conversation_in(row, name) or output_in(row, name) for name in self.columns[:2])
        return list(zip(self.models(row), found, strict=True))


@dataclass(frozen=True)
class CompletionsShape(OutputShape):
    """A list of outputs: texts, messages, or objects that each have a `model` and an `output`."""

    columns: Sequence[str] = ("completions",)

    def outputs(self, row: Row) -> Outputs:
        if not isinstance(listed := row.structured("completions"), list) or not listed:
            raise InputError(
                f"completions must be a list of outputs. If it is one output, add {map_option('output', 'COLUMN')}."
            )
        outputs: dict[str | None, Any] = {}
        for place, each in enumerate(listed, 1):
            keys = Columns((), ["model", "output"]).find(list(each), "completions") if isinstance(each, dict) else {}
            model = as_text(each[keys["model"]]) if "model" in keys else f"completion {place}"
            output = each[keys["output"]] if "output" in keys else each
            outputs[f"{model} {place}" if model in outputs else model] = "" if output is None else output
        return list(outputs.items())


@dataclass(frozen=True)
class WideShape(OutputShape):
    """A column for each model."""

    columns: Sequence[str] = ()

    def models(self, row: Row) -> Sequence[str | None]:
        return self.columns

    def outputs(self, row: Row) -> Outputs:
        return [(name, output_in(row, name)) for name in self.columns if row.has(name)]


PAIR = PairShape(("output_a", "output_b", "model_a", "model_b"))
PREFERENCE = PairShape(("chosen", "rejected"))
_THIRD_SIDES = [f"{name}{side}" for name in ("output", "response", "answer", "completion") for side in "3c"]
COLUMNS = [name for shape in (OutputShape(), CompletionsShape(), PAIR, PREFERENCE) for name in shape.columns]


def shape_of(dataset: Dataset, ranking: bool) -> OutputShape:
    """In a ranking, rows that name no model take it from their file or their column."""
    if not dataset.has("output"):
        more_than_two = any(map(dataset.is_named, _THIRD_SIDES)) and not dataset.is_mapped("output_a")
        for sides in (PAIR, PREFERENCE):
            if dataset.has(*sides.columns[:2]) and not more_than_two:
                return sides
        if dataset.has("completions"):
            return CompletionsShape()
    if not ranking or dataset.has("model"):
        return OutputShape()
    return (
        OutputShape(model_column=FILE)
        if dataset.several and (dataset.has("output") or dataset.has("messages"))
        else WideShape()
    )


def output_in(row: Row, name: str) -> Any:
    """An empty cell is an empty answer. A key or a path that is not there is no answer at all."""
    value = row.value(name)
    return "" if value is None and row.has(name) and not (row.get("trajectory") or row.get("messages")) else value


def conversation_in(row: Row, name: str) -> list[Any] | None:
    found = row.structured(name)
    if isinstance(found, str) and found.startswith("\n\nHuman: "):  # A dialogue as one text, as in hh-rlhf.
        parts = re.split(r"\n\n(Human|Assistant): ?", found)
        roles = ({"Human": "user", "Assistant": "assistant"}[name] for name in parts[1::2])
        return [{"role": role, "content": text} for role, text in zip(roles, parts[2::2], strict=True)]
    return found if is_conversation(found) else None
