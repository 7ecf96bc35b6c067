"""Where a fitted cascade stops trusting its cheap judge, so that it agrees with the strong one on a share of the rows.

The strong judge is asked about a random sample. From the surest row down, cheap verdicts stand until the sample shows
one disagreement more than `tolerated`. For more than `allowed` to stay unseen above that cut, the first
`allowed + 1 + tolerated` disagreements must have had at most `tolerated` in the sample. That chance is hypergeometric,
whatever the judges are like, and is held to 5%.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

RISK = 0.05
FEWEST_TO_CORRECT = 10
"""With fewer sampled rows above the cut, no mean could be corrected, so no cheap verdict stands."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SamplePlan:
    """How a promise of agreement is kept on so many rows."""

    rows: int
    size: int
    """How many rows are sampled."""
    allowed: int
    """How many verdicts may differ from the strong judge's."""
    tolerated: int
    """How many sampled disagreements may lie above the cut."""

    @classmethod
    def of(cls, rows: int, agreement: float) -> "SamplePlan | None":
        """Return the plan, or None if the rows are too few for a sample to vouch for any of the others."""
        size = math.ceil(math.sqrt(rows / (1 - agreement)) - 1e-9)
        allowed = math.floor(rows * (1 - agreement) + 1e-9)
        if not FEWEST_TO_CORRECT <= size < rows:
            return None
        most = -1
        while allowed + 2 + most <= rows and hypergeometric_cdf(most + 1, rows, allowed + 2 + most, size) <= RISK:
            most += 1
        return None if most < 0 else cls(rows=rows, size=size, allowed=allowed, tolerated=most)

    def above_cut(self, surest_first: Sequence[int], agrees: Mapping[int, bool]) -> Sequence[int]:
        """Return the rows on which the cheap judge is trusted, with the sampled ones among them.

        Args:
            surest_first: The rows that the cheap judge passed, in an order that does not depend on the sample.
            agrees: For each sampled row, whether the strong judge passed it too.
        """
        disagreements = [place for place, row in enumerate(surest_first) if not agrees.get(row, True)]
        trusted = surest_first[: disagreements[self.tolerated]] if disagreements[self.tolerated :] else surest_first
        return trusted if sum(agrees.get(row, False) for row in trusted) >= FEWEST_TO_CORRECT else []


def vouched_for(
    trusted: Collection[int], sample: Collection[int], parts: Mapping[int, Collection[Hashable]]
) -> set[int]:
    """Return the trusted rows of which every part has enough evidence of its own. Fewer rows only help the promise.

    What the strong judge said must play no part. Parts that were kept for a clean sample would be corrected too little.

    Args:
        trusted: The rows above the cut.
        sample: The sampled rows.
        parts: For each row, the figures that it counts toward, such as its slices.
    """
    kept = set(trusted)
    while True:  # The rows that one part gives up no longer stand for those of another.
        evidence = Counter(part for row in kept.intersection(sample) for part in parts[row])
        lacking = {row for row in kept if any(evidence[part] < FEWEST_TO_CORRECT for part in parts[row])}
        if not lacking:
            return kept
        kept -= lacking


def hypergeometric_cdf(most: int, rows: int, marked: int, drawn: int) -> float:
    """Return the chance that at most so many of the marked rows are drawn. `scipy.stats` takes a second to import."""
    ways = sum(math.comb(marked, hits) * math.comb(rows - marked, drawn - hits) for hits in range(min(most, drawn) + 1))
    return ways / math.comb(rows, drawn)
