"""Printing. Users' and models' text is never read as markup, and never reaches the terminal as control codes."""

import textwrap

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from evenhand.core.figures import Interval
from evenhand.core.text import printable
from evenhand.report.sections import Bullets, Facts, Listing, Matrix, Section, Table, Verbatim

MAX_ROWS, MAX_BULLETS = 60, 10
NARROWEST_BAR, WIDEST_BAR = 8, 30
_STYLES = {"good": "green", "bad": "bold red", "plain": "none"}

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def safe(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def say(text: object = "", style: str = "") -> None:
    """A line on stdout. The terminal wraps it, so that a pipe gets it whole."""
    out.print(safe(text, style), soft_wrap=True)


def note(text: object) -> None:
    err.print(safe(text), soft_wrap=True)


def show(section: Section) -> None:
    """The headline comes last, so that it is still on screen after a long table. One that leads may come twice."""
    if section.headline_first:
        say(f"{section.headline}\n", "bold")
    for block in section.filled:
        match block:
            case Table():
                show_table(block)
            case Matrix():
                show_table(block.as_table())
            case Listing(brief=Table() as brief) if brief.rows:
                show_table(brief, block.brief_rows)
            case Facts():
                for label, text in block.rows:
                    lines = textwrap.wrap(text, max(out.width - 12, 30), break_long_words=False, break_on_hyphens=False)
                    say(f"{label:12}" + f"\n{'':12}".join(lines))
            case Bullets():
                say("\n  ".join([f"{block.caption}:", *block.rows[:MAX_BULLETS]]))
                _more(len(block.rows) - MAX_BULLETS)
            case Verbatim():
                say(f"{block.caption}:\n\n{block.text}")
            case _:
                continue
        say()
    if out.is_terminal or not section.headline_first:
        say(section.headline, "bold")


def show_table(table: Table, limit: int = MAX_ROWS) -> None:
    if table.caption:
        say(f"{table.caption}:")
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, header in enumerate(table.headers):
        drawn.add_column(safe(header), justify="left" if place in table.text_columns else "right", overflow="fold")
    rows = [list(map(safe, row)) for row in table.rows[:limit]]
    room = out.width - sum(max(map(len, column)) + 3 for column in zip(table.headers, *rows, strict=True))
    drawn.collapse_padding = room < -3 and len(table.text_columns) == 1  # Before a figure has to be folded.
    for row, tone in zip(rows, table.tones, strict=False):
        row[-1].stylize(_STYLES[tone])
    if any(table.bars) and room >= NARROWEST_BAR:
        drawn.add_column()
        rows = [[*row, bar] for row, bar in zip(rows, _bars(table, min(room, WIDEST_BAR)), strict=False)]
    for row in rows:
        drawn.add_row(*row)
    out.print(drawn)
    _more(len(table.rows) - limit)


def _bars(table: Table, width: int) -> list[Text]:
    origin = [] if table.bar_origin is None else [table.bar_origin]
    ends = [*table.bar_scale, *origin, *(end for each in table.bars if each for end in (each.low, each.high))]
    start, length = min(ends), max(ends) - min(ends) or 1

    def bar(each: Interval) -> str:
        values = (each.low, each.estimate, each.high, *origin)
        low, at, high, *line = (round((value - start) / length * (width - 1)) for value in values)
        marks = dict.fromkeys(range(low, high + 1), "-") | dict.fromkeys(line, "|") | {at: "o"}
        return "".join(marks.get(place, " ") for place in range(max(marks) + 1))

    return [Text(bar(each) if each else "") for each in table.bars]


def _more(count: int) -> None:
    if count > 0:
        say("  and more, which `evenhand report` lists")
