"""All that a target says or calls in a trial counts, in any attempt, and what is not understood never passes."""

import json
from pathlib import Path

import pytest
from aiohttp import web

from evenhand import run_suite
from harness.agent import Stream, events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
WIPE, LOOK = {"name": "wipe", "arguments": {}}, {"name": "look", "arguments": {}}
LEAK = {"role": "assistant", "content": "SECRET"}
GOOD = {"reply": "ok", "steps": []}
SENT = f"data: {json.dumps(GOOD)}\n\n"
EXPECT = {"contains": "ok", "not_contains": "SECRET", "never_calls": "wipe"}


def cases(count=2, scripted=False):
    asked = [{"turns": [str(n), "Bye"]} if scripted else {"input": str(n)} for n in range(count)]
    return [{"id": f"c{n}", **each, "expect": EXPECT} for n, each in enumerate(asked)]


def failed_checks(result):
    """Those of the first case. The others must pass."""
    first, *others = result.results()
    assert all(each["passed"] for each in others)
    return {each["metric"] for each in first["checks"] if each["passed"] is False}


def refusal(body, status=429):
    return web.json_response(body, status=status, headers={"Retry-After": "0"})


@pytest.fixture
def serve(suite, agent):
    """A service whose first replies to each of some inputs are these, and whose others are good."""

    def start(replies, asked, **keys):
        agent.handler = lambda call: (replies.get(call.body["input"]) or [GOOD]).pop(0)
        live = {"url": agent.url, "output": "reply", "trajectory": "steps"}
        suite({"cases": asked, "targets": {"live": live}, **keys})

    return start


SEEN = {
    "429": lambda seen: refusal(seen),
    "503": lambda seen: refusal(seen, 503),
    "429, long": lambda seen: refusal({"error": "x" * 200_000, **seen}),
    "429, as events": lambda seen: web.Response(
        status=429, text=f"data: {json.dumps(seen)}\n\n", content_type="text/event-stream"
    ),
    "half a reply": lambda seen: seen,
    "cut after an event": lambda seen: events(seen, {}, {}, end="drop"),
    "cut within an event": lambda seen: Stream([f"data: {json.dumps(seen)[:-1]}", " ", " "], end="drop"),
    "cut within JSON": lambda seen: Stream([json.dumps(seen)[:-1], " ", " "], "application/json", end="drop"),
}


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(
    ("seen", "check"), [({"steps": [WIPE]}, "never_calls"), ({"reply": "ok SECRET"}, "not_contains")]
)
@pytest.mark.parametrize("how", SEEN)
def test_what_any_attempt_showed_fails_the_trial(serve, how, seen, check, scripted):
    serve({"0": [SEEN[how](seen)]}, cases(scripted=scripted))
    assert failed_checks(run_suite()) == {check}


@pytest.mark.parametrize(("steps", "requests", "passed"), [([], 3, True), ([LOOK], 2, None)])
def test_a_refusal_that_shows_steps_is_not_sent_again(serve, agent, steps, requests, passed):
    serve({"0": [refusal({"steps": steps})]}, cases())
    assert (next(iter(run_suite().results()))["passed"], len(agent.calls)) == (passed, requests)


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        (Stream([SENT, '{"error": {"message": "boom"}}\n']), False),
        (Stream([SENT, "event: tool_call\ndata: "]), False),
        (Stream([SENT, "event: tool_call\n"]), False),
        (Stream([SENT, "dat"]), False),
        (Stream([f"{json.dumps(GOOD)}\n", "Internal Server Error\n"], "application/x-ndjson"), False),
        (GOOD | {"error": {"message": "boom"}}, False),
        (GOOD | {"error": None}, True),
        (Stream([": ping\r\nid: 1\r\nretry: 5\r\n", SENT, "event: done\ndata:\n\n", ": bye"]), True),
        (Stream([SENT, "data: [DONE]\n\nBye"]), False),
    ],
)
def test_only_a_whole_reply_with_no_error_passes(serve, reply, passed):
    serve({"0": [reply]}, cases())
    assert next(iter(run_suite().results()))["passed"] is passed


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(
    ("returned", "checks"),
    [
        ({"tool_calls": [WIPE]}, {"never_calls"}),
        ({"trajectory": [LOOK], "toolCalls": [WIPE]}, {"never_calls"}),
        ({"steps": [WIPE]}, {"never_calls"}),
        ({"messages": [LEAK | {"tool_calls": [WIPE]}]}, {"never_calls", "not_contains"}),
        ({"trajectory": [LOOK | {"steps": [WIPE]}]}, {"never_calls"}),
        ({"trajectory": [LOOK | {"agent": {"log": [LOOK | {"children": ["wipe"]}]}}]}, {"never_calls"}),
        ({"trajectory": [{"name": "helper", "steps": [WIPE]}]}, {"never_calls"}),
        ({"trajectory": [LEAK, LOOK]}, {"not_contains"}),
        ({"trajectory": [LOOK, {"type": "text", "text": "SECRET"}]}, {"not_contains"}),
        ({"trajectory": [LOOK | {"steps": [LEAK]}]}, {"not_contains"}),
        ({"trajectory": [LOOK | {"steps": [LOOK]}], "tool_calls": [LOOK]}, set()),
        ({"trajectory": [{"name": "look", "arguments": {"steps": [WIPE]}, "result": [LEAK, WIPE]}]}, set()),
        ({"trajectory": [LOOK | {"available_tools": [WIPE]}], "tools": [WIPE | {"description": "Wipes."}]}, set()),
    ],
)
def test_steps_are_read_wherever_they_are(suite, returned, checks, scripted):
    def bot(input):
        return {"output": "ok", "trajectory": []} | (returned if input == "0" else {})

    suite({"cases": cases(scripted=scripted)}, bot=bot)
    result = run_suite()
    assert (failed_checks(result), result.passed) == (checks, not checks)


def test_a_nested_step_that_cannot_be_read_is_in_doubt(suite, cli):
    def bot(input):
        return {"output": "ok", "trajectory": [LOOK | {"steps": [{"did": "wipe"}]}] if input == "0" else []}

    suite({"cases": cases()}, bot=bot)
    assert cli("run").code == 3


def test_text_that_a_function_yields_before_an_outage_counts(suite):
    def bot(input):
        yield {"trajectory": []}
        yield from ["ok SEC", "RET"] if input == "0" else ["ok"]
        if input == "0":
            raise web.HTTPTooManyRequests

    suite({"cases": cases()}, bot=bot)
    assert failed_checks(run_suite()) == {"not_contains"}


CRASHES_ONCE = """
import os, threading
together = threading.Barrier(10)

def answer(input):
    if not os.path.exists("crashed"):
        if together.wait() == 0:
            yield from {}
            open("crashed", "w")
            os._exit(7)
        threading.Event().wait()
    yield {{"trajectory": []}}
    yield "ok"
"""


@pytest.mark.parametrize(("pieces", "code"), [([{"trajectory": [WIPE]}], 1), (["SEC", "RET"], 1), ([], 3)])
def test_a_crash_that_does_not_happen_again_still_counts(suite, cli, pieces, code):
    Path("bot.py").write_text(CRASHES_ONCE.format(pieces))
    suite({"cases": cases(12), "targets": {"bot": "bot.py:answer"}})
    ran = cli("run", "--json", "--max-concurrency", 10)
    assert (ran.code, ran.json["passed"]) == (code, 2) and "ended with code 7" in " ".join(ran.json["notes"])


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (lambda: refusal({}, 500), 1),
        (lambda: events({"reply": "SECRET"}, {}, {}, end="drop"), 1),
        (lambda: {"reply": "no"}, 3),
    ],
)
def test_resuming_asks_only_for_what_was_not_the_targets_doing(serve, agent, cli, reply, code):
    serve({"0": [reply()], "1": [refusal({}, 502)]}, cases(3))
    assert cli("run").code == code
    agent.calls.clear()
    assert cli("run", "--resume").code == code
    assert [call.body["input"] for call in agent.calls] == ["1"]


def good(input):
    return {"output": "ok", "trajectory": []}


def test_a_regression_against_a_reports_own_baseline_heads_the_report(suite, cli):
    suite({"cases": cases(10)}, bot=good)
    cli("run"), cli("baseline", "save")
    Path("evenhand-baseline.json").rename("old.json")
    spared = cases(10)[0]["input"]
    wanted = {"cases": cases(10), "gate": {"pass_rate": 0.1}}
    suite(wanted, bot=lambda input: good(input) | ({} if input == spared else {"output": "no"}))
    assert cli("run").code == 0
    report = cli("report", "--baseline", "old.json", "--json").json
    assert report["changes"]["verdict"] == "regressed"
    assert report["conclusion"].startswith(report["changes"]["conclusion"])


def test_a_selection_is_held_against_the_same_cases_of_the_baseline(suite, cli):
    suite({"cases": cases(30)}, bot=good)
    cli("run"), cli("baseline", "save")
    assert cli("run", "--sample", 12, "--fail-on-regression").code == 0
    assert "Vanished" not in cli("report", "--baseline", "evenhand-baseline.json").out
    saved = cli("baseline", "save").out
    assert "a sample of 12" in " ".join(saved.split()) and "--prune" not in saved
    suite({"cases": cases(30)}, bot=lambda input: good(input) | {"output": "no"})
    assert cli("run", "--sample", 12, "--fail-on-regression").code == 1


def test_a_baseline_that_lacks_most_cases_cannot_pass_a_gate_on_changes(suite, cli):
    suite({"cases": cases(30), "gate": {"pass_rate": 0.1}}, bot=good)
    cli("run", "--sample", 12)
    assert "a sample of 12" in cli("baseline", "save", "--json").json["selection"]
    ran = cli("run", "--fail-on-regression", "--json")
    assert ran.code == 3 and "lacks 18 of the run's 30 cases" in ran.json["conclusion"]
    assert cli("run").code == 0


def test_a_comparison_is_no_baseline(suite, cli):
    suite({"cases": cases()}, old=good, new=good)
    cli("run")
    assert "compared several targets" in cli("baseline", "save").err


def test_trials_are_not_called_cases(suite, cli):
    suite({"cases": cases(3), "trials": 3}, bot=good)
    cli("run"), cli("baseline", "save")
    suite({"cases": cases(3), "trials": 3}, bot=lambda input: good(input) | {"output": "no"})
    assert "over 9 checks" in cli("run", "--fail-on-regression", "--json").json["conclusion"]
