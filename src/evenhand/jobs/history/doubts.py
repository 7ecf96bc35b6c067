"""Falls that raised no alarm and yet cannot be passed. Each stands until later runs show that the level is back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from evenhand.core.outcomes import reaches
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.drift import (
    FEWEST_TO_KNOW_DAYS,
    SHORTEST_LASTING,
    Fall,
    Precision,
    find_early_fall,
    find_lasting_falls,
    is_back,
    is_far_below,
)
from evenhand.evidence.findings import LARGE_FALL
from evenhand.jobs.history.readings import MeanReading


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryDoubt:
    """A fall in doubt.

    Attributes:
        fall: The fall, with its runs' places in the history.
        units: How many units it was seen in.
        kind: "early" if only the variation between days could explain it, while too few runs show that. Otherwise it
            is a large fall from the earlier runs' median, of one "run" or of the "new rows" of one that counts whole.
            With "unscored", it shows only if every run's unscored rows are counted as 0.
            With "lasting", several runs in a row are far down, for too long to be chance.
    """

    fall: Fall
    units: float
    kind: Literal["early", "run", "new rows", "unscored", "lasting"]


@dataclass(frozen=True, kw_only=True)
class DoubtSearch:
    """Looks at a series as it stood after each run, so that no doubt depends on which run came last.

    Attributes:
        readings: Its figure in each run that has one.
        fallen: The runs of the falls that raised an alarm.
        parts: The runs in which it is only a slice or a minor model.
        rule: How large a fall must be to count.
        tests: How many series share the chance of a false doubt.
    """

    readings: Mapping[int, MeanReading]
    fallen: Collection[int]
    parts: Collection[int]
    rule: ChangeRule
    tests: int

    def open_in(self, stretch: Sequence[int]) -> list[HistoryDoubt]:
        """Return the doubts that stand after some runs that count, and that share a setup and a level."""
        found = {(each.fall.start, each.kind): each for each in self._raised_in(stretch)}
        return [each for each in found.values() if not self._has_ended(each, stretch)]

    def _raised_in(self, stretch: Sequence[int]) -> Iterator[HistoryDoubt]:
        for at, place in enumerate(stretch):
            if (earlier := stretch[:at]) and place not in self.fallen:
                reading = self.readings[place]
                if doubt := self._early_fall([*earlier, place]) or self._large_fall(earlier, place, reading):
                    yield doubt
                if reading.of_new_rows and (doubt := self._large_fall(earlier, place, reading.of_new_rows)):
                    yield replace(doubt, kind="new rows")
        yield from self._lasting_falls([place for place in stretch if place not in self.fallen])

    def _lasting_falls(self, places: Sequence[int]) -> Iterator[HistoryDoubt]:
        means, precisions = _evidence([self.readings[place] for place in places])
        for fall in find_lasting_falls(means, self.tests):
            # Only a few runs' units, or a fall would take as long to end as it had lasted.
            units = sum(each.units for each in precisions[fall.start : fall.start + SHORTEST_LASTING])
            level = [places[each] for each in fall.level]
            placed = replace(fall, start=places[fall.start], raised=places[fall.raised], level=level)
            yield HistoryDoubt(fall=placed, units=units, kind="lasting")

    def _early_fall(self, counted: Sequence[int]) -> HistoryDoubt | None:
        if len(counted) >= FEWEST_TO_KNOW_DAYS + len(self.fallen):
            return None
        places = [place for place in counted if place not in self.fallen]
        means, precisions = _evidence([self.readings[place] for place in places])
        if not (fall := find_early_fall(means, precisions, self.rule, self.tests)):
            return None
        units = sum(each.units for each in precisions[fall.start :])
        fall = replace(fall, start=places[fall.start], raised=places[-1], level=places[: fall.start])
        return HistoryDoubt(fall=fall, units=units, kind="early")

    def _large_fall(self, earlier: Sequence[int], place: int, reading: MeanReading) -> HistoryDoubt | None:
        """Return a run's fall from the median of the earlier ones, if it is more than any gate passes as chance."""
        means, precisions = _evidence([*(self.readings[each] for each in earlier), reading])
        fall = Fall(start=place, raised=place, ended=None, before=median(means[:-1]), after=means[-1], level=earlier)
        size = fall.before - fall.after
        # A small slice or a minor model often falls far by chance, so only a fall that its sample proves casts doubt.
        is_large = reaches(size, LARGE_FALL) and place not in self.parts
        if is_large or (reaches(size, self.rule.min_effect) and is_far_below(means, precisions)):
            return HistoryDoubt(fall=fall, units=reading.precision.units, kind="run")
        return None

    def _has_ended(self, doubt: HistoryDoubt, stretch: Sequence[int]) -> bool:
        fall, doubted = doubt.fall, self.readings[doubt.fall.raised]
        later = [self.readings[place] for place in stretch if place > fall.raised]
        if doubt.kind == "new rows" or doubted.counted == "new":  # Old rows say nothing of these.
            later = [each.of_new_rows or each for each in later]
        if doubt.kind == "new rows":
            # A whole run may still have the doubted rows in it, so it must be above the whole of the doubted one.
            wholes = _evidence([each for each in later if each.counted == "all"])
            if is_back(replace(fall, after=doubted.mean.estimate), doubt.units, *wholes):
                return True
            later = [each for each in later if each.counted == "new"]
        return is_back(fall, doubt.units, *_evidence(later))


def _evidence(readings: Sequence[MeanReading]) -> tuple[list[float], list[Precision]]:
    return [each.mean.estimate for each in readings], [each.precision for each in readings]
