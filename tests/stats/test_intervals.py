import numpy as np
import pytest
from scipy import stats

from evenhand.stats.intervals import mean_interval, proportion_interval, t_quantile, t_tail

SCORES = {
    "rarely failing": (0.96, lambda rng, size: rng.random(size) < 0.96),
    "coin": (0.5, lambda rng, size: rng.random(size) < 0.5),
    "skewed": (0.9, lambda rng, size: rng.beta(1.8, 0.2, size)),
    "smooth": (0.5, lambda rng, size: rng.beta(3, 3, size)),
    "steady with rare zeros": (0.76, lambda rng, size: rng.beta(80, 20, size) * (rng.random(size) < 0.95)),
}


@pytest.mark.parametrize("df", [1, 2, 3.5, 10, 99, 5000, 1e6])
def test_students_t_matches_scipy(df):
    for t in (-40, -2, -1e-6, 0, 0.3, 1.7, 1.96, 6, 40):
        assert t_tail(t, df) == pytest.approx(stats.t.sf(t, df), rel=1e-7)
    for p in (1e-6, 0.025, 0.5, 0.8, 0.975, 0.9999):
        assert t_quantile(p, df) == pytest.approx(stats.t.ppf(p, df), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize(("successes", "n"), [(0, 1), (0, 20), (7, 20), (20, 20), (950, 1000)])
def test_a_proportion_gets_wilsons_interval(successes, n):
    found = proportion_interval(successes, n)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(successes, n).proportion_ci(method="wilson"))


@pytest.mark.parametrize("n", [1, 2, 5, 20, 100])
@pytest.mark.parametrize("kind", SCORES)
def test_the_interval_covers_the_true_mean(kind, n):
    mean, draw = SCORES[kind]
    intervals = map(mean_interval, draw(np.random.default_rng(0), (600, n)))
    assert np.mean([each.low <= mean <= each.high for each in intervals]) >= 0.93


def test_a_perfect_score_keeps_the_exact_binomial_width():
    assert mean_interval([1] * 10).low == pytest.approx(stats.binomtest(10, 10).proportion_ci().low)
    assert mean_interval([0] * 10).high == pytest.approx(stats.binomtest(0, 10).proportion_ci().high)


@pytest.mark.parametrize("kind", SCORES)
def test_a_large_sample_is_about_as_narrow_as_students_interval(kind):
    scores = SCORES[kind][1](np.random.default_rng(0), 2000).astype(float)
    found = mean_interval(scores)
    assert found.high - found.low < 1.07 * 2 * 1.96 * stats.sem(scores)
