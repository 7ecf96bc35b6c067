"""Two outputs against each other, in both orders."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from evenhand.core.tabular import Tabular


class Slot(StrEnum):
    """A position in the judge's prompt."""

    A = "A"
    B = "B"
    TIE = "tie"


class Winner(StrEnum):
    """An output, wherever it was shown."""

    A = "a"
    B = "b"
    TIE = "tie"

    @property
    def share(self) -> float:
        """Output a's share of the win."""
        return {"a": 1.0, "b": 0.0, "tie": 0.5}[self.value]


@dataclass(frozen=True, slots=True)
class Pair:
    question: str
    output_a: str
    output_b: str
    criteria: str | None = None

    def swapped(self) -> "Pair":
        return Pair(self.question, self.output_b, self.output_a, self.criteria)


@dataclass(frozen=True, slots=True)
class Round:
    """One look at a pair. A failed round has an `error` and no `slot`."""

    slot: Slot | None
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    """Slot A's chance, from a judge that gives one."""
    cost: float | None = 0.0

    def to_dict(self) -> dict[str, Any]:
        return {"slot": self.slot, "reason": self.reason, "error": self.error, "probability": self.probability}


def resolve(forward: Slot, swapped: Slot) -> Winner:
    """Name a winner only if the same output won from both slots."""
    match forward, swapped:
        case Slot.A, Slot.B:
            return Winner.A
        case Slot.B, Slot.A:
            return Winner.B
        case _:
            return Winner.TIE


@dataclass(frozen=True, slots=True, eq=False)
class Comparison(Tabular):
    """A judge's verdict on a pair. It equals "a", "b" or "tie", and none of them when it is unscored."""

    winner: Winner | None
    reason: str
    error: str | None
    cost: float | None
    judge: str
    rounds: tuple[Round, ...] = ()
    """Output a shown first, then output b shown first. Empty for a panel, and for identical outputs."""
    votes: tuple["Comparison", ...] = ()
    """Each member's comparison, when the judge is a panel."""

    @property
    def consistent(self) -> bool | None:
        """Whether both orders agreed: for a panel, in every member that answered."""
        if self.winner is None:
            return None
        if self.rounds:
            return self.winner is not Winner.TIE or all(each.slot is Slot.TIE for each in self.rounds)
        return all(vote.consistent is not False for vote in self.votes)

    def __eq__(self, other: object) -> bool:
        verdict = other.winner if isinstance(other, Comparison) else other
        return self.winner is not None and self.winner == verdict

    def __hash__(self) -> int:
        return hash(self.winner)

    def __bool__(self) -> bool:
        return self.winner is not None

    def __str__(self) -> str:
        return self.winner or f"unscored: {self.error}"

    def to_rows(self) -> list[dict[str, Any]]:
        """This verdict, then each vote."""
        columns = ("judge", "winner", "consistent", "reason", "error", "cost")
        return [{column: getattr(each, column) for column in columns} for each in (self, *self.votes)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "winner": self.winner,
            "consistent": self.consistent,
            "reason": self.reason,
            "error": self.error,
            "cost": self.cost,
            "judge": self.judge,
            "rounds": [each.to_dict() for each in self.rounds],
            "votes": [vote.to_dict() for vote in self.votes],
        }
