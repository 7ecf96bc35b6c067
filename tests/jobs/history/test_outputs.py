"""Blank outputs that are left out of the means."""

import pytest

from evenhand import compare_targets
from tests.jobs.history.test_evidence import figures, history, score, with_ids
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
SHARE = "rows with an output"


def day(blank):
    """Fifty rows, of which so many percent are blank."""
    return rows(0.9, 50 - blank // 2) + rows(1, blank // 2, output="")


def test_a_day_of_many_skipped_blanks_is_a_fall_until_it_is_accepted():
    for blank in (0, 0, 0, 0):
        score(day(blank), blanks="skip")
    assert history() and SHARE not in history().runs[-1].metrics
    score(day(40), blanks="skip")
    assert history().conclusion.startswith("Drift: rows with an output fell from 1.00 to 0.60")
    assert history(accept=True).accepted == [SHARE] and history()


@pytest.mark.parametrize("name", [with_ids, list])
def test_a_growing_log_is_followed_by_its_new_blanks(name):
    log = []
    for blank in (10, 10, 10, 10, 50):
        log += name(day(blank))
        score(log, blanks="skip")
    assert figures(SHARE) == [(0.9, "all"), *[(0.9, "new")] * 3, (0.5, "new")]
    assert [each.metric for each in history().drift] == [SHARE]


@pytest.mark.parametrize("rows", [None, "new"])
@pytest.mark.parametrize("blank", [100, 98])
def test_a_log_that_grows_by_little_but_blanks_does_not_pass(rows, blank):
    log = []
    for each in (0, 0, 0, blank):
        log += with_ids(day(each))
        score(log, blanks="skip")
    assert not history(rows=rows) and SHARE in history(rows=rows).conclusion
    share = history(rows=rows).runs[-1].metrics[SHARE]
    assert share.counted == "new" and share.mean <= 0.5


def test_fixed_cases_that_turn_blank_do_not_pass():
    file = with_ids(rows(1, 100))
    for blank in (0, 0, 0, 40):
        score([row | {"output": ""} for row in file[:blank]] + file[blank:], blanks="skip")
    assert not history() and SHARE in history().conclusion
    assert [each.metric for each in history(rows="all").drift] == [SHARE]


def test_a_log_that_is_scored_twice_counts_its_blanks_once():
    first = day(20)
    for file in (first, *[first + day(20)] * 2):
        score(file, blanks="skip")
    assert figures(SHARE) == [(0.8, "all"), (0.8, "none"), (0.8, "new")]


def test_to_begin_skipping_is_no_fall():
    for options in ({}, {}, {}, {"blanks": "skip"}):
        score(day(30), **options)
    assert figures(SHARE) == [(0.7, "all")] * 4 and history()


def test_an_adaptive_job_has_the_share_of_the_whole_file():
    score(day(50) + day(50) + day(50) + day(50), blanks="skip", adaptive=True, fail_under=0.2)
    assert figures(SHARE) == [(0.5, "all")] and history().runs[0].metrics["exact_match"].units < 100


def parts(column, blank):
    """A hundred rows with a common value, and twelve with a rare one, of which so many are blank."""
    rare = rows(1, 12 - blank) + rows(1, blank, output="")
    return [row | {column: "common"} for row in day(8) + day(8)] + [row | {column: "rare"} for row in rare]


@pytest.mark.parametrize("blank", [9, 12])
@pytest.mark.parametrize(
    ("column", "scored_by", "followed_by", "part"),
    [
        ("topic", "topic", None, "where topic is rare"),
        ("topic", None, "topic", "where topic is rare"),
        ("model", None, None, "of rare"),
    ],
)
def test_a_slice_or_model_that_goes_blank_does_not_pass(blank, column, scored_by, followed_by, part):
    for _ in range(4):
        score(parts(column, 0), blanks="skip", by=scored_by)
    assert history(by=followed_by)
    for _ in range(2):
        score(parts(column, blank), blanks="skip", by=scored_by)
    found = history(by=followed_by)
    assert not found and f"{SHARE} {part}" in found.conclusion
    assert found.runs[-1].metrics["exact_match"].mean > 0.8


def test_a_slice_of_a_growing_log_is_followed_by_its_new_blanks():
    log = []
    for blank in (0, 0, 0, 0, 12):
        log += with_ids(parts("topic", blank))
        score(log, blanks="skip", by="topic")
    assert f"{SHARE} where topic is rare fell from 1.00 to 0.00" in history().conclusion


@pytest.mark.parametrize(("blank_of_old", "share"), [(40, 0.6), (38, 0.62)])
def test_a_comparison_counts_the_questions_that_no_model_answered(blank_of_old, share):
    """A question that only the last model left blank is unscored already, so it is not counted again."""

    def compare(number, **blank):
        answers = [
            {"input": f"{number}-{at}", "model": model, "expected": "a", "output": "a" * (at >= blank.get(model, 0))}
            for at in range(100)
            for model in ("old", "new")
        ]
        compare_targets(answers, metrics="exact_match", blanks="skip", name="prod")

    for number in range(4):
        compare(number)
    compare(4, old=blank_of_old, new=40)
    assert history().runs[-1].metrics[f"{SHARE} of new"].mean == pytest.approx(share) and not history()
