"""A target's counts, cost and latency."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from statistics import median

from evenhand.core.outcomes import Cost, total_cost
from evenhand.core.text import counted, dollars
from evenhand.jobs.targets.base import Output


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetActivity:
    """What one target did in a job, whatever its outputs then scored.

    Attributes:
        outputs: How many outputs it made.
        failed: On how many cases it failed.
        cost: The dollars for all its outputs, when they were first made, or None if it does not say.
        latency_p50: The median seconds for an output.
        latency_p95: The seconds within which 95% of its outputs came. The wait for a lost one can only raise it.
    """

    outputs: int
    failed: int
    cost: Cost
    latency_p50: float | None
    latency_p95: float | None

    @classmethod
    def of(cls, outputs: Iterable[Output]) -> "TargetActivity":
        """Sum up a target's outputs."""
        failed, costs, latencies, waits = 0, [], [], []
        for output in outputs:
            failed += bool(output.failure)
            if not (output.failure or output.unscored):
                costs.append(output.cost)
            if output.latency is not None:
                latencies.append(output.latency)
            elif output.waited is not None:
                waits.append(output.waited)
        p50, p95 = (median(latencies), _p95(latencies)) if latencies else (None, None)
        if p95 is not None and waits:
            p95 = max(p95, _p95([*latencies, *waits]))
        return cls(
            outputs=len(costs),
            failed=failed,
            cost=total_cost(costs) if costs else None,
            latency_p50=p50,
            latency_p95=p95,
        )

    def __str__(self) -> str:
        parts = [counted(self.outputs, "output")]
        if self.failed:
            parts.append(f"failed on {counted(self.failed, 'case')}")
        if self.latency_p50 is not None and self.latency_p95 is not None:
            parts.append(f"median {latency_text(self.latency_p50)}, 95% within {latency_text(self.latency_p95)}")
        if self.cost is not None:
            parts.append(f"cost {dollars(self.cost)}")
        return "; ".join(parts)


@dataclass(frozen=True, slots=True)
class ReplayedRun:
    """The run whose outputs a job took in place of making its own, and when that began."""

    id: str
    started: float


def p95_at_worst(outputs: Iterable[Output]) -> float:
    """Return what `latency_p95` would be if each output whose latency is not known had taken for ever."""
    return _p95([inf if each.latency is None else each.latency for each in outputs] or [0])


def _p95(latencies: Sequence[float]) -> float:
    """Return the least latency that 95% are within. One between two ranks would have fewer within it."""
    return sorted(latencies)[ceil(95 * len(latencies) / 100) - 1]


def latency_text(latency: float) -> str:
    """Return some seconds as a report shows them."""
    if latency < 0.001:
        return "<1 ms"
    return f"{1000 * latency:.0f} ms" if latency < 1 else f"{latency:.1f} s"
