"""A span in one form, whichever tool traced it, and the tree of one trace's spans."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from evenhand.core.decoding import decoded
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.files.layouts.records import first, object_in

LONGEST_COLUMN = 200
SECOND = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST_SECOND = 10**10  # In the year 2286. A larger count of time is in a smaller unit.

SpanKind = Literal["model", "tool", "retriever", "reranker", "aside", "other"]
"""What a span does. An aside is work that is no part of the answer: an evaluator, a guardrail or an embedding."""
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "generation", "chat", "generate_content", "text_completion", "call_llm"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("retriever", "retrieval"), "retriever"),
    "reranker": "reranker",
    **dict.fromkeys(("evaluator", "guardrail", "embedding", "embeddings"), "aside"),
}
_FRAMEWORKS_METADATA = ("_", "ls_", "langgraph_", "checkpoint_", "LANGCHAIN_", "LANGSMITH_")
_PASSAGE_KEYS = ("content", "page_content", "pageContent", "text", "document.content")
_REFERENCE_KEYS = {"id", "score", "document.id", "document.score"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """One piece of work in a trace.

    Attributes:
        trace: The id of its trace.
        id: Its own id.
        parent: The id of the span that it is part of.
        kind: What it does.
        name: Its name. For a tool, the tool's.
        start: When it began, in nanoseconds since 1970, or 0 if that is not known.
        end: When it ended, likewise.
        input: What it was given: a model's request, a tool's arguments or the application's input.
        output: What it gave: a model's reply, a tool's result, a retriever's documents or the application's output.
        tool: The tool that it names, if it is of another kind and names one.
        call_id: For a tool, the id of the model's call.
        model: For a call to a model, the model's name.
        error: What went wrong, if it failed.
        columns: What it says of its trace, such as the session and the user's metadata.
        original: The tool's own data about it, for `--map`.
        file: The file that it is from.
    """

    trace: str
    id: str
    parent: str | None = None
    kind: SpanKind = "other"
    name: str = ""
    start: int = 0
    end: int = 0
    input: Any = None
    output: Any = None
    tool: str | None = None
    call_id: str | None = None
    model: str | None = None
    error: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    original: Mapping[str, Any] = field(default_factory=dict)
    file: str = ""


def kind_named(name: object) -> SpanKind:
    """Return the kind of span that a tool calls by this name."""
    return _KINDS.get(as_text(name).lower(), "other")


def nanoseconds(time: Any) -> int:
    """Return a time as nanoseconds since 1970. A time with no zone is in UTC, and an absent one is 0."""
    match time:
        case None | "":
            return 0
        case [int(seconds), int(rest)]:  # JavaScript's SDK.
            return nanoseconds(seconds) + rest % SECOND
        case str() if re.fullmatch(r"\d{1,20}(\.\d+)?", time, re.ASCII):
            return nanoseconds(float(time) if "." in time else int(time))
        case int() | float() if 0 <= time < _LATEST_SECOND * SECOND:
            unit = next(unit for unit in (SECOND, 10**6, 10**3, 1) if time * unit < _LATEST_SECOND * SECOND)
            return int(time * unit)
    try:
        moment = time if isinstance(time, datetime) else datetime.fromisoformat(time)
    except (TypeError, ValueError):
        raise InputError(
            f"{shorten(as_text(time), 40)!r} is not a time, so the spans cannot be put in order."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000


def short_values(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that could slice traces or be their reference: texts, numbers, flags and lists of texts."""
    short = {}
    for name, value in metadata.items():
        if name.startswith(_FRAMEWORKS_METADATA):
            continue
        is_list_of_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
        is_plain = is_list_of_texts or isinstance(value, str | int | float)
        if name.startswith("expected") or (is_plain and len(as_text(value)) <= LONGEST_COLUMN):
            short[name] = value
    return short


def passages_in(span: Span) -> list[Any] | None:
    """Return the texts of the documents that a span retrieved, or None if it did not record them."""
    documents = decoded(span.output)
    if isinstance(documents, dict):
        documents = documents.get("documents", documents.get("output", documents))
    if documents is None:
        return None
    passages = [_passage(each) for each in (documents if isinstance(documents, list) else [documents])]
    return None if None in passages else passages


def _passage(document: Any) -> Any:
    """Return a document's text, or all of it if no key is known to hold that. Its id alone gives None."""
    if not isinstance(document, dict):
        return document
    for holder in (document, *(object_in(document.get(key)) for key in ("kwargs", "document", "node"))):
        if isinstance(text := first(holder, *_PASSAGE_KEYS), str):
            return text
    return None if document.keys() <= _REFERENCE_KEYS else document


class SpanTree:
    """The spans of one trace, in the order in which they began. The order in which they are given makes no difference.

    A span whose parent is missing is a root. Of two copies of a span, the more complete is kept.
    """

    def __init__(self, spans: Iterable[Span]) -> None:
        by_completeness = sorted(spans, key=lambda span: (span.output is not None, span.input is not None, span.end))
        self._by_id = {span.id: span for span in by_completeness}
        self.spans = sorted(self._by_id.values(), key=lambda span: (span.start, span.end, span.id))

    @property
    def root(self) -> Span:
        """The first span that has no parent here."""
        return next((span for span in self.spans if span.parent not in self._by_id), self.spans[0])

    def around(self, span: Span) -> Iterator[Span]:
        """Yield the spans that a span is part of, from its parent outwards."""
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            span = self._by_id[span.parent]
            seen.add(span.id)
            yield span

    def of_kind(self, *kinds: SpanKind, outside: Iterable[SpanKind] = ()) -> list[Span]:
        """Return the spans of some kinds, except those within an aside or within a span of a kind in `outside`."""
        barred = {"aside", *outside}
        spans = (span for span in self.spans if span.kind in kinds)
        return [span for span in spans if not any(outer.kind in barred for outer in self.around(span))]
