"""Align the real local judge on public sets, with 100 labels each.

python -m benchmarks.trust.align_local [--cache FOLDER] [SET ...]
"""

import argparse
import random
from statistics import fmean
from tempfile import TemporaryDirectory

import evenhand
from benchmarks.local_judge.pairs import SHORT
from harness.public_data import public_rows

LABELS = 100
SPLITS = 20


def pandalm():
    """Short pairs, with people's ties, from the instructions that the local judge's prompt was not chosen on."""
    rows = [
        {name: row[name] for name in ("id", "prompt_id", "instruction", "output_a", "output_b", "label")}
        for row in public_rows("pandalm/cases.jsonl")
        if row["output_a"] != row["output_b"]
        and len(row["instruction"] + row["output_a"] + row["output_b"]) <= SHORT
        and row["prompt_id"] % 5 >= 2
    ]
    return random.Random(0).sample(rows, LABELS), None


def realsumm():
    """One summary of each article. Its label is the share of the article's facts that people found in it."""
    facts = {row["prompt_id"]: row["criteria"] for row in public_rows("realsumm/rubrics.jsonl")}
    outputs = public_rows("realsumm/outputs.jsonl")
    one_each = {row["prompt_id"]: row for row in random.Random(0).sample(outputs, len(outputs))}
    rows = [
        {"id": row["id"], "expected": " ".join(facts[article]), "output": row["output"], "label": fmean(row["labels"])}
        for article, row in one_each.items()
    ]
    return rows[:LABELS], evenhand.Rubric("The answer states the facts in the reference.")


def halueval():
    """A right and a wrong answer to each question, labelled by construction."""
    rows = [
        {name: row[name] for name in ("id", "question", "context", "answer")} | {"label": not row["hallucinated"]}
        for row in public_rows("halueval/qa.jsonl")
    ]
    return rows[-LABELS:], evenhand.Rubric("The answer is correct according to the context.")


SETS = {each.__name__: each for each in (pandalm, realsumm, halueval)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--cache", help="keep the replies here, so that a rerun is quick")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_dir=options.cache or folder):
        for name in options.sets:
            rows, metric = SETS[name]()
            found = [
                evenhand.align_judge(rows, "local", metric=metric, seed=seed, quiet=True) for seed in range(SPLITS)
            ]
            before, after, constant = (
                fmean(getattr(each, figure) for each in found) for figure in ("before", "after", "constant")
            )
            first = found[0]
            print(f"{name}, {first.base}: {first.conclusion}")
            print(f"  {first.before:.3f} to {first.after:.3f}, constant {first.constant:.3f}, {first.gain_interval}")
            print(
                f"  Mean of {SPLITS} splits of the same labels: {before:.3f} to {after:.3f}, constant {constant:.3f}; "
                f"improved in {sum(each.improved for each in found)}"
            )


if __name__ == "__main__":
    main()
