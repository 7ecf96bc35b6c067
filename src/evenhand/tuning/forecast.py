"""The cost of an optimisation before it starts, and its progress after."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.calls import Message, Request
from evenhand.core.outcomes import Cost
from evenhand.core.text import as_text, counted, dollars
from evenhand.display.progress import progress_bar
from evenhand.gateway import current_run
from evenhand.gateway.current import pinned
from evenhand.gateway.estimate import BYTES_A_TOKEN, TYPICAL_REPLY_TOKENS, CostLine, Estimate
from evenhand.gateway.model import whole_text
from evenhand.tuning.examples import Example
from evenhand.tuning.job import Tuning
from evenhand.tuning.prompts import Demo
from evenhand.tuning.proposals import PURPOSE, SHOWN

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
    headroom: float
    """The most that a budget sets aside for one call of a run."""

    def __str__(self) -> str:
        cost = "at an unknown price" if self.cost is None else f"about {dollars(self.cost)}"
        return f"Up to {counted(self.calls, 'call')}, {cost}."


async def forecast(job: Tuning[Any], total: Estimate) -> Forecast:
    """Price a few likely requests, and add to `total` as many as the search can need. No body or tool is run."""
    load = job.optimizer.workload(len(job.training), len(job.program.steps))
    trials = load.trials + len(job.training) + 2 * len(job.unseen)
    sample = job.training[:: -(-len(job.training) // REHEARSED)]
    with _rehearsal(total, trials / len(sample)):
        for example in sample:
            await _rehearse(job, example, load.demos)
    attempts = current_run().settings.max_retries + 1
    headroom = GROWTH * max(
        (line.at_most / line.calls / attempts for line in total.lines.values() if line.calls), default=0
    )
    with _rehearsal(total, load.proposals):
        await job.proposer.ask(TYPICAL_PROPOSAL, whole_text)
    cost = None if total.total.unpriced else total.total.expected
    return Forecast(total.total.calls, cost, trials + load.proposals, headroom)


async def _rehearse(job: Tuning[Any], example: Example, demos: int) -> None:
    message = example.message or as_text(example.bound.arguments)
    answer = TYPICAL_REPLY if example.case.expected is None else as_text(example.case.expected)
    for name, step in job.program.steps.items():
        prompt = job.program.prompts[name]
        grown = replace(prompt, demos=max(prompt.demos, (Demo(message, answer),) * demos, key=len))
        await job.model.ask(step.request(message, grown), whole_text)
    if job.scorer.judge:
        trace = [{"step": name, "input": message, "output": answer} for name in job.program.steps]
        await job.scorer(replace(example.case, output=answer, trajectory=trace))


@contextmanager
def _rehearsal(total: Estimate, times: float) -> Iterator[None]:
    dry = copy(current_run())
    dry.estimate, dry.cache = Estimate(), None
    with pinned(dry):
        yield
    for account, counted_once in dry.estimate.lines.items():
        line = total.lines.setdefault(account, CostLine())
        line.calls += round(counted_once.calls * times)
        line.unpriced += round(counted_once.unpriced * times)
        line.expected += counted_once.expected * times
        line.at_most += counted_once.at_most * times


@contextmanager
def announced(name: str, ahead: Forecast) -> Iterator[None]:
    """The estimate on stderr and then, on a terminal or in Jupyter, a progress bar."""
    run = current_run()
    budget = run.settings.budget
    short = budget is not None and (ahead.cost or 0) > budget
    note = f" The budget of {dollars(budget)} may end it early." if short else ""
    print(f"Optimising {name}. {ahead}{note}", file=sys.stderr)
    run.progress.expect(ahead.tasks)
    with progress_bar(run.progress, run.spend):
        yield
