"""Reading labels in the many ways that people spell them."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.text import shorten
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import fold_name
from evenhand.data.files.rows import Row
from evenhand.judging.results.pairs import Winner

T = TypeVar("T")
Scale = tuple[float, float]
"""The lowest and the highest point of a scale."""
SCALE_COLUMN = "label_scale"
"""The column in which a table states its scale, as "1 to 5". The labels alone cannot: all may be 1, or none 5."""
ASKED_COLUMN = "asked"
"""The column in which a table states the question that its labels answer."""


def _by_spelling(spellings: Mapping[T, str]) -> dict[str, T]:
    """Turn each label's spellings, with spaces between them, into a table from spelling to label."""
    return {spelling: label for label, words in spellings.items() for spelling in words.split()}


# Bare numbers are left out: 1 is output a in some data sets and output b in others.
_WINNERS = _by_spelling(
    {
        Winner.A: "a modela outputa responsea answera model1 output1 response1 answer1 left first a>b awins awinner",
        Winner.B: "b modelb outputb responseb answerb model2 output2 response2 answer2 right second b>a bwins bwinner",
        Winner.TIE: "tie tied draw equal same both neither bothbad bothgood tie(bothbad) a=b",
    }
)
_FLAGS = _by_spelling(
    {
        True: "yes y true t pass passed good correct 1 1.0 1,0",
        False: "no n false f fail failed bad incorrect 0 0.0 0,0",
    }
)


def read_winner(row: Row, column: str) -> Winner | None:
    """Return the winner that a cell names, or None if it is blank. An unknown spelling is refused."""
    return _read_spelled(row, column, _WINNERS, "a, b or tie")


def read_flag(row: Row, column: str) -> bool | None:
    """Return whether a cell says yes, or None if it is blank. An unknown spelling is refused."""
    return _read_spelled(row, column, _FLAGS, "yes or no (or pass or fail, 1 or 0)")


def check_scale(scale: Scale | None) -> None:
    """Refuse a scale that does not rise from one finite number to another."""
    if scale is not None and not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError(f"A scale runs from a lower number to a higher one, not from {scale[0]} to {scale[1]}.")


def read_scores(rows: Sequence[Row], scale: Scale | None) -> list[float | None]:
    """Return each row's label from 0 to 1, or None where it is blank. Yes is 1 and no is 0 on any scale.

    Args:
        rows: Rows with a `label` column.
        scale: The scale that the user gave. It must agree with any that the rows state.
    """
    low, high = scale_of(rows, scale) or (0, 1)
    scores: list[float | None] = []
    for row in rows:
        label = read_number_or_flag(row)
        if label is None:
            scores.append(None)
        elif isinstance(label, bool):
            scores.append(float(label))
        elif low <= label <= high:
            scores.append((label - low) / (high - low))
        else:
            raise row.error(
                f"label is {label:g}, outside the scale {low:g} to {high:g}. "
                f"Give the scale that people used, as in {as_typed('--label-scale 1 5', 'label_scale=(1, 5)')}."
            )
    return scores


def scale_of(rows: Sequence[Row], scale: Scale | None, fallback_scale: Scale | None = None) -> Scale | None:
    """Return the scale of some rows' labels, or None if nothing says that they have one.

    Args:
        rows: Rows with a `label` column.
        scale: The scale that the user gave. It must agree with any that the rows state.
        fallback_scale: The scale to assume if none is given or stated, and some label is outside 0 to 1.
    """
    scale = _stated_scale(rows, scale)
    check_scale(scale)
    if scale or not fallback_scale:
        return scale
    if all(label is None or 0 <= label <= 1 for label in map(read_number_or_flag, rows)):
        return None
    assumption = f"The labels are read on the scale {fallback_scale[0]:g} to {fallback_scale[1]:g}."
    warn_all([f"{assumption} For another, give {option('label_scale')}."])
    return fallback_scale


def _stated_scale(rows: Sequence[Row], scale: Scale | None) -> Scale | None:
    """Return the scale that the rows state, or else the one given. Two different scales are refused."""
    first_row_by_text = {row.text(SCALE_COLUMN): row for row in reversed(rows)}
    for text, row in first_row_by_text.items():
        if not text:
            continue
        ends = re.fullmatch(r"\s*(-?\d+\.?\d*) to (-?\d+\.?\d*)\s*", text)
        if ends is None:
            raise row.error(f"{SCALE_COLUMN} is {shorten(text, 40)!r}. Write it as in '1 to 5'.")
        stated = float(ends[1]), float(ends[2])
        if scale and tuple(scale) != stated:
            raise row.error(
                f"{SCALE_COLUMN} is {text}, so the labels cannot be read on the scale {scale[0]:g} to {scale[1]:g}."
            )
        scale = stated
    return scale


def read_number_or_flag(row: Row) -> float | bool | None:
    """Return a row's label as it is written: a number, or a bool for a word such as yes. None is a blank."""
    text = (row.text("label") or "").strip()
    if any(character.isdigit() for character in text):
        return row.number_in("label")
    try:
        return read_flag(row, "label")
    except InputError:
        raise row.error(f"label is {shorten(text, 40)!r}. Write yes or no, pass or fail, or a number.") from None


def names_a_side(row: Row) -> bool:
    """Return whether a row's label is one that only a pair can have, such as "a" or "tie"."""
    return _fold_spelling(row.text("label") or "") in _WINNERS


def looks_like_label(text: str) -> bool:
    """Return whether a cell could be a label of any kind: yes or no, a side, or a number from 0 to 10."""
    folded = _fold_spelling(text)
    return folded in _FLAGS or folded in _WINNERS or bool(re.fullmatch(r"\d([.,]\d+)?|10([.,]0+)?", text.strip()))


def read_shares(rows: Sequence[Row]) -> list[float | None]:
    """Return each row's label for a pair as output a's share of the win, or None where it is blank."""
    texts = [(row.text("label") or "").strip() for row in rows]
    # Beside a 2, a 1 is the first output. Beside a 0 it could be either, and is refused.
    if "0" in texts and "2" in texts:
        raise rows[texts.index("0")].error("label is '0', which could be a tie or a side. Write 1, 2 or tie.")
    by_number = {"1": Winner.A, "2": Winner.B} if "2" in texts else {}
    shares: list[float | None] = []
    for row, text in zip(rows, texts, strict=True):
        winner = by_number[text] if text in by_number else read_winner(row, "label")
        shares.append(None if winner is None else winner.share)
    return shares


def read_covered(row: Row, ids: Collection[str] | None) -> set[str]:
    """Return the checklist items that a row's `covered` names, in any letter case. An unknown item is refused.

    The cell is a list of ids, or text with semicolons, commas or line breaks between them. If the checklist's `ids`
    are not known, each is taken as it is written.
    """
    if not row.has("covered"):
        raise row.error("it has no `covered`. Where people found no item, give an empty list.")
    cell = row.structured("covered")
    values = cell if isinstance(cell, list) else _split_ids(cell, ids or ())
    by_folded_id = {item_id.casefold(): item_id for item_id in ids or ()}
    covered = set()
    for value in values:
        name = " ".join(cell_text(value).split())
        if not name:
            continue
        if ids is None or name in ids:
            covered.add(name)
        elif name.casefold() in by_folded_id:
            covered.add(by_folded_id[name.casefold()])
        else:
            raise row.error(f"`covered`: {unknown_name('item', name, ids)}")
    return covered


def _split_ids(cell: object, ids: Collection[str]) -> list[str]:
    """Split a cell into ids. An id may hold a comma, so a part that is itself an id is not split further."""
    if cell is None:
        return []
    pieces: list[str] = []
    for part in re.split(r"[;\n]", cell_text(cell)):
        text = part.strip()
        pieces += [text] if text in ids else text.split(",")
    return pieces


def _read_spelled(row: Row, column: str, spellings: Mapping[str, T], valid_labels: str) -> T | None:
    text = row.text(column) or ""
    label = spellings.get(_fold_spelling(text))
    if label is None and text.strip():
        raise row.error(f"{column} is {shorten(text, 40)!r}. Write {valid_labels}.")
    return label


@lru_cache(maxsize=64)
def _fold_spelling(text: str) -> str:
    if text.lstrip().startswith("-"):  # Folding drops hyphens, and -1 must not read as 1.
        return text
    return fold_name(text)
