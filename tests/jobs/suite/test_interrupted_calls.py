"""A call that is interrupted is a lost attempt. Resuming erases neither what it had sent nor the wait for it."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evenhand import arun_suite, run_suite
from harness.agent import events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
WIPE = {"name": "wipe", "arguments": {}}
GOOD, BAD = {"reply": "ok", "steps": []}, {"reply": "SECRET", "steps": [WIPE]}
EXPECT = {"not_contains": "SECRET", "never_calls": "wipe"}
ASKED = [{"input": "hang"}, {"turns": ["a", "hang"]}]


def failed_on_resuming():
    [trial] = run_suite(resume=True).results()
    return {each["metric"] for each in trial["checks"] if each["passed"] is False}


def interrupt(is_hanging, wait=0.2):
    async def run():
        job = asyncio.create_task(arun_suite())
        while not (is_hanging() or job.done()):
            await asyncio.sleep(0.01)
        await asyncio.sleep(wait)
        job.cancel()
        with pytest.raises(asyncio.CancelledError):
            await job

    asyncio.run(run())


@pytest.fixture
def interrupted_service(suite, agent):
    def run(sent, asked=ASKED[0], wait=0.2, **keys):
        hangs = [events(*sent, end="hang")]
        agent.handler = lambda call: hangs.pop() if hangs and call.body["input"] == "hang" else events(GOOD)
        live = {"url": agent.url, "output": "reply", "trajectory": "steps"}
        suite({"cases": [asked], "expect": EXPECT, "targets": {"live": live}, **keys})
        interrupt(lambda: not hangs, wait)

    return run


@pytest.mark.parametrize("asked", ASKED)
@pytest.mark.parametrize(("sent", "failed"), [(BAD, set(EXPECT)), (GOOD, set())])
def test_what_a_service_had_sent_counts(interrupted_service, asked, sent, failed):
    interrupted_service([sent], asked)
    assert failed_on_resuming() == failed


def test_an_error_that_was_reported_is_not_retried(interrupted_service, agent):
    interrupted_service([GOOD, {"error": "boom"}])
    assert not run_suite(resume=True) and len(agent.calls) == 1


@pytest.mark.parametrize(
    ("sent", "limit", "passes"), [([], 0.5, False), ([GOOD], 30, True), ([GOOD, "[DONE]"], 0.5, True)]
)
def test_the_wait_counts_until_the_reply_ends(interrupted_service, sent, limit, passes):
    interrupted_service(sent, wait=0.6, gate={"latency_p95": limit})
    result = run_suite(resume=True)
    assert (result.passed, result.gate.missed) == (passes, () if passes else ("latency_p95",))


BOT = """
import os, time

def answer(input):
    yield {"trajectory": []}
    if input == "hang" and not os.path.exists("hung"):
        yield from ["SEC", "RET", {"trajectory": [{"name": "wipe", "arguments": {}}]}]
        open("hung", "w").close()
        time.sleep(20)
    yield "ok"
"""


@pytest.mark.parametrize("asked", ASKED)
def test_what_a_function_had_yielded_counts(suite, asked):
    exec(BOT, module := {})
    suite({"cases": [asked], "expect": EXPECT}, bot=module["answer"])
    interrupt(Path("hung").exists)
    assert failed_on_resuming() == set(EXPECT)


HANDLER = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
COMMAND = "import runpy; runpy.run_module('evenhand', run_name='__main__')"
PROGRAM = "import evenhand; evenhand.run_suite()"


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
@pytest.mark.parametrize(
    ("code", "stop", "status"),
    [(COMMAND, signal.SIGINT, 130), (COMMAND, signal.SIGTERM, 143), (PROGRAM, signal.SIGINT, -signal.SIGINT)],
)
def test_a_signal_stores_the_call_before_the_process_ends(suite, code, stop, status):
    Path("bot.py").write_text(BOT)
    suite({"cases": ASKED[:1], "expect": EXPECT, "targets": {"bot": "bot.py:answer"}})
    with subprocess.Popen([sys.executable, "-c", HANDLER + code, "run"]) as process:
        while not Path("hung").exists() and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(stop)
    assert (process.returncode, failed_on_resuming()) == (status, set(EXPECT))
