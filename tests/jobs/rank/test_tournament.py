import json
import random

import pytest

from evenhand import rank_models, sample_pairs
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.jobs.rank.job import conflict_of_interest
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.judges.model import OpenAIJudge
from evenhand.judging.judges.registry import CascadeJudge
from evenhand.llm.gateway import run


def answers(strengths, prompts):
    """Each output is a number: its model's strength, plus noise."""
    rng = random.Random(0)
    return [
        {"prompt": f"q{prompt}", "model": model, "output": f"{rng.gauss(strength, 1):.5f}"}
        for prompt in range(prompts)
        for model, strength in strengths.items()
    ]


async def higher(question, first, second):
    return "A" if float(first) > float(second) else "B"


def test_pairs_and_the_summary_are_recorded():
    with run() as opened:
        result = rank_models(answers({"x": 9, "y": 0}, 2), higher)
    [stored] = StoredRun.load(opened.settings).evaluations
    assert stored == result and stored.judge == "higher"
    pair, _ = (each.to_dict() for each in stored.cases)
    assert (pair["model_a"], pair["winner"], pair["consistent"]) == ("x", "a", True)
    assert [each["slot"] for each in pair["rounds"]] == ["A", "B"]


def test_a_cascades_cost_includes_the_judges_that_did_not_decide(server):
    server.script({"reason": "It came first.", "winner": "A"})
    result = rank_models(answers({"x": 0, "y": 0}, 1), CascadeJudge("gpt-4o-mini", "gpt-4o"))
    assert len(server.calls) == 4 and result.cost == pytest.approx(server.bill)


def test_only_order_consistent_pairs_become_preferences(tmp_path):
    rows = [{"prompt": "q", "model": model, "output": model} for model in ("1", "2", "3")]
    result = rank_models(rows, lambda _, first, second: "B" if second == "3" else "A")
    assert result.save_preferences(tmp_path / "out.jsonl") == 2
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        {"prompt": "q", "chosen": "3", "rejected": "1"},
        {"prompt": "q", "chosen": "3", "rejected": "2"},
    ]


@pytest.mark.parametrize(
    ("judge", "contestant", "same"),
    [
        ("gpt-4o", "GPT 4o", True),
        ("gpt-4o-2024-08-06", "openai/gpt-4o", True),
        ("qwen3:32b", "qwen3-32b", True),
        ("gpt-4o", "gpt-4o-mini", False),
    ],
)
def test_a_judge_is_known_among_the_contestants(judge, contestant, same):
    assert bool(conflict_of_interest(OpenAIJudge(judge), [contestant, "other"])) is same


def test_an_adaptive_ranking_stops_early_and_allows_for_its_schedule():
    rows = answers({"top": 3, "second": 2.2} | {f"m{n}": 0 for n in range(6)}, 400)
    result = rank_models(rows, higher, adaptive=True)
    assert result.significant and result.adaptive["still_running"] == ["top"]
    assert result.total_comparisons < 0.1 * result.adaptive["round_robin_comparisons"]
    # In a round robin it would win 84%. Of its own pairs, most were against the leader.
    assert result.rankings[1] == ("second", pytest.approx(0.84, abs=0.06))
    assert rank_models(rows[::-1], higher, adaptive=True).to_dict() == result.to_dict()


def test_an_unsettled_race_is_not_significant_and_survives_missing_answers():
    rows = answers({"x": 0, "y": 0, "z": 0}, 40)
    del rows[::7]
    with pytest.warns(EvenhandWarning, match="missing answers"):
        result = rank_models(rows, higher, adaptive=True)
    assert not result.significant and len(result.adaptive["still_running"]) == 3
    assert result.total_comparisons == result.adaptive["round_robin_comparisons"]


def test_length_that_only_names_the_model_is_not_controlled_for():
    rows = [{"prompt": f"q{n}", "model": str(size), "output": "1" * size} for n in range(9) for size in (2, 9)]
    with pytest.warns(EvenhandWarning, match="Length cannot be controlled"):
        assert rank_models(rows, higher, control="length").length_control is None


def test_a_sample_is_blind_seeded_and_shuffled():
    rows = answers({"strong": 50, "weak": 0}, 100)
    sample = sample_pairs(rows, 60, seed=1)
    assert sample == sample_pairs(rows, 60, seed=1) != sample_pairs(rows, 60, seed=2)
    assert len({row["instruction"] for row in sample}) == 60
    assert "strong" not in str(sample) and {row["label"] for row in sample} == {""}
    assert 20 < sum(float(row["output_a"]) > 25 for row in sample) < 40
    assert len(sample_pairs(rows, 1000)) == 100


def test_labels_correct_a_biased_judge():
    rows = answers({"x": 0, "y": 0}, 600)
    own = {row["output"] for row in rows if row["model"] == "x"}

    async def partial(question, first, second):
        return "A" if float(first) - float(second) + (0.6 if first in own else -0.6) > 0 else "B"

    labels = [
        row | {"label": "A" if float(row["output_a"]) > float(row["output_b"]) else "b"}
        for row in sample_pairs(rows, 150)
    ]
    result, people = rank_models(rows, partial, labels=labels), rank_models(rows, higher).win_rates["x"]
    corrected = result.corrected["x"]
    assert corrected["low"] < people < corrected["high"] < result.win_rates["x"]
    assert corrected["labels"] == 150
    assert result.corrected["y"]["win_rate"] == pytest.approx(1 - corrected["win_rate"])


def test_bad_labels_are_refused_before_any_call():
    rows, calls = answers({"x": 0, "y": 0}, 3), []
    row = sample_pairs(rows, 1)[0]
    for labels, message in [
        ([row], "no labels yet"),
        ([row | {"label": "a", "id": "p0"}], "row 1: the id 'p0' matches no pair"),
        ([row | {"label": "a"}, row | {"label": "b"}], "row 2: .*its label conflicts"),
        ([row | {"label": "maybe"}], "row 1: label is 'maybe'"),
    ]:
        with pytest.raises(InputError, match=message):
            rank_models(rows, lambda *texts: calls.append(texts), labels=labels)
    assert not calls
