"""Sections as GitHub's Markdown, short enough for a pull request's comment."""

import re
from collections.abc import Iterator

from evenhand.core.text import printable, shorten
from evenhand.report.sections import Block, Bullets, Document, Facts, Listing, Matrix, Table, Verbatim

MAX_BYTES = 60_000  # GitHub refuses a comment over 65,536 characters, and the step may add text of its own.
MAX_ROWS = (100, 30, 10, 3)  # The first that fits.
MAX_LISTED = 10
MAX_CELL = 400
# Markup, and what GitHub adds to it: formulas, mentions, emoji, and links made from bare addresses.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
)
# GitHub finds mentions and issue numbers after it has read the escapes, so only a zero-width space stops them.
_REFERENCE = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|\b(?i:GH)-(?=\d)")


def to_markdown(document: Document) -> str:
    for most in MAX_ROWS:
        text = "\n".join(_lines(document, most)) + "\n"
        if len(encoded := text.encode()) <= MAX_BYTES:
            return text
    kept = encoded[:MAX_BYTES].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out, to fit a comment. The HTML and JSON reports have it.\n"


def _lines(document: Document, most: int) -> Iterator[str]:
    yield f"## {_text(document.title)}\n"
    yield f"**{_text(document.headline, 2000)}**\n"
    yield " · ".join(f"{name}: {_text(value)}" for name, value in document.facts.items())
    for section in document.sections:
        yield f"\n### {_text(section.title)}"
        if section.headline not in document.headline:
            yield f"\n{_text(section.headline, 2000)}"
        for block in (*section.filled, Bullets("Notes", section.notes)):
            yield from _block(block, most)
    yield f"\n{_text(document.footer)}"


def _block(block: Block, most: int) -> Iterator[str]:
    match block:
        case Table() if block.rows:
            yield f"\n{_text(block.caption)}:\n" if block.caption else ""
            yield f"| {' | '.join(map(_text, block.headers))} |"
            yield "|" + "".join(" --- |" if at in block.text_columns else " ---: |" for at in range(len(block.headers)))
            yield from (f"| {' | '.join(map(_text, row))} |" for row in block.rows[:most])
            if len(block.rows) > most:
                yield "\nMore are in the HTML and JSON reports."
        case Matrix():
            yield from _block(block.as_table(), most)
        case Listing(brief=Table() as brief):
            yield from _block(brief, min(most, MAX_LISTED))
        case Facts():
            yield from ["", *(f"- {label}: {_text(text)}" for label, text in block.rows)]
        case Bullets() if block.rows:
            yield f"\n{_text(block.caption)}:\n"
            shown = min(most, MAX_LISTED)
            yield from (f"- {_text(row)}" for row in block.rows[:shown])
            if len(block.rows) > shown:
                yield f"- and {len(block.rows) - shown:,} more, in the HTML and JSON reports"
        case Verbatim():  # Indented, because text can close a fence.
            yield f"\n{_text(block.caption)}:\n"
            yield from (f"    {line}" for line in printable(block.text).splitlines())


def _text(value: object, limit: int = MAX_CELL) -> str:
    text = _REFERENCE.sub("\\g<0>\u200b", shorten(printable(str(value)), limit))
    return _SPECIAL.sub(r"\\\g<0>", text)
