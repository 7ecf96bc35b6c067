"""An optimisation from end to end: check and split the examples, search, and then run the held-out examples once."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Generic

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, excerpt, listed
from evenhand.data.files import ReadOptions
from evenhand.data.files.reading import refuse_selection
from evenhand.evidence.changes import Change, ChangeRule, Finding
from evenhand.evidence.gating import why_undecided
from evenhand.jobs.lifecycle import finish, job_usage
from evenhand.jobs.optimize.examples import (
    Example,
    Examples,
    ExampleUnits,
    choose_held_out,
    distinct,
    prepare_examples,
    without_held_out,
)
from evenhand.jobs.optimize.gains import GainCheck
from evenhand.jobs.optimize.optimizer import Optimizer
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.requests import RequestSpec
from evenhand.jobs.optimize.result import HeldOutExample, MetricGain, Optimization, ProgramT, PromptChange
from evenhand.jobs.optimize.search import Reserve, Search, SearchStopped
from evenhand.jobs.optimize.trials import Trial, run_trial
from evenhand.jobs.selection import gated, seeded, whole
from evenhand.judging.judges.base import Scorer
from evenhand.judging.judges.registry import resolve_model
from evenhand.judging.judges.silence import SAID_NOTHING
from evenhand.llm.gateway import Model, current_run, gather
from evenhand.llm.gateway.sending import CallLimit, call_limit


@dataclass(frozen=True, kw_only=True)
class OptimizationJob(Generic[ProgramT]):
    """An optimisation that is ready to run, with its examples checked and split and its models chosen."""

    program: ProgramT
    optimizer: Optimizer
    scorers: Sequence[Scorer]
    models: Mapping[str, Model]
    """The model of each step, by the step's name."""
    proposer: Model
    training: list[Example]
    demo_pool: list[Example]
    held_out: list[Example]
    gain_check: GainCheck

    def check(self) -> None:
        """Raise, before any call, if the optimiser or a model could not run."""
        self.optimizer.check()
        for model in (*self.models.values(), self.proposer):
            model.check()

    async def run(self, reserve: Reserve) -> Optimization[ProgramT]:
        """Search, check the winner on the held-out examples, and return the recorded result."""
        search = Search(
            program=self.program,
            scorers=self.scorers,
            proposer=self.proposer,
            examples=self.training,
            demo_pool=self.demo_pool,
            gain_check=self.gain_check,
            reserve=reserve,
            seed=self.optimizer.seed,
        )
        if current_run().dry_run:
            return await self._finish(search, before=[], after=[], stopped="This is a dry run.")
        with self._marking_steps_as_searched(), _limiting_calls(reserve.max_calls) as limit:
            stopped = await self._search(search)
            if limit and reserve.max_calls:
                limit.most = reserve.max_calls  # Release the calls that the search had to leave.
            before = await self._run_held_out(search.start)
            after = before if search.best == search.start else await self._run_held_out(search.best)
        return await self._finish(search, before, after, stopped)

    async def _search(self, search: Search) -> str | None:
        """Run the search, and return why it stopped early, if it did."""
        try:
            await search.score_start()
            await self.optimizer.explore(search)
        except SearchStopped as stop:
            search.choose_best_after_stop()
            return str(stop)
        if failed := search.failed_proposals:
            warn_all([f"{counted(len(failed), 'proposal')} failed, so fewer candidates were tried. {failed[0]}"])
        return None

    async def _run_held_out(self, candidate: Candidate) -> list[Trial]:
        return await gather(self.held_out, lambda example: run_trial(self.program, self.scorers, candidate, example, 0))

    async def _finish(
        self, search: Search, before: list[Trial], after: list[Trial], stopped: str | None
    ) -> Optimization[ProgramT]:
        """Record and return the result, from the held-out trials of the starting prompts and of the best."""
        run = current_run()
        unchanged = search.best == search.start
        scored_pairs = [(old, new) for old, new in zip(before, after, strict=True) if old.scores and new.scores]
        gain = self.gain_check.gain(before, after)
        changes = [] if unchanged else self.gain_check.changes_by_metric(before, after)
        gain_interval = None
        finding: Finding | None = None
        if gain and gain.interval:
            gain_interval = (0.0, 0.0) if unchanged else (gain.interval.low, gain.interval.high)
            finding = "same" if unchanged else gain.finding
        metric = _distinct_names(scorer.metric.name for scorer in self.scorers)
        if len(self.scorers) > 1:
            metric = f"the mean of {metric}"

        recording = run.record(Optimization.kind)
        usage = job_usage()
        for old, new in zip(before, after, strict=True):
            recording.add(HeldOutExample.of(old, new))
        result = Optimization(
            program=self.program.with_prompts(dict(search.best.prompts)),
            name=self.program.name,
            optimizer=type(self.optimizer).__name__,
            model=_distinct_names(model.providers["write"].name for model in self.models.values()),
            metric=metric,
            judge=_distinct_names(scorer.judge_name for scorer in self.scorers),
            threshold=self.scorers[0].threshold,
            metrics=tuple(_metric_gains(changes)),
            said_nothing=(_count_said_nothing(before), _count_said_nothing(after)),
            steps=tuple(self._prompt_change(step, search, before + after) for step in search.steps),
            history=tuple(search.history),
            trained_on=len(self.training),
            held_out=len(self.held_out),
            coverage=len(scored_pairs) / len(before) if before else 0.0,
            min_coverage=run.settings.min_coverage,
            baseline_score=None if gain is None else gain.before,
            score=None if gain is None else gain.after,
            baseline_pass_rate=_pass_rate(old for old, _ in scored_pairs),
            pass_rate=_pass_rate(new for _, new in scored_pairs),
            gain_interval=gain_interval,
            finding=finding,
            doubts=tuple(why_undecided(change) for change in changes if change.doubt),
            units=self.gain_check.units.of(self.held_out).count() if self.held_out else None,
            error=next((trial.reason for trial in before + after if trial.score is None), None),
            stopped=stopped,
            untried=tuple(search.untried()),
            calls=usage.calls,
            cached=usage.cached,
            cost=usage.cost,
            cases=recording.items(HeldOutExample),
        )
        return await finish(recording, result)

    def _prompt_change(self, name: str, search: Search, held_out_trials: list[Trial]) -> PromptChange:
        step = self.program.steps[name]
        calls = search.inputs_of(name)
        for trial in held_out_trials:
            calls += [event.input for event in trial.step_events if event.step == name]
        template = step.template(calls)
        form = RequestSpec(
            model=self.models[name].providers["write"].name,
            max_tokens=step.max_tokens,
            schema=step.returns.schema,
            reply_format=step.returns.reply_format,
            answer_key=step.returns.answer_key,
            template=template,
            example=excerpt(calls[0].message) if calls and template is None else None,
        )
        return PromptChange(step=name, before=search.start[name], after=search.best[name], form=form)

    @contextmanager
    def _marking_steps_as_searched(self) -> Iterator[None]:
        """Tell the steps that a search is on, so that they refuse a call that does not know which prompt to use."""
        for step in self.program.steps.values():
            step.active_searches += 1
        try:
            yield
        finally:
            for step in self.program.steps.values():
                step.active_searches -= 1


async def prepare_job(
    program: ProgramT,
    optimizer: Optimizer,
    scorers: Sequence[Scorer],
    training_data: Examples | None,
    holdout: float | Examples,
    reading: ReadOptions,
) -> OptimizationJob[ProgramT]:
    """Read, check and split the examples, and choose the models. No model is called."""
    metrics = [scorer.metric for scorer in scorers]
    demo_examples = None
    if optimizer.demo_examples is not None:
        demo_examples = await prepare_examples(optimizer.demo_examples, "examples", program, metrics, {})
    if training_data is None and demo_examples:
        refuse_selection(reading, "The optimiser's own list of examples")
        examples = demo_examples
    else:
        source = () if training_data is None else training_data
        own = gated(seeded(reading, optimizer.seed), has_bar=True)
        examples = await prepare_examples(source, "training_data", program, metrics, own)

    all_examples = [*examples, *(demo_examples or ())]
    if isinstance(holdout, int | float):
        units = ExampleUnits(all_examples)
        held_out = choose_held_out(examples, units, holdout, random.Random(f"holdout {optimizer.seed}"))
    else:
        given = await prepare_examples(holdout, "holdout", program, metrics, whole(reading))
        units = ExampleUnits([*all_examples, *given])
        held_out = distinct(given)
    training = without_held_out(examples, held_out, units)
    if not training:
        raise InputError(
            "Every training example is also in holdout, or shares its input or `prompt_id` with one that is, "
            "so none is left to learn from."
        )
    rule = ChangeRule.of(current_run().settings)

    models = {name: step.resolve_model(program.model) for name, step in program.steps.items()}
    return OptimizationJob(
        program=program,
        optimizer=optimizer,
        scorers=scorers,
        models=models,
        proposer=_choose_proposer(program, optimizer, models),
        training=training,
        demo_pool=without_held_out(demo_examples or examples, held_out, units),
        held_out=held_out,
        gain_check=GainCheck(metrics=[metric.name for metric in metrics], units=units, rule=rule),
    )


def _choose_proposer(program: Program[..., Any], optimizer: Optimizer, step_models: Mapping[str, Model]) -> Model:
    """Return the optimiser's proposer, or else the program's model, or the first step's if only steps name models."""
    if optimizer.proposer is not None:
        return resolve_model(optimizer.proposer)
    if program.model is None and all(step.model for step in program.steps.values()):
        return next(iter(step_models.values()))
    return resolve_model(program.model)


@contextmanager
def _limiting_calls(max_calls: int | None) -> Iterator[CallLimit | None]:
    limit = None if max_calls is None else CallLimit(max_calls)
    token = call_limit.set(limit)
    try:
        yield limit
    finally:
        call_limit.reset(token)


def _metric_gains(changes: Iterable[Change]) -> Iterator[MetricGain]:
    for change in changes:
        if change.before is not None and change.after is not None and change.interval:
            yield MetricGain(
                metric=change.metric,
                baseline_score=change.before,
                score=change.after,
                gain_interval=(change.interval.low, change.interval.high),
                finding=change.finding,
            )


def _distinct_names(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(names), longest=200)


def _count_said_nothing(trials: Iterable[Trial]) -> int:
    return sum(trial.reason == SAID_NOTHING for trial in trials)


def _pass_rate(trials: Iterable[Trial]) -> float | None:
    verdicts = [trial.passed for trial in trials if trial.passed is not None]
    return fmean(verdicts) if verdicts else None
