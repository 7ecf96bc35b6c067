"""Reading what a function or a service returned: the output, and whatever came with it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.core.text import shorten
from evenhand.data.chats.conversations import are_only_people, conversation_in, final_answer, last_turn, role_of
from evenhand.data.chats.failure_marks import is_error
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.chats.keys import as_list
from evenhand.data.files.columns import field_named
from evenhand.jobs.targets.attempts import with_seen
from evenhand.jobs.targets.base import Output
from evenhand.jobs.targets.call_outcomes import with_failures_noted, with_interrupt_noted
from evenhand.jobs.targets.left_out import calls_left_out
from evenhand.jobs.targets.reported import early_ending, reported_error
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.threads import answered_part, is_only_history, new_steps, own_steps, thread_in
from evenhand.judging.metrics.sent import ALSO_DONE, AS_SENT, all_sent, is_column_of_steps, with_thinking_noted

MAX_COST = 1e9
WHOLE_REPLY = "the whole reply"
"""The field for the data from which a path picked the trajectory. It is not kept."""
# A file's `documents` and `passages` are its context too, but in a structured answer they are ordinary words.
_SURELY_CONTEXT = {"context", "contexts", "retrieved_contexts", "retrieval_context"}
_OF_AN_ERROR = {"error", "message", "detail", "code", "status", "success", "ok"}


def fields_in(returned: Any) -> dict[str, Any] | None:
    """Return the fields that some JSON data holds, under their usual names, or None if it is all output.

    Of a list of messages or a graph's state, the last answer is the output and the rest is the trajectory.
    """
    if isinstance(returned, dict) and is_error(returned.get("error")) and returned.keys() <= _OF_AN_ERROR:
        return {"output": "", **returned}
    messages = _messages_in(returned)
    output_key = _output_key(returned)
    if isinstance(returned, dict) and (output_key or messages or _is_only_context(returned)):
        fields = _with_usual_names(returned, output_key)
    elif messages:
        fields = {}
    else:
        return None
    if messages and fields.get("trajectory") is None:
        fields.pop("messages", None)
        fields["trajectory"] = messages
    if not output_key and messages and not last_turn(messages):
        fields["output"] = messages  # Only the session can tell whether these answer its question.
    elif not output_key:
        fields |= _answer_in(messages) if messages else {"output": ""}
    return fields


def with_fields(output: Output, fields: Mapping[str, Any], session: Session) -> Output:
    """Return an output with its value, context, trajectory and cost filled in. Any other field becomes a column."""
    columns = dict(fields)
    whole, answered = columns.pop(WHOLE_REPLY, None) or dict(fields), None
    # Any list of messages is the turn's record. The words of a user or a tool must not pass for the answer.
    if thread := thread_in(columns.get("output")) or _messages_in(columns.get("output")):
        answered = answered_part(thread, session)
        columns |= _answer_in(answered or thread)
        if not columns.get("trajectory"):
            columns["trajectory"] = thread
        elif thread != conversation_in(columns["trajectory"]):
            columns[ALSO_DONE] = [*columns.get(ALSO_DONE, ()), *own_steps(thread, session)]
    value = columns.pop("output", None)
    context = columns.pop("context", None)
    steps = columns.pop("trajectory", None)
    messages = thread or conversation_in(steps)
    if messages and is_only_history(messages, session) and value == final_answer(messages):
        value = ""  # That was the answer to an earlier turn.
        columns.pop(AS_SENT, None)
    cause = _reported_failure(value, answered or thread or steps, columns)
    beside_steps = {name: each for name, each in columns.items() if name != ALSO_DONE}
    if beside_steps:
        steps = with_failures_noted(steps, [steps, beside_steps], session)
    trajectory, changed, others = new_steps(with_interrupt_noted(steps, dict(fields)), whole, session)
    unread = {name: each for name, each in columns.items() if name != "messages" and not is_column_of_steps(name, each)}
    if further := [*changed, *calls_left_out(unread, session)]:
        columns[ALSO_DONE] = [*columns.get(ALSO_DONE, ()), *further]
    if beside := own_steps(conversation_in(columns.get("messages")), session):  # It gave a trajectory too.
        columns[ALSO_DONE] = [*columns.get(ALSO_DONE, ()), *beside]
    columns |= others
    cost = columns.pop("cost") if is_cost(columns.get("cost")) else None
    if cause:
        output = replace(output, value=value or "", trajectory=trajectory, columns=columns, cost=cost)
        failure = f"Its reply reports an error: {shorten(cause, 300)}"
        return with_seen(replace(output, value="", failure=failure), all_sent(output.case))
    if thread and not answered:
        failure = "Its messages end on the user's, and hold no answer to the question."
        return replace(output, value="", failure=failure, trajectory=trajectory, columns=columns, cost=cost)
    if value is None and not trajectory:
        return replace(output, failure="It returned None.", columns=columns)
    if isinstance(context, str) and not context.strip():  # Passages that were joined, when there were none.
        context = []
    if context is None and "context" in fields and output.question.context is not None:
        context = []  # The file's own must not stand in for a search that found nothing.
    value = "" if value is None else value
    return replace(output, value=value, context=context, trajectory=trajectory, columns=columns, cost=cost)


def is_cost(value: Any) -> bool:
    """Return whether a value can be a number of dollars."""
    return type(value) in (int, float) and 0 <= value < MAX_COST


def _messages_in(value: Any) -> list[Any] | None:
    messages = conversation_in(value)
    return messages if messages and "assistant" in map(role_of, messages) and not are_only_people(messages) else None


def _reported_failure(value: Any, steps: Any, beside: Mapping[str, Any]) -> str | None:
    """An answer that is data may say anything. A model's own reply, or its last message, says how it ended."""
    last = [value, *(conversation_in(value) or as_list(steps))[-1:]]
    replies = [each for each in last if in_reply(each) is not None or role_of(each) == "assistant"]
    return reported_error(beside) or next(filter(None, map(early_ending, [beside, *replies])), None)


def _answer_in(messages: list[Any]) -> dict[str, Any]:
    answer = final_answer(messages)
    return {"output": answer, **with_thinking_noted([{"messages": messages}])}


def _output_key(returned: Any) -> str | None:
    """Return the key that holds the output. Beside a context, it may have any name that it could have in a file."""
    if not isinstance(returned, dict) or in_reply(returned) is not None:  # A provider's reply has an `output` too.
        return None
    if "output" in returned:
        return "output"
    synonyms = [key for key in returned if field_named(key, ("output",))]
    if len(synonyms) == 1 and returned.keys() & _SURELY_CONTEXT:
        return str(synonyms[0])
    return None


def _is_only_context(returned: dict[str, Any]) -> bool:
    keys = returned.keys() - {"cost"}
    return len(keys) == 1 and keys <= _SURELY_CONTEXT


def _with_usual_names(returned: dict[str, Any], output_key: str | None) -> dict[str, Any]:
    """Rename each key, such as `retrieval_context`, to the field that it would be in a file."""
    fields = dict(returned)
    if output_key:
        fields["output"] = fields.pop(output_key)
    for key, value in returned.items():
        name = field_named(key, ("context", "trajectory"))
        if name and name not in fields and isinstance(value, list | str):
            fields[name] = fields.pop(key)
    return fields
