"""A run as one file: it reads in another folder as it did at home, and a bad file changes nothing."""

import base64
import gzip
import json
import pickle
import sqlite3
import time
from contextlib import closing

import pytest

import evenhand
from evenhand import Checklist, InputError
from evenhand.core.settings import load_settings
from evenhand.store import run_files
from evenhand.store.names import NameStore
from evenhand.store.records import FILE_NAME, read_records
from harness.pictures import noise
from tests.jobs.grade.conftest import CHECKLIST, by_keyword
from tests.support.released import restore

JUDGE = "gpt-4o-mini"
LONG = "An answer that is long enough to be stored apart from its item, about {}."
ROWS = [{"id": f"q{n}", "input": f"Q{n}", "output": LONG.format(n), "expected": LONG.format(n)} for n in range(30)]
WORSE = [row | {"output": "No."} for row in ROWS]

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


@pytest.fixture
def move(project, monkeypatch):
    """Go to another project, which has no records until something is written there."""

    def to(name):
        (project / name).mkdir(exist_ok=True)
        (project / name / "pyproject.toml").write_text("[tool.evenhand]\n")
        monkeypatch.chdir(project / name)
        return project / name

    to("home")
    return to


@pytest.fixture
def exported(project, move):
    """The file of a run that passed every row. The test goes on in another project."""
    with evenhand.run(name="nightly") as run:
        evenhand.score_file(ROWS, "exact_match")
    evenhand.export_run(run.id, project / "run.evenhand")
    move("away")
    return project / "run.evenhand"


def reports(cli, run, formats=("json", "html")):
    ran = [cli("report", run, "--format", format) for format in formats]
    assert [each.code for each in ran] == [0] * len(formats), ran
    return [each.out for each in ran]


def dump():
    with closing(sqlite3.connect(load_settings().records_dir / FILE_NAME)) as connection:
        return list(connection.iterdump())


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode()


def edit(path, change):
    """Rewrite a file's lines as a person could, so that gzip's checksum is right."""
    lines = list(map(json.loads, text_of(path).splitlines()))
    change(lines)
    path.write_bytes(gzip.compress("\n".join(json.dumps(line, separators=(",", ":")) for line in lines).encode()))


def first(lines, table):
    return next(line[1] for line in lines[1:] if line[0] == table)


def talk(id, *texts):
    return {"id": id, "messages": [{"role": "user", "content": text} for text in texts]}


def grade(*rows, checklist=CHECKLIST, **options):
    with evenhand.run() as run:
        evenhand.grade_file(list(rows), Checklist.from_dict(checklist), JUDGE, **options)
    return run.id


@pytest.mark.parametrize("records", ["records-4.sql", "../records-3.sql"])
def test_every_kind_of_run_gives_the_same_report_from_its_file_and_once_imported(records, project, move, cli):
    restore(records, project / "home" / ".evenhand" / FILE_NAME)
    if records == "records-4.sql":  # That release left its id in a run.
        assert cli("forget", "call-4").code == 0
    listed = cli("runs", "--limit", 100, "--json").json["runs"]
    assert len(listed) > 3
    files = {run["id"]: project / f"{run['id']}.evenhand" for run in listed}
    at_home = {id: reports(cli, id, ["json"]) for id in files}
    for id, path in files.items():
        assert evenhand.export_run(id, path) == id

    away = move("away")
    assert {id: reports(cli, path, ["json"]) for id, path in files.items()} == at_home
    assert [path.name for path in away.iterdir()] == ["pyproject.toml"]
    assert evenhand.import_runs(*files.values()) == list(files)
    assert {id: reports(cli, id, ["json"]) for id in files} == at_home
    by_id = {run["id"]: run for run in cli("runs", "--limit", 100, "--json").json["runs"]}
    assert by_id == {run["id"]: run for run in listed}


def test_a_file_holds_its_runs_texts_images_name_and_spending_and_no_other_runs(project, move, cli):
    own, other = noise(1, side=30), noise(2, side=30)
    rubric = evenhand.Rubric("Is it right?")
    with evenhand.run(name="nightly") as run:
        evenhand.score_file([{"input": "What?", "output": LONG.format("ours"), "image": own}], rubric, JUDGE)
    with evenhand.run(name="private"):
        evenhand.score_file([{"input": "Who?", "output": LONG.format("theirs"), "image": other}], rubric, JUDGE)
    at_home = reports(cli, run.id, ["html", "markdown", "json", "junit"])
    assert base64.b64encode(own).decode() in at_home[0]
    assert cli("runs", "export", run.id, project / "a.evenhand", "--json").json["run"] == run.id
    text = text_of(project / "a.evenhand")
    assert [each for each in ("theirs", "Who?", "private", base64.b64encode(other).decode()) if each in text] == []

    move("away")
    assert reports(cli, project / "a.evenhand", ["html", "markdown", "json", "junit"]) == at_home
    assert cli("runs", "import", project / "a.evenhand").out == f"Imported the run {run.id}.\n"
    assert reports(cli, run.id, ["html", "markdown", "json", "junit"]) == at_home
    [listed] = cli("runs", "--json").json["runs"]
    assert (listed["name"], listed["usage"]) == ("nightly", run.usage.to_dict())
    evenhand.export_run(None, project / "again.evenhand")
    assert (project / "again.evenhand").read_bytes() == (project / "a.evenhand").read_bytes()


def test_a_file_is_a_target_a_source_and_a_run_to_explain(exported, project, cli):
    questions = [{key: row[key] for key in ("id", "input", "expected")} for row in ROWS]
    targets = {"old:1": f"run:{exported}", "new": lambda input: "No."}
    with evenhand.run() as run:
        comparison = evenhand.compare_targets(questions, targets=targets, metrics=["exact_match"])
    assert "worse" in comparison.conclusion
    (project / "a:b").mkdir()
    evenhand.export_run(run.id, path := project / "a:b" / "compared")
    cli("runs", "delete", run.id)

    scores = evenhand.score_file(questions, "exact_match", targets={"old": f"run:{path}:old:1"})
    assert [item.result.score for item in scores.cases] == [1] * 30
    assert cli("sample", f"run:{path}", "-n", 3, "--json").json["rows"] == 6
    why = cli("why", path, "--judge", JUDGE, "--json")
    assert len(why.json["results"]) == 30, why.err
    loaded = pickle.loads(pickle.dumps(evenhand.load_run(path).evaluations[0]))
    assert len(list(loaded.cases)) == 30
    assert f"--target run:{exported}" in cli("score", exported, "--metric", "exact_match").err


def test_a_file_is_a_baseline_as_if_it_had_been_saved(exported, project, cli):
    assert cli("baseline", "save", exported, "--baseline", "saved.json").code == 0
    with evenhand.run():
        evenhand.score_file(WORSE, "exact_match")
    direct, saved = (cli("report", "--baseline", path, "--json").json["changes"] for path in (exported, "saved.json"))
    assert direct["verdict"] == "regressed"
    assert direct | {"baseline": None} == saved | {"baseline": None}
    before = exported.read_bytes()
    assert "it is an exported run" in cli("baseline", "save", "--baseline", exported).err
    assert exported.read_bytes() == before

    edit(exported, lambda lines: first(lines, "runs").update(status="interrupted"))
    ran = cli("report", "--baseline", exported)
    assert ran.code == 2 and "cannot be the baseline" in ran.err and "would have gaps" in ran.err


def test_a_file_gates_a_suite_and_a_test_run(project, move, cli):
    def write(folder, answer):
        cases = [{"id": f"q{n}", "input": f"Q{n}", "expect": {"equals": "Yes."}} for n in range(20)]
        (folder / "evals.yaml").write_text(json.dumps({"name": "s", "targets": {"v": "bot.py:bot"}, "cases": cases}))
        (folder / "bot.py").write_text(f"def bot(input):\n    return {answer!r}\n")
        call = f"evenhand.score_file({ROWS if answer == 'Yes.' else WORSE}, 'exact_match')"
        (folder / "test_it.py").write_text(f"import evenhand\ndef test_it():\n    {call}\n")

    write(project / "home", "Yes.")
    assert cli("run").code == cli("runs", "export", project / "suite.evenhand").code == 0
    assert cli("ci", "-q").code == cli("runs", "export", project / "tests.evenhand").code == 0
    write(move("away"), "No.")
    for command, file in (["run"], "suite.evenhand"), (["ci", "-q"], "tests.evenhand"):
        ran = cli(*command, "--fail-on-regression", "--baseline", project / file)
        assert ran.code == 1 and "fell from 1.00 to 0.00" in " ".join(ran.out.split()), ran
        assert cli("report", "--max-drop", 0.1, "--json").json["changes"]["verdict"] == "regressed"


def test_importing_again_changes_nothing_and_an_import_keeps_its_time(exported, cli):
    with evenhand.run(name="nightly") as later:
        evenhand.score_file(WORSE, "exact_match")
    [id] = evenhand.import_runs(exported, exported)
    before = dump()
    assert cli("runs", "import", exported, "--json").json["present"] == [id]
    assert dump() == before
    assert evenhand.load_run().id == later.id
    assert evenhand.load_run(id).info == evenhand.load_run(exported).info
    with closing(read_records(load_settings().records_dir)) as database:
        assert [work.run for work in NameStore(database).work("nightly")] == [id, later.id]


def test_a_run_from_a_clock_that_is_ahead_does_not_stay_the_last(exported):
    edit(exported, lambda lines: first(lines, "runs").update(updated=time.time() + 3600))
    evenhand.import_runs(exported)
    with evenhand.run() as later:
        evenhand.score_file(WORSE, "exact_match")
    assert evenhand.load_run().id == later.id


@pytest.mark.parametrize("order", [["part", "whole"], ["whole", "part"]])
def test_of_two_copies_of_a_run_the_later_stands(order, project, move):
    with evenhand.run() as run:
        evenhand.score_file(ROWS, "exact_match")
        evenhand.export_run(run.id, project / "part")
        evenhand.score_file(WORSE, "exact_match")
    evenhand.export_run(run.id, project / "whole")
    for folder, batches in {"apart": [order[:1], order[1:]], "together": [order]}.items():
        move(folder)
        for batch in batches:
            evenhand.import_runs(*(project / name for name in batch))
        stored = evenhand.load_run(run.id)
        assert (stored.info.status, [len(list(each.cases)) for each in stored.evaluations]) == ("done", [30, 30])


def test_a_forgotten_conversation_and_later_messages_are_not_exported(project, move, server, cli):
    server.handler = by_keyword
    run = grade(talk("ada", "Lovelace's budget?"), talk("bo", "The budget?"), by="id")
    grade(talk("bo", "The budget?", "A secret about the timeline."), talk("cy", "Another run's risks."))
    assert cli("forget", "ada").code == 0
    evenhand.export_run(run, path := project / "a.evenhand")
    assert [each for each in ('"ada"', "Lovelace", "secret", "Another") if each in text_of(path)] == []

    move("away")
    evenhand.import_runs(path)
    [kept] = evenhand.load_run(run).evaluations[0]
    assert (kept.id, list(kept.covered)) == ("bo", ["budget"])
    [went_on] = evenhand.load_run(grade(talk("bo", "The budget?", "The timeline?"))).evaluations[0]
    assert (went_on.revision, list(went_on.covered)) == (2, ["budget", "timeline"])
    assert cli("forget", "bo").code == 0
    assert evenhand.import_runs(path) == []
    assert evenhand.load_conversation("bo") is None


def test_a_conversation_that_an_earlier_release_deleted_must_be_erased_first(project, move, server):
    server.handler = by_keyword
    run = grade(talk("ada", "The budget?"))
    with closing(sqlite3.connect(project / "home" / ".evenhand" / FILE_NAME)) as connection, connection:
        connection.execute("DELETE FROM conversations")
    with pytest.raises(InputError, match="still names the conversation 'ada'"):
        evenhand.export_run(run, "a.evenhand")
    evenhand.forget_conversation("ada")
    evenhand.export_run(run, "a.evenhand")
    assert '"ada"' not in text_of(project / "home" / "a.evenhand")


def test_a_conversation_is_merged_and_the_run_keeps_its_own_grade(project, move, server):
    server.handler = by_keyword
    run = grade(talk("bo", "The budget?"))
    evenhand.export_run(run, path := project / "a.evenhand")
    move("away")
    other = grade(talk("bo", "The budget?"), checklist={"items": [{"id": "risks", "description": "Asks of risks"}]})
    evenhand.import_runs(path)
    [theirs], [ours] = (evenhand.load_run(id).evaluations[0] for id in (run, other))
    assert (theirs.revision, list(theirs.covered), ours.revision, list(ours.covered)) == (2, ["budget"], 1, [])


def test_a_conflict_with_the_records_imports_none_of_the_files(exported, project, move, server):
    server.handler = by_keyword
    evenhand.export_run(grade(talk("bo", "The budget?")), path := project / "a.evenhand")
    move("third")
    grade(talk("bo", "Somebody else's risks?"))
    before = dump()
    with pytest.raises(InputError, match=r"a.evenhand: Turn 1 of the conversation 'bo' differs.*Nothing was imported"):
        evenhand.import_runs(exported, path)
    assert dump() == before

    evenhand.import_runs(exported)
    edit(exported, lambda lines: first(lines, "runs").update(started=5.0))
    with pytest.raises(InputError, match="another run has that id"):
        evenhand.import_runs(exported)


def test_a_key_that_an_earlier_release_stored_is_not_exported(project, move, monkeypatch):
    key = "sk-live-4f9a8b7c6d5e4f3a2b1c"
    with evenhand.run() as run:
        evenhand.score_file([{"input": key, "output": LONG.format(key), "expected": "No."}], "exact_match")
    monkeypatch.setenv("SHOP_API_KEY", key)
    evenhand.export_run(run.id, path := project / "a.evenhand")
    assert key not in text_of(path)
    [item] = evenhand.load_run(path).scored_cases()
    assert item.case.output == LONG.format(item.case.input)


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


BYTES = {
    "it is empty": lambda data: b"",
    "it is cut short": lambda data: data[:-9],
    "is damaged": flip,
    "added to it": lambda data: data + data,
    "is not a file from `evenhand runs export`": lambda data: b"SQLite format 3\0" + data,
}
LINES = {
    "written by a newer evenhand": lambda lines: lines[0].update(version=2, records=None),
    "newer evenhand. Upgrade": lambda lines: lines[0].update(records=99),
    "a kind of result from a newer": lambda lines: first(lines, "evaluations").update(kind="novel"),
    "cut short": lambda lines: lines.pop(),
    "taken out": lambda lines: lines.pop(-2),
    "does not match its hash": lambda lines: first(lines, "texts").update(text="Forged."),
    "a text that it refers to is absent": lambda lines: first(lines, "items").update(data=f'"\\u0000{"a" * 22}"'),
    "no proper id": lambda lines: first(lines, "runs").update(id="../outside"),
    "no proper key": lambda lines: first(lines, "evaluations").update(key="../outside"),
    "a line of an unknown kind": lambda lines: lines.insert(2, ["ledger", {"held": 1}]),
    "a value that is unknown": lambda lines: first(lines, "items").update({"data) VALUES (1); --": 1}),
    "of the wrong type": lambda lines: first(lines, "runs").update(min_coverage="all"),
    "a result in it cannot be read": lambda lines: lines[-2][1].update(data='{"case": 1}'),
    "is absent, or is there twice": lambda lines: lines.insert(2, lines[1]),
}


@pytest.mark.parametrize("cause", BYTES | LINES)
def test_a_bad_file_is_refused_with_its_cause_and_changes_nothing(cause, exported, project, cli):
    (bad := project / "bad.evenhand").write_bytes(BYTES.get(cause, bytes)(exported.read_bytes()))
    if cause in LINES:
        edit(bad, LINES[cause])
    for command in (
        ["runs", "import", exported, bad],
        ["report", bad, "--output", "a.json"],
        ["baseline", "save", bad],
    ):
        ran = cli(*command)
        assert ran.code == 2 and cause in " ".join(ran.err.split()) and "bad.evenhand" in ran.err, ran
    assert [path.name for path in (project / "away").iterdir()] == ["pyproject.toml"]


@pytest.mark.parametrize("change", [{"media_type": 'image/png" alt="'}, {"digest": "0" * 24}, {"url": "http://a.test"}])
def test_an_image_that_is_not_as_described_is_refused(change, project):
    with evenhand.run() as run:
        evenhand.score_file([{"output": "A", "image": noise(1, side=8)}], evenhand.Rubric("Right?"), JUDGE)
    evenhand.export_run(run.id, path := project / "a.evenhand")
    edit(path, lambda lines: first(lines, "images").update(change))
    with pytest.raises(InputError, match="an image is not what it is said to be"):
        evenhand.load_run(path)


@pytest.mark.parametrize("limits", [{"MAX_LINE_BYTES": 300}, {"MAX_LINE_BYTES": 5000, "MAX_RATIO": 1}])
def test_a_file_past_a_limit_is_neither_read_nor_written(limits, exported, move, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(run_files, name, value)
    with pytest.raises(InputError, match=r"run\.evenhand is too large"):
        evenhand.load_run(exported)
    home = move("home")
    with pytest.raises(InputError, match="too large to be read back"):
        evenhand.export_run(None, "a.evenhand")
    assert sorted(path.name for path in home.iterdir()) == [".evenhand", "pyproject.toml"]


def test_an_export_replaces_only_another_export(exported, move, cli):
    home = move("home")
    (home / "cases.csv").write_text("input\nQ\n")
    id = evenhand.load_run().id
    refusals = {
        "is no exported run": [id, "cases.csv"],
        "it is also the input": [id, f".evenhand/{FILE_NAME}"],
        "also the input": [exported, exported],
        "not an ordinary file": [id, ".evenhand"],
        "No such file": [id, "absent/a.evenhand"],
        "Name the file to write": [id],
        "as in: evenhand runs export x.evenhand": ["x.json"],
        "Unknown run": ["latest", "a.evenhand"],
    }
    for cause, arguments in refusals.items():
        ran = cli("runs", "export", *arguments)
        assert ran.code == 2 and cause in ran.err, ran
    assert (home / "cases.csv").read_text() == "input\nQ\n"
    assert cli("runs", "export", exported).code == 0
    assert "Cannot read absent.evenhand" in cli("report", "absent.evenhand").err


def test_a_dry_run_imports_nothing(exported, project):
    with evenhand.run(dry_run=True):
        assert evenhand.import_runs(exported) == []
    assert not (project / "away" / ".evenhand" / FILE_NAME).exists()


def test_a_named_job_has_the_same_history_once_it_is_imported(project, move):
    for day, rows in enumerate([ROWS, ROWS, WORSE]):
        with evenhand.run() as run:
            evenhand.score_file([row | {"input": f"{day} {row['id']}"} for row in rows], "exact_match", name="prod")
        evenhand.export_run(run.id, project / f"{day}.evenhand")
    at_home = evenhand.load_history("prod")
    move("away")
    evenhand.import_runs(*project.glob("*.evenhand"))
    assert at_home.drift and evenhand.load_history("prod").to_dict() == at_home.to_dict()


def test_an_acceptance_stays_in_the_records_where_it_was_given(project, move):
    for day, rows in enumerate([ROWS, ROWS, WORSE]):
        with evenhand.run(name="prod"):
            evenhand.score_file([row | {"input": f"{day} {row['id']}"} for row in rows], "exact_match")
    accepted = evenhand.load_history("prod", accept=True)
    for run in accepted.runs:
        evenhand.export_run(run.id, project / f"{run.id}.evenhand")
    move("away")
    evenhand.import_runs(*project.glob("*.evenhand"))
    assert not accepted.drift and evenhand.load_history("prod").drift
