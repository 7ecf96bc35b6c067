import numpy as np
import pytest
from scipy.stats import binom, chi2_contingency, fisher_exact

from benchmarks.causes.planted import WORLDS, false_claims
from evenhand.evidence.rates import Trait, excess_p_value, rise_p_value


def trait(yes, size, first_unit=0, rows=1, unknown=0):
    present = np.array([1.0] * yes + [np.nan] * unknown + [0.0] * (size - yes - unknown))
    return Trait(present=np.repeat(present, rows), units=np.repeat(np.arange(size) + first_unit, rows))


@pytest.mark.parametrize("counts", [(3, 10, 0, 100), (55, 182, 50, 182), (0, 5, 5, 5), (900, 20_000, 9, 500)])
def test_an_excess_is_fishers_exact_test_however_often_each_row_is_repeated(counts):
    yes, size, other_yes, other_size = counts
    wanted = fisher_exact([[yes, size - yes], [other_yes, other_size - other_yes]], alternative="greater").pvalue
    for rows in (1, 4):
        found = excess_p_value(trait(yes, size, rows=rows), trait(other_yes, other_size, size, rows=rows))
        assert found == pytest.approx(wanted, rel=1e-6)


def test_a_rise_in_the_same_cases_is_mcnemars_mid_p():
    assert rise_p_value(trait(20, 100), trait(27, 100)) == pytest.approx(binom.pmf(7, 7, 0.5) / 2, abs=3e-4)
    assert rise_p_value(trait(20, 100), trait(24, 100)) == pytest.approx(1 / 32)
    assert rise_p_value(trait(20, 100), trait(27, 100, first_unit=100)) > 0.1


def test_a_rise_in_fresh_cases_is_the_test_of_two_proportions():
    wanted = chi2_contingency([[50, 950], [75, 925]], correction=False).pvalue / 2
    assert rise_p_value(trait(50, 1000), trait(75, 1000, 1000)) == pytest.approx(wanted, rel=1e-6)
    assert rise_p_value(trait(75, 1000), trait(50, 1000, 1000)) == 1


def test_unknown_rows_prove_nothing():
    assert rise_p_value(trait(0, 100), trait(20, 100)) < 0.001
    assert rise_p_value(trait(0, 100, unknown=20), trait(20, 100)) == 1
    assert rise_p_value(trait(0, 100), trait(0, 100, unknown=20)) == 1
    assert excess_p_value(trait(20, 100), trait(0, 100, 100, unknown=20)) > 0.5
    assert excess_p_value(trait(20, 100), trait(0, 0)) == rise_p_value(trait(0, 0), trait(20, 100)) == 1


@pytest.mark.parametrize("world", ["40 fresh cases, 5 trials", "50, then 1,000"])
def test_repeated_rows_and_uneven_runs_give_few_false_claims(world):
    assert false_claims(rise_p_value, 300, **WORLDS[world]) <= 0.04
    assert false_claims(excess_p_value, 300, **WORLDS[world]) <= 0.04
