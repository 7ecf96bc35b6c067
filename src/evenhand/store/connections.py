"""Connecting to a SQLite file, and bringing its schema up to date."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from evenhand.core.errors import StoreError

Migration = Callable[[sqlite3.Connection], None]

LOCK_WAIT = 60.0  # Seconds.


def connect(path: Path, *, waits_for_locks: bool = True) -> sqlite3.Connection:
    """Connect to a file for reading and writing, and create it if it is absent."""
    return _connect(str(path), timeout=LOCK_WAIT if waits_for_locks else 0, uri=False)


def connect_temporary() -> sqlite3.Connection:
    """Connect to a new, empty database that is deleted when the connection closes."""
    return _connect("", timeout=0, uri=False)


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Connect to a file without changing it, or leaving anything beside it.

    Even a reader needs the log and its index beside the file. If they are absent, nobody is writing.
    """
    if Path(f"{path}-wal").exists() or Path(f"{path}-journal").exists():
        mode = "mode=ro"
    elif not os.access(path.parent, os.W_OK):
        mode = "mode=ro&immutable=1"
    else:
        mode = "mode=rw"  # A connection in the mode "ro" would create both files, and could not remove them.
    connection = _connect(f"{file_uri(path.absolute())}?{mode}", timeout=LOCK_WAIT, uri=True)
    connection.execute("PRAGMA query_only = ON")
    return connection


def file_uri(path: PurePath) -> str:
    """Return an absolute path as SQLite's URI. SQLite takes no host, so a Windows share's goes into the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else "file:////" + uri.removeprefix("file://")


def _connect(target: str, *, timeout: float, uri: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(target, timeout=timeout, isolation_level=None, check_same_thread=False, uri=uri)
    connection.row_factory = sqlite3.Row
    # In WAL mode, NORMAL loses nothing when a process is killed, and spares a disk flush for each commit.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def pending_migrations(connection: sqlite3.Connection, migrations: Sequence[Migration], path: Path) -> int:
    """Return how many migrations the database has not had. One from a newer release is refused, naming `path`."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise StoreError(f"{path} was written by a newer evenhand. Upgrade to open it.")
    return len(migrations) - version


def migrate(connection: sqlite3.Connection, migrations: Sequence[Migration], path: Path) -> None:
    """Run the pending migrations, all or none."""
    # Taking the write lock also proves, before any money is spent, that the file can be written.
    connection.execute("BEGIN IMMEDIATE")
    done = len(migrations) - pending_migrations(connection, migrations, path)
    for version, migration in enumerate(migrations[done:], start=done + 1):
        migration(connection)
        connection.execute(f"PRAGMA user_version = {version}")
    connection.execute("COMMIT")


def run_script(script: str, connection: sqlite3.Connection) -> None:
    """Run a script inside the open transaction. `executescript` would commit it first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""


def set_journal_mode(connection: sqlite3.Connection, mode: str) -> None:
    """Set the journal mode, waiting for the lock. SQLite does not wait here, and workers may create a file at once."""
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def is_busy(error: BaseException | None) -> bool:
    """Return whether an error says that another connection holds the lock."""
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def is_damage(error: BaseException) -> bool:
    """Return whether an error says that the file is corrupt, or no database at all."""
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
