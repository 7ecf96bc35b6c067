"""A file of outputs as cases."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.scores import FIELDS, Case
from evenhand.datasets import Row, Table, read_table
from evenhand.metrics.base import Metric
from evenhand.metrics.quality import TrajectoryGoalCompletion


def open_cases(path: str | PathLike[str], metrics: Sequence[Metric] = ()) -> Table:
    needed = (
        ["output"] if not metrics or not all(isinstance(each, TrajectoryGoalCompletion) for each in metrics) else []
    )
    required = list(dict.fromkeys(needed + [field for metric in metrics for field in metric.requires]))
    return read_table(path, required, [name for name in ("id", *FIELDS) if name not in required])


def count_checked(table: Table, metrics: Sequence[Metric]) -> int:
    """Look at every row before any is paid for."""
    rows: dict[str, int] = {}
    for row, name, case in cases_in(table):
        if str(name) in rows:
            raise row.error(f"the id {name!r} is also in row {rows[str(name)]}.")
        rows[str(name)] = row.number
        for metric in metrics:
            try:
                metric.check(case)
            except InputError as error:
                raise row.error(str(error)) from None
    if not rows:
        raise InputError(f"{table.path} has no rows.")
    return len(rows)


def cases_in(table: Table) -> Iterator[tuple[Row, str | int, Case]]:
    """Each row with its id, which is its place in the file when it has none."""
    # In a grid, an empty cell is how an empty answer looks. In JSON, it would be "".
    blank = "" if "output" in table.columns and "json" not in table.path.suffix.lower() else None
    for place, row in enumerate(table, start=1):
        name = row.get("id") if type(row.get("id")) is int else row.text("id") or place
        output = _value(row, "output")
        yield (
            row,
            name,
            Case(
                blank if output is None else output,
                _value(row, "input"),
                row.structured("context"),
                _value(row, "expected"),
                row.structured("trajectory"),
            ),
        )


def _value(row: Row, name: str) -> Any:
    value = row.get(name)
    return value if isinstance(value, list | dict) else row.text(name)
