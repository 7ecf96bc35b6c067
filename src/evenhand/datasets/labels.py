"""Labels as people spell them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from evenhand.core.pairs import Winner
from evenhand.core.text import shorten
from evenhand.datasets.columns import folded
from evenhand.datasets.table import Row

T = TypeVar("T")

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


def _read(row: Row, name: str, spellings: Mapping[str, T], advice: str) -> T | None:
    text = row.text(name) or ""
    if (label := spellings.get(_spelling(text))) is None and text.strip():
        raise row.error(f"{name} is {shorten(text, 40)!r}. Write {advice}.")
    return label


@lru_cache(maxsize=64)
def _spelling(text: str) -> str:
    return text if text.lstrip().startswith("-") else folded(text)  # -1 must not read as 1.
