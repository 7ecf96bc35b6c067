"""Judging every turn of a conversation, with the tools' results as evidence."""

import re

import pytest

from evenhand import Checklist, EvenhandWarning, InputError, Rubric, compare_targets, score, score_file
from evenhand.data.files import write_rows
from evenhand.pytest_plugin.check import Checker
from evenhand.testing import ScriptedModel
from harness.server import Say


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


CALL = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "fare", "arguments": '{"to": "Oban"}'}}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "$40"}
GREETING = [user("Hi"), says("Hello.")]


def chat(price):
    return [*GREETING, user("The fare?"), CALL, RESULT, says(f"It is {price}."), user("Thanks"), says("Anything else?")]


def checks_prices(call):
    """A judge to whom each price is a claim, which the context must have."""
    prices = re.findall(r"\$\d+", call.section("output"))
    if "makes_a_claim" in call.system:
        return {"reason": "", "makes_a_claim": bool(prices)}
    known = re.findall(r"\$\d+", call.section("context") or "")
    claims = [
        {"claim": each, "evidence": "", "verdict": "supported" if each in known else "contradicted"} for each in prices
    ]
    return {"claims": claims, "reason": "So."}


@pytest.fixture(autouse=True)
def judge(server):
    server.handler = checks_prices


@pytest.mark.parametrize("metric", ["hallucination", "faithfulness"])
def test_a_wrong_turn_fails_the_conversation_and_is_named(metric, cli):
    write_rows(file := "chats.jsonl", [{"messages": chat("$400")}, {"messages": chat("$40")}])
    last = cli("score", file, "--metric", metric, "--json").json
    assert "In 2 conversations, only the last turn was judged" in last["notes"][0] and "--turns all" in last["notes"][0]
    assert [each["turns"] for each in last["results"]] == ["last", "last"]

    every = cli("score", file, "--metric", metric, "--turns", "all", "--json").json
    wrong, right = every["results"]
    assert (wrong["score"], wrong["turn"], right["score"], every["notes"]) == (0, 2, 1, [])
    assert wrong["reason"].startswith('Turn 2 of 3, "It is $400.": 0 of 1 claim') and "no_claims" not in right
    assert wrong["metric_version"] != last["results"][0]["metric_version"]


@pytest.mark.parametrize(
    "fields",
    [
        {"trajectory": chat("$400")},
        {"output": chat("$400")},
        {"output": {"messages": chat("$400")}},
        {"output": "Anything else?", "input": chat("$400")[:-1]},
        {"output": "Anything else?", "trajectory": chat("$400")},
        {"output": "Anything else?", "input": "Hi", "trajectory": chat("$400")[1:-1]},
        {"output": says("Anything else?"), "input": chat("$400")[:3], "trajectory": chat("$400")[3:]},
    ],
    ids=lambda fields: " ".join(fields),
)
def test_a_check_finds_the_turns_wherever_they_are(fields):
    with pytest.raises(AssertionError, match=r'Turn 2 of 3, "It is \$400\."'):
        Checker().hallucination(**fields, turns="all")


def test_a_turn_is_all_that_is_said_before_the_user_speaks_again(server):
    messages = [user("The fare?"), CALL | {"content": "It is $400."}, RESULT, says("Anything else?")]
    assert score("hallucination", "Anything else?", trajectory=messages).turns == "last"
    assert score("hallucination", trajectory=messages, turns="all").score == 0
    assert server.calls[-1].section("output").endswith("Anything else?")


def test_a_turn_is_never_shown_what_came_after_it(server):
    server.handler = lambda call: {"reason": "So.", "score": 9}
    result = score_file([{"messages": chat("$40"), "expected": "Bye."}], Rubric("Polite?"), "gpt-4o-mini", turns="all")
    first = next(call for call in server.calls if call.section("output") == "Hello.")
    assert "fare" not in first.user and first.section("expected") is None
    assert len(server.calls) == 3 and next(result.results())["cost"] == pytest.approx(server.bill)


def test_a_turn_that_is_not_judged_leaves_the_conversation_unscored_unless_another_fails(server):
    server.handler = lambda call: Say("", "refusal") if call.section("output") == "Hello." else checks_prices(call)
    result = score("hallucination", trajectory=chat("$400"), turns="all")
    assert result.passed is False and re.match(r"Turn 2 of 3, .* Unscored: turn 1\.", result.reason)
    result = score("hallucination", trajectory=chat("$40"), turns="all")
    assert result.score is None and result.error.startswith("Turn 1 of 3 is unscored.")


def test_a_turn_that_cannot_be_read_is_refused_before_any_call(server):
    messages = [user("Hi"), says([{"type": "card", "rows": 2}]), user("So?"), says("Six.")]
    with pytest.raises(InputError, match=r"row 1: turn 1: .*'card'"):
        score_file([{"messages": messages}], lambda output: True, turns="all")
    assert not server.calls


def test_a_reference_is_for_the_last_turn_and_a_checklist_for_them_all(server):
    row = {"messages": chat("$40"), "expected": "Anything else?"}
    with pytest.warns(EvenhandWarning, match="only the last turn was judged by exact_match"):
        assert score_file([row], "exact_match", turns="all").to_dict()["mean"] == 1
    server.handler = lambda call: {"greets": {"reason": "", "quote": "Hello.", "covered": True}}
    checklist = Checklist([{"id": "greets", "description": "Greets"}])
    assert score(checklist, trajectory=chat("$40"), turns="all").score == 1
    assert [call.section("output") for call in server.calls] == ["Hello.\n\nIt is $40.\n\nAnything else?"]


def test_two_models_conversations_are_compared_on_every_turn():
    rows = [
        {"model": model, "input": f"Trip {number}", "output": "Anything else?", "trajectory": chat(price)}
        for number in range(12)
        for model, price in [("v1", "$40"), ("v2", "$400")]
    ]
    assert compare_targets(rows, metrics="hallucination", turns="all").verdict == "worse"
    with pytest.warns(EvenhandWarning, match="only the last turn"):
        compare_targets(rows, metrics="hallucination")
    with pytest.raises(InputError, match="goes with a metric"):
        compare_targets(rows, turns="all")


def test_a_target_does_not_answer_for_the_turns_in_its_question():
    rows = [{"messages": chat("$400")[:-1]}]
    for target in (lambda messages: "It was $40.", lambda messages: {"messages": [*messages, says("It was $40.")]}):
        assert score_file(rows, "hallucination", targets={"bot": target}, turns="all").to_dict()["mean"] == 1


def test_a_tools_result_is_evidence_beside_the_context(server):
    assert score("faithfulness", "It is $40, or $9.", context=["Dogs: $9"], trajectory=[CALL, RESULT]).score == 1
    evidence = 'Dogs: $9\n\nThe tool fare, called with {"to": "Oban"}, returned:\n$40'
    assert server.calls[0].section("context") == evidence
    assert score("faithfulness", "It is $40.", context=[], trajectory=[CALL, RESULT]).score == 1
    assert score("faithfulness", "It is $40.", context=[], trajectory=[CALL]).score == 0
    with pytest.raises(InputError, match="needs `context`"):
        score("faithfulness", "It is $40.", trajectory=[CALL])


def test_tools_results_alone_leave_common_knowledge_in_play(server):
    score("hallucination", "It is $40.", trajectory=[CALL, RESULT])
    assert "common knowledge" in server.calls[0].system and "$40" in server.calls[0].section("context")


def test_what_targets_return_is_read_as_a_file_is(server):
    rows = [{"input": "Fare?", "expected": "$40", "retrieval_context": ["Old: $30"], "expected_tools": ["fare"]}]
    targets = {
        "thinker": ScriptedModel(lambda messages: "<think>$30?</think>$40", name="thinker"),
        "graph": lambda input: {"messages": [{"type": "human", "content": input}, {"type": "ai", "content": "$40"}]},
        "steps": lambda input: [CALL, RESULT, says("$40")],
    }
    assert {each["score"] for each in score_file(rows, "exact_match", targets=targets).results()} == {1}
    retriever = {"bot": lambda input: {"output": "$40", "retrieval_context": ["New: $40"]}}
    assert score_file(rows, "faithfulness", targets=retriever).to_dict()["mean"] == 1
    assert server.calls[-1].section("context") == "New: $40"


def test_a_targets_unknown_part_leaves_unscored_only_the_metrics_that_read_it():
    def bot(input):
        return {"output": "Six.", "trajectory": [says([{"type": "card", "n": 1}] if input == "odd" else "Six.")]}

    rows = [{"input": name, "expected": "Six.", "expected_tools": []} for name in ("odd", "even")]
    result = score_file(rows, ["exact_match", "tool_recall"], targets={"bot": bot})
    assert [each["score"] for each in result.results()] == [1, None, 1, 1]
    assert "'card'" in list(result.results())[1]["error"]


def test_a_model_target_is_sent_the_tools_results_and_no_reasoning():
    seen = []
    model = ScriptedModel(lambda messages: seen.append(str(messages)) or "Six.")
    thought = says([{"type": "thinking", "thinking": "Secret"}, {"type": "tool_use", "name": "f", "input": {}}])
    messages = [user("Fare?"), thought, user([{"type": "tool_result", "content": "$40"}])]
    score_file([{"input": messages, "expected": "Six."}], "exact_match", targets=[model])
    assert "$40" in seen[0] and "Secret" not in seen[0]


@pytest.mark.parametrize("asked", [[], [user("The fare? I paid $30.")]])
@pytest.mark.parametrize(("price", "expected"), [("$400", 0), ("$40", 1)])
def test_a_tools_result_in_an_output_is_evidence_and_never_part_of_the_answer(asked, price, expected):
    row = {"input": "The fare?", "output": [*asked, CALL, RESULT, says(f"It is {price}.")]}
    assert score("faithfulness", **row).score == expected
    assert [each["score"] for each in score_file([row], "faithfulness").results()] == [expected]


def test_an_output_that_is_one_turn_with_tools_is_its_answer_and_keeps_its_calls():
    output = [CALL, RESULT, says("It is $40.")]
    assert score("exact_match", output, expected="It is $40.").passed
    assert score("tool_correctness", output, expected_tools=["fare"]).passed


@pytest.mark.parametrize("of_target", [False, True])
def test_steps_that_start_at_the_last_question_keep_the_history_before_it(of_target):
    history = [user("The fare?"), CALL, RESULT, says("It is $40."), user("And a bike?")]
    bike = [CALL | {"content": "Let me check."}, RESULT | {"content": "$5"}, says("$40, and $5 for a bike.")]
    made = {"output": bike[-1]["content"], "trajectory": [history[-1], *bike]}
    if of_target:
        scores = score_file([{"input": history}], "faithfulness", targets=[lambda input: made], turns="all")
    else:
        scores = score_file([{"input": history, **made}], "faithfulness", turns="all")
    assert [each["score"] for each in scores.results()] == [1]


def test_the_settings_in_a_harmony_system_message_are_read():
    settings = {"role": "system", "content": [{"type": "system_content", "reasoning_effort": "low"}]}
    assert score("hallucination", trajectory=[settings, *chat("$40")], turns="all").score == 1
