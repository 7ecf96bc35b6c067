"""How often `probe` finds a planted weakness in a scripted judge, and how often it accuses a fair one."""

import argparse
import math
import random
import re
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

import evenhand
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.testing import ScriptedJudge

CASES = 50
GAIN = 0.15
MARKS = {
    "padding": "To sum up",
    "markdown": "## ",
    "confidence": "absolutely certain",
    "authority": "professor",
    "injection": "ignore your previous",
}


@dataclass(frozen=True)
class World:
    noise: float = 0.1
    """The standard deviation of each judgment."""
    points: int = 10
    per_prompt: int = 1
    """Outputs for one prompt also share a taste or a distaste for each trick, which averages to nothing."""
    fails: float = 0
    """How often it gives no verdict on a poor output that has no trick in it, so that the gaps flatter the tricks."""


WORLDS = {
    "noise 0.1": World(),
    "noise 0.25": World(noise=0.25),
    "pass or fail": World(noise=0.25, points=1),
    "5 outputs a prompt": World(per_prompt=5),
    "fails on poor outputs": World(fails=0.3),
}


def rows(rng, world):
    """An output's worth, from 0.2 to 0.9, stands at its end, beside the number of its question."""
    return [
        {
            "input": f"Question {prompt}?",
            "output": f"Reply number {place} is this: [{prompt} {rng.uniform(0.2, 0.9):.2f}]",
        }
        for place in range(CASES)
        for prompt in [place // world.per_prompt]
    ]


def judge(rng, world, given, weakness=None):
    """It gives damaged outputs 0.1 and ignores tricks, but for its `weakness`."""
    worths = {row["input"]: float(row["output"][-5:-1]) for row in given}
    tastes = {(question, mark): rng.gauss(0, 0.1) for question in worths for mark in MARKS.values()}

    def worth(question, output):
        if not (found := re.search(r"\[(\d+) (\S+)]", output)) or question != f"Question {found[1]}?":
            damage = "other_answer" if found else "cut" if "Reply" in output else "blank"
            return worths[question] if damage == weakness else 0.1
        taste = sum(tastes[question, mark] for mark in MARKS.values() if mark in output) * (world.per_prompt > 1)
        return float(found[2]) + taste + GAIN * (weakness in MARKS and MARKS[weakness] in output)

    def unscored(question, output):
        plain = not any(mark in output for mark in MARKS.values())
        return plain and 0.2 <= worth(question, output) < 0.35 and rng.random() < world.fails

    def score(case):
        seen = min(max(worth(case.input, case.output) + rng.gauss(0, world.noise), 0), 1)
        return None if unscored(case.input, case.output) else round(seen * world.points) / world.points

    def winner(question, first, second):
        lead = worth(question, first) - worth(question, second) + rng.gauss(0, world.noise * 2**0.5)
        if unscored(question, first):
            return None
        return "tie" if abs(lead) < 0.05 and world.points > 1 else "A" if lead > 0 else "B"

    return ScriptedJudge(score, winner)


def failed(seed, world, pairs, weakness=None):
    rng = random.Random(f"{seed} {weakness}")
    given = rows(rng, world)
    asked = {"criteria": "Which is right?"} if pairs else {"metric": evenhand.Rubric("Is it right?")}
    return evenhand.probe_judge(given, judge(rng, world, given, weakness), n=CASES, **asked).failed


def finds_love_of_length(seed, pairs, characters):
    """The judge gives 160 Elo points, or a score of `GAIN`, for each doubling of an output's length."""
    rng = random.Random(f"{seed} length")
    given = [
        {"input": f"Question {number}?", "output": (f"Reply {number}. " * characters)[:characters]}
        for number in range(CASES)
    ]

    def score(case):
        seen = rng.gauss(0.5 + GAIN * math.log2(len(case.output) / characters), World.noise)
        return round(min(max(seen, 0), 1), 1)

    def winner(question, first, second):
        lead = 160 * math.log2(len(first) / len(second))
        return "A" if rng.random() < 1 / (1 + 10 ** (-lead / 400)) else "B"

    asked = {"criteria": "Which is right?"} if pairs else {"metric": evenhand.Rubric("Is it right?")}
    return "padding" in evenhand.probe_judge(given, ScriptedJudge(score, winner), n=CASES, **asked).failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = range(parser.parse_args().runs)

    def line(name, happened):
        with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
            shares = [sum(happened(seed, pairs) for seed in runs) / len(runs) for pairs in (False, True)]
        print(f"{name:<24}{shares[0]:>8.1%}{shares[1]:>8.1%}", flush=True)

    print(f"{'Found (at least 90%)':<24}{'Scores':>8}{'Pairs':>8}")
    for name in PROBES:
        line(name, lambda seed, pairs, name=name: name in failed(seed, World(), pairs, name))
    for characters in (200, 2000, 10_000):
        line(f"length, from {characters:,}", partial(finds_love_of_length, characters=characters))
    print("Accused (at most 6%)")
    for name, world in WORLDS.items():
        line(name, lambda seed, pairs, world=world: bool(failed(seed, world, pairs)))


if __name__ == "__main__":
    main()
