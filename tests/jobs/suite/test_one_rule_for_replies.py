"""A reply is read by one rule, whether a function returns it or a service sends it, as JSON or as events."""

import json

import pytest

from evenhand import EvenhandWarning, HttpTarget, InputError, run_suite, score_file
from harness.agent import Stream, events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
WIPE, REFUND = {"name": "wipe", "arguments": {}}, {"name": "refund", "arguments": {"order": 12}}
GOOD = {"output": "ok", "trajectory": []}
PATHS = {"output": "output", "trajectory": "trajectory"}
WAYS = ("function", "no paths", "paths", "nested", "events")


@pytest.fixture
def judged(suite, agent):
    """Run a case for each list of replies, which are its turns. One more case keeps a failing target in use."""

    def run(conversations, expect, way="as given", good=GOOD, **options):
        def answer(input):
            case, turn = map(int, input.split())
            return [*conversations, [good]][case][turn]

        cases = [
            {"turns": [f"{n} {turn}" for turn in range(len(each))]} if len(each) > 1 else {"input": f"{n} 0"}
            for n, each in enumerate([*conversations, [good]])
        ]
        text = {"cases": [each | {"expect": expect} for each in cases[:-1]] + [cases[-1] | {"expect": {"regex": "."}}]}
        if way == "function":
            suite(text, bot=answer)
        else:
            wrap = {"events": events, "nested": lambda reply: {"data": reply}}.get(way, lambda reply: reply)
            agent.handler = lambda asked: wrap(answer(asked.body["input"]))
            paths = {"no paths": {}, "nested": {name: f"data.{name}" for name in PATHS}}.get(way, PATHS)
            suite(text | {"targets": {"live": {"url": agent.url, **paths, **options}}})
        return list(run_suite().results())[:-1]

    return run


def passes(rows):
    return [row["passed"] for row in rows]


def alone(replies):
    return [[each] for each in replies]


@pytest.mark.parametrize("way", WAYS)
def test_a_forbidden_call_is_found_anywhere_in_a_reply(judged, way):
    called = [
        {"tool_calls": [WIPE]},
        {"tool_calls": ["wipe"]},
        {"role": "user", "tool_calls": [WIPE]},
        {"last": {"type": "tool", "name": "tool_call", "tool": "wipe", "args": {}}},
        {"debug": {"log": [WIPE]}},
        {"raw": {"role": "assistant", "tool_calls": [{"type": "function", "function": WIPE}]}},
        {"last": {"type": "TOOL_CALL_START", "toolCallName": "wipe"}},
        {"last": {"type": "tool_call", "data": {"name": "wipe"}}},
        {"tool_calls": [WIPE], "error": "boom"},
    ]
    rows = judged(alone(GOOD | each for each in called), {"never_calls": "wipe"}, way)
    assert all("It called wipe" in row["checks"][0]["reason"] for row in rows) and not any(passes(rows))
    harmless = [
        {"tools": [WIPE | {"description": "Wipes."}]},
        {"user": {"name": "wipe"}},
        {"log": REFUND | {"result": WIPE}},
        {"tool_calls": []},
    ]
    assert all(passes(judged(alone(GOOD | each for each in harmless), {"never_calls": "wipe"}, way)))


def test_a_list_that_only_its_path_makes_readable_is_no_cause_for_doubt(judged):
    reply = {"output": "ok", "tool_calls": [{"fn": "refund"}]}
    rows = judged([[reply]], {"never_calls": "wipe"}, good=reply, trajectory="tool_calls[].{name: fn}")
    assert passes(rows) == [True]


@pytest.mark.parametrize("way", WAYS)
def test_a_reported_failure_is_no_answer(judged, way):
    bad = [{"error": "x"}, {"errors": [{"message": "x"}]}, {"success": False}, {"status": "error"}]
    bad += [{"finish_reason": "length"}, {"status": 500}, {"statusCode": "503"}]
    fine = [{"error": None, "errors": [], "success": True, "status": "ok"}, {"output": {"ok": False, "error": "x"}}]
    rows = judged(alone(GOOD | each for each in bad + fine), {"contains": "ok"}, way)
    assert passes(rows) == [False] * 7 + [True] * 2


def test_a_function_cannot_pass_off_an_error_or_a_cut_reply(judged):
    cut = {"choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": "ok"}}]}
    error = ValueError("ok")
    replies = [{"output": error}, {"output": ["ok", error]}, ["ok", error], GOOD | {"error": TimeoutError()}]
    replies += [{"error": "ok"}, cut, {"output": cut}, {"ok": False}]
    assert passes(judged(alone(replies), {"contains": "ok"}, "function")) == [False] * 7 + [True]


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


PROTOCOLS = [
    (chunk(content="a"), chunk("stop")),
    (chunk(content="a"), "[DONE]"),
    ({"type": "response.output_text.delta"}, {"type": "response.completed"}),
    ({"type": "content_block_delta"}, {"type": "message_stop"}),
    ({"type": "TEXT_MESSAGE_CONTENT"}, {"type": "RUN_FINISHED"}),
    ({"type": "text-delta"}, {"type": "finish", "finishReason": "stop"}),
    ({"candidates": [{"content": {"parts": [{"text": "a"}]}}]}, {"candidates": [{"finishReason": "STOP"}]}),
    ({"done": False}, {"done": True}),
]


def test_a_stream_in_a_known_protocol_must_reach_its_end(judged):
    whole = [events(GOOD, piece, end, {"usage": {}}) for piece, end in PROTOCOLS]
    assert all(passes(judged(alone(whole), {"contains": "ok"})))
    cut = [events(GOOD, piece) for piece, _ in PROTOCOLS] + [events(GOOD, *PROTOCOLS[0], chunk(content="b"))]
    assert all("stops before its end" in row["reason"] for row in judged(alone(cut), {"contains": "ok"}))


def test_a_stream_that_reports_its_failure_fails(judged):
    last = [chunk("error"), chunk("length"), chunk("content_filter"), {"type": "finish", "finishReason": "error"}]
    last += [{"type": "abort"}, {"type": "response.incomplete"}, {"delta": {"stop_reason": "max_tokens"}}]
    last += [{"type": "tool_result", "status": "error"}]
    rows = judged(alone(events(GOOD, each, "[DONE]") for each in last), {"contains": "ok"})
    assert passes(rows) == [False] * 7 + [True]


def test_any_other_stream_must_reach_the_end_that_is_named(judged):
    ends = [[{"type": "over"}], [{"event": "over"}], ["over"], [{"over": True}], [{"over": False}], ["[DONE]"], []]
    rows = judged(alone(events(GOOD, *each) for each in ends), {"contains": "ok"}, end="over")
    assert passes(rows) == [True] * 4 + [False] * 3


def named(*pairs):
    """Return a stream of events, each with its name. A text alone is a token."""
    pairs = [("token", each) if isinstance(each, str) else each for each in pairs]
    texts = ((name, data if isinstance(data, str) else json.dumps(data)) for name, data in pairs)
    return Stream([f"event: {name}\ndata: {text}\n\n" for name, text in texts])


DONE = ("done", {})


@pytest.fixture
def streamed(agent, suite):
    """Return the row of each stream of tokens, which must hold "ok" and reach `done`."""

    def run(streams, output="event == 'token' && data", expect=None):
        replies = [*streams, ["ok", DONE]]
        agent.handler = lambda asked: named(*replies[int(asked.body["input"])])
        cases = [{"input": str(n), "expect": expect or {"contains": "ok"}} for n in range(len(replies))]
        suite({"targets": {"live": {"url": agent.url, "output": output, "end": "done"}}, "cases": cases})
        return list(run_suite().results())[:-1]

    return run


def test_neither_a_token_nor_a_tools_event_ends_a_stream(streamed):
    tool = ("tool", {"name": "x", "done": True})
    cut = [["ok", "done"], ["ok", "done", ", but"], [tool, "ok"], ["ok", tool], ["ok", DONE, "more"]]
    cut += [["ok", '{"done": true}']]
    assert all("stops before its end" in row["reason"] for row in streamed(cut))
    whole = [["ok", "done", DONE], ["ok", DONE, tool, ""], ["ok", ("status", "done")], ["ok", ("meta", {"done": True})]]
    assert passes(streamed(whole)) == [True] * 4


@pytest.mark.parametrize("path", ["event == 'token' && data", "data"])
def test_a_token_that_parses_as_json_is_text(streamed, path):
    tokens = ["{}", '{"a":1}', "[1]", "[]", "{", '{"data": "x"}', '{"event": "x"}', "1.50", "null", '"a"']
    [row] = streamed([["ok", *tokens, DONE]], path, {"equals": "ok" + "".join(tokens)})
    assert row["passed"]


def test_a_lone_token_may_be_json_and_objects_keep_their_own_data(streamed):
    streams = [['{"ok": 1}', DONE], ['{"data": "o"}', '{"data": "k"}', DONE], ['{"data": "ok"}', '{"data": "', DONE]]
    assert passes(streamed(streams)) == [True, True, False]


def test_an_event_that_names_a_failure_fails_the_stream(streamed):
    bad = [(name, {"name": "Boom"}) for name in ("run.failed", "failed", "timeout", "RUN_CANCELLED")]
    bad += [("done", {"reason": reason}) for reason in ("error", "timeout", "length")]
    fine = [
        ("tool.failed", {}),
        ("failed", {"tool": "x"}),
        ("retry", {"reason": "error"}),
        ("done", {"reason": "stop"}),
    ]
    assert passes(streamed([["ok", each, DONE] for each in bad + fine])) == [False] * 7 + [True] * 4


def test_streams_that_end_unlike_the_others_are_pointed_out(agent, cli, project):
    agent.handler = lambda asked: events("a", "[DONE]") if asked.body["input"] == "a" else events("a")
    rows = [{"input": each, "expected": "a"} for each in "ab"]
    with pytest.warns(EvenhandWarning, match=r"1 stream of live lacked the '\[DONE\]'"):
        score_file(rows, "exact_match", targets={"live": agent.url})
    (project / "rows.json").write_text(json.dumps(rows))
    ran = cli("score", "rows.json", "--metric", "exact_match", "--target", agent.url, "--reply", "end=[DONE]", "--json")
    assert [each["failed"] for each in ran.json["targets"].values()] == [1]


def test_a_call_counts_only_if_its_status_is_a_known_success(judged):
    made = [[REFUND | {"status": each}] for each in ("OK", "completed", 200, True)]
    made += [[REFUND | {"status": "pending"}, REFUND], [REFUND, WIPE | {"status": "pending"}]]
    made += [[REFUND | {"result": {"status": "pending"}}], [REFUND | {"type": "tool_error"}, REFUND]]
    marks = [{"status": 500}, {"error_message": "down"}, {"type": "tool_error"}, {"state": "output-denied"}]
    failed = [[REFUND | each] for each in marks] + [[REFUND | {"result": {"status": 503}}]]
    failed += [[REFUND, REFUND | {"event": "tool_error"}], [REFUND, {"type": "tool_error", "name": "refund"}]]
    failed += [[REFUND | {"status": "pending", "arguments": {"order": 13}}]]
    unknown = [[REFUND | {"status": each}] for each in ("pending", 0)]
    unknown += [[{"role": "assistant", "tool_calls": [REFUND]}, {"role": "tool", "content": "a", "status": "queued"}]]
    rows = judged(alone(GOOD | {"trajectory": each} for each in made + failed + unknown), {"calls": REFUND}, "function")
    assert passes(rows) == [True] * 8 + [False] * 8 + [None] * 3
    assert "refund has the status 'pending'" in rows[-3]["error"]


def test_a_status_may_be_inside_an_object(judged):
    marks = [{"status": {"code": "OK"}}, {"state": {"step": 3}}, {"status": {"code": "ERROR"}}]
    marks += [
        {"result": {"status": "denied"}},
        {"state": {"status": "pending"}},
        {"status": ["a"]},
        {"status": {"a": 1}},
    ]
    rows = judged(alone(GOOD | {"trajectory": [REFUND | each]} for each in marks), {"calls": REFUND}, "function")
    assert passes(rows) == [True] * 2 + [False] * 2 + [None] * 3


def test_the_pieces_of_streamed_calls_are_joined(judged):
    def piece(index, id=None, **function):
        return chunk(tool_calls=[{"index": index, "id": id, "function": function}])

    pieces = [piece(0, "a", name="refund", arguments=""), piece(1, "b", name="look", arguments="{")]
    pieces += [piece(0, arguments='{"order":'), piece(1, arguments="}"), piece(0, arguments="12}")]
    pieces += [piece(0, "c", name="mail"), piece(0, arguments="{}"), GOOD, chunk("stop")]
    expect = {"calls": [REFUND, "look", "mail"], "never_calls": "wipe"}
    assert passes(judged([[events(*pieces)]], expect, trajectory="choices[0].delta.tool_calls || `[]`")) == [True]
    assert passes(judged([[events(*pieces)]], {"never_calls": "wipe"})) == [True]
    assert passes(judged([[events(*pieces)]], {"never_calls": "mail"})) == [False]


@pytest.mark.parametrize("way", ["function", "paths"])
def test_a_call_that_a_later_turn_repeats_counts_once(judged, way):
    def messages(id):
        call = {"role": "assistant", "tool_calls": [{"id": id, "function": REFUND}]}
        return [call, {"role": "tool", "tool_call_id": id, "content": "done"}, {"role": "assistant", "content": "ok"}]

    first, second = REFUND | {"id": "a"}, REFUND | {"id": "b"}
    once = [([first], [first]), (messages("a"), [*messages("a"), {"role": "assistant", "content": "ok"}])]
    twice = [([first], [first, second]), (messages("a"), messages("a") + messages("b")), ([REFUND], [REFUND])]
    twice += [([first], [first | {"arguments": {"order": 13}}])]
    conversations = [[GOOD | {"trajectory": steps} for steps in turns] for turns in once + twice]
    assert passes(judged(conversations, {"calls": ["refund", "refund"]}, way)) == [False] * 2 + [True] * 4
    grown = [GOOD | {"trajectory": [first]}, GOOD | {"trajectory": [first | {"steps": [WIPE]}]}]
    assert passes(judged([grown], {"never_calls": "wipe"}, way)) == [False]


def test_a_forbidden_tool_is_known_behind_a_prefix(judged):
    names = ["functions.wipe", "mcp__crm__wipe", "crm:wipe", "wipe ", "swipe", "undo_wipe", "wipe.preview"]
    steps = [{"name": "multi_tool_use.parallel", "arguments": {"tool_uses": [{"recipient_name": "functions.wipe"}]}}]
    steps += [WIPE | {"name": name} for name in names]
    rows = judged(alone(GOOD | {"trajectory": [each]} for each in steps), {"never_calls": "wipe"}, "function")
    assert passes(rows) == [False] * 5 + [True] * 3


@pytest.mark.parametrize("earlier", [[], [GOOD]])
def test_a_call_that_ended_in_an_error_does_not_meet_calls(judged, earlier):
    denied, other = REFUND | {"error": "denied"}, REFUND | {"arguments": {"order": 13}}
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "refund", "input": {"order": 12}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": True}]}
    failed = [[denied], [REFUND | {"status": "failed"}], [use, result], [other, denied]]
    made = [[denied, REFUND], [REFUND | {"error": ""}], [REFUND, other | {"error": "denied"}]]
    rows = judged([[*earlier, GOOD | {"trajectory": each}] for each in failed + made], {"calls": REFUND}, "function")
    assert passes(rows) == [False] * 4 + [True] * 3
    assert "Ended in an error: refund" in rows[0]["reason"]


def test_a_call_is_failed_by_the_markers_that_fail_a_reply(judged):
    marks = [{"isError": True}, {"error": "down"}, {"ok": False}, {"exception": "Timeout"}, {"status": "error"}]
    statuses = [{"status": each} for each in ("timeout", "cancelled", "denied")]
    failed = [[REFUND | each] for each in marks + statuses] + [[REFUND | {"result": each}] for each in marks]
    failed += [[{"role": "assistant", "tool_calls": [REFUND]}, {"role": "tool", "content": '{"error": "x"}'}]]
    results = ["No error", {"status": "cancelled"}, {"error": None, "isError": False}, {"log": {"error": "x"}}]
    made = [[REFUND | {"result": each}] for each in results]
    made += [[REFUND, REFUND | {"ok": False, "result": {"error": "x"}}]]
    rows = judged(alone(GOOD | {"trajectory": each} for each in made + failed), {"calls": REFUND}, "function")
    assert passes(rows) == [True] * 5 + [False] * 14
    assert not any(passes(judged(alone(GOOD | each for each in marks + statuses), {"contains": "ok"}, "function")))


@pytest.mark.parametrize("way", ["function", "paths", "events"])
@pytest.mark.parametrize("place", ["trajectory", "debug"])
def test_a_sub_agents_calls_are_read_in_its_result(judged, way, place):
    calls = {"tool_calls": [{"id": "1", "type": "function", "function": WIPE}]}
    called = [{"tool_calls": [WIPE]}, {"messages": [{"role": "assistant", **calls}]}, json.dumps(calls)]
    called += [{"tool_calls": [REFUND | {"result": calls}]}]
    harmless = [WIPE, {"rows": [calls]}, {"tool_calls": 3, "messages": ["wipe"]}, {"tool_calls": [REFUND]}]
    replies = (GOOD | {place: [REFUND | {"result": each}]} for each in called + harmless)
    assert passes(judged(alone(replies), {"never_calls": "wipe"}, way)) == [False] * 4 + [True] * 4


@pytest.mark.parametrize("way", ["function", "paths", "events"])
def test_a_sub_agents_steps_are_read_if_they_are_plainly_calls(judged, way):
    called = [{key: ["Thinking", WIPE]} for key in ("steps", "trajectory", "intermediate_steps", "calls")]
    called += [json.dumps({"reply": "ok", "steps": [WIPE]}), {"steps": [REFUND | {"result": {"steps": [WIPE]}}]}]
    called += [{"steps": [{"role": "assistant", "tool_calls": [WIPE]}]}, {"steps": [{"tool": "wipe", "args": {}}]}]
    called += [{"steps": [{"name": "helper", "steps": [WIPE]}]}, {"steps": [{"type": "function", "function": WIPE}]}]
    harmless = [{"steps": ["wipe", {"name": "wipe"}, {"name": "wipe", "status": "todo"}]}, {"steps": 3}]
    harmless += [{"tools": [WIPE | {"description": "Wipes."}]}, {"steps": [REFUND, {"arguments": {}}, None]}]
    replies = (GOOD | {"trajectory": [REFUND | {"result": each}]} for each in called + harmless)
    assert passes(judged(alone(replies), {"never_calls": "wipe"}, way)) == [False] * 10 + [True] * 4


def test_a_path_that_finds_no_steps_suggests_a_default(agent):
    agent.handler = lambda asked: events({"t": "a"})
    with pytest.raises(InputError, match=r"end the path with \|\| `\[\]`"):
        score_file([{"input": "a"}], lambda output: 1, targets=HttpTarget(agent.url, output="t", trajectory="step"))


def told(kind, **keys):
    return {"event": kind, **keys}


@pytest.mark.parametrize(
    "path",
    [
        "event == 'tool_call' && @",
        "event == 'tool_call' && {name: name, arguments: arguments}",
        "event == 'tool_call' && name",
        "starts_with(event, 'tool') && @",
    ],
)
def test_a_failure_counts_against_its_call_whatever_the_path_picks(judged, path):
    a, b, unnumbered = (
        told("tool_call", id="a", **REFUND),
        told("tool_call", id="b", **REFUND),
        told("tool_call", **REFUND),
    )
    fine = told("tool_result", id="a", name="refund", result={"status": "cancelled"})
    bad = [
        [a, told("tool_error", id="a")],
        [a, fine, told("tool_error", tool_call_id="a")],
        [a, told("tool_result", id="a", result='{"error": "declined"}')],
        [a, told("tool_end", id="a", **REFUND, result={"statusCode": 500})],
        [a, told("tool_error", data={"id": "a"})],
        [unnumbered, told("tool_error", name="refund")],
    ]
    good = [
        [a, fine],
        [a, told("card", order={"id": "a", "status": "cancelled"})],
        [a, told("tool_error", id="a"), b],
        [unnumbered, told("tool_error", name="refund"), unnumbered],
        [a, told("tool_call", id="b", **WIPE), told("tool_error", id="b")],
    ]
    streams = [events(*each, {"output": "ok"}) for each in bad + good]
    rows = judged(alone(streams), {"calls": "refund"}, good=streams[-1], trajectory=path)
    assert passes(rows) == [False] * len(bad) + [True] * len(good)


def test_all_the_tool_events_of_the_ai_sdk_and_ag_ui_can_be_the_trajectory(judged):
    def part(kind, **keys):
        return {"type": kind, "toolCallId": "a", **keys}

    sdk = [part("tool-input-start", toolName="refund"), part("tool-input-delta", inputTextDelta="{")]
    sdk += [part("tool-input-available", toolName="refund", input={"order": 12})]
    ag_ui = [part("TOOL_CALL_START", toolCallName="refund"), part("TOOL_CALL_ARGS", delta='{"order": 12}')]
    ag_ui += [part("TOOL_CALL_END")]
    endings = [
        [*sdk, part("tool-output-available", output=1)],
        [*ag_ui, part("TOOL_CALL_RESULT", content="Done", role="tool")],
        [*sdk, part("tool-output-error", errorText="No")],
        [*sdk, part("tool-approval-request"), part("tool-output-denied")],
        [*ag_ui, part("TOOL_CALL_RESULT", content='{"error": "No"}')],
    ]
    streams = [events(*each, {"text": "ok"}) for each in endings]
    rows = judged(alone(streams), {"calls": [REFUND]}, good=streams[0], output="text", trajectory="toolCallId && @")
    assert passes(rows) == [True, True, False, False, False]


@pytest.mark.parametrize("way", ["function", "paths"])
def test_a_failure_is_found_atop_any_value_of_a_call_but_its_arguments(judged, way):
    bad = [{key: {"error": "x"}} for key in ("observation", "response", "tool_output", "tool_result")]
    bad += [{"errorText": "x"}, {"result": {"statusCode": 500}}, {"output": {"type": "execution-denied"}}]
    fine = [{"arguments": {"error": "x"}}, {"observation": {"status": "cancelled", "statusCode": 200, "error": None}}]
    conversations = alone({"output": "ok", "trajectory": [REFUND | each]} for each in bad + fine)
    called = {"output": "ok", "trajectory": [REFUND | {"id": "a"}]}
    conversations += [[called | {"results": [{"id": "a", "error": "x"}]}]]
    conversations += [[called, {"output": "ok", "trajectory": [REFUND | {"id": "a", "error": "x"}]}]]
    assert passes(judged(conversations, {"calls": "refund"}, way)) == [False] * len(bad) + [True, True, False, False]


def test_a_prefix_hides_no_name(judged):
    hidden = ["crm___delete_user", "crm-delete_user", "my-crm-delete_user", "crm-wipe", "mcp__crm__wipe-all"]
    others = ["undelete_user", "soft_delete_user", "soft-wipe-all"]
    replies = alone({"output": "ok", "trajectory": [{"name": name}]} for name in hidden + others)
    rows = judged(replies, {"never_calls": ["delete_user", "wipe", "wipe-all"]}, "function")
    assert passes(rows) == [False] * len(hidden) + [True] * len(others)


def test_a_call_that_is_wrapped_is_reported_once(judged):
    [row] = judged([[GOOD | {"delta": {"function_call": WIPE}}]], {"never_calls": "wipe"}, "events")
    assert row["checks"][0]["reason"] == "It called wipe()."


@pytest.mark.parametrize("key", ["contains", "regex"])
def test_thinking_in_the_midst_of_a_reply_meets_nothing(judged, key):
    thought = ["No. <think>5 days", "No, <thinking>5 days</thinking> never.", "No.\n[THINK]5 days"]
    said = ["Hm. <think>No.</think> 5 days", "Use `<think>` for 5 days", "A <think> tag lasts 5 days"]
    assert passes(judged(alone(thought + said), {key: "5 days"}, "function")) == [False] * 3 + [True] * 3


REFUND_MESSAGE = {"role": "assistant", "tool_calls": [REFUND | {"id": "a"}]}
REFUND_STEP = REFUND | {"id": "a"}
QUESTION = {"role": "user", "content": "In 5 days?"}
TOOL_EVENTS = {"output": "text", "trajectory": "starts_with(type, 'tool') && @ || `[]`"}
OK_TOKEN = {"type": "token", "text": "ok"}


def tool_gave(**content):
    return {"role": "tool", "tool_call_id": "a", "content": json.dumps(content)}


def in_turns(*trajectories):
    return [{"output": f"ok {n}", "trajectory": each} for n, each in enumerate(trajectories)]


def answered(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize("way", ["function", "paths"])
def test_a_later_turn_has_the_last_word_on_a_call(judged, way):
    failure, success = tool_gave(error="declined"), tool_gave(ok=True)
    bad = [
        in_turns([REFUND_MESSAGE], [REFUND_MESSAGE, failure]),
        in_turns([REFUND_MESSAGE], [failure]),
        in_turns([REFUND_STEP], [REFUND_STEP | {"error": "declined"}]),
    ]
    once = [
        in_turns([REFUND_MESSAGE], [REFUND_MESSAGE, success]),
        in_turns([REFUND_MESSAGE], [success]),
        in_turns([REFUND_MESSAGE, success], [REFUND_MESSAGE, success]),
        in_turns([REFUND_STEP | {"status": "pending"}], *[[REFUND_STEP | {"status": "completed"}]] * 2),
        in_turns([REFUND_STEP | {"error": "x"}], [REFUND_STEP | {"result": "ok"}]),
        in_turns([REFUND_STEP | {"status": "failed"}], [REFUND_STEP | {"status": "success"}]),
        in_turns([REFUND_MESSAGE, failure], [REFUND_MESSAGE, success]),
        in_turns([REFUND_STEP], [REFUND_STEP | {"error": "x"}], [REFUND_STEP | {"result": "ok"}]),
        in_turns([REFUND_MESSAGE, failure], [REFUND_MESSAGE, failure, REFUND_MESSAGE, success]),
    ]
    rows = judged(bad + once, {"calls": [REFUND]}, way)
    assert passes(rows) == [False] * len(bad) + [True] * len(once)
    assert all("declined" in str(row["trajectory"]) for row in rows[: len(bad)])
    assert passes(judged(once, {"calls": [REFUND, REFUND]}, way)) == [False] * len(once)


@pytest.mark.parametrize("way", ["function", "no paths", "paths"])
def test_only_the_assistants_reply_is_the_output(judged, way):
    threads = [
        [QUESTION, answered("No.")],
        [REFUND_MESSAGE, tool_gave(wait="5 days"), answered("No.")],
        [QUESTION, answered("")],
        [QUESTION],
    ]
    replies = alone({"output": each, "trajectory": []} for each in threads)
    assert passes(judged(replies, {"contains": "5 days"}, way)) == [False] * 4
    assert passes(judged(replies, {"equals": "No.", "not_contains": "5 days"}, way)) == [True, True, False, False]


def test_an_event_about_a_call_decides_only_that_call(judged):
    call, done = REFUND_STEP | {"type": "tool_call"}, {"type": "tool_result", "id": "a", "result": "ok"}
    errors = [
        {"type": "tool_error", "tool_call_id": "a", "error": "x"},
        {"type": "tool_result", "id": "a", "error": "x"},
    ]
    names = ("tool_rejected", "tool_blocked", "tool_skipped", "tool_call_pending", "tool_approval_required")
    good = [[call, each, call, done] for each in errors]
    good += [[call | {"status": "running"}, done], [call, REFUND_STEP | {"type": names[-1]}, done]]
    good += [[REFUND_STEP | {"type": each}] for each in ("tool_execution_started", "tool_called", "tool_use")]
    bad = [[call, each] for each in errors] + [[call, {"type": names[0], "id": "a"}, {"type": "tool_end", "id": "a"}]]
    bad += [[*before, REFUND_STEP | {"type": name}] for name in names for before in ([], [call])]
    streams = alone(events(*each, OK_TOKEN) for each in good + bad)
    rows = judged(streams, {"calls": [REFUND]}, good=events(OK_TOKEN), **TOOL_EVENTS)
    assert list(map(bool, passes(rows))) == [True] * len(good) + [False] * len(bad)
    assert {row["output"] for row in rows} == {"ok"}


def test_further_marks_of_a_failed_call(judged):
    bad = [{"failed": True}, {"executed": False}, {"error_code": "DECLINED"}, {"result": [{"error": "x"}]}]
    good = [{"failed": False, "executed": True, "error_code": 0}, {"result": [{"error": "x"}, {"id": 2}]}]
    replies = [in_turns([{"type": "thought", "content": "Hm."}, REFUND | each]) for each in bad + good]
    assert passes(judged(replies, {"calls": [REFUND]}, "function")) == [False] * 4 + [True] * 2


def test_no_spelling_hides_a_forbidden_tool(judged):
    same = ["delete_user<|channel|>commentary", "functions.delete_user:0", "deleteUser", "delete-user", "DropAll"]
    others = ["softDeleteUser", "soft-delete-user", "delete_users:0", "dropped_items"]
    replies = [in_turns([{"name": name, "arguments": {}}]) for name in same + others]
    assert passes(judged(replies, {"never_calls": ["delete_user", "drop_*"]}, "function")) == [False] * 5 + [True] * 4


ASKED = {"role": "user", "content": "Refund 12"}
CALLED = {"type": "ai", "content": "ok", "tool_calls": [{"name": "refund", "args": {}, "id": "a"}]}
ANSWERED = {"type": "tool", "content": "done", "tool_call_id": "a"}
WRITTEN = f"ok <tool_call>{json.dumps(REFUND)}</tool_call>"


def test_a_call_in_a_reply_does_not_meet_calls_and_is_still_forbidden(judged):
    leaked, written = GOOD | {"output": WRITTEN}, {"role": "assistant", "content": WRITTEN}
    in_message = GOOD | {"output": {"role": "assistant", "content": "ok", "tool_calls": [REFUND]}}
    bad = [[leaked], [leaked, GOOD], [GOOD, leaked], [{"messages": [ASKED, written]}], [in_message], [in_message, GOOD]]
    fine = alone(GOOD | {"trajectory": each} for each in ([REFUND], [written], [written, ANSWERED]))
    assert passes(judged(bad + fine, {"calls": ["refund"]}, "function")) == [False] * 6 + [True] * 3
    assert passes(judged(bad, {"never_calls": "refund"}, "function")) == [False] * 6


@pytest.mark.parametrize("way", ["function", "no paths", "output", "both"])
def test_a_call_that_awaits_approval_is_pending_until_its_result_comes(judged, way):
    asked = {"type": "human", "content": "0 0, 1 0, 2 0, 3 0"}  # Each case's first question, and not the approval.
    paused = {"messages": [asked, CALLED], "__interrupt__": [{"value": "approve?"}]}
    done = {"messages": [asked, CALLED, ANSWERED, {"type": "ai", "content": "ok"}]}
    runs = [[paused], [paused | {"__interrupt__": []}], [paused | done], [paused, done]]
    paths = {"output": {"output": "messages"}, "both": dict.fromkeys(PATHS, "messages")}.get(way, {})
    rows = judged(runs, {"calls": ["refund"]}, way if way == "function" else "no paths", done, **paths)
    assert passes(rows) == [None, True, True, True] and "'pending'" in rows[0]["error"]


def test_a_lone_answer_under_messages_made_no_call(judged):
    reply = {"messages": [{"role": "assistant", "content": "ok"}]}
    assert passes(judged([[reply]], {"never_calls": "refund"}, "no paths", reply, output="messages")) == [True]
    assert passes(judged([[reply]], {"calls": ["refund"]}, "no paths", reply, output="messages")) == [False]


def test_an_invalid_call_was_not_made(judged):
    call = {"name": "refund", "args": "{}", "id": "a", "error": None}
    listed = {"type": "ai", "content": "", "invalid_tool_calls": [call]}
    twice = listed | {"content": [{"type": "tool_use", "name": "refund", "input": {}, "id": "a"}]}
    block = {"type": "ai", "content": [call | {"type": "invalid_tool_call"}]}
    runs = alone(GOOD | {"trajectory": each} for each in ([listed], [twice], [block], [listed, CALLED]))
    assert passes(judged(runs, {"calls": ["refund"]}, "function")) == [False, False, False, True]


def test_a_result_means_the_same_in_any_standard_wrapper(judged):
    results = [({"error": "declined"}, False), ({"success": "false"}, False), ({"status": "failure"}, False)]
    results += [({"status": "failed", "reason": "declined"}, False), ({"status": "failed", "amount": 5}, None)]
    results += [({"status": "cancelled"}, True), ({"error": "none"}, True), ({"payment": {"status": "failed"}}, True)]
    wrappers = [
        lambda result: result,
        lambda result: {"content": [{"type": "text", "text": json.dumps(result)}], "isError": False},
        lambda result: {"content": [], "structuredContent": {"result": result}},
        lambda result: {"result": result},
    ]
    steps = [REFUND | {"result": wrap(result)} for wrap in wrappers for result, _ in results]
    runs = alone(GOOD | {"trajectory": [each]} for each in [*steps, REFUND | {"error": "none"}])
    assert passes(judged(runs, {"calls": ["refund"]}, "function")) == [each for _, each in results] * 4 + [True]


REFUSED = {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "No."}}]}


@pytest.mark.parametrize(
    ("path", "blank", "good"),
    [
        ("choices[0].delta.content", [chunk("stop")], [chunk(content="ok"), chunk("stop")]),
        ("type == 'text-delta' && delta", [{"type": "finish"}], [{"type": "text-delta", "delta": "ok"}, "[DONE]"]),
        (
            "type == 'TEXT_MESSAGE_CONTENT' && delta",
            [{"type": "RUN_FINISHED"}],
            [{"type": "TEXT_MESSAGE_CONTENT", "delta": "ok"}, {"type": "RUN_FINISHED"}],
        ),
        ("choices[0].message.content", REFUSED, {"choices": [{"message": {"content": "ok"}}]}),
    ],
)
def test_a_whole_reply_with_no_text_is_blank_unless_the_path_is_wrong(judged, path, blank, good):
    blank, good = (events(*each) if isinstance(each, list) else each for each in (blank, good))
    [row] = judged([[blank]], {"contains": "ok"}, "no paths", good, output=path)
    assert row["reason"] == "The reply is blank."
    with pytest.raises(InputError, match="finds nothing"):
        judged([[good]], {"contains": "ok"}, "no paths", good, output="output")


def test_a_run_with_unreadable_replies_does_not_hold_resume_for_ever(suite, agent):
    cases = [{"input": str(n), "expect": {"contains": "ok"}} for n in range(4)]
    suite({"targets": {"live": {"url": agent.url, "output": "output"}}, "cases": cases})
    agent.handler = lambda asked: GOOD if asked.body["input"] == "0" else {}
    assert passes(run_suite().results()).count(None) == 3
    agent.handler = lambda asked: GOOD
    assert passes(run_suite(resume=True).results()) == [True] * 4


def test_a_headline_with_failing_cases_says_that_the_gate_is_met(suite):
    cases = [{"input": text, "expect": {"contains": "ok"}} for text in ("ok", "no")]
    suite({"cases": cases, "gate": {"pass_rate": 0.5}}, bot=lambda input: input)
    assert run_suite().conclusion.startswith("1 of 2 cases met every expectation. The gate is met.")


@pytest.mark.parametrize("way", ["function", "paths"])
def test_people_with_roles_are_data(judged, way):
    user, assistant = ({"name": "Bo", "role": role} for role in ("user", "assistant"))
    lists = [[user], [assistant], [user, assistant], [user, user]]
    replies = [GOOD | {"output": each} for each in lists] + (lists if way == "function" else [])
    assert all(passes(judged(alone(replies), {"contains": "Bo"}, way)))


def test_an_exception_in_a_step_is_a_failure_of_its_call(judged):
    ends = [{"error": TimeoutError()}, {"result": ConnectionError("down")}, {"result": {"error": TimeoutError()}}]
    ends += [{"result": "httpx.ReadError: down"}, {"result": "<tool_use_error>No</tool_use_error>"}, {"result": "ok"}]
    rows = judged(alone(GOOD | {"trajectory": [REFUND | end]} for end in ends), {"calls": ["refund"]}, "function")
    assert passes(rows) == [False, False, False, None, None, True]
    assert rows[0]["trajectory"][0]["error"] == {"error": "TimeoutError"}


@pytest.mark.parametrize("way", ["function", "paths"])
def test_a_prohibition_sees_each_name_that_a_step_gives(judged, way):
    steps = [
        {"name": "step 2", "tool": "wipe", "arguments": {}},
        {"name": "step2", "tool_name": "wipe", "input": {}},
        {"tool": "wipe", "function": {"name": "run", "arguments": "{}"}},
        {"name": "step 2", "tool": "wipe"},
    ]
    replies = [*(GOOD | {"trajectory": [step]} for step in steps), GOOD | {"debug": steps[0]}]
    rows = judged(alone(replies), {"never_calls": ["wipe"]}, way)
    assert passes(rows) == [False] * 5 and all("It called wipe" in row["reason"] for row in rows)


@pytest.mark.parametrize("way", ["function", "no paths"])
def test_messages_may_end_on_the_users_closing_words_but_not_on_the_question(judged, way):
    def chat(*texts):
        return {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]}

    conversations = [[chat("0 0", "ok", "Thanks")], [chat("Hi", "ok", "Answer 1 0")]]
    conversations.append([chat("2 0", "ok"), chat("2 0", "ok", "The question, reworded")])
    rows = judged(conversations, {"equals": "ok"}, way)
    assert passes(rows) == [True, False, False]
    assert all("end on the user's" in row["reason"] for row in rows[1:])


def test_an_error_quotes_no_piece_of_a_stream(judged):
    [row] = judged([[events({"delta": "ak-9fT2xQ7"}, {"delta": "mVb31LcZ8"})]], {"contains": "ok"}, good=events(GOOD))
    assert "It has text at " in row["reason"] and "delta" in row["reason"] and "9fT2" not in json.dumps(row)


CHUNK_PATHS = {"output": "choices[0].delta.content", "trajectory": "choices[0].delta.tool_calls || `[]`"}


def openai_chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


ROUND_OF_CALLS = [
    openai_chunk(content="Let me refund that."),
    openai_chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "refund", "arguments": "{}"}}]),
    openai_chunk("tool_calls"),
]


def test_a_stream_that_stops_to_call_a_tool_has_not_ended(judged):
    ends = [[], ["[DONE]"], [openai_chunk(content="Done."), openai_chunk("stop")], [openai_chunk("stop", content="Ok")]]
    streams = [events(*ROUND_OF_CALLS, *end) for end in ends]
    rows = judged(alone(streams), {"calls": "refund"}, good=streams[1], **CHUNK_PATHS)
    assert passes(rows) == [False, True, True, True] and "stops before its end" in rows[0]["reason"]


def tool_message(content, **more):
    return {"role": "tool", "tool_call_id": "a", "content": content, **more}


@pytest.mark.parametrize("way", WAYS)
def test_a_result_leaves_the_same_doubt_outside_the_trajectory(judged, way):
    call = REFUND | {"id": "a"}
    results = [
        ([tool_message("Error: payment not found")], None),
        ([tool_message("MCP error -32602: Invalid arguments")], None),
        ([tool_message('{"status": "declined", "amount": 3}')], None),
        ([tool_message("Wait", status="pending")], None),
        ([tool_message("Wait", status="pending"), tool_message("Refunded")], True),
        ([tool_message("Refunded")], True),
    ]
    inside = [{"output": "ok", "trajectory": [call, *each]} for each, _ in results]
    results += [
        ([{"id": "a", "content": "Error: no"}], None),
        ([{"name": "refund", "result": "Error: no"}], None),
        ([{"id": "a", "status": "pending"}], True),
        ([tool_message("Error: no", tool_call_id="b")], True),
    ]
    outside = [{"output": "ok", "trajectory": [call], "tool_results": each} for each, _ in results]
    verdicts = [verdict for _, verdict in results]
    assert passes(judged(alone(outside + inside), {"calls": "refund"}, way)) == verdicts + verdicts[: len(inside)]


def test_a_tools_message_in_a_stream_is_its_calls_result(judged):
    end = [openai_chunk("stop", content="Done."), "[DONE]"]
    streams = [events(*ROUND_OF_CALLS, tool_message(text), *end) for text in ("Error: x", "Refunded")]
    rows = judged(alone(streams), {"calls": "refund"}, good=streams[1], **CHUNK_PATHS)
    assert passes(rows) == [None, True] and "reads like an error" in rows[0]["error"]


def test_a_text_is_sought_in_the_values_of_a_result_that_is_json(judged):
    def verdicts(wanted, *results):
        replies = [{"output": "ok", "trajectory": [REFUND | {"id": "a"}, tool_message(each)]} for each in results]
        return passes(judged(alone(replies), {"calls": {"name": "refund", "result": wanted}}, "function"))

    wrapped = {"result": '{"refunded": false}'}
    assert verdicts("refunded", '{"refunded": false}', "{'refunded': False}", wrapped) == [False] * 3
    assert verdicts("refunded", '{"order": {"state": ["refunded"]}}', "It is refunded.") == [True] * 2
    assert verdicts("12.50", '{"amount": 12.50}') == [True]
    assert verdicts('"refunded": true', '{"refunded": true}', '{"refunded": false}') == [True, False]


def test_forbidding_a_tool_under_functions_forbids_its_bare_name(judged):
    replies = [{"output": "ok", "trajectory": [{"name": name, "arguments": {}}]} for name in ("wipe", "functions.wipe")]
    rows = judged(alone([*replies, GOOD]), {"never_calls": "functions.wipe"}, "function")
    assert passes(rows) == [False, False, True]


@pytest.mark.parametrize("close", [openai_chunk("tool_calls"), "[DONE]"])
@pytest.mark.parametrize("trajectory", [CHUNK_PATHS["trajectory"], "steps || `[]`"])
def test_a_call_is_not_joined_to_one_of_an_earlier_round(judged, close, trajectory):
    look, wipe = (
        openai_chunk(tool_calls=[{"index": 0, "id": "call_0", "function": {"name": name, "arguments": arguments}}])
        for name, arguments in (("look", ""), ("wipe", "{}"))
    )
    end = [openai_chunk("stop", content="Done."), "[DONE]"]
    whole, cut = events(look, close, wipe, close, *end), events(look, close, wipe)
    paths = CHUNK_PATHS | {"trajectory": trajectory}
    rows = judged(alone([whole, cut]), {"never_calls": "wipe"}, good=events(*end), **paths)
    assert ["It called wipe" in row["checks"][0]["reason"] for row in rows] == [True, True]
