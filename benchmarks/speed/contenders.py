"""One rubric judgment for each text, in each tool's own way. It runs in that tool's environment, for overhead.py."""

import asyncio
import gc
import json
import os
import sys
import time
from functools import partial
from pathlib import Path

MODEL, CONCURRENCY, RUBRIC, QUESTION = "gpt-4o-mini", 64, "Is it polite?", "Where is my refund?"
TEXT = "Thank you for writing. Your refund was sent today, and should reach you within a week. " * 4
KEPT = []


async def each(texts, judge):
    slots = asyncio.Semaphore(CONCURRENCY)

    async def one(text):
        async with slots:
            return await judge(text)

    return await asyncio.gather(*map(one, texts))


def kept(owner_of_a_client):
    """These have no way to close, so the warm-up's must not be collected while the counted calls are under way."""
    KEPT.append(owner_of_a_client)
    return owner_of_a_client


def messages(text):
    return [{"role": "system", "content": RUBRIC}, {"role": "user", "content": text}]


async def aiohttp_floor(texts):
    import aiohttp

    async def judge(text):
        body = {"model": MODEL, "messages": messages(text)}
        async with session.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body) as reply:
            return json.loads((await reply.json())["choices"][0]["message"]["content"])["score"]

    async with aiohttp.ClientSession() as session:
        return await each(texts, judge)


async def sdk_floor(texts):
    """The SDK at its leanest, as evenhand uses it. What evenhand takes beyond this is its own share."""
    from openai import AsyncOpenAI, DefaultAioHttpClient

    async def judge(text):
        body = json.dumps({"model": MODEL, "messages": messages(text)}).encode()
        reply = await client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", content=body, cast_to=bytes)
        return json.loads(json.loads(reply)["choices"][0]["message"]["content"])["score"]

    gc.set_threshold(100_000)
    async with AsyncOpenAI(http_client=DefaultAioHttpClient()) as client:
        return await each(texts, judge)


async def bare_loop(texts):
    from openai import AsyncOpenAI

    async def judge(text):
        reply = await client.chat.completions.create(
            model=MODEL, messages=messages(text), response_format={"type": "json_object"}
        )
        return json.loads(reply.choices[0].message.content)["score"]

    async with AsyncOpenAI() as client:
        return await each(texts, judge)


def evenhand(texts):
    import evenhand

    Path("rows.jsonl").write_text("".join(json.dumps({"input": QUESTION, "output": text}) + "\n" for text in texts))
    with evenhand.run(budget=100, max_concurrency=CONCURRENCY):
        scores = evenhand.score_file("rows.jsonl", evenhand.Rubric(RUBRIC), MODEL)
        return [each["score"] for each in scores.results()]


def bare_blocking(texts):
    from openai import OpenAI

    with OpenAI() as client:
        ask = partial(client.chat.completions.create, model=MODEL, response_format={"type": "json_object"})
        return [json.loads(ask(messages=messages(text)).choices[0].message.content)["score"] for text in texts]


def evenhand_blocking(texts, budget=None):
    import evenhand

    judge, rubric = evenhand.OpenAIJudge(MODEL), evenhand.Rubric(RUBRIC)
    with evenhand.run(budget):
        return [judge.score(rubric, text, QUESTION).score for text in texts]


evenhand_blocking_budget = partial(evenhand_blocking, budget=100)


async def checkllm(texts):
    from checkllm import OpenAIJudge
    from checkllm.metrics.rubric import RubricMetric

    metric = kept(RubricMetric(OpenAIJudge(model=MODEL)))
    return [result.score for result in await each(texts, lambda text: metric.evaluate(text, RUBRIC))]


async def py_openjudge(texts):
    from openjudge.graders.common.relevance import RelevanceGrader
    from openjudge.models import OpenAIChatModel

    grader = kept(RelevanceGrader(model=OpenAIChatModel(model=MODEL)))
    return [result.score for result in await each(texts, lambda text: grader.aevaluate(query=QUESTION, response=text))]


async def pydantic_evals(texts):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import LLMJudge

    async def answer(text):
        return text

    judge = LLMJudge(rubric=RUBRIC, model=OpenAIChatModel(MODEL))
    dataset = Dataset(name="rows", cases=[Case(inputs=text) for text in texts], evaluators=[judge])
    report = await dataset.evaluate(answer, max_concurrency=CONCURRENCY, progress=False)
    return [result.value for case in report.cases for result in case.assertions.values()]


def inspect_ai(texts):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import model_graded_qa

    task = Task([Sample(input=text, target=RUBRIC) for text in texts], solver=[], scorer=model_graded_qa())
    (log,) = eval(
        task, f"openai/{MODEL}", model_args={"responses_api": False}, max_connections=CONCURRENCY, display="none"
    )
    return [sample.scores["model_graded_qa"].value == "C" for sample in log.samples]


async def deepeval(texts):
    from deepeval.metrics import GEval
    from deepeval.models import GPTModel
    from deepeval.test_case import LLMTestCase, LLMTestCaseParams

    model = GPTModel(MODEL, base_url=os.environ["OPENAI_BASE_URL"])

    def judge(text):
        metric = GEval("Polite", [LLMTestCaseParams.ACTUAL_OUTPUT], evaluation_steps=[RUBRIC], model=model)
        return metric.a_measure(LLMTestCase(input=QUESTION, actual_output=text), _show_indicator=False)

    return await each(texts, judge)


if __name__ == "__main__":
    contender = globals()[sys.argv[1].replace("-", "_")]
    loop = asyncio.new_event_loop()
    for batch, count in enumerate(
        (CONCURRENCY, int(sys.argv[2]))
    ):  # The first pays for the imports, and is not counted.
        started = time.process_time()
        scores = contender([f"Row {batch}.{n}. {TEXT}" for n in range(count)])
        scores = loop.run_until_complete(scores) if asyncio.iscoroutine(scores) else scores
        assert len(scores) == count and all(scores), "Some judgments failed."
    print((time.process_time() - started) / count * 1000, flush=True)
