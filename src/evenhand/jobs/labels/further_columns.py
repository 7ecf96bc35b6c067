"""The source's further columns, which a labels file keeps for `--by` and `--where`.

A rater sees them in a spreadsheet, so none may give away a model or an earlier verdict.
"""

import re
from collections.abc import Sequence

from evenhand.data.case import FIELDS
from evenhand.data.cases.shapes import COLUMNS
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.files.rows import FILE
from evenhand.data.images.marking import IMAGE_COLUMNS
from evenhand.jobs.labels.backup import GAPS_COLUMN, SIDES_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.compared import OUTPUT_ID
from evenhand.jobs.labels.ratings import NAMING_COLUMNS
from evenhand.jobs.labels.sampling import RESERVED_COLUMNS, SOURCE_COLUMN, CaseCells, Cells
from evenhand.jobs.labels.spellings import looks_like_label

LONGEST_VALUE = 200
"""A longer text names no group of cases, and would slow each save."""

_READ_AS_OTHERS = (
    *(*RESERVED_COLUMNS, STATUS_COLUMN, SOURCE_COLUMN, FILE, *NAMING_COLUMNS, *FIELDS, *COLUMNS, *IMAGE_COLUMNS),
    *(GAPS_COLUMN, SIDES_COLUMN, "id", "instruction", "system", "messages", "judge", "score", "winner"),
)
"""Names that would change how the file is read, or that hold a model's name or an earlier verdict."""
_TELLING_WORD = re.compile(
    r"(model|llm|provider|variant|judge|score|verdict|label|rating|grade|winner|reason|rationale|explanation)s?"
    r"|reasoning|pass(ed)?|correct"
)
_OF_ONE_SIDE = re.compile(r".*[\s_-][ab12]", re.IGNORECASE)
_SIDES = {"a", "b", "tie", "modela", "modelb", "outputa", "outputb"}


def further_columns(rows: Sequence[Cells]) -> list[str]:
    """Return the columns of the rows' cases that can be kept whole, and that stay true when a pair is shuffled."""
    with_cases = [row for row in rows if isinstance(row, CaseCells)]
    names = dict.fromkeys(name for row in with_cases for case in row.cases for name in case.metadata)
    taken = {fold_name(name) for row in rows for name in row}
    free = [name for name in names if fold_name(name) not in taken and not field_named(name, _READ_AS_OTHERS)]
    return [name for name in free if _can_be_kept(name, with_cases) and _keeps_blind(name, with_cases)]


def further_cells(row: Cells, columns: Sequence[str]) -> Cells:
    """Return a row's cells in some of its `further_columns`."""
    return {name: row.cases[0].metadata.get(name) for name in columns} if isinstance(row, CaseCells) else {}


def _keeps_blind(name: str, rows: Sequence[CaseCells]) -> bool:
    """Return whether a column says nothing of an output's worth or its model, going by its name and its values."""
    if any(_TELLING_WORD.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)):
        return False
    cases = [case for row in rows for case in row.cases]
    cells = [(case, "" if (value := case.metadata.get(name)) is None else str(value)) for case in cases]
    values = {value for _, value in cells}
    if all(map(looks_like_label, values - {""})):  # A verdict may be under any name, such as its metric's.
        return False
    models = {case.model for case in cases}
    if len(models) == 1 and not any(OUTPUT_ID.fullmatch(str(row["id"])) for row in rows):
        return True
    follows_output = len({(case.prompt, value) for case, value in cells}) > len({case.prompt for case in cases})
    has_one_model = len({(value, case.model) for case, value in cells}) == len(values) <= len(cells) / 2
    names_model = any(case.model and len(case.model) > 2 and case.model in value for case, value in cells)
    return not (follows_output or (has_one_model and len(models) > 1) or names_model)


def _can_be_kept(name: str, rows: Sequence[CaseCells]) -> bool:
    values = [value for row in rows if (value := row.cases[0].metadata.get(name)) is not None]
    if not all(isinstance(value, str | int | float) and len(str(value)) <= LONGEST_VALUE for value in values):
        return False
    if all(len(row.cases) == 1 for row in rows):
        return True
    is_shared = all(row.cases[0].metadata.get(name) == row.cases[-1].metadata.get(name) for row in rows)
    names_a_side = all(fold_name(str(value)) in _SIDES for value in values)
    return is_shared and not names_a_side and not _OF_ONE_SIDE.fullmatch(name)
