"""A list and a dictionary that keep most of their values on disk, for jobs that go over their cases several times."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import cache, cached_property
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

from evenhand.core.errors import StoreError
from evenhand.data.images.marking import CaseImage

K = TypeVar("K")
T = TypeVar("T")

HELD = 2000
"""The first so many items stay in memory, so that a small job needs no file."""


class DiskList(Generic[T]):
    """A list that only grows. An item may come back as a copy, so it must not be changed once it is added.

    Its file has no name, and so is gone when the list is dropped or the process ends, however it ends.
    """

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._held: list[T] = []
        self._offsets = array("q", [0])
        self._unwritten: dict[int, object] = {}
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        if len(self._held) < HELD:
            self._held.append(item)
            return
        data = BytesIO()
        _Writer(data, self._unwritten).dump(item)
        with self._file_at(self._offsets[-1]) as file:
            self._offsets.append(self._offsets[-1] + file.write(data.getvalue()))
            file.flush()

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets) - 1

    def __getitem__(self, place: int) -> T:
        """Return the item at a place, counted from the start."""
        if place < len(self._held):
            return self._held[place]
        place -= len(self._held)
        start, end = self._offsets[place], self._offsets[place + 1]
        with self._file_at(start) as file:
            data = file.read(end - start)
        item: T = _Reader(BytesIO(data), self._unwritten).load()
        return item

    def __iter__(self) -> Iterator[T]:
        return (self[place] for place in range(len(self)))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, file)
        return file

    @contextmanager
    def _file_at(self, offset: int) -> Iterator[IO[bytes]]:
        try:
            self._file.seek(offset)
            yield self._file
        except OSError as error:
            raise StoreError(
                f"A large job keeps its cases in a temporary file, which cannot be used: {error.strerror}. "
                "Make room, or set TMPDIR to another folder."
            ) from error


class DiskDict(Mapping[K, T]):
    """A dictionary whose keys are in memory, and whose values are in a `DiskList`."""

    def __init__(self) -> None:
        self._places: dict[K, int] = {}
        self._values = DiskList[T]()

    def __setitem__(self, key: K, value: T) -> None:
        self._values.append(value)
        self._places[key] = len(self._values) - 1

    def __getitem__(self, key: K) -> T:
        return self._values[self._places[key]]

    def __iter__(self) -> Iterator[K]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class _Writer(pickle.Pickler):
    """Writes plain data and our own dataclasses. Any other object is put in `unwritten`, and only its id is written."""

    def __init__(self, file: IO[bytes], unwritten: dict[int, object]) -> None:
        super().__init__(file)
        self._unwritten = unwritten

    def persistent_id(self, value: object) -> int | None:
        kind: type = type(value)
        if _is_written(kind):
            return None
        self._unwritten[id(value)] = value
        return id(value)


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], unwritten: dict[int, object]) -> None:
        super().__init__(file)
        self._unwritten = unwritten

    def persistent_load(self, key: int) -> object:
        return self._unwritten[key]


@cache
def _is_written(kind: type) -> bool:
    """A user's own object may not survive pickling, and an image looks after its own bytes."""
    is_ours = is_dataclass(kind) and kind.__module__.startswith("evenhand.") and kind is not CaseImage
    return is_ours or kind in (str, int, float, bool, type(None), list, tuple, dict)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
