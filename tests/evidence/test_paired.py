import numpy as np
import pytest
from scipy import stats

from evenhand.evidence.paired import holm, paired_difference, sign_flip_p_value


def untidy(seed):
    """Scores on scales of 2 to 100 points, in uneven groups, with a few missing."""
    rng = np.random.default_rng(seed)
    count, points = rng.integers(2, 40), rng.choice([1, 4, 100])
    scores = rng.uniform(size=(count, 1)) + rng.normal([0, rng.uniform(-0.5, 0.5)], 0.15, (count, 2))
    scores = np.round(scores.clip(0, 1) * points) / points
    scores[1:][rng.random((count - 1, 2)) < 0.02] = np.nan
    return scores, rng.integers(2 * count, size=count).tolist()


@pytest.mark.parametrize("unseen", [None, 0])
@pytest.mark.parametrize("level", [0.2, 0.05, 0.005])
def test_the_interval_and_the_p_values_agree(level, unseen):
    found = [paired_difference(*untidy(seed), level, unseen_rise=unseen, unseen_fall=unseen) for seed in range(150)]
    for each in found:
        assert (each.high < 0, each.low > 0) == (each.fall_p_value <= level / 2, each.rise_p_value <= level / 2)
        assert -1 <= each.low <= each.high <= 1
    assert {(each.high < 0, each.low > 0) for each in found} == {(True, False), (False, True), (False, False)}


def test_swapping_the_runs_mirrors_the_result():
    for scores, groups in map(untidy, range(50)):
        one, other = (paired_difference(each, groups) for each in (scores, scores[:, ::-1]))
        assert (one.low, one.fall_p_value, one.worse) == pytest.approx(
            (-other.high, other.rise_p_value, other.better), abs=1e-6
        )


def test_repeating_cases_within_their_groups_changes_no_interval():
    for scores, groups in map(untidy, range(50)):
        once, thrice = paired_difference(scores, groups), paired_difference(np.tile(scores, (3, 1)), groups * 3)
        assert (thrice.low, thrice.high, thrice.pairs) == pytest.approx((once.low, once.high, 3 * once.pairs), abs=1e-6)


def test_counts_and_means_are_of_the_whole_pairs():
    found = paired_difference([(0.2, 0.8), (0.5, 0.5), (0.5, 0.2), (0, 0.3), (None, 1), (None, None)])
    assert (found.pairs, found.better, found.worse, found.estimate) == (4, 2, 1, pytest.approx(0.15))
    assert paired_difference([]) is None and paired_difference([(None, 1)]) is None


def test_one_group_rules_out_nothing():
    found = paired_difference([(1, 0)] * 50, ["one"] * 50)
    assert (found.low, found.high, found.fall_p_value) == (-1, 1, 1)


def test_a_small_steady_fall_is_proved_only_if_rare_large_rises_are_known_not_to_happen():
    scores = [(0.5, 0.4)] * 10
    assert paired_difference(scores, unseen_rise=0).high < 0 < paired_difference(scores).high


@pytest.mark.simulation
@pytest.mark.parametrize("size", [6, 10, 15, 40])
@pytest.mark.parametrize(("steady", "usual", "rare"), [(0.75, 0.9, 0.0), (0.25, 0.1, 1.0)])
def test_a_steady_model_is_not_told_from_an_erratic_one_with_the_same_mean(size, steady, usual, rare):
    erratic = np.where(np.random.default_rng(size).random((300, size)) < 1 / 6, rare, usual)
    found = [paired_difference([(score, steady) for score in row]) for row in erratic]
    assert np.mean([each.low > 0 or each.high < 0 for each in found]) <= 0.06


@pytest.mark.parametrize("count", [10, 60, 400])
def test_the_sign_flip_test_agrees_with_scipy(count):
    changes = np.random.default_rng(count).normal(-0.1 / count**0.5, 0.1, count)
    oracle = stats.permutation_test((changes,), np.mean, permutation_type="samples", alternative="less", rng=0)
    mid_p = oracle.pvalue - 0.5**count / 2
    assert sign_flip_p_value(changes) == pytest.approx(mid_p, abs=1e-9 if count == 10 else 0.015)


@pytest.mark.parametrize(("fell", "rose"), [(5, 0), (7, 1), (3, 9)])
def test_on_passes_and_failures_it_is_the_mid_p_mcnemar_test(fell, rose):
    flips = stats.binom(fell + rose, 0.5)
    expected = flips.cdf(rose) - flips.pmf(rose) / 2
    assert sign_flip_p_value([-1] * fell + [1] * rose + [0] * 20) == pytest.approx(expected)


def test_holm_adjusts_step_by_step():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
