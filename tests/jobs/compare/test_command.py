import json
import re
import sys
from xml.etree import ElementTree

import pytest

import evenhand
from evenhand import TargetComparison, load_run
from evenhand.core.figures import Interval
from evenhand.jobs.compare.blocks import targets_table
from evenhand.jobs.compare.summaries import TargetSummary
from evenhand.judging.metrics.pairwise import PURPOSE
from harness.batches import BatchDesk
from harness.public_data import ROOT
from harness.server import Server
from tests.jobs.compare.conftest import correctness

BOTH = ["compare", "questions.jsonl", "--target", "bot:v1", "--target", "bot:v2"]
EXACT = ["--metric", "exact_match"]


def test_better_overall_but_worse_on_refunds_is_mixed(cli, app, judge):
    ran = cli(*BOTH, *judge, "--by", "category", "--json")
    data = ran.json
    assert (ran.code, data["verdict"], len(app())) == (0, "mixed", 200)
    assert data["conclusion"].startswith("bot:v2 is better overall, +0.15 (0.0")
    assert data["conclusion"].endswith("but worse on refunds: 15 of 15 fell.")
    (change,) = data["changes"]
    assert [change[key] for key in ("target", "metric", "difference", "better", "worse")] == [
        *("bot:v2", "answer_correctness", 0.15, 30, 15)
    ]
    assert 0 < change["low"] < 0.15 < change["high"]
    assert [(each["value"], each["regressed"]) for each in data["slices"][:2]] == [
        ("refunds", True),
        ("billing", False),
    ]
    assert {"failed", "cost", "latency_p50", "latency_p95"} <= data["targets"]["bot:v1"].keys()

    gated = cli(*BOTH, *judge, "--by", "category", "--fail-on-regression", "--output", "cases.csv")
    assert (gated.code, gated.out.splitlines()[0]) == (1, data["conclusion"])
    places = [gated.out.index(text) for text in ("answer_correctness", "By category", "It is wrong.", "Latency")]
    assert places == sorted(places)
    assert re.search(r"\nanswer_correctness +0.70 → 0.85 +\+0.15 \(0.0\d to 0.2\d\) +30 +15 +better", gated.out)
    assert "where category is refunds" in gated.err
    assert cli(*BOTH, *judge, "--fail-on-regression").code == 0


def test_the_readme_shows_what_the_example_prints(cli, monkeypatch):
    examples = (ROOT / "README.md").read_text().split("$ evenhand ")
    command, *shown = next(each for each in examples if each.startswith("compare")).split("```")[0].splitlines()
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "80")  # A wider terminal also draws the intervals.
    printed = cli(*command.replace("examples/", f"{ROOT}/examples/").split()).out.splitlines()
    assert [line.split() for line in printed[: len(shown)]] == [line.split() for line in shown]


def test_the_stored_result_is_whole_in_every_format(cli, app):
    data = cli(*BOTH, *EXACT, "--by", "category", "--json").json
    (stored,) = load_run().evaluations
    assert isinstance(stored, TargetComparison)
    of_the_run = {"usage": data["usage"], "run_id": load_run().id}
    assert {**stored.to_dict(), "results": list(stored.results()), **of_the_run} == data
    report = cli("report", "--json").json
    assert (report["cases"], report["summaries"][0]["slices"]) == (data["results"], data["slices"])
    assert "| refunds | 15 | 1.00 → 0.00 |" in cli("report").out
    junit = ElementTree.fromstring(cli("report", "--format", "junit").out)
    assert [each.get("name") for each in junit.findall(".//testcase[failure]")] == [
        "bot:v2 on exact_match where category is refunds"
    ]


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        ("", "absent:v2", "absent:v2 cannot be imported. ModuleNotFoundError"),
        ("", "other.py:v2", "has no attribute 'v2'"),
        ("", "absent.py:v2", "cannot be imported. FileNotFoundError"),
        ("import os\nKEY = os.environ['ABSENT']", "other.py:v2", "KeyError: 'ABSENT' (other.py, line 2)"),
        ("def v2(:", "other.py:v2", "SyntaxError"),
        ("v2 = 3", "other.py:v2", "is not a function or a model"),
        ("", "mistral", "a model with its provider"),
        ("", "run:1", "No run is recorded"),
        ("def v2(question, region): ...", "other.py:v2", "no column matches 'region'"),
        ("def v2(text, region): ...", "other.py:v2", "no column matches 'text' and 'region'"),
        ("def v2(): ...", "other.py:v2", "it has no parameter"),
        ("def v2(text):\n    return 1 / 0", "other.py:v2", "ZeroDivisionError: division by zero (other.py, line 2)"),
    ],
)
def test_a_bad_target_is_refused_before_the_judge_is_paid(cli, app, judge, server, project, source, target, said):
    (project / "other.py").write_text(source)
    ran = cli(*BOTH[:-1], target, *judge)
    assert (ran.code, ran.out, server.calls) == (2, "", [])
    assert said in ran.err and "Traceback" not in ran.err
    assert len(app()) <= 50


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--metric", "faithfulness", "--target", "gpt-4o"], "no 'context' column"),
        (["--judge", "nonesuch"], "Unknown judge"),
        (["--system", "bot:v1=Be brief"], "Unknown model target 'bot:v1'"),
        (["--target", "gpt-4o", "--system", "gpt-4o=@absent.txt"], "absent.txt cannot be read"),
        (["--adaptive", "--batch"], "cannot use --batch"),
    ],
)
def test_other_bad_input_runs_no_function(cli, app, options, said):
    ran = cli(*BOTH, *options)
    assert (ran.code, app()) == (2, [])
    assert said in ran.err


def test_a_file_of_questions_with_no_target_asks_for_one(cli, questions):
    assert "give a --target for each version" in cli(*BOTH[:2], *EXACT).err


def test_files_that_name_one_model_are_told_apart_by_file(cli, project):
    for name in ("old.csv", "new.csv"):
        (project / name).write_text("input,model,output,expected\nq,m,a,a\n")
    refused = cli("compare", "old.csv", "new.csv", *EXACT)
    assert "a comparison needs" in refused.err and "--map model=file" in refused.err and "--target" not in refused.err
    assert "new against old" in cli("compare", "old.csv", "new.csv", *EXACT, "--map", "model=file").out


def test_progress_counts_outputs_apart_from_judging():
    with evenhand.run() as run:
        evenhand.score_file([{"input": "q", "expected": "a"}] * 30, "exact_match", targets=lambda input: "a")
    assert (run.progress.done, run.progress.total) == (30, 30)


def test_one_model_is_compared_under_two_prompts(cli, questions, server, project):
    (project / "terse.txt").write_text("right")
    server.handler = lambda call: call.system or "wrong"
    ran = cli(*BOTH[:2], "--target", "gpt-4o", "--target", "terse=gpt-4o", "--system", "terse=@terse.txt", *EXACT)
    assert ran.out.startswith("terse is better than gpt-4o overall, +1.00")


def test_a_dry_run_calls_no_function_and_says_so(cli, app, judge, server):
    ran = cli(*BOTH, "--target", "gpt-4o", *judge, "--dry-run", "--adaptive", "--json")
    assert (ran.code, app(), server.calls) == (0, [], [])
    assert {name: each["calls"] for name, each in ran.json["by_metric"].items()} == {
        "targets": 100,
        "answer_correctness": 300,
    }
    assert "checks bot:v1 and bot:v2 but calls no target" in ran.err


def test_a_batch_runs_each_function_once(cli, app, judge, monkeypatch):
    desk = BatchDesk(Server())
    desk.server.start().handler = lambda call: correctness(call) if call.schema else "right"
    for name, value in desk.server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("evenhand.llm.gateway.batches.FIRST_POLL", 0.01)
    try:
        ran = cli(*BOTH, "--target", "gpt-4o", *judge, "--batch", "--json")
    finally:
        desk.server.stop()
    assert (ran.code, [each["difference"] for each in ran.json["changes"]]) == (0, [0.15, 0.3])
    assert len(app()) == len(set(app())) == 200
    assert {(call.model, bool(call.path)) for call in desk.server.calls} == {("gpt-4o", True), ("gpt-4o-mini", False)}
    assert "Resuming" not in cli(*BOTH, *EXACT, "--resume").err


def test_a_run_that_spent_its_budget_goes_on_with_the_same_outputs(cli, app, judge, server):
    short = cli(*BOTH, *judge, "--budget", 0.002, "--json")
    assert (short.code, short.json["verdict"], server.bill <= 0.002) == (3, "unknown", True)
    assert (cli(*BOTH, *judge, "--resume").code, len(app())) == (0, 200)


def test_a_run_killed_while_judging_is_reported_with_no_finding(cli, app, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("evenhand.jobs.compare.job.find_changes", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cli(*BOTH, *EXACT, "--by", "category")
    (partial,) = load_run().evaluations
    assert (partial.verdict, partial.regressions, partial.slices[0].worse) == ("unknown", [], 15)
    assert "did not finish (failed), so these are its results so far. 100 cases had been compared." in cli("report").out


def test_score_takes_targets_and_its_run_is_one(cli, app, project):
    (project / "other.py").write_text("def flaky(id): return 1 / (id % 4)\ndef anything(output): return 1")
    scored = cli("score", *BOTH[1:], *EXACT, "--json").json
    assert {name: each["mean"] for name, each in scored["models"].items()} == {"bot:v1": 0.7, "bot:v2": 0.85}
    flaky = cli("score", "questions.jsonl", "--target", "other.py:flaky", "--metric", "other:anything", "--json").json
    sys.modules.pop("other")
    assert (flaky["mean"], flaky["results"][3]["reason"][:27]) == (0.75, "It raised ZeroDivisionError")
    assert cli("score", *BOTH[1:4], *EXACT, "--fail-under", 0.8).code == 1
    ran = cli("compare", "questions.jsonl", "--target", f"run:{load_run().id}", *BOTH[4:], *EXACT, "--json")
    assert (ran.json["changes"][0]["difference"], len(app())) == (0.15, 400)


def test_rank_takes_targets(cli, app, server):
    def prefers_right(call):
        return {"reason": "Right.", "winner": "A" if call.section("answer_a") == "right" else "B"}

    server.handler = prefers_right
    ranked = cli("rank", *BOTH[1:], "--judge", "gpt-4o", "--by", "category", "--json").json
    assert (ranked["best_model"], len(server.calls), len(ranked["slices"])) == ("bot:v2", 90, 4)
    assert "does not go with --votes" in cli("rank", *BOTH[1:], "--votes").err


@pytest.mark.parametrize(("mark", "code"), [(0.8, 0), (0.98, 1)])
def test_score_stops_once_the_mean_is_clear_of_the_mark(cli, project, mark, code):
    rows = [
        {"output": int(n % 10 > 0 and n > 8), "expected": 1, "topic": "rare" if n < 8 else "usual"} for n in range(800)
    ]
    (project / "rows.json").write_text(json.dumps(rows))
    ran = cli("score", "rows.json", *EXACT, "--adaptive", "--fail-under", mark, "--by", "topic", "--json")
    data = ran.json
    assert (ran.code, data["adaptive"]["of"]) == (code, 800)
    assert data["asked"] == data["adaptive"]["cases"] < 400
    assert [(each["value"], each["asked"], each["mean"]) for each in data["slices"][:1]] == [("rare", 8, 0)]
    assert "--fail-under" in cli("score", "rows.json", *EXACT, "--adaptive").err


def test_a_checklist_compares_versions(cli, server, project):
    def handler(call):
        return json.dumps({"sorry": {"covered": "Sorry" in call.section("output"), "quote": "Sorry", "reason": ""}})

    server.handler = handler
    (project / "list.csv").write_text("id,description\nsorry,Apologises\n")
    (project / "answers.csv").write_text("prompt,v1,v2\n" + "".join(f"Late {n}?,Yes.,Sorry.\n" for n in range(12)))
    [change] = cli("compare", "answers.csv", "--checklist", "list.csv", "--json").json["changes"]
    assert (change["metric"], change["difference"], change["finding"]) == ("checklist", 1, "better")


@pytest.mark.parametrize(("others", "rates"), [("b", ["25%", "75%"]), ("bc", ["-", "75%", "75%"])])
def test_each_targets_win_rate_is_against_another(others, rates):
    def summary(rate):
        unknown = dict.fromkeys(("cost", "latency_p50", "latency_p95"))
        return TargetSummary(outputs=4, failed=0, blank=0, scores={PURPOSE: rate}, **unknown)

    won = summary(Interval(0.75, 0.5, 0.875))
    table = targets_table({"a": summary(Interval(0.5, 0.5, 0.5)), **dict.fromkeys(others, won)})
    assert [row[1] for row in table.rows] == rates
    assert table.bars[0] == Interval(0.25, 0.125, 0.5) if others == "b" else table.headers[1] == "Win rate (against a)"
