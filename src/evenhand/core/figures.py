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


def _style_apart(first: float, second: float, style: str) -> str:
    """Return a style, such as ".2f" or ".1%", with any more digits that it takes for two numbers to read differently.

    A sentence which says that one is under the other needs it, as "95.0%, under 95%" contradicts itself.
    """
    styles = (f".{digits}{style[-1]}" for digits in range(int(style[1:-1]), 10))
    return next((each for each in styles if format(first, each) != format(second, each)), style)


def format_apart(value: float, mark: float, style: str) -> str:
    """Format a number so that rounding does not put it on a mark that it misses."""
    return format(value, _style_apart(value, mark, style))


def format_fall(before: float | None, after: float | None) -> str:
    """Return words such as "fell from 0.74 to 0.61", with enough digits to show that it did."""
    style = ".2f" if before is None or after is None else _style_apart(before, after, ".2f")
    return f"fell from {format_figure(before, style)} to {format_figure(after, style)}"


def format_interval(interval: Interval | None, style: str = ".2f") -> str:
    """Format the ends of an interval, as in "0.61 to 0.74". An absent interval is a dash."""
    if interval is None:
        return "-"
    return f"{interval.low:{style}} to {interval.high:{style}}"
