"""The cost of an optimisation before it starts, and its progress after."""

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
from evenhand.jobs.optimize.job import Tuning
from evenhand.jobs.optimize.prompts import Demo
from evenhand.jobs.optimize.proposals import PURPOSE, SHOWN
from evenhand.jobs.optimize.search import Reserve, Workload
from evenhand.jobs.optimize.trace import Asked, Turn
from evenhand.llm.gateway import Model, current_run
from evenhand.llm.gateway.current import use_run
from evenhand.llm.gateway.estimate import BYTES_A_TOKEN, TYPICAL_REPLY_TOKENS, CostLine, Estimate
from evenhand.llm.gateway.model import whole_text
from evenhand.report.progress import progress_bar

T = TypeVar("T")

REHEARSED = 10  # Examples whose requests are priced.
GROWTH = 1.5  # How much dearer than those the dearest request may be.
TYPICAL_REPLY = "x" * BYTES_A_TOKEN * TYPICAL_REPLY_TOKENS
TYPICAL_PROPOSAL = Request((Message("user", "x" * 8 * SHOWN),), PURPOSE)


@dataclass(frozen=True, slots=True)
class Forecast:
    """For a search that never ends early, finds nothing in the cache and calls each step once a run."""

    calls: int
    cost: Cost
    tasks: int
    """Runs of the program and proposals, which are what the progress bar counts."""
    reserve: Reserve

    def __str__(self) -> str:
        cost = "at an unknown price" if self.cost is None else f"about {dollars(self.cost)}"
        return f"Up to {counted(self.calls, 'call')}, {cost}."


async def forecast(job: Tuning[Any], total: Estimate) -> Forecast:
    """No body or tool is run."""
    load = job.optimizer.workload(len(job.training), len(job.program.steps))
    rehearse = partial(_rehearse, job, demos=load.demos)
    return await forecast_cost(
        load, job.training, len(job.unseen), rehearse, job.proposer, total, job.optimizer.call_limit
    )


async def forecast_cost(
    load: Workload,
    training: Sequence[T],
    unseen: int,
    rehearse: Callable[[T], Awaitable[object]],
    proposer: Model | None,
    total: Estimate,
    max_calls: int | None = None,
) -> Forecast:
    """Price a few likely requests, and add to `total` as many as the search can need."""
    sample = training[:: -(-len(training) // REHEARSED)]
    with _rehearsal() as runs:
        for example in sample:
            await rehearse(example)
    with _rehearsal() as proposal:
        if proposer:
            await proposer.ask(TYPICAL_PROPOSAL, whole_text)
    attempts = current_run().settings.max_retries + 1
    headroom = GROWTH * max(
        (line.at_most / line.calls / attempts for line in runs.lines.values() if line.calls), default=0
    )
    reserve = Reserve(2 * unseen, runs.total.calls / len(sample), headroom, max_calls)
    share = _share_allowed(load, reserve, len(training))
    trials, proposals = int(share * load.trials) + len(training) + reserve.trials, int(share * load.proposals)
    _add(total, runs, trials / len(sample))
    _add(total, proposal, proposals)
    cost = None if total.total.unpriced else total.total.expected
    return Forecast(reserve.max_calls or total.total.calls, cost, trials + proposals, reserve)


def _share_allowed(load: Workload, reserve: Reserve, training: int) -> float:
    if reserve.max_calls is None:
        return 1.0
    check, one_trial = (math.ceil(count * reserve.calls_a_trial) for count in (reserve.trials, training))
    least = check + 2 * one_trial + math.ceil(reserve.calls_a_trial)
    if reserve.max_calls < least:
        raise InputError(
            f"max_calls is {reserve.max_calls:,}, but the held-out check takes {counted(check, 'call')}, and the "
            f"starting prompt and one candidate take {one_trial:,} each. "
            f"Raise it above {least:,}, or give fewer examples."
        )
    return min(1.0, (reserve.max_calls - check - one_trial) / (load.trials * reserve.calls_a_trial + load.proposals))


async def _rehearse(job: Tuning[Any], example: Example, demos: int) -> None:
    message = example.asked.message if example.asked else as_text(example.bound.arguments)
    answer = TYPICAL_REPLY if example.case.expected is None else as_text(example.case.expected)
    for name, step in job.program.steps.items():
        prompt = job.program.prompts[name]
        grown = replace(prompt, demos=max(prompt.demos, (Demo(message, answer),) * demos, key=len))
        await job.models[name].ask(step.request(message, grown), whole_text)
    trace = [Turn(name, Asked({}, message), answer).entry() for name in job.program.steps]
    for scorer in job.scorers:
        if scorer.judge:
            await scorer(replace(example.case, output=answer, trajectory=trace))


@contextmanager
def _rehearsal() -> Iterator[Estimate]:
    dry = copy(current_run())
    dry.estimate, dry.cache = Estimate(), None
    with use_run(dry):
        yield dry.estimate


def _add(total: Estimate, rehearsed: Estimate, times: float) -> None:
    for account, counted_once in rehearsed.lines.items():
        line = total.lines.setdefault(account, CostLine())
        line.calls += round(counted_once.calls * times)
        line.unpriced += round(counted_once.unpriced * times)
        line.expected += counted_once.expected * times
        line.at_most += counted_once.at_most * times


def print_forecast(doing: str, ahead: Forecast) -> None:
    """The estimate, on stderr."""
    run = current_run()
    budget = run.settings.budget
    short = budget is not None and (ahead.cost or 0) > budget
    note = f" The budget of {dollars(budget)} may end it early." if short else ""
    print(f"{doing}. {ahead}{note}", file=sys.stderr)
    run.progress.expect(ahead.tasks)


@contextmanager
def announced(name: str, ahead: Forecast) -> Iterator[None]:
    """The estimate and then, on a terminal or in Jupyter, a progress bar."""
    run = current_run()
    print_forecast(f"Optimising {name}", ahead)
    with progress_bar(run.progress, run.spend):
        yield
