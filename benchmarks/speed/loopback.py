"""A lean OpenAI-style server in a process of its own, and the command under measurement."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import urlopen

from aiohttp import web

from harness.public_data import ROOT

MODEL = "gpt-4o-mini"
BY_RUBRIC = ("rows.jsonl", "--rubric", "Is it polite?")
TOKENS_IN, TOKENS_OUT = 200, 40
PRICE = (TOKENS_IN * 0.15 + TOKENS_OUT * 0.6) / 1e6
# One reply that every contender's parser accepts. The last line is the form that Inspect looks for.
VERDICT = json.dumps({"reason": "It is polite. GRADE: C ", "reasoning": "Polite.", "score": 1, "pass": True})


class Judge:
    """`faults` is the share of calls that fail. `rate` is calls a second, by token `bucket` or fixed `window`.

    With `tells`, each reply has OpenAI's rate-limit headers. `busy` is the share of calls that get a 429 at any rate:
    the row and its attempt decide which, so that every client meets the same ones.
    """

    def __init__(self, latency=0.05, faults=0.0, rate=None, limiter="bucket", tells=False, busy=0.0, retry_after=1):
        self.latency, self.faults, self.rate, self.limiter, self.tells = latency, faults, rate, limiter, tells
        self.busy, self.retry_after, self.attempts = busy, retry_after, Counter()
        self.random = random.Random(0)
        self.allowance, self.filled = rate, time.monotonic()
        self.reset()

    def reset(self):
        self.log = {"calls": 0, "refused": 0, "bill": 0.0, "first": None, "last": None, "rows": []}

    def allows(self):
        now = time.monotonic()
        earned = now - self.filled if self.limiter == "bucket" else int(now) - int(self.filled)
        self.allowance, self.filled = min(self.rate, self.allowance + earned * self.rate), now
        allowed = self.allowance >= 1
        self.allowance -= allowed
        return allowed

    def headers(self):
        until_full = 1 - (self.allowance / self.rate if self.limiter == "bucket" else self.filled % 1)
        told = {"limit": self.rate, "remaining": int(self.allowance), "reset": f"{until_full * 1000:.0f}ms"}
        return {f"x-ratelimit-{name}-requests": str(value) for name, value in told.items()}

    async def chat(self, request):
        body, log = await request.read(), self.log
        log["calls"] += 1
        log["first"] = log["first"] or time.monotonic()
        fault = self.random.random() < self.faults and self.random.choice([429, 500, "drop", "garbage"])
        if self.faults:
            log["rows"].append(int(re.search(rb"Row (\d+)", body)[1]))
        if self.busy:
            row = int(re.search(rb"Row (\d+)", body)[1])
            self.attempts[row] += 1
            fault = random.Random(f"{row} {self.attempts[row]}").random() < self.busy and 429
        if self.rate and not self.allows():
            fault = 429
        headers = self.headers() if self.tells else {}
        if fault in (429, 500):
            log["refused"] += 1
            if self.retry_after is not None:
                headers["Retry-After"] = str(self.retry_after)
            return web.json_response({"error": {"message": "Not now"}}, status=fault, headers=headers)
        log["bill"] += PRICE
        await asyncio.sleep(self.latency)
        if fault == "drop" and request.transport:
            request.transport.abort()
        log["last"] = time.monotonic()
        return web.json_response(
            completion("Certainly!" if fault else VERDICT, b'"tools"' in body and json.loads(body)), headers=headers
        )

    async def take_log(self, request):
        log = self.log
        self.reset()
        return web.json_response(log)


def completion(text, with_tools):
    message = {"role": "assistant", "content": text}
    if with_tools and with_tools["tools"]:
        function = {"name": with_tools["tools"][0]["function"]["name"], "arguments": text}
        message = {"role": "assistant", "tool_calls": [{"id": "t", "type": "function", "function": function}]}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": MODEL, "choices": choices, "usage": usage}


async def serve(options):
    judge, app = Judge(**options), web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", judge.chat), web.get("/log", judge.take_log)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with the benchmark, however that ends.


@dataclass
class Loopback:
    url: str
    source: str = ""
    """The `src` folder of another version of evenhand, to run in place of this one."""

    @property
    def environment(self):
        version = {"PYTHONPATH": self.source} if self.source else {}
        return os.environ | version | {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "loopback"}

    def log(self):
        """What arrived since the last look."""
        with urlopen(f"{self.url}/log") as reply:
            return json.load(reply)

    def start_scoring(self, folder, *options, command=("score", *BY_RUBRIC)):
        """In the folder, with the cache and the record on."""
        command = [sys.executable, "-m", "evenhand", *command, "--judge", MODEL]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(
            [*command, "--output", "out.jsonl", *map(str, options)], cwd=folder, env=self.environment, **quiet
        )

    def score(self, folder, *options):
        """Wall seconds, CPU seconds and peak megabytes of the whole process."""
        started = time.monotonic()
        _, status, used = os.wait4(self.start_scoring(folder, "--budget", 100, *options).pid, 0)
        assert status == 0, f"evenhand score ended with status {status}"
        return time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


@contextmanager
def loopback(**options):
    command = [sys.executable, "-m", "benchmarks.speed.loopback", json.dumps(options)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield Loopback(f"http://127.0.0.1:{int(server.stdout.readline())}")


def write_rows(folder, count):
    folder.mkdir(exist_ok=True)
    with (folder / "rows.jsonl").open("w") as file:
        text = "Thank you for writing. Your refund was sent today, and should reach you within a week. " * 4
        file.writelines(
            json.dumps({"input": "Where is my refund?", "output": f"Row {n}. {text}"}) + "\n" for n in range(count)
        )
    return folder


def results(folder):
    with (folder / "out.jsonl").open() as lines:
        return [json.loads(line) for line in lines]


if __name__ == "__main__":
    asyncio.run(serve(json.loads(sys.argv[1])))
