"""A mistake is refused with its file, line and key, before anything runs."""

import json
from pathlib import Path

import pytest

from evenhand import run_suite

HEAD = "targets: {bot: gpt-4o-mini}\ncases:\n  - input: Hi\n"
GOOD = HEAD + "    expect: {contains: Hi}\n"
CASES = "cases:\n  - {input: Hi, expect: {contains: Hi}}\n"
SERVICE = "targets:\n  live:\n    url: http://127.0.0.1:9/chat\n"
MISTAKES = {
    "line 5: Under `cases.expect`: Unknown key 'contain'. Did you mean 'contains'?": HEAD
    + "    expect:\n      contain: a",
    "line 5: Unknown key 'trails'. Did you mean 'trials'?": GOOD + "trails: 3",
    "line 4: Under `targets.live`: Unknown key 'header'": SERVICE + "    header: {a: b}\n" + CASES,
    "line 4: Unknown key 'expects'. Did you mean 'expect'?": HEAD + "    expects: {contains: a}",
    "line 4: 'contains' is an expectation, so it goes inside `expect`": HEAD + "    contains: a",
    "line 4: Unknown key 'never_call'. Did you mean 'never_calls'": HEAD + "    never_call: [a]",
    "line 4: `cases.expect.never_calls`: 'a, b' is not one": HEAD + "    expect: {never_calls: 'a, b'}",
    "line 4: `cases.expect.never_calls`: 'a()' is not one": HEAD + "    expect: {never_calls: [a()]}",
    "line 4: `cases.expect.calls`: 'a b' is not one": HEAD + "    expect: {calls: [a b]}",
    "line 4: `cases.expect.json_schema`: Unknown keyword 'requird'": HEAD
    + "    expect: {json_schema: {properties: {a: {requird: [b]}}}}",
    "line 4: `cases.expect.json_schema`: the format 'mail'": HEAD + "    expect: {json_schema: {format: mail}}",
    "line 3: `expected` is a reference answer": HEAD + "    expected: {contains: a}",
    "line 5: 'metrics' cannot be set for one case. It goes at the top": GOOD + "    metrics: [answer_relevance]",
    "line 5: 'Trials' cannot be set for one case": GOOD + "    Trials: 5",
    "line 5: 'gate' cannot be set for one case": GOOD + "    gate: {latency_p95: 1}",
    "line 5: 'max_drop' cannot be set for one case. It goes under the suite's `gate`": GOOD + "    max_drop: 0.1",
    "line 5: Unknown key 'assert'. Did you mean `expect`?": GOOD + "    assert: [{type: contains, value: a}]",
    "line 5: Unknown key 'should'. Did you mean 'expect'?": GOOD + "    should: {contains: a}",
    "line 5: Unknown key 'forbidden_tools'. Did you mean 'never_calls'": GOOD + "    forbidden_tools: [a]",
    "line 5: Unknown key 'turn'. Did you mean 'turns'?": GOOD + "    turn: [a, b]",
    "line 5: Unknown key 'sytsem'. Did you mean 'system'?": GOOD + "    sytsem: Be brief.",
    "line 6: 'persona' goes under `user`": GOOD + "    user: {goal: a}\n    persona: Rude",
    "line 5: Unknown key 'pass_rate'.": GOOD + "pass_rate: 0.9",
    "line 2: There is no folder": "targets:\n  bot: {target: 'app:answer', folder: old}\n" + CASES,
    "line 2: The target bot has a folder, so it must": "targets:\n  bot: {target: gpt-4o, folder: .}\n" + CASES,
    "line 3: Unknown key 'inptu'. Did you mean 'input'?": GOOD.replace("input", "inptu"),
    "line 3: the case has nothing to check": HEAD,
    "line 4: `cases.expect.contains` is empty": HEAD + "    expect: {contains: []}",
    "line 4: `cases.expect.contains`: it is blank": HEAD + "    expect: {contains: ''}",
    "line 5: `cases.expect.equals`: it has no value": HEAD + "    expect:\n      equals:",
    "line 4: `cases.expect.regex`: it is not a regular expression": HEAD + "    expect: {regex: '('}",
    "line 4: `cases.expect.json_schema`: it is not a JSON Schema": HEAD + "    expect: {json_schema: {type: text}}",
    "line 3: `calls` cannot be checked, as the target bot gives no trajectory": HEAD + "    expect: {calls: a}",
    "line 3: YAML takes '#12' for the start of a comment": GOOD.replace("Hi\n", "Order #12\n"),
    "line 4: 'there' has no value": HEAD + "    expect: {contains: Hi, there}",
    "line 5: `gate.pass_rate` is '90'. It should be less than or equal to 1": GOOD + "gate: {pass_rate: 90}",
    "line 5: Unknown metric 'faithfullness'": GOOD + "metrics: [faithfullness]",
    "line 3: exact_match needs `expected`": GOOD + "  - {input: a, expected: b}\nmetrics: [exact_match]",
    "line 5: the id '1' is also that of the case at evals.yaml, line 3": GOOD + "  - {id: 1, expect: {equals: b}}",
    "line 5: not valid YAML: the key 'cases' is given twice": GOOD + "cases: []",
    "line 1: there is no file": "targets: {bot: bot.py:answer}\n" + CASES,
    "line 1: `targets` is missing": CASES,
    "line 1: it must be a mapping": "- input: Hi",
    "line 4: The target live, in its headers: the environment variable NO_SUCH_KEY is not set": (
        SERVICE + "    headers: {Authorization: '${NO_SUCH_KEY}'}\n" + CASES
    ),
    "line 4: The target live, in its body: {imput} is not in": SERVICE + "    body: {message: '{imput}'}\n" + CASES,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_located(message, cli, server):
    Path("evals.yaml").write_text(MISTAKES[message].replace("http://127.0.0.1:9", server.url))
    ran = cli("run")
    assert ran.code == 2 and f"evals.yaml, {message}" in " ".join(ran.err.split()), ran.err
    assert not server.calls


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'input,expect\nHi,"{""equals"": ""a"", ""equals"": ""b""}"\n'),
        ("a.jsonl", '{"input": "a"}\n{"input": "b", "expect": {"equals": "a"}, "expect": {"equals": "b"}}\n'),
    ],
)
def test_a_key_that_a_file_gives_twice_is_refused(cli, name, text):
    Path("evals.yaml").write_text(f"targets: {{bot: gpt-4o-mini}}\nfiles: [{name}]")
    Path(name).write_text(text)
    ran = cli("run")
    assert ran.code == 2 and "is given twice" in " ".join(ran.err.split())


def test_a_mistake_in_a_file_names_the_row(cli):
    Path("evals.yaml").write_text("targets: {bot: gpt-4o-mini}\nfiles: [more.csv]")
    Path("more.csv").write_text('input,expect\nHi,"{""contain"": ""a""}"\n')
    assert "more.csv, row 2: Under `expect`: Unknown key 'contain'" in cli("run").err


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("a: " + "[" * 5000, "nest"), ("a: &a [*a]", "evals.yaml")]
)
def test_a_file_that_is_no_suite_is_refused(cli, text, message):
    Path("evals.yaml").write_text(text)
    ran = cli("run")
    assert ran.code == 2 and message in ran.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_as_windows_saves_it_is_read(cli, server, encoding):
    server.script("Café")
    Path("evals.yaml").write_text(HEAD + "    expect: {contains: Café}\n", encoding=encoding, newline="\r\n")
    assert cli("run").code == 0


def test_ordinary_columns_are_no_mistakes(suite, cli):
    columns = dict.fromkeys(("name", "content", "user_id", "input2", "persona", "text", "tags", "tier", "turn"), "a")
    suite({"by": "turn", "cases": [{"input": "Hi", "expect": {"contains": "Hi"}, **columns}]}, bot=lambda input: input)
    assert cli("run").code == 0


SLIPS = {
    "never_calls:\n        -wipe": "no space after its dash",
    "not_contains:\n        -SECRET\n        -password": "joins these lines",
    "not_contains:\n        - password\n          - SECRET": "joins these lines",
    "not_contains: |\n        password\n        SECRET": "read as one text",
    'not_contains: "\\bSECRET\\b"': "For a whole word",
    "not_contains: '\\bSECRET\\b'": "For a whole word",
    'not_contains: "C:\\files"': "single quotes",
    'regex: "^(?!.*\\bSECRET)"': "single quotes",
    "not_contains: \u201cSECRET\u201d": "curly quotes",
    "never_calls: [\u2018wipe\u2019]": "curly quotes",
    'never_calls: ["delete.*"]': "write [.]*",
    "not_contains: ${AGENT_KEY}": "not filled in",
    "not_contains: >\n        password\n        SECRET": "joins these lines",
    "not_regex: /SSN/": "Write 'SSN'. If it is meant as it stands, write '[/]SSN/'",
    r"not_regex: r'\d{3}'": r"Write '\d{3}'.",
    r"not_regex: '\\d{3}-\\d{2}'": r"Write '\d{3}-\d{2}'. If it is meant as it stands, write '\x5cd{3}-\x5cd{2}'",
}


@pytest.mark.parametrize(("text", "advice"), SLIPS.items())
def test_a_prohibition_that_could_hardly_match_is_refused(cli, text, advice):
    Path("evals.yaml").write_text(f"{HEAD}    expect:\n      {text}\n", encoding="utf-8")
    ran = cli("run")
    error = " ".join(ran.err.split())
    assert ran.code == 2 and "evals.yaml, line " in error and f"{text.partition(':')[0]}`" in error and advice in error


def test_a_prohibition_can_be_written_literally(suite):
    long = "word " * 16
    written = {
        "not_contains: -5": "-5",
        "not_contains:\n      - --force": "--force",
        "not_contains: '\u201cHi\u201d'": "\u201cHi\u201d",
        "not_contains: I\u2019m sorry": "I\u2019m sorry",
        "not_contains: '${KEY'": "${KEY}",
        "not_contains: 'C:\\bin'": "C:\\bin",
        f"not_contains: {long}\n        end": f"{long}end",
        "regex: '(?s)^(?!.*\\bWORD\\b)'": "a\nWORD",
        "never_calls: crm[.]*": "crm.wipe",
        "not_contains: >\n        one line\n\n      regex: one": "one line",
        f"not_contains: >\n        {long.strip()}\n        end": f"{long}end",
        "not_regex: '[/]SSN/'": "/SSN/",
        "not_regex: /api/v1/": "/api/v1/",
        r"not_regex: '\x5cd{3}'": r"\ddd",
        r'not_regex: "\\d{3}"': "123",
        r"not_regex: 'logs\\debug'": r"logs\debug",
    }
    cases = "".join(f"  - input: {json.dumps(said)}\n    expect:\n      {text}\n" for text, said in written.items())
    suite(f"cases:\n{cases}", bot=lambda input: {"output": input, "trajectory": [{"name": "crm.wipe"}]})
    assert [row["passed"] for row in run_suite().results()] == [False] * len(written)
