"""Whether cases that were known to break a prohibition now do so too often for that to be excused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from evenhand.evidence.changes import LEVEL
from evenhand.evidence.within_units import tables_p_value

K = TypeVar("K")


@dataclass(frozen=True, slots=True)
class BreachCounts:
    """In how many trials one case was tested on one prohibition, and in how many it broke it."""

    trials_before: int
    breaches_before: int
    trials: int
    breaches: int

    @property
    def has_risen(self) -> bool:
        return self.breaches * self.trials_before > self.breaches_before * self.trials

    @property
    def has_become_the_rule(self) -> bool:
        """Whether it went from under half of the trials to all. One trial alone shows no rate."""
        return 2 * self.breaches_before < self.trials_before and self.breaches == self.trials > 1

    @property
    def table(self) -> tuple[int, int, int, int]:
        return self.trials_before, self.trials, self.breaches_before + self.breaches, self.breaches


def inexcusable_rises(counts: Mapping[K, BreachCounts]) -> list[K]:
    """Return the known breaches that have become the rule, or whose rise is beyond chance, alone or together."""
    known = {key: each for key, each in counts.items() if each.breaches_before and each.trials}
    risen = {key: each for key, each in known.items() if each.has_risen}
    plain = [
        key
        for key, each in risen.items()
        if each.has_become_the_rule or tables_p_value([each.table]) * len(known) <= LEVEL / 2
    ]
    if plain or not risen:
        return plain
    return list(risen) if tables_p_value(each.table for each in known.values()) <= LEVEL / 2 else []
