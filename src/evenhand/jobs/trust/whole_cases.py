"""Showing a case whole, with what people and judges said of it. An answer cannot be weighed without its question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evenhand.core.text import excerpt, shorten
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.judging.metrics.base import column_in

CLOSE_ENOUGH = 0.2001
"""A smaller gap, on a scale of 0 to 1, is for a calibration to close, and is no disagreement."""
LISTED_DISAGREEMENTS = 10
SHOWN_IN_TERMINAL = 5
LONGEST_STORED = 20_000
"""The characters of each text that a result keeps."""
LONGEST_IN_TABLE = 160


@dataclass(frozen=True, slots=True)
class GivenVerdict:
    """What one person or judge said of a case, and why."""

    who: str
    verdict: str
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class WholeCase:
    """One item of a report's list of labelled cases.

    Attributes:
        id: The case's id.
        texts: What `case_texts` gives.
        opinions: What people said, and then what each judge did.
        flags: For each word to filter by, whether it applies.
        facets: The slices that it is in.
        gap: How far apart the opinions are, from 0 to 1.
    """

    id: str
    texts: Mapping[str, str]
    opinions: Sequence[GivenVerdict]
    flags: Mapping[str, bool]
    facets: Sequence[tuple[str, str]] = field(default=())
    gap: float = 0.0

    @property
    def headed_texts(self) -> list[tuple[str, str]]:
        """Each text under its heading."""
        return [(_heading(name), text) for name, text in self.texts.items()]


def case_texts(item: Case | Pair, shows: Sequence[str] = ()) -> dict[str, str]:
    """Return all that a judge may read of a case, by field. What the sides of a pair do not share ends in _a or _b.

    `shows` names the columns that a metric reads, in case it reads any beyond the fields.
    """
    if not isinstance(item, Pair):
        texts = _texts(item)
        texts |= {name: item.shown(column_in(item, name) or name) for name in shows if name not in texts}
        return {name: text for name, text in texts.items() if text}
    a, b = _texts(item.a), _texts(item.b)
    shared = {name: a[name] for name in a if name in PROMPT_FIELDS and a[name] == b[name]}
    own = {f"{name}_{side}": texts[name] for side, texts in (("a", a), ("b", b)) for name in a if name not in shared}
    return {name: text for name, text in (shared | own).items() if text}


def stored_texts(item: Case | Pair, shows: Sequence[str] = ()) -> dict[str, str]:
    """Return a case's texts as a result keeps them: without images, and cut only if they are very long."""
    return {name: excerpt(text, LONGEST_STORED) for name, text in case_texts(item, shows).items()}


def in_one_cell(case_id: str, texts: Mapping[str, str]) -> str:
    """Return a case for a table, with a line for the start of each text."""
    lines = [f"{_heading(name)}: {shorten(text, LONGEST_IN_TABLE)}" for name, text in texts.items() if text]
    return "\n".join([shorten(case_id, 40), *lines])


def _texts(case: Case) -> dict[str, str]:
    texts = {name: case.shown(name) for name in ("system", "input", "context", "expected", "trajectory", "output")}
    texts["input"] = f"{case.beside_input}\n{texts['input']}".strip()
    if case.is_conversation:  # Its steps are only the input and the output again.
        texts["trajectory"] = ""
    if case.output is not None and not texts["output"].strip():
        texts["output"] = "(blank)"
    return texts


def _heading(name: str) -> str:
    """Return "Output A" for output_a."""
    if name.endswith(("_a", "_b")):
        return f"{name[:-2].capitalize()} {name[-1].upper()}"
    return name.capitalize()
