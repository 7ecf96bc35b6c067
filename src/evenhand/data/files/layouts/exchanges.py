"""Finding the messages in what a span was given and gave. They are handed on as the tool wrote them."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from evenhand.core.decoding import decoded
from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import (
    conversation_in,
    final_answer,
    is_conversation,
    last_turn,
    makes_calls,
    role_of,
    split_prompt,
)
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.files.columns import Columns
from evenhand.data.files.layouts.printouts import printed_content
from evenhand.data.files.layouts.records import first, object_in
from evenhand.data.values import readable, reply_steps

MAX_DEPTH = 6
"""How far into an application's input or output its text is looked for."""
Messages = list[Any]
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_BOOKKEEPING = ("id", "model", "usage", "usage_metadata")
_SETTINGS = (*_SYSTEM_KEYS, "stream", "config", "tools", "tool_choice", "temperature", "top_p", "max_tokens")
_EMPTY: tuple[object, ...] = (None, "", [], {})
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
        case {"text": str(text), "raw": _}:  # LlamaIndex's completion, around the provider's own reply.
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


def answer_messages(output: Any, replies: Sequence[Messages], sources: Sequence[Any] = ()) -> Messages:
    """Return what an application gave as messages.

    An object is unwrapped only if one key alone says anything, and it has a name for an output or the text that a model
    replied with. Otherwise the whole object is the answer.

    Args:
        output: What the application gave.
        replies: Those of the models that it called.
        sources: What it was given or retrieved. A key that repeats some of that says nothing.
    """
    known = [each for source in sources for each in (source, *object_in(source).values())]
    said = {text.strip() for text in map(final_answer, replies) if isinstance(text, str)} - {""}
    for _ in range(MAX_DEPTH):
        if not isinstance(output, dict):
            break
        news = {key: value for key, value in _filled(output).items() if value not in known}
        if messages_in_reply(output) is not None:
            return _state_messages(output, news) if conversation_in(output) else reply_messages(output)
        key = _key_of_answer(output, news, said)
        if key is None:
            return reply_messages(as_text(output))
        output = output[key]
    return reply_messages(output)


def lists_of_passages(output: Any, passages: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield each list in an object that only repeats retrieved passages, as texts, documents or their printouts."""
    retrieved = [text for text in _texts_in(list(passages)) if text.strip()]

    def repeats(item: Any) -> bool:
        return any(passage in text for text in _texts_in(item) for passage in retrieved)

    return (value for value in object_in(output).values() if isinstance(value, list) and all(map(repeats, value)))


def _key_of_answer(output: dict[str, Any], news: dict[str, Any], said: set[str]) -> str | None:
    """Return the key that holds the answer, unless some of the `news` would be lost with the others."""
    given = [key for key in output if isinstance(key, str) and output[key] is not None]
    named = Columns(["output"]).candidates(given).get("output", [])
    echoes = [key for key in given if isinstance(output[key], str) and output[key].strip() in said]
    keys = (key for key in (*named, *echoes) if all(value == output[key] for value in news.values()))
    return next(keys, None)


def _state_messages(state: dict[str, Any], news: dict[str, Any]) -> Messages:
    """Return the last turn in a graph's state. If other keys say more, it ends with them and its answer as JSON."""
    turn = reply_messages(state)
    answer = final_answer(turn)
    others = {key: value for key, value in news.items() if key != "messages" and value != answer}
    return ending_with(turn, as_text({"messages": [answer], **others})) if others else turn


def ending_with(messages: Messages, output: Any) -> Messages:
    """Return messages with an output in place of their closing answer, or after them if they have none."""
    has_answer = bool(messages) and role_of(messages[-1]) == "assistant" and not makes_calls(messages[-1:])
    return [*(messages[:-1] if has_answer else messages), *reply_messages(output)]


def asked_messages(input: Any, prompts: Sequence[Messages]) -> Messages:
    """Return what an application was asked as messages. `prompts` are those of the models that it called.

    A model's prompt that ends with the same question is preferred, because it has the system prompt and the history.
    It must also have the texts that came beside the question. Otherwise an object with such texts is asked whole.
    """
    asked, wrappers = _without_wrappers(input)
    beside = _arguments(asked) if isinstance(asked, dict) else {}
    own = []
    if not isinstance(asked, dict) or is_conversation(first(asked, "messages", "contents")):
        own = prompt_in(request_messages(asked))
        beside.pop("messages" if "messages" in beside else "contents", None)
    questions = {question_in(own)} if own else {text.strip() for text in _texts_in(asked)}
    questions |= {printed_content(question) for question in questions if question}
    for prompt in prompts:
        if len(prompt) >= len(own) and question_in(prompt) in questions - {None} and _has_texts(prompt, beside):
            return reduce(_with_system, wrappers, prompt)
    if beside or not own:
        own = [{"role": "user", "content": as_text(asked)}]
    return reduce(_with_system, wrappers, own)


def _has_texts(prompt: Messages, arguments: dict[str, Any]) -> bool:
    shown = "\n".join(_texts_in(prompt))
    return all(text.strip() in shown for text in _texts_in(arguments))


class _Unwrapped(NamedTuple):
    question: Any
    wrappers: list[dict[str, Any]]
    """The objects that were around it, which may hold a system prompt."""


def _without_wrappers(input: Any) -> _Unwrapped:
    """Return the question in a traced function's arguments, or all of them if none is known to be it."""
    wrappers: list[dict[str, Any]] = []
    for _ in range(MAX_DEPTH):
        match input:
            case {"args": [only], **rest} if rest in ({}, {"kwargs": {}}):
                input = only
            case {"args": [], "kwargs": dict(keywords)} if len(_arguments(input)) <= 1:
                input = keywords
            case dict() if role_of(input) == "user":
                return _Unwrapped([input], wrappers)
            case {"messages": _} if conversation_in(input):
                break
            case {"messages": [str(), *_] as pair} if len(input) == 1:  # LangGraph takes one message bare.
                return _Unwrapped([pair] if is_conversation([pair]) else pair, wrappers)
            case dict() if (key := _key_of_question(input)) is not None:
                wrappers.append(input)
                input = input[key]
            case _:
                break
    return _Unwrapped(input, wrappers)


def _key_of_question(arguments: dict[str, Any]) -> str | None:
    """Return the key of the one argument that says anything, if its name is that of a question.

    Beside a document or a history it is only part of what was asked, and the rest must not be lost.
    """
    said = list(_arguments(arguments))
    if len(said) == 1 and (said[0] in ("message", "messages") or Columns(["input"]).fits(said)):
        return said[0]
    return None


def _arguments(input: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _filled(input).items() if key not in _SETTINGS}


def _filled(data: dict[str, Any]) -> dict[str, Any]:
    """Return an object without what is empty, and without ids and the like."""
    named = {key: value for key, value in data.items() if key not in _BOOKKEEPING and value not in _EMPTY}
    return {key: value for key, value in named.items() if not str(key).endswith(("_id", "Id"))}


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
