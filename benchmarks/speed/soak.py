"""100,000 judgments with 5% faults, kills and a run that meets its budget, checked by the server's own log.

Run: python -m benchmarks.speed.soak [score] [compare] [suite] [--judgments N]
"""

import argparse
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.speed.loopback import BY_RUBRIC, PRICE, loopback, results, write_rows
from evenhand.store.cache import FILE_NAME

CONCURRENCY = 64
# Each numbers its output for the server's log, and notes that it was called.
TARGETS = """
def made(number):
    with open("made.txt", "a") as file:
        file.write(f"{number}\\n")
    return f"Row {number}. Your refund was sent today."

def v1(id):
    return made(2 * id - 2)

def v2(id):
    return made(2 * id - 1)

def alone(id):
    return made(id - 1)
"""
SUITE = """
targets: {bot: "bot.py:alone"}
metrics: [{name: polite, rubric: "Is it polite?", threshold: 0.05}]
gate: {pass_rate: 0.99}
files: [rows.jsonl]
"""
COMMANDS = {
    "score": ["score", *BY_RUBRIC],
    "compare": ["compare", *BY_RUBRIC, "--target", "bot:v1", "--target", "bot:v2", "--resume"],
    "suite": ["run", "evals.yaml", "--resume"],
}


def replies_stored(folder):
    try:
        with closing(sqlite3.connect(f"file:{folder}/.evenhand/cache/{FILE_NAME}?mode=ro", uri=True)) as cache:
            return cache.execute("SELECT max(rowid) FROM replies").fetchone()[0] or 0
    except sqlite3.OperationalError:  # The first run has not made it yet.
        return 0


def outputs_made(folder):
    return (folder / "made.txt").read_bytes().count(b"\n")


def scores(folder):
    """By the number in the output. A run that scored nothing writes no file."""
    rows = results(folder) if (folder / "out.jsonl").exists() else []
    return [row[key] for row in rows for key in ("score", "before", "after", "polite.score") if key in row]


def scores_stored(server, folder, command):
    """Found on a copy, so that the next run is the first to meet what the kill left."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        server.start_scoring(copy, "--offline", command=command).wait()
        return {number for number, score in enumerate(scores(copy)) if score is not None}


def soak(name, folder, count):
    command, whole, stored = COMMANDS[name], count * PRICE, set()
    rows = count // 2 if name == "compare" else count
    write_rows(folder, rows)
    (folder / "bot.py").write_text(TARGETS)
    (folder / "evals.yaml").write_text(SUITE)
    (folder / "made.txt").touch()
    # Each run's share of the whole cost, and the share of the work at which it is killed.
    runs = [
        (1, replies_stored, 0.15),
        (1, replies_stored, 0.35),
        (0.15, None, 0),
        (1, replies_stored, 0.7),
        (1, None, 0),
    ]
    with loopback(faults=0.05) as server:
        for share, done, kill_at in [(1, outputs_made, 0.5)] * (name != "score") + runs:
            options = "--budget", share * whole, "--max-concurrency", CONCURRENCY
            process = server.start_scoring(folder, *options, command=command)
            while done and process.poll() is None:
                if done(folder) >= kill_at * count:
                    process.kill()
                time.sleep(0.1)
            code, log = process.wait(), server.log()
            again = len(stored.intersection(log["rows"]))
            stored = scores_stored(server, folder, command) if log["calls"] else stored
            print(
                f"{name}, exit {code}: {log['calls']:,} requests, billed ${log['bill']:.3f} of ${share * whole:.3f}, "
                f"{again} asked for again, {len(stored):,} stored, {outputs_made(folder):,} outputs made",
                flush=True,
            )
            assert log["bill"] <= share * whole and not again and (code == -9) == bool(done)
    final = [{key.removeprefix("polite."): value for key, value in row.items()} for row in results(folder)]
    assert code == 0 and [result["id"] for result in final] == list(range(1, rows + 1))
    assert all((result.get("score", result.get("difference")) is None) == bool(result["error"]) for result in final)
    assert outputs_made(folder) <= count + CONCURRENCY  # Only those in flight at the first kill are made twice.
    print(Counter(result["error"] or "Scored" for result in final))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="COMMAND")
    parser.add_argument("--judgments", type=int, default=100_000)
    options = parser.parse_args()
    for name in options.names or COMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            soak(name, Path(scratch), options.judgments)
