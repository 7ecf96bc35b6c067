"""Splitting a text into prose, which may wrap, and code and tables, which must keep their shape.

No other Markdown is drawn, since a rater is to see what a judge reads. No word is ever left out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Literal

_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)")
_TABLE_RULE = re.compile(r"\s*+\|?\s*+:?-++:?\s*+(\|\s*+:?-++:?\s*+)*+\|?\s*+")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_LIST_ITEM = re.compile(r"\s*+([-*+•]|\d+[.)])\s")
_INDENT = re.compile(r"(\t| {2})\s*+\S")
_COLUMNS = re.compile(r"\S(\t| {3}|  \d)| \| |[\u2500-\u257f]|\+--")


@dataclass(frozen=True, slots=True)
class LineBlock:
    """Lines that are laid out alike. Data is JSON. A table has `rows`, with the heading first, and no `text`."""

    kind: Literal["prose", "code", "data", "table"]
    text: str = ""
    rows: Sequence[Sequence[str]] = ()


def blocks_in(text: str) -> list[LineBlock]:
    """Return a text's blocks in order. Neighbours of one kind are joined, so that they scroll together."""
    blocks: list[LineBlock] = []
    for kind, run in groupby(_pieces(text.split("\n")), key=lambda block: block.kind):
        if kind == "table":
            blocks += run
        elif (joined := "\n".join(piece.text for piece in run).strip("\n")).strip():
            blocks.append(LineBlock(kind, joined))
    return blocks


def _pieces(lines: Sequence[str]) -> Iterator[LineBlock]:
    start, in_list = 0, False
    while start < len(lines):
        if fence := _FENCE.match(lines[start]):
            end = _end_of_fence(lines, start, fence[1])
            yield LineBlock("code", "\n".join(lines[start:end]))
        elif _starts_table(lines, start):
            body = list(takewhile(lambda line: "|" in line, (lines[place] for place in range(start + 2, len(lines)))))
            end = start + 2 + len(body)
            yield LineBlock("table", rows=[_cells_in(line) for line in (lines[start], *body)])
        else:
            end = _end_of_paragraph(lines, start)
            paragraph = lines[start:end]
            in_list = any(map(_LIST_ITEM.match, paragraph)) or (in_list and not paragraph[0][:1].strip())
            yield LineBlock("code" if _has_shape(paragraph, in_list) else "prose", "\n".join(paragraph))
        start = end


def _end_of_fence(lines: Sequence[str], start: int, fence: str) -> int:
    for place in range(start + 1, len(lines)):
        line = lines[place].strip()
        if line.startswith(fence) and not line.strip(fence[0]):
            return place + 1
    return len(lines)


def _end_of_paragraph(lines: Sequence[str], start: int) -> int:
    """Return where the next block starts. The empty lines after a paragraph are part of it."""
    for place in range(start + 1, len(lines)):
        follows_gap = lines[place].strip() and not lines[place - 1].strip()
        if follows_gap or _FENCE.match(lines[place]) or _starts_table(lines, place):
            return place
    return len(lines)


def _starts_table(lines: Sequence[str], place: int) -> bool:
    rule = lines[place + 1] if place + 1 < len(lines) else ""
    return "|" in lines[place] and "|" in rule and bool(_TABLE_RULE.fullmatch(rule))


def _cells_in(line: str) -> list[str]:
    cells = _CELL_BORDER.split(line.strip().removeprefix("|"))
    return [cell.strip() for cell in (cells if cells[-1] else cells[:-1])]


def _has_shape(lines: Sequence[str], in_list: bool) -> bool:
    """Return whether lines with no fence are indented or in columns. The page can still wrap them, if they are not."""
    is_indented = not in_list and any(map(_INDENT.match, lines))
    return is_indented or sum(bool(_COLUMNS.search(line)) for line in lines) > 1
