"""Nothing of a forgotten conversation is left in the runs that graded it."""

import json
import sqlite3
from contextlib import closing

import pytest

import evenhand
from evenhand.store.records import FILE_NAME
from tests.support.released import restore, sample

JUDGE = "gpt-4o-mini"
ADA = "ada.lovelace.with.an.address.too.long.to.be.stored.inline@example.com"
ROWS = [
    {"id": "call-ada", "email": ADA, "team": "NORTH", "text": "The budget, the timeline and the risks?"},
    {"id": "call-bo", "email": "bo@example.com", "team": "north", "text": "The budget?"},
    {"id": "call-cy", "email": "cy@example.com", "team": "south", "text": "The timeline?"},
]
TRACES = ["call-ada", "ada.lovelace", "NORTH", "mean of 95.0"]


@pytest.fixture
def rows(keyword_judge):
    def talk(text, **columns):
        return columns | {"messages": [{"role": "user", "content": text}]}

    return [talk(**row) for row in ROWS]


def stored_bytes(project):
    return b"".join(path.read_bytes() for path in (project / ".evenhand").glob(f"{FILE_NAME}*"))


def reports(cli, run):
    return "".join(cli("report", run, "--format", format).out for format in ("html", "markdown", "json", "junit"))


def figures(grades):
    return {key: value for key, value in grades.to_dict().items() if key not in ("usage", "deleted")}


def test_every_run_then_reads_as_if_the_conversation_was_never_in_it(rows, checklist, cli, project):
    by = ["email", "team", "id"]
    with evenhand.run() as whole:
        before = evenhand.grade_file(rows, checklist, JUDGE, by=by)
    with evenhand.run() as alone:
        evenhand.grade_file(rows[:1], checklist, JUDGE)
    assert [trace for trace in TRACES if trace.encode() not in stored_bytes(project)] == []

    assert cli("forget", "call-ada").code == 0

    assert [trace for trace in TRACES if trace.encode() in stored_bytes(project)] == []
    assert [trace for trace in TRACES if trace in reports(cli, whole.id) + reports(cli, alone.id)] == []
    (after,), (empty,) = (evenhand.load_run(run.id).evaluations for run in (whole, alone))
    assert figures(after) == figures(evenhand.grade_file(rows[1:], checklist, JUDGE, by=by))
    assert (after.deleted, after.usage) == (1, before.usage)
    assert (empty.mean, empty.items, empty.conclusion) == (None, [], "Every conversation of this job has been deleted.")

    evenhand.forget_conversation("call-bo")
    (after,) = evenhand.load_run(whole.id).evaluations
    assert (after.deleted, figures(after)) == (2, figures(evenhand.grade_file(rows[2:], checklist, JUDGE, by=by)))


def test_a_job_in_the_run_that_is_still_open_forgets_too(rows, checklist, project):
    evenhand.grade_file(rows, checklist, JUDGE, by="email")
    evenhand.forget_conversation("call-ada")
    assert b"ada.lovelace" not in stored_bytes(project)


def test_a_text_that_another_job_read_goes_by_the_steps_that_forget_prints(rows, checklist, cli, project):
    words = "My card's number is written on the back of the blue folder."
    rows[0]["messages"] = [{"role": "user", "content": words}, {"role": "assistant", "content": "Noted."}]
    with evenhand.run():
        evenhand.grade_file(rows, checklist, JUDGE)
    scored = []
    for _ in range(2):
        with evenhand.run() as run:
            evenhand.score_file(rows[:1], lambda output: 1)
        scored.append(run.id)
    assert "runs delete" in cli("forget", "call-ada").out and b"blue folder" in stored_bytes(project)
    assert "A text stays" in cli("runs", "delete", scored[0]).out and b"blue folder" in stored_bytes(project)
    cli("runs", "delete", scored[1])
    assert b"blue folder" not in stored_bytes(project)


def test_a_row_that_could_not_be_read_still_lowers_the_coverage_and_can_be_forgotten(rows, checklist, project):
    evenhand.grade_file(rows[:1], checklist, JUDGE)
    rows[0]["messages"] = []
    with evenhand.run() as run:
        evenhand.grade_file(rows, checklist, JUDGE, by="email", skip_invalid=True)
    evenhand.forget_conversation("call-bo")
    assert evenhand.load_run(run.id).evaluations[0].conclusion == "Inconclusive: 1 of 2 conversations graded."
    evenhand.forget_conversation("call-ada")
    assert evenhand.load_run(run.id).evaluations[0].conclusive
    assert b"call-ada" not in stored_bytes(project)


def test_a_job_that_ends_after_the_deletion_does_not_show_it(rows, checklist, cli, project):
    with evenhand.run() as run:
        evenhand.grade_file(rows, checklist, JUDGE, by="email")
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME, isolation_level=None)) as records:
        (summary,) = records.execute("SELECT summary FROM evaluations").fetchone()
        records.execute("UPDATE evaluations SET summary = NULL")
        evenhand.forget_conversation("call-bo")
        assert evenhand.load_run(run.id).evaluations[0].deleted == 1
        records.execute("UPDATE evaluations SET summary = ?", [summary])
    assert "bo@example.com" not in reports(cli, run.id)


@pytest.mark.parametrize("forgotten_by", ["this release", "0.2.0"])
def test_a_run_that_an_earlier_release_stored_forgets_too(forgotten_by, cli, project):
    path, then = project / ".evenhand" / FILE_NAME, sample("reports/grade.json")
    restore("records-4.sql", path)
    run, gone = then["run"]["id"], [each for each in then["conversations"] if each["metadata"]["team"] == "north"]
    ids = [each["id"] for each in gone]
    assert gone and b"north" in stored_bytes(project)
    if forgotten_by == "0.2.0":  # It deleted the conversation's own record, and left the run as it was.
        with closing(sqlite3.connect(path, isolation_level=None)) as records:
            records.executemany("DELETE FROM conversations WHERE id = ?", [[id] for id in ids])

    assert cli("forget", *ids).code == 0

    assert [trace for trace in ("north", *ids) if trace in reports(cli, run)] == []
    assert [trace for trace in ("north", *map(json.dumps, ids)) if trace.encode() in stored_bytes(project)] == []
    totals = [each["total"] for each in then["conversations"] if each not in gone and each["total"] is not None]
    (after,) = evenhand.load_run(run).evaluations
    assert (after.mean, after.deleted) == (sum(totals) / len(totals), len(ids) + 1)  # 0.2.0 had forgotten one already.
