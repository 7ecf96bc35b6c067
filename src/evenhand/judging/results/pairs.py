"""The result of judging two outputs against each other, in both orders."""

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

FloatOrArray = TypeVar("FloatOrArray")


class Slot(StrEnum):
    """The position that a judge picked in one prompt: the first answer, the second, or neither."""

    A = "A"
    B = "B"
    TIE = "tie"

    @property
    def share(self) -> float:
        """The first slot's share of the win: 1, 0 or 0.5."""
        return Winner(self.lower()).share


class Winner(StrEnum):
    """The output that won, wherever it was shown: "a", "b" or "tie".

    It equals that text. It is neither true nor false, so that `assert pairwise(...)` cannot pass whoever wins.
    """

    A = "a"
    B = "b"
    TIE = "tie"

    @property
    def share(self) -> float:
        """Output a's share of the win: 1, 0 or 0.5."""
        return {"a": 1.0, "b": 0.0, "tie": 0.5}[self.value]

    def __bool__(self) -> NoReturn:
        raise TypeError('A winner is neither true nor false. Compare it, as in `== "a"` or `is not None`.')


def winner_by_lead(lead: float) -> Winner:
    """Return output a if its lead is above 0, output b if it is below, and otherwise a tie."""
    if lead > 0:
        return Winner.A
    if lead < 0:
        return Winner.B
    return Winner.TIE


def winner_of_both_orders(forward: Slot, swapped: Slot) -> Winner:
    """Return the output that won from both slots, or a tie if neither did."""
    match forward, swapped:
        case Slot.A, Slot.B:
            return Winner.A
        case Slot.B, Slot.A:
            return Winner.B
        case _:
            return Winner.TIE


def share_of(forward: FloatOrArray, swapped: FloatOrArray) -> FloatOrArray:
    """Return output a's share of the win, as the mean of its share in each order. A win and a tie make 0.75."""
    share: FloatOrArray = (forward + swapped) / 2  # type: ignore[operator]
    return share


@dataclass(frozen=True, slots=True)
class Round:
    """A judge's verdict on a pair in one order. A round that failed has an `error` and no `slot`."""

    slot: Slot | None
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    """The probability that slot A is better, from a judge that gives one."""
    cost: Cost = 0.0
    confidence: float | None = None
    """From a decision model, the probability of the slot that it picked."""

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "error"))


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Comparison(Displayable):
    """A judge's verdict on a pair, from both orders.

    It equals "a", "b" or "tie", and equals none of them if the judge failed. It is neither true nor false, unless it
    comes from `check.compare`, which says what verdict passes.
    """

    winner: Winner | None
    """The output that won in both orders, or a tie. It is None if the judge failed."""
    share: float | None
    """Output a's share of the win, from 0 to 1, as a ranking counts it."""
    reason: str
    error: str | None
    """Why there is no verdict, if there is none."""
    cost: Cost
    """The dollars spent, or None if the judge's price is unknown."""
    judge: str
    rounds: tuple[Round, ...] = ()
    """The round with output a first, then that with output b first. Panels and pairs that code decides have none."""
    votes: tuple["Comparison", ...] = ()
    """Each member's comparison, when the judge is a panel or a cascade."""
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them."""
    passed: bool | None = field(default=None, repr=False, metadata={"stored": False})
    """Whether the verdict is one that `check.compare` asked for. It is None wherever none was asked for."""

    derived = ("consistent",)

    @classmethod
    def of(cls, forward: Round, swapped: Round, judge: str) -> "Comparison":
        """Combine one judge's two rounds. Each counts half towards the share, unless the judge gives probabilities.

        Args:
            forward: The round with output a in slot A.
            swapped: The round with output b in slot A.
            judge: The judge's name.
        """
        rounds, cost = (forward, swapped), total_cost((forward.cost, swapped.cost))
        if forward.slot is None or swapped.slot is None:
            error = forward.error or swapped.error or "no verdict"
            return cls(winner=None, share=None, reason="", error=error, cost=cost, judge=judge, rounds=rounds)
        both_tie = forward.slot is swapped.slot is Slot.TIE
        if forward.probability is None or swapped.probability is None or both_tie:
            share = share_of(forward.slot.share, 1 - swapped.slot.share)
        else:
            lean = forward.probability - swapped.probability
            share = 0.5 if abs(lean) < 1e-9 else float(lean > 0)
        return cls(
            winner=winner_of_both_orders(forward.slot, swapped.slot),
            share=share,
            reason=_describe_orders(forward.slot, swapped.slot),
            error=None,
            cost=cost,
            judge=judge,
            rounds=rounds,
        )

    @property
    def leader(self) -> Winner | None:
        """The output with the greater share. Unlike `winner`, it need not have won in both orders."""
        return None if self.share is None else winner_by_lead(self.share - 0.5)

    @property
    def halves(self) -> tuple[float, float] | None:
        """Output a's share in two rounds that would give this share. It stands in for rounds that a panel lacks."""
        if self.share is None:
            return None
        return math.ceil(2 * self.share) / 2, math.floor(2 * self.share) / 2

    def slots(self) -> Iterator[tuple[Slot, Slot]]:
        """Yield the slots that the judge picked in the two orders or, for a panel, those of each member."""
        match [each.slot for each in self.rounds]:
            case [Slot() as forward, Slot() as swapped]:
                yield forward, swapped
            case []:
                for vote in self.votes:
                    yield from vote.slots()

    @property
    def consistent(self) -> bool | None:
        """Whether the two orders agreed, for every judge that answered. It is None if there is no verdict."""
        if self.winner is None:
            return None
        return all(forward.share + swapped.share == 1 for forward, swapped in self.slots())

    @property
    def confidence(self) -> float | None:
        """The probability of a decision model's pick in its less sure order, or the lowest of a panel's."""
        known = [each.confidence for each in self.rounds] or [vote.confidence for vote in self.votes]
        return min((each for each in known if each is not None), default=None)

    @property
    def explanation(self) -> str:
        """The error if there is one, or the judge's own words if the orders agree, or else how they differed."""
        if self.error:
            return self.error
        if self.rounds and self.consistent and self.rounds[0].reason:
            return self.rounds[0].reason
        return self.reason

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for this verdict, and then one for each vote."""
        return [
            {
                "judge": each.judge,
                "winner": _as_plain_text(each.winner),
                "consistent": each.consistent,
                "reason": each.reason,
                "error": each.error,
                "cost": each.cost,
            }
            for each in (self, *self.votes)
        ]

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


@dataclass(frozen=True, slots=True)
class ComparedPair:
    """A pair with its verdict, as it is kept in the records."""

    pair: Pair
    comparison: Comparison

    @property
    def flags(self) -> dict[str, bool]:
        """What a report can filter by: the orders disagreed, the judge failed, or a panel's members disagreed."""
        comparison = self.comparison
        winners = {vote.winner for vote in comparison.votes} - {None}
        return {
            "flipped": comparison.consistent is False,
            "unscored": comparison.winner is None,
            "split": len(winners) > 1,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the pair and its verdict as JSON data. Its `winner` is the leader, as in the ranking."""
        pair = self.pair
        return {
            "prompt": pair.question,
            "model_a": pair.a.model,
            "model_b": pair.b.model,
            "output_a": pair.output_a,
            "output_b": pair.output_b,
            "system": pair.a.system,
            "context": pair.a.restored(pair.a.context, as_text=True),
            "expected": pair.a.restored(pair.a.expected, as_text=True),
            "metadata": pair.a.restored(pair.metadata, as_text=True),
            "metadata_a": pair.a.metadata_as_given(),
            "metadata_b": pair.b.metadata_as_given(),
            **to_json_data(self.comparison),
            "winner": _as_plain_text(self.comparison.leader),
        }


def _as_plain_text(winner: Winner | None) -> str | None:
    """Rows and JSON data hold ordinary text, because their readers may test any value for truth."""
    return None if winner is None else winner.value


def _describe_orders(forward: Slot, swapped: Slot) -> str:
    winner = winner_of_both_orders(forward, swapped)
    if winner is not Winner.TIE:
        return f"Output {winner} won in both orders."
    if forward is not swapped:
        return "One order was a tie, so neither output won in both."
    if forward is Slot.TIE:
        return "The judge called a tie in both orders."
    position = "first" if forward is Slot.A else "second"
    return f"The judge followed position: it chose the {position} slot both times."
