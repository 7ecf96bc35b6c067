"""A real cluster of two nodes on loopback."""

import asyncio
import os
import secrets
import signal
import socket
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import evenhand
from evenhand.core.calls import CallFailed, Message, Provider, Remedy, Reply, Request
from evenhand.llm.gateway import blocking
from evenhand.llm.providers.ray import RayTransport, private_ray
from harness.pictures import picture
from harness.server import Say, error

ROOT = str(Path(__file__).resolve().parents[3])


@pytest.fixture(scope="module")
def cluster():
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, private_ray():
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray would write one to the home folder.
        patch.setenv("PYTHONPATH", ROOT, prepend=os.pathsep)
        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="module")
def transport(cluster):
    with closing(RayTransport(cluster.address)) as transport:
        yield transport


class Witness(Provider):
    """Says which process answered, and how many requests this copy of it has had."""

    vendor = endpoint = "witness"
    hosted = False
    seen = 0

    def check(self):
        pass

    async def send(self, request):
        self.seen += 1
        if request.purpose == "bug":
            raise KeyError("oops")
        return Reply(f"{os.getpid()} {self.seen}", self.model)


@blocking
async def ask(transport, times=1, purpose="hello"):
    request = Request((Message("user", "Hi"),), purpose)
    return await asyncio.gather(*(transport(Witness("witness"), request) for _ in range(times)), return_exceptions=True)


def pids(transport, count=2):
    """Waits until that many workers answer."""
    deadline = time.monotonic() + 120
    while len(found := {int(reply.text.split()[0]) for reply in ask(transport, 2)}) != count:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@blocking
async def relevance(judge, count):
    asked = (evenhand.ascore("answer_relevance", f"row {row}", "Which?", judge=judge) for row in range(count))
    return await asyncio.gather(*asked)


def by_row(call):
    return {"reason": call.section("output"), "score": int(call.section("output").split()[1]) % 11}


def test_an_address_with_no_cluster_is_refused_at_once(cli):
    Path("answers.csv").write_text("prompt,v1,v2\nWhy?,Because.,No.\n")
    with private_ray(), socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        ran = cli("rank", "answers.csv", "--judge", "local", "--ray", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (ran.code, "Cannot reach the Ray cluster at 127.0.0.1" in ran.err) == (2, True)


def test_a_worker_sends_an_image(cluster, server, any_judge):
    Path("boat.png").write_bytes(picture())
    with evenhand.run(ray=cluster.address):
        assert evenhand.score("answer_relevance", "Red.", "Which?", images=["boat.png"], judge=any_judge).score == 0.8
    assert [call.images for call in server.calls] == [[picture()]]


def test_both_nodes_work_and_each_keeps_its_provider(transport):
    assert os.getpid() not in pids(transport)
    assert int(ask(transport)[0].text.split()[1]) > 1


def test_a_bug_on_a_worker_fails_one_request(transport):
    [failure] = ask(transport, purpose="bug")
    assert (failure.remedy, failure.reason) == (Remedy.GIVE_UP, "A Ray worker failed: KeyError: 'oops'")


def test_a_local_models_results_equal_those_of_one_process(transport):
    judge = evenhand.LocalJudge("google/flan-t5-small", dtype="float32")
    with evenhand.run(cache_enabled=False) as run:
        run.transport = transport
        spread = relevance(judge, 6)
    alone = relevance(judge, 6)
    assert [each.score for each in spread] == pytest.approx([each.score for each in alone], abs=1e-4)
    assert len({each.score for each in spread}) == 6


def test_the_driver_keeps_the_retries_and_the_cache(transport, server):
    server.script(error(500), {"reason": "Fine.", "score": 9})
    with evenhand.run() as run:
        run.transport = transport
        judge = evenhand.OpenAIJudge("gpt-4o-mini", api_key="sk-given")
        first, again = [relevance(judge, 1)[0] for _ in range(2)]
    assert (first.score, again.score, len(server.calls)) == (0.9, 0.9, 2)


def test_killing_a_worker_loses_no_row_and_counts_none_twice(transport, server):
    judge = evenhand.OpenAIJudge("gpt-4o-mini", api_key="sk-given")
    before = pids(transport)

    def kill_mid_run(call):
        if len(server.calls) == 16:
            os.kill(min(before), signal.SIGKILL)
        return Say(by_row(call), delay=0.05)

    server.handler = kill_mid_run
    with evenhand.run(budget=1, max_concurrency=8, cache_enabled=False) as run:
        run.transport = transport
        results = relevance(judge, 40)
    assert [(each.reason, each.score) for each in results] == [(f"row {row}", row % 11 / 10) for row in range(40)]
    assert max(Counter(call.section("output") for call in server.calls).values()) <= 2
    # Every request that reached the server was one that the driver had booked, and lost ones stay charged.
    assert run.usage.calls >= len(server.calls) and run.usage.calls > 40
    assert run.usage.spent >= server.bill
    assert min(before) not in pids(transport)


def test_a_lost_node_is_routed_around(cluster, transport):
    pids(transport)
    cluster.remove_node(next(iter(cluster.worker_nodes)))
    outcomes = ask(transport, 2)
    [failure] = [each for each in outcomes if isinstance(each, CallFailed)]
    assert (failure.remedy, failure.maybe_billed) == (Remedy.RETRY, True)
    pids(transport, count=1)
