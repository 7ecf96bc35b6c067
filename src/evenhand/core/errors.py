"""Errors whose message is written for the user, and the exit codes that go with them."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum
from importlib.util import find_spec

from evenhand.core.secrets import hide


class Exit(IntEnum):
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
    """A call that returns a bare value has none to return."""

    exit_code = Exit.INCONCLUSIVE


class EvenhandWarning(UserWarning):
    """Something the user should know that does not stop the job."""

    def __init__(self, *args: object) -> None:
        super().__init__(*hide(args))


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Word the complaint about a name that is not known, with the nearest one that is."""
    names = sorted(known)
    if nearest := get_close_matches(str(name), names, n=1):
        return f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?"
    return f"Unknown {kind} {name!r}. " + (f"Choose from: {', '.join(names)}." if names else "None is defined.")


def require_extra(extra: str, *modules: str) -> None:
    """Refuse early when an optional package is absent, without the cost of importing it."""
    for module in modules:
        try:
            found = find_spec(module)
        except ModuleNotFoundError:  # The parent of a dotted name is absent too.
            found = None
        if found is None:
            raise SettingsError(
                f"{module} is not installed. It comes with the {extra!r} extra: "
                f'in a checkout of evenhand, run pip install ".[{extra}]".'
            )
