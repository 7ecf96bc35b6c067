"""SIMBA: stochastic introspective mini-batch ascent. It learns from the examples on which runs disagree most."""

import math
from dataclasses import dataclass
from itertools import cycle, islice

from evenhand.core.calls import Reply, Request, UnusableReply
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import DOMAIN, program_sections, proposal_request, proposal_text, trial_section
from evenhand.jobs.optimize.search import DISQUALIFIED, Search, TrialSpec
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


@dataclass(frozen=True, slots=True, kw_only=True)
class _ScoreSpread:
    """The best and the worst run of one example, and the gap between their scores."""

    best: Trial
    worst: Trial
    width: float


@dataclass(frozen=True, slots=True, kw_only=True)
class _ProposedRule:
    """A rule that the proposer wrote, and the step whose instruction gets it."""

    step: str
    text: str


@dataclass
class SIMBAOptimizer(Optimizer):
    """An optimiser that finds the examples on which runs differ most, and adds a demo or a rule from the better run.

    Args:
        num_candidates: How many candidates are made in each round.
        max_steps: The number of rounds.
        batch_size: The number of examples in each round's minibatch.
        num_samples: How many runs of each example are sampled in a round.
        max_demos: The most demos in a step's prompt. With 0, only rules are added.
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    num_candidates: int = 6
    max_steps: int = 6
    batch_size: int = 16
    num_samples: int = 4
    max_demos: int = 4

    def __post_init__(self) -> None:
        self._check_options(num_candidates=1, max_steps=1, batch_size=1, num_samples=2, max_demos=0)

    def workload(self, examples: int, steps: int) -> Workload:
        batch = min(self.batch_size, examples)
        trials_per_round = batch * (self.num_samples + self.num_candidates) + examples - batch
        return Workload(
            trials=self.max_steps * trials_per_round,
            proposals=self.max_steps * self.num_candidates,
            demos=self.max_demos,
        )

    async def explore(self, search: Search) -> None:
        pool = {search.start: 0.0}  # Each candidate's gain.
        for round_number in range(self.max_steps):
            batch = search.sample_examples(self.batch_size)
            first_sample = round_number * self.num_samples + 1
            specs = []
            for example in batch:
                for sample in range(first_sample, first_sample + self.num_samples):
                    specs.append(TrialSpec(self._draw_candidate(search, pool), example, sample))
            spreads = _spreads_widest_first(await search.run_trials(specs))
            candidates = await self._make_candidates(search, pool, spreads)
            gains = dict(zip(candidates, await search.evaluate(candidates, batch), strict=True))
            if not gains:
                continue
            pool |= {candidate: gain for candidate, gain in gains.items() if gain > DISQUALIFIED}
            winner = max(gains, key=gains.__getitem__)
            if gains[winner] >= search.gain_on(search.best, batch):
                [full_gain] = await search.evaluate([winner])
                pool[winner] = full_gain

    def _draw_candidate(self, search: Search, pool: dict[Candidate, float]) -> Candidate:
        """Draw one of the leading candidates or the starting one, by a softmax of their gains."""
        leaders = sorted(pool, key=lambda candidate: -pool[candidate])[: self.num_candidates]
        choices = list(dict.fromkeys([*leaders, search.start]))
        weights = [math.exp(pool[candidate] / SOFTMAX_TEMPERATURE) for candidate in choices]
        return search.rng.choices(choices, weights)[0]

    async def _make_candidates(
        self, search: Search, pool: dict[Candidate, float], spreads: list[_ScoreSpread]
    ) -> list[Candidate]:
        """Return new candidates, each made by adding a demo or a rule from one spread to a parent from the pool."""
        candidates, rule_parents, rule_requests = [], [], []
        for spread in islice(cycle(spreads), self.num_candidates):
            parent = self._draw_candidate(search, pool)
            if self.max_demos and spread.best.passed and search.rng.random() < 0.5:
                candidates.append(self._with_demo(search, parent, spread.best))
            else:
                rule_parents.append(parent)
                rule_requests.append(_rule_request(search, spread))
        rules = await search.propose(rule_requests, lambda reply: _read_rule(reply, search.steps))
        for parent, rule in zip(rule_parents, rules, strict=True):
            if rule is None:
                continue
            instruction = parent[rule.step].instruction
            if rule.text not in instruction:
                candidates.append(parent.with_instruction(rule.step, f"{instruction}\n\n{rule.text}"))
        return [candidate for candidate in dict.fromkeys(candidates) if candidate not in pool]

    def _with_demo(self, search: Search, parent: Candidate, trial: Trial) -> Candidate:
        """Return the parent with a trial added as a demo. In a step that is full, it replaces one at random."""
        demos = {}
        for step, new_demo in trial.demos().items():
            if step in search.steps:
                kept = [demo for demo in parent[step].demos if demo.source != new_demo.source]
                while len(kept) >= self.max_demos:
                    kept.pop(search.rng.randrange(len(kept)))
                demos[step] = [*kept, new_demo]
        return parent.with_demos(demos)


def _spreads_widest_first(trials: list[Trial]) -> list[_ScoreSpread]:
    """Return each example's spread. One whose runs were all perfect or unscored teaches nothing, and is left out."""
    spreads = []
    for example in dict.fromkeys(trial.example for trial in trials):
        scored = [trial for trial in trials if trial.example is example and trial.score is not None]
        if not scored:
            continue
        scored.sort(key=_score_of)
        worst, best = scored[0], scored[-1]
        if _score_of(worst) < 1:
            spreads.append(_ScoreSpread(best=best, worst=worst, width=_score_of(best) - _score_of(worst)))
    return sorted(spreads, key=lambda spread: (-spread.width, _score_of(spread.worst)))


def _score_of(trial: Trial) -> float:
    assert trial.score is not None
    return trial.score


def _rule_request(search: Search, spread: _ScoreSpread) -> Request:
    if spread.width:
        trials, task = [spread.best, spread.worst], CONTRAST
    else:
        trials, task = [spread.worst], DIAGNOSE
    sections = [*program_sections(search), *map(trial_section, trials)]
    if len(search.steps) == 1:
        return proposal_request(search, sections, f"{task} {RULE} {RULE_ALONE}")
    schema = object_schema(reason=TEXT, step={"type": "string", "enum": search.steps}, rule=TEXT)
    return proposal_request(search, sections, f"{task} {RULE} {RULE_AND_STEP}", schema)


def _read_rule(reply: Reply, steps: list[str]) -> _ProposedRule:
    if len(steps) == 1:
        return _ProposedRule(step=steps[0], text=proposal_text(reply))
    verdict = verdict_in(reply.text, "rule")
    if verdict.get("step") not in steps or not isinstance(verdict["rule"], str) or not verdict["rule"].strip():
        raise UnusableReply(f"The reply does not give a rule for one of the steps {', '.join(steps)}.")
    return _ProposedRule(step=verdict["step"], text=verdict["rule"].strip())
