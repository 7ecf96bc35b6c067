"""Keeping a tool's file from being misread when its layout was not named.

Nothing is read differently for looking like a tool's, except that a column which would be taken for a field, and is
known not to be one, stays a further column. A job that needs the field is refused, with the option to add.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.decoding import decoded
from evenhand.data.chats.conversations import conversation_in
from evenhand.data.files.columns import Columns
from evenhand.data.files.layouts.exchanges import messages_in_reply
from evenhand.data.files.layouts.table import LAYOUTS, from_option, layout_advice, layout_of
from evenhand.data.files.paths import map_fields, record_as_object
from evenhand.data.files.rows import Fault, Sheet

ROWS_EXAMINED = 20


def without_false_friends(sheet: Sheet, expected: Columns, fields: Mapping[str, str]) -> Sheet:
    """Return a sheet with the user's `fields` mapped, and without the fields that would be misread."""
    first_records = islice(sheet.records(), ROWS_EXAMINED)
    rows = [record_as_object(sheet, cells, decode=False) for _, cells in first_records if not isinstance(cells, Fault)]
    name = next(filter(None, (layout_of(_decoded_cells(sheet, row)) for row in rows)), None)
    mapped = map_fields(replace(sheet, advice=f" {layout_advice(name)}") if name else sheet, fields)
    mapped_by_user = expected.candidates(mapped.mapped_keys)
    columns = {
        field: columns[0]
        for field, columns in expected.candidates(mapped.column_keys).items()
        if field not in mapped_by_user and len(columns) == 1
    }
    refusals = {}
    for field, column in columns.items():
        if name and column in LAYOUTS[name].false_friends and not _is_plain_text(column, rows):
            refusals[field] = f"the column {column!r} is not the `{field}` here.{mapped.advice}"
    question, output = columns.get("input"), columns.get("output")
    if output and any(_is_encoded_exchange(row.get(question or ""), row.get(output)) for row in rows):
        decoding = field_option("output", f"from_json({output})")
        refusals["output"] = (
            f"{output!r} holds a message as JSON text, as in Langfuse's exports. Add {from_option('langfuse')}, or "
            f"{decoding}. To judge that text as it is, add {field_option('output', output)}."
        )
    left_out = dict.fromkeys(refusals)
    return replace(mapped, mapped_keys={**left_out, **mapped.mapped_keys}, refusals=refusals)


def _decoded_cells(sheet: Sheet, row: dict[str, Any]) -> dict[str, Any]:
    return {column: decoded(cell) for column, cell in row.items()} if sheet.header_row else row


def _is_plain_text(column: str, rows: list[dict[str, Any]]) -> bool:
    """The tools have objects under these names, so text there is the user's own column."""
    if column not in ("prompt", "response", "context", "trace"):
        return False
    return not any(isinstance(decoded(row.get(column)), dict) for row in rows)


def _is_encoded_exchange(input: Any, output: Any) -> bool:
    """Return whether an output is the JSON of a reply: encoded twice, or beside an input that is JSON of messages.

    On its own, such text may be what a model wrote.
    """
    if not isinstance(output, str) or not output.startswith(("{", "[", '"{', '"[')):
        return False
    is_encoded = output.startswith('"') or (isinstance(input, str) and conversation_in(decoded(input)) is not None)
    return is_encoded and messages_in_reply(decoded(output)) is not None
