"""One run's rows, as they go from one database to another. A row is copied whole, whatever kind of job wrote it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.core.images import digests_in
from evenhand.core.secrets import hide
from evenhand.data.files.source import MAX_LOADED_BYTES, MB
from evenhand.store.database import Database
from evenhand.store.stored import PAGE
from evenhand.store.texts import Referenced, image_references, pack, text_key, text_references, with_reference

SHARED_TABLES = ("texts", "images", "checklists")
"""Their rows are named by their content, and any run may use them."""
OWN_TABLES = ("runs", "spending", "names", "evaluations", "items")
_OWNER_OF = {"spending": "run", "names": "run", "evaluations": "run", "items": "evaluation"}
"""The column that ties a row to its run or its evaluation. A name's `evaluation` is a key, which goes with the row."""


@dataclass(frozen=True, slots=True)
class RunRow:
    """A row of the records, without the columns that tie it to its run or its evaluation."""

    table: str
    values: dict[str, Any]


class RunRows:
    """The rows of one run. The run's own comes first, and an evaluation's items come after it.

    Args:
        database: The records.
        run: The run's id.
        replaced: Items to give in place of those that have these ids. They may hold no text that is new.
    """

    def __init__(self, database: Database, run: str, replaced: Mapping[int, object] = {}) -> None:
        self._database = database
        self._run = run
        self._replaced = replaced
        self._given: set[str] = set()

    def __iter__(self) -> Iterator[RunRow]:
        """Yield the rows, or raise `ValueError` if they refer to a text that is absent, or to too much text."""
        self._given = set()
        yield from (RunRow("runs", hide(row)) for row in self._read("runs", "id = ?", self._run))
        for table in ("spending", "names"):
            for row in self._read(table, "run = ? ORDER BY rowid", self._run):
                del row["run"]
                row.pop("accepted", None)  # That is about one history, and would end the alarms of another.
                yield RunRow(table, row)
        for row in self._read("evaluations", "run = ? ORDER BY id", self._run):
            evaluation = row.pop("id")
            del row["run"]
            yield from self._with_referenced("evaluations", [row], "summary")
            for page in self._pages(evaluation):
                yield from self._with_referenced("items", page, "data")

    def images(self, digests: Iterable[str]) -> Iterator[RunRow]:
        """Yield those of some images that are stored, and have not been given yet."""
        for digest in digests:
            if digest not in self._given:
                self._given.add(digest)
                yield from (RunRow("images", row) for row in self._read("images", "digest = ?", digest))

    def _read(self, table: str, condition: str, *parameters: object) -> list[dict[str, Any]]:
        return list(map(dict, self._database.read(f"SELECT * FROM {table} WHERE {condition}", parameters)))

    def _pages(self, evaluation: int) -> Iterator[list[dict[str, Any]]]:
        last = 0
        while page := self._read("items", f"evaluation = ? AND id > ? ORDER BY id LIMIT {PAGE}", evaluation, last):
            for row in page:
                last = row.pop("id")
                del row["evaluation"]
                if last in self._replaced:
                    row["data"] = pack(self._replaced[last], Referenced())
            yield page

    def _with_referenced(self, table: str, rows: list[dict[str, Any]], column: str) -> Iterator[RunRow]:
        """Yield the texts and images that a column of packed JSON refers to, and then the rows themselves."""
        packed = "\n".join(row[column] or "" for row in rows)
        yield from self.images([*image_references(packed), *digests_in(packed)])
        for key, stored in self._texts(text_references(packed)).items():
            text = hide(stored)  # Earlier releases stored secrets as they came.
            if text != stored:
                new_key = text_key(text)
                rows = [row | {column: with_reference(row[column], key, new_key)} for row in rows]
                key = new_key
            if key not in self._given:
                self._given.add(key)
                yield RunRow("texts", {"hash": key, "text": text})
                yield from self.images(digests_in(text))
        yield from (RunRow(table, hide(row)) for row in rows)

    def _texts(self, keys: list[str]) -> dict[str, str]:
        sql = "SELECT hash, text FROM texts WHERE hash IN (SELECT value FROM json_each(?)) ORDER BY hash"
        texts: dict[str, str] = dict(self._database.read(sql, [json.dumps(keys)]))
        if texts.keys() != set(keys):
            raise ValueError("a text that it refers to is absent")
        if sum(len(texts[key]) for key in keys) > MAX_LOADED_BYTES:
            raise ValueError(f"{PAGE} of its cases hold over the limit of {MAX_LOADED_BYTES // MB:,} MB of text")
        return texts


class RunWriter:
    """Adds one run's rows to a database, inside a transaction. Only the schema's own names go into its SQL."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._owners: dict[str, object] = {"run": None, "evaluation": None}
        self._types = {
            table: {column["name"]: column["type"] for column in connection.execute(f"PRAGMA table_info({table})")}
            for table in (*OWN_TABLES, *SHARED_TABLES)
        }

    def add(self, row: RunRow) -> None:
        """Store a row, or raise `ValueError` or `sqlite3.IntegrityError` if it does not fit the schema."""
        types = self._types.get(row.table)
        if types is None:
            raise ValueError("it has a line of an unknown kind")
        for name, value in row.values.items():
            if name not in types or not isinstance(value, _PYTHON_TYPES[types[name]]):
                raise ValueError(f"one of its {row.table} has a value that is unknown, or of the wrong type")
        values = dict(row.values)
        if owner := _OWNER_OF.get(row.table):
            values[owner] = self._owners[owner]
        verb = "INSERT OR IGNORE" if row.table in SHARED_TABLES else "INSERT"
        sql = f"{verb} INTO {row.table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        id = self._connection.execute(sql, list(values.values())).lastrowid
        if row.table == "runs":
            self._owners["run"] = values["id"]
        elif row.table == "evaluations":
            self._owners["evaluation"] = id


_PYTHON_TYPES: dict[str, Any] = {
    "TEXT": str | None,
    "INTEGER": int | None,
    "REAL": float | int | None,
    "BLOB": bytes | None,
}


@dataclass(frozen=True, slots=True, order=True)
class RunProgress:
    """How far a run had got when a copy of it was made. A later copy is the greater."""

    items: int
    has_ended: bool


def progress_of(database: Database, run: str) -> RunProgress:
    """Return how far a run that is in the records has got."""
    [(items, status)] = database.read(
        "SELECT (SELECT count(*) FROM items WHERE evaluation IN (SELECT id FROM evaluations WHERE run = ?1)), status"
        " FROM runs WHERE id = ?1",
        [run],
    )
    return RunProgress(items=items, has_ended=status != "unfinished")


def hold_still(database: Database) -> None:
    """Make all further reads of these records see them as they are now, whatever other processes write."""
    database.read("BEGIN")
    database.read("SELECT 1 FROM runs LIMIT 1")
