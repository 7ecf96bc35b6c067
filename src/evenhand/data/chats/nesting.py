"""Steps that are inside other steps, as a sub-agent's are. The parser leaves them among a step's further keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.conversations import role_of
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.data.chats.parsing import parse_step
from evenhand.data.chats.parts import DataStep, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import objects_returned, tool_parts
from evenhand.data.chats.unread_calls import calls_among_tools, is_on_offer, lists_tools

_HOLDERS = ("steps", "substeps", "intermediatesteps", "children", "trajectory", "messages", "calls", "toolcalls")


def holds_steps(key: object) -> bool:
    """Return whether a key's name says that its value is steps."""
    return folded(key) in _HOLDERS


def nested_steps(steps: Iterable[Any]) -> Iterator[Any]:
    """Yield the steps that are inside these, at any depth. A tool's arguments are only data."""
    for step in steps:
        inner = list(_directly_inside(step))
        yield from inner
        yield from nested_steps(inner)


def calls_in_result(result: ToolResultPart) -> Iterator[dict[str, Any]]:
    """Yield, as messages, the calls that a sub-agent's result lists. Anything else in a result is only data."""
    for data in objects_returned(result):
        for holder in (data, *as_list(Keys(data).get("messages"))):
            if isinstance(calls := Keys(holder).get("toolcalls"), list) and calls:
                yield {"role": "assistant", "tool_calls": calls}
        for call in _plain_calls_under(data):
            yield {"role": "assistant", "tool_calls": [call]}


def _plain_calls_under(holder: Any, *, is_a_step: bool = False) -> Iterator[Any]:
    """Yield the named calls with arguments among an object's steps. A recipe or a plan has `steps` too."""
    for key, steps in holder.items() if isinstance(holder, Mapping) else ():
        is_read_already = not is_a_step and folded(key) in ("toolcalls", "messages")
        if holds_steps(key) and isinstance(steps, list) and not is_read_already:
            for step in steps:
                yield from [step] if _is_plainly_a_call(step) else _plain_calls_under(step, is_a_step=True)


def _is_plainly_a_call(step: Any) -> bool:
    try:
        parts = tool_parts(Keys(step))
    except InputError:
        return False
    return any(isinstance(part, ToolCallPart) and part.name and part.given is not None for part in parts)


def steps_in_data(value: Any) -> Iterator[Any]:
    """Yield whatever in some data has the shape of a call or of the assistant's message."""
    if isinstance(value, Mapping) and (role_of(value) == "assistant" or _is_a_call(value)):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        yield from _among_values(value)


def _among_values(data: Any) -> Iterator[Any]:
    if not isinstance(data, Mapping):
        values = as_list(data)
    elif role_of(data) in ("user", "system", "tool"):
        values = []
    else:
        values = [value for key, value in data.items() if not is_on_offer(key)]
        made = calls_among_tools([value for key, value in data.items() if lists_tools(key)])
        values += [each if _is_a_call(each) else {**each, "type": "tool_call"} for each in made]
    for value in values:
        yield from steps_in_data(value)


def _is_a_call(value: Any) -> bool:
    try:
        return any(isinstance(part, ToolCallPart) for part in tool_parts(Keys(value)))
    except InputError:
        return True


def _directly_inside(step: Any) -> Iterator[Any]:
    try:
        parsed = parse_step(step)
    except InputError:
        parsed = [DataStep(step)]
    for each in parsed:
        if isinstance(each, DataStep):
            yield from _among_values(each.value)
            continue
        for key, value in (item for call in each.calls for item in call.details.items()):
            is_listed = holds_steps(key) and isinstance(value, list)
            yield from value if is_listed else _among_values({key: value})
        for result in each.results:
            yield from calls_in_result(result)
        for details in (each.details, *(result.details for result in each.results)):
            own = {key: value for key, value in details.items() if each.role == "assistant" or holds_steps(key)}
            yield from _among_values(own)
