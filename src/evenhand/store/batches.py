"""Batches that a provider is still working on, or whose results are still to be fetched."""

import asyncio
import json
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.core.calls import Provider
from evenhand.store.database import Database


class BatchItem(NamedTuple):
    purpose: str
    worst: float | None
    cap: int | None = None


@dataclass(slots=True)
class Batch:
    token: str
    """Our name for it, known before the provider gives its own."""
    created: float
    items: dict[str, BatchItem]
    remote: str | None = None


@dataclass(frozen=True, slots=True)
class BatchStore:
    database: Database
    provider: Provider

    def open(self) -> list[Batch]:
        rows = self.database.read(
            "SELECT * FROM batches WHERE model = ? AND endpoint = ?", (self.provider.name, self.provider.endpoint)
        )
        return [
            Batch(
                row["token"],
                row["created"],
                {key: BatchItem(*item) for key, item in json.loads(row["items"]).items()},
                row["remote"],
            )
            for row in rows
        ]

    async def save(self, batch: Batch) -> None:
        row = (
            batch.token,
            self.provider.name,
            self.provider.endpoint,
            batch.remote,
            batch.created,
            json.dumps(batch.items),
        )
        await self._write("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?, ?, ?)", *row)

    async def remove(self, batch: Batch) -> None:
        await self._write("DELETE FROM batches WHERE token = ?", batch.token)

    async def _write(self, sql: str, *parameters: object) -> None:
        await asyncio.wrap_future(self.database.write(lambda connection: connection.execute(sql, parameters)))
