"""Telling whether a row of labels still has the texts that its rater saw.

The hashes are in the row itself, after its revision, because a file is often sent on without its backup.
"""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from evenhand.core.text import as_text
from evenhand.data.files import Row
from evenhand.data.files.cells import cell_text
from evenhand.data.files.rows import Fault, Layout, Sheet
from evenhand.jobs.labels.backup import REVISION_COLUMN
from evenhand.jobs.labels.sampling import SOURCE_COLUMN, opaque_id
from evenhand.jobs.labels.tables import is_quantity, is_same_text, may_be_resaved

_NEVER_SHOWN = ("id", "prompt_id", SOURCE_COLUMN)
_OTHER_SIDE = {"output_a": "output_b", "output_b": "output_a"}
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff\ufffd]|\\ud[89a-f][0-9a-f]{2}")
"""Half an emoji, in each of the spellings that writing and reading give it."""


def text_hashes(cells: Mapping[str, object]) -> str:
    """Return a hash of each of a case's texts, as in "input:3f2a1c output:9c1d00"."""
    shown = {name: value for name, value in cells.items() if value is not None and name not in _NEVER_SHOWN}
    return " ".join(f"{quote(name)}:{_hash(as_text(value))}" for name, value in shown.items())


def quantities_in(cells: Mapping[str, object]) -> dict[str, str]:
    """Return the cells, besides the id, that a spreadsheet could take for a number, a date or a flag."""
    texts = {name: as_text(value) for name, value in cells.items() if name != "id" and value is not None}
    return {name: text for name, text in texts.items() if is_quantity(text) or text.lower() in ("true", "false")}


def respelt_cells(row: Row, quantities: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the column and the true text of each of a row's `quantities` that is now spelt in another way."""
    for name, text in quantities.items():
        saved = row.get(name)
        is_respelt = saved is not None and (is_same_text(text, saved) or may_be_resaved(text, saved))
        if is_respelt and _hash(text) not in _hashes_of(saved):
            yield name, text


def refuse_changed_texts(sheet: Sheet) -> None:
    """Refuse a row that the labelling page wrote with other texts. A column that is gone is not missed."""
    if REVISION_COLUMN not in sheet.column_keys:
        return
    layout = Layout(sheet, fields=sheet.column_keys, others={})
    for number, cells in sheet.records():
        if isinstance(cells, Fault):
            continue
        row = Row(number, cells, layout)
        for name, written in _written_hashes(row).items():
            if not row.has(name) or written in _hashes_of(row.get(name)):
                continue
            if name in _OTHER_SIDE and written in _hashes_of(row.get(_OTHER_SIDE[name])):
                raise row.error(
                    "its sides have been exchanged since the page wrote it. If each label is for the sides as they "
                    f"now stand, delete the `{REVISION_COLUMN}` column. Otherwise exchange them back."
                )
            raise row.error(
                f"its {name} is not the text that the rater saw. A spreadsheet may have respelt or cut it. To put "
                "the texts back, run the `evenhand label` that wrote the file again. If you edited the text, undo "
                f"that or, to use the file as it is, delete its `{REVISION_COLUMN}` column."
            )


def was_written_with(row: Row, column: str, value: object) -> bool:
    """Return whether the page wrote this value in a row's column, whatever the cell holds now."""
    return _written_hashes(row).get(column) in _hashes_of(value)


def _written_hashes(row: Row) -> dict[str, str]:
    words = (word.partition(":") for word in (row.text(REVISION_COLUMN) or "").split()[1:])
    return {unquote(name): written for name, _, written in words}


def _hashes_of(value: object) -> set[str]:
    """A typed cell has two spellings: 1.0 in JSON is as it was written, and in a workbook it was written as 1."""
    return set(map(_hash, {""} if value is None else {as_text(value), cell_text(value)}))


def _hash(text: str) -> str:
    """Spacing does not count, and nor does an apostrophe that keeps a text from being a formula."""
    return opaque_id("", _HALF_CHARACTER.sub("", text).strip().lstrip("'"))[:6]
