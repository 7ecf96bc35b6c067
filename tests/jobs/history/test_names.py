"""Names, and the list of runs."""

import asyncio
import inspect
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import evenhand
from evenhand import InputError, score_file
from evenhand.jobs import listing
from evenhand.jobs.score.checks import Checks
from evenhand.jobs.targets.base import OUTPUTS
from evenhand.store.names import WHOLE_RUN, NameStore
from evenhand.store.records import FILE_NAME, read_records
from tests.jobs.test_evaluation import CHECKLIST, JOBS, JUDGE, SOURCE_JOBS, TALKS, VOTES
from tests.support.released import restore

ROWS = [{"output": "a", "expected": "a"}, {"output": "b", "expected": "a"}]


def work(name):
    with closing(read_records(Path(".evenhand"))) as database:
        return NameStore(database).work(name)


def listed(cli):
    return cli("runs", "--json", "--limit", 100).json["runs"]


@pytest.mark.parametrize("job", [name for name in SOURCE_JOBS if "sample" not in name] + ["run_suite", "run"])
def test_every_job_takes_a_name(job):
    assert "name" in inspect.signature(getattr(evenhand, job)).parameters


@pytest.mark.parametrize("command", ["score", "compare", "rank", "grade", "audit", "align", "probe", "run", "ci"])
def test_every_command_that_judges_takes_a_name(cli, command):
    assert "--name NAME" in cli(command, "--help").out


@pytest.mark.filterwarnings("ignore:With no prompt_id")
def test_each_job_of_one_process_is_an_entry_of_its_own(cli):
    score_file(ROWS, "exact_match", name="prod")
    score_file(ROWS, "exact_match")
    asyncio.run(evenhand.ascore_file(ROWS, "exact_match", name=" prod "))
    ranking = evenhand.rank_votes(VOTES, name="votes")
    first, second = work("prod")
    assert first.run == second.run and first.evaluation != second.evaluation and first.started < second.started
    assert work("votes")[0].evaluation
    [run] = listed(cli)
    assert run["names"] == ["prod", "votes"] and run["conclusion"].endswith(f"The last: {ranking.conclusion}")


def test_a_named_run_is_one_entry_and_a_dry_run_is_none(project):
    with evenhand.run(name="prod", dry_run=True):
        score_file(ROWS, "exact_match", name="other")
    assert not (project / ".evenhand" / FILE_NAME).exists()
    with evenhand.run(name="prod") as run:
        score_file(ROWS, "exact_match", name="prod")
    assert [(each.run, each.job) for each in work("prod")] == [(run.id, WHOLE_RUN)]


def test_work_that_fails_at_its_start_is_recorded_under_its_name(cli):
    assert cli("score", "absent.csv", "--metric", "exact_match", "--name", "prod").code == 2
    [run] = listed(cli)
    assert (run["name"], run["status"], run["conclusion"]) == ("prod", "failed", "Nothing was judged.")
    with evenhand.run(), pytest.raises(InputError):
        score_file("absent.csv", "exact_match", name="prod")
    assert [each.evaluation for each in work("prod")] == [None, None]
    cli("runs", "delete", "--older-than", "0")
    assert work("prod") == []


@pytest.mark.parametrize("name", ["", "  ", 7])
def test_a_blank_name_is_refused(name, cli):
    with pytest.raises(InputError, match=r"`name.*` must be text"):
        score_file(ROWS, "exact_match", name=name)
    for command in (["score", "rows.csv", "--metric", "exact_match"], ["ci"]):
        ran = cli(*command, "--name", " ")
        assert ran.code == 2 and "--name must be text that is not blank" in ran.err


def test_a_name_holds_no_key_and_no_control_code(cli, server):
    key = server.environment["OPENAI_API_KEY"]
    score_file(ROWS, "exact_match", name=f"\x1b[2J{key}\n'; DROP TABLE names")
    [name] = listed(cli)[0]["names"]
    assert key not in name and name.isprintable() and name.endswith(" '; DROP TABLE names")


def test_a_suite_has_its_own_name_unless_it_is_given_one(cli):
    Path("evals.yaml").write_text(
        "name: support\ntargets: {bot: {model: gpt-4o}}\ncases: [{input: Hi, expect: {not_contains: zzz}}]"
    )
    result = cli("run", "--json").json
    cli("run", "--name", "staging")
    assert [(run["names"], run["conclusion"]) for run in listed(cli)] == [
        (["staging"], result["conclusion"]),
        (["support"], result["conclusion"]),
    ]


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("job", ["score", "compare", "rank", "rank in steps", "grade", "audit"])
def test_runs_shows_the_conclusion_without_reading_the_result(job, cli, monkeypatch):
    with evenhand.run(name="prod"):
        result = JOBS[job][0]()
    monkeypatch.setattr(listing, "stored_evaluations", None)
    header, columns, conclusion = cli("runs").out.splitlines()
    assert header.split()[1] == "Name" and columns.split()[1] == "prod" and conclusion.strip() == result.conclusion


def test_single_checks_are_summed_up_unless_they_are_too_many(cli, monkeypatch):
    assert Checks.kind == listing._CHECKS and OUTPUTS in listing._NOT_RESULTS
    with evenhand.run():
        for row in ROWS:
            evenhand.score("exact_match", **row)
    assert listed(cli)[0]["conclusion"].startswith("exact_match averages 0.50")
    monkeypatch.setattr(listing, "MOST_ITEMS_READ", 1)
    assert listed(cli)[0]["conclusion"].startswith("2 judgments, which `evenhand report")


def test_a_forgotten_conversation_leaves_the_conclusion(cli, project):
    with evenhand.run():
        evenhand.grade_file(TALKS, CHECKLIST, JUDGE)
    cli("forget", "c0")
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
        [(conclusion,)] = connection.execute("SELECT conclusion FROM evaluations")
    assert conclusion.startswith("2 of 2 conversations")


def test_the_runs_of_an_earlier_release_have_conclusions(cli, project):
    restore("records-4.sql", project / ".evenhand" / FILE_NAME)
    assert all(run["conclusion"] and run["name"] is None for run in listed(cli))
