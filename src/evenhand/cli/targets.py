"""Defines the options that name targets, and those that say how often they run."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.core.errors import InputError, unknown_name

if TYPE_CHECKING:
    from evenhand.jobs.targets.base import Target
    from evenhand.jobs.targets.services.description import HttpTarget

_NAMED = re.compile(r"([^=:/\\$]+)=(.+)", re.DOTALL)

AdaptiveFlag = Annotated[bool, typer.Option("--adaptive", help="Draw cases at random, and stop once it is settled.")]

Trials = Annotated[int, typer.Option(metavar="N", help="Run each target N times on each case.")]


def check_adaptive(adaptive: bool, batch: bool) -> None:
    """Raise `InputError` if both options are given."""
    if adaptive and batch:
        raise InputError("--adaptive decides from the verdicts so far whether to go on, so it cannot use --batch.")


@dataclass(frozen=True)
class TargetOptions:
    """The options that say what makes the outputs."""

    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]TARGET",
            help="What makes the outputs: module:function, file.py:function, a URL, a model or run:ID. Repeatable.",
        ),
    ] = None
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="A model target's system prompt, or NAME=@FILE. Repeatable."),
    ] = None
    folder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FOLDER", help="The folder in which a function target runs. Repeatable."),
    ] = None
    body: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]JSON", help='What to post to a URL, as in {"message": "{input}"}, or @FILE.'),
    ] = None
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]HEADER", help="For a URL, as in 'Authorization: Bearer ${KEY}'. Repeatable."),
    ] = None
    reply: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FIELD=PATH",
            help="The JMESPath of output, context, trajectory or cost in a URL's reply, or a stream's end event. "
            "Repeatable.",
        ),
    ] = None
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the last run, if it was cut short or lost cases to an outage.")
    ] = False

    @property
    def files(self) -> list[Path]:
        """The files that these options name as run:FILE or @FILE."""
        from evenhand.jobs.targets.recorded import run_files

        def values(given: Iterable[str]) -> list[str]:
            return [match[2] if (match := _NAMED.fullmatch(text)) else text for text in given]

        texts = values([*(self.system or ()), *(self.body or ())])
        return [*run_files(values(self.target or ())), *(Path(text[1:]) for text in texts if text.startswith("@"))]

    def resolve(self) -> "list[Target] | None":
        """Return the targets, or None if there are none.

        Call this once, inside the command's run. The targets then keep their outputs for the second pass of `--batch`.
        """
        from evenhand.jobs.targets.functions.folders import PythonTarget
        from evenhand.jobs.targets.models import ModelTarget
        from evenhand.jobs.targets.names import is_model, name_of, named_targets
        from evenhand.jobs.targets.services.description import is_url

        named = []
        for text in self.target or ():
            match = _NAMED.fullmatch(text)
            named.append((match[1], match[2]) if match else (name_of(text), text))
        prompts = self._system_prompts({name for name, text in named if is_model(text)})
        folders = self._folders([name for name, _ in named])
        services = {name for name, text in named if is_url(text)}
        for flag, values in {"--body": self.body, "--header": self.header, "--reply": self.reply}.items():
            if values and not services:
                raise InputError(f"{flag} is for a --target that is a URL, and there is none.")

        targets: list[tuple[str, Any]] = []
        for name, text in named:
            if name in folders:
                targets.append((name, PythonTarget(text, folders[name])))
            elif name in services:
                targets.append((name, self._service(name, text, services)))
            elif name in prompts:
                targets.append((name, ModelTarget(text, prompts[name])))
            else:
                targets.append((name, text))
        return named_targets(targets) if targets else None

    def _folders(self, names: Collection[str]) -> dict[str, str]:
        folders: dict[str, str] = {}
        for given in self.folder or ():
            name, _, folder = given.partition("=")
            if not folder or name in folders:
                raise InputError("--folder takes NAME=FOLDER, once for each function target.")
            if name not in names:
                raise InputError(f"--folder: {unknown_name('target', name, names)}")
            folders[name] = folder
        return folders

    def _system_prompts(self, models: Collection[str]) -> dict[str, str]:
        prompts: dict[str, str] = {}
        for given in self.system or ():
            name, equals, text = given.partition("=")
            if not equals or name in prompts:
                raise InputError("--system takes NAME=TEXT or NAME=@FILE, once for each model target.")
            if name not in models:
                raise InputError(f"--system: {unknown_name('model target', name, models)}")
            prompts[name] = _text_or_file(text, "system prompt")
        return prompts

    def _service(self, name: str, url: str, services: Collection[str]) -> "HttpTarget":
        from evenhand.jobs.targets.services.description import REPLY_FIELDS, HttpTarget

        headers = {}
        for given in _values_for(name, self.header, services):
            header, colon, value = given.partition(":")
            if "=" in header:
                raise InputError(f"--header: {unknown_name('URL target', header.partition('=')[0], services)}")
            if not colon:  # It is not repeated, as it may be a key.
                raise InputError("--header takes a name, a colon and a value, as in 'Authorization: Bearer ${KEY}'.")
            headers[header.strip().title()] = value
        paths = {}
        for given in _values_for(name, self.reply, services):
            field, equals, path = given.partition("=")
            if not equals:
                raise InputError(f"--reply takes FIELD=PATH, as in --reply output={given}.")
            if field not in (fields := (*REPLY_FIELDS, "end")):
                raise InputError(f"--reply: {unknown_name('field', field, fields)}")
            paths[field] = path
        bodies = _values_for(name, self.body, services)
        return HttpTarget(url, body=_parse_body(bodies[-1]) if bodies else None, headers=headers, **paths)


def _values_for(name: str, values: list[str] | None, names: Collection[str]) -> list[str]:
    """Return an option's values for one target: first those for all the targets, then those that start `NAME=`."""
    shared, own = [], []
    for value in values or ():
        prefix, equals, rest = value.partition("=")
        if not equals or prefix not in names:
            shared.append(value)
        elif prefix == name:
            own.append(rest)
    return [*shared, *own]


def _parse_body(given: str) -> Any:
    try:
        return json.loads(_text_or_file(given, "body"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"--body is not JSON: {error.msg}, at character {error.pos + 1}. "
            'Every placeholder goes in quotes, as in {"message": "{input}", "history": "{messages}"}.'
        ) from None


def _text_or_file(given: str, noun: str) -> str:
    """Return an option's text or, if it is @FILE, that file's."""
    if not given.startswith("@"):
        return given
    try:
        return Path(given[1:]).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"The {noun} {given[1:]} cannot be read: {getattr(error, 'strerror', error)}.") from None
