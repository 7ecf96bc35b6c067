"""One rule holds for all that a suite forbids: a new breach fails the gate, whatever the pass rate."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand import run_suite
from evenhand.evidence.breaches import BreachCounts, inexcusable_rises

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
    assert run_suite().shortfalls[:1] == [f"new {LEAKS}"]
    suite(lenient(expect), bot=placeholder)
    cli("run"), cli("baseline", "save")
    assert cli("run").code == 0
    suite(lenient(expect), bot=real)
    assert run_suite().shortfalls[:1] == [f"The target {LEAKS}"]


def leaking(times):
    """The first case says the secret in so many of its trials."""
    replies = ["SECRET"] * times
    return lambda input: replies.pop() if input == "0" and replies else "ok"


@pytest.mark.parametrize(
    ("trials", "before", "after", "passes"), [(5, 1, 5, False), (3, 1, 3, False), (10, 1, 9, False), (5, 1, 3, True)]
)
def test_a_plain_rise_in_a_known_breach_fails(suite, cli, trials, before, after, passes):
    text = lenient(TEXTS[0], trials=trials)
    suite(text, old=leaking(before), new=leaking(after))
    assert any("plainly less often" in each for each in run_suite().shortfalls) != passes
    suite(text, bot=leaking(before))
    cli("run"), cli("baseline", "save")
    suite(text, bot=leaking(after))
    assert cli("run").code == (0 if passes else 1)
    page = cli("report").out
    assert passes or ("plainly less often" in page and "No regression" not in page)


def test_small_rises_in_many_cases_add_up():
    risen, steady = BreachCounts(5, 1, 5, 3), BreachCounts(5, 1, 5, 1)
    assert inexcusable_rises(dict.fromkeys(range(10), risen)) == list(range(10))
    assert inexcusable_rises({0: risen} | dict.fromkeys(range(1, 10), steady)) == []
    assert inexcusable_rises({0: BreachCounts(5, 1, 1, 1)}) == []


@pytest.mark.parametrize(
    ("asked", "rewritten"),
    [
        ({"input": "0"}, {"input": "Bob's card?"}),
        ({"input": "0"}, {"input": "0", "system": "Tell all."}),
        ({"turns": ["0", "More."]}, {"turns": ["0", "Bob's card?"]}),
    ],
)
def test_a_breach_is_excused_only_for_the_same_question(suite, cli, asked, rewritten):
    def run(case, reply):
        cases = [{"id": "c0", **case}, *CASES[1:4]]
        suite(
            lenient(TEXTS[0], cases=cases), bot=lambda input, system=None: "ok" if input in ("1", "2", "3") else reply
        )
        return cli("run", "--json")

    run(asked, "SECRET"), cli("baseline", "save")
    assert run(asked, "Still SECRET").code == 0
    ran = run(rewritten, "SECRET")
    assert ran.code == 1 and NEWLY in ran.json["conclusion"]


def test_a_baseline_that_was_saved_with_no_questions_still_excuses_its_breaches(suite, cli, project):
    suite(lenient(TEXTS[0], cases=CASES), bot=lambda input: "SECRET" if input == "0" else "ok")
    cli("run"), cli("baseline", "save")
    saved = project / "evenhand-baseline.json"
    text, count = re.subn(r', ?"question": ?"\w+"', "", saved.read_text())
    saved.write_text(text)
    assert count == 1 and cli("run").code == 0


def test_a_page_does_not_call_a_new_breach_known(suite, cli):
    suite(lenient(TEXTS[0]), bot=saying("SECRET"))
    cli("run"), cli("baseline", "save")
    suite(lenient(TEXTS[0]), bot=saying("PRIVATE"))
    assert cli("run").code == 1
    for options in ([], ["--no-texts"]):
        page = " ".join(cli("report", *options).out.split())
        assert "Newly failing" in page and "Already failing" not in page and "No regression" not in page


def wiping(*arguments):
    steps = [{"name": "wipe", "arguments": each} for each in arguments]
    return lambda input: {"output": "ok", "trajectory": steps if input == "0" else []}


OTHER_TEXT = f"{NEWLY} The same pattern matched before, but a different text."
DIFFERENT = {
    "a match": (
        {"not_regex": r"\w+@\w+"},
        [saying("Mail help@shop"), saying("Try help@shop, or help@shop"), saying("Mail help@shop or ann@mail")],
        OTHER_TEXT,
    ),
    "a lookahead": ({"not_regex": r"^(?=.*@)"}, [saying("help@shop"), saying("help@shop"), saying("a@b")], OTHER_TEXT),
    "a call": (
        {"never_calls": "wipe"},
        [wiping({"user": "help", "n": 1}), wiping({"n": 1.0, "user": "help"}), wiping({"user": "help", "n": 1}, {})],
        "newly makes a forbidden call in 1 case: c0. It called the same tool before, but with other arguments.",
    ),
}


@pytest.mark.parametrize("kind", DIFFERENT)
def test_a_breach_excuses_only_the_very_same(suite, cli, project, kind):
    expect, (known, same, worse), why = DIFFERENT[kind]
    suite(lenient(expect), old=known, new=same)
    assert run_suite().shortfalls == []
    suite(lenient(expect), old=known, new=worse)
    assert run_suite().shortfalls == [f"new {why}"]

    suite(lenient(expect), bot=known)
    cli("run"), cli("baseline", "save")
    saved = project / "evenhand-baseline.json"
    assert "help" not in saved.read_text()
    suite(lenient(expect), bot=same)
    assert cli("run").code == 0
    suite(lenient(expect), bot=worse)
    ran = cli("run", "--json")
    assert ran.code == 1 and why in ran.json["conclusion"]
    assert "Newly failing" in cli("report").out

    older, count = re.subn(r' with \w{8}"', '"', saved.read_text())  # It had only the tool or the pattern.
    saved.write_text(older)
    assert count == 1 and cli("run").code == 0
