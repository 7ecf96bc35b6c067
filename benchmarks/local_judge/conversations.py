"""A real local model's checklist grades against people's labels on Persuasion for Good.

The first 10 conversations chose the prompt and the threshold (`--sweep` shows them), and are never scored.

The people who labelled the data gave most sentences only one label, so precision is understated. `single_prompt` uses
the threshold that was chosen for `per_turn`.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

import evenhand
from evenhand.jobs.grade.questions import TurnTask
from evenhand.store.conversation_record import Turn
from harness.public_data import DATA, public_rows

HELD_OUT_FROM = 10


def per_item(truth, found):
    hits = (truth & found).sum(0)
    precision, recall = (hits / np.maximum(each.sum(0), 1) for each in (found, truth))
    return precision, recall, 2 * hits / np.maximum(truth.sum(0) + found.sum(0), 1)


def summary(name, truth, found):
    """Intervals resample whole conversations."""
    draws = np.random.default_rng(0).integers(len(truth), size=(2000, len(truth)))
    figures = []
    for measure in (lambda t, f: per_item(t, f)[2].mean(), lambda t, f: (t == f).mean()):
        low, high = np.quantile([measure(truth[draw], found[draw]) for draw in draws], [0.025, 0.975])
        figures.append(f"{measure(truth, found):.2f} ({low:.2f} to {high:.2f})")
    exact = (truth == found).all(1).sum()
    print(f"{name:<34} n={len(truth):<3} macro-F1 {figures[0]}  accuracy {figures[1]}  all items right {exact}")


def table(rows, checklist):
    return np.array([[item.id in covered for item in checklist.items] for covered in rows])


async def sweep(conversations, checklist, judge):
    highest = []
    for each in conversations:
        said = [message["content"] for message in each["messages"] if message["role"] == "user"]
        tasks = [TurnTask([Turn(1, "user", text)], "user") for text in said]
        asked = [judge.model.chance(task.item_choice(item), "sweep") for task in tasks for item in checklist.items]
        highest.append(np.reshape([each.value for each in await asyncio.gather(*asked)], (len(said), -1)).max(0))
    truth = table([each["covered"] for each in conversations], checklist)
    for threshold in (0.3, 0.5, 0.6, 0.7, 0.8, 0.9):
        summary(f"threshold {threshold}", truth, np.array(highest) > threshold)


async def score(conversations, checklist, judge):
    truth = table([each["covered"] for each in conversations], checklist)
    found, complete = {}, {}
    for method in ("per_turn", "single_prompt"):
        started = time.process_time()
        grades = [
            await evenhand.Conversation(checklist, each["id"], judge).agrade(method, messages=each["messages"])
            for each in conversations
        ]
        found[method] = table([grade.covered for grade in grades], checklist)
        complete[method] = np.array([grade.complete for grade in grades])
        seconds = time.process_time() - started
        print(f"{method}: {complete[method].sum()} of {len(grades)} graded in {seconds:.0f} CPU seconds", flush=True)

    for method, kept in complete.items():
        summary(method, truth[kept], found[method][kept])
    both = complete["per_turn"] & complete["single_prompt"]
    summary("per_turn, where both have a grade", truth[both], found["per_turn"][both])
    everyone = table([each["covered"] for each in public_rows("persuasion/conversations.jsonl")], checklist)
    summary("always the commonest answer", truth, np.broadcast_to(everyone.mean(0) > 0.5, truth.shape))
    summary("always yes", truth, np.ones_like(truth))

    print(f"\n{'Item':<26} Labelled   per_turn P, R   single_prompt P, R")
    columns = [column for method, kept in complete.items() for column in per_item(truth[kept], found[method][kept])[:2]]
    for place, item in enumerate(checklist.items):
        print(f"{item.id:<26} {truth[:, place].sum():>8}   " + "   ".join(f"{each[place]:5.2f}" for each in columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a hub id or a folder (default: the local judge's own)")
    parser.add_argument("--conversations", type=int, default=25, help="up to 90")
    parser.add_argument("--sweep", action="store_true", help="try thresholds on the first 10 conversations")
    options = parser.parse_args()
    rows = public_rows("persuasion/conversations.jsonl")
    checklist = evenhand.Checklist.load(DATA / "persuasion" / "checklist.json")
    judge = evenhand.LocalJudge(options.model)
    print(judge.model.providers["topic"].name)
    with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=Path(folder), cache_enabled=False):
        if options.sweep:
            asyncio.run(sweep(rows[:HELD_OUT_FROM][: options.conversations], checklist, judge))
        else:
            asyncio.run(score(rows[HELD_OUT_FROM:][: options.conversations], checklist, judge))


if __name__ == "__main__":
    main()
