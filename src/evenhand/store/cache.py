"""Replies that were paid for. The cache is disposable: damage is a miss, never an error."""

import json
import math
import time
from collections.abc import Awaitable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.calls import Reply
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Answered
from evenhand.store.database import Damaged, Database, await_write, run_script
from evenhand.store.grouping import Grouped

FILE_NAME = "evenhand-replies.sqlite3"
_SCHEMA = """
    CREATE TABLE replies (
        key TEXT PRIMARY KEY, reply TEXT NOT NULL, model TEXT NOT NULL, cost REAL, stored REAL NOT NULL, owner TEXT
    );
    CREATE INDEX replies_by_owner ON replies (owner) WHERE owner IS NOT NULL;
"""
MIGRATIONS = [partial(run_script, _SCHEMA)]


class Cache:
    def __init__(self, folder: Path, ttl: float | None = None) -> None:
        self.path = folder / FILE_NAME
        self._ttl = ttl
        self._put = Grouped(self._put_all)
        try:
            self._database = Database(self.path, MIGRATIONS)
        except Damaged:
            self._start_afresh()

    def get(self, key: str, within: float = math.inf) -> Answered[Reply] | None:
        """The stored reply, with what it cost when it was new, unless it needed an output cap above `within`."""
        oldest = 0 if self._ttl is None else time.time() - self._ttl
        for row in self._read("SELECT reply, cost FROM replies WHERE key = ? AND stored > ?", key, oldest):
            try:
                text, model, finish, probabilities, needed, seconds = json.loads(row["reply"])
                if needed <= within:
                    reply = Reply(text, model, None, finish, tuple(probabilities), seconds=seconds, cost=row["cost"])
                    return Answered(reply, row["cost"])
            except (ValueError, TypeError):
                warn_all([f"A reply in {self.path} is damaged, and was not used."])
        return None

    async def put(self, key: str, reply: Reply, cap: int, model: str, cost: float | None, owner: str | None) -> None:
        needed = min(cap, reply.tokens.output) if reply.tokens else cap
        stored = json.dumps([reply.text, reply.model, reply.finish, reply.probabilities, needed, reply.seconds])
        await self._put((key, stored, model, cost, time.time(), owner))

    async def _put_all(self, rows: list[tuple[object, ...]]) -> list[None]:
        def write() -> Awaitable[object]:
            sql = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?)"
            return await_write(self._database.write(lambda connection: connection.executemany(sql, rows).close()))

        database = self._database
        try:
            await write()
        except Damaged:
            self._replace(database)
            await write()
        return [None] * len(rows)

    def clear(self, older_than: float = 0) -> int:
        """Delete replies stored at least this many seconds ago, and count them."""
        return self._delete("stored <= ?", time.time() - older_than)

    def forget(self, owners: Iterable[str]) -> int:
        return self._delete("owner IN (SELECT value FROM json_each(?))", json.dumps(list(owners)))

    def by_model(self) -> list[dict[str, Any]]:
        rows = self._read(
            "SELECT model, count(*) AS replies, sum(cost) AS cost, min(stored) AS oldest FROM replies GROUP BY model"
        )
        return [dict(row) for row in rows]

    def close(self) -> None:
        self._database.close()

    def _read(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._database.read(sql, parameters)
        except Damaged:
            self._replace(self._database)
            return []

    def _delete(self, condition: str, value: object) -> int:
        sql = f"DELETE FROM replies WHERE {condition}"
        try:
            count = self._database.write(lambda connection: connection.execute(sql, [value]).rowcount).result()
            self._database.shrink()
            return count
        except Damaged:
            self._replace(self._database)
            return 0

    def _replace(self, damaged: Database) -> None:
        if damaged is self._database:  # Several writes can meet the same damage.
            damaged.close()
            self._start_afresh()

    def _start_afresh(self) -> None:
        warn_all([f"The cache {self.path} was damaged, and starts afresh."])
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        self._database = Database(self.path, MIGRATIONS)
