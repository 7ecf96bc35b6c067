"""The readers of tables whose columns have types: Parquet files, and pandas, Polars and Arrow frames."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, runtime_checkable

from evenhand.core.errors import InputError, require_extra
from evenhand.data.files.columns import UNNAMED, check_names, nameless_columns, note_nameless
from evenhand.data.files.rows import Sheet
from evenhand.data.files.source import SourceFile
from evenhand.data.values import to_builtin

BATCH_ROWS = 1000
BATCH_BYTES = 16_000_000


@runtime_checkable
class LazyFrame(Protocol):
    """A Polars query. Unlike a frame, it must be collected before it can be iterated."""

    def collect_schema(self) -> Any: ...
    def collect(self) -> Any: ...


def is_frame(source: object) -> bool:
    """Return whether a value is a pandas, Polars or Arrow table, without importing any of those libraries."""
    return any(hasattr(source, name) for name in ("collect_schema", "itertuples", "iter_rows", "to_pylist"))


def read_frame(frame: Any, name: str) -> Sheet:
    """Read a pandas, Polars or Arrow table. `name` is what messages call it."""
    if isinstance(frame, LazyFrame):
        frame = frame.collect()  # Once, because a query may give its rows in another order each time.
    if hasattr(frame, "itertuples"):
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()  # An index with a name, such as the ids, is data.
        return _sheet(name, frame.columns, lambda: frame.itertuples(index=False, name=None))
    if hasattr(frame, "iter_rows"):
        return _sheet(name, frame.columns, frame.iter_rows)
    return _sheet(name, frame.column_names, lambda: _arrow_rows(frame))


def read_parquet(file: SourceFile) -> Sheet:
    """Read a Parquet file, a batch of rows at a time."""
    require_extra("parquet", "pyarrow")
    from pyarrow import ArrowException, parquet

    path = file.path

    def rows() -> Iterator[tuple[Any, ...]]:
        try:
            # Rows that hold images are large, so neither a row group nor a thousand of them may fit in memory.
            with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as table:
                row_bytes = 1 + path.stat().st_size // max(1, table.metadata.num_rows)
                for batch in table.iter_batches(min(BATCH_ROWS, 1 + BATCH_BYTES // row_bytes)):
                    yield from _arrow_rows(batch)
        except (ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None

    try:
        return _sheet(str(path), parquet.read_schema(path).names, rows)
    except ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _arrow_rows(table: Any) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in table.columns), strict=True)


def _sheet(name: str, columns: Iterable[object], rows: Callable[[], Iterable[tuple[Any, ...]]]) -> Sheet:
    """Return a sheet without the columns that have no name, and without the rows in which every cell is missing."""
    header = list(map(str, columns))
    named = {index: column for index, column in enumerate(header) if not UNNAMED.fullmatch(column)}
    unnoted = nameless_columns(header)
    check_names(named.values(), name)

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in enumerate(rows(), 1):
            for index in [index for index in unnoted if to_builtin(cells[index]) not in (None, "")]:
                note_nameless(name, index)
                unnoted.remove(index)
            if any(isinstance(cell, str) or to_builtin(cell) is not None for cell in cells):
                yield number, cells

    return Sheet(name=name, column_keys={column: index for index, column in named.items()}, records=records)
