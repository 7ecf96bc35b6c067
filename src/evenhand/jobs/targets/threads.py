"""Telling what a target did in this turn from the earlier part of the thread, which it may give back too."""

from contextlib import suppress
from itertools import dropwhile
from typing import Any, NamedTuple

from evenhand.core.errors import InputError
from evenhand.core.text import fingerprint
from evenhand.data.chats.conversations import conversation_in, last_turn, role_of, speaks
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.parsing import calls_of, parse_messages
from evenhand.data.chats.parts import ChatMessage
from evenhand.jobs.targets.sessions import Session


class _Said(NamedTuple):
    """A message of the user's or the assistant's, in a form that is the same in any vendor's shape."""

    role: str
    text: str
    call_ids: tuple[str, ...]


def own_steps(trajectory: Any, session: Session) -> Any:
    """Return a trajectory without the earlier turns, whose answers and calls are not this one's.

    It is not simply cut at its last message from a user, as an agent may write such messages to its own model.
    """
    if trajectory is None or "assistant" not in map(role_of, session.conversation):
        return trajectory
    messages = conversation_in(trajectory)
    if messages and "user" in map(role_of, messages):
        return messages[_start_of_turn(messages, session) :]
    steps = messages or trajectory
    return _without_earlier_calls(steps, session) if isinstance(steps, list) else trajectory


def new_steps(trajectory: Any, session: Session) -> tuple[Any, list[Any]]:
    """Return a turn's own steps, and keep them in the session, since a target may give all its steps so far each time.

    A call is an earlier turn's if it has the same id, name and arguments. The steps that repeat such a call and have
    changed in some other way are returned second.
    """
    own = own_steps(trajectory, session)
    messages = conversation_in(trajectory) or []
    steps = conversation_in(own) or own
    if not isinstance(steps, list):
        return own, []
    earlier = session.kept.get("steps", [])
    session.kept["steps"] = [*earlier, *steps]
    if not earlier or _said_by_user(messages):
        return own, []
    known = {call for step in earlier for call in _parts_of(step)[0] if call[0]}
    answers = set(map(_said, session.conversation)) - {None}
    new, changed, repeated_ids = [], [], set[str | None]()
    for place, step in enumerate(steps, 1):
        calls, result_ids = _parts_of(step)
        if calls and known.issuperset(calls):
            repeated_ids.update(id for id, _ in calls)
            changed += [] if step in earlier else [step]
        elif calls:
            repeated_ids.difference_update(id for id, _ in calls)
            new.append(step)
        elif not (result_ids and repeated_ids.issuperset(result_ids)):
            is_old = repeated_ids and place < len(steps) and (step in earlier or _said(step) in answers)
            new += [] if is_old and not new else [step]
    return (own if len(new) == len(steps) else new), changed


def _parts_of(step: Any) -> tuple[list[tuple[str | None, str]], list[str | None]]:
    """Return the id and a fingerprint of each call in a step, and the id of each result."""
    with suppress(InputError):
        messages = [each for each in parse_messages([step]) if isinstance(each, ChatMessage)]
        calls = [(call.id, fingerprint(call.name, call.arguments)) for each in messages for call in each.calls]
        return calls, [result.id for each in messages for result in each.results]
    return [], []


def is_whole_thread(value: Any, session: Session) -> bool:
    """Return whether a value is messages that repeat the one which the target was to answer."""
    messages = conversation_in(value)
    if not messages or "assistant" not in map(role_of, messages):
        return False
    return bool(set(_said_by_user(session.conversation)[-1:]) & set(_said_by_user(messages)))


def _start_of_turn(messages: list[Any], session: Session) -> int:
    said = list(map(_said, messages))
    *earlier, asked = map(_said, session.conversation)
    before_last_turn = said[: len(messages) - len(last_turn(messages))]
    if asked and (places := _places_of(asked, said)):
        # The user may have said the same before, and the thread may be only its latest part.
        start = places[min(earlier.count(asked), len(places) - 1)] + 1
    elif earlier and earlier[-1] and (places := _places_of(earlier[-1], before_last_turn)):
        start = places[-1] + 1  # The target has reworded the question, which follows its last answer.
    else:
        start = len(before_last_turn)
    is_repeated = any(each and each in earlier for each in said[:start])
    return start if is_repeated else 0


def _places_of(wanted: _Said, said: list[_Said | None]) -> list[int]:
    return [place for place, each in enumerate(said) if each == wanted]


def _without_earlier_calls(steps: list[Any], session: Session) -> list[Any]:
    """Drop the start of a list of steps if it is all the calls of the case's own history, with their very ids."""
    earlier = _calls_in(session.conversation)
    if not earlier or not all(id for id, _ in earlier):
        return steps
    history = set(map(_said, session.conversation)) - {None}
    repeated = []
    for place, step in enumerate(steps, 1):
        repeated += _calls_in([step])
        if repeated == earlier:
            return list(dropwhile(lambda each: role_of(each) == "tool" or _said(each) in history, steps[place:]))
    return steps


def _calls_in(steps: list[Any]) -> list[tuple[str | None, str | None]]:
    """Return each call's id and name."""
    with suppress(InputError):
        return [(call.id, call.name) for call in calls_of(parse_messages(steps))]
    return []


def _said_by_user(messages: list[Any]) -> list[_Said]:
    return [said for each in messages if role_of(each) == "user" and (said := _said(each))]


def _said(message: Any) -> _Said | None:
    """Return what tells a message from others. A call with no words or id could as well be a new one."""
    with suppress(InputError):
        role, text = read_message(message, ())
        ids = tuple(id for id, _ in _calls_in([message]) if id)
        if (role == "user" and text.strip()) or speaks(message) or ids:
            return _Said(role, text.strip(), ids)
    return None
