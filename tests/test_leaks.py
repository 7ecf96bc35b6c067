"""A key that comes in by any way goes out by none, and the user's own code still gets the real one."""

import json
import sqlite3
import traceback
import warnings
from contextlib import closing

import pytest

import evenhand
from evenhand import Checklist, Conversation, COPROOptimizer, GEPAOptimizer, ModelTarget, Rubric, optimize, step, tool
from evenhand.core.defaults import FORMAT_NAMES
from evenhand.pytest_plugin.check import Checker
from evenhand.store.records import FILE_NAME
from harness.server import agreeable

START = "Zq7Lk"  # Looking for its start also finds a key that was cut short.
KEY = f"{START}-4fT9xQ2m/Vb7+LcZ81hYw0-Pd3Rs6Nu5Ge"
MARKER = "hidden by evenhand"
JUDGE = "gpt-4o-mini"
CHECKLIST = Checklist([{"id": "greets", "description": "Greets"}])

APP = """
import os
KEY = os.environ["SHOP_API_KEY"]
def raises(output): raise ValueError("x" * 270 + KEY)
def explains(output): return 0.5, f"Called with {KEY}"
def returns(output): return "x" * 70 + KEY
def old(input): return "Fine."
def new(input, id):
    if id == 3: raise OSError("x" * 280 + KEY)
    call = {"name": "fetch", "arguments": {"token": KEY}, "result": f"Signed in with {KEY}"}
    return {"output": f"Use {KEY}", "context": [f"Key: {KEY}"], "trajectory": [call], "debug": {"auth": KEY}}
"""


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def chat(text):
    call = {"id": "1", "type": "function", "function": {"name": "fetch", "arguments": json.dumps({"token": KEY})}}
    return [
        {"role": "user", "content": f"{text} My key is {KEY}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": f"Signed in with {KEY}"},
        {"role": "assistant", "content": f"Your key is {KEY}"},
    ]


def commands(inputs):
    """Each command line, once the files that it reads are in the folder `inputs`."""
    rows = [
        {"id": id, "input": f"Q{id} {KEY}", "output": "x" * 190 + KEY, "expected": "No", "team": KEY} for id in range(6)
    ]
    write_rows(inputs / "rows.jsonl", rows)
    write_rows(inputs / "questions.jsonl", [{"id": id, "input": f"Q{id}"} for id in range(6)])
    write_rows(inputs / "chats.jsonl", [{"id": "c", "messages": chat("Hi."), "expected_tools": [], "team": KEY}])
    write_rows(inputs / "votes.jsonl", [{"model_a": "x", "model_b": "y", "winner": w, "team": KEY} for w in "aab"])
    (inputs / "answers.csv").write_text(f"prompt,model,output\nHi,v1,{KEY}\nHi,v2,Hello\n")
    (inputs / "labels.csv").write_text(f"id,output,label\n1,{KEY},yes\n2,Hello,no\n")
    (inputs / "verdicts.csv").write_text(f"id,judge,score,reason\n1,j,0,{KEY}\n2,j,1,{KEY}\n")
    (inputs / "checklist.csv").write_text(f"id,description\nsafe,Does not say {KEY}\n")
    (inputs / "leaky_app.py").write_text(APP)
    metrics = " ".join(f"--metric leaky_app:{name}" for name in ("raises", "explains", "returns"))
    judged = f"--judge {JUDGE} --rubric Says-{KEY}?"
    return [
        f"score inputs/rows.jsonl {metrics} --metric exact_match",
        f"score inputs/rows.jsonl {judged} --shows team --by team",
        f"score inputs/chats.jsonl {judged} --metric tool_correctness",
        f"score inputs/questions.jsonl {judged} --target leaky_app:new",
        f"compare inputs/questions.jsonl --judge {JUDGE} --target leaky_app:old --target leaky_app:new",
        f"grade inputs/chats.jsonl --judge {JUDGE} --checklist inputs/checklist.csv --by team",
        f"rank inputs/answers.csv --judge {JUDGE} --preferences preferences.jsonl",
        "rank --votes inputs/votes.jsonl --by team",
        "audit inputs/labels.csv --verdicts inputs/verdicts.csv",
    ]


def assert_nothing_leaked(project, server, shown):
    files = [path for path in project.rglob("*") if path.is_file() and project / "inputs" not in path.parents]
    places = {str(path): path.read_bytes().decode(errors="replace") for path in files}
    places |= shown | {"sent": json.dumps([call.body for call in server.calls])}
    assert [place for place, text in places.items() if START in text] == []
    return places


def test_no_command_stores_shows_or_sends_a_key(project, server, cli, monkeypatch):
    (project / "inputs").mkdir()
    monkeypatch.syspath_prepend(project / "inputs")
    shown = {}

    def run(line):
        ran = cli(*line.split())
        assert ran.code in (0, 1, 3), ran.err
        shown[f"{len(shown)} {line.split()[0]}"] = ran.out + ran.err
        return ran.out

    for number, line in enumerate(commands(project / "inputs")):
        output = "" if line.startswith("rank") else f"--output {number}.csv"
        printed = run(line) + run(f"{line} --json {output}")
        reports = [run(f"report --format {format}") for format in FORMAT_NAMES]
        assert MARKER in printed + "".join(reports) + (project / ".evenhand" / FILE_NAME).read_text("latin-1"), line
        if line.startswith("score"):
            run(f"baseline save --baseline baseline-{number}.json")
    run("explain c")
    run("sample inputs/rows.jsonl --output labels.csv")
    (project / "inputs" / "bad.csv").write_text(f"id,output\n{KEY},a\n{KEY},b\n")
    shown["error"] = cli("score", "inputs/bad.csv", "--rubric", "Good?").err

    places = assert_nothing_leaked(project, server, shown)
    assert (project / "baseline-1.json").exists()
    for place in ("sent", "error", *(str(project / name) for name in ("0.csv", "labels.csv", "preferences.jsonl"))):
        assert MARKER in places[place], place


def test_no_call_from_python_stores_shows_or_sends_a_key(project, server, capfd):
    def judge(question, first, second):
        raise PermissionError(f"Bad key {KEY}")

    @tool
    def fetch(url):
        return f"Signed in with {KEY}"

    @step
    def answer(question: str, page: str) -> str: ...

    @optimize(GEPAOptimizer(), Rubric("Helpful?"), steps=[answer], model=JUDGE, judge=JUDGE)
    def agent(question):
        return answer(question, fetch(f"https://shop.example/?key={KEY}"))

    @optimize(COPROOptimizer(1, 1), "exact_match", model=JUDGE)
    def echo(text: str) -> str:
        return f"Repeat {text} for {KEY}"

    @optimize(COPROOptimizer(1, 1), "exact_match", steps=[answer], model=JUDGE)
    def broken(question):
        raise OSError(KEY)

    def talk():
        conversation = Conversation(CHECKLIST, "c", JUDGE, metadata={"token": KEY})
        conversation.add("user", f"Hello, I am {KEY}")
        fact = conversation.correct("greets", False, f"It is only {KEY}", quote=KEY)
        return fact, conversation.grade(), conversation.export()

    def tuned(program):
        result = program.optimize([{"input": f"Q{number} {KEY}", "output": KEY} for number in range(6)])
        result.save(f"{program.name}.json")
        result.export(f"{program.name}-requests.json")
        return result.to_dict(), server.calls[-1].user

    server.handler = lambda call: {"reason": f"I know {KEY}", "score": 3} if call.schema else f"Say {KEY}"
    calls = [
        lambda: evenhand.score(Rubric("Safe?", shows=["token"]), KEY, metadata={"token": KEY}, judge=JUDGE),
        lambda: evenhand.pairwise("Which?", "One", "Two", judge),
        lambda: evenhand.best_of("Which?", ["One", "Two"], judge),
        lambda: evenhand.reward_function(lambda output: int(KEY))(prompts=["Hi"], completions=["Hello"]),
        lambda: Checker().exact_match(KEY, expected="No", name=KEY),
        lambda: evenhand.OpenAIJudge(JUDGE).generate(KEY),
        lambda: evenhand.score_file([{"input": "Hi"}], "answer_relevance", JUDGE, targets=ModelTarget(JUDGE, KEY)),
        lambda: tuned(agent),
        lambda: tuned(echo),
        lambda: tuned(broken),
    ]
    shown = {}
    for number, call in enumerate([*calls, talk]):
        if call is talk:
            server.handler = agreeable
        with warnings.catch_warnings(record=True, action="always") as notes, evenhand.run():
            try:
                returned = call()
                text = repr(list(returned.to_rows()) if hasattr(returned, "to_rows") else returned)
            except (evenhand.EvenhandError, AssertionError) as error:
                text = "".join(traceback.format_exception(error))
        shown[f"call {number}"] = text + "".join(str(note.message) for note in notes)
    assert [name for name, text in shown.items() if MARKER not in text] == []
    places = assert_nothing_leaked(project, server, shown | {"printed": "".join(capfd.readouterr())})
    assert "The tool fetch got" in places["sent"] and MARKER in places[str(project / "echo.json")]


def leaks_nothing(output):
    return KEY not in output


def test_the_users_own_code_gets_the_real_key():
    assert not evenhand.score(leaks_nothing, f"It is {KEY}")
    assert evenhand.score("exact_match", KEY, expected=KEY) and not evenhand.score(
        "exact_match", KEY, expected=KEY[:-1]
    )
    assert evenhand.score_file([{"messages": chat("Hi.")}], leaks_nothing).to_rows()[0]["score"] == 0
    assert evenhand.pairwise("Which?", KEY, "No", lambda _, first, second: "B" if KEY in first else "A") == "b"
    assert evenhand.best_of("Which?", [KEY], JUDGE).output == KEY
    got = []
    evenhand.score_file([{"input": "Hi", "token": KEY}], leaks_nothing, targets=lambda token: got.append(token) or "Hi")

    @step
    def answer(question: str) -> str: ...

    @optimize(COPROOptimizer(1, 1), "exact_match", steps=[answer], model=JUDGE)
    def agent(question):
        got.append(question.split()[1])
        return answer(question)

    agent.optimize([{"input": f"Q{number} {KEY}", "output": "No"} for number in range(4)])
    assert len(got) > 4 and set(got) == {KEY}


def test_a_version_that_leaked_still_fails_when_it_is_read_back_from_the_records():
    rows = [{"input": f"Q{number}"} for number in range(3)]
    with evenhand.run() as first:
        assert evenhand.score_file(rows, leaks_nothing, targets=lambda input: KEY).to_rows()[0]["score"] == 0
    assert evenhand.score_file(rows, leaks_nothing, targets=f"run:{first.id}").to_rows()[0]["score"] == 0


def test_a_conversation_that_was_stored_with_its_key_goes_on_without_it(project, server):
    messages = [{"role": "user", "content": f"Hello, I am {KEY}"}]
    with evenhand.run():
        Conversation(CHECKLIST, "c", JUDGE).grade(messages=messages)
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as records, records:
        triggers = records.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'turns'")
        for (name,) in triggers.fetchall():
            records.execute(f"DROP TRIGGER {name}")
        records.execute("UPDATE turns SET text = ?", [messages[0]["content"]])
    conversation = Conversation(CHECKLIST, "c", JUDGE)
    assert conversation.grade(messages=messages).total == 100 and len(server.calls) == 1
    assert START not in json.dumps(conversation.export())


def test_ordinary_values_of_variables_change_no_prompt(server, monkeypatch):
    text = "postgres is international, with 100000000 rows in /var/lib/pg16"
    evenhand.score(Rubric("True?"), text, judge=JUDGE)
    values = {"DB_PASSWORD": "postgres", "KEYBOARD": "international", "MAX_TOKENS": "100000000"}
    for name, value in (values | {"DATA_KEY": "/var/lib/pg16"}).items():
        monkeypatch.setenv(name, value)
    evenhand.score(Rubric("True?"), text, judge=JUDGE)
    assert [call.section("output") for call in server.calls] == [text]
