"""Checking that each text which a rater was shown is still its case's. An id outlasts a change to any of them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.files import Row
from evenhand.jobs.labels.backup import REVISION_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.draws import DRAW_COLUMN
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.sampling import ORDER_COLUMN, ROW_COLUMN, as_written, output_cells, pair_cells
from evenhand.jobs.labels.spellings import ASKED_COLUMN
from evenhand.jobs.labels.tables import LOST_LETTERS, has_lost_letters, is_same_text

_CellSpellings = Mapping[str, Sequence[object]]
"""What each column of a row may hold."""


def check_output_row(each: RaterRow, case: Case, source_name: str) -> None:
    """Refuse a row of labels that showed other texts than this case's."""
    further = [name for name in columns_up_to_output(each.row) if name in case.metadata]
    cells = as_written(output_cells(case, "", further))
    names = ("output", *PROMPT_FIELDS, "trajectory", *further)
    spellings = {name: [cells[name], *_spellings(case, name)] for name in names}
    spellings["input"].append(case.trajectory if case.is_conversation else None)
    spellings |= {"messages": spellings["trajectory"], "images": [cells["images"]] if "images" in cells else []}
    _check(each.row, spellings, f"id {case.id!r} in {source_name}")


def check_pair_row(each: RaterRow, pair: Pair) -> None:
    """Refuse a row that showed another prompt or other steps than this pair's. Its outputs have told its sides."""
    pair = pair.swapped() if each.swapped else pair
    cells = as_written(pair_cells(pair, ""))
    spellings = {name: [*_spellings(pair.a, name), *_spellings(pair.b, name)] for name in PROMPT_FIELDS}
    spellings["instruction"] = [cells["instruction"], *spellings["input"]]
    if pair.a.prompt != pair.b.prompt:  # A pair then shows neither side's context.
        del spellings["context"]
    spellings["images"] = [cells["images"]] if "images" in cells else []
    for name, side in (("trajectory_a", pair.a), ("trajectory_b", pair.b)):
        spellings[name] = [cells[name], *_spellings(side, "trajectory")]
    _check(each.row, spellings, f"id {shorten(str(each.id), 40)!r} in the source")


def _spellings(case: Case, name: str) -> list[object]:
    value = case.column(name)
    return [case.restored(value, as_text=True), value, case.shown(name), case.metadata.get(name)]


def columns_up_to_output(row: Row) -> list[str]:
    """Return the columns before the output in a file from the page, which puts those of `--shows` there."""
    if row.text(STATUS_COLUMN) and not row.text(DRAW_COLUMN):  # Settling once put every further column there.
        return []
    header = row.header
    is_from_page = "output" in header and (ASKED_COLUMN in header or REVISION_COLUMN in header)
    return list(takewhile("output".__ne__, header)) if is_from_page else []


def _check(row: Row, spellings: _CellSpellings, case_name: str) -> None:
    """A cell that is gone or blank is not missed. A table made by hand may also have texts that its source lacks."""
    is_drawn = any(map(row.text, (DRAW_COLUMN, ORDER_COLUMN, REVISION_COLUMN, ROW_COLUMN)))
    for name, values in spellings.items():
        text = row.text(name)
        drawn = [each for each in values if each not in (None, "")]
        if not text or not (drawn or name == "output" or (is_drawn and values)):
            continue
        if any(is_same_text(each, text) for each in drawn or [""]) or _is_same_data(row, name, drawn):
            continue
        if any(has_lost_letters(each, text) for each in drawn):
            raise row.error(f"its {name} is not the one that was drawn: {LOST_LETTERS}")
        raise row.error(
            f"its {name} is not the one that has {case_name}. Give the source as it was when the sample was drawn, "
            "in the same order, or label a new sample."
        )


def _is_same_data(row: Row, name: str, drawn: Sequence[object]) -> bool:
    """A list can be written in a cell in several ways."""
    with suppress(InputError):
        return row.structured(name) in drawn
    return False
