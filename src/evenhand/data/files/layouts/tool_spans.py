"""Holding a model's calls against the spans of the tools that ran."""

from collections.abc import Iterator
from typing import Any

from evenhand.core.decoding import structure_in
from evenhand.data.chats.parts import ToolCallPart
from evenhand.data.files.cells import cell_text
from evenhand.data.files.layouts.exchanges import MAX_DEPTH
from evenhand.data.files.layouts.records import object_in
from evenhand.data.files.layouts.spans import Span

_PYTHON_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_HIDDEN = "__REDACTED__"  # OpenInference's mark for a value that it was told not to record.


def call_of(span: Span) -> ToolCallPart:
    """Return the call that a tool's span ran."""
    return ToolCallPart(span.name, _arguments_of(span), span.call_id)


def _arguments_of(span: Span) -> Any:
    """Return a tool's arguments by name, where its span has them inside the record of a Python call."""
    match span.input:
        case {"input_str": printed, "kwargs": _}:  # The arguments of LangChain's callback, and not of the tool.
            return structure_in(printed) if span.input.get("inputs") is None else span.input["inputs"]
        case {"args": list(positional), "kwargs": dict(named)} if span.input.keys() <= _PYTHON_CALL_KEYS:
            schema = object_in(structure_in(span.original.get("tool.parameters")))
            names = list(object_in(schema.get("properties")) if schema.get("type") == "object" else schema)
            if len(positional) <= len(names):
                return dict(zip(names, positional, strict=False)) | named
    return span.input


def named_arguments(ran: dict[str, Any]) -> dict[str, Any]:
    """Return the `kwargs` of what is only the record of a Python call, and other arguments as they are."""
    is_python_call = ran.keys() <= _PYTHON_CALL_KEYS and isinstance(ran.get("kwargs"), dict)
    return ran["kwargs"] if is_python_call else ran


def is_changed(asked: Any, ran: Any) -> bool:
    """Return whether a value differs by more than its type, or the keys that only one side has."""
    asked, ran = structure_in(asked), structure_in(ran)
    if isinstance(asked, dict) and isinstance(ran, dict):
        return any(is_changed(asked[key], ran[key]) for key in asked.keys() & ran.keys())
    if isinstance(asked, list) and isinstance(ran, list):
        return len(asked) != len(ran) or any(map(is_changed, asked, ran))
    return asked is not None and cell_text(asked) != cell_text(ran)


def has_values(arguments: Any) -> bool:
    """Return whether some arguments hold anything but empty values."""
    return any(_values_in(arguments))


def could_have_run(call: ToolCallPart, span: Span) -> bool:
    """Return whether a span has all of a call's values, or the call all of the span's, in whatever form."""
    asked, ran = list(_values_in(call.arguments)), list(_values_in(call_of(span).arguments))
    return _are_within(asked, ran) or _are_within(ran, asked)


def _are_within(values: list[str], others: list[str]) -> bool:
    printed = "\n".join(others)  # A span may have the printout of its arguments.
    return all(value in printed or repr(value)[1:-1] in printed for value in values)


def _values_in(value: Any, depth: int = MAX_DEPTH) -> Iterator[str]:
    value = structure_in(value)
    if isinstance(value, dict | list) and depth:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values_in(each, depth - 1)
    elif value not in (None, "", _HIDDEN):
        yield cell_text(value).casefold()
