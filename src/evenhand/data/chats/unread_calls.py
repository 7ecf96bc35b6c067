"""Signs of a tool call that was not read as one. Whatever counts calls must refuse these, or it would count too few."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from evenhand.data.chats.keys import Keys
from evenhand.data.chats.parts import ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import ARGUMENT_KEYS, RESULT_KEYS, tool_parts

MAX_DEPTH = 6
"""How far into a message's further keys a call is looked for."""
_NAMES_A_CALL = re.compile(
    r"(tool|function|action|call)s?(_?(name|call|invocation|use|used|called|request)s?)?|intermediate_?steps",
    re.IGNORECASE,
)
_ON_OFFER = ("tool", "tools", "function", "functions")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OF_CALLS = {"tool", "toolcall", "function", "action", "call", "invocation", "command"}
_OF_SETTINGS = {"available", "choice", "config", "definition", "schema", "signature", "token", "usage"}
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean")
_OF_A_SCHEMA = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema", "$defs"}


def may_hold_calls(key: object, value: Any) -> bool:
    """Return whether a key's name says that its value is about calls, and not about the tools on offer."""
    if not value:
        return False
    if _NAMES_A_CALL.fullmatch(str(key)):
        return True
    words = _words_in(key)
    return isinstance(value, Mapping | list | tuple) and bool(words & _OF_CALLS) and not words & _OF_SETTINGS


def is_on_offer(key: object) -> bool:
    """Return whether a key's name says that its value describes tools, which is not to call them."""
    return lists_tools(key) or bool(_words_in(key) & _OF_SETTINGS)


def lists_tools(key: object) -> bool:
    """Return whether a key is one under which some agents list their tools, and others their calls."""
    return str(key).lower() in ("tools", "functions")


def calls_among_tools(value: Any, read: Container[int] = ()) -> Iterator[Any]:
    """Yield the items under such a key that have a call's arguments or a result, unless their `id` is in `read`."""
    if id(value) in read:
        return
    inner = value if isinstance(value, list | tuple) else ()
    if isinstance(value, Mapping):
        keys = Keys(value)
        keys.unwrap("function")
        if not keys.text("name", "tool", "toolname", "function"):
            inner = list(value.values())
        elif _was_called(keys):
            yield value
    for each in inner:
        yield from calls_among_tools(each, read)


def _was_called(keys: Keys) -> bool:
    if any(keys.get(name) is not None and not _is_schema(keys.get(name)) for name in (*RESULT_KEYS, "error")):
        return True
    if keys.has("description") and not (keys.has("id", "callid", "toolcallid") and keys.has("arguments")):
        return False
    if keys.has("parameters") and not keys.get("parameters"):  # The schema of a tool that takes nothing.
        return False
    return any(keys.get(name) is not None and not _is_schema(keys.get(name)) for name in ARGUMENT_KEYS)


def _is_schema(value: Any) -> bool:
    """Return whether some data is an object's JSON Schema, or only its properties."""

    def has_type(each: Any) -> bool:
        return isinstance(each, Mapping) and str(each.get("type")).lower() in _JSON_TYPES

    if not (value and isinstance(value, Mapping)):
        return False
    is_bare = isinstance(value.get("properties"), Mapping) and set(value) <= _OF_A_SCHEMA
    return is_bare or str(value.get("type")).lower() == "object" or all(map(has_type, value.values()))


def _words_in(key: object) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(str(key))}


def may_list_calls_made(column: str, value: Any) -> bool:
    """Return whether a column's name says that it has an agent's calls, and not those on offer or those expected."""
    if lists_tools(column):
        return any(calls_among_tools(value))
    return bool(value) and bool(_NAMES_A_CALL.fullmatch(column)) and column.lower() not in _ON_OFFER


def has_call_within(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Return whether some data has, at any depth, the shape of a call or a key that may hold one."""
    if not depth:
        return False
    if isinstance(value, list | tuple):
        return any(has_call_within(each, depth - 1) for each in value)
    if not isinstance(value, Mapping):
        return False
    inner = (may_hold_calls(key, each) or has_call_within(each, depth - 1) for key, each in value.items())
    return any(inner) or bool(tool_parts(Keys(value)))


def could_answer(result: ToolResultPart, call: ToolCallPart) -> bool:
    """Return whether a result names a call's tool, or names none."""
    return result.name in (None, call.name, f"functions.{call.name}")


class CallLedger:
    """The calls of a conversation so far, against which each result is held."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._waiting: list[ToolCallPart] = []
        self._latest: Sequence[ToolCallPart] = ()

    def add(self, calls: Sequence[ToolCallPart]) -> None:
        """Enter the calls of the assistant's next message, which may be none."""
        self._ids.update(call.id for call in calls if call.id)
        self._waiting += calls
        self._latest = calls

    def has_call_for(self, result: ToolResultPart) -> bool:
        """Return whether a result answers a call. With no id, it may be a further piece of the last answer."""
        places = range(len(self._waiting) - 1, -1, -1)
        if result.id in self._ids:
            self._settle(place for place in places if self._waiting[place].id == result.id)
            return True
        if self._settle(place for place in places if could_answer(result, self._waiting[place])):
            return True
        return result.id is None and any(could_answer(result, call) for call in self._latest)

    def _settle(self, places: Iterable[int]) -> bool:
        place = next(iter(places), None)
        if place is not None:
            del self._waiting[place]
        return place is not None
