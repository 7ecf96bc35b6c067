"""Function metrics. The baseline holds versions that were made from this very text."""

import re
from dataclasses import dataclass
from functools import partial

from evenhand import Rubric


def short(output):
    return len(output.split()) <= 6, "Counted the words."


async def ends_well(output):
    return output.endswith(".")


def mentioning(words, pattern, rubric):
    seen = []

    def mentions(output):
        seen.append(output)
        return bool(rubric and pattern.search(output)) and any(word in output for word in words)

    return mentions


def at_most(limit, output, unit="characters"):
    return len(output) <= limit, f"Counted the {unit}."


class Avoids:
    def __init__(self, words):
        self.words, self.calls = words, 0

    def __call__(self, output):
        self.calls += 1
        return not self.found(output)

    def found(self, output):
        return any(word in output for word in self.words)


@dataclass
class Length:
    limits: dict

    def within(self, output):
        return self.limits["low"] <= len(output) <= self.limits["high"]


def starting(letter):
    return lambda output, letter=letter: output.startswith(letter)


METRICS = {
    "plain": short,
    "async": ends_well,
    "closure": mentioning({"nine", "ten"}, re.compile("open", re.I), Rubric("Is it polite?")),
    "partial": partial(at_most, 40, unit="letters"),
    "lambda": lambda output: "nine" in output,
    "lambda with a default": starting("W"),
    "callable object": Avoids(("never", "no")),
    "method": Length({"low": 3, "high": 40}).within,
}
