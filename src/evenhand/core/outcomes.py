"""The three outcomes of asking a model: answered, unscored, or only planned by a dry run.

Each is a type, so that the type checker finds code that forgets one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

Cost = float | None
"""Dollars, or None when a price is unknown."""


@dataclass(frozen=True, slots=True)
class Answered(Generic[T]):
    """The outcome of a request that gave a usable value."""

    value: T
    cost: Cost = 0.0
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them. A name that a user gives can move to a new one."""


@dataclass(frozen=True, slots=True)
class Unscored:
    """The outcome of a request that gave no usable value. It is never a score, a tie or a pass."""

    reason: str
    cost: Cost = 0.0
    refused: bool = field(default=False, kw_only=True, repr=False, compare=False)
    """Whether the model or its server would not take the request, and might take another."""


@dataclass(frozen=True, slots=True)
class Planned:
    """The outcome of a request that a dry run counted and did not send. It is neither an answer nor a failure."""

    stand_in = "Dry run: nothing was sent."
    """The text that a user's code gets in place of a reply, so that it can go on to its next call."""


PLANNED = Planned()
Outcome = Answered[T] | Unscored | Planned


def without_planned(values: Sequence[T | Planned]) -> list[T]:
    """Return the values that are not `Planned`."""
    return [value for value in values if not isinstance(value, Planned)]


def all_answered(outcomes: Sequence[Outcome[T]]) -> Outcome[list[T]]:
    """Combine outcomes into one answer that holds every value, or return the first outcome that has no value."""
    answers = []
    for outcome in outcomes:
        if not isinstance(outcome, Answered):
            return outcome
        answers.append(outcome)
    return Answered(
        value=[answer.value for answer in answers],
        cost=total_cost(answer.cost for answer in answers),
        snapshots=snapshots_of(answers),
    )


def all_answered_at_cost(outcomes: Sequence[Outcome[T]]) -> Outcome[list[T]]:
    """Combine outcomes as `all_answered` does, but give a failure the cost of them all."""
    combined = all_answered(outcomes)
    if isinstance(combined, Unscored):
        return Unscored(combined.reason, total_cost(outcome.cost for outcome in without_planned(outcomes)))
    return combined


def snapshots_of(answers: Iterable[object]) -> tuple[str, ...]:
    """Return the distinct names of the models that gave these answers, in sorted order."""
    names = {name for answer in answers for name in getattr(answer, "snapshots", ())}
    return tuple(sorted(names))


def total_cost(costs: Iterable[Cost]) -> Cost:
    """Return the sum of the costs, or None if any of them is unknown."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def reaches(score: float, threshold: float) -> bool:
    """Return whether a score is at or above the threshold, allowing for floating-point error."""
    return score >= threshold - 1e-9
