"""Sends each attempt from a Ray actor. The cache, budget, retries and record stay with the driver."""

import asyncio
import logging
import math
import os
import pickle
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from unittest.mock import patch

from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Request
from evenhand.core.errors import SettingsError, require_extra
from evenhand.core.text import shorten

START_SECONDS = 120
LOCAL_IN_FLIGHT = 32  # Enough to fill a batch. The rest wait for whichever worker is free first.


class Sender:
    """The actor. A provider is unpickled once, so it keeps its connections or its model."""

    def __init__(self, threads: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # Ray would leave torch one core.
        self._unpickle = lru_cache(pickle.loads)

    async def send(self, provider: bytes, request: Request) -> Reply | CallFailed:
        try:
            reply: Reply = await self._unpickle(provider).send(request)
        except CallFailed as failure:
            return failure  # Raised, it would arrive wrapped, and be logged on the node.
        return reply


@dataclass(eq=False)
class _Worker:
    actor: Any
    in_flight: int = 0
    started: Any = field(init=False)

    def __post_init__(self) -> None:
        self.started = self.actor.__ray_ready__.remote().future()


class RayTransport:
    """One actor for each GPU of the cluster or, where it has none, for each node."""

    def __init__(self, address: str | None = None) -> None:
        require_extra("ray", "ray")
        self._undo = ExitStack()
        self._queue = asyncio.Lock()
        self._workers: dict[tuple[str, int], _Worker] = {}
        try:
            self._connect(address)
            self._start_workers()
        except Exception as error:
            self.close()
            where = f"reach the Ray cluster at {address}" if address else "start Ray"
            raise SettingsError(f"Cannot {where}: {shorten(str(error), 300)}") from None

    async def __call__(self, provider: Provider, request: Request) -> Reply:
        import ray

        if provider.options.client is not None:
            raise CallFailed(f"{provider.name} has your own SDK client, which cannot be sent to Ray.", Remedy.STOP)
        async with self._queue:
            worker = await self._least_busy(math.inf if provider.hosted else LOCAL_IN_FLIGHT)
        call = worker.actor.send.remote(pickle.dumps(provider), request)
        worker.in_flight += 1
        try:
            outcome: Reply | CallFailed = await call
        except asyncio.CancelledError:
            if ray.is_initialized():
                ray.cancel(call)
            raise
        except ray.exceptions.RayTaskError as error:
            raise CallFailed(f"A Ray worker failed: {_cause(error)}", Remedy.GIVE_UP, True) from None
        except ray.exceptions.RayError as error:
            self._replace(worker)
            raise CallFailed(f"A Ray worker died: {_cause(error)}", Remedy.RETRY, True) from None
        finally:
            worker.in_flight -= 1
        if isinstance(outcome, CallFailed):
            raise outcome
        return outcome

    def close(self) -> None:
        """Stop our actors, and Ray itself if we started it."""
        import ray

        while self._workers and ray.is_initialized():
            ray.kill(self._workers.popitem()[1].actor)
        self._undo.close()

    def _connect(self, address: str | None) -> None:
        import ray

        if address and "://" not in address:
            _knock(address)
        if ray.is_initialized():  # The caller's own connection.
            return
        self._undo.callback(ray.shutdown)
        with nullcontext() if address else private_ray():
            ray.init(address or "local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)

    def _start_workers(self) -> None:
        """Fill every place that has no worker."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._start_by = time.monotonic() + START_SECONDS
        listed = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = {node["NodeID"]: node["Resources"] for node in listed if node["Alive"]}
        on_gpus = any(resources.get("GPU") for resources in nodes.values())
        for node, resources in nodes.items():
            cores = int(resources.get("CPU", 0))
            places = int(resources.get("GPU", 0)) if on_gpus else min(cores, 1)
            for place in range(places):
                if (node, place) not in self._workers:
                    actor = ray.remote(Sender).options(
                        num_cpus=0 if on_gpus else 1,
                        num_gpus=1 if on_gpus else 0,
                        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                        max_restarts=0,
                        max_task_retries=0,  # A retry of Ray's own would be sent with no reservation.
                    )
                    self._workers[node, place] = _Worker(actor.remote(max(cores // places, 1)))

    def _replace(self, dead: _Worker) -> None:
        import ray

        if dead in self._workers.values():  # Each of its requests reports the death.
            self._workers = {place: each for place, each in self._workers.items() if each is not dead}
            ray.kill(dead.actor)  # It may only be unreachable, and still hold its GPU.
            self._start_workers()

    async def _least_busy(self, limit: float) -> _Worker:
        """Only a worker that has started is used, so a busy or lost node holds nothing up."""
        while True:
            settled = [each for each in self._workers.values() if each.started.done()]
            ready = [each for each in settled if not each.started.exception()]
            if free := [each for each in ready if each.in_flight < limit]:
                return min(free, key=lambda each: each.in_flight)
            if not ready and (len(settled) == len(self._workers) or time.monotonic() > self._start_by):
                cause = _cause(settled[0].started.exception()) if settled else "no CPU or GPU is free"
                raise CallFailed(f"No Ray worker could start: {cause}", Remedy.STOP)
            await asyncio.sleep(0.02)


@contextmanager
def private_ray() -> Iterator[None]:
    """While this is open, a Ray that starts listens on loopback and contacts nobody."""
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this is Ray's switch for loopback only.
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    with (
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this process queries cloud metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _knock(address: str) -> None:
    """Ray would retry a wrong address for many minutes."""
    from ray._private.services import canonicalize_bootstrap_address

    if found := canonicalize_bootstrap_address(address):
        host, _, port = found.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _cause(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return shorten(lines[-1], 200) if lines else type(error).__name__
