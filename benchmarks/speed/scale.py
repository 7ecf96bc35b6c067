"""`evenhand score` as a whole process, with the cache, budget and record on: throughput, and rate limits.

Run: python -m benchmarks.speed.scale [throughput] [rate_limit]
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.speed.loopback import loopback, results, write_rows


def throughput(folder):
    with loopback(latency=0.5) as server:
        server.score(write_rows(folder, 10_000), "--max-concurrency", 256)
        log = server.log()
    rate = log["calls"] / (log["last"] - log["first"])
    print(f"At 500 ms and concurrency 256: {rate:.0f} a second, {rate / 512:.1%} of the ideal (target: 85%)")


def rate_limit(folder):
    seconds = 30

    def measure(rate, latency, limiter, tells):
        rows = write_rows(folder / f"{limiter}{rate}{tells}", rate * seconds)
        with loopback(latency=latency, rate=rate, limiter=limiter, tells=tells) as server:
            server.score(rows, "--max-concurrency", 64)
            log = server.log()
        lost = sum(result["score"] is None for result in results(rows))
        # The first second's allowance is there from the start.
        used = seconds / (log["last"] - log["first"] - latency + 1)
        return (
            f"{rate} a second, {latency * 1000:.0f} ms, {limiter}, {'with' if tells else 'no'} headers: {used:.0%} of "
            f"the allowance used, {log['refused'] / log['calls']:.0%} of requests refused, {lost} rows lost"
        )

    print("Targets: 80% used, under 15% refused, none lost")
    for rate, latency in ((10, 0.05), (100, 0.05), (50, 0.5)):
        with ThreadPoolExecutor(4) as pool:  # These jobs mostly wait.
            limiters, tells = ("bucket", "bucket", "window", "window"), (False, True) * 2
            print(*pool.map(partial(measure, rate, latency), limiters, tells), sep="\n", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("throughput", "rate_limit"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
