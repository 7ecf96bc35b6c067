"""Failure and planning as types, so that the type checker finds code that forgets them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

Cost = float | None
"""Dollars, or None when a price is unknown."""


@dataclass(frozen=True, slots=True)
class Answered(Generic[T]):
    value: T
    cost: Cost = 0.0
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them. A name that a user gives can move to a new one."""


@dataclass(frozen=True, slots=True)
class Unscored:
    """A judgment that could not be made, with the reason and what the attempt cost. It is never a score."""

    reason: str
    cost: Cost = 0.0


@dataclass(frozen=True, slots=True)
class Planned:
    """A dry run counted the request and sent nothing. It is neither an answer nor a failure."""

    stand_in = "Dry run: nothing was sent."
    """For a user's code, which needs some text to go on to its next call."""


PLANNED = Planned()
Outcome = Answered[T] | Unscored | Planned


def without_planned(values: Sequence[T | Planned]) -> list[T]:
    """All but the planned ones."""
    return [value for value in values if not isinstance(value, Planned)]


def all_answered(outcomes: Sequence[Outcome[T]]) -> Outcome[list[T]]:
    """Every value, or else the first outcome that has none."""
    answers = [outcome for outcome in outcomes if isinstance(outcome, Answered)]
    missing = next((outcome for outcome in outcomes if not isinstance(outcome, Answered)), None)
    return missing or Answered(
        [each.value for each in answers], total_cost(each.cost for each in answers), snapshots_of(answers)
    )


def snapshots_of(answers: Iterable[object]) -> tuple[str, ...]:
    return tuple(sorted({name for each in answers for name in getattr(each, "snapshots", ())}))


def total_cost(costs: Iterable[Cost]) -> Cost:
    """One unknown price makes the sum unknown."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def reaches(score: float, threshold: float) -> bool:
    """A score exactly at the threshold passes, whatever floating point did on the way."""
    return score >= threshold - 1e-9
