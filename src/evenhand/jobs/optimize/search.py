"""What every optimiser works with: training examples, trials that are paid for once, and the best so far."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from evenhand.core.calls import Reply, Request
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Answered, Unscored
from evenhand.jobs.optimize.examples import Example, Examples
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.steps import at_least
from evenhand.jobs.optimize.templates import Template
from evenhand.jobs.optimize.trace import Asked
from evenhand.jobs.optimize.trials import Trial, attempt, difference, fault_in
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.llm.gateway import Model, current_run, gather
from evenhand.llm.gateway.sending import call_limit

T = TypeVar("T")

UNFIT = -math.inf


class SearchStopped(Exception):
    """The search cannot go on. The best so far stands."""


class Workload(NamedTuple):
    """The most that a search can need, apart from scoring the starting prompt and the held-out examples."""

    trials: int
    proposals: int
    demos: int = 0


@dataclass(kw_only=True)
class Optimizer(ABC):
    """A way to search for better prompts. `workload` says how much it may need, and `explore` tries candidates."""

    proposer: JudgeLike | None = None
    """The model that writes candidates. By default, the one that runs the program."""
    seed: int = 0

    @property
    def demo_examples(self) -> Examples | None:
        return None

    @property
    def call_limit(self) -> int | None:
        return None

    def check(self) -> None:  # noqa: B027
        """Raise, before any call, if the search could not run."""

    @abstractmethod
    def workload(self, examples: int, steps: int) -> Workload: ...

    @abstractmethod
    async def explore(self, search: "Search") -> None:
        """Try candidates. The winner is `search.best`, which only a score on all the examples can change."""

    def _require(self, **lowest: int) -> None:
        for name, kinds in (("seed", int), ("proposer", Judge | str | None)):
            if not isinstance(getattr(self, name), kinds):
                raise InputError(f"`{name}` cannot be a {type(getattr(self, name)).__name__}.")
        for name, value in lowest.items():
            at_least(value, name, getattr(self, name))


class Reserve(NamedTuple):
    """What a search needs to know to leave enough for the held-out check."""

    trials: int
    calls_a_trial: float
    headroom: float
    """The money that must be free for one more call to be sent."""
    max_calls: int | None


class BaseSearch(ABC):
    """A search for prompts, whatever they are for. It is told only how many examples are held out, so it sees none."""

    nothing_scored = "The starting prompt could not be scored on any example."

    def __init__(
        self, start: Candidate, proposer: Model | None, examples: list[Example], reserve: Reserve, seed: int
    ) -> None:
        self.steps = [step for step, _ in start.prompts]
        self.examples = examples
        self.rng = random.Random(seed)
        self.start = self.best = start
        self.start_score = 0.0
        self.proven: dict[Candidate, float] = {}
        """The gain of each candidate that was tried on all the examples."""
        self.history: list[tuple[int, float]] = []
        """The calls so far and the best training score, after each trial on all the examples."""
        self.failed_proposals: list[str] = []
        self.runs = 0
        self._proposer, self._reserve = proposer, reserve
        self._trials: dict[Candidate, dict[tuple[Example, int], Trial]] = {}
        self._estimates: dict[Candidate, dict[Example, float]] = {}
        self._run = current_run()
        self._before = copy(self._run.journal.usage)
        self._trial_cost = 0.0
        self._trial_calls = 0

    @abstractmethod
    async def attempt(self, candidate: Candidate, example: Example, sample: int) -> Trial: ...

    async def begin(self) -> None:
        trials = await self.trials([(self.start, example, 0) for example in self.examples])
        if not (scored := [trial for trial in trials if trial.score is not None]):
            raise JudgeError(f"{self.nothing_scored} {trials[0].reason}")
        if all(trial.crash for trial in scored):  # That is a fault in the code, more likely than in the replies.
            raise fault_in(scored[0]) from scored[0].crash
        self.start_score = fmean(trial.score or 0 for trial in scored)
        await self.gains([self.start])

    def settle(self) -> None:
        """After a stop, a candidate that was part of the way through its trial may be the best so far."""
        if self.proven:
            self.best = max([self.best, *self._trials], key=self.promise)

    async def gains(self, candidates: Sequence[Candidate], batch: Sequence[Example] | None = None) -> list[float]:
        """Try candidates on a batch or, by default, on all the examples. Each gets its mean gain over the start."""
        batch = self.examples if batch is None else batch
        whole = len(batch) == len(self.examples)
        # One full trial at a time, so that a stop loses no finished one.
        for group in [[each] for each in candidates] if whole else [list(candidates)]:
            await self.trials([(candidate, example, 0) for candidate in group for example in batch])
            if whole and group[0] not in self.proven:
                self.proven[group[0]] = UNFIT if self._trades_off(group[0]) else self.gain(group[0], batch)
                self.best = max(self.proven, key=self.proven.__getitem__)  # The earliest keeps a tie.
                self.history.append((self._calls, self.start_score + self.proven[self.best]))
        return [self.proven[each] if whole else self.gain(each, batch) for each in candidates]

    def gain(self, candidate: Candidate, batch: Sequence[Example]) -> float:
        """Example by example, so that failing on the hard ones earns nothing. Failing on many is `UNFIT`."""
        pairs = [(self._trials[self.start][each, 0].score, self._trials[candidate][each, 0].score) for each in batch]
        known = [(before, after) for before, after in pairs if before is not None]
        changes = [after - before for before, after in known if after is not None]
        if len(known) - len(changes) > math.ceil(round((1 - self._run.settings.min_coverage) * len(known), 9)):
            return UNFIT
        return round(sum(changes) / len(known), 9) if changes else UNFIT if known else 0.0

    def inherit(self, child: Candidate, parent: Candidate) -> None:
        own = {trial.example: trial.score for trial in self.seen(child) if trial.score is not None}
        self._estimates[child] = self._estimates[parent] | own

    def estimates(self, candidate: Candidate) -> dict[Example, float]:
        """Its score on each example or, until it has one, its parent's or else the starting prompt's."""
        if candidate not in self._estimates:
            self._estimates[candidate] = dict(self._estimates.get(self.start, {}))
        return self._estimates[candidate]

    def promise(self, candidate: Candidate) -> float:
        """Its gain, as far as that is known."""
        if candidate in self.proven:
            return self.proven[candidate]
        return round(fmean(self.estimates(candidate).values()) - self.start_score, 9)

    def unseen_by(self, candidate: Candidate) -> set[Example]:
        trials = self._trials.get(candidate, {})
        return {example for example in self.examples if (example, 0) not in trials}

    def room(self) -> float:
        """How many more trials `max_calls` allows. Stored replies count, so that a rerun takes the same path."""
        if self._reserve.max_calls is None:
            return math.inf
        return (self._reserve.max_calls - self._calls) / self._calls_a_trial - self._reserve.trials

    def seen(self, candidate: Candidate) -> list[Trial]:
        """Its trials so far."""
        return list(self._trials.get(candidate, {}).values())

    def batch(self, size: int) -> list[Example]:
        return self.rng.sample(self.examples, min(size, len(self.examples)))

    async def trials(self, wanted: Sequence[tuple[Candidate, Example, int]]) -> list[Trial]:
        """Each is a candidate, an example and a sample number."""
        new = [each for each in dict.fromkeys(wanted) if each[1:] not in self._trials.setdefault(each[0], {})]
        if new:
            self._keep_enough_for_the_check(len(new))
            spent, calls = self._run.journal.usage.spent, self._calls
            done = await gather(new, lambda each: self.attempt(*each))
            self._trial_cost = max(self._trial_cost, (self._run.journal.usage.spent - spent) / len(new))
            self.runs, self._trial_calls = self.runs + len(new), self._trial_calls + self._calls - calls
            for (candidate, example, sample), trial in zip(new, done, strict=True):
                self._trials[candidate][example, sample] = trial
                known = self.estimates(candidate)
                if not sample and trial.score is not None and (candidate == self.start or example in known):
                    known[example] = trial.score
            if any(trial.score is None for trial in done):
                self._stop_if_halted()
        return [self._trials[candidate][example, sample] for candidate, example, sample in wanted]

    async def propose(self, requests: Sequence[Request], read: Callable[[Reply], T]) -> list[T | None]:
        """The proposer's answer to each request, or None where it failed."""
        self._keep_enough_for_the_check(len(requests))
        proposer = self._proposer
        assert proposer is not None
        outcomes = await gather(requests, lambda request: proposer.ask(request, read))
        if failures := [outcome.reason for outcome in outcomes if isinstance(outcome, Unscored)]:
            self._stop_if_halted()
            self.failed_proposals += failures
        return [outcome.value if isinstance(outcome, Answered) else None for outcome in outcomes]

    @property
    def _calls(self) -> int:
        usage, before = self._run.journal.usage, self._before
        return usage.calls + usage.cached - before.calls - before.cached

    @property
    def _calls_a_trial(self) -> float:
        return max(self._reserve.calls_a_trial, self._trial_calls / max(1, self.runs))

    def _trades_off(self, candidate: Candidate) -> bool:
        """Whether one of several metrics fell beyond chance."""
        before, after = ([self._trials[each][one, 0] for one in self.examples] for each in (self.start, candidate))
        metrics = max(len(trial.scores) for trial in before)
        changes = (difference(before, after, metric) for metric in range(metrics))
        return metrics > 1 and any(change and change.high < 0 for change in changes)

    def _keep_enough_for_the_check(self, trials: int) -> None:
        """A winner that nobody can afford to check would be of little use."""
        budget, reserve = self._run.settings.budget, self._reserve
        needed = (trials + reserve.trials) * self._trial_cost
        if budget is not None and needed and self._run.journal.usage.spent + needed + reserve.headroom > budget:
            raise SearchStopped("The budget is nearly spent. Raise it and run again: stored replies cost nothing.")
        if (limit := call_limit.get()) and reserve.max_calls:
            limit.most = reserve.max_calls - math.ceil(reserve.trials * self._calls_a_trial)

    def _stop_if_halted(self) -> None:
        limit = call_limit.get()
        if cause := self._run.halted(or_resting=bool(self.proven)) or (limit and limit.refused):
            raise SearchStopped(cause)


class Search(BaseSearch):
    """For the prompts of a program, whose answers are scored by metrics."""

    def __init__(
        self,
        program: Program[..., Any],
        scorers: Sequence[Scorer],
        proposer: Model,
        examples: list[Example],
        demo_pool: list[Example],
        reserve: Reserve,
        seed: int,
    ) -> None:
        super().__init__(Candidate(tuple(program.prompts.items())), proposer, examples, reserve, seed)
        self.program = program
        self.scorers = scorers
        self.demo_pool = demo_pool

    async def attempt(self, candidate: Candidate, example: Example, sample: int) -> Trial:
        return await attempt(self.program, self.scorers, candidate, example, sample)

    @cached_property
    def templates(self) -> dict[str, Template | None]:
        return {name: step.template(self.asked(name)) for name, step in self.program.steps.items()}

    def asked(self, step: str) -> list[Asked]:
        """Every call of a step so far."""
        trials = (trial for each in self._trials.values() for trial in each.values())
        return list(
            {turn.asked.message: turn.asked for each in trials for turn in each.turns if turn.step == step}.values()
        )
