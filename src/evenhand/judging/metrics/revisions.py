"""Telling the cases that 0.3.0 scores as earlier releases did from those that it reads in a new way.

The second kind get a version of their own, so that a baseline from before 0.3.0 is not compared with them. The kind
can change with the output, as when an agent stops calling tools, so later baselines are compared with both.
A list in a suite's `contains` or `regex` has a later mark, since only its failures were once scored otherwise.
"""

from typing import Any

from evenhand.data.case import Case
from evenhand.data.chats.keys import Keys, as_list, unpacked
from evenhand.data.chats.parsing import ROLES
from evenhand.data.chats.thinking import without_thinking
from evenhand.data.chats.tools import has_call_markup

READER = 3
"""The number of the present way of reading and scoring. Releases before 0.3.0 had the first."""
NEW_MESSAGES = 2
"""The first that read messages as now."""
SHARES = 3
"""The first that scored a list in `contains` or `regex` by the share that is met, and not all or nothing."""
_MARK = "+reader"
_MESSAGE_KEYS = ("role", "from", "speaker", "lc", "messages", "message", "candidates", "toolcalls", "generations")


def revised(version: str, since: int = NEW_MESSAGES) -> str:
    """Return the version of a score that a reader before `since` might have given otherwise."""
    return f"{version}{_MARK}{since}"


def is_revised(version: str, since: int) -> bool:
    """Return whether a version has that reader's mark."""
    return version.endswith(revised("", since))


def unrevised(version: str) -> str:
    """Return a version without the mark that `revised` adds."""
    return version.removesuffix(revised("", NEW_MESSAGES)).removesuffix(revised("", SHARES))


def is_read_anew(case: Case) -> bool:
    """Return whether a case has anything but plain text, plain data and OpenAI's simplest messages."""
    values = [case.input, case.output, case.expected, case.trajectory, *as_list(case.context)]
    return not all(map(_is_read_as_before, values))


def _is_read_as_before(value: Any, *, in_list: bool = False) -> bool:
    if value is None:
        return True
    if isinstance(value, str):
        return without_thinking(value) == value and not has_call_markup(value)
    value = unpacked(value)
    if isinstance(value, list | tuple):
        is_pair = len(value) == 2 and in_list and all(isinstance(each, str) for each in value)
        return not is_pair and all(_is_read_as_before(each, in_list=True) for each in value)
    match value:
        case {"choices": [{"message": message}]}:
            return _is_read_as_before(message)
        case {"role": role} if role in ROLES:
            return _is_simple_message(Keys(value))
    keys = Keys(value)
    may_be_a_part = (keys.type or keys.has("kind", "toolname", "function")) and (in_list or keys.has("content", "data"))
    return not (may_be_a_part or keys.has(*_MESSAGE_KEYS) or isinstance(keys.get("output"), list | dict))


def _is_simple_message(keys: Keys) -> bool:
    content = keys.take("content")
    if isinstance(content, list) and len(content) == 1 and (part := Keys(content[0])).type == "text":
        content = part.take("text") if len(part.rest()) == 1 else content
    for name in ("role", "name", "toolcalls"):
        keys.take(name)
    if keys.rest() or keys.get("additionalkwargs") or keys.has("status", "finishreason", "source", "example"):
        return False
    return content is None or (isinstance(content, str) and _is_read_as_before(content))
