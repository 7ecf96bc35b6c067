from itertools import permutations

import pytest
from hypothesis import given, strategies as st

from evenhand.core.outcomes import reaches
from evenhand.judging.judges.strategies import NAMES, Strategy, borda_points

SCORING = [name for name in NAMES if name != "borda_count"]
scores = st.sampled_from([0, 0.1, 0.3, 0.5, 0.7, 0.8, 1]) | st.floats(0, 1)


@st.composite
def panels(draw, votes=scores, names=SCORING):
    """A strategy's name, and each seat's vote and weight."""
    return draw(st.sampled_from(names)), draw(
        st.lists(st.tuples(votes | st.none(), st.integers(1, 9)), min_size=1, max_size=8)
    )


def strategy(name, seats):
    return Strategy(name, tuple(weight for _, weight in seats) if name == "weighted_average" else None, 0.25)


def passes(name, seats, threshold):
    score = strategy(name, seats).score([vote for vote, _ in seats], threshold)
    return None if score is None else reaches(score, threshold)


@pytest.mark.parametrize(
    ("rule", "score"),
    [
        (Strategy("majority_vote"), 0.6),
        (Strategy("average"), 0.6),
        (Strategy("weighted_average", (2, 1, 1, 0)), 0.375),
        (Strategy("unanimous"), 0.0),
        (Strategy("any_pass"), 0.9),
        (Strategy("trimmed_mean"), 0.75),
    ],
)
def test_each_strategy_gives_its_documented_score(rule, score):
    assert rule.score([0.0, 0.6, 0.9, 0.9], 0.7) == pytest.approx(score)


def test_trimming_takes_the_floor_of_the_share_from_each_end():
    assert Strategy("trimmed_mean", trim_percent=0.3).score([0, 0, 0, 0.5, 0.5, 0.5, 0.5, 0.6, 0.6, 0.6], 0.5) == 0.5
    assert Strategy("trimmed_mean").score([0.2, 0.6], 0.5) == pytest.approx(0.4)


def test_a_score_exactly_at_the_threshold_passes():
    assert passes("average", [(0.7, 1)] * 3, 0.7)
    assert passes("weighted_average", [(0.7, 0.5), (0.7, 0.35), (0.7, 0.15)], 0.7)


def test_a_failure_that_could_have_swung_a_majority_leaves_it_unscored():
    assert {Strategy().score(votes, 0.7) for votes in permutations([0.9, None, 0.1])} == {None}
    assert {Strategy().score(votes, 0.7) for votes in permutations([0.9, None, 0.8])} == {0.8}
    assert Strategy().score([None, None], 0) is None


@given(panels(), scores, st.randoms())
def test_the_order_of_judges_never_matters(panel, threshold, random):
    name, seats = panel
    results = [
        strategy(name, each).score([vote for vote, _ in each], threshold)
        for each in (seats, random.sample(seats, len(seats)))
    ]
    assert results[0] == results[1]


@given(panels(), scores, st.data())
def test_raising_a_score_never_turns_a_pass_into_a_fail(panel, threshold, data):
    name, seats = panel
    raised = [(vote and data.draw(st.floats(vote, 1)), weight) for vote, weight in seats]
    assert not passes(name, seats, threshold) or passes(name, raised, threshold)


@given(panels(), scores, st.data())
def test_a_verdict_with_missing_judges_holds_whatever_they_would_have_said(panel, threshold, data):
    name, seats = panel
    whole = [(data.draw(scores) if vote is None else vote, weight) for vote, weight in seats]
    assert passes(name, seats, threshold) in (None, passes(name, whole, threshold))


@given(panels(st.sampled_from([0, 0.5, 1]), NAMES), st.data())
def test_a_pairs_verdict_holds_likewise_and_favours_neither_output(panel, data):
    rule, shares = strategy(*panel), [share for share, _ in panel[1]]
    whole = [data.draw(st.sampled_from([0, 0.5, 1])) if share is None else share for share in shares]
    assert rule.winner(shares) in (None, rule.winner(whole))
    assert rule.winner([1 - share for share in whole]).share == 1 - rule.winner(whole).share


@pytest.mark.parametrize(
    ("name", "shares", "winner"),
    [
        ("majority_vote", [1, 0.5, 0.5], "a"),
        ("borda_count", [1, 0, 0], "b"),
        ("unanimous", [1, 1, 0.5], "tie"),
        ("unanimous", [0, 0], "b"),
        ("any_pass", [1, 0.5, 0.5], "a"),
        ("any_pass", [1, 1, 0], "tie"),
        ("average", [1, 0], "tie"),
        ("trimmed_mean", [1, 0.5, 0.5], "tie"),
        ("majority_vote", [1, None, 0], None),
    ],
)
def test_pairs_are_decided_as_documented(name, shares, winner):
    assert Strategy(name).winner(shares) == winner


def test_borda_gives_points_by_place_and_shares_ties():
    assert borda_points([[0.9, 0.5, 0.5], [0.1, 0.2, 0.3]]) == [2, 1.5, 2.5]
    assert borda_points([[0.9, 0.1], [0.8, 0.2], [None, 0.9]]) == [2, 0]
    assert borda_points([[0.9, 0.1], [None, 0.9]]) is None
