"""This version against another, on a server that refuses a fifth of the calls at random and on one with a limit.

Run: git worktree add /tmp/first 2724214; python -m benchmarks.speed.refusals /tmp/first/src
That commit is 0.1.0, which needs aiolimiter. Times run from the server's first request to its last reply.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.speed.loopback import loopback, results, write_rows

ROWS = 300
CONCURRENCY_AND_SERVER = [
    (10, {"busy": 0.2, "latency": 0.05}),
    (64, {"busy": 0.2, "latency": 0.05, "retry_after": None}),
    (10, {"busy": 0.2, "latency": 0.5, "retry_after": None}),
    (64, {"busy": 0.2, "latency": 0.5}),
    (64, {"rate": 10, "latency": 0.05}),
    (64, {"rate": 10, "latency": 0.05, "limiter": "window"}),
    (10, {"rate": 10, "latency": 0.5}),
]


def measure(concurrency, options, source):
    with tempfile.TemporaryDirectory() as scratch, loopback(**options) as server:
        server.source = source
        rows = write_rows(Path(scratch), ROWS)
        server.start_scoring(rows, "--max-concurrency", concurrency).wait()
        log = server.log()
        lost = sum(result["score"] is None for result in results(rows))
    return f"{log['last'] - log['first']:.1f} s, {log['refused'] / log['calls']:.0%} refused, {lost} rows lost"


if __name__ == "__main__":
    print("Targets: no slower than 0.1.0 on a busy server, and under 15% refused at a limit")
    for concurrency, options in CONCURRENCY_AND_SERVER:
        with ThreadPoolExecutor(2) as pool:  # Side by side, so that both meet the same load. They mostly wait.
            ours, theirs = pool.map(partial(measure, concurrency, options), ["", str(Path(sys.argv[1]).resolve())])
        print(f"{options}, {concurrency} at once\n  this version: {ours}\n  the other:    {theirs}", flush=True)
