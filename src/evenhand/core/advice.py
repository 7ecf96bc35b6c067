"""Naming an option in a message the way that the reader would type it: as a flag, or as a Python argument."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_command: ContextVar[bool] = ContextVar("evenhand_in_command", default=False)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make the messages that are worded inside the block name flags. Only the command line does this."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def is_command() -> bool:
    """Return whether the reader is at the command line."""
    return _in_command.get()


def option(name: str) -> str:
    """Return an option that has the same name in both interfaces: "--fail-under" or "`fail_under`"."""
    return as_typed(f"--{name.replace('_', '-')}", name)


def field_option(name: str, path: str) -> str:
    """Return the option that says where a field is: `--map output=reply` or `fields={"output": "reply"}`."""
    flag = "--map " + shlex.quote(f"{name}={path}")
    return as_typed(flag, "fields=" + json.dumps({name: path}, ensure_ascii=False))


def as_typed(flag: str, argument: str) -> str:
    """Return the spelling that suits the reader, as in `as_typed("--blanks skip", 'blanks="skip"')`."""
    return flag if _in_command.get() else f"`{argument}`"
