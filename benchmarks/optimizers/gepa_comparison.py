"""Our GEPA beside the `gepa` package, on the tasks of house_rules.py with the same fake models.

python -m benchmarks.optimizers.gepa_comparison [--gepa-python PYTHON] [--seeds FIRST STOP]
PYTHON has the `gepa` package

A task is solved when the returned instruction has every rule right. Calls are the model's and the proposer's. Ours
include the check on one held-out ticket. The tasks were fixed first, and the search was tuned on seeds below 100.
"""

import argparse
import json
import random
import subprocess
from bisect import bisect_right
from pathlib import Path

import evenhand
from benchmarks.optimizers.house_rules import BUDGETS, START, TASKS, route
from benchmarks.optimizers.planted import FakeModel
from evenhand.jobs.optimize.proposals import PURPOSE

WANTED = 0.8


def tuned(task, seed, calls):
    def answer(request):
        text = request.messages[-1].content
        if request.purpose == PURPOSE:
            return task.propose(text, random.Random(request.sample))
        return f"{route(request.system, text)} {request.system}"  # The judge's slips follow the instruction.

    async def judge(output, input):
        return task.judge(seed, input, output, output.partition(" ")[2])

    async def send_on(ticket: str) -> str:
        return ticket

    send_on.__doc__ = START
    program = evenhand.optimize(evenhand.GEPAOptimizer(calls, seed=seed), judge, model=FakeModel(answer))(send_on)
    return program.optimize(task.examples(seed), holdout=["Another on topic0"], quiet=True)


def ours(task, seeds):
    """For each budget, how many seeds are solved. A search that ended early would end the same with more."""
    solved = dict.fromkeys(BUDGETS, 0)
    for seed in seeds:
        best = None
        for calls in (each for each in BUDGETS if each > 2 * task.tickets + 3):
            if best is None or best.history[-1].score < 1:
                best = tuned(task, seed, calls)
            solved[calls] += task.solved_by(seed, best.steps[0].after.instruction)
    return solved


def theirs(runs):
    """As if it had been stopped just in time, though it can pass its own cap."""

    def solved(progress, calls):
        done = bisect_right(progress, calls, key=lambda each: each[0])
        return done > 0 and progress[done - 1][1]

    return {calls: sum(solved(progress, calls) for progress in runs) for calls in BUDGETS}


def needed(solved, seeds):
    return next((calls for calls in BUDGETS if solved[calls] >= WANTED * len(seeds)), None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gepa-python")
    parser.add_argument("--seeds", type=int, nargs=2, default=[2000, 2050])
    arguments = parser.parse_args()
    seeds, peer = range(*arguments.seeds), None
    if arguments.gepa_python:
        command = [arguments.gepa_python, Path(__file__).with_name("gepa_peer.py"), *map(str, arguments.seeds)]
        peer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"Solved of {len(seeds)} seeds at these calls: {' '.join(map(str, BUDGETS))}")
    with evenhand.run(cache_enabled=False):
        for name, task in TASKS.items():
            found = {"evenhand": ours(task, seeds)}
            found |= {f"gepa {peer['version']}": theirs(peer["tasks"][name])} if peer else {}
            for who, solved in found.items():
                counts = " ".join(map(str, solved.values()))
                print(f"{name}, {who}: {counts}. Calls for {WANTED:.0%}: {needed(solved, seeds)}", flush=True)
