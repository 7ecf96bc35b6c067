"""How reliably cases pass when each is tried several times.

pass^k is the chance that all of k trials of a case pass (Yao et al., 2024), and pass@k that at least one does (Chen et
al., 2021). Each is estimated without bias from a case's n trials, by the share of their subsets of k that do.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import comb, nan
from typing import NamedTuple

import numpy as np

from evenhand.core.figures import Interval
from evenhand.data.case import Case
from evenhand.evidence.grouped import grouped_mean, numbered

MOST_SKEW = 0.02
UNEVEN = "some cases have more trials than others, and so would weigh more"
MOST_K = 10
"""The figures are given for each k up to this, and for the number of trials itself."""


class TrialKeys(NamedTuple):
    """What may say which case a trial belongs to, from the surest. Each includes the model."""

    id: Hashable
    prompt_id: Hashable
    input: Hashable
    prompt: Hashable

    @classmethod
    def of(cls, case: Case) -> "TrialKeys":
        prompt = case.prompt
        values = (case.id, case.prompt_id, prompt.partition("\0")[0], prompt)
        return cls(*(None if value in (None, "") else hash((case.model, str(value))) for value in values))


@dataclass(frozen=True, slots=True)
class CaseTrials:
    """How one case's trials went."""

    passed: int
    failed: int
    asked: int
    """The trials that it should have had. Those that neither passed nor failed are unscored or missing."""

    def pass_all(self, k: int, unknown_pass: bool | None = None) -> float:
        """Return its pass^k, or NaN for too few trials. Unknown trials count as `unknown_pass`, or not at all."""
        passed, trials = self._counts(unknown_pass)
        return comb(passed, k) / comb(trials, k) if trials >= k else nan

    def pass_any(self, k: int, unknown_pass: bool | None = None) -> float:
        """Return its pass@k, in the same way."""
        passed, trials = self._counts(unknown_pass)
        return 1 - comb(trials - passed, k) / comb(trials, k) if trials >= k else nan

    def _counts(self, unknown_pass: bool | None) -> tuple[int, int]:
        if unknown_pass is None:
            return self.passed, self.passed + self.failed
        return self.asked - self.failed if unknown_pass else self.passed, self.asked


@dataclass(frozen=True, slots=True)
class TrialSummary:
    """One metric's figures over cases that were each tried several times.

    Attributes:
        pass_all: For each k, pass^k with a 95% interval that holds however the unscored trials would have gone.
        pass_any: The same for pass@k.
        flaky: The cases that both passed and failed.
        cases: How many cases there were.
        missing: How many trials are absent from the cases that have fewer than most.
    """

    pass_all: dict[int, Interval]
    pass_any: dict[int, Interval]
    flaky: list[str | int]
    cases: int
    missing: int = 0


def group_trials(keys: Sequence[TrialKeys], trials: Sequence[Hashable]) -> tuple[list[list[int]], str]:
    """Return the places of each case's rows, and the name of the key that tells cases apart.

    That is the first key which several trials share, and no two rows of one trial do. With none, there are no cases.
    """
    for name, column in zip(TrialKeys._fields, zip(*keys, strict=True), strict=False):
        places = defaultdict(list)
        for place, key in enumerate(column):
            places[(place,) if key is None else key].append(place)
        is_shared = len(places) < len(keys)
        if is_shared and all(len({trials[place] for place in own}) == len(own) for own in places.values()):
            return list(places.values()), name
    return [], ""


def are_uneven(cases: Sequence[Sequence[int]]) -> bool:
    """Return whether a mean over the rows could be `MOST_SKEW` from one in which each case weighs the same."""
    rows = sum(map(len, cases))
    return sum(abs(len(places) / rows - 1 / len(cases)) for places in cases) / 2 > MOST_SKEW


def usual_trials(cases: Sequence[Sequence[int]]) -> int:
    """Return the number of trials that most rows' cases have."""
    rows = Counter(len(places) for places in cases for _ in places)
    return max(rows, key=lambda trials: (rows[trials], trials))


def count_trials(passes: Sequence[bool | None], usual: int) -> CaseTrials:
    """Return a case's counts. One with fewer trials than is usual is taken to be missing the rest."""
    return CaseTrials(passes.count(True), passes.count(False), max(len(passes), usual))


def values_of_k(trials: int) -> list[int]:
    return sorted({*range(1, min(trials, MOST_K) + 1), trials})


def summarise_trials(
    cases: Sequence[CaseTrials], units: Sequence[Hashable], names: Sequence[str | int]
) -> TrialSummary | None:
    """Return pass^k and pass@k over some cases, or None if most had only one trial."""
    trials = min(case.asked for case in cases)
    if trials == 1:
        return None
    groups = numbered(units)

    def curve(value: Callable[[CaseTrials, int, bool | None], float]) -> dict[int, Interval]:
        points = {}
        for k in values_of_k(trials):
            seen, worst, best = (
                grouped_mean(np.array([value(case, k, unknown_pass) for case in cases]), groups)
                for unknown_pass in (None, False, True)
            )
            if seen and worst and best:
                points[k] = Interval(seen.estimate, min(seen.low, worst.low), max(seen.high, best.high))
        return points

    flaky = [name for name, case in zip(names, cases, strict=True) if case.passed and case.failed]
    return TrialSummary(curve(CaseTrials.pass_all), curve(CaseTrials.pass_any), flaky, len(cases))
