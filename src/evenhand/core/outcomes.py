"""Failure as a type, so that the type checker finds code that forgets it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

Cost = float | None
"""Dollars, or None when a price is unknown."""


@dataclass(frozen=True, slots=True)
class Answered(Generic[T]):
    value: T
    cost: Cost = 0.0


@dataclass(frozen=True, slots=True)
class Unscored:
    reason: str
    cost: Cost = 0.0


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
