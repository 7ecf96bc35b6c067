"""Cases drawn at random, more at each look, until the whole and each slice are settled."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from evenhand.core.text import counted, fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceKey, Slicer
from evenhand.evidence.boundaries import nominal_levels

LEVEL = 0.05
LOOKS = 10
FEWEST = 20  # Nothing is settled on fewer cases, unless they are all that there are.

SliceOrWhole = SliceKey | None
"""A slice, or None for the whole."""


@dataclass(frozen=True, slots=True)
class AdaptiveSample:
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


class StoppingRule:
    """Each iteration gives the cases that are new at one look. Unless `adaptive`, one look sees them all.

    Once the whole is settled, only the slices that are not get more cases, and those do not count toward the whole.
    So every part's sample is a random one of that part. A higher `power` keeps more of the 5% for the last looks.
    """

    def __init__(
        self, cases: Sequence[Case], slicer: Slicer, adaptive: bool = True, seed: int = 0, power: float = 2
    ) -> None:
        self._power = power
        self._one_task = len({case.group for case in cases}) == 1
        self._waiting = [(case, self.group_of(case), slicer.keys(case)) for case in cases]
        self._drawn: list[tuple[Case, str, list[SliceKey]]] = []
        # By hash, so that a file with a few more rows is drawn much as before, and the cache serves it.
        order = sorted({group for _, group, _ in self._waiting}, key=lambda group: (fingerprint(seed, group), group))
        ends = _sizes(len(order)) if adaptive else [len(order)]
        self._first_look = {group: bisect_right(ends, place) for place, group in enumerate(order)}
        self._fractions = tuple(end / len(order) for end in ends)
        self._reached: dict[SliceOrWhole, int] = {part: 0 for _, _, keys in self._waiting for part in (None, *keys)}
        self._open = set(self._reached)

    def __iter__(self) -> Iterator[list[Case]]:
        for look in range(len(self._fractions)):
            if not self._open:
                return
            self._reached |= dict.fromkeys(self._open, look)
            waiting, self._waiting, known = self._waiting, [], len(self._drawn)
            for each in waiting:
                (self._drawn if self.parts_of(*each[1:]) else self._waiting).append(each)
            yield [case for case, _, _ in self._drawn[known:]]

    def group_of(self, case: Case) -> str:
        """Cases that share an input are drawn and counted together, unless it is one task such as "Summarise this"."""
        return f"\0{case.id}" if self._one_task else case.group

    def parts_of(self, group: str, slices: Sequence[SliceKey]) -> list[SliceOrWhole]:
        """Those whose sample holds such a case."""
        return [part for part in (None, *slices) if self._first_look[group] <= self._reached.get(part, -1)]

    def level(self, part: SliceOrWhole, tests: int = 1) -> float:
        """What stands in for 5% at the part's last look, for a family of so many tests."""
        if len(self._fractions) == 1:
            return LEVEL
        return tests * nominal_levels(self._fractions, LEVEL / tests, self._power)[self._reached[part]]

    def settle(self, settled: Container[SliceOrWhole]) -> None:
        seen = Counter(part for _, group, keys in self._drawn for part in self.parts_of(group, keys))
        done = {part for part in self._reached if part in settled and seen[part] >= FEWEST}
        # While every slice goes on, so does the whole, at no further cost.
        stops = None in done and (len(done) > 1 or len(self._reached) == 1)
        self._open = self._reached.keys() - (done if stops else ())

    @property
    def sample(self) -> AdaptiveSample:
        overall = sum(bool(self.parts_of(group, ())) for _, group, _ in self._drawn)
        return AdaptiveSample(overall, len(self._drawn) - overall, len(self._drawn) + len(self._waiting))


def _sizes(count: int) -> list[int]:
    """A look at each tenth. A large file also gets earlier ones, which cost next to nothing in strictness."""
    shares = [*(look / LOOKS for look in range(1, LOOKS)), *(1 / LOOKS / 2**halvings for halvings in range(1, 20))]
    return sorted({count, *(size for share in shares if (size := ceil(count * share - 1e-9)) >= FEWEST)})
