"""Typed results as JSON, for programs to read."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

_encode = json.JSONEncoder(default=str).encode


def to_json_data(value: Any) -> Any:
    """A dataclass gives its fields and the properties that it lists in `derived`. What `repr` hides stays out."""
    if is_dataclass(value):
        names = [each.name for each in fields(value) if each.repr] + list(getattr(value, "derived", ()))
        return {name: to_json_data(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: to_json_data(each) for key, each in value.items()}
    return [to_json_data(each) for each in value] if isinstance(value, list | tuple) else value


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
