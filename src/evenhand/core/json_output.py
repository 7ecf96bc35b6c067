"""Turning results into JSON, for programs to read."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from typing import Any

_encode = json.JSONEncoder(default=str).encode


def to_json_data(value: Any) -> Any:
    """Return a value as plain data. A dataclass gives its own `to_dict()` if it has one, and else its `json_fields`."""
    if is_dataclass(value):
        return value.to_dict() if hasattr(value, "to_dict") else json_fields(value)
    if isinstance(value, Mapping):
        return {key: to_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_data(item) for item in value]
    return value


def json_fields(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields, and the properties that it lists in `derived`. What `repr` hides stays out."""
    members = {stored_name(field): getattr(value, field.name) for field in fields(value) if field.repr}
    members |= {name: getattr(value, name) for name in getattr(value, "derived", ())}
    return {name: to_json_data(member) for name, member in members.items()}


def stored_name(field: Field[Any]) -> str:
    """Return a field's name in JSON and in the records. pydantic reads it back by the same `alias`."""
    return str(field.metadata.get("alias", field.name))


def json_pieces(data: Mapping[str, Any]) -> Iterator[str]:
    """Yield one JSON object in pieces.

    A value that is an iterator becomes an array, item by item, so that it need not fit in memory.
    """
    yield "{"
    separator = ""
    for key, value in data.items():
        yield f"{separator}{json.dumps(key)}: "
        if isinstance(value, Iterator):
            yield from _array_pieces(value)
        else:
            yield _encode(value)
        separator = ", "
    yield "}\n"


def _array_pieces(items: Iterator[Any]) -> Iterator[str]:
    yield "["
    separator = ""
    for item in items:
        yield separator + _encode(item)
        separator = ", "
    yield "]"
