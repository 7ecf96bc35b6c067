import json
import time
from dataclasses import replace

from evenhand import run_suite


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
    assert [cli("run", *options).code for options in ([], ["--fail-on-regression"], ["--max-drop", 0.02])] == [1, 0, 3]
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
    assert ran.code == 0 and "every metric but never_calls" in ran.json["gate"]["changes"]["conclusion"]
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
