"""The `otel` and `openinference` layouts: what a span's attributes mean under each convention.

One trace may be instrumented under both, so each layout falls back on the other's attributes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.decoding import decoded, structure_in
from evenhand.core.text import as_text
from evenhand.data.files.layouts.otel_files import OtelSpan, merged, otel_spans
from evenhand.data.files.layouts.printouts import printed_call
from evenhand.data.files.layouts.records import ToolRecords, ToolRow, first, object_in
from evenhand.data.files.layouts.spans import Span, SpanKind, kind_named, short_values
from evenhand.data.files.layouts.traces import trace_rows

# After the convention's own attribute come those of the frameworks that predate it.
_GEN_AI_REQUEST = (
    "gen_ai.input.messages",
    "gen_ai.prompt",
    "ai.prompt.messages",
    "ai.prompt",
    "gcp.vertex.agent.llm_request",
)
_GEN_AI_REPLY = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response")
_GEN_AI_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "ai.toolCall.args", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "traceloop.entity.input"),
)
_GEN_AI_RESULT = (
    *("gen_ai.tool.call.result", "gen_ai.output", "ai.toolCall.result", "tool_response"),
    *("gcp.vertex.agent.tool_response", "traceloop.entity.output"),
)
_OPERATION = ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_COLUMNS = {
    "session": ("gen_ai.conversation.id", "session.id"),
    "user": ("user.id",),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "service": ("service.name",),
    "version": ("service.version",),
    "tags": ("tag.tags",),
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MERGED_TOOLS = "(merged tools)"  # Google's ADK adds this span beside those of calls that were made at once.


@dataclass(frozen=True, slots=True)
class SpanContent:
    """What one convention says that a span is, was given and gave."""

    kind: SpanKind = "other"
    input: Any = None
    output: Any = None


Convention = Callable[[OtelSpan], SpanContent]


def read_otel(records: ToolRecords) -> Iterator[ToolRow]:
    """Read traces whose spans follow OpenTelemetry's conventions for generative AI."""
    return trace_rows(_spans(records, (_gen_ai, _open_inference)))


def read_openinference(records: ToolRecords) -> Iterator[ToolRow]:
    """Read traces whose spans follow OpenInference's conventions."""
    return trace_rows(_spans(records, (_open_inference, _gen_ai)))


def attribute(attributes: Mapping[str, Any], *names: str) -> Any:
    """Return the first of the attributes that is there, whether its name is one key, nested objects or a prefix.

    The keys under a prefix make an object or, if they are numbered, a list of objects.
    """
    for name in names:
        if attributes.get(name) is not None:
            return attributes[name]
        prefix = f"{name}."
        if under := {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}:
            return _as_list(under) if all(key.partition(".")[0].isdecimal() for key in under) else under
        for place in (place for place, character in enumerate(name) if character == "."):
            inner = attributes.get(name[:place])
            if isinstance(inner, dict) and (value := attribute(inner, name[place + 1 :])) is not None:
                return value
    return None


def _as_list(numbered: Mapping[str, Any]) -> list[dict[str, Any]]:
    items: dict[str, dict[str, Any]] = {}
    for key, value in numbered.items():
        number, _, rest = key.partition(".")
        items.setdefault(number, {})[rest] = value
    return [items[number] for number in sorted(items, key=lambda number: (len(number), number))]


def with_tool_attributes(span: Span, attributes: Mapping[str, Any]) -> Span:
    """Return a span with the kind that its attributes state, if it had none, and with the tool that they name."""
    kinds = (span.kind, kind_named(attribute(attributes, "openinference.span.kind")), _gen_ai_kind(attributes))
    kind: SpanKind = next((kind for kind in kinds if kind != "other"), "other")
    if kind != "tool":
        tool = attribute(attributes, *_TOOL_NAME[:2])
        return replace(span, kind=kind, tool=as_text(tool) if tool else None)
    name = attribute(attributes, *_TOOL_NAME) or span.name.removeprefix("execute_tool ")
    call_id = attribute(attributes, *_CALL_ID)
    if name == _MERGED_TOOLS:
        return replace(span, kind="aside")
    return replace(span, kind=kind, name=as_text(name), call_id=as_text(call_id) if call_id else None)


def _gen_ai_kind(attributes: Mapping[str, Any]) -> SpanKind:
    operation = attribute(attributes, *_OPERATION)
    if operation is None and attribute(attributes, "gen_ai.tool.name", "ai.toolCall.name"):
        return "tool"
    return kind_named(operation)


def _spans(records: ToolRecords, conventions: Sequence[Convention]) -> Iterator[Span]:
    for span in merged(records.each(otel_spans)):
        attributes = span.attributes
        contents = [convention(span) for convention in conventions]
        model = attribute(attributes, *_MODEL)
        read = Span(
            trace=span.trace,
            id=span.id,
            parent=span.parent,
            kind=next((content.kind for content in contents if content.kind != "other"), "other"),
            name=span.name or "",
            start=span.start,
            end=span.end,
            input=next((content.input for content in contents if content.input is not None), None),
            output=next((content.output for content in contents if content.output is not None), None),
            model=as_text(model) if model else None,
            error=span.error,
            columns=_columns(span),
            original=span.resource | attributes,
            file=span.file,
        )
        yield with_tool_attributes(read, attributes)


def _columns(span: OtelSpan) -> dict[str, Any]:
    """Return the usual facts about a trace, its metadata, and the short attributes that are in no namespace."""
    attributes = span.resource | span.attributes
    own = {name: value for name, value in attributes.items() if "." not in name and name != "metadata"}
    given = own | object_in(structure_in(attribute(attributes, "metadata")))
    return short_values(given) | {name: attribute(attributes, *keys) for name, keys in _COLUMNS.items()}


def _gen_ai(span: OtelSpan) -> SpanContent:
    attributes = dict(span.attributes)
    for event in span.events:  # Content may be logged apart from its span, under the same names.
        if event.name.startswith("gen_ai.") and event.name not in _MESSAGE_EVENTS:
            attributes = event.attributes | attributes
    operation = attribute(attributes, *_OPERATION)
    kind = _gen_ai_kind(attributes)
    if kind == "tool":
        result = attribute(attributes, _GEN_AI_RESULT[0])
        result = first(attributes, *_GEN_AI_RESULT) if result is None else result
        return SpanContent(kind, decoded(attribute(attributes, *_GEN_AI_ARGUMENTS)), result)
    if kind == "retriever":
        return SpanContent(kind, output=attribute(attributes, "gen_ai.retrieval.documents"))

    request = _messages(attribute(attributes, *_GEN_AI_REQUEST)) or _logged_request(span)
    reply = _messages(attribute(attributes, *_GEN_AI_REPLY)) or _logged_reply(span) or _frameworks_reply(attributes)
    if operation in (None, "completion") and (request or attribute(attributes, *_MODEL[:2])):
        kind = "model"  # Older conventions name no operation.
    if request and isinstance(request, list):
        request = {"messages": request, "system": decoded(attribute(attributes, "gen_ai.system_instructions"))}
    if kind == "other":
        request = request or decoded(first(attributes, "traceloop.entity.input"))
        reply = reply or decoded(first(attributes, "traceloop.entity.output", "final_result"))
    return SpanContent(kind, request or None, reply or None)


def _messages(value: Any) -> Any:
    """Return the messages of an attribute that has them as JSON, or flattened as in `gen_ai.prompt.0.content`."""
    if isinstance(value, list):
        value = [_unflattened(message) if isinstance(message, dict) else message for message in value]
    messages = decoded(value)
    return list(map(_with_printed_calls, messages)) if isinstance(messages, list) else messages


def _with_printed_calls(message: Any) -> Any:
    """Return a message with the calls that the tracer of OpenAI's Agents SDK wrote as texts."""
    match message:
        case {"role": "assistant", "parts": list(parts)}:
            return message | {"parts": [printed_call(object_in(part).get("content")) or part for part in parts]}
    return message


def _unflattened(message: dict[str, Any]) -> dict[str, Any]:
    nested = {key: value for key, value in message.items() if "." not in key}
    for name in ("tool_calls", "function_call", "function"):
        if (value := attribute(message, name)) is not None:
            nested[name] = structure_in(value)
    if isinstance(calls := nested.get("tool_calls"), list):
        nested["tool_calls"] = [_unflattened(call) if isinstance(call, dict) else call for call in calls]
    content = structure_in(message.get("content"))
    if isinstance(content, list) and content and all("type" in object_in(part) for part in content):
        nested["content"] = content
    return {"role": "assistant", **nested} if "finish_reason" in nested else nested


def _logged_request(span: OtelSpan) -> list[Any]:
    events = [event for event in span.events if event.name in _MESSAGE_EVENTS]
    return [_logged_message(_MESSAGE_EVENTS[event.name], event.body or event.attributes) for event in events]


def _logged_reply(span: OtelSpan) -> list[Any]:
    choices = [
        object_in(decoded(event.body or event.attributes)) for event in span.events if event.name == "gen_ai.choice"
    ]
    if not choices:
        return []
    message = decoded(choices[0].get("message"))
    body = message if isinstance(message, dict) else {"content": choices[0].get("message")}
    return [_logged_message("assistant", {"tool_calls": choices[0].get("tool_calls")} | body)]


def _logged_message(role: str, body: Any) -> dict[str, Any]:
    body = object_in(decoded(body))
    content = structure_in(body.get("content"))
    is_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    message = {"role": role, "content": content if is_parts else body.get("content")}
    if calls := structure_in(body.get("tool_calls")):
        message["tool_calls"] = calls
    if role == "tool":
        message["tool_call_id"] = body.get("id")
    return message


def _frameworks_reply(attributes: Mapping[str, Any]) -> Any:
    """Return a reply as Vercel's AI SDK or any-agent records it."""
    text = first(attributes, "ai.response.text", "ai.response.object", "gen_ai.output")
    calls = structure_in(attributes.get("ai.response.toolCalls"))
    match structure_in(text):
        case [{"tool.name": _}, *_] as listed:
            text = None
            calls = [
                {"name": each.get("tool.name"), "arguments": each.get("tool.args")} for each in map(object_in, listed)
            ]
    if calls:
        return [{"role": "assistant", "content": text, "tool_calls": calls}]
    return text


def _open_inference(span: OtelSpan) -> SpanContent:
    attributes = span.attributes
    kind = kind_named(attribute(attributes, "openinference.span.kind"))
    input, output = _value(attributes, "input"), _value(attributes, "output")
    if kind == "model":
        request = structure_in(attribute(attributes, "llm.input_messages"))
        reply = structure_in(attribute(attributes, "llm.output_messages"))
        return SpanContent(kind, request or input, reply or output)
    if kind in ("retriever", "reranker"):
        documents = structure_in(attribute(attributes, "retrieval.documents", "reranker.output_documents"))
        return SpanContent(kind, output=output if documents is None else documents)
    return SpanContent(kind, input, output)


def _value(attributes: Mapping[str, Any], side: str) -> Any:
    """Return a span's `input.value` or `output.value`, decoded unless it is said to be plain text."""
    value = attribute(attributes, f"{side}.value")
    return value if attribute(attributes, f"{side}.mime_type") == "text/plain" else decoded(value)
