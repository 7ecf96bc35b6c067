import numpy as np
import pandas as pd
import pytest

import evenhand
from benchmarks.statistics import compare as simulated
from evenhand import InputError, compare_targets
from evenhand.testing import ScriptedJudge


def value(output):
    return float(output)


def compare(*versions, topics=None, metrics=value, **options):
    """Each version is a list of outputs, which are their own scores."""
    rows = [{"input": f"q{n}", "n": n, "topic": topics and topics[n]} for n in range(len(versions[0]))]
    targets = {f"v{place}": lambda n, own=own: str(own[n]) for place, own in enumerate(versions, 1)}
    return compare_targets(rows, targets, metrics, by="topic" if topics else None, **options)


@pytest.mark.parametrize(
    ("before", "after", "topics", "verdict", "said"),
    [
        ([0] * 20 + [1] * 20, [1] * 40, None, "better", "v2 is better than v1 overall, +0.50 (0.3"),
        ([1] * 40, [0] * 20 + [1] * 20, None, "worse", "v2 is worse than v1 overall, -0.50 (-0.6"),
        ([1] * 40, [0] * 20 + [1] * 20, "a" * 20 + "b" * 20, "worse", "including on topic a: 20 of 20 fell."),
        ([1] * 30 + [0] * 10, [0] * 30 + [1] * 10, ["old"] * 30 + ["sales"] * 10, "mixed", "better on sales: 10 of 10"),
        ([1] * 10 + [0] * 10, [0] * 10 + [1] * 10, [1] * 10 + [None] * 10, "mixed", "on cases with no topic: 10 of 10"),
        (
            [1] * 10 + [0, 1] * 45,
            [0] * 10 + [1, 0] * 45,
            ["legal"] * 10 + ["x"] * 90,
            "worse",
            "worse than v1 on legal",
        ),
        (
            [0.9] * 15 + [0.5] * 45,
            [0.7] * 15 + [0.7] * 45,
            ["legal"] * 15 + ["x"] * 45,
            "mixed",
            "legal: 15 of 15 fell",
        ),
        ([1] * 250, [1] * 250, None, "same", "v2 is the same as v1 overall, +0.00 (-0.01 to 0.01)."),
        ([1] * 20, [1] * 20, None, "unknown", "v2 ties with v1 on each of 20 cases, too few to rule out a change"),
        ([0, 0, 1] * 5, [1, 1, 0] * 5, None, "unknown", "v2 cannot be told from v1 on 15 cases, +0.33 ("),
        ([0], [1], None, "unknown", "on 1 case"),
    ],
)
def test_the_decision_follows_the_figures(before, after, topics, verdict, said):
    result = compare(before, after, topics=topics)
    assert (result.verdict, result.more_cases is not None) == (verdict, verdict == "unknown")
    assert said in result.conclusion
    assert result.changes[0].difference == pytest.approx(np.mean(after) - np.mean(before))


@pytest.mark.simulation
def test_the_cases_that_it_asks_for_are_about_enough():
    assert compare(*[[1] * (20 + compare([1] * 20, [1] * 20).more_cases)] * 2).verdict == "same"
    assert simulated.second_look(np.random.default_rng(0), 5, win_rate=0.6) == 1


def test_one_metric_up_and_another_down_is_mixed():
    def short(output):
        return len(output) < 2

    result = compare([0] * 30, [1.0] * 30, metrics=[value, short])
    assert result.verdict == "mixed"
    assert result.conclusion.startswith("v2 is better on value, +1.00") and "but worse on short, -1" in str(result)
    assert [each.metric for each in result.regressions] == ["short"]


def test_the_verdict_is_the_last_targets_and_a_better_one_is_named():
    result = compare([0] * 40, [1] * 40, [0, 1] * 20)
    assert [(each.target, each.difference) for each in result.changes] == [("v2", 1), ("v3", 0.5)]
    assert result.conclusion.startswith("v3 is better than v1") and result.conclusion.endswith("; v2 scored higher.")


def test_rows_that_share_an_input_count_once_unless_it_is_the_task():
    def rows(inputs, texts):
        return [{"input": f"Task {n % inputs}", "context": f"Text {n}"} for n in range(inputs * texts)]

    targets = {"v1": lambda context: "0", "v2": lambda context: "1"}
    results = [compare_targets(rows(*shape), targets, value) for shape in ((3, 10), (3, 11), (1, 60))]
    assert [(each.verdict, each.units.count, each.units.by) for each in results] == [
        ("unknown", 3, "input"),
        ("better", 33, "prompt"),
        ("better", 60, "prompt"),
    ]


def test_a_comparison_with_nothing_scored_on_both_sides_says_so():
    judge = ScriptedJudge(lambda case: None if case.model == "v2" else 1.0)
    result = compare([0] * 3, [1] * 3, metrics="answer_relevance", judge=judge)
    assert result.conclusion == "Inconclusive: v2 and v1 have no scored case in common."


def test_a_judge_that_fails_leaves_no_verdict():
    judge = ScriptedJudge(lambda case: None if case.metadata["n"] < 10 and case.model == "v2" else float(case.output))
    result = compare([0] * 40, [1] * 40, metrics="answer_relevance", judge=judge)
    assert (result.verdict, result.conclusive, result.coverage) == ("unknown", False, 0.75)
    assert result.conclusion == "Inconclusive: v2 and v1 were both scored on only 30 of 40 cases."
    assert (result.changes[0].after, result.changes[0].worse, result.targets["v2"].failed) == (1, 0, 0)


def test_with_no_metric_pairs_are_judged_in_both_orders():
    fair = ScriptedJudge(winners=lambda question, a, b: "A" if a > b else "B")
    result = compare([0] * 40, [1] * 30 + [0] * 10, metrics=None, judge=fair)
    assert result.conclusion.startswith("v2 is better than v1 overall, winning 88% (")
    assert (len(fair.calls), result.changes[0].difference) == (60, 0.75)
    assert compare([0] * 40, [1] * 40, metrics=None, judge=ScriptedJudge(winners="B")).changes[0].difference == 0


def test_outputs_in_the_file_are_compared_in_the_order_given():
    frame = pd.DataFrame({"prompt": map(str, range(30)), "old": "0", "new": "1", "topic": ["a", "b", "c"] * 10})
    assert compare_targets(frame, metrics=value, by="topic").conclusion.startswith("new is better than old")
    assert compare_targets(frame, metrics=value, models=["new", "old"]).verdict == "worse"
    with pytest.raises(InputError, match="old on '0': exact_match needs `expected`"):
        compare_targets(frame, metrics="exact_match")


def test_a_version_with_few_rows_is_not_crowned_on_them():
    rows = [{"prompt": str(n), "model": f"v{v + 1}", "output": v} for n in range(60) for v in (0, 1) if n < 20 or not v]
    with pytest.warns(evenhand.EvenhandWarning, match="40 from v2"):
        result = compare_targets(rows, metrics=value)
    assert (result.verdict, result.conclusive) == ("unknown", False)


def test_adaptive_stops_making_and_judging_outputs():
    made, judge = [], ScriptedJudge(winners=lambda question, a, b: "A" if a > b else "B")
    targets = {"v1": lambda input: made.append(input) or "1", "v2": lambda id: "2" if id % 5 else "0"}
    result = compare_targets([{"input": f"q{n}"} for n in range(400)], targets, judge=judge, adaptive=True)
    assert result.verdict == "better"
    assert len(made) == len(judge.calls) / 2 == result.adaptive.cases == result.changes[0].cases <= 120


def test_adaptive_follows_a_small_slice_after_the_whole_is_settled():
    topics = ["refunds"] * 15 + ["other"] * 585
    result = compare([1] * 15 + [0] * 585, [0] * 15 + [1] * 585, topics=topics, adaptive=True)
    refunds = result.slices[0]
    assert (result.verdict, refunds.value, refunds.regressed) == ("mixed", "refunds", True)
    assert result.adaptive.cases <= 60 and result.adaptive.for_slices >= 10
    assert result.changes[0].cases == result.adaptive.cases  # The further refunds would drag the whole down.


def test_adaptive_sees_all_of_a_slice_that_it_cannot_clear():
    result = compare([0] * 400, [0] * 12 + [1] * 388, topics=["rare"] * 12 + ["other"] * 388, adaptive=True)
    assert [(each.value, each.cases, each.finding) for each in result.slices[:1]] == [("rare", 12, "unknown")]


def test_adaptive_makes_no_more_outputs_once_the_budget_is_spent(server):
    with evenhand.run(budget=0.005):
        result = compare(range(400), range(400, 800), metrics="answer_relevance", judge="gpt-4o-mini", adaptive=True)
        assert (result.verdict, result.conclusive, result.adaptive.cases < 400) == ("unknown", False, True)
        assert compare([0, 1] * 50, [1, 0] * 50, adaptive=True).adaptive.cases == 100  # It needs no money.


@pytest.mark.simulation
def test_unchanged_slices_are_seldom_flagged():
    flagged, _ = simulated.false_slices(np.random.default_rng(0), 50, graded=True)
    assert flagged <= 0.06


@pytest.mark.simulation
@pytest.mark.parametrize(("win_rate", "most_used"), [(0.5, 1), (0.6, 0.85), (0.8, 0.4)])
def test_adaptive_decides_as_often_on_fewer_cases(win_rate, most_used):
    full, adaptive, used = simulated.win_rates(np.random.default_rng(0), 40, win_rate, ties=0.2)
    assert used <= most_used
    assert adaptive <= 0.1 if win_rate == 0.5 else adaptive >= full - 0.1  # Loose, for so few runs.


def test_a_pass_rate_ten_points_from_the_mark_is_settled_early():
    used, wrong = simulated.pass_mark(np.random.default_rng(0), 40, rate=0.7, mark=0.8)
    assert (used <= 0.3, wrong) == (True, 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"targets": [value]}, "at least two targets"),
        ({"targets": [lambda a: a, lambda a: a]}, "both called 'lambda'"),
        ({"targets": {"a": value, "b": 3}}, "The target b is not a function or a model"),
        ({"targets": 3}, "`targets` must be"),
        ({"criteria": "Tone"}, "do not go with a metric"),
        ({"models": ["a"]}, "picks outputs that are in the file"),
        ({"by": "topik"}, "Did you mean 'topic'"),
        ({"blanks": "skip"}, "does not go with a target"),
    ],
)
def test_bad_arguments_are_named(options, said):
    given = {"targets": {"a": lambda text: "1", "b": lambda text: "1"}, "metrics": value} | options
    with pytest.raises(InputError, match=said):
        compare_targets([{"input": "q", "topic": "t"}], **given)
