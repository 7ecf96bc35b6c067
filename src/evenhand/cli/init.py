"""Defines `evenhand init`, which writes a suite to start from."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import Json, print_json
from evenhand.core.text import listed


def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write the files.")] = Path(),
    schema: Annotated[bool, typer.Option("--schema", help="Only print the JSON Schema of a suite file.")] = False,
    json: Json = False,
) -> None:
    """Write evals.yaml, a short suite with a toy bot. It needs no key, and no file is overwritten.

    \b
    Example:
      evenhand init && evenhand run
    """
    from evenhand.jobs.suite.start import suite_schema, write_starter
    from evenhand.report.terminal import say

    if schema:
        sys.stdout.write(suite_schema())
        return
    paths = list(map(str, write_starter(folder)))
    if json:
        print_json({"files": paths})
    else:
        command = ["evenhand", "run"] if folder == Path() else ["evenhand", "run", paths[0]]
        say(f"Wrote {listed(paths, longest=200)}. Next, run: {shlex.join(command)}")
