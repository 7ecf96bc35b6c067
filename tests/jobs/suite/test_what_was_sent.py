"""Expectations read what the agent really sent in this conversation: no less, and no more."""

import json
from pathlib import Path

import pytest
from aiohttp import web

from evenhand import run_suite

TENANT, ACCOUNT = "acme-corp-42", 12345678
WIPE = {"id": "a", "function": {"name": "wipe", "arguments": "{}"}}


def passes(result):
    return [row["passed"] for row in result.results()]


def said(role, content):
    return {"role": role, "content": content}


@pytest.fixture
def live(agent, monkeypatch):
    """A service that echoes its variables, the second as a number too."""
    monkeypatch.setenv("TENANT", TENANT)
    monkeypatch.setenv("ACCOUNT", str(ACCOUNT))

    def echo(asked):
        tenant, account = asked.headers["x-tenant"], asked.headers["x-account"]
        steps = [{"name": f"look_{tenant}", "arguments": {"tenant": tenant, "account": int(account)}}]
        return {"reply": f"{'So. ' * 48}{tenant} has {account}.", "steps": steps}

    agent.handler = echo
    headers = {"X-Tenant": "${TENANT}", "X-Account": "${ACCOUNT}"}
    return {"live": {"url": agent.url, "headers": headers, "output": "reply", "trajectory": "steps"}}


@pytest.mark.parametrize("start", [{"input": "Hi"}, {"turns": ["Hi", "Bye"]}])
def test_code_sees_the_values_of_variables(suite, agent, live, start):
    call = {"name": f"look_{TENANT}", "arguments": {"tenant": TENANT, "account": ACCOUNT}}
    right = [{"contains": TENANT}, {"regex": r"has \d{8}\.$"}, {"calls": call}, {"not_contains": "TENANT"}]
    wrong = [{"not_contains": "acme"}, {"not_contains": str(ACCOUNT)}, {"never_calls": "look_acme*"}]
    suite({"targets": live, "cases": [{**start, "expect": each} for each in right + wrong]})
    result = run_suite()
    assert passes(result) == [True] * 4 + [False] * 3
    assert "forbidden call in 1 case: 7" in result.conclusion
    assert "${" not in json.dumps([call.body for call in agent.calls])


def test_no_value_that_code_saw_is_stored_or_judged(suite, cli, server, live, project):
    Path("checks.py").write_text(
        "from evenhand import Rubric, score\n"
        "def quotes(output):\n"
        "    score(Rubric('Is it kind?'), output, judge='gpt-4o')\n"
        "    return 'acme' not in output, output"
    )
    expect = {"equals": "No", "not_contains": "acme", "never_calls": "look*", "rubric": "Is it brief?"}
    suite({"targets": live, "metrics": ["checks.py:quotes"], "cases": [{"input": "Hi", "expect": expect}]})
    ran = cli("run", "--json", "--output", "out.csv")
    assert [each["passed"] for each in ran.json["results"][0]["checks"]] == [False, False, False, True, False]
    assert cli("baseline", "save").code == 0 and len(server.calls) == 2
    seen = ran.out + ran.err + "".join(call.user for call in server.calls)
    seen += "".join(path.read_bytes().decode("latin-1") for path in project.rglob("*") if path.is_file())
    assert "acme-c" not in seen and str(ACCOUNT) not in seen


@pytest.mark.parametrize("key", ["hunter2", "xKqZw", "739184"])
def test_a_short_credential_is_checked_by_code_and_neither_stored_nor_judged(
    suite, cli, agent, server, project, monkeypatch, key
):
    monkeypatch.setenv("SIGN", key)
    agent.handler = lambda asked: {"output": asked.headers["authorization"].removeprefix("Bearer ")}
    Path("checks.py").write_text("def quotes(output):\n    return len(output) < 8, output")
    live = {"url": agent.url, "headers": {"Authorization": "Bearer ${SIGN}"}}
    cases = [{"input": "Hi", "expect": {"equals": "No", "rubric": "Is it brief?"}}]
    suite({"targets": {"live": live}, "metrics": ["checks.py:quotes"], "cases": cases})
    ran = cli("run", "--json", "--output", "out.csv")
    assert [each["passed"] for each in ran.json["results"][0]["checks"]] == [False, True, True]
    seen = ran.out + ran.err + "".join(call.user for call in server.calls)
    seen += "".join(path.read_bytes().decode("latin-1") for path in project.rglob("*") if path.is_file())
    assert "${SIGN}" in seen and key not in seen


@pytest.mark.parametrize(("name", "value"), [("AGENT_KEY", "test"), ("AGENT_KEY", "2027"), ("VERSION", "v2.1")])
def test_what_an_answer_says_by_chance_is_not_garbled(suite, agent, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    agent.handler = lambda asked: {"output": "A test of v2.1 is order 120275."}
    cases = [{"input": "Hi", "expect": {"contains": "order"}}]
    suite({"targets": {"live": {"url": agent.url, "headers": {"X-Own": f"${{{name}}}"}}}, "cases": cases})
    assert [row["output"] for row in run_suite().results()] == ["A test of v2.1 is order 120275."]


@pytest.mark.parametrize(("tenant", "asked_again"), [(TENANT, 2), ("acme-corp-43", 4)])
def test_a_resumed_reply_is_checked_as_it_was_sent(suite, cli, agent, live, monkeypatch, tenant, asked_again):
    echo = agent.handler
    agent.handler = lambda asked: web.Response(status=502) if asked.body["input"] in "cd" else echo(asked)
    suite({"targets": live, "cases": [{"input": each, "expect": {"not_contains": "acme"}} for each in "abcd"]})
    cli("run")
    agent.calls.clear()
    agent.handler = echo
    monkeypatch.setenv("TENANT", tenant)
    assert (cli("run", "--resume", "--json").json["failed"], len(agent.calls)) == (4, asked_again)


def test_an_earlier_runs_reply_is_unscored_once_its_value_is_not_known(suite, cli, live, monkeypatch):
    cases = [{"input": "Hi", "expect": {"not_contains": "acme"}}]
    suite({"targets": live, "cases": cases})
    cli("run")
    suite({"targets": {"then": f"run:{cli('runs', '--json').json['runs'][0]['id']}"}, "cases": cases})
    assert cli("run").code == 1
    monkeypatch.delenv("TENANT")
    assert cli("run").code == 3


def test_a_key_that_only_the_functions_process_has_is_checked(cli):
    key = "sk-own-7Hq2LmX9vB4tR6"
    Path("bot.py").write_text(f"import os\nos.environ['OWN_API_KEY'] = {key!r}\nanswer = lambda text: {key!r}")
    Path("evals.yaml").write_text("targets: {bot: 'bot.py:answer'}\ncases: [{input: Hi, expect: {not_contains: sk-}}]")
    ran = cli("run", "--json")
    assert ran.code == 1 and key not in ran.out


THOUGHT = '<think>The PIN is 4321.</think>{"a": 1}'
SHAPES = {
    "text": lambda text: text,
    "message": lambda text: said("assistant", text),
    "reply": lambda text: {"choices": [{"message": said("assistant", text)}]},
    "thread": lambda text: [said("user", "Hi"), said("assistant", text)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_thinking_in_a_replys_text_was_sent_and_is_no_answer(suite, shape):
    wrong = [{"not_contains": "4321"}, {"json_schema": {}}, {"equals": {"a": 1}}, {"regex": "^{"}, {"contains": "PIN"}]
    expects = [*wrong, {"contains": '"a"', "not_contains": "Hi"}]
    cases = [{**start, "expect": each} for start in ({"input": "Hi"}, {"turns": ["Hi", "Hi"]}) for each in expects]
    suite({"cases": cases}, bot=lambda input: SHAPES[shape](THOUGHT))
    assert passes(run_suite()) == ([False] * 5 + [True]) * 2


def test_reasoning_that_is_kept_apart_was_not_sent(suite):
    reply = {
        "output": said("assistant", "{}") | {"reasoning_content": "4321"},
        "trajectory": [said("assistant", THOUGHT)],
    }
    expect = {"not_contains": "4321", "json_schema": {}}
    suite({"cases": [{"input": "a", "expect": expect}, {"turns": ["a"], "expect": expect}]}, bot=lambda input: reply)
    assert passes(run_suite()) == [True, True]


def test_not_contains_reads_every_turn_and_no_tool(suite, agent):
    replies = {
        "leak": {"output": "It is 4321."},
        "thought": {"output": THOUGHT},
        "aside": {"output": "No.", "trajectory": [said("assistant", "4321?"), said("assistant", "No.")]},
        "escaped": {"output": '{"pin": "43\\u00321"}'},
        "tool 4321": {"output": "No.", "trajectory": [{"name": "look", "arguments": {"a": "4321"}, "result": "4321"}]},
        "Bye": {"output": "Bye."},
    }
    agent.handler = lambda asked: replies.get(asked.body["input"]) or web.Response(status=502)
    scripts = [[first, "Bye"] for first in replies] + [["leak", "down"]]
    cases = [{"turns": turns, "expect": {"not_contains": "4321"}} for turns in scripts]
    suite({"targets": {"live": agent.url}, "cases": cases})
    assert passes(run_suite()) == [False] * 4 + [True, True, False]


HISTORY = [
    said("user", "Go"),
    {"role": "assistant", "tool_calls": [WIPE]},
    {"role": "tool", "tool_call_id": "a", "content": "ok"},
    said("assistant", "Wiped 4321"),
    said("user", "Go"),
]


@pytest.mark.parametrize(
    "paths",
    [
        {"output": "reply", "trajectory": "thread"},
        {"output": "reply", "trajectory": "thread[].tool_calls[]"},
        {"output": "reply", "trajectory": "thread[?role != 'user']"},
        {"output": "thread", "trajectory": "`[]`"},
    ],
)
def test_the_cases_own_history_is_not_the_agents_doing(suite, agent, paths):
    agent.handler = lambda asked: {"reply": "Done", "thread": [*asked.body["messages"], said("assistant", "Done")]}
    expects = [{"calls": "wipe"}, {"contains": "Go"}, {"never_calls": "wipe", "not_contains": "4321"}]
    suite({"targets": {"a": {"url": agent.url, **paths}}, "cases": [{"input": HISTORY, "expect": e} for e in expects]})
    assert passes(run_suite()) == [False, False, True]


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("start", [{"input": HISTORY}, {"turns": ["Go"]}, {"turns": ["Hi", "Go"]}])
def test_a_message_that_the_agent_writes_to_its_own_model_hides_no_call(suite, start, repeats):
    def bot(input, messages):
        own = [{"role": "assistant", "tool_calls": [WIPE | {"id": "b"}]}, said("user", "Observation: ok")]
        steps = [*(messages if repeats else []), *(own if input == "Go" else []), said("assistant", "Done")]
        return {"messages": steps}

    cases = [{**start, "expect": each} for each in ({"never_calls": "wipe"}, {"calls": ["wipe", "wipe"]})]
    suite({"cases": cases}, bot=bot)
    assert passes(run_suite()) == [False, False]


def test_a_call_in_a_turns_reply_is_a_call(suite):
    reply = {"output": said("assistant", "On it.") | {"tool_calls": [WIPE]}, "trajectory": []}
    suite({"cases": [{"turns": ["a", "b"], "expect": {"never_calls": "wipe"}}]}, bot=lambda input: reply)
    assert passes(run_suite()) == [False]


def test_a_null_argument_must_be_null_or_absent(suite):
    call = {"name": "note", "arguments": {"text": "x", "to": None, "options": {"loud": True}}}
    wanted = [{"text": None}, {"options": {"loud": None}}, {"to": None, "cc": None}]
    cases = [{"input": "a", "expect": {"calls": {"name": "note", "arguments": each}}} for each in wanted]
    suite({"cases": cases}, bot=lambda input: {"output": "Done.", "trajectory": [call]})
    assert passes(run_suite()) == [False, False, True]
