"""The three vendors' batch APIs behind one interface."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.calls import Request
from evenhand.providers.hosted import HostedProvider

CLOCK_SKEW = 600  # Seconds by which a vendor's clock may differ from ours.


@dataclass(frozen=True, slots=True)
class ItemError:
    """An item that was not run, and so not billed."""

    details: object


class BatchApi(ABC):
    max_requests: int
    max_bytes: int

    def __init__(self, provider: HostedProvider) -> None:
        self.provider = provider

    @abstractmethod
    def line(self, key: str, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        """Returns the vendor's id for the batch."""

    @abstractmethod
    async def find(self, token: str, since: float, count: int) -> str | None:
        """The id of a batch that was submitted by a process that died before it heard the answer."""

    @abstractmethod
    async def ending(self, batch: str) -> str | None:
        """How the batch ended, or None while it runs."""

    @abstractmethod
    def results(self, batch: str) -> AsyncIterator[tuple[str, Any]]:
        """Each item's key with its `ItemError`, or with what `provider.read` takes, in any order."""


class OpenAIBatches(BatchApi):
    max_requests, max_bytes = 50_000, 200_000_000

    @property
    def _path(self) -> str:
        return "/chat/completions" if self.provider.vendor == "azure" else "/v1/chat/completions"

    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "method": "POST", "url": self._path, "body": self.provider.body(request)}

    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        client = self.provider.client
        file = await client.files.create(file=("requests.jsonl", b"\n".join(lines)), purpose="batch")
        batch = await client.batches.create(
            input_file_id=file.id, endpoint=self._path, completion_window="24h", metadata={"evenhand": token}
        )
        return str(batch.id)

    async def find(self, token: str, since: float, count: int) -> str | None:
        async for batch in self.provider.client.batches.list(limit=100):  # Newest first.
            if (batch.metadata or {}).get("evenhand") == token:
                return str(batch.id)
            if batch.created_at < since - CLOCK_SKEW:
                break
        return None

    async def ending(self, batch: str) -> str | None:
        state = await self.provider.client.batches.retrieve(batch)
        if state.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        causes = [error.message for error in (state.errors and state.errors.data) or []]
        return ": ".join([state.status, *filter(None, causes[:1])])

    async def results(self, batch: str) -> AsyncIterator[tuple[str, Any]]:
        client = self.provider.client
        state = await client.batches.retrieve(batch)
        for file in filter(None, (state.output_file_id, state.error_file_id)):
            # Bytes, because text would also be split at the line separators that JSON allows inside strings.
            for line in filter(None, (await client.files.content(file)).content.splitlines()):
                item = json.loads(line)
                response = item.get("response") or {}
                ran = response.get("status_code") == 200
                failure = ItemError(item.get("error") or response.get("body"))
                yield item["custom_id"], response["body"] if ran else failure


class AnthropicBatches(BatchApi):
    max_requests, max_bytes = 100_000, 256_000_000

    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "params": self.provider.body(request)}

    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        return str((await self.provider.client.messages.batches.create(requests=list(map(json.loads, lines)))).id)

    async def find(self, token: str, since: float, count: int) -> str | None:
        """A batch here has no label, so it is known by its size and time. Its items are still matched by id."""
        distances = {}
        async for batch in self.provider.client.messages.batches.list(limit=100):  # Newest first.
            lateness = batch.created_at.timestamp() - since
            if lateness < -CLOCK_SKEW:
                break
            if sum(batch.request_counts.to_dict().values()) == count:
                distances[batch.id] = abs(lateness)
        return min(distances, key=distances.__getitem__, default=None)

    async def ending(self, batch: str) -> str | None:
        state = await self.provider.client.messages.batches.retrieve(batch)
        return "ended" if state.processing_status == "ended" else None

    async def results(self, batch: str) -> AsyncIterator[tuple[str, Any]]:
        async for item in await self.provider.client.messages.batches.results(batch):
            result = item.result.to_dict(warnings=False)
            ran = result["type"] == "succeeded"
            yield item.custom_id, result["message"] if ran else ItemError(result.get("error") or result["type"])


class GeminiBatches(BatchApi):
    max_requests, max_bytes = 50_000, 20_000_000  # Requests go inline, where only the size is limited.

    def line(self, key: str, request: Request) -> dict[str, Any]:
        body = self.provider.body(request)
        return {"contents": body["contents"], "config": body["config"], "metadata": {"key": key}}

    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        job = await self.provider.client.aio.batches.create(
            model=self.provider.model, src=list(map(json.loads, lines)), config={"display_name": token}
        )
        return str(job.name)

    async def find(self, token: str, since: float, count: int) -> str | None:
        async for job in await self.provider.client.aio.batches.list():
            if job.display_name == token:
                return str(job.name)
        return None

    async def ending(self, batch: str) -> str | None:
        job = await self.provider.client.aio.batches.get(name=batch)
        return str(job.state.name.removeprefix("JOB_STATE_").lower()) if job.done else None

    async def results(self, batch: str) -> AsyncIterator[tuple[str, Any]]:
        job = await self.provider.client.aio.batches.get(name=batch)
        for item in (job.dest and job.dest.inlined_responses) or []:
            yield (item.metadata or {}).get("key", ""), item.response or ItemError(item.error and item.error.message)


def batch_api(provider: HostedProvider) -> BatchApi:
    kinds = {"anthropic": AnthropicBatches, "gemini": GeminiBatches}
    return kinds.get(provider.vendor, OpenAIBatches)(provider)
