import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from evenhand.evidence.boundaries import nominal_levels


def test_a_single_look_is_the_plain_test():
    assert nominal_levels((1.0,), 0.05, 2) == pytest.approx([0.05])


@pytest.mark.parametrize("fractions", [(0.2, 0.4, 0.6, 0.8, 1.0), (0.01, 0.3, 0.35, 1.0)])
@pytest.mark.parametrize(("level", "power"), [(0.05, 2), (0.0025, 0.5)])
def test_each_look_spends_its_share_by_an_independent_integral(fractions, level, power):
    times, edges = np.array(fractions), norm.isf(np.array(nominal_levels(fractions, level, power)) / 2)
    correlation = np.sqrt(np.minimum.outer(times, times) / np.maximum.outer(times, times))
    for looks in range(2, len(times) + 1):
        joint = multivariate_normal(cov=correlation[:looks, :looks], seed=0)
        crossed = 1 - joint.cdf(edges[:looks], lower_limit=-edges[:looks])
        assert crossed == pytest.approx(level * times[looks - 1] ** power, abs=5e-5)
