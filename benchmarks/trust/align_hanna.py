"""Calibrate HANNA's recorded coherence scores on 110 labels, each the mean of three people's ratings from 1 to 5.

python -m benchmarks.trust.align_hanna [--runs N] [--first SEED]
"""

import argparse
import random
from statistics import fmean
from tempfile import TemporaryDirectory

import evenhand
from harness.public_data import public_rows

JUDGES = ("ChatGPT", "Beluga-13B")
LABELS = 110
POINTS = 4  # Between the ends of the scale.


def align(stories, judge, seed):
    drawn = random.Random(seed).sample(stories, LABELS)
    labels = [
        {"id": each["id"], "prompt_id": each["prompt_id"], "label": fmean(each["human"]["coherence"])} for each in drawn
    ]
    verdicts = [{"id": each["id"], "judge": judge, "score": each["llm"][judge]["coherence"]} for each in drawn]
    return evenhand.align_judge(labels, verdicts=verdicts, scale=(1, 5), label_scale=(1, 5), seed=seed)


def errors(found):
    """The mean distances from the label, in points."""
    return [POINTS * (1 - each) for each in (found.before, found.after, found.constant)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="the first seed; those under 1000 were for development")
    options = parser.parse_args()
    stories = public_rows("hanna/scores.jsonl")
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder):
        for judge in JUDGES:
            found = [align(stories, judge, seed) for seed in range(options.first, options.first + options.runs)]
            runs = list(map(errors, found))
            before, after, constant = map(fmean, zip(*runs, strict=True))
            print(
                f"{judge}: held-out error {before:.3f} to {after:.3f}, constant {constant:.3f}. Of {len(runs)} draws, "
                f"halved in {fmean(2 * new <= old for old, new, _ in runs):.1%}, "
                f"under the constant in {fmean(new < guess for _, new, guess in runs):.1%}, "
                f"gain proved in {fmean(each.finding == 'better' for each in found):.1%}, "
                f"improved in {fmean(each.improved for each in found):.1%}"
            )


if __name__ == "__main__":
    main()
