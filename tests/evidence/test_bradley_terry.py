import evalica
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.statistics.rank import simulate
from evenhand.evidence.bradley_terry import fit, groups


@pytest.mark.parametrize("seed", range(5))
def test_strengths_match_evalica(seed):
    rng = np.random.default_rng(seed)
    votes = simulate(rng, rng.normal(size=6), prompts=30, kept=rng.uniform(0.3, 1, 6))
    votes.share[::7] = 0.5
    outcomes = {1: evalica.Winner.X, 0: evalica.Winner.Y, 0.5: evalica.Winner.Draw}
    theirs = evalica.bradley_terry(
        votes.first.tolist(),
        votes.second.tolist(),
        [outcomes[share] for share in votes.share],
        tolerance=1e-12,
        limit=10_000,
    )
    expected = np.log(theirs.scores.sort_index().to_numpy())
    assert fit(votes.table()) == pytest.approx(expected - expected.mean(), abs=1e-6)


def test_a_clean_sweep_gets_firths_correction():
    strengths = fit(np.array([[0, 10.0], [0, 0]]))
    assert strengths[0] - strengths[1] == pytest.approx(np.log(10.5 / 0.5))


def test_a_long_chain_of_sweeps_stays_finite_and_in_order():
    strengths = fit(np.eye(60, k=1) * 1000)
    assert np.isfinite(strengths).all()
    assert (np.diff(strengths) < 0).all()


@given(arrays(float, (5, 5), elements=st.integers(0, 20)))
def test_in_a_round_robin_more_wins_mean_more_strength(drawn):
    wins = np.triu(drawn, 1) + np.triu(20 - drawn, 1).T
    strengths, won = fit(wins), wins.sum(axis=1)
    assert strengths.mean() == pytest.approx(0, abs=1e-9)
    assert (np.sign(won[:, None] - won) == np.sign((strengths[:, None] - strengths).round(7))).all()


def test_models_linked_through_others_share_a_group():
    wins = np.zeros((5, 5))
    wins[0, 2] = wins[4, 2] = wins[1, 3] = 1
    assert groups(wins).tolist() == [0, 1, 0, 1, 0]
