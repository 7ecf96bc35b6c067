"""The records file, and the runs in it."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, fields
from importlib.resources import files
from operator import attrgetter
from pathlib import Path

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import well_formed
from evenhand.core.usage import Account, Usage
from evenhand.store import from_entries
from evenhand.store.connections import Migration, run_script
from evenhand.store.database import Database
from evenhand.store.evaluations import PendingRecords, save_conclusion
from evenhand.store.texts import sweep_texts

FILE_NAME = "evenhand-records.sqlite3"
_USAGE_COLUMNS = [field.name for field in fields(Usage)]
_ADD_SPENDING = f"""
    INSERT INTO spending (run, model, purpose, {", ".join(_USAGE_COLUMNS)})
    VALUES (?, ?, ?{", ?" * len(_USAGE_COLUMNS)})
    ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in _USAGE_COLUMNS)}
"""


def open_records(folder: Path) -> Database:
    """Open the records for writing, which creates or migrates them if need be."""
    return Database(folder / FILE_NAME, MIGRATIONS)


def read_records(folder: Path) -> Database:
    """Open the records for reading, which changes nothing on disk."""
    return Database(folder / FILE_NAME, MIGRATIONS, read_only=True)


def _migration(script: str, *steps: Migration) -> Migration:
    def migrate(connection: sqlite3.Connection) -> None:
        run_script((files(__package__) / "migrations" / script).read_text(encoding="utf-8"), connection)
        for step in steps:
            step(connection)

    return migrate


# The schema's version is their number. A released migration is never edited.
MIGRATIONS = [
    _migration("001_runs.sql"),
    _migration("002_conversations.sql"),
    _migration("003_batches.sql"),
    _migration("004_evaluations.sql", from_entries.migrate),
    _migration("005_images.sql"),
]


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What the records say of a run itself, apart from its evaluations and spending."""

    id: str
    kind: str
    title: str
    started: float
    budget: float | None
    min_coverage: float
    status: str = "unfinished"


# `astuple` copies every value deeply, and there is a row of each in every transaction.
_row_of_run, _row_of_usage = attrgetter(*(field.name for field in fields(RunInfo))), attrgetter(*_USAGE_COLUMNS)


@dataclass(frozen=True, slots=True)
class RunStore:
    """The runs in a records file."""

    database: Database

    def append(self, run: RunInfo, additions: PendingRecords, spending: Mapping[Account, Usage]) -> Future[None]:
        """Add evaluations and spending to a run. Whichever of its processes writes first creates it."""
        now = time.time()

        def change(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET updated = excluded.updated",
                (*_row_of_run(run), now),
            )
            additions.save(connection, run.id)
            connection.executemany(
                _ADD_SPENDING, [(run.id, *account, *_row_of_usage(usage)) for account, usage in spending.items()]
            )

        return self.database.write(change)

    def finish(self, run: str, status: str) -> None:
        """Record how a run ended."""
        self.database.write(lambda db: db.execute("UPDATE runs SET status = ? WHERE id = ?", (status, run))).result()

    def conclude(self, run: str, key: str, conclusion: str) -> None:
        """Record the conclusion of an evaluation that is summed up only after it is stored, as a test suite's is."""
        self.database.write(lambda connection: save_conclusion(connection, run, key, conclusion)).result()

    def delete(self, runs: Sequence[str]) -> None:
        """Delete runs for good. The file is rewritten, so that no copy of their texts stays in it."""
        self.database.write(lambda connection: delete_runs(connection, runs)).result()
        self.database.shrink()

    def older_than(self, seconds: float) -> list[str]:
        """Return the ids of the runs that were last written to at least this long ago."""
        return [row[0] for row in self.database.read("SELECT id FROM runs WHERE updated <= ?", [time.time() - seconds])]

    def has(self, run: str) -> bool:
        return bool(self.database.read("SELECT 1 FROM runs WHERE id = ?", [run]))

    def newest(self, limit: int = -1) -> list[RunInfo]:
        """Return the runs, the one last written to first. A negative limit is none."""
        rows = self.database.read("SELECT * FROM runs ORDER BY updated DESC LIMIT ?", [limit])
        return list(map(_run_info, rows))

    def find(self, run: str | None) -> RunInfo:
        """Return the run with this id or, given None, the last one."""
        if rows := self.database.read("SELECT * FROM runs WHERE id = ?", [run and well_formed(run)]):
            return _run_info(rows[0])
        runs = self.newest(5)
        if not runs:
            raise InputError(f"No run is recorded in {self.database.path.parent} yet.")
        if run is None:
            return runs[0]
        raise InputError(unknown_name("run", run, [info.id for info in runs]) + " `evenhand runs` lists them all.")

    def spending(self, run: str) -> dict[Account, Usage]:
        """Return a run's usage for each model and purpose."""
        rows = self.database.read("SELECT * FROM spending WHERE run = ? ORDER BY model, purpose", [run])
        return {Account(row["model"], row["purpose"]): _usage(row) for row in rows}

    def history(self, account: Account) -> Usage:
        """Return the total usage of the last five runs that had replies from this model for this purpose."""
        rows = self.database.read(
            "SELECT spending.* FROM spending JOIN runs ON runs.id = run"
            " WHERE model = ? AND purpose = ? AND replies > 0 ORDER BY started DESC LIMIT 5",
            account,
        )
        return sum(map(_usage, rows), Usage())


def delete_runs(connection: sqlite3.Connection, runs: Sequence[str]) -> None:
    """Delete runs inside a transaction, with the texts and images that only they hold."""
    for condition in (
        "items WHERE evaluation IN (SELECT id FROM evaluations WHERE run = ?)",
        *(f"{table} WHERE run = ?" for table in ("evaluations", "spending", "ledger", "names")),
        "runs WHERE id = ?",
    ):
        connection.executemany(f"DELETE FROM {condition}", [[run] for run in runs])
    sweep_texts(connection)


def _run_info(row: sqlite3.Row) -> RunInfo:
    return RunInfo(**{field.name: row[field.name] for field in fields(RunInfo)})


def _usage(row: sqlite3.Row) -> Usage:
    return Usage(**{name: row[name] for name in _USAGE_COLUMNS})
