import krippendorff
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from evenhand.evidence.agreement import (
    cohen_kappa,
    effective_votes,
    krippendorff_alpha,
    partial_spearman,
    spearman,
)
from evenhand.evidence.grouped import grouped_mean, jackknife


def ratings(seed, cases=80, raters=4):
    rng = np.random.default_rng(seed)
    return np.clip(rng.integers(0, 5, (cases, 1)) + rng.integers(-1, 2, (cases, raters)), 0, 4).astype(float)


@pytest.mark.parametrize("seed", range(3))
def test_kappa_and_rank_correlation_match_other_libraries_and_skip_gaps(seed):
    first, second = ratings(seed, raters=2).T
    gapped = np.append(first, np.nan), np.append(second, 1)
    assert cohen_kappa(*gapped) == pytest.approx(cohen_kappa_score(first, second))
    assert spearman(*gapped) == pytest.approx(stats.spearmanr(first, second).statistic)


def test_partial_correlation_matches_the_textbook_formula():
    table = ratings(0, raters=3)
    (_, xy, xz), (_, _, yz), _ = stats.spearmanr(table).statistic
    assert partial_spearman(*table.T) == pytest.approx((xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2)))


@pytest.mark.parametrize("level", ["nominal", "interval"])
def test_alpha_matches_the_krippendorff_package_with_gaps(level):
    table = ratings(1)
    table[np.random.default_rng(0).random(table.shape) < 0.35] = np.nan
    expected = krippendorff.alpha(table.T, level_of_measurement=level)
    assert krippendorff_alpha(table, nominal=level == "nominal") == pytest.approx(expected)


def test_raters_who_never_vary_have_no_agreement_figure():
    same = np.ones((10, 2))
    assert cohen_kappa(*same.T) is spearman(*same.T) is effective_votes(same) is None
    assert krippendorff_alpha(same, nominal=True) is None


def test_copies_of_a_judge_are_one_vote_and_independent_judges_are_many():
    errors = (np.random.default_rng(0).random((5000, 4)) < 0.2).astype(float)
    assert effective_votes(errors) == pytest.approx(4, abs=0.15)
    assert effective_votes(errors[:, [0, 0, 0, 0]]) == pytest.approx(1)


def test_a_mean_over_grouped_cases_covers_the_truth():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(25), 8)
    found = [grouped_mean(1.0 * (rng.random(200) < rng.beta(1.6, 0.4, 25)[groups]), groups) for _ in range(500)]
    assert np.mean([each.low <= 0.8 <= each.high for each in found]) >= 0.93


def kappa_interval(first, second):
    return jackknife(lambda kept: cohen_kappa(first[kept], second[kept]), np.arange(len(first)))


def test_kappas_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    truths = rng.random((150, 40)) < 0.5
    found = [kappa_interval(1.0 * truth, 1.0 * (truth ^ (rng.random(40) < 0.1))) for truth in truths]
    assert np.mean([each.low <= 0.8 <= each.high for each in found]) >= 0.93


def test_perfect_agreement_on_a_few_cases_is_not_certain():
    labels = np.array([0.0, 1.0] * 10)
    assert kappa_interval(labels, labels).low < 0.7
