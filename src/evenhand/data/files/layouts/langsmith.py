"""The `langsmith` layout: LangSmith's runs, and the examples of its datasets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.decoding import decoded, structure_in
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import final_answer
from evenhand.data.files.layouts.exchanges import answer_messages, asked_messages, conversation_fields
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

_SESSION_KEYS = ("thread_id", "session_id", "conversation_id")
_UUID_LENGTH = 36


@dataclass(frozen=True, slots=True)
class _RunPatch:
    """What the client sends when a run ends, to complete the record that it posted at the start."""

    span: Span
    record: ToolRecord


def is_langsmith(value: dict[str, Any]) -> bool:
    """Return whether an object is a run, a page or a batch of runs, or an example."""
    match value:
        case {"run_type": _, "inputs": _} | {"runs": [{"run_type": _}, *_]} | {"inputs": dict(), "outputs": dict()}:
            return True
        case {"post": [{"run_type": _}, *_]} | {"patch": [{"dotted_order": _}, *_]}:
            return True
    return False


def read_langsmith(records: ToolRecords) -> Iterator[ToolRow]:
    """Read each trace of runs as a case, and each example as a question with its reference."""
    found = list(records.each(_runs_or_example))
    yield from (row for row in found if isinstance(row, ToolRow))
    spans = [span for span in found if isinstance(span, Span)]
    patches = {patch.span.id: patch for patch in found if isinstance(patch, _RunPatch)}
    posted = {span.id for span in spans}
    for id, patch in patches.items():
        if id not in posted and "run_type" in patch.record.value:
            spans.append(patch.span)
        elif id not in posted:
            fault = "it completes a run whose first record, with its `run_type`, is not here."
            yield ToolRow(file=patch.record.file, number=patch.record.number, fault=fault)
    spans = [_patched(span, patches[span.id].span) if span.id in patches else span for span in spans]
    yield from trace_rows(_in_their_traces([_as_tool(span) if span.kind == "tool" else span for span in spans]))


def _patched(span: Span, patch: Span) -> Span:
    return replace(
        span,
        input=patch.input or span.input,
        output=patch.output or span.output,
        end=patch.end or span.end,
        error=patch.error or span.error,
    )


def _runs_or_example(record: ToolRecord) -> Iterator[Span | _RunPatch | ToolRow]:
    value = record.value
    if "runs" in value:
        for run in objects_in(value, "runs"):
            yield from _runs(run, None, record.file)
    elif isinstance(value.get("post"), list) or isinstance(value.get("patch"), list):  # A batch, as a client sends it.
        for run in objects_in(value, "post"):
            yield from _runs(run, None, record.file)
        for run in objects_in(value, "patch"):
            yield _RunPatch(next(_runs(run, None, record.file)), replace(record, value=run))
    elif "run_type" in value:
        yield from _runs(value, None, record.file)
    elif "dotted_order" in value or value.get("operation") == "patch":
        yield _RunPatch(next(_runs(value, None, record.file)), record)
    elif isinstance(decoded(value.get("inputs")), dict):
        yield _example(value, record.file)
    else:
        raise not_a("a run or an example of LangSmith's", value)


def _runs(run: dict[str, Any], parent: str | None, file: str) -> Iterator[Span]:
    order = first_text(run, "dotted_order") or ""  # It ends with the run's id, which a patch may not repeat.
    id = first_text(run, "id", "run_id") or order[-_UUID_LENGTH:]
    if not id:
        raise not_a("a run with an id", run)
    extra = object_in(decoded(run.get("extra")))
    metadata = object_in(decoded(first(extra, "metadata") or run.get("metadata")))
    tags = None if run.get("parent_run_id") or parent else structure_in(run.get("tags"))  # LangGraph tags each step.
    root_in_order = order.partition(".")[0][-_UUID_LENGTH:]
    span = Span(
        trace=first_text(run, "trace_id") or root_in_order,
        id=id,
        parent=first_text(run, "parent_run_id") or parent,
        kind=kind_named(run.get("run_type")),
        name=first_text(run, "name") or "",
        start=nanoseconds(run.get("start_time")),
        end=nanoseconds(run.get("end_time")),
        input=decoded(run.get("inputs")) or None,
        output=decoded(run.get("outputs")) or None,
        model=first_text(metadata, "ls_model_name"),
        error=first_text(run, "error"),
        columns=short_values(metadata) | {"session": first(metadata, *_SESSION_KEYS), "tags": tags or None},
        original=metadata,
        file=file,
    )
    yield span
    for child in objects_in(run, "child_runs"):
        yield from _runs(child, id, file)


def _as_tool(span: Span) -> Span:
    """LangSmith puts a result under `output`, and LangChain puts the printout of the arguments under `input`."""
    match span.input:
        case {"input": str(text)} if len(span.input) == 1 and isinstance(structure_in(text), dict):
            span = replace(span, input=structure_in(text))
    match span.output:
        case {"output": {"tool_call_id": id, "content": result}} | {
            "output": {"kwargs": {"tool_call_id": id, "content": result}}
        }:
            return replace(span, output=result, call_id=as_text(id))
        case {"output": result} if len(span.output) == 1:
            return replace(span, output=result)
    return span


def _in_their_traces(spans: list[Span]) -> Iterator[Span]:
    """Yield the runs, each with its trace's id. One that does not state it has that of its outermost parent."""
    by_id = {span.id: span for span in spans}
    for span in spans:
        outer = span
        seen = {span.id}
        while not outer.trace and outer.parent in by_id and outer.parent not in seen:
            outer = by_id[outer.parent]
            seen.add(outer.id)
        yield replace(span, trace=outer.trace or outer.parent or outer.id)


def _example(example: dict[str, Any], file: str) -> ToolRow:
    inputs, outputs = decoded(example["inputs"]), decoded(example.get("outputs"))
    asked = {name: value for name, value in inputs.items() if name != "context"}
    fields = {
        "id": example.get("id"),
        **conversation_fields(asked_messages(asked, []), None),
        "context": inputs.get("context"),
        "expected": final_answer(answer_messages(outputs, [], [inputs])) if outputs else None,
    }
    metadata = object_in(decoded(example.get("metadata")))
    caveats = {}
    if outputs and decoded(fields["expected"]) == outputs and isinstance(outputs, dict):
        choice = field_option("expected", "outputs.KEY")
        caveats["expected"] = f"the reference is an object, and is used whole as JSON. For one part, add {choice}."
    original = {"inputs": inputs, "outputs": outputs}
    return ToolRow(file=file, fields=fields, columns=metadata, original=original, caveats=caveats)
