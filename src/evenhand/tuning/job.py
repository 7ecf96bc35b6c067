"""An optimisation from end to end: check, split, estimate, search, and then one look at the held-out examples."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from statistics import fmean
from typing import Generic

from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.text import counted
from evenhand.datasets import Reading
from evenhand.gateway import Model, current_run, gather
from evenhand.judges.base import Scorer
from evenhand.judges.names import resolve_model
from evenhand.stats.paired import Difference, paired_difference
from evenhand.tuning.examples import Example, Examples, apart_from, distinct, held_out, prepared
from evenhand.tuning.prompts import Candidate
from evenhand.tuning.result import Change, Milestone, Optimization, Tuned
from evenhand.tuning.search import Optimizer, Search, Stopped
from evenhand.tuning.trials import Trial, attempt


@dataclass(frozen=True)
class Tuning(Generic[Tuned]):
    program: Tuned
    optimizer: Optimizer
    scorer: Scorer
    model: Model
    proposer: Model
    training: list[Example]
    demo_pool: list[Example]
    unseen: list[Example]

    def check(self) -> None:
        self.optimizer.check()
        self.model.check()
        self.proposer.check()

    async def run(self, headroom: float) -> Optimization[Tuned]:
        """`headroom` is the money that must be free for one more call to be sent."""
        run, program, scorer = current_run(), self.program, self.scorer
        usage = copy(run.usage)
        search = Search(
            program,
            scorer,
            self.proposer,
            self.training,
            self.demo_pool,
            len(self.unseen),
            headroom,
            self.optimizer.seed,
        )
        stopped: str | None = "This is a dry run."
        before: list[Trial] = []
        after: list[Trial] = []
        if not run.dry_run:
            with self._on_trial():
                stopped = await self._search(search)
                before = await self._check(search.start)
                after = before if search.best == search.start else await self._check(search.best)

        pairs = list(zip(before, after, strict=True))
        both = [(old, new) for old, new in pairs if old.score is not None and new.score is not None]
        gain = held_out_gain(before, after)
        result = Optimization(
            program=program.with_prompts(dict(search.best.prompts)),
            name=program.name,
            optimizer=type(self.optimizer).__name__,
            model=self.model.providers["write"].name,
            metric=scorer.metric.name,
            judge=scorer.judge_name,
            threshold=scorer.threshold,
            steps=tuple(Change(step, search.start[step], search.best[step]) for step in search.steps),
            history=tuple(Milestone(*each) for each in search.history),
            trained_on=len(self.training),
            held_out=len(self.unseen),
            coverage=len(both) / len(pairs) if pairs else 0.0,
            min_coverage=run.settings.min_coverage,
            baseline_score=None if gain is None else gain.before,
            score=None if gain is None else gain.after,
            baseline_pass_rate=_mean([old.passed for old, _ in both]),
            pass_rate=_mean([new.passed for _, new in both]),
            gain_interval=None if gain is None else (0.0, 0.0) if after is before else (gain.low, gain.high),
            error=next((trial.reason for trial in before + after if trial.score is None), None),
            stopped=stopped,
            calls=run.usage.calls - usage.calls,
            cached=run.usage.cached - usage.cached,
            cost=None if run.usage.unpriced > usage.unpriced else run.usage.spent - usage.spent,
        )
        return await run.record(result.kind).finished(result)

    async def _search(self, search: Search) -> str | None:
        """Returns why it stopped early, if it did."""
        try:
            await search.begin()
            await self.optimizer.explore(search)
        except Stopped as stop:
            return str(stop)
        if failed := search.failed_proposals:
            note = f"{counted(len(failed), 'proposal')} failed, so fewer candidates were tried. {failed[0]}"
            warnings.warn(note, EvenhandWarning, stacklevel=1)
        return None

    async def _check(self, candidate: Candidate) -> list[Trial]:
        return await gather(self.unseen, lambda example: attempt(self.program, self.scorer, candidate, example, 0))

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        for step in self.program.steps.values():
            step.searches += 1
        try:
            yield
        finally:
            for step in self.program.steps.values():
                step.searches -= 1


async def make_tuning(
    program: Tuned,
    optimizer: Optimizer,
    scorer: Scorer,
    training_data: Examples | None,
    holdout: float | Examples,
    reading: Reading,
) -> Tuning[Tuned]:
    """Every example is checked here, before any call."""
    own = optimizer.demo_examples
    demos = None if own is None else await prepared(own, "examples", program, scorer.metric, {})
    if training_data is None and demos:
        examples = demos
    else:
        given = () if training_data is None else training_data
        examples = await prepared(given, "training_data", program, scorer.metric, reading)
    if isinstance(holdout, int | float):
        unseen = held_out(examples, holdout, random.Random(f"holdout {optimizer.seed}"))
    else:
        unseen = distinct(await prepared(holdout, "holdout", program, scorer.metric, reading))
    if not (training := apart_from(unseen, examples)):
        raise InputError("Every training example is also in holdout, so none is left to learn from.")
    model = resolve_model(program.model)
    proposer = model if optimizer.proposer is None else resolve_model(optimizer.proposer)
    return Tuning(program, optimizer, scorer, model, proposer, training, apart_from(unseen, demos or examples), unseen)


def held_out_gain(before: Sequence[Trial], after: Sequence[Trial]) -> Difference | None:
    """Examples that share a `prompt_id` count as one."""
    groups = [each.example.case.prompt_id or each.example.key for each in before]
    return paired_difference([(old.score, new.score) for old, new in zip(before, after, strict=True)], groups)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
