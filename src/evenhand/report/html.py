"""Rendering a report as one page that loads nothing from outside, or a section as a fragment for a notebook."""

import base64
import hashlib
import re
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
from evenhand.core.images import without_images
from evenhand.core.text import as_text, printable, shorten
from evenhand.report import charts
from evenhand.report.filters import FilterOption, ListingFilters, marks_of
from evenhand.report.images import PageImages
from evenhand.report.sections import Document, Listing, Section, text_form

PAGE_ROWS = 50
MAX_LIST_BYTES = 18_000_000  # Small enough to mail.


class _RenderedItem(NamedTuple):
    """One item of a listing, as HTML. Items sort by their first two fields."""

    order: Any
    number: int
    encoded: bytes
    """The HTML in UTF-8. As a string, an item with one emoji in it would take four bytes for every character."""
    marks: tuple[str, ...]
    """The words by which the page's filters find the item."""

    @property
    def html(self) -> Markup:
        return Markup(self.encoded.decode())


@dataclass(frozen=True, slots=True)
class _RenderedListing:
    """The items of a listing that fit on the page, and the choices for its filters."""

    rows: list[_RenderedItem]
    total: int
    """The number of items, including those that were left out."""
    flags: list[FilterOption]
    facets: dict[str, list[FilterOption]]


def to_html(document: Document) -> Iterator[str]:
    """Return a report's page in pieces, so that it can be written without being joined in memory."""
    style = _read_asset("page.css")
    script = _read_asset("page.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template("page.html")
    pieces = page.generate(
        document=document,
        images=PageImages(document.find_image),
        style=Markup(style),
        script=Markup(script),
        script_hash=script_hash,
    )
    return (printable(str(piece)) for piece in pieces)


def to_fragment(section: Section) -> str:
    """Return a section as HTML for a notebook, with no charts, style or script."""
    return printable(_environment().get_template("notebook.html").render(section=section))


def _read_asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": format_figure,
        "text": as_text,
        "without_images": without_images,
        "shorten": shorten,
        "marks": marks_of,
        "text_form": text_form,
        "split_headline": _split_headline,
        "spelt_range": _spelt_range,
        "kind": lambda block: type(block).__name__,
    }
    environment.globals |= {"charts": charts, "render_listing": _render_listing, "page_rows": PAGE_ROWS}
    return environment


def _split_headline(headline: str) -> tuple[str, str]:
    """Return a headline's first sentence, which is its verdict, and the rest."""
    verdict = re.split(r"(?<=\.) ", headline, maxsplit=1)[0]
    return verdict, headline[len(verdict) :].strip()


def _spelt_range(bracketed: str, figure: str) -> str:
    """Return an interval that is kept short for a terminal, such as "76, 86", as "76% to 86%"."""
    ends = re.fullmatch(r"([-+]?[\d.]+), ([-+]?[\d.]+)", bracketed)
    unit = "%" if figure.endswith("%") else ""
    return f"{ends[1]}{unit} to {ends[2]}{unit}" if ends else bracketed


def _render_listing(listing: Listing) -> _RenderedListing:
    """Render a listing's items up to `MAX_LIST_BYTES`. Those that are left out are the last in the listing's order."""
    macro = getattr(_environment().get_template("rows.html").module, listing.macro)
    rows: list[_RenderedItem] = []
    filters = ListingFilters()
    size = 0
    total = 0
    for item in listing.items():
        total += 1
        order = listing.order(item)
        if size > MAX_LIST_BYTES and order >= rows[-1].order:
            continue

        marks = filters.marks(item.flags, listing.facets(item))
        encoded = macro(item, marks).encode(errors="replace")
        insort(rows, _RenderedItem(order=order, number=total, encoded=encoded, marks=tuple(marks)))
        size += len(encoded)
        while size - len(rows[-1].encoded) > MAX_LIST_BYTES:
            size -= len(rows.pop().encoded)

    counts = Counter(mark for row in rows for mark in row.marks)
    return _RenderedListing(
        rows=rows,
        total=total,
        flags=filters.flag_options(counts),
        facets=filters.facet_options(counts, len(rows)),
    )
