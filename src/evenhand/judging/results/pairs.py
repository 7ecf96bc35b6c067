"""Two outputs against each other, in both orders."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NoReturn, TypeVar

from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost, total_cost
from evenhand.core.secrets import hide_fields
from evenhand.data.case import Pair
from evenhand.report.displayable import Displayable

Share = TypeVar("Share")


class Slot(StrEnum):
    """A position in the judge's prompt."""

    A = "A"
    B = "B"
    TIE = "tie"

    @property
    def share(self) -> float:
        """The first slot's share of the win."""
        return Winner(self.lower()).share


class Winner(StrEnum):
    """Which output won: "a", "b" or "tie". It equals that text, and is neither true nor false."""

    A = "a"
    B = "b"
    TIE = "tie"

    @property
    def share(self) -> float:
        """Output a's share of the win."""
        return {"a": 1.0, "b": 0.0, "tie": 0.5}[self.value]

    def __bool__(self) -> NoReturn:
        raise TypeError('A winner is neither true nor false. Compare it, as in `== "a"` or `is not None`.')


@dataclass(frozen=True, slots=True)
class Round:
    """A verdict on a pair in one order. A failed round has an `error` and no `slot`."""

    slot: Slot | None
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    """Slot A's chance, from a judge that gives one."""
    cost: Cost = 0.0

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "error"))


def share_of(forward: Share, swapped: Share) -> Share:
    """Output a's part of the win, from its part in each order, or from arrays of them. A win and a tie count 0.75."""
    share: Share = (forward + swapped) / 2  # type: ignore[operator]
    return share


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
class Comparison(Displayable):
    """A judge's verdict on a pair. It equals "a", "b" or "tie", and none of them when it is unscored."""

    winner: Winner | None
    share: float | None
    """Output a's part of the win, as a ranking counts it."""
    reason: str
    error: str | None
    cost: Cost
    judge: str
    rounds: tuple[Round, ...] = ()
    """Output a shown first, then output b shown first. Empty for a panel, and for identical or blank outputs."""
    votes: tuple["Comparison", ...] = ()
    """Each member's comparison, when the judge is a panel."""
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them."""
    passed: bool | None = field(default=None, repr=False, metadata={"stored": False})
    """Whether the verdict is one that `check.compare` asked for. It is None wherever none was asked for."""

    derived = ("consistent",)

    @classmethod
    def of(cls, forward: Round, swapped: Round, judge: str) -> "Comparison":
        """One judge's verdict from both orders. Each counts half, unless the judge gives probabilities."""
        rounds, cost = (forward, swapped), total_cost((forward.cost, swapped.cost))
        if forward.slot is None or swapped.slot is None:
            return cls(None, None, "", forward.error or swapped.error or "no verdict", cost, judge, rounds)
        share = share_of(forward.slot.share, 1 - swapped.slot.share)
        if forward.probability is not None and swapped.probability is not None:
            lean = forward.probability - swapped.probability
            share = 0.5 if abs(lean) < 1e-9 else float(lean > 0)
        slots = forward.slot, swapped.slot
        return cls(resolve(*slots), share, _why(*slots), None, cost, judge, rounds)

    @property
    def leader(self) -> Winner | None:
        """The output with the greater share. It need not have won in both orders."""
        if self.share is None:
            return None
        return Winner.TIE if self.share == 0.5 else Winner.A if self.share > 0.5 else Winner.B

    @property
    def halves(self) -> tuple[float, float] | None:
        """Output a's part in two orders that would give this share, for a verdict with no rounds, such as a panel's."""
        return None if self.share is None else (math.ceil(2 * self.share) / 2, math.floor(2 * self.share) / 2)

    def slots(self) -> Iterator[tuple[Slot, Slot]]:
        """What the judge picked in the two orders: for a panel, each member that answered."""
        match [each.slot for each in self.rounds]:
            case [Slot() as forward, Slot() as swapped]:
                yield forward, swapped
            case []:
                for vote in self.votes:
                    yield from vote.slots()

    @property
    def consistent(self) -> bool | None:
        """Whether both orders agreed."""
        return None if self.winner is None else all(first.share + second.share == 1 for first, second in self.slots())

    @property
    def explanation(self) -> str:
        """The error, or the judge's own words where both orders agree, or else how they differed."""
        return self.error or (self.rounds[0].reason if self.rounds and self.consistent else "") or self.reason

    def __eq__(self, other: object) -> bool:
        verdict = other.winner if isinstance(other, Comparison) else other
        return self.winner is not None and self.winner == verdict

    def __hash__(self) -> int:
        return hash(self.winner)

    def __bool__(self) -> bool:
        if self.passed is None:
            raise TypeError(
                'A comparison is neither true nor false. Compare it, as in `== "a"`, or look at its `error`.'
            )
        return self.passed

    def __str__(self) -> str:
        return f"unscored: {self.error}" if self.winner is None else self.winner.value

    def to_rows(self) -> list[dict[str, Any]]:
        """This verdict, then each vote."""
        columns = ("judge", "winner", "consistent", "reason", "error", "cost")
        return [
            {column: getattr(each, column) for column in columns} | {"winner": plain_winner(each.winner)}
            for each in (self, *self.votes)
        ]


def plain_winner(winner: Winner | None) -> str | None:
    """Return a winner as ordinary text, for rows and JSON, whose readers may test any value for truth."""
    return None if winner is None else winner.value


def _why(forward: Slot, swapped: Slot) -> str:
    if (winner := resolve(forward, swapped)) is not Winner.TIE:
        return f"Output {winner} won in both orders."
    if forward is not swapped:
        return "One order was a tie, so neither output won in both."
    if forward is Slot.TIE:
        return "The judge called a tie in both orders."
    return f"The judge followed position: it chose the {'first' if forward is Slot.A else 'second'} slot both times."


@dataclass(frozen=True, slots=True)
class ComparedPair:
    pair: Pair
    comparison: Comparison

    @property
    def flags(self) -> dict[str, bool]:
        verdict = self.comparison
        split = len({vote.winner for vote in verdict.votes} - {None}) > 1
        return {"flipped": verdict.consistent is False, "unscored": verdict.winner is None, "split": split}

    def to_dict(self) -> dict[str, Any]:
        """`winner` is the output with the greater share, as in the ranking."""
        pair = self.pair
        shown = {"prompt": pair.question, "model_a": pair.a.model, "model_b": pair.b.model}
        outputs = {"output_a": pair.output_a, "output_b": pair.output_b}
        given = {name: getattr(pair.a, name) for name in ("system", "context", "expected")}
        own = {"metadata": pair.metadata, "metadata_a": pair.a.metadata, "metadata_b": pair.b.metadata}
        verdict: dict[str, Any] = to_json_data(self.comparison) | {"winner": plain_winner(self.comparison.leader)}
        return shown | outputs | given | own | verdict
