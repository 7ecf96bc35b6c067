"""Making few-shot demos from references, and choosing a varied set of them."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.prompts import Demo
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.search import Search

WorkedExample = Mapping[str, Demo]
"""One example as a demo for each step, by the step's name."""

DemoSet = dict[str, tuple[Demo, ...]]
"""All the demos of each step, by the step's name."""


def demos_from_references(search: Search, examples: Iterable[Example]) -> list[WorkedExample]:
    """Return a demo for each example that has a usable reference.

    A reference is an answer to the whole program, so it can be a demo only in a program of one step.
    """
    step = search.program.only_step
    if step is None:
        return []
    pool: list[WorkedExample] = []
    for example in examples:
        if example.step_input and example.case.expected is not None:
            with suppress(Misfit):
                reply = step.returns.reply_for(example.case.expected)
                pool.append({step.name: Demo(input=example.step_input.message, output=reply, source=example.key)})
    return pool


def draw_demos(
    pool: Sequence[WorkedExample], count: int, rng: random.Random, chosen: Sequence[WorkedExample] = ()
) -> list[WorkedExample]:
    """Return `chosen`, topped up to `count` at random from the pool, with no example twice.

    No answer comes twice until all have come once, because models copy a majority.
    """
    times_answered = Counter(map(_answers, chosen))
    used_sources = {demo.source for worked in chosen for demo in worked.values()}
    by_repeat: dict[int, list[WorkedExample]] = {}  # Under n are the examples whose answer then comes for the nth time.
    for worked in rng.sample(pool, len(pool)):
        sources = {demo.source for demo in worked.values()}
        if used_sources.isdisjoint(sources):
            used_sources |= sources
            answers = _answers(worked)
            times_answered[answers] += 1
            by_repeat.setdefault(times_answered[answers], []).append(worked)
    varied_first = [worked for repeat in sorted(by_repeat) for worked in by_repeat[repeat]]
    missing = max(0, count - len(chosen))
    return [*chosen, *varied_first[:missing]]


def demos_by_step(search: Search, chosen: Sequence[WorkedExample]) -> DemoSet:
    """Return the demos that the chosen examples give each step."""
    return {step: tuple(worked[step] for worked in chosen if step in worked) for step in search.steps}


def _answers(worked: WorkedExample) -> tuple[str, ...]:
    return tuple(demo.output.strip() for demo in worked.values())
