"""Defines `evenhand report`, which writes a recorded run in one of the report formats."""

import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import BaselinePath, By, Json, Profile, RunId
from evenhand.core.defaults import FORMAT_NAMES

Format = StrEnum("Format", FORMAT_NAMES)  # type: ignore[misc]


def report(
    run: RunId = None,
    format: Annotated[Format | None, typer.Option(help="[default: by the output's suffix, or markdown]")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="[default: standard output]")] = None,
    baseline: BaselinePath = None,
    by: By = None,
    max_drop: Annotated[float | None, typer.Option(metavar="X", help="Give the verdict of `ci --max-drop X`.")] = None,
    no_texts: Annotated[
        bool, typer.Option("--no-texts", help="Only figures: no case's text, id or metadata, and no reason.")
    ] = False,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Write a recorded run as a report, whether or not it finished. It exits with 0 whatever the verdict.

    \b
    Examples:
      evenhand report --format html --output report.html
      evenhand report >> "$GITHUB_STEP_SUMMARY"
    """
    from evenhand.core.settings import load_settings
    from evenhand.data.files.atomic import atomic_write
    from evenhand.data.files.writing import check_not_input
    from evenhand.evidence.gating import validate_max_drop
    from evenhand.jobs.gate.baseline import default_path
    from evenhand.jobs.run_report.content import Report
    from evenhand.jobs.run_report.formats import FORMATS
    from evenhand.report.terminal import note

    by_suffix = (name for name, each in FORMATS.items() if output and output.suffix.lower() in each.suffixes)
    name = "json" if json else format or next(by_suffix, "markdown")
    validate_max_drop(max_drop)
    if output:
        check_not_input(output, filter(None, [run, baseline, default_path()]))
    content = Report.load(load_settings(profile), run, baseline, by or (), max_drop)
    if no_texts:
        content = content.without_texts()
    if name == "html" and output is None and sys.stdout.isatty():  # Nobody wants a page in their terminal.
        output = Path(f"evenhand-{content.run.info.id}.html")
    pieces = FORMATS[name].write(content)
    if output is None:
        _print(pieces)
        return
    with atomic_write(output) as file:
        file.writelines(pieces)
    note(f"Wrote {output}.")


def _print(pieces: Iterable[str]) -> None:
    """Write a report as UTF-8, whatever the console's encoding. A stream that stands in for it may take only text."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.writelines(piece.encode(errors="replace") for piece in pieces)
    else:
        sys.stdout.writelines(pieces)
