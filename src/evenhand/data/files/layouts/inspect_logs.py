"""The `inspect` layout: the samples in a log of Inspect's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.conversations import last_turn, role_of
from evenhand.data.files.layouts.exchanges import Messages, conversation_fields, prompt_in, request_messages
from evenhand.data.files.layouts.records import (
    ToolRecord,
    ToolRecords,
    ToolRow,
    first,
    first_text,
    not_a,
    object_in,
    objects_in,
)

_ATTACHMENT_SCHEMES = ("attachment://", "tc://")
_BULKY_KEYS = ("events", "events_data", "transcript", "timelines", "attachments", "error_retries")


@dataclass(frozen=True, slots=True)
class _LoggedSample:
    row: ToolRow
    task: str | None
    epoch: Any


def is_inspect(value: dict[str, Any]) -> bool:
    """Return whether an object is a log or one of its samples."""
    match value:
        case {"eval": {"task": _}, "status": _} | {"input": _, "target": _, "output": {"choices": list()}}:
            return True
    return False


def read_inspect(records: ToolRecords) -> Iterator[ToolRow]:
    """Read each sample as a case. Epochs are trials, and the samples of several tasks have the task in their ids."""
    samples = list(records.each(_samples))
    has_several_tasks = len({sample.task for sample in samples}) > 1
    has_epochs = any(sample.epoch not in (None, 1) for sample in samples)
    for sample in samples:
        id = sample.row.fields["id"]
        if has_several_tasks:
            id = f"{sample.task}/{id}"
        fields = {**sample.row.fields, "id": id, "prompt_id": id, "trial": sample.epoch if has_epochs else None}
        yield replace(sample.row, fields=fields)


def _samples(record: ToolRecord) -> Iterator[_LoggedSample]:
    log = record.value
    header = object_in(log.get("eval"))
    if not header and not log.keys() & {"samples", "input"}:
        raise not_a("a log of Inspect's", log)
    samples = [log] if "input" in log else objects_in(log, "samples")
    if not samples:
        raise InputError("the log has no samples. Inspect leaves them out under --no-log-samples.")
    for sample in samples:
        try:
            row = _row(sample, header, record.file)
        except InputError as error:
            row = ToolRow(
                file=record.file, fields={"id": sample.get("id"), "model": header.get("model")}, fault=str(error)
            )
        yield _LoggedSample(row, first_text(header, "task"), sample.get("epoch"))


def _row(given: dict[str, Any], header: dict[str, Any], file: str) -> ToolRow:
    kept = {key: value for key, value in given.items() if key not in _BULKY_KEYS}
    sample = _with_attachments(kept, object_in(given.get("attachments")))
    output = object_in(sample.get("output"))
    error = first_text(object_in(sample.get("error")), "message") or first_text(output, "error")
    messages = [_without_source(message) for message in objects_in(sample, "messages")]
    prompt = prompt_in(messages) or request_messages(sample.get("input"))
    answer = _answer(output, messages)
    reply = _reply(output)
    steps = messages or ([*prompt, reply] if reply.get("tool_calls") else None)
    fields = {
        "id": sample.get("id"),
        **conversation_fields(prompt, answer),
        "expected": first(sample, "target"),
        "trajectory": steps,
        "model": first(header, "model") or first(output, "model"),
        "task": header.get("task"),
    }
    scores = {
        f"scores.{name}": object_in(score).get("value") for name, score in object_in(sample.get("scores")).items()
    }
    original = sample | {"messages": messages or [*prompt, *(answer or ())]}
    columns = object_in(sample.get("metadata")) | scores
    fault = f"Inspect could not finish the sample: {shorten(error, 200)}" if error else None
    return ToolRow(file=file, fields=fields, columns=columns, original=original, fault=fault)


def _answer(output: dict[str, Any], messages: Messages) -> Messages | None:
    """Return what Inspect's scorers read. An agent's submitted answer is the `completion`, and in no message."""
    if completion := first(output, "completion"):
        return [{"role": "assistant", "content": as_text(completion)}]
    if reply := _reply(output):  # Older logs have no `completion`. It is this message's text, without its calls.
        return [{key: value for key, value in reply.items() if key != "tool_calls"}]
    turn = last_turn(messages)
    return turn if "assistant" in map(role_of, turn) else None


def _reply(output: dict[str, Any]) -> dict[str, Any]:
    choices = objects_in(output, "choices")
    return {"role": "assistant", **_without_source(object_in(choices[0].get("message")))} if choices else {}


def _without_source(message: dict[str, Any]) -> dict[str, Any]:
    """A message's `source` says which part of Inspect made it, which is nothing to a judge."""
    return {key: value for key, value in message.items() if key != "source"}


def _with_attachments(value: Any, attachments: dict[str, Any]) -> Any:
    """Return a value with the texts and images that Inspect stored apart put back in it."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT_SCHEMES):
        name = value.partition("://")[2]
        if name not in attachments:
            raise InputError(f"the log lacks the attachment {shorten(name, 40)!r}.")
        return attachments[name]
    if isinstance(value, list):
        return [_with_attachments(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _with_attachments(item, attachments) for key, item in value.items()}
    return value
