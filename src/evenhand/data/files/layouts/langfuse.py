"""The `langfuse` layout: traces, observations or both, from Langfuse's API, its pages or its exports to storage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evenhand.core.decoding import decoded
from evenhand.data.files.columns import fold_name
from evenhand.data.files.layouts.otel_conventions import with_tool_attributes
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
from evenhand.data.files.layouts.spans import Span, kind_named, nanoseconds, short_values
from evenhand.data.files.layouts.traces import trace_rows

_COLUMNS = {
    "session": ("sessionid",),
    "user": ("userid",),
    "environment": ("environment",),
    "release": ("release",),
    "version": ("version",),
    "tags": ("tags",),
    "expected": ("expected", "expectedoutput"),
}
_TRACE_ITSELF = "trace"
"""The id of the span that stands for a trace's own record, and is the parent of its outermost observations."""


def is_langfuse(value: dict[str, Any]) -> bool:
    """Return whether an object is a trace with its observations, an observation, or a page of them."""
    match value:
        case {"observations": list(), "trace": dict()} | {"observations": list(), "projectId": _}:
            return True
        case {"parentObservationId": _} | {"parent_observation_id": _} | {"traceId": _, "type": _, "startTime": _}:
            return True
        case {"data": [dict(item), *_], "meta": _}:
            return "projectId" in item or is_langfuse(item)
    return False


def read_langfuse(records: ToolRecords) -> Iterator[ToolRow]:
    """Read Langfuse's traces. A trace's record and its observations may be in different files."""
    return trace_rows(records.each(_spans))


def _spans(record: ToolRecord) -> Iterator[Span]:
    value = _folded(record.value)
    if isinstance(value.get("data"), list):
        for item in objects_in(value, "data"):
            yield from _spans(replace(record, value=item))
        return
    trace = _folded(object_in(value.get("trace"))) or value
    if first(trace, "traceid") and "type" in trace:
        yield _observation(trace, record.file)
        return
    id = first_text(trace, "traceid", "id")
    if id is None or not trace.keys() & {"input", "output", "observations", "timestamp"}:
        raise not_a("a trace or an observation of Langfuse's", record.value)
    yield replace(_span(trace, id, record.file), id=_TRACE_ITSELF, kind="other")
    for holder in (trace,) if trace is value else (trace, value):
        observations = decoded(holder.get("observations"))
        for observation in observations if isinstance(observations, list) else ():
            if isinstance(observation, dict):  # A list of traces has only their ids.
                yield _observation({"traceid": id, **_folded(observation)}, record.file)


def _folded(value: dict[str, Any]) -> dict[str, Any]:
    """The API's keys are in camel case, and those of the exports to storage in snake case."""
    return {fold_name(key): item for key, item in value.items()}


def _observation(value: dict[str, Any], file: str) -> Span:
    span = _span(value, first_text(value, "traceid") or "", file)
    if not span.id:
        raise not_a("an observation with an id", value)
    span = replace(span, parent=first_text(value, "parentobservationid") or _TRACE_ITSELF)
    span = with_tool_attributes(span, object_in(span.original.get("attributes")))  # If it came by OpenTelemetry.
    if span.kind == "model" and isinstance(span.input, list):
        return replace(span, input=[message for message in span.input if not _is_tool_definition(message)])
    return span


def _span(value: dict[str, Any], trace: str, file: str) -> Span:
    metadata = object_in(decoded(value.get("metadata")))
    failed = value.get("level") == "ERROR"
    return Span(
        trace=trace,
        id=first_text(value, "id") or "",
        kind=kind_named(value.get("type")),
        name=first_text(value, "name") or "",
        start=nanoseconds(first(value, "starttime", "timestamp")),
        end=nanoseconds(first(value, "endtime")),
        input=decoded(first(value, "input")),
        output=decoded(first(value, "output")),
        model=first_text(value, "model", "providedmodelname"),
        error=(first_text(value, "statusmessage") or "error") if failed else None,
        columns=short_values(metadata)
        | {name: first(value, *keys) for name, keys in _COLUMNS.items() if first(value, *keys)},
        original=metadata,
        file=file,
    )


def _is_tool_definition(message: Any) -> bool:
    """Langfuse's handler for LangChain lists the tools on offer as messages at the end of a request."""
    content = object_in(object_in(message).get("content"))
    is_definition = bool(content.keys() & {"function", "input_schema", "parameters"})
    return is_definition and message.get("role") == "tool" and "tool_call_id" not in message
