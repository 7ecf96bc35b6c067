"""The source's further columns, which a labels file keeps for `--by` and `--where`. The page never shows them."""

import re
from collections.abc import Sequence
from typing import Any

from evenhand.core.errors import InputError, unknown_name
from evenhand.data.case import FIELDS
from evenhand.data.cases.shapes import COLUMNS
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.files.rows import FILE
from evenhand.data.images.marking import IMAGE_COLUMNS
from evenhand.jobs.labels.backup import GAPS_COLUMN, SIDES_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.ratings import NAMING_COLUMNS
from evenhand.jobs.labels.sampling import RESERVED_COLUMNS, SOURCE_COLUMN, CaseCells, Cells, Pool

LONGEST_VALUE = 200
"""A longer text names no group of cases, and would slow each save."""

_READ_AS_OTHERS = (
    *(*RESERVED_COLUMNS, STATUS_COLUMN, SOURCE_COLUMN, FILE, *NAMING_COLUMNS, *FIELDS, *COLUMNS, *IMAGE_COLUMNS),
    *(GAPS_COLUMN, SIDES_COLUMN, "id", "instruction", "system", "messages", "judge", "score", "winner"),
)
"""Names that would change how the file is read, or that hold a model's name or an earlier verdict."""
_OF_ONE_SIDE = re.compile(r".*[\s_-][ab12]", re.IGNORECASE)
_SIDES = {"a", "b", "tie", "modela", "modelb", "outputa", "outputb"}


def further_columns(rows: Sequence[Cells]) -> list[str]:
    """Return the columns of the rows' cases that can be kept whole, and that stay true when a pair is shuffled."""
    with_cases = [row for row in rows if isinstance(row, CaseCells)]
    names = dict.fromkeys(name for row in with_cases for case in row.cases for name in case.metadata)
    taken = {fold_name(name) for row in rows for name in row}
    free = [name for name in names if fold_name(name) not in taken and not field_named(name, _READ_AS_OTHERS)]
    return [name for name in free if _can_be_kept(name, with_cases)]


def further_cells(row: Cells, columns: Sequence[str]) -> Cells:
    """Return a row's cells in some further columns."""
    return {name: row.cases[0].metadata.get(name) for name in columns} if isinstance(row, CaseCells) else {}


def asked_columns(names: Sequence[str], pool: Pool[Any], drawn: Sequence[Cells]) -> list[str]:
    """Return the source's spelling of each column that a sample is asked to keep. Refuse any that it cannot."""
    if not names:
        return []
    rows = [row for row in drawn if isinstance(row, CaseCells)]
    every_case = (case for row in pool if isinstance(row.cells, CaseCells) for case in row.cells.cases)
    known = {fold_name(name): name for case in every_case for name in case.metadata}
    taken = {fold_name(name) for row in rows for name in row}
    for name in names:
        if fold_name(name) in taken or field_named(name, _READ_AS_OTHERS):
            raise InputError(
                f"{pool.name}: {name!r} cannot be kept, as a column of that name would change how the labels are read. "
                "Copy it to a column with another name, and keep that."
            )
        if (column := known.get(fold_name(name))) is None:
            raise InputError(f"{pool.name}: {unknown_name('further column', name, known.values())}")
        has_values = any(case.metadata.get(column) is not None for row in rows for case in row.cases)
        if has_values and not _can_be_kept(column, rows):
            raise InputError(
                f"{pool.name}: {name!r} cannot be kept. A kept column holds numbers or texts of up to {LONGEST_VALUE} "
                "characters and, for a pair, is about both sides alike."
            )
    return [known[fold_name(name)] for name in names]


def _can_be_kept(name: str, rows: Sequence[CaseCells]) -> bool:
    values = [value for row in rows if (value := row.cases[0].metadata.get(name)) is not None]
    if not all(isinstance(value, str | int | float) and len(str(value)) <= LONGEST_VALUE for value in values):
        return False
    if all(len(row.cases) == 1 for row in rows):
        return True
    is_shared = all(row.cases[0].metadata.get(name) == row.cases[-1].metadata.get(name) for row in rows)
    names_a_side = all(fold_name(str(value)) in _SIDES for value in values)
    return is_shared and not names_a_side and not _OF_ONE_SIDE.fullmatch(name)
