"""The `gepa` package's side of gepa_comparison.py, which runs this in that package's own environment.

It prints the calls after which the package's best candidate changed, and whether that one solves the task. A repeated
request counts once, as it would behind a cache.
"""

import json
import random
import sys
from importlib.metadata import version

import gepa
from gepa.core.adapter import EvaluationBatch
from house_rules import BUDGETS, START, TASKS, route


class Quiet:
    def log(self, message):
        pass


class Router:
    propose_new_texts = None

    def __init__(self, task, seed):
        self.task, self.seed, self.rng = task, seed, random.Random(seed)
        self.sent, self.proposals, self.idle, self.progress = set(), 0, 0, []

    def evaluate(self, batch, candidate, capture_traces=False):
        instruction = candidate["route"]
        self.sent |= {(instruction, ticket) for ticket in batch}
        outputs = [route(instruction, ticket) for ticket in batch]
        verdicts = [self.task.judge(self.seed, *each, instruction) for each in zip(batch, outputs, strict=True)]
        runs = [
            {"Inputs": ticket, "Generated Outputs": output, "Feedback": reason}
            for ticket, output, (_, reason) in zip(batch, outputs, verdicts, strict=True)
        ]
        return EvaluationBatch(outputs, [score for score, _ in verdicts], runs if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"route": eval_batch.trajectories}

    def reflect(self, prompt):
        self.proposals += 1
        return f"```\n{self.task.propose(prompt, self.rng)}\n```"

    def stop(self, state):
        scores, calls = state.program_full_scores_val_set, len(self.sent) + self.proposals
        best = state.program_candidates[scores.index(max(scores))]["route"]
        self.idle = self.idle + 1 if self.progress and self.progress[-1][0] == calls else 0
        self.progress.append((calls, self.task.solved_by(self.seed, best)))
        return calls > BUDGETS[-1] or max(scores) == 1 or self.idle > 60


def progress(task, seed):
    router = Router(task, seed)
    gepa.optimize(
        {"route": START},
        task.examples(seed),
        adapter=router,
        reflection_lm=router.reflect,
        stop_callbacks=router.stop,
        logger=Quiet(),
        seed=seed,
    )
    return router.progress


seeds = range(int(sys.argv[1]), int(sys.argv[2]))
found = {name: [progress(task, seed) for seed in seeds] for name, task in TASKS.items()}
json.dump({"version": version("gepa"), "tasks": found}, sys.stdout)
