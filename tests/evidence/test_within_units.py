"""The test that deals each unit's trials between the two sides."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.within_units import shuffled_trials_p_value


def observations(before, after):
    """Each side has, for each unit, whether each trial passed."""
    return [
        Observation("m", Mark(float(then), not then), Mark(float(now), not now), unit, trial=trial)
        for unit, sides in enumerate(zip(before, after, strict=True))
        for trial, (then, now) in enumerate(zip(*sides, strict=True))
    ]


@pytest.mark.parametrize(("then", "now"), [(6, 2), (5, 1), (3, 3), (1, 5)])
def test_one_unit_gets_fishers_exact_test(then, now):
    found = shuffled_trials_p_value(observations([np.arange(6) < then], [np.arange(6) < now]))
    exact = fisher_exact([[then, 6 - then], [now, 6 - now]], alternative="greater").pvalue
    assert found == pytest.approx(exact, rel=0.15)


def test_neither_copies_nor_the_order_of_rows_change_it():
    rows = observations([[1, 1], [1, 1], [1, 0]], [[0, 0], [0, 1], [1, 0]])
    assert shuffled_trials_p_value(rows) == shuffled_trials_p_value(rows[::-1] * 3)


def test_equal_flaky_agents_seldom_raise_an_alarm():
    rng = np.random.default_rng(0)
    sides = (rng.random((2, 20, 3)) < rng.beta(2, 1, (20, 1)) for _ in range(300))
    assert np.mean([shuffled_trials_p_value(observations(*each)) <= 0.025 for each in sides]) <= 0.045
