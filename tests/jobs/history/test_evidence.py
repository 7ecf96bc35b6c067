"""Falls that must not pass because their rows look old, or because another filter was scored last."""

import random

import pytest

from evenhand import InputError, load_history, score_file
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def score(file, metric="exact_match", **options):
    score_file(file, metric, name="prod", **options)


def history(**options):
    return load_history("prod", fail_on_drift=True, **options)


def right(output):
    return {"a": True, "b": False}[output]


def fast(ms):
    return ms < 1000


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize(
    ("metric", "column", "good", "bad"), [(fast, "ms", 1, 5000), ("exact_match", "expected", "a", "b")]
)
def test_fixed_probes_with_the_same_reply_fall_by_another_column(ids, metric, column, good, bad):
    rng = random.Random(0)
    for failures in (2, 2, 2, 20):
        failed = rng.sample(range(40), failures)
        probes = [{"input": f"q{n}", "output": "a", column: bad if n in failed else good} for n in range(40)]
        score([row | {"id": row["input"]} for row in probes] if ids else probes, metric)
    assert [(each.before, each.after) for each in history().drift] == [pytest.approx((0.95, 0.5))]


@pytest.mark.parametrize("stamped", [True, False])
def test_stock_answers_that_recur_count_each_day(stamped):
    rng = random.Random(0)
    answers = rows(0.5, 60)
    for day, good in enumerate((90, 90, 90, 90, 30)):
        traffic = rng.choices(answers[:30], k=good) + rng.choices(answers[30:], k=100 - good)
        score([row | {"request": f"{day}-{n}"} for n, row in enumerate(traffic)] if stamped else traffic)
    assert [run.metrics["exact_match"].mean for run in history().runs] == [0.9] * 4 + [0.3] and history().drift


def test_a_growing_log_is_followed_by_its_new_rows(cli):
    log, common = [], rows(1, 1, topic="a", model="m1")
    for rate in (0.9, 0.9, 0.9, 0.2):
        log += rows(rate, 30, topic="a", model="m1") + common * 2 + rows(1, 10, topic="b", model="m2")
        score(log, by="topic")
    newest = history().runs[-1]
    assert (newest.metrics["exact_match"].mean, newest.metrics["exact_match"].units) == (pytest.approx(18 / 42), 41)
    assert {(each.model, each.value) for each in history().drift} == {
        (None, None),
        ("m1", None),
        (None, "a"),
        ("m1", "a"),
    }
    assert "counting only new rows" in history().conclusion and "new rows only" in cli("history", "prod").out


def test_new_rows_that_were_not_scored_are_a_gap_though_the_old_ones_were():
    log = rows(0.9, 150)
    for added in ([], rows(0.9, 10), [row | {"output": "c"} for row in rows(1, 6)]):
        log += added
        score(log, right)
    assert history().doubts == ["The newest run is a gap, as too little of right on the new rows was scored."]
    score(log, right)
    assert "No run has counted since one that is a gap" in history().doubts[0]


def test_one_file_that_is_scored_again_has_nothing_to_be_compared_with(cli):
    file = rows(0.9)
    for _ in range(3):
        score(file)
    shown = cli("history", "prod", "--fail-on-drift")
    assert shown.code == 3 and "nothing to compare" in shown.out and shown.out.count("not counted") == 2


@pytest.mark.parametrize("order", [("en", "de"), ("de", "en")])
@pytest.mark.parametrize("trouble", ["doubt", "unscored", "error"])
def test_each_filters_newest_run_counts_whichever_came_last(order, trouble):
    def day(**files):
        for lang in order:
            if (file := files.get(lang)) == "absent.csv":
                with pytest.raises(InputError):
                    score(file, right, where={"lang": lang})
            else:
                score(file or rows(0.8, 10, lang=lang), right, where={"lang": lang})

    day()
    day()
    assert history() and "Nor is any found on" in history().conclusion and "before" not in history().conclusion
    unscored = [row | {"output": "c"} for row in rows(1, 10, lang="en")]
    day(en={"doubt": rows(0.5, 10, lang="en"), "unscored": unscored, "error": "absent.csv"}[trouble])
    assert not history().conclusive
    day()
    assert history()


@pytest.mark.parametrize("output", ["b", "c"])
def test_a_filter_in_doubt_is_retired_by_accepting_it(output, cli):
    for lang in ("en", "en", "de"):
        score(rows(1, 3, lang=lang), right, where={"lang": lang})
    score([row | {"output": output} for row in rows(1, 1, lang="en")], right, where={"lang": "en"})
    score(rows(1, 3, lang="de"), right, where={"lang": "de"})
    assert history().conclusion.startswith("Inconclusive. On the rows where lang is 'en': ")
    assert "--accept" in cli("history", "prod").out
    assert history(accept=True).conclusion.startswith("Accepted: ") and history()


def test_a_history_says_where_the_rest_of_a_long_list_is(cli):
    for lang in "ab" * 6:
        score(rows(1, 2, lang=lang), where={"lang": lang})
    assert "and more, which `--json` lists" in cli("history", "prod").out
