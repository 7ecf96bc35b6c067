"""Under `--control length`, cutting answers short never lifts a model."""

import math
import random
from itertools import combinations

import pytest

from evenhand import rank_votes
from evenhand.core.errors import EvenhandWarning

PROMPTS = 150
pytestmark = pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")


def votes(models="wxyz", cut=0.0, cut_to=30, brief_prompts=0.0):
    """The judge likes length, and w is the weakest. Its worst answers are cut, and lose."""
    rng, answers = random.Random(0), []
    for _ in range(PROMPTS):
        usual = 60 if rng.random() < brief_prompts else 1500
        doublings = {model: rng.gauss(0, 0.6) for model in models}
        worth = {model: rng.gauss(-2 * (model == "w"), 1) + doublings[model] for model in models}
        answers.append({model: (worth[model], usual * 2 ** doublings[model]) for model in models})
    for by_model in sorted(answers, key=lambda by_model: by_model["w"])[: round(cut * PROMPTS)]:
        by_model["w"] = (-math.inf, cut_to)
    return [
        {"prompt_id": prompt, "model_a": a, "model_b": b, "winner": "ab"[by_model[a] < by_model[b]]}
        | {"length_a": by_model[a][1], "length_b": by_model[b][1]}
        for prompt, by_model in enumerate(answers)
        for a, b in combinations(models, 2)
    ]


def ratings(rows):
    control = rank_votes(rows, control="length").length_control
    return {model: each["rating"] for model, each in control["ratings"].items()} if control else {}


@pytest.mark.parametrize(("cut", "cut_to"), [(0.6, 30), (0.92, 30), (1, 0), (0.92, 300)])
def test_a_model_whose_lengths_are_mostly_outside_its_rivals_range_has_no_rating(cut, cut_to):
    rows = votes(cut=cut, cut_to=cut_to)
    rows[-1] |= {"length_b": 0, "winner": "a"}  # One blank answer does not stretch the range.
    with pytest.warns(EvenhandWarning, match="No rating at equal length for w: most of the answers are outside"):
        ranking = rank_votes(rows, control="length")
    assert set(ranking.length_control["ratings"]) == set("xyz") and ranking.worst_model == "w"
    assert "controlled_rating" not in ranking.to_rows()[-1] and "At equal length" in ranking._repr_html_()


@pytest.mark.parametrize("models", ["wx", "wxyz"])
@pytest.mark.parametrize("brief_prompts", [0, 0.55])
def test_cutting_answers_never_lifts_a_model(models, brief_prompts):
    whole = ratings(votes(models, brief_prompts=brief_prompts))["w"]
    for cut in (0.2, 0.45, 0.85, 0.92, 1):
        assert ratings(votes(models, cut, brief_prompts=brief_prompts)).get("w", 0) < whole


def test_two_models_that_give_stubs_do_not_lift_each_other():
    rows = votes("wxy", cut=0.95)
    cut_prompts = {row["prompt_id"] for row in rows if row["length_a"] == 30}
    for row in (row for row in rows if row["prompt_id"] in cut_prompts):
        row |= {"wx": {"length_b": 30, "winner": "tie"}, "xy": {"length_a": 30, "winner": "b"}}.get(
            row["model_a"] + row["model_b"], {}
        )
    assert list(ratings(rows))[:1] in ([], ["y"])


def test_of_llmfaos_models_only_some_that_gave_blanks_go_unrated(data):
    lengths = {(row["prompt_id"], row["model"]): len(row["output"]) for row in data.rows("llmfao/outputs.jsonl")}
    rows = [row for row in data.rows("llmfao/comparisons.jsonl") if row["rater"] == "gpt-4"]
    for row in rows:
        row |= {f"length_{side}": lengths[row["prompt_id"], row[f"model_{side}"]] for side in "ab"}
    unrated = {model for _, model in lengths} - set(ratings(rows))
    assert unrated and unrated <= {model for (_, model), length in lengths.items() if length <= 1}


def test_with_one_model_left_there_is_no_control():
    with pytest.warns(EvenhandWarning, match="leaves no two models to compare"):
        assert rank_votes(votes("wx", cut=0.95), control="length").length_control is None


def test_models_that_only_an_unrated_one_linked_are_named():
    rows = [row for row in votes(cut=0.95) if row["model_b"] != "z" or row["model_a"] == "w"]
    with pytest.warns(EvenhandWarning, match="for z, which only w linked to the rest"):
        assert set(ratings(rows)) == set("xy")
