"""How often the local judge agrees with people on short PandaLM pairs.

The label is the majority of three people, and their ties are left out. Both orders' probabilities are averaged, as in a
ranking. Intervals keep the pairs of one instruction together.
"""

import argparse
import asyncio
import random
import time
from tempfile import TemporaryDirectory

import numpy as np

import evenhand
from evenhand.evidence.grouped import grouped_mean
from harness.public_data import public_rows

SHORT = 500  # Characters in the instruction and both outputs.


def short_pairs(count):
    """Pairs that people did not call a tie. The prompt was chosen on the instructions that are left out here."""
    rows = [
        row
        for row in public_rows("pandalm/cases.jsonl")
        if row["label"] != "tie"
        and row["output_a"] != row["output_b"]
        and len(row["instruction"] + row["output_a"] + row["output_b"]) <= SHORT
        and row["prompt_id"] % 5 >= 2
    ]
    return random.Random(0).sample(rows, count)


async def compare_all(judge, rows):
    return await asyncio.gather(*(judge.acompare(row["instruction"], row["output_a"], row["output_b"]) for row in rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a hub id or a folder (default: the local judge's own)")
    parser.add_argument("--pairs", type=int, default=200, help="up to 240")
    options = parser.parse_args()
    rows = short_pairs(options.pairs)
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        started = time.process_time()
        verdicts = asyncio.run(compare_all(evenhand.LocalJudge(options.model), rows))
        seconds = time.process_time() - started
    if failed := [each.error for each in verdicts if each.error]:
        raise SystemExit(f"{len(failed)} pairs are unscored. {failed[0]}")

    forward, swapped = np.array([[look.probability for look in each.rounds] for each in verdicts]).T
    people = np.array([1 if row["label"] == "a" else -1 for row in rows])
    prompts = np.unique([row["prompt_id"] for row in rows], return_inverse=True)[1]
    lengths = np.array([len(row["output_a"]) - len(row["output_b"]) for row in rows])

    def agreement(lead_of_a):
        return (np.sign(lead_of_a) * people + 1) / 2  # An exact tie counts half.

    consistent = np.array([each.winner != "tie" for each in verdicts])
    figures = {
        "both orders averaged": agreement(forward - swapped),
        "one order": (agreement(forward - 0.5) + agreement(0.5 - swapped)) / 2,
        "the longer wins": agreement(lengths),
        "where both orders agree": np.where(consistent, agreement(forward - swapped), np.nan),
        "the orders disagree": 1.0 - consistent,
    }
    print(f"{verdicts[0].judge}: {len(rows)} pairs, {prompts.max() + 1} instructions, {seconds:.0f} CPU seconds")
    for name, values in figures.items():
        found = grouped_mean(values, prompts)
        print(f"{name:<24} {found.estimate:.1%} (95% interval {found.low:.1%} to {found.high:.1%})")


if __name__ == "__main__":
    main()
