"""Cases drawn at random, more at each look, until the whole and each slice are settled."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from evenhand.cases.slices import Key, Slicer
from evenhand.core.cases import Case
from evenhand.core.text import counted, fingerprint
from evenhand.stats.boundaries import nominal_levels

LEVEL = 0.05
LOOKS = 10
FEWEST = 20  # Nothing is settled on fewer cases, unless they are all that there are.

Part = Key | None
"""A slice, or None for the whole."""


@dataclass(frozen=True, slots=True)
class Sample:
    """How much an adaptive job judged."""

    cases: int
    """Those behind the overall figures."""
    for_slices: int
    """Further ones, judged only for slices that were still in doubt."""
    of: int

    def __str__(self) -> str:
        if self.cases == self.of:
            return f"All {counted(self.of, 'case')} were needed."
        further = f" {self.for_slices:,} more were judged for the slices still in doubt." * bool(self.for_slices)
        return f"Stopped after {self.cases:,} of {counted(self.of, 'case')}, drawn at random.{further}"


class Looks:
    """Each iteration gives the places of the cases that are new at one look. Unless `adaptive`, one look sees all.

    Once the whole is settled, only the slices that are not get more cases, and those do not count toward the whole.
    So every part's sample is a random one of that part.
    """

    def __init__(self, cases: Sequence[Case], slicer: Slicer, adaptive: bool = True, seed: int = 0) -> None:
        self._parts: list[list[Part]] = [[None, *slicer.keys(case)] for case in cases]
        groups = [case.group for case in cases] if adaptive else [""] * len(cases)
        # By hash, so that a file with a few more rows is drawn much as before, and the cache serves it.
        order = sorted(set(groups), key=lambda group: (fingerprint(seed, group), group))
        ends = _sizes(len(order))
        first_look = {group: bisect_right(ends, place) for place, group in enumerate(order)}
        self._first_look = [first_look[group] for group in groups]
        self._fractions = tuple(end / len(order) for end in ends)
        self._reached = {part: 0 for parts in self._parts for part in parts}
        self._open = set(self._reached)
        self._drawn: set[int] = set()

    def __iter__(self) -> Iterator[list[int]]:
        for look in range(len(self._fractions)):
            if not self._open:
                return
            self._reached |= dict.fromkeys(self._open, look)
            new = [place for place in range(len(self._parts)) if place not in self._drawn and self.parts_of(place)]
            self._drawn.update(new)
            yield new

    def parts_of(self, place: int) -> list[Part]:
        """Those whose sample holds this case."""
        return [part for part in self._parts[place] if self._first_look[place] <= self._reached[part]]

    def level(self, part: Part, tests: int = 1) -> float:
        """What stands in for 5% at the part's last look, for a family of so many tests."""
        if len(self._fractions) == 1:
            return LEVEL
        return tests * nominal_levels(self._fractions, LEVEL / tests)[self._reached[part]]

    def settle(self, settled: Container[Part]) -> None:
        seen = Counter(part for place in self._drawn for part in self.parts_of(place))
        done = {part for part in self._reached if part in settled and seen[part] >= FEWEST}
        # While every slice goes on, so does the whole, at no further cost.
        stops = None in done and (len(done) > 1 or len(self._reached) == 1)
        self._open = self._reached.keys() - (done if stops else ())

    @property
    def sample(self) -> Sample:
        overall = sum(None in self.parts_of(place) for place in self._drawn)
        return Sample(overall, len(self._drawn) - overall, len(self._parts))


def _sizes(count: int) -> list[int]:
    """A look at each tenth. A large file also gets earlier ones, which cost next to nothing in strictness."""
    shares = [*(look / LOOKS for look in range(1, LOOKS)), *(1 / LOOKS / 2**halvings for halvings in range(1, 20))]
    return sorted({count, *(size for share in shares if (size := ceil(count * share - 1e-9)) >= FEWEST)})
