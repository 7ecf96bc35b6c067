"""Sections as one page that loads nothing from outside, or as a fragment for a notebook."""

import base64
import hashlib
from bisect import insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evenhand.core.figures import format_figure
from evenhand.core.text import as_text, printable
from evenhand.report import charts
from evenhand.report.sections import Document, Listing, Section

PAGE_ROWS = 50
MAX_LIST_BYTES = 18_000_000  # Small enough to mail.


class _Row(NamedTuple):
    order: Any
    place: int
    encoded: bytes
    """As text, a row with one emoji in it would take four bytes for every character."""
    marks: tuple[str, ...]

    @property
    def html(self) -> Markup:
        return Markup(self.encoded.decode())


@dataclass(frozen=True, slots=True)
class _Drawn:
    """A listing's rows. The first page is in the document, and the rest wait, unrendered, in a template."""

    rows: list[_Row]
    total: int
    flags: dict[str, int]
    facets: dict[str, list[tuple[str, str]]]
    """For each name, its options: the word that marks a row, and the text to show."""


def to_html(document: Document) -> Iterator[str]:
    """In pieces."""
    style, script = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template("page.html")
    pieces = page.generate(document=document, style=Markup(style), script=Markup(script), script_hash=digest)
    return (printable(str(piece)) for piece in pieces)


def to_fragment(section: Section) -> str:
    return printable(_environment().get_template("notebook.html").render(section=section))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": format_figure, "text": as_text, "kind": lambda block: type(block).__name__}
    environment.globals |= {"charts": charts, "drawn": _drawn, "page_rows": PAGE_ROWS}
    return environment


def _drawn(listing: Listing) -> _Drawn:
    """If some rows must be left out, they are the last in the listing's order."""
    draw = getattr(_environment().get_template("rows.html").module, listing.macro)
    rows: list[_Row] = []
    names: dict[str, bool] = {}
    words: dict[tuple[str, str], str] = {}
    size = total = 0
    for total, item in enumerate(listing.items(), 1):
        order = listing.order(item)
        if size > MAX_LIST_BYTES and order >= rows[-1].order:
            continue
        names |= (flags := item.flags)
        marks = [name for name, raised in flags.items() if raised]
        marks += [words.setdefault(each, str(len(words))) for each in getattr(item, "facets", ())]
        insort(rows, row := _Row(order, total, draw(item, marks).encode(errors="replace"), tuple(marks)))
        size += len(row.encoded)
        while size - len(rows[-1].encoded) > MAX_LIST_BYTES:
            size -= len(rows.pop().encoded)
    counts = Counter(mark for row in rows for mark in row.marks)
    options: dict[str, list[tuple[str, str]]] = {}
    for (name, value), word in sorted(words.items(), key=lambda each: each[0][1].casefold()):
        if 0 < counts[word] < len(rows):
            options.setdefault(name, []).append((word, f"{value} ({counts[word]:,})"))
    return _Drawn(rows, total, {name: counts[name] for name in names}, options)
