"""Drawing cases at random, more at each look, until the whole and each slice are settled."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import ceil
from operator import or_

from evenhand.core.advice import option
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceKey, Slicer
from evenhand.evidence.boundaries import nominal_levels
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.observations import SliceOrWhole
from evenhand.evidence.units import name_units
from evenhand.jobs.on_disk import DiskList

LOOKS = 10
FEWEST = 20  # Nothing is settled on fewer units, unless they are all that there are.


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
        further = f" {self.for_slices:,} more were judged for the slices still in doubt." if self.for_slices else ""
        return f"Stopped after {self.cases:,} of {counted(self.of, 'case')}, drawn at random.{further}"


@dataclass(frozen=True, slots=True)
class DrawnCase:
    """A case's place among all the cases, with its unit and its slices."""

    place: int
    unit: int
    """The unit's place in the order of the draw."""
    slices: tuple[SliceKey, ...]


class StoppingRule:
    """Draws whole units at random, more at each look. Each iteration gives the cases that are new at one look.

    Unless `adaptive`, one look sees them all. Once the whole is settled, only the slices that are not get more cases,
    and those do not count toward the whole. So every part's sample is a random one of that part. A higher `power` keeps
    more of the 5% for the last looks. `cases` is read several times, and not kept.
    """

    def __init__(
        self, cases: Iterable[Case], slicer: Slicer, adaptive: bool = True, seed: int = 0, power: float = 2
    ) -> None:
        self._power = power
        names, self.units = name_units(cases)
        # By hash, so that a file with a few more rows is drawn much as before, and the cache serves it.
        order = sorted(set(names), key=lambda name: (fingerprint(seed, name), name))
        self.unit_names = DiskList(order)
        units = {name: unit for unit, name in enumerate(order)}
        self._waiting = [
            DrawnCase(place, units[names[place]], tuple(slicer.keys(case))) for place, case in enumerate(cases)
        ]
        self._drawn: list[DrawnCase] = []
        self._fewest = _fewest_units(cases, self._waiting) if adaptive else {}
        if FEWEST < len(order) <= self._fewest.get(None, 0):
            why = "Some units, such as a repeated question, have so many cases that they could overturn a verdict."
            warn_all([f"{option('adaptive')} cannot stop early here. {why} To judge fewer, give {option('sample')}."])
            adaptive = False
        self._sizes = _sizes(len(order)) if adaptive else [len(order)]
        self._fractions = tuple(size / len(order) for size in self._sizes)
        self._last_look: dict[SliceOrWhole, int] = {part: 0 for each in self._waiting for part in (None, *each.slices)}
        self._unsettled = set(self._last_look)

    def __iter__(self) -> Iterator[list[DrawnCase]]:
        for look in range(len(self._fractions)):
            if not self._unsettled:
                return
            self._last_look |= dict.fromkeys(self._unsettled, look)
            new = [each for each in self._waiting if self.parts_of(each.unit, each.slices)]
            self._waiting = [each for each in self._waiting if not self.parts_of(each.unit, each.slices)]
            self._drawn += new
            yield new

    def parts_of(self, unit: int, slices: Sequence[SliceKey]) -> list[SliceOrWhole]:
        """Return the parts whose sample holds a case of this unit and these slices."""
        first_look = bisect_right(self._sizes, unit)
        return [part for part in (None, *slices) if first_look <= self._last_look.get(part, -1)]

    def level(self, part: SliceOrWhole, tests: int = 1) -> float:
        """Return what stands in for 5% at the part's last look, for a family of so many tests."""
        if len(self._fractions) == 1:
            return LEVEL
        return tests * nominal_levels(self._fractions, LEVEL / tests, self._power)[self._last_look[part]]

    def settle(self, settled: Container[SliceOrWhole]) -> None:
        """Stop drawing for these parts, if they have enough units."""
        units_in_parts = {(each.unit, part) for each in self._drawn for part in self.parts_of(each.unit, each.slices)}
        seen = Counter(part for _, part in units_in_parts)
        done = {part for part in self._last_look if part in settled and seen[part] >= self._fewest.get(part, 0)}
        # While every slice goes on, so does the whole, at no further cost.
        stops = None in done and (len(done) > 1 or len(self._last_look) == 1)
        self._unsettled = self._last_look.keys() - (done if stops else ())

    @property
    def sample(self) -> AdaptiveSample:
        overall = sum(bool(self.parts_of(each.unit, ())) for each in self._drawn)
        return AdaptiveSample(overall, len(self._drawn) - overall, len(self._drawn) + len(self._waiting))


def _fewest_units(cases: Iterable[Case], placed: Iterable[DrawnCase]) -> dict[SliceOrWhole, float]:
    """Return how many units must be drawn before the whole, or each slice, can be settled.

    A few large units may hold many of the rows, and those drawn so far say nothing of them. So the more the largest
    outweighs the average, for any one model, the more units are needed.
    """
    sizes: defaultdict[SliceOrWhole, defaultdict[str | None, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for case, each in zip(cases, placed, strict=True):
        for part in (None, *each.slices):
            sizes[part][case.model][each.unit] += 1
    fewest = {}
    for part, by_model in sizes.items():
        for_any_model = reduce(or_, by_model.values())  # One model may have a large unit and no other.
        ratio = max(max(each.values()) * len(each) / each.total() for each in (for_any_model, *by_model.values()))
        fewest[part] = FEWEST * ratio**2
    return fewest


def _sizes(count: int) -> list[int]:
    """Return how many units each look sees. There is one at each tenth, and a large file gets earlier ones too."""
    shares = [*(look / LOOKS for look in range(1, LOOKS)), *(1 / LOOKS / 2**halvings for halvings in range(1, 20))]
    return sorted({count, *(size for share in shares if (size := ceil(count * share - 1e-9)) >= FEWEST)})
