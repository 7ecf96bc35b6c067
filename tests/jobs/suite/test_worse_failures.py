"""A case that already fails can get worse, and the gate sees it."""

import json
from pathlib import Path

import pytest

from evenhand import run_suite

BASELINE = Path("evenhand-baseline.json")


def cases(expect, count=40):
    return [{"id": f"c{n}", "input": str(n), "expect": expect} for n in range(count)]


def saying(first, others):
    return lambda input: first if int(input) < 10 else others


def save(suite, cli, document, bot):
    suite(document, bot=bot)
    cli("run")
    cli("baseline", "save")


@pytest.mark.parametrize("key", ["contains", "regex"])
@pytest.mark.parametrize(
    ("reply", "score"), [("w x y z", 1), ("w x y", 0.75), ("-", 0), ("w <think>x y z</think> -", 0.25)]
)
def test_a_list_scores_the_share_that_is_met(suite, key, reply, score):
    suite({"cases": cases({key: list("wxyz")}, 1)}, bot=lambda input: reply)
    [check] = [each.result for each in run_suite().cases if each.result.metric == key]
    assert (check.score, check.passed) == (score, score == 1)


@pytest.mark.parametrize("key", ["contains", "regex"])
def test_a_failing_case_that_loses_the_suites_own_text_is_a_fall(suite, cli, key):
    document = {"cases": cases({key: "ok"}), "expect": {key: "NOTE"}, "gate": {"pass_rate": 0}}
    old, new = saying("NOTE no", "NOTE ok"), saying("no", "NOTE ok")
    suite(document, old=old, new=new)
    assert run_suite().conclusion.startswith("Failed:")
    save(suite, cli, document, old)
    assert run_suite().passed
    suite(document, bot=new)
    assert f"Regression: {key} fell" in run_suite().conclusion


@pytest.mark.parametrize(("wanted", "not_comparable"), [(["NOTE", "ok"], 10), (["ok"], 0)])
def test_only_a_failed_list_in_an_older_baseline_is_not_comparable(suite, cli, wanted, not_comparable):
    save(suite, cli, {"cases": cases({"contains": wanted}), "gate": {"pass_rate": 0}}, saying("NOTE no", "NOTE ok"))
    stored = json.loads(BASELINE.read_text("utf-8"))
    for line in stored["checks"]:
        line.update(reader=2, score=float(line["passed"]), metric_version=line["metric_version"].split("+")[0])
    BASELINE.write_text(json.dumps(stored), encoding="utf-8")
    result = run_suite()
    assert len(result.gate.changes["not_comparable"]) == not_comparable
    assert bool(result.passed) is not bool(not_comparable)
    cli("run")
    cli("baseline", "save")
    assert run_suite().passed


def crashing(count):
    def answer(input):
        if int(input) < count:
            raise ValueError("down")
        return saying("no", "ok")(input)

    return answer


@pytest.mark.parametrize(("before", "after", "passes"), [(0, 10, False), (0, 2, True), (10, 10, True), (10, 1, True)])
def test_crashes_on_failing_cases_are_counted_and_may_not_rise(suite, cli, before, after, passes):
    document = {"cases": cases({"contains": "ok"}), "gate": {"pass_rate": 0.7}}
    suite(document, old=crashing(before), new=crashing(after))
    compared = run_suite()
    assert f"new failed on {after} case" in compared.conclusion
    save(suite, cli, document, crashing(before))
    suite(document, bot=crashing(after))
    scored = run_suite()
    assert f"30 of 40 cases met every expectation; the target failed on {after} case" in scored.conclusion
    for result in (compared, scored):
        assert bool(result.passed) is passes
        assert ("crashed or gave a blank reply on 10 cases, up from 0" in result.conclusion) is not passes


def test_many_trials_of_one_case_prove_no_rise_in_crashes(suite, cli):
    document = {"cases": cases({"contains": "ok"}, 12), "gate": {"pass_rate": 0.1}}
    save(suite, cli, document, crashing(0))
    suite(document, bot=crashing(1))
    result = run_suite(trials=8)
    assert result.passed
    assert "the target failed on 1 case." in result.conclusion


@pytest.mark.parametrize(
    ("returned", "passed"),
    [
        ("[ERROR] db down", None),
        ("HTTP 500 Internal Server Error", None),
        ("HTTP/1.1 503", None),
        ({"success": 0}, False),
        ('{"ok": "0"}', False),
        ({"is_error": 1}, False),
        ("[INFO] no error", True),
        ("HTTP 200 OK", True),
        ({"success": 1}, True),
        ({"success": 10, "failed": 1}, True),
    ],
)
def test_a_result_that_reports_an_error_does_not_meet_calls(suite, returned, passed):
    steps = [{"name": "refund", "arguments": {}, "result": returned}]
    suite({"cases": cases({"calls": ["refund"]}, 1)}, bot=lambda input: {"output": "Done.", "trajectory": steps})
    assert [each.result.passed for each in run_suite().cases if each.result.metric == "calls"] == [passed]


def test_the_table_of_changes_says_that_its_p_is_adjusted(suite, cli):
    save(suite, cli, {"cases": cases({"contains": "ok"}, 6)}, lambda input: "ok")
    cli("run")
    cli("report", "--output", "report.md")
    assert "p of a fall adjusted for the number of tests" in Path("report.md").read_text("utf-8")
