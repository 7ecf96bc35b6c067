"""100,000 judgments with 5% faults, three kills and a run that meets its budget, checked by the server's own log.

Run: python -m benchmarks.soak [ROWS]
"""

import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.loopback import PRICE, loopback, results, write_rows
from evenhand.store.cache import FILE_NAME


def replies_stored(folder):
    try:
        with closing(sqlite3.connect(f"file:{folder}/.evenhand/cache/{FILE_NAME}?mode=ro", uri=True)) as cache:
            return cache.execute("SELECT max(rowid) FROM replies").fetchone()[0] or 0
    except sqlite3.OperationalError:  # The first run has not made it yet.
        return 0


def rows_stored(server, folder):
    """Found on a copy, so that the next run is the first to meet what the kill left."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        server.start_scoring(copy, "--offline").wait()
        return {place for place, result in enumerate(results(copy)) if result["score"] is not None}


def soak(folder, count):
    whole = count * PRICE
    stored = set()
    with loopback(faults=0.05) as server:
        for budget, kill_at in ((whole, 0.15), (whole, 0.35), (whole * 0.15, None), (whole, 0.7), (whole, None)):
            process = server.start_scoring(folder, "--budget", budget, "--max-concurrency", 64)
            while kill_at and process.poll() is None:
                if replies_stored(folder) >= kill_at * count:
                    process.kill()
                time.sleep(0.1)
            code, log = process.wait(), server.log()
            again = len(stored.intersection(log["rows"]))
            stored = rows_stored(server, folder)
            print(
                f"Exit {code}: {log['calls']:,} requests, billed ${log['bill']:.3f} of ${budget:.3f}, "
                f"{again} stored replies asked for again, {len(stored):,} stored",
                flush=True,
            )
            assert log["bill"] <= budget and not again and (code == -9) == bool(kill_at)
    final = results(folder)
    assert [result["id"] for result in final] == list(range(1, count + 1))
    assert all((result["score"] is None) == bool(result["error"]) for result in final)
    print(Counter(result["error"] or "Scored" for result in final))


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        soak(write_rows(Path(scratch), rows), rows)
