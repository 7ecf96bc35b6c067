"""Batches that a provider is still working on, or whose results are still to be fetched."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core.calls import Provider
from evenhand.store.database import Database, await_write
from evenhand.store.records import FILE_NAME, MIGRATIONS

FIRST_RELEASE_FOLDER = "batches-of-0.1.0"
FIRST_RELEASE_SCHEMA = 3


class BatchItem(NamedTuple):
    """One request in a batch. It is stored as a JSON list, so the order of its fields is a format."""

    purpose: str
    worst: float | None
    """The most that it can cost, in dollars."""
    cap: int | None = None
    """Its output cap. Only evenhand 0.1.0 stored none."""


@dataclass(slots=True, kw_only=True)
class Batch:
    """Requests that were sent, or are about to be sent, as one batch."""

    token: str
    """Our name for it, known before the provider gives its own."""
    created: float
    items: dict[str, BatchItem]
    """Its requests, by their keys in the cache."""
    remote: str | None = None
    """The provider's id for it."""


@dataclass(frozen=True, slots=True)
class BatchStore:
    """The open batches of one model, in the records."""

    database: Database
    provider: Provider

    def open(self) -> list[Batch]:
        """Return the batches that have not been collected."""
        rows = self.database.read(
            "SELECT * FROM batches WHERE model = ? AND endpoint = ?", (self.provider.name, self.provider.endpoint)
        )
        return [
            Batch(
                token=row["token"],
                created=row["created"],
                items={key: _stored_item(item) for key, item in json.loads(row["items"]).items()},
                remote=row["remote"],
            )
            for row in rows
        ]

    async def save(self, batch: Batch) -> None:
        """Store a batch, or its new state."""
        await self._insert("REPLACE", batch, json.dumps(batch.items))

    async def remove(self, batch: Batch) -> None:
        """Delete a batch that has been collected, or that the provider never took."""
        await self._write("DELETE FROM batches WHERE token = ?", batch.token)

    @property
    def first_release_folder(self) -> Path:
        """The folder of the records that `copy_for_first_release` writes."""
        return self.database.path.parent / FIRST_RELEASE_FOLDER

    async def copy_for_first_release(self, batch: Batch) -> bool:
        """Put a batch in records of its own that evenhand 0.1.0 can open, and return False if it was there already."""
        items = json.dumps({key: [item.purpose, item.worst] for key, item in batch.items.items()})
        with closing(Database(self.first_release_folder / FILE_NAME, MIGRATIONS[:FIRST_RELEASE_SCHEMA])) as database:
            return await BatchStore(database, self.provider)._insert("IGNORE", batch, items) > 0

    async def _insert(self, on_conflict: str, batch: Batch, items: str) -> int:
        sql = f"INSERT OR {on_conflict} INTO batches VALUES (?, ?, ?, ?, ?, ?)"
        name, endpoint = self.provider.name, self.provider.endpoint
        return await self._write(sql, batch.token, name, endpoint, batch.remote, batch.created, items)

    async def _write(self, sql: str, *parameters: object) -> int:
        return await await_write(self.database.write(lambda connection: connection.execute(sql, parameters).rowcount))


def _stored_item(fields: list[Any]) -> BatchItem:
    return BatchItem(**dict(zip(BatchItem._fields, fields, strict=False)))
