"""However a user's function ends, the job goes on and gives the cause."""

import asyncio
import sys

import pytest

import evenhand
from evenhand import COPROOptimizer, InputError, JudgeError, optimize, step, tool
from evenhand.core.calls import SKILLS
from evenhand.llm.gateway.user_functions import call_function
from evenhand.testing import ScriptedModel


class Abort(BaseException):
    pass


def throw(error):
    raise error


ENDINGS = {
    "SystemExit(3)": lambda: sys.exit(3),
    "Abort()": lambda: throw(Abort()),
    "KeyboardInterrupt()": lambda: throw(KeyboardInterrupt()),
    "CancelledError()": lambda: throw(asyncio.CancelledError()),
    "StopIteration": lambda: next(iter(())),
    "Not today": lambda: pytest.fail("Not today"),
}
TASKS = [{"input": f"task {number}", "output": "done"} for number in range(10)]
MODEL = ScriptedModel(lambda messages: "done")

each_ending = pytest.mark.parametrize("cause", ENDINGS)
plain_and_async = pytest.mark.parametrize("is_async", [False, True])


@each_ending
@plain_and_async
def test_a_metrics_row_is_unscored(cause, is_async):
    def plain(output):
        return output == "Fine" or ENDINGS[cause]()

    async def awaited(output):
        return plain(output)

    scores = evenhand.score_file([{"output": "Fine"}, {"output": "Bad"}], awaited if is_async else plain)
    fine, bad = scores.to_rows()
    assert (fine["score"], bad["score"]) == (1, None) and cause in bad["error"]


@each_ending
@plain_and_async
def test_a_function_judges_pair_is_unscored(cause, is_async):
    def plain(question, first, second):
        ENDINGS[cause]()

    async def awaited(question, first, second):
        plain(question, first, second)

    with pytest.raises(JudgeError) as caught:
        evenhand.pairwise("Which?", "One", "Two", awaited if is_async else plain)
    assert cause in str(caught.value)


@pytest.mark.parametrize("cause", ["SystemExit(3)", "CancelledError()", "StopIteration"])
@pytest.mark.parametrize("place", ["body", "step", "tool"])
@plain_and_async
def test_a_programs_run_scores_0(cause, place, is_async):
    def end(task, here):
        if here == place and task == "task 9":
            ENDINGS[cause]()

    @step
    def first(task: str) -> str: ...

    def second(task: str) -> str:
        end(task, "step")

    async def asecond(task: str) -> str:
        end(task, "step")

    last, look = step(asecond if is_async else second), tool(lambda task: end(task, "tool"))

    def plain(task):
        first(task), end(task, "body"), look(task)
        return last(task)

    async def awaited(task):
        await first.acall(task), end(task, "body"), look(task)
        return (await asyncio.gather(last(task)))[0]

    program = optimize(COPROOptimizer(1, 1), "exact_match", steps=[first, last], model=MODEL)
    result = program(awaited if is_async else plain).optimize(TASKS[:6], holdout=TASKS[6:])
    assert (result.baseline_score, result.coverage) == (0.75, 1)


def test_a_program_that_always_exits_is_refused_with_the_cause():
    @optimize(COPROOptimizer(1, 1), "exact_match", model=MODEL)
    def reply(task: str) -> str:
        sys.exit("No settings")

    with pytest.raises(InputError, match=r"reply raised SystemExit\('No settings'\)"):
        reply.optimize(TASKS)


async def test_a_program_that_the_user_calls_still_exits():
    @step
    def leave(task: str) -> str:
        sys.exit(3)

    @optimize(COPROOptimizer(1, 1), "exact_match", steps=[leave], model=MODEL)
    def agent(task):
        return leave(task)

    for function in (agent, leave):
        with pytest.raises(SystemExit):
            await function.acall("task")


async def test_a_real_cancellation_and_a_real_ctrl_c_pass_through():
    task = asyncio.create_task(call_function(asyncio.sleep, 60))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

    async def interrupted():
        raise KeyboardInterrupt  # In the main thread, where the signal's handler runs.

    with pytest.raises(KeyboardInterrupt):
        await call_function(interrupted)


def test_an_exit_in_a_metrics_own_task_leaves_its_row_unscored():
    async def leave():
        sys.exit("No licence.")

    async def metric(output):
        await asyncio.create_task(leave())

    result = evenhand.score(metric, "Fine.")
    assert result.score is None and "No licence." in result.error


def scale_metric(**attributes):
    return type("Warmth", (evenhand.ScaleMetric,), {"name": "warmth", "prompt": "How warm is it?", **attributes})()


@pytest.mark.parametrize("shows", ["output", (), ("input", "ouput"), ("output", "polcy")])
def test_a_slip_in_what_a_subclass_shows_is_refused_before_any_call(server, shows):
    with pytest.raises(InputError, match="`shows` of warmth"):
        evenhand.score_file([{"output": "Hello.", "policy": "Be warm."}], scale_metric(shows=shows), "gpt-4o-mini")
    assert not server.calls


def test_a_subclass_needs_no_local_prompts_for_a_hosted_judge(server):
    server.script({"score": 1})
    scores = evenhand.score_file([{"output": "Hello."}], scale_metric(shows=("output",)), "gpt-4o-mini")
    assert scores.conclusive and not any(scores.cases)


def test_a_provider_that_counts_no_tokens_leaves_its_row_unscored():
    class House(evenhand.Provider):
        vendor = endpoint = "house"

        def check(self):
            pass

        async def send(self, request):
            return evenhand.Reply('{"score": 9}', "house", evenhand.Tokens(None, None))

    judge = evenhand.ModelJudge(evenhand.Model("house", dict.fromkeys(SKILLS, House("m"))))
    result = evenhand.score("answer_relevance", "Yes.", "Well?", judge=judge)
    assert result.score is None and "Tokens" in result.error
