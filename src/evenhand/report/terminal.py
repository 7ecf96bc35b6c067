"""Printing messages and sections on a terminal.

Users' and models' text is never read as markup, and never reaches the terminal as control codes.
"""

import textwrap
from typing import assert_never

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from evenhand.core.figures import Interval
from evenhand.core.text import printable
from evenhand.report.sections import Bullets, Facts, Listing, Section, Table, TextBlock, Verbatim, text_form

MAX_ROWS = 60
MAX_BULLETS = 10
REPORT = "`evenhand report`"
LABEL_WIDTH = 12
NARROWEST_BAR = 8
WIDEST_BAR = 30
_TONE_STYLES = {"good": "green", "bad": "bold red", "plain": "none"}

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: object = "", style: str = "") -> None:
    """Print a line on standard output. Wrapping is left to the terminal, so that a pipe gets the line whole."""
    out.print(_plain(text, style), soft_wrap=True)


def note(text: object) -> None:
    """Print a line on standard error."""
    err.print(_plain(text), soft_wrap=True)


def show(section: Section, rest_in: str = REPORT) -> None:
    """Print a section.

    The headline comes last, so that it is still on screen after a long table. With `headline_first` it comes first,
    and a screen gets it again at the end. `rest_in` is what lists the rows that are left out.
    """
    if section.headline_first:
        say(f"{section.headline}\n", "bold")
    for block in section.filled:
        if shown := text_form(block):
            max_rows = block.brief_rows if isinstance(block, Listing) else MAX_ROWS
            _show_block(shown, max_rows, rest_in)
            say()
    if out.is_terminal or not section.headline_first:
        say(section.headline, "bold")


def show_table(table: Table, limit: int = MAX_ROWS, rest_in: str = REPORT) -> None:
    """Print the first `limit` rows of a table, with its bars if there is room for them."""
    if table.caption:
        say(f"{table.caption}:")
    grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, header in enumerate(table.headers):
        grid.add_column(_plain(header), justify="left" if index in table.text_columns else "right", overflow="fold")

    rows = [list(map(_plain, row)) for row in table.rows[:limit]]
    for row, tone in zip(rows, table.tones, strict=False):
        row[-1].stylize(_TONE_STYLES[tone])

    columns = zip(table.headers, *rows, strict=True)
    spare_width = out.width - sum(max(map(len, column)) + 3 for column in columns)
    # Give up the padding before a figure has to be folded.
    grid.collapse_padding = spare_width < -3 and len(table.text_columns) == 1
    if any(table.bars) and spare_width >= NARROWEST_BAR:
        grid.add_column()
        bars = _bars(table, min(spare_width, WIDEST_BAR))
        rows = [[*row, bar] for row, bar in zip(rows, bars, strict=False)]

    for row in rows:
        grid.add_row(*row)
    out.print(grid)
    if len(table.rows) > limit:
        _say_there_is_more(rest_in)


def _show_block(block: TextBlock, max_rows: int, rest_in: str) -> None:
    match block:
        case Table():
            show_table(block, max_rows, rest_in)
        case Facts():
            _show_facts(block)
        case Bullets():
            say("\n  ".join([f"{block.heading}:", *block.rows[:MAX_BULLETS]]))
            if len(block.rows) > MAX_BULLETS:
                _say_there_is_more(rest_in)
        case Verbatim():
            say(f"{block.caption}:\n\n{block.text}")
        case _:
            assert_never(block)


def _show_facts(facts: Facts) -> None:
    width = max(out.width - LABEL_WIDTH, 30)
    next_line = "\n" + " " * LABEL_WIDTH
    for label, text in facts.rows:
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        say(f"{label} ".ljust(LABEL_WIDTH) + next_line.join(lines))


def _bars(table: Table, width: int) -> list[Text]:
    """Draw each row's interval on a shared scale, as in `--o-|-`: "o" is the estimate and "|" is the origin."""
    values = list(table.bar_scale)
    if table.bar_origin is not None:
        values.append(table.bar_origin)
    for interval in filter(None, table.bars):
        values += [interval.low, interval.high]
    start = min(values)
    span = max(values) - start or 1

    def position(value: float) -> int:
        return round((value - start) / span * (width - 1))

    def draw(interval: Interval) -> str:
        marks = dict.fromkeys(range(position(interval.low), position(interval.high) + 1), "-")
        if table.bar_origin is not None:
            marks[position(table.bar_origin)] = "|"
        marks[position(interval.estimate)] = "o"
        return "".join(marks.get(index, " ") for index in range(max(marks) + 1))

    return [Text(draw(interval) if interval else "") for interval in table.bars]


def _plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def _say_there_is_more(rest_in: str) -> None:
    say(f"  and more, which {rest_in} lists")
