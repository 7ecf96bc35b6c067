"""What released versions stored must open, whole. Add a sample for each new version, and never edit one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import evenhand
from evenhand.store.records import FILE_NAME

SAMPLES = Path(__file__).with_name("released")


@pytest.fixture(params=sorted(SAMPLES.glob("records-*.sql")), ids=lambda sample: sample.stem)
def runs(request, project, cli):
    (project / ".evenhand").mkdir()
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
        connection.executescript(request.param.read_text())
    return {run["kind"]: run["id"] for run in cli("runs", "--json").json["runs"]}


def test_every_stored_run_reports(runs, cli):
    conclusions = {
        "rank": "v1 leads",
        "score": "averages 1.00",
        "grade": "1 of 1",
        "audit": "96.7%",
        "python": "No gain",
    }
    for kind, conclusion in conclusions.items():
        for format in ("html", "markdown", "json", "junit"):
            assert conclusion in cli("report", runs[kind], "--format", format).out


def test_a_stored_conversation_keeps_its_grades_and_needs_no_call(runs, cli, server):
    record = cli("explain", "call-1", "--json").json
    assert [grade["total"] for grade in record["revisions"]] == [100, 86]
    assert cli("correct", "call-1", "deadline", "--covered", "--reason", "It was, after all").code == 0
    assert cli("explain", "call-1", "--json").json["total"] == 100
    assert not server.calls


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("baseline-*.json")), ids=lambda sample: sample.stem)
def test_a_stored_baseline_pairs_with_its_run(runs, cli, sample):
    (change,) = cli("report", runs["score"], "--baseline", sample, "--json").json["changes"]["metrics"]
    assert (change["pairs"], change["before"]) == (2, 1)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("program-*.json")), ids=lambda sample: sample.stem)
def test_a_saved_program_loads(sample):
    @evenhand.optimize(optimizer=evenhand.COPROOptimizer(), metric="exact_match")
    def reply(text: str) -> str: ...

    assert reply.load(sample).prompts["reply"].instruction == "Reply briefly."
