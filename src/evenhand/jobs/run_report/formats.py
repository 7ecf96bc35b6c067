"""Lists the formats in which a report can be written.

To add one, write a function from a `Report` to pieces of text, and list it here and in `core.defaults.FORMAT_NAMES`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from evenhand.core.json_output import json_pieces
from evenhand.jobs.run_report.content import Report
from evenhand.jobs.run_report.junit import to_junit
from evenhand.report.html import to_html
from evenhand.report.markdown import to_markdown


class ReportFormat(NamedTuple):
    """A format of report: the file suffixes that choose it, and the function that gives its text in pieces."""

    suffixes: tuple[str, ...]
    write: Callable[[Report], Iterable[str]]


FORMATS = {
    "markdown": ReportFormat(suffixes=(".md",), write=lambda report: [to_markdown(report.document())]),
    "html": ReportFormat(suffixes=(".html", ".htm"), write=lambda report: to_html(report.document())),
    "json": ReportFormat(suffixes=(".json",), write=lambda report: json_pieces(report.to_dict())),
    "junit": ReportFormat(suffixes=(".xml",), write=to_junit),
}
