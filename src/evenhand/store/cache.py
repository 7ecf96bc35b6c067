"""Replies that were paid for. The cache is disposable: damage is a miss, and never an error."""

import json
import math
import threading
import time
from collections.abc import Awaitable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.calls import Reply
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Answered
from evenhand.store.connections import run_script
from evenhand.store.database import Damaged, Database, await_write
from evenhand.store.grouping import GroupCommit

FILE_NAME = "evenhand-replies.sqlite3"
_SCHEMA = """
    CREATE TABLE replies (
        key TEXT PRIMARY KEY, reply TEXT NOT NULL, model TEXT NOT NULL, cost REAL, stored REAL NOT NULL, owner TEXT
    );
    CREATE INDEX replies_by_owner ON replies (owner) WHERE owner IS NOT NULL;
"""
MIGRATIONS = [partial(run_script, _SCHEMA)]


class Cache:
    """The stored replies in a folder.

    Args:
        folder: Where the cache's file is.
        ttl: The seconds after which a reply is no longer used. By default there is no limit.
        read_only: Change nothing on disk. A cache that is absent or damaged is then simply empty.
    """

    def __init__(self, folder: Path, ttl: float | None = None, *, read_only: bool = False) -> None:
        self.path = folder / FILE_NAME
        self._ttl = ttl
        self._read_only = read_only
        self._put = GroupCommit(self._put_all)
        self._replacing = threading.RLock()  # One thread may find damage while another reads.
        self._database: Database | None = None
        try:
            self._database = Database(self.path, MIGRATIONS, read_only=read_only)
        except Damaged:
            self._replace(None)

    def get(self, key: str, within: float = math.inf) -> Answered[Reply] | None:
        """Return the stored reply, with what it cost when it was new, unless it needed an output cap above `within`."""
        oldest = 0 if self._ttl is None else time.time() - self._ttl
        for row in self._read("SELECT reply, cost FROM replies WHERE key = ? AND stored > ?", key, oldest):
            try:
                text, model, finish, probabilities, needed, seconds = json.loads(row["reply"])
                if needed <= within:
                    reply = Reply(
                        text=text,
                        model=model,
                        finish=finish,
                        probabilities=tuple(probabilities),
                        seconds=seconds,
                        cost=row["cost"],
                    )
                    return Answered(reply, row["cost"])
            except (ValueError, TypeError):
                warn_all([f"A reply in {self.path} is damaged, and was not used."])
        return None

    async def put(self, key: str, reply: Reply, *, cap: int, model: str, cost: float | None, owner: str | None) -> None:
        """Store a reply, and return once it is on disk.

        Args:
            key: The request's key.
            reply: The reply.
            cap: The output cap that it was sent with.
            model: The provider's name, by which `by_model` counts it.
            cost: What it cost, in dollars.
            owner: The record whose deletion also deletes it.
        """
        needed = min(cap, reply.tokens.output) if reply.tokens else cap
        stored = json.dumps([reply.text, reply.model, reply.finish, reply.probabilities, needed, reply.seconds])
        await self._put((key, stored, model, cost, time.time(), owner))

    def clear(self, older_than: float = 0) -> int:
        """Delete the replies that were stored at least this many seconds ago, and return their number."""
        return self._delete("stored <= ?", time.time() - older_than)

    def forget(self, owners: Iterable[str]) -> int:
        """Delete the replies that belong to these records, and return their number."""
        return self._delete("owner IN (SELECT value FROM json_each(?))", json.dumps(list(owners)))

    def by_model(self) -> list[dict[str, Any]]:
        """Return each model's number of replies, their cost, and the time of the oldest."""
        rows = self._read(
            "SELECT model, count(*) AS replies, sum(cost) AS cost, min(stored) AS oldest FROM replies GROUP BY model"
        )
        return [dict(row) for row in rows]

    def close(self) -> None:
        if self._database:
            self._database.close()

    @property
    def _writable(self) -> Database:
        with self._replacing:
            assert self._database is not None and not self._read_only
            return self._database

    async def _put_all(self, rows: list[tuple[object, ...]]) -> list[None]:
        def write() -> Awaitable[object]:
            sql = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?)"
            with self._replacing:
                return await_write(self._writable.write(lambda connection: connection.executemany(sql, rows).close()))

        database = self._writable
        try:
            await write()
        except Damaged:
            self._replace(database)
            await write()
        return [None] * len(rows)

    def _read(self, sql: str, *parameters: object) -> list[Any]:
        with self._replacing:
            try:
                return self._database.read(sql, parameters) if self._database else []
            except Damaged:
                self._replace(self._database)
                return []

    def _delete(self, condition: str, value: object) -> int:
        sql, database = f"DELETE FROM replies WHERE {condition}", self._writable
        try:
            count = database.write(lambda connection: connection.execute(sql, [value]).rowcount).result()
            database.shrink()
            return count
        except Damaged:
            self._replace(database)
            return 0

    def _replace(self, damaged: Database | None) -> None:
        """Put an empty cache in the place of a damaged one."""
        with self._replacing:
            if damaged is not self._database:  # Several writes can meet the same damage.
                return
            self.close()
            if self._read_only:
                warn_all([f"The cache {self.path} is damaged, and was not used."])
                self._database = None
                return
            warn_all([f"The cache {self.path} was damaged, and starts afresh."])
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            self._database = Database(self.path, MIGRATIONS)
