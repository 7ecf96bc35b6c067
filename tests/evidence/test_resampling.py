import numpy as np
import pytest
from scipy import special, stats

from benchmarks.statistics.rank import coverage, significant, simulate
from evenhand.evidence.bradley_terry import Votes, fit
from evenhand.evidence.newton import ModelPairs
from evenhand.evidence.resampling import Prompts, close_rivals, strength_intervals


def duel(wins, of=1):
    """One table a prompt, in which model 0 has these wins."""
    return np.array([[[0, won], [of - won, 0]] for won in wins], dtype=float)


def prompts_of(tables):
    played = np.triu(tables + tables.swapaxes(1, 2)).astype(int)
    prompt, first, second = at = tuple(np.repeat(each, played[played > 0]) for each in played.nonzero())
    return Prompts(Votes(tables.shape[1], first, second, tables[at] / played[at], prompt))


def intervals(tables, seed=0):
    return np.array(strength_intervals(prompts_of(tables), fit(tables.sum(axis=0)), seed))


@pytest.mark.simulation
@pytest.mark.parametrize("prompts", [5, 13, 60])
def test_intervals_cover_with_prompt_effects(prompts):
    assert 0.92 <= coverage(models=4, prompts=prompts, runs=200, repeats=3) <= 0.98


@pytest.mark.parametrize(("wins", "losses"), [(10, 0), (14, 6), (3, 0)])
@pytest.mark.parametrize("copies", [1, 50])
def test_all_or_nothing_prompts_get_jeffreys_bound_however_many_votes_repeat_them(wins, losses, copies):
    low = intervals(duel([copies] * wins + [0] * losses, of=copies))[0, 0]
    assert special.expit(2 * low) == pytest.approx(stats.beta.ppf(0.025, wins + 0.5, losses + 0.5), abs=0.04)


def test_nothing_but_ties_still_leaves_doubt():
    low, high = intervals(duel([0.5] * 8))
    assert (low < -0.1).all() and (high > 0.1).all()


def test_a_ring_of_single_votes_has_intervals():
    low, high = intervals(np.roll(np.eye(30), 1, axis=1)[None])
    assert (low < -1).all() and (high > 1).all() and np.isfinite([low, high]).all()


def test_the_top_of_a_ladder_of_sweeps_may_still_be_lower():
    tables = np.stack([np.eye(30, k=1)] * 10)
    assert intervals(tables)[0, 0] < fit(tables.sum(axis=0))[0] - 1


def test_intervals_are_seeded():
    tables = duel([1, 0, 1, 1, 0.5])
    assert (intervals(tables) == intervals(tables)).all()
    assert (intervals(tables) != intervals(tables, seed=1)).any()


def test_bundled_prompts_keep_every_vote_and_the_binomial_width():
    count = 20_000
    share = (np.random.default_rng(0).random(count) < 0.5).astype(float)
    prompts = Prompts(Votes(2, np.zeros(count, int), np.ones(count, int), share, np.arange(count)))
    assert prompts.count == 1000 and prompts.played.sum() == count
    low, high = np.array(strength_intervals(prompts, fit(prompts.wins)))[:, 0]
    assert high - low == pytest.approx(2 * 1.96 / np.sqrt(count), rel=0.1)


@pytest.mark.parametrize(("prompts", "rivals"), [(1, [1]), (3, [1]), (5, [1]), (6, []), (40, [])])
def test_a_clean_sweep_takes_six_prompts(prompts, rivals):
    assert close_rivals(prompts_of(duel([100] * prompts, of=100)), leader=0) == rivals


@pytest.mark.parametrize("seed", range(10))
def test_a_lead_must_pass_scipys_sign_flip_test(seed):
    votes = simulate(np.random.default_rng(seed), np.array([1.5, 0.7, 0, -0.5]), 10, repeats=3)
    won = np.array([votes.where(votes.prompt == each).table().sum(axis=1) for each in range(10)])
    chance = {
        rival: stats.permutation_test(
            (won[:, 0] - won[:, rival],), np.sum, permutation_type="samples", alternative="greater"
        ).pvalue
        for rival in (1, 2, 3)
    }
    assert set(close_rivals(Prompts(votes), leader=0)) >= {rival for rival in chance if chance[rival] > 0.025}


@pytest.mark.parametrize(("prompts", "flops"), [(13, 0), (15, 0), (19, 0), (24, 1), (30, 1), (38, 2), (60, 3), (60, 7)])
def test_a_lead_with_rare_flops_gets_the_exact_binomial_test(prompts, flops):
    """Model 0 is first or last of six, and model 1 is next, so the two are equal if it flops one time in six."""
    ahead = np.triu(np.ones((6, 6)), 1)
    behind = np.roll(ahead, 1, axis=(0, 1))
    close = close_rivals(prompts_of(np.array([behind] * flops + [ahead] * (prompts - flops))), leader=0, among=[1])
    assert (not close) == (stats.binom.cdf(flops, prompts, 1 / 6) <= 0.05)


def test_unknown_games_count_against_the_leader():
    share = np.array([1] * 9 + [np.nan] * 3)
    prompts = Prompts(Votes(2, np.zeros(12, int), np.ones(12, int), share, np.arange(12)))
    assert close_rivals(prompts, leader=0) == []
    assert close_rivals(prompts, leader=0, unknown=1.0 * np.isnan(share)) == [1]


@pytest.mark.parametrize("reach", [1, 3, 59], ids=["a ladder", "neighbours", "any two"])
def test_many_columns_at_once_solve_the_likelihood_equations(reach):
    rng = np.random.default_rng(0)
    first, second = np.nonzero(np.triu(np.ones((60, 60)), 1) - np.triu(np.ones((60, 60)), reach + 1))
    won, lost = rng.gamma(0.5, size=(2, len(first), 4)) + 0.01
    pairs = ModelPairs(60, first, second)
    odds = pairs.design @ pairs.fit(won, won + lost, np.zeros((60, 4)))
    assert pairs.design.T @ (won - (won + lost) * special.expit(odds)) == pytest.approx(0, abs=1e-8)


@pytest.mark.simulation
@pytest.mark.parametrize(("models", "prompts"), [(2, 8), (3, 13), (8, 10)])
def test_equal_models_are_rarely_significant(models, prompts):
    assert significant(np.zeros(models), prompts, runs=400, repeats=3) <= 0.06


def test_a_real_lead_is_found():
    assert significant(np.array([1.5, 0, 0]), prompts=40, runs=50) >= 0.9
