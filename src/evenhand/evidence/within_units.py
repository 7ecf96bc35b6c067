"""Whether some of these very units fail more often than they did. Their trials can show that, however few they are.

It says nothing of other cases like them, as `paired.py` does.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from math import comb

import numpy as np

from evenhand.evidence.observations import Observation
from evenhand.evidence.paired import DRAWS, TINY


def shuffled_trials_p_value(observations: Iterable[Observation]) -> float:
    """Return the p-value of a fall, given that with no change a unit's trials could as well be dealt to either side.

    Each unit gets Fisher's exact test. The product of those p-values is compared with that of seeded random deals.
    """
    return tables_p_value(_tables(observations))


def tables_p_value(tables: Iterable[tuple[int, int, int, int]]) -> float:
    """Return that p-value from each unit's trials before and after, its failures in all, and its failures after."""
    rng = np.random.default_rng(0)
    seen, dealt = 0.0, np.zeros(DRAWS)
    # Sorted, so that the deals do not depend on the order of the rows.
    for (before, after, failures, failed_after), units in sorted(Counter(tables).items()):
        splits = range(max(0, failures - before), min(failures, after) + 1)
        deals = comb(before + after, failures)
        chances = np.array([comb(after, each) * comb(before, failures - each) / deals for each in splits])
        surprises = -np.log(np.maximum(chances[::-1].cumsum()[::-1], np.finfo(float).tiny))
        seen += units * surprises[splits.index(failed_after)]
        dealt += rng.multinomial(units, chances, DRAWS) @ surprises
    return (1 + int(np.sum(dealt >= seen - TINY))) / (1 + DRAWS)


def _tables(observations: Iterable[Observation]) -> Iterator[tuple[int, int, int, int]]:
    """Yield each unit's trials before and after, its failures in all, and its failures after.

    A unit's rows in one trial may fail together, so they are one trial, which fails if any of them does.
    """
    units: defaultdict[Hashable, tuple[dict[Hashable, bool], ...]] = defaultdict(lambda: ({}, {}))
    for each in observations:
        for side, mark in zip(units[each.unit], (each.same_trial or each.before, each.after), strict=True):
            if mark.score is not None:
                side[each.trial] = side.get(each.trial, False) or mark.failed
    for before, after in units.values():
        yield len(before), len(after), sum(before.values()) + sum(after.values()), sum(after.values())
