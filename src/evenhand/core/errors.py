"""Errors whose message is written for the user, and the exit codes that go with them."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum
from importlib.util import find_spec

from evenhand.core.secrets import hide


class Exit(IntEnum):
    """The exit codes of the command line."""

    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3


class EvenhandError(Exception):
    """The base of every error that is worded for the user. The command line prints it without a traceback."""

    exit_code = Exit.BAD_INPUT

    def __init__(self, *args: object) -> None:
        super().__init__(*hide(args))


class InputError(EvenhandError, ValueError):
    """A file or an argument cannot be used."""


class SettingsError(EvenhandError, ValueError):
    """A setting, a key or an optional package is wrong or missing."""


class StoreError(EvenhandError):
    """The records or the cache cannot be read or written."""


class JudgeError(EvenhandError):
    """The judge gave no verdict to a function that returns a bare value, and so cannot report that in a result."""

    exit_code = Exit.INCONCLUSIVE


class EvenhandWarning(UserWarning):
    """A warning about something that the user should know, and that does not stop the job."""

    def __init__(self, *args: object) -> None:
        super().__init__(*hide(args))


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return the message for a name that is not known. It suggests the nearest known name, or else lists them all."""
    names = sorted(known)
    if nearest := get_close_matches(str(name), names, n=1):
        advice = f"Did you mean {nearest[0]!r}?"
    elif names:
        advice = f"Choose from: {', '.join(names)}."
    else:
        advice = "None is defined."
    return f"Unknown {kind} {name!r}. {advice}"


def require_extra(extra: str, *modules: str) -> None:
    """Raise `SettingsError` if a module of an optional extra is not installed. The modules are not imported."""
    for module in modules:
        try:
            spec = find_spec(module)
        except ModuleNotFoundError:  # The parent of a dotted name is absent too.
            spec = None
        if spec is None:
            raise SettingsError(
                f"{module} is not installed. It comes with the {extra!r} extra: "
                f'in a checkout of evenhand, run pip install ".[{extra}]".'
            )
