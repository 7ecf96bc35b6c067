"""A trial's latency has all of the target's time, and none of the time spent reading another trial's reply."""

import asyncio
import inspect
import time
from pathlib import Path

import pytest
from aiohttp import web

from evenhand import score_file
from evenhand.jobs.targets import returned
from evenhand.jobs.targets.functions import target as functions
from evenhand.jobs.targets.services import target as services

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ANSWERING, READING = 0.1, 1.0  # Seconds.


def plain(input):
    """Answer any input but the first only once the first's reply is being read."""
    if input == "first":
        while not Path("asked").exists():
            time.sleep(0.005)
        return input
    Path("asked").touch()
    while not Path("reading").exists():
        time.sleep(0.005)
    time.sleep(ANSWERING)
    if input == "fails":
        raise ValueError(input)
    return input


async def awaited(input):
    return await asyncio.to_thread(plain, input)


async def served(asked):
    try:
        return await awaited(asked.body["input"])
    except ValueError:
        return web.Response(status=500)


@pytest.mark.parametrize("second", ["works", "fails"])
@pytest.mark.parametrize("kind", ["service", "plain", "async", "named"])
def test_reading_one_reply_is_no_part_of_the_latency_of_another(agent, write, monkeypatch, kind, second):
    def read_slowly(output, fields, session):
        if session.question.input == "first":
            Path("reading").touch()
            time.sleep(READING)
        return returned.with_fields(output, fields, session)

    for module in (services, functions):
        monkeypatch.setattr(module, "with_fields", read_slowly)
    agent.handler = served
    write({"app.py": f"import time\nfrom pathlib import Path\nANSWERING = {ANSWERING}\n{inspect.getsource(plain)}"})
    target = {"service": agent.url, "plain": plain, "async": awaited, "named": "app:plain"}[kind]
    result = score_file([{"input": "first"}, {"input": second}], lambda output: 1, targets={"bot": target})
    activity = result.targets["bot"]
    assert activity.failed == (second == "fails")
    assert ANSWERING <= activity.latency_p95 < READING
