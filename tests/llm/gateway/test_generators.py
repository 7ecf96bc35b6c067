"""A run that a generator holds open either covers the work, or is refused before any is done."""

import contextvars
from contextlib import contextmanager

import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import evenhand
from tests.support.workers import in_a_thread, judge


def plain():
    with evenhand.run(budget=0):
        yield


def wrapped():
    with contextmanager(plain)():
        yield


def delegating():
    yield from plain()


async def awaited():
    async with evenhand.run(budget=0):
        yield


def whole_before_its_yield():
    with contextmanager(plain)():
        score = judge("In the dependency")
    yield score


def get(handler):
    app = FastAPI()
    app.get("/")(handler)
    return TestClient(app).get("/").json()


@pytest.mark.parametrize("dependency", [plain, wrapped, delegating])
def test_a_plain_dependency_is_refused_before_the_handler_runs(server, dependency):
    with pytest.raises(evenhand.EvenhandError, match="async with"):
        get(lambda _=Depends(dependency): judge("Hello"))  # noqa: B008
    assert not server.calls


def test_a_plain_streamed_response_is_refused_too(server):
    def pieces():
        with evenhand.run(budget=0):
            yield "First"
            yield str(judge("Hello"))

    with pytest.raises(evenhand.EvenhandError, match="async with"):
        get(lambda: StreamingResponse(pieces()))
    assert not server.calls


def test_the_blocks_that_can_keep_their_budget_do(server):
    def handler():
        with contextmanager(plain)():
            return [judge("Hello")]

    assert get(handler) == [None]
    assert get(lambda _=Depends(awaited): [judge("Hello")]) == [None]  # noqa: B008
    assert get(lambda score=Depends(whole_before_its_yield): [score]) == [None]  # noqa: B008
    assert not server.calls


def test_any_other_block_that_ends_in_another_context_says_so_and_is_closed():
    block = evenhand.run(budget=0)
    run = in_a_thread(block.__enter__).result()
    with pytest.raises(evenhand.EvenhandError, match="async with"):
        contextvars.copy_context().run(block.__exit__, None, None, None)
    assert run.ended
