"""One SQLite file. A write that would have to wait for a lock does so on a thread of its own."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

from evenhand.core.errors import StoreError
from evenhand.store.disks import on_network_disk
from evenhand.store.forking import ForkGuard

T = TypeVar("T")
Change = Callable[[sqlite3.Connection], T]
Migration = Change[None]
_Job = tuple[Change[Any], Future[Any]]

LOCK_WAIT = 60.0
# Only our own files are listed, because a user may point the cache at a folder that holds other things.
GITIGNORE = "evenhand-*.sqlite3*\n/.gitignore\n"


_writable: WeakSet["Database"] = WeakSet()


def _disconnect_all() -> None:
    for database in _writable:
        database._disconnect()


_no_fork = ForkGuard(before_fork=_disconnect_all)


class Damaged(StoreError):
    pass


class Database:
    """Opens, and runs the migrations that the file has not had, when it is made."""

    def __init__(self, path: Path, migrations: Sequence[Migration]) -> None:
        self.path = path
        self._connections: dict[str, sqlite3.Connection] = {}
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), (path.parent / ".gitignore").open("x") as file:
                file.write(GITIGNORE)
            with closing(self._connect()) as connection:
                if on_network_disk(path.parent):  # WAL mode needs memory that all the file's users share.
                    _set_journal(connection, "DELETE")
                elif self._version(connection, migrations) < len(migrations):
                    _set_journal(connection, "WAL")
                self._migrate(connection, migrations)
                self._in_wal = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
                self._connection("reader")
            _writable.add(self)
        self._closed = False
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._last_queued: Future[Any] | None = None
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        self._writer: threading.Thread | None = threading.Thread(target=self._serve, name="evenhand-store", daemon=True)
        self._writer.start()

    @classmethod
    def for_reading(cls, path: Path, migrations: Sequence[Migration]) -> "Database":
        """It takes no write lock and changes nothing, so it works in a read-only folder and beside a busy writer.

        A file that is absent or from an earlier release is brought up to date in a temporary copy.
        """
        self = cls.__new__(cls)
        self.path, self._closed, self._writer = path, False, None
        self._reading, self._writing = threading.Lock(), threading.Lock()
        with self._explained():
            reader = self._connect_read_only() if path.exists() else self._connect("")
            if self._version(reader, migrations) < len(migrations):
                with closing(reader) as original:
                    reader = self._connect("")
                    original.backup(reader)
                self._migrate(reader, migrations)
        self._connections = {"reader": reader}
        return self

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._explained(), self._reading:
            if self._closed:
                raise StoreError(f"{self.path} was closed with its run.")
            return self._connection("reader").execute(sql, parameters).fetchall()

    def write(self, change: Change[T]) -> Future[T]:
        """Changes are made in order. Each is atomic, and on disk when the future is done, even if nobody waits."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._writing:
            if self._closed or self._writer is None:
                raise StoreError(f"{self.path} was closed with its run.")
            if not self._written_at_once(change, future):
                self._last_queued = future
                self._queue.put((change, future))
        return future

    def shrink(self) -> None:
        """Rewrite the file and empty its write-ahead log. Until then, both hold copies of deleted rows."""
        with self._explained(), closing(self._connect()) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]:
                raise StoreError(f"{self.path} is in use, so deleted text remains in its log. Try again.")

    def close(self) -> None:
        with self._writing:
            if self._closed:
                return
            self._closed = True
        if self._writer:
            self._queue.put(None)
            self._writer.join()
        with self._explained(), self._reading:
            self._disconnect()

    def _connection(self, role: str) -> sqlite3.Connection:
        if role not in self._connections:
            self._connections[role] = self._connect(patient=role != "caller")
        return self._connections[role]

    def _disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _connect_read_only(self) -> sqlite3.Connection:
        """A reader needs files beside the database. Where it cannot make them and none is there, nobody is writing."""
        idle = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        return self._connect(f"{self.path.absolute().as_uri()}?mode=ro{'&immutable=1' * idle}")

    def _connect(self, uri: str | None = None, patient: bool = True) -> sqlite3.Connection:
        """An empty `uri` is a temporary file."""
        target = self.path if uri is None else uri
        connection = sqlite3.connect(
            target, timeout=LOCK_WAIT * patient, isolation_level=None, check_same_thread=False, uri=bool(uri)
        )
        connection.row_factory = sqlite3.Row
        # In WAL mode, NORMAL loses nothing when a process is killed, and spares a disk flush for each commit.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def _version(self, connection: sqlite3.Connection, migrations: Sequence[Migration]) -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > len(migrations):
            raise StoreError(f"{self.path} was written by a newer evenhand. Upgrade to open it.")
        return found

    def _migrate(self, connection: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
        # Taking the write lock also proves, before any money is spent, that the file can be written.
        connection.execute("BEGIN IMMEDIATE")
        for number, migration in list(enumerate(migrations, start=1))[self._version(connection, migrations) :]:
            migration(connection)
            connection.execute(f"PRAGMA user_version = {number}")
        connection.execute("COMMIT")

    def _written_at_once(self, change: Change[T], future: Future[T]) -> bool:
        """A trip to the writer's thread costs more CPU than most changes, so it is spared if nothing is in the way.

        Not on the main thread, where Ctrl-C could undo the change, nor outside WAL mode, where a commit is slow.
        """
        first = self._last_queued is None or self._last_queued.done()
        if first and self._in_wal and threading.current_thread() is not threading.main_thread():
            self._make(change, future, "caller")
        return future.done()

    def _serve(self) -> None:
        while job := self._queue.get():
            self._make(*job, "writer")

    def _make(self, change: Change[T], future: Future[T], role: str) -> None:
        try:
            with self._explained(), self._connection(role) as connection:
                connection.execute("BEGIN IMMEDIATE")
                result = change(connection)
        except Exception as error:
            if role == "writer" or not _is_busy(error.__cause__):
                future.set_exception(error)
        else:
            future.set_result(result)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with _no_fork:
                yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise Damaged(
                    f"{self.path} is damaged ({error}). It was left as it is: restore it, or move it aside."
                ) from error
            raise StoreError(f"{self.path} cannot be used: {error}.") from error
        except OSError as error:
            raise StoreError(
                f"{self.path.parent} cannot be written: {error.strerror}. "
                "The settings cache_dir and records_dir choose other folders."
            ) from error


async def await_write(write: Future[T]) -> T:
    """Await a write. Most are done already, and need no turn of the event loop."""
    return write.result() if write.done() else await asyncio.wrap_future(write)


def _is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _set_journal(connection: sqlite3.Connection, mode: str) -> None:
    """SQLite does not wait for the lock here, and several workers may be creating the file at once."""
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def run_script(script: str, connection: sqlite3.Connection) -> None:
    """`executescript` would commit, and a migration must be all or nothing."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
