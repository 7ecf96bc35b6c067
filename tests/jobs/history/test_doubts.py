"""A fall in doubt ends by evidence or by being accepted, and not because another run came."""

from pathlib import Path

import pytest

from evenhand import InputError, score_file
from tests.jobs.history.test_evidence import figures, history, score, with_ids
from tests.jobs.history.test_history import RIGHT, marking, rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def in_doubt(*metric, **options):
    for rate in (0.89, 0.89, 0.65):
        score(rows(rate, 100), *metric, **options)
    assert history().doubts and not history().drift


@pytest.mark.parametrize(
    ("later", "is_back"),
    [
        ([(1, 1)], False),
        ([(1, 3), (1, 3)], False),
        ([(0, 1), (1, 1)], False),
        ([(0.75, 100), (1, 1)], False),
        ([(0.89, 100)], True),
        ([(1, 30)], True),
        ([(0.85, 20)], False),
        ([(0.85, 20)] * 5, True),
    ],
)
def test_only_enough_rows_at_the_old_level_end_a_doubt(later, is_back):
    in_doubt()
    for rate, cases in later:
        score(rows(rate, cases))
    assert bool(history()) == is_back
    assert bool(history(accept=True).accepted) != is_back
    score(rows(0.89, 100))
    assert history()


def test_a_doubt_outlasts_a_gap_and_a_change_of_judge():
    in_doubt(RIGHT, judge=marking())
    with pytest.raises(InputError):
        score("absent.csv")
    assert "is a gap" in history().conclusion and "from 0.89 to 0.65" in history().conclusion
    for _ in range(2):
        score(rows(0.9), RIGHT, judge=marking("other"))
    assert not history() and "had not come back when the judge changed" in history().conclusion
    assert history(accept=True).accepted == ["right"] and history()


def test_new_rows_that_collapse_are_in_doubt_though_their_run_counts_whole():
    log = []
    for _ in range(8):
        log += with_ids(rows(0.9, 40))
        score(log)

    def edit_and_add(added):
        log[:] = [row | {"output": row["output"] + "."} if row["output"] != "a" else row for row in log] + added
        score(log)

    edit_and_add(with_ids(rows(0.5, 40)))
    assert figures()[-1] == (0.86, "all")
    assert "to 0.50 on the new rows of the newest run. That run counts whole, as many old" in history().doubts[0]
    edit_and_add([])
    assert "to 0.50 on the new rows" in history().doubts[0]
    edit_and_add(with_ids(rows(0.9, 40)))
    assert history()


def test_a_file_whose_ids_match_none_of_a_runs_is_not_told_to_add_ids(cli, project):
    old = [{"id": n, "input": "q", "output": "a", "expected": "a", "context": f"old {n}"} for n in range(2)]
    score_file(old, "exact_match", name="prod")
    (project / "new.csv").write_text("id,input,expected,context\nx,q,a,new x\ny,q,a,new y\n")
    shown = cli("score", "new.csv", "--metric", "exact_match", "--target", f"run:{history().runs[0].id}")
    assert shown.code == 2 and "Their ids are not the run's" in " ".join(shown.err.split())


def test_the_table_of_slices_says_that_the_judge_changed(cli):
    def day(refunds, judge):
        score(rows(refunds, topic="refunds") + rows(0.9, topic="rest"), RIGHT, judge=marking(judge), by="topic")
        cli("history", "prod", "--output", "page.html")
        return Path("page.html").read_text()

    for rate in (0.9, 0.9, 0.9, 0.2):
        assert "judge changed" not in day(rate, "old")
    for others in ("first run", "none found"):
        page = day(1, "new")
        assert "worse before the judge changed" in page and f"{others} since the judge changed" in page


@pytest.mark.parametrize("accept", [False, True])
def test_the_table_of_slices_tells_of_a_fall_that_has_ended(cli, accept):
    for day, rate in enumerate([0.9] * 3 + [0.2] + [0.2 if accept else 0.9] * 3):
        score(rows(rate, topic="refunds") + rows(0.9, topic="rest"), by="topic")
        history(accept=accept and day == 3)
    cli("history", "prod", "--output", "page.html")
    assert history() and ("fell, and is back" in Path("page.html").read_text()) != accept


def states():
    return [each["state"] for each in history().to_dict()["series"]]


def test_a_series_in_doubt_is_not_called_steady_or_back():
    for rate in (0.9, 0.9, 0.9, 0.9, 0.2, 0.2, 0.9, 0.9, 0.9):
        score(rows(rate, 100))
    assert states() == ["steady"] and "was back" in history().recovered[0].conclusion
    score(rows(0.6, 10))
    assert history().doubts and not history().drift
    assert states() == ["in doubt"] and "was back" not in history().recovered[0].conclusion


@pytest.mark.parametrize("newest", ["old rows", "few rows"])
def test_a_newest_run_that_proves_nothing_leaves_no_series_steady(newest):
    for _ in range(4):
        score(last := with_ids(rows(0.9, 100, topic="a")), by="topic")
    score([*last, *with_ids(rows(1, 2, topic="a"))] if newest == "old rows" else rows(1, 2, topic="a"), by="topic")
    assert history().doubts and states() == ["in doubt"] * 2


def test_a_slice_of_one_repeated_question_that_stays_down_is_in_doubt_until_it_is_back():
    def day(output):
        button = [{"input": "Freeze my card", "output": output, "expected": "a", "topic": "freeze"}] * 2
        score(rows(0.9, 40, topic="rest") + button, by="topic")

    def gate_after(outputs):
        return [day(output) or bool(history()) for output in outputs]

    for _ in range(12):
        day("a")
    assert gate_after("bbbb") == [True, True, False, False]
    assert "topic is freeze fell from 1.00 to 0.00" in history().conclusion and "in doubt" in states()
    assert gate_after("aaa") == [False, False, True]
    assert gate_after("bbb") == [True, True, False]
    assert history(accept=True).accepted and gate_after("b") == [True]
