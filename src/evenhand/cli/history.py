"""Defines `evenhand history`, which follows the runs of one name."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evenhand.cli.command_run import exit_code
from evenhand.cli.options import GateBy, Json, Profile, print_json
from evenhand.core.errors import Exit, InputError

if TYPE_CHECKING:
    from evenhand.report.sections import Document

_SUFFIXES = (".html", ".htm", ".md")


def history(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the runs were given as --name, or a suite's name.")],
    by: GateBy = None,
    since: Annotated[
        str | None, typer.Option(metavar="DAY", help="Leave out what ran before a day, such as 2027-01-31, or a run.")
    ] = None,
    rows: Annotated[
        Literal["all", "new"] | None,
        typer.Option(help="Count all the rows of every run, or only those whose id and input are new."),
    ] = None,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit 1 on drift, and 3 if the newest run cannot be compared.")
    ] = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="Take each fall as the new level, and each missing metric as gone.")
    ] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as .html, or as .md.")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Show each metric over the runs of one name, and say whether any has drifted down.

    \b
    Examples:
      evenhand history prod --output history.html
      evenhand history prod --by topic --fail-on-drift
    """
    from evenhand.core.settings import load_settings
    from evenhand.jobs.history.job import history_of
    from evenhand.report.terminal import note, show

    if output and output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot write {output}: its name must end in .html or .md. For JSON, give --json.")
    settings = load_settings(profile)
    result = history_of(settings, name, by=by, since=since, rows=rows, fail_on_drift=fail_on_drift, accept=accept)
    if output:
        _write(result.document(), output)
    with suppress(BrokenPipeError, SystemExit):  # Rich exits on a closed pipe, but `| head` must not change the code.
        if json:
            print_json(result.to_dict())
        else:
            show(result.section(), rest_in="`--json`")
            for each in result.notes:
                note(each)
    raise typer.Exit(exit_code(result) if fail_on_drift else Exit.DONE)


def _write(document: "Document", output: Path) -> None:
    from evenhand.data.files.atomic import atomic_write
    from evenhand.report.html import to_html
    from evenhand.report.markdown import to_markdown
    from evenhand.report.terminal import note

    with atomic_write(output) as file:
        file.writelines([to_markdown(document)] if output.suffix.lower() == ".md" else to_html(document))
    note(f"Wrote {output}.")
