"""An estimate with its interval, and how to format both."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate with its 95% interval.

    Attributes:
        estimate: The point estimate.
        low: The lower end of the interval.
        high: The upper end of the interval.
    """

    estimate: float
    low: float
    high: float


def format_figure(value: Interval | float | None, style: str = ".2f") -> str:
    """Format a number, or an interval's estimate. An absent value is a dash."""
    if value is None:
        return "-"
    return format(value.estimate if isinstance(value, Interval) else value, style)


def format_interval(interval: Interval | None, style: str = ".2f") -> str:
    """Format the ends of an interval, as in "0.61 to 0.74". An absent interval is a dash."""
    if interval is None:
        return "-"
    return f"{interval.low:{style}} to {interval.high:{style}}"
