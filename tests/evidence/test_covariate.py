from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks.statistics.rank import wordy_votes
from evenhand.evidence.bradley_terry import Votes, fit
from evenhand.evidence.covariate import fit_with

STRENGTHS, WORDINESS = np.linspace(-0.5, 0.5, 4), np.linspace(1.5, -1.5, 4)


@pytest.fixture
def wordy():
    return wordy_votes(np.random.default_rng(0), STRENGTHS, WORDINESS, prompts=400, effect=1.0)


def test_the_fit_is_a_logistic_regression(wordy):
    votes, advantage = wordy
    design = np.column_stack([(np.eye(4)[votes.first] - np.eye(4)[votes.second])[:, 1:], advantage])
    theirs = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10).fit(design, votes.share).coef_[0]
    ours = fit_with(votes, advantage)
    assert [*(ours.strengths[1:] - ours.strengths[0]), ours.effect] == pytest.approx(theirs, abs=0.005)


def test_it_undoes_a_lead_that_length_bought(wordy):
    adjusted = fit_with(*wordy)
    assert fit(wordy[0].table()).argmax() == 0
    assert (abs(adjusted.strengths - STRENGTHS) < adjusted.margins).all()
    assert adjusted.strengths.argmax() == 3


def test_a_covariate_that_only_names_the_model_is_not_separable(wordy):
    votes, _ = wordy
    assert fit_with(votes, WORDINESS[votes.first] - WORDINESS[votes.second]) is None


def test_a_judge_that_only_counts_characters_leaves_the_models_level(wordy):
    votes, advantage = wordy
    adjusted = fit_with(replace(votes, share=(advantage > 0).astype(float)), advantage)
    assert adjusted.effect > 5 and (abs(adjusted.strengths) < adjusted.margins).all()


def test_a_sweep_stays_finite_and_uncertain():
    votes = Votes(2, np.zeros(10, int), np.ones(10, int), np.ones(10), np.arange(10))
    adjusted = fit_with(votes, np.linspace(-1, 1, 10))
    assert np.isfinite(adjusted.strengths).all() and (adjusted.margins > 1).all()
