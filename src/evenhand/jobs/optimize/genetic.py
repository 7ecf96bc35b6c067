"""A genetic algorithm over instructions, in which a model does the crossover and the mutation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evenhand.core.calls import Request
from evenhand.core.errors import InputError
from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import ONLY_INSTRUCTION, briefing, proposal_text, request, shortfalls
from evenhand.jobs.optimize.search import UNFIT, Optimizer, Search, Workload

CROSS = f"Write one instruction that combines the strengths of the two above. {ONLY_INSTRUCTION}"
MUTATE = f"Rewrite the instruction so that it avoids the faults that the feedback names. {ONLY_INSTRUCTION}"
THINNING = 3  # Each stage of a race keeps one runner in this many, and gives it this many times the examples.


@dataclass
class GeneticOptimizer(Optimizer):
    """Evolves a population of instructions by crossing and mutating them."""

    population_size: int = 8
    generations: int = 4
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
        fitness = {search.start: 0.0}
        population = [search.start]
        for generation in range(self.generations):
            elites = population[: min(self.elites, self.population_size - 1)]
            wanted = self.population_size - len(elites)
            if generation:
                children = await self._bred(search, population, wanted)
            else:
                children = await self._mutated(search, [(search.start, search.start)] * wanted)
            fitness |= await self._raced(search, [child for child in dict.fromkeys(children) if child not in fitness])
            ranked = sorted(elites + children, key=lambda each: -fitness[each])
            population = list(dict.fromkeys([search.best, *ranked]))

    async def _raced(self, search: Search, runners: list[Candidate]) -> dict[Candidate, float]:
        """The fitness of each, from a race on growing batches that the weak leave early."""
        order = search.batch(len(search.examples))
        fitness: dict[Candidate, float] = {}
        for places, size in self._stages(len(runners), len(order)):
            runners = runners[:places]
            gains = dict(zip(runners, await search.gains(runners, order[:size]), strict=True))
            # A gain on few examples is partly luck, so it counts for less.
            fitness |= {each: gain * size / (size + self.batch_size) for each, gain in gains.items()}
            runners = sorted((each for each in runners if gains[each] > UNFIT), key=lambda each: -gains[each])
            if size > self.batch_size and runners and gains[runners[0]] < search.gain(search.best, order[:size]):
                break  # Even the leader trails the champion.
        return fitness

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
            requests.append(request(search, briefing(search, step) + shortfalls(search, mother) + parents, CROSS))
        children, mutants = [], []
        for (mother, child, step), text in zip(plans, await search.propose(requests, proposal_text), strict=True):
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
        texts = await search.propose(requests, proposal_text)
        return [
            child.with_instruction(step, text) if text else child
            for (child, _), step, text in zip(children, steps, texts, strict=True)
        ]


def _mutation(search: Search, child: Candidate, parent: Candidate, step: str) -> Request:
    sections = [*briefing(search, step), *shortfalls(search, parent), tagged("instruction", child[step].instruction)]
    return request(search, sections, MUTATE)
