"""Writing tables of labels, and comparing their texts after a trip through a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from os import PathLike

from evenhand.core.text import as_text
from evenhand.data.cases.escapes import with_escaped_column
from evenhand.data.files import write_rows
from evenhand.data.files.cells import cell_text
from evenhand.data.files.writing import holds_objects
from evenhand.jobs.labels.sampling import Cells, with_same_columns

LONGEST_CELL = 32_767
"""The most characters that Excel keeps in a cell. It counts an emoji as two."""
LOST_LETTERS = (
    'some of its letters have become "?", as when a spreadsheet saves plain CSV. Copy the labels into the table as it '
    'was drawn, and save that as "CSV UTF-8" or .xlsx.'
)
"""Why a row is refused if it `has_lost_letters`. To save the damaged file again would not bring them back."""

_COMPARED_LETTERS = 10_000
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d\d?[-. ]+{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d+"
    r"|\d\d?/\d\d?/\d+|\d\d?[-.]\d\d?[-.]\d{4}|\d{4}[-/]\d\d?[-/]\d\d?)"
    r"([ T][\d:]+)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"[^\W\d_]+")
_WORD_IN_QUANTITY = re.compile(rf"[etz]|[ap]m|{_MONTH}", re.IGNORECASE)


def write_table(path: str | PathLike[str], rows: Iterable[Cells]) -> None:
    """Write rows for people to label. In a format for spreadsheets, each row says which of its cells are escaped."""
    if not holds_objects(path):
        rows = map(with_escaped_column, rows)
    write_rows(path, with_same_columns(list(rows)))


def overlong_rows(rows: Sequence[Cells]) -> list[int]:
    """Return the number, as a spreadsheet gives it, of each row with a cell that Excel would cut."""
    return [
        number
        for number, row in enumerate(rows, 2)
        if any(len(str(as_text(cell)).encode("utf-16-le", "replace")) > 2 * LONGEST_CELL for cell in row.values())
    ]


def comparable_text(value: object) -> str:
    """Return the part of a value that survives a trip through a spreadsheet: its first letters and digits, caseless.

    A spreadsheet may change spacing, punctuation and case, and it cuts a cell at 32,767 characters.
    """
    if value is None:
        return ""
    letters_and_digits = "".join(filter(str.isalnum, cell_text(value)[:32_000]))
    return letters_and_digits.casefold()[:_COMPARED_LETTERS]


def plain_number(value: object) -> str | None:
    """Return a number in one spelling, with the 15 digits that a spreadsheet keeps, or None for any other value."""
    text = "" if value is None else cell_text(value).strip()
    if len(text) > 400 or not _NUMBER.fullmatch(text):
        return None
    return f"{float(text.replace(',', '.')):.15g}"


def is_same_text(original: object, saved: object) -> bool:
    """Return whether a cell says what it did before a spreadsheet saved it, as 3.5 does for 3.50."""
    if comparable_text(original) == comparable_text(saved):
        return True
    return plain_number(original) is not None and plain_number(original) == plain_number(saved)


def is_whole_or_cut(original: object, saved: object) -> bool:
    """Return whether a cell is the same text to its end, which may be where a spreadsheet cut it."""
    if not is_same_text(original, saved):
        return False
    if len(comparable_text(saved)) < _COMPARED_LETTERS and len(cell_text(saved)) < 32_000:
        return True
    before, after = ("".join(filter(str.isalnum, cell_text(value))).casefold() for value in (original, saved))
    return before.startswith(after)


def may_be_resaved(original: object, saved: object) -> bool:
    """Return whether a spreadsheet could have made one text of the other, even if what it says has changed.

    It writes dates, times, amounts and long numbers in its own way, and loses the letters that its encoding lacks.
    """
    before, after = ("" if value is None else cell_text(value) for value in (original, saved))
    if is_quantity(before) and len(after) <= 40 and any(map(str.isdigit, after)) and len(_WORD.findall(after)) <= 2:
        return True
    return has_lost_letters(before, after)


def has_lost_letters(original: object, saved: object) -> bool:
    """Return whether a text is another with "?" for the letters that an encoding lacks."""
    before, after = ("" if value is None else cell_text(value) for value in (original, saved))
    return after.count("?") > before.count("?") and _ascii_part(before) == _ascii_part(after)


def about_ids_made_dates(unmatched: Iterable[str], others: Iterable[str]) -> str | None:
    """Return the cause and the cure, if an id that matches none of the `others` looks like one of them made a date."""
    forms = {_form(each) for each in others if is_quantity(each) and not each.isdigit()}
    date = next((each for each in unmatched if _DATE.fullmatch(each) and forms and _form(each) not in forms), None)
    return date and (
        f"A spreadsheet seems to have turned ids into dates, such as {date!r}. Put back the ids as they were written, "
        "and import that column as text."
    )


def _form(text: str) -> str:
    return _WORD.sub("a", re.sub(r"\d+", "0", text))


def _ascii_part(text: str) -> str:
    return comparable_text(text[:32_000].encode("ascii", "ignore").decode())


def is_quantity(text: str) -> bool:
    """Return whether a spreadsheet could take a text for a number, an amount, a date or a time."""
    has_digits = len(text) <= 40 and any(map(str.isdigit, text))
    return has_digits and all(map(_WORD_IN_QUANTITY.fullmatch, _WORD.findall(text)))
