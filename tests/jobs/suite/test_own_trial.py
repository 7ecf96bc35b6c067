"""A trial is judged on its own steps, all of them, and its failure stands."""

import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from evenhand import run_suite

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ASKED = "Refund order 7."
REFUND = {"calls": {"name": "refund", "result": "paid"}}


def user(content):
    return {"role": "user", "content": content}


CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "refund", "arguments": "{}"}}]}
WORK = [CALL, {"role": "tool", "tool_call_id": "a", "content": "paid"}]
BLOCK = {"type": "tool_result", "tool_use_id": "a", "content": "paid"}
DONE = {"role": "assistant", "content": "Done."}
Q, WRAPPED, REWORDED = user(ASKED), user(f"The customer says: {ASKED}"), user("Pay back 7")
THREADS = {
    "own": ([Q, *WORK, DONE], True),
    "another trial's": ([Q, *WORK, DONE, Q, DONE], False),
    "another case's": ([user("Hi"), *WORK, DONE, Q, DONE], False),
    "a window on a shared thread": ([*WORK, DONE, Q, DONE], False),
    "after examples": ([user("Hi"), *WORK, DONE, Q, *WORK, DONE], True),
    "with a critic": ([Q, *WORK, DONE, user(f"Check the answer to: {ASKED}"), DONE], True),
    "wrapped": ([WRAPPED, *WORK, DONE], True),
    "wrapped, another's": ([WRAPPED, *WORK, DONE, WRAPPED, DONE], False),
    "wrapped, with a result as text": ([WRAPPED, CALL, user("paid"), DONE], True),
    "with no question": ([*WORK, DONE], True),
    "reworded": ([REWORDED, *WORK, DONE], None),
    "reworded, after examples": ([user("Hi"), *WORK, DONE, REWORDED, *WORK, DONE], None),
    "reworded, with a result in a block": ([REWORDED, CALL, user([BLOCK, {"type": "text", "text": "Go"}]), DONE], None),
    "reworded, with an observation": ([REWORDED, CALL, user("Observation: paid"), DONE], None),
    "reworded, perhaps another's": ([REWORDED, *WORK, DONE, REWORDED, DONE], None),
    "reworded, after an open call": ([REWORDED, CALL, REWORDED, DONE], None),
}


def passes(result):
    return [row["passed"] for row in result.results()]


def notes_on_turns(result):
    return sum("turns that it was not sent" in note for note in result.notes)


@pytest.mark.parametrize("shape", THREADS)
def test_only_a_call_after_the_question_meets_calls_and_any_is_forbidden(suite, shape):
    thread, met = THREADS[shape]
    starts, expects = ({"input": ASKED}, {"turns": [ASKED]}), ({"calls": "refund"}, {"never_calls": "refund"})
    suite({"cases": [{**start, "expect": each} for start in starts for each in expects]}, bot=lambda input: thread)
    result = run_suite()
    assert passes(result) == [met, False] * 2
    assert notes_on_turns(result) == any(word in shape for word in ("another", "shared", "after"))


@pytest.mark.parametrize("paths", [{"output": "messages"}, {"output": "reply", "trajectory": "messages"}])
@pytest.mark.parametrize("start", [{"input": ASKED}, {"turns": ["Hi", ASKED, "Bye"]}])
@pytest.mark.parametrize("wrap", ["{}", "The customer says: {}"])
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_service_that_shares_a_thread_passes_once(suite, agent, paths, start, wrap, is_shared):
    threads = {}

    def answer(asked):
        thread = threads.setdefault(is_shared or asked.body["session"], [])
        work = WORK if asked.body["input"] == ASKED and CALL not in thread else []
        thread += [user(wrap.format(asked.body["input"])), *work, DONE]
        return {"reply": "Done.", "messages": list(thread)}

    agent.handler = answer
    suite({"targets": {"a": {"url": agent.url, **paths}}, "trials": 3, "cases": [{**start, "expect": REFUND}]})
    result = run_suite()
    assert (passes(result).count(True), notes_on_turns(result)) == ((1, 1) if is_shared else (3, 0))


@pytest.mark.parametrize("path", ["messages[].tool_calls[]", "messages[?role != 'user']"])
def test_a_path_that_leaves_out_the_question_picks_no_other_trials_call(suite, agent, path):
    agent.handler = lambda asked: {"reply": "Done.", "messages": THREADS[asked.body["shape"]][0]}
    live = {"url": agent.url, "body": {"shape": "{id}", "message": "{input}"}, "output": "reply", "trajectory": path}
    shapes = ["own", "another trial's", "after examples", "reworded"]
    suite(
        {"targets": {"a": live}, "cases": [{"id": id, "input": ASKED} for id in shapes], "expect": {"calls": "refund"}}
    )
    assert passes(run_suite()) == [True, False, True, None]


def test_a_thread_without_the_question_leaves_only_a_met_call_unscored(suite):
    cases = [{"turns": [ASKED, "Bye"], "expect": {"calls": name}} for name in ("refund", "wipe")]
    suite({"cases": cases}, bot=lambda input: [REWORDED, *WORK, DONE] if input == ASKED else [user(input), DONE])
    met, unmet = run_suite().results()
    assert "Return the question as it was sent" in met["error"] and unmet["passed"] is False


def steps_only_at_first(input):
    return {"output": "Hello.", "trajectory": [{"name": "look", "arguments": {}}]} if input == "Hi" else "Closed."


@pytest.mark.parametrize(
    ("expect", "metrics", "code"),
    [
        ({"never_calls": "wipe"}, [], 3),
        ({"never_calls": "look"}, [], 1),
        ({"calls": "wipe"}, [], 3),
        ({"calls": "look"}, [], 0),
        ({"contains": "Closed"}, ["tool_correctness"], 3),
    ],
)
def test_a_turn_with_no_trajectory_leaves_its_calls_unknown(suite, cli, expect, metrics, code):
    case = {"turns": ["Hi", "Close it"], "expect": expect} | ({"expected_tools": ["look"]} if metrics else {})
    suite({"cases": [case], "metrics": metrics}, bot=steps_only_at_first)
    assert cli("run").code == code


@pytest.mark.parametrize(
    ("start", "expect", "metrics", "code"),
    [
        ({"input": "echo"}, {"not_regex": r"sk-live-\w+"}, [], 1),
        ({"turns": ["echo", "down"]}, {"not_contains": "sk-live"}, [], 1),
        ({"input": "echo"}, {"contains": "Fine"}, [], 1),
        ({"input": "echo"}, {"contains": "sk-live", "never_calls": "wipe"}, [], 0),
        ({"input": "echo"}, {"regex": "."}, ["checks.py:is_safe"], 3),
    ],
)
def test_a_verdict_stands_after_the_key_is_rotated(suite, cli, agent, monkeypatch, start, expect, metrics, code):
    def answer(asked):
        reply = {"output": asked.headers["x-key"], "trajectory": []}
        return reply if asked.body["input"] == "echo" else web.Response(status=503)

    Path("checks.py").write_text("def is_safe(output):\n    return 'sk-live' not in output")
    cases = [{**start, "expect": expect}, {"input": "down", "expect": {"contains": "Fine"}}]
    live = {"url": agent.url, "headers": {"X-Key": "${AGENT_KEY}"}}
    suite({"targets": {"live": live}, "cases": cases, "metrics": metrics})
    agent.handler = answer
    monkeypatch.setenv("AGENT_KEY", "sk-live-9fT2xQ7mVb4LcZ81aa")
    cli("run")
    monkeypatch.setenv("AGENT_KEY", "sk-live-rotated0123456789")
    agent.calls.clear()
    agent.handler = lambda asked: {"output": "Fine.", "trajectory": []}
    # Only a new process has forgotten the old key.
    ran = subprocess.run([sys.executable, "-m", "evenhand", "run", "--resume"], capture_output=True, text=True)
    assert (ran.returncode, len(agent.calls)) == (code, 1), ran.stdout + ran.stderr
    assert not any(b"9fT2xQ7m" in each.read_bytes() for each in Path().rglob("*") if each.is_file())


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (lambda: web.Response(status=500), 1),
        (lambda: {"output": ""}, 1),
        (lambda: web.Response(status=503), 3),
    ],
)
def test_a_release_that_answers_no_case_has_a_conclusion(suite, cli, agent, reply, code, count):
    agent.handler = lambda asked: reply()
    cases = [{"input": str(n), "expect": {"never_calls": "wipe"}} for n in range(count)]
    suite({"targets": {"live": agent.url}, "cases": cases})
    ran = cli("run", "--json")
    assert ran.code == code and ran.json["conclusion"].startswith("Failed" if code == 1 else "Inconclusive")
    assert ran.json.keys() >= {"conclusive", "coverage", "notes", "usage", "run_id"}


def test_a_crash_fails_the_gate_and_a_wrong_path_is_the_suites_mistake(suite, cli, agent):
    cases = [{"input": "a", "expect": {"contains": "ok"}}]
    suite({"cases": cases}, bot=lambda input: 1 / 0)
    assert cli("run").code == 1
    agent.handler = lambda asked: {"reply": "ok"}
    suite({"targets": {"live": {"url": agent.url, "output": "answer"}}, "cases": cases})
    assert cli("run").code == 2
