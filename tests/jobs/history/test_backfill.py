"""The rows of a gap that are scored later stand where the gap was."""

import pytest

from evenhand import FunctionMetric, run, score_file
from tests.jobs.history.test_evidence import history, score, with_ids
from tests.jobs.history.test_history import rows, sql

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def judged(*, is_down=False):
    def right(output):
        if is_down:
            raise TimeoutError
        return output == "a"

    return FunctionMetric(right, version="1")


def means(**options):
    return [round(each.metrics["right"].mean, 1) if each.metrics else None for each in history(**options).runs]


@pytest.mark.parametrize(
    ("first", "again", "asked"),
    [
        ({}, {}, None),
        ({}, {}, "all"),
        ({}, {}, "new"),
        ({"sample": 30}, {"sample": 30, "seed": 1}, None),
        ({"sample": 30}, {}, None),
        ({}, {"sample": 30}, None),
    ],
)
def test_a_backfill_does_not_end_a_later_fall(first, again, asked):
    missed = [with_ids(rows(1)) for _ in range(2)]
    for _ in range(3):
        score(with_ids(rows(0.9)), judged())
    for file in missed:
        score(file, judged(is_down=True), **first)
    score(with_ids(rows(0.2)), judged())
    for file in missed:
        score(file, judged(), **again)
    found = history(rows=asked)
    assert found.drift and means(rows=asked) == [0.9] * 3 + [None, 1, None, 1, 0.2]
    assert found.runs[4].started == found.runs[3].started
    score(with_ids(rows(0.9)), judged())
    assert means(rows=asked)[-2:] == [0.2, 0.9]


@pytest.mark.parametrize(("are_fixed", "expected"), [(False, [None, 1, 0.2]), (True, [1, None, 0.2, 1])])
def test_mended_outputs_fill_their_gap_unless_the_cases_were_scored_before(are_fixed, expected):
    file = with_ids(rows(1))
    if are_fixed:
        score(file, judged())
    score([row | {"output": "503"} for row in file], judged(is_down=True), sample=30)
    score(with_ids(rows(0.2)), judged())
    score(file, judged(), sample=30)
    assert means() == expected


def test_a_gap_stays_open_until_its_rows_are_scored_and_no_longer():
    file = rows(1)
    for each, is_down in [(file, True), (rows(0.2), False), (file, True), (file, False), (file, False)]:
        score(each, judged(is_down=is_down))
    assert means(rows="all") == [None, None, 1, 0.2, 1]


@pytest.mark.parametrize(("is_log", "expected"), [(False, [None, 1, 0.2]), (True, [None, 0.6, 0.7])])
def test_a_run_that_broke_off_is_known_by_the_rows_that_it_reached(is_log, expected):
    file, later = with_ids(rows(1)), with_ids(rows(0.2))
    with run(name="prod"):
        score_file(file[:10], judged())
    sql("UPDATE evaluations SET summary = NULL")
    for each in (file + later, file + later + with_ids(rows(1))) if is_log else (later, file):
        score(each, judged())
    assert means(rows="all") == expected


@pytest.mark.parametrize("asked", [None, "new"])
def test_a_target_that_runs_again_is_new(asked):
    questions = with_ids(rows(1))
    for reply, is_down in [("a", True), ("b", False), ("a", False)]:
        score(questions, judged(is_down=is_down), targets={"bot": lambda input, said=reply: said})
    assert means(rows=asked) == [None, 0, 1]


def test_a_gap_that_was_filled_says_so():
    file = with_ids(rows(1))
    score(file, judged(is_down=True))
    assert "filled" not in str(history().section())
    score(file, judged())
    assert "1 of 2 runs (1 filled later)" in str(history().section())
    assert history().document().facts["Gaps"] == "1 (1 filled later)"


@pytest.mark.parametrize(("rate", "others"), [(0.3, 0), (0.3, 160), (0.85, 160)])
def test_a_run_that_is_far_down_or_has_mostly_other_rows_stays_the_newest(rate, others):
    missed = with_ids(rows(rate))
    score(with_ids(rows(0.9)), judged())
    score(missed, judged(is_down=True))
    for _ in range(5):
        score(with_ids(rows(0.9)), judged())
    score(missed + with_ids(rows(rate, others)), judged())
    assert history().runs[-1].metrics["right"].mean == pytest.approx(rate)
    assert bool(history()) == (rate > 0.8)


@pytest.mark.parametrize("asked", [None, "new", "all"])
@pytest.mark.parametrize("is_made", [False, True])
def test_a_replay_of_good_days_ends_no_later_fall(asked, is_made):
    good = []
    for rate in (0.9, 0.9, 0.9, 0.9, 0.2, 0.2):
        file = with_ids(rows(rate))
        answers = {row["input"]: row["output"] for row in file}
        with run() as made:
            score(file, judged(), targets={"bot": lambda input, said=answers: said[input]} if is_made else None)
        good.append((file, f"run:{made.id}"))
    for file, reference in good[:3]:
        score(file, judged(), targets={"again": reference})
    found = history(rows=asked)
    assert found.drift and means(rows=asked) == [0.9] * 7 + [0.2] * 2
    assert [each.metrics["right"].counted for each in found.runs].count("none") == (0 if asked == "all" else 3)


def test_outputs_that_were_made_under_no_name_count_when_they_are_scored():
    for rate in (0.9, 0.9, 0.9, 0.2):
        file = with_ids(rows(rate))
        with run() as made:
            score_file(file, "exact_match")
        score(file, judged(), targets=[f"run:{made.id}"])
    assert history().drift
