"""The charts' arithmetic. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass(frozen=True, slots=True)
class Axis:
    ticks: list[float]

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 2)


def axis(values: Iterable[float | None], steps: int = 4) -> Axis:
    """Round ticks that take in all the values."""
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    rough = (high - low or abs(high) or 1) / steps
    unit = 10 ** math.floor(math.log10(rough))
    step = unit * next(size for size in (1, 2, 5, 10) if size * unit >= rough * 0.999)
    first = math.floor(low / step + 1e-9)
    last = max(first + 1, math.ceil(high / step - 1e-9))
    return Axis([round(place * step, 12) for place in range(first, last + 1)])


def columns(table: Any) -> str:
    """The widths of a table's figures on a phone, where its names and findings have a line of their own."""
    figures = list(zip(table.headers, *table.rows, strict=True))[1 : -1 if table.tones else None]
    widths = (max(len(line) for cell in cells for line in str(cell).split(" (")) for cells in figures)
    return " ".join(f"minmax(0, {width + 2}fr)" for width in widths)


def apart(points: Sequence[Any], up: Axis, bottom: float, top: float, line: float = 14) -> list[float]:
    """The height of each point's label: its own, unless it must move down to clear another."""
    heights = [up.at(point.y.estimate, bottom, top) for point in points]
    for above, below in pairwise(sorted(range(len(heights)), key=heights.__getitem__)):
        heights[below] = max(heights[below], heights[above] + line)
    return heights


def marked(text: str, quotes: Sequence[Any]) -> list[tuple[str, bool]]:
    """The text in pieces, each inside a quote or not. Quotes may overlap."""
    spans = [(quote.start, quote.end) for quote in quotes if quote.start >= 0]
    cuts = sorted({0, len(text), *(end for each in spans for end in each)})
    return [(text[start:end], any(first <= start < last for first, last in spans)) for start, end in pairwise(cuts)]
