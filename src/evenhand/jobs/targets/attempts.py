"""Keeping all that a target was seen to say or call in a trial, however each attempt ended.

What is no part of the final answer and its steps goes in columns of its own. Only what forbids reads those, so that
an attempt which broke off can fail a trial and never helps it to pass.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from evenhand.jobs.targets.base import Output
from evenhand.judging.metrics.sent import (
    ALSO_DONE,
    ALSO_SAID,
    BEFORE_BREAK,
    OUTPUT_UNREAD,
    all_sent,
    further_steps,
    steps_of,
)


class Interrupted(asyncio.CancelledError):
    """The cancellation of a trial, with the output that is to be stored for it."""

    def __init__(self, output: Output) -> None:
        super().__init__()
        self.output = output


def with_seen(output: Output, said: Iterable[str] = (), done: Iterable[Any] = ()) -> Output:
    """Return an output with further texts and steps of its trial."""
    seen = {ALSO_SAID: [text for text in said if text], ALSO_DONE: list(done)}
    columns = {name: [*output.columns.get(name, ()), *more] for name, more in seen.items() if more}
    return replace(output, columns={**output.columns, **columns}) if columns else output


def as_unread(output: Output) -> Output:
    """Return an output with the mark that its reply came, and that nobody knows what it said."""
    return replace(output, columns={**output.columns, OUTPUT_UNREAD: True})


def after_lost(output: Output, lost: Output) -> Output:
    """Return a resumed trial's output, with the turns and the wait that came before it was lost."""
    if turns := lost.columns.get(BEFORE_BREAK):
        columns = {**output.columns, BEFORE_BREAK: [*turns, *output.columns.get(BEFORE_BREAK, ())]}
        output = replace(output, columns=columns, images=(*lost.images, *output.images))
    if lost.waited is None:
        return output
    if output.latency is None:
        return replace(output, waited=max(lost.waited, output.waited or 0.0))
    return replace(output, latency=max(lost.waited, output.latency))


def last_of(attempts: Sequence[Output]) -> Output:
    """Return the last attempt's output, with what was seen of those before it."""
    *earlier, output = attempts
    for attempt in earlier:
        case = attempt.case
        output = with_seen(output, all_sent(case), [*steps_of(case.trajectory), *further_steps(case)])
    return output
