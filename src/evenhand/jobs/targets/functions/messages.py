"""What a job and a function's process say to each other. Each message is pickled onto a pipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from inspect import Signature
from typing import Any

from evenhand.core.errors import EvenhandError
from evenhand.jobs.targets.functions.calling import CallResult
from evenhand.jobs.targets.functions.importing import Workplace

GREETING = b"evenhand worker\n"
"""What a worker writes first. Anything before it was printed as Python started."""
START = 0
"""The number under which a worker answers its `Assignment`. Calls are numbered from 1."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Assignment:
    """The first message to a worker.

    Attributes:
        reference: The function to import.
        workplace: Where it runs, if that is not the job's folder.
        ticket: The job's run, which the function's own calls to evenhand join.
        timeout: The seconds allowed for a call.
        one_at_a_time: Whether calls never overlap, so that they can all be made in the thread that imported it.
    """

    reference: str
    workplace: Workplace | None
    ticket: bytes
    timeout: float
    one_at_a_time: bool


@dataclass(frozen=True, slots=True)
class CallOrder:
    """A call to make. Its `CallArguments` are pickled apart, so that the pipe survives if they cannot be read."""

    number: int
    arguments: bytes


@dataclass(frozen=True, slots=True)
class WorkerAnswer:
    """The answer to the `Assignment` or to a `CallOrder`.

    Attributes:
        number: Which message it answers.
        result: The function's signature, the call's result, or an error that ends the job.
        usage: What the worker has spent through evenhand since its last answer, by the fields of `Usage`.
        budget_refusal: Why the budget refused one of its calls, if it has.
    """

    number: int
    result: Signature | CallResult | EvenhandError
    usage: dict[str, float] = field(default_factory=dict)
    budget_refusal: str | None = None


@dataclass(frozen=True, slots=True)
class Yielded:
    """A piece of a call's answer. It is sent at once, so that it is known even if the process then dies.

    Attributes:
        number: The call's.
        piece: Some text, or a dictionary with steps.
        secrets: The keys in the answer so far, which the job may not know and must hide.
    """

    number: int
    piece: Any = field(repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """The sign that a worker's event loop is still turning."""
