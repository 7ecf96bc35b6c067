"""The fitted cascade's cut and correction, against scipy and seeded simulation."""

import pytest

from benchmarks.trust.cascade import measure, simulated, too_lenient
from evenhand.evidence.cascade_correction import CascadeCorrection
from evenhand.evidence.cascade_cut import SamplePlan
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import apply_gate
from evenhand.evidence.observations import Mark, Observation

UNCHECKED, PASS, FAIL = Mark(1.0, is_unchecked=True), Mark(1.0), Mark(0.0, failed=True)


def sampled(score, stands_for=4.0):
    return Mark(score, failed=score < 1, cheap_score=1.0, stands_for=stands_for)


def change_of(pairs):
    observations = [Observation("m", before, after, unit) for unit, (before, after) in enumerate(pairs)]
    return find_changes(observations, ChangeRule(min_effect=0.02)).overall[0]


@pytest.mark.parametrize(("rows", "size", "allowed"), [(200, 64, 10), (1000, 142, 50), (10_000, 448, 500)])
def test_the_plan_tolerates_as_many_disagreements_as_scipy_allows(rows, size, allowed):
    from scipy.stats import hypergeom

    plan = SamplePlan.of(rows, 0.95)
    assert (plan.size, plan.allowed) == (size, allowed)
    within, beyond = (hypergeom.cdf(k, rows, allowed + 1 + k, size) for k in (plan.tolerated, plan.tolerated + 1))
    assert within <= 0.05 < beyond


def test_the_promise_holds_in_its_worst_case_and_the_corrected_mean_covers():
    assert 0 < measure(too_lenient, 200, 400)["promise failed"] <= 0.06
    found = measure(simulated(0.94), 1000, 60)
    assert found["covered"] >= 0.92
    assert found["saved"] >= 0.5
    assert abs(found["bias"]) < 0.005 < abs(found["uncorrected"])


def test_samples_of_different_rates_count_for_the_rows_that_they_stand_for():
    large = [UNCHECKED] * 900 + [sampled(1.0, 90)] * 10
    small = [UNCHECKED] * 20 + [sampled(1.0, 2), sampled(0.0, 2)] * 5
    assert CascadeCorrection.of(large + small).failures == pytest.approx(10)


def test_a_slice_with_no_sampled_row_could_have_any_mean():
    assert CascadeCorrection.of([UNCHECKED] * 3).below == 1


def test_a_fall_that_only_the_sample_shows_is_found():
    pairs = [(PASS, UNCHECKED)] * 800 + [(PASS, sampled(1.0))] * 190 + [(PASS, sampled(0.0))] * 10
    change = change_of(pairs)
    assert (change.difference, change.finding) == (pytest.approx(-0.05), "worse")


def test_a_fall_that_the_sample_is_too_small_to_confirm_is_not_passed():
    change = change_of([(UNCHECKED, FAIL)] * 11 + [(sampled(1.0), FAIL)])
    assert apply_gate([change]).undecided
    fallen = [(UNCHECKED, Mark(0.5, failed=True))] * 10
    change = change_of(fallen + [(UNCHECKED, UNCHECKED)] * 80 + [(sampled(1.0), sampled(1.0))] * 5)
    assert (change.doubt, apply_gate([change]).undecided) == ("small sample", [change])


def test_a_slice_whose_few_sampled_rows_all_fell_is_not_passed():
    pairs = [(PASS, sampled(0.7))] * 3 + [(PASS, UNCHECKED)] * 9
    observations = [Observation("m", *pair, unit, [("topic", "refund")]) for unit, pair in enumerate(pairs)]
    (change,) = find_changes(observations, ChangeRule(min_effect=0.02)).slices
    assert change.doubt == "small sample"
