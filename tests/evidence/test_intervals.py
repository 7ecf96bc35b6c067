import numpy as np
import pytest
from scipy import stats

from evenhand.evidence.intervals import mean_interval

SCORES = {
    "rarely failing": (0.96, lambda rng, size: rng.random(size) < 0.96),
    "coin": (0.5, lambda rng, size: rng.random(size) < 0.5),
    "skewed": (0.9, lambda rng, size: rng.beta(1.8, 0.2, size)),
    "smooth": (0.5, lambda rng, size: rng.beta(3, 3, size)),
    "steady with rare zeros": (0.76, lambda rng, size: rng.beta(80, 20, size) * (rng.random(size) < 0.95)),
}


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
