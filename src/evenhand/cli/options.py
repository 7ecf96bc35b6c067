"""What commands share whether or not they judge."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.core.plain import json_pieces
from evenhand.core.usage import Usage

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="A profile from the settings.")]
BaselinePath = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="[default: evenhand-baseline.json]")
]
RunId = Annotated[str | None, typer.Argument(metavar="[RUN]", help="An id from `evenhand runs`. [default: the last]")]


def print_json(data: Mapping[str, Any]) -> None:
    """Every object has a `usage`, which is nothing for a command that does not judge."""
    sys.stdout.writelines(json_pieces({"usage": Usage().to_dict(), **data}))
