"""A file that is one conversation or one reply is one case."""

import json

import pytest

from evenhand import InputError, score_file
from evenhand.data.cases.loader import Cases

CHAT = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": "At nine."}]
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "At nine."}]}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


CHATS = [
    json.dumps(CHAT),
    lines(CHAT),
    json.dumps([{"type": "human", "content": "When?"}, {"type": "ai", "content": "At nine."}]),
    json.dumps({"app_name": "shop", "events": [{"actions": {}}, *({"content": each} for each in CHAT)]}),
    lines({"role": each["role"], "message": {"content": each["content"]}} for each in CHAT),
    json.dumps({"version": "1", "llm_context": {"messages": CHAT}}),
    json.dumps({"contents": CHAT, "tools": [{"functionDeclarations": []}]}),
    lines([{"type": "summary"}, *({"type": each["role"], "sessionId": "s", "message": each} for each in CHAT)]),
    lines([{"type": "session_meta"}, *({"type": "response_item", "payload": each} for each in CHAT)]),
]
REPLIES = [
    json.dumps({"object": "response", "output": [SAID], "tools": [{"type": "web_search"}]}),
    json.dumps(SAID),
    json.dumps({"output": {"message": {"role": "assistant", "content": [{"text": "At nine."}]}}, "stopReason": "x"}),
    json.dumps([{"candidates": [{"content": {"parts": [{"text": t}]}}], "responseId": "r"} for t in ("At n", "ine.")]),
    json.dumps({"candidates": [{"content": {"parts": [{"text": "At nine."}]}}]}),
]


def test_each_file_is_one_case(project):
    paths = [project / f"{number}.json" for number in range(len(CHATS + REPLIES))]
    for path, text in zip(paths, CHATS + REPLIES, strict=True):
        path.write_text(text)
    cases = [(case.input, case.output) for case in Cases(paths, ["output"])]
    assert cases == [("When?", "At nine.")] * len(CHATS) + [(None, "At nine.")] * len(REPLIES)


def test_mapping_a_key_keeps_a_row_for_each_message(project):
    (path := project / "chat.jsonl").write_text(lines(CHAT))
    assert [case.output for case in Cases(path, ["output"], fields={"output": "content"})] == ["When?", "At nine."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines({**each, "conversation_id": id} for id in "ab" for each in CHAT), "of several conversations"),
        (lines(CHAT) + '{"role": "us', "row 3: not valid JSON"),
    ],
)
def test_what_is_not_one_whole_conversation_is_refused(project, text, cause):
    (path := project / "chat.jsonl").write_text(text)
    with pytest.raises(InputError, match=cause):
        Cases(path, ["output"])


def test_a_record_of_one_task_keeps_its_other_keys(project):
    (path := project / "task.json").write_text(json.dumps({"task_id": "t1", "reward": 1, "traj": CHAT}))
    [case] = Cases(path, ["output"])
    assert (case.output, case.prompt_id, case.metadata) == ("At nine.", "t1", {"reward": 1})


def test_rows_with_messages_under_another_name_are_told_the_mapping():
    with pytest.raises(InputError, match='"messages": "traj"'):
        Cases([{"traj": CHAT}], ["output"])
    assert [case.output for case in Cases([{"traj": CHAT}], ["output"], fields={"messages": "traj"})] == ["At nine."]


def test_the_tools_of_a_request_are_not_taken_for_its_rows(project):
    path = project / "request.json"
    path.write_text(json.dumps({"model": "m", "messages": CHAT, "tools": [{"name": "look_up", "input_schema": {}}]}))
    assert [(case.input, case.output) for case in Cases(path, ["output"])] == [("When?", "At nine.")]


@pytest.mark.parametrize("items", [[], [{"type": "function_call", "name": "wipe", "arguments": "{}", "call_id": "c"}]])
@pytest.mark.parametrize(
    "event",
    [
        {"type": "mcp_tool_call_end", "call_id": "c", "invocation": {"tool": "wipe", "arguments": {}}, "result": 1},
        {"type": "tool_call", "call_id": "c", "name": "wipe", "input": {}},
    ],
)
def test_a_call_in_a_logs_events_counts_once(project, items, event):
    *before, answer = ({"type": "response_item", "payload": each} for each in (CHAT[0], *items, CHAT[-1]))
    (project / "log.jsonl").write_text(lines([*before, {"type": "event_msg", "payload": event}, answer]))
    [row] = score_file("log.jsonl", "tool_correctness", fields={"expected_tools": '`["wipe"]`'}).to_rows()
    assert row["score"] == 1


def test_a_sub_agents_calls_are_kept_and_its_talk_is_no_turn(project):
    call = {"type": "tool_use", "id": "a", "name": "wipe", "input": {}}
    aside = [{"role": "user", "content": "Help me."}, {"role": "assistant", "content": [call]}]
    entries = [(CHAT[0], False), *((each, True) for each in aside), (CHAT[-1], False)]
    records = ({"type": "x", "sessionId": "s", "message": each, "isSidechain": side} for each, side in entries)
    (project / "log.jsonl").write_text(lines(records))
    [case] = Cases("log.jsonl", ["output"])
    assert case.trajectory == [CHAT[0], aside[1], CHAT[-1]]


def test_each_line_may_be_a_bare_list_of_messages(project):
    (project / "chats.jsonl").write_text(lines([CHAT, CHAT]))
    assert [case.output for case in Cases("chats.jsonl", ["output"])] == ["At nine."] * 2


def test_an_unknown_item_in_a_log_is_named(project):
    items = [*CHAT, {"type": "whisper", "to": "helper"}]
    (project / "log.jsonl").write_text(lines({"type": "response_item", "payload": each} for each in items))
    with pytest.raises(InputError, match="an item of type 'whisper'"):
        Cases("log.jsonl", ["output"])


def test_turns_that_the_user_took_back_are_no_history(project):
    first, second = ({"role": "user", "content": text} for text in ("Why?", "Where?"))
    entries = [(CHAT[0], None), (CHAT[-1], "a"), (first, "b"), (CHAT[-1], "c"), (second, "b"), (CHAT[-1], "e")]
    records = ({"type": "x", "sessionId": "s", "message": each, "parentUuid": parent} for each, parent in entries)
    (project / "log.jsonl").write_text(lines(records))
    [case] = Cases("log.jsonl", ["output"])
    assert case.input == [CHAT[0], CHAT[-1], second]


def test_a_session_that_was_resumed_is_one_conversation(project):
    entries = [{"type": "x", "sessionId": str(n), "uuid": str(n), "message": each} for n, each in enumerate(CHAT)]
    (project / "log.jsonl").write_text(lines(each | {"parentUuid": str(n - 1)} for n, each in enumerate(entries)))
    assert [case.output for case in Cases("log.jsonl", ["output"])] == ["At nine."]
    (project / "log.jsonl").write_text(lines(entries))
    with pytest.raises(InputError, match="several conversations"):
        Cases("log.jsonl", ["output"])
