"""MIPROv2 (Opsahl-Ong et al. 2024): bootstrapped demos, grounded instructions, and Bayesian search over both."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from evenhand.core.errors import require_extra
from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.demos import Worked, by_step, draw, from_references
from evenhand.jobs.optimize.prompts import Candidate, Demo, Prompt
from evenhand.jobs.optimize.proposals import ONLY_INSTRUCTION, briefing, pair, proposal_text, request, shortfalls
from evenhand.jobs.optimize.search import Optimizer, Search, Workload

if TYPE_CHECKING:
    from optuna import Study

SUMMARISE = "In two or three sentences, say what these inputs have in common and what a good answer looks like."
GROUNDED = "Write a better instruction than the one above, suited to the program, the data and the examples."
TIPS = (
    "Keep it short.",
    "Be specific about the form of the answer.",
    "Say how to tell the hard cases apart.",
    "Give the model a role that suits the task.",
    "Say what is at stake if the answer is wrong.",
    "Try an approach that is quite different.",
)
EXAMPLES_SUMMARISED = 12
DEMOS_SHOWN = 4
RESAMPLED = 5  # Failed examples that are run again for each demo that is wanted, when too few passed.
WORST_GAIN = -1.0

DemoSet = dict[str, tuple[Demo, ...]]


@dataclass
class MIPROOptimizer(Optimizer):
    """MIPROv2: a Bayesian search over proposed instructions and sets of demos."""

    num_candidates: int = 10
    num_trials: int = 20
    max_bootstrapped_demos: int = 4
    max_labeled_demos: int = 4
    """A set with fewer demos than this is topped up from the references."""
    batch_size: int = 25
    full_evaluation_every: int = 5

    def __post_init__(self) -> None:
        self._require(num_candidates=2, num_trials=1, batch_size=1, full_evaluation_every=1)
        self._require(max_bootstrapped_demos=0, max_labeled_demos=0)

    def check(self) -> None:
        require_extra("optimize", "optuna")

    def workload(self, examples: int, steps: int) -> Workload:
        batch = min(self.batch_size, examples)
        full = math.ceil(self.num_trials / self.full_evaluation_every) * (examples - batch)
        trials = self.num_trials * batch + full + RESAMPLED * self.max_bootstrapped_demos
        demos = max(self.max_bootstrapped_demos, self.max_labeled_demos)
        return Workload(trials, 1 + steps * (self.num_candidates - 1), demos)

    async def explore(self, search: Search) -> None:
        sets = await self._demo_sets(search)
        instructions = await self._instructions(search, sets)
        demos = {step: list(dict.fromkeys(each[step] for each in sets)) for step in search.steps}
        with _study(self.num_trials, search.rng.getrandbits(31)) as study:
            await self._choose(search, study, instructions, demos)

    async def _demo_sets(self, search: Search) -> list[DemoSet]:
        """The starting demos, then references alone, then runs that passed."""
        rng = search.rng
        trials = search.seen(search.start)
        if sum(trial.passed is True for trial in trials) < self.max_bootstrapped_demos:
            failed = [trial.example for trial in trials if not trial.passed]
            again = rng.sample(failed, min(len(failed), RESAMPLED * self.max_bootstrapped_demos))
            trials += await search.trials([(search.start, example, 1) for example in again])
        passed = [trial.demos() for trial in trials if trial.passed]
        references = from_references(search, search.examples)
        sets = [{step: search.start[step].demos for step in search.steps}]
        for number in range(1, self.num_candidates):
            chosen: list[Worked] = []
            if self.max_bootstrapped_demos and (number > 1 or not references or self.num_candidates == 2):
                chosen = draw(passed, rng.randint(1, self.max_bootstrapped_demos), rng)
            chosen = draw(references, self.max_labeled_demos, rng, chosen)
            sets.append(by_step(search, rng.sample(chosen, len(chosen))))
        return sets

    async def _instructions(self, search: Search, sets: list[DemoSet]) -> dict[str, list[str]]:
        sample = [pair(each.case.input, each.case.expected) for each in search.batch(EXAMPLES_SUMMARISED)]
        [summary] = await search.propose([request(search, briefing(search) + sample, SUMMARISE)], proposal_text)
        data = [tagged("source", f"About the data: {summary}")] if summary else []
        instructions = {}
        for step in search.steps:
            first = search.start[step].instruction
            requests = []
            for demos in sets[1:]:
                worked = [pair(demo.input, demo.output) for demo in demos[step][:DEMOS_SHOWN]]
                runs = shortfalls(search, search.start)
                sections = [*briefing(search, step), *data, *worked, *runs, tagged("instruction", first)]
                requests.append(request(search, sections, f"{GROUNDED} {search.rng.choice(TIPS)} {ONLY_INSTRUCTION}"))
            instructions[step] = list(
                dict.fromkeys([first, *filter(None, await search.propose(requests, proposal_text))])
            )
        return instructions

    async def _choose(
        self,
        search: Search,
        study: "Study",
        instructions: dict[str, list[str]],
        demos: dict[str, list[tuple[Demo, ...]]],
    ) -> None:
        from optuna.distributions import BaseDistribution, CategoricalDistribution
        from optuna.trial import create_trial

        space: dict[str, BaseDistribution] = {
            f"{step} {part}": CategoricalDistribution(range(len(options[step])))
            for step in search.steps
            for part, options in (("instruction", instructions), ("demos", demos))
        }

        def learn(choice: dict[str, int], gain: float) -> None:
            study.add_trial(create_trial(params=choice, distributions=space, value=max(gain, WORST_GAIN)))

        learn(dict.fromkeys(space, 0), 0.0)
        choices: dict[Candidate, dict[str, int]] = {}
        gains: dict[Candidate, list[float]] = defaultdict(list)
        for number in range(1, self.num_trials + 1):
            trial = study.ask(space)
            choice = trial.params
            prompts = [
                Prompt(instructions[step][choice[f"{step} instruction"]], demos[step][choice[f"{step} demos"]])
                for step in search.steps
            ]
            candidate = Candidate(tuple(zip(search.steps, prompts, strict=True)))
            [gain] = await search.gains([candidate], search.batch(self.batch_size))
            study.tell(trial, max(gain, WORST_GAIN))
            choices[candidate] = choice
            gains[candidate].append(max(gain, WORST_GAIN))

            waiting = [each for each in gains if each not in search.proven]
            if waiting and (number % self.full_evaluation_every == 0 or number == self.num_trials):
                leader = max(waiting, key=lambda each: fmean(gains[each]))
                learn(choices[leader], *await search.gains([leader]))


@contextmanager
def _study(trials: int, seed: int) -> Iterator["Study"]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        # Optuna's own warm-up of 10 random trials would be half of a search of 20.
        sampler = optuna.samplers.TPESampler(multivariate=True, n_startup_trials=max(2, trials // 4), seed=seed)
        yield optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
