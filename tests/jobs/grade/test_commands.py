import csv
import json
import random

import pytest

from evenhand.data.files import write_rows
from evenhand.jobs.grade.history import load_conversation
from harness.server import error

GRADE = ("grade", "calls.jsonl", "--checklist", "list.json")


@pytest.fixture(autouse=True)
def files(project, checklist, transcript, keyword_judge):
    (project / "list.json").write_text(json.dumps(checklist.to_dict()))
    write_rows("calls.jsonl", [{"id": "a", "messages": transcript}, {"id": "b", "messages": transcript[:2]}])


def test_a_file_is_replayed_once(cli, server, project, monkeypatch):
    first = cli(*GRADE, "--json", "--output", "grades.csv")
    assert first.code == 0
    assert [(row["id"], row["total"], row["covered"]) for row in first.json["results"]] == [
        ("a", 65, ["budget", "timeline"]),
        ("b", 48, ["budget"]),
    ]
    with (project / "grades.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["total"], row["technique_points"], row["covered"]) == ("65", "15", "budget; timeline")

    monkeypatch.delenv("OPENAI_API_KEY")
    again = cli(*GRADE, "--json", "--no-cache", "--output", "grades.json")
    assert again.json["results"] == first.json["results"] == json.loads((project / "grades.json").read_text())
    assert again.json["usage"]["calls"] == 0
    assert len(server.calls) == 5


def test_a_dry_run_counts_and_stores_nothing(cli, server):
    assert cli(*GRADE, "--dry-run", "--json").json["calls"] == 5
    assert not server.calls
    assert load_conversation("a") is None


def test_an_incomplete_grade_is_inconclusive(cli, server, keyword_judge):
    server.handler = lambda call: error(400) if "given that" in call.user else keyword_judge(call)
    ran = cli(*GRADE)
    assert ran.code == 3
    assert "1 of 2 conversations graded" in ran.out
    assert "Turn 3 is unknown" in ran.out
    explained = cli("explain", "a")
    assert explained.code == 3
    assert "No turn did" not in explained.out


def test_explain_and_correct(cli, server):
    cli(*GRADE)
    shown = " ".join(cli("explain", "a").out.split())
    assert 'budget 33.3 of 33.3 Turn 1: "budget"' in shown
    assert "risks 0 of 30 No turn did this" in shown
    message = cli("explain", "a", "--json").json["messages"][0]
    assert [message["text"][each["start"] : each["end"]] for each in message["quotes"]] == ["budget"]

    corrected = cli("correct", "a", "risks", "--covered", "--turn", 3, "--reason", "[red]Implied.", "--by", "Ada")
    assert "a: 95 of 100" in corrected.out
    assert "Corrected by Ada: [red]Implied." in corrected.out
    assert cli("explain", "a", "--revision", 1, "--json").json["total"] == 65
    assert cli(*GRADE, "--json").json["results"][0]["total"] == 95
    assert len(server.calls) == 5
    assert cli("correct", "a", "risks", "--reason", "Which way?").code == 2
    assert cli("explain", "nobody").code == 2


def test_forgetting_leaves_no_text_in_any_file(cli, server, project, keyword_judge):
    # Enough rows of uneven size that database pages split, which leaves stale copies behind.
    dice = random.Random(0)
    texts = {str(id): f"{'KEPT' if id % 4 else 'SECRET'} {'x' * dice.randrange(600)}" for id in range(40)}
    write_rows("calls.jsonl", [{"id": id, "messages": [{"role": "user", "content": texts[id]}]} for id in texts])
    server.handler = lambda call: (
        {"reason": call.section("message"), "score": 1}
        if "score" in call.schema["properties"]
        else keyword_judge(call) | {"budget": {"covered": True, "quote": call.section("message")}}
    )
    assert cli(*GRADE).code == 0
    assert load_conversation("0")  # This also keeps a connection open, as a server would.

    def holding(word):
        return {path.name.split(".")[0] for path in project.rglob("*.sqlite3*") if word in path.read_bytes()}

    assert len(holding(b"SECRET")) == 2
    assert cli("forget", *range(0, 40, 4)).code == 0
    assert (holding(b"SECRET"), len(holding(b"KEPT"))) == (set(), 2)
    assert load_conversation("0") is None
    assert load_conversation("1")["total"] == 34
    assert cli("forget", "0").code == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "z", "messages": [{"role": "boss", "content": "Hi"}]}, "row 2: message 1: Unknown role 'boss'"),
        ({"id": "z", "messages": "Hello"}, "row 2: messages must be a JSON list"),
        ({"id": "a", "messages": [{"role": "user", "content": "Hi"}]}, "row 2: the id 'a' is also in row 1"),
        ({"messages": []}, "row 2: messages must be a JSON list"),
    ],
)
def test_a_bad_row_stops_the_command_before_any_call(cli, server, transcript, row, message):
    write_rows("calls.jsonl", [{"id": "a", "messages": transcript}, row])
    ran = cli(*GRADE)
    assert (ran.code, server.calls) == (2, [])
    assert message in ran.err


def test_an_edited_transcript_stops_the_command_before_any_call(cli, server, transcript):
    cli(*GRADE)
    write_rows("calls.jsonl", [{"id": "new", "messages": transcript}, {"id": "a", "messages": transcript[::-1]}])
    ran = cli(*GRADE)
    assert (ran.code, len(server.calls)) == (2, 5)
    assert "row 2: Turn 1 of 'a' differs" in ran.err


def test_with_no_judge_nothing_is_put_on_record(cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert cli(*GRADE).code == cli(*GRADE, "--judge", "gpt-4o").code == 2
    assert load_conversation("a") is None


def test_the_judge_is_named_even_when_it_found_nothing(cli, project):
    (project / "list.json").write_text('[{"id": "weather", "description": "Asks about the weather"}]')
    assert "Judged by   openai:gpt-4o" in cli(*GRADE, "--judge", "gpt-4o").out
    assert "Judged by   openai:gpt-4o" in cli("explain", "a").out


def test_a_spent_budget_goes_on_from_the_recorded_facts(cli, server, transcript):
    write_rows("calls.jsonl", [{"id": id, "messages": transcript} for id in range(20)])
    options = ("--judge", "gpt-4o", "--no-cache", "--json")
    assert cli(*GRADE, *options, "--budget", 0.06).code == 3
    assert 0 < server.bill <= 0.06
    assert cli(*GRADE, *options).json["coverage"] == 1
    assert len(server.calls) == 60
