"""A ranking's independent units are those of every other job, and neither order nor copies add evidence."""

import random

import pytest

from evenhand import (
    GraderResult,
    analyze_and_rank_models,
    compare_targets,
    prepare_comparison_data,
    rank_models,
    rank_votes,
    score_file,
)
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.files import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")

PROMPTS = {
    "own inputs": (lambda n: {"prompt": f"q{n}"}, 24, "input"),
    "shared inputs": (lambda n: {"prompt": f"q{n % 3}", "context": f"c{n}"}, 3, "input"),
    "an instruction": (lambda n: {"prompt": "Summarise.", "context": f"c{n}"}, 24, "prompt"),
    "with a typo": (lambda n: {"prompt": "Summarise." if n else "Summarize.", "context": f"c{n}"}, 24, "prompt"),
    "two instructions": (lambda n: {"prompt": f"Task {n % 2}", "context": f"c{n}"}, 24, "prompt"),
    "prompt ids": (lambda n: {"prompt": f"q{n}", "prompt_id": n // 3}, 8, "prompt_id"),
    "some prompt ids": (
        lambda n: {"prompt": f"q{n // 2}", "context": f"c{n}", "prompt_id": n // 4 or None},
        7,
        "prompt_id",
    ),
    "trials": (lambda n: {"prompt": f"q{n // 4}", "trial": n % 4}, 6, "input"),
}


async def higher(question, first, second):
    return "A" if first > second else "B"


def answers(prompt_of, models="xyz"):
    """Each output is a number, which the judge compares, and then a tail of any length."""
    rng = random.Random(0)
    return [
        prompt_of(n) | {"model": model, "output": f"{rng.random() + (model == 'x') / 2:.4f}" + "." * rng.randrange(40)}
        for n in range(24)
        for model in models
    ]


def votes(prompt_of):
    rng = random.Random(0)
    return [
        prompt_of(n)
        | {"model_a": a, "model_b": b, "winner": rng.choice("aab"), "topic": n % 2}
        | {"length_a": rng.randint(20, 60), "length_b": rng.randint(20, 60)}
        for n in range(24)
        for a, b in ("xy", "xz", "yz")
    ]


def shuffled(rows):
    return random.Random(1).sample(rows, len(rows))


def figures(ranking):
    tables = ranking.ratings, ranking.length_control["ratings"]
    return [figure for ratings in tables for rating in ratings.values() for figure in rating.values()]


@pytest.mark.parametrize(("prompt_of", "count", "by"), PROMPTS.values(), ids=PROMPTS)
def test_the_same_rows_are_the_same_units_in_every_job(prompt_of, count, by):
    rows = [row | {"expected": "1"} for row in answers(prompt_of, "xy")]
    results = [
        rank_models(rows, higher),
        rank_models(rows, higher, adaptive=True),
        rank_votes(votes(prompt_of)),
        score_file(rows, "exact_match"),
        compare_targets(rows, metrics="exact_match"),
    ]
    assert [each.to_dict()["units"] for each in results] == [{"count": count, "by": by}] * len(results)


def test_a_slice_keeps_the_units_that_were_found_for_the_whole():
    def prompt_of(n):
        return {"prompt": "Summarise.", "context": f"c{n}", "part": n % 4}

    for ranking in (rank_models(answers(prompt_of), higher, by="part"), rank_votes(votes(prompt_of), by="part")):
        assert [(each.figures.units.count, each.figures.units.by) for each in ranking.slices] == [(6, "prompt")] * 4


def test_answers_that_are_compared_are_one_unit_whatever_their_prompt_ids():
    rows = [
        row | {"prompt_id": "all" if row["model"] == "y" else n}
        for n, row in enumerate(answers(PROMPTS["own inputs"][0]))
    ]
    assert rank_models(rows, higher).units.count == 1


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("shape", ["shared inputs", "an instruction", "trials"])
def test_the_order_of_answers_changes_nothing(shape, adaptive):
    rows = answers(PROMPTS[shape][0])[1:]
    first, second = (rank_models(each, higher, adaptive=adaptive, control="length") for each in (rows, shuffled(rows)))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("prompt_of", [PROMPTS["prompt ids"][0], PROMPTS["an instruction"][0], lambda n: {}])
def test_the_order_of_votes_changes_nothing(prompt_of):
    rows = votes(prompt_of)
    first, second = (rank_votes(each, control="length", by="topic") for each in (rows, shuffled(rows)))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("sweep", [False, True])
@pytest.mark.parametrize("prompt_of", [PROMPTS["own inputs"][0], PROMPTS["prompt ids"][0], lambda n: {"id": n}])
def test_copying_votes_changes_no_figure(prompt_of, sweep):
    rows = [row | {"winner": "a"} if sweep else row for row in votes(prompt_of)]
    rows[0]["winner"] = None
    once, copied = (rank_votes(rows * copies, control="length") for copies in (1, 5))
    assert (copied.units, copied.conclusion, copied.rank_ranges) == (once.units, once.conclusion, once.rank_ranges)
    assert figures(copied) == pytest.approx(figures(once))


def test_copying_answers_as_trials_changes_no_figure():
    rows = answers(PROMPTS["own inputs"][0])
    once = rank_models(rows, higher, control="length")
    copied = rank_models([row | {"trial": trial} for trial in range(3) for row in rows], higher, control="length")
    assert (copied.units, copied.prompts, copied.conclusion) == (once.units, once.prompts, once.conclusion)
    assert figures(copied) == pytest.approx(figures(once))


def test_adding_a_dataset_to_itself_adds_no_evidence():
    dataset = [row for n in range(4) for row in prepare_comparison_data(f"q{n}", {"x": "1", "y": "2"})[0]]
    verdicts = [GraderResult(1.0), GraderResult(0.0)] * 4
    once, copied = (analyze_and_rank_models(dataset * n, verdicts * n, ["x", "y"]) for n in (1, 4))
    assert (copied.units.count, copied.significant, copied.ratings) == (4, False, once.ratings)


def test_the_trials_of_a_wide_file_are_not_a_model_nor_more_prompts():
    write_rows(
        "wide.csv", [{"prompt": f"q{n}", "Trial": t, "x": f"2{t}", "y": f"1{t}"} for n in range(3) for t in range(9)]
    )
    ranking = rank_models("wide.csv", higher)
    assert (ranking.models, ranking.total_comparisons, ranking.units.count) == (["x", "y"], 54, 3)
    assert ranking.conclusion.endswith("that takes at least 6 prompts, not 3.")


def test_trials_that_are_numbered_differently_name_the_cause():
    with pytest.raises(InputError, match="number every model's trials alike"):
        rank_models([{"prompt": "q", "model": model, "output": model, "trial": model} for model in "12"], higher)


def test_the_best_and_worst_answers_of_a_prompt_are_found_within_a_trial():
    outputs = {1: {"x": "3", "y": "2", "z": "1"}, 2: {"x": "4", "y": "5", "z": "6"}}
    rows = [{"prompt": "q", "trial": trial} | by_model for trial, by_model in outputs.items()]
    [row] = rank_models(rows, higher).preferences(best_vs_worst=True)
    assert (row["chosen"], row["rejected"]) == ("3", "1")


def test_votes_with_only_ids_are_still_warned_of():
    with pytest.warns(EvenhandWarning, match="a prompt each, unless they share an id"):
        rank_votes(votes(lambda n: {"id": n}))


def test_columns_that_the_units_do_not_need_may_be_ambiguous():
    assert rank_votes(votes(lambda n: {"prompt_id": n, "pair_id": n, "conversation_id": n})).units.count == 24


def test_a_slice_that_is_too_small_to_show_a_lead_does_not_count_against_the_others():
    rows = [{"model_a": "x", "model_b": "y", "winner": "a", "prompt_id": n, "part": max(n, 5)} for n in range(12)]
    assert [each.figures.significant for each in rank_votes(rows, by="part").slices].count(True) == 1
