"""Users' values as a judge reads them. A value whose text cannot be found is refused, never judged as a printout."""

import math
from collections.abc import Mapping
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError
from evenhand.data.chats.attachments import attachment_in_data, data_text
from evenhand.data.chats.content import CITATION_KEYS, REASONING_TYPES, known_part
from evenhand.data.chats.conversations import (
    are_only_people,
    conversation_in,
    final_answer,
    is_conversation,
    makes_calls,
    role_of,
    turns_in,
)
from evenhand.data.chats.frameworks import in_reply, with_roles
from evenhand.data.chats.keys import Keys, unpacked
from evenhand.data.chats.messages import answer_text
from evenhand.data.chats.parsing import CALL_KEYS, CONTENT_KEYS, ROLES, is_item, parse_messages, parse_step
from evenhand.data.chats.parts import ChatStep, ImagePart, ReasoningPart, TextPart, without_parts
from evenhand.data.chats.thinking import without_thinking
from evenhand.data.chats.tools import TEXT_TYPES
from evenhand.data.chats.transcripts import transcript_of

_ARRAY_LIBRARIES = ("numpy", "pandas", "polars")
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


def readable(value: Any, *, is_answer: bool = False) -> str:
    """Return text as it is, a model's reply or message as its text, a chat as a transcript, and other data as JSON.

    With `is_answer` it is what a model wrote, so its reasoning is left out.

    Raises:
        InputError: If it holds something that is not text, or a message with a part of no known shape.
    """
    if isinstance(value, str):
        return data_text(without_thinking(value) if is_answer else value)
    if type(value) in (int, float, bool):  # Looking for a message in it would take far longer than the rest.
        return data_text(value)
    data = unpacked(value)
    if isinstance(data, tuple):
        data = list(data)
    if (steps := reply_steps(data)) is not None:
        return answer_text(steps)
    if isinstance(data, list):
        if not _is_chat(data):
            return data_text(value)
        if is_answer and _is_one_turn_with_tools(data):
            return readable(final_answer(data))
        steps = parse_messages(data)
        return transcript_of(without_parts(steps, ReasoningPart) if is_answer else steps)
    if is_answer and (messages := conversation_in(data)) and _is_chat(messages):  # A graph's state.
        return readable(final_answer(messages))
    _refuse_other_reply(data)
    return data_text(value)


def steps_behind(output: Any) -> list[Any] | None:
    """Return the messages in an output that is read as its answer alone, if they call a tool on the way to it."""
    if output is None or isinstance(output, str):
        return None
    data = unpacked(output)
    messages = conversation_in(data) or conversation_in(in_reply(data))
    if not messages or len(messages) == 1 or not _is_chat(messages):
        return None
    return messages if not is_transcript(data) and makes_calls(messages) else None


def is_transcript(output: Any) -> bool:
    """Return whether an output is several messages that a judge reads whole, and not for their answer alone."""
    if not isinstance(output, list) or len(output) < 2 or not _is_chat(output):
        return False
    return not _is_output_of_response(output) and not _is_one_turn_with_tools(output)


def _is_one_turn_with_tools(messages: list[Any]) -> bool:
    """Return whether some messages are an agent's way to one answer: nobody else speaks, and it calls a tool."""
    return len(messages) > 1 and turns_in(messages) == [range(len(messages))] and makes_calls(messages)


def reply_steps(value: Any) -> list[ChatStep] | None:
    """Return the steps of a provider's reply, one message or one message's content, or None for any other value."""
    value = unpacked(value)
    if not isinstance(value, list):
        if (inner := in_reply(value)) is not None:
            return parse_messages(inner[-1:] if "candidates" in value else inner)
        return parse_step(value) if _is_lone_message(value) else None
    if in_reply(value) is not None:  # A stream's chunks.
        return parse_step(value)
    if len(value) == 1 and is_conversation(value) and not are_only_people(value) and _is_one_speakers(value):
        return parse_step(value[0])
    if _is_output_of_response(value):
        return parse_messages(value)
    if all(isinstance(unpacked(each), dict) for each in value) and any(map(_is_surely_a_part, value)):
        return None if any(map(role_of, value)) else parse_step({"role": "assistant", "content": value})
    return None


def _is_one_speakers(messages: list[Any]) -> bool:
    role = role_of(messages[0])
    return (role == "user" and _is_chat(messages)) or (role == "assistant" and not isinstance(messages[0], list))


def _is_output_of_response(items: list[Any]) -> bool:
    """Return whether a list is the `output` of OpenAI's Responses API. A list of calls alone is read as data."""
    others = [each for each in items if not is_item(each)]
    if any(role_of(each) != "assistant" for each in others):
        return False
    if len(others) == len(items):
        return bool(items) and all(Keys(each).type == "message" for each in items)
    return bool(others) or any(Keys(each).type == "reasoning" for each in items)


def _is_lone_message(value: Any) -> bool:
    """A member of staff has a `role` too, but says nothing."""
    if role_of(value) != "assistant" or is_item(value):
        return False
    if with_roles(value) or Keys(value).has(*CONTENT_KEYS, *CALL_KEYS, "refusal"):
        return True
    return isinstance(value, Mapping) and "content" in value


def _is_surely_a_part(value: Any) -> bool:
    """Return whether a value can only be a part of a message. A form's field may have the type "text" too."""
    keys = Keys(value)
    if keys.type in REASONING_TYPES:
        return keys.has("thinking", "signature", "data", "reasoning", "summary")
    if keys.type not in TEXT_TYPES or not keys.has("text"):
        return isinstance(attachment_in_data(value), ImagePart) or (keys.type == "tooluse" and keys.has("input"))
    parts = known_part(unpacked(value), "assistant") or ()
    return all(isinstance(part, TextPart) and part.details.keys() <= set(CITATION_KEYS) for part in parts)


def _is_chat(value: list[Any]) -> bool:
    """A list of flights or of staff has a `from` or a `role` too, and a table's row may start with "user"."""
    if not is_conversation(value) or are_only_people(value) or all(isinstance(each, list | tuple) for each in value):
        return False
    speakers = [role_of(each) for each in value if not is_item(each) and _may_say_something(each)]
    return "assistant" in speakers or all(is_item(each) or _is_usual_message(each) for each in value)


def _is_usual_message(value: Any) -> bool:
    return role_of(value) in ROLES and _may_say_something(value)


def _may_say_something(value: Any) -> bool:
    keys = Keys(value)
    keys.take("role", "from", "speaker")
    keys.take("name")
    has_content = keys.has(*CONTENT_KEYS, *CALL_KEYS, "refusal") or not keys.rest()
    return has_content or bool(in_reply(unpacked(value)) or with_roles(unpacked(value)))


def _refuse_other_reply(data: Any) -> None:
    """Raise `InputError` for a provider's reply that has several answers, or none."""
    match data:
        case {"choices": [{"message": _}, *_]} | {"candidates": [{"content": {"parts": _}}, *_]}:
            pass
        case Mapping() if data.keys() & _REPLY_KEYS and data.keys() & {"model", "choices", "candidates"}:
            pass
        case _:
            return
    example = field_option("output", "output.choices[0].message.content")
    raise InputError(f"it is a provider's reply with no one text in it. Say where the text is, as in {example}.")


def copy_containers(value: Any) -> Any:
    """Copy plain lists, sets and dictionaries, so that users' code cannot change a case. Other objects are shared."""
    if type(value) is dict:
        return {key: copy_containers(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_containers(item) for item in value]
    return set(value) if type(value) is set else value
