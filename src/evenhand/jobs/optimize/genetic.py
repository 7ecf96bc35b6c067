"""A genetic algorithm over instructions, in which a model does the crossover and the mutation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evenhand.core.calls import Request
from evenhand.core.errors import InputError
from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import (
    ONLY_INSTRUCTION,
    failure_sections,
    program_sections,
    proposal_request,
    proposal_text,
)
from evenhand.jobs.optimize.search import DISQUALIFIED, Search

CROSS = f"Write one instruction that combines the strengths of the two above. {ONLY_INSTRUCTION}"
MUTATE = f"Rewrite the instruction so that it avoids the faults that the feedback names. {ONLY_INSTRUCTION}"
THINNING = 3  # Each stage of a race keeps one candidate in this many, and gives it this many times the examples.


@dataclass(frozen=True, slots=True, kw_only=True)
class _RaceStage:
    """One stage of a race: how many candidates are still in it, and how many examples they have run by its end."""

    candidates: int
    examples: int


@dataclass(frozen=True, slots=True, kw_only=True)
class _Offspring:
    """A new candidate, with the parent whose failures a mutation of it should learn from."""

    candidate: Candidate
    parent: Candidate


@dataclass(frozen=True, slots=True, kw_only=True)
class _Crossover:
    """A child that still needs one step's instruction, and the request that asks the proposer for it."""

    child: _Offspring
    step: str
    request: Request


@dataclass
class GeneticOptimizer(Optimizer):
    """An optimiser that evolves a population of instructions, by having a model cross and mutate them.

    Args:
        population_size: The number of candidates in each generation.
        generations: The number of generations. The first is mutations of the starting prompt.
        mutation_rate: The chance, from 0 to 1, that a child is also rewritten from a parent's failures.
        elites: How many of the best candidates survive into the next generation.
        tournament_size: How many candidates are drawn to choose each parent. The best of them wins.
        batch_size: The number of examples that every child runs. The better children go on to more.
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    population_size: int = 8
    generations: int = 4
    mutation_rate: float = 0.2
    elites: int = 2
    tournament_size: int = 3
    batch_size: int = 6

    def __post_init__(self) -> None:
        self._check_options(population_size=2, generations=1, elites=1, tournament_size=1, batch_size=1)
        if not (isinstance(self.mutation_rate, int | float) and 0 <= self.mutation_rate <= 1):
            raise InputError(f"mutation_rate must be from 0 to 1, not {self.mutation_rate!r}.")

    def workload(self, examples: int, steps: int) -> Workload:
        children = self.population_size - 1
        trials_per_race = examples_run = 0
        for stage in self._race_stages(children, examples):
            trials_per_race += stage.candidates * (stage.examples - examples_run)
            examples_run = stage.examples
        proposals_per_bred_child = 2 if self.mutation_rate else 1
        proposals = children * (1 + (self.generations - 1) * proposals_per_bred_child)
        return Workload(trials=self.generations * trials_per_race, proposals=proposals)

    async def explore(self, search: Search) -> None:
        fitness = {search.start: 0.0}
        population = [search.start]  # It is kept in order, best first.
        for generation in range(self.generations):
            elites = population[: min(self.elites, self.population_size - 1)]
            wanted = self.population_size - len(elites)
            if generation == 0:
                children = await _mutate(search, [_Offspring(candidate=search.start, parent=search.start)] * wanted)
            else:
                children = await self._breed(search, population, wanted)
            new_children = [child for child in dict.fromkeys(children) if child not in fitness]
            fitness |= await self._race(search, new_children)
            ranked = sorted(elites + children, key=lambda candidate: -fitness[candidate])
            population = list(dict.fromkeys([search.best, *ranked]))

    async def _race(self, search: Search, candidates: list[Candidate]) -> dict[Candidate, float]:
        """Return each candidate's fitness, from a race on growing batches that the weak leave early."""
        shuffled = search.sample_examples(len(search.examples))
        fitness: dict[Candidate, float] = {}
        for stage in self._race_stages(len(candidates), len(shuffled)):
            candidates = candidates[: stage.candidates]
            batch = shuffled[: stage.examples]
            gains = dict(zip(candidates, await search.evaluate(candidates, batch), strict=True))
            for candidate, gain in gains.items():
                # A gain on few examples is partly luck, so it counts for less.
                fitness[candidate] = gain * len(batch) / (len(batch) + self.batch_size)
            qualified = [candidate for candidate in candidates if gains[candidate] > DISQUALIFIED]
            candidates = sorted(qualified, key=gains.__getitem__, reverse=True)
            past_first_stage = len(batch) > self.batch_size
            if past_first_stage and candidates and gains[candidates[0]] < search.gain_on(search.best, batch):
                break  # Even the leader of the race trails the best candidate so far.
        return fitness

    def _race_stages(self, candidates: int, examples: int) -> Iterator[_RaceStage]:
        batch_size = self.batch_size
        while batch_size < examples:
            yield _RaceStage(candidates=candidates, examples=batch_size)
            candidates = math.ceil(candidates / THINNING)
            batch_size *= THINNING
        yield _RaceStage(candidates=candidates, examples=examples)

    async def _breed(self, search: Search, population: list[Candidate], count: int) -> list[Candidate]:
        """Return `count` children, each crossed from two parents and perhaps then mutated."""
        crossovers = [self._plan_crossover(search, population) for _ in range(count)]
        texts = await search.propose([crossover.request for crossover in crossovers], proposal_text)
        children, to_mutate = [], []
        for crossover, text in zip(crossovers, texts, strict=True):
            child = crossover.child.candidate
            if text:
                child = child.with_instruction(crossover.step, text)
            if search.rng.random() < self.mutation_rate:
                to_mutate.append(_Offspring(candidate=child, parent=crossover.child.parent))
            else:
                children.append(child)
        return await _mutate(search, to_mutate) + children

    def _plan_crossover(self, search: Search, population: list[Candidate]) -> _Crossover:
        """Choose two parents. The proposer crosses one step in which they differ, and the rest come from either."""
        mother = self._tournament(search, population)
        others = [candidate for candidate in population if candidate != mother]
        father = self._tournament(search, others or population)
        differing = [step for step in search.steps if mother[step] != father[step]]
        step = search.rng.choice(differing or search.steps)
        child = Candidate(tuple(search.rng.choice(both) for both in zip(mother.prompts, father.prompts, strict=True)))
        instructions = [tagged("instruction", parent[step].instruction) for parent in (mother, father)]
        sections = program_sections(search, step) + failure_sections(search, mother) + instructions
        request = proposal_request(search, sections, CROSS)
        return _Crossover(child=_Offspring(candidate=child, parent=mother), step=step, request=request)

    def _tournament(self, search: Search, population: list[Candidate]) -> Candidate:
        """Return the best of a few candidates drawn at random from a population that is in order, best first."""
        ranks = search.rng.choices(range(len(population)), k=self.tournament_size)
        return population[min(ranks)]


async def _mutate(search: Search, children: list[_Offspring]) -> list[Candidate]:
    """Have the proposer rewrite one random step of each child. A child whose proposal fails stays as it is."""
    steps = [search.rng.choice(search.steps) for _ in children]
    requests = []
    for child, step in zip(children, steps, strict=True):
        instruction = tagged("instruction", child.candidate[step].instruction)
        sections = [*program_sections(search, step), *failure_sections(search, child.parent), instruction]
        requests.append(proposal_request(search, sections, MUTATE))
    texts = await search.propose(requests, proposal_text)
    return [
        child.candidate.with_instruction(step, text) if text else child.candidate
        for child, step, text in zip(children, steps, texts, strict=True)
    ]
