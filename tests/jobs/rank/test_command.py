import json
import signal
import time
from pathlib import Path

import pytest

from evenhand import sample_pairs
from evenhand.data.files import write_rows
from harness.server import Say, agreeable, error
from tests.support.signals import KILL

JUDGE = ("--judge", "gpt-4o-mini")


def write_answers(prompts=6, models=("short", "medium", "the longest")):
    """The server prefers the longer answer, and each answer holds its model's name."""
    rows = [{"prompt": f"q{n}", "model": model, "output": f"{model} {n}"} for n in range(prompts) for model in models]
    write_rows("answers.csv", rows)
    return "answers.csv"


def test_a_file_is_ranked_through_each_sdk(cli, server, any_judge):
    ran = cli("rank", write_answers(8), "--judge", any_judge, "--criteria", "Be {kind}.", "--json")
    assert ran.code == 0
    assert ran.json["rankings"] == [["the longest", 1.0], ["medium", 0.5], ["short", 0.0]]
    assert (ran.json["significant"], ran.json["judge"]) == (True, any_judge)
    assert ran.json["total_comparisons"] == ran.json["usage"]["calls"] == len(server.calls) == 48
    assert ran.json["usage"]["spent"] == pytest.approx(server.bill) == ran.json["cost"]
    assert all("Be {kind}." in call.system for call in server.calls)


def test_a_rerun_is_free_and_the_same(cli):
    first, second = (cli("rank", write_answers(), *JUDGE, "--json").json for _ in range(2))
    assert second["usage"] == {"calls": 0, "cached": 36, "spent": 0}
    assert second["ratings"] == first["ratings"]


def test_the_output_has_the_leaderboard_matrix_bias_cost_and_conclusion(cli):
    out = cli("rank", write_answers(8), *JUDGE, "--control", "length").out
    for part in ("95% interval", "beat the column", "Flipped", "First slot", "openai:gpt-4o-mini", "spent $"):
        assert part in out
    assert "the longest is best, beyond chance." in out


def test_many_long_names_fit_80_columns_and_stay_text(cli, monkeypatch):
    monkeypatch.setattr("evenhand.report.terminal.out.width", 80)
    names = [f"[red]some-organisation/model-{n}-instruct\x1b[2J" for n in range(12)]
    write_rows("votes.jsonl", [{"model_a": names[n - 1], "model_b": names[n], "winner": "a"} for n in range(12)])
    out = cli("rank", "--votes", "votes.jsonl").out
    assert max(map(len, out.splitlines()[:-1])) <= 80
    assert "[red]some-organisation/model-11-instruct" in out and "\x1b" not in out


def test_a_judge_that_always_picks_slot_a_crowns_nobody(cli, server):
    server.script({"reason": "It came first.", "winner": "A"})
    ran = cli("rank", write_answers(), *JUDGE, "--json")
    assert (ran.code, ran.json["best_model"], ran.json["flip_rate"]) == (0, None, 1.0)
    assert set(ran.json["win_rates"].values()) == {0.5}


def test_refusing_one_model_is_inconclusive(cli, server, any_judge):
    server.handler = lambda call: Say("No.", "refusal") if "the longest" in call.user else agreeable(call)
    ran = cli("rank", write_answers(2), "--judge", any_judge, "--json")
    assert (ran.code, ran.json["best_model"], ran.json["significant"]) == (3, None, False)
    assert "Inconclusive" in cli("rank", "answers.csv", "--judge", any_judge).out


@pytest.mark.parametrize("mode", [(), ("--adaptive",)])
def test_a_bad_key_stops_the_run_and_keeps_an_earlier_export(cli, server, mode):
    server.script(error(401, "Incorrect API key"))
    Path("pairs.jsonl").write_text("earlier")
    ran = cli("rank", write_answers(50), *JUDGE, *mode, "--preferences", "pairs.jsonl")
    assert ran.code == 3 and "Incorrect API key" in ran.err and "Inconclusive" in ran.out
    assert len(server.calls) <= 10 and Path("pairs.jsonl").read_text() == "earlier"
    assert "pairs.jsonl was not written, so it is still the earlier file." in ran.err


def test_a_spent_budget_is_inconclusive_and_the_same_command_goes_on(cli, server):
    ran = cli("rank", write_answers(), *JUDGE, "--budget", 0.0018, "--json")
    assert (ran.code, ran.json["best_model"]) == (3, None)
    assert 0 < server.bill <= 0.0018
    assert cli("rank", "answers.csv", *JUDGE, "--budget", 1).code == 0
    assert len(server.calls) == 36


@pytest.mark.parametrize("stop", [signal.SIGINT, KILL])
def test_an_interrupted_ranking_goes_on_from_what_was_paid_for(cli, spawn, server, stop):
    server.latency = 0.03
    process = spawn("rank", write_answers(20), *JUDGE, "--max-concurrency", 2)
    while len(server.calls) < 12 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    server.latency = 0
    ran = cli("rank", "answers.csv", *JUDGE, "--json")
    assert ran.code == 0 and ran.json["usage"]["cached"] >= 8
    assert len(server.calls) <= 120 + (4 if stop == KILL else 0)


@pytest.mark.parametrize(("mode", "calls"), [((), 3600), (("--adaptive",), 2000)])
def test_a_dry_run_counts_the_calls_and_makes_none(cli, server, mode, calls):
    ran = cli("rank", write_answers(40, "abcdefghij"), *JUDGE, *mode, "--dry-run", "--json")
    assert (ran.code, ran.json["calls"], server.calls) == (0, calls, [])


def test_the_judge_as_a_contestant_is_warned_of(cli):
    ran = cli("rank", write_answers(1, ["GPT-4o-mini", "other"]), *JUDGE, "--json")
    assert "also a contestant (GPT-4o-mini)" in ran.err and ran.json["notes"]


def test_labels_and_preferences_go_through_files(cli):
    write_rows("labels.csv", [row | {"label": "tie"} for row in sample_pairs(write_answers(), 12)])
    ran = cli("rank", "answers.csv", *JUDGE, "--labels", "labels.csv", "--preferences", "pairs.jsonl")
    assert ["the", "longest", "100.0%", "50.0%"] in [line.split()[:4] for line in ran.out.splitlines()]
    pairs = [json.loads(line) for line in Path("pairs.jsonl").read_text().splitlines()]
    assert len(pairs) == 18 and all(len(pair["chosen"]) > len(pair["rejected"]) for pair in pairs)


def test_votes_need_no_key(cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    Path("votes.csv").write_text("Model A;Model B;Winner;Prompt ID\nx;y;A;1\ny;x;tie;2\n")
    ran = cli("rank", "--votes", "votes.csv", "--json")
    assert (ran.code, ran.json["win_rates"], ran.json["usage"]["calls"]) == (0, {"x": 0.75, "y": 0.25}, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "Cannot read absent.csv"),
        (["answers.csv", "--votes"], "no 'model_a' column"),
        (["answers.csv", "--votes", "--adaptive"], "--adaptive does not go with --votes"),
        (["answers.csv", "--adaptive", "--batch"], "cannot use --batch"),
        (["answers.csv", "--adaptive", "--labels", "answers.csv"], "adaptive"),
        (["answers.csv", "--labels", "answers.csv"], "no 'id' column"),
        (["answers.csv", "--preferences", "answers.csv"], "also an input"),
        (["answers.csv", "--preferences", "nowhere/pairs.jsonl"], "no folder"),
        (["answers.csv", "--model", "short"], "at least two models"),
        (["answers.csv", "--seed", "-1"], "seed"),
        (["answers.csv", "--judge", "anthropic:claude-haiku-4-5"], "ANTHROPIC_API_KEY"),
    ],
)
def test_bad_usage_is_refused_before_any_call(cli, server, monkeypatch, arguments, message):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    write_answers()
    ran = cli("rank", *arguments)
    assert (ran.code, server.calls) == (2, []) and message in ran.err


def test_an_unwritable_folder_is_refused_before_any_call(cli, server):
    Path(".evenhand").write_text("a file, where the folder should be")
    ran = cli("rank", write_answers(), *JUDGE)
    assert (ran.code, server.calls) == (2, []) and ".evenhand" in ran.err


@pytest.mark.parametrize("mode", [(), ("--json",)])
def test_an_outage_says_that_the_scores_were_not_written(cli, server, mode):
    score = ("score", write_answers(50), "--rubric", "Is it good?", *JUDGE, "--output", "out.jsonl", *mode)
    Path("out.jsonl").write_text("earlier")
    assert "not written" not in cli(*score, "--dry-run").err
    Path("fixed.csv").write_text("input,output,expected\nq,a,a\n")
    assert "not written" not in cli("score", "fixed.csv", "--metric", "exact_match", "--output", "out.jsonl").err
    assert Path("out.jsonl").read_text() != "earlier"
    server.script(error(401, "Incorrect API key"))
    ran = cli(*score)
    assert ran.code == 3 and "out.jsonl was not written, so it is still the earlier file." in ran.err
