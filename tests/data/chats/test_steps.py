"""The calls and results that a provider ran, or that an output holds, are an agent's steps like any others."""

import pytest

from evenhand import Case, InputError, score_file
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.parsing import parse_messages
from evenhand.judging.metrics.trajectories import tool_evidence

ASKED, SAID = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At nine."}
SEARCH = {"type": "file_search_call", "id": "s", "queries": ["boat"], "results": [{"file_id": "f", "text": "09:00"}]}
FIND = {"type": "search", "query": "boat"}
LOGS = [{"type": "logs", "logs": "09:00"}]


@pytest.mark.parametrize(
    ("item", "arguments", "has_result"),
    [
        (SEARCH, {"queries": ["boat"]}, True),
        ({"type": "web_search_call", "action": FIND | {"sources": [{"type": "url", "url": "u"}]}}, FIND, False),
        ({"type": "web_search_call", "action": FIND, "results": [{"snippet": "09:00"}]}, FIND, True),
        ({"type": "code_interpreter_call", "code": "when()", "outputs": LOGS}, {"code": "when()"}, True),
        ({"type": "mcp_call", "name": "when", "arguments": '{"a": 1}', "output": "09:00"}, {"a": 1}, True),
        ({"type": "computer_call", "actions": [{"type": "wait"}]}, {"actions": [{"type": "wait"}]}, False),
        ({"type": "shell_call", "action": {"commands": ["date"]}}, {"commands": ["date"]}, False),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, {"path": "a"}, False),
    ],
)
def test_a_providers_own_tool_has_arguments_and_gives_evidence(item, arguments, has_result):
    [step] = parse_messages([item])
    assert [call.arguments for call in step.calls] == [arguments]
    evidence = tool_evidence(Case.of("At nine.", trajectory=[ASKED, item, SAID]))
    assert ["09:00" in passage for passage in evidence] == [True] * has_result


@pytest.mark.parametrize(
    "output", [{"messages": [ASKED, SEARCH, SAID]}, [SEARCH, SAID], {"object": "response", "output": [SEARCH, SAID]}]
)
def test_the_calls_behind_an_answer_are_its_trajectory(output):
    for case in (*Cases([{"output": output}]), Case.of(output)):
        assert case.text("output") == "At nine."
        assert "calls file_search" in case.text("trajectory")


def test_a_call_with_no_name_is_not_scored():
    row = {"messages": [ASKED, {"role": "tool-call", "content": "Looking."}, SAID], "expected_tools": []}
    with pytest.raises(InputError, match="names no tool"):
        score_file([row], "tool_correctness")
