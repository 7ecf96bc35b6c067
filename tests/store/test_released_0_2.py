"""What 0.2.0 stored opens whole. Only public names are used here, so no change inside the package is a reason to edit.

That release wrote all of released/0.2.0 from invented data, against the loopback server. `project/` is a user's code.
`reports/`, `runs.json`, `conversations.json` and `attributes.json` are what it then read from `records-4.sql`.
"""

import csv
import html
import json
import re
import shutil
from operator import attrgetter
from xml.etree import ElementTree

import pytest

import evenhand
from tests.support.released import SAMPLES, lost, restore, sample, users_code

RUNS = {path.stem: sample(path)["run"]["id"] for path in sorted((SAMPLES / "reports").glob("*.json"))}
ATTRIBUTES = sample("attributes.json")
LABELLING = {
    "yes-no": ["--for", "score", "--rubric", "Right?"],
    "points": ["--rubric", "Right?", "--scale", 1, 5],
    "pairs": ["--criteria", "Kind first"],
    "items": ["--checklist", "checklist.yaml"],
}


@pytest.fixture
def app(project):
    return users_code(project)


@pytest.fixture(params=["read as they are", "written to"])
def records(request, project, server):
    restore("records-4.sql", project / ".evenhand" / "evenhand-records.sqlite3")
    if request.param == "written to":  # Which migrates them in place.
        with evenhand.run():
            evenhand.score("exact_match", "Nine", expected="Nine")
    yield
    assert not server.calls


def report(cli, name, format):
    baseline = ["--baseline", SAMPLES / "baseline-suite-1.json"] * (name == "pytest")
    ran = cli("report", RUNS[name], "--format", format, *baseline)
    assert ran.code == 0, ran.err
    return ran.out


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_every_run_is_listed(records, cli):
    then, now = sample("runs.json")["runs"], cli("runs", "--limit", 100, "--json").json["runs"]
    assert lost(then, now[-len(then) :]) == []
    assert {run["id"] for run in then} == set(RUNS.values())


@pytest.mark.parametrize("name", RUNS)
def test_a_report_has_all_that_it_had(records, cli, name):
    then = sample(f"reports/{name}.json")
    missing = lost(then, json.loads(report(cli, name, "json")))
    if name == "pytest":  # A suite stores only its checks. The rest is worked out by today's rules.
        worked_out = re.compile(r"\S+\.(inputs|low|high|p_value|verdict|conclusion) ")
        missing = [each for each in missing if not worked_out.match(each)]
    assert not missing, "\n".join(missing)
    for format, stored_texts in ATTRIBUTES[name]["shown"].items():
        page = html.unescape(report(cli, name, format))
        page = page.replace("\\", "") if format == "markdown" else page
        assert [text for text in (then["conclusion"], *stored_texts) if text not in page] == [], format
    tests = ElementTree.fromstring(report(cli, name, "junit")).iter("testcase")
    then_cases = ATTRIBUTES[name]["junit"]
    if name == "pytest":  # One metric fell in three tests, which are now too few to pass.
        then_cases = [*then_cases[:-1], ["Changes from the baseline", "error"]]
    assert [[each.get("name"), *(part.tag for part in each)] for each in tests] == then_cases


def follow(value, path):
    """`a.b` is an attribute, `a()` a call whose items are listed, and `a[].b` the attribute of each item."""
    head, each, rest = path.partition("[].")
    found = attrgetter(head.removesuffix("()"))(value)
    if each:
        return [follow(item, rest) for item in found]
    return list(found()) if head.endswith("()") else found


@pytest.mark.parametrize("name", RUNS)
def test_a_loaded_run_has_the_same_attributes(records, name):
    run = evenhand.load_run(RUNS[name])
    assert run.id == RUNS[name]
    for then, evaluation in zip(ATTRIBUTES[name]["evaluations"], run.evaluations, strict=True):
        assert then["type"] is None or isinstance(evaluation, getattr(evenhand, then["type"]))
        assert lost(then["has"], {path: follow(evaluation, path) for path in then["has"]}) == []


@pytest.mark.filterwarnings("ignore:model has outputs for 1 of the 2")
def test_a_stored_runs_outputs_are_still_a_target(records):
    rows = [{"id": f"q{number}", "input": f"Q{number}", "expected": f"A{number}"} for number in range(8)]
    targets = {name: f"run:{RUNS['compare-scores']}:{name}" for name in ("v1", "v2")}
    now = evenhand.compare_targets(rows, targets=targets, metrics=["exact_match"]).to_dict()["targets"]
    then = sample("reports/compare-scores.json")["summaries"][0]["targets"]
    for name in targets:  # That release interpolated it, which gave less than the slowest of so few.
        assert then[name]["latency_p95"] < now[name]["latency_p95"]
    assert lost({name: each | {"latency_p95": now[name]["latency_p95"]} for name, each in then.items()}, now) == []
    scores = evenhand.score_file(rows[2:3], "exact_match", targets={"v2": targets["v2"]})
    assert [(each.case.context, each.case.trajectory, each.case.metadata) for each in scores.cases] == [
        (["Found."], [{"name": "find"}], {"shelf": 4})
    ]
    scores = evenhand.score_file(rows[:2], "exact_match", targets={"model": f"run:{RUNS['score-targets']}:model"})
    assert [each.result.score for each in scores.cases] == [None, 1]  # The provider failed, which is not a zero.


def test_conversations_keep_their_records_and_regrade_the_same(records, app):
    checklist = evenhand.Checklist.load("checklist.yaml")
    for id, then in sample("conversations.json").items():
        assert lost(then, evenhand.load_conversation(id)) == []
        if then["revisions"]:
            grade = evenhand.Conversation(checklist, id).grade()
            assert (grade.total, grade.revision) == (then["total"], then["revision"])


def test_an_exported_conversation_restores_whole(server, project):
    state = sample("conversation-state-1.json")
    chat, then = evenhand.Conversation.restore(state), sample("conversations.json")["call-2"]
    assert lost(then, evenhand.load_conversation("call-2")) == []
    assert (chat.grade().total, chat.grade().revision) == (then["total"], then["revision"])
    assert not server.calls


def test_a_suites_baseline_pairs_with_all_its_checks(app, cli, project, monkeypatch):
    monkeypatch.setenv("EVENHAND_JUDGE_MODEL", "gpt-4o-mini")
    shutil.copy(SAMPLES / "baseline-suite-1.json", project / "evenhand-baseline.json")
    ran = cli("ci", "--fail-on", "new", "--json")
    changes, then = ran.json["changes"], sample("baseline-suite-1.json")
    assert (changes["not_comparable"], changes["new"], changes["vanished"]) == ([], [], [])
    assert (ran.code, changes["paired"], changes["failed_tests"]) == (0, len(then["checks"]), 2)
    assert [each["metric"] for each in changes["metrics"] if each["before"] != each["after"]] == []


def test_a_files_baseline_pairs_with_all_its_rows(app, cli):
    assert cli("score", "few.jsonl", "--rubric", "Right?", "--judge", "gpt-4o-mini").code == 0
    changes = cli("report", "--baseline", SAMPLES / "baseline-file-1.json", "--json").json["changes"]
    assert (changes["paired"], changes["not_comparable"], changes["new"], changes["vanished"]) == (6, [], [], [])


def test_a_stored_run_gives_the_same_baseline(records, cli, project):
    assert cli("baseline", "save", RUNS["score-labels"]).code == 0
    assert lost(sample("baseline-file-1.json")["checks"], read(project / "evenhand-baseline.json")["checks"]) == []


def test_a_saved_program_keeps_its_prompts_and_figures(app):
    then = sample("program-2.json")
    result = evenhand.Optimization.load(SAMPLES / "program-2.json", app["route"])
    assert lost({key: then[key] for key in then.keys() - {"format", "version"}}, result.to_dict()) == []
    prompts = app["route"].load(SAMPLES / "program-2.json").prompts
    for step in then["steps"]:
        prompt = prompts[step["step"]]
        demos = [{"input": each.input, "output": each.output} for each in prompt.demos]
        assert {"instruction": prompt.instruction, "demos": demos} == step["after"]


@pytest.mark.filterwarnings("ignore:No template gives every message")
def test_a_saved_or_recorded_program_exports_the_same_requests(records, app, project):
    saved = evenhand.Optimization.load(SAMPLES / "program-2.json", app["route"])
    for result in (saved, *evenhand.load_run(RUNS["optimize"]).evaluations):
        result.export("requests.json")
        assert lost(sample("program-export-1.json"), read(project / "requests.json")) == []


def test_an_aligned_judge_keeps_its_name_and_what_it_learnt(app, server):
    """The name holds a version, which follows what was learnt and which baselines are paired by."""
    names = {name: evenhand.load_judge(name).name for name in sample("judges.json")}
    assert names == sample("judges.json")
    server.script({"reason": "So.", "score": 4})
    assert evenhand.score("answer_relevance", "Fine", input="Well?", judge="judge-scale.json").score == 0.25


@pytest.mark.parametrize("kind", LABELLING)
def test_a_backup_puts_lost_labels_back(kind, app, project, spawn):
    shutil.copy(SAMPLES / "labels" / f"{kind}-empty.csv", project / "labels.csv")
    shutil.copy(SAMPLES / "labels" / f"{kind}-backup-1.json", project / ".labels.csv.backup")
    process = spawn("label", "to_label.jsonl", "-n", 3, "--no-browser", *LABELLING[kind])
    assert process.stdout.readline(), process.stderr.read()  # The address comes once the file is written.
    then, now = (
        list(csv.DictReader(path.read_text("utf-8").splitlines(keepends=True)))
        for path in (SAMPLES / "labels" / f"{kind}.csv", project / "labels.csv")
    )
    assert [{name: row[name] for name in then[0]} for row in now] == then
    assert (
        lost(sample(f"labels/{kind}-backup-1.json")["answers"], read(project / ".labels.csv.backup")["answers"]) == []
    )
