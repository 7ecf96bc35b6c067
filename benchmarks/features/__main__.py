"""Every feature as a whole process, at a usual size and at ten times it: CPU, peak memory and growth.

Run: python -m benchmarks.features [NAME...] [--keep FOLDER]

A NAME picks the features whose names contain it. The judge is a server on loopback, whose own CPU is not counted.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.features.inputs import write_inputs
from benchmarks.features.judge import serving
from benchmarks.features.table import GROUPS

# A child starts with its parent's peak memory, so the parent that measures it must be small.
METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1], shell=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "EVENHAND_JUDGE_MODEL": "gpt-6-luna",
    "EVENHAND_BUDGET": "1000",
    "OMP_NUM_THREADS": "1",
}


def measure(command, folder, environment):
    """CPU seconds and peak megabytes. A command that fails has none."""
    meter = [sys.executable, "-S", "-c", METER, command]
    done = subprocess.run(meter, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    code, seconds, megabytes = map(float, done.stdout.split())
    if code:
        print(f"`{command}` exited with {code:.0f}:\n{done.stderr[-2000:]}", file=sys.stderr)
        return math.nan, math.nan
    return seconds, megabytes


def run(group, steps, size, folder, environment):
    folder = shutil.copytree(Path(__file__).parent / "project", folder / f"{next(iter(group.steps))} {size}")
    write_inputs(" ".join(steps.values()), size, folder)
    return [measure(command, folder, environment) for command in steps.values()]


def main(names, folder):
    print("| Feature | Usual size | CPU, s | At ten times | Growth | Peak MB | At ten times |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with serving() as addresses:
        environment = os.environ | addresses | ENVIRONMENT
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):
            environment.pop(name, None)
        for group in GROUPS:
            if not (wanted := [name for name in group.steps if not names or any(each in name for each in names)]):
                continue
            steps = {name: group.steps[name] for name in (next(iter(group.steps)), *wanted)}
            usual, large = (run(group, steps, size, folder, environment) for size in (group.size, 10 * group.size))
            for name, (cpu, peak), (more_cpu, more_peak) in zip(steps, usual, large, strict=True):
                figures = f"{cpu:.1f} | {more_cpu:.1f} | {more_cpu / cpu:.1f} | {peak:.0f} | {more_peak:.0f}"
                print(f"| {name} | {group.size:,} {group.unit} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Leave the inputs and records there, to profile.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.names, options.keep or Path(scratch))
