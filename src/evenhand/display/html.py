"""Sections as one page that loads nothing from outside, or as a fragment for a notebook."""

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evenhand.core.figures import figure
from evenhand.core.text import as_text, printable
from evenhand.display import charts
from evenhand.display.sections import Document, Listing, Section

PAGE_ROWS = 50
MAX_LIST_CHARACTERS = 18_000_000  # Small enough to mail.


@dataclass(frozen=True, slots=True)
class _Drawn:
    """A listing's rows. The first page is in the document, and the rest wait, unrendered, in a template."""

    rows: list[Markup]
    total: int
    flags: Counter[str]
    facets: dict[str, list[tuple[str, str]]]
    """For each name, its options: the word that marks a row, and the text to show."""


def to_html(document: Document) -> str:
    style, script = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template("page.html")
    return printable(page.render(document=document, style=Markup(style), script=Markup(script), script_hash=digest))


def to_fragment(section: Section) -> str:
    return printable(_environment().get_template("notebook.html").render(section=section))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "text": as_text, "kind": lambda block: type(block).__name__}
    environment.globals |= {"charts": charts, "drawn": _drawn, "page_rows": PAGE_ROWS}
    return environment


def _drawn(listing: Listing) -> _Drawn:
    """If some rows must be left out, they are the unremarkable ones, so those with a flag are drawn first."""
    draw = getattr(_environment().get_template("rows.html").module, listing.macro)
    rows: list[Markup] = []
    counts: Counter[str] = Counter()
    facets: Counter[tuple[str, str]] = Counter()
    words: dict[tuple[str, str], str] = {}
    size = total = 0
    for flagged in (True, False):
        for item in listing.items():
            flags = [name for name, raised in item.flags.items() if raised]
            total += flagged
            if bool(flags) is flagged and size <= MAX_LIST_CHARACTERS:
                own = getattr(item, "facets", ())
                facets.update(own)
                rows.append(draw(item, flags + [words.setdefault(each, str(len(words))) for each in own]))
                counts.update({name: int(raised) for name, raised in item.flags.items()})
                size += len(rows[-1])
    options: dict[str, list[tuple[str, str]]] = {}
    for (name, value), count in sorted(facets.items(), key=lambda each: each[0][1].casefold()):
        if count < len(rows):
            options.setdefault(name, []).append((words[name, value], f"{value} ({count:,})"))
    return _Drawn(rows, total, counts, options)
