"""The five optimisers, and DSPy's MIPROv2, on banking8 with a real local model.

python -m benchmarks.optimizers.banking                               all five; a rerun resumes from the cache
python -m benchmarks.optimizers.banking dspy --dspy-python PYTHON     PYTHON is in an environment with dspy and optuna

The test rows are the held-out set, so nothing is chosen by them.
"""

import argparse
import asyncio
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

from scipy.stats import binomtest

import evenhand
from evenhand.core.calls import Message, Request
from evenhand.core.outcomes import Unscored
from evenhand.evidence.paired import paired_difference
from harness.public_data import public_rows

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PROPOSER = "HuggingFaceTB/SmolLM3-3B"
ROWS = public_rows("banking8/examples.jsonl")
LABELS = sorted({row["target"] for row in ROWS})
TASK = "Classify the bank customer's message."  # The return type adds the labels.
INSTRUCTION = f"{TASK} Reply with exactly one of these labels: {', '.join(LABELS)}."


def sample(split, each_label):
    rng = random.Random(0)
    rows = []
    for label in LABELS:
        pool = [row for row in ROWS if (row["split"], row["target"]) == (split, label)]
        rng.shuffle(pool)
        rows += pool[:each_label]
    rng.shuffle(rows)
    return [{"input": row["input"], "output": row["target"]} for row in rows]


def optimizer(name, checks):
    """Sized to about 250 calls each, but for GEPA, whose calls are more often proposals."""
    common = {"proposer": evenhand.LocalJudge(PROPOSER, max_output_tokens=320)}
    match name:
        case "gepa":
            return evenhand.GEPAOptimizer(checks + 130, batch_size=6, **common)
        case "genetic":
            return evenhand.GeneticOptimizer(population_size=6, generations=3, **common)
        case "copro":
            return evenhand.COPROOptimizer(breadth=2, depth=2, max_demos=8, **common)
        case "mipro":
            return evenhand.MIPROOptimizer(6, 10, max_labeled_demos=8, batch_size=16, **common)
    return evenhand.SIMBAOptimizer(num_candidates=3, max_steps=3, batch_size=10, num_samples=3, max_demos=8, **common)


def ours(name, training, test):
    def classify(message: str) -> Literal[tuple(LABELS)]:
        return message

    classify.__doc__ = TASK
    search = optimizer(name, 2 * len(test))
    program = evenhand.optimize(search, "exact_match", model=f"local:{MODEL}", max_tokens=20)(classify)
    best = program.optimize(training, holdout=test)
    print(best, file=sys.stderr)
    checks = len(test) * (1 if best.program.prompts == program.prompts else 2)
    report(name, best.baseline_score, best.score, best.gain_interval, best.calls + best.cached - checks, len(test))


async def dspy(python, training, test):
    """DSPy gets the same models through a server on loopback, which counts each distinct request once."""
    from aiohttp import web

    model, proposer, searched = evenhand.LocalJudge(MODEL), evenhand.LocalJudge(PROPOSER), set()

    async def chat(call):
        body = await call.json()
        messages = tuple(Message(each["role"], each["content"]) for each in body["messages"])
        cap = body.get("max_completion_tokens") or body["max_tokens"]
        temperature = body.get("temperature") or 0.0
        request = Request(messages, "dspy", max_tokens=cap, temperature=temperature)
        while temperature and request in searched:  # A repeat at a temperature is a fresh sample.
            request = Request(messages, "dspy", max_tokens=cap, temperature=temperature, sample=request.sample + 1)
        if body["model"] != "test":
            searched.add(request)
        outcome = await (proposer if body["model"] == "proposer" else model).model.ask(request, lambda reply: reply)
        if isinstance(outcome, Unscored):
            return web.json_response({"error": {"message": outcome.reason}}, status=400)
        reply = outcome.value
        choice = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": reply.finish}
        return web.json_response({"id": "0", "object": "chat.completion", "model": body["model"], "choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    task = {
        "url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1",
        "instruction": INSTRUCTION,
        "training": training,
        "test": test,
        "optimizer": {"num_candidates": 6, "max_bootstrapped_demos": 4, "max_labeled_demos": 8},
        "search": {"num_trials": 10, "minibatch_size": 16, "minibatch_full_eval_steps": 5},
    }
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "found.json")
        environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "true", "DSPY_CACHEDIR": folder}
        script = Path(__file__).with_name("banking_dspy.py")
        process = await asyncio.create_subprocess_exec(
            python, script, output, stdin=asyncio.subprocess.PIPE, stdout=sys.stderr, env=environment
        )
        await process.communicate(json.dumps(task).encode())
        await runner.cleanup()
        if process.returncode:
            sys.exit("DSPy failed.")
        found = json.loads(output.read_text())
    (before, read_before), (after, read_after) = (zip(*found[when], strict=True) for when in ("before", "after"))
    print(found["instruction"], f"({found['demos']} demos)", file=sys.stderr)
    gain = paired_difference(list(zip(before, after, strict=True)))
    interval = gain.low, gain.high
    size = len(test)
    report(f"DSPy {found['version']} MIPROv2", sum(before) / size, sum(after) / size, interval, len(searched), size)
    print(f"  It could read {sum(read_before)} of {size} replies before and {sum(read_after)} after.")


def report(name, before, after, interval, calls, size):
    def accuracy(share):
        bounds = binomtest(round(share * size), size).proportion_ci(method="wilson")
        return f"{share:.1%} ({bounds.low:.1%} to {bounds.high:.1%})"

    gain = f"{100 * (after - before):+.1f} points ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
    print(f"{name}: {accuracy(before)} -> {accuracy(after)}, {gain}, {calls} calls in the search", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["gepa", "mipro", "copro", "simba", "genetic"])
    parser.add_argument("--dspy-python")
    parser.add_argument("--test-rows", type=int, default=160, help="a multiple of 8, up to 320")
    arguments = parser.parse_args()
    training, test = sample("train", 4), sample("test", arguments.test_rows // 8)
    print(f"{MODEL}, {len(training)} training rows, {len(test)} test rows, 95% intervals")
    with evenhand.run(max_concurrency=64):
        for name in arguments.names:
            if name == "dspy":
                asyncio.run(dspy(arguments.dspy_python, training, test))
            else:
                ours(name, training, test)
    print(f"{time.process_time() / 60:.1f} CPU-minutes")
