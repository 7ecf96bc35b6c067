"""The share of independent yes-or-no answers that are yes."""

from evenhand.core.figures import Interval


def proportion(yes: int, total: int) -> Interval:
    """With its exact 95% interval (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv  # Slow to import.

    low = betaincinv(yes, total - yes + 1, 0.025) if yes else 0
    high = betaincinv(yes + 1, total - yes, 0.975) if yes < total else 1
    return Interval(yes / total, float(low), float(high))
