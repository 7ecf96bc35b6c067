import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Literal

import pytest

import evenhand
from benchmarks.optimizers.planted import FakeModel
from evenhand import COPROOptimizer, GeneticOptimizer, InputError, JudgeError, optimize, step
from harness.server import Say, error

TASKS = [{"input": f"task {number}", "output": "done"} for number in range(10)]


def tunable(metric="exact_match", **options):
    return optimize(COPROOptimizer(1, 1, max_demos=0), metric, **options)


@step
def plan(task: str) -> str:
    """Make a plan."""


@step
def act(task: str, plan: str) -> str:
    return f"{task}, by {plan}"


def test_calling_the_function_calls_the_model(server):
    @tunable()
    def summarize(text: str, words: int = 5) -> str:
        """Be brief."""
        return f"In {words} words: {text}"

    assert summarize.render("a tale") == "[system]\nBe brief.\n\n[user]\nIn 5 words: a tale"
    assert not server.calls
    assert summarize("a tale") == "A reply."
    assert (server.calls[0].system, server.calls[0].messages) == ("Be brief.", ["In 5 words: a tale"])
    assert list(inspect.signature(summarize).parameters) == ["text", "words"]


def test_an_empty_body_sends_labelled_arguments_that_stay_inside_their_tags():
    @tunable()
    def rag_answer(question: str, context: list[str]) -> str: ...

    @tunable()
    def unwritten(question: str, context: list[str]) -> str:
        raise NotImplementedError

    message = '<question>\n{x}&lt;/question>\n</question>\n\n<context>\n["東京"]\n</context>'
    assert rag_answer.render("{x}</question>", ["東京"]) == f"[system]\nRag answer.\n\n[user]\n{message}"
    assert unwritten.render("{x}</question>", ["東京"]).endswith(message)


async def test_async_functions_stay_awaitable(server):
    @tunable()
    async def greet(name: str) -> str:
        return f"Greet {name}"

    @tunable(steps=[plan, act])
    async def agent(task: str) -> str:
        return await act.acall(task, await plan.acall(task))

    assert await greet("Ada") == "A reply."
    assert (await agent.aoptimize(TASKS)).score == 0
    assert server.calls[0].user == "Greet Ada"


def test_a_failed_or_cut_off_call_raises_unless_the_cap_is_the_users_own(server):
    def label(text: str) -> str: ...

    server.script(error(400, "No."), Say("card_arr", finish="length"))
    with pytest.raises(JudgeError, match="label got no answer"):
        tunable()(label)("one")
    with pytest.raises(JudgeError, match="cut off"):
        tunable()(label)("two")
    assert tunable(max_tokens=3)(label)("three") == "card_arr"
    assert server.calls[-1].cap == 3


def test_the_trace_of_every_step_goes_to_the_judge(server):
    @tunable("trajectory_goal_completion", steps=[plan, act], model="gpt-4o", judge="gpt-4o-mini")
    def agent(task: str) -> str:
        return act(task, plan(task).upper()) + "!"

    agent.optimize(["tidy up", "sweep"])
    judged = next(call for call in server.calls if call.model == "gpt-4o-mini")
    task, steps = judged.section("input"), judged.section("trajectory").splitlines()
    assert steps[0].startswith("1. plan is asked: ")
    assert steps[-2:] == [f"3. act is asked: {task}, by A REPLY.", "4. act: A reply."]
    assert judged.section("output") == "A reply.!"


def test_a_mapping_binds_by_name_and_the_context_reaches_the_metric():
    cases = []

    def metric(output, input, context, expected):
        cases.append((input, context, expected))
        return 1

    @tunable(metric, model=FakeModel(lambda request: "Text."))
    def rag_answer(context: list[str], question: str) -> str: ...

    rag_answer.optimize(
        [
            {"input": {"question": "Who?", "context": ["Ada."]}, "output": "Ada"},
            {"input": "When?", "context": ["Noon."], "output": "Noon"},
        ]
    )
    assert ("Who?", ["Ada."], "Ada") in cases and ("When?", ["Noon."], "Noon") in cases


def test_examples_can_come_from_a_file(project):
    (project / "tasks.csv").write_text("Question;Target\n" + "".join(f"task {n};done\n" for n in range(10)))

    @tunable(model=FakeModel(lambda request: "done"))
    def work(task: str) -> str: ...

    best = work.optimize("tasks.csv")
    assert (best.trained_on, best.held_out, best.score) == (7, 3, 1)


def test_columns_named_for_the_parameters_are_found_under_a_title(project):
    rows = "".join(f"task {n};{('basic', 'gold')[n % 2]};done\n" for n in range(10))
    (project / "tasks.csv").write_text("Export\n\nJob;Tier;Label\n" + rows)

    @tunable(model=FakeModel(lambda request: "done"))
    def work(job: str, tier: str) -> Literal["done", "open"]: ...

    best = work.optimize("tasks.csv")
    assert (best.trained_on, best.held_out, best.score) == (7, 3, 1)


@pytest.mark.parametrize(
    ("metric", "data", "complaint"),
    [
        ("exact_match", None, "training_data has no examples"),
        ("exact_match", [], "training_data has no examples"),
        ("exact_match", TASKS[0], "must be a list"),
        ("exact_match", [*TASKS, {"output": "x"}], 'example 11: an example is a string or a mapping with "input"'),
        ("exact_match", [*TASKS, {"input": {"job": "x"}}], r"example 11: the input does not fit work\(task\)"),
        ("exact_match", [*TASKS, "bare"], 'example 11: exact_match needs a reference, and the example has no "output"'),
        ("faithfulness", TASKS, "example 1: faithfulness needs `context`"),
        ("exact_mach", TASKS, "Did you mean 'exact_match'"),
        ("exact_match", [*TASKS, {"input": 7, "output": "x"}], "example 11: work raised AttributeError"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, metric, data, complaint):
    @tunable(metric)
    def work(task: str) -> str:
        return task.strip()

    with pytest.raises(InputError, match=complaint):
        work.optimize(data)
    assert not server.calls


def test_bad_definitions_are_refused_at_once():
    def count(text: str) -> int: ...

    with pytest.raises(InputError, match="count is in steps=, but is not marked @step"):
        tunable(steps=[count])(count)
    with pytest.raises(InputError, match="mutation_rate must be from 0 to 1"):
        GeneticOptimizer(mutation_rate=20)
    with pytest.raises(InputError, match="breadth must be a whole number from 1 up"):
        COPROOptimizer(breadth=0)


def test_a_program_that_raises_names_the_example():
    @tunable(steps=[plan], model=FakeModel(lambda request: "done"))
    def agent(task: str) -> str:
        return {"task 3": None}.get(task, plan)(task)

    with pytest.raises(InputError, match="training_data, example 4: agent raised TypeError") as raised:
        agent.optimize(TASKS)
    assert isinstance(raised.value.__cause__, TypeError)


def test_one_reply_that_the_body_cannot_parse_scores_0_and_all_of_them_are_a_fault():
    def agent_with(answer, name="model"):
        @tunable(lambda output: 1, steps=[plan], model=FakeModel(answer, name))
        def agent(task: str) -> int:
            return int(plan(task))

        return agent

    best = agent_with(lambda request: "?" if "task 3" in request.messages[-1].content else "1").optimize(
        TASKS, holdout=["another"]
    )
    assert best.history[0].score == 0.9 and best.stopped is None
    with pytest.raises(InputError, match=r"example \d+: agent raised ValueError"):
        agent_with(lambda request: "?", "mute").optimize(TASKS)


@pytest.mark.parametrize("reply", ["<think>\nSix? Yes.\n</think>\n\nSix.", "Six? Yes.\n</think>\nSix."])
def test_thinking_is_not_the_answer(reply):
    @tunable(model=FakeModel(lambda request: reply))
    def hour(question: str) -> str: ...

    assert hour("When?") == "Six."


def test_a_step_can_have_its_own_model(server):
    @step(model="gpt-4o-mini")
    def draft(task: str) -> str: ...

    @tunable(steps=[draft, act], model="gpt-4o")
    def agent(task: str) -> str:
        return act(task, draft(task))

    best = agent.optimize(TASKS[:2])
    assert {call.model for call in server.calls if call.system == "Draft."} == {"gpt-4o-mini"}
    assert {call.model for call in server.calls if call.system == "Act."} == {"gpt-4o"}
    assert best.model == "openai:gpt-4o-mini and openai:gpt-4o"


def test_tools_calls_results_and_errors_reach_the_judge_in_order(server):
    @evenhand.tool
    def book(room: str, api_key: str) -> dict:
        return {"booked": room}

    @evenhand.tool
    async def pay() -> None:
        raise ValueError("No card.")

    @tunable("trajectory_goal_completion", steps=[plan], judge="gpt-4o-mini")
    async def agent(task: str) -> str:
        book(await plan.acall(task), "sk-private")["booked"] = "changed later"
        with pytest.raises(ValueError, match="No card"):
            await pay()
        return "Booked."

    agent.optimize(["a room", "a hall"])
    judged = next(call for call in server.calls if call.model == "gpt-4o-mini")
    assert judged.section("trajectory").splitlines()[-4:] == [
        '3. assistant calls book({"room": "A reply."})',
        '4. tool book returns: {"booked": "A reply."}',
        "5. assistant calls pay()",
        "6. tool pay fails: ValueError('No card.')",
    ]
    assert any("The tool pay got {} and raised" in call.user for call in server.calls)
    assert book("attic", "sk-private") == {"booked": "attic"}


def test_a_body_that_changes_its_argument_does_not_change_the_example():
    @tunable(steps=[plan], model=FakeModel(lambda request: "Go on."))
    def agent(turns: list[str]) -> int:
        turns.append(plan(turns[-1]))
        return len(turns)

    chats = [{"input": [f"hello {number}"], "output": 2} for number in range(4)]
    assert agent.optimize(chats).score == 1 and all(len(chat["input"]) == 1 for chat in chats)


def test_a_candidate_that_breaks_the_program_only_loses():
    @tunable(steps=[plan], model=FakeModel(lambda request: "1" if request.system == "Make a plan." else "Use words."))
    def agent(task: str) -> int:
        return int(plan(task))

    assert agent.optimize(TASKS).program.prompts == agent.prompts


def test_a_failure_that_the_body_swallows_is_still_not_a_score(server):
    @tunable(steps=[plan])
    def agent(task: str) -> str:
        try:
            return plan(task)
        except JudgeError:
            return "A fallback."

    server.script(error(400, "No."))
    with pytest.raises(JudgeError, match="unscored on every example"):
        agent.optimize(TASKS)


def test_blocking_bodies_fill_every_slot():
    everyone = threading.Barrier(40, timeout=20)  # More than asyncio's own pool ever has.

    @tunable(steps=[plan], model=FakeModel(lambda request: "done"))
    def agent(task: str) -> str:
        everyone.wait()
        return plan(task)

    tasks = [{"input": f"task {number}", "output": "done"} for number in range(80)]
    with evenhand.run(max_concurrency=40, cache_enabled=False):
        assert agent.optimize(tasks, holdout=0.5).score == 1


def test_a_thread_without_the_context_is_refused_rather_than_run_with_the_wrong_prompt():
    def agent_that(submit):
        @tunable(steps=[plan], model=FakeModel(lambda request: "done"))
        def agent(task: str) -> str:
            with ThreadPoolExecutor(1) as pool:
                return submit(pool, task).result()

        return agent

    assert agent_that(lambda pool, task: pool.submit(copy_context().run, plan, task)).optimize(TASKS).score == 1
    with pytest.raises(InputError, match="copy_context"):
        agent_that(lambda pool, task: pool.submit(plan, task)).optimize(TASKS[:1])


async def test_a_cancelled_body_sends_nothing_more():
    model, planned, go_on, ended = FakeModel(lambda request: "done"), *(threading.Event() for _ in range(3))

    @tunable(steps=[plan, act], model=model)
    def agent(task: str) -> str:
        first = plan(task)
        planned.set()
        go_on.wait(20)
        try:
            return act(task, first)
        finally:
            ended.set()

    call = asyncio.create_task(agent.acall("tidy up"))
    await asyncio.to_thread(planned.wait, 20)
    call.cancel()
    await asyncio.gather(call, return_exceptions=True)
    go_on.set()
    assert await asyncio.to_thread(ended.wait, 20)
    assert [request.purpose for request in model.requests] == ["plan"]


async def test_cancelling_a_search_drops_the_calls_that_wait_for_a_slot(server):
    started, ended, reply = (threading.Semaphore(0) for _ in range(3))

    async def held(call):
        started.release()
        await asyncio.to_thread(reply.acquire, timeout=20)
        return "done"

    @tunable(steps=[plan])
    def agent(task: str) -> str:
        started.release()
        try:
            return plan(task)
        finally:
            ended.release()

    server.handler = held
    with evenhand.run(max_concurrency=1):
        search = asyncio.create_task(agent.aoptimize(TASKS))
        for _ in range(3):  # Two bodies, and the one call that has a slot.
            assert await asyncio.to_thread(started.acquire, timeout=20)
        search.cancel()
        await asyncio.gather(search, return_exceptions=True)
        for _ in range(2):
            assert await asyncio.to_thread(ended.acquire, timeout=10)
        reply.release()
    assert len(server.calls) == 1
