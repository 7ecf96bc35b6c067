"""The block that shows one figure over a series of runs, and the arithmetic of its chart."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.figures import Interval

MOST_DRAWN = 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Moment:
    """One run on a `Timeline`."""

    label: str
    """When it ran, with the day first."""
    value: Interval | None
    """None is a gap."""
    units: int | None = None
    fell_from: float | None = None
    """If the run is part of a fall, the level that it fell from."""
    mark: str = ""
    """What changed just before it. The line is broken there."""
    covers: str = ""
    """Which rows it had, if that sets it apart from other runs."""

    @property
    def note(self) -> str:
        state = "gap" if self.value is None else ""
        if self.value is not None and self.fell_from is not None:
            state = "worse"
        return ", ".join(filter(None, [self.mark, state, self.covers]))


@dataclass(frozen=True, slots=True)
class Timeline:
    """A figure over runs, oldest first. A page draws a chart, and the other formats a table of the last runs."""

    caption: str
    rows: Sequence[Moment]
    text_rows: int
    """How many runs that table has. With none, only a page shows it."""

    @property
    def drawn(self) -> Sequence[Moment]:
        """The runs that fit on a chart."""
        return self.rows[-MOST_DRAWN:]

    @property
    def extent(self) -> list[float]:
        """The values that the chart's vertical axis must reach."""
        ends = [end for each in self.drawn if each.value for end in (each.value.low, each.value.high)]
        return [*ends, *(each.fell_from for each in self.drawn if each.fell_from is not None)] or [0, 1]

    def across(self, place: float) -> float:
        """Return how far across the chart a run is, in percent. The runs are evenly spaced."""
        return round(100 * (place + 0.5) / len(self.drawn), 3)

    def caption_for(self, count: int) -> str:
        """Return the caption of a chart or a table of the last `count` runs."""
        return (
            self.caption if count >= len(self.rows) else f"{self.caption}, the last {count} of {len(self.rows):,} runs"
        )
