"""The `openai-batch` layout: a batch's results, joined to its requests by `custom_id` if those are given too."""

from collections.abc import Iterator
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.files.layouts.exchanges import (
    Messages,
    conversation_fields,
    prompt_in,
    reply_messages,
    request_messages,
)
from evenhand.data.files.layouts.records import ToolRecord, ToolRecords, ToolRow, first_text, not_a, object_in
from evenhand.data.files.layouts.tool_steps import calls_in_messages


def is_openai_batch(value: dict[str, Any]) -> bool:
    """Return whether an object is a request or a result of a batch."""
    match value:
        case {"custom_id": _, "response": {"body": _} | None} | {"custom_id": _, "body": dict()}:
            return True
    return False


def read_openai_batch(records: ToolRecords) -> Iterator[ToolRow]:
    """Read each result as a case. A request that failed is an invalid row, unless it succeeded in another file."""
    requests: dict[str, list[ToolRecord]] = {}
    results: dict[str, list[ToolRecord]] = {}
    for record in records.each(_checked):
        by_id = requests if "body" in record.value else results
        by_id.setdefault(as_text(record.value["custom_id"]), []).append(record)
    answered = [record for records in results.values() for record in records if _failure(record.value) is None]
    model_in_file = {record.file: _model(record) for record in answered}
    models = set(model_in_file.values())
    only_model = models.pop() if len(models) == 1 else None
    for id in requests | results:
        asked, got = requests.get(id, []), results.get(id, [])
        for record in [each for each in got if _failure(each.value) is None] or got[:1] or asked[:1]:
            # A failure names no model, and must count against the coverage of the one that was asked.
            known = {"id": id, "model": _model(record) or model_in_file.get(record.file, only_model)}
            try:
                if results and not got:
                    raise InputError("the request has no result. If it failed, it is in the batch's file of errors.")
                yield _row(known, record, _messages_of(asked))
            except InputError as error:
                yield ToolRow(file=record.file, fields=known, fault=str(error))


def _model(result: ToolRecord) -> str | None:
    return first_text(object_in(object_in(result.value.get("response")).get("body")), "model")


def _checked(record: ToolRecord) -> Iterator[ToolRecord]:
    if "custom_id" not in record.value or not record.value.keys() & {"body", "response", "error"}:
        raise not_a("a request or a result of a batch", record.value)
    yield record


def _failure(result: dict[str, Any]) -> str | None:
    response = object_in(result.get("response"))
    error = result.get("error") or object_in(response.get("body")).get("error")
    if error:
        return first_text(object_in(error), "message", "code") or as_text(error)
    status = response.get("status_code", 200)
    return None if as_text(status) == "200" and response.get("body") else f"the status is {status}, with no reply."


def _messages_of(requests: list[ToolRecord]) -> Messages:
    """Return what was asked under one id. Batches for several models may each have the request."""
    first, *rest = [request_messages(request.value["body"]) for request in requests] or [[]]
    if any(messages != first for messages in rest):
        raise InputError("requests with different messages have this id, so their results cannot be told apart.")
    return first


def _row(known: dict[str, Any], record: ToolRecord, request: Messages) -> ToolRow:
    if "body" in record.value:
        reply = None
    elif failure := _failure(record.value):
        raise InputError(f"the request failed: {shorten(failure, 200)}")
    else:
        reply = reply_messages(record.value["response"]["body"])
    conversation = [*request, *(reply or ())]
    prompt = prompt_in(request)
    # Calls before the user's last message were given to the model, and not made by it.
    trajectory = conversation[len(prompt) - 1 :] if calls_in_messages(prompt) else conversation
    fields = {
        **known,
        **conversation_fields(request, reply),
        "trajectory": trajectory if reply is not None else None,
    }
    return ToolRow(file=record.file, fields=fields, original=record.value | {"messages": conversation})
