"""The state of a search, which every optimiser works with: the examples, the trials so far and the best candidate."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, TypeVar

from evenhand.core.calls import Reply, Request
from evenhand.core.errors import JudgeError
from evenhand.core.outcomes import Answered, Unscored, reaches
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.gains import GainCheck
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.templates import Template
from evenhand.jobs.optimize.trace import StepInput
from evenhand.jobs.optimize.trials import Trial, crash_error, run_trial
from evenhand.judging.judges.base import Scorer
from evenhand.llm.gateway import Model, current_run, gather
from evenhand.llm.gateway.sending import call_limit

T = TypeVar("T")

DISQUALIFIED = -math.inf
"""The gain of a candidate that could not be scored often enough, or that made one of several metrics fall."""


class SearchStopped(Exception):
    """The search cannot go on, so the best candidate so far stands."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reserve:
    """What a search needs to know to leave enough money and calls for the held-out check."""

    trials: int
    """The number of trials in the held-out check."""
    calls_per_trial: float
    headroom: float
    """The money that must be free for one more call to be sent."""
    max_calls: int | None


@dataclass(frozen=True, slots=True)
class Milestone:
    """One point in the progress of a search.

    Attributes:
        calls: The calls made so far, with those that the cache answered.
        score: The best score on the training examples. It flatters, because the search chose by it.
    """

    calls: int
    score: float


@dataclass(frozen=True, slots=True)
class TrialSpec:
    """A trial that an optimiser asks for."""

    candidate: Candidate
    example: Example
    sample: int = 0
    """Sample 0 is run at temperature 0, and only it counts towards a score. Any other is drawn at random."""


class BaseSearch(ABC):
    """A search for prompts, whether a program's or a judge's. It runs each trial once, and keeps the best candidate.

    It is told only how many examples are held out, so it cannot see them. A candidate's gain is its mean change in
    score from the starting prompts.
    """

    nothing_scored = "The starting prompt went unscored on every example."

    def __init__(
        self, start: Candidate, proposer: Model | None, examples: list[Example], reserve: Reserve, seed: int
    ) -> None:
        self.steps = [step for step, _ in start.prompts]
        self.examples = examples
        self.rng = random.Random(seed)
        self.start = start
        self.best = start
        self.start_score = 0.0
        self.full_gains: dict[Candidate, float] = {}
        """The gain of each candidate that has been evaluated on all the examples."""
        self.history: list[Milestone] = []
        """The progress after each evaluation on all the examples."""
        self.failed_proposals: list[str] = []
        self.trials_run = 0
        self._proposer = proposer
        self._reserve = reserve
        self._trials: dict[Candidate, dict[tuple[Example, int], Trial]] = {}
        """Each candidate's trials, by example and sample."""
        self._estimated_scores: dict[Candidate, dict[Example, float]] = {}
        self._run = current_run()
        self._usage_at_start = copy(self._run.journal.usage)
        self._cost_per_trial = 0.0
        """The highest mean over any batch so far."""
        self._calls_in_trials = 0

    @abstractmethod
    async def run_trial(self, candidate: Candidate, example: Example, sample: int) -> Trial:
        """Run and score one trial. Optimisers call `run_trials`, which remembers them and minds the budget."""

    def is_ruled_out(self, candidate: Candidate) -> bool:
        """Return whether a candidate that has run all the examples must not win, whatever its score."""
        return False

    async def score_start(self) -> None:
        """Score the starting prompts on all the examples. This comes before anything else."""
        trials = await self.run_trials([TrialSpec(self.start, example) for example in self.examples])
        scored = [trial for trial in trials if trial.score is not None]
        if not scored:
            raise JudgeError(f"{self.nothing_scored} {trials[0].reason}")
        if all(trial.crash for trial in scored):  # That is a fault in the code, more likely than in the replies.
            raise crash_error(scored[0]) from scored[0].crash
        self.start_score = fmean(trial.score or 0 for trial in scored)
        await self.evaluate([self.start])

    def choose_best_after_stop(self) -> None:
        """Choose the best candidate by estimated gain, so that one that was only partly evaluated can win."""
        if self.full_gains:
            self.best = max([self.best, *self._trials], key=self.estimated_gain)

    async def evaluate(self, candidates: Sequence[Candidate], batch: Sequence[Example] | None = None) -> list[float]:
        """Run candidates on a batch or, by default, on all the examples, and return the gain of each.

        An evaluation on all the examples can change `best`.
        """
        if batch is None:
            batch = self.examples
        if len(batch) != len(self.examples):
            await self.run_trials([TrialSpec(candidate, example) for candidate in candidates for example in batch])
            return [self.gain_on(candidate, batch) for candidate in candidates]
        for candidate in candidates:  # One at a time, so that a stop loses no finished evaluation.
            await self.run_trials([TrialSpec(candidate, example) for example in batch])
            if candidate not in self.full_gains:
                self._record_full_gain(candidate, batch)
        return [self.full_gains[candidate] for candidate in candidates]

    def gain_on(self, candidate: Candidate, batch: Sequence[Example]) -> float:
        """Return a candidate's gain on a batch that it has run.

        Scores are compared example by example, so that going unscored on the hard ones earns nothing. A candidate that
        is unscored on more of them than `min_coverage` allows is `DISQUALIFIED`.
        """
        comparable = 0
        changes = []
        for example in batch:
            before = self._trials[self.start][example, 0].score
            after = self._trials[candidate][example, 0].score
            if before is not None:
                comparable += 1
                if after is not None:
                    changes.append(after - before)
        if not comparable:
            return 0.0
        unscored_allowed = math.ceil(round((1 - self._run.settings.min_coverage) * comparable, 9))
        if not changes or comparable - len(changes) > unscored_allowed:
            return DISQUALIFIED
        return round(sum(changes) / comparable, 9)

    def inherit_scores(self, child: Candidate, parent: Candidate) -> None:
        """Give a child its parent's estimated score on each example where it has no score of its own."""
        measured = {trial.example: trial.score for trial in self.trials_of(child) if trial.score is not None}
        self._estimated_scores[child] = self._estimated_scores[parent] | measured

    def estimated_scores(self, candidate: Candidate) -> dict[Example, float]:
        """Return a candidate's score on each example or, until it has one, its parent's or the starting prompts'."""
        if candidate not in self._estimated_scores:
            self._estimated_scores[candidate] = dict(self._estimated_scores.get(self.start, {}))
        return self._estimated_scores[candidate]

    def estimated_gain(self, candidate: Candidate) -> float:
        """Return a candidate's gain on all the examples, with estimated scores for those that it has not run."""
        if candidate in self.full_gains:
            return self.full_gains[candidate]
        return round(fmean(self.estimated_scores(candidate).values()) - self.start_score, 9)

    def untried_examples(self, candidate: Candidate) -> set[Example]:
        """Return the examples that a candidate has not run."""
        trials = self._trials.get(candidate, {})
        return {example for example in self.examples if (example, 0) not in trials}

    def untried(self) -> list[str]:
        """Return a cause for each candidate of which nothing is known, as too few of its trials were scored.

        There is none if `min_coverage` of the candidates were tried, since a long search always loses a few.
        """
        causes = []
        for candidate, trials in self._trials.items():
            firsts = [trial for (_, sample), trial in trials.items() if sample == 0]
            failures = [trial.reason for trial in firsts if trial.score is None]
            if not failures:
                continue
            if candidate == self.start:
                too_few = not reaches(1 - len(failures) / len(firsts), self._run.settings.min_coverage)
            else:
                too_few = self.gain_on(candidate, [trial.example for trial in firsts]) == DISQUALIFIED
            if too_few:
                causes.append(f"{len(failures):,} of {len(firsts):,} training cases went unscored. {failures[0]}")
        causes += self.failed_proposals
        tried = 1 - len(causes) / max(len(self._trials) + len(self.failed_proposals), 1)
        return [] if reaches(tried, self._run.settings.min_coverage) else causes

    def trials_left(self) -> float:
        """Return how many more trials `max_calls` allows. Cached replies count, so that a rerun takes the same path."""
        if self._reserve.max_calls is None:
            return math.inf
        return (self._reserve.max_calls - self._calls_made) / self._calls_per_trial - self._reserve.trials

    def trials_of(self, candidate: Candidate) -> list[Trial]:
        """Return a candidate's trials so far."""
        return list(self._trials.get(candidate, {}).values())

    def sample_examples(self, size: int) -> list[Example]:
        """Return up to `size` examples, in random order."""
        return self.rng.sample(self.examples, min(size, len(self.examples)))

    async def run_trials(self, specs: Sequence[TrialSpec]) -> list[Trial]:
        """Return the trial for each spec, running those that have not been run before."""
        new_specs = []
        for spec in dict.fromkeys(specs):
            if (spec.example, spec.sample) not in self._trials.setdefault(spec.candidate, {}):
                new_specs.append(spec)
        if new_specs:
            await self._run_new_trials(new_specs)
        return [self._trials[spec.candidate][spec.example, spec.sample] for spec in specs]

    async def propose(self, requests: Sequence[Request], read: Callable[[Reply], T]) -> list[T | None]:
        """Return the proposer's answer to each request, as `read` reads it, or None where it failed."""
        self._keep_enough_for_the_check(len(requests))
        proposer = self._proposer
        assert proposer is not None
        outcomes = await gather(requests, lambda request: proposer.ask(request, read))
        if failures := [outcome.reason for outcome in outcomes if isinstance(outcome, Unscored)]:
            self._stop_if_halted()
            self.failed_proposals += failures
        return [outcome.value if isinstance(outcome, Answered) else None for outcome in outcomes]

    @property
    def _calls_made(self) -> int:
        """The calls since the search began, with those that the cache answered."""
        now, start = self._run.journal.usage, self._usage_at_start
        return now.calls + now.cached - start.calls - start.cached

    @property
    def _calls_per_trial(self) -> float:
        """The forecast figure or the one seen so far, whichever is higher."""
        return max(self._reserve.calls_per_trial, self._calls_in_trials / max(1, self.trials_run))

    async def _run_new_trials(self, specs: list[TrialSpec]) -> None:
        self._keep_enough_for_the_check(len(specs))
        spent_before = self._run.journal.usage.spent
        calls_before = self._calls_made
        trials = await gather(specs, lambda spec: self.run_trial(spec.candidate, spec.example, spec.sample))
        self._cost_per_trial = max(self._cost_per_trial, (self._run.journal.usage.spent - spent_before) / len(specs))
        self.trials_run += len(specs)
        self._calls_in_trials += self._calls_made - calls_before
        for spec, trial in zip(specs, trials, strict=True):
            self._record_trial(spec, trial)
        if any(trial.score is None for trial in trials):
            self._stop_if_halted()

    def _record_trial(self, spec: TrialSpec, trial: Trial) -> None:
        self._trials[spec.candidate][spec.example, spec.sample] = trial
        scores = self.estimated_scores(spec.candidate)
        # Candidates are compared only on the examples where the starting prompts have a score.
        comparable = spec.candidate == self.start or spec.example in scores
        if comparable and spec.sample == 0 and trial.score is not None:
            scores[spec.example] = trial.score

    def _record_full_gain(self, candidate: Candidate, examples: Sequence[Example]) -> None:
        gain = DISQUALIFIED if self.is_ruled_out(candidate) else self.gain_on(candidate, examples)
        self.full_gains[candidate] = gain
        self.best = max(self.full_gains, key=self.full_gains.__getitem__)  # The earliest wins a tie.
        self.history.append(Milestone(calls=self._calls_made, score=self.start_score + self.full_gains[self.best]))

    def _keep_enough_for_the_check(self, trials: int) -> None:
        """Stop if this many more trials would leave too little money for the held-out check, and set its calls aside.

        A winner that nobody can afford to check would be of little use.
        """
        budget, reserve = self._run.settings.budget, self._reserve
        needed = (trials + reserve.trials) * self._cost_per_trial
        if budget is not None and needed and self._run.journal.usage.spent + needed + reserve.headroom > budget:
            raise SearchStopped("The budget is nearly spent. Raise it and run again: cached replies cost nothing.")
        limit = call_limit.get()
        if limit and reserve.max_calls:
            limit.most = reserve.max_calls - math.ceil(reserve.trials * self._calls_per_trial)

    def _stop_if_halted(self) -> None:
        """Stop if calls are failing because the run has halted or `max_calls` has been reached."""
        cause = self._run.halted(or_resting=bool(self.full_gains))
        if cause:
            raise SearchStopped(cause)
        limit = call_limit.get()
        if limit and limit.refused:
            raise SearchStopped(limit.refused)


class Search(BaseSearch):
    """A search for the prompts of a program, whose answers are scored by metrics.

    The job makes one and hands it to `Optimizer.explore`, so an optimiser never builds its own.
    """

    def __init__(
        self,
        *,
        program: Program[..., Any],
        scorers: Sequence[Scorer],
        proposer: Model,
        examples: list[Example],
        demo_pool: list[Example],
        gain_check: GainCheck,
        reserve: Reserve,
        seed: int,
    ) -> None:
        super().__init__(Candidate(tuple(program.prompts.items())), proposer, examples, reserve, seed)
        self.program = program
        self.scorers = scorers
        self.demo_pool = demo_pool
        self._gain_check = gain_check

    async def run_trial(self, candidate: Candidate, example: Example, sample: int) -> Trial:
        return await run_trial(self.program, self.scorers, candidate, example, sample)

    def is_ruled_out(self, candidate: Candidate) -> bool:
        """Return whether a candidate made one of several metrics worse."""
        before = [self._trials[self.start][example, 0] for example in self.examples]
        after = [self._trials[candidate][example, 0] for example in self.examples]
        return any(change.regressed for change in self._gain_check.changes_by_metric(before, after))

    @cached_property
    def templates(self) -> dict[str, Template | None]:
        """The template of each step's message, inferred from the calls that were made before it is first read."""
        return {name: step.template(self.inputs_of(name)) for name, step in self.program.steps.items()}

    def inputs_of(self, step: str) -> list[StepInput]:
        """Return what a step has been called with so far, once for each distinct message."""
        by_message = {}
        for trials in self._trials.values():
            for trial in trials.values():
                for event in trial.step_events:
                    if event.step == step:
                        by_message[event.input.message] = event.input
        return list(by_message.values())
