"""A report as GitHub's Markdown, within the size of a step summary."""

import re
from collections.abc import Iterator

from evenhand.core.text import printable, shorten
from evenhand.report.content import Report
from evenhand.report.sections import Table, figure
from evenhand.report.stored import failed

MAX_BYTES = 900_000  # GitHub drops a step summary over 1 MiB, and the step may add text of its own.
MAX_ROWS = 100
MAX_CELL = 400
# Markup, and what GitHub adds to it: formulas, mentions, emoji, and links made from bare addresses.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
)


def to_markdown(report: Report) -> str:
    text = "\n".join(_lines(report)) + "\n"
    if len(encoded := text.encode()) <= MAX_BYTES:
        return text
    kept = encoded[:MAX_BYTES].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out, to fit a step summary. The HTML and JSON reports have it.\n"


def _lines(report: Report) -> Iterator[str]:
    yield f"## {_text(report.title)}\n"
    yield f"**{_text(report.conclusion, 2000)}**\n"
    yield " · ".join(f"{name}: {_text(value)}" for name, value in report.facts.items())
    for section in report.sections:
        yield f"\n### {_text(section.title)}"
        if section.conclusion not in report.conclusion:
            yield f"\n{_text(section.conclusion, 2000)}"
        for table in (*section.tables, *([_trouble(report)] if section.kind == "scores" else [])):
            if table.rows:
                yield from _table(table)
        for heading, items in section.lists.items():
            if items:
                yield f"\n{_text(heading)}:\n"
                yield from (f"- {_text(item)}" for item in items[:MAX_ROWS])
                yield from _more(len(items))


def _trouble(report: Report) -> Table:
    rows = [
        [
            check["name"],
            check["metric"],
            "unscored" if check["error"] else figure(check["score"]),
            check["error"] or check["reason"],
        ]
        for check in sorted(report.run.checks, key=lambda check: check["error"] is not None)
        if check["error"] or failed(check)
    ]
    return Table("Failed and unscored", ["Check", "Metric", "Score", "Reason"], rows, (0, 1, 3))


def _table(table: Table) -> Iterator[str]:
    yield f"\n{table.caption}:\n"
    yield f"| {' | '.join(map(_text, table.headers))} |"
    yield "|" + "".join(" --- |" if place in table.text_columns else " ---: |" for place in range(len(table.headers)))
    yield from (f"| {' | '.join(map(_text, row))} |" for row in table.rows[:MAX_ROWS])
    yield from _more(len(table.rows))


def _more(count: int) -> Iterator[str]:
    if count > MAX_ROWS:
        yield f"\n{count - MAX_ROWS:,} more are in the HTML and JSON reports."


def _text(value: object, limit: int = MAX_CELL) -> str:
    return _SPECIAL.sub(r"\\\g<0>", shorten(printable(str(value)), limit))
