"""Work for threads and child processes. It is here because a spawned process must be able to import it."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import evenhand

PATIENCE = 30  # Seconds. Only a test that is failing waits so long.
START_METHODS = multiprocessing.get_all_start_methods()
IN_PROCESS = ("run", "capped run", "threads", "thread pool", "tasks")
CHILDREN = [(kind, method) for kind in ("processes", "pool", "executor") for method in START_METHODS]


def judge(text):
    return evenhand.score(evenhand.Rubric("Is it polite?"), text, judge="gpt-4o").score


def judge_once_there_is(file, text):
    while not Path(file).exists():
        time.sleep(0.01)
    return judge(text)


def answer_from_queue(questions, answers):
    """Judge once for each question, which says whether to open a run for it."""
    while True:
        with evenhand.run() if questions.get() else nullcontext():
            try:
                answers.put(judge("Hello"))
            except evenhand.JudgeError as error:
                answers.put(str(error))


def settle(future, work):
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


def in_a_thread(work, **options):
    future = Future()
    threading.Thread(target=settle, args=[future, work], **options).start()
    return future


def perform(plan):
    """A plan is a text to judge, or a way to do several plans at once."""
    if isinstance(plan, str):
        for number in range(3):
            judge(f"{plan} {number}")
        return
    way, parts = plan
    match way:
        case "run" | "capped run":
            with evenhand.run(budget=0.06 if way == "capped run" else None, max_concurrency=4):
                perform(("threads", parts))
        case "threads":
            _start_and_join([threading.Thread(target=perform, args=[part]) for part in parts])
        case "thread pool":
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(perform, parts))
        case "tasks":
            asyncio.run(_as_tasks(parts))
        case "processes", method:
            _start_and_join(
                [multiprocessing.get_context(method).Process(target=perform, args=[part]) for part in parts]
            )
        case "pool", method:
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.map(perform, parts)
        case "executor", method:
            with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                list(pool.map(perform, parts))


def _start_and_join(workers):
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


async def _as_tasks(parts):
    loop = asyncio.get_running_loop()
    await asyncio.gather(*(loop.run_in_executor(None, perform, part) for part in parts))
