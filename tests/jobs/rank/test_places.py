"""The ranges of ranks agree with the table, and the headline agrees with both."""

import random

import pytest

from evenhand import rank_models, rank_votes, sample_pairs
from evenhand.data.files import write_rows


def votes(strengths, prompts, seed=0):
    rng, rows = random.Random(seed), []
    for prompt in range(prompts):
        quality = {model: rng.gauss(strength, 1) for model, strength in strengths.items()}
        pairs = [(a, b) for a in quality for b in quality if a < b]
        rows += [
            {"model_a": a, "model_b": b, "winner": "ab"[quality[a] < quality[b]], "prompt_id": prompt} for a, b in pairs
        ]
    return rows


def ranges_by_eye(intervals):
    return {
        model: {
            "best": 1 + sum(other["low"] > own["high"] for other in intervals.values()),
            "worst": sum(other["high"] >= own["low"] for other in intervals.values()),
        }
        for model, own in intervals.items()
    }


async def higher(question, first, second):
    return "A" if float(first) > float(second) else "B"


def test_llmfaos_headline_table_and_json_agree(data, cli):
    write_rows("votes.jsonl", [row for row in data.rows("llmfao/comparisons.jsonl") if row["rater"] == "human"])
    ranking = cli("rank", "--votes", "votes.jsonl", "--json").json
    assert ranking["rank_ranges"] == ranges_by_eye(ranking["ratings"])
    worst = ranking["rank_ranges"]["GPT 4"]["worst"]
    assert 25 < worst < 40 and f"it ranks 1 to {worst} of 59, as " in ranking["conclusion"]
    assert ranking["conclusion"].endswith(f"and {worst - 3} more could be as good.")
    [line] = [line for line in cli("rank", "--votes", "votes.jsonl").out.splitlines() if line.startswith("1. GPT 4")]
    assert f"1 to {worst}" in line


@pytest.mark.parametrize("seed", range(12))
def test_a_model_is_surely_first_just_when_its_lead_is_significant(seed):
    ranking = rank_votes(votes({"w": 1.6, "x": 0.8, "y": 0, "z": -2}, 4 + 3 * seed, seed))
    surely_first = [model for model, each in ranking.rank_ranges.items() if each["worst"] == 1]
    could_be_first = [model for model, each in ranking.rank_ranges.items() if each["best"] == 1]
    assert surely_first == [ranking.best_model] * ranking.significant
    assert (len(could_be_first) == 1) == ranking.significant
    for place, row in enumerate(ranking.to_rows(), 1):
        assert row["best_rank"] <= place <= row["worst_rank"]


def test_intervals_that_are_apart_do_not_overrule_the_test_of_a_lead():
    rows = [{"model_a": "x", "model_b": "y", "winner": "a", "prompt_id": n} for n in range(6)]
    ranking = rank_votes([*rows, rows[0] | {"winner": "tie", "prompt_id": 6}][1:])
    assert ranking.ratings["x"]["low"] > ranking.ratings["y"]["high"] and not ranking.significant
    assert ranking.conclusion.endswith("cannot rule out y, though their intervals are apart.")
    assert list(ranking.rank_ranges.values()) == [{"best": 1, "worst": 2}] * 2


def test_an_inconclusive_ranking_has_no_ranges():
    rows = votes({"x": 9, "y": 0}, 20)
    assert rank_votes(rows + [row | {"winner": None} for row in rows]).rank_ranges == {}


def test_with_labels_the_ranges_follow_the_corrected_rates():
    rows = [{"prompt": f"q{n}", "model": model, "output": f"{model}.{n}"} for n in range(60) for model in "123"]
    labels = [row | {"label": "ab"[row["output_a"] > row["output_b"]]} for row in sample_pairs(rows, 90)]
    ranking = rank_models(rows, higher, labels=labels)
    assert ranking.models == ["3", "2", "1"] and ranking.rank_ranges == ranges_by_eye(ranking.corrected)
    assert ranking.rank_ranges["1"] == {"best": 1, "worst": 1}
