"""The cases of a unit that is too large for a sample to draw whole.

A question that is a quarter of the traffic would be in a sample all or not at all, and neither is like the source.
"""

from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from evenhand.data.case import Case
from evenhand.evidence.units import Digests, Units, digest

LARGE_UNIT = 10
"""A unit is large if it has more than this many times the median unit's cases."""


class CaseFinder:
    """Finds which of a unit's rows are one case: its models' answers, its trials and its raters' labels."""

    def __init__(self, *, has_labels: bool) -> None:
        self._has_labels = has_labels
        self._names, self._questions, self._attempts = array("q"), array("q"), array("q")
        self._is_named = array("b")

    def add(self, case: Case, content: int) -> None:
        """Add a case as it was read. `content` is a hash of its row."""
        name = None
        if case.has_own_id:
            name = str(case.id)
        elif self._has_labels and case.output is not None:  # Rows with one output may be several raters' labels for it.
            name = f"{case.prompt}\0{case.shown('output')}"
        self._names.append(content if name is None else digest(name))
        self._is_named.append(name is not None)
        self._questions.append(hash((case.key("input"), case.key("expected"))))
        self._attempts.append(digest(f"{case.model}\0{case.trial}"))

    def cases(self, units: Units, links: Iterable[Digests]) -> Digests:
        """Return a key for each row, which is equal within a case. Each of `links` joins rows that are one case."""
        keys, attempts = units.keys + np.array(self._names), np.array(self._attempts)
        keys += np.where(np.array(self._is_named), 0, _occurrences(keys))  # Copies with no id are cases of their own.
        cases = units.divided(keys)
        for each in (*links, where_one_each(units.keys, attempts)):
            cases = cases.joined(each)

        # Where nothing else tells, each model's or trial's nth answer to a question goes with the others' nth.
        _, firsts, numbers = np.unique(cases.keys, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        least_attempt = attempts[firsts]
        np.minimum.at(least_attempt, numbers, attempts)
        questions = (units.keys + np.array(self._questions))[firsts[order]]
        nth = np.zeros_like(keys)
        nth[firsts[order]] = questions + _occurrences(questions + least_attempt[order])
        return cases.joined(nth).keys


def in_large_units(units: Digests, cases: Digests) -> NDArray[np.bool_]:
    """Return, for each row, whether its unit is large. The arguments have each row's unit and case."""
    numbers = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(numbers[np.unique(cases, return_index=True)[1]])
    return np.asarray(sizes > LARGE_UNIT * np.median(sizes))[numbers]


def where_one_each(keys: Digests, owners: Digests) -> Digests:
    """Return the keys that several owners, such as models, share, each on one row, with 0 for any other."""
    if not keys.any():
        return keys
    _, numbers, rows = np.unique(keys, return_inverse=True, return_counts=True)
    distinct_owners = np.bincount(np.unique(np.stack([numbers, owners]), axis=1)[0])
    return np.where(((rows > 1) & (rows == distinct_owners))[numbers], keys, 0)


def _occurrences(keys: Digests) -> Digests:
    """Return, for each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(keys)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
