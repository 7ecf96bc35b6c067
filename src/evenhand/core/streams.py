"""Sequences that are too long to hold in memory, and are produced again each time that they are read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reiterable(Generic[T]):
    """An iterable that calls `start` for a fresh iterator each time that it is iterated."""

    start: Callable[[], Iterable[T]]

    def __iter__(self) -> Iterator[T]:
        return iter(self.start())
