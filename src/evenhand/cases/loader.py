"""A source's rows as cases. A row holds one output, the two sides of a pair, or an output for each model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unicodedata import normalize

from evenhand.cases.wide import model_columns
from evenhand.core.cases import Case
from evenhand.core.errors import InputError
from evenhand.datasets import Dataset, Row, Source
from evenhand.datasets.columns import Columns

SIDES = ("output_a", "output_b")


class Cases:
    """Each iteration reads the source again, so a job can check every case before it pays for any.

    `needs` names the fields that must have a column, and `also` any further ones that the job reads from the rows.
    With `models`, even if empty, a column can be a model's outputs.
    """

    def __init__(
        self,
        source: Source,
        needs: Sequence[str] = (),
        also: Sequence[str] = (),
        models: Sequence[str] | None = None,
    ) -> None:
        found_by = [name for name in needs if name not in ("input", "output")]
        dataset = Dataset(source, Columns(found_by, ["id", "input", "output", "model", *SIDES, *also]))
        self.name, self._needs = dataset.name, needs
        self.notes: list[str] = []
        self.sides = dataset.has(*SIDES) and not dataset.has("output")
        # Where a file has two names for the input, the one that the manual gives for its layout is meant.
        self._prompt = "prompt" if models is not None else "instruction" if self.sides else "input"
        found_by += [self._prompt] * ("input" in needs)
        common = ["id", "prompt_id", self._prompt, "context", "expected", "trajectory", *also]
        self._outputs: Sequence[str] = SIDES if self.sides else ()
        """The columns that each hold an output, in a file with several to a row."""
        if models is not None and dataset.has("model_a", "model_b", "winner"):
            raise InputError(f"{self.name} holds votes, not answers. Rank it with --votes.")
        if self.sides:
            self.rows = dataset.rows(Columns([*found_by, *SIDES], common))
        elif models is not None and not dataset.has("model"):
            self.rows = dataset.rows(Columns(found_by, [name for name in common if not Columns([name]).fits(models)]))
            self._outputs, self.notes = model_columns(self.rows, models)
        else:
            self.rows = dataset.rows(Columns(found_by + ["output"] * ("output" in needs), [*common, "output", "model"]))

    def __iter__(self) -> Iterator[Case]:
        return (case for _, cases in self.by_row() for case in cases)

    def by_row(self) -> Iterator[tuple[Row, list[Case]]]:
        """A row with no id gets its place in the source."""
        for place, row in enumerate(self.rows, start=1):
            if "id" in self._needs and not row.text("id"):
                raise row.error("it has no id.")
            shared: dict[str, Any] = {
                "input": row.value(self._prompt),
                "context": row.structured("context"),
                "expected": row.value("expected"),
                "trajectory": row.structured("messages" if "messages" in self._needs else "trajectory"),
                "id": row.get("id") if type(row.get("id")) is int else row.text("id") or place,
                "prompt_id": row.text("prompt_id"),
                "metadata": row.others(but=self._outputs),
            }
            outputs = [(name, name) for name in self._outputs] if self._outputs else [(row.text("model"), "output")]
            yield (
                row,
                [
                    Case(_output(row, name), model=model and normalize("NFC", model), **shared)
                    for model, name in outputs
                ],
            )

    def check(self, *checks: Callable[[Case], object]) -> int:
        """Look at every case before any is paid for, and count them."""
        seen: dict[tuple[str, str | None], int] = {}
        for row, cases in self.by_row():
            for case in cases:
                if (first := seen.setdefault((str(case.id), case.model), row.number)) != row.number:
                    raise row.error(f"the id {case.id!r} is also in row {first}.")
                with row.blamed():
                    for check in checks:
                        check(case)
        return len(seen)


def _output(row: Row, name: str) -> Any:
    """In a grid, an empty cell is how an empty answer looks. In JSON, it would be ""."""
    value = row.value(name)
    return "" if value is None and row.in_grid(name) else value
