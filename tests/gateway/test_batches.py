import json
import signal
import time

import pytest

from evenhand.providers import batches
from tests.support.batches import BatchDesk
from tests.support.server import Server, agreeable, error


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
    monkeypatch.setattr("evenhand.gateway.batches.FIRST_POLL", 0.01)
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
    assert all(not call.path and call.schema and call.cap for call in desk.server.calls)
    assert cli(*command(any_judge)).json["usage"] == {"calls": 0, "cached": 6, "spent": 0}
    assert len(desk.jobs) == 1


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


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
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


def test_the_whole_batch_must_fit_the_budget_before_any_is_sent(cli, desk):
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
