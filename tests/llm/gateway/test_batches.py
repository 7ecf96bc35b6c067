import hashlib
import json
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from evenhand.llm.providers import batches
from evenhand.store.database import Database
from evenhand.store.records import FILE_NAME, MIGRATIONS
from harness.batches import BatchDesk
from harness.pictures import data_url, noise
from harness.server import Server, agreeable, error, thinker
from tests.support.isolation import loopback_only  # noqa: F401
from tests.support.signals import KILL


@pytest.fixture(scope="module")
def _desk():
    desk = BatchDesk(Server())
    desk.server.start()
    yield desk
    desk.server.stop()


@pytest.fixture
def desk(_desk, monkeypatch, project):
    for name, value in _desk.server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("evenhand.llm.gateway.batches.FIRST_POLL", 0.01)
    (project / "rows.jsonl").write_text("".join(json.dumps({"output": str(n)}) + "\n" for n in range(6)))
    _desk.reset()
    _desk.server.reset()
    _desk.server.handler = lambda call: {"reason": "As it says.", "score": int(call.section("output"))}
    return _desk


def command(judge, *more):
    return "score", "rows.jsonl", "--rubric", "Good?", "--judge", judge, "--batch", "--json", *more


def scores(ran):
    return [result["score"] for result in ran.json["results"]]


ALL = [n / 10 for n in range(6)]


def test_results_are_matched_by_id_at_half_price_and_then_cached(cli, desk, any_judge):
    ran = cli(*command(any_judge, "--budget", 1))
    assert (ran.code, scores(ran)) == (0, ALL)
    assert ran.json["usage"] == {"calls": 6, "cached": 0, "spent": pytest.approx(desk.server.bill)}
    assert sum(result["cost"] for result in ran.json["results"]) == pytest.approx(desk.server.bill)
    assert all(not call.path and call.cap for call in desk.server.calls)
    assert all(bool(call.schema) == (call.vendor != "gemini") for call in desk.server.calls)
    assert cli(*command(any_judge)).json["usage"] == {"calls": 0, "cached": 6, "spent": 0}
    assert len(desk.jobs) == 1


def test_a_picture_at_a_url_is_judged_once_in_each_batch(cli, desk, project):
    row = json.dumps({"output": "7", "image": "https://127.0.0.1:9/boat.png"})
    (project / "rows.jsonl").write_text(f"{row}\n{row}\n")
    for _ in range(2):
        ran = cli(*command("gpt-4o"))
        assert (scores(ran), ran.json["usage"]["calls"]) == ([0.7, 0.7], 1)


def test_the_stored_result_has_what_its_batch_cost(cli, desk):
    cli(*command("gpt-4o-mini"))
    (summary,) = cli("report", "--json").json["summaries"]
    assert summary["usage"] == {"calls": 6, "cached": 0, "spent": pytest.approx(desk.server.bill)}


def test_failed_and_expired_items_are_unscored_and_retried_alone(cli, desk, any_judge):
    answer = desk.server.handler
    faults = {"1": error(500, "Overloaded"), "2": "no verdict"}
    desk.server.handler = lambda call: faults.get(call.section("output")) or answer(call)
    desk.expires = lambda call: call.section("output") == "4"
    ran = cli(*command(any_judge))
    assert (ran.code, scores(ran)) == (3, [0, None, None, 0.3, None, 0.5])
    assert "Overloaded" in ran.json["results"][1]["error"]
    assert "no JSON" in ran.json["results"][2]["error"]

    desk.server.handler, desk.expires = answer, lambda call: False
    assert scores(cli(*command(any_judge))) == ALL
    assert [len(job.calls) for job in desk.jobs.values()] == [6, 3]


def test_a_batch_whose_id_never_arrived_is_found_and_not_sent_twice(cli, desk, any_judge):
    desk.drops_the_answer = True
    assert cli(*command(any_judge)).code == 3
    desk.drops_the_answer = False
    assert scores(cli(*command(any_judge))) == ALL
    assert len(desk.jobs) == 1


@pytest.mark.parametrize("how", [signal.SIGINT, KILL])
def test_the_same_command_collects_after_an_exit(cli, spawn, desk, how):
    desk.paused = True
    process = spawn(*command("gpt-4o"))
    while "Waiting" not in process.stderr.readline():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    desk.paused = False
    assert scores(cli(*command("gpt-4o"))) == ALL
    assert len(desk.jobs) == 1


def test_the_whole_batch_must_fit_the_budget_before_any_is_sent(cli, desk, monkeypatch):
    monkeypatch.setenv("EVENHAND_MAX_OUTPUT_TOKENS", "500")
    at_most = cli(*command("gpt-4o", "--dry-run")).json["at_most"]
    ran = cli(*command("gpt-4o", "--budget", at_most * 0.99))
    assert (ran.code, desk.jobs, desk.server.calls) == (3, {}, [])
    assert "budget" in ran.err
    assert cli(*command("gpt-4o", "--budget", at_most * 1.01)).code == 0


@pytest.mark.parametrize(("limit", "value"), [("max_requests", 2), ("max_bytes", 3000)])
def test_a_job_is_split_to_the_limits(cli, desk, monkeypatch, limit, value):
    monkeypatch.setattr(batches.OpenAIBatches, limit, value)
    assert scores(cli(*command("gpt-4o"))) == ALL
    assert [len(job.calls) for job in desk.jobs.values()] == [2, 2, 2]


def test_items_refused_for_an_optional_parameter_go_again_without_it(cli, desk):
    answer = desk.server.handler
    desk.server.handler = lambda call: error(400, "No 'temperature'") if "temperature" in call.body else answer(call)
    assert scores(cli(*command("gpt-4o"))) == ALL


@pytest.mark.parametrize(("model", "sizes"), [("gpt-6-luna", [2] * 3), ("openai:grader", [2] * 9)])
def test_a_reasoning_model_scores_every_row_of_every_part(cli, desk, monkeypatch, model, sizes):
    def reasoner(call):
        refused = [name for name in ("max_tokens", "temperature") if name in call.body]
        return error(400, f"Unsupported parameter: '{refused[0]}'") if refused else answer(call)

    answer, desk.server.handler = desk.server.handler, reasoner
    monkeypatch.setattr(batches.OpenAIBatches, "max_requests", 2)
    assert scores(cli(*command(model))) == ALL
    assert [len(job.calls) for job in desk.jobs.values()] == sizes


def test_rank_and_audit_go_by_batch_too(cli, desk, project):
    desk.server.handler = agreeable
    (project / "answers.csv").write_text("prompt,v1,v2\nHi?,Hello there,No\nBye?,Goodbye now,Eh\n")
    (project / "labels.csv").write_text("instruction,output_a,output_b,label\nOne?,Longer,No,a\nTwo?,No,Longer,b\n")
    assert cli("rank", "answers.csv", "--judge", "gpt-4o", "--batch", "--json").json["best_model"] == "v1"
    (figures,) = cli("audit", "labels.csv", "--judge", "gpt-4o", "--batch", "--json").json["judges"].values()
    assert figures["accuracy"] == 1
    assert not any(call.path for call in desk.server.calls)


def test_batch_needs_the_cache(cli, desk):
    assert cli(*command("gpt-4o", "--no-cache")).code == 2


@pytest.mark.parametrize(("budget", "cap"), [(1, 16384), (0.15, 4096)])
def test_a_batch_has_as_much_room_to_think_as_the_budget_allows(cli, desk, budget, cap):
    desk.server.handler = thinker(3000, desk.server.handler)
    at_most = cli(*command("gpt-4o", "--dry-run")).json["at_most"]
    assert scores(cli(*command("gpt-4o", "--budget", budget))) == ALL
    assert [call.cap for call in desk.server.calls] == [cap] * 6
    assert desk.server.bill <= min(budget, at_most)


@pytest.fixture(params=["openai:gpt-4o", "azure:gpt-4o"])
def with_files(request, desk, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", desk.server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    desk.acts_like_azure = request.param.startswith("azure")
    return request.param


def test_a_batch_over_the_enqueued_limit_is_split_and_sent_in_turn(cli, desk, with_files):
    desk.queue_limit = 2
    ran = cli(*command(with_files, "--budget", 1))
    assert (ran.code, scores(ran)) == (0, ALL)
    assert [len(job.calls) for job in desk.jobs.values() if not job.over_the_limit] == [2, 2, 2]
    booked = desk.server.bill * (1.2 if desk.acts_like_azure else 1)
    assert ran.json["usage"] == {"calls": 6, "cached": 0, "spent": pytest.approx(booked)}
    assert desk.files.keys() <= set(desk.deleted)


def test_a_queue_with_no_room_at_all_stops_the_job(cli, desk, with_files):
    desk.queue_limit = 0
    ran = cli(*command(with_files))
    assert ran.code == 3 and "no room for even one request" in ran.err
    assert len(desk.files) == 4


def test_files_are_set_to_expire_and_deleted_once_collected(cli, desk, with_files):
    assert scores(cli(*command(with_files))) == ALL
    assert desk.deleted == ["file-0", "out-b0", "err-b0"]
    assert desk.expiries == [str(86400 * (14 if desk.acts_like_azure else 3))]
    assert desk.jobs["b0"].body["output_expires_after"] == {"anchor": "created_at", "seconds": 86400 * 30}


@pytest.mark.parametrize("judge", ["claude-haiku-4-5", "gemini-2.5-flash"])
def test_a_batch_without_files_is_deleted_once_collected(cli, desk, judge):
    assert scores(cli(*command(judge))) == ALL
    assert desk.deleted == ["b0"]


def test_another_programs_batch_of_the_same_size_is_never_deleted(cli, desk):
    desk.drops_the_answer = True
    cli(*command("claude-haiku-4-5"))
    desk.drops_the_answer = False
    desk.jobs["b0"].calls = {f"theirs-{key}": call for key, call in desk.jobs["b0"].calls.items()}
    assert scores(cli(*command("claude-haiku-4-5"))) == [None] * 6
    assert desk.jobs["b0"].results and not desk.deleted


def test_judges_that_differ_in_an_option_have_batches_of_their_own(cli, desk, project):
    table = "[tool.evenhand.judges.{0}]\nmodel = 'gpt-6-luna'\nreasoning_effort = '{0}'\n"
    (project / "pyproject.toml").write_text(table.format("low") + table.format("high"))
    assert cli(*command("low", "--judge", "high")).code == 0
    assert sorted(call.body["reasoning_effort"] for call in desk.server.calls) == ["high"] * 6 + ["low"] * 6


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("model = 'ollama:qwen3'", "does not work with ollama"),
        ("model = 'gpt-6-luna'\nservice_tier = 'flex'", "service_tier"),
        ("model = 'gemini-2.5-flash'\nextra_body = { a = 1 }", "extra_body"),
    ],
)
def test_what_a_batch_cannot_carry_is_refused(cli, desk, project, table, cause):
    (project / "pyproject.toml").write_text(f"[tool.evenhand.judges.mine]\n{table}")
    ran = cli(*command("mine"))
    assert (ran.code, desk.jobs) == (2, {}) and cause in ran.err


def test_an_open_batch_of_other_requests_is_pointed_out(cli, desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(batches.OpenAIBatches, "ending", None)  # So that it is sent, and never collected.
        cli("score", "rows.jsonl", "--rubric", "Other?", "--judge", "gpt-4o", "--batch")
    assert "b0 at openai:gpt-4o was never collected" in cli(*command("gpt-4o")).err


def leave_a_batch_as_the_first_release_did(cli, desk, project, monkeypatch, reworded=False):
    """Send a batch, and give it the keys and the records that evenhand 0.1.0 gave one."""
    with monkeypatch.context() as patch:
        patch.setattr(batches.OpenAIBatches, "ending", None)  # So that it is sent, and never collected.
        cli(*command("gpt-4o"))

    def old_key(call):
        messages = [["system", call.system + " Once worded so." * reworded], ["user", call.user]]
        parts = ["openai", f"{desk.server.url}/v1", "gpt-4o", messages, call.schema, [], 2048, 0.0, 0, None]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    job = desk.jobs["b0"]
    job.calls = {old_key(call): call for call in job.calls.values()}
    shutil.rmtree(project / ".evenhand")
    items = json.dumps({key: ["Good?", 0.012] for key in job.calls})
    row = ("evenhand-1", "openai:gpt-4o", f"{desk.server.url}/v1", "b0", time.time(), items)
    with closing(Database(project / ".evenhand" / FILE_NAME, MIGRATIONS[:3])) as database:
        database.write(lambda db: db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)", row)).result()
    return row


def test_a_batch_of_the_first_release_is_collected_after_the_migration(cli, desk, project, monkeypatch):
    leave_a_batch_as_the_first_release_did(cli, desk, project, monkeypatch)
    assert cli("score", "rows.jsonl", "--rubric", "Other?", "--judge", "gpt-4o", "--offline").code == 3  # It migrates.
    ran = cli(*command("gpt-4o", "--budget", 1))
    assert (ran.code, scores(ran), len(desk.jobs)) == (0, ALL, 1)
    assert ran.json["usage"] == {"calls": 6, "cached": 0, "spent": pytest.approx(desk.server.bill)}
    assert cli(*command("gpt-4o")).json["usage"] == {"calls": 0, "cached": 6, "spent": 0}


def test_a_batch_whose_prompts_were_reworded_since_is_kept_for_the_first_release(cli, desk, project, monkeypatch):
    row = leave_a_batch_as_the_first_release_did(cli, desk, project, monkeypatch, reworded=True)
    ran = cli(*command("gpt-4o"))
    folder = project / ".evenhand" / "batches-of-0.1.0"
    assert (ran.code, len(desk.jobs)) == (3, 1) and f"EVENHAND_RECORDS_DIR={folder}" in ran.json["results"][0]["error"]
    with closing(sqlite3.connect(folder / FILE_NAME)) as kept:
        assert kept.execute("PRAGMA user_version").fetchone() == (3,)
        assert kept.execute("SELECT * FROM batches").fetchall() == [row]
    assert (scores(cli(*command("gpt-4o"))), len(desk.jobs)) == (ALL, 2)


def test_images_go_in_a_batch_and_its_reservation_covers_them(cli, desk, any_judge, project):
    images = [noise(seed, side=12) for seed in range(6)]
    rows = ({"output": str(n), "image": data_url(image)} for n, image in enumerate(images))
    (project / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    most = cli(*command(any_judge, "--dry-run")).json["at_most"]
    ran = cli(*command(any_judge, "--budget", most * 1.01))
    assert (ran.code, scores(ran)) == (0, ALL)
    assert {int(call.section("output")): call.images for call in desk.server.calls} == {
        n: [image] for n, image in enumerate(images)
    }
    assert desk.server.bill == pytest.approx(ran.json["usage"]["spent"])
    assert desk.server.bill <= most
