"""Stored runs: whole, compact, readable anywhere and deletable."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import evenhand
from evenhand import InputError, StoreError, load_run, score_file
from evenhand.store.records import FILE_NAME

ROWS = [{"output": "a", "expected": "a"}]


def size(project):
    return sum(path.stat().st_size for path in (project / ".evenhand").glob("evenhand-records*"))


def test_a_run_gives_back_the_results_that_its_jobs_returned():
    long = "\0" + 'A long text, with "quotes" and é. ' * 400
    answers = [
        {"prompt": "q", "context": [long], "model": model, "output": long + model, "tags": ["t"]}
        for model in ("x", "yy")
    ]
    checklist = evenhand.Checklist([{"id": "asks", "description": "Asks"}])
    with evenhand.run() as run:
        returned = [
            score_file(answers, ["faithfulness", lambda output: 1], by="tags"),
            evenhand.rank_models(answers, evenhand.ConsensusJudge(["gpt-4o", "gpt-4o-mini"]), by="tags"),
            evenhand.grade_file([{"id": 1, "messages": [{"role": "user", "content": "Hi?"}]}], checklist),
        ]
    scores, ranking, grades = stored = load_run(run.id).evaluations
    assert stored == returned and list(map(type, stored)) == list(map(type, returned))
    assert (tuple(ranking.cases), grades.cases) == (returned[1].cases, returned[2].cases)
    assert [each.to_dict() for each in ranking.cases] == [each.to_dict() for each in returned[1].cases]
    case = next(iter(scores.cases)).case
    assert (case.output, case.context, case.metadata) == (long + "x", [long], {"tags": ["t"]})


def test_two_files_in_one_process_are_two_evaluations(cli):
    score_file(ROWS, "exact_match")
    score_file([{"output": "b", "expected": "a"}], "exact_match")
    assert [each.metrics["exact_match"].mean.estimate for each in load_run().evaluations] == [1, 0]
    report = cli("report", "--json").json
    assert [each["mean"] for each in report["metrics"].values()] == [1, 0] and "0.50" not in cli("report").out


def test_a_score_inside_a_users_metric_only_costs(server):
    def both(output):
        evenhand.pairwise("q", output, "Other.")
        return evenhand.score("hallucination", output)

    with evenhand.run() as run:
        run.enter_test("test_it")
        evenhand.score(both, "Fine.")
        score_file([{"output": "Good."}], both)
    assert [list(each.metrics) for each in load_run().evaluations] == [["both"], ["both"]]
    assert load_run().usage.calls == len(server.calls) == 6


def test_a_text_is_stored_once_however_often_it_is_judged(project):
    rows = [
        {"prompt": f"q{n}", "model": model, "output": os.urandom(5000).hex()} for n in range(20) for model in "vwxyz"
    ]
    sizes = []
    for _ in range(2):
        with evenhand.run():
            evenhand.rank_models(rows, lambda question, first, second: "A")
        sizes.append(size(project))
    assert sizes[0] < 1.4 * len(json.dumps(rows)) and sizes[1] - sizes[0] < 0.15 * len(json.dumps(rows))


def test_a_deleted_run_leaves_no_copy_of_its_text(cli, project):
    shared, secret = "Shared with the next run. " * 5, "A secret of this run alone. " * 5
    with evenhand.run() as first:
        scores = score_file([{"output": secret, "expected": shared, "short": "hush-hush"}], "exact_match")
    with evenhand.run() as second:
        score_file([{"output": shared, "expected": shared}], "exact_match")
    assert cli("runs", "delete", first.id, "nonsense").code == 2 and len(cli("runs", "--json").json["runs"]) == 2
    assert cli("runs", "delete", first.id, "--json").json["deleted"] == [first.id]
    stored = b"".join(path.read_bytes() for path in (project / ".evenhand").glob("evenhand-records*"))
    assert b"A secret" not in stored and b"hush-hush" not in stored
    assert [each.case.output for each in load_run(second.id).evaluations[0].cases] == [shared]
    with pytest.raises(InputError, match="Unknown run"):
        load_run(first.id)
    with pytest.raises(StoreError, match="has been deleted"):
        scores.to_rows()


def test_old_runs_are_deleted_and_conversations_stay(cli):
    with evenhand.run():
        evenhand.grade_file(
            [{"id": "c", "messages": [{"role": "user", "content": "Hi?"}]}],
            evenhand.Checklist([{"id": "a", "description": "Asks"}]),
        )
    assert cli("runs", "delete").code == 2
    assert cli("runs", "delete", "--older-than", "30d", "--json").json["deleted"] == []
    assert len(cli("runs", "delete", "--older-than", "0", "--json").json["deleted"]) == 1
    assert cli("runs", "--json").json["runs"] == [] and cli("explain", "c", "--json").json["total"] == 100


@pytest.fixture(params=["current", "released"])
def recorded(request, project):
    """Records with a scored file and the conversation call-1."""
    if request.param == "released":
        (project / ".evenhand").mkdir()
        with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
            connection.executescript((request.path.with_name("released") / "records-3.sql").read_text())
            connection.execute("PRAGMA journal_mode = WAL")
    else:
        with evenhand.run():
            chat = evenhand.Conversation(evenhand.Checklist([{"id": "a", "description": "Asks"}]), "call-1")
            chat.grade(messages=[{"role": "user", "content": "Hi?"}])
            score_file(ROWS, "exact_match")
    return project / ".evenhand"


READS = [["runs"], ["report", "--format", "html"], ["explain", "call-1"]]


def test_reading_takes_no_write_lock(cli, recorded, monkeypatch):
    monkeypatch.setattr("evenhand.store.connections.LOCK_WAIT", 0.1)
    with closing(sqlite3.connect(recorded / FILE_NAME, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert [cli(*command).code for command in READS] == [0, 0, 0]


@pytest.mark.skipif(
    os.name != "posix" or (os.geteuid() == 0 and not shutil.which("setpriv")), reason="needs file permissions that bind"
)
def test_reading_works_in_a_read_only_folder(recorded):
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    before = {path: path.read_bytes() for path in recorded.glob("evenhand-records*")}
    for path in (*before, recorded):
        path.chmod(0o555)
    script = f"""
import evenhand
from evenhand.cli.app import app
assert evenhand.load_run().evaluations and evenhand.load_conversation("call-1")
for command in {READS}:
    assert not app(command, standalone_mode=False)
open(".evenhand/probe", "w")
"""
    try:
        ran = subprocess.run([*unprivileged, sys.executable, "-c", script], capture_output=True, text=True)
    finally:
        recorded.chmod(0o755)
    assert ran.stderr.strip().endswith("Permission denied: '.evenhand/probe'"), ran.stderr
    assert {path: path.read_bytes() for path in recorded.glob("evenhand-records*")} == before
