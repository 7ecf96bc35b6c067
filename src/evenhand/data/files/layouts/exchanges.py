"""Finding the messages in what a span was given and gave. They are handed on as the tool wrote them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import (
    conversation_in,
    final_answer,
    is_conversation,
    last_turn,
    role_of,
    split_prompt,
)
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.files.cells import decoded
from evenhand.data.files.columns import Columns
from evenhand.data.files.layouts.records import first, object_in
from evenhand.data.values import readable, reply_steps

MAX_DEPTH = 6
"""How far into an application's input or output its text is looked for."""
Messages = list[Any]
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_MESSAGES_START = re.compile(r'\s*(\{\s*"messages"\s*:\s*)?\[\s*\{\s*"(role|parts|content)"')


def request_messages(request: Any) -> Messages:
    """Return the messages of a request to a model, after any system prompt that it has apart from them.

    There are none if the request has no shape that is known.
    """
    _refuse_if_cut(request)
    match request:
        case str() if request.strip():
            return [{"role": "user", "content": request}]
        case [str(prompt)]:
            return request_messages(prompt)
        case [list(batch)] if is_conversation(batch):  # LangChain's batch of one.
            return batch
        case list():
            return request if _may_be_messages(request) else []
        case dict() if role_of(request):
            return [request]
        case dict():
            messages = request_messages(first(request, "messages", "contents", "input", "prompt", "prompts"))
            return _with_system(messages, request)
    return []


def _refuse_if_cut(value: Any) -> None:
    """Raise `InputError` for text that starts as the JSON of messages does, and that could not be decoded."""
    if isinstance(value, str) and _MESSAGES_START.match(value) and decoded(value) is value:
        raise InputError(
            f"its messages are cut short after {len(value):,} characters. Raise the tracer's limit on a value's length."
        )


def _may_be_messages(entries: list[Any]) -> bool:
    """A request that continues a stored conversation may hold only the tools' results, which have no speaker."""
    return is_conversation([{"role": "user", "content": ""}, *entries])


def _with_system(messages: Messages, request: dict[str, Any]) -> Messages:
    system = first(request, *_SYSTEM_KEYS) or first(object_in(request.get("config")), *_SYSTEM_KEYS)
    if not system or not messages or role_of(messages[0]) == "system":
        return messages
    if isinstance(system, dict) and "parts" in system:
        system = system["parts"]
    return [{"role": "system", "content": system}, *messages]


def prompt_in(messages: Messages) -> Messages:
    """Return the messages up to the last thing that the user said. There are none if the user said nothing."""
    return messages[: len(messages) - len(last_turn(messages))]


def question_in(prompt: Messages) -> str | None:
    """Return the text of a prompt's last message, if text is all that it holds."""
    question = split_prompt(prompt[-1:]).input
    return question.strip() if isinstance(question, str) else None


def messages_in_reply(reply: Any) -> Messages | None:
    """Return the messages of a provider's reply, a message, a list of them or a graph's state, or else None."""
    if (inner := in_reply(reply)) is not None:
        return inner
    match reply:
        case {"content": {"role": _, "parts": _} as message}:  # An event of Google's ADK.
            return [message]
        case {"generations": [[{"text": str(text)}]]} | {"generations": [{"text": str(text), "message": None}]}:
            return [{"role": "assistant", "content": text}]
        case [{"toolCallId": _, "toolName": _}, *_]:  # The AI SDK's calls.
            return [{"role": "assistant", "tool_calls": reply}]
    messages = conversation_in(reply)
    if messages and "assistant" in map(role_of, messages):
        return messages
    if isinstance(reply, list) and reply and all(role_of(item) == "assistant" for item in reply):
        return reply  # A Response's items.
    if isinstance(reply, dict | list) and reply_steps(reply) is not None:
        return [reply] if isinstance(reply, dict) else [{"role": "assistant", "content": reply}]
    return None


def reply_messages(reply: Any) -> Messages:
    """Return what a model gave as messages. Data that is no message is the text of one."""
    if reply is None:
        return []
    _refuse_if_cut(reply)
    if (messages := messages_in_reply(reply)) is not None:
        return last_turn(messages)
    match reply:
        case {"output": inner} if len(reply) == 1:
            return reply_messages(inner)
    return [{"role": "assistant", "content": reply if isinstance(reply, str) else readable(reply)}]


def answer_messages(output: Any, replies: Sequence[Messages]) -> Messages:
    """Return what an application gave as messages. `replies` are those of the models that it called.

    In an object, the answer is under a name for an output, or is the text that a model replied with. If it is neither,
    the whole object is the answer.
    """
    for _ in range(MAX_DEPTH):
        if not isinstance(output, dict) or messages_in_reply(output) is not None:
            break
        named = _only_value_named(output, "output")
        if named is None:
            said = {text.strip() for text in map(final_answer, replies) if isinstance(text, str)} - {""}
            echoes = {value for value in output.values() if isinstance(value, str) and value.strip() in said}
            return reply_messages(echoes.pop() if len(echoes) == 1 else as_text(output))
        output = named
    return reply_messages(output)


def asked_messages(input: Any, prompts: Sequence[Messages]) -> Messages:
    """Return what an application was asked as messages. `prompts` are those of the models that it called.

    A model's prompt that ends with the same question is preferred, because it has the system prompt and the history.
    """
    asked = _without_wrappers(input)
    is_data = isinstance(asked, dict) and not is_conversation(first(asked, "messages", "contents"))
    own = [] if is_data else prompt_in(request_messages(asked))
    own = _with_system(own, object_in(input))
    questions = {question_in(own)} if own else {text.strip() for text in _texts_in(asked)}
    for prompt in prompts:
        if len(prompt) >= len(own) and question_in(prompt) in questions - {None}:
            return prompt
    return own or [{"role": "user", "content": as_text(asked)}]


def _without_wrappers(input: Any) -> Any:
    """Return the question in a traced function's arguments, or all of them if none is known to be it."""
    for _ in range(MAX_DEPTH):
        match input:
            case {"args": [only], **rest} if rest in ({}, {"kwargs": {}}):
                input = only
            case {"args": [], "kwargs": dict(keywords)}:
                input = keywords
            case dict() if role_of(input) == "user":
                return [input]
            case {"messages": _} if conversation_in(input):
                break
            case {"messages": [str(), *_] as pair} if len(input) == 1:  # LangGraph takes one message bare.
                return [pair] if is_conversation([pair]) else pair
            case dict() if (key := _key_of_question(input)) is not None:
                input = input[key]
            case _:
                break
    return input


def _key_of_question(arguments: dict[str, Any]) -> str | None:
    """Return the key of the one argument that says anything, if its name is that of a question.

    Beside a document or a history it is only part of what was asked, and the rest must not be lost.
    """
    said = [key for key, value in arguments.items() if value not in (None, "", [], {}) and not _is_setting(key)]
    if len(said) == 1 and (said[0] in ("message", "messages") or Columns(["input"]).fits(said)):
        return said[0]
    return None


def _is_setting(key: str) -> bool:
    return key in (*_SYSTEM_KEYS, "id", "model", "stream", "config") or key.endswith(("_id", "Id"))


def _only_value_named(value: dict[str, Any], field: str) -> Any:
    """Return the value under a field's name or under the only one of its synonyms, or else None."""
    filled = [key for key in value if isinstance(key, str) and value[key] is not None]
    keys = Columns([field]).candidates(filled).get(field, [])
    return value[keys[0]] if len(keys) == 1 else None


def _texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < MAX_DEPTH:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item, depth + 1)


def conversation_fields(prompt: Messages, answer: Messages | None) -> dict[str, Any]:
    """Return the `system`, `input` and `output` of a case. With None for the answer it has no output."""
    split = split_prompt(prompt)
    return {"system": split.system, "input": split.input, "output": None if answer is None else final_answer(answer)}
