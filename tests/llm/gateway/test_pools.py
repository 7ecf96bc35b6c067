"""What `pools.py` reads of the standard library's private names. A new Python may need it changed."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from evenhand.llm.gateway import pools
from tests.support.scripts import run_script

SPAWN = multiprocessing.get_context("spawn")


@pytest.mark.parametrize(
    "make",
    [
        lambda: ThreadPoolExecutor(1),
        lambda: ProcessPoolExecutor(1, SPAWN),
        lambda: ThreadPool(1),
        lambda: SPAWN.Pool(1),
    ],
)
def test_every_thread_of_a_pool_is_known_as_one(make):
    older = set(threading.enumerate())
    with make() as pool:
        list(pool.map(time.sleep, [0]))
        assert {pools.serves_a_pool(thread) for thread in set(threading.enumerate()) - older} == {True}
    assert not pools.serves_a_pool(threading.Thread(target=time.sleep))


def test_every_kind_of_unfinished_task_is_seen():
    """It has a process of its own, because any other pool in the process would be seen too."""
    run_script("""
        import os, time
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing.pool import ThreadPool
        from pathlib import Path

        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.01)

        if __name__ == "__main__":
            from evenhand.llm.gateway.pools import any_pool_has_work

            with ProcessPoolExecutor(1) as processes, ThreadPoolExecutor(1) as threads, ThreadPool(1) as pool:
                ways = {
                    "processes": lambda name: processes.submit(wait_for, name).result,
                    "threads": lambda name: threads.submit(wait_for, name).result,
                    "apply": lambda name: pool.apply_async(wait_for, [name]).get,
                    "map": lambda name: pool.map_async(wait_for, [name]).get,
                    "imap": lambda name: pool.imap(wait_for, [name]).__iter__,
                    "unordered": lambda name: pool.imap_unordered(wait_for, [name]).__iter__,
                }
                for name, start in ways.items():
                    finish = start(name)
                    assert any_pool_has_work(), name
                    Path(name).touch()
                    list(finish() or ())
                    assert not any_pool_has_work(), name
    """)


def test_lokys_threads_and_unfinished_tasks_are_seen():
    run_script("""
        import threading, time
        from joblib.externals.loky import get_reusable_executor
        from evenhand.llm.gateway import pools

        future = get_reusable_executor(1).submit(time.sleep, 0.5)
        assert pools.any_pool_has_work()
        future.result()
        assert not pools.any_pool_has_work()
        assert {pools.serves_a_pool(each) for each in threading.enumerate()[1:]} == {True}
    """)


async def test_the_task_that_a_loop_runs_for_is_known():
    async def is_root():
        return pools.is_root_task(asyncio.current_task())

    assert await is_root() and not await asyncio.create_task(is_root())
