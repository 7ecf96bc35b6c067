"""A report as one page that loads nothing from outside."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evenhand.core.text import counted, dollars, printable
from evenhand.report import charts
from evenhand.report.content import Report
from evenhand.report.sections import figure, span
from evenhand.report.stored import Entry, failed

PAGE_ROWS = 50
MAX_LIST_CHARACTERS = 18_000_000  # Small enough to mail.


@dataclass(frozen=True, slots=True)
class Listing:
    """Rows for a searchable list. The first page is in the document, and the rest wait, unrendered, in a template."""

    rows: list[Markup]
    total: int
    flags: dict[str, int]


def to_html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "dollars": dollars, "counted": counted}
    environment.globals |= {"charts": charts, "span": span, "page_rows": PAGE_ROWS}
    rows = vars(environment.get_template("rows.html").module)
    before = report.changes.before if report.changes else {}
    checks = [check | {"before": before.get((check["name"], check["metric"]))} for check in report.run.checks]
    checks.sort(key=lambda check: (not failed(check), check["score"] is not None, check["score"] or 0))
    style, script = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = environment.get_template("page.html").render(
        report=report,
        checks=_listing(checks, rows["check"], _check_flags),
        pairs=_listing(report.pairs, rows["pair"], _pair_flags),
        conversations=_listing(report.conversations, rows["conversation"], _conversation_flags),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page)


def _listing(
    entries: Sequence[Entry], render: Callable[[Entry, list[str]], Markup], flags_of: Callable[[Entry], dict[str, bool]]
) -> Listing:
    states = [flags_of(entry) for entry in entries]
    flags = [[name for name, on in state.items() if on] for state in states]
    rows: dict[int, Markup] = {}
    size = 0
    # If some rows must be left out, they are the unremarkable ones.
    for place in sorted(range(len(entries)), key=lambda place: not flags[place]):
        row = render(entries[place], flags[place])
        if (size := size + len(row)) > MAX_LIST_CHARACTERS:
            break
        rows[place] = row
    counts = {name: sum(states[place][name] for place in rows) for name in (states[0] if states else ())}
    return Listing([rows[place] for place in sorted(rows)], len(entries), counts)


def _check_flags(check: Entry) -> dict[str, bool]:
    return {"failed": failed(check), "unscored": check["score"] is None, "split": _split(check)}


def _pair_flags(pair: Entry) -> dict[str, bool]:
    return {"flipped": pair["consistent"] is False, "unscored": pair["winner"] is None, "split": _split(pair)}


def _conversation_flags(conversation: Entry) -> dict[str, bool]:
    return {"incomplete": conversation["total"] is None, "flagged": bool(conversation["flagged"])}


def _split(verdict: Entry) -> bool:
    sides = {vote.get("passed", vote.get("winner")) for vote in verdict.get("votes", ())}
    return len(sides - {None}) > 1
