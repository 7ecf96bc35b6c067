"""GEPA (Agrawal et al. 2025): reflective rewriting, of parents drawn from those that lead on some example."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import ONLY_INSTRUCTION, briefing, proposal_text, request, shown
from evenhand.jobs.optimize.search import UNFIT, BaseSearch, Optimizer, Search, Workload
from evenhand.jobs.optimize.steps import at_least
from evenhand.jobs.optimize.trials import Trial

REFLECT = f"Above are runs of the instruction, with feedback. Work out why each fell short. Then rewrite the \
instruction so that they would not, and keep all that it already gets right. {ONLY_INSTRUCTION}"
RUNS_AN_EXAMPLE = 8  # The size of a search that is given no `max_calls`.
FEWEST_RUNS = 150
NOISE = math.sqrt(2)  # Noise raises as many scores as it lowers.
LAP = 10  # Examples between two looks at a child's lead.
Inherited = Mapping[Candidate, Mapping[Example, float]]
Rewrite = Callable[[Candidate, str, list[Trial]], Awaitable[Candidate | None]]
"""A child, from a parent, a step and runs that fell short."""


@dataclass
class GEPAOptimizer(Optimizer):
    """Rewrites instructions from the judge's reasons, within `max_calls`.

    The paper runs each accepted child on every example. Here it has its parent's score until that run is needed.
    """

    max_calls: int | None = None
    """For everything: the program, the judge, the proposer, retries and the held-out check."""
    batch_size: int = 3

    def __post_init__(self) -> None:
        self._require(batch_size=1)
        if self.max_calls is not None:
            at_least(1, "max_calls", self.max_calls)

    @property
    def call_limit(self) -> int | None:
        return self.max_calls

    def workload(self, examples: int, steps: int) -> Workload:
        trials = self.max_calls or max(FEWEST_RUNS, RUNS_AN_EXAMPLE * examples * steps)
        return Workload(trials, trials // self.batch_size)

    async def explore(self, search: Search) -> None:
        await self.evolve(search, partial(self._rewritten, search))

    async def evolve(self, search: BaseSearch, rewrite: Rewrite) -> None:
        load = self.workload(len(search.examples), len(search.steps))
        pool, rewrites, studied = [search.start], Counter[Candidate](), Counter[Example]()
        inherited: dict[Candidate, dict[Example, float]] = {}

        def room() -> float:
            return min(search.room(), len(search.examples) + load.trials - search.runs)

        def spare() -> float:
            """Beyond the runs that it takes to confirm the leader."""
            return room() - len(search.unseen_by(finalist(search, pool, inherited)))

        for _ in range(load.proposals):
            leads = leaders([search.estimates(each) for each in pool])
            [parent] = search.rng.choices([pool[place] for place in leads], list(leads.values()))
            batch = await self._weak_spots(search, parent, studied, spare())
            if not search.unseen_by(parent) and await search.gains([parent]) == [UNFIT]:
                pool.remove(parent)
                continue
            # A child must be run on its batch, and in the end on all the rest.
            if not batch or room() < len(search.examples) + 1:
                break
            studied.update(trial.example for trial in batch)
            ran = [step for step in search.steps if any(step in trial.demos() for trial in batch)] or search.steps
            step = ran[rewrites[parent] % len(ran)]
            rewrites[parent] += 1
            if (child := await rewrite(parent, step, batch)) and child not in pool:
                rewrites[child] = rewrites[parent]
                # Where rewrites break as much as they mend, as a classifier's may, none is taken on trust.
                wary = drift(search, parent, inherited) < 0 and spare() >= len(search.examples)
                if await outruns(search, child, parent, batch, everywhere=wary):
                    search.inherit(child, parent)
                    unseen = search.unseen_by(child)
                    inherited[child] = {each: was for each, was in search.estimates(child).items() if each in unseen}
                    pool.append(child)

        while (leader := finalist(search, pool, inherited)) not in search.proven and spare() >= 0:
            await search.gains([leader])
        search.best = finalist(search, [each for each in pool if each in search.proven], {})

    async def _weak_spots(
        self, search: BaseSearch, parent: Candidate, studied: Counter[Example], spare: float
    ) -> list[Trial]:
        """A batch of its runs that fell short. Likely ones come first, unless they have resisted many rewrites."""
        weights = {each: (1.01 - score) / (1 + studied[each]) for each, score in search.estimates(parent).items()}
        waiting = sorted(weights, key=lambda each: search.rng.expovariate(weights[each]))
        weak: list[Trial] = []
        while waiting and (wanted := self.batch_size - len(weak)):
            tried, waiting = waiting[:wanted], waiting[wanted:]
            if (spare := spare - len(set(tried) & search.unseen_by(parent))) < 0:
                break
            trials = await search.trials([(parent, each, 0) for each in tried])
            weak += [trial for trial in trials if trial.score is not None and trial.score < 1]
        return weak

    async def _rewritten(self, search: Search, parent: Candidate, step: str, batch: list[Trial]) -> Candidate | None:
        sections = [*briefing(search, step), *map(shown, batch), tagged("instruction", parent[step].instruction)]
        [text] = await search.propose([request(search, sections, REFLECT)], proposal_text)
        return parent.with_instruction(step, text) if text else None


async def outruns(
    search: BaseSearch, child: Candidate, parent: Candidate, batch: list[Trial], everywhere: bool
) -> bool:
    """Whether the child gains on the batch or, `everywhere`, keeps that lead through the other examples."""
    first, before, lead = [trial.example for trial in batch], search.estimates(parent), 0.0
    rest = [each for each in search.batch(len(search.examples)) if each not in first] if everywhere else []
    for lap in (first, *(rest[start : start + LAP] for start in range(0, len(rest), LAP))):
        trials = await search.trials([(child, example, 0) for example in lap])
        lead += sum((trial.score or 0) - before.get(trial.example, 0) for trial in trials)
        if lead < 1e-9:
            return False
    return True


def drift(search: BaseSearch, parent: Candidate, inherited: Inherited) -> float:
    """What a child of this parent should gain on an example, from how much of theirs others have won and lost."""
    pairs, mean = since_run(search, inherited), fmean(search.estimates(parent).values())
    won = sum(max(0.0, now - was) for was, now in pairs) / (1 + sum(1 - was for was, _ in pairs))
    lost = sum(max(0.0, was - now) for was, now in pairs) / (1 + sum(was for was, _ in pairs))
    return won * (1 - mean) - lost * mean


def since_run(search: BaseSearch, inherited: Inherited) -> list[tuple[float, float]]:
    """Each inherited score that has since been run, with what it came to."""
    return [
        (scores[example], search.estimates(child)[example])
        for child, scores in inherited.items()
        for example in scores.keys() - search.unseen_by(child)
    ]


def finalist(search: BaseSearch, pool: Sequence[Candidate], inherited: Inherited) -> Candidate:
    """The earliest within about one standard error of the best.

    Where scores are noisy, a search that has found the answer goes on to rewrite bad luck, and the luckiest of those
    rewrites would win. The noise is told from where the best fell below a rival, so one that fell nowhere stands.
    """
    falls = [max(0.0, was - now) for was, now in since_run(search, inherited)]
    # An inherited score is marked down by what such scores have lost. Twice, as it may have come through several hands.
    doubt, count = 2 * math.fsum(falls) / max(1, len(falls)), len(search.estimates(search.start))
    totals = {each: count * search.promise(each) - doubt * len(search.unseen_by(each)) for each in pool}
    best = max(pool, key=totals.__getitem__)
    top = search.estimates(best)

    def noise(rival: Candidate) -> float:
        return math.hypot(*(max(0.0, score - top[example]) for example, score in search.estimates(rival).items()))

    return next(each for each in pool if totals[each] >= totals[best] - NOISE * noise(each))


def leaders(scores: Sequence[Mapping[Example, float]]) -> Counter[int]:
    """On how many examples each candidate is best. One that is nowhere best alone is dropped, the weakest first."""
    table = np.array([[each[example] for example in scores[0]] for each in scores])
    best = table == table.max(axis=0)
    rivals = best.sum(axis=0)
    for place in np.argsort(table.sum(axis=1), kind="stable"):
        if not (best[place] & (rivals == 1)).any():
            rivals -= best[place]
            best[place] = False
    return Counter(np.nonzero(best)[0].tolist())
