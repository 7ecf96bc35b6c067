import asyncio
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import openai
import pytest

import evenhand
from evenhand import EvenhandWarning, InputError, JudgeError, ModelTarget, acompare_targets, compare_targets
from evenhand.testing import ScriptedJudge
from harness.server import Say, agreeable, error

ROWS = [{"input": f"q{n}", "expected": f"q{n}", "tier": "gold"} for n in range(20)]


def echo(question):
    return question


def outputs(target, rows=ROWS[:1], metric=lambda output: 1, **options):
    return [each.after for each in compare_targets(rows, {"v1": lambda id: "x", "v2": target}, metric, **options).cases]


def unwrapped(*args, **kwargs):
    return repr((args, kwargs))


@pytest.mark.parametrize(
    ("function", "output"),
    [
        (lambda anything: anything, "q0"),
        (lambda prompt, Tier: prompt + Tier, "q0gold"),
        (lambda tier, text, /: text + tier, "q0gold"),
        (
            lambda *, tier, id, temperature=0.5, context="none": f"{tier} {id} {temperature} {context}",
            "gold 1 0.5 none",
        ),
        (lambda text="unused": text, "q0"),
        (lambda question, **options: f"{question} {options}", "q0 {}"),
        (unwrapped, "(('q0',), {})"),
        (partial(lambda prefix, text: prefix + text, ">"), ">q0"),
        (str.upper, "Q0"),
        (lambda text: {"intent": text}, {"intent": "q0"}),
    ],
)
def test_parameters_name_columns_and_any_other_gets_the_input(function, output):
    assert outputs(function)[0].value == output


def test_a_conversation_that_ends_with_the_user_is_given_whole(server):
    said = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    rows = [{"messages": said}, {"messages": said[:3]}]
    assert [each.value for each in outputs(lambda messages: messages.append(1) or len(messages), rows)] == [5, 3]
    outputs("gpt-4o", rows[:1])
    assert (server.calls[0].system, server.calls[0].messages) == ("system", ["user", "assistant", "user"])


def test_a_function_may_return_its_context_and_cost(server):
    def rag(question):
        return {"output": "Nine.", "context": [f"Passage for {question}"], "cost": 0.01, "tier": "guessed"}

    result = compare_targets(ROWS, {"v1": rag, "v2": rag}, "faithfulness", "gpt-4o-mini")
    assert sorted(call.section("context") for call in server.calls) == sorted(f"Passage for q{n}" for n in range(20))
    assert result.targets["v2"].cost == pytest.approx(0.2)
    assert next(result.results())["metadata"] == {"tier": "gold", "output.tier": "guessed"}
    with pytest.raises(InputError, match=r"v2 gave nothing usable on each of its first 10 cases.*needs `context`"):
        compare_targets(ROWS, {"v1": rag, "v2": echo}, "faithfulness", "gpt-4o")
    assert len(server.calls) == 20


def test_a_metric_may_need_a_trajectory_that_only_the_targets_give():
    def agent(steps):
        return lambda text: {"output": "Done.", "trajectory": [text] * steps}

    result = compare_targets(ROWS, {"v1": agent(4), "v2": agent(2)}, lambda output, trajectory: len(trajectory) < 3)
    assert result.changes[0].difference == 1


def test_a_files_own_answers_are_set_aside_and_each_question_is_asked_once():
    rows = [{"prompt": "How fast?", "model": name} for name in ("Polo", "Golf")]
    assert [each.value for each in outputs(lambda prompt, model: model, rows)] == ["Polo", "Golf"]
    with pytest.warns(EvenhandWarning, match='add `fields={"expected": "COLUMN"}'):
        assert len(outputs(echo, [row | {"answer": "Fast."} for row in rows])) == 1


def test_blank_outputs_are_counted_in_the_decision():
    result = compare_targets(ROWS, {"v1": echo, "v2": lambda text, id: text * (id > 2)}, "exact_match")
    assert result.conclusion.endswith("; v2 was blank on 2 cases.")


@pytest.mark.parametrize("kind", ["plain", "async"])
async def test_functions_run_at_once_up_to_the_limit(kind):
    gate, waiting = (threading.Barrier(10, timeout=20), asyncio.Barrier(10))

    def plain(question):
        return gate.wait() >= 0 and question

    async def awaited(question):
        return await waiting.wait() >= 0 and question

    target = plain if kind == "plain" else awaited
    result = await acompare_targets(ROWS, {"v1": target, "v2": target}, "exact_match")
    assert result.changes[0].after == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda: {}["missing"], "It raised KeyError: 'missing' (test_functions.py, line"),
        (lambda: sys.exit(2), "It raised SystemExit: 2"),
        (lambda: next(iter(())), "StopIteration"),
        (lambda: None, "It returned None."),
        (lambda: b"bytes", "it holds bytes"),
        (lambda: time.sleep(3), "It gave no output in 0.5 s"),
        (lambda: asyncio.sleep(3), "It gave no output in 0.5 s"),
        (lambda: int("sk-openai-secret"), "hidden by evenhand]'"),
    ],
)
def test_a_function_that_fails_gets_the_lowest_score_whatever_the_metric(fault, said):
    with evenhand.run(timeout=0.5):
        result = compare_targets(ROWS, {"v1": echo, "v2": lambda id: fault() if id == 3 else "Fine"}, lambda output: 1)
    assert (result.changes[0].after, result.coverage, result.targets["v2"].failed) == (0.95, 1, 1)
    assert said in result.targets["v2"].failure
    assert result.conclusion.endswith("; v2 failed on 1 case.")


def test_a_function_that_fails_loses_its_pair_with_no_call():
    judge = ScriptedJudge(winners="tie")
    result = compare_targets(ROWS, {"v1": lambda id: 1 / (id % 2), "v2": echo}, judge=judge)
    assert (result.changes[0].better, result.changes[0].worse, len(judge.calls)) == (10, 0, 20)


def test_a_sorted_file_whose_first_rows_all_fail_is_still_compared():
    rows = [{"input": str(n)} for n in range(60)]
    assert sum(bool(each.failure) for each in outputs(lambda id: 1 / (id > 15), rows)) == 15


def test_a_model_has_its_own_system_prompt_and_never_sees_the_answer(server):
    rows = [{"input": "When?", "context": "At nine.", "system": "Be kind.", "expected": "SECRET"}]
    compare_targets(rows, {"plain": "gpt-4o", "terse": ModelTarget("gpt-4o", system="Be brief.")}, "exact_match")
    assert sorted(call.system for call in server.calls) == ["Be brief.\n\nBe kind.", "Be kind."]
    assert {call.user for call in server.calls} == {"<context>\nAt nine.\n</context>\n\nWhen?"}


def test_a_cached_rerun_keeps_the_original_latency_and_cost(server):
    server.handler = lambda call: Say("Hello", delay=0.2 if call.model == "gpt-4o" else 0)
    first, again = (compare_targets(ROWS[:3], ["gpt-4o-mini", "gpt-4o"], "exact_match").targets for _ in range(2))
    assert (len(server.calls), again) == (6, first)
    assert again["gpt-4o"].latency_p50 >= 0.2
    assert sum(each.cost for each in again.values()) == pytest.approx(server.bill)


def test_a_providers_failure_is_unscored_and_never_the_targets(server):
    server.handler = lambda call: error(400) if call.user == "q3" else call.user
    through = evenhand.OpenAIChatModel("gpt-4o")
    for target in ("gpt-4o", lambda text: through.generate(text)):
        result = compare_targets(ROWS, {"v1": echo, "v2": target}, "exact_match")
        assert (result.changes[0].after, result.coverage, result.targets["v2"].failed) == (1, 0.95, 0)
    server.handler = lambda call: error(400, "No such thing") if call.model == "gpt-4o-mini" else agreeable(call)
    with pytest.raises(JudgeError, match=r"nothing usable on each of its first 10 cases.*No such thing"):
        compare_targets(ROWS, [echo, "gpt-4o-mini"], judge="claude-haiku-4-5")
    assert not [call for call in server.calls if call.vendor == "anthropic"]


def test_a_finished_runs_outputs_are_never_served_again_unasked():
    answers = iter(range(2))
    assert [outputs(lambda text: next(answers))[0].value for _ in range(2)] == [0, 1]


def test_an_earlier_runs_outputs_are_found_by_their_questions():
    with evenhand.run() as run:
        compare_targets(
            ROWS, {"old": lambda text: "wrong", "new": lambda text: time.sleep(0.01) or text}, "exact_match"
        )
    with pytest.raises(InputError, match=f"Choose one of run:{run.id}:old and run:{run.id}:new"):
        outputs(f"run:{run.id}")
    with pytest.warns(EvenhandWarning, match="has outputs for 20 of the 21 cases"):
        reused = outputs(f"run:{run.id}:new", [{"input": "unseen"}, *reversed(ROWS)])
    assert [each.value for each in reused[1:]] == [row["input"] for row in reversed(ROWS)]
    assert reused[0].unscored and reused[1].latency >= 0.01
    with pytest.raises(InputError, match="has outputs for 0 of the 1 case"):
        outputs(f"run:{run.id}:new", [{"input": "unseen"}])
    with evenhand.run() as scored:
        evenhand.score_file([{"input": "q0", "output": "From a file", "expected": "x"}], "exact_match")
    assert outputs(f"run:{scored.id}")[0].value == "From a file"


def test_a_function_may_take_the_messages_and_a_session_that_is_new_for_each_trial():
    def answer(question, messages, session=None):
        return [question, messages, session]

    made = [each.value for each in outputs(answer, trials=3)]
    assert made[0][:2] == ["q0", [{"role": "user", "content": "q0"}]]
    assert len({session for _, _, session in made}) == 3
    said = [{"role": role, "content": f"{role} {n}"} for n, role in enumerate(("user", "assistant", "user"))]
    assert outputs(answer, [{"messages": said, "session": "mine"}])[0].value == ["user 2", said, "mine"]
    assert outputs(lambda text: len(text), [{"messages": said}])[0].value == 3
    assert outputs(lambda text, session=sys: session is sys)[0].value is True


def pieces(text):
    yield from ("At ", None, "nine.", {"context": ["Hours"]})


async def async_pieces(text):
    for piece in pieces(text):
        yield piece


async def opens_a_stream(text):
    return async_pieces(text)


@pytest.mark.parametrize("function", [pieces, async_pieces, opens_a_stream, lambda text: iter(list(pieces(text)))])
def test_what_a_function_yields_is_joined(function):
    (output,) = outputs(function)
    assert (output.value, output.context) == ("At nine.", ["Hours"])


def test_a_baseline_whose_own_client_is_rate_limited_is_unscored_and_not_rerun(server):
    server.handler = lambda call: error(429) if int(call.user[1:]) % 5 < 3 else call.user
    with openai.OpenAI(max_retries=0) as client:

        def baseline(text):
            reply = client.chat.completions.create(
                model="gpt-4o", messages=[{"role": "user", "content": text}], max_tokens=9
            )
            return reply.choices[0].message.content

        with pytest.warns(EvenhandWarning):
            result = compare_targets(ROWS, {"v1": baseline, "v2": lambda text, id: text * (id > 4)}, "exact_match")
    assert (result.verdict, result.coverage, result.targets["v1"].failed, len(server.calls)) == ("unknown", 0.4, 0, 20)


def with_attributes(cause=None, **attributes):
    raised = RuntimeError("No")
    vars(raised).update(attributes)
    raised.__cause__ = cause
    return raised


@pytest.mark.parametrize(
    ("raised", "is_outage"),
    [
        (with_attributes(status_code=529), True),
        (with_attributes(response=SimpleNamespace(status_code=503)), True),
        (with_attributes(response={"ResponseMetadata": {"HTTPStatusCode": 429}}), True),
        (with_attributes(status="UNAVAILABLE", code=503), True),
        (with_attributes(cause=with_attributes(status=502)), True),
        (ExceptionGroup("All", [with_attributes(status_code=500)]), True),
        (ExceptionGroup("Some", [with_attributes(status_code=429), KeyError()]), False),
        (with_attributes(status_code=400), False),
        (RuntimeError("429"), False),
        (SystemExit(503), False),
    ],
)
def test_only_the_status_of_an_outage_spares_a_function(raised, is_outage):
    def answer(id):
        if id == 1:
            raise raised
        return "Fine"

    output = outputs(answer, ROWS)[0]
    assert (bool(output.unscored), bool(output.failure)) == (is_outage, not is_outage)


async def cancels_a_subtask():
    task = asyncio.create_task(asyncio.sleep(1))
    task.cancel()
    await task


async def blocks():
    time.sleep(1)


async def exits():
    sys.exit(1)


@pytest.mark.parametrize("fault", [cancels_a_subtask, blocks, exits])
def test_an_async_function_that_misbehaves_fails_one_case_and_does_not_slow_its_rival(fault):
    async def rival(text):
        return await asyncio.sleep(0.01, text)

    async def answer(text, id):
        await (fault() if id == 13 else asyncio.sleep(0.01))
        return text

    with evenhand.run(timeout=0.5):
        result = compare_targets(ROWS, {"v1": rival, "v2": answer}, "exact_match")
    assert (result.targets["v1"].failed, result.targets["v2"].failed, result.coverage) == (0, 1, 1)
    assert max(each.before.latency for each in result.cases) < 1


def test_an_earlier_output_that_is_judged_on_another_context_is_noted():
    rows = [{"input": f"q{n}", "context": "Old.", "expected": "a"} for n in range(3)]
    with evenhand.run() as run:
        evenhand.score_file(rows, "exact_match", targets={"bot": lambda input: "a"})
    assert not evenhand.score_file(rows, "exact_match", targets=[f"run:{run.id}"]).notes
    with pytest.warns(evenhand.EvenhandWarning, match="1 case had another `context`"):
        evenhand.score_file([rows[0] | {"context": "New."}, *rows[1:]], "exact_match", targets=[f"run:{run.id}"])


def test_some_of_an_earlier_runs_equal_rows_are_not_guessed():
    rows = [{"id": n, "input": "Hi", "expected": "a", "output": "a" if n < 2 else "b"} for n in range(4)]
    with evenhand.run() as run:
        evenhand.score_file(rows, "exact_match")

    def replayed(*columns):
        questions = [{name: row[name] for name in columns} for row in rows[2:]]
        return evenhand.score_file(questions, "exact_match", targets=[f"run:{run.id}"])

    assert [each["score"] for each in replayed("id", "input", "expected").results()] == [0, 0]
    with pytest.raises(InputError, match="cannot be told which outputs are meant"):
        replayed("input", "expected")
