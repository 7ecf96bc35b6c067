"""`evenhand score` as a whole process, with the cache, budget and record on: throughput, and rate limits.

Run: python -m benchmarks.scale [throughput] [rate_limit]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.loopback import loopback, results, write_rows


def throughput(folder):
    with loopback(latency=0.5) as server:
        server.score(write_rows(folder, 10_000), "--max-concurrency", 256)
        log = server.log()
    rate = log["calls"] / (log["last"] - log["first"])
    print(f"At 500 ms and concurrency 256: {rate:.0f} a second, {rate / 512:.1%} of the ideal (target: 85%)")


def rate_limit(folder):
    seconds = 30
    for limiter in ("bucket", "window"):
        for rate, latency in ((10, 0.05), (100, 0.05), (50, 0.5)):
            rows = write_rows(folder / f"{limiter}{rate}", rate * seconds)
            with loopback(latency=latency, rate=rate, limiter=limiter) as server:
                server.score(rows, "--max-concurrency", 64)
                log = server.log()
            lost = sum(result["score"] is None for result in results(rows))
            # The first second's allowance is there from the start.
            used = seconds / (log["last"] - log["first"] - latency + 1)
            print(
                f"{limiter}, {rate} a second, {latency * 1000:.0f} ms: {used:.0%} of the allowance used (target: 80%), "
                f"{log['refused'] / log['calls']:.0%} of requests refused, {lost} rows lost"
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("throughput", "rate_limit"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
