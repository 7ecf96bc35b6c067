"""A run as one file, which holds its rows of the records as JSON Lines in gzip.

The first line names the format, its version and the version of the records. Each further line is a table's name and a
row, or a conversation's record, and the last says that it is the end. The file is read into a temporary database of
that version, which is then migrated as any records are. So no kind of result needs a format of its own.
"""

import base64
import gzip
import json
import os
import re
import sqlite3
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter

from evenhand.core.errors import InputError
from evenhand.core.images import Image, digest_of
from evenhand.core.text import printable, shorten
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.source import MAX_STREAMED_BYTES, MB, check_size
from evenhand.data.images.checks import MEDIA_TYPES, checked_image, looks_like_image
from evenhand.store import connections
from evenhand.store.connections import Migration
from evenhand.store.conversation_record import ConversationRecord
from evenhand.store.conversations import merge_record
from evenhand.store.database import Database
from evenhand.store.records import MIGRATIONS
from evenhand.store.run_rows import RunRow, RunRows, RunWriter
from evenhand.store.texts import text_key

FORMAT = "evenhand-run"
VERSION = 1
SUFFIX = ".evenhand"
FIRST_RECORDS = 5
"""The first version of the records that was exported."""
MAX_LINE_BYTES = 100 * MB
MAX_RATIO = 200
"""How many times its own size a file may unpack to, beyond one line's limit. Real runs come to about five."""

_START = f'{{"format":"{FORMAT}"'.encode()
_CONVERSATION = "conversation"
_END = "end"
_NAME = re.compile(r"[\w -]{1,200}", re.ASCII)  # An id or a key goes into the names of files.
_LAST_TIME = 1e11
_encode = json.JSONEncoder(separators=(",", ":"), default=lambda data: base64.b64encode(data).decode()).encode

RunPart = RunRow | ConversationRecord
"""What a line of the file holds. Conversations come after all the rows."""


def names_a_file(run: str | os.PathLike[str] | None) -> bool:
    """Return whether what the user gave for a run is a path, and not an id."""
    if not isinstance(run, str):
        return run is not None
    return any(mark in run for mark in "./\\") or os.path.isfile(run)  # noqa: PTH113  It takes any text.


def is_run_file(path: Path) -> bool:
    """Return whether a file starts as an exported run does. The rest of it may be damaged."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return zlib.decompressobj(wbits=31).decompress(file.read(4096), len(_START)) == _START
    except (OSError, zlib.error):
        return False


def write_run_file(path: Path, parts: Iterable[RunPart]) -> None:
    """Write a run's file, whole or not at all. One that could not be read again is refused."""
    header = {"format": FORMAT, "version": VERSION, "records": len(MIGRATIONS)}
    with atomic_write(path) as draft:
        unpacked = longest = 0
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=draft.buffer, mtime=0) as file:
            for entry in _entries(header, parts):
                length = file.write(f"{_encode(entry)}\n".encode())
                unpacked += length
                longest = max(longest, length)
        if longest > MAX_LINE_BYTES or unpacked > _most_unpacked(draft.buffer.tell()):
            raise InputError(f"Cannot write {path}: the run is too large to be read back. {_LIMITS}")


def _entries(header: dict[str, Any], parts: Iterable[RunPart]) -> Iterator[Any]:
    yield header
    count = 0
    for part in parts:
        count += 1
        yield [part.table, part.values] if isinstance(part, RunRow) else [_CONVERSATION, asdict(part)]
    yield [_END, count]


_LIMITS = (
    f"A run's file may unpack to {MAX_STREAMED_BYTES // MB:,} MB, or {MAX_RATIO} times its size if that is less, "
    f"and one case, text or conversation in it to {MAX_LINE_BYTES // MB} MB."
)


def _most_unpacked(size: int) -> int:
    return min(MAX_STREAMED_BYTES, MAX_LINE_BYTES + MAX_RATIO * size)


class RunFile(Database):
    """The records of the one run in a file, for reading. They have no file of their own, and last until unused."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(Path(os.path.expanduser(path)), MIGRATIONS, read_only=True)  # noqa: PTH111  It never raises.
        with self.refusing_damage():
            ids = [row["id"] for row in self.read("SELECT id FROM runs")]
            if len(ids) != 1:
                raise ValueError("it does not hold exactly one run")
            self.run: str = ids[0]
            for _ in RunRows(self, self.run):  # That checks what they refer to.
                pass

    @property
    def folder(self) -> None:
        return None

    def reopened(self) -> "RunFile":
        return self

    def close(self) -> None:
        """Do nothing, because results read their cases and images later."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RunFile, (self.path.absolute(),)

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        """Turn the errors that a wrong value in the file causes into an `InputError` that names the file."""
        try:
            yield
        except InputError as error:
            if str(self.path) in str(error):
                raise
            raise self._damaged(str(error).rstrip(".")) from None
        except EOFError:
            raise self._damaged("it is cut short") from None
        except (gzip.BadGzipFile, zlib.error):
            raise self._damaged("its checksum does not match") from None
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise self._damaged(str(error) if type(error) is ValueError else "a part of it cannot be read") from None
        except sqlite3.IntegrityError:
            raise self._damaged("a part of it is absent, or is there twice") from None

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged: {shorten(printable(cause), 200)}. Copy it or export it again.")

    def _open_for_reading(self, migrations: Sequence[Migration]) -> None:
        connection = self._connections["reader"] = connections.connect_temporary()
        weakref.finalize(self, connection.close)
        try:
            self._check_kind()
            with self.refusing_damage(), gzip.open(self.path) as file:
                lines = self._lines(file)
                connections.migrate(connection, migrations[: self._records_version(next(lines))], self.path)
                self._load(connection, lines)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _check_kind(self) -> None:
        size = self.path.stat().st_size
        check_size(self.path, size, MAX_STREAMED_BYTES, "Is it an exported run?")
        if not self.path.is_file():
            raise InputError(f"{self.path} is a folder or a pipe, and not a file from `evenhand runs export`.")
        self.path.open("rb").close()  # So that a file which may not be read is said to be so.
        if not size:
            raise self._damaged("it is empty")
        if not is_run_file(self.path):
            raise InputError(f"{self.path} is not a file from `evenhand runs export`, or its start is damaged.")

    def _lines(self, file: IO[bytes] | gzip.GzipFile) -> Iterator[Any]:
        left = _most_unpacked(self.path.stat().st_size)
        while line := file.readline(MAX_LINE_BYTES + 1):
            left -= len(line)
            if left < 0 or len(line) > MAX_LINE_BYTES:
                raise InputError(f"{self.path} is too large. {_LIMITS}")
            yield json.loads(line)

    def _records_version(self, header: dict[str, Any]) -> int:
        if header["version"] > VERSION or header["records"] > len(MIGRATIONS):
            raise InputError(f"{self.path} was written by a newer evenhand. Upgrade to read it.")
        if header["records"] < FIRST_RECORDS:
            raise ValueError("it has no known version")
        return int(header["records"])

    def _load(self, connection: sqlite3.Connection, lines: Iterator[Any]) -> None:
        numbered = enumerate(lines)

        def next_line() -> tuple[int, Any]:
            if line := next(numbered, None):
                return line
            raise EOFError

        connection.execute("BEGIN")
        writer = RunWriter(connection)
        count, (kind, content) = next_line()
        while kind not in (_CONVERSATION, _END):
            writer.add(_checked(RunRow(kind, content)))
            count, (kind, content) = next_line()
        connection.execute("COMMIT")

        connections.migrate(connection, self._migrations, self.path)  # Conversations are written by today's code.
        while kind == _CONVERSATION:
            _add_conversation(connection, _record_adapter().validate_python(content))
            count, (kind, content) = next_line()
        if (kind, content) != (_END, count) or next(lines, None) is not None:
            raise ValueError("lines have been added to it, or taken out")


@cache
def _record_adapter() -> TypeAdapter[ConversationRecord]:
    return TypeAdapter(ConversationRecord)


def _add_conversation(connection: sqlite3.Connection, record: ConversationRecord) -> None:
    merge_record(connection, record.id, {}, lambda _: record)


def _checked(row: RunRow) -> RunRow:
    """Return a row of a file, once it is known that it can do no harm to other runs, files or pages."""
    values = row.values
    match row.table:
        case "runs":
            times = (values["started"], values["updated"])
            if not _NAME.fullmatch(values["id"]) or not all(0 <= time < _LAST_TIME for time in times):
                raise ValueError("its run has no proper id or time")
        case "names" if not 0 <= values["started"] < _LAST_TIME:
            raise ValueError("its run has no proper id or time")
        case "evaluations" if not _NAME.fullmatch(values["key"]):
            raise ValueError("an evaluation has no proper key")
        # Other runs would take a forged text or image for their own, because they know it only by its hash.
        case "texts" if values["hash"] != text_key(values["text"]):
            raise ValueError("a text does not match its hash")
        case "images":
            values = values | {"data": base64.b64decode(values["data"], validate=True)}
            if not _is_as_described(values):
                raise ValueError("an image is not what it is said to be")
    return RunRow(row.table, values)


def _is_as_described(row: dict[str, Any]) -> bool:
    data = row["data"]
    image = Image(**{name: value for name, value in row.items() if name != "data"})
    if image.url is not None:
        return image.url.lower().startswith("https://") and image == Image.at_url(image.url) and not data
    if find_spec("PIL"):
        return image == checked_image(data, bytes)
    return image.digest == digest_of(data) and looks_like_image(data) and image.media_type in MEDIA_TYPES.values()
