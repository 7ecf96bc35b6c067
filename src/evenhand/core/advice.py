"""Naming an option in a message the way that the reader would type it: as a flag, or as a Python argument."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_command: ContextVar[bool] = ContextVar("evenhand_in_command", default=False)
_in_suite: ContextVar[bool] = ContextVar("evenhand_in_suite", default=False)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make the messages that are worded inside the block name flags. Only the command line does this."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


@contextmanager
def naming_suite_keys() -> Iterator[None]:
    """Make the messages that are worded inside the block name a target's keys, as a suite's file has them."""
    token = _in_suite.set(True)
    try:
        yield
    finally:
        _in_suite.reset(token)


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


def reply_option(name: str, value: str) -> str:
    """Return what says where a service's reply has something: `--reply end=done`, `end="done"` or `end: done`."""
    if _in_suite.get():
        return f"`{name}: {value if value.isidentifier() else json.dumps(value)}`"
    return as_typed("--reply " + shlex.quote(f"{name}={value}"), f'{name}="{value}"')


def as_typed(flag: str, argument: str) -> str:
    """Return the spelling that suits the reader, as in `as_typed("--blanks skip", 'blanks="skip"')`."""
    return flag if _in_command.get() else f"`{argument}`"
