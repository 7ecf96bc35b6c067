"""A conversation or an agent's trajectory as steps, and those as text for a judge."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.core.text import as_json, as_text
from evenhand.data.chats.messages import CONTENT_KEYS, ROLE_KEYS, ROLES, as_list, usual_role
from evenhand.data.chats.tool_calls import Keys, ToolCall, ToolResult, tool_step, unpacked

HOW_TO_READ = "In a transcript, only a numbered line starts a step. A line that starts with | is more of the same step."
_CALL_LISTS = ("toolcalls", "invalidtoolcalls", "functioncall")
_TYPED_ROLES = ("human", "ai", "system", "tool")  # As LangChain gives them.
_TEXT_TYPES = ("text", "inputtext", "outputtext", "summarytext", "reasoningtext")
_PLAIN_NAME = re.compile(r"[\w.-]+")
_LIKE_A_STEP = re.compile(r"(?<=[^\n\d])(\d++)\.(?=\s)")


@dataclass(frozen=True, slots=True)
class Utterance:
    role: str
    text: str
    verb: str = ""
    rest: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class UnknownStep:
    """A step of no shape that is known."""

    value: Any


TranscriptStep = Utterance | ToolCall | ToolResult | UnknownStep


def numbered(steps: Any) -> str:
    """The transcript. Only ids, signatures and the like are left out.

    A step's later lines are marked, so that no text in it can pose as another step.
    """
    lines: list[str] = []
    calls: dict[str | None, tuple[int, str | None]] = {}
    for number, step in enumerate(steps_in(steps), 1):
        if isinstance(step, ToolCall) and step.id:
            calls[step.id] = number, step.name
        lines.append(f"{number}. " + "\n   | ".join(_worded(step, calls).splitlines()))
    return "\n".join(lines)


def for_one_line(text: str) -> str:
    """A transcript for a model that cannot see line breaks, where a number within a step must not start another."""
    return _LIKE_A_STEP.sub(r"\1;", text)


def calls_in(steps: Any) -> list[ToolCall]:
    return [step for step in steps_in(steps) if isinstance(step, ToolCall)]


def steps_in(value: Any) -> Iterator[TranscriptStep]:
    """From messages, whole replies, calls and results, alone or in lists."""
    value = unpacked(value)
    if isinstance(value, list | tuple):
        for each in value:
            one_step = isinstance(each, list | tuple) and any(isinstance(part, str | int | float) for part in each)
            yield from [UnknownStep(each)] if one_step else steps_in(each)
        return
    match value:
        case {"choices": [{"message": Mapping() as inner}]} | {"object": "response", "output": list(inner)}:
            yield from steps_in(inner)
        case {"candidates": [{"content": Mapping() as inner}]}:
            yield from steps_in(Keys(value).get("automaticfunctioncallinghistory") or [])
            yield from steps_in({**inner, "role": "assistant"})
        case {"message": {"role": _} as inner}:
            yield from steps_in(inner)
        case {"messages": list(inner)} if len(value) == 1:
            yield from steps_in(inner)
        case {"step": str(name), "input": asked, "output": reply} if len(value) == 3:  # From an optimiser's trace.
            yield from (Utterance(name, as_text(asked), "is asked"), Utterance(name, as_text(reply)))
        case _:
            yield from _message(value)


def _message(value: Any) -> Iterator[TranscriptStep]:
    keys = Keys(value)
    role = keys.take(*ROLE_KEYS) or (keys.type if keys.type in _TYPED_ROLES else keys.has("toolcalls") and "assistant")
    if not isinstance(role, str) or not (usual_role(role) in ROLES or keys.has(*CONTENT_KEYS, *_CALL_LISTS)):
        yield from _part(value, None)
    elif (role := usual_role(role)) == "tool" and not keys.has("parts"):
        yield from _with_result(tool_step(keys) or ToolResult.of(keys))
    else:
        thought, content = keys.take("reasoningcontent", "reasoning"), keys.take(*CONTENT_KEYS)
        steps: list[TranscriptStep] = [Utterance(role, as_text(thought), "thinks")] if thought else []
        steps += [step for part in as_list(content) for step in _part(part, role)]
        steps += [Utterance(role, as_text(refusal), "refuses")] if (refusal := keys.take("refusal")) else []
        for call in (each for name in _CALL_LISTS for each in as_list(keys.take(name))):
            steps += _with_result(ToolCall.of(Keys(call)))
        if keys.get("stopreason") in ("end_turn", "tool_use"):
            keys.take("stopreason")
        if own := tool_step(keys):  # Some logs put a call's keys in the message itself.
            steps += _with_result(own)
        elif (rest := keys.rest()) and steps and isinstance(first := steps[0], Utterance):
            steps[0] = replace(first, rest={**rest, **first.rest})
        elif rest or not steps:
            steps.insert(0, Utterance(role, "", rest=rest))
        yield from steps


def _with_result(step: ToolCall | ToolResult) -> list[TranscriptStep]:
    return [step, step.result] if isinstance(step, ToolCall) and step.result else [step]


def _part(value: Any, role: str | None) -> Iterator[TranscriptStep]:
    """With no role, it stands between messages."""
    keys = Keys(value)
    step = tool_step(keys)
    if isinstance(step, ToolCall) and role in ("user", "system"):
        yield Utterance(role, as_text(value))  # It is their data, and not what the assistant did.
    elif step:
        yield from _with_result(step)
    elif keys.type in ("reasoning", "thinking", "redactedthinking") or keys.get("thought") is True:
        thoughts = (_content(keys.take(name)) for name in ("summary", "content", "thinking", "reasoning", "text"))
        if text := "\n".join(filter(None, thoughts)):
            yield Utterance(role or "assistant", text, "thinks")
    elif role is None and keys.type not in _TEXT_TYPES:
        yield UnknownStep(value)
    elif isinstance(keys.get("text", "refusal"), str):
        verb = "" if keys.has("text") else "refuses"
        yield Utterance(role or "assistant", keys.take("text", "refusal"), verb, keys.rest())
    elif value != "":
        yield Utterance(role or "assistant", _content(value))


def _content(value: Any) -> str:
    """Text, parts that hold only text, or else JSON."""
    if isinstance(value, str):
        if "\\u" in value and value.startswith(("{", "[")):  # As `json.dumps` writes all but English.
            with suppress(ValueError, RecursionError):
                return as_json(json.loads(value))
        return value
    parts = [Keys(each) for each in as_list(value)]
    texts = [part.take("text") for part in parts]
    if parts and None not in texts and all(part.type in _TEXT_TYPES and not part.rest() for part in parts):
        return "\n".join(map(as_text, texts))
    return "" if value in (None, []) else as_json(_without_ciphers(unpacked(value)))


def _without_ciphers(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_ciphers(unpacked(each)) for each in value]
    if isinstance(value, dict) and value.get("type") == "web_search_result":
        return {key: each for key, each in value.items() if key != "encrypted_content"}
    return value


def _worded(step: TranscriptStep, calls: Mapping[str | None, tuple[int, str | None]]) -> str:
    if isinstance(step, UnknownStep):
        return as_text(step.value)
    rest = as_json(step.rest) if step.rest else ""
    if isinstance(step, ToolCall):
        return _words(f"assistant calls {_name(step.name) or 'a tool'}({as_text(step.arguments or '')})", rest)
    if isinstance(step, Utterance):
        return f"{_words(_name(step.role), step.verb, rest)}: {step.text or '(nothing)'}"
    number, name = calls.get(step.id, (None, None))
    who = _words("tool", _name(step.name or name), f"(step {number})" if number else "")
    text = "[]" if step.value == [] else _content(step.value)
    return f"{_words(who, 'fails' if step.failed else 'returns', rest)}: {text or '(nothing)'}"


def _name(name: str | None) -> str:
    return as_json(name) if name and not _PLAIN_NAME.fullmatch(name) else name or ""


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
