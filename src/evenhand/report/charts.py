"""The arithmetic behind the page's charts, which the templates call.

Positions are percentages, so a chart fits any width while its text keeps its size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from evenhand.report.sections import Point, Table

PHONE_WIDTH = 40  # Characters.
PROSE_WIDTH = 28
NAME_WIDTH = 12


@dataclass(frozen=True, slots=True)
class Axis:
    """A linear axis that runs from its first tick to its last."""

    ticks: list[float]

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        """Return the position of a value when the axis is drawn from `start` to `end`."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 2)


def axis(values: Iterable[float | None], steps: int = 4) -> Axis:
    """Return an axis that covers all the values, in about `steps` steps between round ticks."""
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    span = high - low or abs(high) or 1
    rough_step = span / steps
    unit = 10 ** math.floor(math.log10(rough_step))
    step = unit * next(size for size in (1, 2, 5, 10) if size * unit >= rough_step * 0.999)
    first = math.floor(low / step + 1e-9)
    last = max(first + 1, math.ceil(high / step - 1e-9))
    return Axis([round(multiple * step, 12) for multiple in range(first, last + 1)])


def column_widths(table: Table) -> str:
    """Return the CSS grid widths of a table's figures on a phone, where names and findings have their own lines."""
    columns = list(zip(table.headers, *table.rows, strict=True))
    figure_columns = columns[1:-1] if table.tones else columns[1:]
    widths = []
    for cells in figure_columns:
        # The part of a cell in brackets goes on a second line.
        longest = max(len(line) for cell in cells for line in str(cell).split(" ("))
        widths.append(f"minmax(0, {longest + 2}fr)")
    return " ".join(widths)


def has_long_findings(table: Table) -> bool:
    """Return whether a table's findings need a line of their own on a phone, where a word fits beside each name."""
    return bool(table.tones) and any(len(str(row[-1])) > len("in doubt") for row in table.rows)


def is_too_wide_for_a_phone(table: Table) -> bool:
    """Return whether a table's columns would not fit side by side. Text wraps between words, and figures do not."""
    width = 0
    for index, (header, *cells) in enumerate(zip(table.headers, *table.rows, strict=False)):
        texts = [str(cell) for cell in cells]
        if index in table.text_columns:
            is_name = len(table.text_columns) == 1 and max(map(len, texts), default=0) <= PROSE_WIDTH
            wraps_at = NAME_WIDTH if is_name else PROSE_WIDTH
            pieces = [text[:wraps_at] for text in texts] + [word for text in texts for word in text.split()]
        else:
            pieces = [line for text in texts for line in text.split(" (")]
        width += 2 + max(map(len, [*str(header).split(), *pieces]), default=0)
    return width > PHONE_WIDTH


def label_heights(
    points: Sequence[Point], y_axis: Axis, bottom: float, top: float, line_height: float = 14
) -> list[float]:
    """Return the height of each point's label. It is level with the point, unless it moves down to clear another."""
    heights = [y_axis.at(point.y.estimate, bottom, top) for point in points]
    from_the_top = sorted(range(len(heights)), key=heights.__getitem__)
    for above, below in pairwise(from_the_top):
        heights[below] = max(heights[below], heights[above] + line_height)
    return heights


class Piece(NamedTuple):
    """A stretch of a message that is all quoted, or all not."""

    text: str
    is_quoted: bool
    ends: list[Any]
    """The quotes that end with it. The last piece also has those that are not in the text."""


def split_at_quotes(text: str, quotes: Sequence[Any]) -> list[Piece]:
    """Split text where quotes start and end. Quotes may overlap."""
    located = [quote for quote in quotes if 0 <= quote.start < quote.end]
    cuts = {0, len(text)}
    for quote in located:
        cuts |= {quote.start, quote.end}
    pieces = [
        Piece(
            text=text[start:end],
            is_quoted=any(quote.start <= start < quote.end for quote in located),
            ends=[quote for quote in located if quote.end == end],
        )
        for start, end in pairwise(sorted(cuts))
    ]
    return [*pieces, Piece(text="", is_quoted=False, ends=[quote for quote in quotes if quote not in located])]
