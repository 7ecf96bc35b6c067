"""What a result says about itself, whatever the format. All text in it is plain, and the renderers escape it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.figures import Interval


@dataclass(frozen=True, slots=True)
class Table:
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: tuple[int, ...] = (0,)
    """The others hold figures."""
    bars: Sequence[Interval | None] = ()
    """One a row, drawn beside it where the format can. Such a table has one column of text."""
    bar_style: str = ".2f"
    bar_scale: tuple[float, ...] = ()
    """Values that the bars' axis must reach, such as the ends of a fixed scale."""
    bar_origin: float | None = None
    """The value that means no change, drawn as a line."""
    tones: Sequence[str] = ()
    """One a row: "good", "bad" or "plain". It colours the row's bar and its last cell."""


@dataclass(frozen=True, slots=True)
class Matrix:
    """Each row's share against each column."""

    caption: str
    names: Sequence[str]
    shares: Sequence[Sequence[float | None]]

    def first(self, count: int) -> "Matrix":
        if len(self.names) <= count:
            return self
        shares = [row[:count] for row in self.shares[:count]]
        return Matrix(f"{self.caption}, for the first {count}", self.names[:count], shares)

    def as_table(self) -> Table:
        """As much as fits in 80 columns."""
        top = self.first(8)
        named = sum(len(name) + 3 for name in top.names) + max(map(len, top.names)) < 55
        rows = [
            [place, name, *("-" if share is None else f"{share:.0%}" for share in shares)]
            for place, (name, shares) in enumerate(zip(top.names, top.shares, strict=True), 1)
        ]
        return Table(top.caption, ["#", "", *(top.names if named else (f"#{row[0]}" for row in rows))], rows, (1,))


@dataclass(frozen=True, slots=True)
class Facts:
    """Short statements, each with a label."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Bullets:
    caption: str
    rows: Sequence[str]


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Text to copy or to read whole, such as settings or a prompt."""

    caption: str
    text: str


@dataclass(frozen=True, slots=True)
class Histograms:
    """For each name, how many scores fell in each tenth of the scale. Only a page draws it."""

    rows: Sequence[tuple[str, Sequence[int]]]


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: Interval
    mark: str = ""
    """A character or two, inside the point."""
    label: str = ""
    """A name, beside it."""


@dataclass(frozen=True, slots=True)
class Plot:
    """Shares or scores against something else. Only a page draws it."""

    caption: str
    note: str
    x_title: str
    x_style: str
    rows: Sequence[Point]
    stepped: bool = False
    y_style: str = ".0%"


@dataclass(frozen=True, slots=True)
class Listing:
    """Every item, to search and filter. Only a page has room, so the other formats show `brief`."""

    caption: str
    noun: str
    macro: str
    """The macro in rows.html that draws one."""
    items: Callable[[], Iterable[Any]]
    """Each has `flags`, to filter by, and may have `facets`: names and values, with a filter for each name."""
    brief: Table | None = None
    brief_rows: int = 10
    """How much of it a terminal shows."""
    order: Callable[[Any], Any] = lambda item: not any(item.flags.values())
    """A key to sort by. By default, those with a flag come first."""


Block = Table | Matrix | Facts | Bullets | Verbatim | Histograms | Plot | Listing


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    headline: str = ""
    blocks: Sequence[Block] = ()
    notes: Sequence[str] = ()
    """Warnings. A job raises them as it runs, so a terminal has shown them already."""
    headline_first: bool = False
    """For a terminal, where it otherwise comes last."""

    @property
    def filled(self) -> list[Block]:
        return [block for block in self.blocks if getattr(block, "rows", True)]


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    headline: str
    facts: Mapping[str, str]
    sections: Sequence[Section]
    footer: str
