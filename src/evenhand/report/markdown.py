"""Rendering a report as GitHub's Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterator
from typing import assert_never

from evenhand.core.text import printable, shorten
from evenhand.report.sections import Block, Bullets, Document, Facts, Listing, Table, Verbatim, text_form

MAX_BYTES = 60_000  # GitHub refuses a comment over 65,536 characters, and the step may add text of its own.
ROW_LIMITS = (100, 30, 10, 3)  # Tables are cut to the first of these with which the report fits.
MAX_LISTED = 10
MAX_CELL = 400
# Markup, and what GitHub adds to it: formulas, mentions, emoji, and links made from bare addresses.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
)
# GitHub finds mentions and issue numbers after it has read the escapes, so only a zero-width space stops them.
_REFERENCE = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|\b(?i:GH)-(?=\d)")


def to_markdown(document: Document) -> str:
    """Return a report as Markdown. If it is over `MAX_BYTES`, its tables are shortened, and then its end is cut off."""
    for max_rows in ROW_LIMITS:
        text = "\n".join(_document_lines(document, max_rows)) + "\n"
        encoded = text.encode()
        if len(encoded) <= MAX_BYTES:
            return text
    whole_lines = encoded[:MAX_BYTES].rpartition(b"\n")[0].decode()
    return f"{whole_lines}\n\nThe rest is left out, to fit a comment. The HTML and JSON reports have it.\n"


def _document_lines(document: Document, max_rows: int) -> Iterator[str]:
    yield f"## {_escape(document.title)}\n"
    yield f"**{_escape(document.headline, 2000)}**\n"
    yield " · ".join(f"{name}: {_escape(value)}" for name, value in document.facts.items())
    for section in document.sections:
        if section.headline in document.headline and not section.filled and not section.notes:
            continue
        yield f"\n### {_escape(section.title)}"
        if section.headline not in document.headline:
            yield f"\n{_escape(section.headline, 2000)}"
        for block in section.filled:
            yield from _block_lines(block, max_rows)
        if section.notes:
            yield from _block_lines(Bullets("Notes", section.notes), max_rows)
    yield f"\n{_escape(document.footer)}"


def _block_lines(block: Block, max_rows: int) -> Iterator[str]:
    if isinstance(block, Listing | Bullets):
        max_rows = min(max_rows, MAX_LISTED)
    shown = text_form(block)
    match shown:
        case None:
            pass
        case Table():
            yield from _table_lines(shown, max_rows)
        case Facts():
            yield ""
            for label, text in shown.rows:
                yield f"- {label}: {_escape(text)}"
        case Bullets():
            yield f"\n{_escape(shown.heading)}:\n"
            for row in shown.rows[:max_rows]:
                yield f"- {_escape(row)}"
            if len(shown.rows) > max_rows:
                yield f"- and {len(shown.rows) - max_rows:,} more, in the HTML and JSON reports"
        case Verbatim():
            yield f"\n{_escape(shown.caption)}:\n"
            for line in printable(shown.text).splitlines():
                yield f"    {line}"  # Indented, because the text could close a fence.
        case _:
            assert_never(shown)


def _table_lines(table: Table, max_rows: int) -> Iterator[str]:
    yield f"\n{_escape(table.caption)}:\n" if table.caption else ""
    yield _table_row(map(_escape, table.headers))
    yield _table_row("---" if index in table.text_columns else "---:" for index in range(len(table.headers)))
    for row in table.rows[:max_rows]:
        yield _table_row(map(_escape, row))
    if len(table.rows) > max_rows:
        yield "\nMore are in the HTML and JSON reports."


def _table_row(cells: Iterator[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escape(value: object, limit: int = MAX_CELL) -> str:
    """Return a value as one line of at most `limit` characters, escaped so that GitHub shows it as plain text."""
    line = shorten(printable(str(value)), limit)
    without_references = _REFERENCE.sub("\\g<0>\u200b", line)
    return _SPECIAL.sub(r"\\\g<0>", without_references)
