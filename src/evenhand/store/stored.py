"""Reading evaluations back, as the types that were stored."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from evenhand.core.errors import StoreError
from evenhand.store.database import Damaged, Database
from evenhand.store.records import RunInfo, read_records
from evenhand.store.texts import unpack

T = TypeVar("T")
PAGE = 200
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@contextmanager
def _checking(database: Database) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise Damaged(f"{database.path} is damaged: a result in it cannot be read.") from error


@dataclass(frozen=True, slots=True)
class StoredItems(Generic[T]):
    """An evaluation's items. Each iteration reads them from the records, so they need not fit in memory."""

    records: Path | Database
    """The records' folder, or records that have none and stay open."""
    run: str
    key: str
    type: type[T]
    ids: Sequence[int] | None = None
    """Only these, in this order."""

    def __iter__(self) -> Iterator[T]:
        return (item for _, item in self._read("data", self.type))

    def with_ids(self) -> Iterator[tuple[int, T]]:
        """Yield each item after its id in the records."""
        return self._read("data", self.type)

    def without(self, *paths: str) -> Iterator[T]:
        """With the fields at these paths left at their defaults, which spares reading their texts."""
        return (
            item
            for _, item in self._read(f"json_remove(data, {', '.join(repr(f'$.{at}') for at in paths)})", self.type)
        )

    def field(self, name: str, type: Any) -> Iterator[tuple[int, Any]]:
        """Each item's id, with one of its fields that is an object or None."""
        return self._read(f"coalesce(json_extract(data, '$.{name}'), 'null')", type)

    def packed_fields(self, paths: Sequence[str]) -> list[tuple[int, list[Any]]]:
        """Each item's id and its values at two or more paths, with a hash for each long text. No text is read."""
        records = self.records
        sql = (
            f"SELECT id, json_extract(data, {', '.join('?' * len(paths))}) FROM items"
            " WHERE evaluation = (SELECT id FROM evaluations WHERE run = ? AND key = ?) ORDER BY id"
        )
        with closing(read_records(records) if isinstance(records, Path) else records) as database, _checking(database):
            rows = database.read(sql, [*(f"$.{at}" for at in paths), self.run, self.key])
            values: list[list[Any]] = json.loads(f"[{','.join(row[1] for row in rows)}]")
            return list(zip((row[0] for row in rows), values, strict=True))

    def _read(self, column: str, type: Any) -> Iterator[tuple[int, Any]]:
        records = self.records
        with closing(read_records(records) if isinstance(records, Path) else records) as database, _checking(database):
            found = database.read("SELECT id FROM evaluations WHERE run = ? AND key = ?", (self.run, self.key))
            if not found:
                raise StoreError(f"The run {self.run} has been deleted, and its cases with it.")
            for page in self._pages(database, found[0][0], f"SELECT items.id, {column} FROM"):
                values = map(_adapter(type).validate_python, unpack([row[1] for row in page], database))
                yield from zip((row[0] for row in page), values, strict=True)

    def _pages(self, database: Database, evaluation: int, select: str) -> Iterator[list[Any]]:
        if self.ids is None:
            sql, last = f"{select} items WHERE evaluation = {evaluation} AND id > ? ORDER BY id LIMIT {PAGE}", 0
            while page := database.read(sql, [last]):
                last = page[-1][0]
                yield page
        else:
            sql = f"{select} json_each(?) AS wanted JOIN items ON items.id = wanted.value ORDER BY wanted.key"
            for start in range(0, len(self.ids), PAGE):
                yield database.read(sql, [json.dumps(list(self.ids[start : start + PAGE]))])


@dataclass(frozen=True, slots=True)
class StoredEvaluation:
    database: Database
    run: RunInfo
    key: str
    kind: str
    _summary: Any

    def summary(self, type: type[T]) -> T | None:
        """None if the job did not end."""
        with _checking(self.database):
            return None if self._summary is None else _adapter(type).validate_python(self._summary)

    @property
    def finished(self) -> bool:
        return self._summary is not None

    @property
    def broke_off(self) -> bool:
        """Whether its job did not end. Schema 3 kept no summary of scores, so there only the run's status tells."""
        is_from_entries = re.fullmatch(r"scores \d+", self.key) is not None
        return not self.finished and (self.run.status != "done" or not is_from_entries)

    def items(self, type: type[T]) -> StoredItems[T]:
        return StoredItems(self.database.folder or self.database, self.run.id, self.key, type)


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedEvaluation:
    """What is known of an evaluation without reading its summary or its items."""

    key: str
    kind: str
    finished: bool
    conclusion: str | None
    items: int
    """How many it has. They are counted only if it has no conclusion."""


def listed_evaluations(database: Database, run: str) -> list[ListedEvaluation]:
    """Return a run's evaluations in brief, in the order that they began."""
    rows = database.read(
        "SELECT key, kind, summary IS NOT NULL AS finished, conclusion,"
        " iif(conclusion IS NULL, (SELECT count(*) FROM items WHERE evaluation = evaluations.id), 0) AS items"
        " FROM evaluations WHERE run = ? ORDER BY id",
        [run],
    )
    return [ListedEvaluation(**row) for row in rows]


def stored_evaluations(
    database: Database, run: RunInfo, kind: str | None = None, *, key: str | None = None
) -> list[StoredEvaluation]:
    """Return a run's evaluations in the order that they began: all of them, those of one kind, or the one of a key."""
    chosen = {"run": run.id, "kind": kind, "key": key}
    conditions = {column: value for column, value in chosen.items() if value is not None}
    where = " AND ".join(f"{column} = ?" for column in conditions)
    rows = database.read(
        f"SELECT key, kind, summary FROM evaluations WHERE {where} ORDER BY id", [*conditions.values()]
    )
    summaries = unpack([row["summary"] or "null" for row in rows], database)
    return [
        StoredEvaluation(database, run, row["key"], row["kind"], summary)
        for row, summary in zip(rows, summaries, strict=True)
    ]
