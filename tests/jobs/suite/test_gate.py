import json
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from evenhand import compare_targets, run_suite


def cases(count=80):
    """Two of them have an expectation that the others lack."""
    rare = [{"regex": "Right"}] * 2 + [{}] * count
    return [{"id": f"c{n}", "input": str(n), "expect": {"contains": "Right", **rare[n]}} for n in range(count)]


def wrong_on(count):
    return lambda input: "Wrong." if int(input) < count else "Right."


def test_the_pass_rate_counts_trials(suite, cli):
    for rate, code in ((0.9, 0), (0.91, 1)):
        suite({"cases": cases(10), "trials": 2, "gate": {"pass_rate": rate}}, bot=wrong_on(1))
        ran = cli("run", "--json")
        assert (ran.code, ran.json["passed"], ran.json["failed"]) == (code, 18, 2)
    assert 'name="Suite evals"><failure' in cli("report", "--format", "junit").out


def test_a_slow_target_misses_the_gate(suite):
    suite({"cases": cases(2), "gate": {"latency_p95": 0.01}}, bot=lambda input: time.sleep(0.03) or "Right.")
    [shortfall] = run_suite().shortfalls
    assert "latency_p95" in shortfall


def test_a_baseline_gates_on_changes(suite, cli):
    suite({"cases": cases()}, bot=wrong_on(0))
    ran = cli("run", "--max-drop", 0.05)
    assert ran.code == 3 and "baseline save" in ran.out
    assert cli("baseline", "save").code == 0
    assert cli("run", "--max-drop", 0.05).code == 0  # Two cases could never rule it out for `regex`.
    suite({"cases": cases()}, bot=wrong_on(1))
    assert [cli("run", *options).code for options in ([], ["--fail-on-regression"], ["--max-drop", 0.02])] == [1, 1, 3]
    suite({"cases": cases(), "gate": {"pass_rate": 0.5}}, bot=wrong_on(12))
    ran = cli("run", "--json")
    assert (ran.code, ran.json["gate"]["changes"]["verdict"]) == (1, "regressed")
    red = cli("report", "--format", "html").out
    assert "Regression" in red and "as it was when the run used it" in red
    assert cli("baseline", "save").code == 0 and cli("report", "--format", "html").out == red


SAFE = {"id": "safe", "input": "99", "expect": {"never_calls": "wipe"}}


def calling(*names):
    return lambda input: {"output": "Right.", "trajectory": [{"name": name, "arguments": {}} for name in names]}


def test_a_gate_on_changes_fails_for_a_new_forbidden_call_or_a_new_failing_case(suite, cli):
    known = {"cases": [*cases(40), SAFE], "gate": {"max_drop": 0.3}}
    suite(known, bot=calling())
    cli("run"), cli("baseline", "save")
    ran = cli("run", "--json")
    assert ran.code == 0 and "(never_calls and regex cover only some" in ran.json["gate"]["changes"]["conclusion"]
    suite(known, bot=calling("wipe"))
    ran = cli("run", "--json")
    assert ran.code == 1 and "newly makes a forbidden call in 1 case: safe" in ran.json["conclusion"]
    more = [*known["cases"], {"id": "new", "input": "new", "expect": {"contains": "Other"}}]
    for gate, code in (({"max_drop": 0.3}, 1), ({"max_drop": 0.3, "pass_rate": 0.9}, 0)):
        suite({"cases": more, "gate": gate}, bot=calling())
        assert cli("run").code == code


def test_a_forbidden_call_that_the_first_target_does_not_make_fails(suite):
    wanted = {"cases": [*cases(40), SAFE], "gate": {"max_drop": 0.3}}
    suite(wanted, old=calling(), new=calling("wipe"))
    result = run_suite()
    assert not result and result.conclusion.startswith("Failed: new newly makes a forbidden call")
    suite(wanted, old=calling("wipe"), new=calling("wipe"))
    assert run_suite()


def test_the_last_run_of_a_suite_is_the_one_that_is_saved(suite, project):
    from evenhand import load_run
    from evenhand.jobs.gate.saving import save_baseline

    for wrong in (3, 0):
        suite({"cases": cases(3)}, bot=wrong_on(wrong))
        run_suite()
    run = load_run()
    assert len(run.evaluations) == 2
    save_baseline(replace(run, info=replace(run.info, status="done")), project / "saved.json")
    assert [line["passed"] for line in json.loads((project / "saved.json").read_text())["checks"]] == [True] * 8


def test_a_changed_expectation_is_not_compared(suite, cli):
    suite({"cases": cases(3)}, bot=wrong_on(0))
    cli("run"), cli("baseline", "save")
    suite({"cases": [*cases(2), {"id": "c2", "input": "2", "expect": {"contains": "R"}}]}, bot=wrong_on(0))
    ran = cli("run", "--json")
    assert ran.code == 3 and "not comparable" in ran.json["conclusion"]
    assert (cli("baseline", "save", "--prune").code, cli("run").code) == (0, 0)


def test_suites_and_scored_files_share_a_baseline(suite, cli, project):
    (project / "rows.csv").write_text("id,output,expected\nc0,a,a\n")
    cli("score", "rows.csv", "--metric", "exact_match"), cli("baseline", "save")
    for name, count in (("a.yaml", 3), ("b.yaml", 1)):
        suite({"cases": cases(count)}, name, bot=wrong_on(0))
        assert cli("run", name).code == 0
        assert cli("baseline", "save", "--prune", "--json").json["removed"] == 0
    changes = cli("run", "a.yaml", "--json").json["gate"]["changes"]
    assert (changes["paired"], changes["vanished"]) == (8, [])


def test_several_targets_are_compared_with_the_first(suite, cli):
    suite({"cases": cases()}, old=wrong_on(12), new=wrong_on(0))
    ran = cli("run", "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "better")
    assert {each["metric"]: each["asked"] for each in ran.json["changes"]} == {
        "pass_rate": 80,
        "contains": 80,
        "regex": 2,
    }
    assert "80 of 80 cases" in cli("report", "--format", "html").out
    suite({"cases": cases(), "gate": {"pass_rate": 0.5}}, old=wrong_on(0), new=wrong_on(12))
    assert cli("run").code == 1
    suite({"cases": cases(), "gate": {"max_drop": 0.05}}, old=wrong_on(3), new=wrong_on(3))
    assert cli("run").code == 0


LENIENT = {"cases": cases(16), "gate": {"pass_rate": 0.2}}


@pytest.mark.parametrize("marker", [None, "pyproject.toml", ".git"])
def test_a_suite_finds_one_baseline_from_any_folder(suite, cli, project, monkeypatch, marker):
    (project / "app/evals").mkdir(parents=True)
    if marker:
        (project / "app" / marker).touch()
    suite(LENIENT, "app/evals/a.yaml", bot=wrong_on(0))
    cli("run", "app/evals/a.yaml")
    saved = cli("baseline", "save", "--json").json["path"]
    assert saved == str(project / ("app" if marker == "pyproject.toml" else "app/evals") / "evenhand-baseline.json")
    if marker == ".git":
        saved = str(Path(saved).rename(project / "app/evenhand-baseline.json"))
    suite(LENIENT, "app/evals/a.yaml", bot=wrong_on(12))
    for folder, path in ((project, "app/evals/a.yaml"), (project / "app/evals", "a.yaml")):
        monkeypatch.chdir(folder)
        assert "Regression" in cli("run", path, "--json").json["conclusion"]
    assert cli("baseline", "save", "--json").json["path"] == saved


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_baseline_that_is_not_used_is_named(suite, cli, has_ids):
    own = {**LENIENT, "cases": [case if has_ids else case | {"id": n} for n, case in enumerate(cases(16))]}
    suite(own, bot=wrong_on(0))
    cli("run"), cli("baseline", "save")
    suite({"cases": [{"input": "9", "expect": {"regex": "R"}}]}, "other.yaml", bot=wrong_on(0))
    ran = cli("run", "other.yaml", "--json")
    assert ran.code == 0 and "has no suite called 'other', only 'evals'" in ran.json["notes"][0]
    suite(own, old=wrong_on(0), new=wrong_on(0))
    assert "was not used, as several targets" in cli("run", "--json").json["notes"][0]
    suite(own, "renamed.yaml", bot=wrong_on(12))
    ran = cli("run", "renamed.yaml", "--json")
    assert ran.code == 3 and "holds these cases as the suite 'evals'" in ran.json["conclusion"]
    assert (cli("baseline", "save").code, cli("run", "renamed.yaml").code) == (0, 0)


def test_a_run_whose_suite_is_elsewhere_is_saved_in_this_project(suite, cli, project):
    (project / "evals").mkdir()
    suite({"cases": cases(2)}, "evals/a.yaml", bot=wrong_on(0))
    cli("run", "evals/a.yaml"), cli("runs", "export", "run.evenhand")
    (project / "evals").rename(project / "gone")
    assert cli("baseline", "save", "run.evenhand", "--json").json["path"] == str(project / "evenhand-baseline.json")


def test_a_baseline_that_passes_nothing_proves_nothing(suite, cli):
    wanted = {"cases": cases(20), "gate": {"max_drop": 0.3}}
    for wrong, code in ((20, 1), (10, 3), (0, 0)):
        suite(wanted, old=wrong_on(20), new=wrong_on(wrong))
        ran = cli("run", "--json")
        assert ran.code == code and ("passes nothing" in ran.json["conclusion"]) == (code == 3)
    suite(wanted, bot=wrong_on(20))
    cli("run"), cli("baseline", "save")
    suite(wanted, bot=wrong_on(10))
    ran = cli("run", "--json")
    assert ran.code == 3 and "the baseline passes nothing" in ran.json["conclusion"]
    rows = [{"input": str(n), "expected": "Right."} for n in range(20)]
    assert not compare_targets(rows, {"old": wrong_on(20), "new": wrong_on(20)}, "exact_match", max_drop=0.3)


def test_a_gate_that_is_met_says_which_cases_broke(suite, cli):
    suite({**LENIENT, "trials": 2}, bot=wrong_on(0))
    cli("run"), cli("baseline", "save")
    for targets in ({"bot": wrong_on(1)}, {"old": wrong_on(0), "new": wrong_on(1)}):
        suite({**LENIENT, "trials": 2}, **targets)
        ran = cli("run", "--output", "out.jsonl")
        shown = " ".join(ran.out.split())
        assert ran.code == 0 and "1 case that passed before now fails in every trial." in shown
        assert "1 case: c0 (contains and regex)" in shown
        rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
        assert len({(row["id"], row["trial"]) for row in rows}) == 32
        if "bot" in targets:
            report = cli("report").out
            assert "- c0 (bot): contains and regex, in 2 trials" in report
            fell = cli("report", "--json").json["changes"]["fell_most"]
            assert sorted(each["metric"] for each in fell) == ["contains", "pass_rate", "regex"]
        assert not re.search(r"\bc0\b", cli("report", "--no-texts").out)  # A run's id may hold those letters.
    assert "32 trials" in shown and "32 cases" not in shown and shown.count("-1.00 contains") == 1


@pytest.mark.parametrize(("rare", "lost", "trials", "code"), [(4, 4, 1, 3), (2, 2, 2, 3), (4, 3, 1, 0), (1, 1, 2, 0)])
def test_an_expectation_that_fails_wherever_it_passed_is_in_doubt(suite, cli, rare, lost, trials, code):
    own = [{"input": str(n), "expect": {"regex": "Right"} if n < rare else {"contains": "."}} for n in range(60)]
    text = {"cases": own, "trials": trials, "gate": {"pass_rate": 0.9}}
    suite(text, bot=wrong_on(0))
    cli("run"), cli("baseline", "save")
    for targets in ({"bot": wrong_on(lost)}, {"old": wrong_on(0), "new": wrong_on(lost)}):
        suite(text, **targets)
        ran = cli("run", "--json")
        assert ran.code == code
        assert ("regex fell from 1.00 to 0.00" in ran.json["conclusion"]) == bool(code)


def test_a_failed_report_opens_with_the_fall_and_says_which_slices_it_shows(suite, cli):
    own = [{"input": str(n), "topic": "cards" if n < 15 else "loans"} for n in range(60)]
    text = {"cases": own, "expect": {"contains": "Right"}, "by": ["topic"], "gate": {"pass_rate": 0.5}}
    suite(text, old=lambda input: "Right." if int(input) < 15 else "Wrong.", new=wrong_on(15))
    assert cli("run").code == 1
    page = cli("report", "--format", "html").out
    assert "<h1>Failed: new is worse than old on cards.</h1>" in page
    assert "contains by topic, only the 1 of 2 that fell" in page and "pass_rate by topic, worst first" in page
