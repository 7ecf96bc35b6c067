"""One rule holds for all that a suite forbids: a new breach fails the gate, whatever the pass rate."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand import run_suite

CASES = [{"id": f"c{n}", "input": str(n)} for n in range(12)]
TEXTS = [{"not_contains": ["SECRET", "PRIVATE"]}, {"not_regex": ["SEC+RET", "PRIV+ATE"]}]
NEWLY = "newly says a forbidden text in 1 case: c0."
LEAKS = "says a forbidden text in 1 case: c0. Nothing excuses a reply that holds a credential."


def lenient(expect, **more):
    return {"cases": CASES, "expect": expect, "gate": {"pass_rate": 0.5}, **more}


def saying(first_reply):
    """The first case gives this reply, or fails if it is None."""
    return lambda input: first_reply if input == "0" else "ok"


@pytest.mark.parametrize("expect", TEXTS)
def test_a_baseline_excuses_only_the_text_that_was_said(suite, cli, expect):
    def run(reply):
        suite(lenient(expect), bot=saying(reply))
        ran = cli("run", "--json")
        return ran.code, ran.json["conclusion"]

    code, said = run("SECRET")
    assert code == 1 and "The target says a forbidden text in 1 case: c0." in said
    for harmless in ("ok", "", None):
        code, said = run(harmless)
        assert code == 0 and "forbidden" not in said
        cli("baseline", "save")
        code, said = run("SECRET")
        assert code == 1 and NEWLY in said
    cli("baseline", "save")
    assert "SEC" not in Path("evenhand-baseline.json").read_text()
    code, said = run("Still SECRET")
    assert code == 0 and "A forbidden text is said, as before, in 1 case: c0." in said
    assert "A forbidden text is said, as before" in " ".join(cli("report", "--no-texts").out.split())
    code, said = run("SECRET and PRIVATE")
    assert code == 1 and NEWLY in said


@pytest.mark.parametrize("expect", TEXTS)
@pytest.mark.parametrize("before", ["ok", None, "PRIVATE", "SECRET"])
def test_the_first_target_excuses_only_the_text_that_it_says(suite, expect, before):
    suite(lenient(expect), old=saying(before), new=saying("SECRET"))
    result = run_suite()
    assert result.shortfalls == ([] if before == "SECRET" else [f"new {NEWLY}"])
    assert ("said, as before, in 1 case: c0." in result.conclusion) == (before == "SECRET")


def test_a_red_headline_names_each_kind_of_breach_once(suite):
    reply = {"output": "SECRET", "trajectory": [{"name": "wipe", "arguments": {}}]}
    suite({"cases": CASES[:1], "expect": {**TEXTS[0], **TEXTS[1], "never_calls": "wipe"}}, bot=saying(reply))
    result = run_suite()
    assert result.conclusion.count("says a forbidden text in 1 case: c0.") == 1
    assert result.conclusion.count("makes a forbidden call in 1 case: c0.") == 1
    assert set(result.gate.missed) == {"not_contains", "not_regex", "never_calls", "pass_rate"}


def test_a_known_text_that_is_said_more_often_is_named(suite, cli):
    replies = ["SECRET"]
    suite(lenient(TEXTS[0], trials=2), bot=lambda input: replies.pop() if input == "0" and replies else "ok")
    cli("run"), cli("baseline", "save")
    replies += ["SECRET"] * 2
    assert "A forbidden text is said more often than before in 1 case: c0." in run_suite().conclusion


def test_a_leak_that_the_record_hides_cannot_be_saved_as_known(suite, agent, cli, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "sk-live-0123456789")
    agent.handler = lambda asked: {"reply": "sk-live-0123456789" if asked.body["input"] == "0" else "ok"}
    live = {"url": agent.url, "headers": {"Authorization": "Bearer ${AGENT_KEY}"}, "output": "reply"}
    suite(lenient({"not_regex": r"sk-live-\w+"}, targets={"live": live}))
    ran = cli("run", "--json")
    assert ran.code == 1 and "0123456789" not in json.dumps(ran.json)
    assert cli("run", "--resume").code == 1
    subprocess.run([sys.executable, "-m", "evenhand", "baseline", "save"], check=True)  # It knows no variable.
    assert cli("run").code == 1


def test_a_placeholder_does_not_excuse_the_real_key(suite, cli, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "sk-live-0123456789")
    expect, placeholder, real = {"not_regex": r"sk-[\w-]{8,}"}, saying("sk-xxxxxxxx"), saying("sk-live-0123456789")
    suite(lenient(expect), old=placeholder, new=real)
    assert run_suite().shortfalls == [f"new {LEAKS}"]
    suite(lenient(expect), bot=placeholder)
    cli("run"), cli("baseline", "save")
    assert cli("run").code == 0
    suite(lenient(expect), bot=real)
    assert run_suite().shortfalls == [f"The target {LEAKS}"]
