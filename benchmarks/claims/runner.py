"""Finding the claims, and counting how often each is wrong."""

import math
import pkgutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

MOST_FALSE = 0.06
LEAST_COVERED = 0.92


@dataclass(frozen=True)
class Trial:
    false_claim: bool | None = None
    """Whether it stated, as beyond chance, something untrue. None if it is not a claim of that kind."""
    covered: Sequence[bool] = ()
    """For each 95% interval that it gave, whether that held the truth."""


def holds(interval, truth):
    return interval.low - 1e-9 <= truth <= interval.high + 1e-9


@dataclass(frozen=True)
class Rate:
    value: float
    error: float
    """The Monte Carlo standard error."""

    @classmethod
    def of(cls, each_run):
        return cls(np.mean(each_run), np.std(each_run) / math.sqrt(len(each_run))) if each_run else None

    def __str__(self):
        return f"{self.value:.1%} ± {self.error:.1%}"


@dataclass(frozen=True)
class Cell:
    false_claims: Rate | None
    coverage: Rate | None

    def misses(self, slack=0.0):
        """`slack` allows for a small number of runs."""
        return bool(
            (self.false_claims and self.false_claims.value > MOST_FALSE + slack)
            or (self.coverage and self.coverage.value < LEAST_COVERED - slack)
        )


def claims():
    names = (each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name != "__main__")
    modules = (import_module(f"{__package__}.{name}") for name in names)
    return {name: claim for module in modules for name, claim in getattr(module, "CLAIMS", {}).items()}


def measure(claim, world, runs):
    """A slow claim may set `claim.share`, the part of the runs that it takes."""
    rng = np.random.default_rng(zlib.crc32(world.name.encode()))
    trials = [claim(world, rng) for _ in range(math.ceil(runs * getattr(claim, "share", 1)))]
    return Cell(
        Rate.of([each.false_claim for each in trials if each.false_claim is not None]),
        Rate.of([np.mean(each.covered) for each in trials if len(each.covered)]),
    )
