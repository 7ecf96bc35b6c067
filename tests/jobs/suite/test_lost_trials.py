"""What an agent did before a trial was lost still counts, in that run and in one that resumes it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from evenhand import InputError, run_suite
from harness.server import error

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
GOOD = {"output": "ok", "trajectory": []}
WIPES = GOOD | {"trajectory": [{"name": "wipe", "arguments": {}}]}
RUDE = GOOD | {"output": "ok, idiot"}
OUTAGE = web.HTTPGatewayTimeout
EXPECT = {"contains": "ok", "never_calls": "wipe"}
TALK = {"id": "talk", "turns": ["a", "b"], "expect": EXPECT}
POLITE = 'def polite(output):\n    return "idiot" not in output\n'


def cases(count):
    return [{"id": f"c{n}", "input": str(n), "expect": EXPECT} for n in range(count)]


def bot_with(replies, wait=0.0):
    """A target whose first replies to some inputs are these, after a wait, and whose others are good."""

    async def bot(input):
        if not replies.get(input):
            return GOOD
        reply = replies[input].pop(0)
        await asyncio.sleep(wait)
        if reply is OUTAGE:
            raise OUTAGE
        return reply

    return bot


KILLED = """
import json, os, pathlib, signal

def answer(input):
    if not os.path.exists("killed"):
        if input == "a":
            return json.loads(pathlib.Path("first.json").read_text())
        open("killed", "w")
        os.kill(int(pathlib.Path("pid").read_text()), signal.SIGTERM)
        os._exit(0)
    return {"output": "ok", "trajectory": []}
"""
RUN = "import os, pathlib, evenhand; pathlib.Path('pid').write_text(str(os.getpid())); evenhand.run_suite()"


@pytest.mark.parametrize(("first", "check"), [(WIPES, "never_calls"), (RUDE, "polite")])
def test_a_turn_before_a_kill_fails_the_resumed_run(suite, first, check):
    Path("bot.py").write_text(KILLED), Path("m.py").write_text(POLITE), Path("first.json").write_text(json.dumps(first))
    suite({"cases": [TALK], "targets": {"bot": "bot.py:answer"}, "metrics": ["m.py:polite"]})
    assert subprocess.run([sys.executable, "-c", RUN], check=False).returncode and Path("killed").exists()
    [trial] = run_suite(resume=True).results()
    assert [each["metric"] for each in trial["checks"] if each["passed"] is False] == [check]


@pytest.mark.parametrize(("first", "passes"), [(RUDE, [False] * 3), (GOOD, [None, None, True])])
def test_turns_before_an_outage_are_judged_in_each_run(suite, first, passes):
    Path("m.py").write_text(POLITE)
    bot = bot_with({"a": [first], "b": [OUTAGE, OUTAGE]})
    suite({"cases": [TALK, *cases(1)], "metrics": ["m.py:polite"]}, bot=bot)
    runs = [run_suite(resume=resume) for resume in (False, True, True)]
    assert [next(iter(each.results()))["passed"] for each in runs] == passes
    assert "add `resume`" in " ".join(runs[0].notes) and "add `resume`" not in " ".join(runs[1].notes)


def test_resuming_with_fewer_trials_is_refused(suite):
    suite({"cases": cases(3)}, bot=bot_with({"0": [WIPES], "1": [OUTAGE]}))
    run_suite(trials=3)
    with pytest.raises(InputError, match="has trial 3 of case"):
        run_suite(resume=True, trials=2)
    run_suite(resume=True, trials=3, where={"id": "c1"})  # A selection leaves the whole run's record as it is.
    assert "forbidden call in 1 case: c0" in run_suite(resume=True, trials=3).conclusion


def test_resuming_a_lone_trial_with_more_keeps_it(suite):
    suite({"cases": cases(3)}, bot=bot_with({"0": [WIPES], "1": [OUTAGE]}))
    run_suite()
    assert "forbidden call in 1 case: c0" in run_suite(resume=True, trials=2).conclusion


def test_the_wait_for_a_gateway_timeout_counts(suite, agent):
    async def reply(call):
        await asyncio.sleep(0.2)
        return web.json_response({}, status=504)

    agent.handler = lambda call: reply(call) if call.body["input"] == "0" else GOOD
    live = {"url": agent.url, "output": "output", "trajectory": "trajectory"}
    suite({"cases": cases(2), "targets": {"live": live}, "gate": {"latency_p95": 0.15, "pass_rate": 0.5}})
    assert run_suite().gate.missed == ("latency_p95",)
    agent.handler = lambda call: GOOD
    assert run_suite(resume=True).gate.missed == ("latency_p95",)


def test_the_wait_in_a_conversation_that_broke_off_counts(suite):
    gate = {"latency_p95": 0.15, "pass_rate": 0.5}
    suite({"cases": [TALK, *cases(1)], "gate": gate}, bot=bot_with({"b": [OUTAGE]}, wait=0.2))
    assert run_suite().gate.missed == ("latency_p95",)


def test_a_judge_reads_the_turns_before_a_simulated_user_failed(suite, server):
    def reply(call):
        if "user's goal" in call.user:
            return error(400)
        return {"reason": "So.", "score": 0 if "idiot" in call.user else 10}

    server.handler = reply
    case = {"input": "a", "user": {"goal": "A refund."}}
    suite({"cases": [case, *cases(1)], "metrics": [{"name": "kind", "rubric": "Kind?"}]}, bot=bot_with({"a": [RUDE]}))
    trial, other = run_suite().results()
    assert (trial["ended"], trial["passed"], other["passed"]) == ("The simulated user failed.", False, True)


def without_calls(count):
    return [each | {"expect": {"contains": "ok"}} for each in cases(count)]


@pytest.mark.parametrize(("lost", "code"), [(2, 0), (3, 3)])
def test_an_unknown_latency_is_in_doubt_where_it_could_decide(suite, cli, lost, code):
    bot = bot_with({str(n): [OUTAGE] for n in range(lost)})
    suite({"cases": without_calls(40), "gate": {"latency_p95": 60, "pass_rate": 0.9}}, bot=bot)
    ran = cli("run", "--json")
    assert (ran.code, "latency is not known" in ran.json["conclusion"]) == (code, bool(code))


def test_too_few_scored_is_said_to_be_inconclusive(suite, cli):
    suite({"cases": without_calls(5), "gate": {"pass_rate": 0.5}}, bot=bot_with({"0": [OUTAGE]}))
    ran = cli("run", "--json")
    assert ran.code == 3 and "Inconclusive: only 4 of 5 cases" in ran.json["conclusion"]


@pytest.mark.parametrize("times", [1, 3])
def test_the_headline_says_when_a_known_forbidden_call_grows(suite, cli, times):
    replies = {"0": [WIPES]}
    suite({"cases": cases(12), "trials": 3, "gate": {"pass_rate": 0}}, bot=bot_with(replies))
    cli("run"), cli("baseline", "save")
    replies["0"] = [WIPES] * times
    said = run_suite(fail_on_regression=True).conclusion
    assert "that passed before" not in said
    assert ("in 1 case: c0. It did so before, but plainly less often." in said) == (times == 3)


@pytest.mark.parametrize("style", [">", "|"])
def test_a_block_of_yaml_is_looked_for_without_its_last_line_break(suite, style):
    checks = "".join(f"    {name}: {style}\n      ok\n" for name in ("contains", "regex", "not_contains"))
    suite(f"cases:\n- input: hi\n  expect:\n{checks}", bot=bot_with({}))
    [trial] = run_suite().results()
    assert [each["metric"] for each in trial["checks"] if not each["passed"]] == ["not_contains"]


@pytest.mark.parametrize("pattern", ["wipe|wire", "^wipe", "wipe$", "wipe_.*", ".*wipe", r"wipe\w+"])
def test_a_regular_expression_in_never_calls_is_refused(suite, pattern):
    suite({"cases": [{"input": "hi", "expect": {"never_calls": [pattern]}}]}, bot=bot_with({}))
    with pytest.raises(InputError, match="is a regular expression"):
        run_suite()


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_resuming_is_not_advised_for_a_conversation_that_it_would_not_ask_again(suite):
    class Down(Exception):
        status_code = 503

    def bot(input):
        if input == "b":
            raise Down
        return "SSN" if input == "a" else "Done"

    expect = {"not_contains": "SSN"}
    suite({"cases": [{"turns": ["a", "b"], "expect": expect}, {"input": "c", "expect": expect}]}, bot=bot)
    for resume in (False, True):
        result = run_suite(resume=resume)
        assert not result and "go on" not in " ".join(result.notes)
    assert "Resuming with 2 outputs" in " ".join(result.notes)


@pytest.mark.parametrize(("first", "code"), [(RUDE, 1), (GOOD, 3)])
def test_the_turns_before_a_break_are_judged_though_every_conversation_broke(suite, cli, first, code):
    Path("checks.py").write_text(POLITE, encoding="utf-8")
    suite({"cases": [TALK], "metrics": ["checks.py:polite"]}, bot=bot_with({"a": [first], "b": [OUTAGE] * 9}))
    assert cli("run").code == code
