from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from benchmarks.statistics.rank import races
from evenhand.evidence.sequential import Race


def test_the_best_of_twenty_is_found_with_a_twentieth_of_the_calls():
    found, _, calls = races(np.arange(20) * 0.2, prompts=500, runs=10)
    assert found == 1
    assert calls <= 0.05


@pytest.mark.simulation
def test_repeated_looks_rarely_settle_a_race_between_equals():
    _, settled, _ = races(np.zeros(2), prompts=100, runs=500, effect=2)
    assert settled <= 0.06


def test_a_clear_leader_settles_the_race_early():
    found, settled, calls = races(np.array([0, 0, 3.0]), prompts=500, runs=10)
    assert (found, settled) == (1, 1)
    assert calls < 0.1


@pytest.mark.parametrize(("models", "left"), [(2, 2), (3, 2), (4, 2), (7, 3), (20, 2), (20, 20)])
def test_running_models_meet_the_whole_field_and_in_the_end_all_of_it_once(models, left):
    race = Race(models)
    race.running = list(range(left))
    pairs = race.schedule(range(models))
    meetings = Counter(model for pair in pairs for model in pair)
    assert {meetings[model] for model in race.running} == {min(2, models - 1)}
    pairs += [pair for _, pair in race.fill()]
    assert sorted(pairs) == [pair for pair in combinations(range(models), 2) if pair[0] < left]


def test_filling_in_stops_at_a_twentieth_of_a_large_round_robin():
    race = Race(30)
    race.running = [0, 1]
    asked = sum(len(race.schedule(range(30))) for _ in range(200)) + len(list(race.fill()))
    assert 0.049 < asked / (200 * 435) <= 0.05


def test_a_model_that_goes_unscored_is_not_dropped():
    race = Race(3)
    for _ in range(100):
        race.record([((0, 1), 1.0), ((1, 2), None)])
    assert race.running == [0, 2]
