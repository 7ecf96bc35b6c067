"""Defines `evenhand runs`, which lists, moves and deletes the recorded runs."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.app import subcommands
from evenhand.cli.options import Json, Profile, print_json
from evenhand.cli.run_files import add_commands
from evenhand.core.errors import InputError
from evenhand.core.text import counted, dollars, listed, shorten

if TYPE_CHECKING:
    from evenhand.jobs.listing import ListedRun

runs = subcommands("List the recorded runs, newest first.\n\n\b\nExample:\n  evenhand runs --limit 5", runs_alone=True)
add_commands(runs)


@runs.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 20,
    profile: Profile = None,
    json: Json = False,
) -> None:
    from evenhand.core.settings import load_settings
    from evenhand.jobs.listing import list_runs
    from evenhand.report.terminal import note

    if context.invoked_subcommand:
        if profile or json:  # Or the runs of another profile would be deleted.
            raise InputError(f"Put --profile and --json after `{context.invoked_subcommand}`.")
        return
    found = list_runs(load_settings(profile), limit)
    if json:
        print_json({"runs": [run.to_dict() for run in found]})
    elif found:
        _show(found)
    else:
        note("No run is recorded yet.")


def _show(found: Sequence["ListedRun"]) -> None:
    """Print a line of columns for each run, and its conclusion under that, as both do not fit on one line."""
    from evenhand.report.terminal import say

    header = ["Run", "Name", "Job", "Status", "Calls", "Spent"]
    rows = [
        [
            run.info.id,
            shorten(", ".join(run.names), 24) or "-",
            shorten(f"{run.info.kind} {Path(run.info.title).name}", 24),
            run.info.status,
            f"{run.usage.calls:,}",
            dollars(run.usage.cost),
        ]
        for run in found
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(cells, "<<<<>>", widths, strict=True))

    say(line(header), "bold")
    say("\n".join(f"{line(row)}\n  {shorten(run.conclusion, 300)}" for row, run in zip(rows, found, strict=True)))


@runs.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Ids from `evenhand runs`.")] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 12h, 30d or 2w.")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Delete runs for good, with the texts that no other run holds. Conversation records and cached replies stay.

    \b
    Example:
      evenhand runs delete --older-than 30d
    """
    from evenhand.core.settings import load_settings, parse_duration
    from evenhand.report.terminal import note, say
    from evenhand.store.names import NameStore
    from evenhand.store.records import FILE_NAME, RunStore, open_records

    if bool(ids) == (older_than is not None):
        raise InputError("Give either the ids of runs or --older-than.")
    age = parse_duration(older_than or "0")
    folder = load_settings(profile).records_dir
    deleted: list[str] = []
    names: dict[str, None] = {}
    if ids or (folder / FILE_NAME).exists():
        with closing(open_records(folder)) as database:
            records = RunStore(database)
            deleted = [records.find(id).id for id in dict.fromkeys(ids)] if ids else records.older_than(age)
            names = {name: None for id in deleted for name in NameStore(database).of_run(id)}
            records.delete(deleted)
    if names:
        note(f"The history of {listed(names)} has lost runs. A fall from their level can no longer be found.")
    if json:
        print_json({"deleted": deleted})
    else:
        say(f"Deleted {counted(len(deleted), 'run')}. A text stays if another run or a conversation also holds it.")
        say("`evenhand cache clear` deletes the replies that quote them.")
