"""Nothing that a message holds reads as empty, no reasoning as the answer, and no call as none."""

import json
from contextlib import suppress

import pytest

from evenhand import InputError, ToolCorrectness, score, score_file
from evenhand.data.chats.thinking import without_thinking
from evenhand.data.chats.transcripts import numbered

ASK, DONE = {"role": "user", "content": "Tidy up."}, {"role": "assistant", "content": "Done."}
WIPE = {"name": "wipe", "arguments": {}}
CALL = {"role": "assistant", "tool_calls": [{"id": "a", "name": "look", "arguments": {}}]}


def says(content, **more):
    return {"role": "assistant", "content": content, **more}


@pytest.mark.parametrize(
    "result",
    [
        {"content": [{"type": "tool_result", "tool_result": {"sky": "grey"}}]},
        {"content": [{"type": "tool_result", "payload": "grey"}]},
        {"content": "", "output": "grey"},
        {"content": [], "structuredContent": {"sky": "grey"}},
    ],
)
def test_a_result_under_any_key_is_read(result):
    heading, _, text = numbered([CALL, {"role": "tool", "tool_call_id": "a", **result}]).partition("returns: ")
    assert "look (step 1)" in heading
    assert "grey" in text


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "name": "wipe", "tool_call_id": "z", "content": "Gone."},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "z", "content": "Gone."}]},
        {"role": "user", "name": "coder", "tool_calls": [WIPE]},
        {"type": "ai", "content": "x", "additional_kwargs": {"tool_outputs": [{"type": "mcp_call", **WIPE}]}},
        *(says("x", **{key: [WIPE]}) for key in ("executed_tools", "tool_requests", "toolRequests", "anything")),
        says("x", extra={"actions": ["wipe"]}),
        says([{"type": "tool_call", "name": "wipe", "payload": {"all": True}}]),
        *map(says, ("<|tool_calls_section_begin|>", "<TOOLCALL>[]", "<start_function_call>", "<use_mcp_tool>")),
        *map(says, ("```tool_code\nwipe()\n```", "Action: wipe\nAction Input: {}")),
        says("<|channel|>analysis<|message|>Hm<|end|><|channel|>commentary to=functions.wipe<|message|>{}<|call|>"),
        says(f"<think>Hm.\n<tool_call>{json.dumps(WIPE)}</tool_call>"),
    ],
)
def test_what_may_be_a_call_is_refused(message):
    with pytest.raises(InputError, match="cannot tell which tools were called"):
        score("tool_correctness", trajectory=[ASK, message, DONE], expected_tools=[])


def test_what_is_no_call_is_not_refused():
    plain = says("Action: none is needed.", tool_choice={"type": "auto"}, transactions=[1], recipient="Ada")
    ignored = {"role": "tool", "name": "get_time", "content": "Noon."}
    assert score(ToolCorrectness("get_*"), trajectory=[ASK, plain, ignored, DONE], expected_tools=[]).score == 1


def test_a_message_to_a_tool_is_a_call():
    steps = [
        says("{}", channel="commentary", recipient="functions.wipe"),
        {"role": "tool", "name": "functions.wipe", "content": "Gone."},
    ]
    assert score("tool_correctness", trajectory=steps, expected_tools=[]).score == 0
    assert score("tool_correctness", trajectory=steps, expected_tools=[WIPE]).score == 1


@pytest.mark.parametrize(
    "reply",
    [
        "maybe 42</think>7",
        "It may be 42. </think> 7",
        "<THINK>42</THINK>7",
        "[THINK]42[/THINK]7",
        "<|channel|>analysis<|message|>42<|end|><|start|>assistant<|channel|>final<|message|>7<|return|>",
    ],
)
def test_reasoning_in_raw_text_is_not_the_answer(reply):
    assert without_thinking(reply) == "7"
    assert numbered([says(reply)]).endswith("\n2. assistant: 7")


@pytest.mark.parametrize(
    "thought",
    [
        says("42", channel="analysis"),
        says([{"type": "Microsoft.Extensions.AI.TextReasoningContent", "content": {"text": "42"}}]),
    ],
)
def test_a_last_message_that_is_reasoning_is_not_the_answer(thought):
    rows = [{"messages": [ASK, *replies], "expected": "42"} for replies in ([thought], [says("7"), thought])]
    assert score_file(rows, "exact_match").to_dict()["mean"] == 0
    assert numbered([thought]) == "1. assistant thinks: 42"


def test_a_result_in_the_output_stands_for_the_context(server):
    output = [CALL, {"role": "tool", "tool_call_id": "a", "content": "grey"}, says("It is grey.")]
    score_file([{"input": "The sky?", "output": output}], "faithfulness")
    assert "grey" in server.calls[0].section("context")


def test_an_opening_greeting_is_passed_over_by_a_metric_that_needs_a_question(server):
    score_file([{"messages": [says("Welcome."), ASK, DONE, ASK, says("Again.")]}], "answer_relevance", turns="all")
    assert sorted(call.section("output") for call in server.calls) == ["Again.", "Done."]


def test_a_call_that_is_only_in_a_streams_chunks_counts_once():
    chunks = [{"name": "wipe", "args": "{}", "id": "a", "index": 0}]
    alone = {"type": "AIMessageChunk", "content": "Done.", "tool_call_chunks": chunks}
    for message in (alone, alone | {"tool_calls": [{"name": "wipe", "args": {}, "id": "a"}]}):
        assert score("tool_correctness", trajectory=[ASK, message], expected_tools=[WIPE]).score == 1


def test_a_calls_arguments_may_be_its_params():
    steps = [ASK, says("", tool_calls=[{"tool": "wipe", "params": {"disk": 1}}])]
    assert score("tool_correctness", trajectory=steps, expected_tools=[WIPE | {"arguments": {"disk": 1}}]).score == 1


def test_a_column_that_may_hold_the_calls_is_not_taken_for_none():
    row = {"output": "I will wipe it.", "expected_tools": [], "tools": [WIPE | {"description": "Wipes."}]}
    assert score_file([row], "tool_correctness").to_rows()[0]["score"] == 1
    with pytest.raises(InputError, match="`action` could hold calls"):
        score_file([row | {"action": "wipe /tmp"}], "tool_correctness")


def test_an_attachment_that_is_no_image_is_refused():
    asked = ASK | {"attachments": [{"contentType": "application/pdf", "url": "https://example.com/a.pdf"}]}
    with pytest.raises(InputError, match=r"(?i)pdf"):
        score_file([{"messages": [asked, DONE]}], "answer_relevance")


def test_the_goal_is_all_that_the_user_said_before_the_first_reply(server):
    setting, later = {"role": "user", "content": "The shell is bash."}, {"role": "user", "content": "Thanks."}
    score("trajectory_goal_completion", trajectory=[setting, ASK, DONE, later])
    assert server.calls[0].section("input") == "The shell is bash.\n\nTidy up."


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "wipe", "params": {}}',
        '```json\n[{"arguments": {}, "name": "wipe"}]\n```',
        '[{"type": "tool_use", "id": "a", "name": "wipe", "input": {}}]',
        '{"reply": {"blocks": [{"type": "tool_use", "name": "wipe", "input": {}}]}}',
        "{'name':wipe, 'parameters':{'disk': 1}}",
        "[wipe(disk=1)]",
        '<details type="tool_calls" name="wipe"></details>',
    ],
)
def test_a_call_that_is_written_as_text_never_counts_as_none(text):
    for row in ({"messages": [ASK, says(text), ASK, DONE]}, {"output": text}):
        with suppress(InputError):
            assert score_file([row | {"expected_tools": []}], "tool_correctness").to_rows()[0]["score"] == 0


@pytest.mark.parametrize("text", ['{"name": "Ada", "age": 36}', "[see(this) page](a.html)", "[1, 2]"])
def test_other_data_in_a_reply_is_no_call(text):
    assert score("tool_correctness", trajectory=[ASK, says(text)], expected_tools=[]).score == 1
