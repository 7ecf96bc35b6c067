import json
from dataclasses import replace

import numpy as np
import pytest

import evenhand
from benchmarks.claims.gate import FALLEN, UNCHANGED, checks, gated, own_rubrics, share
from evenhand import FunctionMetric
from evenhand.jobs.gate.wording import gate_conclusion
from evenhand.pytest_plugin.check import Checker
from evenhand.testing import ScriptedJudge
from tests.jobs.test_evaluation import ANSWERS, JUDGE, VOTES


def moved(*pairs, tests=None, by=()):
    return gated(*(checks(scores, tests) for scores in zip(*pairs, strict=True)), by)


def test_a_regression_needs_both_evidence_and_size():
    assert moved(*[(0.9, 0.899)] * 500).verdict == "no regression"
    assert moved(*[(0.9, 0.85)] * 5).verdict == "regressed"
    assert moved(*[(0.9, 0.3)] * 3).verdict == "inconclusive"
    assert moved(*[(0.3, 0.9)] * 30).verdict == "no regression"


@pytest.mark.parametrize("by", [(), ["topic"]])
@pytest.mark.parametrize(("broken", "steady_metrics"), [(5, 0), (7, 4), (5, 4)])
def test_a_few_broken_checks_in_a_hundred_are_a_regression(broken, steady_metrics, by):
    steady = [each for metric in range(steady_metrics) for each in checks([0.8] * 100, metric=str(metric))]
    changes = gated(checks([1] * 100) + steady, checks([0] * broken + [1] * (100 - broken)) + steady, by)
    assert changes.verdict == "regressed" and changes.metrics[-1].high < 0


@pytest.mark.simulation
@pytest.mark.parametrize("name", UNCHANGED)
def test_with_no_true_change_a_build_is_seldom_red(name):
    red = (
        ("regressed",) if name == "3 such checks" else ("regressed", "inconclusive")
    )  # Too few to tell are never green.
    assert share(UNCHANGED[name], red, 100) <= 0.06


@pytest.mark.simulation
@pytest.mark.parametrize("name", list(FALLEN)[:2])
def test_a_fall_of_0_1_in_50_noisy_checks_is_caught(name):
    assert share(FALLEN[name], ("regressed",), 50) >= 0.9


def test_the_conclusion_names_the_slice_that_fell_furthest_though_a_larger_lost_more_rows():
    rows = [{"id": n, "input": f"q{n}", "output": "a", "topic": "dev" if n < 16 else "test"} for n in range(80)]
    before = list(evenhand.score_file([row | {"expected": "a"} for row in rows], "exact_match").cases)
    after = [
        replace(each, result=replace(each.result, score=0.0, passed=False)) if 4 <= n < 44 else each
        for n, each in enumerate(before)
    ]
    assert gate_conclusion(gated(before, after, ["topic"])).endswith("is dev, exact_match fell from 1.00 to 0.25.")


def test_the_conclusion_names_the_slice_that_lost_most():
    def scored(*topics):
        rows = [{"id": n, "input": f"q{n}", "output": "a", "topic": "xyz"[n % 3]} for n in range(60)]
        rows = [row | {"expected": "b" if row["topic"] in topics else "a"} for row in rows]
        return [
            replace(each, case=replace(each.case, expected="a"))
            for each in evenhand.score_file(rows, "exact_match").cases
        ]

    conclusion = gate_conclusion(gated(scored(), scored("y"), ["topic"]))
    assert conclusion.endswith("Where topic is y, exact_match fell from 1.00 to 0.00.")


def test_metrics_that_are_each_in_one_test_regress_together():
    changes = own_rubrics(np.random.default_rng(0), fall=0.3)
    assert gate_conclusion(changes).startswith("Regression: the mean of rare metrics fell") and changes.paired == 20


def test_a_tests_checks_count_as_one_unless_it_is_a_loop_over_cases():
    pairs = [(1, 0)] * 5 + [(1, 1)] * 95
    assert moved(*pairs, tests=[at // 5 for at in range(100)]).verdict == "unproven"
    assert moved(*pairs, tests=[0] * 100).verdict == "inconclusive"  # Nothing says that its checks are cases.
    for fields in (lambda at: {"input": f"Q{at}"}, lambda at: {"input": "Summarise this.", "context": f"Text {at}"}):
        assert (
            gated(*(checks(run, [0] * 100, fields=fields) for run in zip(*pairs, strict=True))).verdict == "regressed"
        )


def test_a_fall_that_could_be_chance_says_what_it_cannot_rule_out():
    changes = moved(*[(1, 0)] * 3, (0, 1), *[(1, 1)] * 16)
    (change,) = changes.metrics
    assert changes.verdict == "unproven" and change.low < -0.1 < 0 < change.high
    assert gate_conclusion(changes) == (
        "quality fell from 0.95 to 0.85, which could be chance "
        f"(95% interval {change.low:+.2f} to {change.high:+.2f}); a fall of {-change.low:.2f} is not ruled out."
    )


def test_a_slight_fall_in_few_checks_does_not_rule_out_a_large_one():
    changes = moved((0.8, 0.5), (0.6, 0.85), *[(0.7, 0.7)] * 4)
    assert gate_conclusion(changes).endswith(
        f"though a fall of {-changes.metrics[0].low:.2f} in quality is not ruled out."
    )


def test_a_slice_regresses_though_the_whole_is_level():
    pairs = [(0.8, 0.5 if at % 4 == 0 else 0.9) for at in range(60)]
    assert moved(*pairs).verdict == "no regression"
    changes = moved(*pairs, by=["topic"])
    assert [each.value for each in changes.slices if each.regressed] == ["0"]
    assert gate_conclusion(changes).startswith(
        "Regression: quality where topic is 0 fell from 0.80 to 0.50 over 15 checks"
    )


def test_a_regression_is_not_made_from_the_checks_that_happened_to_be_judged():
    changes = moved(*[(0.5, 0.4)] * 10, *[(0.5, float("nan"))] * 10)
    assert changes.verdict == "inconclusive" and "only 10 of the baseline's 20" in gate_conclusion(changes)


@pytest.mark.parametrize(
    ("left", "verdict"), [(0, "inconclusive"), (1, "inconclusive"), (28, "inconclusive"), (29, "no regression")]
)
def test_too_many_vanished_checks_are_inconclusive(left, verdict):
    assert gated(checks([1] * 30), checks([1] * left)).verdict == verdict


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


def score_rows(outputs, metrics, **options):
    rows = [{"id": f"r{n}", "input": f"Q{n}", "output": each, "expected": "a"} for n, each in enumerate(outputs)]
    with evenhand.run():
        evenhand.score_file(rows, metrics, **options)


def test_a_check_with_no_baseline_is_new_and_every_count_says_what_it_counts(cli):
    def short(output):
        return len(output) < 2

    def plain(output):
        return output.isalpha()

    score_rows(["a", "a", "a", "b"], ["exact_match", short])
    cli("baseline", "save")
    score_rows(["a", "b!", "b!", "b"], ["exact_match", short, plain])
    page = cli("report", "--format", "html").out
    for text in ("Newly failing (4 checks in 2 cases)", "Newly failing (4)</option>", "New and failing (2 checks)"):
        assert text in page
    assert "of 12 scores." in page and "Newly failing: 4 checks\n" in cli("report", "--no-texts").out


def test_a_win_matrix_says_what_it_counts(cli):
    evenhand.rank_votes(VOTES)
    assert "is the number of votes." in cli("report", "--format", "html").out
    evenhand.rank_models(ANSWERS, JUDGE)
    assert "is the number of pairs." in cli("report", "--format", "html").out


def test_a_report_without_texts_does_not_name_its_baseline(cli):
    score_rows("aab", "exact_match")
    cli("runs", "export", "private.evenhand")
    for format in ("html", "markdown", "json", "junit"):
        ran = cli("report", "--no-texts", "--baseline", "private.evenhand", "--format", format)
        assert ran.code == 0 and "private" not in ran.out


@pytest.mark.parametrize(("outputs", "options", "is_advised"), [("aa", {}, True), ("a" * 8, {"sample": 2}, False)])
def test_pruning_is_advised_only_where_it_would_work(outputs, options, is_advised, cli):
    score_rows("a" * 8, "exact_match")
    cli("baseline", "save")
    score_rows(outputs, "exact_match", **options)
    assert ("--prune" in cli("report").out) is is_advised
    assert (cli("baseline", "save", "--prune").code == 0) is is_advised


def test_a_crashed_test_is_in_the_headline_and_listed_once(cli, project):
    test = """import pytest
@pytest.mark.parametrize("n", range(30))
def test_it(check, n):
    assert n != CRASHES
    check.measure("exact_match", "b" if n < WRONG else "a", input=str(n), expected="a")
"""
    (project / "test_it.py").write_text(f"CRASHES, WRONG = None, 0\n{test}")
    cli("ci", "test_it.py")
    cli("baseline", "save")
    (project / "test_it.py").write_text(f"CRASHES, WRONG = 29, 15\n{test}")
    cli("ci", "test_it.py")
    report = cli("report", "--json").json
    assert report["conclusion"].startswith("Regression") and report["conclusion"].endswith("1 test newly failed.")
    assert [report["changes"][name] for name in ("vanished", "not_reached", "expected")] == [[], 1, 30]
    assert "Newly failing outside a check (1 test)" in cli("report").out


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
        (json.dumps({"version": 3}), "newer evenhand"),
    ],
)
def test_a_baseline_that_cannot_be_read_is_exit_2_with_the_cause(cli, project, text, cause):
    (project / "evenhand-baseline.json").write_text(text)
    ran = cli("ci", "--fail-on-regression")
    assert (ran.code, cause in ran.err) == (2, True)


def measure(metric, outputs, **details):
    with evenhand.run(cache_enabled=False) as run:
        for at, output in enumerate(outputs):
            run.enter_test(f"test_{at}")
            Checker().measure(metric, output, input=f"Why {at}?", **details)


@pytest.mark.parametrize("judge", ["gpt-4o", "panel"])
def test_a_new_snapshot_behind_a_name_is_not_blamed_on_the_code(cli, server, judge):
    judge = evenhand.ConsensusJudge(["gpt-4o", "gpt-4o-mini"]) if judge == "panel" else judge

    def answered_by(snapshot, score):
        def reply(call):
            call.model += f"-{snapshot}"  # The server gives this name back.
            return {"reason": "It is.", "score": score}

        server.handler = reply
        measure("answer_relevance", [f"Answer {n}" for n in range(8)], judge=judge)

    answered_by("2024-08-06", 9)
    cli("baseline", "save")
    answered_by("2024-11-20", 5)
    changes = cli("report", "--json").json["changes"]
    assert (changes["verdict"], changes["metrics"]) == ("inconclusive", [])
    assert "was gpt-4o-2024-08-06 then, and is gpt-4o-2024-11-20 now" in changes["conclusion"]
    answered_by("2024-08-06", 5)
    assert cli("report", "--json").json["changes"]["verdict"] == "regressed"


def test_a_cascade_that_escalates_other_cases_is_still_comparable(cli, server):
    judge = evenhand.CascadeJudge("gpt-4o-mini", "gpt-4o")
    server.script({"score": 10})
    measure("answer_relevance", ["Yes"], judge=judge)
    cli("baseline", "save")
    server.script({"score": 7})
    measure("answer_relevance", ["Yes"], judge=judge)
    report = cli("report", "--json").json
    assert len(report["checks"][0]["snapshots"]) == 2 and report["changes"]["paired"] == 1


def shorter_than(limit):
    return lambda output: len(output) < limit


def test_a_closure_with_another_limit_is_not_comparable_unless_the_baseline_knows_only_its_source(cli, project):
    measure(shorter_than(100), ["Twelve chars"] * 8)
    cli("baseline", "save")
    measure(shorter_than(10), ["Twelve chars"] * 8)
    assert len(cli("report", "--json").json["changes"]["not_comparable"]) == 8

    baseline = json.loads((path := project / "evenhand-baseline.json").read_text())
    for check in baseline["checks"]:
        check["metric_version"] = FunctionMetric(shorter_than(100)).source_version.partition("-")[0]
    path.write_text(json.dumps(baseline))
    assert cli("report", "--json").json["changes"]["paired"] == 8


def test_the_markdown_names_the_measured_checks_that_fell_most(cli):
    def number(output):
        return float(output)

    measure(number, ["0.9"] * 30)
    cli("baseline", "save")
    measure(number, [f"{0.5 if at == 17 else 0.85}" for at in range(30)])
    rows = cli("report").out.partition("Fell most:")[2].strip().splitlines()
    assert rows[2].startswith("| test_17 | number | 0.90 | 0.50 |")


def test_files_of_other_rows_are_not_paired_by_their_numbers(cli):
    for start in (0, 100):
        with evenhand.run():
            evenhand.score_file(
                [{"input": f"Q{start + n}", "output": "a", "expected": "a"} for n in range(9)], "exact_match"
            )
        if not start:
            cli("baseline", "save")
    changes = cli("report", "--json").json["changes"]
    assert changes["verdict"] == "inconclusive" and "they are different cases" in changes["conclusion"]


def test_max_drop_makes_the_gate_pass_only_on_proof(cli):
    def number(output):
        return float(output)

    measure(number, ["0.9"] * 30)
    cli("baseline", "save")
    verdicts = [cli("report", "--json", "--max-drop", drop).json["changes"]["verdict"] for drop in (0.05, 0.2)]
    assert verdicts == ["inconclusive", "no regression"]


def test_a_suite_shows_the_slices_of_whole_cases_and_of_an_expectation_that_fell(cli, project):
    cases = [
        {"id": n, "input": f"Q{n}", "topic": "refunds" if n < 12 else "post", "expect": {"equals": "Yes."}}
        for n in range(24)
    ]
    suite = {"name": "s", "targets": {"v": "bot.py:bot"}, "by": ["topic"], "cases": cases}
    (project / "evals.yaml").write_text(json.dumps(suite))
    for broken in (0, 12):
        (project / "bot.py").write_text(f"def bot(input):\n    return 'No.' if int(input[1:]) < {broken} else 'Yes.'\n")
        assert cli("run").code == bool(broken)
        if not broken:
            cli("baseline", "save")
    table = cli("report").out.partition("By topic, worst first")[2].partition("\n\n#")[0].split("\n\n")[1]
    assert "post: pass" in table and "refunds: equals" in table and "post: equals" not in table, table

    assert cli("baseline", "save").code == 0  # The red run's report keeps the baseline that it had.
    changes = cli("report", "--json").json["changes"]
    assert changes["verdict"] == "regressed" and changes["baseline"]["is_own"] and changes["newly_failing"]
