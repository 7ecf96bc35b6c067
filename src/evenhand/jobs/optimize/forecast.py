"""Estimating the cost of a search before it starts, and showing that estimate and the search's progress."""

import math
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from evenhand.core.calls import Message, Request
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Cost
from evenhand.core.text import as_text, counted, dollars
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.job import OptimizationJob
from evenhand.jobs.optimize.optimizer import Workload
from evenhand.jobs.optimize.prompts import Demo
from evenhand.jobs.optimize.proposals import CHARACTERS_SHOWN, PURPOSE
from evenhand.jobs.optimize.search import Reserve
from evenhand.jobs.optimize.trace import StepEvent, StepInput
from evenhand.llm.gateway import Model, current_run
from evenhand.llm.gateway.caps import BYTES_A_TOKEN
from evenhand.llm.gateway.current import use_run
from evenhand.llm.gateway.estimate import TYPICAL_REPLY_TOKENS, CostLine, Estimate
from evenhand.llm.gateway.model import whole_text
from evenhand.report.progress import progress_bar

T = TypeVar("T")

EXAMPLES_PRICED = 10
HEADROOM_FACTOR = 1.5  # How much dearer than the priced requests the dearest real one may be.
TYPICAL_REPLY = "x" * BYTES_A_TOKEN * TYPICAL_REPLY_TOKENS
TYPICAL_PROPOSAL = Request((Message("user", "x" * 8 * CHARACTERS_SHOWN),), PURPOSE)


@dataclass(frozen=True, slots=True)
class Forecast:
    """The estimated size and cost of a search.

    It assumes that the search never ends early, finds nothing in the cache, and calls each step once in a run.

    Attributes:
        calls: The most requests that the search needs.
        cost: The expected dollars, or None if some model has no known price.
        tasks: The runs of the program and the proposals, which are what the progress bar counts.
        reserve: What the search must leave for the held-out check.
    """

    calls: int
    cost: Cost
    tasks: int
    reserve: Reserve

    def __str__(self) -> str:
        cost = "at an unknown price" if self.cost is None else f"about {dollars(self.cost)}"
        return f"Up to {counted(self.calls, 'call')}, {cost}."


async def forecast_optimization(job: OptimizationJob[Any], estimate: Estimate) -> Forecast:
    """Return the forecast for an optimisation, and add its calls to `estimate`. No body or tool is run."""
    workload = job.optimizer.workload(len(job.training), len(job.program.steps))
    return await forecast_search(
        workload=workload,
        training=job.training,
        held_out=len(job.held_out),
        plan_trial=partial(_plan_trial, job, demos=workload.demos),
        proposer=job.proposer,
        estimate=estimate,
        max_calls=job.optimizer.call_limit,
    )


async def forecast_search(
    *,
    workload: Workload,
    training: Sequence[T],
    held_out: int,
    plan_trial: Callable[[T], Awaitable[object]],
    proposer: Model | None,
    estimate: Estimate,
    max_calls: int | None = None,
) -> Forecast:
    """Return the forecast for any search, by pricing a few likely requests and scaling them up to the workload.

    Args:
        workload: The most that the search can need.
        training: The training examples, a few of which are priced.
        held_out: The number of held-out examples. Each is run twice.
        plan_trial: Makes the requests of one trial. It is called in a dry run, so nothing is sent.
        proposer: The model that writes candidates, if there is one.
        estimate: The estimate to add the calls to.
        max_calls: The limit on all calls. One that is too low to try a single candidate is refused.
    """
    sample = training[:: math.ceil(len(training) / EXAMPLES_PRICED)]
    with _dry_run() as sample_trials:
        for example in sample:
            await plan_trial(example)
    with _dry_run() as one_proposal:
        if proposer:
            await proposer.ask(TYPICAL_PROPOSAL, whole_text)
    reserve = Reserve(
        trials=2 * held_out,
        calls_per_trial=sample_trials.total.calls / len(sample),
        headroom=HEADROOM_FACTOR * _dearest_call(sample_trials),
        max_calls=max_calls,
    )
    share = _share_allowed(workload, reserve, len(training))
    trials = int(share * workload.trials) + len(training) + reserve.trials
    proposals = int(share * workload.proposals)
    _add_scaled(estimate, sample_trials, trials / len(sample))
    _add_scaled(estimate, one_proposal, proposals)
    return Forecast(
        calls=max_calls or estimate.total.calls,
        cost=None if estimate.total.unpriced else estimate.total.expected,
        tasks=trials + proposals,
        reserve=reserve,
    )


def print_forecast(activity: str, forecast: Forecast) -> None:
    """Print the forecast on stderr, and tell the run's progress how many tasks to expect."""
    run = current_run()
    budget = run.settings.budget
    over_budget = budget is not None and (forecast.cost or 0) > budget
    note = f" The budget of {dollars(budget)} may end it early." if over_budget else ""
    print(f"{activity}. {forecast}{note}", file=sys.stderr)
    run.progress.expect(forecast.tasks)


@contextmanager
def showing_progress(name: str, forecast: Forecast) -> Iterator[None]:
    """Print the forecast and then, on a terminal or in Jupyter, show a progress bar."""
    run = current_run()
    print_forecast(f"Optimising {name}", forecast)
    with progress_bar(run.progress, run.spend):
        yield


def _dearest_call(estimate: Estimate) -> float:
    """Return the most that one attempt at a call could cost, on the dearest line of an estimate."""
    attempts = current_run().settings.max_retries + 1
    return max((line.at_most / line.calls / attempts for line in estimate.lines.values() if line.calls), default=0)


def _share_allowed(workload: Workload, reserve: Reserve, training: int) -> float:
    """Return the share of the workload that fits within `max_calls`."""
    if reserve.max_calls is None:
        return 1.0
    check_calls = math.ceil(reserve.trials * reserve.calls_per_trial)
    evaluation_calls = math.ceil(training * reserve.calls_per_trial)
    least = check_calls + 2 * evaluation_calls + math.ceil(reserve.calls_per_trial)
    if reserve.max_calls < least:
        raise InputError(
            f"max_calls is {reserve.max_calls:,}, but the held-out check takes {counted(check_calls, 'call')}, and the "
            f"starting prompt and one candidate take {evaluation_calls:,} each. "
            f"Raise it above {least:,}, or give fewer examples."
        )
    available = reserve.max_calls - check_calls - evaluation_calls
    wanted = workload.trials * reserve.calls_per_trial + workload.proposals
    return min(1.0, available / wanted)


async def _plan_trial(job: OptimizationJob[Any], example: Example, demos: int) -> None:
    """Make the requests of a typical trial: one for each step, with at least this many demos, and the judges'."""
    message = example.step_input.message if example.step_input else as_text(example.bound.arguments)
    answer = TYPICAL_REPLY if example.case.expected is None else as_text(example.case.expected)
    trajectory = []
    for name, step in job.program.steps.items():
        prompt = job.program.prompts[name]
        if len(prompt.demos) < demos:
            prompt = replace(prompt, demos=(Demo(input=message, output=answer),) * demos)
        await job.models[name].ask(step.request(message, prompt), whole_text)
        event = StepEvent(step=name, input=StepInput(arguments={}, message=message), reply=answer)
        trajectory.append(event.trajectory_entry())
    for scorer in job.scorers:
        if scorer.judge:
            await scorer(replace(example.case, output=answer, trajectory=trajectory))


@contextmanager
def _dry_run() -> Iterator[Estimate]:
    """Count and price the calls in the block without sending them, as if nothing were cached."""
    run = copy(current_run())
    run.estimate = Estimate()
    run.cache = None
    with use_run(run):
        yield run.estimate


def _add_scaled(estimate: Estimate, priced: Estimate, times: float) -> None:
    for account, priced_line in priced.lines.items():
        line = estimate.lines.setdefault(account, CostLine())
        line.calls += round(priced_line.calls * times)
        line.unpriced += round(priced_line.unpriced * times)
        line.expected += priced_line.expected * times
        line.at_most += priced_line.at_most * times
