"""Whether a mean has fallen over a series of runs, however often the series is looked at.

The alarm is the Shiryaev-Roberts procedure (Shiryaev, 1963; Roberts, 1966). After each run it adds up, over every run
at which a fall could have begun, the likelihood ratio of a fall there against no change. Neither the first level nor
the size of the fall is known, so both are integrated out.

A run's mean varies for two reasons: its units are a sample, and days differ. The second variance is learnt from the
runs themselves, by integrating it out of both likelihoods, as in a random-effects meta-analysis. Means are on
Anscombe's arcsine scale, on which the variance of a pass rate does not depend on its level.

The runs of a fall never join the level that later runs are held to. The fall stands until Page's CUSUM finds the
mean back at that level.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import NormalDist, fmean, median

import numpy as np
from numpy.typing import NDArray

from evenhand.core.outcomes import reaches
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.findings import LARGE_FALL
from evenhand.evidence.grouped import Groups
from evenhand.evidence.intervals import Floats
from evenhand.evidence.paired import FEWEST_TO_PROVE, TINY

# These were chosen on simulated histories, on other seeds than `benchmarks/statistics/drift.py` reports.
ALARM = 75.0
"""The statistic at which one series raises its alarm."""
HALF_WEIGHT_AFTER = 30
"""A fall that begins after so many runs weighs half as much as one at the start, so long histories seldom err."""
RECOVERY = math.log(10_000)
"""The CUSUM at which a fall has ended. It is high, because a fall that is wrongly ended turns the gate green."""
LARGEST_STEP_BACK = 3.0
"""A recovery must tell the old level from one that is at most this many of a run's standard deviations lower."""
SHORTEST_RISE = 5
"""How many runs a rise must last to become the level. A few easy days are none."""
FEWEST_TO_KNOW_DAYS = 10
"""How many runs it takes to learn how days vary. With fewer, the alarm finds only large falls."""
LARGEST_ORDINARY = 0.2
"""On the arcsine scale, three times what two days usually differ by: 7 points at a mean of 0.9, and 10 at 0.5."""
DOUBT_LEVEL = 0.01
"""The chance that sampling alone casts doubt on a young history, at one look."""
LASTING_LEVEL = 0.005
"""The chance that low runs in a row cast a false doubt, at one look. It is lower, as the looks never end."""
SHORTEST_LASTING = 3
"""How many runs in a row must be low for their ranks alone to cast a doubt."""
FAR_BELOW = 4.0
"""A run that is so many standard deviations below the others is in doubt, though it raised no alarm."""

# Priors, on the arcsine scale. At a mean of 0.9, one point is 0.033.
_DAY_SD = np.geomspace(0.01, 0.32, 11)
_USUAL_DAY_SD = 0.045
_DAY_LOG_PRIOR = -0.5 * (np.log(_DAY_SD / _USUAL_DAY_SD) / 0.9) ** 2
_FALL_SCALES = np.array([0.3, 1.2])
_FALL_PRIOR = np.array([0.8, 0.2])

# A shift is tried at each of the last so many runs, and at intervals before, so that a look's time is bounded.
_EVERY_START_WITHIN = 100

RunIndices = NDArray[np.intp]


@dataclass(frozen=True, slots=True, kw_only=True)
class Precision:
    """How much a run's mean could vary by the choice of its units.

    Attributes:
        units: How many units of equal size the rows are worth, by Kish's formula.
        variance: The mean's squared standard error, with each unit as a cluster.
    """

    units: float
    variance: float

    @classmethod
    def of(cls, scores: Floats, groups: Groups) -> "Precision":
        """Return it for scores from 0 to 1, each with the number of its unit."""
        mean = float(scores.mean())
        sizes = np.bincount(groups)
        count = np.count_nonzero(sizes)
        if count == 1:
            return cls.of_share(mean, 1)
        deviations = np.bincount(groups, scores - mean) / len(scores)
        variance = float(deviations @ deviations) * count / (count - 1)
        return cls(units=len(scores) ** 2 / float(sizes @ sizes), variance=variance)

    @classmethod
    def of_share(cls, share: float, units: float) -> "Precision":
        """Return it for units that each pass or fail as a whole, which is the most that scores can vary."""
        return cls(units=units, variance=share * (1 - share) / units)


@dataclass(frozen=True, slots=True, kw_only=True)
class Fall:
    """A fall in a series. Runs are given by their places in it.

    Attributes:
        start: The run at which it most likely began.
        raised: The run after which the alarm was raised.
        ended: The first run that was back at the old level, or None if the fall still stands.
        before: The mean of the runs that it fell from.
        after: The mean of its own runs.
        level: The runs that it fell from.
    """

    start: int
    raised: int
    ended: int | None
    before: float
    after: float
    level: Sequence[int] = field(default=(), compare=False)


def find_falls(means: Sequence[float], precisions: Sequence[Precision], rule: ChangeRule, tests: int = 1) -> list[Fall]:
    """Return the falls that a look after every run finds, in order. Only the last can still stand.

    Args:
        means: Each run's mean, from 0 to 1, oldest first.
        precisions: Each mean's precision.
        rule: How large a fall must be to count.
        tests: How many series share the chance of a false alarm.
    """
    series = _RunSeries.of(means, precisions)
    falls = []
    kept, next_run = np.arange(len(means)), 1
    while shift := _first_shift(series.select(kept), int(np.searchsorted(kept, next_run)), rule, ALARM * tests):
        raised = int(kept[shift.raised])
        if not shift.is_fall:
            kept, next_run = kept[shift.start :], raised + 1
            continue
        level, since = kept[: shift.start], kept[shift.start :]
        recovery = _recovery(series.select(level), series.select(since), shift.raised - shift.start, shift.day_variance)
        falls.append(
            Fall(
                start=int(since[0]),
                raised=raised,
                ended=None if recovery is None else int(since[recovery.start]),
                before=series.select(level).mean,
                after=series.select(since if recovery is None else since[: recovery.start]).mean,
                level=level.tolist(),
            )
        )
        if recovery is None:
            break
        kept, next_run = np.concatenate([level, since[recovery.start :]]), int(since[recovery.found])
    return falls


def find_early_fall(
    means: Sequence[float], precisions: Sequence[Precision], rule: ChangeRule, tests: int = 1
) -> Fall | None:
    """Return a fall that sampling cannot explain and that is too large to be ordinary, in a history that is young.

    It may be only that days differ widely, which so few runs cannot tell. So it is a doubt, and no alarm. The newest
    run must itself be low. The arguments are those of `find_falls`.
    """
    if not 1 < len(means) < FEWEST_TO_KNOW_DAYS:
        return None
    series = _RunSeries.of(means, precisions)
    weight, total = (1 / series.variances).cumsum(), (series.values / series.variances).cumsum()
    level, weight_after = total[:-1] / weight[:-1], weight[-1] - weight[:-1]
    fall = level - (total[-1] - total[:-1]) / weight_after
    z = fall / np.sqrt(1 / weight[:-1] + 1 / weight_after)
    units, points = series.units.cumsum(), (series.units * series.means).cumsum()
    units_after = units[-1] - units[:-1]
    before, after = points[:-1] / units[:-1], (points[-1] - points[:-1]) / units_after

    found = (z >= NormalDist().inv_cdf(1 - DOUBT_LEVEL / (tests * len(z)))) & (fall >= LARGEST_ORDINARY)
    found &= _counts(before, after, units_after, rule) & (level - series.values[-1] >= fall / 2)
    if not found.any():
        return None
    last = int(np.where(found, z, 0).argmax())
    return Fall(start=last + 1, raised=len(z), ended=None, before=float(before[last]), after=float(after[last]))


def is_far_below(means: Sequence[float], precisions: Sequence[Precision]) -> bool:
    """Return whether the newest run is far below the median of the others, by their median absolute deviation.

    One odd run, even a good one, teaches the alarm that days vary widely, and so dulls it. Medians take no notice.
    """
    series = _RunSeries.of(means, precisions)
    earlier = series.values[:-1]
    level = np.median(earlier)
    seen = np.median(np.abs(earlier - level)) / NormalDist().inv_cdf(0.75)
    spread = max(seen, math.sqrt(series.variances[-1] + _USUAL_DAY_SD**2))
    level_error = math.pi / 2 * max(spread**2, np.median(series.variances[:-1])) / len(earlier)
    return bool(level - series.values[-1] >= FAR_BELOW * math.sqrt(spread**2 + level_error))


def find_lasting_falls(means: Sequence[float], tests: int = 1) -> Iterator[Fall]:
    """Yield each series of runs that are all far under the median of the earlier ones, for too long to be chance.

    It needs no units, so it sees a slice that is one repeated question. The runs that fell never join the level.
    """
    level, start = [0], 1
    while start < len(means):
        earlier = [means[place] for place in level]
        low = _low_at_first(means[start:], earlier)
        lengths = range(SHORTEST_LASTING, len(low) + 1)
        if any(_chance_in_a_row(low[:length], earlier) <= LASTING_LEVEL / tests for length in lengths):
            last = start + len(low) - 1
            yield Fall(start=start, raised=last, ended=None, before=median(earlier), after=fmean(low), level=level[:])
            start = last + 1
        else:
            level.append(start)
            start += 1


def _low_at_first(means: Sequence[float], earlier: Sequence[float]) -> list[float]:
    usual = median(earlier)
    return list(takewhile(lambda mean: reaches(usual - mean, LARGE_FALL), means))


def _chance_in_a_row(last: Sequence[float], earlier: Sequence[float]) -> float:
    """Return the chance that the last runs would all be this low, were all the runs in a random order."""
    highest = max(last) + TINY
    as_low = len(last) + sum(mean <= highest for mean in earlier)
    return math.comb(as_low, len(last)) / math.comb(len(earlier) + len(last), len(last))


def is_back(fall: Fall, units: float, means: Sequence[float], precisions: Sequence[Precision]) -> bool:
    """Return whether later runs end the doubt about a fall that was seen in so many `units`.

    They are pooled. Their mean must be nearer the old level than the doubted one, and either rest on as many units or
    be above the doubted level beyond chance. A pool that is large enough and still low is set aside.
    """
    pooled = points = 0.0
    for mean, precision in zip(means, precisions, strict=True):
        pooled, points = pooled + precision.units, points + precision.units * mean
        later, is_enough = points / pooled, pooled >= units - TINY
        if later > (fall.before + fall.after) / 2:
            both = _RunSeries.of(
                [fall.after, later], [Precision.of_share(fall.after, units), Precision.of_share(later, pooled)]
            )
            z = (both.values[1] - both.values[0]) / math.sqrt(both.variances.sum())
            if is_enough or z >= NormalDist().inv_cdf(1 - DOUBT_LEVEL):
                return True
        elif is_enough:
            pooled = points = 0.0
    return False


@dataclass(frozen=True, slots=True, kw_only=True)
class _RunSeries:
    """Runs in order: their means and units, and on the arcsine scale their values and sampling variances."""

    means: Floats
    units: Floats
    values: Floats
    variances: Floats

    @classmethod
    def of(cls, means: Sequence[float], precisions: Sequence[Precision]) -> "_RunSeries":
        shares = np.array(means, dtype=float)
        units = np.array([each.units for each in precisions], dtype=float)
        squares = np.array([each.variance for each in precisions]) * units**2
        # Scores vary less than passes and fails with the same mean would. One run may have missed the rare flops, so
        # the ratio is that of all the runs so far, with one flop more.
        dispersion = (1 + squares.cumsum()) / (1 + (units * shares * (1 - shares)).cumsum())
        trials = units / dispersion
        values = 2 * np.arcsin(np.sqrt((shares * trials + 3 / 8) / (trials + 3 / 4)))
        return cls(means=shares, units=units, values=values, variances=1 / (trials + 1 / 2))

    def select(self, runs: RunIndices) -> "_RunSeries":
        return _RunSeries(
            means=self.means[runs], units=self.units[runs], values=self.values[runs], variances=self.variances[runs]
        )

    @property
    def mean(self) -> float:
        return float(np.average(self.means, weights=self.units))


@dataclass(frozen=True, slots=True, kw_only=True)
class _Shift:
    """A change of level, with the places of its first run and of the run that proved it."""

    is_fall: bool
    start: int
    raised: int
    day_variance: float


def _first_shift(series: _RunSeries, first_look: int, rule: ChangeRule, alarm: float) -> _Shift | None:
    """Look after each run from `first_look` on, and return the first fall or lasting rise that reaches `alarm`."""
    from scipy.special import log_ndtr  # Slow to import.

    # Running totals, with a row for each run and a column for each variance between days.
    values = series.values[:, None]
    weights = 1 / (series.variances[:, None] + _DAY_SD**2)
    weight, total = weights.cumsum(axis=0), (weights * values).cumsum(axis=0)
    residual = (weights * values**2).cumsum(axis=0) - total**2 / weight
    log_posterior = _DAY_LOG_PRIOR + (np.log(weights).cumsum(axis=0) - np.log(weight) - residual) / 2
    log_posterior -= np.logaddexp.reduce(log_posterior, axis=1, keepdims=True)
    units, points = series.units.cumsum(), (series.units * series.means).cumsum()

    for look in range(max(first_look, 1), len(values)):
        starts, log_prior = _starts(look)
        last = starts - 1
        weight_after = weight[look] - weight[last]
        fall = total[last] / weight[last] - (total[look] - total[last]) / weight_after
        variance = 1 / weight[last] + 1 / weight_after
        # The likelihood ratio of a fall whose size is half-normal, for each start, day variance and scale of fall.
        shrinkage = _FALL_SCALES**2 / (_FALL_SCALES**2 + variance[..., None])
        z = (fall / np.sqrt(variance))[..., None] * np.sqrt(shrinkage)
        either_way = np.log(2 * _FALL_PRIOR) + (np.log1p(-shrinkage) + z**2) / 2
        either_way += (log_prior[:, None] + log_posterior[look])[..., None]
        if either_way.max() + math.log(either_way.size) < math.log(alarm):
            continue

        units_after = units[look] - units[last]
        before, after = points[last] / units[last], (points[look] - points[last]) / units_after
        candidates = {
            True: _counts(before, after, units_after, rule),
            False: _counts(after, before, units[last], rule) & (look + 1 - starts >= SHORTEST_RISE),
        }
        for is_fall, counted in candidates.items():
            log_ratios = np.logaddexp.reduce(either_way + log_ndtr(z if is_fall else -z), axis=2)[counted]
            if counted.any() and np.logaddexp.reduce(log_ratios, axis=None) >= math.log(alarm):
                likeliest = np.logaddexp.reduce(log_ratios, axis=1).argmax()
                days = np.exp(log_ratios[likeliest] - log_ratios[likeliest].max())
                day_variance = float(np.average(_DAY_SD**2, weights=days))
                start = int(starts[counted][likeliest])
                return _Shift(is_fall=is_fall, start=start, raised=look, day_variance=day_variance)
    return None


def _starts(look: int) -> tuple[RunIndices, Floats]:
    """Return the runs at which a shift could have begun, with the log of each one's weight."""
    recent = max(1, look + 1 - _EVERY_START_WITHIN)
    stride = 1 + recent // _EVERY_START_WITHIN
    starts = np.concatenate([np.arange(1, recent, stride), np.arange(recent, look + 1)])
    stands_for = np.diff(starts, append=look + 1)
    return starts, np.log(stands_for / (1 + starts / HALF_WEIGHT_AFTER))


def _counts(higher: Floats, lower: Floats, units_lower: Floats, rule: ChangeRule) -> NDArray[np.bool_]:
    """Return which steps down are large enough to count, by the rule that `findings.py` has for a change."""
    fall = higher - lower
    doubles = (1 - lower >= 2 * (1 - higher)) & (fall * units_lower >= FEWEST_TO_PROVE)
    return (fall > TINY) & ((fall >= rule.min_effect - TINY) | (doubles & rule.doubling))


@dataclass(frozen=True, slots=True, kw_only=True)
class _Recovery:
    """The places of the first run that was back at the old level, and of the run that proved it."""

    start: int
    found: int


def _recovery(level: _RunSeries, since: _RunSeries, raised: int, day_variance: float) -> _Recovery | None:
    """Return when the runs `since` a fall came back to the `level` before it, if they have."""
    old = np.average(level.values, weights=1 / (level.variances + day_variance))
    weights = 1 / (since.variances + day_variance)
    fall_so_far = old - (weights * since.values).cumsum() / weights.cumsum()
    cusum, start = 0.0, raised + 1
    for run in range(raised + 1, len(weights)):
        step = min(fall_so_far[start - 1], LARGEST_STEP_BACK / math.sqrt(weights[run]))
        cusum += weights[run] * step * (since.values[run] - old + step / 2)
        if cusum >= RECOVERY:
            return _Recovery(start=start, found=run)
        if cusum <= 0:
            cusum, start = 0.0, run + 1
    return None
