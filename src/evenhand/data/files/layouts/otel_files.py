"""Reading OpenTelemetry's spans from the files of its exporters: OTLP, Jaeger, Zipkin, Phoenix and the SDKs' own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.text import as_text
from evenhand.data.files.layouts.records import ToolRecord, first, first_text, not_a, object_in, objects_in
from evenhand.data.files.layouts.spans import nanoseconds

_OTLP_SPANS = ("resourceSpans", "resource_spans", "batches")
_OTLP_LOGS = ("resourceLogs", "resource_logs")
_OTLP_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_ERROR_CODES = ("2", "error", "status_code_error")


@dataclass(frozen=True, slots=True)
class SpanEvent:
    """Something that was logged within a span. Older conventions keep each message in one."""

    time: int
    name: str
    attributes: dict[str, Any]
    body: Any = None


@dataclass(slots=True, kw_only=True)
class OtelSpan:
    """A span as OpenTelemetry has it, before its attributes are given a meaning. A log record is one with no name."""

    trace: str
    id: str
    file: str
    parent: str | None = None
    name: str | None = None
    start: int = 0
    end: int = 0
    error: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    resource: dict[str, Any] = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)


def is_otel(value: dict[str, Any]) -> bool:
    """Return whether an object is a span or a collection of spans."""
    if any(key in value for key in (*_OTLP_SPANS[:2], *_OTLP_SCOPES)) or "context.trace_id" in value:
        return True
    match value:
        case {"context": {"trace_id": _, "span_id": _}} | {"spanContext": {"traceId": _}} | {"traceId": _, "spanId": _}:
            return True
        case {"batches": [{"resource": _}, *_]} | {"data": [{"traceID": _}, *_]} | {"traceID": _, "spanID": _}:
            return True
        case {"spans": [dict(span), *_]} | {"data": [dict(span), *_]}:
            return is_otel(span)
    return False


def otel_spans(record: ToolRecord) -> Iterator[OtelSpan]:
    """Yield the spans and log records in a record, or raise `InputError` if it is of another kind."""
    return _spans_in(record.value, {}, record.file)


def merged(parts: Iterable[OtelSpan]) -> Iterator[OtelSpan]:
    """Yield each span once, with the log records that belong to it among its events."""
    spans: dict[tuple[str, str], OtelSpan] = {}
    logged: dict[tuple[str, str], list[SpanEvent]] = {}
    for part in parts:
        key = part.trace, part.id
        known = spans.get(key)
        if part.name is None:
            logged.setdefault(key, []).extend(part.events)
        if known is None or _completeness(part) > _completeness(known):
            spans[key] = part
    for key, span in spans.items():
        own = [] if span.name is None else span.events
        span.events = sorted([*own, *logged.get(key, ())], key=lambda event: event.time)
        yield span


def _completeness(span: OtelSpan) -> tuple[bool, int, int]:
    return span.name is not None, span.end, len(span.attributes)


def _spans_in(value: dict[str, Any], resource: dict[str, Any], file: str) -> Iterator[OtelSpan]:
    if any(key in value for key in (*_OTLP_SPANS, *_OTLP_LOGS, "resourceMetrics")):
        for batch in (*objects_in(value, *_OTLP_SPANS), *objects_in(value, *_OTLP_LOGS)):
            resource = _attributes(object_in(batch.get("resource")).get("attributes"))
            for scope in objects_in(batch, *_OTLP_SCOPES):
                yield from (_span(span, resource, file) for span in objects_in(scope, "spans"))
                yield from _log_records(objects_in(scope, "logRecords", "log_records"), file)
    elif any(key in value for key in _OTLP_SCOPES):  # One resource's batch, without the request around it.
        yield from _spans_in({"resourceSpans": [value]}, resource, file)
    elif isinstance(first(value, "spans", "data"), list):
        processes = object_in(value.get("processes"))  # Jaeger's resources.
        for inner in objects_in(value, "spans", "data"):
            process = object_in(processes.get(as_text(inner.get("processID"))))
            named = {"service.name": process.get("serviceName"), **_attributes(process.get("tags"))}
            yield from _spans_in(inner, named if process else resource, file)
    else:
        yield _span(value, resource, file)


def _span(span: dict[str, Any], resource: dict[str, Any], file: str) -> OtelSpan:
    context = object_in(first(span, "context", "spanContext")) or span
    trace, id = _id(first(context, *_TRACE_ID)), _id(first(context, *_SPAN_ID) or span.get("id"))
    if not trace or not id:
        raise not_a("a span with the ids of its trace and itself", span)
    columns = {key.removeprefix("attributes."): value for key, value in span.items() if key.startswith("attributes.")}
    attributes = _attributes(first(span, "attributes", "tags")) | _attributes(columns)
    if "span_kind" in span:  # Phoenix moves it out of the attributes.
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    start = nanoseconds(
        first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )
    end = nanoseconds(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if not end and isinstance(span.get("duration"), int | float):
        end = start + int(min(span["duration"], 1e15) * 1000)  # In microseconds.
    return OtelSpan(
        trace=trace,
        id=id,
        file=file,
        parent=_parent(span),
        name=first_text(span, "name", "operationName") or "",
        start=start,
        end=end,
        error=_error(span, attributes),
        attributes=attributes,
        resource=resource or _attributes(object_in(span.get("resource")).get("attributes")),
        events=[_event(event) for event in _events_of(span)],
    )


def _events_of(span: dict[str, Any]) -> list[dict[str, Any]]:
    """A table's cell may hold the events as a printout, which has no messages to lose."""
    return objects_in(span, "events", "logs") if isinstance(first(span, "events", "logs"), list) else []


def _log_records(records: list[dict[str, Any]], file: str) -> Iterator[OtelSpan]:
    for record in records:
        trace, id = _id(first(record, *_TRACE_ID)), _id(first(record, *_SPAN_ID))
        if trace and id:
            yield OtelSpan(trace=trace, id=id, file=file, events=[_event(record)])


def _event(event: dict[str, Any]) -> SpanEvent:
    attributes = _attributes(first(event, "attributes", "fields"))
    name = first_text(event, "name", "eventName", "event_name") or first_text(attributes, "event.name", "event")
    time = first(event, "timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "timestamp", "time")
    return SpanEvent(nanoseconds(time), name or "", attributes, _any_value(event.get("body")))


def _id(id: Any) -> str | None:
    """Return an id in one form, whether it is a number or hexadecimal text. One of all zeros is none."""
    if id is None:
        return None
    text = f"{id:x}" if type(id) is int else as_text(id).strip().removeprefix("0x")
    if not text.strip("0"):
        return None
    if not re.fullmatch(r"[0-9a-fA-F]{14,32}", text):
        return text
    return text.lower().zfill(16 if len(text) <= 16 else 32)


def _parent(span: dict[str, Any]) -> str | None:
    references = [each for each in objects_in(span, "references") if each.get("refType") == "CHILD_OF"]
    context = references[0] if references else object_in(first(span, "parent", "parentSpanContext"))
    return _id(first(span, "parentSpanId", "parent_span_id", "parent_id", "parentId") or first(context, *_SPAN_ID))


def _error(span: dict[str, Any], attributes: dict[str, Any]) -> str | None:
    status = object_in(span.get("status"))
    code = first_text(status, "code", "status_code") or first_text(span | attributes, "status_code", "otel.status_code")
    if (code or "").lower() not in _ERROR_CODES:
        return None
    message = first_text(status, "message", "description")
    return (
        message or first_text(span | attributes, "status_message", "otel.status_description", "error.type") or "error"
    )


def _attributes(attributes: Any) -> dict[str, Any]:
    """Return attributes as an object, whether they are one or a list of keys and values. Absent ones are left out."""
    if isinstance(attributes, list):
        pairs = map(object_in, attributes)
        attributes = {as_text(pair.get("key")): _any_value(pair.get("value")) for pair in pairs}
    return {as_text(key): value for key, value in object_in(attributes).items() if value is not None}


def _any_value(value: Any) -> Any:
    """Return the plain value of one of OTLP's typed ones."""
    if not isinstance(value, dict) or len(value) > 1:
        return value
    for key, inner in value.items():
        match key.replace("_v", "V"):
            case "arrayValue":
                return [_any_value(item) for item in objects_in(object_in(inner), "values")]
            case "kvlistValue":
                return _attributes(object_in(inner).get("values"))
            case "intValue" if re.fullmatch(r"-?[0-9]{1,20}", as_text(inner)):
                return int(inner)
            case "stringValue" | "doubleValue" | "boolValue" | "bytesValue":
                return inner
    return value or None
