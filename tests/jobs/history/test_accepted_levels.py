"""An acceptance is of where the metric is now, and never of a level between its runs."""

import pytest

import evenhand
from evenhand.jobs.history import job
from tests.jobs.history.test_evidence import history, score, with_ids
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def days(*rates, cases=100):
    for rate in rates:
        score(with_ids(rows(rate, cases)))


@pytest.mark.parametrize(("since", "level", "later"), [((0.3, 0.92), 0.92, 0.6), ((0, 0, 0.4), 0.4, 0.15)])
def test_later_runs_are_held_to_the_newest_level(since, level, later):
    days(*[0.92] * 5, *since)
    accepted = history(accept=True)
    assert accepted and f"held to about {level:.2f}" in accepted.conclusion
    days(later, later)
    assert not history() and f"from {level:.2f} to {later:.2f}" in history().conclusion


def test_an_acceptance_that_was_stored_with_no_end_is_of_all_the_runs_since_the_fall(monkeypatch):
    monkeypatch.setattr(job, "end_digest", lambda run, digest: "")
    days(*[0.92] * 5, 0.6, 0.6)
    assert "held to about 0.60" in history(accept=True).conclusion
    days(0.2, 0.2)
    assert "from 0.60 to 0.20" in history().conclusion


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


def topics(times=1, **rates):
    for _ in range(times):
        day = [row for topic, rate in rates.items() for row in rows(rate, 40, topic=topic)]
        evenhand.score_file(with_ids(day), "exact_match", name="prod", by="topic")


def states():
    return {each["value"]: each["state"] for each in history().to_dict()["series"]}


def test_a_slice_that_did_not_fall_with_the_whole_keeps_its_history():
    topics(10, cards=0.9, trivia=0.9, travel=0.9)
    topics(2, cards=0.85, trivia=0.9, travel=0.3)
    assert "exact_match" in history(accept=True).accepted and history()
    topics(2, cards=0.6, trivia=0.9, travel=0.3)
    assert states()["cards"] == "fell"


def test_a_chance_dip_of_one_slice_is_not_accepted_with_the_fall_of_another():
    steady = dict.fromkeys("abcdef", 0.9)
    topics(10, **steady, cards=0.9, travel=0.9)
    topics(3, **steady, cards=0.825, travel=0.3)
    assert history(accept=True) and states()["cards"] == "steady"
    topics(3, **steady, cards=0.675, travel=0.3)
    assert states()["cards"] == "fell"


def test_after_a_broad_fall_is_accepted_no_slice_alarms_though_one_had_a_lucky_day():
    topics(10, cards=0.9, trivia=0.9, travel=0.9, loans=0.9)
    topics(cards=0.825, trivia=0.65, travel=0.65, loans=0.65)
    assert "exact_match" in history(accept=True).accepted
    topics(6, cards=0.675, trivia=0.675, travel=0.675, loans=0.675)
    assert history()


def test_an_accepted_slice_says_so_and_never_that_none_was_found(cli):
    def row_of_travel():
        return next(line for line in cli("history", "prod").out.splitlines() if line.startswith("travel"))

    topics(4, cards=0.9, travel=0.9)
    topics(2, cards=0.9, travel=0.2)
    history(accept=True)
    assert states() == {None: "accepted", "travel": "accepted", "cards": "steady"} and "accepted" in row_of_travel()
    topics(cards=0.9, travel=0.2)
    assert states()["travel"] == "steady" and "accepted earlier" in row_of_travel()
