"""A dictionary or a set is never taken for a list of its keys, and a verdict is true only if it passed."""

import json

import pytest

import evenhand
from evenhand import ConsensusJudge, InputError, OpenAIJudge, Rubric, coverage_score, reward_function
from evenhand.pytest_plugin.check import Checker
from evenhand.testing import ScriptedJudge

BY_LENGTH = ScriptedJudge(scores=lambda case: len(case.output) / 100)
B_WINS = ScriptedJudge(winners=lambda question, first, second: "A" if first == "Good" else "B")


def test_a_dictionarys_values_are_ranked_and_its_keys_returned():
    assert BY_LENGTH.rank(Rubric("Full?"), {"a long name": "No.", "m2": "Yes, at nine."}) == ["m2", "a long name"]


def test_a_dictionary_of_answers_covers_only_those_that_are_true():
    assert coverage_score([{"id": "a"}, {"id": "b"}], {"a": True, "b": False}) == {"coverage": 50}


def test_any_of_a_set_of_expected_texts_matches():
    assert evenhand.score("exact_match", "Yes", expected={"Yes", "Yeah"})


@pytest.mark.parametrize(
    "call",
    [
        lambda: ConsensusJudge({"gpt-4o": 0.9, "gpt-4o-mini": 0.1}),
        lambda: ConsensusJudge(["gpt-4o", "gpt-4o-mini"], "weighted_average", {0.9, 0.1}),
        lambda: reward_function(lambda output: 1)(prompts=["Hi"], completions={"m1": "Hello"}),
        lambda: OpenAIJudge("gpt-4o").generate({"role": "user", "content": "Hi"}),
        lambda: ScriptedJudge(scores={"Hi": 1}),
        lambda: coverage_score([{"id": "a"}], {"a": "no"}),
    ],
)
def test_elsewhere_it_is_refused(call):
    with pytest.raises(InputError, match="list"):
        call()


def test_a_verdict_on_a_pair_is_neither_true_nor_false():
    comparison = B_WINS.compare("Which?", "Bad", "Good")
    unscored = ScriptedJudge().compare("Which?", "Bad", "Good")
    winner = evenhand.pairwise("Which?", "Bad", "Good", B_WINS)
    for verdict in (comparison, unscored, winner):
        with pytest.raises(TypeError, match="neither true nor false"):
            bool(verdict)
    assert comparison == winner == "b" and json.dumps(winner) == '"b"' and f"{comparison} {winner}" == "b b"
    assert comparison.to_rows()[0]["winner"]


def test_a_check_of_a_pair_that_passed_is_true():
    assert Checker().compare("Which?", "Bad", "Good", winner="b", judge=B_WINS)
