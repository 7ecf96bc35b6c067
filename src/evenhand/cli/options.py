"""What commands share whether or not they judge."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from evenhand.core.errors import InputError
from evenhand.core.json_output import json_pieces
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


By = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Figures for each of its values. Repeatable.")]


@dataclass(frozen=True)
class ReadingOptions:
    map: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=PATH", help="Where a field is: a column or a JMESPath. Repeatable."),
    ] = None
    rows: Annotated[str | None, typer.Option(metavar="PATH", help="Where the rows are in a JSON document.")] = None
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252, if it cannot be told.")] = None
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave a row that cannot be judged unscored.")
    ] = False
    blanks: Annotated[Literal["judge", "skip"], typer.Option(help="With skip, a blank output is an absent row.")] = (
        "judge"
    )

    @property
    def keywords(self) -> dict[str, Any]:
        """As the jobs take them."""
        paths: dict[str, str] = {}
        for name, equals, path in (each.partition("=") for each in self.map or ()):
            if not equals or not name.strip() or paths.setdefault(name, path) != path:
                raise InputError(f"--map takes FIELD=PATH, once for each field, not {name + equals + path!r}.")
        return {name: value for name, value in vars(self).items() if name != "map"} | {"fields": paths}


def with_options(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """A parameter that is a dataclass stands for a set of shared options, one for each of its fields."""
    parameters = inspect.signature(command).parameters.values()
    sets = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}
    shared = {name: [each for each in fields(kind) if each.name not in without] for name, kind in sets.items()}
    whole = [each for each in parameters if each.name not in sets] + [
        inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=each.type)
        for own in shared.values()
        for each in own
    ]

    @wraps(command)
    def expanded(**arguments: Any) -> None:
        kinds: dict[str, Any] = sets
        made = {
            name: kinds[name](**{each.name: arguments.pop(each.name) for each in own}) for name, own in shared.items()
        }
        command(**made, **arguments)

    expanded.__signature__ = inspect.Signature(whole)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in whole}
    return expanded
