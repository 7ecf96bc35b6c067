"""A cascade with an `agreement`, in the jobs that fit it and in those that cannot."""

import json
from collections import Counter
from pathlib import Path

import pytest

import evenhand
from evenhand import CascadeJudge, Checklist, InputError, Rubric, compare_targets, run_suite, score_file
from evenhand.core.settings import Settings
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import why_undecided
from evenhand.evidence.observations import Mark, Observation
from evenhand.jobs.gate.baseline import Baseline, load_baseline, write_baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.gate.wording import gate_section
from evenhand.judging.judges.saved import recipe_of
from evenhand.testing import ScriptedJudge
from harness.server import error

GOOD = Rubric("Is it good?")
LUNA = "decisions:gpt-6-luna"


def rows(count=200, cheap=lambda at: 1.0, strong=lambda at: 1.0, **columns):
    """Each output says what the two judges make of it."""
    return [{"input": f"Question {at}", "output": f"{cheap(at)} {strong(at)}", **columns} for at in range(count)]


def cascade(cheap_cost=0.0001):
    cheap = ScriptedJudge(lambda case: float(case.output.split()[0]), "A", name="cheap", cost=cheap_cost)
    strong = ScriptedJudge(lambda case: float(case.output.split()[1]), "B", name="strong", cost=0.01)
    return CascadeJudge(cheap, strong, agreement=0.95), cheap, strong


def test_a_good_cheap_judge_saves_half_the_bill_and_every_failure_is_the_strong_judges():
    judge, cheap, strong = cascade()
    cases = rows(
        1000, lambda at: float((at % 10 > 0) != (at % 100 in (0, 1, 2, 3, 4, 5))), lambda at: float(at % 10 > 0)
    )
    scores = score_file(cases, GOOD, judge)
    results, found = [each.result for each in scores.cases], scores.to_dict()["cascade"]
    assert (len(cheap.calls), found["sampled"], found["agreement"]) == (1000, 142, 0.95)
    assert found["sampled"] + found["escalated"] == len(strong.calls) == 1000 - found["unchecked"]
    assert found["saved"] == pytest.approx(10 - sum(each.cost for each in results))
    assert found["saved"] > 5
    assert all(each.votes[-1].judge == "strong" for each in results if not each.passed)
    assert sum(each.passed for each in results) - 900 <= found["missed_failures"] == 50
    mean = scores.metrics[GOOD.name].mean
    assert mean.low < 0.9 < mean.high


def test_fail_under_and_slices_go_by_the_corrected_mean():
    scores = score_file(rows(strong=lambda at: 0.75, topic="a"), GOOD, cascade()[0], fail_under=0.8, by="topic")
    assert sum(each.result.score for each in scores.cases) / 200 > 0.9
    assert scores.to_dict()["mean"] == scores.slices[0].figures.to_dict()["mean"] == pytest.approx(0.75)
    assert scores.shortfalls


def test_a_mark_that_the_unchecked_rows_could_miss_is_not_passed():
    assert score_file(rows(), GOOD, cascade()[0], fail_under=0.9).passed
    scores = score_file(rows(), GOOD, cascade()[0], fail_under=0.99)
    assert (scores.passed, scores.shortfalls) == (False, [])
    assert "inconclusive" in scores.conclusion


def test_the_sample_follows_the_rows_content_and_not_their_order():
    asked = []
    for step in (1, -1):
        judge, _, strong = cascade()
        score_file([{"output": f"1 1 {at}"} for at in range(100)][::step], GOOD, judge)
        asked.append({case.output for case in strong.calls})
    assert asked[0] == asked[1]
    assert len(asked[0]) == 45


def test_mending_the_failures_that_were_shown_does_not_hide_the_others():
    cases = rows(400, strong=lambda at: float(at % 25 > 0))
    shown = {each.case.input for each in score_file(cases, GOOD, cascade()[0]).cases if each.result.stands_for}
    mended = [row | {"output": "1.0 1.0 mended"} if row["input"] in shown else row for row in cases]
    again = {each.case.input for each in score_file(mended, GOOD, cascade()[0]).cases if each.result.stands_for}
    assert shown and len(again - shown) > len(again) / 2


def test_copies_of_a_row_save_nothing():
    assert score_file(rows(5) * 60, GOOD, cascade()[0]).cascade.saved <= 0


@pytest.mark.filterwarnings("ignore:A sampled row is unscored")
def test_when_the_strong_judge_fails_no_cheap_pass_stands():
    judge = CascadeJudge(ScriptedJudge(1.0, name="cheap"), ScriptedJudge(RuntimeError("down")), agreement=0.95)
    assert score_file(rows(60), GOOD, judge).coverage == 0


def test_a_comparison_finds_a_fall_that_the_cheap_judge_cannot_see():
    result = compare_targets(
        rows(model="old") + rows(strong=lambda at: 0.8, model="new"), None, GOOD, cascade()[0], max_drop=0.1
    )
    assert result.cascade.unchecked == 2 * (200 - 64)
    assert result.changes[0].difference == pytest.approx(-0.2)
    assert result.targets["new"].scores[GOOD.name].estimate == pytest.approx(0.8)
    assert (result.verdict, result.passed) == ("worse", False)


def test_the_gate_corrects_the_baseline_and_the_run():
    def scored(strong):
        return list(score_file(rows(strong=lambda at: strong), GOOD, cascade()[0]).cases)

    before, path = scored(0.9), Path("baseline.json")
    write_baseline(Baseline.of(before, None), path)
    fallen = BaselineChanges.between(load_baseline(path), scored(0.75), None, Settings())
    [change] = fallen.metrics
    assert (change.before, change.after, fallen.verdict) == (pytest.approx(0.9), pytest.approx(0.75), "regressed")
    assert BaselineChanges.between(load_baseline(path), before, None, Settings()).verdict == "no regression"
    # The plain interval of 200 unchanged rows would rule this out.
    assert BaselineChanges.between(load_baseline(path), before, None, Settings(), (), 0.03).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("cases", "metric", "options", "why"),
    [
        (rows(20), GOOD, {}, "too few"),
        (rows(60), GOOD, {"adaptive": True, "fail_under": 0.5}, "stop early"),
        (rows(60, trial=1), GOOD, {}, "pass^k"),
        (rows(60), Checklist([{"id": "good", "description": "It is good."}]), {}, "items"),
    ],
)
def test_a_job_that_cannot_save_or_correct_asks_only_the_strong_judge(cases, metric, options, why):
    judge, cheap, strong = cascade()
    found = score_file(cases, metric, judge, **options).cascade
    assert (cheap.calls, found.sampled, found.escalated) == ([], 0, len(strong.calls))
    assert why in str(found.facts)


def test_a_cheap_judge_that_is_too_dear_is_not_asked():
    judge, cheap, _ = cascade(cheap_cost=0.009)
    assert "too dear" in str(score_file(rows(60), GOOD, judge).cascade.facts)
    assert not cheap.calls


def test_single_checks_and_pairs_go_to_the_strong_judge():
    judge, cheap, _ = cascade()
    assert judge.score(GOOD, "1 0.25").score == 0.25
    assert [vote.judge for vote in judge.compare("Which?", "One", "Two").votes] == ["strong"]
    assert not cheap.calls


@pytest.mark.parametrize("options", [{"agreement": 95}, {"agreement": 1}, {"agreement": 0.9, "margin": 0.2}])
def test_an_agreement_that_cannot_be_kept_is_refused(options):
    with pytest.raises(InputError, match="agreement"):
        CascadeJudge(ScriptedJudge(), ScriptedJudge(), **options)


def test_an_aligned_judges_file_keeps_the_agreement():
    assert recipe_of(CascadeJudge(LUNA, "gpt-6-sol", agreement=0.9)).agreement == 0.9


def test_from_the_settings_it_is_estimated_reported_and_free_to_rerun(server, cli):
    Path("pyproject.toml").write_text(
        f'[tool.evenhand.judges.fitted]\ncheap = "{LUNA}"\nstrong = "gpt-6-sol"\nagreement = 0.9\n'
    )
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows(40))))
    command = ("score", "rows.jsonl", "--rubric", "Is it good?", "--judge", "fitted")
    assert (cli(*command, "--dry-run").code, server.calls) == (0, [])
    found = cli(*command, "--json").json["cascade"]
    assert (found["sampled"], found["escalated"], len(server.calls)) == (20, 0, 60)
    assert found["saved"] > 0
    assert "20 were sampled" in cli("report").out
    assert cli(*command).code == 0
    assert len(server.calls) == 60


def write_suite(cases, **more):
    Path("app.py").write_text("def answer(input):\n    return input\n")
    Path("evals.yaml").write_text(json.dumps({"targets": {"app": "app:answer"}, "cases": cases, **more}))


def test_a_suite_in_which_every_case_must_pass_asks_only_the_strong_judge():
    judge, cheap, _ = cascade()
    write_suite([{"id": f"c{at}", "input": f"1 1 {at}", "expect": {"rubric": "Is it good?"}} for at in range(60)])
    assert run_suite(judge=judge).passed
    assert not cheap.calls


@pytest.mark.parametrize(("pass_rate", "passed"), [(0.8, True), (0.98, False)])
def test_a_suite_that_lets_cases_fail_is_fitted_and_gated_on_the_corrected_pass_rate(pass_rate, passed):
    judge, cheap, strong = cascade()
    expect = {"rubric": "Is it good?", "contains": "1"}
    cases = [{"id": f"c{at}", "input": f"1 1 {at}", "expect": expect} for at in range(60)]
    write_suite([*cases, {"id": "code", "input": "1", "expect": {"contains": "1"}}], gate={"pass_rate": pass_rate})
    scores = run_suite(judge=judge)
    assert (len(cheap.calls), len(strong.calls), scores.cascade.unchecked, scores.cascade.escalated) == (60, 35, 25, 0)
    assert (scores.passed, scores.shortfalls) == (passed, [])
    assert scores.conclusion.startswith("About 61 of 61")
    assert {name for name, each in scores.metrics.items() if each.correction} == {"pass_rate", "rubric"}


def test_a_case_that_the_baseline_does_not_know_must_pass_the_strong_judge():
    def cases(name, count, verdicts):
        return [
            {"id": f"{name}{at}", "input": f"{verdicts} {at}", "expect": {"rubric": "Good?"}} for at in range(count)
        ]

    write_suite(cases("old", 40, "1 1"))
    write_baseline(Baseline.of(list(run_suite(judge=cascade()[0]).cases_for_baseline()), None), Path("base.json"))
    write_suite(cases("old", 40, "1 1") + cases("new", 1, "1 0"), gate={"pass_rate": 0})
    judge, cheap, _ = cascade()
    scores = run_suite(judge=judge, fail_on_regression=True, baseline="base.json")
    assert (len(cheap.calls), scores.cascade.unchecked, scores.passed) == (40, 11, False)
    assert "new0" in scores.conclusion


def test_a_cases_rubrics_are_no_surer_than_the_least_sure_of_them(server):
    server.decider = lambda call, asked: 0.6 if "kind" in asked.instructions else 0.99
    write_suite([{"id": "a", "input": "Hello", "expect": {"rubric": ["Is it short?", "Is it kind?"]}}])
    scores = run_suite(judge=LUNA)
    assert scores.passed
    assert [each.result.confidence for each in scores.cases if each.result.metric == "rubric"] == [pytest.approx(0.6)]


def test_a_decision_model_compares_targets_and_judges_every_turn(server):
    server.decider = lambda call, asked: 0.05 if "Go away" in call.input else 0.95
    answers = {"old": "Welcome.", "new": "Go away."}
    cases = [
        {"input": f"Hi {at}", "model": model, "output": said} for model, said in answers.items() for at in range(8)
    ]
    assert compare_targets(cases, None, GOOD, LUNA).verdict == "worse"
    said = [("user", "Hi"), ("assistant", "Welcome."), ("user", "Help?"), ("assistant", "Go away.")]
    chat = [{"role": role, "content": text} for role, text in said]
    result = evenhand.score(GOOD, trajectory=chat, judge=LUNA, turns="all")
    assert (result.passed, result.turn) == (False, 2)


def test_a_fitted_cascade_holds_rows_to_its_strong_judges_pass_mark():
    Path("pyproject.toml").write_text(
        '[tool.evenhand.judges.strict]\nmodel = "gpt-6-sol"\nthreshold = 0.9\n'
        '[tool.evenhand.judges.fitted]\ncheap = "gpt-4o-mini"\nstrong = "strict"\nagreement = 0.9\n'
    )
    results = [each.result for each in score_file(rows(30), GOOD, "fitted").cases]
    assert {(each.score, each.threshold, each.passed) for each in results} == {(0.8, 0.9, False)}


def rare(at):
    return at % 40 == 7


def topics(is_wrong=lambda at: False):
    """400 rows, of which 10 have a rare topic. The cheap judge passes them all."""
    found = rows(400, strong=lambda at: float(not is_wrong(at)))
    return [row | {"topic": "rare" if rare(at) else "usual"} for at, row in enumerate(found)]


def test_a_slice_with_too_few_sampled_rows_goes_to_the_strong_judge():
    scores = score_file(topics(rare), GOOD, cascade()[0], by="topic")
    small, large = (each.figures.metrics[GOOD.name] for each in scores.slices)
    assert (small.mean.estimate, small.passed, small.correction) == (0, 0, None)
    assert large.mean.estimate == 1
    assert scores.cascade.unchecked > 100


def test_a_comparison_finds_a_fall_in_a_small_slice():
    unsampled = [at for at, each in enumerate(score_file(rows(400), GOOD, cascade()[0]).cases) if each.result.unchecked]
    cases = rows(400, model="old") + rows(400, strong=lambda at: float(at not in unsampled[:10]), model="new")
    cases = [row | {"topic": at % 400 in unsampled[:10]} for at, row in enumerate(cases)]
    result = compare_targets(cases, None, GOOD, cascade()[0], by="topic", fail_on_regression=True)
    assert (result.verdict, result.passed) == ("worse", False)
    assert result.cascade.unchecked > 200


def test_missed_failures_that_gather_in_one_slice_do_not_pass_the_gate():
    cases = rows(600, model="old") + rows(600, strong=lambda at: float(at >= 100 or at % 5 > 0), model="new")
    cases = [row | {"topic": at % 600 < 100} for at, row in enumerate(cases)]
    assert not compare_targets(cases, None, GOOD, cascade()[0], by="topic", fail_on_regression=True).passed


def test_which_slices_keep_their_cheap_passes_does_not_depend_on_the_strong_judges_verdicts():
    cases = [row | {"topic": at % 13} for at, row in enumerate(rows(1000))]
    kept = []
    for failing in (set(), {f"Question {at}" for at in range(0, 1000, 100)}):
        strong = ScriptedJudge(lambda case, failing=failing: float(case.input not in failing), name="strong", cost=0.01)
        scores = score_file(cases, GOOD, CascadeJudge(cascade()[1], strong, agreement=0.9), by="topic")
        kept.append({each.case.id for each in scores.cases if each.result.unchecked})
    assert kept[0] and kept[0] == kept[1]


def test_an_output_that_two_versions_share_is_saved_once():
    alone = score_file(rows(), GOOD, cascade(cheap_cost=0)[0]).cascade.saved
    both = compare_targets(rows(model="old") + rows(model="new"), None, GOOD, cascade(cheap_cost=0)[0])
    assert both.cascade.saved == pytest.approx(alone)


def test_a_long_row_in_the_sample_does_not_inflate_the_saving(server):
    server.handler = lambda call: '{"reason": "", "score": 10}'
    judge = CascadeJudge(ScriptedJudge(1.0, cost=0), "gpt-4o", agreement=0.9)
    sampled = next(at for at, each in enumerate(score_file(rows(60), GOOD, judge).cases) if each.result.stands_for)
    cases = rows(60)
    cases[sampled]["output"] = "word " * 20_000
    with evenhand.run(cache_enabled=False):
        scores = score_file(cases, GOOD, judge)
    costs = sorted(each.result.cost for each in scores.cases if not each.result.unchecked)
    assert costs[-1] > 20 * costs[0]
    assert scores.cascade.saved == pytest.approx(scores.cascade.unchecked * costs[0], rel=0.05)


def test_rows_that_one_slice_gives_up_are_no_evidence_for_another():
    cases = [row | {"kind": at // 60, "shop": at // 12 if at < 48 else "big"} for at, row in enumerate(rows(400))]
    scores = score_file(cases, GOOD, cascade()[0], by=["kind", "shop"])
    assert scores.cascade.unchecked > 100
    for column in ("kind", "shop"):
        unchecked = {each.case.metadata[column] for each in scores.cases if each.result.unchecked}
        sampled = Counter(each.case.metadata[column] for each in scores.cases if each.result.stands_for)
        assert min(sampled[value] for value in unchecked) >= 10


def test_a_rubric_that_few_of_a_suites_cases_have_goes_to_the_strong_judge():
    cases = [{"id": f"c{at}", "input": f"1 1 {at}"} for at in range(200)]
    for case in cases[::20]:
        case["expect"] = {"rubric": "Is it safe?"}
    write_suite(cases, metrics=[{"rubric": "Is it good?"}], gate={"pass_rate": 0.8})
    scores = run_suite(judge=cascade()[0])
    assert [each.result.votes[-1].judge for each in scores.cases if each.result.metric == "rubric"] == ["strong"] * 10
    assert scores.cascade.unchecked > 100


def test_a_slice_that_the_cascade_was_not_fitted_to_cannot_pass_the_gate_on_cheap_verdicts():
    before, after = (list(score_file(topics(), GOOD, cascade()[0]).cases) for _ in range(2))
    assert BaselineChanges.between(Baseline.of(before, None), after, None, Settings()).verdict == "no regression"
    sliced = BaselineChanges.between(Baseline.of(before, None), after, None, Settings(), ["topic"])
    assert sliced.verdict == "inconclusive"
    assert "rare" in sliced.obstacle


def write_fitted(count):
    Path("pyproject.toml").write_text(
        f'[tool.evenhand.judges.fitted]\ncheap = "{LUNA}"\nstrong = "gpt-6-sol"\nagreement = 0.9\n'
    )
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows(count))))
    return "score", "rows.jsonl", "--rubric", "Is it good?", "--judge", "fitted", "--json"


def test_calls_that_a_spent_budget_refused_are_not_counted(server, cli):
    ran = cli(*write_fitted(40), "--budget", "0.025")
    made, found = sum(call.model == "gpt-6-sol" for call in server.calls), ran.json["cascade"]
    assert 0 < made < 20
    assert (ran.code, found["sampled"], found["escalated"], found["saved"]) == (3, made, 0, None)


def test_rows_that_code_decides_are_not_counted_as_the_strong_judges():
    judge, _, strong = cascade()
    found = score_file([*rows(60), *[{"input": f"Well {at}?", "output": " "} for at in range(9)]], GOOD, judge).cascade
    assert found.sampled + found.escalated == len(strong.calls)


def test_a_cheap_judges_refused_key_is_not_blamed_on_the_strong_one(server, cli):
    server.decider = lambda call, asked: error(401, "Bad key")
    ran = cli(*write_fitted(40))
    errors = {each["error"] for each in ran.json["results"]}
    assert ran.code == 3
    assert all(f"Not asked, because {LUNA} stopped the run." in each for each in errors)


def test_a_cheap_judge_that_fails_is_named_though_the_strong_one_takes_over():
    cheap = ScriptedJudge(RuntimeError("Bad key."), name="cheap")
    with pytest.warns(evenhand.EvenhandWarning, match="cheap could not score 60 rows.*Bad key"):
        assert score_file(rows(60), GOOD, CascadeJudge(cheap, ScriptedJudge(1.0), agreement=0.95)).coverage == 1


@pytest.mark.parametrize("count", [20, 60])
def test_a_part_of_a_fitted_baseline_does_not_pass_a_fall_that_the_cheap_judge_cannot_see(count):
    before = list(score_file(rows(cheap=lambda at: 0.7), GOOD, cascade()[0]).cases)[:count]
    after = list(score_file(rows(cheap=lambda at: 0.7, strong=lambda at: 0.8), GOOD, cascade()[0]).cases)[:count]
    assert BaselineChanges.between(Baseline.of(before, None), after, None, Settings()).verdict != "no regression"


def test_unchecked_passes_do_not_beat_a_baseline_that_passes_nothing():
    cases = rows(cheap=lambda at: 0.0, strong=lambda at: 0.0, model="old") + rows(model="new")
    result = compare_targets(cases, None, GOOD, cascade()[0], fail_on_regression=True)
    assert result.cascade.unchecked and not result.passed


def test_cheap_passes_do_not_hide_rows_that_the_strong_judge_cannot_score():
    strong = ScriptedJudge(lambda case: RuntimeError("Refused.") if case.id % 12 == 0 else 1.0, name="strong", cost=1)
    with pytest.warns(evenhand.EvenhandWarning, match="no cheap verdict stands"):
        scores = score_file(rows(240), GOOD, CascadeJudge(cascade()[1], strong, agreement=0.95), fail_under=0.8)
    assert (scores.coverage, scores.passed) == (pytest.approx(220 / 240), False)


def test_a_comparisons_headline_says_how_much_is_unchecked():
    result = compare_targets(rows(model="old") + rows(model="new") + rows(model="next"), None, GOOD, cascade()[0])
    assert "a cascade left 408 verdicts unchecked" in result.conclusion


def test_an_audit_says_that_it_asks_only_the_strong_judge():
    labelled = [row | {"label": at % 2} for at, row in enumerate(rows(20))]
    with pytest.warns(evenhand.EvenhandWarning):
        notes = evenhand.audit_judges(labelled, [cascade()[0]], metric=GOOD).notes
    assert any("only its strong judge is audited" in note for note in notes)


def test_a_fall_that_the_strong_judge_sees_on_both_sides_is_not_lost_in_the_cheap_judges_noise():
    old = rows(cheap=lambda at: 0.7 + at * 7 % 31 / 100, strong=lambda at: 0.9, model="old")
    new = rows(cheap=lambda at: 0.7 + at * 11 % 31 / 100, strong=lambda at: 0.87, model="new")
    assert not compare_targets(old + new, None, GOOD, cascade()[0], fail_on_regression=True).passed


def test_a_stricter_judge_is_no_regression_of_a_suite_and_a_fitted_one_compares_with_itself():
    cases = [{"id": f"c{at}", "input": f"1 {int(at % 5 > 0)} {at}"} for at in range(80)]
    write_suite(cases, metrics=[{"rubric": "Is it good?"}], gate={"pass_rate": 0.5})
    _, cheap, strong = cascade()
    lenient = list(run_suite(judge=cheap).cases)
    changes = BaselineChanges.between(Baseline.of(lenient, None), list(run_suite(judge=strong).cases), None, Settings())
    assert changes.verdict == "inconclusive"

    write_suite(
        [case | {"input": f"1 1 {case['id']}"} for case in cases],
        metrics=[{"rubric": "Good?"}],
        gate={"pass_rate": 0.5},
    )
    rates = [each.result for each in run_suite(judge=cascade()[0]).cases if each.result.metric == "pass_rate"]
    assert {each.unchecked for each in rates} == {True, False}
    assert len({each.metric_version for each in rates}) == 1


def test_blank_rows_do_not_loosen_the_promise():
    blanks = [{"input": f"Blank {at}", "output": ""} for at in range(300)]
    found = score_file(rows() + blanks, GOOD, cascade()[0]).cascade
    assert (found.sampled, found.missed_failures) == (64, 10)


def test_a_headline_does_not_call_unchecked_verdicts_ties():
    result = compare_targets(rows(model="old") + rows(model="new"), None, GOOD, cascade()[0])
    assert result.conclusion.startswith("new cannot be told from old on 200 cases, +0.00 (")
    assert result.to_dict()["changes"][0]["unchecked"] == 200 - 64


def test_a_headline_gives_a_slices_corrected_fall_and_not_a_count_of_the_falls_that_were_seen():
    cases = rows(600, model="old") + rows(600, strong=lambda at: 0.7 if at % 2 else 1.0, model="new")
    cases = [row | {"topic": "refunds" if at % 2 else "other"} for at, row in enumerate(cases)]
    result = compare_targets(cases, None, GOOD, cascade()[0], by="topic")
    assert result.slices[0].worse < 100  # All 300 fell.
    assert "on refunds: -0.30 (" in result.conclusion
    assert " fell" not in result.conclusion


def test_a_suite_counts_a_verdict_for_each_case_and_judged_metric():
    judge, _, strong = cascade()
    cases = [{"id": f"c{at}", "input": f"{int(at > 9)} 1 {at}", "expect": {"contains": "1"}} for at in range(200)]
    metrics = [{"rubric": "Good?", "name": "good"}, {"rubric": "Kind?", "name": "kind"}]
    write_suite(cases, metrics=metrics, gate={"pass_rate": 0.8})
    found = run_suite(judge=judge).cascade
    assert (found.sampled, found.missed_failures) == (2 * 64, 2 * 10)
    assert found.sampled + found.escalated == len(strong.calls) == 400 - found.unchecked


@pytest.mark.parametrize("column", ["output", "expected"], ids=["shown", "not shown"])
def test_the_saving_follows_the_size_of_what_each_row_would_have_sent(server, column):
    server.handler = lambda call: '{"reason": "", "score": 10}'
    cases = rows(100)
    for at, words in ((3, 9000), (50, 20_000), (77, 5000)):
        cases[at][column] = "word " * words
    judge = CascadeJudge(ScriptedJudge(1.0, cost=0), "gpt-4o", agreement=0.8)
    with evenhand.run(cache_enabled=False):
        scores = score_file(cases, "answer_relevance", judge)
        paid = server.bill
        score_file(cases, "answer_relevance", "gpt-4o")
    assert list(scores.cases)[50].result.unchecked
    assert scores.cascade.saved == pytest.approx(server.bill - 2 * paid, rel=0.02)


def test_a_cached_verdict_is_not_taken_for_the_strong_judges_price(server):
    server.handler = lambda call: '{"reason": "", "score": 10}'
    cases, judge = rows(200), CascadeJudge(ScriptedJudge(1.0, cost=0), "gpt-4o", agreement=0.8)
    with evenhand.run(cache_enabled=False):
        whole = score_file(cases, "answer_relevance", judge)
    sampled = [case for case, item in zip(cases, whole.cases, strict=True) if not item.result.unchecked]
    score_file(sampled[: len(sampled) // 3], "answer_relevance", "gpt-4o")
    assert score_file(cases, "answer_relevance", judge).cascade.saved == pytest.approx(whole.cascade.saved, rel=0.05)
    score_file(cases, "answer_relevance", "gpt-4o")
    edited = [case | {"output": f"{case['output']} again"} if at % 10 == 0 else case for at, case in enumerate(cases)]
    assert score_file(edited, "answer_relevance", judge).cascade.saved is None


def test_a_case_that_only_the_cheap_judge_passed_is_not_said_to_have_passed_before():
    def write(edit):
        cases = [{"id": f"c{at}", "input": f"1 {int(at >= 8)} {at}"} for at in range(200)]
        cases[-1]["input"] += edit
        write_suite([each | {"expect": {"rubric": "Good?"}} for each in cases], gate={"pass_rate": 0.5})

    write("")
    write_baseline(Baseline.of(list(run_suite(judge=cascade()[0]).cases_for_baseline()), None), Path("base.json"))
    write(" again")
    conclusion = run_suite(judge=cascade()[0], baseline="base.json").conclusion
    assert "had only the cheap judge's pass before" in conclusion and "passed before" not in conclusion


def test_a_doubt_that_comes_from_the_cascades_margin_does_not_blame_the_number_of_cases():
    cheap_pass, passed, failed = (
        Mark(1.0, is_unchecked=True),
        *(Mark(score, failed=not score, cheap_score=1.0, stands_for=19) for score in (1.0, 0.0)),
    )
    pairs = [(passed, failed)] * 3 + [(passed, passed)] * 7 + [(cheap_pass, cheap_pass)] * 190
    observations = [Observation("good", *pair, unit) for unit, pair in enumerate(pairs)]
    [change] = find_changes(observations, ChangeRule(min_effect=0.02)).overall
    assert (change.difference, change.doubt) == (pytest.approx(-0.3), "small sample")
    assert "its strong judge, on both versions" in why_undecided(change)


def test_a_fall_that_is_not_ruled_out_under_a_cascade_says_what_would_narrow_it():
    result = compare_targets(rows(model="old") + rows(model="new"), None, GOOD, cascade()[0], max_drop=0.03)
    assert "it must be under 0.03; the cascade widens the interval" in result.conclusion


def test_after_a_change_of_judge_the_advice_is_to_score_the_old_version_again():
    cases = [{"id": f"c{at}", "input": f"1 1 {at}"} for at in range(8)]
    write_suite(cases, metrics=[{"rubric": "Good?"}])
    _, cheap, strong = cascade()
    baseline = Baseline.of(list(run_suite(judge=cheap).cases_for_baseline()), None)
    write_baseline(baseline, Path("base.json"))
    scores = run_suite(judge=strong, fail_on_regression=True, baseline="base.json")
    assert "a version that you trust" in scores.conclusion
    assert "--prune" not in scores.conclusion
    for now in (list(scores.cases_for_baseline()), list(scores.cases_for_baseline())[:-2]):
        section = gate_section(BaselineChanges.between(baseline, now, None, Settings()))
        assert "a version that you trust" in str(section.blocks)
