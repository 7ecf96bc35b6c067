from contextlib import suppress

import pytest

import evenhand
from evenhand import JudgeError, OpenAIJudge, SettingsError, pairwise
from harness.server import agreeable, error


@pytest.mark.parametrize(
    ("slots", "winner", "consistent"),
    [
        ("AB", "a", True),
        ("BA", "b", True),
        ("AA", "tie", False),
        (["A", "tie"], "tie", False),
        (["tie"] * 2, "tie", True),
    ],
)
def test_an_output_wins_only_in_both_orders(slots, winner, consistent):
    comparison = evenhand.testing.ScriptedJudge(winners=list(slots)).compare("Why?", "One", "Two")
    assert (comparison, comparison.consistent) == (winner, consistent)


def test_a_function_sees_both_orders():
    seen = []
    assert pairwise("Why?", "One", "Two", judge=lambda *shown: seen.append(shown) or "A") == "tie"
    assert seen == [("Why?", "One", "Two"), ("Why?", "Two", "One")]


def test_a_model_sees_both_orders_and_the_users_criteria(server, any_judge):
    assert pairwise("Why?", "No", "Because", judge=any_judge, criteria="Prefer {kind} ones.") == "b"
    assert {call.section("answer_a") for call in server.calls} == {"No", "Because"}
    assert "Prefer {kind} ones." in server.calls[0].system


def test_identical_outputs_tie_with_no_call(server):
    assert pairwise("Why?", "Same", "Same", judge="gpt-4o") == "tie"
    assert not server.calls


@pytest.mark.parametrize("fault", [error(400), {"winner": "both"}, "A"])
def test_a_failed_round_is_never_a_tie(server, fault):
    server.handler = lambda call: fault if call.section("answer_a") == "One" else agreeable(call)
    comparison = OpenAIJudge("gpt-4o").compare("Why?", "One", "Two")
    assert comparison not in ("a", "b", "tie")
    assert comparison.error
    with pytest.raises(JudgeError):
        pairwise("Why?", "One", "Two", judge="gpt-4o")


def test_the_default_judge_is_named_or_the_error_shows_how_to_set_one(monkeypatch):
    assert evenhand.score("hallucination", "Paris").judge == "openai:gpt-5.4-mini"
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(SettingsError, match=r"(?s)judge=.local.*judge_model"):
        pairwise("Why?", "One", "Two")


def test_llmbars_recorded_verdicts_give_the_published_counts(data):
    said = {
        (row["judge"], row["prompt"], row["id"], row["order"][0]): row["winner"]
        for row in data.rows("llmbar/verdicts.jsonl")
    }
    cases, published = data.rows("llmbar/cases.jsonl"), data.rows("llmbar/published.jsonl")

    def correct_in_both_orders(row, case):
        def judge(question, first, second):
            winner = said[row["judge"], row["prompt"], question, first]
            return winner and ("A" if winner == first else "B")

        with suppress(JudgeError):  # A reply that the paper could not parse.
            return pairwise(case["id"], "a", "b", judge=judge) == case["label"]
        return False

    counts = [
        sum(correct_in_both_orders(row, case) for case in cases if case["subset"] == row["subset"]) for row in published
    ]
    assert len(counts) == 120
    assert counts == [row["correct_both"] for row in published]
