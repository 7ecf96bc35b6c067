"""A fall is told with figures and causes that are true of its runs."""

import pytest

from tests.jobs.history.test_evidence import history, score
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def days(*rates, cases=100):
    for rate in rates:
        score(rows(rate, cases))


def test_a_falls_figure_leaves_out_the_good_runs_that_do_not_yet_end_it():
    days(*[0.9] * 6, 0.3, 0.4, 0.9, cases=20)
    [standing] = history().drift
    assert standing.after == pytest.approx(0.35) and "from 0.90 to 0.35" in standing.conclusion
    days(0.9, 0.9, 0.9, cases=20)
    assert [each.after for each in history().recovered] == [standing.after]


def test_a_level_that_no_run_was_at_is_told_with_their_range():
    days(0.5, 0.5, *[0.9] * 4, 0.05)
    assert "fell from about 0.77 (runs at 0.50 to 0.90) to 0.05" in history().conclusion


@pytest.mark.parametrize(("good_days", "rate"), [(5, 0.2), (2, 0.65)])
@pytest.mark.parametrize("take_turns", [True, False])
def test_filters_that_take_turns_have_not_changed(good_days, rate, take_turns, cli):
    for each in [*[0.89] * good_days, rate]:
        score(rows(each, 100, env="staging", topic="a"), where={"env": "staging"}, by="topic")
        if take_turns or each == rate:
            score(rows(0.9, topic="a"), by="topic")
    assert not history() and "fell from 0.89" in history().conclusion
    shown = " ".join(cli("history", "prod").out.split())
    assert ("the filter changed" in shown) != take_turns


def test_a_newest_run_nearer_to_the_falls_figure_is_the_level_that_is_accepted():
    days(*[0.88] * 10, 0.55, 0.74)
    assert "held to about 0.74" in history(accept=True).conclusion
