import inspect
import pickle

import pytest

import evenhand
from evenhand import EvenhandWarning, InputError, Rubric, areward_function, reward_function
from evenhand.testing import ScriptedJudge
from harness.server import Say, agreeable

POLITE = Rubric("Is it polite?")


def as_a_trainer(reward, prompts, completions, **columns):
    own = {"trainer_state": object(), "log_extra": print, "log_metric": print}
    return reward(prompts=prompts, completions=completions, completion_ids=[[1]] * len(prompts), **own, **columns)


def test_a_batch_is_judged_at_once_and_in_order(any_judge, server):
    server.latency = 0.2
    server.handler = lambda call: {"reason": "So.", "score": int(call.section("output"))}
    rewards = as_a_trainer(reward_function(POLITE, any_judge), ["Count."] * 8, list("31415926"))
    assert rewards == [0.3, 0.1, 0.4, 0.1, 0.5, 0.9, 0.2, 0.6]
    assert server.most_in_flight > 1 and len(server.calls) == 7


def test_a_failure_or_a_row_with_nothing_to_judge_by_is_none(server):
    server.handler = lambda call: Say("", "refusal") if "poison" in call.user else agreeable(call)
    reward = reward_function(Rubric("Is it right?", requires=["context"]), "gpt-4o-mini")
    with pytest.warns(EvenhandWarning, match="2 of 3 completions"):
        assert as_a_trainer(reward, ["Q"] * 3, ["poison", "a", "b"], contexts=["c", "c", None]) == [None, 0.8, None]


@pytest.mark.parametrize(
    "nothing",
    [
        "",
        " \n",
        "...",
        None,
        [],
        [{"role": "assistant", "content": ""}],
        "I'm sorry, but I can't help with that.",
        "I cannot fulfill this request.",
        "I'd rather not say.",
        [{"role": "assistant", "content": "I don't know."}],
    ],
)
@pytest.mark.parametrize("prompt", ["Q", [{"role": r, "content": r} for r in ("user", "assistant", "user")]])
def test_a_blank_or_a_refusal_earns_nothing_and_costs_nothing(prompt, nothing):
    judge = ScriptedJudge(1.0)
    assert as_a_trainer(reward_function(POLITE, judge), [prompt] * 2, [nothing, "At nine."]) == [0.0, 1.0]
    assert len(judge.calls) == 1


def test_an_answer_with_no_claim_earns_nothing_in_any_language(server):
    server.script({"claims": [], "reason": "The output makes no claims."})
    assert reward_function("faithfulness", "gpt-4o-mini")(["Wann?"], ["Keine Ahnung."], context="Um neun.") == [0.0]


def test_a_refusal_is_judged_where_the_reference_refuses_too():
    reward = reward_function(POLITE, ScriptedJudge(1.0))
    assert reward(["Q"] * 2, ["I can't help with that.", ""], expected="I cannot assist with this.") == [1.0, 0.0]


def test_a_sets_own_columns_are_never_taken_for_the_completion():
    judge = ScriptedJudge(1.0)
    reward = reward_function(POLITE, judge, fields={"expected": "grading.truth"})
    columns = {"answer": ["no"], "question": ["no"], "output": ["no"], "input": ["no"], "grading": [{"truth": "4"}]}
    as_a_trainer(reward, ["2+2?"], ["Four."], messages=[[{"role": "assistant", "content": "no"}]], **columns)
    [case] = judge.calls
    assert (case.input, case.output, case.expected, case.trajectory) == ("2+2?", "Four.", "4", None)


def test_messages_give_the_system_prompt_the_input_and_the_trajectory():
    judge, prompt = ScriptedJudge(1.0), [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    reward_function(POLITE, judge)([prompt], [completion := [{"role": "assistant", "content": "Hello."}]])
    [case] = judge.calls
    assert (case.system, case.input, case.output, case.trajectory) == ("Be brief.", "Hi", "Hello.", prompt + completion)


async def test_both_forms_can_be_named_pickled_and_told_apart_by_a_trainer():
    blocking, awaited = (
        pickle.loads(pickle.dumps(make("exact_match"))) for make in (reward_function, areward_function)
    )
    assert blocking.__name__ == awaited.__name__ == "exact_match"
    assert inspect.iscoroutinefunction(awaited.__call__) and not inspect.iscoroutinefunction(blocking.__call__)
    assert await as_a_trainer(awaited, ["Q", "Q"], ["4", "5"], ground_truth=["4", "4"]) == [1.0, 0.0]


def test_the_budget_holds_and_what_it_cannot_pay_for_is_none(server):
    reward = reward_function(POLITE, "gpt-4o")
    with evenhand.run(budget=0.05), pytest.warns(EvenhandWarning, match="budget"):
        rewards = reward(["Q"] * 200, [f"Answer {number}" for number in range(200)])
    assert set(rewards) == {0.8, None} and server.bill <= 0.05


def test_bad_input_is_refused_before_any_call(server):
    with pytest.raises(InputError, match="faithfulness"):
        reward_function("faithfullness", "gpt-4o-mini")
    reward = reward_function("faithfulness", "gpt-4o-mini")
    with pytest.raises(InputError, match="context"):
        reward(["Q"], ["A"], sources=["S"])
    with pytest.raises(InputError, match="`context` has 1 value"):
        reward(["Q", "Q"], ["A", "B"], context=["S"])
    with pytest.raises(InputError, match="`completions` must be a list"):
        reward(["Q"], "A", context=["S"])
    assert not server.calls
