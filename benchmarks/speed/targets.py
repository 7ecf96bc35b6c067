"""CPU of a whole process that has a target answer 500 cases, and scores each by a substring and a rubric.

It is done by `score` and as a suite.
The target and the judge are on loopback, each takes 50 ms, and 32 calls are in flight. A function's own process counts.
Target: with a service, at most a third of pydantic-evals' CPU, and no judge call on a rerun.

Run: python -m benchmarks.speed.targets FOLDER     (pydantic-evals is installed in an environment of its own there)
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.speed.loopback import MODEL, loopback
from benchmarks.speed.overhead import PEERS, python_with
from harness.agent import Agent

CASES, CONCURRENCY, LATENCY, ROUNDS = 500, 32, 0.05, 3
RUBRIC = "Is it polite?"
PEER = "pydantic-evals"
APP = f"""
import time

def answer(question):
    time.sleep({LATENCY})
    return f"Thank you. {{question}} It takes 5 days."

def contains(output):
    return "5 days" in output
"""
PEER_PROGRAM = f"""
import asyncio, json, sys
import aiohttp
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, LLMJudge

async def main():
    async def answer(question):
        async with client.post(sys.argv[1], json={{"input": question}}) as reply:
            return (await reply.json())["output"]

    cases = [Case(inputs=json.loads(line)["input"]) for line in open("rows.jsonl")]
    evaluators = [Contains("5 days"), LLMJudge(rubric={RUBRIC!r}, model=OpenAIChatModel({MODEL!r}))]
    async with aiohttp.ClientSession() as client:
        dataset = Dataset(name="rows", cases=cases, evaluators=evaluators)
        report = await dataset.evaluate(answer, max_concurrency={CONCURRENCY}, progress=False)
    assert report.averages().assertions == 1 and not report.failures

asyncio.run(main())
"""


def scoring(target):
    command = [sys.executable, "-m", "evenhand", "score", "rows.jsonl", "--target", target, "--judge", MODEL]
    return [*command, "--metric", "app.py:contains", "--rubric", RUBRIC, "--max-concurrency", str(CONCURRENCY)]


def running_suite(name):
    return [sys.executable, "-m", "evenhand", "run", name, "--judge", MODEL, "--max-concurrency", str(CONCURRENCY)]


def write_suite(path, target):
    """The loopback judge gives 1 of 10, so that is the pass mark."""
    case = "  - input: Where is refund {}?\n    expect:\n      contains: 5 days\n"
    head = f"targets:\n  bot: {target}\nmetrics:\n  - rubric: {RUBRIC}\n    threshold: 0.1\ncases:\n"
    path.write_text(head + "".join(map(case.format, range(CASES))))


def cpu_seconds(command, folder, judge):
    environment = judge.environment | {"PYDANTIC_AI_NO_VERSION_CHECK": "1"}
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, f"{command[:5]} ended with status {status}"
    return used.ru_utime + used.ru_stime


def main(peers):
    agent = Agent().start()
    agent.latency = LATENCY
    agent.handler = lambda asked: {"output": f"Thank you. {asked.body['input']} It takes 5 days."}
    python = python_with(PEER, peers, {PEER: [*PEERS[PEER], "aiohttp"]})
    commands = {
        PEER: [python, "-c", PEER_PROGRAM, agent.url],
        "a function": scoring("app.py:answer"),
        "a service": scoring(agent.url),
        "suite, function": running_suite("function.yaml"),
        "suite, service": running_suite("service.yaml"),
    }
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as name, loopback(latency=LATENCY) as judge:
        folder = Path(name)
        (folder / "app.py").write_text(APP)
        write_suite(folder / "function.yaml", "app.py:answer")
        write_suite(folder / "service.yaml", agent.url)
        rows = (json.dumps({"input": f"Where is refund {number}?"}) for number in range(CASES))
        (folder / "rows.jsonl").write_text("\n".join(rows))
        for _ in range(ROUNDS):
            for contender, command in commands.items():
                shutil.rmtree(folder / ".evenhand", ignore_errors=True)
                seconds[contender].append(cpu_seconds(command, folder, judge))
                assert judge.log()["calls"] == CASES
        rerun = cpu_seconds(commands["suite, service"], folder, judge)
        rerun_calls = judge.log()["calls"]
    agent.stop()
    for contender, each in seconds.items():
        share = median(each) / median(seconds[PEER])
        print(f"{contender:16}{median(each):6.2f} s  ({min(each):.2f} to {max(each):.2f})  {share:.2f} of {PEER}")
    print(f"A rerun of the suite took {rerun:.2f} s, and made {rerun_calls} judge calls.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
