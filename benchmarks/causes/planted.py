"""Plant three causes and a decoy, and count how often `why` gets their shares, drops the decoy and finds growth.

python -m benchmarks.causes.planted [--runs N]

The model is a fake, which reads words in the output and slips in 3% of its answers. It names the decoy whenever it
sees it, and so hides a true cause in 30% of the failures until the decoy is dropped. The error rates of the two tests
are then simulated without the job, in many more runs.
"""

import argparse
import json
import random
import re
import warnings
from collections import Counter
from tempfile import TemporaryDirectory

import numpy as np

import evenhand
from evenhand.evidence.rates import Trait, excess_p_value, rise_p_value
from evenhand.testing import ScriptedModel

RATES = {"refuses": 0.09, "wrong unit": 0.055, "cut off": 0.037}
"""Among all cases. Together they fail 182 in 1,000."""
DECOY = "greeting"
DECOY_RATE = 0.3
WORDS = {DECOY: "Hello!", "refuses": "I cannot say.", "wrong unit": "It is 3 miles.", "cut off": "It is about"}
SLIPS = 0.03


def planted_rows(seed, rates=RATES, size=1000):
    """Return answers to the same questions for every seed, each with the cause that was planted in it."""
    rng = random.Random(seed)
    rows = []
    for number in range(size):
        [cause] = rng.choices([*rates, None], [*rates.values(), 1 - sum(rates.values())])
        greeting = f"{WORDS[DECOY]} " if rng.random() < DECOY_RATE else ""
        output = greeting + WORDS.get(cause, "It is 5 km.")
        rows.append({"id": number, "input": f"How far is stop {number}?", "output": output, "planted": [cause]})
    return rows


def is_right(output):
    return "5 km" in output


def fake_reply(system, user, slips=0.0):
    """Return the proposal, or the first of the offered labels whose words are in the output."""
    if "<example>" in user:
        return {"causes": [{"name": name, "description": f"It has {words!r}"} for name, words in WORDS.items()]}
    offered = json.loads(f"[{re.search('<one of (.*)>', system)[1]}]")
    rng = random.Random(system + user)
    if rng.random() < slips:
        return {"reason": "A slip.", "label": rng.choice(offered)}
    seen = (name for name, words in WORDS.items() if name in offered and words in user)
    return {"reason": "Its words show it.", "label": next(seen, "other")}


def whole_job(seed):
    """Return what one run got right and wrong."""
    model = ScriptedModel(lambda messages: json.dumps(fake_reply(messages[0].content, messages[1].content, SLIPS)))
    rows = planted_rows(3 * seed)
    scores = evenhand.score_file(rows, is_right)
    same = evenhand.score_file(planted_rows(3 * seed + 1), is_right)
    better = evenhand.score_file(planted_rows(3 * seed + 2, RATES | {"wrong unit": 0.015}), is_right)
    found = evenhand.find_causes(scores, model)
    planted = Counter(row["planted"][0] for row in rows if not is_right(row["output"]))
    shares = {cause.name: cause.share for cause in found.causes}
    error = max(abs(shares.get(name, 0) - count / planted.total()) for name, count in planted.items())
    return error, {
        "every share within 5 points": error <= 0.05,
        "decoy dropped": DECOY in [each.name for each in found.dropped],
        "every true cause confirmed": {cause.name for cause in found.causes if cause.confirmed} >= set(RATES),
        "growth claimed where there is none": bool(evenhand.find_causes(scores, model, against=same).grew),
        "growth from 1.5% to 5.5% found": "wrong unit" in evenhand.find_causes(scores, model, against=better).grew,
    }


def false_claims(test, runs, *, units, rate, rows=1, shared=0, seed=0):
    """Return how often a test at 2.5% finds a difference between two groups of so many `units` that have none.

    Each unit has a chance of its own, which holds for all its `rows`, and in both groups if it is one of the `shared`.
    """
    rng = np.random.default_rng(seed)
    first, second = units
    keys = [np.repeat(np.arange(first), rows), np.repeat(np.arange(second) + first - shared, rows)]
    claims = 0
    for _ in range(runs):
        chances = rng.beta(rate, 1 - rate, first + second)
        traits = [Trait(present=(rng.random(len(own)) < chances[own]).astype(float), units=own) for own in keys]
        claims += test(*traits) <= 0.025
    return claims / runs


WORLDS = {
    "the same 200 cases": {"units": (200, 200), "shared": 200, "rate": 0.05},
    "the same 40 cases, 5 trials": {"units": (40, 40), "shared": 40, "rows": 5, "rate": 0.1},
    "200 fresh cases": {"units": (200, 200), "rate": 0.05},
    "40 fresh cases, 5 trials": {"units": (40, 40), "rows": 5, "rate": 0.1},
    "half of 200 shared": {"units": (200, 200), "shared": 100, "rate": 0.05},
    "50, then 1,000": {"units": (50, 1000), "shared": 50, "rate": 0.03},
    "1,000, then 50": {"units": (1000, 50), "rate": 0.03},
    "182 and 182, a common trait": {"units": (182, 182), "rate": 0.3},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of the whole job; the tests alone get 20 times as many")
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", evenhand.EvenhandWarning)
    tally, errors = Counter(), []
    for seed in range(1000, 1000 + runs):
        with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_dir=folder):
            error, outcomes = whole_job(seed)
        errors.append(error)
        tally.update({name: int(happened) for name, happened in outcomes.items()})
    for name, count in tally.items():
        print(f"{name}: {count} of {runs}")
    print(f"A run's largest error in a share: mean {np.mean(errors):.3f}, most {max(errors):.3f}")
    for name, world in WORLDS.items():
        excess, rise = (false_claims(test, 20 * runs, **world) for test in (excess_p_value, rise_p_value))
        print(f"{name}: falsely confirmed {excess:.1%}, falsely grew {rise:.1%}, of 2.5% allowed")


if __name__ == "__main__":
    main()
