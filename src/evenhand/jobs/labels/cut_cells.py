"""Reading a cell that Excel cut as another rater's row has it, so that a judge is shown the whole text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from evenhand.data.files import Row, Rows
from evenhand.data.files.rows import Fault, Layout, Sheet, cells_by_key
from evenhand.jobs.labels.ratings import TEXT_COLUMNS, may_have_raters
from evenhand.jobs.labels.same_cases import DRAWN_PAIR_ID, mirrored
from evenhand.jobs.labels.tables import LONGEST_CELL, is_same_text, may_be_cut


def with_whole_cells(table: Rows) -> Rows:
    """Return a table in which each cut cell has the whole text, if its case's other rows have just one that fits."""
    if not may_have_raters(table):
        return table
    long_rows: defaultdict[str, list[tuple[Layout, Row]]] = defaultdict(list)
    for layout in table.layouts:
        for number, cells in layout.sheet.records():
            row = None if isinstance(cells, Fault) else Row(number, cells, layout)
            if row is not None and _long_texts(row, layout):
                long_rows[_lasting_id(row)].append((layout, row))
    whole: defaultdict[int, dict[int, dict[Any, Any]]] = defaultdict(dict)
    for rows in long_rows.values():
        for layout, row in rows:
            for name, text in _long_texts(row, layout).items():
                if may_be_cut(text) and len(found := _whole_values(row, name, rows)) == 1:
                    whole[id(layout)].setdefault(row.number, {})[layout.keys[name]] = found[0]
    if not whole:
        return table
    return replace(table, layouts=[replace(each, sheet=_with(each.sheet, whole[id(each)])) for each in table.layouts])


def _long_texts(row: Row, layout: Layout) -> dict[str, str]:
    """A text of emoji and line ends fills a cell with half as many characters."""
    texts = {name: row.text(name) or "" for name in layout.keys}
    return {name: text for name, text in texts.items() if len(text) > LONGEST_CELL // 2 - 100}


def _lasting_id(row: Row) -> str:
    """A drawn pair has an id for each order of its sides."""
    row_id = (row.text("id") or "").lstrip("'")
    return "" if DRAWN_PAIR_ID.fullmatch(row_id) else row_id


def _whole_values(row: Row, column: str, rows: list[tuple[Layout, Row]]) -> list[Any]:
    """Return the different values that a cell could have been cut from, in the rows that have its row's texts."""
    found: dict[str, Any] = {}
    columns = {column, *mirrored({column: ""})}
    for layout, other in rows:
        for name, text in _long_texts(other, layout).items():
            is_whole = name in columns and not may_be_cut(text) and is_same_text(text, row.text(column))
            if is_whole and _has_texts_of(other, row) and not any(is_same_text(text, each) for each in found):
                found[text] = other.get(name)
    return list(found.values())


def _has_texts_of(whole: Row, cut: Row) -> bool:
    """Any column will do, since a rater may have seen the sides exchanged."""
    texts = [whole.text(name) for name in TEXT_COLUMNS]
    shared = [name for name in TEXT_COLUMNS if whole.has(name) and cut.text(name)]
    return all(any(is_same_text(text, cut.text(name)) for text in texts) for name in shared)


def _with(sheet: Sheet, whole: Mapping[int, dict[Any, Any]]) -> Sheet:
    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            yield number, cells_by_key(cells) | whole[number] if number in whole else cells

    return replace(sheet, records=records)
