"""Sending each attempt from a Ray actor. The cache, budget, retries and record stay with the driver."""

import asyncio
import logging
import math
import os
import pickle
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any
from unittest.mock import patch

from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Request
from evenhand.core.errors import SettingsError, require_extra
from evenhand.core.text import shorten

START_SECONDS = 120
LOCAL_IN_FLIGHT = 32  # Enough to fill a batch. The rest wait for whichever worker is free first.


class Sender:
    """The Ray actor that makes attempts. It unpickles a provider once, so that keeps its connections or its model."""

    def __init__(self, threads: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # Ray would leave torch one core.
        self._unpickle = lru_cache(pickle.loads)

    async def send(self, provider: bytes, request: Request) -> Reply | CallFailed:
        """Make one attempt with a pickled provider, and return its reply or its failure."""
        try:
            reply: Reply = await self._unpickle(provider).send(request)
        except CallFailed as failure:
            return failure  # Raised, it would arrive wrapped, and be logged on the node.
        return reply


@dataclass(eq=False)
class _ActorSlot:
    """The driver's view of one worker: its actor, whether that has started, and how busy it is."""

    actor: Any
    in_flight: int = 0
    started: Any = field(init=False)

    def __post_init__(self) -> None:
        self.started = self.actor.__ray_ready__.remote().future()


class RayTransport:
    """Sends attempts to a Ray cluster. It keeps an actor on each GPU or, if the cluster has none, on each node."""

    def __init__(self, address: str | None = None) -> None:
        require_extra("ray", "ray")
        self._undo = ExitStack()
        self._queue = asyncio.Lock()
        self._workers: dict[tuple[str, int], _ActorSlot] = {}
        try:
            self._connect(address)
            self._start_workers()
        except Exception as error:
            self.close()
            where = f"reach the Ray cluster at {address}" if address else "start Ray"
            raise SettingsError(f"Cannot {where}: {shorten(str(error), 300)}") from None

    async def __call__(self, provider: Provider, request: Request) -> Reply:
        """Make one attempt on the least busy worker, or raise `CallFailed`."""
        import ray

        if provider.options.client is not None:
            raise CallFailed(f"{provider.name} has your own SDK client, which cannot be sent to Ray.", Remedy.STOP)
        async with self._queue:
            worker = await self._least_busy(math.inf if provider.hosted else LOCAL_IN_FLIGHT)
        # Here, so that an image whose file has gone raises our own error, and not one from Ray's serialiser.
        request = replace(request, images=pickle.loads(pickle.dumps(request.images)))
        call = worker.actor.send.remote(pickle.dumps(provider), request)
        worker.in_flight += 1
        try:
            outcome: Reply | CallFailed = await call
        except asyncio.CancelledError:
            if ray.is_initialized():
                ray.cancel(call)
            raise
        except ray.exceptions.RayTaskError as error:
            raise CallFailed(f"A Ray worker failed: {_cause(error)}", Remedy.GIVE_UP, maybe_billed=True) from None
        except ray.exceptions.RayError as error:
            self._replace(worker)
            raise CallFailed(f"A Ray worker died: {_cause(error)}", Remedy.RETRY, maybe_billed=True) from None
        finally:
            worker.in_flight -= 1
        if isinstance(outcome, CallFailed):
            raise outcome
        return outcome

    def close(self) -> None:
        """Stop our actors, and Ray itself if we started it."""
        import ray

        while self._workers and ray.is_initialized():
            _, worker = self._workers.popitem()
            ray.kill(worker.actor)
        self._undo.close()

    def _connect(self, address: str | None) -> None:
        import ray

        if address and "://" not in address:
            _check_reachable(address)
        if ray.is_initialized():  # The caller's own connection.
            return
        self._undo.callback(ray.shutdown)
        with nullcontext() if address else private_ray():
            ray.init(address or "local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)

    def _start_workers(self) -> None:
        """Start a worker on every GPU, or else every node, that has none."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._start_by = time.monotonic() + START_SECONDS
        all_nodes = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = {node["NodeID"]: node["Resources"] for node in all_nodes if node["Alive"]}
        on_gpus = any(resources.get("GPU") for resources in nodes.values())
        for node, resources in nodes.items():
            cores = int(resources.get("CPU", 0))
            worker_count = int(resources.get("GPU", 0)) if on_gpus else min(cores, 1)
            for index in range(worker_count):
                if (node, index) not in self._workers:
                    actor = ray.remote(Sender).options(
                        num_cpus=0 if on_gpus else 1,
                        num_gpus=1 if on_gpus else 0,
                        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                        max_restarts=0,
                        max_task_retries=0,  # A retry of Ray's own would be sent with no reservation.
                    )
                    self._workers[node, index] = _ActorSlot(actor.remote(max(cores // worker_count, 1)))

    def _replace(self, dead: _ActorSlot) -> None:
        import ray

        if dead in self._workers.values():  # Each of its requests reports the death.
            self._workers = {place: worker for place, worker in self._workers.items() if worker is not dead}
            ray.kill(dead.actor)  # It may only be unreachable, and still hold its GPU.
            self._start_workers()

    async def _least_busy(self, limit: float) -> _ActorSlot:
        """Return the least busy worker, once one has fewer than `limit` requests in flight.

        Only a worker that has started is used, so a busy or lost node holds nothing up.
        """
        while True:
            settled = [worker for worker in self._workers.values() if worker.started.done()]
            ready = [worker for worker in settled if not worker.started.exception()]
            if free := [worker for worker in ready if worker.in_flight < limit]:
                return min(free, key=lambda worker: worker.in_flight)
            if not ready and (len(settled) == len(self._workers) or time.monotonic() > self._start_by):
                cause = _cause(settled[0].started.exception()) if settled else "no CPU or GPU is free"
                raise CallFailed(f"No Ray worker could start: {cause}", Remedy.STOP)
            await asyncio.sleep(0.02)


@contextmanager
def private_ray() -> Iterator[None]:
    """Make a Ray that starts inside the block listen only on loopback, and contact nobody."""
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


def _check_reachable(address: str) -> None:
    """Raise if nothing listens at a cluster's address. Ray itself would retry a wrong one for many minutes."""
    from ray._private.services import canonicalize_bootstrap_address

    if resolved := canonicalize_bootstrap_address(address):
        host, _, port = resolved.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _cause(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return shorten(lines[-1], 200) if lines else type(error).__name__
