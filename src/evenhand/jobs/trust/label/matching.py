"""Finding the case that each row of a labels file is about, even after a spreadsheet has changed the row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.cases.escapes import unescaped_text
from evenhand.data.files import Row, Rows
from evenhand.jobs.labels.sampling import Cells, Pool, PoolRow, as_written
from evenhand.jobs.labels.tables import comparable_text

OUTPUT_COLUMNS = ("output", "output_a", "output_b", "messages")

_RowTexts = tuple[str, ...]
"""The comparable text in each of the columns that a row is matched on."""


def match_rows(table: Rows, rows: Sequence[Row], pool: Pool[Any], likely: Iterable[PoolRow]) -> list[PoolRow]:
    """Return the pool's row for each of a table's rows, and refuse one that has no match.

    A row is matched by its id and texts or, since a spreadsheet turns an id of 007 into 7, by its texts alone. The
    `likely` rows are tried first, because going through the pool reads the whole source again.
    """
    matcher = _RowMatcher(table, rows, pool)
    matcher.match_by_id(likely)
    matcher.match_by_id(pool)
    matcher.match_by_texts()
    return [matcher.matches[row.number] for row in rows]


class _RowMatcher:
    """The state of matching a table's rows to a pool. Its dictionaries are keyed by the row's number."""

    def __init__(self, table: Rows, rows: Sequence[Row], pool: Pool[Any]) -> None:
        self._rows = rows
        self._pool = pool
        pool_columns = next(iter(pool)).cells
        self._columns = [name for name in pool_columns if name in table.columns and name not in ("id", "prompt_id")]
        self._texts = {row.number: tuple(comparable_text(row.text(name)) for name in self._columns) for row in rows}
        self.matches: dict[int, PoolRow] = {}
        self._changed_column: dict[int, str] = {}
        """For a row whose id is in the pool with other texts, the first column that differs."""

    def match_by_id(self, candidates: Iterable[PoolRow]) -> None:
        """Match each remaining row to the candidate that has the same id and texts."""
        number_by_id = {unescaped_text(row, "id"): row.number for row in self._unmatched()}
        if not number_by_id:
            return
        for candidate in candidates:
            number = number_by_id.get(str(candidate.cells["id"]))
            if number is None:
                continue
            texts = zip(self._columns, self._texts_of(candidate.cells), self._texts[number], strict=True)
            changed = [name for name, in_pool, in_file in texts if in_pool != in_file]
            if changed:
                self._changed_column[number] = changed[0]
            else:
                self.matches[number] = candidate

    def match_by_texts(self) -> None:
        """Match each remaining row to the only row of the pool that has its texts, or else refuse it."""
        unmatched = self._unmatched()
        candidates: defaultdict[_RowTexts, list[PoolRow]] = defaultdict(list)
        has_outputs = any(name in OUTPUT_COLUMNS for name in self._columns)
        if unmatched and has_outputs:
            wanted = {self._texts[row.number] for row in unmatched}
            for candidate in self._pool:
                texts = self._texts_of(candidate.cells)
                if texts in wanted:
                    candidates[texts].append(candidate)
        for row in unmatched:
            alike = candidates[self._texts[row.number]]
            if len(alike) != 1:
                raise self._no_match(row)
            self.matches[row.number] = alike[0]

    def _unmatched(self) -> list[Row]:
        return [row for row in self._rows if row.number not in self.matches]

    def _texts_of(self, cells: Cells) -> _RowTexts:
        written = as_written(cells)
        return tuple(comparable_text(written.get(name)) for name in self._columns)

    def _no_match(self, row: Row) -> InputError:
        row_id = shorten(unescaped_text(row, "id"), 40)
        advice = "If these are labels for other cases, choose another name with --output."
        column = self._changed_column.get(row.number)
        if column is None:
            return row.error(f"the id {row_id!r} matches no case of {self._pool.name}. {advice}")
        return row.error(
            f"its {column} is not the one that has id {row_id!r} in {self._pool.name}. {advice} "
            f"If only a spreadsheet changed the text, delete the {column} column, and it will be written again."
        )
