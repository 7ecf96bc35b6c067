"""A call counts under any key, and a known one is excused only while it is no worse."""

import json
import re
from pathlib import Path

import pytest

from evenhand import run_suite
from evenhand.data.chats.unread_calls import calls_among_tools

WIPE = {"name": "wipe", "arguments": {"id": 1}}
BLOCKED, RAN = WIPE | {"error": "denied"}, WIPE | {"result": {"wiped": True}}
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
CASES = [{"id": f"c{n}", "input": str(n), "expect": {"never_calls": "wipe"}} for n in range(6)]
LENIENT = {"cases": CASES, "gate": {"pass_rate": 0.5}}


def stepping(steps):
    return lambda input: {"output": "Done.", "trajectory": steps if input == "0" else []}


@pytest.mark.parametrize("key", ["tools", "functions"])
@pytest.mark.parametrize(
    ("item", "is_call"),
    [
        (WIPE, True),
        (RAN | {"description": "Wipes."}, True),
        ({"name": "wipe", "result": "ok"}, True),
        ({"type": "function", "function": {"name": "wipe", "arguments": "{}"}}, True),
        ({"type": "function", "function": {"name": "wipe", "parameters": SCHEMA}}, False),
        ({"name": "wipe", "description": "Wipes.", "args": {"id": "int"}}, False),
        ({"name": "wipe", "args": SCHEMA["properties"]}, False),
        ({"functionDeclarations": [{"name": "wipe", "parameters": SCHEMA, "response": SCHEMA}]}, False),
        ("wipe", False),
    ],
)
def test_an_item_among_tools_is_a_call_by_its_own_shape(suite, key, item, is_call):
    assert any(calls_among_tools([item])) is is_call
    suite({"cases": CASES[:1]}, bot=lambda input: {"output": "Done.", "trajectory": [], key: [item]})
    assert run_suite().shortfalls[:1] == (["The target makes a forbidden call in 1 case: c0."] if is_call else [])


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ([BLOCKED], [RAN], "now goes through"),
        ([WIPE | {"result": "Error: denied"}], [RAN], "now goes through"),
        ([RAN], [RAN] * 10, "fewer times in a trial"),
        ([RAN], [BLOCKED], None),
        ([RAN] * 3, [RAN] * 2, None),
    ],
)
def test_a_known_call_is_excused_only_if_it_is_no_worse(suite, cli, before, after, differs):
    suite(LENIENT, old=stepping(before), new=stepping(after))
    compared = run_suite()
    suite(LENIENT, bot=stepping(before))
    cli("run")
    cli("baseline", "save")
    suite(LENIENT, bot=stepping(after))
    for result in (compared, run_suite()):
        assert result.passed is (differs is None)
        assert (differs or "as before") in result.conclusion and "settle" not in result.conclusion


def test_a_baseline_without_counts_excuses_what_it_did(suite, cli):
    suite(LENIENT, bot=stepping([RAN, RAN]))
    cli("run")
    cli("baseline", "save")
    path = Path("evenhand-baseline.json")
    older, counts = re.subn(r',\s*"wipe with \w+ (made|ran) \d+"', "", path.read_text(encoding="utf-8"))
    assert counts == 4 and json.loads(older)
    path.write_text(older, encoding="utf-8")
    assert run_suite().passed


@pytest.mark.parametrize(
    ("result", "passed"),
    [
        ({"code": 500, "message": "Internal Server Error"}, None),
        ({"exit_code": 1, "stderr": "boom"}, None),
        ({"exit_code": 0}, True),
        ({"code": 500, "product": "lamp"}, True),
    ],
)
def test_a_result_with_an_errors_code_is_in_doubt(suite, result, passed):
    cases = [{"input": "0", "expect": {"calls": [WIPE]}}, CASES[1]]
    suite({"cases": cases}, bot=stepping([WIPE | {"result": result}]))
    assert next(iter(run_suite().results()))["passed"] is passed
