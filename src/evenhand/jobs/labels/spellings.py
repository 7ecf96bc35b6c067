"""Labels as people spell them."""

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
SCALE = "label_scale"
"""The column in which a table gives its own scale, as "1 to 5". Labels alone cannot: all may be 1, or none 5."""

# Bare numbers are left out: 1 is output a in some data sets and output b in others.
_WINNERS = {
    spelling: winner
    for winner, spellings in {
        Winner.A: "a modela outputa responsea answera model1 output1 response1 answer1 left first a>b",
        Winner.B: "b modelb outputb responseb answerb model2 output2 response2 answer2 right second b>a",
        Winner.TIE: "tie tied draw equal same both neither bothbad bothgood tie(bothbad) a=b",
    }.items()
    for spelling in spellings.split()
}
_FLAGS = {
    spelling: flag
    for flag, spellings in {
        True: "yes y true t pass passed good correct 1 1.0 1,0",
        False: "no n false f fail failed bad incorrect 0 0.0 0,0",
    }.items()
    for spelling in spellings.split()
}


def read_winner(row: Row, name: str) -> Winner | None:
    return _read(row, name, _WINNERS, "a, b or tie")


def read_flag(row: Row, name: str) -> bool | None:
    return _read(row, name, _FLAGS, "yes or no (or pass or fail, 1 or 0)")


def check_scale(scale: Scale | None) -> None:
    if scale is not None and not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError(f"A scale runs from a lower number to a higher one, not from {scale[0]} to {scale[1]}.")


def read_scores(rows: Sequence[Row], scale: Scale | None, otherwise: Scale | None = None) -> list[float | None]:
    """Each row's label from 0 to 1. `otherwise` is the scale to assume if none is given and they exceed 0 to 1."""
    scale = _stated_scale(rows, scale)
    check_scale(scale)
    labels = [_label(row) for row in rows]
    if scale is None and otherwise and any(isinstance(label, float) and not 0 <= label <= 1 for label in labels):
        scale = otherwise
        read_as = f"The labels are read on the scale {scale[0]:g} to {scale[1]:g}."
        warn_all([f"{read_as} For another, give {option('label_scale')}."])
    low, high = scale or (0, 1)
    for row, label in zip(rows, labels, strict=True):
        if isinstance(label, float) and not low <= label <= high:
            raise row.error(
                f"label is {label:g}, outside the scale {low:g} to {high:g}. "
                f"Give the scale that people used, as in {as_typed('--label-scale 1 5', 'label_scale=(1, 5)')}."
            )
    return [
        None if label is None else float(label) if isinstance(label, bool) else (label - low) / (high - low)
        for label in labels
    ]


def _stated_scale(rows: Sequence[Row], scale: Scale | None) -> Scale | None:
    for text, row in {row.text(SCALE): row for row in reversed(rows)}.items():
        if not text:
            continue
        if not (ends := re.fullmatch(r"\s*(-?\d+\.?\d*) to (-?\d+\.?\d*)\s*", text)):
            raise row.error(f"{SCALE} is {shorten(text, 40)!r}. Write it as in '1 to 5'.")
        stated = float(ends[1]), float(ends[2])
        if scale and tuple(scale) != stated:
            raise row.error(
                f"{SCALE} is {text}, so the labels cannot be read on the scale {scale[0]:g} to {scale[1]:g}."
            )
        scale = stated
    return scale


def _label(row: Row) -> float | bool | None:
    text = (row.text("label") or "").strip()
    if any(character.isdigit() for character in text):
        return row.number_in("label")
    try:
        return read_flag(row, "label")
    except InputError:
        raise row.error(f"label is {shorten(text, 40)!r}. Write yes or no, pass or fail, or a number.") from None


def read_shares(rows: Sequence[Row]) -> list[float | None]:
    """Each row's label for a pair, as output a's share of the win."""
    texts = [(row.text("label") or "").strip() for row in rows]
    # Beside a 2, a 1 is the first output. Beside a 0 it could be either, and `read_winner` refuses it.
    numbered = {"1": Winner.A, "2": Winner.B} if "2" in texts and "0" not in texts else {}
    winners = (
        numbered[text] if text in numbered else read_winner(row, "label") for row, text in zip(rows, texts, strict=True)
    )
    return [None if winner is None else winner.share for winner in winners]


def read_covered(row: Row, ids: Collection[str]) -> set[str]:
    """From a list of ids, or from text with semicolons, commas or lines between them."""
    if not row.has("covered"):
        raise row.error("it has no `covered`. Where people found no item, give an empty list.")
    given = row.structured("covered")
    if not isinstance(given, list):
        text = "" if given is None else cell_text(given)
        parts = (part.strip() for part in re.split(r"[;\n]", text))
        given = [piece for part in parts for piece in ([part] if part in ids else part.split(","))]
    spellings = {id.casefold(): id for id in ids}
    names = [name if name in ids else spellings.get(name.casefold(), name) for name in map(_id_text, given) if name]
    if stray := next((name for name in names if name not in ids), None):
        raise row.error(f"`covered`: {unknown_name('item', stray, ids)}")
    return set(names)


def _id_text(value: object) -> str:
    return " ".join(cell_text(value).split())


def _read(row: Row, name: str, spellings: Mapping[str, T], advice: str) -> T | None:
    text = row.text(name) or ""
    if (label := spellings.get(_spelling(text))) is None and text.strip():
        raise row.error(f"{name} is {shorten(text, 40)!r}. Write {advice}.")
    return label


@lru_cache(maxsize=64)
def _spelling(text: str) -> str:
    return text if text.lstrip().startswith("-") else fold_name(text)  # -1 must not read as 1.
