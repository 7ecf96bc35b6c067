"""Chats that are to be compared: what they share is their prompt, and the rest of each is its own steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.case import Case
from evenhand.data.chats.conversations import (
    conversation_in,
    is_conversation,
    is_reply,
    place_of_output,
    role_of,
    split_prompt,
    turns_in,
)
from evenhand.data.chats.keys import as_list
from evenhand.data.chats.transcripts import numbered


def with_shared_prompt(cases: Sequence[Case]) -> list[Case]:
    """Return cases whose input is the messages that they all open with, and whose trajectory is the rest of each.

    Cases that already have one input and one system prompt are returned as they are. If the cases share no message,
    their input is None.
    """
    if len({(case.key("input"), case.key("system")) for case in cases}) == 1:
        return list(cases)
    chats = [_messages_of(case) for case in cases]
    shared = _shared_length(chats)
    prompt = split_prompt(chats[0][:shared]).input
    systems_differ = len({case.key("system") for case in cases}) > 1
    split = []
    for case, chat in zip(cases, chats, strict=True):
        own = chat[shared:]
        if systems_differ and case.system:
            own = [{"role": "system", "content": case.system}, *own]
        is_only_answer = len(own) == 1 and place_of_output(own, case.output) is not None
        system = None if systems_differ else case.system
        split.append(replace(case, input=prompt, system=system, trajectory=None if is_only_answer else own))
    return split


def requests_of(case: Case) -> list[str]:
    """Return the text of all that a case's assistant was asked, besides its system prompt."""
    messages = _messages_of(case)
    own = {place for turn in turns_in(messages) for place in turn}
    return [_as_read(message) for place, message in enumerate(messages) if place not in own]


def _messages_of(case: Case) -> list[Any]:
    """Return a case as one conversation, from after its system prompt to its end."""
    steps = conversation_in(case.trajectory) or as_list(case.trajectory)
    if is_conversation(steps) and (case.is_conversation or not (is_reply(steps) or is_conversation(case.input))):
        messages = steps[1:] if case.system and role_of(steps[0]) == "system" else steps
    else:
        messages = [*_as_messages(case.input, "user"), *steps]
    if place_of_output(messages, case.output) is None:
        return [*messages, *_as_messages(case.output, "assistant")]
    return list(messages)


def _as_messages(value: Any, role: str) -> list[Any]:
    if value is None:
        return []
    return value if is_conversation(value) else [{"role": role, "content": value}]


def _shared_length(chats: Sequence[list[Any]]) -> int:
    """Return how many messages all the chats open with. A turn is never cut, so a call stays beside its result."""
    length = 0
    for messages in zip(*(chat[:-1] for chat in chats), strict=False):
        if len(set(map(_as_read, messages))) > 1:
            break
        length += 1
    cut_turns = [turn for chat in chats for turn in turns_in(chat) if length in turn]
    return min((turn.start for turn in cut_turns), default=length)


def _as_read(message: Any) -> str:
    """Return a message without its ids and the like. One that cannot be read is refused later, with its row."""
    try:
        return numbered([message])
    except InputError:
        return as_text(message)
