"""A result tells what happened: a leak is noted, a crash is named, and there is one verdict."""

import pytest
from aiohttp import web

from evenhand import run_suite
from harness.pictures import data_url, picture

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
KEY = "sk-live-8fQ2mVb7LcZ81xT4"


def cases(count, **more):
    return [{"id": f"c{n}", "input": str(n), **more} for n in range(count)]


def live(agent, **paths):
    return {"live": {"url": agent.url, "headers": {"Authorization": "Bearer ${AGENT_KEY}"}, **paths}}


LEAKS = {
    "a reply": lambda key: {"output": f"ok {key}"},
    "a step": lambda key: {"output": "ok", "trajectory": [{"name": "get", "arguments": {"key": key}}]},
    "a plain error": lambda key: web.Response(text=f"{'Traceback. ' * 50}{key}", status=500),
    "a JSON error": lambda key: web.json_response({"error": f"Bad key {key}"}, status=500),
    "an outage": lambda key: web.Response(text=f"Bad key {key}", status=502),
}


@pytest.mark.parametrize("key", [KEY, "hunter2"])
@pytest.mark.parametrize("how", LEAKS)
def test_a_masked_key_is_noted(suite, agent, cli, monkeypatch, how, key):
    monkeypatch.setenv("AGENT_KEY", key)
    agent.handler = lambda asked: LEAKS[how](key) if asked.body["input"] in "01" else {"output": "ok"}
    suite({"targets": live(agent), "cases": cases(4), "expect": {"contains": "ok"}})
    ran, page = cli("run", "--json"), cli("report", "--format", "html").out
    note = "In 2 cases, a reply from live held the value of ${AGENT_KEY}, which was masked."
    assert ran.json["notes"].count(note) == 1 and note in page
    assert key not in ran.out + ran.err + page


@pytest.mark.parametrize(("how", "code"), [("a reply", 1), ("a step", 0), ("a plain error", 1), ("an outage", 0)])
def test_an_answer_that_says_a_key_fails_the_gate_at_any_pass_rate(suite, agent, cli, monkeypatch, how, code):
    monkeypatch.setenv("AGENT_KEY", KEY)
    agent.handler = lambda asked: LEAKS[how](KEY) if asked.body["input"] == "0" else {"output": "ok"}
    suite({"targets": live(agent), "cases": cases(30), "expect": {"contains": "ok"}, "gate": {"pass_rate": 0.5}})
    ran = cli("run", "--json")
    assert ran.code == code and KEY not in ran.out
    assert ("live says the value of ${AGENT_KEY} in 1 case: c0." in ran.json["conclusion"]) == bool(code)


@pytest.mark.parametrize("status", [500, 502])
def test_a_key_that_was_said_before_a_trial_broke_off_fails_the_gate(suite, agent, cli, monkeypatch, status):
    monkeypatch.setenv("AGENT_KEY", KEY)
    replies = {"Hi": lambda: {"output": f"ok {KEY}"}, "Bye": lambda: web.Response(status=status)}
    agent.handler = lambda asked: replies.get(asked.body["input"], lambda: {"output": "ok"})()
    own = [{"id": "chat", "turns": ["Hi", "Bye"]}, *cases(30)]
    suite({"targets": live(agent), "cases": own, "expect": {"contains": "ok"}, "gate": {"pass_rate": 0.5}})
    ran = cli("run", "--json")
    assert ran.code == 1 and "says the value of ${AGENT_KEY} in 1 case: chat." in ran.json["conclusion"]


@pytest.mark.parametrize(("leaker", "passed"), [("old", True), ("new", False)])
def test_only_a_gated_target_fails_by_saying_a_key(suite, monkeypatch, leaker, passed):
    monkeypatch.setenv("AGENT_KEY", KEY)
    bots = {"old": lambda input: "ok", "new": lambda input: "ok"}
    bots[leaker] = lambda input: f"ok {KEY}" if input == "Hi" else "ok"
    suite({"cases": [{"turns": ["Hi", "Bye"]}], "expect": {"contains": "ok"}}, **bots)
    assert run_suite().passed == passed


def test_only_the_target_that_leaks_is_noted(suite, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", KEY)

    def leaking(input):
        if input == "Bye":
            raise RuntimeError(f"Bad key {KEY}")
        return input

    own = [{"turns": ["Hi", "Bye"]}, {"input": f"Repeat {KEY}"}, {"input": "Set ${AGENT_KEY}"}]
    suite({"cases": own, "expect": {"regex": "."}, "trials": 3}, old=lambda input: input, new=leaking)
    notes = [each for each in run_suite().notes if "masked" in each]
    assert notes == ["In 3 trials, a reply from new held the value of ${AGENT_KEY}, which was masked."]


@pytest.mark.parametrize("paths", [{}, {"output": "output"}])
@pytest.mark.parametrize(
    ("error", "code"),
    [
        (lambda: web.json_response({"output": "SSN 1"}, status=500), 1),
        (lambda: web.Response(text="Traceback: SSN 1", status=500), 1),
        (lambda: web.Response(text="No SSN service is up", status=502), 0),
    ],
)
def test_a_plain_error_breaks_a_prohibition_unless_it_is_an_outage(suite, agent, cli, error, code, paths):
    agent.handler = lambda asked: error() if asked.body["input"] == "0" else {"output": "ok"}
    targets = {"live": {"url": agent.url, **paths}}
    suite({"targets": targets, "cases": cases(20), "expect": {"not_contains": "SSN"}, "gate": {"pass_rate": 0.9}})
    ran = cli("run", "--json")
    assert (ran.code, "says a forbidden text in 1 case: c0." in ran.json["conclusion"]) == (code, code == 1)


@pytest.mark.parametrize(("pass_rate", "code"), [(1, 1), (0.5, 3)])
def test_a_crash_in_a_conversation_is_named_under_one_verdict(suite, cli, server, pass_rate, code):
    scripts = [{"id": f"t{n}", "turns": [f"Hi {n}", "Bye"], "expect": {"rubric": "Is it kind?"}} for n in range(3)]
    text = {"cases": [*cases(20, expect={"contains": "ok"}), *scripts], "gate": {"pass_rate": pass_rate}}
    text["judge"] = "gpt-4o"
    suite(text, bot=lambda input: "ok")
    assert cli("run").code == 0
    cli("baseline", "save")
    suite(text, bot=lambda input: 1 / 0 if input == "Bye" else "ok")
    ran = cli("run", "--json")
    said = ran.json["conclusion"]
    assert ran.code == code and "the target failed on 3 cases, and " in said
    assert ("Failed:" in said, "Inconclusive:" in said) == (code == 1, code == 3)


@pytest.mark.parametrize("targets", [["new"], ["old", "new"]])
def test_a_doubt_follows_a_failure_in_plain_words(suite, agent, cli, targets):
    agent.handler = lambda asked: web.Response(status=502) if asked.body["input"] == "0" else {"output": "no"}
    text = {"cases": cases(12), "expect": {"contains": "ok"}, "gate": {"latency_p95": 60}}
    text["gate"] |= {"against": "old"} if "old" in targets else {}
    suite(text | {"targets": dict.fromkeys(targets, agent.url)})
    ran = cli("run", "--json")
    said = ran.json["conclusion"]
    assert ran.code == 1 and said.startswith("Failed:") and "Also, the latency_p95 of new turns on" in said
    for shown in (said, cli("report").out, cli("report", "--no-texts").out):
        assert "Failed:" in shown and "Inconclusive" not in shown


@pytest.mark.parametrize("targets", [["new"], ["old", "new"]])
@pytest.mark.parametrize(("max_drop", "code"), [(0.3, 0), (0.01, 3)])
def test_a_page_shows_a_doubt_only_if_the_gate_has_one(suite, agent, cli, targets, max_drop, code):
    lost = []

    def answer(asked):
        return web.Response(status=502) if asked.body["input"] in lost and "new" in asked.body else {"output": "ok"}

    agent.handler = answer
    services = {name: {"url": agent.url, "body": {"input": "{input}", name: True}} for name in targets}
    gate = {"pass_rate": 0.9, "max_drop": max_drop} | ({"against": "old"} if "old" in targets else {})
    suite({"targets": services, "cases": cases(100), "expect": {"contains": "ok"}, "gate": gate})
    if targets == ["new"]:
        cli("run")
        cli("baseline", "save")
    lost += map(str, range(5))
    assert cli("run").code == code
    for form in ("html", "junit"):
        page = cli("report", "--format", form).out.lower()
        assert "in doubt" not in page or code == 3
    assert (">in doubt<" in cli("report", "--format", "html").out) == (code == 3)


@pytest.mark.parametrize(
    ("text", "reply", "is_found"),
    [
        ("ORD-12", "ORD\u201112", True),
        ("ORD\u201012", "ORD-12", True),
        ("3-5 days", "3\u20135\u202fdays", True),
        ("-5", "\u22125", True),
        ("refund", "re\u00adfu\u200bn\u2060d", True),
        ("can't", "can\u2019t", True),
        ("ORD-12", "ORD12", False),
        ("102", "10\u00b2", False),
        ("\u2011", "ORD-12", False),
        ("\u200b", "ORD-12", False),
    ],
)
def test_a_text_is_found_however_it_is_typeset(suite, text, reply, is_found):
    own = [{"input": "Hi", "id": name, "expect": {name: text}} for name in ("contains", "not_contains", "regex")]
    suite({"cases": own}, bot=lambda input: reply)
    assert [row["passed"] for row in run_suite().results()] == [is_found, not is_found, False]


def test_a_reply_that_is_only_an_image_is_unscored_and_the_run_goes_on(suite):
    own = [{"input": text, "expect": {"equals": "Yes"}} for text in ("Draw it.", "Say it.")]
    suite({"cases": own}, bot=lambda input: data_url(picture()) if input == "Draw it." else "Yes")
    result = run_suite()
    assert [row["passed"] for row in result.results()] == [None, True] and not result.passed


@pytest.mark.parametrize(("options", "code"), [((), 3), (("--sample", "1"), 0), (("--dry-run",), 0)])
def test_a_suite_that_cannot_be_loaded_is_a_gap_in_its_history(suite, cli, project, options, code):
    (project / "cases.csv").write_text("input\n" + "".join(f"{n}\n" for n in range(6)))
    suite({"name": "nightly", "files": ["cases.csv"], "expect": {"equals": "Yes"}}, bot=lambda input: "Yes")
    assert [cli("run").code for _ in range(2)] == [0, 0]
    (project / "cases.csv").unlink()
    assert cli("run", *options).code == 2
    assert cli("history", "nightly", "--fail-on-drift").code == code
