"""Reading a cut cell, or one with "?" for a symbol, as another rater's row has it, so that the whole text is shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.data.files import Row, Rows
from evenhand.data.files.columns import Columns
from evenhand.data.files.rows import FILE, Fault, Layout, Sheet, cells_by_key
from evenhand.jobs.labels.same_cases import DRAWN_PAIR_ID, TEXT_COLUMNS, mirrored
from evenhand.jobs.labels.tables import LONGEST_CELL, comparable_text, is_same_text, may_be_cut

_RATERS_OWN = Columns((), ("label", "covered", "note", "rater"))
_Mended = defaultdict[int, dict[int, dict[Any, Any]]]
"""The true cells, by the `id` of their layout, their row's number and their key."""


def with_whole_cells(tables: Sequence[Rows]) -> list[Rows]:
    """Return tables in which each damaged cell has the whole text, if its case's other rows have just one that fits."""
    for mend in (_lost_symbols, _cut_cells):
        whole = mend([layout for table in tables for layout in table.layouts])
        tables = [
            replace(table, layouts=[replace(each, sheet=_with(each.sheet, whole[id(each)])) for each in table.layouts])
            if any(id(each) in whole for each in table.layouts)
            else table
            for table in tables
        ]
    return list(tables)


def _rows_in(layout: Layout) -> Iterator[Row]:
    return (Row(number, cells, layout) for number, cells in layout.sheet.records() if not isinstance(cells, Fault))


def _lost_symbols(layouts: Sequence[Layout]) -> _Mended:
    """Only an id can show that "x ? 3" was "x ≥ 3", and is no case of its own."""
    by_case: defaultdict[object, list[tuple[Layout, Row, object]]] = defaultdict(list)
    columns = {id(layout): [name for name in layout.keys if not _RATERS_OWN.fits([name])] for layout in layouts}
    for layout in layouts:
        whose = [FILE, *_RATERS_OWN.candidates(layout.keys).get("rater", [])]
        for row in _rows_in(layout):
            if row.text("id"):
                case = _lasting_id(row) or tuple(sorted(comparable_text(row.text(name)) for name in TEXT_COLUMNS))
                by_case[case].append((layout, row, (row.place[0], *map(row.text, whose))))
    whole: _Mended = defaultdict(dict)
    for rows in by_case.values():
        for layout, row, rater in rows:
            others = [other for _, other, theirs in rows if theirs != rater]
            for name in columns[id(layout)] if others else ():
                if "?" in (row.text(name) or "") and len(found := _values_with_symbols(row, name, others)) == 1:
                    whole[id(layout)].setdefault(row.number, {})[layout.keys[name]] = found[0]
    return whole


def _values_with_symbols(row: Row, column: str, others: Sequence[Row]) -> list[Any]:
    """Return the values that could have become a cell. A row that has its very text on either side gives none."""
    saved, found = row.text(column) or "", dict[str, Any]()
    for other in others:
        texts = {name: other.text(name) or "" for name in {column, *mirrored({column: ""})}}
        fitting = {name: text for name, text in texts.items() if is_same_text(text, saved) and not may_be_cut(text)}
        if fitting and all(text.count("?") < saved.count("?") for text in fitting.values()):
            found |= {text: other.get(name) for name, text in fitting.items() if _has_texts_of(other, row)}
    best: dict[str, Any] = {}
    for text in sorted(found, key=lambda text: (text.count("?"), text)):
        if not any(is_same_text(each, text) for each in best):
            best[text] = found[text]
    return list(best.values())


def _cut_cells(layouts: Sequence[Layout]) -> _Mended:
    long_rows: defaultdict[str, list[tuple[Layout, Row]]] = defaultdict(list)
    for layout in layouts:
        for row in _rows_in(layout):
            if _long_texts(row, layout):
                long_rows[_lasting_id(row)].append((layout, row))
    whole: _Mended = defaultdict(dict)
    for rows in long_rows.values():
        for layout, row in rows:
            for name, text in _long_texts(row, layout).items():
                if may_be_cut(text) and len(found := _whole_values(row, name, rows)) == 1:
                    whole[id(layout)].setdefault(row.number, {})[layout.keys[name]] = found[0]
    return whole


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
