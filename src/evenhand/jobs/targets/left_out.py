"""Finding the calls in a reply that are not in its trajectory. They can fail a trial, and never help it to pass."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.conversations import is_conversation, role_of
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.chats.nesting import calls_in_result
from evenhand.data.chats.parts import ToolCallPart
from evenhand.data.chats.tools import FURTHER_NAME_KEYS, RESULT_KEYS, read_result, tool_parts
from evenhand.data.chats.unread_calls import calls_among_tools, is_on_offer, lists_tools
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.threads import own_steps

_LISTS_OF_CALLS = ("toolcalls", "toolscalled", "toolsused", "functioncalls")
_DATA_OF_A_TOOL = ("arguments", "args", "input", "toolinput", "parameters", *RESULT_KEYS)
_KIND_OF_A_CALL = re.compile(r"(on)?(tool|function)(call|use|start)?(start|started)?")
_BARE_NAME = re.compile(r"[\w.:/-]*\w")


def calls_left_out(reply: Any, session: Session, taken: Iterable[Any] = (), path: str = "") -> list[Any]:
    """Return the calls at any depth of some JSON data.

    Args:
        reply: The data.
        session: The conversation, whose earlier turns the reply may repeat.
        taken: The very parts of the reply that are read already.
        path: The trajectory's path. A list that it names may be of a shape that only the path makes readable.
    """
    read = {id(each) for each in taken if isinstance(each, dict | list)}
    search = _CallSearch(session=session, read=read, named=set(re.findall(r"\w+", path)))
    try:
        return list(search.within(reply))
    except RecursionError:  # This is no call that can be read, so the calls are in doubt.
        return ["data that is nested too deeply to search"]


@dataclass(frozen=True, slots=True, kw_only=True)
class _CallSearch:
    session: Session
    read: set[int]
    """The `id` of each part of the reply that is read already."""
    named: set[str]
    """The keys in the trajectory's path."""

    def within(self, value: Any, is_a_call: bool = False) -> Iterator[Any]:
        if id(value) in self.read:
            return
        if isinstance(value, list):
            for each in own_steps(value, self.session) if is_conversation(value) else value:
                yield from self.within(each)
        elif isinstance(value, dict):
            is_anothers = role_of(value) in ("user", "system", "tool")
            call, holds_data = (None, True) if is_anothers else _call_in(value, is_a_call)
            if call:
                yield call
            if holds_data and role_of(value) not in ("user", "system"):
                yield from calls_in_result(read_result(Keys(value)))
            for key, each in value.items():
                name = folded(key)
                if lists_tools(key):
                    for made in calls_among_tools(each, self.read):
                        yield from self.within(made, is_a_call=True)
                if is_no_record(key) or (holds_data and name in _DATA_OF_A_TOOL):
                    continue
                if name in _LISTS_OF_CALLS and isinstance(each, list):
                    yield from self._listed(key, each)
                elif isinstance(each, dict | list):
                    inner = self.within(each, name == "data" and _is_event_of_a_call(Keys(value)))
                    yield from (found for found in inner if found != call)  # It may only wrap that call.

    def _listed(self, key: str, calls: list[Any]) -> Iterator[Any]:
        for call in calls if id(calls) not in self.read else ():
            if key in self.named:
                yield from self.within(call, is_a_call=True)
            elif id(call) not in self.read:
                yield call


def is_no_record(key: str) -> bool:
    """Return whether a key holds the tools on offer or the calls that are expected. `choices` is no `tool_choice`."""
    return key != "choices" and (is_on_offer(key) or folded(key).startswith("expected"))


def _call_in(value: dict[str, Any], is_a_call: bool) -> tuple[dict[str, Any] | None, bool]:
    """Return the call that an object is, if it names a tool, and whether the object is a call or a result at all."""
    try:
        parts = tool_parts(Keys(value))
    except InputError:
        return value, True
    for part in parts:
        if isinstance(part, ToolCallPart) and part.name:
            others = dict(zip(FURTHER_NAME_KEYS, part.other_names, strict=False))
            return {"name": part.name, **others, "arguments": part.arguments}, True
    keys = Keys(value)
    name = keys.text("toolname", "toolcallname")
    if is_a_call or _is_event_of_a_call(keys):
        name = name or keys.text("tool", "name")
        if not name and (said := (keys.text("data") or "").strip()):
            if not _BARE_NAME.fullmatch(said):
                return {"tool_calls": said}, True  # This is no call that can be read, so the calls are in doubt.
            name = said
    return ({"name": name, "arguments": {}}, True) if name else (None, bool(parts))


def _is_event_of_a_call(keys: Keys) -> bool:
    return any(_KIND_OF_A_CALL.fullmatch(kind) for kind in (keys.type, folded(keys.text("event") or "")))
