"""The quick version of `benchmarks.claims`. So few runs show only a gross fault in a cell, so cells are also pooled."""

import numpy as np
import pytest

from benchmarks.claims.runner import LEAST_COVERED, MOST_FALSE, claims, measure
from benchmarks.claims.worlds import EQUAL_WITHIN, WORLDS

RUNS = 40


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_a_world_has_two_equal_leaders_until_it_is_given_a_gap(world):
    truth = world.truth(world.field)
    for figures in (truth.means, truth.win_rates):
        assert figures[:2] == pytest.approx(figures.max(), abs=EQUAL_WITHIN)
    assert np.diff(world.truth(2, 0.1).means) == pytest.approx(0.1, abs=0.06)


@pytest.mark.simulation
@pytest.mark.parametrize("name", claims())
def test_a_claim_holds_in_every_world(name):
    claim = claims()[name]
    cells = {world.name: measure(claim, world, RUNS) for world in WORLDS}
    slack = 3 * np.sqrt(MOST_FALSE / (RUNS * getattr(claim, "share", 1)))
    assert not {world: cell for world, cell in cells.items() if cell.misses(slack)}
    false_claims = [cell.false_claims.value for cell in cells.values() if cell.false_claims]
    coverage = [cell.coverage.value for cell in cells.values() if cell.coverage]
    assert false_claims or coverage
    assert not false_claims or np.mean(false_claims) <= MOST_FALSE
    assert not coverage or np.mean(coverage) >= LEAST_COVERED
