"""Defines the options and helpers that commands share, whether or not they call a judge."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from evenhand.cli.gaps import recording_gap
from evenhand.core.defaults import LayoutName
from evenhand.core.errors import InputError
from evenhand.core.json_output import json_pieces
from evenhand.core.usage import Usage

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="A profile from the settings.")]
BaselinePath = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="[default: evenhand-baseline.json]")
]
RunId = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="An id from `evenhand runs`, or a run's file. [default: the last]")
]
By = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Figures for each of its values. Repeatable.")]
GateBy = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Test each of its values too. One that falls can fail a gate. Repeatable."),
]
Conditions = Annotated[
    list[str] | None, typer.Option("--where", metavar="COLUMN=VALUE", help="Keep only these rows. Repeatable.")
]
SampleSize = Annotated[
    int | None, typer.Option("--sample", metavar="N", help="Then draw N independent units at random.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Another number draws another sample.")]

MaxDrop = Annotated[
    float | None,
    typer.Option(metavar="X", help="Pass only if a fall of X, such as 0.05, is ruled out for every metric."),
]


def print_json(data: Mapping[str, Any]) -> None:
    """Print one JSON object. It always has a `usage`, which is all zeros for a command that calls no judge."""
    sys.stdout.writelines(json_pieces({"usage": Usage().to_dict(), **data}))


def input_paths(files: Sequence[Path], *optional: Path | None) -> list[Path]:
    """Return every file that a command reads, so that its output can be kept from overwriting one."""
    from evenhand.jobs.targets.recorded import run_files

    return [*files, *run_files(map(str, files)), *(path for path in optional if path is not None)]


def parse_where(conditions: list[str] | None) -> dict[str, list[str]]:
    """Return the values that the --where options allow in each column."""
    values_by_column: dict[str, list[str]] = {}
    for condition in conditions or []:
        column, equals, value = condition.partition("=")
        if not equals or not column.strip():
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        values_by_column.setdefault(column.strip(), []).append(value.strip())
    return values_by_column


@dataclass(frozen=True)
class ReadingOptions:
    """The options that say how to read a file of rows."""

    from_: Annotated[
        LayoutName | None,
        typer.Option("--from", metavar="NAME", help=f"Another tool's layout: {', '.join(get_args(LayoutName))}."),
    ] = None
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
    images: Annotated[Literal["send", "omit"], typer.Option(help="With omit, a note replaces each image.")] = "send"
    image_folder: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where images may be, besides the file's own folder.")
    ] = None
    where: Conditions = None
    sample: SampleSize = None

    @property
    def keywords(self) -> dict[str, Any]:
        """The options as the keyword arguments that every job takes."""
        paths: dict[str, str] = {}
        for mapping in self.map or ():
            name, equals, path = mapping.partition("=")
            if not equals or not name.strip() or paths.get(name, path) != path:
                raise InputError(f"--map takes FIELD=PATH, once for each field, not {mapping!r}.")
            paths[name] = path
        return {
            "from_": self.from_,
            "fields": paths,
            "rows": self.rows,
            "encoding": self.encoding,
            "skip_invalid": self.skip_invalid,
            "blanks": self.blanks,
            "images": self.images,
            "image_folder": self.image_folder,
            "where": parse_where(self.where),
            "sample": self.sample,
        }

    def seeded(self, seed: int) -> dict[str, Any]:
        """Return `keywords` for code that reads cases and has no `seed` of its own."""
        return self.keywords | {"_seed": seed}

    def flags(self, seed: int) -> list[str]:
        """Return the words with which another command would keep the same rows."""
        words = [word for condition in self.where or () for word in ("--where", condition)]
        if self.sample is not None:
            words += ["--sample", str(self.sample), "--seed", str(seed)]
        return words


def with_options(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Let a command take a group of shared options as one parameter, whose annotation is a dataclass.

    Typer sees an option for each of the dataclass's fields, and the command gets them as one instance. The fields
    that are named in `without` are not offered, and keep their defaults.

    A command that is given `--name` leaves a gap in that name's history if it ends in an error.
    """
    plain_parameters, shared_parameters = [], []
    group_types: dict[str, Any] = {}
    option_names: dict[str, list[str]] = {}
    for parameter in inspect.signature(command).parameters.values():
        if not is_dataclass(parameter.annotation):
            plain_parameters.append(parameter)
            continue
        offered = [field for field in fields(parameter.annotation) if field.name not in without]
        group_types[parameter.name] = parameter.annotation
        option_names[parameter.name] = [field.name for field in offered]
        shared_parameters += [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
            for field in offered
        ]

    @wraps(command)
    def expanded(**arguments: Any) -> None:
        name, profile = None if arguments.get("dry_run") else arguments.get("name"), arguments.get("profile")
        groups = {}
        for group, group_type in group_types.items():
            groups[group] = group_type(**{each: arguments.pop(each) for each in option_names[group]})
        with recording_gap(command.__name__, name, profile) if name is not None else nullcontext():
            command(**groups, **arguments)

    parameters = plain_parameters + shared_parameters
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
