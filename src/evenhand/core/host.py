"""Where a host, such as pytest, offers the run that calls should join.

It imports nothing of evenhand's, so the plugin can make its offer in every pytest run and pay only when a test judges.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.process import BaseProcess
from typing import Any, TypedDict

OFFER_KEY = "evenhand_offer"

run_openers: list[Callable[[], Any]] = []
"""The last one returns the host's run, and opens it the first time."""

inside_metric: ContextVar[bool] = ContextVar("evenhand_inside_metric", default=False)
"""True while a user's metric or target runs. The judgments that it asks for are paid for, but not recorded."""

inside_job: ContextVar[bool] = ContextVar("evenhand_inside_job", default=False)
"""True in all of a job's own work. A thread that a user's function starts does not inherit it."""


class SuiteOffer(TypedDict):
    """What a child process needs to join a pytest run that has not been opened. It is plain data, so that a child
    which never judges imports nothing to receive it."""

    run_id: str
    title: str
    root: str
    started_in: str
    environment: dict[str, str]
    """The `EVENHAND_` variables, as they were before any test could change them."""
    workers: int
    joined_marker: str
    """A file that a child creates when it joins, which tells pytest that there is a run to finish."""


@contextmanager
def offering(open_run: Callable[[], Any], offer: SuiteOffer) -> Iterator[None]:
    """Offer a run to this process and its `multiprocessing` children. Nothing is opened until one of them judges."""
    inherited = inherited_state()
    earlier = inherited.get(OFFER_KEY)
    run_openers.append(open_run)
    inherited[OFFER_KEY] = offer
    try:
        yield
    finally:
        run_openers.remove(open_run)
        inherited[OFFER_KEY] = earlier


def inherited_state(process: BaseProcess | None = None) -> dict[str, Any]:
    """Return the dictionary that `multiprocessing` copies from a process (by default this one) to its children.

    It reaches a child under every start method. The environment does not: a fork server keeps the one it started with.
    """
    state: dict[str, Any] = (process or multiprocessing.current_process())._config  # type: ignore[attr-defined]
    return state
