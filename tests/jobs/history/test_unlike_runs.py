"""A run that mixes snapshots, has too few rows or has lost its slices must not pass as one like the others."""

import pytest

from evenhand import InputError, compare_targets, find_causes, score_file
from evenhand.jobs.score.scored_by import is_mix
from harness.server import Say
from tests.jobs.history.test_evidence import history, score
from tests.jobs.history.test_history import RIGHT, rows
from tests.jobs.test_evaluation import JUDGE

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def served(server, *, old, harsh):
    """Score rows of which the old snapshot passes some, and the new one fails the rest."""
    replies = iter([(10, "m-1")] * old + [(0, "m-2")] * harsh)

    def handler(call):
        mark, snapshot = next(replies)
        return Say({"reason": "So.", "score": mark}, snapshot=snapshot)

    server.handler = handler
    return score_file(rows(1, old + harsh), RIGHT, JUDGE, name="prod")


def test_a_mix_of_snapshots_is_compared_with_nothing_until_it_is_accepted(server):
    for old in (20, 19, 19, 19, 1):
        served(server, old=old, harsh=20 - old)
    found = history()
    assert not found.drift and not found.conclusive
    assert "mixes the snapshots m-1 and m-2" in found.conclusion and "cache clear" in found.conclusion
    accepted = history(accept=True)
    assert len(accepted.accepted) == 1 and accepted.drift and history().drift


def test_one_snapshot_after_a_mix_starts_afresh(server):
    for old in (10, 9, 9, 0, 0):
        served(server, old=old, harsh=10 - old)
    assert "No drift is found in the 2 runs" in history().conclusion


def test_why_does_not_compare_two_mixes(server):
    before, now = served(server, old=3, harsh=1), served(server, old=1, harsh=3)
    with pytest.raises(InputError, match="mixes snapshots"):
        find_causes(now, JUDGE, against=before, causes={"wrong": "It is wrong."})


def test_a_judge_of_two_models_has_two_snapshots():
    assert not is_mix("local:a + local:b", ["1", "2"]) and is_mix("local:a", ["1", "2"])


@pytest.mark.parametrize(("earlier", "newest", "passes"), [(40, 4, False), (40, 5, True), (4, 4, True)])
def test_a_run_that_shrank_to_a_few_rows_is_inconclusive(earlier, newest, passes):
    for cases in (earlier, earlier, newest):
        score(rows(1, cases))
    assert history().conclusive == passes


def test_a_column_is_followed_after_the_job_drops_it():
    for refunds, by in [(0.9, "topic")] * 4 + [(0.9, None), (0, None)]:
        score(rows(refunds, 10, topic="refunds") + rows(0.9 if refunds else 1, 80, topic="orders"), by=by)
    assert [each.value for each in history().drift] == ["refunds"]
    assert "the end of the slices by topic" in history(accept=True).accepted
    score(rows(0.9, topic="orders"))
    assert history() and not history().runs[-1].slices


def test_a_column_that_the_rows_lose_is_missed_until_it_is_accepted():
    score(rows(0.9, topic="a"), by="topic")
    for _ in range(2):
        score(rows(0.9))
        assert not history() and "has no column topic" in history().conclusion
    assert history(accept=True) and history()


def test_the_headline_names_the_greatest_fall_of_a_slice():
    for a, b in [(0.9, 0.9)] * 4 + [(0.4, 0.1)]:
        score(rows(a, topic="a") + rows(b, topic="b"), by="topic")
    assert "The greatest in a slice: exact_match where topic is b fell from 0.90 to 0.10" in history().conclusion


def compare_file(**rates):
    answers = [
        row | {"model": model, "input": question["input"]}
        for questions in [rows(1)]
        for model, rate in rates.items()
        for question, row in zip(questions, rows(rate), strict=True)
    ]
    return compare_targets(answers, metrics="exact_match", name="prod")


@pytest.mark.parametrize(
    ("newest", "fallen"),
    [
        ({"next": 0.9, "live": 0.6}, []),
        ({"next": 0.2, "live": 0.6}, ["next"]),
        ({"live": 0.6, "next": 0.2, "third": 0.9}, ["next"]),
    ],
)
def test_each_model_of_a_compared_file_is_followed_whatever_the_order_of_its_rows(newest, fallen):
    for _ in range(4):
        compare_file(live=0.6, next=0.9)
    compare_file(**newest)
    assert [each.model for each in history().drift if each.model] == fallen
    assert bool(history()) == (not fallen)
