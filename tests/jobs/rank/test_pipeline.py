import pytest

from evenhand import (
    GraderResult,
    analyze_and_rank_models,
    evaluate_task,
    prepare_comparison_data,
    run_pairwise_evaluation,
)
from evenhand.core.errors import InputError
from evenhand.judging.judges.registry import ConsensusJudge

OUTPUTS = {"v1": "ab", "v2": "abc", "v3": "a"}


def longer(question, first, second):
    return "A" if len(first) > len(second) else "B"


def first_slot(question, first, second):
    return "A"


async def ranked(judge, outputs=OUTPUTS):
    return (await evaluate_task("q", outputs, model=judge))["pairwise"]


async def test_three_models_make_six_comparisons():
    result = await ranked(longer)
    assert result.rankings == [("v2", 1.0), ("v1", 0.5), ("v3", 0.0)]
    assert result.win_matrix["v1"] == {"v2": 0.0, "v3": 1.0}
    assert (result.best_model, result.worst_model, result.total_comparisons) == ("v2", "v3", 6)
    assert (result.coverage, result.flip_rate, result.first_slot_rate) == (1.0, 0.0, 0.5)
    assert not result.significant
    assert [row["model"] for row in result.to_rows()] == ["v2", "v1", "v3"]
    assert "v2 leads, but not beyond chance" in result._repr_html_()


async def test_results_follow_the_rows_of_added_and_reordered_datasets():
    dataset = [row for n in range(8) for row in prepare_comparison_data(f"q{n}", OUTPUTS)[0]]
    dataset = dataset[1::2] + dataset[::2]
    results = await run_pairwise_evaluation(dataset, max_concurrency=3, model=longer)
    texts = [row["evaluation_data"] for row in dataset]
    assert [each.score for each in results] == [len(t["response_a"]) > len(t["response_b"]) for t in texts]
    assert analyze_and_rank_models(dataset, results, list(OUTPUTS)).significant


async def test_a_judge_that_always_picks_slot_a_crowns_nobody():
    result = await ranked(first_slot)
    assert set(result.win_rates.values()) == {0.5}
    assert (result.best_model, result.worst_model) == (None, None)
    assert (result.flip_rate, result.first_slot_rate) == (1.0, 1.0)
    assert result.conclusion == "No model leads: v1, v2 and v3 share first place."
    assert result.preferences() == []


async def test_the_runner_up_is_not_crowned_when_the_judge_refuses_one_model():
    def refuses(question, first, second):
        return "I cannot say" if "abc" in (first, second) else longer(question, first, second)

    result = await ranked(refuses)
    assert result.inconclusive and result.best_model is None
    assert result.coverage == pytest.approx(1 / 3)
    assert "v2" not in result.win_rates and "v2" not in result.ratings
    assert sum(result.errors.values()) == 2


async def test_a_judge_that_always_fails_gives_no_figures():
    result = await ranked(lambda *texts: 1 / 0)
    assert (result.rankings, result.ratings, result.coverage, result.flip_rate) == ([], {}, 0, None)


async def test_identical_outputs_tie_with_no_call():
    result = await ranked(lambda *texts: 1 / 0, {"v1": "same", "v2": "same"})
    assert (result.win_rates, result.coverage, result.flip_rate) == ({"v1": 0.5, "v2": 0.5}, 1, None)


async def test_a_panels_verdict_stands_for_both_orders_and_its_members_show_the_bias():
    results = await evaluate_task("q", OUTPUTS, model=ConsensusJudge([longer, first_slot]))
    assert [each.score for each in results["grader_results"][:2]] == [0.0, 1.0]
    result = results["pairwise"]
    assert result.win_rates == {"v2": 1.0, "v1": 0.5, "v3": 0.0}
    assert (result.flip_rate, result.first_slot_rate) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("forward", "swapped", "rate", "flip_rate"),
    [
        (GraderResult(1.0), GraderResult(0.5), 0.75, 1.0),
        (GraderResult(0.5), GraderResult(0.5), 0.5, 0.0),
        (GraderResult(1.0), GraderResult(None, error="timed out"), None, None),
        (GraderResult(1.0, probability=0.9), GraderResult(1.0, probability=0.6), 1.0, 1.0),
        (GraderResult(1.0, probability=0.6), GraderResult(1.0, probability=0.9), 0.0, 1.0),
        (GraderResult(1.0, probability=0.7), GraderResult(1.0, probability=0.7), 0.5, 1.0),
    ],
)
def test_what_two_rounds_are_worth(forward, swapped, rate, flip_rate):
    dataset, names = prepare_comparison_data("q", {"x": "1", "y": "2"})
    result = analyze_and_rank_models(dataset, [forward, swapped], names)
    assert (result.win_rates.get("x"), result.flip_rate) == (rate, flip_rate)


def test_groups_that_never_met_get_a_message():
    dataset = prepare_comparison_data("q", {"w": "1", "x": "2"})[0]
    dataset += prepare_comparison_data("r", {"y": "1", "z": "2"})[0]
    scores = [GraderResult(score) for score in (1, 0, 0.5, 0.5)]
    result = analyze_and_rank_models(dataset, scores, list("wxyz"))
    assert result.best_model is None and "never compared" in result.conclusion


def test_a_null_output_is_blank_and_structures_become_json():
    dataset, _ = prepare_comparison_data("q", {"x": {"city": "東京"}, "y": None})
    assert [row["evaluation_data"]["response_a"] for row in dataset] == ['{"city": "東京"}', ""]


async def test_bad_arguments_name_the_cause():
    dataset, names = prepare_comparison_data("q", OUTPUTS)
    with pytest.raises(InputError, match="at least two models"):
        prepare_comparison_data("q", {"v1": "a"})
    with pytest.raises(InputError, match=r"dataset\[4\] has no row for the other order"):
        await run_pairwise_evaluation(dataset[:5], model=longer)
    with pytest.raises(InputError, match="6 rows, but there are 0 results"):
        analyze_and_rank_models(dataset, [], names)
    with pytest.raises(InputError, match="Unknown model 'v3'"):
        analyze_and_rank_models(dataset, [GraderResult(1.0)] * 6, names[:2])
    with pytest.raises(InputError, match=r"not 0\.7"):
        GraderResult(0.7)
