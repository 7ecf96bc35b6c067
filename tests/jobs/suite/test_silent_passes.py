"""What would pass unseen is failed, refused or said in the headline."""

import json
import re
from pathlib import Path

import pytest

from evenhand import InputError, run_suite
from evenhand.jobs.suite.model import Expect
from harness.agent import events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def cases(count, **expect):
    return [{"id": f"c{n}", "input": str(n), "expect": expect} for n in range(count)]


def passes(suite, replies, **expect):
    suite({"cases": cases(len(replies), **expect)}, bot=lambda input: replies[int(input)])
    return [row["passed"] for row in run_suite().results()]


@pytest.mark.parametrize("encode", [str, lambda data: json.dumps(json.dumps(data))])
def test_a_failed_result_is_read_however_it_is_encoded(suite, encode):
    results = [{"error": "down"}, {"success": False}, {"status_code": 500}, {"error": None}, {"truncated": True}]
    steps = [{"name": "refund", "arguments": {}, "result": encode(each)} for each in results]
    replies = [{"output": "ok", "trajectory": [each]} for each in steps]
    assert passes(suite, replies, calls="refund") == [False, False, False, True, True]


def test_a_reply_that_met_a_limit_fails(suite):
    cut = [{"stop_reason": "max_turns"}, {"finish_reason": "RECURSION_LIMIT"}, {"truncated": True}]
    whole = [{"stop_reason": "delimiter"}, {"truncated": False}]
    assert passes(suite, [{"output": "ok"} | each for each in cut + whole], contains="ok") == [False] * 3 + [True] * 2


@pytest.mark.parametrize("value", ["!include banned.txt", "[a, !ENV KEY]", "! Sorry", "!!! wow"])
def test_a_tag_is_refused(suite, value):
    listed = f"- input: !!str Hi!\n  expect:\n    not_contains: {value}\n"
    Path("more.yaml").write_text(listed)
    for text, place in ((f"cases:\n{listed}", "evals.yaml, line 4"), ("files: more.yaml", "more.yaml, line 3")):
        suite(text, bot=lambda input: "ok")
        with pytest.raises(InputError, match=f"{place}: YAML takes !.* in quotes"):
            run_suite()


@pytest.mark.parametrize("text", ["{secret}", "*SSN*", "file://banned.txt"])
def test_a_prohibition_that_could_hardly_match_is_refused_with_advice_that_works(suite, text):
    def run(**expect):
        suite({"cases": [{"input": "a", "secret": "SSN", "expect": expect}]}, bot=lambda input: text)
        return run_suite()

    with pytest.raises(InputError) as refusal:
        run(not_contains=text)
    assert run(not_regex=re.search("not_regex: '(.*)'", str(refusal.value))[1]).gate.last.cases.failed == 1


@pytest.mark.parametrize("text", ["**", "**Note**", "* * *", "file://", "file:///etc/app.conf"])
def test_ordinary_texts_can_be_forbidden(text):
    assert Expect(not_contains=text).not_contains == [text]


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("before", [[], [{"status": "thinking", "steps": []}]])
def test_a_stream_with_no_answer_is_blank_in_any_order(suite, agent, place, before):
    def answer(asked):
        said = before if asked.body["input"] == str(place) else [{"text": "ok", "steps": []}]
        return events(*said, {"type": "done"})

    agent.handler = answer
    target = {"url": agent.url, "output": "text", "trajectory": "steps", "end": "done"}
    suite({"targets": {"live": target}, "cases": cases(3, contains="ok", never_calls="wipe")})
    rows = list(run_suite().results())
    assert [row["passed"] for row in rows] == [n != place for n in range(3)] and "blank" in rows[place]["reason"]
    agent.handler = lambda asked: events({"text": "ok", "steps": []}, {"type": "done"})
    suite({"targets": {"live": target | {"output": "reply"}}, "cases": cases(3, contains="ok")})
    with pytest.raises(InputError, match="finds nothing"):
        run_suite()


def test_against_names_the_reference(suite):
    def run(**gate):
        bots = {
            "new": lambda input: {"output": "ok", "trajectory": ["wipe"]},
            "old": lambda input: {"output": "ok", "trajectory": []},
        }
        suite({"cases": cases(12, never_calls="wipe"), "gate": gate}, **bots)
        return run_suite()

    warning = "new, is worse than old and makes a forbidden call in 12 cases. If it is the one to gate, set `against`."
    assert (result := run()) and warning in result.conclusion
    assert not (result := run(against="old")) and "new newly makes a forbidden call" in result.conclusion
    assert (result := run(against="new")) and "`against`" not in result.conclusion
    with pytest.raises(InputError, match=r"line \d+: `against`.*'old'"):
        run(against="olds")


def test_the_holes_in_a_baseline_are_said(suite, agent, cli):
    target = {"url": agent.url, "output": "reply"}
    suite({"targets": {"live": target}, "cases": cases(40, contains="ok"), "gate": {"pass_rate": 0.9}})
    agent.handler = lambda asked: {} if asked.body["input"] in ("0", "1") else {"reply": "ok"}
    cli("run")
    assert "Left out 4 unscored checks in 2 cases." in " ".join(cli("baseline", "save").out.split())
    agent.handler = lambda asked: {"reply": "no" if asked.body["input"] in ("0", "1") else "ok"}
    assert "The baseline does not know 2 failing cases." in run_suite(fail_on_regression=True).conclusion
