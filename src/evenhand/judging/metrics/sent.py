"""What an agent sent, as its client would get it. A judge reads a reply without the thinking that is in its text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evenhand.core.decoding import structure_in
from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.chats.conversations import conversation_in, role_of
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.data.chats.messages import printed_call
from evenhand.data.chats.nesting import holds_steps, nested_steps, steps_in_data
from evenhand.data.chats.parsing import CONTENT_KEYS, calls_of, parse_messages
from evenhand.data.chats.parts import ChatMessage, TextPart
from evenhand.data.chats.thinking import may_think
from evenhand.data.chats.unread_calls import lists_tools, may_list_calls_made
from evenhand.data.text_parts import with_parts_joined
from evenhand.data.values import readable, reply_steps

AS_SENT = "replies_as_sent"
"""The column that holds each reply with its thinking, where the case's output and trajectory have lost that."""
ALSO_SAID = "also_said"
"""The column for what the agent said in a trial that is in neither its output nor its trajectory."""
ALSO_DONE = "also_done"
"""The same for its steps."""
NOT_SENT = "turns_not_sent"
"""The column for returned turns that precede the question and are not the trial's own. Only what forbids reads it."""
CALLS_IN_DOUBT = "calls_in_doubt"
"""The column that says why the trajectory may lack some of the trial's calls."""
QUESTION_IN_DOUBT = "question_in_doubt"
"""The column that says why the trajectory's calls may not be the trial's."""
OUTPUT_UNREAD = "output_unread"
"""The column that is true where a reply came and its output could not be picked out, so what it said is not known."""
EARLIER_VERDICTS = "earlier_verdicts"
"""The column for what code found in a resumed output, while it still knew the values that are hidden there."""
BEFORE_BREAK = "turns_before_break"
"""The column that lists, for each time that a conversation broke off, its case's fields as of the last whole reply."""

_BREAK = "\U0010fffd"  # A private character. Inside a tag, it keeps the parser from knowing the tag.
_PRINTED_CALL = re.compile(r"^\[calls [^(\n]+\(.*\)\]$\n?", re.MULTILINE)
_INSIDE_A_TAG = re.compile(r"(?<=thi)(?=nk)|(?<=<\|chan)(?=nel)", re.IGNORECASE)


def with_thinking_noted(replies: Sequence[Any]) -> dict[str, list[str]]:
    """Return the column for replies that are about to lose their thinking, or no column if they have none."""
    with suppress(InputError):
        sent = list(map(_text_as_sent, replies))
        if sent != [readable(each, is_answer=True) for each in replies]:
            return {AS_SENT: sent}
    return {}


def replies_as_sent(case: Case) -> list[str]:
    """Return texts that end with the last reply, and hold all the thinking that was in any reply's text."""
    if AS_SENT in case.metadata:
        return [text for text in case.metadata[AS_SENT] if isinstance(text, str)]
    return [_text_as_sent("" if case.output is None else case.output)]


def without_calls(texts: Sequence[str], case: Case) -> list[str]:
    """Return some forms of a case's reply without the calls that were printed into it, which nobody said."""
    # A recorded case may hold its last call only in print.
    return [_PRINTED_CALL.sub("", text) for text in _without_own_calls(texts, case)]


def _without_own_calls(texts: Sequence[str], case: Case) -> list[str]:
    """Words that only look like a call stay, so that they cannot hide from a prohibition."""
    if not any("[calls " in text for text in texts):
        return list(texts)
    calls = []
    with suppress(InputError):
        calls += calls_of(reply_steps(case.output) or [])
    steps = conversation_in(case.trajectory) or steps_of(case.trajectory)
    for step in [*steps, *further_steps(case), *(conversation_in(case.output) or [])]:
        with suppress(InputError):
            calls += calls_of(parse_messages([step]))
    for printed in sorted(set(map(printed_call, calls)), key=lambda each: (-len(each), each)):
        texts = [text.replace(f"\n{printed}", "").replace(printed, "") for text in texts]
    return list(texts)


def steps_of(trajectory: Any) -> list[Any]:
    """Return a trajectory in any form as a list of steps."""
    return as_list(structure_in(trajectory) or None)


def further_steps(case: Case) -> list[Any]:
    """Return every step that a case holds beyond its trajectory's own: in other columns, or inside other steps."""
    beside: list[Any] = []
    for column, value in case.metadata.items():
        name = column.removeprefix("output.")
        if _lists_calls(name, value):
            beside += as_list(value)
        elif lists_tools(name):
            beside += steps_in_data({name: value})  # With its key, so that no definition is taken for a call.
        elif is_column_of_steps(name, value):
            beside += steps_in_data(value)
    return [*beside, *nested_steps([*steps_of(case.trajectory), *beside])]


def is_column_of_steps(name: str, value: Any) -> bool:
    """Return whether `further_steps` reads a column."""
    return _lists_calls(name, value) or may_list_calls_made(name, value) or (holds_steps(name) and name != "messages")


def _lists_calls(name: str, value: Any) -> bool:
    return name in (ALSO_DONE, NOT_SENT) or (folded(name) in ("toolcalls", "toolscalled") and isinstance(value, list))


def all_sent(case: Case) -> Iterator[str]:
    """Yield all that the agent said: its replies, its messages on the way to them, and each text inside their JSON."""
    texts = [text for text in as_list(case.metadata.get(ALSO_SAID)) if isinstance(text, str)]
    with suppress(InputError):
        texts += [*replies_as_sent(case), *_said_in(reply_steps(with_parts_joined(case.output)) or [])]
    steps = conversation_in(case.trajectory) or steps_of(case.trajectory)
    for step in map(with_parts_joined, [*steps, *further_steps(case), *(conversation_in(case.output) or [])]):
        try:
            texts += _said_in([each for each in parse_messages([step]) if _is_assistants(each)])
        except InputError:  # A part of no known shape must not hide the words beside it.
            if role_of(step) == "assistant":
                texts += _texts_in(Keys(step).get(*CONTENT_KEYS))
    for text in dict.fromkeys(_without_own_calls(texts, case)):
        yield text
        if (data := structure_in(text)) is not text:  # In JSON, a quote or an accent may be escaped.
            yield from _texts_in(data)


def _is_assistants(step: object) -> bool:
    return isinstance(step, ChatMessage) and step.role == "assistant"


def _said_in(steps: Sequence[object]) -> list[str]:
    """Return each text, and all of them as one, which is how an SDK gives a reply."""
    parts = (part for step in steps if isinstance(step, ChatMessage) for part in step.parts)
    texts = [part.text for part in parts if isinstance(part, TextPart)]
    return [*texts, "".join(texts)] if len(texts) > 1 else texts


def _text_as_sent(reply: Any) -> str:
    """Return a reply's text. Reasoning that came in a field or a part of its own is no part of that."""
    return readable(_with_tags_broken(reply), is_answer=True).replace(_BREAK, "")


def _with_tags_broken(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_tags_broken, value))
    if isinstance(value, dict):
        return {key: _with_tags_broken(each) for key, each in value.items()}
    return _INSIDE_A_TAG.sub(_BREAK, value) if isinstance(value, str) and may_think(value) else value


def _texts_in(data: Any) -> Iterator[str]:
    waiting = [data]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            yield each
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, list):
            waiting += each
