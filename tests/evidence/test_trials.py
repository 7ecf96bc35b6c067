import itertools
import json

import pytest

import evenhand
from evenhand import InputError, compare_targets, score_file
from evenhand.evidence.trials import CaseTrials

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def value(output):
    return float(output)


@pytest.mark.parametrize("passed", range(6))
def test_the_estimates_are_the_shares_of_all_subsets(passed):
    trials, counts = [True] * passed + [False] * (5 - passed), CaseTrials(passed, 5 - passed, 5)
    for k in range(1, 6):
        subsets = list(itertools.combinations(trials, k))
        assert counts.pass_all(k) == pytest.approx(sum(map(all, subsets)) / len(subsets))
        assert counts.pass_any(k) == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_tau_benchs_published_figures_come_from_the_command_line(cli, data, project):
    (project / "rewards.py").write_text("def reward(reward):\n    return reward\n")
    ran = cli("score", data.path("taubench/episodes.jsonl"), "--metric", "rewards:reward", "--json")
    trials = ran.json["metrics"]["reward"]["trials"]
    assert [round(trials["pass_all"][k]["estimate"], 3) for k in "1234"] == [0.420, 0.273, 0.220, 0.200]
    assert [round(trials["pass_any"][k]["estimate"], 3) for k in "234"] == [0.567, 0.660, 0.720]
    assert (len(trials["flaky"]), ran.json["units"]) == (26, {"count": 50, "by": "prompt_id"})


@pytest.mark.parametrize(
    "naming",
    [
        lambda case, trial: {"id": case},
        lambda case, trial: {"id": f"{case}-{trial}", "task_id": case},
        lambda case, trial: {"input": f"Q{case}", "context": f"Retrieved in trial {trial}"},
        lambda case, trial: {"input": "Summarise this.", "context": f"Text {case}"},
    ],
)
@pytest.mark.parametrize("header", ["trial", "Trial"])
def test_a_cases_trials_are_found_however_the_file_names_it(naming, header):
    rows = [
        naming(case, trial) | {header: trial, "output": int(case % 4 > trial)}
        for trial in range(3)
        for case in range(20)
    ]
    summary = score_file(rows, value).metrics["value"]
    assert (summary.units.count, summary.trials.cases, len(summary.trials.flaky)) == (20, 20, 10)
    assert (summary.trials.pass_all[3].estimate, summary.trials.pass_any[3].estimate) == (0.25, 0.75)


def test_a_column_that_means_something_else_can_be_left_as_metadata():
    rows = [
        {"input": "What was the endpoint?", "context": f"Paper {n}", "trial": f"NCT{n}", "output": 1} for n in range(30)
    ]
    summary = score_file(rows, value, fields={"trial": ""}).metrics["value"]
    assert (summary.trials, summary.units.count) == (None, 30)


def test_a_missing_or_unscored_trial_widens_the_interval_and_never_counts_as_a_pass():
    rows = [
        {"id": case, "trial": trial, "output": int(case >= 10 or trial > 0)} for case in range(40) for trial in range(3)
    ]
    whole = score_file(rows, value).metrics["value"].trials.pass_all[3]
    without_failures = score_file([row for row in rows if row["output"]], value).metrics["value"].trials.pass_all[3]
    assert whole.estimate == 0.75 and without_failures.low <= whole.low
    scores = score_file([row for row in rows if row["output"]], value, fail_under=0.95)
    assert not scores.passed and "its cases lack 10 trials" in scores.conclusion
    assert "10 missing from their trials" in scores.metrics["value"].conclusion
    assert "10 of their trials filtered out or absent" in score_file(rows, value, where={"output": 1}).conclusion


def test_a_comparison_gives_the_change_in_pass_k_and_names_a_fall(cli, project):
    rows = [
        {"model": model, "input": f"Q{case}", "trial": trial, "expected": 1, "output": int(passes)}
        for case in range(60)
        for trial in range(4)
        for model, passes in (("steady", case % 4 > 0), ("flaky", case % 4 != trial))
    ]
    (project / "rows.json").write_text(json.dumps(rows))
    ran = cli("compare", "rows.json", "--metric", "exact_match", "--json").json
    assert (ran["changes"][0]["difference"], ran["units"]["count"]) == (0, 60)
    assert [(each["metric"], each["before"], each["after"]) for each in ran["trials"]] == [
        ("exact_match (pass^4)", 0.75, 0)
    ]
    assert "exact_match (pass^4) fell from 0.75 to 0.00" in ran["conclusion"]
    assert len(ran["targets"]["flaky"]["trials"]["exact_match"]["flaky"]) == 60
    assert "Cases that pass every trial" in cli("report").out


@pytest.mark.parametrize(("copies", "trials"), [(4, 1), (1, 4)])
def test_a_model_answers_each_trial_afresh_and_a_rerun_is_free(server, copies, trials):
    replies = itertools.count()
    server.handler = lambda call: str(next(replies) % 2)
    rows = [{"input": f"Q{n}"} for n in range(5)] * copies
    for _ in range(2):
        summary = score_file(rows, value, targets=["gpt-4o-mini"], trials=trials).metrics["value"]
        assert (len(server.calls), summary.mean.estimate, max(summary.trials.pass_all), summary.units.count) == (
            20,
            0.5,
            4,
            5,
        )


def test_trials_need_a_target_and_a_file_with_none_of_its_own():
    with pytest.raises(InputError, match="number the trials in a `trial` column"):
        score_file([{"output": 1}], value, trials=2)
    with pytest.raises(InputError, match="has trials of its own"):
        score_file([{"input": "Q", "trial": 1}], value, targets=[lambda input: 1], trials=2)


def recorded(rows):
    with evenhand.run() as run:
        score_file(rows, [value, lambda output: 1])
    return f"run:{run.id}"


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("asked", [1, 4])
def test_all_of_a_recorded_runs_trials_are_used(numbered, asked):
    rows = [
        {"input": f"Q{n}", "output": int(trial < 3)} | ({"trial": trial} if numbered else {})
        for n in range(30)
        for trial in range(4)
    ]
    targets = {"old": recorded(rows), "new": lambda input: 0.4}
    result = compare_targets([{"input": f"Q{n}"} for n in range(30)] * asked, targets, value)
    assert (result.verdict, result.changes[0].before, result.changes[0].cases, result.units.count) == (
        "worse",
        0.75,
        120,
        30,
    )


def test_recorded_outputs_are_found_by_their_other_columns_and_never_by_their_order():
    rows = [{"input": f"Q{n}", "country": country, "output": country} for n in range(20) for country in ("UK", "US")]

    def right(output, country):
        return output == country

    with evenhand.run() as run:
        score_file(rows, right)
    targets = {"old": f"run:{run.id}", "new": lambda input: "UK"}
    assert compare_targets(rows[::-1], targets, right).changes[0].difference == -0.5
    with pytest.raises(InputError, match="Add an `id` column"):
        compare_targets([row | {"country": row["country"].lower()} for row in rows], targets, right)


def test_more_trials_of_the_cases_that_gained_pass_no_gate(cli):
    def rows(model):
        return [
            {"id": n, "input": f"Q{n}", "trial": trial, "model": model, "output": int((n < 20) == (model == "b"))}
            for n in range(60)
            for trial in range(10 if n < 20 else 1)
        ]

    result = compare_targets(rows("a") + rows("b"), metrics=value, max_drop=0.05)
    assert (result.verdict, result.passed) == ("unknown", False) and "more trials" in result.conclusion
    assert not score_file(rows("b"), value, fail_under=0.25).passed
    for model in "ab":
        with evenhand.run():
            score_file(rows(model), value)
        if model == "a":
            cli("baseline", "save")
    assert cli("report", "--json").json["changes"]["verdict"] == "inconclusive"


def test_a_side_with_fewer_trials_gets_no_false_fall_in_pass_k():
    rows = [
        {"input": f"Q{n}", "trial": trial, "model": model, "output": int(model == "a" or n >= 6)}
        for n in range(30)
        for model, trials in (("a", 2), ("b", 1))
        for trial in range(trials)
    ]
    assert [change.difference for change in compare_targets(rows, metrics=value).trials] == [None]
