"""What a headline with no drift says that it could not compare."""

import pytest

from evenhand import Rubric, load_history, score_file
from tests.jobs.history.test_history import RIGHT, days, marking, rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def headline(**options):
    history = load_history("prod", fail_on_drift=True, **options)
    assert history
    return history.conclusion


@pytest.mark.parametrize("kind", ["judge", "metric"])
def test_a_change_is_told_with_its_means_for_ten_runs(kind):
    days(0.85, 0.95, metrics=RIGHT, judge=marking())
    assert "changed" not in headline()
    reworded = {"metrics": Rubric("Is it so?", name="right"), "judge": marking()}
    changed = {"metrics": RIGHT, "judge": marking("other")} if kind == "judge" else reworded
    days(0.35, 0.45, **changed)
    told = f"The {kind} changed 2 runs ago: right averaged 0.90 just before and 0.40 just after, which are not"
    assert told in headline()
    days(*[0.4] * 8, **changed)
    assert "changed 10 runs ago" in headline()
    days(0.4, **changed)
    assert "changed" not in headline()


def test_a_new_model_is_told():
    for _ in range(3):
        score_file(rows(0.9, model="v1"), "exact_match", name="prod")
    assert "is new" not in headline()
    for compared in ("has nothing to be compared with", "is compared only among its own 2 runs"):
        score_file(rows(0.9, model="v1") + rows(0.8, model="v2"), "exact_match", name="prod")
        assert f"exact_match of v2, at 0.80, is new and {compared}." in headline()


def test_a_new_slice_is_told_and_the_lowest_comes_first():
    for _ in range(3):
        score_file(rows(0.9, topic="a"), "exact_match", name="prod", by="topic")
    assert "new" not in headline()
    score_file(
        rows(0.9, topic="a") + rows(1, 2, topic="b") + rows(0, 2, topic="c"), "exact_match", name="prod", by="topic"
    )
    told = "exact_match where topic is c, at 0.00, is new and has nothing to be compared with."
    assert f"{told} Also new: exact_match where topic is b." in headline()


def test_what_fell_comes_first_on_the_page():
    def steady(output):
        return True

    days(0.95, 0.95, 0.95, 0.2, metrics=[steady, "exact_match"])
    falls, *charts = load_history("prod").section().blocks[:3]
    assert [falls.caption, *(each.caption for each in charts)] == ["Falls that stand", "exact_match", "steady"]


def test_a_missing_slice_is_told():
    for _ in range(3):
        score_file(rows(0.9, topic="a") + rows(0.9, topic="b"), "exact_match", name="prod")
    assert "lacks" not in headline(by="topic")
    score_file(rows(0.9, topic="b"), "exact_match", name="prod")
    assert "The newest run lacks exact_match where topic is a, which earlier runs had." in headline(by="topic")


def test_another_filter_is_told():
    for env, rate in [("prod", 0.4)] * 2 + [("test", 0.9)] * 2:
        score_file(rows(rate, env=env), "exact_match", name="prod", where={"env": env})
    told = "The filter changed 2 runs ago, from the rows where env is 'prod': exact_match averaged 0.40"
    assert f"{told} just before and 0.90 just after, which are not comparable." in headline()


def test_a_fall_that_goes_on_is_told_with_the_newest_mean():
    days(*[0.95] * 6, 0.6, 0.6, 0.6, 0.2)
    conclusion = load_history("prod").conclusion
    assert "fell from 0.95 to 0.50" in conclusion and conclusion.endswith("The newest run is at 0.20.")


def test_a_slow_fall_of_fixed_cases_is_told_with_the_newest_mean():
    for wrong in (5, 5, 5, *range(9, 45, 4)):
        fixed = [{"input": f"Q{n}", "output": "no" if n < wrong else "yes", "expected": "yes"} for n in range(100)]
        score_file(fixed, "exact_match", name="prod")
    conclusion = load_history("prod").conclusion
    assert "exact_match fell from" in conclusion and "The newest run is at 0.59." in conclusion


def test_a_doubt_is_told_with_the_newest_mean():
    for day, (size, wrong) in enumerate([(30, 0)] * 5 + [(3, 1), (4, 1)]):
        outputs = ["no"] * wrong + ["yes"] * (size - wrong)
        asked = [{"input": f"Q{day}.{n}", "output": text, "expected": "yes"} for n, text in enumerate(outputs)]
        score_file(asked, "exact_match", name="prod")
    _too_small, doubt = load_history("prod").doubts
    assert "fell from 1.00 to" in doubt and doubt.endswith("The newest run is at 0.75.")


def test_the_latest_change_of_judge_is_told_beside_a_greater_one():
    for judge, rate in (("first", 0.9), ("second", 0.5), ("third", 0.5)):
        days(rate, rate, metrics=RIGHT, judge=marking(judge))
    assert "judge changed 2 runs ago: right averaged 0.50" in headline()
    assert "judge changed 4 runs ago: right averaged 0.90" in headline()


def test_a_new_judge_is_not_blamed_for_a_later_fall():
    days(0.9, 0.9, metrics=RIGHT, judge=marking())
    days(0.9, 0.9, 0.2, 0.2, *[0.9] * 5, metrics=RIGHT, judge=marking("other"))
    assert "right averaged 0.90 just before and 0.90 just after" in headline()
