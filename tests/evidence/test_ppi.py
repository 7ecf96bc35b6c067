import numpy as np
import pytest

from benchmarks.claims.runner import holds
from evenhand.core.figures import Interval
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.ppi import ppi_mean


def lenient(rng, size):
    truth = rng.random(size) < 0.7
    return truth, truth | (rng.random(size) < 0.25)


def nearly_perfect(rng, size):
    truth = rng.random(size) < 0.5
    return truth, truth & (rng.random(size) < 0.92)


def harsh(rng, size):
    truth = rng.beta(3, 2, size)
    return truth, np.clip(truth - 0.2 + rng.normal(0, 0.1, size), 0, 1)


def useless(rng, size):
    return rng.random(size) < 0.9, rng.random(size)


@pytest.mark.simulation
@pytest.mark.parametrize("n", [3, 10, 30, 100, 450, 590])
@pytest.mark.parametrize("judge", [lenient, nearly_perfect, harsh, useless])
def test_the_corrected_interval_covers_the_peoples_mean_over_the_file(judge, n):
    truths, scores = judge(np.random.default_rng(0), (500, 600))
    found = [ppi_mean(truth[:n], score[:n], score[n:]) for truth, score in zip(truths, scores, strict=True)]
    assert np.mean([holds(each, truth.mean()) for each, truth in zip(found, truths, strict=True)]) >= 0.93


def test_a_good_judge_narrows_the_interval():
    truth, score = harsh(np.random.default_rng(0), 3000)
    corrected, alone = ppi_mean(truth[:200], score[:200], score[200:]), mean_interval(truth[:200])
    assert corrected.high - corrected.low < 0.7 * (alone.high - alone.low)


def test_labels_stand_alone_when_the_judge_can_add_nothing():
    mixed = [0, 1] * 10
    found, alone = ppi_mean(mixed, mixed[::-1], mixed * 3), mean_interval(mixed)
    assert found.estimate == 0.5 and found.high - 0.5 == pytest.approx((alone.high - 0.5) * np.sqrt(3 / 4))
    assert ppi_mean([1] * 20, mixed, mixed) == ppi_mean([1] * 20, [0] * 20, [0] * 20)


def test_with_every_row_labelled_the_interval_has_no_width():
    assert ppi_mean([0, 1, 1, 1] * 5, [0.2, 0.9, 0.1, 1] * 5, []) == Interval(0.75, 0.75, 0.75)
