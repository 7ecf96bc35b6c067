"""Few-shot demos, from references or from runs that passed."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.prompts import Demo
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.search import Search

Worked = Mapping[str, Demo]
"""One example, as a demo for each step."""


def from_references(search: Search, examples: Iterable[Example]) -> list[Worked]:
    """A reference is an answer to the whole program, so it can be a demo only in a program of one step."""
    step, pool = search.program.only_step, list[Worked]()
    for example in examples:
        if step and example.asked and example.case.expected is not None:
            with suppress(Misfit):
                reply = step.returns.written(example.case.expected)
                pool.append({step.name: Demo(example.asked.message, reply, example.key)})
    return pool


def draw(pool: Sequence[Worked], count: int, rng: random.Random, chosen: Sequence[Worked] = ()) -> list[Worked]:
    """Top `chosen` up to `count` at random. No answer comes twice until all have come once: models copy a majority."""
    answers = Counter(map(_answers, chosen))
    sources = {demo.source for worked in chosen for demo in worked.values()}
    turns = []
    for worked in rng.sample(pool, len(pool)):
        if sources.isdisjoint(own := {demo.source for demo in worked.values()}):
            sources |= own
            answers[_answers(worked)] += 1
            turns.append((answers[_answers(worked)], worked))
    turns.sort(key=lambda turn: turn[0])
    return [*chosen, *(worked for _, worked in turns[: max(0, count - len(chosen))])]


def by_step(search: Search, chosen: Sequence[Worked]) -> dict[str, tuple[Demo, ...]]:
    return {step: tuple(worked[step] for worked in chosen if step in worked) for step in search.steps}


def _answers(worked: Worked) -> tuple[str, ...]:
    return tuple(demo.output.strip() for demo in worked.values())
