from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.statistics.compare_labels import RULE, measure, verdicts
from evenhand.evidence.changes import Changes
from evenhand.evidence.corrected_changes import LabelledObservation, correct_changes
from evenhand.evidence.gating import apply_gate
from evenhand.evidence.observations import UNSCORED, Mark, Observation
from evenhand.evidence.ppi import VersionScores, ppi_difference


@pytest.mark.simulation
def test_a_judge_that_agrees_nine_times_in_ten_saves_labels_and_still_covers():
    found = measure(verdicts, labels=80, runs=300, cases=600)
    assert min(found.covers_world, found.covers_file) >= 0.93 and found.labels <= 0.6


@pytest.mark.parametrize("labels", [8, 20, 50])
def test_labels_that_are_all_losses_leave_the_win_rate_that_the_binomial_does(labels):
    wins = np.zeros(labels)
    found = ppi_difference(VersionScores(1 - wins, 1 - wins), VersionScores(wins, wins), np.arange(labels))
    highest_win_rate = (1 + found.high(0.025)) / 2
    assert binom.pmf(0, labels, highest_win_rate) / 2 == pytest.approx(0.025, abs=1e-4)  # The mid-p interval.
    assert found.reversed().low(0.025) == pytest.approx(-found.high(0.025))


def graded(rng, size):
    people = rng.beta(3, 2, (2, size))
    return people, np.clip(people + rng.normal([[-0.2], [0.1]], 0.1, (2, size)), 0, 1), 0


def useless(rng, size):
    return rng.random((2, size)) < 0.9, rng.random((2, size)), 0


def rare_flops(rng, size):
    """The candidate is a little better, and now and then much worse in a way that the judge never sees."""
    judge = np.array([np.full(size, 0.85), np.full(size, 0.9)]) + rng.uniform(-0.05, 0.05, (2, size))
    return judge * [np.ones(size), rng.random(size) > 0.06], judge, 0.9 * 0.94 - 0.85


@pytest.mark.parametrize("labels", [6, 15, 60])
@pytest.mark.parametrize("paired", [True, False], ids=["whole cases", "single outputs"])
@pytest.mark.parametrize("world", [graded, useless, rare_flops])
def test_the_interval_covers_with_few_labels_and_awkward_scores(world, paired, labels):
    rng, size, covered = np.random.default_rng(0), 300, []
    for _ in range(200):
        people, judge, truth = world(rng, size)
        labelled = np.arange(size) < labels
        drawn = [labelled, labelled if paired else rng.permutation(labelled)]
        found = ppi_difference(*map(VersionScores, np.where(drawn, people, np.nan), judge), np.arange(size))
        covered.append(min(found.p_value(truth), found.reversed().p_value(-truth)) > 0.025)
    assert np.mean(covered) >= 0.92


def test_with_whole_cases_it_is_the_regression_estimate_of_the_differences():
    from scipy.stats import linregress

    people, judge, _ = graded(np.random.default_rng(0), 20_000)
    labels = np.where(np.arange(20_000) < 500, people, np.nan)
    found = ppi_difference(*map(VersionScores, labels, judge), np.arange(20_000))
    moves = judge[1] - judge[0]
    line = linregress(moves[:500] - moves.mean(), (people[1] - people[0])[:500])
    assert found.estimate == pytest.approx(line.intercept, abs=1e-4)
    error = np.hypot(line.intercept_stderr, line.slope * moves.std() / np.sqrt(20_000))
    assert found.high(0.025) - found.low(0.025) == pytest.approx(2 * 1.965 * error, rel=0.03)


def lost(observation, how):
    """The case once the candidate's output has gone missing, become empty or been left unscored."""
    if how == "unscored":
        return replace(observation, judged=replace(observation.judged, after=UNSCORED))
    if how == "missing":
        return replace(observation, judged=replace(observation.judged, after=UNSCORED), after=None, has_outputs=False)
    label = None if observation.after is None else 0.0
    return replace(observation, judged=replace(observation.judged, after=Mark(0.0)), after=label, is_emptied=True)


@pytest.mark.simulation
@pytest.mark.parametrize("how", ["missing", "empty", "unscored"])
@pytest.mark.parametrize("max_drop", [None, 0.1])
def test_losing_the_candidates_worst_cases_never_turns_a_red_gate_green(how, max_drop):
    def gate(observations):
        return apply_gate(correct_changes(observations, Changes([], []), RULE).overall, max_drop)

    rng, red = np.random.default_rng(0), 0
    for _ in range(60):
        draw = verdicts(rng, 300, before=0.8, after=0.68)
        people, judge = draw.people.T.astype(float).tolist(), draw.judge.T.astype(float).tolist()
        observations = [
            LabelledObservation(Observation("metric", *map(Mark, judge[at]), at), *(people[at] if at < 90 else ()))
            for at in range(300)
        ]
        if gate(observations).failed:
            red += 1
            worst = rng.choice([at for at in range(300) if people[at] == [1, 0]], rng.integers(1, 15), replace=False)
            outcome = gate([lost(each, how) if at in worst else each for at, each in enumerate(observations)])
            assert outcome.failed or outcome.undecided
    assert red >= 20
