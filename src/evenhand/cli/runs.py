"""Defines `evenhand runs`, which lists and deletes the recorded runs."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.app import subcommands
from evenhand.cli.options import Json, Profile, print_json
from evenhand.core.errors import InputError
from evenhand.core.json_output import to_json_data
from evenhand.core.text import counted, dollars, shorten
from evenhand.core.usage import Usage

runs = subcommands("List the recorded runs, newest first.\n\n\b\nExample:\n  evenhand runs --limit 5", runs_alone=True)


@runs.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 20,
    profile: Profile = None,
    json: Json = False,
) -> None:
    from evenhand.core.settings import load_settings
    from evenhand.report.sections import Table
    from evenhand.report.terminal import note, show_table
    from evenhand.store.records import RunStore, read_records

    if context.invoked_subcommand:
        if profile or json:  # Or the runs of another profile would be deleted.
            raise InputError("Put --profile and --json after `delete`.")
        return
    with closing(read_records(load_settings(profile).records_dir)) as database:
        found = [
            (info, sum(RunStore(database).spending(info.id).values(), Usage()))
            for info in RunStore(database).newest(limit)
        ]
    if json:
        listed = [to_json_data(info) | {"usage": usage.to_dict()} for info, usage in found]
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


@runs.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Ids from `evenhand runs`.")] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 12h, 30d or 2w.")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Delete runs for good, with the texts that no other run holds. Conversation records and stored replies stay.

    \b
    Example:
      evenhand runs delete --older-than 30d
    """
    from evenhand.core.settings import load_settings, parse_duration
    from evenhand.report.terminal import say
    from evenhand.store.records import FILE_NAME, RunStore, open_records

    if bool(ids) == (older_than is not None):
        raise InputError("Give either the ids of runs or --older-than.")
    age = parse_duration(older_than or "0")
    folder = load_settings(profile).records_dir
    deleted = []
    if ids or (folder / FILE_NAME).exists():
        with closing(open_records(folder)) as database:
            records = RunStore(database)
            deleted = [records.find(id).id for id in dict.fromkeys(ids)] if ids else records.older_than(age)
            records.delete(deleted)
    if json:
        print_json({"deleted": deleted})
    else:
        say(f"Deleted {counted(len(deleted), 'run')}. `evenhand cache clear` deletes the replies that quote them.")
