from collections import Counter

import numpy as np
import pytest

from benchmarks.rank_statistics import races
from evenhand.stats.sequential import Race


def test_the_best_of_twenty_is_found_with_a_tenth_of_the_calls():
    found, _, calls = races(np.arange(20) * 0.2, prompts=500, runs=20)
    assert found >= 0.95
    assert calls <= 0.10


def test_repeated_looks_rarely_settle_a_race_between_equals():
    _, settled, _ = races(np.zeros(2), prompts=100, runs=150, effect=2)
    assert settled <= 0.06


def test_a_clear_leader_settles_the_race_early():
    found, settled, calls = races(np.array([0, 0, 3.0]), prompts=500, runs=10)
    assert (found, settled) == (1, 1)
    assert calls < 0.1


@pytest.mark.parametrize("left", [2, 3, 5, 6, 7, 12, 20])
def test_each_running_model_meets_as_many_others_and_none_twice(left):
    race = Race(20)
    race.running = list(range(20 - left, 20))
    pairs = race.schedule(range(20))
    meetings = Counter(model for pair in pairs for model in pair)
    assert len(set(pairs)) == len(pairs) <= 20
    assert set(meetings) == set(race.running) and len(set(meetings.values())) == 1


def test_a_model_that_goes_unscored_is_not_dropped():
    race = Race(3)
    for _ in range(100):
        race.record({(0, 1): 1.0})
    assert race.running == [0, 2]
