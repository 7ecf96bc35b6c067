"""Figures and their intervals, as numbers and as words."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate, with the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


def format_figure(value: Interval | float | None, style: str = ".2f") -> str:
    if value is None:
        return "-"
    return format(value.estimate if isinstance(value, Interval) else value, style)


def format_interval(interval: Interval | None, style: str = ".2f") -> str:
    return "-" if interval is None else f"{interval.low:{style}} to {interval.high:{style}}"
