"""The `promptfoo` layout: the results of an evaluation, and tests in a configuration, a list or a table."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.files.columns import Columns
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

_ASSERTION_CELL = re.compile(
    r"(?P<type>[a-z][a-z0-9-]*)(\([\d.]+\))?:(?P<value>.*)"
    r"|(not-)?((is|contains|context|answer)-[a-z-]+|moderation|guardrails|perplexity[a-z-]*|latency|cost)(\([\d.]+\))?",
    re.DOTALL,
)
_FILE = "file://"


@dataclass(frozen=True, slots=True)
class _TestRow:
    """A row, and the column of promptfoo's table that it is in. A provider has a column for each prompt."""

    row: ToolRow
    provider: str | None = None
    column: str = ""


def is_promptfoo(value: dict[str, Any]) -> bool:
    """Return whether an object is an evaluation's results, one result, a configuration or a test."""
    match value:
        case {"results": {"results": list()}} | {"prompt": {"raw": _}, "provider": _} | {"vars": dict()}:
            return True
        case {"tests": _, "prompts": _} | {"tests": [{"vars": _}, *_]}:
            return True
    return any(key.startswith("__expected") for key in value)


def read_promptfoo(records: ToolRecords) -> Iterator[ToolRow]:
    """Read each result or test as a case. Each provider is a model, or one for each prompt if it had several."""
    found = list(records.each(_rows))
    columns: defaultdict[str | None, set[str]] = defaultdict(set)
    for each in found:
        columns[each.provider].add(each.column)
    for each in found:
        in_order = sorted(columns[each.provider], key=lambda column: (len(column), column))
        model = each.provider
        if len(in_order) > 1:
            model = f"{each.provider}, prompt {in_order.index(each.column) + 1}"
        yield replace(each.row, fields={**each.row.fields, "model": model})


def _rows(record: ToolRecord) -> Iterator[_TestRow]:
    value, file = record.value, record.file
    if "results" in value:
        summary = object_in(value["results"]) or value
        yield from (_result(result, file) for result in objects_in(summary, "results"))
    elif "provider" in value and isinstance(value.get("prompt"), dict):
        yield _result(value, file)
    elif "tests" in value:
        if _FILE in as_text(value["tests"])[:20]:
            raise InputError(f"its tests are in another file, {shorten(as_text(value['tests']), 60)}. Give that one.")
        defaults = object_in(value.get("defaultTest"))
        yield from (_TestRow(_test(test, defaults, file)) for test in objects_in(value, "tests"))
    elif value.keys() & {"vars", "assert"}:
        yield _TestRow(_test(value, {}, file))
    elif any(isinstance(cell, dict) for cell in value.values()) and not is_promptfoo(value):
        raise not_a("a result or a test of promptfoo's", value)
    else:
        yield _TestRow(_test(_test_in_cells(value), {}, file))


def _result(result: dict[str, Any], file: str) -> _TestRow:
    test, response = object_in(result.get("testCase")), object_in(result.get("response"))
    prompt, provider = object_in(result.get("prompt")), object_in(result.get("provider"))
    variables = object_in(first(result, "vars") or test.get("vars"))
    fields = {
        "id": result.get("testIdx"),
        # Its own `promptId` names a template. What repeats and several templates share is the test's variables.
        "prompt_id": _digest(variables) if variables else None,
        "input": prompt.get("raw"),
        "output": response.get("output"),
        "context": variables.get("context"),
        "expected": _expected_by(objects_in(test, "assert")),
        "description": test.get("description"),
        "success": result.get("success"),
    }
    fault = None
    if response.get("output") is None:  # Beside an output, `error` only says which assertion failed.
        error = first_text(response, "error") or first_text(result, "error") or "none is on record."
        fault = f"the provider gave no output: {shorten(error, 200)}"
    columns = object_in(test.get("metadata")) | _without(variables, "context")
    row = ToolRow(file=file, fields=fields, columns=columns, original=result, fault=fault)
    column = first_text(result, "promptIdx", "promptId") or first_text(prompt, "label", "display") or ""
    return _TestRow(row, first_text(provider, "label", "id"), column)


def _test(test: dict[str, Any], defaults: dict[str, Any], file: str) -> ToolRow:
    """Return a test that has not been run. Its variables are the user's own columns, with the usual synonyms."""
    if not isinstance(test.get("vars", {}), dict):
        return ToolRow(file=file, fault="its `vars` are in another file, which is not read. Put them in the test.")
    variables = object_in(defaults.get("vars")) | test.get("vars", {})
    assertions = [*objects_in(defaults, "assert"), *objects_in(test, "assert")]
    fields = {
        **variables,
        "output": first(test, "providerOutput") or variables.get("output"),
        "description": test.get("description") or variables.get("description"),
        "assertions": assertions or None,
    }
    if not Columns(["expected"]).fits(variables):
        fields["expected"] = _expected_by(assertions)
    columns = object_in(test.get("metadata"))
    return ToolRow(file=file, fields=fields, columns=columns, original=test, fault=_fault_in(variables))


def _fault_in(variables: dict[str, Any]) -> str | None:
    """Return why a test's variables are not what promptfoo would put in the prompt, if they are not."""
    questions = Columns(["input"]).candidates(variables).get("input", [])
    for name, value in variables.items():
        if isinstance(value, str) and value.startswith(_FILE):
            return f"the variable {name!r} is in another file, which is not read. Put its text in the test."
        if name in questions and isinstance(value, list) and all(isinstance(item, str) for item in value):
            return f"the variable {name!r} is a list, which promptfoo makes several tests of. Give each its own."
    return None


def _expected_by(assertions: list[dict[str, Any]]) -> Any:
    """Return the right answer, if one assertion states it outright. The others are not references."""
    values = [each.get("value") for each in assertions if each.get("type") in ("equals", "factuality")]
    if len(values) != 1 or "{{" in as_text(values[0]) or as_text(values[0]).startswith(_FILE):
        return None
    return values[0]


def _test_in_cells(cells: dict[str, Any]) -> dict[str, Any]:
    """Return a row of a table as a test. Columns whose names start with two underscores are promptfoo's own."""
    cells = {name.lower() if name.lower().startswith("__expected") else name: cell for name, cell in cells.items()}
    assertions = [cell for name, cell in cells.items() if name.startswith("__expected") and cell not in (None, "")]
    prefix = "__metadata:"
    return {
        "vars": {name: cell for name, cell in cells.items() if not name.startswith("__")},
        "assert": [_assertion_in(cell) for cell in assertions],
        "metadata": {name.removeprefix(prefix): cell for name, cell in cells.items() if name.startswith(prefix)},
        "description": cells.get("__description"),
        "providerOutput": cells.get("__providerOutput"),
    }


def _assertion_in(cell: Any) -> dict[str, Any]:
    """A cell that names no type of assertion is the text that the output must equal."""
    match = _ASSERTION_CELL.fullmatch(cell) if isinstance(cell, str) else None
    if match is None:
        return {"type": "equals", "value": cell}
    if match["type"] is None:
        return {"type": cell}
    return {"type": match["type"], "value": match["value"].strip()}


def _without(variables: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in variables.items() if key != name}


def _digest(variables: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(variables, sort_keys=True, default=str).encode()).hexdigest()[:16]
