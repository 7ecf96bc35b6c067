"""Reading the value of a number, a date, a time or a flag, however a spreadsheet has spelt it."""

import re
from collections.abc import Hashable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import product
from typing import NamedTuple

_LONGEST = 400
_KEPT_DIGITS = 15
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_AMOUNT = re.compile(r"([+-]?)([$€£¥]?)((?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d{1,3})?) ?([%€]?)", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d[1-9]", re.ASCII)
_TIME = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d))?|(?= ?[ap]m))(?: ?([ap])m)?", re.ASCII)
_DATE = re.compile(rf"(\d+)([-/. ])(\d\d?|{'|'.join(_MONTHS)})\2(\d+)(?:[ t]({_TIME.pattern}))?", re.ASCII)
_MONTH_NAME = re.compile(
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)\b"
)
_ANY_DATE = re.compile(
    rf"(\d{{1,4}}|[a-z]{{3}})([-/. ])(\d\d?|[a-z]{{3}})(?:,?\2(\d{{1,4}}))?(?:[ t]({_TIME.pattern}))?", re.ASCII
)


class _Reading(NamedTuple):
    """One way to read a date. The year has its 4 digits, its last 2 or none."""

    year: str
    month: int
    day: int
    time: tuple[int, ...]


def value_spelt_by(text: str) -> Hashable:
    """Return what all the spellings of one value share, or None for any other text."""
    if len(text) > _LONGEST:
        return None
    text = text.lower()
    return text if text in ("true", "false") else _amount(text) or _time(text) or _date(text)


def is_respelt_number(original: str, saved: str) -> bool:
    """Return whether a number was saved with the digits that a spreadsheet keeps, as in 3,142, or as 0.5 for 50%."""
    if max(len(original), len(saved)) > _LONGEST:
        return False
    # A spreadsheet drops a fraction's last zeros, so 1,000 is never one.
    saved = saved.replace(",", ".") if _DECIMAL_COMMA.fullmatch(saved) else saved
    before, after = _amount(original.lower()), _amount(saved.lower())
    if before and after and (before[1], after[1]) == ("%", ""):  # A workbook keeps 50% as 0.5.
        before = before[0].scaleb(-2), ""
    if not before or not after or before[1] != after[1]:
        return False
    kept = [Context(_KEPT_DIGITS, rounding).plus(before[0]) for rounding in (ROUND_DOWN, ROUND_HALF_UP)]
    return after[0] in (*kept, Decimal(repr(float(before[0]))))


def is_respelt_date(original: str, saved: str) -> bool:
    """Return whether two texts can be read as one date, taking either the day or the month first."""
    if max(len(original), len(saved)) > _LONGEST:
        return False
    (mark, before), (saved_mark, after) = _readings(original), _readings(saved)
    # A spreadsheet writes 2/7/2027 in the order in which it read it, so 7/2/2027 is another date.
    is_one_form = mark == saved_mark and len(before) == len(after)
    return any(
        one[1:] == other[1:] and _is_same_year(one.year, other.year)
        for one, other in (zip(before, after, strict=True) if is_one_form else product(before, after))
    )


def _is_same_year(first: str, second: str) -> bool:
    return first == second if len(first) == len(second) else first[-2:] == second[-2:]


def _readings(text: str) -> tuple[str, list[_Reading]]:
    """Return the mark between a date's parts, and each way to read it. 1/2 may be a fraction, so it has none."""
    text, names = _MONTH_NAME.subn(lambda name: name[0][:3], text.lower())
    found = _ANY_DATE.fullmatch(text)
    if not found:
        return "", []
    first, mark, middle, last = found.groups("")[:4]
    time = _time(found[5] or "0:00")
    if time is None or (not names and (mark == " " or not last)):
        return "", []
    orders = [(first, middle, last)] if len(first) == 4 else [(last, middle, first), (last, first, middle)]
    readings = [
        _Reading(year, _MONTHS.index(month) + 1 if names else int(month), int(day), time)
        for year, month, day in orders
        if day.isdigit() and (month in _MONTHS if names else month.isdigit())
    ]
    return mark, [
        each for each in readings if len(each.year) in (0, 2, 4) and 0 < each.month <= 12 and 0 < each.day <= 31
    ]


def _amount(text: str) -> tuple[Decimal, str] | None:
    found = _AMOUNT.fullmatch(text)
    if not found:
        return None
    sign, currency, digits, unit = found.groups()
    digits = digits.replace(",", "" if _THOUSANDS.fullmatch(digits) else ".")
    return (Decimal(sign + digits).normalize(Context(_LONGEST)), currency + unit) if digits.count(".") < 2 else None


def _time(text: str) -> tuple[int, ...] | None:
    found = _TIME.fullmatch(text)
    if not found:
        return None
    hour, minute, second = map(int, found.groups("0")[:3])
    if not found[4]:
        return hour, minute, second
    return (hour % 12 + 12 * (found[4] == "p"), minute, second) if hour <= 12 else None


def _date(text: str) -> Hashable:
    """A date such as 2/7/2027 may be in February or July, so it equals only those that are in the same order."""
    found = _DATE.fullmatch(text)
    if not found or 4 not in (len(found[1]), len(found[4])) or min(len(found[1]), len(found[4])) > 2:
        return None
    if found[2] == " " and found[3] not in _MONTHS:
        return None
    first, last, time = int(found[1]), int(found[4]), _time(found[5] or "0:00")
    if time is None:
        return None
    middle = _MONTHS.index(found[3]) + 1 if found[3] in _MONTHS else int(found[3])
    if len(found[1]) == 4:
        return first, middle, last, time
    if found[3] in _MONTHS or first > 12 or first == middle:
        return last, middle, first, time
    return (last, first, middle, time) if middle > 12 else ("either order", last, first, middle, time)
