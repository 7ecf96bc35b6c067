"""`evenhand report` and `evenhand runs`."""

import json as jsonlib
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.session import BaselinePath, Json, Profile, RunId
from evenhand.cli.terminal import note, print_json, show_table
from evenhand.config.settings import load_settings
from evenhand.core.text import dollars, shorten
from evenhand.core.usage import Usage
from evenhand.datasets.atomic import replacing
from evenhand.report.html import to_html
from evenhand.report.junit import to_junit
from evenhand.report.loading import load_report
from evenhand.report.markdown import to_markdown
from evenhand.report.stored import recorded_runs
from evenhand.store.records import FILE_NAME


class Format(StrEnum):
    MARKDOWN = "markdown"
    HTML = "html"
    JSON = "json"
    JUNIT = "junit"


_BY_SUFFIX = {".html": Format.HTML, ".htm": Format.HTML, ".json": Format.JSON, ".xml": Format.JUNIT}
_WRITERS = {
    Format.MARKDOWN: to_markdown,
    Format.HTML: to_html,
    Format.JSON: lambda report: jsonlib.dumps(report.to_dict()) + "\n",
    Format.JUNIT: to_junit,
}


def report(
    run: RunId = None,
    format: Annotated[Format | None, typer.Option(help="[default: by the output's suffix, or markdown]")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="[default: standard output]")] = None,
    baseline: BaselinePath = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Write a recorded run as a report, whether or not it finished.

    \b
    Examples:
      evenhand report --format html --output report.html
      evenhand report >> "$GITHUB_STEP_SUMMARY"
    """
    format = Format.JSON if json else format or _BY_SUFFIX.get(output.suffix.lower() if output else "", Format.MARKDOWN)
    content = load_report(load_settings(profile), run, baseline)
    if format is Format.HTML and output is None and sys.stdout.isatty():  # Nobody wants a page in their terminal.
        output = Path(f"evenhand-{content.run.info.id}.html")
    text = _WRITERS[format](content)
    if output is None:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        return
    with replacing(output) as file:
        file.write(text)
    note(f"Wrote {output}.")


def runs(
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 20,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """List the recorded runs, newest first.

    \b
    Example:
      evenhand runs --limit 5
    """
    settings, found = load_settings(profile), []
    if (settings.records_dir / FILE_NAME).exists():
        with recorded_runs(settings) as records:
            found = [(info, sum(records.spending(info.id).values(), Usage())) for info in records.newest(limit)]
    if json:
        listed = [asdict(info) | {"usage": usage.to_dict()} for info, usage in found]
        print_json({"runs": listed, "usage": Usage().to_dict()})
    elif found:
        rows: list[list[object]] = [
            [
                info.id,
                shorten(f"{info.kind} {Path(info.title).name}", 24),
                info.status,
                f"{usage.calls:,}",
                dollars(usage.cost),
            ]
            for info, usage in found
        ]
        show_table(["Run", "Job", "Status", "Calls", "Spent"], rows, left=(0, 1, 2))
    else:
        note("No run is recorded yet.")
