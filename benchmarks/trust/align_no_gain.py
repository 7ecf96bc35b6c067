"""Simulated verdicts on which a calibration looks like a gain and is none: how often does `align` say "Improved"?

python -m benchmarks.trust.align_no_gain [--runs N] [--first SEED]

In the first worlds people pass at least half of the outputs at every score, so no pass mark beats passing them all. In
the last, a judge picks the right side in one order and often a tie in the other, so no tie margin moves a pair to a
better side. The target is at most 6%.
"""

import argparse
import random
import warnings
from functools import partial
from statistics import fmean
from tempfile import TemporaryDirectory

import evenhand


def mostly_passed(pass_rate, seed, labels):
    """`pass_rate` gives the chance that people pass an output, from the judge's score."""
    rng = random.Random(f"mostly passed {seed}")
    verdicts = [{"id": number, "judge": "harsh", "score": rng.randrange(11) / 10} for number in range(labels)]
    rows = [{"id": each["id"], "label": rng.random() < pass_rate(each["score"])} for each in verdicts]
    return rows, verdicts


def same_sides(seed, labels):
    rng = random.Random(f"same sides {seed}")
    rows, verdicts = [], []
    for number in range(labels):
        label, other = rng.sample("ab", 2)
        side = label if rng.random() < 0.85 else other
        rows.append({"id": number, "label": label})
        for order, winner in (("ab", side), ("ba", rng.choice((side, "tie")))):
            verdicts.append({"id": number, "judge": "wary", "order": order, "winner": winner})
    return rows, verdicts


WORLDS = {
    "60% pass, rising to all": partial(mostly_passed, lambda score: 0.6 + 0.4 * score),
    "60% pass under 0.2, then 97%": partial(mostly_passed, lambda score: 0.6 if score < 0.2 else 0.97),
    "50% pass under 0.2, then 97%": partial(mostly_passed, lambda score: 0.5 if score < 0.2 else 0.97),
    "no pair changes side": same_sides,
}


def improved(world, seed, labels):
    rows, verdicts = WORLDS[world](seed, labels)
    try:
        return evenhand.align_judge(rows, verdicts=verdicts, seed=seed).improved
    except evenhand.InputError:  # Too few labels are unlike the commonest.
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first", type=int, default=1000, help="the first seed; those under 1000 were for development")
    options = parser.parse_args()
    warnings.simplefilter("ignore", evenhand.EvenhandWarning)
    seeds = range(options.first, options.first + options.runs)
    print(f"{'Improved, with labels':<32}{100:>8}{300:>8}")
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder):
        for world in WORLDS:
            shares = [fmean(improved(world, seed, labels) for seed in seeds) for labels in (100, 300)]
            print(f"{world:<32}{shares[0]:>8.1%}{shares[1]:>8.1%}", flush=True)


if __name__ == "__main__":
    main()
