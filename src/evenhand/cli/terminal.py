"""Printing. Users' and models' text is never read as markup, and never reaches the terminal as control codes."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evenhand.core.text import printable

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def safe(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def say(text: object = "", style: str = "") -> None:
    """A line on stdout. The terminal wraps it, so that a pipe gets it whole."""
    out.print(safe(text, style), soft_wrap=True)


def note(text: object) -> None:
    err.print(safe(text), soft_wrap=True)


def show_table(headers: list[str], rows: list[list[object]], left: tuple[int, ...] = (0,)) -> None:
    """Columns are figures, set to the right, except those numbered in `left`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, header in enumerate(headers):
        table.add_column(safe(header), justify="left" if place in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(safe, row))
    out.print(table)


def print_json(data: Mapping[str, Any]) -> None:
    """One object. A value that is an iterator is written as it comes, so that it need not fit in memory."""
    write = sys.stdout.write
    write("{")
    for place, (key, value) in enumerate(data.items()):
        write(f"{', ' if place else ''}{json.dumps(key)}: ")
        if isinstance(value, Iterator):
            write("[")
            sys.stdout.writelines(f"{', ' if index else ''}{json.dumps(item)}" for index, item in enumerate(value))
            write("]")
        else:
            write(json.dumps(value, default=str))
    write("}\n")
