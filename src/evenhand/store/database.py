"""One SQLite file. A write that would have to wait for a lock does so on a thread of its own."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Literal, TypeVar
from weakref import WeakSet

from evenhand.core.errors import StoreError
from evenhand.core.threads import InterruptibleFuture, join_thread, start_thread
from evenhand.store import connections
from evenhand.store.connections import Migration
from evenhand.store.disks import on_network_disk
from evenhand.store.forking import ForkGuard

T = TypeVar("T")
Transaction = Callable[[sqlite3.Connection], T]
"""Statements that are run together, all or none."""
_ConnectionRole = Literal["reader", "writer", "caller"]
"""Who uses a connection: any reader, the writer's thread, or a caller who writes only if no lock is in the way."""

# Only our own files are listed, because a user may point the cache at a folder that holds other things.
GITIGNORE = "evenhand-*.sqlite3*\n/.gitignore\n"


class Damaged(StoreError):
    """The file is corrupt, or is no database."""


@dataclass(frozen=True, slots=True)
class _PendingWrite(Generic[T]):
    transaction: Transaction[T]
    future: Future[T]


_on_disk: WeakSet["Database"] = WeakSet()


def _disconnect_all() -> None:
    for database in _on_disk:
        database._disconnect()


_no_fork = ForkGuard(before_fork=_disconnect_all)


class Database:
    """An open SQLite file, which any thread may use.

    Args:
        path: The file. It is created, with its folder, if it is absent.
        migrations: The schema's history. Those that the file has not had are run now.
        read_only: Change nothing on disk and take no write lock, so that it works in a read-only folder and beside
            a busy writer. A file that is absent or from an earlier release is brought up to date in a temporary copy.
    """

    def __init__(self, path: Path, migrations: Sequence[Migration], *, read_only: bool = False) -> None:
        self.path = path
        self._migrations = migrations
        self._read_only = read_only
        self._connections: dict[_ConnectionRole, sqlite3.Connection] = {}
        self._closed = False
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._in_wal_mode = False
        self._last_queued: Future[Any] | None = None
        self._queue: SimpleQueue[_PendingWrite[Any] | None] = SimpleQueue()
        self._writer: threading.Thread | None = None
        with self._explained():
            if read_only:
                self._open_for_reading(migrations)
            else:
                self._open_for_writing(migrations)
        if not read_only:
            self._writer = start_thread(self._write_queued, "store")

    def _open_for_writing(self, migrations: Sequence[Migration]) -> None:
        folder = self.path.parent
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
            file.write(GITIGNORE)
        with closing(connections.connect(self.path)) as connection:
            if on_network_disk(folder):  # WAL mode needs memory that all the file's users share.
                connections.set_journal_mode(connection, "DELETE")
            elif connections.pending_migrations(connection, migrations, self.path):
                connections.set_journal_mode(connection, "WAL")
            connections.migrate(connection, migrations, self.path)
            self._in_wal_mode = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
            self._connection("reader")
        _on_disk.add(self)

    def _open_for_reading(self, migrations: Sequence[Migration]) -> None:
        exists = self.path.exists()
        if exists and not connections.pending_migrations(self._connection("reader"), migrations, self.path):
            _on_disk.add(self)
            return
        copy = connections.connect_temporary()
        if exists:
            with closing(self._connections.pop("reader")) as original:
                original.backup(copy)
        connections.migrate(copy, migrations, self.path)
        self._connections["reader"] = copy

    @property
    def folder(self) -> Path | None:
        """The folder in which it can be opened again, if there is one."""
        return self.path.parent

    def reopened(self) -> "Database":
        """Open the same file again, for reading. This one may have been closed."""
        return Database(self.path, self._migrations, read_only=True)

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Return all the rows of a query."""
        with self._explained(), self._reading:
            if self._closed:
                raise StoreError(f"{self.path} was closed with its run.")
            return self._connection("reader").execute(sql, parameters).fetchall()

    def write(self, transaction: Transaction[T]) -> Future[T]:
        """Run a transaction after all earlier ones. It is on disk when the future is done, even if nobody waits."""
        future: Future[T] = InterruptibleFuture()
        future.set_running_or_notify_cancel()
        write = _PendingWrite(transaction, future)
        with self._writing:
            if self._read_only:
                raise StoreError(f"{self.path} is open only for reading, as it is in a dry run.")
            if self._closed:
                raise StoreError(f"{self.path} was closed with its run.")
            if self._may_write_in_this_thread():
                self._commit(write, "caller")
            if not future.done():
                self._last_queued = future
                self._queue.put(write)
        return future

    def shrink(self) -> None:
        """Rewrite the file and empty its write-ahead log. Until then, both hold copies of deleted rows."""
        with self._explained(), closing(connections.connect(self.path)) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]:
                raise StoreError(f"{self.path} is in use, so deleted text remains in its log. Try again.")

    def close(self) -> None:
        """Finish the writes that are waiting, and disconnect."""
        with self._writing:
            if self._closed:
                return
            self._closed = True
        if self._writer:
            self._queue.put(None)
            join_thread(self._writer)
        with self._explained(), self._reading:
            self._disconnect()

    def _connection(self, role: _ConnectionRole) -> sqlite3.Connection:
        """Return the connection for a role. It is made when it is needed, because a fork closes them all."""
        if role not in self._connections:
            if self._read_only:
                self._connections[role] = connections.connect_read_only(self.path)
            else:
                self._connections[role] = connections.connect(self.path, waits_for_locks=role != "caller")
        return self._connections[role]

    def _disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _may_write_in_this_thread(self) -> bool:
        """Return whether a write can skip the trip to the writer's thread, which costs more CPU than most writes.

        It cannot on the main thread, where Ctrl-C could undo it, nor outside WAL mode, where a commit is slow.
        """
        nothing_queued = self._last_queued is None or self._last_queued.done()
        return nothing_queued and self._in_wal_mode and threading.current_thread() is not threading.main_thread()

    def _write_queued(self) -> None:
        while write := self._queue.get():
            self._commit(write, "writer")

    def _commit(self, write: _PendingWrite[T], role: _ConnectionRole) -> None:
        """Run a transaction and settle its future. If a caller meets a lock, the future is left for the writer."""
        try:
            with self._explained(), self._connection(role) as connection:
                connection.execute("BEGIN IMMEDIATE")
                result = write.transaction(connection)
        except BaseException as error:  # Whatever it is, the writer's thread must live, or later writes would hang.
            if role == "writer" or not connections.is_busy(error.__cause__):
                write.future.set_exception(error)
        else:
            write.future.set_result(result)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Hold off any fork, and turn SQLite's and the system's errors into `StoreError`."""
        try:
            with _no_fork:
                yield
        except sqlite3.Error as error:
            if connections.is_damage(error):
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
