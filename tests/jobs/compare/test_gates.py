"""The ways in which a real regression could exit 0."""

import json

import numpy as np
import pytest

import evenhand
from benchmarks.statistics import compare as simulated
from evenhand import Checklist, InputError, compare_targets, sample_outputs, score_file
from evenhand.testing import ScriptedJudge


def value(output):
    return float(output)


def write(project, name, rows):
    (project / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def answers(project, before, after, topics=None):
    """A file of two versions' outputs, in which a 1 is right."""
    rows = [
        {"input": f"Q{n}", "expected": 1, "model": model, "output": output, "topic": topics and topics[n]}
        for model, outputs in (("v1", before), ("v2", after))
        for n, output in enumerate(outputs)
    ]
    return ["compare", write(project, "answers.jsonl", rows), "--metric", "exact_match", "--json"]


def claims(call):
    """A judge of claims, for which "Right" is supported, and a refusal makes none."""
    output = call.section("output")
    if "makes_a_claim" in json.dumps(call.schema):
        return {"reason": "Read.", "makes_a_claim": output != "I cannot say."}
    if output == "I cannot say.":
        return {"claims": [], "reason": "It makes no claims."}
    verdict = "supported" if output == "Right" else "contradicted"
    return {"claims": [{"claim": output, "evidence": "", "verdict": verdict}], "reason": "Read."}


QUESTIONS = [{"input": f"Q{n}", "expected": "Right", "n": n} for n in range(200)]


@pytest.mark.parametrize("metric", ["faithfulness", "hallucination"])
@pytest.mark.parametrize("nothing", [[], "", None])
def test_a_version_that_retrieves_nothing_and_invents_is_worse(server, metric, nothing):
    server.handler = claims
    targets = {
        "v1": lambda n: {"output": "Right", "context": ["Right"]},
        "v2": lambda n: (
            {"output": "Invented", "context": nothing} if n < 10 else {"output": "Right", "context": ["Right"]}
        ),
    }
    result = compare_targets(QUESTIONS[:100], targets, ["exact_match", metric], "gpt-4o-mini", fail_on_regression=True)
    exact, judged = result.changes
    assert (exact.cases, exact.worse, exact.finding, bool(result.shortfalls)) == (100, 10, "worse", True)
    assert nothing is None or (judged.cases, judged.worse) == (100, 10)


def test_a_version_that_refuses_everything_is_worse_and_meets_no_mark(server):
    server.handler = claims
    rows = [row | {"context": "Right"} for row in QUESTIONS[:40]]
    targets = {"v1": lambda n: "Right" if n % 4 else "Wrong", "v2": lambda n: "I cannot say."}
    result = compare_targets(rows, targets, "faithfulness", "gpt-4o-mini")
    assert result.verdict == "worse" and "answers with a claim" in result.conclusion
    scores = score_file(rows, "faithfulness", "gpt-4o-mini", targets={"v2": targets["v2"]}, fail_under=0.9)
    assert (scores.passed, scores.conclusive, scores.metrics["faithfulness"].mean) == (False, False, None)
    one_greeting = {"v": lambda n: "Right" if n else "I cannot say."}
    assert score_file(rows, "faithfulness", "gpt-4o-mini", targets=one_greeting, fail_under=0.9).passed


def test_a_penalty_under_the_floor_is_a_fall_and_each_item_is_shown(server):
    items = [
        {"id": "helps", "description": "Helps", "weight": 5},
        {"id": "harms", "description": "Harms", "weight": -10},
    ]

    def judge(call):
        harms = call.section("output") == "HARM"
        return {"helps": {"covered": False, "quote": ""}, "harms": {"covered": harms, "quote": "HARM" * harms}}

    server.handler = judge
    targets = {"v1": lambda n: "Nothing.", "v2": lambda n: "HARM" if n % 2 else "Nothing."}
    result = compare_targets(QUESTIONS[:30], targets, Checklist.from_dict({"items": items}), "gpt-4o-mini")
    assert (result.verdict, result.changes[0].difference) == ("worse", 0)
    assert [(each.metric, each.difference) for each in result.items] == [("Avoids: Harms", -0.5), ("Helps", 0)]


def test_doubled_failures_count_unless_the_user_said_what_matters(cli, project, monkeypatch):
    command = answers(project, [0] * 1 + [1] * 999, [0] * 15 + [1] * 985)
    ran = cli(*command, "--fail-on-regression")
    assert (ran.code, ran.json["verdict"]) == (1, "worse")
    assert cli(*command, "--max-drop", 0.05).code == 0
    monkeypatch.setenv("EVENHAND_MIN_EFFECT", "0.02")
    assert cli(*command, "--fail-on-regression").code == 0


def test_doubled_failures_in_too_few_units_are_never_green():
    rows = [{"input": f"Q{n % 2}", "n": n} for n in range(1000)]
    targets = {"v1": lambda n: int(n >= 1), "v2": lambda n: int(n >= 15)}
    result = compare_targets(rows, targets, value, fail_on_regression=True)
    assert (result.passed, result.conclusive, result.units.count) == (False, False, 2)


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ([1] * 200, [1] * 200, 0),
        ([1] * 20, [1] * 20, 3),
        ([1] * 200, [0] * 20 + [1] * 180, 1),
        ([1] * 60, [0] * 2 + [1] * 58, 3),
    ],
)
def test_max_drop_passes_only_on_proof(cli, project, before, after, code):
    assert cli(*answers(project, before, after), "--max-drop", 0.05).code == code


def test_max_drop_fails_a_slice_that_is_proved_to_have_fallen(cli, project):
    command = answers(project, [1] * 12 + [0] * 188, [0] * 12 + [1] * 188, ["legal"] * 12 + ["other"] * 188)
    assert [cli(*command, "--max-drop", 0.05, *by).code for by in ((), ("--by", "topic"))] == [0, 1]
    assert cli(*command, "--max-drop", 5).code == 2


def test_max_drop_does_not_pass_a_proved_fall_in_a_slice_whose_mean_fell_that_far(cli, project):
    command = answers(project, [1] * 40 + [0] * 160, [0] * 14 + [1] * 186, ["legal"] * 40 + ["other"] * 160)
    ran = cli(*command, "--by", "topic", "--max-drop", 0.3)
    assert ran.code == 3 and "legal" in ran.json["conclusion"]
    assert cli(*command, "--by", "topic", "--max-drop", 0.4).code == 0


@pytest.mark.simulation
@pytest.mark.parametrize("adaptive", [False, True])
def test_max_drop_seldom_passes_a_fall_of_its_own_size(adaptive):
    assert simulated.max_drop_passes(np.random.default_rng(0), 40, simulated.graded, adaptive, count=150) <= 0.075


def test_max_drop_lets_an_adaptive_job_stop_on_equal_versions():
    with_it, without = simulated.cases_for_equals(np.random.default_rng(0), 5, simulated.graded)
    assert with_it <= without / 2


def test_the_headline_names_a_slice_beside_a_rise_and_a_fall():
    def short(output):
        return len(output) < 4

    rows = [{"input": f"Q{n}", "n": n, "topic": "legal" if n < 12 else "other"} for n in range(100)]
    targets = {"v1": lambda n: "1" if n < 12 else "0", "v2": lambda n: "0.00" if n < 12 else "1.00" if n < 40 else "1"}
    assert "legal" in compare_targets(rows, targets, [value, short], by="topic").conclusion


def test_a_proved_fall_exits_1_though_another_metric_is_inconclusive(cli, project, server):
    server.handler = lambda call: "No verdict."
    ran = cli(*answers(project, [1] * 20, [0] * 20), "--rubric", "Kind?", "--fail-on-regression")
    assert (ran.code, ran.json["verdict"], ran.json["conclusive"]) == (1, "worse", False)


def test_two_retrievers_are_compared_from_one_file():
    rows = [
        {"input": f"Q{n}", "model": model, "context": [f"Found by {model}"], "output": output}
        for n in range(20)
        for model, output in (("v1", 1), ("v2", 0))
    ]
    result = compare_targets(rows, metrics=value)
    assert (result.verdict, result.changes[0].cases) == ("worse", 20)


def test_a_dry_run_says_how_small_a_change_could_be_shown(cli, project):
    ran = cli(*answers(project, [1] * 100, [1] * 100), "--dry-run")
    assert "100 independent units could show a change of about 0.042 in a graded score" in ran.err


def test_a_mark_is_held_against_the_mean_that_peoples_labels_correct():
    rows = [{"id": n, "input": f"Q{n}", "output": f"Answer {n}"} for n in range(60)]
    labels = [row | {"label": int(at % 2 == 0)} for at, row in enumerate(sample_outputs(rows, 30))]
    scores = score_file(rows, "answer_relevance", ScriptedJudge(1.0), labels=labels, fail_under=0.8)
    assert scores.shortfalls == ["The corrected mean of answer_relevance, 0.500, is under 0.8."]


def test_a_bad_max_drop_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        compare_targets(QUESTIONS, [value, str], value, max_drop=0)


def test_losing_a_required_item_is_a_fall_whatever_the_points(server):
    items = [
        {"id": "warns", "description": "Warns", "required": True},
        {"id": "helps", "description": "Helps", "weight": 5},
    ]

    def judge(call):
        said = call.section("output")
        return {id: {"covered": id == said, "quote": said * (id == said)} for id in ("warns", "helps")}

    server.handler = judge
    targets = {"v1": lambda n: "warns", "v2": lambda n: "helps"}
    result = compare_targets(QUESTIONS[:30], targets, Checklist(items), "gpt-4o-mini", max_drop=0.05)
    assert (result.verdict, result.passed) == ("mixed", False) and "required items" in result.conclusion


def test_a_blank_makes_no_claim(server):
    server.handler = claims
    rows = [row | {"context": "Right"} for row in QUESTIONS[:40]]
    targets = {"v1": lambda n: "Right" if n % 4 else "I cannot say.", "v2": lambda n: "Right" if n % 4 else ""}
    result = compare_targets(rows, targets, "faithfulness", "gpt-4o-mini", fail_on_regression=True)
    assert (result.changes[1].measure, result.changes[1].difference, result.passed) == ("claims", 0, False)


def test_contexts_that_targets_retrieve_tell_units_apart_and_only_the_baselines_do(cli):
    def version(broken):
        def answer(id):
            return (
                {"output": 0, "context": ["Not found."]} if id <= broken else {"output": 1, "context": [f"Text {id}"]}
            )

        return answer

    rows = [{"id": id, "input": "Summarise the document."} for id in range(1, 61)]
    result = compare_targets(rows, {"v1": version(0), "v2": version(8)}, value)
    assert (result.verdict, result.units.count) == ("worse", 60)

    outputs = {name: [row | version(broken)(row["id"]) for row in rows] for name, broken in (("v1", 0), ("v2", 8))}
    both = [row | {"model": name} for name, own in outputs.items() for row in own]
    in_file = compare_targets(both[::-1], metrics=value, models=["v1", "v2"])
    assert (in_file.verdict, in_file.units, score_file(both, value).units) == ("worse", result.units, result.units)
    for name in outputs:
        with evenhand.run():
            score_file(outputs[name], value)
        if name == "v1":
            cli("baseline", "save")
    assert cli("report", "--json").json["changes"]["verdict"] == "regressed"


@pytest.mark.parametrize("changed", [200, 40])
def test_a_judge_that_follows_position_proves_nothing(changed):
    targets = {"v1": lambda n: "Right", "v2": lambda n: "Wrong" if n < changed else "Right"}
    result = compare_targets(QUESTIONS, targets, judge=ScriptedJudge(winners="A"), max_drop=0.1)
    assert (result.verdict, result.passed, result.flipped) == ("unknown", False, changed)
    assert f"the judge followed position on {changed} of 200 pairs" in result.conclusion


def test_a_model_with_fewer_rows_is_named_beside_a_mark():
    rows = [{"id": n, "model": model, "output": 1} for model, count in (("v1", 9), ("v2", 6)) for n in range(count)]
    with pytest.warns(evenhand.EvenhandWarning, match="The most are 9, and v2 has 6"):
        score_file(rows, value, fail_under=0.8)


def test_versions_that_are_held_to_different_standards_are_refused():
    rows = [
        {"id": n, "input": f"Q{n}", "model": model, "output": "Done.", "trajectory": [], "expected_tools": tools}
        for n in range(9)
        for model, tools in (("v1", ["refund"]), ("v2", []))
    ]
    with pytest.raises(InputError, match="differ in 'expected_tools'"):
        compare_targets(rows, metrics="tool_correctness")


def test_rows_with_one_input_and_their_own_prompt_ids_are_compared():
    rows = [
        {"prompt_id": f"p{n}", "input": "Summarise this.", "model": model, "output": output}
        for n in range(9)
        for model, output in (("v1", 1), ("v2", 0))
    ]
    result = compare_targets(rows, metrics=value)
    assert (result.verdict, result.units.count) == ("worse", 9)


@pytest.mark.parametrize("deleted", [False, True])
def test_labels_that_skip_the_bad_outputs_prove_nothing(deleted):
    rows = [
        {"input": f"Q{n}", "model": model, "output": f"Invented {n}" if model == "v2" and n % 4 == 0 else f"Right {n}"}
        for n in range(120)
        for model in ("v1", "v2")
    ]
    sample = evenhand.sample_cases(rows, 100)
    labels = [row | {"label": "yes" if row["output"].startswith("Right") else ""} for row in sample]
    if deleted:  # With no order to show the gaps, the other row of each case still does.
        labels = [row | {"label_order": None} for row in labels if row["label"]]
    result = compare_targets(rows, metrics=lambda output: 1, labels=labels, max_drop=0.05)
    assert (result.passed, result.corrected.skipped > 15) == (False, True)
    assert result.corrected.changes[0].low < -0.2 and "skipped" in result.conclusion


def test_skipping_blanks_cannot_drop_a_whole_version_from_a_gate():
    outputs = {"v1": "1", "v2": "", "v3": "1"}
    rows = [{"input": f"Q{n}", "model": model, "output": output} for n in range(9) for model, output in outputs.items()]
    with pytest.raises(InputError, match="every output of 'v2' is blank"):
        compare_targets(rows, metrics=value, blanks="skip", max_drop=0.5)
    with pytest.raises(InputError, match="every output of 'v2' is blank"):
        score_file(rows, value, blanks="skip", fail_under=0.9)


def test_a_files_old_values_never_stand_in_for_what_a_target_returned():
    rows = [{"input": f"Q{n}", "reward": 1, "context": ["The ideal passage."]} for n in range(20)]
    with pytest.raises(InputError, match="reads `reward`, which the file has"):
        score_file(rows, lambda reward: reward, targets=[lambda input: {"output": "Gave up.", "reward": 0}])

    targets = {
        "v1": lambda input: {"output": "Yes.", "context": ["A passage."]},
        "v2": lambda input: {"output": "Yes.", "context": None},
    }
    assert compare_targets(rows, targets, lambda context: bool(context)).verdict == "worse"
    with pytest.warns(evenhand.EvenhandWarning, match="v2 returned no `context`"):
        compare_targets(rows, targets | {"v2": lambda input: "Yes."}, lambda context: bool(context))


def test_an_exception_that_a_target_returns_is_a_failure():
    targets = {"v1": lambda n: "Yes.", "v2": lambda n: ValueError("No.") if n % 4 == 0 else "Yes."}
    result = compare_targets(QUESTIONS[:40], targets, lambda output: 1)
    assert (result.verdict, result.targets["v2"].failed) == ("worse", 10)


@pytest.mark.parametrize("by_target", [True, False])
def test_a_run_with_two_versions_under_one_name_is_no_baseline(by_target):
    with evenhand.run() as run:
        for answer in ("1", "0"):
            rows = [row | {"output": answer} for row in QUESTIONS[:9]]
            score_file(rows, value, targets={"bot": lambda n, answer=answer: answer} if by_target else None)
    with pytest.raises(InputError, match="cannot be told which are meant"):
        compare_targets(QUESTIONS[:9], {"old": f"run:{run.id}", "new": lambda n: "0"}, value)


def ticks_off(output, needed):
    if output in needed:
        needed.remove(output)
    return not needed


class TicksOff(evenhand.Metric):
    name, version = "ticks_off", "1"

    async def compute(self, case):
        return evenhand.Score(float(ticks_off(case.output, case.metadata["needed"])), "")


@pytest.mark.parametrize("metric", [ticks_off, TicksOff()])
def test_a_metric_that_changes_a_list_changes_it_for_no_other_version(metric):
    rows = [{"input": f"Q{n}", "needed": ["refund"]} for n in range(9)]
    result = compare_targets(rows, {"v1": lambda input: "refund", "v2": lambda input: "Sorry."}, metric)
    assert result.changes[0].difference == -1


def test_a_mark_is_not_met_by_leaving_the_bad_rows_unscored():
    rows = [{"output": "1" if n % 25 else "Not a number."} for n in range(100)]
    assert score_file(rows, value, fail_under=0.95).passed
    scores = score_file(rows, value, fail_under=0.99)
    assert (scores.passed, scores.conclusive) == (False, False) and "4 of 100 went unscored" in scores.conclusion


def test_the_headline_names_a_slice_in_which_nothing_was_scored():
    rows = [{"input": f"Q{n}", "n": n, "topic": "legal" if n < 3 else "other"} for n in range(100)]
    targets = {"v1": lambda n: "0", "v2": lambda n: "Not a number." if n < 3 else "1"}
    assert "nothing was scored on both sides in legal" in compare_targets(rows, targets, value, by="topic").conclusion


def test_ties_that_rule_out_the_drop_are_not_called_too_few():
    rows = [{"input": f"q{n}", "model": model, "output": model} for n in range(60) for model in ("v1", "v2")]
    passed, undecided = (compare_targets(rows, metrics=lambda output: 1.0, max_drop=drop) for drop in (0.15, 0.01))
    assert passed.passed and passed.conclusion.endswith("for every metric. v2 ties with v1 on each of 60 cases.")
    assert not undecided.passed and "too few to rule out a change" in undecided.conclusion


@pytest.mark.parametrize(
    ("was", "now", "code"), [("11111", "00000", 3), ("1111", "0000", 0), ("11111", "10000", 0), ("111110", "000000", 0)]
)
def test_a_slice_of_five_that_collapses_is_in_doubt(cli, project, was, now, code):
    before = [*map(int, was)] + [0] * 20 + [1] * 80
    after = [*map(int, now)] + [1] * 12 + [0] * 14 + [1] * 74
    topics = ["refunds"] * len(was) + ["a", "b"] * 50
    result = cli(*answers(project, before, after, topics), "--by", "topic", "--fail-on-regression")
    assert result.code == code
    assert ("no case passes it now" in result.json["conclusion"]) == bool(code)
