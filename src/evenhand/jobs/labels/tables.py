"""Writing tables of labels, and comparing their texts after a trip through a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os import PathLike
from unicodedata import normalize

from evenhand.core.text import as_text
from evenhand.data.cases.escapes import with_escaped_column
from evenhand.data.files import write_rows
from evenhand.data.files.cells import cell_text
from evenhand.data.files.writing import holds_objects, looks_like_formula
from evenhand.jobs.labels.quantities import is_respelt_date, is_respelt_number, value_spelt_by
from evenhand.jobs.labels.sampling import Cells, with_same_columns

LONGEST_CELL = 32_767
"""The most characters that Excel keeps in a cell. It counts an emoji as two."""
LOST_LETTERS = (
    'some of its letters have become "?", as when a spreadsheet saves plain CSV. Copy the labels into the table as it '
    'was drawn, and save that as "CSV UTF-8" or .xlsx.'
)
"""Why a row is refused if it `has_lost_letters`. To save the damaged file again would not bring them back."""

_COMPARED_LETTERS = 10_000
_LOST_AT_CUT = 2
"""A cut cell may since have lost its escape, and half an emoji."""
_NEVER_KEPT = re.compile(r"[\0-\x08\x0e-\x1b\ud800-\udfff\ufeff\ufffd]|\\ud[89a-f][0-9a-f]{2}|_x000D_")
"""Control characters, half an emoji in each of its spellings, and a workbook's escape for a carriage return."""
_SYMBOLS = re.compile(r"(?:[^\w\0-\x7f]|\?)+")
_PIECE = re.compile(rf"{_SYMBOLS.pattern}|[\w\0->@-\x7f]+")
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
    """Return a value's first letters and digits, caseless. Stored hashes are made of this, so it must not change.

    Different texts, such as -54 and 5.4, may share it. It finds candidates, and `is_same_text` decides.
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
    """Return whether two cells are equal apart from what a spreadsheet does. Signs, punctuation and case count.

    It changes white space, cuts a long cell, respells a number, a date or a flag, and writes "?" for a symbol that its
    encoding lacks.
    """
    if _text(original) == _text(saved):
        return True
    before, after = _tidied(original), _tidied(saved)
    if (value_spelt_by(before) or before) == (value_spelt_by(after) or after):
        return True
    if is_respelt_number(before, after) or is_respelt_date(before, after):
        return True
    is_cut = may_be_cut(_text(saved))
    return (is_cut and before.startswith(after)) or _has_lost_symbols(before, after, is_cut=is_cut)


def is_either_resaved(first: object, second: object) -> bool:
    """Return `is_same_text` for two raters' cells, of which either may be the original."""
    return is_same_text(first, second) or is_same_text(second, first)


def text_key(value: object) -> str:
    """Return what a cell shares with those that are the same text, if a spreadsheet lost no part of either."""
    text = _tidied(value)
    return f"\0{spelt!r}" if (spelt := value_spelt_by(text)) else text


def question_key(question: str) -> str:
    """Return what two typings of one question share. Its case and its closing mark do not count."""
    return _tidied(question).casefold().rstrip(".?! ")


def may_be_cut(text: str) -> bool:
    """Return whether a text is as long as Excel leaves one that it cuts. Its line ends may since have changed."""
    length, line_ends = len(text.encode("utf-16-le", "replace")) // 2, text.count("\r\n")
    return length - line_ends <= LONGEST_CELL <= length + text.count("\n") - line_ends + _LOST_AT_CUT


def _text(value: object) -> str:
    return "" if value is None else cell_text(value)


def _tidied(value: object) -> str:
    """Return a text without its escape and the characters that no file keeps, and with plain spacing."""
    text = _text(value)
    if text.startswith("'") and looks_like_formula(text[1:]):
        text = text[1:]
    return " ".join(normalize("NFC", _NEVER_KEPT.sub("", text)).split())


def _has_lost_symbols(before: str, after: str, *, is_cut: bool) -> bool:
    """Return whether a text is another with "?" for symbols such as an arrow. An emoji may have become two."""
    if "?" not in after or before.isascii():
        return False
    pieces = _PIECE.findall(after)
    for place, (whole, saved) in enumerate(zip_longest(_PIECE.findall(before), pieces, fillvalue=""), 1):
        if whole != saved and not (is_cut and place >= len(pieces) and whole.startswith(saved)):
            is_lost = _SYMBOLS.fullmatch(whole) and _SYMBOLS.fullmatch(saved) and saved.count("?") > whole.count("?")
            if not (is_lost and set(saved) <= {"?", *whole}):
                return False
    return True


def may_be_resaved(original: object, saved: object) -> bool:
    """Return whether a spreadsheet could have made one text of the other, even if what it says has changed.

    It writes dates, times, amounts and long numbers in its own way, and loses the letters that its encoding lacks.
    """
    before, after = _text(original), _text(saved)
    if is_quantity(before) and len(after) <= 40 and any(map(str.isdigit, after)) and len(_WORD.findall(after)) <= 2:
        return True
    return has_lost_letters(before, after)


def has_lost_letters(original: object, saved: object) -> bool:
    """Return whether a text is another with "?" for the letters that an encoding lacks."""
    before, after = _text(original), _text(saved)
    has_more_marks = after.count("?") > before.count("?")
    return has_more_marks and not before.isascii() and _ascii_part(before) == _ascii_part(after)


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
