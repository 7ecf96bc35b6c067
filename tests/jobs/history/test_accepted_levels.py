"""An acceptance is of where the metric is now, and never of a level between its runs."""

import pytest

from evenhand.jobs.history import job
from tests.jobs.history.test_evidence import history, score, with_ids
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def days(*rates, cases=100):
    for rate in rates:
        score(with_ids(rows(rate, cases)))


@pytest.mark.parametrize("has_end", [True, False])
@pytest.mark.parametrize(("since", "level", "later"), [((0.3, 0.92), 0.92, 0.6), ((0, 0, 0.4), 0.4, 0.15)])
def test_later_runs_are_held_to_the_newest_level(monkeypatch, has_end, since, level, later):
    if not has_end:  # As older records have it.
        monkeypatch.setattr(job, "end_digest", lambda run, digest: "", raising=False)
    days(*[0.92] * 5, *since)
    accepted = history(accept=True)
    assert accepted and f"held to about {level:.2f}" in accepted.conclusion
    days(later, later)
    assert not history() and f"from {level:.2f} to {later:.2f}" in history().conclusion


def test_a_doubted_run_does_not_join_the_level():
    days(0.89, 0.89, 0.65)
    days(0.85, cases=20)
    assert history().doubts and not history().drift
    assert "held to about 0.89" in history(accept=True).conclusion


def test_one_good_run_after_an_acceptance_does_not_undo_it():
    days(0.92, 0.92, 0.92, 0.3, 0.3)
    assert "held to about 0.30" in history(accept=True).conclusion
    days(0.3, 0.7, 0.3)
    assert history()
