"""Defines `evenhand runs export` and `evenhand runs import`, which move a run between machines as one file."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from evenhand.cli.options import Json, Profile, print_json
from evenhand.core.errors import InputError
from evenhand.core.text import counted


class _ExportCommand(TyperCommand):
    """A command whose usage line shows that its optional argument comes first."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", "[RUN]", "FILE"]


def export(
    run: Annotated[
        str, typer.Argument(metavar="[RUN] FILE", help="A run's id (default: the last run), and the file to write.")
    ],
    # An optional argument cannot come first, so the first one's help speaks for both.
    file: Annotated[Path | None, typer.Argument(metavar="", hidden=True)] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Write a run, with its texts and images, as one file. That file works wherever the run's id does.

    \b
    Examples:
      evenhand runs export run.evenhand
      evenhand report run.evenhand --output report.html
    """
    from evenhand.core.settings import load_settings
    from evenhand.jobs.portable_runs import export_from
    from evenhand.report.terminal import say
    from evenhand.store.run_files import SUFFIX, is_run_file, names_a_file

    if file is None and not run.lower().endswith(SUFFIX):
        if names_a_file(run) and not is_run_file(Path(run)):
            name = shlex.quote(f"{run.removesuffix(Path(run).suffix)}{SUFFIX}")
            raise InputError(f"Give the file a name that ends in {SUFFIX}, as in: evenhand runs export {name}")
        raise InputError(f"Name the file to write, as in: evenhand runs export {run} run{SUFFIX}")
    path = Path(run) if file is None else file
    id = export_from(load_settings(profile), None if file is None else run, path)
    if json:
        print_json({"run": id, "path": str(path)})
    else:
        say(f"Wrote the run {id} to {path}. It holds the judged texts.")


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files from `evenhand runs export`.")],
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Add exported runs to the records, all or none. They keep their ids, names and times.

    \b
    Example:
      evenhand runs import nightly/*.evenhand
    """
    from evenhand.core.settings import load_settings
    from evenhand.jobs.portable_runs import import_into
    from evenhand.report.terminal import say

    runs = import_into(load_settings(profile), files)
    if json:
        print_json({"imported": runs.imported, "present": runs.present})
        return
    lines = [f"Imported the run {id}." for id in runs.imported]
    if runs.present:
        lines.append(f"The records already had {counted(len(runs.present), 'run')}: {', '.join(runs.present)}.")
    say("\n".join(lines))


def add_commands(runs: typer.Typer) -> None:
    """Add both commands to `evenhand runs`."""
    runs.command(cls=_ExportCommand)(export)
    runs.command("import")(import_)
