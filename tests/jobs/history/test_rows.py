"""Which rows count when the user says so, and in a log whose old rows carry the time of each export."""

import pytest

from evenhand import FunctionMetric, InputError, score_file
from tests.jobs.history.test_evidence import history, score, with_ids
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def figures(metric="exact_match", **options):
    return [(round(each.metrics[metric].mean, 2), each.metrics[metric].counted) for each in history(**options).runs]


def test_an_unchanged_file_names_the_option_that_makes_it_a_steady_run(cli):
    file = with_ids(rows(0.9))
    for _ in range(3):
        score(file)
    guessed = cli("history", "prod", "--fail-on-drift", "--json")
    assert guessed.code == 3 and "--rows all" in guessed.json["conclusion"] and 'rows="all"' in history().conclusion
    told = cli("history", "prod", "--fail-on-drift", "--json", "--rows", "all")
    assert (told.code, told.json["rows"], told.json["notes"]) == (0, "all", [])
    assert figures(rows="all") == [(0.9, "all")] * 3
    assert not history(rows="new").conclusive and "rows=" not in history(rows="new").conclusion


def test_rows_that_were_left_out_are_told_though_the_history_passes(cli):
    log = rows(0.9)
    score(log)
    assert not history().notes
    score(log + rows(0.9))
    shown = cli("history", "prod", "--fail-on-drift")
    assert shown.code == 0 and "left out of 1 of 2 runs. Give --rows all" in shown.err


def test_only_new_ids_count_however_many_old_rows_were_edited(cli):
    log = []
    for _ in range(4):
        log += with_ids(rows(0.9))
        score(log)
    score([row | {"output": "a"} for row in log] + with_ids(rows(0.2)))
    assert figures()[-1] == (0.84, "all")
    assert figures(rows="new") == [(0.9, "all"), *[(0.9, "new")] * 3, (0.2, "new")]
    shown = cli("history", "prod", "--fail-on-drift", "--rows", "new")
    assert shown.code == 1 and "--rows=new --accept" in shown.out and "160 of the newest run's 200 rows" in shown.err
    assert history(rows="new", accept=True) and history(rows="new")


@pytest.mark.parametrize("with_id", [0, 39, 40])
def test_only_rows_with_ids_can_be_told_to_be_new(with_id, cli):
    first = rows(0.9)
    log = with_ids(first[:with_id]) + first[with_id:]
    score(log)
    score(log + with_ids(rows(0.9)))
    shown = cli("history", "prod", "--rows", "new")
    assert (shown.code, "needs an id on every row" in shown.err) == ((0, False) if with_id == 40 else (2, True))
    assert ('rows="new"' in history().notes[0]) == (with_id == 40)


def test_an_id_that_is_only_a_rows_number_is_new_with_another_input():
    for rate in (0.9, 0.2):
        score([row | {"id": number} for number, row in enumerate(rows(rate))])
    assert figures(rows="new") == [(0.9, "all"), (0.2, "all")]


@pytest.mark.parametrize("asked", [None, "new"])
def test_a_newest_run_passes_only_if_it_counts(asked):
    log = with_ids(rows(0.9))
    score(log)
    log += with_ids(rows(0.9))
    for _ in range(2):
        score(log)
        assert history(rows=asked)
    score(log, sample=30)
    assert history(rows=asked).conclusion.startswith("Inconclusive. The newest run has too few new rows")


def test_a_targets_old_cases_are_left_out_too_if_asked():
    asked = []
    for reply in "ab":
        asked += [{"id": row["input"], "input": row["input"], "expected": "a"} for row in rows(1, 10)]
        score_file(asked, "exact_match", targets={"bot": lambda input, reply=reply: reply}, name="prod")
    assert [figures(rows=each)[-1][1] for each in (None, "new")] == ["all", "new"]


@pytest.mark.parametrize(("outages", "counted"), [((1, 0), ["none", "all"]), ((0, 1), ["all", "none"])])
def test_of_two_scorings_of_the_same_rows_the_fuller_counts(outages, counted):
    file, down = with_ids(rows(1, 100)), []

    def flaky(input):
        if input in down:
            raise TimeoutError
        return True

    for lost in outages:
        down[:] = [row["input"] for row in file[:lost]]
        score(file, FunctionMetric(flaky, version="1"))
    assert [each for _, each in figures("flaky", rows="new")] == counted


def test_another_word_is_refused(cli):
    score(rows(1))
    assert cli("history", "prod", "--rows", "some").code == 2
    with pytest.raises(InputError, match="rows"):
        history(rows="some")


def test_the_time_of_an_export_does_not_dilute_a_fall_in_a_log_with_no_ids():
    log = []
    for day, added in enumerate([*(rows(0.9) for _ in range(5)), rows(0.3), []]):
        log += added
        score([row | {"exported": day} for row in log])
    assert figures()[-3:] == [(0.9, "new"), (0.3, "new"), (0.8, "none")] and history().drift
