import csv
import json
import signal
import time

import pytest

from harness.server import Say, error
from tests.support.signals import KILL


@pytest.fixture
def rows(project):
    def write(*outputs, **shared):
        lines = [json.dumps({"id": f"r{n}", "output": output} | shared) for n, output in enumerate(outputs)]
        (project / "rows.jsonl").write_text("\n".join(lines))
        return "score", "rows.jsonl", "--judge", "gpt-4o"

    return write


@pytest.fixture(autouse=True)
def scored_as_it_says(server):
    def judge(call):
        output = call.section("output")
        return Say({"reason": f"=It said [red]{output}\x1b[2J", "score": output}, delay=0.05 * (output == "9"))

    server.handler = judge


def test_results_keep_the_files_order_and_are_summed_up(cli, rows):
    ran = cli(*rows("9", "2", "7", "10"), "--rubric", "Good?", "--json")
    assert [(each["id"], each["passed"]) for each in ran.json["results"]] == [
        ("r0", True),
        ("r1", False),
        ("r2", True),
        ("r3", True),
    ]
    assert (ran.code, ran.json["pass_rate"], ran.json["coverage"], ran.json["usage"]["calls"]) == (0, 0.75, 1, 4)
    assert ran.json["low"] < ran.json["mean"] == pytest.approx(0.7)


def test_several_metrics_print_their_worst_rows_as_plain_text(cli, rows, project):
    ran = cli(*rows("9", "2", expected="9"), "--rubric", "Good?", "--metric", "exact_match", "--output", "out.csv")
    assert "r1 Good? 0.20 =It said [red]2" in " ".join(ran.out.split())
    assert "\x1b" not in ran.out
    assert "Expected '9', got '2'" in ran.out
    written = list(csv.DictReader((project / "out.csv").open(encoding="utf-8-sig")))
    assert [row["metric"] for row in written] == ["exact_match", "Good?"] * 2
    assert written[1]["reason"].startswith("'=It said")


def test_one_pass_and_two_errors_is_inconclusive_not_perfect(cli, rows):
    ran = cli(*rows("10", "x", "y"), "--rubric", "Good?", "--fail-under", 0.5)
    assert ran.code == 3
    assert "inconclusive: 1 of 3 scored" in ran.out


@pytest.mark.parametrize(("floor", "code"), [(0.55, 0), (0.56, 1), (55, 2)])
def test_fail_under_sets_the_exit_code(cli, rows, floor, code):
    assert cli(*rows("9", "2"), "--rubric", "Good?", "--fail-under", floor).code == code


def test_a_bad_row_is_named_before_any_call(cli, project, server):
    (project / "rows.csv").write_text("question,answer,context\nOne?,9,Some\nTwo?,9,\n")
    ran = cli("score", "rows.csv", "--metric", "faithfulness")
    assert (ran.code, server.calls) == (2, [])
    assert "rows.csv, row 3: faithfulness needs `context`" in ran.err


def test_an_unwritable_folder_is_named_before_any_call(cli, rows, project, server):
    (project / ".evenhand").write_text("A file is in the way.")
    ran = cli(*rows("9"), "--rubric", "Good?")
    assert (ran.code, server.calls, "cannot be written" in ran.err) == (2, [], True)


def test_a_bad_key_stops_the_run_with_its_cause(cli, rows, server):
    server.script(error(401, "Bad key"))
    ran = cli(*rows(*map(str, range(50))), "--rubric", "Good?", "--json", "--max-concurrency", 2)
    assert (ran.code, ran.json["coverage"], "Bad key" in ran.err) == (3, 0, True)
    assert len(server.calls) <= 2


def test_a_server_that_only_says_slow_down_ends_the_run(cli, rows, server):
    server.script(error(429, "Slow down", retry_after=0.01))
    ran = cli(*rows(*map(str, range(500))), "--rubric", "Good?", "--max-concurrency", 1)
    assert (ran.code, "Slow down" in ran.err) == (3, True)
    assert len(server.calls) <= 8


def test_a_dry_run_sends_and_records_nothing(cli, rows, server):
    ran = cli(*rows("9", "2", "2"), "--rubric", "Good?", "--repeats", 3, "--dry-run", "--json")
    assert (ran.code, ran.json["calls"], server.calls) == (0, 6, [])
    assert cli("runs", "--json").json["runs"] == []


@pytest.mark.parametrize(("how", "lost"), [(signal.SIGINT, 0), (KILL, 4)])
def test_the_same_command_goes_on_after_an_interruption(cli, spawn, rows, server, how, lost):
    server.handler = lambda call: Say({"score": 8}, delay=0.1)
    command = (*rows(*map(str, range(80))), "--rubric", "Good?", "--json")
    process = spawn(*command, "--max-concurrency", 4)
    while len(server.calls) < 30:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert len(server.calls) < 80
    assert "did not finish" in cli("report").out
    assert cli(*command).json["coverage"] == 1
    assert len(server.calls) <= 80 + lost
