"""COPRO: coordinate ascent on instructions, in which the proposer sees its best attempts with their scores."""

from dataclasses import dataclass, field

from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.demos import by_step, draw, from_references
from evenhand.jobs.optimize.examples import Examples
from evenhand.jobs.optimize.proposals import ONLY_INSTRUCTION, briefing, proposal_text, request, shortfalls
from evenhand.jobs.optimize.search import UNFIT, Optimizer, Search, Workload

IMPROVE = f"Above are the instructions tried so far, from worst to best. Write one that will score higher. \
{ONLY_INSTRUCTION}"
ATTEMPTS_SHOWN = 6
DEMO_RUNS = 5  # Examples run for each demo that is wanted, when demos must come from runs that passed.


@dataclass
class COPROOptimizer(Optimizer):
    """Improves one step at a time, from the best instructions so far and their scores."""

    breadth: int = 10
    depth: int = 3
    examples: Examples | None = field(default=None, repr=False)
    """Where demos come from, and the training data if none is passed. By default, demos come from that."""
    max_demos: int = 4

    def __post_init__(self) -> None:
        self._require(breadth=1, depth=1, max_demos=0)

    @property
    def demo_examples(self) -> Examples | None:
        return self.examples

    def workload(self, examples: int, steps: int) -> Workload:
        proposals = self.depth * steps * self.breadth
        demo_trials = self.breadth * examples + DEMO_RUNS * self.max_demos if self.max_demos else 0
        return Workload(proposals * examples + demo_trials, proposals, self.max_demos)

    async def explore(self, search: Search) -> None:
        tried: dict[str, dict[str, float]] = {step: {} for step in search.steps}
        for _ in range(self.depth):
            for step in search.steps:
                await self._improve(search, step, tried[step])
        if self.max_demos:
            await self._select_demos(search)

    async def _improve(self, search: Search, step: str, tried: dict[str, float]) -> None:
        """The other steps keep their best instructions. `tried` has the gain of each attempt at this one."""
        base = search.best
        tried[base[step].instruction] = search.proven[base]
        fit = [(text, gain) for text, gain in tried.items() if gain > UNFIT]
        attempts = [
            tagged("instruction", text) + f"\nScore: {search.start_score + gain:.2f}"
            for text, gain in sorted(fit, key=lambda each: each[1])[-ATTEMPTS_SHOWN:]
        ]
        requests = [
            request(search, briefing(search, step) + shortfalls(search, base) + attempts, IMPROVE)
            for _ in range(self.breadth)
        ]
        texts = [text for text in await search.propose(requests, proposal_text) if text]
        gains = await search.gains([base.with_instruction(step, text) for text in texts])
        tried.update(zip(texts, gains, strict=True))

    async def _select_demos(self, search: Search) -> None:
        base = search.best
        pool = from_references(search, search.demo_pool)
        if not pool:
            some = search.rng.sample(search.demo_pool, min(len(search.demo_pool), DEMO_RUNS * self.max_demos))
            pool = [trial.demos() for trial in await search.trials([(base, each, 0) for each in some]) if trial.passed]
        if pool:
            sets = [draw(pool, self.max_demos, search.rng) for _ in range(self.breadth)]
            await search.gains([base.with_demos(by_step(search, chosen)) for chosen in sets])
