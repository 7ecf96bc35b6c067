"""The parser, which turns messages in any supported shape into typed ones. Every job reads conversations through it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.attachments import attachment_part, data_text, listed_attachment, listed_image
from evenhand.data.chats.content import COMPACTED, REASONING_TYPES, as_reasoning, known_part, read_content
from evenhand.data.chats.frameworks import executor_call, in_reply, with_roles
from evenhand.data.chats.keys import Keys, as_list, folded, unpacked
from evenhand.data.chats.parts import (
    ChatMessage,
    ChatStep,
    DataStep,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from evenhand.data.chats.thinking import may_think, split_thinking
from evenhand.data.chats.tools import (
    TEXT_TYPES,
    calls_in_json,
    read_call,
    read_result,
    tool_parts,
    with_invalid_marked,
    without_repeats,
)
from evenhand.data.chats.unread_calls import may_hold_calls

ROLES = ("user", "assistant", "system", "tool")
NOTE = "note"
"""The role of an item that nobody said and that is no call, such as a list of the tools on offer."""
ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "parts", "contents", "blocks", "text", "value", "message")
CALL_KEYS = ("toolcalls", "invalidtoolcalls", "functioncall", "functioncallname")
_CALLING_ROLES = ("functioncall", "toolcall")  # In ShareGPT's layout, the content is then the call's JSON.
_ROLE_SYNONYMS = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("ai", "bot", "gpt", "model", "chatbot", *_CALLING_ROLES), "assistant"),
    **dict.fromkeys(("function", "observation", "functionresponse", "toolresponse", "toolresult", "ipython"), "tool"),
}
_REASONING_KEYS = ("reasoningcontent", "reasoning", "thinking")
_NOTE_TYPES = ("compactiontrigger", "additionaltools", "mcplisttools", "mcpapprovalrequest", "mcpapprovalresponse")


def parse_messages(value: Any) -> list[ChatStep]:
    """Return the steps in a message, a provider's reply, a graph's state, or a list of those and of calls.

    Raises:
        InputError: If a message has a part of no known shape. What is no message at all is a `DataStep`.
    """
    value = unpacked(value)
    if not isinstance(value, list | tuple) or in_reply(value) is not None:
        return parse_step(value)
    steps: list[ChatStep] = []
    call_ids: set[str | None] = set()
    follows_call_item = False
    for place, each in enumerate(value, 1):
        try:
            found = [_without_echoed_call(step, call_ids) for step in parse_step(each)]
        except InputError as error:
            raise InputError(f"message {place}: {error}") from None
        call_ids.update(call.id for call in calls_of(found) if call.id)
        is_call_item = _is_call_item(each)
        match steps[-1:], found:
            case [ChatMessage() as earlier], [ChatMessage() as later] if is_call_item and follows_call_item:
                steps[-1] = replace(earlier, parts=earlier.parts + later.parts)
            case _:
                steps += found
        follows_call_item = is_call_item
    return steps


def parse_step(value: Any) -> list[ChatStep]:
    """Return what one entry of a list of messages holds. That is one step, unless it wraps several."""
    match value:
        case {"role": str(role), "content": str(text)} if len(value) == 2 and role in ("user", "assistant", "system"):
            if not may_think(text) and ";base64," not in text:  # The usual shape, which is worth a short cut.
                return [ChatMessage(role, (TextPart(text),) if text else ())]
    try:
        return list(_steps(unpacked(value)))
    except RecursionError:
        raise InputError("it is nested too deeply to be a message.") from None


def calls_of(steps: Sequence[ChatStep]) -> list[ToolCallPart]:
    """Return all the tool calls among some steps."""
    return [call for step in steps if isinstance(step, ChatMessage) for call in step.calls]


def usual_role(role: str) -> str:
    """Return the usual name of a role that has one, and any other role as it is."""
    name = folded(role)
    return name if name in ROLES else _ROLE_SYNONYMS.get(name, role)


def stated_role(value: Any) -> str | None:
    """Return the role that a message states, as it is spelt, without reading its content. Other values have none."""
    value = unpacked(value)
    if isinstance(value, dict) and isinstance(value.get("role"), str):
        return str(value["role"])
    inner = in_reply(value) or with_roles(value)
    return stated_role(inner[-1]) if inner else Keys(value).text(*ROLE_KEYS)


def is_item(value: Any) -> bool:
    """Return whether a value is one of the things with no role that OpenAI's Responses API puts between messages."""
    keys = Keys(value)
    is_a_tools = keys.stated_type.endswith(("_call", "_output")) or (keys.type == "toolresult" and keys.has("callid"))
    return is_a_tools or keys.type in ("reasoning", "compaction", *_NOTE_TYPES)


def _is_call_item(value: Any) -> bool:
    """The Responses API lists the calls that a model made at once as separate items."""
    keys = Keys(value)
    return keys.type in ("functioncall", "customtoolcall") and keys.has("callid")


def _without_echoed_call(step: ChatStep, call_ids: set[str | None]) -> ChatStep:
    """Some logs repeat a call's name and arguments in the tool's message."""
    if isinstance(step, ChatMessage) and step.role == "tool" and any(call.id in call_ids for call in step.calls):
        return replace(step, parts=tuple(step.results))
    return step


def _steps(value: Any) -> Iterator[ChatStep]:
    if (inner := in_reply(value)) is not None or (inner := with_roles(value)) is not None:
        yield from parse_messages(inner) if len(inner) != 1 else parse_step(inner[0])
    elif call := executor_call(value):
        yield from _item(call)
    elif isinstance(value, list | tuple):
        is_one_step = any(isinstance(each, str | int | float) for each in value)
        yield from [DataStep(value)] if is_one_step else parse_messages(value)
    else:
        match value:
            case {"messages": list(messages), **others} if not others or any(map(stated_role, messages)):
                yield from parse_messages(messages)
                if state := Keys(others).rest():
                    yield ChatMessage("state", details=state)
            case {"step": str(name), "input": asked, "output": reply} if len(value) == 3:  # An optimiser's trace.
                yield ChatMessage(name, (TextPart(data_text(asked), "prompt"), TextPart(data_text(reply))))
            case _:
                message = _message(value)
                yield from [message] if message else _item(value)


def _message(value: Any) -> ChatMessage | None:
    keys = Keys(value)
    stated = keys.take_text(*ROLE_KEYS) or ("assistant" if keys.has("toolcalls") else None)
    if stated is None:
        return None
    role = usual_role(stated)
    if role not in ROLES and not keys.has(*CONTENT_KEYS, *CALL_KEYS):
        return None  # A flight has a `from` too.
    if role == "tool":
        return _tool_message(keys)

    extra = Keys(keys.take("additionalkwargs"))
    parts = as_reasoning(keys.take(*_REASONING_KEYS) or extra.text(*_REASONING_KEYS))
    content = _take_content(keys)
    if folded(stated) in _CALLING_ROLES and content is not None:
        parts += _calls_as_content(content)
    else:
        parts += read_content(content, role, reasoning=parts)
    if refusal := keys.take("refusal") or extra.get("refusal"):
        parts.append(TextPart(as_text(refusal), "refusal"))
    if keys.take("phase") == "commentary":
        parts = [replace(part, kind="commentary") if isinstance(part, TextPart) else part for part in parts]
    if role == "assistant":
        parts = _in_channel(parts, keys)
    parts += map(listed_image, as_list(keys.take("images")))
    parts += map(listed_attachment, as_list(keys.take("experimentalattachments", "attachments")))
    if audio := keys.take("audio") or extra.get("audio"):
        parts += filter(None, [attachment_part({"audio": audio})])
    invalid = [part for call in as_list(keys.get("invalidtoolcalls")) for part in _listed_call(call)]
    for source in (keys, extra):
        parts = _with_listed_calls(parts, source)
    parts = with_invalid_marked(parts, invalid)
    if not any(isinstance(part, ToolCallPart) for part in parts):  # LangChain's chunks repeat any whole calls.
        parts += (part for chunk in as_list(keys.take("toolcallchunks")) for part in _listed_call(chunk))
    parts += tool_parts(keys)  # Some logs put a call's keys in the message itself.
    details = keys.rest() | {key: each for key, each in extra.rest().items() if may_hold_calls(key, each)}
    if details and not parts and any(folded(key) in CONTENT_KEYS for key in value):
        parts.append(TextPart(""))  # It is blank, and not a message whose text may be under another key.
    return ChatMessage(role, tuple(parts), details)


def _in_channel(parts: list[Part], keys: Keys) -> list[Part]:
    """Return the parts as OpenAI's harmony format means them: text for a tool is a call, and analysis is reasoning."""
    channel = keys.take("channel") if keys.get("channel") in ("analysis", "commentary", "final") else None
    recipient = keys.text("recipient") or "all"
    texts = [part for part in parts if isinstance(part, TextPart)]
    others = [part for part in parts if not isinstance(part, TextPart)]
    if recipient.startswith("functions.") or (channel and recipient not in ("all", "user", "assistant")):
        keys.take("recipient")
        name, given = recipient.removeprefix("functions."), "\n".join(part.text for part in texts)
        return [*others, ToolCallPart(name, given, free_text=not given.lstrip().startswith("{") and name == recipient)]
    if channel == "analysis":
        return [*(ReasoningPart(part.text) for part in texts), *others]
    if channel == "commentary":
        return [*(replace(part, kind="commentary") for part in texts), *others]
    return parts


def _take_content(keys: Keys) -> Any:
    """Return the first content that is not empty. Some messages have it twice: as parts, and as their text."""
    contents = [keys.take(name) for name in CONTENT_KEYS[:4] if keys.has(name)]
    filled = [content for content in contents if content not in ("", [])]
    if filled:
        return next((content for content in filled if isinstance(content, list)), filled[0])
    return keys.take(*CONTENT_KEYS) if keys.has(*CONTENT_KEYS) else next(iter(contents), None)


def _calls_as_content(content: Any) -> list[Part]:
    if not isinstance(content, str):
        parts = read_content(content, "assistant")
        return [each for part in parts for each in (calls_in_json(part.text) if isinstance(part, TextPart) else [part])]
    thinking, calls = split_thinking(content)
    return [*as_reasoning(thinking), *calls_in_json(calls)]


def _with_listed_calls(parts: list[Part], keys: Keys) -> list[Part]:
    if name := keys.take_text("functioncallname"):  # OpenInference.
        parts = without_repeats([ToolCallPart(name, keys.take("functioncallargumentsjson"))], parts)
    for key in filter(keys.has, CALL_KEYS):
        listed = keys.take(key)
        if isinstance(listed, str):
            parts = without_repeats(calls_in_json(listed) if listed else [], parts)
        else:
            parts = without_repeats((part for call in as_list(listed) for part in _listed_call(call)), parts)
    return parts


def _listed_call(call: Any) -> list[ToolCallPart | ToolResultPart]:
    return [ToolCallPart(call)] if isinstance(call, str) else read_call(Keys(call))


def _tool_message(keys: Keys) -> ChatMessage:
    """Return a tool's message, whose content is either the result itself or parts that are each a result."""
    keys.unwrap("additionalkwargs")  # LlamaIndex keeps the call's id there.
    content = as_list(keys.get(*CONTENT_KEYS))
    inner = [tool_parts(Keys(each)) for each in content]
    if inner and all(len(parts) == 1 and isinstance(parts[0], ToolResultPart) for parts in inner):
        keys.take(*CONTENT_KEYS)
        results = [parts[0] for parts in inner]
        if len(results) == 1 and results[0].id is None:  # Azure has the call's id on the message.
            outer = read_result(keys)
            results = [replace(results[0], id=outer.id, name=results[0].name or outer.name)]
        return ChatMessage("tool", tuple(results))
    if keys.has("parts", "contents", "blocks") and not keys.has("content"):
        parts = read_content(keys.take(*CONTENT_KEYS), "tool")
        said = tuple(part for part in parts if not isinstance(part, ToolCallPart | ToolResultPart))
        result = replace(read_result(keys), content=said)  # type: ignore[arg-type]
        return ChatMessage("tool", (*(part for part in parts if part not in said), result))
    if keys.text("name", "toolname", "tool") and keys.has("arguments", "args", "input", "toolinput"):
        content = keys.take("content")
        call, *ending = read_call(keys)
        if content is not None:
            ending.append(read_result(Keys({"content": content, "name": call.name, "id": call.id})))
        return ChatMessage("tool", (call, *ending))
    return ChatMessage("tool", (read_result(keys),))


def _item(value: Any) -> list[ChatStep]:
    """Return something that has no role: a call, a result, reasoning or text between messages, or other data."""
    keys = Keys(value)
    if keys.type == "compaction":
        return [ChatMessage(NOTE, (TextPart(COMPACTED),))]
    if keys.type in _NOTE_TYPES:
        return [ChatMessage(NOTE, (TextPart(data_text({"type": keys.stated_type, **keys.rest()})),))]
    if tools := tool_parts(Keys(value)):
        return [ChatMessage("assistant" if isinstance(tools[0], ToolCallPart) else "tool", tuple(tools))]
    is_a_part = keys.type in (*REASONING_TYPES, *TEXT_TYPES) or keys.get("thought") is True
    parts = known_part(value, "assistant") if is_a_part else None
    if parts is None:
        return [DataStep(value)]
    return [ChatMessage("assistant", tuple(parts))] if parts else []  # Reasoning may be encrypted.
