"""Suites against a stateful loopback agent that fails one trial in four. pass^k must be covered in 93% of runs.

Each run is a whole `run_suite`: 20 two-turn cases, four trials each, over HTTP. Whether a trial fails follows from the
run's seed, the case and how often the agent has seen it, so the counts do not depend on timing.

Run: python -m benchmarks.statistics.suite_flaky [RUNS]
"""

import json
import random
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import evenhand

CASES, TRIALS, PASS_CHANCE = 20, 4, 0.75


class FlakyAgent:
    """It repeats, in its second reply, the order that the session named in its first message."""

    def __init__(self, seed=0):
        self.lock = threading.Lock()
        self.reset(seed)

    def reset(self, seed):
        self.seed, self.sessions, self.seen = seed, defaultdict(list), Counter()

    def answer(self, session, message):
        with self.lock:
            self.sessions[session].append(message)
            first, *later = self.sessions[session]
            if not later:
                return "Noted."
            self.seen[first] += 1
            works = random.Random(f"{self.seed} {first} {self.seen[first]}").random() < PASS_CHANCE
        return first if works else "I forget."

    @contextmanager
    def serving(self):
        agent = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, wbufsize = "HTTP/1.1", -1

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = agent.answer(request["session"], request["input"]).encode()
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()


def write_suite(url):
    cases = [
        {"id": f"order-{n}", "turns": [f"Order {n}.", "Which was it?"], "expect": {"equals": f"Order {n}."}}
        for n in range(CASES)
    ]
    Path("evals.yaml").write_text(json.dumps({"targets": {"agent": url}, "trials": TRIALS, "cases": cases}))


if __name__ == "__main__":
    runs, agent, covered, flaky, mixed = int(sys.argv[1]) if sys.argv[1:] else 200, FlakyAgent(), Counter(), 0, 0
    with tempfile.TemporaryDirectory() as folder, chdir(folder), agent.serving() as url:
        write_suite(url)
        for seed in range(runs):
            agent.reset(seed)
            with evenhand.run():
                trials = evenhand.run_suite().metrics["pass_rate"].trials
            covered.update(k for k, each in trials.pass_all.items() if each.low <= PASS_CHANCE**k <= each.high)
            flaky += bool(trials.flaky)
            mixed += sum(messages[1:] != ["Which was it?"] for messages in agent.sessions.values())
    print(f"Found flaky in {flaky} of {runs} runs. Sessions that mixed: {mixed}.")
    print("Coverage: " + ", ".join(f"pass^{k} {covered[k] / runs:.1%}" for k in range(1, TRIALS + 1)))
