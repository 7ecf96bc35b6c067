"""Messages, in the shapes that chat APIs and logs give them, as a role and text."""

from collections.abc import Collection, Mapping
from typing import Any

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.tool_calls import Keys, ToolCall, tool_step

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_MESSAGES = 10_000
ROLES = ("user", "assistant", "system", "tool")
_ROLE_SYNONYMS = {"human": "user", "developer": "system", "function": "tool"} | dict.fromkeys(
    ("ai", "bot", "gpt", "model"), "assistant"
)
ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "parts", "text", "value", "message")
_EMPTY_MESSAGE_KEYS = {*ROLE_KEYS, "id", "name", "tool_call_id", "refusal"}


def usual_role(role: str) -> str:
    """The usual name of a role that has one."""
    name = role.strip().casefold()
    return name if name in ROLES else _ROLE_SYNONYMS.get(name, role)


def is_item(value: Any) -> bool:
    """Whether it is one of the things with no role that OpenAI's Responses API puts between messages."""
    kind = value.get("type") if isinstance(value, Mapping) else None
    return isinstance(kind, str) and (kind.startswith(("reasoning", "mcp_")) or kind.endswith(("_call", "_output")))


def role_named(role: object, known: Collection[str]) -> str:
    name = role.strip().casefold() if isinstance(role, str) else None
    for each in (name, _ROLE_SYNONYMS.get(name or "")):
        if each is not None and each in known:
            return each
    raise InputError(
        unknown_name("role", role if isinstance(role, str) else type(role).__name__, known)
        + " Other roles can be listed under `roles` in the checklist."
    )


def read_messages(messages: Any, roles: Collection[str]) -> list[tuple[str, str]]:
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError('messages must be a JSON list such as [{"role": "user", "content": "Hello"}].')
    if len(messages) > MAX_MESSAGES:
        raise InputError(f"There are {len(messages):,} messages, over the limit of {MAX_MESSAGES:,}.")
    read = []
    for place, message in enumerate(messages, 1):
        try:
            read.append(read_message(message, roles))
        except InputError as error:
            raise InputError(f"message {place}: {error}") from None
    return read


def read_message(message: Any, roles: Collection[str]) -> tuple[str, str]:
    match message:
        case {"role": str(role), "content": str(text)} if len(message) == 2 and role in ROLES:
            pass  # The usual shape. Unpacking it too would slow a large regrade.
        case _:
            role, text = _unpacked(message, roles)
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(f"The message is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")
    return role, text.encode(errors="replace").decode()  # Half of a cut emoji cannot be stored.


def _unpacked(message: Any, roles: Collection[str]) -> tuple[str, str]:
    given = _fields(message)
    role = next((given[key] for key in ROLE_KEYS if key in given), None)
    if role is None and is_item(given):
        step = tool_step(Keys(given))
        if isinstance(step, ToolCall):
            return "assistant", _call(given)
        return "tool", "\n".join(map(_said, as_list(step and step.value)))
    if role is None:
        raise InputError("The message has no role.")
    role = role_named(role, (*ROLES, *roles))
    calls = [*as_list(given.get("tool_calls")), *as_list(given.get("function_call"))]
    keys = [key for key in CONTENT_KEYS if key in given]
    if not keys and not calls and (strays := {key for key in given if given[key]} - _EMPTY_MESSAGE_KEYS):
        raise InputError(f"The message has no 'content'. Is it under {min(strays)!r}?")
    parts = as_list(given[keys[0]] if keys else None)
    return role, "\n".join(filter(None, [*map(_said, parts), *(_call(_fields(call)) for call in calls)]))


def _fields(value: Any) -> dict[str, Any]:
    if dump := getattr(value, "model_dump", None):  # An SDK's own object.
        value = dump(exclude_none=True)
    if not isinstance(value, Mapping):
        raise InputError(f"Expected an object, but found {shorten(as_text(value), 40)!r}.")
    return {str(key).strip().casefold(): each for key, each in value.items()}


def as_list(content: Any) -> list[Any]:
    return [] if content is None else list(content) if isinstance(content, list | tuple) else [content]


def _said(part: Any) -> str:
    """What the speaker said or did. Images, private reasoning and tools' results are neither."""
    if isinstance(part, str | int | float):
        return str(part)
    given = _fields(part)
    if (
        given.get("type") in ("tool_use", "tool_call", "function_call", "custom_tool_call")
        or given.get("function_call")
        or given.get("functioncall")
    ):
        return _call(given)
    if given.get("type") in ("reasoning", "thinking") or given.get("thought"):
        return ""
    if given.get("type") == "text" and "text" not in given:
        if "content" not in given:  # As OpenTelemetry calls it.
            raise InputError("A text part has no 'text'.")
        return as_text(given["content"] or "")
    return as_text(given.get("text") or given.get("refusal") or "")


def _call(given: dict[str, Any]) -> str:
    call = ToolCall.of(Keys(given))
    return f"[calls {call.name or 'a tool'}({as_text(call.given or '')})]"
