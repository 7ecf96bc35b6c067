"""Reading evaluations back, as the types that were stored."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from evenhand.core.errors import StoreError
from evenhand.store.database import Database
from evenhand.store.records import RunInfo, read_records
from evenhand.store.texts import unpack

T = TypeVar("T")
PAGE = 200
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True, slots=True)
class Items(Generic[T]):
    """An evaluation's items. Each iteration reads them from the records, so they need not fit in memory."""

    folder: Path
    run: str
    key: str
    type: type[T]

    def __iter__(self) -> Iterator[T]:
        with closing(read_records(self.folder)) as database:
            found = database.read("SELECT id FROM evaluations WHERE run = ? AND key = ?", (self.run, self.key))
            if not found:
                raise StoreError(f"The run {self.run} has been deleted, and its cases with it.")
            sql = f"SELECT id, data FROM items WHERE evaluation = {found[0][0]} AND id > ? ORDER BY id LIMIT {PAGE}"
            last = 0
            while page := database.read(sql, [last]):
                last = page[-1]["id"]
                yield from map(_adapter(self.type).validate_python, unpack([row[1] for row in page], database.read))


@dataclass(frozen=True, slots=True)
class StoredEvaluation:
    database: Database
    run: RunInfo
    key: str
    kind: str
    _summary: Any

    def summary(self, type: type[T]) -> T | None:
        """None if the job did not end."""
        return None if self._summary is None else _adapter(type).validate_python(self._summary)

    def items(self, type: type[T]) -> Items[T]:
        return Items(self.database.path.parent, self.run.id, self.key, type)


def stored_evaluations(database: Database, run: RunInfo) -> list[StoredEvaluation]:
    rows = database.read("SELECT key, kind, summary FROM evaluations WHERE run = ? ORDER BY id", [run.id])
    summaries = unpack([row["summary"] or "null" for row in rows], database.read)
    return [
        StoredEvaluation(database, run, row["key"], row["kind"], summary)
        for row, summary in zip(rows, summaries, strict=True)
    ]
