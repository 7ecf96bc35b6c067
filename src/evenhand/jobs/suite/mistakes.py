"""A mistake in a suite as a message: where it is, under which key, and what to write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.core.text import as_text, shorten
from evenhand.jobs.suite.document import KeyPath
from evenhand.jobs.suite.model import CallEntry, CaseEntry, Expect, GateEntry, SuiteFile

M = TypeVar("M", bound=BaseModel)

_WANTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}


_HOMES: dict[type[BaseModel], str] = {
    SuiteFile: "at the top of the suite",
    GateEntry: "under the suite's `gate`",
    Expect: "under a case's `expect`",
    CaseEntry: "directly under a case",
    CallEntry: "in one of `calls`, beside the tool's `name`",
}


def validated(model: type[M], data: Any, place_of: Callable[..., str]) -> M:
    """Return the data as a model, or raise `InputError` for its first mistake. `place_of` finds a path of keys."""
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        # A key that is misspelt is also missing, and the slip is the more useful to hear of.
        error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(f"{place_of(*error['loc'])}: {_described(error, model)}") from None


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place before the message of any error of the user's in the block."""
    try:
        yield
    except (InputError, SettingsError) as error:
        raise type(error)(f"{place}: {error}") from None


def _described(error: ErrorDetails, model: type[BaseModel]) -> str:
    keys, kind, given = error["loc"], error["type"], error["input"]
    if kind == "extra_forbidden":
        under = f"Under `{_dotted(keys[:-1])}`: " if keys[:-1] else ""
        home = next((f" {keys[-1]!r} can go {at}." for part, at in _HOMES.items() if keys[-1] in part.model_fields), "")
        return under + unknown_name("key", keys[-1], _model_at(model, keys[:-1]).model_fields) + home
    subject = f"`{_dotted(keys)}`" if keys else "it"
    if kind == "missing":
        return f"{subject} is missing."
    if kind == "value_error":
        cause = str(error["ctx"]["error"]).rstrip(".")
        sentence = cause if cause.endswith("?") else f"{cause}."
        return f"{subject}: {sentence}" if keys else sentence
    if given is None or kind == "too_short":
        return f"{subject} is empty. Give it a value, or delete it."
    shown = repr(shorten(as_text(given), 60))
    if kind == "string_type" and isinstance(given, dict):
        return f"{subject} must be text, not {shown}. Put a text that has a colon or braces in quotes."
    if kind in _WANTED:
        return f"{subject} must be {_WANTED[kind]}, not {shown}."
    return f"{subject} is {shown}. {error['msg'].replace('Input', 'It', 1)}."


def _dotted(keys: KeyPath) -> str:
    return ".".join(key for key in keys if isinstance(key, str))


def _model_at(model: type[BaseModel], keys: KeyPath) -> type[BaseModel]:
    """Return the model at a path. An index, or the name of a target, leads no deeper than its list or mapping did."""
    names = iter(key for key in keys if isinstance(key, str))
    for name in names:
        model = next(_models_in(model.model_fields[name].annotation))
        if name == "targets":
            next(names, None)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from _models_in(part)
