"""An optimisation from end to end: check, split, estimate, search, and then one look at the held-out examples."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Generic

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, excerpt, listed
from evenhand.data.files import ReadOptions
from evenhand.jobs.lifecycle import finish, job_usage
from evenhand.jobs.optimize.examples import Example, Examples, apart_from, distinct, held_out, prepared
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.requests import Form
from evenhand.jobs.optimize.result import Change, HeldOutExample, MetricChange, Milestone, Optimization, Tuned
from evenhand.jobs.optimize.search import Optimizer, Reserve, Search, SearchStopped
from evenhand.jobs.optimize.trials import Trial, attempt, difference
from evenhand.judging.judges.base import Scorer
from evenhand.judging.judges.registry import resolve_model
from evenhand.judging.metrics.silence import SAID_NOTHING
from evenhand.llm.gateway import Model, current_run, gather
from evenhand.llm.gateway.sending import CallLimit, call_limit


@dataclass(frozen=True)
class Tuning(Generic[Tuned]):
    program: Tuned
    optimizer: Optimizer
    scorers: Sequence[Scorer]
    models: Mapping[str, Model]
    """By step."""
    proposer: Model
    training: list[Example]
    demo_pool: list[Example]
    unseen: list[Example]

    def check(self) -> None:
        self.optimizer.check()
        for model in (*self.models.values(), self.proposer):
            model.check()

    async def run(self, reserve: Reserve) -> Optimization[Tuned]:
        run, program, scorers = current_run(), self.program, self.scorers
        search = Search(program, scorers, self.proposer, self.training, self.demo_pool, reserve, self.optimizer.seed)
        stopped: str | None = "This is a dry run."
        before: list[Trial] = []
        after: list[Trial] = []
        if not run.dry_run:
            with self._on_trial(), _limited(reserve.max_calls) as limit:
                stopped = await self._search(search)
                if limit and reserve.max_calls:
                    limit.most = reserve.max_calls  # What the search had to leave.
                before = await self._check(search.start)
                after = before if search.best == search.start else await self._check(search.best)

        both = [(old, new) for old, new in zip(before, after, strict=True) if old.scores and new.scores]
        gain = difference(before, after)
        recording, usage = run.record(Optimization.kind), job_usage()
        for old, new in zip(before, after, strict=True):
            recording.add(HeldOutExample.of(old, new))
        result = Optimization(
            program=program.with_prompts(dict(search.best.prompts)),
            name=program.name,
            optimizer=type(self.optimizer).__name__,
            model=_names(model.providers["write"].name for model in self.models.values()),
            metric=("the mean of " if scorers[1:] else "") + _names(scorer.metric.name for scorer in scorers),
            judge=_names(scorer.judge_name for scorer in scorers),
            threshold=scorers[0].threshold,
            metrics=tuple(
                MetricChange(scorer.metric.name, each.before, each.after, (each.low, each.high))
                for place, scorer in enumerate(scorers)
                if scorers[1:] and after is not before and (each := difference(before, after, place))
            ),
            said_nothing=tuple(sum(trial.reason == SAID_NOTHING for trial in each) for each in (before, after)),
            steps=tuple(
                Change(step, search.start[step], search.best[step], self._form(step, search, before + after))
                for step in search.steps
            ),
            history=tuple(Milestone(*each) for each in search.history),
            trained_on=len(self.training),
            held_out=len(self.unseen),
            coverage=len(both) / len(before) if before else 0.0,
            min_coverage=run.settings.min_coverage,
            baseline_score=None if gain is None else gain.before,
            score=None if gain is None else gain.after,
            baseline_pass_rate=_mean([old.passed for old, _ in both]),
            pass_rate=_mean([new.passed for _, new in both]),
            gain_interval=None if gain is None else (0.0, 0.0) if after is before else (gain.low, gain.high),
            error=next((trial.reason for trial in before + after if trial.score is None), None),
            stopped=stopped,
            calls=usage.calls,
            cached=usage.cached,
            cost=usage.cost,
            cases=recording.items(HeldOutExample),
        )
        return await finish(recording, result)

    async def _search(self, search: Search) -> str | None:
        """Returns why it stopped early, if it did."""
        try:
            await search.begin()
            await self.optimizer.explore(search)
        except SearchStopped as stop:
            search.settle()
            return str(stop)
        if failed := search.failed_proposals:
            warn_all([f"{counted(len(failed), 'proposal')} failed, so fewer candidates were tried. {failed[0]}"])
        return None

    async def _check(self, candidate: Candidate) -> list[Trial]:
        return await gather(self.unseen, lambda example: attempt(self.program, self.scorers, candidate, example, 0))

    def _form(self, name: str, search: Search, checks: list[Trial]) -> Form:
        step, model = self.program.steps[name], self.models[name].providers["write"].name
        calls = search.asked(name) + [turn.asked for trial in checks for turn in trial.turns if turn.step == name]
        template, returns = step.template(calls), step.returns
        example = excerpt(calls[0].message) if calls and template is None else None
        return Form(model, step.max_tokens, returns.schema, returns.reply_format, returns.key, template, example)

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
    scorers: Sequence[Scorer],
    training_data: Examples | None,
    holdout: float | Examples,
    reading: ReadOptions,
) -> Tuning[Tuned]:
    """Every example is checked here, before any call."""
    own, metrics = optimizer.demo_examples, [scorer.metric for scorer in scorers]
    demos = None if own is None else await prepared(own, "examples", program, metrics, {})
    if training_data is None and demos:
        examples = demos
    else:
        given = () if training_data is None else training_data
        examples = await prepared(given, "training_data", program, metrics, reading)
    if isinstance(holdout, int | float):
        unseen = held_out(examples, holdout, random.Random(f"holdout {optimizer.seed}"))
    else:
        unseen = distinct(await prepared(holdout, "holdout", program, metrics, reading))
    if not (training := apart_from(unseen, examples)):
        raise InputError("Every training example is also in holdout, so none is left to learn from.")
    models = {name: step.model_in(program.model) for name, step in program.steps.items()}
    if optimizer.proposer is None and all(step.model for step in program.steps.values()) and program.model is None:
        proposer = next(iter(models.values()))
    else:
        proposer = resolve_model(program.model if optimizer.proposer is None else optimizer.proposer)
    return Tuning(
        program, optimizer, scorers, models, proposer, training, apart_from(unseen, demos or examples), unseen
    )


@contextmanager
def _limited(most: int | None) -> Iterator[CallLimit | None]:
    token = call_limit.set(None if most is None else CallLimit(most))
    try:
        yield call_limit.get()
    finally:
        call_limit.reset(token)


def _names(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(names), longest=200)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
