"""How often a history's alarm is false, and how soon it finds a fall. Seeded simulation, with no judge.

Targets, with 200 cases a day, a pass rate of 0.9 and one point of variation between days: at most 5% of 30-run
histories raise any alarm, and a fall of 10 points is caught within two runs in at least 80%.

Each day's true mean is drawn around the level with the given standard deviation, and its cases around that. Every
history is looked at after every run. A fall is caught if the alarm stands then, and did not before the fall. The
alarm's constants were chosen on seeds 1 and 2, which are not used here.

`young` counts the doubts of histories too short to know how days vary, and `windows` has exports that overlap.
`lasting` counts the doubts that low runs in a row cast on small slices.
`whole` checks the first lines with real jobs and `load_history`, and `speed` times long histories.

Run: python -m benchmarks.statistics.drift [simulate|young|lasting|windows|whole|speed] [HISTORIES]
"""

import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass, replace

import numpy as np

import evenhand
from evenhand.core.settings import load_settings
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.drift import FEWEST_TO_KNOW_DAYS, Precision, find_early_fall, find_falls, find_lasting_falls
from evenhand.jobs.listing import list_runs

SEED = 1000
RULE = ChangeRule(min_effect=0.02, doubling=True)


@dataclass(frozen=True)
class World:
    level: float = 0.9
    cases: int = 200
    day_sd: float = 0.01
    carried_over: float = 0.0
    """How much of one day's deviation the next day keeps."""
    scores: str = "pass or fail"
    rows_in_a_unit: int = 1
    series: int = 1
    """How many metrics or slices share the alarm. Only the first one falls."""

    def days(self, rng, falls):
        """Return each day's true mean, with so much taken off the level."""
        noise = rng.standard_normal(len(falls))
        for day in range(1, len(noise)):
            noise[day] = self.carried_over * noise[day - 1] + np.sqrt(1 - self.carried_over**2) * noise[day]
        return (self.level - np.asarray(falls) + self.day_sd * noise).clip(0.001, 0.999)

    def rows(self, rng, means):
        """Return a row of scores for each day. The rows of a unit are copies."""
        shape, means = (len(means), self.cases // self.rows_in_a_unit), means[:, None]
        if self.scores == "graded":  # Marks out of ten, with a standard deviation of about 0.2.
            scores = rng.binomial(10, rng.beta(4 * means, 4 * (1 - means), shape)) / 10
        elif self.scores == "rare flops":  # Nearly all get the same score, and one in fifty gets 0.
            scores = (rng.random(shape) > 0.02) * means / 0.98
        else:
            scores = (rng.random(shape) < means).astype(float)
        return scores.repeat(self.rows_in_a_unit, axis=1)

    def falls_found(self, rng, falls):
        scores = self.rows(rng, self.days(rng, falls))
        units = np.arange(scores.shape[1]) // self.rows_in_a_unit
        return find_falls(scores.mean(axis=1), [Precision.of(day, units) for day in scores], RULE, self.series)


def false_alarms(world, histories, runs=30, seed=SEED):
    rng = np.random.default_rng(seed)
    return np.mean([any(world.falls_found(rng, np.zeros(runs)) for _ in range(world.series)) for _ in range(histories)])


def caught(world, histories, fall=0.1, after=20, within=2, seed=SEED + 1):
    rng = np.random.default_rng(seed)
    found = [world.falls_found(rng, [0] * after + [fall] * within) for _ in range(histories)]
    return np.mean([any(each.ended is None and each.raised >= after for each in falls) for falls in found])


def doubts(world, histories, falls=(0,) * (FEWEST_TO_KNOW_DAYS - 1), seed=SEED + 7):
    """Return for each young history, and each look from its second run on, whether there is a doubt and an alarm."""
    rng = np.random.default_rng(seed)
    doubted, alarmed = [], []
    for _ in range(histories):
        scores = world.rows(rng, world.days(rng, falls))
        means, precisions = scores.mean(axis=1), [Precision.of(day, np.arange(len(day))) for day in scores]
        raised = min((fall.raised for fall in find_falls(means, precisions, RULE)), default=len(means))
        looks = range(1, len(means))
        doubted.append([bool(find_early_fall(means[: look + 1], precisions[: look + 1], RULE)) for look in looks])
        alarmed.append([look >= raised for look in looks])
    return np.array(doubted) & ~np.array(alarmed), np.array(alarmed)


def young(histories):
    worlds = {f"{points} points between days": World(day_sd=points / 100) for points in (1, 2, 3)}
    worlds |= {"20 cases": World(cases=20), "5,000 cases": World(cases=5000), "a pass rate of 0.5": World(level=0.5)}
    for name, world in worlds.items():
        doubted, _ = doubts(world, histories)
        print(f"{name}: a doubt in {doubted.any(axis=1).mean():.1%} of steady histories, {doubted.mean():.1%} of looks")
    for after in (1, 3, 5):
        doubted, alarmed = (each[:, -1].mean() for each in doubts(World(), histories, [0] * after + [0.1] * 2))
        print(f"Two runs into a fall of 10 points after {after}: an alarm in {alarmed:.1%}, a doubt in {doubted:.1%}")


def lasting(histories, runs=30):
    worlds = {f"{cases} at {level}": World(cases=cases, level=level) for cases in (1, 3, 8) for level in (0.5, 0.9)}
    worlds |= {f"{cases} graded": World(cases=cases, level=0.6, scores="graded") for cases in (1, 3)}
    for name, world in worlds.items():
        rng, noisy = np.random.default_rng(SEED + 9), replace(world, day_sd=0.03)
        for slices in (8, 40):
            doubted = 0
            for _ in range(histories):
                means = (noisy.rows(rng, noisy.days(rng, [0] * runs)).mean(axis=1).tolist() for _ in range(slices))
                doubted += any(any(find_lasting_falls(each, slices)) for each in means)
            print(f"{slices} slices of {name}: a doubt in {doubted / histories:.1%} of steady histories", flush=True)


def windows(histories, days=7):
    """Each run is an export of the last so many days, with 200 new cases a day. With ids, only new rows count."""
    world = World()

    def falls_found(rng, falls, only_new):
        daily = world.rows(rng, world.days(rng, falls))
        runs = [daily[start : start + days].ravel() for start in range(len(daily) - days + 1)]
        if only_new:
            runs[1:] = daily[days:]
        return find_falls([run.mean() for run in runs], [Precision.of(run, np.arange(len(run))) for run in runs], RULE)

    for name, only_new in (("its new rows", True), ("all its rows", False)):
        rng = np.random.default_rng(SEED + 8)
        false = np.mean([bool(falls_found(rng, [0] * (days + 29), only_new)) for _ in range(histories)])
        found = [falls_found(rng, [0] * (days + 19) + [0.1] * days, only_new) for _ in range(histories)]
        within = [np.mean([any(20 <= f.raised < 20 + runs for f in falls) for falls in found]) for runs in (2, 5, days)]
        print(
            f"Counted for {name}: false in {false:.1%}; caught within 2, 5 and {days}:", *(f"{x:.1%}" for x in within)
        )


def slide(world, histories, points_a_run, after=10, runs=60):
    """Return the share of slides that are caught, and the median points lost by then."""
    rng = np.random.default_rng(SEED + 2)
    lost = []
    for _ in range(histories):
        falls = world.falls_found(rng, [0] * after + [points_a_run / 100 * (run + 1) for run in range(runs)])
        raised = [fall.raised for fall in falls if fall.raised >= after]
        lost += [points_a_run * (raised[0] - after + 1)] if raised else []
    return len(lost) / histories, np.median(lost)


def persistence(world, histories, fall, after=20, runs=200):
    """Return, of the falls that are caught and go on, the share ever taken to have ended, and standing at the end."""
    rng = np.random.default_rng(SEED + 3)
    found = [world.falls_found(rng, [0] * after + [fall] * runs) for _ in range(histories)]
    found = [own for falls in found if (own := [each for each in falls if each.raised >= after])]
    return np.mean([falls[0].ended is not None for falls in found]), np.mean([f[-1].ended is None for f in found])


def recovery(world, histories, back, after=20, lasting=5):
    """Return the share of 10-point falls whose alarm is off so many runs after the level came back."""
    rng = np.random.default_rng(SEED + 4)
    found = [world.falls_found(rng, [0] * after + [0.1] * lasting + [0] * back) for _ in range(histories)]
    return np.mean([falls[-1].ended is not None for falls in found if falls])


def simulate(histories):
    usual = World()
    worlds = {f"{points} points between days": replace(usual, day_sd=points / 100) for points in (0, 1, 2, 3)}
    worlds |= {
        "graded, at 0.8": World(level=0.8, scores="graded"),
        "graded, at 0.8, 3 points": World(level=0.8, scores="graded", day_sd=0.03),
        "graded, rare flops": World(scores="rare flops"),
        "a pass rate of 0.5": World(level=0.5),
        "a pass rate of 0.99, 0.3 points": World(level=0.99, day_sd=0.003),
        "20 cases": World(cases=20),
        "5,000 cases": World(cases=5000),
        "40 units of 5 rows": World(rows_in_a_unit=5),
        "days correlated at 0.5": World(carried_over=0.5),
        "days correlated at 0.5, 3 points": World(carried_over=0.5, day_sd=0.03),
        "5 metrics": World(series=5),
        "10 slices of 20": World(cases=20, series=10),
    }
    print(f"{'':34}False alarm in 30 runs; a fall of 10 points after 20 runs caught within 1, 2 and 5")
    for name, world in worlds.items():
        found = "".join(f"{caught(world, histories, within=runs):8.1%}" for runs in (1, 2, 5))
        print(f"{name:34}{false_alarms(world, histories):6.1%}{found}", flush=True)
    slices = worlds["10 slices of 20"]
    print(f"One of 10 slices of 20 falls 40 points: {caught(slices, histories, fall=0.4):.1%} within 2")
    for after in (3, 5, 10, 15, 28, 100):
        print(
            f"A fall of 10 points after {after} runs: {caught(usual, histories, after=after):.1%} within 2", flush=True
        )
    for fall in (0.03, 0.05):
        print(f"A fall of {100 * fall:g} points: {caught(usual, histories, fall=fall, within=10):.1%} within 10")
    few = histories // 4
    print(f"False alarm in 365 runs: {false_alarms(usual, few, runs=365):.1%}", flush=True)
    for points in (0.1, 0.25, 0.5):
        share, lost = slide(usual, few, points)
        print(f"A slide of {points} points a run: {share:.1%} within 60 runs, at a median loss of {lost:.1f} points")
    for fall in (0.03, 0.05, 0.1):
        ended, stands = persistence(usual, few, fall)
        print(f"A fall of {100 * fall:g} points for 200 runs: ever taken to end in {ended:.1%}; stands in {stands:.1%}")
    print("Off after 1, 2, 3 and 5 runs back:", *(f"{recovery(usual, histories, back):.0%}" for back in (1, 2, 3, 5)))


def record_day(name, scores, day):
    rows = [
        {"input": f"{day} {n}", "output": f"{score:g}", "expected": "1", "topic": f"t{n % 5}"}
        for n, score in enumerate(scores)
    ]
    with evenhand.run(name=name):
        evenhand.score_file(rows, "exact_match")


def whole(histories):
    """Thirty steady runs and then two that fall, through the jobs and the records."""
    rng, world = np.random.default_rng(SEED + 5), World()
    alarms = found = 0
    for _ in range(histories):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for day, scores in enumerate(world.rows(rng, world.days(rng, [0] * 30 + [0.1] * 2))):
                record_day("prod", scores, day)
                if day == 29:
                    history = evenhand.load_history("prod")
                    alarms += bool(history.drift or history.recovered)
            found += bool(evenhand.load_history("prod").drift)
    print(f"Of {histories} histories, {alarms} had a false alarm, and {found} caught the fall within two runs.")


def speed(runs):
    rng, world = np.random.default_rng(SEED + 6), World()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for day, scores in enumerate(world.rows(rng, world.days(rng, [0] * runs)), 1):
            record_day("prod", scores, day)
            if day not in (runs // 10, runs):
                continue
            steps = {
                "runs": lambda: list_runs(load_settings(), 20),
                "runs, all of them": lambda: list_runs(load_settings(), runs),
                "history": lambda: evenhand.load_history("prod"),
                "history by a column that the jobs were not given": lambda: evenhand.load_history("prod", by="topic"),
            }
            for name, step in steps.items():
                start = time.process_time()
                step()
                print(f"{day:,} runs of 200 cases, {name}: {time.process_time() - start:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    part, *count = sys.argv[1:] or ["simulate"]
    parts = {"simulate": (simulate, 1000), "young": (young, 1000), "whole": (whole, 100), "speed": (speed, 2000)}
    parts |= {"windows": (windows, 1000), "lasting": (lasting, 500)}
    if part not in parts:
        sys.exit(__doc__)
    function, default = parts[part]
    function(int(count[0]) if count else default)
