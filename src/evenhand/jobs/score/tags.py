"""A checklist's score for each tag of its items."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.evidence.grouped import grouped_mean
from evenhand.evidence.units import Units
from evenhand.judging.results.scores import ItemResult
from evenhand.report.sections import Table

MAX_TAGS = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class TagSummary:
    """The mean of the scores that rows would have if their checklists held only the items with one tag.

    Attributes:
        mean: That mean, with its 95% interval, or None if the tag is only ever on penalties.
        rows: How many scored rows had points to earn under the tag.
    """

    mean: Interval | None
    rows: int

    def to_dict(self) -> dict[str, Any]:
        if self.mean is None:
            return {"mean": None, "low": None, "high": None, "rows": self.rows}
        return {"mean": self.mean.estimate, "low": self.mean.low, "high": self.mean.high, "rows": self.rows}


class TagTally:
    """Sums up the tagged items of one row at a time."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._scores: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._places: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))

    def add(self, items: Sequence[ItemResult], place: int) -> None:
        """Count a row's items. `place` is the row's place among those of its metric."""
        for tag in dict.fromkeys(tag for item in items for tag in item.tags):
            self._seen[tag] += 1
            tagged = [item for item in items if tag in item.tags]
            if to_earn := fsum(item.out_of for item in tagged if item.out_of > 0):
                self._scores[tag].append(max(0.0, fsum(item.points for item in tagged)) / to_earn)
                self._places[tag].append(place)

    def summaries(self, units: Units) -> dict[str, TagSummary]:
        """Return the figures of the commonest tags, in alphabetical order."""
        summaries = {}
        for tag, _ in sorted(self._seen.most_common(MAX_TAGS)):
            scores = np.array(self._scores[tag])
            mean = grouped_mean(scores, units.select(self._places[tag]).numbers()) if len(scores) else None
            summaries[tag] = TagSummary(mean=mean, rows=len(scores))
        return summaries


def tag_table(name: str, tags: Mapping[str, TagSummary]) -> Table:
    """Return the table of the tags of the metric or model with this name."""
    which = f"the {MAX_TAGS} commonest tags" if len(tags) == MAX_TAGS else "tag"
    rows = [[tag, format_figure(each.mean), format_interval(each.mean), f"{each.rows:,}"] for tag, each in tags.items()]
    means = [each.mean for each in tags.values()]
    return Table(f"{name}, by {which}", ["Tag", "Mean", "95% interval", "Rows"], rows, bars=means, bar_scale=(0, 1))
