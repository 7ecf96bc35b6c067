"""The blocks that reports are made of, and the sections and documents that hold them.

All text here is plain, and the renderers escape it. To show something new with the blocks that exist, add one to
the `section()` of the job's result. To add a new kind of block:

1. Define its dataclass here, and add it to `Block`.
2. Say in `text_form`, below it, what a terminal, Markdown and a notebook show for it.
3. Draw it for the page in templates/blocks.html, with a macro that has the class's name.

The type checker fails without the second step, and tests/report/test_blocks.py fails without the third.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, assert_never

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.images import ImageFinder
from evenhand.report.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Filter:
    """A choice of a listing's filters. On a page, a figure that has one is a link to the items behind it."""

    facets: Mapping[str, str]
    """The value that the items must have, by the name of each facet."""
    flag: str = ""
    """A flag that they must have too."""


@dataclass(frozen=True, slots=True)
class Table:
    """A table of names and figures, which may have an interval drawn as a bar beside each row."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: tuple[int, ...] = (0,)
    """The indexes of the columns that hold text. The others hold figures, and are aligned to the right."""
    bars: Sequence[Interval | None] = ()
    """An interval for each row, drawn where the format can. A table with bars has one column of text."""
    bar_style: str = ".2f"
    """The format of the numbers on the bars' axis."""
    bar_scale: tuple[float, ...] = ()
    """Values that the bars' axis must reach, such as the ends of a fixed scale."""
    bar_origin: float | None = None
    """The value that means no change, drawn as a line."""
    tones: Sequence[str] = ()
    """A tone for each row: "good", "bad" or "plain". It colours the row's bar and its last cell."""
    links: Sequence[Filter | None] = ()
    """For each row, what picks its items out of the next listing on the page."""


@dataclass(frozen=True, slots=True)
class Matrix:
    """A square table of each name's share against every other name, such as win rates. A page draws a heat map."""

    caption: str
    names: Sequence[str]
    shares: Sequence[Sequence[float | None]]
    counts: Sequence[Sequence[int]] = ()
    """How many items each share is of, if that is known."""
    row_facet: str = ""
    """The facet of the next listing that has a row's name. With `column_facet`, it makes each cell a link."""
    column_facet: str = ""
    noun: str = "pairs"
    """What `counts` counts."""

    def link(self, row: str, column: str) -> Filter | None:
        """Return what picks out the items behind the cell with these names."""
        return Filter({self.row_facet: row, self.column_facet: column}) if self.row_facet else None

    def first(self, count: int) -> "Matrix":
        """Return the matrix of the first `count` names."""
        if len(self.names) <= count:
            return self
        return replace(
            self,
            caption=f"{self.caption}, for the first {count}",
            names=self.names[:count],
            shares=[row[:count] for row in self.shares[:count]],
            counts=[row[:count] for row in self.counts[:count]],
        )

    def as_table(self) -> Table:
        """Return as much of the matrix as fits in 80 columns. Columns are numbered if their names are too long."""
        top = self.first(8)
        rows = []
        for number, (name, shares) in enumerate(zip(top.names, top.shares, strict=True), 1):
            cells = ["-" if share is None else f"{share:.0%}" for share in shares]
            rows.append([number, name, *cells])
        width_with_names = sum(len(name) + 3 for name in top.names) + max(map(len, top.names))
        numbers = [f"#{number}" for number in range(1, len(rows) + 1)]
        headers = top.names if width_with_names < 55 else numbers
        return Table(top.caption, ["#", "", *headers], rows, text_columns=(1,))


@dataclass(frozen=True, slots=True)
class Facts:
    """A list of short statements, each with a label."""

    rows: Sequence[tuple[str, str]]
    """The label and the text of each statement."""


@dataclass(frozen=True, slots=True)
class Bullets:
    """A bulleted list under a caption."""

    caption: str
    rows: Sequence[str]
    amount: str = ""
    """What it holds, such as "12 checks in 5 cases", where the number of its lines would not say."""

    @property
    def count(self) -> str:
        return self.amount or f"{len(self.rows):,}"

    @property
    def heading(self) -> str:
        return f"{self.caption} ({self.amount})" if self.amount else self.caption


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Text to copy or to read whole, such as settings or a prompt."""

    caption: str
    text: str


@dataclass(frozen=True, slots=True)
class Histograms:
    """Histograms of scores, side by side. Only a page draws them."""

    rows: Sequence[tuple[str, Sequence[int]]]
    """The name of each histogram, and how many scores fell in each tenth of the scale."""


@dataclass(frozen=True, slots=True)
class Point:
    """One point of a `Plot`, with an interval on the vertical axis."""

    x: float
    y: Interval
    mark: str = ""
    """A character or two, inside the point."""
    label: str = ""
    """A name, beside the point."""


@dataclass(frozen=True, slots=True)
class Plot:
    """A chart of shares or scores against another quantity, such as cost. Only a page draws it."""

    caption: str
    note: str
    x_title: str
    x_style: str
    """A `str.format` template for the numbers on the horizontal axis."""
    rows: Sequence[Point]
    stepped: bool = False
    """Whether a line joins the points in steps."""
    y_style: str = ".0%"
    """The format of the numbers on the vertical axis."""


@dataclass(frozen=True, slots=True)
class Listing:
    """A list of every item, to search and filter. Only a page has room, so the other formats show `brief`."""

    caption: str
    noun: str
    """What the items are called, in the plural."""
    macro: str
    """The name of the macro in templates/rows.html that draws one item."""
    items: Callable[[], Iterable[Any]]
    """A function that yields the items. Each has `flags`: for each word to filter by, whether it applies."""
    brief: Table | None = None
    brief_rows: int = 10
    """How many rows of `brief` a terminal shows."""
    order: Callable[[Any], Any] = lambda item: not any(item.flags.values())
    """The key to sort the items by. By default, those with a flag come first."""
    facets: Callable[[Any], Iterable[tuple[str, str]]] = lambda item: getattr(item, "facets", ())
    """A function from an item to pairs of a name and a value, with a filter for each name. A name may come twice."""


Block = Table | Matrix | Facts | Bullets | Verbatim | Histograms | Plot | Timeline | Listing
"""Every kind of block. A page draws them all."""

TextBlock = Table | Facts | Bullets | Verbatim
"""The blocks that a terminal, Markdown and a notebook draw."""


def text_form(block: Block) -> TextBlock | None:
    """Return what stands for a block in the formats that have no charts, or None if they leave it out."""
    match block:
        case Table() | Facts() | Bullets() | Verbatim():
            return block
        case Matrix():
            return block.as_table()
        case Listing():
            return block.brief if block.brief and block.brief.rows else None
        case Timeline():
            return _last_runs(block) if block.text_rows else None
        case Histograms() | Plot():
            return None
        case _:
            assert_never(block)


def _last_runs(timeline: Timeline) -> Table:
    last = timeline.rows[-timeline.text_rows :]
    return Table(
        timeline.caption_for(len(last)),
        ["Started (UTC)", "Mean", "95% interval", "Units", "Note"],
        [
            [
                each.label,
                format_figure(each.value),
                format_interval(each.value),
                format_figure(each.units, ","),
                each.note,
            ]
            for each in last
        ],
        bars=[each.value for each in last],
        tones=["plain" if each.fell_from is None else "bad" for each in last],
    )


@dataclass(frozen=True, slots=True)
class Section:
    """One result's part of a report: a headline, and the blocks that support it."""

    title: str
    headline: str = ""
    blocks: Sequence[Block] = ()
    notes: Sequence[str] = ()
    """The job's warnings. A job raises them as it runs, so a terminal has shown them already."""
    headline_first: bool = False
    """Whether a terminal shows the headline before the blocks. Otherwise it comes last."""

    @property
    def filled(self) -> list[Block]:
        """The blocks to draw: all except those whose `rows` are empty."""
        return [block for block in self.blocks if getattr(block, "rows", True)]


@dataclass(frozen=True, slots=True)
class Document:
    """A whole report: a header of facts about the run, its sections and a footer."""

    title: str
    headline: str
    facts: Mapping[str, str]
    sections: Sequence[Section]
    footer: str
    find_image: ImageFinder = lambda digest: None
    """Where a page gets the images that its listings mark."""
