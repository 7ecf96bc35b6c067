"""Typed results as JSON, for programs to read."""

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
        return {key: to_json_data(each) for key, each in value.items()}
    return [to_json_data(each) for each in value] if isinstance(value, list | tuple) else value


def json_fields(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields, and the properties that it lists in `derived`. What `repr` hides stays out."""
    data = {stored_name(each): getattr(value, each.name) for each in fields(value) if each.repr}
    data |= {name: getattr(value, name) for name in getattr(value, "derived", ())}
    return {name: to_json_data(each) for name, each in data.items()}


def stored_name(field: Field[Any]) -> str:
    """Return a field's name in JSON and in the records. pydantic reads it back by the same `alias`."""
    return str(field.metadata.get("alias", field.name))


def json_pieces(data: Mapping[str, Any]) -> Iterator[str]:
    """One JSON object. A value that is an iterator is written as it comes, so that it need not fit in memory."""
    yield "{"
    for place, (key, value) in enumerate(data.items()):
        yield f"{', ' if place else ''}{json.dumps(key)}: "
        if isinstance(value, Iterator):
            yield "["
            yield from (f"{', ' if index else ''}{_encode(item)}" for index, item in enumerate(value))
            yield "]"
        else:
            yield _encode(value)
    yield "}\n"
