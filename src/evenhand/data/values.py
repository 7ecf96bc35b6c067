"""Users' values as a judge reads them. A value whose text cannot be found is refused, never judged as a printout."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, json_form, listed
from evenhand.data.chats.messages import ROLE_KEYS, is_item, read_message, read_messages
from evenhand.data.chats.transcripts import numbered

_ARRAY_LIBRARIES = ("numpy", "pandas", "polars")
_TEXT_PARTS = ("text", "input_text", "output_text")
_PRIVATE_PARTS = ("reasoning", "thinking", "redacted_thinking")
_SAYING_KEYS = {"content", "parts", "text", "tool_calls", "function_call"}
_MEDIA_PARTS = ("image_url", "input_image", "input_audio", "input_file", "audio_url", "video_url")
_MEDIA_KEYS = {"inline_data", "inlineData", "file_data", "fileData"}
_REPLY_KEYS = {"usage", "usage_metadata", "usageMetadata", "finish_reason", "stop_reason"}


def to_builtin(value: Any) -> Any:
    """NumPy, pandas and Polars values as the plain ones that they hold. NaN is absent."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if kind is list:
        return [to_builtin(each) for each in value]
    if kind is dict:
        return {key: to_builtin(each) for key, each in value.items()}
    if kind.__module__.partition(".")[0] in _ARRAY_LIBRARIES:
        if kind.__name__ in ("NAType", "NaTType"):
            return None
        if kind.__name__ == "datetime64":
            value = value.astype("datetime64[us]")  # In nanoseconds it would come out as a bare number.
        for name in ("to_pydatetime", "tolist", "to_list"):
            if convert := getattr(value, name, None):
                return to_builtin(convert())
    if kind is float and not math.isfinite(value):
        return None if math.isnan(value) else str(value)  # JSON has no infinity.
    return value


def readable(value: Any) -> str:
    """Text as it is, a model's reply or message as its text, a chat as a transcript, and other data as JSON."""
    if isinstance(value, str):
        _refuse_media(value)
        return value
    data = as_data(value)
    if (said := _said(data)) is not None:
        return said
    return numbered(data) if is_conversation(data) and _is_chat(data) else as_text(data)


def _is_chat(messages: list[Any]) -> bool:
    """A list of flights or of staff has a `from` or a `role` too."""
    return any(_role(each) == "assistant" for each in messages) or all(map(_role, messages))


def as_data(value: Any) -> Any:
    """As plain JSON data that holds only text and numbers."""
    try:
        data = json.loads(json.dumps(value, default=_data_form))
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it cannot be written as JSON ({error}). Give its text.") from None
    _refuse_media(data)
    return data


def _data_form(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        raise InputError("it holds bytes, and a judge reads only text. Decode them, or leave them out.")
    form = json_form(value)
    if isinstance(form, str) and type(value).__str__ is object.__str__:
        raise InputError(f"it holds a {type(value).__name__}, whose text cannot be found. Give its text.")
    return form


def _refuse_media(data: Any) -> None:
    if isinstance(data, str):
        media = data.startswith("data:") and ";base64," in data[:100]
    elif isinstance(data, dict):
        kind = data.get("type")
        # A retrieved passage's metadata has a type and a source too, and there the source is only a name.
        attached = kind in ("image", "audio", "document", "file", "blob") and (
            isinstance(data.get("source"), dict) or any(data.get(key) for key in ("image", "data", "file", "modality"))
        )
        media = attached or kind in _MEDIA_PARTS or any(data.get(key) for key in _MEDIA_KEYS)
    else:
        media = False
    if media:
        raise InputError("it holds an image or another attachment, and a judge reads only text. Leave that part out.")
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        _refuse_media(each)


def _said(data: Any) -> str | None:
    """The text in the shapes that chat APIs give, or None for data of any other shape."""
    match data:
        case {"choices": [{"message": Mapping() as message}]} | {"candidates": [{"content": Mapping() as message}]}:
            return _text_in(message)
        case {"choices": [{"text": str(text), "finish_reason": _}]}:
            return text
        case {"message": {"role": "assistant"} as message}:
            return _text_in(message)
        case {"role": "assistant" | "model"} if data.keys() & _SAYING_KEYS:
            return _text_in(data)
        case {"from": "gpt" | "assistant", "value": content} | {"type": "ai", "content": content}:
            return _text_in({"content": content, "tool_calls": data.get("tool_calls")})
        case {"object": "response", "output": list(items)}:
            parts = [part for item in items for part in (item["content"] if item.get("type") == "message" else [item])]
            return _text_in({"content": parts})
        case [{"type": _}, *_] if all(isinstance(part, dict) and part.get("type") in _TEXT_PARTS for part in data):
            return _text_in({"content": data})
        case [Mapping() as message] if _role(message) in ("user", "assistant"):
            return _text_in(message)
        case {"choices": [{"message": _}, *_]} | {"candidates": [{"content": {"parts": _}}, *_]}:
            raise _no_one_text()
        case Mapping() if data.keys() & _REPLY_KEYS and data.keys() & {"model", "choices", "candidates"}:
            raise _no_one_text()
    return None


def _no_one_text() -> InputError:
    example = field_option("output", "output.choices[0].message.content")
    return InputError(f"it is a provider's reply with no one text in it. Say where the text is, as in {example}.")


def _text_in(message: Mapping[str, Any]) -> str:
    """A message that is empty is an empty answer. One that only looks empty to us is not."""
    text = read_message({**message, "role": "assistant"}, ())[1]
    content = message.get("content") or message.get("parts") or message.get("value")
    if not text and isinstance(content, dict) and "type" not in content:
        return as_text(content)  # Structured output.
    for part in () if text else content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and "text" not in part and part.get("type") not in (*_PRIVATE_PARTS, *_TEXT_PARTS):
            raise InputError(f"no text can be found in its part of type {part.get('type')!r}. Give its text.")
    return text


def _role(message: Any) -> str | None:
    with suppress(InputError):
        return read_message(message, ())[0]
    return None


def is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and all(_has_role(each) or is_item(each) for each in value)
        and any(map(_has_role, value))
    )


def is_reply(value: Any) -> bool:
    """Messages that answer a prompt which is not among them."""
    return is_conversation(value) and _role(value[0]) == "assistant"


def _has_role(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(key).lower() in ROLE_KEYS for key in value)


def split_conversation(messages: list[Any], output: Any = None) -> tuple[str | None, Any, Any]:
    """The system prompt, the input and the output: the last assistant message, unless another `output` is given."""
    roles = [_role(each) for each in messages]
    if (last := _last_answer(messages)) is not None and output in (None, said := _answer(messages[last])):
        messages, roles, output = messages[:last], roles[:last], said
    system = None
    if roles[:1] == ["system"]:
        system, messages, roles = read_message(messages[0], ())[1], messages[1:], roles[1:]
    if roles == ["user"]:
        with suppress(InputError):  # With an image it stays whole, to be refused if a judge is to read it.
            return system, readable(messages), output
    return system, messages or None, output


def place_of_output(messages: Any, output: Any) -> int | None:
    """Where a conversation holds this output as the assistant's last message, if it does."""
    last = _last_answer(messages) if is_conversation(messages) else None
    return last if last is not None and _answer(messages[last]) == output else None


def _last_answer(messages: list[Any]) -> int | None:
    """Where the assistant's last message is."""
    return next((place for place in reversed(range(len(messages))) if _role(messages[place]) == "assistant"), None)


def _answer(message: Any) -> Any:
    """One whose text cannot be found stays whole, to be refused if a judge is to read it."""
    try:
        return _text_in(as_data(message)) if _has_role(message) else read_message(message, ())[1]
    except InputError:
        return [message]


def refuse_unanswered(messages: list[Any]) -> None:
    """Say why a conversation gave no output."""
    roles = {str(each[key]).strip().casefold() for each in messages for key in each if str(key).lower() in ROLE_KEYS}
    read_messages(messages, roles)
    raise InputError(
        f"no message is the assistant's, so there is no output to judge. The roles are: {listed(sorted(roles))}."
    )
