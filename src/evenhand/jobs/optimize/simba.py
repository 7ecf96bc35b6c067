"""SIMBA: stochastic introspective mini-batch ascent. It learns from the examples on which runs disagree most."""

import math
from dataclasses import dataclass

from evenhand.core.calls import Reply, Request, UnusableReply
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import DOMAIN, briefing, proposal_text, request, shown
from evenhand.jobs.optimize.search import UNFIT, Optimizer, Search, Workload
from evenhand.jobs.optimize.trials import Trial
from evenhand.judging.metrics.replies import TEXT, object_schema, verdict_in

CONTRAST = "Above are a better run and then a worse run of the same input. Find what made the difference."
DIAGNOSE = "Above is a run that fell short. Find what went wrong."
RULE = f"Write one short, general rule that would prevent the fault on inputs like this one. {DOMAIN}"
RULE_ALONE = "Reply with the rule alone."
RULE_AND_STEP = (
    'Name the step at fault, which gets the rule. Reply with JSON: {"reason": ..., "step": ..., "rule": ...}'
)
SOFTMAX_TEMPERATURE = 0.2


@dataclass(frozen=True, slots=True)
class Spread:
    """The best and the worst run of one example."""

    best: Trial
    worst: Trial
    width: float


@dataclass
class SIMBAOptimizer(Optimizer):
    """Finds the examples on which runs differ most, and adds a demo or a rule from the better run."""

    num_candidates: int = 6
    max_steps: int = 6
    batch_size: int = 16
    num_samples: int = 4
    max_demos: int = 4

    def __post_init__(self) -> None:
        self._require(num_candidates=1, max_steps=1, batch_size=1, num_samples=2, max_demos=0)

    def workload(self, examples: int, steps: int) -> Workload:
        batch = min(self.batch_size, examples)
        trials = batch * (self.num_samples + self.num_candidates) + examples - batch
        return Workload(self.max_steps * trials, self.max_steps * self.num_candidates, self.max_demos)

    async def explore(self, search: Search) -> None:
        pool = {search.start: 0.0}
        for number in range(self.max_steps):
            batch = search.batch(self.batch_size)
            samples = range(number * self.num_samples + 1, (number + 1) * self.num_samples + 1)
            runs = await search.trials([(self._drawn(search, pool), each, n) for each in batch for n in samples])
            candidates = await self._candidates(search, pool, widest_first(runs))
            gains = dict(zip(candidates, await search.gains(candidates, batch), strict=True))
            pool |= {candidate: gain for candidate, gain in gains.items() if gain > UNFIT}
            if gains and gains[winner := max(gains, key=gains.__getitem__)] >= search.gain(search.best, batch):
                [pool[winner]] = await search.gains([winner])

    def _drawn(self, search: Search, pool: dict[Candidate, float]) -> Candidate:
        """By softmax, among the leaders and the starting program."""
        leaders = sorted(pool, key=lambda each: -pool[each])[: self.num_candidates]
        choices = list(dict.fromkeys([*leaders, search.start]))
        return search.rng.choices(choices, [math.exp(pool[each] / SOFTMAX_TEMPERATURE) for each in choices])[0]

    async def _candidates(self, search: Search, pool: dict[Candidate, float], spreads: list[Spread]) -> list[Candidate]:
        candidates, parents, requests = [], [], []
        for spread in (spreads * self.num_candidates)[: self.num_candidates]:
            parent = self._drawn(search, pool)
            if self.max_demos and spread.best.passed and search.rng.random() < 0.5:
                candidates.append(self._with_demo(search, parent, spread.best))
            else:
                parents.append(parent)
                requests.append(_rule_request(search, spread))
        answers = await search.propose(requests, lambda reply: _rule_in(reply, search.steps))
        for parent, answer in zip(parents, answers, strict=True):
            if answer and answer[1] not in parent[answer[0]].instruction:
                step, rule = answer
                candidates.append(parent.with_instruction(step, f"{parent[step].instruction}\n\n{rule}"))
        return [candidate for candidate in dict.fromkeys(candidates) if candidate not in pool]

    def _with_demo(self, search: Search, parent: Candidate, trial: Trial) -> Candidate:
        """In a step that is full, it takes the place of a demo at random."""
        demos = {}
        for step, demo in trial.demos().items():
            if step in search.steps:
                kept = [each for each in parent[step].demos if each.source != demo.source]
                while len(kept) >= self.max_demos:
                    kept.pop(search.rng.randrange(len(kept)))
                demos[step] = [*kept, demo]
        return parent.with_demos(demos)


def widest_first(runs: list[Trial]) -> list[Spread]:
    """Examples on which every run was perfect, or none was scored, teach nothing."""
    spreads = []
    for example in dict.fromkeys(run.example for run in runs):
        scores = [(run.score, run) for run in runs if run.example is example and run.score is not None]
        scores.sort(key=lambda each: each[0])
        if scores and scores[0][0] < 1:
            spreads.append(Spread(scores[-1][1], scores[0][1], scores[-1][0] - scores[0][0]))
    return sorted(spreads, key=lambda spread: (-spread.width, spread.worst.score))


def _rule_request(search: Search, spread: Spread) -> Request:
    runs, task = ([spread.best, spread.worst], CONTRAST) if spread.width else ([spread.worst], DIAGNOSE)
    sections = [*briefing(search), *map(shown, runs)]
    if len(search.steps) == 1:
        return request(search, sections, f"{task} {RULE} {RULE_ALONE}")
    schema = object_schema(reason=TEXT, step={"type": "string", "enum": search.steps}, rule=TEXT)
    return request(search, sections, f"{task} {RULE} {RULE_AND_STEP}", schema)


def _rule_in(reply: Reply, steps: list[str]) -> tuple[str, str]:
    if len(steps) == 1:
        return steps[0], proposal_text(reply)
    verdict = verdict_in(reply.text, "rule")
    if verdict.get("step") not in steps or not isinstance(verdict["rule"], str) or not verdict["rule"].strip():
        raise UnusableReply(f"The reply does not give a rule for one of the steps {', '.join(steps)}.")
    return verdict["step"], verdict["rule"].strip()
