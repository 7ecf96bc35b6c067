"""The table of layouts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.defaults import LayoutName
from evenhand.core.text import as_text
from evenhand.data.files.columns import Columns
from evenhand.data.files.layouts.inspect_logs import is_inspect, read_inspect
from evenhand.data.files.layouts.label_studio import is_label_studio, read_label_studio
from evenhand.data.files.layouts.langfuse import is_langfuse, read_langfuse
from evenhand.data.files.layouts.langsmith import is_langsmith, read_langsmith
from evenhand.data.files.layouts.openai_batch import is_openai_batch, read_openai_batch
from evenhand.data.files.layouts.otel_conventions import read_openinference, read_otel
from evenhand.data.files.layouts.otel_files import is_otel
from evenhand.data.files.layouts.promptfoo import is_promptfoo, read_promptfoo
from evenhand.data.files.layouts.records import ToolRecords, ToolRow


@dataclass(frozen=True, slots=True)
class ToolLayout:
    """How one tool lays out its files.

    Attributes:
        holds: What such a file holds, for messages.
        read: Makes rows of the records.
        wrote: Says whether a record looks like the tool's. It never chooses a layout, and only serves to warn.
        false_friends: The tool's columns that have a field's name or synonym, and another meaning.
    """

    holds: str
    read: Callable[[ToolRecords], Iterable[ToolRow]]
    wrote: Callable[[dict[str, Any]], bool]
    false_friends: Sequence[str] = ()


def _is_openinference(value: dict[str, Any]) -> bool:
    return is_otel(value) and any(mark in as_text(value) for mark in ("openinference", "input.value", '"span_kind"'))


LAYOUTS: dict[LayoutName, ToolLayout] = {
    "openinference": ToolLayout("OpenInference spans", read_openinference, _is_openinference, ["context"]),
    "otel": ToolLayout("OpenTelemetry spans", read_otel, is_otel, ["context"]),
    "langfuse": ToolLayout("Langfuse traces", read_langfuse, is_langfuse, ["trace", "promptId", "prompt_id"]),
    "langsmith": ToolLayout("LangSmith runs or examples", read_langsmith, is_langsmith, ["outputs"]),
    "inspect": ToolLayout("an Inspect log", read_inspect, is_inspect),
    "promptfoo": ToolLayout(
        "promptfoo results or tests", read_promptfoo, is_promptfoo, ["promptId", "prompt", "response", "__expected"]
    ),
    "openai-batch": ToolLayout("an OpenAI batch", read_openai_batch, is_openai_batch, ["response"]),
    "label-studio": ToolLayout("Label Studio tasks", read_label_studio, is_label_studio),
}
TOOLS_COLUMNS = Columns((), ("id", "name", "trace_id", "context.trace_id", "input", "inputs", "__expected"))
"""The columns by which to find the header of a table in any layout."""


def layout_of(record: dict[str, Any]) -> LayoutName | None:
    """Return the name of the layout that a record looks to be in, if any."""
    return next((name for name, layout in LAYOUTS.items() if layout.wrote(record)), None)


def from_option(name: LayoutName) -> str:
    """Return the option that chooses a layout."""
    return as_typed(f"--from {name}", f'from_="{name}"')


def layout_advice(name: LayoutName) -> str:
    """Return a sentence for an error, which names the layout that a file looks to be in."""
    return f"It looks like {LAYOUTS[name].holds}, which {from_option(name)} reads."
