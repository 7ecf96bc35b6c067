"""How often `audit` calls a judge as good as one more person, or worse, with simulated raters and judges.

Targets: a judge with a person's error rate is called worse in at most 6% of runs, and one with twice that rate is
called as good in at most 6%. With 1,000 cases and three raters who err 10% of the time, it is called worse in 80%.
An equal judge is worse on no part, so each `uneven` is a false alarm, as is a part named beside any other finding.

It calls the job's own test on arrays of labels, as thousands of whole jobs would take too long.

Run: python -m benchmarks.trust.raters [RUNS] [FIRST_WORLDS]
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.ceiling import standings
from evenhand.evidence.raters import RaterLabels
from evenhand.evidence.weak_spots import CaseParts


@dataclass(frozen=True)
class World:
    """`error` is the chance of a wrong label or, on a scale of five points, the spread of the noise in points."""

    cases: int
    error: float = 0.1
    raters: int = 3
    labelled: float = 1.0
    """The share of the cases that each rater labels."""
    good: float = 0.5
    kind: str = "yes or no"
    unit_size: int = 1
    """The cases of one unit share their truth, and each rater's and judge's luck."""
    unscored: float = 0.0
    slices: int = 0
    third: str = ""
    """Who labels a case only if the other two differ: "one rater", or "each in turn"."""

    def __str__(self):
        changed = [f"{name}={value}" for name, value in vars(self).items() if value != getattr(World, name, None)]
        return ", ".join(changed)

    def answers(self, truth, error, columns, rng):
        shape = (len(truth), columns)
        if self.kind == "scale":
            return (4 * truth[:, None] + rng.normal(0, error, shape)).round().clip(0, 4) / 4
        wrong = 1 - truth[:, None]
        if self.kind == "pairs":
            wrong = (2 * truth[:, None] + rng.integers(1, 3, shape)) % 3 / 2
        return np.where(rng.random(shape) < error, wrong, truth[:, None])

    def standing(self, times_their_error, rng):
        unit_count = self.cases // self.unit_size
        points = {"yes or no": None, "pairs": (0, 0, 0, 0.5, 1, 1, 1), "scale": (0, 0.25, 0.5, 0.75, 1)}[self.kind]
        truth = rng.choice(points, unit_count) if points else 1.0 * (rng.random(unit_count) < self.good)
        units = np.arange(self.cases) // self.unit_size
        table = self.answers(truth, self.error, self.raters, rng)[units]
        verdicts = self.answers(truth, times_their_error * self.error, 1, rng)[units, 0]
        verdicts[rng.random(self.cases) < self.unscored] = np.nan
        given = rng.random(table.shape) < self.labelled
        if self.third:
            rows = np.arange(self.cases)
            third = rows % 3 if self.third == "each in turn" else 2
            given[rows, third] = table[rows, (third + 1) % 3] != table[rows, (third + 2) % 3]
        cases, raters = np.nonzero(given)
        labels = RaterLabels(
            cases=cases, raters=raters, values=table[cases, raters], case_count=self.cases, nominal=self.kind != "scale"
        )
        parts = CaseParts(slices={str(each): np.arange(each, self.cases, self.slices) for each in range(self.slices)})
        asked = {"judge": np.ones(self.cases, dtype=bool)}
        return standings(labels, {"judge": verdicts}, asked, units, parts=parts)["judge"]


WORLDS = [
    *(World(cases) for cases in (30, 100, 300, 1000)),
    *(World(cases, error) for error in (0.02, 0.05, 0.17) for cases in (100, 1000)),
    World(1000, raters=2),
    World(1000, raters=300, labelled=0.01),
    World(1000, error=0.05, good=0.85),
    World(1000, unit_size=10),
    World(1000, unscored=0.03),
    *(World(cases, kind="pairs") for cases in (100, 1000)),
    *(World(cases, error=0.5, kind="scale") for cases in (100, 1000)),
    World(1000, slices=5),
    World(1000, labelled=0.6, slices=5),
    *(
        World(cases, error, kind=kind, third=third)
        for third in ("one rater", "each in turn")
        for cases, error, kind in [
            (100, 0.1, "yes or no"),
            (1000, 0.1, "yes or no"),
            (1000, 0.1, "pairs"),
            (1000, 0.5, "scale"),
        ]
    ),
]


def main(runs=500, worlds=None):
    columns = "".join(f"{name:>10}" for name in ("as good", "worse", "uneven", "any part"))
    print(f"{'':56}{'The same error':>40}{'Twice that':>40}\n{'':56}{columns * 2}")
    for number, world in enumerate(WORLDS[:worlds]):
        counts = []
        for times in (1, 2):
            rng = np.random.default_rng([number, times])
            found = [world.standing(times, rng) for _ in range(runs)]
            findings = Counter(each.finding for each in found)
            counts += [findings[name] for name in ("as good", "worse", "uneven")]
            counts.append(sum(bool(each.worse_on) for each in found))
        print(f"{world!s:56}" + "".join(f"{count / runs:10.1%}" for count in counts), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
