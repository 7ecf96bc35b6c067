"""The options that name targets, and the one that stops them early."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.garbage import keep_last_collection
from evenhand.core.errors import InputError, unknown_name

if TYPE_CHECKING:
    from evenhand.jobs.targets.base import Target

_NAMED = re.compile(r"([^=:/\\]+)=(.+)", re.DOTALL)

AdaptiveFlag = Annotated[bool, typer.Option("--adaptive", help="Draw cases at random, and stop once it is settled.")]

Trials = Annotated[int, typer.Option(metavar="N", help="Run each target N times on each case.")]


def check_adaptive(adaptive: bool, batch: bool) -> None:
    if adaptive and batch:
        raise InputError("--adaptive decides from the verdicts so far whether to go on, so it cannot use --batch.")


@dataclass(frozen=True)
class TargetOptions:
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]TARGET",
            help="What makes the outputs: module:function, file.py:function, a model or run:ID. Repeatable.",
        ),
    ] = None
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="A model target's system prompt, or NAME=@FILE. Repeatable."),
    ] = None

    def resolve(self) -> "list[Target] | None":
        """Once, inside the session. The targets then keep their outputs for the second pass of `--batch`."""
        from evenhand.jobs.targets.models import ModelTarget
        from evenhand.jobs.targets.names import is_model, name_of, named_targets

        named: list[tuple[str, Any]] = [
            (match[1], match[2]) if (match := _NAMED.fullmatch(each)) else (name_of(each), each)
            for each in self.target or ()
        ]
        models = {name for name, each in named if is_model(each)}
        prompts: dict[str, str] = {}
        for name, equals, text in (each.partition("=") for each in self.system or ()):
            if not equals or name in prompts:
                raise InputError("--system takes NAME=TEXT or NAME=@FILE, once for each model target.")
            if name not in models:
                raise InputError(f"--system: {unknown_name('model target', name, models)}")
            prompts[name] = _text_of(Path(text[1:])) if text.startswith("@") else text
        named = [(name, ModelTarget(each, prompts[name]) if name in prompts else each) for name, each in named]
        if len(models) < len(named):
            keep_last_collection()
        with redirect_stdout(sys.stderr):  # What a module prints on import must not spoil --json.
            return named_targets(named) if named else None


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"The system prompt {path} cannot be read: {getattr(error, 'strerror', error)}.") from None
