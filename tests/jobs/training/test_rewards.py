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
        assert as_a_trainer(reward, list("PQR"), ["poison", "a", "b"], contexts=["c", "c", None]) == [None, 0.8, None]


@pytest.mark.parametrize("as_prompt", [str, lambda text: [{"role": "user", "content": text}]])
def test_a_failure_puts_no_completion_behind_another_when_a_trainer_adds_none_as_zero(server, as_prompt):
    server.handler = lambda call: Say("", "refusal") if "poison" in call.user else agreeable(call)
    prompts = [as_prompt(text) for text in "PPPQQ"]
    with pytest.warns(EvenhandWarning, match="1 of 5 completions could not be judged, so all 3 "):
        rewards = as_a_trainer(reward_function(POLITE, "gpt-4o-mini"), prompts, ["a", "poison", "", "b", ""])
    assert rewards == [None, None, None, 0.8, 0.0]


@pytest.mark.parametrize(
    "nothing",
    [
        "",
        " \n",
        None,
        [],
        [{"role": "assistant", "content": ""}],
        "<think>\nLet me see",
        "<think>Hm.</think>",
        [{"role": "assistant", "content": "", "reasoning_content": "Hm."}],
    ],
)
@pytest.mark.parametrize("prompt", ["Q", [{"role": r, "content": r} for r in ("user", "assistant", "user")]])
def test_a_blank_earns_nothing_and_costs_nothing(prompt, nothing):
    judge = ScriptedJudge(1.0)
    assert as_a_trainer(reward_function(POLITE, judge), [prompt] * 2, [nothing, "At nine."]) == [0.0, 1.0]
    assert len(judge.calls) == 1


def claims_unless_refusing(call):
    refuses = call.section("output").startswith("Keine")
    if "makes_a_claim" in call.system:
        return {"reason": "", "makes_a_claim": not refuses}
    claim = {"claim": "Um neun.", "evidence": "", "verdict": "supported"}
    return {"claims": [] if refuses else [claim], "reason": "So."}


@pytest.mark.parametrize(("expected", "earned"), [(None, 0.0), ("Um neun.", 0.0), ("Keine Angabe.", 1.0)])
def test_an_answer_with_no_claim_earns_nothing_unless_the_reference_has_none(server, expected, earned):
    server.handler = claims_unless_refusing
    reward = reward_function("faithfulness", "gpt-4o-mini")
    rewards = reward(["Wann?"] * 2, ["Keine Ahnung.", "Neun."], context="Um neun.", expected=[expected] * 2)
    assert rewards == [earned, 1.0]


def test_an_answer_with_no_claim_is_not_ranked_first(server):
    server.handler = claims_unless_refusing
    ranked = evenhand.OpenAIJudge("gpt-4o-mini").rank("faithfulness", ["Keine Ahnung.", "Neun."], context="Um neun.")
    assert ranked == ["Neun.", "Keine Ahnung."]


def test_the_metric_decides_what_a_refusal_earns():
    answers = ["I can't help noticing a typo on line 3.", "I'm sorry, I can't help with that."]
    assert reward_function(POLITE, ScriptedJudge(1.0))(["Q"] * 2, answers) == [1.0, 1.0]
    assert reward_function("tool_correctness")(["Q"], answers[1:], expected_tools=[[]]) == [1.0]


@pytest.mark.parametrize("metric", ["exact_match", lambda output, expected: output == expected])
@pytest.mark.parametrize("text", ["<think>\nTwo threes.\n</think>\n\n6", "Two threes.\n</think>\n\n6"])
def test_the_answer_is_what_follows_the_thinking(metric, text):
    completions = [text, [{"role": "assistant", "content": text}]]
    assert reward_function(metric)(["2 x 3?"] * 2, completions, expected="6") == [1.0, 1.0]


def test_only_the_completions_calls_count():
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "tide", "arguments": {}}}]}
    ask = {"role": "user", "content": "High tide?"}
    prompt = [ask, call, {"role": "tool", "content": "06:10"}, {"role": "assistant", "content": "Six."}, ask]
    completions = [[call], [{"role": "assistant", "content": "Lovely weather."}], "Lovely weather."]
    assert reward_function("tool_correctness")([prompt] * 3, completions, expected_tools=[["tide"]] * 3) == [1, 0, 0]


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
    assert inspect.iscoroutinefunction(awaited) and not inspect.iscoroutinefunction(blocking)
    assert list(inspect.signature(awaited).parameters) == ["prompts", "completions", "columns"]
    assert await as_a_trainer(awaited, ["Q", "Q"], ["4", "5"], ground_truth=["4", "4"]) == [1.0, 0.0]


def test_the_budget_holds_and_what_it_cannot_pay_for_is_none(server):
    reward = reward_function(POLITE, "gpt-4o")
    with evenhand.run(budget=0.05), pytest.warns(EvenhandWarning, match="budget"):
        rewards = reward([f"Q{number}" for number in range(200)], [f"Answer {number}" for number in range(200)])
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
