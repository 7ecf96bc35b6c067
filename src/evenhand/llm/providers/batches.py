"""The three vendors' batch APIs behind one interface."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from evenhand.core.calls import Request
from evenhand.core.errors import InputError
from evenhand.llm.providers.hosted import HostedProvider

CLOCK_SKEW = 600  # Seconds by which a vendor's clock may differ from ours.
DAY = 86400
QUEUE_FULL = "token_limit_exceeded"  # More tokens are enqueued than the account's tier allows.


@dataclass(frozen=True, slots=True)
class ItemError:
    """An item that was not run, and so not billed."""

    details: object


class BatchApi(ABC):
    """One vendor's batch API, with its limits on the size of a batch."""

    max_requests: int
    max_bytes: int
    has_labels = True
    """Whether a batch carries our token, so that one which `find` returns is surely ours."""

    def __init__(self, provider: HostedProvider) -> None:
        self.provider = provider

    @abstractmethod
    def line(self, key: str, request: Request) -> dict[str, Any]:
        """Return a request as an item of a batch, labelled with `key`."""

    @abstractmethod
    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        """Send a batch of encoded lines, labelled with our `token`, and return the vendor's id for it."""

    @abstractmethod
    async def find(self, token: str, since: float, count: int) -> str | None:
        """Return the id of a batch whose sender died before it heard the answer, or None if it never arrived."""

    @abstractmethod
    async def ending(self, batch: str) -> str | None:
        """Return how the batch ended, or None while it runs."""

    @abstractmethod
    def results(self, batch: str) -> AsyncIterator[tuple[str, Any]]:
        """Yield each item's key with its `ItemError`, or with what `provider.read` takes, in any order."""

    @abstractmethod
    async def discard(self, batch: str) -> None:
        """Delete what the server keeps of a batch that has been collected. It holds users' text."""


class OpenAIBatches(BatchApi):
    max_requests, max_bytes = 50_000, 200_000_000

    @property
    def _path(self) -> str:
        return "/chat/completions" if self.provider.vendor == "azure" else "/v1/chat/completions"

    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "method": "POST", "url": self._path, "body": self.provider.body(request)}

    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        import openai

        client, azure = self.provider.client, self.provider.vendor == "azure"

        def expiry(name: str, days: int) -> dict[str, Any]:
            """Return the argument that makes a file expire, in case it is never collected."""
            if self.provider.foreign and not azure:  # Another server may not know the parameter.
                return {}
            return {name: {"anchor": "created_at", "seconds": days * DAY}}

        upload = ("requests.jsonl", b"\n".join(lines))
        file = await client.files.create(file=upload, purpose="batch", **expiry("expires_after", 14 if azure else 3))
        try:
            if file.status in ("pending", "running"):  # Azure refuses it until it has been checked.
                await client.files.wait_for_processing(file.id, poll_interval=1)
            batch = await client.batches.create(
                input_file_id=file.id,
                endpoint=self._path,
                completion_window="24h",
                metadata={"evenhand": token},
                **expiry("output_expires_after", 30),
            )
        except openai.APIStatusError as error:
            if error.status_code < 500:  # So no batch reads it.
                with suppress(openai.APIError):
                    await client.files.delete(file.id)
            raise
        return str(batch.id)

    async def discard(self, batch: str) -> None:
        import openai

        state = await self.provider.client.batches.retrieve(batch)
        for file in filter(None, (state.input_file_id, state.output_file_id, state.error_file_id)):
            with suppress(openai.NotFoundError):
                await self.provider.client.files.delete(file)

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
        causes = [f"{error.message} ({error.code})" for error in (state.errors and state.errors.data) or []]
        return ": ".join([state.status, *causes[:1]])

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
    has_labels = False

    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "params": self.provider.body(request)}

    async def submit(self, lines: Sequence[bytes], token: str) -> str:
        return str((await self.provider.client.messages.batches.create(requests=list(map(json.loads, lines)))).id)

    async def find(self, token: str, since: float, count: int) -> str | None:
        """Find the batch by its size and time, because it has no label here. Its items are still matched by id."""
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
        # The SDK's own method would send the key to whatever address the batch names.
        lines = await self.provider.client.get(f"/v1/messages/batches/{quote(batch, safe='')}/results", cast_to=bytes)
        for item in map(json.loads, filter(None, lines.splitlines())):
            result = item["result"]
            ran = result["type"] == "succeeded"
            yield item["custom_id"], result["message"] if ran else ItemError(result.get("error") or result["type"])

    async def discard(self, batch: str) -> None:
        await self.provider.client.messages.batches.delete(batch)


class GeminiBatches(BatchApi):
    max_requests, max_bytes = 50_000, 20_000_000  # Requests go inline, where only the size is limited.

    def line(self, key: str, request: Request) -> dict[str, Any]:
        body = self.provider.body(request)
        # A batch has been reported to garble every reply to a JSON schema. The prompt gives the format in words.
        body["config"].pop("response_json_schema", None)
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

    async def discard(self, batch: str) -> None:
        await self.provider.client.aio.batches.delete(name=batch)


def batch_api(provider: HostedProvider) -> BatchApi:
    """Return a provider's batch API, or raise if it has none that can carry its options."""
    if provider.decision_limits:
        raise InputError(f"--batch does not work with {provider.name}, because decision models have no batch API.")
    if not provider.has_batches:
        raise InputError(f"--batch does not work with {provider.vendor} models.")
    if provider.options.service_tier:
        raise InputError(f"--batch has its own price and pace, so {provider.name} cannot have a service_tier.")
    if provider.vendor == "gemini" and provider.options.extra_body:
        raise InputError(f"Gemini's SDK cannot send extra_body in a batch, and {provider.name} has one.")
    kinds = {"anthropic": AnthropicBatches, "gemini": GeminiBatches}
    return kinds.get(provider.vendor, OpenAIBatches)(provider)
