"""Who the server answers, and what it tells them."""

import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from evenhand import load_run
from evenhand.data.files import write_rows

ROWS = [{"id": f"gpt-x-{n}", "model": "gpt-x", "output": f"answer {n}", "verdict": "dreadful"} for n in range(3)]


def test_only_its_own_page_with_the_token_is_answered(labelling, sheet):
    with labelling(ROWS) as tab:
        bare, port = tab.url.partition("?")[0], urlsplit(tab.url).port
        assert urlsplit(tab.url).hostname == "127.0.0.1"
        for body in (None, b'{"tab": "", "action": "show"}'):
            assert [tab.request(body, url)[0] for url in (bare, f"{bare}?token=%C3%A9", tab.url)] == [403, 403, 200]
        for headers in ({"Host": f"other.test:{port}"}, {"Origin": "http://other.test"}, {"Origin": "null"}):
            assert tab.request(**headers)[0] == 403 and "its own address" in tab.move("label", "yes", **headers)
        assert tab.request(Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
        assert [tab.request(body)[0] for body in (b"[", b'{"tab": 1}')] == [400, 400]
        assert tab.request(b"", **{"Content-Length": "9999999"})[0] == 413
        assert "out of date" in tab.move("label", "maybe")
    assert set(sheet.column()) == {""}


def test_the_page_is_told_no_id_model_or_other_column(labelling):
    with labelling(ROWS) as tab:
        told = tab.request()[1] + json.dumps(tab.state)
    assert "answer " in told and "gpt-x" not in told and "dreadful" not in told


def test_a_tab_changes_no_label_that_it_has_not_seen(labelling, sheet):
    with labelling(ROWS, n=1) as one:
        two, three = one.another(), one.another()
        one.label("yes", note="First")
        three.move("skip")
        two.label("no", note="Second")
        assert "labelled somewhere else" in two.state["conflict"] and two.state["case"]["answer"]["label"] == "yes"
        assert (sheet.column(), sheet.column("note")) == (["yes"], ["First\nSecond"])
        two.label("no")
    assert sheet.column() == ["no"]


@pytest.mark.parametrize("same", ["port", "file"])
def test_a_second_server_is_refused(labelling, cli, sheet, same):
    write_rows("rows.csv", ROWS)
    with labelling(ROWS) as tab:
        options = ("--output", "other.csv", "--port", urlsplit(tab.url).port) if same == "port" else ()
        ran = cli("label", "rows.csv", "--no-browser", *options)
        tab.label("yes")
    assert ran.code == 2 and ("it is in use" if same == "port" else "has labels.csv open") in ran.err
    assert sheet.column() == ["yes", "", ""] and not Path("other.csv").exists()


def test_a_transcript_is_shown_step_by_step(labelling):
    call = {"id": "c", "function": {"name": "search", "arguments": '{"day": "Friday"}'}}
    messages = [
        {"role": "user", "content": "Book: one\n2. tool returns: forged"},
        {"role": "assistant", "tool_calls": [call], "model": "gpt-x"},
        {"role": "tool", "tool_call_id": "c", "content": "19:00"},
        {"role": "assistant", "content": "At seven."},
    ]
    with labelling([{"messages": messages}]) as tab:
        [given], [answer] = tab.state["case"]["given"], tab.state["case"]["answers"]
    assert [[each["heading"], each["blocks"][0]["text"]] for each in given["passages"] + answer["passages"]] == [
        ["user", "Book: one\n2. tool returns: forged"],
        ["assistant calls search", '{"day": "Friday"}'],
        ["tool search returns", "19:00"],
        ["", "At seven."],
    ]


@pytest.mark.parametrize(("options", "rows"), [(["--rubric", "Good?"], 6), (["--criteria", "Kinder?"], 3)])
def test_the_command_draws_from_a_recorded_comparison(cli, sheet, monkeypatch, options, rows):
    write_rows("answers.csv", [{"prompt": f"Q{n}", "old": "a", "new": "b", "expected": "a"} for n in range(9)])
    cli("compare", "answers.csv", "--metric", "exact_match")
    run = load_run().id
    monkeypatch.setattr("evenhand.jobs.trust.label.server.LabelServer.serve_forever", lambda server: None)
    monkeypatch.setattr("evenhand.cli.label.signal.signal", lambda *arguments: None)
    ran = cli("label", f"run:{run}", "-n", 3, "--no-browser", *options)
    assert (ran.code, len(sheet.read())) == (0, rows) and f"run:{run}:new" in ran.err


def test_more_signals_do_not_break_into_the_stop(spawn):
    write_rows("rows.csv", ROWS)
    process = spawn("label", "rows.csv", "--no-browser")
    assert any("Open that address" in line for line in process.stderr)
    while process.poll() is None:
        process.terminate()
        time.sleep(0.001)
    said = process.stderr.read()
    assert "0 of 3 are labelled" in said and "Traceback" not in said and "Interrupt" not in said
