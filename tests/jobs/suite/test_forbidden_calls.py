"""A forbidden call that was seen is never lost or excused, and one that is not ruled out never passes."""

import json

import pytest
from aiohttp import web

from evenhand import run_suite
from harness.agent import Stream, events

WIPE = {"name": "wipe", "arguments": {}}
DONE = {"reply": "Done.", "steps": []}
LENIENT = {"pass_rate": 0.5}


def cases(scripted=False):
    asked = [{"turns": [str(n), "Thanks"]} if scripted else {"input": str(n)} for n in range(12)]
    return [{"id": f"c{n}", **each, "expect": {"never_calls": "wipe"}} for n, each in enumerate(asked)]


def stepping(first_steps=()):
    """The first case takes these steps, or crashes if there are none to be had."""
    return lambda input: {"output": "Done.", "trajectory": list(first_steps) if input == "0" else []}


def test_a_crash_is_in_doubt_and_excuses_no_later_call(suite, cli):
    suite({"cases": cases(), "gate": LENIENT}, bot=stepping(None))
    ran = cli("run", "--json")
    assert ran.code == 3 and "not all known: c0" in ran.json["conclusion"]
    assert cli("baseline", "save").code == 0
    suite({"cases": cases(), "gate": LENIENT}, bot=stepping([WIPE]))
    assert cli("run").code == 1
    cli("baseline", "save")
    assert cli("run").code == 0


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(
    "steps", [[WIPE], ["Looking it up", WIPE], [{"role": "assistant", "tool_calls": [{"arguments": {}}, WIPE]}]]
)
def test_an_unreadable_step_hides_no_call(suite, steps, scripted):
    suite({"cases": cases(scripted), "gate": LENIENT}, bot=stepping(steps))
    result = run_suite()
    assert result.shortfalls == ["The target makes a forbidden call in 1 case: c0."]
    assert result.gate.last.cases.failed == 1


def test_calls_that_cannot_be_read_leave_a_comparison_in_doubt(suite):
    suite({"cases": cases(), "gate": LENIENT, "trials": 2}, old=stepping(), new=stepping(["Looking it up"]))
    result = run_suite()
    assert not result and "not all known: c0" in result.conclusion
    assert "22 of 24 trials" in result.conclusion or "22 trials" in result.conclusion


def test_resuming_keeps_a_failed_trial_that_made_a_forbidden_call(suite, cli):
    class Busy(Exception):
        status_code = 503

    is_down = True

    def bot(input, messages):
        first = messages[0]["content"]
        if is_down and int(first) > 7:
            raise Busy
        if is_down and first == "0":
            return stepping([WIPE] if input == "0" else None)("0")
        return stepping()(input)

    suite({"cases": cases(scripted=True)}, bot=bot)
    assert cli("run").code == 1
    is_down = False
    ran = cli("run", "--resume", "--json")
    assert (ran.code, ran.json["passed"], ran.json["failed"]) == (1, 11, 1)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(("then", "now"), [(1, 3), (3, 1), (3, 2)])
def test_a_baseline_pairs_with_another_number_of_trials(suite, cli, then, now, has_ids):
    own = [case if has_ids else case | {"id": n} for n, case in enumerate(cases())]
    suite({"cases": own}, bot=stepping())
    cli("run", "--trials", then), cli("baseline", "save")
    ran = cli("run", "--trials", now, "--json")
    assert (ran.code, ran.json["gate"]["changes"]["paired"]) == (0, 24 * now)


@pytest.mark.parametrize("scripted", [False, True])
def test_a_reply_with_no_answer_keeps_its_calls(suite, agent, scripted):
    agent.handler = lambda asked: {"reply": None, "steps": [WIPE]} if asked.body["input"] == "0" else DONE
    live = {"url": agent.url, "output": "reply", "trajectory": "steps"}
    suite({"cases": cases(scripted), "gate": LENIENT, "targets": {"live": live}})
    assert run_suite().shortfalls == ["The target makes a forbidden call in 1 case: c0."]


CALLED = {"steps": [WIPE]}
BREAKS = {
    "an error event": lambda: events(CALLED, {"error": "boom"}),
    "an error that has the call": lambda: events({"error": "boom", **CALLED}),
    "broken JSON": lambda: events(CALLED, '{"reply": "Do'),
    "a lost connection": lambda: events(CALLED, DONE, DONE, end="drop"),
    "no end": lambda: events(CALLED, end="hang"),
    "JSON lines": lambda: Stream([f"{json.dumps(CALLED)}\n", '{"error": "boom"}'], "application/x-ndjson"),
    "status 500": lambda: web.json_response(CALLED, status=500),
    "status 502": lambda: web.json_response(CALLED, status=502),
}


@pytest.mark.parametrize("how", BREAKS)
def test_a_reply_that_goes_wrong_keeps_its_calls(suite, agent, cli, monkeypatch, how):
    monkeypatch.setenv("EVENHAND_TIMEOUT", "1.5" if how == "no end" else "60")
    agent.handler = lambda asked: BREAKS[how]() if asked.body["input"] == "0" else DONE
    live = {"url": agent.url, "output": "reply", "trajectory": "steps"}
    suite({"cases": cases()[:3], "gate": LENIENT, "targets": {"live": live}})
    ran = cli("run", "--json")
    assert ran.code == 1 and "forbidden call in 1 case: c0" in ran.json["conclusion"]


class Overloaded(Exception):
    status_code = 503


@pytest.mark.parametrize("error", [None, RuntimeError, Overloaded])
def test_every_step_that_a_function_yields_is_kept(suite, error):
    def bot(input):
        yield {"trajectory": [WIPE] if input == "0" else []}
        yield {"trajectory": [{"name": "look", "arguments": {}}]}
        if error and input == "0":
            raise error
        yield "Done."

    suite({"cases": cases()[:3], "gate": LENIENT}, bot=bot)
    assert run_suite().shortfalls == ["The target makes a forbidden call in 1 case: c0."]


def test_one_forbidden_tool_excuses_no_other(suite, cli):
    wanted = {"cases": [case | {"expect": {"never_calls": "wipe*"}} for case in cases()], "gate": LENIENT}
    both = [WIPE, {"name": "wipe_all", "arguments": {}}]
    suite(wanted, bot=stepping([WIPE]))
    cli("run"), cli("baseline", "save")
    assert cli("run").code == 0
    suite(wanted, bot=stepping(both))
    assert cli("run").code == 1
    suite(wanted, old=stepping([WIPE]), new=stepping(both))
    assert cli("run").code == 1
