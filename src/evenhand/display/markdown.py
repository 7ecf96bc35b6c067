"""Sections as GitHub's Markdown, within the size of a step summary."""

import re
from collections.abc import Iterator

from evenhand.core.text import printable, shorten
from evenhand.display.sections import Block, Bullets, Document, Facts, Listing, Matrix, Table, Verbatim

MAX_BYTES = 900_000  # GitHub drops a step summary over 1 MiB, and the step may add text of its own.
MAX_ROWS = 100
MAX_CELL = 400
# Markup, and what GitHub adds to it: formulas, mentions, emoji, and links made from bare addresses.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
)


def to_markdown(document: Document) -> str:
    text = "\n".join(_lines(document)) + "\n"
    if len(encoded := text.encode()) <= MAX_BYTES:
        return text
    kept = encoded[:MAX_BYTES].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out, to fit a step summary. The HTML and JSON reports have it.\n"


def _lines(document: Document) -> Iterator[str]:
    yield f"## {_text(document.title)}\n"
    yield f"**{_text(document.headline, 2000)}**\n"
    yield " · ".join(f"{name}: {_text(value)}" for name, value in document.facts.items())
    for section in document.sections:
        yield f"\n### {_text(section.title)}"
        if section.headline not in document.headline:
            yield f"\n{_text(section.headline, 2000)}"
        for block in (*section.filled, Bullets("Notes", section.notes)):
            yield from _block(block)


def _block(block: Block) -> Iterator[str]:
    match block:
        case Table() if block.rows:
            yield f"\n{_text(block.caption)}:\n" if block.caption else ""
            yield f"| {' | '.join(map(_text, block.headers))} |"
            yield "|" + "".join(" --- |" if at in block.text_columns else " ---: |" for at in range(len(block.headers)))
            yield from (f"| {' | '.join(map(_text, row))} |" for row in block.rows[:MAX_ROWS])
            yield from _more(len(block.rows))
        case Matrix():
            yield from _block(block.as_table())
        case Listing(brief=Table() as brief):
            yield from _block(brief)
        case Facts():
            yield from ["", *(f"- {label}: {_text(text)}" for label, text in block.rows)]
        case Bullets() if block.rows:
            yield f"\n{_text(block.caption)}:\n"
            yield from (f"- {_text(row)}" for row in block.rows[:MAX_ROWS])
            yield from _more(len(block.rows))
        case Verbatim():  # Indented, because text can close a fence.
            yield f"\n{_text(block.caption)}:\n"
            yield from (f"    {line}" for line in printable(block.text).splitlines())


def _more(count: int) -> Iterator[str]:
    if count > MAX_ROWS:
        yield "\nMore are in the HTML and JSON reports."


def _text(value: object, limit: int = MAX_CELL) -> str:
    return _SPECIAL.sub(r"\\\g<0>", shorten(printable(str(value)), limit))
