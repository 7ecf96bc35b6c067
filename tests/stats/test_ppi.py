import numpy as np
import pytest

from evenhand.stats.intervals import mean_interval
from evenhand.stats.ppi import ppi_mean


def lenient(rng, size):
    truth = rng.random(size) < 0.7
    return 0.7, truth, truth | (rng.random(size) < 0.25)


def nearly_perfect(rng, size):
    truth = rng.random(size) < 0.5
    return 0.5, truth, truth & (rng.random(size) < 0.92)


def harsh(rng, size):
    truth = rng.beta(3, 2, size)
    return 0.6, truth, np.clip(truth - 0.2 + rng.normal(0, 0.1, size), 0, 1)


def useless(rng, size):
    return 0.9, rng.random(size) < 0.9, rng.random(size)


@pytest.mark.parametrize("n", [3, 10, 30, 100])
@pytest.mark.parametrize("judge", [lenient, nearly_perfect, harsh, useless])
def test_the_corrected_interval_covers_the_peoples_mean(judge, n):
    mean, truths, scores = judge(np.random.default_rng(0), (500, 600))
    found = [ppi_mean(truth[:n], score[:n], score[n:]) for truth, score in zip(truths, scores, strict=True)]
    assert np.mean([each.low <= mean <= each.high for each in found]) >= 0.93


def test_a_good_judge_narrows_the_interval():
    _, truth, score = harsh(np.random.default_rng(0), 3000)
    corrected, alone = ppi_mean(truth[:200], score[:200], score[200:]), mean_interval(truth[:200])
    assert corrected.high - corrected.low < 0.7 * (alone.high - alone.low)


def test_labels_stand_alone_when_the_judge_can_add_nothing():
    mixed = [0, 1] * 10
    assert ppi_mean(mixed, mixed, []) == mean_interval(mixed)
    assert ppi_mean(mixed, mixed[::-1], mixed) == mean_interval(mixed)
    assert ppi_mean([1] * 20, mixed, mixed) == mean_interval([1] * 20)
