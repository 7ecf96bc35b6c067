"""`evenhand.run`, with which a program opens a run of its own."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from functools import partial
from types import TracebackType
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.settings import Settings, load_settings
from evenhand.core.signatures import KeywordArgument, list_keywords
from evenhand.core.threads import call_in_thread
from evenhand.llm.gateway.current import covering_its_work, enter_run, status_after, surrounding_run, warn_if_failed
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.generators import check_block_is_whole
from evenhand.llm.gateway.runs import GRACE_SECONDS, Run


class RunBlock:
    """What `evenhand.run` returns. Entering it, by `with` or `async with`, opens the run and gives the `Run`."""

    def __init__(
        self, settings: Mapping[str, Any], *, name: str | None, profile: str | None, dry_run: bool, ray: str | None
    ) -> None:
        self._settings = settings
        self._name = name
        self._profile = profile
        self._dry_run = dry_run
        self._ray = ray
        self._block: AbstractContextManager[Run] | None = None
        self._async_block: AbstractAsyncContextManager[Run] | None = None

    def __enter__(self) -> Run:
        self._check_unused()
        check_block_is_whole(sys._getframe())
        self._block = enter_run(self._new_run(surrounding_run()), self._ray)
        return self._block.__enter__()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._block is not None
        self._block.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Run:
        self._check_unused()
        self._async_block = self._enter_without_blocking()
        return await self._async_block.__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._async_block is not None
        await self._async_block.__aexit__(kind, error, traceback)

    def _check_unused(self) -> None:
        if self._block is not None or self._async_block is not None:
            raise RuntimeError("This run has been entered already. Call evenhand.run() again for each block.")

    def _new_run(self, outer: Run | None) -> Run:
        arguments = dict(self._settings)
        # A run inside an offline one is offline by default, and one inside a dry run is always dry.
        if outer is not None and outer.settings.offline and arguments.get("offline") is None:
            arguments["offline"] = True
        settings = load_settings(self._profile, **arguments)
        estimate = Estimate() if self._dry_run else None
        if outer is None:
            return Run(settings, name=self._name, estimate=estimate)
        settings = settings.model_copy(update={"prices": outer.settings.prices | settings.prices})
        if self._dry_run:
            return Run(settings, name=self._name, estimate=estimate, outer=outer.lineage)
        return Run(settings, name=self._name, estimate=outer.estimate, lease=outer.lease, outer=outer.lineage)

    @asynccontextmanager
    async def _enter_without_blocking(self) -> AsyncIterator[Run]:
        """Open and close the run in other threads, because both read and write files, and may wait for a lock."""
        opening = call_in_thread(partial(self._new_run, surrounding_run()), "opening")
        try:
            opened = await asyncio.wrap_future(opening)
        except asyncio.CancelledError:
            opening.add_done_callback(_close_unused)
            raise
        error = None
        try:
            opened.spread_over_ray(self._ray)  # In this thread, because Ray's processes end with the one that began it.
            with covering_its_work(opened):
                yield opened
        except BaseException as raised:
            error = raised
            raise
        finally:
            await _wait_for(opened.close_in_background(status_after(error)))


def _close_unused(opening: Future[Run]) -> None:
    if opening.exception() is None:
        opening.result().close(None)


async def _wait_for(closing: Future[None]) -> None:
    """Wait for a run to close. After the grace period, or if the task is cancelled, it goes on in the background."""
    try:
        await asyncio.wait_for(asyncio.wrap_future(closing), GRACE_SECONDS)
    except TimeoutError:
        closing.add_done_callback(warn_if_failed)
    except asyncio.CancelledError:
        closing.add_done_callback(warn_if_failed)
        raise


@check_arguments
def run(
    budget: float | None = None,
    *,
    name: str | None = None,
    dry_run: bool = False,
    profile: str | None = None,
    ray: str | None = None,
    **settings: Any,
) -> RunBlock:
    """Open a run, which has its own settings, budget and record. Use it by `with` or `async with`.

    The budgets of the runs around it still hold. `run.usage` gives its calls and their cost. A setting that is not
    given comes from the environment, the profile or pyproject.toml.

    Args:
        budget: The most dollars that the run may spend.
        name: Makes the run, with all that it scores, one entry in the history of that name.
        dry_run: Send nothing and write nothing, but count the calls and their cost in `run.estimate`. What a call
            returns is then a stand-in, which only lets the code go on.
        profile: The name of a profile under [tool.evenhand.profiles].
        ray: The address of a Ray cluster to spread the calls over, or "local" to start one.
    """
    return RunBlock({"budget": budget, **settings}, name=name, profile=profile, dry_run=dry_run, ray=ray)


list_keywords(
    run,
    [
        KeywordArgument(name=name, annotation=field.annotation, description=field.description or "", default=None)
        for name, field in Settings.model_fields.items()
        if name != "budget"
    ],
)
