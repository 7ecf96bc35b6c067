"""Tool calls and their results, in the shapes of OpenAI, Anthropic and Gemini, and the looser ones of logs."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from evenhand.core.text import as_text, json_form

_CALL_WRAPPERS = ("function", "custom", "functioncall", "toolcall", "tooluse")
_RESULT_WRAPPERS = ("functionresponse", "toolresponse", "toolresult")
_CALL_TYPE = re.compile("(call|tooluse)$")
_RESULT_TYPE = re.compile("(tool|call|function).*(result|output|response)$")
_NAME_KEYS = ("name", "toolname", "tool", "tooltype")
_ID_KEYS = ("callid", "toolcallid", "tooluseid", "id")
_BARE_ARGUMENT_KEYS = ("arguments", "args", "inputparameters", "toolinput")
_ARGUMENT_KEYS = (*_BARE_ARGUMENT_KEYS, "input", "parameters", "action")
_BOOKKEEPING = {
    *_ID_KEYS,
    *("type", "index", "cachecontrol", "logprobs", "signature", "thoughtsignature", "encryptedcontent"),
    *("model", "usage", "usagemetadata", "responsemetadata", "additionalkwargs"),
}


@lru_cache(1024)
def _folded(key: object) -> str:
    return re.sub(r"[\s_-]", "", str(key)).casefold()


def unpacked(value: Any) -> Any:
    """An SDK's object as the data that it holds."""
    return value if isinstance(value, str | int | float | dict | list | tuple | None) else json_form(value)


class Keys:
    """An object's keys, in snake or camel case. Each is taken once, so that what nobody read is known."""

    def __init__(self, value: Any) -> None:
        data = unpacked(value)
        pairs = data.items() if isinstance(data, Mapping) else ()
        self._left = {_folded(key): (key, each) for key, each in pairs if each is not None}
        self.type = _folded(kind) if isinstance(kind := self.get("type"), str) else ""

    def has(self, *names: str) -> bool:
        return any(name in self._left for name in names)

    def get(self, *names: str) -> Any:
        return next((self._left[name][1] for name in names if name in self._left), None)

    def take(self, *names: str) -> Any:
        return next((self._left.pop(name)[1] for name in names if name in self._left), None)

    def unwrap(self, *names: str) -> bool:
        """Bring up the keys of an object that is under one of these."""
        for name in filter(self.has, names):
            if inner := Keys(self.get(name))._left:
                del self._left[name]
                self._left |= inner
                return True
        return False

    def rest(self) -> dict[str, Any]:
        """What was not taken, and could matter to a reader."""
        return {
            key: value
            for name, (key, value) in self._left.items()
            if name not in _BOOKKEEPING and value not in ("", [], {}) and (name, value) != ("status", "completed")
        }


@dataclass(frozen=True, slots=True)
class ToolResult:
    name: str | None
    value: Any
    id: str | None = None
    """That of its call."""
    failed: bool = False
    rest: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Keys) -> "ToolResult":
        name, id = _name(keys), _text(keys.take(*_ID_KEYS))
        value = keys.take("content", "output", "response", "result", "parts", "text", "value")
        return cls(name, value, id, bool(keys.take("iserror")), keys.rest())


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str | None
    given: Any
    """The arguments as they came: an object, its JSON, or None."""
    id: str | None = None
    free_text: bool = False
    """OpenAI's custom tools take any text."""
    result: ToolResult | None = None
    """Where it is kept in the call."""
    rest: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Keys) -> "ToolCall":
        keys.unwrap(*_CALL_WRAPPERS)
        # A tool that the provider runs, such as "web_search_call", has only a type.
        built_in = re.fullmatch(r"(?!function_|tool_call|custom_)(\w+)_call", str(keys.get("type")))
        name = _name(keys) or (built_in[1] if built_in else None)
        given, id = keys.take(*_ARGUMENT_KEYS), _text(keys.take(*_ID_KEYS))
        failed = keys.has("error")
        ended = keys.take("error") if failed else keys.take("result", "output")
        result = None if ended is None else ToolResult(name, ended, id, failed)
        return cls(name, given, id, keys.type.startswith("custom"), result, keys.rest())

    @property
    def arguments(self) -> Any:
        """Decoded. Text that is not JSON stays text."""
        if self.free_text or not isinstance(self.given, str):
            return {} if self.given is None else self.given
        try:
            return json.loads(self.given.strip() or "{}")
        except (ValueError, RecursionError):
            return self.given


def tool_step(keys: Keys) -> ToolCall | ToolResult | None:
    """The call or the result that a part of a message is, or an item that stands between messages."""
    if _RESULT_TYPE.search(keys.type) or keys.unwrap(*_RESULT_WRAPPERS):
        return ToolResult.of(keys)
    bare = keys.has(*_NAME_KEYS) and keys.has(*(_ARGUMENT_KEYS if keys.has("tool") else _BARE_ARGUMENT_KEYS))
    if bare and keys.type != "mcpapprovalrequest":
        return ToolCall.of(keys)
    wrapped = any(Keys(keys.get(name)).has(*_NAME_KEYS) for name in filter(keys.has, _CALL_WRAPPERS))
    return ToolCall.of(keys) if wrapped or _CALL_TYPE.search(keys.type) else None


def _name(keys: Keys) -> str | None:
    return keys.take(*_NAME_KEYS) if isinstance(keys.get(*_NAME_KEYS), str) else None


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)
