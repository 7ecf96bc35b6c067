"""Falls that must not pass because their rows look old, or because another filter was scored last."""

import random

import pytest

from evenhand import FunctionMetric, InputError, load_history, run, score_file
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
    assert [each.metrics["exact_match"].mean for each in history().runs] == [0.9] * 4 + [0.3] and history().drift


def with_ids(file):
    return [row | {"id": row["input"]} for row in file]


def figures(metric="exact_match"):
    return [(round(each.metrics[metric].mean, 2), each.metrics[metric].counted) for each in history().runs]


def test_old_rows_that_score_otherwise_do_not_count_again():
    flipped = set()

    def noisy(output, id):
        return (output == "a") != (id in flipped)

    days = [with_ids(rows(0.9, 20)) for _ in range(3)]
    score(days[0] + days[1], FunctionMetric(noisy, version="1"))
    flipped.add(days[1][0]["id"])
    score(days[1] + days[2], FunctionMetric(noisy, version="1"))
    assert figures("noisy") == [(0.9, "all"), (0.9, "new")]


@pytest.mark.parametrize("outage_first", [True, False])
def test_late_scores_complete_a_day_and_a_later_outage_takes_nothing_away(outage_first):
    file, down = rows(0.9, 100), []

    def flaky(output, input):
        if input in down:
            raise TimeoutError
        return output == "a"

    for is_down in (outage_first, not outage_first):
        down[:] = [row["input"] for row in file[-2:] if is_down]
        score(file, FunctionMetric(flaky, version="1"))
    assert figures("flaky")[:: 1 if outage_first else -1] == [(0.92, "none"), (0.9, "all")]


@pytest.mark.parametrize(
    ("column", "value", "added", "newest"),
    [("expected", "b", 20, (0.5, "new")), ("expected", "b", 0, (1, "all")), ("output", "a", 20, (0.75, "all"))],
)
def test_old_failures_that_were_corrected_are_never_picked_out(column, value, added, newest):
    old = with_ids(rows(0.8, 20))
    score(old)
    score([row | {column: value} if row["output"] == "b" else row for row in old] + with_ids(rows(0.5, added)))
    assert figures() == [(0.8, "all"), newest]


def test_common_questions_with_no_ids_count_whole_so_that_only_a_real_fall_is_found():
    rng, answers = random.Random(0), rows(0.5, 200)
    for good in (54, 54, 54, 54, 30):
        assert good == 54 or history()
        score(rng.sample(answers[:100], good) + rng.sample(answers[100:], 60 - good))
    assert figures() == [(0.9, "all")] * 4 + [(0.5, "all")] and history().drift


@pytest.mark.parametrize("column", ["input", "output"])
def test_one_edited_row_of_a_log_does_not_hide_a_bad_day(column):
    log = []
    for _ in range(5):
        log += with_ids(rows(0.9))
        score(log)
    score([log[0] | {column: "[redacted]"}, *log[1:], *with_ids(rows(0))])
    assert figures()[-1] == (pytest.approx(0, abs=0.03), "new") and history().drift


def test_edits_that_are_small_beside_the_new_rows_leave_an_alarm_standing():
    log = []
    for rate in (0.9, 0.9, 0.9, 0.5):
        log += with_ids(rows(rate, 100))
        score(log)
    score([row | {"output": "[redacted]"} for row in log[:6]] + log[6:] + with_ids(rows(0.5, 100)))
    assert figures()[-2:] == [(0.5, "new")] * 2 and history().drift


@pytest.mark.parametrize("name", [with_ids, list])
def test_an_old_day_with_an_edit_or_two_ends_no_alarm(name):
    files = [name(rows(rate, 100)) for rate in (0.9, 0.9, 0.9, 0.5)]
    for file in files:
        score(file)
    for edited in (1, 2):
        score([row | {"output": "[redacted]"} for row in files[0][:edited]] + files[0][edited:])
    assert [counted for _, counted in figures()[-2:]] == ["none"] * 2 and history().drift


def test_a_slow_fall_of_fixed_cases_is_found():
    file = with_ids(rows(0.95, 100))
    for broken in (*[0] * 12, 4, 8, 12):
        score([row | {"output": "b"} for row in file[:broken]] + file[broken:])
    assert figures()[-1] == (0.83, "all") and history().drift


def test_rows_count_though_their_ids_are_only_numbers_that_were_used_before():
    for file in [*(rows(0.9) for _ in range(5)), rows(0) + rows(0.9, 60)]:
        score([row | {"id": number} for number, row in enumerate(file)])
    assert figures()[-1] == (0.54, "all") and history().drift


def test_cases_that_break_count_though_more_are_added():
    old = with_ids(rows(0.9, 100))
    score(old)
    score([row | {"output": "b"} for row in old[:20]] + old[20:] + with_ids(rows(1, 25)))
    assert figures()[-1] == (0.76, "all") and not history()


def test_too_few_new_ids_wait_for_a_later_run():
    log = with_ids(rows(1, 60))
    for added in (0, 3, 3):
        log += with_ids(rows(0, added))
        score(log)
    assert figures() == [(1, "all"), (0.95, "none"), (0, "new")]


def test_a_rollback_to_an_old_file_is_no_pass():
    def probes(failures):
        return [{"id": n, "input": f"q{n}", "output": "ab"[n < failures], "expected": "a"} for n in range(200)]

    for failures in (50, 15, 15, 15, 15, 50):
        score(probes(failures))
    assert "to 0.75, which sampling cannot explain" in history().doubts[0]


def test_an_accepted_run_that_is_scored_again_counts_once():
    log = []
    for rate in (0.9, 0.9, 0.9, 0.3):
        log += rows(rate)
        score(log)
    assert history(accept=True).accepted
    score(log)
    assert history()


def test_a_standing_alarm_quotes_no_run_that_did_not_count():
    first = rows(0.9)
    for file in (first, rows(0.9), rows(0.9), rows(0.3), first):
        score(file)
    assert "Its last" not in history().drift[0].conclusion


def test_an_unscored_row_of_a_tiny_slice_that_could_show_no_fall_passes():
    for output in "aac":
        score(rows(0.9, 60, topic="rest") + rows(1, 3, topic="vip") + rows(1, 1, topic="vip", output=output), right)
    shown = history(by="topic")
    assert shown and [each["state"] for each in shown.to_dict()["series"] if each["value"] == "vip"] == ["gap"]


def test_a_job_that_raised_is_a_gap_for_its_error():
    with pytest.raises(InputError), run():
        score("absent.csv")
    assert history().runs[0].gap == "it ended in an error"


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
    assert history().doubts == ["The newest run is a gap, as too little of right on the new rows was scored."]
    score(log[:100], right)
    assert "too few new rows to count" in history().doubts[0]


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


def test_a_few_new_rows_of_a_log_that_are_far_below_the_level_cast_doubt():
    log = []
    for day in [*(rows(0.9, 40) for _ in range(12)), rows(0.5, 10)]:
        log += with_ids(day)
        score(log)
    assert history().doubts


def test_fixed_cases_that_break_beside_new_traffic_are_not_left_out_in_silence():
    for output in "aaabb":
        probes = [{"input": f"probe {n}", "output": output, "expected": "a"} for n in range(10)]
        score(with_ids(rows(0.9, 200) + probes))
        if output == "b":
            assert "10 old rows with another output" in history().doubts[-1]
    assert not history(rows="new").doubts
