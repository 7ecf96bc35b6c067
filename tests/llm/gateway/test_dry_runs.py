"""A dry run counts what a real one would send, and writes nothing."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import evenhand
from evenhand.store import cache, records
from tests.support.workers import judge, perform

RUBRIC = evenhand.Rubric("Good?")
SCORE = ("score", "rows.csv", "--rubric", "Good?", "--judge", "gpt-4o")
SCHEMA_3 = Path(__file__).parents[2] / "store" / "released" / "records-3.sql"
EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def rows(project):
    (project / "rows.csv").write_text("output\nOne\nTwo\nThree\n")


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("state", ["new project", "earlier run", "schema 3", "damaged cache"])
def test_a_dry_run_leaves_every_file_as_it_was(cli, project, server, state):
    folder = project / ".evenhand"
    if state == "earlier run":
        cli(*SCORE)
    elif state == "schema 3":
        folder.mkdir()
        with closing(sqlite3.connect(folder / records.FILE_NAME)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(SCHEMA_3.read_text())
    elif state == "damaged cache":
        (folder / "cache").mkdir(parents=True)
        (folder / "cache" / cache.FILE_NAME).write_bytes(b"not a database" * 100)
    before, server.calls = everything_in(project), []

    found = cli(*SCORE, "--dry-run", "--budget", 1, "--json").json
    assert (found["calls"], found["cached"]) == ((0, 3) if state == "earlier run" else (3, 0))
    assert cli(*SCORE, "--dry-run", "--batch").code == 0
    grade = ("grade", EXAMPLES / "calls.jsonl", "--checklist", EXAMPLES / "checklist.yaml", "--judge", "gpt-4o")
    assert cli(*grade, "--dry-run", "--json").json["calls"] > 0
    assert everything_in(project) == before and not server.calls


def test_a_dry_run_from_python_gives_the_commands_estimate(cli, project, server):
    with evenhand.run(dry_run=True) as run:
        evenhand.score_file("rows.csv", RUBRIC, "gpt-4o")
    printed = cli(*SCORE, "--dry-run", "--json").json
    assert run.estimate.to_dict() == {name: value for name, value in printed.items() if name != "usage"}
    assert str(run.estimate).startswith("3 calls to make, and 0 cached. Expected cost $0.00")
    assert " ".join(cli(*SCORE, "--dry-run").out.split()).count(str(run.estimate)) == 1
    assert not server.calls and not (project / ".evenhand").exists()


def test_an_estimate_names_the_model_that_has_no_price():
    with evenhand.run(dry_run=True) as run:
        evenhand.score(RUBRIC, "Hello", judge="openai:house")
    assert str(run.estimate).endswith("no price is known for openai:house.")
    assert run.estimate.to_dict()["expected"] is None


def test_nothing_inside_a_dry_run_sends_anything(server):
    program = "import evenhand; print(evenhand.score(evenhand.Rubric('Good?'), 'Hi', judge='gpt-4o').error)"
    with evenhand.run(dry_run=True) as run:
        perform(("threads", ["In a thread"]))
        with evenhand.run(dry_run=False, budget=1):
            judge("In an inner run")
        perform((("processes", "spawn"), ["In a child"]))
        said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert run.estimate.total.calls == 4 and "Offline" in said and not server.calls


async def test_a_dry_run_inside_a_real_one_sees_its_replies_and_adds_nothing_to_it():
    async with evenhand.run(budget=1) as real:
        await evenhand.ascore(RUBRIC, "One", judge="gpt-4o")
        async with evenhand.run(dry_run=True) as dry:
            await evenhand.ascore_file("rows.csv", RUBRIC, "gpt-4o")
    assert (dry.estimate.total.calls, dry.estimate.total.cached) == (2, 1)
    assert (real.estimate, real.usage.calls, real.usage.cached) == (None, 1, 0)
