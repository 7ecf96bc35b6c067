import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.statistics.drift import RULE, World, caught, doubts, false_alarms
from evenhand.evidence import drift
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.drift import Precision, find_early_fall, find_falls, find_lasting_falls


def falls(means, units=200, rule=RULE, tests=1):
    return find_falls(means, [Precision.of_share(mean, units) for mean in means], rule, tests)


def test_the_statistic_is_the_sum_of_likelihood_ratios_by_numerical_integration(monkeypatch):
    means = [0.9, 0.91, 0.88, 0.8, 0.78]
    series = drift._RunSeries.of(means, [Precision.of_share(mean, 200) for mean in means])
    level, size = np.linspace(1, 4, 601)[:, None, None], np.linspace(0, 2, 801)[None, :, None]
    size_prior = sum(
        weight * stats.halfnorm.pdf(size[0, :, 0], scale=scale)
        for weight, scale in zip(drift._FALL_PRIOR, drift._FALL_SCALES, strict=True)
    )
    steady = shifted = 0
    for day_sd, prior in zip(drift._DAY_SD, np.exp(drift._DAY_LOG_PRIOR), strict=True):
        sd = np.sqrt(series.variances + day_sd**2)
        for start in range(1, 5):
            density = np.exp(-0.5 * (((series.values - level + size * (np.arange(5) >= start)) / sd) ** 2).sum(axis=2))
            by_size = prior * density.sum(axis=0) / sd.prod()
            shifted += integrate.trapezoid(by_size * size_prior, size[0, :, 0]) / (1 + start / drift.HALF_WEIGHT_AFTER)
        steady += by_size[0]
    for factor, is_raised in ((0.99, True), (1.01, False)):
        monkeypatch.setattr(drift, "ALARM", factor * shifted / steady)
        assert bool(falls(means)) is is_raised


def test_false_alarms_and_power_in_the_usual_world():
    assert false_alarms(World(), 200, seed=7) <= 0.05
    assert caught(World(), 200, seed=8) >= 0.8


@pytest.mark.parametrize(
    ("means", "units", "start"),
    [
        ([0.74, 0.56], 250, 1),
        ([0.74, 0.56, 0.56], 250, 1),
        ([0.74, 0.74, 0.74, 0.56], 250, 3),
        ([0.74, 0.56], 40, None),  # Sampling explains it.
        ([0.74, 0.70], 50_000, None),  # Days may well differ by that.
        ([0.74, 0.5, 0.5, 0.5, 0.74], 250, None),
        ([0.56, 0.74], 250, None),
        ([0.74] * 9 + [0.56], 250, None),  # By now the alarm knows how days vary.
    ],
)
def test_which_early_falls_are_doubts(means, units, start):
    fall = find_early_fall(means, [Precision.of_share(mean, units) for mean in means], RULE)
    assert (fall and fall.start) == start


def test_a_steady_young_history_is_seldom_in_doubt():
    doubted, _ = doubts(World(), 200, seed=9)
    assert doubted.mean() <= 0.02


def test_rows_that_are_copies_are_no_more_precise_than_one_of_each():
    scores = np.array([1, 0, 1, 1, 0.5])
    once, copied = Precision.of(scores, np.arange(5)), Precision.of(scores.repeat(4), np.arange(20) // 4)
    assert once.variance == pytest.approx(stats.sem(scores) ** 2) == copied.variance
    assert once.units == copied.units == 5
    assert Precision.of(scores, np.zeros(5, dtype=int)) == Precision.of_share(0.7, 1)


def test_a_fall_stands_however_long_it_lasts():
    [fall] = falls([0.9] * 8 + [0.8] * 1000)
    assert (fall.start, fall.ended, fall.before, fall.after) == (8, None, pytest.approx(0.9), pytest.approx(0.8))
    assert fall.raised <= 9


def test_a_fall_that_ends_is_left_out_of_the_level_so_that_the_next_is_found():
    first, second = falls([0.9] * 10 + [0.5] * 6 + [0.9] * 5 + [0.8] * 2)
    assert (first.start, first.ended, first.after) == (10, 16, 0.5)
    assert (second.start, second.ended, second.before) == (21, None, pytest.approx(0.9))


def test_to_come_part_of_the_way_back_is_no_recovery():
    [fall] = falls([0.9] * 10 + [0.3] * 3 + [0.8] * 30)
    assert fall.ended is None


def test_a_lasting_rise_becomes_the_level_and_one_easy_day_does_not():
    [fall] = falls([0.6] * 20 + [0.9] * 15 + [0.8] * 2)
    assert (fall.start, fall.before) == (35, pytest.approx(0.9))
    assert falls([0.7] * 15 + [1.0] + [0.7] * 30) == []


def test_days_that_differ_widely_are_not_taken_for_falls():
    noisy = [0.8 + 0.06 * (-1) ** day for day in range(20)]
    assert falls([*noisy, 0.7], units=5000) == []
    assert falls([*[0.8] * 20, 0.7], units=5000)


def test_a_proved_fall_must_reach_min_effect_or_double_the_failures():
    assert falls([0.9] * 20 + [0.885] * 20, units=100_000) == []
    small = [0.995] * 20 + [0.98] * 3
    assert falls(small, units=5000) and not falls(small, units=5000, rule=ChangeRule(min_effect=0.02))
    assert falls([0.9] * 20 + [0.885] * 20 + [0.83], units=100_000)


def test_more_series_need_more_evidence():
    means = [0.9] * 20 + [0.79]
    assert falls(means) and not falls(means, tests=50)


@pytest.mark.parametrize("means", [[], [0.0], [1.0] * 40, [0.0] * 40, [1.0, 0.0] * 20])
def test_the_ends_of_the_scale_raise_nothing_with_one_unit(means):
    assert falls(means, units=1) == []


def test_a_collapse_is_found_in_the_second_run():
    assert falls([0.9, 0.0])[0].raised == 1


@pytest.mark.parametrize(("earlier", "slices", "needed"), [(15, 8, 4), (15, 40, 5), (5, 8, 9), (100, 1, 3)])
def test_a_lasting_fall_takes_more_runs_with_more_slices_or_a_shorter_history(earlier, slices, needed):
    def found(later):
        return [(fall.start, fall.after) for fall in find_lasting_falls([1.0] * earlier + later, slices)]

    assert found([0.0] * needed) == [(earlier, 0)]
    assert not found([0.0] * (needed - 1)) and not found([0.8] * needed)


def test_a_stray_failure_among_the_earlier_runs_only_delays_a_lasting_fall():
    earlier = [1.0] * 7 + [0.0] + [1.0] * 7
    assert not any(find_lasting_falls(earlier + [0.0] * 4, 8))
    assert [fall.start for fall in find_lasting_falls(earlier + [0.0] * 5, 8)] == [15]
