"""A genetic algorithm over instructions, in which a model does the crossover and the mutation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evenhand.core.calls import Request
from evenhand.core.errors import InputError
from evenhand.core.prompts import tagged
from evenhand.tuning.prompts import Candidate
from evenhand.tuning.proposals import ONLY_INSTRUCTION, outline, request, shown, written
from evenhand.tuning.search import UNFIT, Optimizer, Search, Workload

CROSS = f"Write one instruction that combines the strengths of the two above. {ONLY_INSTRUCTION}"
MUTATE = f"Rewrite the instruction so that it avoids the faults that the feedback names. {ONLY_INSTRUCTION}"
FAILURES_SHOWN = 3
THINNING = 3  # Each stage of a race keeps one runner in this many, and gives it this many times the examples.


@dataclass
class GeneticOptimizer(Optimizer):
    population_size: int = 8
    generations: int = 5
    mutation_rate: float = 0.2
    elites: int = 2
    tournament_size: int = 3
    batch_size: int = 6

    def __post_init__(self) -> None:
        self._require(population_size=2, generations=1, elites=1, tournament_size=1, batch_size=1)
        if not (isinstance(self.mutation_rate, int | float) and 0 <= self.mutation_rate <= 1):
            raise InputError(f"mutation_rate must be from 0 to 1, not {self.mutation_rate!r}.")

    def workload(self, examples: int, steps: int) -> Workload:
        children = self.population_size - 1
        trials = done = 0
        for runners, size in self._stages(children, examples):
            trials, done = trials + runners * (size - done), size
        proposals = children * (1 + (self.generations - 1) * (2 if self.mutation_rate else 1))
        return Workload(self.generations * trials, proposals)

    async def explore(self, search: Search) -> None:
        founders = await self._mutated(search, [(search.start, search.start)] * (self.population_size - 1))
        population = await self._ranked(search, [search.start], founders)
        for _ in range(self.generations - 1):
            elites = population[: min(self.elites, self.population_size - 1)]
            children = await self._bred(search, population, self.population_size - len(elites))
            population = await self._ranked(search, elites, children)

    async def _ranked(self, search: Search, elites: list[Candidate], children: list[Candidate]) -> list[Candidate]:
        """The generation, fittest first. Children race on growing batches, and those dropped later rank higher."""
        order = search.batch(len(search.examples))
        runners = [child for child in dict.fromkeys(children) if child not in elites]
        dropped: list[Candidate] = []
        gains: dict[Candidate, float] = {}
        for places, size in self._stages(len(runners), len(order)):
            runners, dropped = runners[:places], runners[places:] + dropped
            gains = dict(zip(runners, await search.gains(runners, order[:size]), strict=True))
            runners = sorted((each for each in runners if gains[each] > UNFIT), key=lambda each: -gains[each])
            if len(runners) == 1 and gains[runners[0]] < search.gain(search.best, order[:size]):
                break
        finishers = [each for each in elites + runners if each in search.proven]
        finishers.sort(key=lambda each: -search.proven[each])
        return list(dict.fromkeys(finishers + elites + runners + dropped))

    def _stages(self, runners: int, examples: int) -> Iterator[tuple[int, int]]:
        size = self.batch_size
        while size < examples:
            yield runners, size
            runners, size = math.ceil(runners / THINNING), size * THINNING
        yield runners, examples

    async def _bred(self, search: Search, population: list[Candidate], count: int) -> list[Candidate]:
        rng = search.rng
        plans: list[tuple[Candidate, Candidate, str]] = []
        requests = []
        for _ in range(count):
            mother = self._tournament(search, population)
            father = self._tournament(search, [each for each in population if each != mother] or population)
            # The model crosses one step in which the parents differ. Each other step comes whole from either.
            step = rng.choice([each for each in search.steps if mother[each] != father[each]] or search.steps)
            child = Candidate(tuple(rng.choice(both) for both in zip(mother.prompts, father.prompts, strict=True)))
            plans.append((mother, child, step))
            parents = [tagged("instruction", parent[step].instruction) for parent in (mother, father)]
            requests.append(request(search, outline(search, step) + parents, CROSS))
        children, mutants = [], []
        for (mother, child, step), text in zip(plans, await search.propose(requests, written), strict=True):
            crossed = child.with_instruction(step, text) if text else child
            if rng.random() < self.mutation_rate:
                mutants.append((crossed, mother))
            else:
                children.append(crossed)
        return await self._mutated(search, mutants) + children

    def _tournament(self, search: Search, population: list[Candidate]) -> Candidate:
        return population[min(search.rng.choices(range(len(population)), k=self.tournament_size))]

    async def _mutated(self, search: Search, children: list[tuple[Candidate, Candidate]]) -> list[Candidate]:
        """Each child comes with the parent whose failures it should learn from."""
        steps = [search.rng.choice(search.steps) for _ in children]
        requests = [_mutation(search, *each, step) for each, step in zip(children, steps, strict=True)]
        texts = await search.propose(requests, written)
        return [
            child.with_instruction(step, text) if text else child
            for (child, _), step, text in zip(children, steps, texts, strict=True)
        ]


def _mutation(search: Search, child: Candidate, parent: Candidate, step: str) -> Request:
    scored = [trial for trial in search.seen(parent) if trial.score is not None]
    failures = [trial for trial in scored if not trial.passed] or sorted(scored, key=lambda trial: trial.score or 0)[:1]
    chosen = search.rng.sample(failures, min(FAILURES_SHOWN, len(failures)))
    sections = [*outline(search, step), *map(shown, chosen), tagged("instruction", child[step].instruction)]
    return request(search, sections, MUTATE)
