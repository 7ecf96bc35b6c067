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
from evenhand.jobs.optimize.demos import DemoSet, WorkedExample, demos_by_step, demos_from_references, draw_demos
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.prompts import Candidate, Demo, Prompt
from evenhand.jobs.optimize.proposals import (
    ONLY_INSTRUCTION,
    example_section,
    failure_sections,
    program_sections,
    proposal_request,
    proposal_text,
)
from evenhand.jobs.optimize.search import Search, TrialSpec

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
RERUNS_PER_DEMO = 5  # Failed examples that are run again for each demo that is wanted, when too few passed.
WORST_GAIN = -1.0  # Optuna is told this for a disqualified candidate.


@dataclass
class MIPROOptimizer(Optimizer):
    """An optimiser that runs MIPROv2, a Bayesian search over proposed instructions and sets of demos.

    It needs the `optimize` extra.

    Args:
        num_candidates: How many instructions and sets of demos each step chooses from, with the starting ones.
        num_trials: How many combinations are tried, each on a minibatch.
        max_bootstrapped_demos: The most demos in a set that come from runs that passed.
        max_labeled_demos: A set with fewer demos than this is topped up from the references.
        batch_size: The number of examples in a minibatch.
        full_evaluation_every: After each this many trials, the leader is scored on all the examples.
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    num_candidates: int = 10
    num_trials: int = 20
    max_bootstrapped_demos: int = 4
    max_labeled_demos: int = 4
    batch_size: int = 25
    full_evaluation_every: int = 5

    def __post_init__(self) -> None:
        self._check_options(num_candidates=2, num_trials=1, batch_size=1, full_evaluation_every=1)
        self._check_options(max_bootstrapped_demos=0, max_labeled_demos=0)

    def check(self) -> None:
        require_extra("optimize", "optuna")

    def workload(self, examples: int, steps: int) -> Workload:
        batch = min(self.batch_size, examples)
        full_evaluations = math.ceil(self.num_trials / self.full_evaluation_every)
        reruns = RERUNS_PER_DEMO * self.max_bootstrapped_demos
        return Workload(
            trials=self.num_trials * batch + full_evaluations * (examples - batch) + reruns,
            proposals=1 + steps * (self.num_candidates - 1),
            demos=max(self.max_bootstrapped_demos, self.max_labeled_demos),
        )

    async def explore(self, search: Search) -> None:
        demo_sets = await self._make_demo_sets(search)
        instructions = await self._propose_instructions(search, demo_sets)
        demos = {}
        for step in search.steps:
            demos[step] = list(dict.fromkeys(demo_set[step] for demo_set in demo_sets))
        with _quiet_study(self.num_trials, seed=search.rng.getrandbits(31)) as study:
            await self._search_combinations(search, study, instructions, demos)

    async def _make_demo_sets(self, search: Search) -> list[DemoSet]:
        """Return the starting demos, then a set of references alone, and then sets that begin with runs that passed."""
        rng = search.rng
        bootstrapped = await self._bootstrap_demos(search)
        references = demos_from_references(search, search.examples)
        demo_sets = [{step: search.start[step].demos for step in search.steps}]
        for number in range(1, self.num_candidates):
            references_alone = number == 1 and bool(references) and self.num_candidates > 2
            chosen: list[WorkedExample] = []
            if self.max_bootstrapped_demos and not references_alone:
                chosen = draw_demos(bootstrapped, rng.randint(1, self.max_bootstrapped_demos), rng)
            chosen = draw_demos(references, self.max_labeled_demos, rng, chosen)
            demo_sets.append(demos_by_step(search, rng.sample(chosen, len(chosen))))
        return demo_sets

    async def _bootstrap_demos(self, search: Search) -> list[WorkedExample]:
        """Return the starting prompts' runs that passed. If they are too few, some failed examples are run again."""
        trials = search.trials_of(search.start)
        if sum(trial.passed is True for trial in trials) < self.max_bootstrapped_demos:
            failed = [trial.example for trial in trials if not trial.passed]
            reruns = search.rng.sample(failed, min(len(failed), RERUNS_PER_DEMO * self.max_bootstrapped_demos))
            trials += await search.run_trials([TrialSpec(search.start, example, sample=1) for example in reruns])
        return [trial.demos() for trial in trials if trial.passed]

    async def _propose_instructions(self, search: Search, demo_sets: list[DemoSet]) -> dict[str, list[str]]:
        """Return each step's starting instruction, followed by one proposed from each new set of demos."""
        summary = await _summary_sections(search)
        instructions = {}
        for step in search.steps:
            starting = search.start[step].instruction
            requests = []
            for demo_set in demo_sets[1:]:
                sections = [
                    *program_sections(search, step),
                    *summary,
                    *(example_section(demo.input, demo.output) for demo in demo_set[step][:DEMOS_SHOWN]),
                    *failure_sections(search, search.start),
                    tagged("instruction", starting),
                ]
                tip = search.rng.choice(TIPS)
                requests.append(proposal_request(search, sections, f"{GROUNDED} {tip} {ONLY_INSTRUCTION}"))
            proposed = [text for text in await search.propose(requests, proposal_text) if text]
            instructions[step] = list(dict.fromkeys([starting, *proposed]))
        return instructions

    async def _search_combinations(
        self,
        search: Search,
        study: "Study",
        instructions: dict[str, list[str]],
        demos: dict[str, list[tuple[Demo, ...]]],
    ) -> None:
        """Let Optuna pick an instruction and demos for each step, and at intervals evaluate the leader in full."""
        from optuna.distributions import BaseDistribution, CategoricalDistribution
        from optuna.trial import create_trial

        space: dict[str, BaseDistribution] = {}
        for step in search.steps:
            space[f"{step} instruction"] = CategoricalDistribution(range(len(instructions[step])))
            space[f"{step} demos"] = CategoricalDistribution(range(len(demos[step])))

        def prompt_for(step: str, params: dict[str, int]) -> Prompt:
            return Prompt(
                instruction=instructions[step][params[f"{step} instruction"]],
                demos=demos[step][params[f"{step} demos"]],
            )

        def add_to_study(params: dict[str, int], gain: float) -> None:
            study.add_trial(create_trial(params=params, distributions=space, value=max(gain, WORST_GAIN)))

        add_to_study(dict.fromkeys(space, 0), gain=0.0)  # The first of every choice gives the starting prompts.
        params_of: dict[Candidate, dict[str, int]] = {}
        batch_gains: dict[Candidate, list[float]] = defaultdict(list)
        for number in range(1, self.num_trials + 1):
            trial = study.ask(space)
            params = trial.params
            candidate = Candidate(tuple((step, prompt_for(step, params)) for step in search.steps))
            [gain] = await search.evaluate([candidate], search.sample_examples(self.batch_size))
            gain = max(gain, WORST_GAIN)
            study.tell(trial, gain)
            params_of[candidate] = params
            batch_gains[candidate].append(gain)

            waiting = [tried for tried in batch_gains if tried not in search.full_gains]
            if waiting and (number % self.full_evaluation_every == 0 or number == self.num_trials):
                leader = max(waiting, key=lambda tried: fmean(batch_gains[tried]))
                [full_gain] = await search.evaluate([leader])
                add_to_study(params_of[leader], full_gain)


async def _summary_sections(search: Search) -> list[str]:
    """Return a section with the proposer's summary of a sample of the data, or none if it failed."""
    examples = search.sample_examples(EXAMPLES_SUMMARISED)
    sample = [example_section(example.case.input, example.case.expected) for example in examples]
    request = proposal_request(search, program_sections(search) + sample, SUMMARISE)
    [summary] = await search.propose([request], proposal_text)
    return [tagged("source", f"About the data: {summary}")] if summary else []


@contextmanager
def _quiet_study(trials: int, seed: int) -> Iterator["Study"]:
    """Yield a seeded Optuna study, which logs only warnings while the block runs."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        # Optuna's own warm-up of 10 random trials would be half of a search of 20.
        sampler = optuna.samplers.TPESampler(multivariate=True, n_startup_trials=max(2, trials // 4), seed=seed)
        yield optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
