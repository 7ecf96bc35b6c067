"""Opening what providers and frameworks put around their messages, to leave messages that have a role."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from evenhand.data.chats.keys import Keys, as_list, folded, unpacked

_LANGCHAIN_ROLES = {
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}
_PAIR_ROLES = ("user", "human", "assistant", "ai", "system")
_AUTOGEN_TYPES = (
    *("TextMessage", "MultiModalMessage", "StructuredMessage", "HandoffMessage", "StopMessage"),
    *("ToolCallSummaryMessage", "ToolCallRequestEvent", "ThoughtEvent", "UserMessage", "AssistantMessage"),
)
_AUTOGEN_RESULTS = ("ToolCallExecutionEvent", "FunctionExecutionResultMessage")
_PYDANTIC_AI_ROLES = {"system-prompt": "system", "user-prompt": "user"}
_PYDANTIC_AI_KEYS = ("part_kind", "content", "tool_name", "tool_call_id", "args", "outcome")


def in_reply(value: Any) -> list[Any] | None:
    """Return the messages and items in a provider's whole reply, or None if the value is not one."""
    match value:
        case {"choices": [{"message": Mapping() as message}]}:
            return [{"role": "assistant", **message}]
        case {"choices": [{"text": str(text), "finish_reason": _}]}:
            return [{"role": "assistant", "content": text}]
        case {"object": "response", "output": list(items)}:
            return [{"role": "assistant", **item} if Keys(item).type == "message" else item for item in items]
        case {"candidates": [{"content": Mapping() as content} as candidate]}:
            history = as_list(Keys(value).get("automaticfunctioncallinghistory"))
            return [*history, *_searches([candidate]), {**content, "role": "assistant"}]
        case {"output": {"message": {"role": _} as message}}:  # Bedrock.
            return [message]
        case {"message": {"role": _} as message}:  # Ollama, OpenInference, and one of OpenAI's choices.
            return [message]
        case {"generations": [[{"message": Mapping() as message}]]}:  # LangChain.
            return [message]
        case [{"candidates": _}, _, *_]:
            return _in_stream(value)
    return None


def _in_stream(chunks: Sequence[Any]) -> list[Any] | None:
    """Return the message that Gemini streamed, or None if these are not the chunks of one reply."""
    candidates = [as_list(Keys(chunk).get("candidates")) for chunk in chunks]
    if any(len(each) != 1 for each in candidates):
        return None
    ids = {Keys(chunk).text("responseid") for chunk in chunks}
    ends = [Keys(each[0]).has("finishreason") for each in candidates]
    if len(ids) > 1 or any(ends[:-1]) or (ids == {None} and not ends[-1]):
        return None
    pieces = [piece for each in candidates for piece in as_list(Keys(Keys(each[0]).get("content")).get("parts"))]
    parts: list[Any] = []
    for kind, run in groupby(pieces, _kind_of_piece):
        if kind == "other":
            parts += run
        else:
            text = "".join(Keys(piece).get("text") for piece in run)
            parts.append({"type": kind, "text": text})
    return [*_searches([each[0] for each in candidates]), {"role": "assistant", "parts": parts}]


def _searches(candidates: Sequence[Any]) -> list[Any]:
    """Return a call for each web search that Gemini reports beside its message, in the form of OpenAI's."""
    groundings = (Keys(Keys(each).get("groundingmetadata")) for each in candidates)
    queries = dict.fromkeys(str(query) for each in groundings for query in as_list(each.get("websearchqueries")))
    return [{"type": "web_search_call", "action": {"query": query}} for query in queries]


def _kind_of_piece(piece: Any) -> str:
    keys = Keys(piece)
    if keys.text("text") is None:
        return "other"
    return "reasoning" if keys.get("thought") else "text"


def with_roles(value: Any) -> list[Any] | None:
    """Return a framework's message as one or more that have a role, or None if it is no such message."""
    match value:
        case [str(role), str(text)] if role in _PAIR_ROLES:  # As LangChain takes them.
            return [{"role": role, "content": text}]
        case {"role": role, "message": {"content": _} as message} if "content" not in value:  # Cursor.
            return [{**message, "role": role}]
        case {"role": _}:
            return None
        case {"message.role": _}:
            return [_nested(value)["message"]]
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": Mapping() as fields}:
            return _from_langchain(class_name, fields)
        case {"type": str(kind), "data": {"content": _} as fields}:
            return _from_langchain(kind, fields)
        case {"type": str(kind), "content": list(results)} if kind in _AUTOGEN_RESULTS:
            return [{"role": "tool", "parts": [{"tool_result": result} for result in results]}]
        case {"type": str(kind), "source": str(source), "content": _} if kind.partition("[")[0] in _AUTOGEN_TYPES:
            return [_from_autogen(kind, source, value)]
        case {"type": str(kind), "content": _} | {"type": str(kind), "tool_calls": _}:
            return _from_langchain(kind, value)
        case {"kind": "request" | "response" as kind, "parts": list(parts)}:
            return _from_pydantic_ai(kind, parts, value.get("instructions"))
    return None


def executor_call(step: Any) -> dict[Any, Any] | None:
    """Return one of the `intermediate_steps` of LangChain's AgentExecutor, or of n8n, as a call with its result."""
    match step:
        case [action, observation]:
            return executor_call({"action": action, "observation": observation})
        case {"action": action, "observation": observation, **others}:
            keys = Keys(action)
            keys.unwrap("kwargs")  # As `dumpd` writes it.
        case _:
            return None
    if not (keys.text("tool") and keys.has("toolinput")) or Keys(observation).has("toolinput"):  # That is two calls.
        return None
    given = keys.get("toolinput")
    kind = "custom_tool_call" if isinstance(given, str) and not given.lstrip().startswith("{") else "tool_call"
    return {**others, "type": kind, "name": keys.get("tool"), "arguments": given, "result": observation}


def _from_langchain(kind: str, fields: Mapping[str, Any]) -> list[Any] | None:
    name = folded(kind).removesuffix("chunk").removesuffix("message")
    role = fields.get("role") if name == "chat" else _LANGCHAIN_ROLES.get(name)
    if role is None:
        return None
    # A tool's artifact is for the program, and the model never sees it.
    return [{key: value for key, value in fields.items() if key != "artifact"} | {"role": role}]


def _from_autogen(kind: str, source: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """A summary's `tool_calls` repeat earlier events, so only the content is read."""
    role = "user" if source == "user" or kind == "UserMessage" else "assistant"
    message = {"role": role, "name": None if source == role else source}
    content = fields["content"]
    if kind == "ThoughtEvent":
        return message | {"content": None, "reasoning": content}
    if isinstance(content, list):
        content = [{"type": "image", **part} if Keys(part).has("data") else part for part in content]
    return message | {"content": content, "reasoning": fields.get("thought"), "target": fields.get("target")}


def _from_pydantic_ai(kind: str, parts: list[Any], instructions: Any) -> list[Any]:
    """One request holds the system prompt, the user's message and the tools' results."""
    parts = [_pydantic_ai_part(unpacked(part)) for part in parts]
    if kind == "response":
        return [{"role": "assistant", "content": parts}]
    messages: list[Any] = []
    for part in parts:
        keys = Keys(part)
        if role := _PYDANTIC_AI_ROLES.get(keys.stated_type):
            if role == "user" and instructions and not messages:
                messages.append({"role": "system", "content": instructions})
            messages.append({"role": role, "content": keys.get("content")})
        elif keys.stated_type == "retry-prompt" and not keys.has("toolname"):
            messages.append({"role": "system", "content": {"retry": keys.get("content")}})
        elif keys.stated_type == "retry-prompt":
            messages.append({**part, "role": "tool", "is_error": True})
        else:
            messages.append({"role": "tool", "parts": [part]})
    return messages


def _pydantic_ai_part(part: Any) -> Any:
    if not isinstance(part, Mapping):
        return part
    if part.get("part_kind") == "file":
        return part.get("content")
    return {key: part[key] for key in _PYDANTIC_AI_KEYS if key in part}


def _nested(flat: Mapping[str, Any]) -> Any:
    """Return keys such as "message.tool_calls.0.tool_call.id" as the objects and lists that they spell."""
    groups: dict[str, dict[str, Any]] = {}
    nested = {}
    for key, value in flat.items():
        head, dot, tail = str(key).partition(".")
        if dot:
            groups.setdefault(head, {})[tail] = value
        else:
            nested[head] = value
    nested |= {head: _nested(group) for head, group in groups.items()}
    if all(map(str.isdecimal, nested)):
        return [nested[place] for place in sorted(nested, key=int)]
    return nested
