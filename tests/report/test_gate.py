import json

import numpy as np
import pytest
from scipy import stats

import evenhand
from evenhand.pytest_plugin.check import Checker
from evenhand.report.changes import judge_changes
from evenhand.stats.paired import fall_p_value, holm
from evenhand.testing import ScriptedJudge


def verdict(*pairs):
    return judge_changes({"metric": list(pairs)}, min_effect=0.02)[0].verdict


def test_a_regression_needs_both_evidence_and_size():
    assert verdict(*[(0.9, 0.899)] * 500) == "no regression"
    assert verdict(*[(0.9, 0.85)] * 6) == "regressed"
    assert verdict(*[(0.9, 0.3)] * 3) == "inconclusive"
    assert verdict(*[(0.3, 0.9)] * 30) == "no regression"


@pytest.mark.parametrize(
    ("metrics", "fall", "least", "most"), [(1, 0, 0, 0.05), (5, 0, 0, 0.05), (1, 0.1, 0.9, 1), (5, 0.1, 0.9, 1)]
)
def test_false_alarms_are_rare_and_true_falls_are_caught(metrics, fall, least, most):
    random = np.random.default_rng(1)

    def pairs(drop):
        truth = random.uniform(0.5, 0.9, 50)
        return list(
            zip(*(np.clip(each + random.normal(0, 0.1, 50), 0, 1) for each in (truth, truth - drop)), strict=True)
        )

    def alarm():
        changes = judge_changes({str(n): pairs(fall if n == 0 else 0) for n in range(metrics)}, min_effect=0.02)
        return any(change.verdict == "regressed" for change in changes)

    rate = np.mean([alarm() for _ in range(2000 // metrics)])
    print(rate)
    assert least <= rate <= most


@pytest.mark.parametrize("count", [10, 60, 400])
def test_the_p_value_agrees_with_scipy(count):
    changes = np.random.default_rng(count).normal(-0.1 / count**0.5, 0.1, count)
    oracle = stats.permutation_test((changes,), np.mean, permutation_type="samples", alternative="less", rng=0)
    assert fall_p_value(changes) == pytest.approx(oracle.pvalue, abs=1e-9 if count == 10 else 0.015)


def test_holm_adjusts_step_by_step():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def run_suite(scores, judge="scripted", rubric="Good?"):
    with evenhand.run() as run:
        for test, score in scores.items():
            run.enter_test(test)
            check = Checker()
            try:
                check.score(evenhand.Rubric(rubric, name="good"), "Text", judge=ScriptedJudge(score, name=judge))
            except AssertionError:
                continue


def test_the_report_tells_new_failures_from_old_and_lists_what_came_and_went(cli):
    run_suite({"steady": 0.9, "falls": 0.9, "broken": 0.1, "gone": 0.9})
    cli("baseline", "save")
    run_suite({"steady": 0.9, "falls": 0.2, "broken": 0.1, "fresh": 0.9})
    changes = cli("report", "--json").json["changes"]
    lists = [changes[name] for name in ("newly_failing", "still_failing", "new", "vanished")]
    assert lists == [["falls: good"], ["broken: good"], ["fresh: good"], ["gone: good"]]
    assert changes["verdict"] == "inconclusive"


@pytest.mark.parametrize("change", [{"judge": "another"}, {"rubric": "Kind?"}])
def test_scores_from_another_judge_or_metric_version_are_not_compared(cli, change):
    run_suite({"one": 0.9})
    cli("baseline", "save")
    run_suite({"one": 0.9}, **change)
    changes = cli("report", "--json").json["changes"]
    assert (changes["verdict"], changes["metrics"], len(changes["not_comparable"])) == ("inconclusive", [], 1)


def test_a_baseline_is_the_same_whatever_order_the_tests_ran_in(cli, project):
    saved = []
    for scores in ({"a": 0.9, "b": 0.8}, {"b": 0.8, "a": 0.9}):
        run_suite(scores)
        cli("baseline", "save")
        saved.append((project / "evenhand-baseline.json").read_text())
    assert saved[0] == saved[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD", "damaged"),
        ("[]", "damaged"),
        (json.dumps({"format": "evenhand-baseline", "version": 1, "checks": [{"check": "a"}]}), "checks.0.metric"),
        (json.dumps({"version": 2}), "newer evenhand"),
    ],
)
def test_a_baseline_that_cannot_be_read_is_exit_2_with_the_cause(cli, project, text, cause):
    (project / "evenhand-baseline.json").write_text(text)
    ran = cli("ci", "--fail-on-regression")
    assert (ran.code, cause in ran.err) == (2, True)
