"""Counts of the calls, tokens and dollars that a job or a run has used."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, dollars


class Account(NamedTuple):
    """The model and the purpose, such as a metric, that spending is booked to."""

    model: str
    purpose: str


@dataclass(slots=True)
class Usage:
    """What a job or a run sent, reused and spent.

    Attributes:
        calls: Requests sent, retries included.
        cached: Replies reused.
        cost: Dollars spent, or None if some call has no known price.
        spent: Dollars for the calls that have a price.
        saved: What the reused replies first cost.
        unpriced: Calls that have no known price.
        replies: Replies that came with a token count. The counts below are of these, and calibrate later estimates.
        request_bytes: The size of their requests.
        input_tokens: Their input tokens.
        cached_tokens: The input tokens that the provider read from its prompt cache.
        output_tokens: Their output tokens.
    """

    calls: int = 0
    cached: int = 0
    spent: float = 0.0
    saved: float = 0.0
    unpriced: int = 0
    replies: int = 0
    request_bytes: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    @property
    def cost(self) -> Cost:
        """The dollars spent, or None if some call has no known price."""
        return None if self.unpriced else self.spent

    def add(self, amounts: Mapping[str, float]) -> None:
        """Increase the counts in place.

        Args:
            amounts: How much to add to each field, by the field's name.
        """
        for name, amount in amounts.items():
            setattr(self, name, getattr(self, name) + amount)

    def __add__(self, other: "Usage") -> "Usage":
        totals = {name: getattr(self, name) + getattr(other, name) for name in self.__slots__}
        return Usage(**totals)

    def __str__(self) -> str:
        saved = f", saved {dollars(self.saved)}" if self.saved else ""
        cost = "cost unknown" if self.unpriced else f"spent {dollars(self.spent)}"
        return f"{counted(self.calls, 'call')}, {self.cached:,} cached, {cost}{saved}"

    def to_dict(self) -> dict[str, Any]:
        """Return the calls, the cached replies and the cost, for JSON. `spent` is None if a price is unknown."""
        return {"calls": self.calls, "cached": self.cached, "spent": self.cost}
