"""A ranking's outcome."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, TypedDict

from evenhand.core.errors import EvenhandWarning
from evenhand.core.outcomes import Cost
from evenhand.core.tabular import Tabular
from evenhand.datasets import write_rows
from evenhand.ranking.judged import JudgedPair


class Rating(TypedDict):
    rating: float
    low: float
    high: float


class LengthControl(TypedDict):
    ratings: dict[str, Rating]
    """Best first, as they would be if all answers were equally long."""
    points_per_doubling: Rating


class Corrected(TypedDict):
    """The win rate that people would give over the same pairs."""

    win_rate: float
    low: float
    high: float
    labels: int


class Adaptive(TypedDict):
    still_running: list[str]
    round_robin_comparisons: int


@dataclass(frozen=True, slots=True)
class PairwiseAnalysisResult(Tabular):
    """A model with no scored pair is in `models` only."""

    conclusion: str
    models: list[str]
    rankings: list[tuple[str, float]]
    win_rates: dict[str, float]
    win_matrix: dict[str, dict[str, float]]
    best_model: str | None
    worst_model: str | None
    total_comparisons: int
    ratings: dict[str, Rating]
    significant: bool
    coverage: float
    inconclusive: bool
    prompts: int
    flip_rate: float | None = None
    first_slot_rate: float | None = None
    judge: str | None = None
    cost: Cost = 0.0
    length_control: LengthControl | None = None
    corrected: dict[str, Corrected] | None = None
    adaptive: Adaptive | None = None
    errors: dict[str, int] = field(default_factory=dict)
    """The commonest reasons for unscored pairs, and how many pairs each cost."""
    notes: tuple[str, ...] = ()
    pairs: tuple[JudgedPair, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.conclusion

    def to_rows(self) -> list[dict[str, Any]]:
        """One row a model, best first."""
        controlled = self.length_control["ratings"] if self.length_control else {}
        rows = []
        for model, rate in self.rankings:
            row = {"model": model, "win_rate": rate, **self.ratings.get(model, {})}
            row |= {f"controlled_{key}": value for key, value in controlled.get(model, {}).items()}
            row |= {f"corrected_{key}": value for key, value in (self.corrected or {}).get(model, {}).items()}
            rows.append(row)
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "pairs"}

    def preferences(self) -> list[dict[str, str]]:
        """`prompt, chosen, rejected` for each pair in which one output won in both orders."""
        return [row for pair in self.pairs if (row := pair.preference())]

    def save_preferences(self, path: str | PathLike[str]) -> int:
        rows = self.preferences()
        write_rows(path, rows)
        return len(rows)


def announce(notes: Sequence[str]) -> tuple[str, ...]:
    """Warn now of what the result will also keep in its `notes`."""
    for note in notes:
        warnings.warn(note, EvenhandWarning, stacklevel=3)
    return tuple(notes)
