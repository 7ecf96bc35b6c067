"""The calls to users' function targets that are under way, and what they mean for the requests that those make.

The cache must not give two trials one reply, and must not make a function look quick.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from evenhand.core.host import inside_job, inside_metric

SAMPLES_PER_TRIAL = 10_000
"""A target's trials get sample numbers this far apart, or the cache would give them all one reply."""

process_is_a_targets = threading.Event()
"""Set in a function's own process, where no request is the job's."""


@dataclass(eq=False, slots=True)
class TargetCall:
    """One call to a function target."""

    earlier_trials: int
    seconds_saved: float = 0.0
    """How much later it would be by now if no reply had been reused. It is infinite if that is not known."""


_current: ContextVar[TargetCall | None] = ContextVar("evenhand_target_call", default=None)
_under_way: set[TargetCall] = set()


@contextmanager
def making(call: TargetCall) -> Iterator[None]:
    """Make a call the current task's, for good, and count it as under way until the block ends."""
    _current.set(call)
    _under_way.add(call)
    try:
        yield
    finally:
        _under_way.discard(call)


def current_call() -> TargetCall | None:
    """Return the call that this code works for. A task that outlives the call which started it may serve any other."""
    call = _current.get()
    return call if call in _under_way else None


def sample_for_trial(sample: int, purpose: str) -> int:
    """Return the sample number that keeps a request apart from those of a target's other trials.

    A thread that a function starts has no context, so its trial is not known. Its request gets a number that no other
    has, and so is never answered from the cache or by another call.
    """
    if call := current_call():
        return sample + SAMPLES_PER_TRIAL * call.earlier_trials
    return secrets.randbits(62) if _under_way and _may_be_a_targets(purpose) else sample


def _may_be_a_targets(purpose: str) -> bool:
    if process_is_a_targets.is_set() or _current.get() is not None or not inside_job.get():
        return True
    return purpose == "generate" and not inside_metric.get()  # Only users' code calls `generate`.


def start_request() -> Callable[[float | None], None]:
    """Return a function to call if the request that starts now reuses a reply, with the seconds that this first took.

    A request adds to what had been saved when it started. So those that follow one another add up, and of those that
    overlap only the longest counts.
    """
    call, started = current_call(), time.monotonic()
    saved_before = call.seconds_saved if call else 0.0

    def count_reuse(first_took: float | None) -> None:
        if call:
            saved = math.inf if first_took is None else first_took - (time.monotonic() - started)
            call.seconds_saved = max(call.seconds_saved, saved_before + saved)

    return count_reuse
