"""A stuck export, a job that never starts and rows that go unscored must not pass for a healthy day."""

import json
import time
from pathlib import Path

import pytest

from tests.jobs.history.test_evidence import figures, history, right, score, with_ids
from tests.jobs.history.test_history import days, rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


@pytest.mark.parametrize("asked", [None, "new"])
def test_an_old_export_that_is_sampled_again_does_not_end_an_alarm(asked):
    exports = [rows(rate, 200, env="prod") for rate in (0.95, 0.95, 0.95, 0.3)]
    exports = list(map(with_ids, exports)) if asked else exports
    for export in exports:
        score(export, sample=40, where={"env": "prod"})
    for seed in range(1, 5):
        score(exports[2][::-1] + rows(1, 3, env="test"), sample=40, seed=seed, where={"env": "prod"})
    found = history(rows=asked)
    assert found.drift and [run.metrics["exact_match"].counted for run in found.runs] == ["all"] * 4 + ["none"] * 4


@pytest.mark.parametrize(
    ("draws", "counted"),
    [
        ([(40, 0), (40, 1)], ["all", "none"]),
        ([(40, 0), (40, 0)], ["none", "all"]),
        ([(10, 0), (40, 1), (20, 2)], ["none", "all", "none"]),
    ],
)
def test_samples_of_one_export_in_a_row_are_one_day(draws, counted):
    export = rows(0.9, 200)
    for size, seed in draws:
        score(export, sample=size, seed=seed)
    assert [each for _, each in figures()] == counted


def test_the_same_questions_with_other_outputs_are_another_export():
    export = rows(1, 200)
    score(export, sample=40)
    score([row | {"output": "b"} for row in export], sample=40, seed=1)
    assert figures() == [(1, "all"), (0, "all")]


@pytest.mark.parametrize(
    "options",
    [
        ["--metric", "not_installed:ok"],
        ["--checklist", "gone.yaml"],
        ["--metric", "exact_match", "--output", "gone/scores.csv"],
        ["--metric", "exact_match", "--budget", "-1"],
        ["--metric", "exact_match", "--profile", "gone"],
        ["--metric", "exact_match", "--where", "gone=1"],
    ],
)
def test_a_named_command_that_ends_in_an_error_leaves_one_gap_unless_it_is_a_dry_run(options, cli):
    days(0.9, 0.9)
    Path("day.json").write_text(json.dumps(rows(0.9)))
    assert cli("score", "day.json", "--name", "prod", "--dry-run", *options).code == 2 and history()
    assert cli("score", "day.json", "--name", "prod", *options).code == 2
    assert [run.gap for run in history().runs] == [None, None, "it ended in an error"]
    assert cli("history", "prod", "--fail-on-drift").code == 3


def with_unscored(count):
    return [row | {"output": "?"} if n < count else row for n, row in enumerate(rows(1, 300))]


def test_a_fall_among_the_unscored_rows_is_a_doubt_until_it_is_accepted():
    for unscored in (0, 0, 0, 0, 14, 14, 14):
        score(with_unscored(unscored), right)
    found = history()
    assert not found.conclusive and not found.drift and found.runs[-1].gap is None
    assert "if unscored rows are counted as 0" in found.conclusion and "left 14 of 300 rows" in found.conclusion
    assert history(accept=True) and history()


def test_a_steady_share_of_unscored_rows_is_told_and_passes():
    for _ in range(3):
        score(with_unscored(14), right)
    assert history() and "The newest run left 14 of 300 rows unscored on right." in history().conclusion


def with_unscored_slice(count):
    vip = [row | {"output": "?"} if n < count else row for n, row in enumerate(rows(1, 40, topic="vip"))]
    return vip + rows(0.5, 200, topic="rest")


def test_a_lasting_fall_among_a_slices_unscored_rows_is_a_doubt_until_it_is_accepted(cli):
    for unscored in (0, 0, 0, 0, 0, 10, 10, 10, 10, 4):
        score(with_unscored_slice(unscored), right, by="topic")
    found = history()
    assert not found.conclusive and "right where topic is vip fell from 1.00" in found.conclusion
    assert "scored too little of right where topic is vip" in found.conclusion
    assert cli("history", "prod", "--fail-on-drift", "--output", "history.html").code == 3
    assert history(accept=True) and history()


def test_a_slice_that_is_always_a_gap_is_named_and_passes():
    for _ in range(3):
        score(with_unscored_slice(10), right, by="topic")
    assert history() and "scored too little of right where topic is vip" in history().conclusion


@pytest.mark.parametrize("options", [{}, {"sample": 30}])
def test_the_same_export_is_a_retry_at_once_and_stuck_a_day_later(options, monkeypatch):
    days(0.9, 0.9)
    export = rows(0.9)
    for _ in range(2):
        score(export, **options)
    assert history()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86400)
    score(export, **options)
    assert [each for _, each in figures()][2:] == ["none", "all", "none"]
    assert not history() and "too few new rows" in history().conclusion and 'rows="all"' in history().conclusion
    assert history(rows="all")
    days(0.9)
    assert history()


def test_a_slices_gap_is_doubted_in_a_history_too_short_for_an_alarm():
    for unscored in (0, 14):
        vip = [row | {"output": "?"} if n < unscored else row for n, row in enumerate(rows(0.9, 40, topic="vip"))]
        score(vip + rows(0.9, 810, topic="rest"), right, by="topic")
    assert not history() and "right where topic is vip fell from 0.90" in history().conclusion
