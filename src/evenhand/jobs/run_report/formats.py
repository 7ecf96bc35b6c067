"""Every format of report. To add one, write a function from a report to pieces of text, and list it here."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from evenhand.core.json_output import json_pieces
from evenhand.jobs.run_report.content import Report
from evenhand.jobs.run_report.junit import to_junit
from evenhand.report.html import to_html
from evenhand.report.markdown import to_markdown


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    write: Callable[[Report], Iterable[str]]


FORMATS = {
    "markdown": Format((".md",), lambda report: [to_markdown(report.document())]),
    "html": Format((".html", ".htm"), lambda report: to_html(report.document())),
    "json": Format((".json",), lambda report: json_pieces(report.to_dict())),
    "junit": Format((".xml",), to_junit),
}
