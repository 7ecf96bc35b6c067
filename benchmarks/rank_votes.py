"""Time and memory of `evenhand rank --votes` on 1M votes among 100 models (target: under 10 s and 1 GB).

Each figure is for the whole command, beside the time that Python takes just to parse the same file.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

VOTES, MODELS = 1_000_000, 100


def write_votes(path, prompts):
    rng = np.random.default_rng(0)
    strengths = rng.normal(0, 1, MODELS)
    first = rng.integers(MODELS, size=VOTES)
    second = (first + rng.integers(1, MODELS, size=VOTES)) % MODELS
    won = rng.random(VOTES) < 1 / (1 + np.exp(strengths[second] - strengths[first]))
    columns = ["model_a", "model_b", "winner", "prompt_id"][: 4 if prompts else 3]
    rows = (
        dict(zip(columns, (f"model-{a}", f"model-{b}", "a" if w else "b", int(p)), strict=False))
        for a, b, w, p in zip(first, second, won, rng.integers(prompts or 1, size=VOTES), strict=True)
    )
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def parsing_time(path):
    start = time.process_time()
    with path.open(newline="") as file:
        for _ in csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file):
            pass
    return time.process_time() - start


def measure(path):
    start = time.perf_counter()
    command = [sys.executable, "-m", "evenhand", "rank", "--votes", path, "--json"]
    process = subprocess.Popen(command, cwd=path.parent, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    ranking = json.load(process.stdout)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and ranking["total_comparisons"] == VOTES
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for suffix, prompts in (("csv", 13), ("csv", 5000), ("csv", VOTES), ("csv", None), ("jsonl", 5000)):
            path = Path(folder, f"votes.{suffix}")
            write_votes(path, prompts)
            wall, cpu, megabytes = measure(path)
            print(
                f"{suffix:5} {prompts or 'no':>7} prompt ids: {wall:4.1f} s, {cpu:4.1f} s of CPU, "
                f"{megabytes:3.0f} MB, {cpu / parsing_time(path):.1f} times bare parsing"
            )
