"""The source's further columns, which a labels file keeps for `--by` and `--where`. The page never shows them."""

import re
from collections.abc import Sequence

from evenhand.data.case import FIELDS
from evenhand.data.cases.shapes import COLUMNS
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.files.rows import FILE
from evenhand.data.images.marking import IMAGE_COLUMNS
from evenhand.jobs.labels.backup import SIDES_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.ratings import NAMING_COLUMNS
from evenhand.jobs.labels.sampling import RESERVED_COLUMNS, SOURCE_COLUMN, CaseCells, Cells

LONGEST_VALUE = 200
"""A longer text names no group of cases, and would slow each save."""

_READ_AS_OTHERS = (
    *(*RESERVED_COLUMNS, STATUS_COLUMN, SOURCE_COLUMN, FILE, *NAMING_COLUMNS, *FIELDS, *COLUMNS, *IMAGE_COLUMNS),
    *(SIDES_COLUMN, "id", "instruction", "system", "messages", "judge", "score", "winner"),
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
    """Return a row's cells in some of its `further_columns`."""
    return {name: row.cases[0].metadata.get(name) for name in columns} if isinstance(row, CaseCells) else {}


def _can_be_kept(name: str, rows: Sequence[CaseCells]) -> bool:
    values = [value for row in rows if (value := row.cases[0].metadata.get(name)) is not None]
    if not all(isinstance(value, str | int | float) and len(str(value)) <= LONGEST_VALUE for value in values):
        return False
    if all(len(row.cases) == 1 for row in rows):
        return True
    is_shared = all(row.cases[0].metadata.get(name) == row.cases[-1].metadata.get(name) for row in rows)
    names_a_side = all(fold_name(str(value)) in _SIDES for value in values)
    return is_shared and not names_a_side and not _OF_ONE_SIDE.fullmatch(name)
