"""Telling what a target did in this turn from the earlier part of the thread, which it may give back too."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, dropwhile, takewhile
from typing import Any, NamedTuple

from evenhand.core.errors import InputError
from evenhand.core.text import fingerprint
from evenhand.data.chats.conversations import (
    are_only_people,
    conversation_in,
    is_conversation,
    last_turn,
    role_of,
    speaks,
    turns_in,
)
from evenhand.data.chats.failed_calls import is_marked_as_failed
from evenhand.data.chats.keys import Keys
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.parsing import CONTENT_KEYS, calls_of, parse_messages
from evenhand.data.chats.parts import ChatMessage, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import has_call_markup
from evenhand.data.text_parts import with_parts_joined
from evenhand.jobs.targets.sessions import Session
from evenhand.judging.metrics.sent import CALLS_IN_DOUBT, NOT_SENT, QUESTION_IN_DOUBT, steps_of

_LIKE_A_RESULT = re.compile(r"[{\[]|\W*(observation|tool|function|result|output)", re.IGNORECASE)
_QUESTION_NOT_FOUND = (
    "the target's messages do not show which is the question, so some calls may be another session's. "
    "Return the question as it was sent, or only this turn's steps."
)


class _Said(NamedTuple):
    """A message of the user's or the assistant's, in a form that is the same in any vendor's shape."""

    role: str
    text: str
    call_ids: tuple[str, ...]


class _CallEnd(NamedTuple):
    """What a step says of how a call ended."""

    id: str | None
    text: str
    failed: bool


@dataclass(slots=True)
class _Earlier:
    """The calls of a session's earlier turns, so that no turn has to read those steps again."""

    ids: set[str] = field(default_factory=set)
    identities: Counter[str] = field(default_factory=Counter)
    outcomes: list[_CallEnd] = field(default_factory=list)

    def add(self, new: list[Any], given: list[Any]) -> None:
        """Take in a turn's own steps, and any steps that were given for the first time."""
        for call in (call for step in new for call in _calls(step)):
            if call.id:
                self.ids.add(call.id)
                self.identities[_identity(call)] += 1
        for step in [*new, *(each for each in given if each not in new)]:
            self.outcomes += _outcomes(step)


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


def _after_question(trajectory: Any, session: Session) -> tuple[Any, dict[str, Any]]:
    """Return the steps that follow this turn's question, and the columns for any turns that are not the trial's.

    Those are kept for the prohibitions, since an agent that puts the question to its model twice looks the same.
    """
    own = own_steps(trajectory, session)
    steps = conversation_in(trajectory) or steps_of(trajectory)
    if (found := _question_in(steps, session)) is None:
        return own, {}
    place, is_sure = found
    start = len(steps) - len(conversation_in(own) or steps_of(own))
    history = set(map(_said, session.conversation[:-1])) - {None}
    before_history = list(takewhile(lambda step: _said(step) not in history, steps[:start]))
    parts = [before_history if _said_by_user(before_history) else [], steps[start:place]]
    if any(map(_is_agents, steps[start:place])):
        own = steps[place + 1 :]
    given = session.kept.get("given", [])
    others = [step for part in parts if any(_is_agents(each) and each not in given for each in part) for step in part]
    # A graph that resumes after an approval repeats its call, and does not keep the approval as a message.
    is_unasked = _lacks_question(steps, session) and any(_may_call(step) for step in steps[start:] if step not in given)
    columns: dict[str, Any] = {QUESTION_IN_DOUBT: _QUESTION_NOT_FOUND} if is_unasked else {}
    if not others:
        return own, columns
    is_in_doubt = not is_sure and any(map(_may_call, steps[start:place]))
    return own, {**columns, NOT_SENT: others, **({CALLS_IN_DOUBT: _QUESTION_NOT_FOUND} if is_in_doubt else {})}


def _picked_after_question(trajectory: Any, reply: Any, session: Session) -> tuple[Any, dict[str, Any]] | None:
    """The same for steps with no question, such as the calls alone, if they are those of a thread in the reply."""
    steps = conversation_in(trajectory) or steps_of(trajectory)
    for thread in _threads_within(reply) if steps and not _said_by_user(steps) else ():
        own, others = _after_question(thread, session)
        if others and _each_call(steps) == _each_call(thread):
            if NOT_SENT not in others:
                return own_steps(trajectory, session), others
            before = len(_each_call(thread)) - len(_each_call(own))
            counts = accumulate(len(_calls(step)) for step in steps)
            start = next((place for place, count in enumerate(counts) if count > before), len(steps))
            return steps[start:], others
    return None


def _threads_within(data: Any) -> Iterator[list[Any]]:
    if is_conversation(data):
        yield data
    elif isinstance(data, dict):
        for each in data.values():
            yield from _threads_within(each)


def _each_call(steps: list[Any]) -> list[str | None]:
    return [call.name for step in steps for call in _calls(step)]


def _question_in(steps: list[Any], session: Session) -> tuple[int, bool] | None:
    """Return where this turn's question last is, and whether that is sure. None means that no step could be it.

    If the agent has wrapped or reworded it, it can be no later than the user's last words that are no tool's result.
    """
    texts = {place: said.text for place, step in enumerate(steps) for said in _said_by_user([step])}
    asked = next((said.text for said in _said_by_user(session.conversation[-1:])), None)
    if same := [place for place, text in texts.items() if text == asked]:
        return same[-1], True
    wrapped = {text for text in texts.values() if asked and asked in text}
    for place, text in reversed(texts.items()):
        if text in wrapped:
            return place, len(wrapped) == 1
        is_due = place > 0 and _may_call(steps[place - 1]) and not _results(steps[place - 1])
        if not (_results(steps[place]) or (is_due and (wrapped or _LIKE_A_RESULT.match(text)))):
            return place, False
    return None


def _lacks_question(steps: list[Any], session: Session) -> bool:
    """Return whether no user's message holds this turn's question. It was reworded, or the thread is another's."""
    asked = _said_by_user(session.conversation[-1:])
    return bool(asked) and not any(asked[0].text in said.text for said in _said_by_user(steps))


def _is_agents(step: Any) -> bool:
    return role_of(step) == "assistant" or (role_of(step) is None and bool(_calls(step)))


def _may_call(step: Any) -> bool:
    said = _said(step)
    return bool(_calls(step)) or (said is not None and said.role == "assistant" and has_call_markup(said.text))


def new_steps(trajectory: Any, reply: Any, session: Session) -> tuple[Any, list[Any], dict[str, Any]]:
    """Return a turn's own steps, and keep them in the session, since a target may give all its steps so far each time.

    What is new about an earlier turn's call is among them, as its result. The steps that repeat such a call and
    have changed are returned second, and the columns for turns that are not the trial's third.
    """
    own, others = _picked_after_question(trajectory, reply, session) or _after_question(trajectory, session)
    messages = conversation_in(trajectory) or []
    steps = conversation_in(own) or own
    if not isinstance(steps, list):
        return own, [], others
    given = session.kept.get("given", [])
    earlier = session.kept.setdefault("earlier", _Earlier())
    changed: list[Any] = []
    if not given:
        new = steps
    elif _said_by_user(messages):
        before_turn, _ = _without_repeats(messages[: len(messages) - len(steps)], earlier, given, session)
        new = [*(step for step in before_turn if not _calls(step) and earlier.ids & _result_ids(step)), *steps]
    else:
        new, changed = _without_repeats(steps, earlier, given, session)
    newly_given = [step for step in messages or steps if step not in given]
    earlier.add(new, newly_given)
    session.kept["given"] = [*given, *newly_given]
    return (own if new == steps else new), changed, others


def _without_repeats(
    steps: list[Any], earlier: _Earlier, given: list[Any], session: Session
) -> tuple[list[Any], list[Any]]:
    """Return the steps that are new, and the repeats that have changed. `given` has the `earlier` ones as they came."""
    known, outcomes = earlier.identities.copy(), earlier.outcomes
    answers = set(map(_said, session.conversation)) - {None}
    new: list[Any] = []
    changed, repeated_ids = [], set[str | None]()
    for place, step in enumerate(steps):
        calls = _calls(step)
        identities = Counter(map(_identity, calls))
        if calls and identities <= known and not _is_made_again(steps[place:], outcomes, is_changed=step not in given):
            known -= identities
            repeated_ids.update(call.id for call in calls)
            if step not in given:
                new += _news_in(step, given)
                changed.append(step)
        elif calls:
            repeated_ids.difference_update(call.id for call in calls)
            new.append(step)
        elif ids := _result_ids(step):
            is_old = ids <= repeated_ids and all(each in outcomes for each in _outcomes(step))
            new += [] if is_old else [step]
        else:
            is_old = bool(repeated_ids) and place < len(steps) - 1 and (step in given or _said(step) in answers)
            new += [] if is_old and all(map(_result_ids, new)) else [step]
    return new, changed


def _is_made_again(steps: list[Any], earlier: list[_CallEnd], *, is_changed: bool) -> bool:
    """Return whether the first step's calls had ended, and now end in another way. They only reuse their ids."""
    ids = {call.id for call in _calls(steps[0])}
    before = [each for each in earlier if each.id in ids]
    now = next((each for step in steps for each in _outcomes(step) if each.id in ids), None)
    if now is None:
        return is_changed and any(each.failed for each in before)
    return now not in before and any(each.id == now.id for each in before)


def _news_in(step: Any, given: list[Any]) -> list[dict[str, Any]]:
    """Return a tool's message for each call in a repeated step whose status or result has changed."""
    old = [(call, _outcomes(each, call.id)) for each in given for call in _calls(each)]
    news = []
    for call in _calls(step):
        if (call, outcomes := _outcomes(step, call.id)) not in old:
            content = "\n".join(each.text for each in outcomes if each.text)
            failure = {"is_error": True} if any(each.failed for each in outcomes) else {}
            result = {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": content}
            status = {key: each for key, each in call.details.items() if key in ("status", "state")}
            news.append(result | status | failure)
    return news


def _identity(call: ToolCallPart) -> str:
    return fingerprint(call.id, call.name, call.arguments)


def _messages_in(step: Any) -> list[ChatMessage]:
    with suppress(InputError):
        return [each for each in parse_messages([step]) if isinstance(each, ChatMessage)]
    return []


def _calls(step: Any) -> list[ToolCallPart]:
    return calls_of(_messages_in(step))


def _results(step: Any) -> list[ToolResultPart]:
    return [result for each in _messages_in(step) for result in each.results]


def _result_ids(step: Any) -> set[str | None]:
    return {result.id for result in _results(step)}


def _outcomes(step: Any, id: str | None = None) -> list[_CallEnd]:
    """Return what a step says of how its calls ended, or only the one with this id."""
    failed = [call for call in _calls(step) if call.is_failure_event or is_marked_as_failed(call.details)]
    outcomes = [_CallEnd(call.id, "", failed=True) for call in failed]
    outcomes += (
        _CallEnd(each.id, each.text, each.failed or is_marked_as_failed(each.details)) for each in _results(step)
    )
    return [each for each in outcomes if id in (None, each.id)]


def thread_in(value: Any) -> list[Any] | None:
    """Return the messages in an output, if not all are the assistant's. A list of people with roles is only data."""
    messages = conversation_in(value) or []
    roles = set(map(role_of, messages))
    is_chat = "assistant" in roles or all(Keys(each).has(*CONTENT_KEYS) for each in messages)
    return messages if is_chat and roles & {"user", "tool", "system"} and not are_only_people(messages) else None


def answered_part(messages: list[Any], session: Session) -> list[Any]:
    """Return messages without the user's closing words, or none if they end on the question or repeat an old answer."""
    if last_turn(messages):
        return messages
    if not (turns := turns_in(messages)):
        return []
    answered, closing = messages[: turns[-1].stop], messages[turns[-1].stop :]
    *earlier, asked = map(_said, session.conversation)
    is_old = any(said and said in earlier for said in map(_said, answered[turns[-1].start :]))
    is_open = not asked or any(asked.text in said.text for said in _said_by_user(closing))
    return [] if is_old or is_open else answered


def is_only_history(messages: list[Any], session: Session) -> bool:
    """Return whether all that is said in some messages is the conversation before the user's last message."""
    if len(session.conversation) < 3:
        return False
    *earlier, asked = map(_said, session.conversation)
    said = list(map(_said, messages))
    # A question that is asked again may get the same answer again.
    is_repeat = list(filter(None, said)) == list(filter(None, earlier))
    return is_repeat and asked not in said and bool(_said_by_user(messages))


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
        role, text = read_message(with_parts_joined(message), ())
        ids = tuple(id for id, _ in _calls_in([message]) if id)
        if (role == "user" and text.strip()) or speaks(message) or ids:
            return _Said(role, text.strip(), ids)
    return None
