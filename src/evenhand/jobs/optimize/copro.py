"""COPRO: coordinate ascent on instructions, in which the proposer sees its best attempts with their scores."""

from dataclasses import dataclass, field

from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.demos import demos_by_step, demos_from_references, draw_demos
from evenhand.jobs.optimize.examples import Examples
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.proposals import (
    ONLY_INSTRUCTION,
    failure_sections,
    program_sections,
    proposal_request,
    proposal_text,
)
from evenhand.jobs.optimize.search import DISQUALIFIED, Search, TrialSpec

IMPROVE = f"Above are the instructions tried so far, from worst to best. Write one that will score higher. \
{ONLY_INSTRUCTION}"
ATTEMPTS_SHOWN = 6
RUNS_PER_DEMO = 5  # Examples run for each demo that is wanted, when demos must come from runs that passed.


@dataclass
class COPROOptimizer(Optimizer):
    """An optimiser that improves one step at a time, from the best instructions so far, and then chooses demos.

    It scores every candidate on all the training examples, so it suits a small set.

    Args:
        breadth: How many instructions are proposed for a step in each round, and how many sets of demos are tried.
        depth: The number of rounds.
        examples: Where demos come from, and the training data if none is passed. By default, demos come from that.
        max_demos: The most demos in a step's prompt. With 0, only the instructions change.
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    breadth: int = 10
    depth: int = 3
    examples: Examples | None = field(default=None, repr=False)
    max_demos: int = 4

    def __post_init__(self) -> None:
        self._check_options(breadth=1, depth=1, max_demos=0)

    @property
    def demo_examples(self) -> Examples | None:
        return self.examples

    def workload(self, examples: int, steps: int) -> Workload:
        proposals = self.depth * steps * self.breadth
        trials = proposals * examples
        if self.max_demos:
            trials += self.breadth * examples + RUNS_PER_DEMO * self.max_demos
        return Workload(trials=trials, proposals=proposals, demos=self.max_demos)

    async def explore(self, search: Search) -> None:
        tried: dict[str, dict[str, float]] = {step: {} for step in search.steps}
        for _ in range(self.depth):
            for step in search.steps:
                await self._improve_step(search, step, tried[step])
        if self.max_demos:
            await self._select_demos(search)

    async def _improve_step(self, search: Search, step: str, tried: dict[str, float]) -> None:
        """Propose and evaluate instructions for one step, while the others keep their best.

        `tried` holds the gain of each instruction that this step has had, and gets the new ones.
        """
        base = search.best
        tried[base[step].instruction] = search.full_gains[base]
        worst_first = sorted((text for text in tried if tried[text] > DISQUALIFIED), key=tried.__getitem__)
        attempts = [
            tagged("instruction", text) + f"\nScore: {search.start_score + tried[text]:.2f}"
            for text in worst_first[-ATTEMPTS_SHOWN:]
        ]
        requests = []
        for _ in range(self.breadth):
            sections = program_sections(search, step) + failure_sections(search, base) + attempts
            requests.append(proposal_request(search, sections, IMPROVE))
        texts = [text for text in await search.propose(requests, proposal_text) if text]
        gains = await search.evaluate([base.with_instruction(step, text) for text in texts])
        tried.update(zip(texts, gains, strict=True))

    async def _select_demos(self, search: Search) -> None:
        """Evaluate random sets of demos, made from references or else from runs that passed."""
        base = search.best
        pool = demos_from_references(search, search.demo_pool)
        if not pool:
            examples = search.rng.sample(search.demo_pool, min(len(search.demo_pool), RUNS_PER_DEMO * self.max_demos))
            trials = await search.run_trials([TrialSpec(base, example) for example in examples])
            pool = [trial.demos() for trial in trials if trial.passed]
        if pool:
            draws = [draw_demos(pool, self.max_demos, search.rng) for _ in range(self.breadth)]
            await search.evaluate([base.with_demos(demos_by_step(search, chosen)) for chosen in draws])
