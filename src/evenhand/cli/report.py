"""`evenhand report` and `evenhand runs`."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import BaselinePath, Json, Profile, RunId, print_json
from evenhand.config.settings import load_settings
from evenhand.core.text import dollars, shorten
from evenhand.core.usage import Usage
from evenhand.datasets.atomic import replacing
from evenhand.display.sections import Table
from evenhand.display.terminal import note, show_table
from evenhand.report.content import Report
from evenhand.report.formats import FORMATS
from evenhand.report.stored import recorded_runs
from evenhand.store.records import FILE_NAME

Format = StrEnum("Format", list(FORMATS))  # type: ignore[misc]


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
    by_suffix = (name for name, each in FORMATS.items() if output and output.suffix.lower() in each.suffixes)
    name = "json" if json else format or next(by_suffix, "markdown")
    content = Report.load(load_settings(profile), run, baseline)
    if name == "html" and output is None and sys.stdout.isatty():  # Nobody wants a page in their terminal.
        output = Path(f"evenhand-{content.run.info.id}.html")
    pieces = FORMATS[name].write(content)
    if output is None:
        sys.stdout.buffer.writelines(piece.encode(errors="replace") for piece in pieces)
        return
    with replacing(output) as file:
        file.writelines(pieces)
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
        print_json({"runs": listed})
    elif found:
        rows = [
            [
                info.id,
                shorten(f"{info.kind} {Path(info.title).name}", 24),
                info.status,
                f"{usage.calls:,}",
                dollars(usage.cost),
            ]
            for info, usage in found
        ]
        show_table(Table("", ["Run", "Job", "Status", "Calls", "Spent"], rows, (0, 1, 2)), limit)
    else:
        note("No run is recorded yet.")
