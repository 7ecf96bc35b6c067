"""Tables of labels, whose texts must be safe in a spreadsheet and still come back as they were."""

from collections.abc import Iterable
from dataclasses import fields, replace
from os import PathLike

from evenhand.data.case import Case
from evenhand.data.files import Row, write_rows
from evenhand.data.files.cells import cell_text
from evenhand.data.files.writing import holds_objects, looks_like_formula
from evenhand.jobs.labels.sampling import Cells, as_table

ESCAPED = "escaped"
"""The column that lists a row's cells which were given an apostrophe. A text may start with one of its own."""


def write_table(path: str | PathLike[str], rows: Iterable[Cells]) -> None:
    def marked(row: Cells) -> Cells:
        names = [name for name, value in row.items() if isinstance(value, str) and looks_like_formula(value)]
        return row | {ESCAPED: "; ".join(names) or None}

    write_rows(path, as_table(list(rows if holds_objects(path) else map(marked, rows))))


def written(row: Row, name: str) -> str:
    """A cell's text, as it was before it was written."""
    text = row.text(name) or ""
    return text.removeprefix("'") if name in _escaped(row) else text


def unescaped(case: Case, row: Row, output: str = "output") -> Case:
    """The case as it was before it was written. `output` is the column that holds its own."""
    if not (names := _escaped(row)):
        return case
    columns = {each.name: each.name for each in fields(Case)} | {"instruction": "input", output: "output"}
    for name in names:
        if name in case.metadata:
            case = replace(case, metadata={**case.metadata, name: written(row, name)})
        elif name in columns and isinstance(text := getattr(case, columns[name]), str):
            case = replace(case, **{columns[name]: text.removeprefix("'")})  # type: ignore[arg-type]
    return case


def gist(value: object) -> str:
    """What survives a trip through a spreadsheet, whose cells end at 32,767 characters."""
    return "".join(filter(str.isalnum, "" if value is None else cell_text(value)[:32_000])).casefold()[:10_000]


def _escaped(row: Row) -> list[str]:
    return names.split("; ") if (names := row.text(ESCAPED)) else []
