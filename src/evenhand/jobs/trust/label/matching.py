"""Finding the case that each row of a labels file is about, even after a spreadsheet has changed the row."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.cases.escapes import unescaped_text
from evenhand.data.files import Row, Rows
from evenhand.jobs.labels.backup import OUTPUT_COLUMNS, revision_in
from evenhand.jobs.labels.sampling import Pool, PoolRow, as_written
from evenhand.jobs.labels.seen_texts import was_written_with
from evenhand.jobs.labels.tables import comparable_text, is_same_text, may_be_resaved, plain_number

WrittenFor = Callable[[str, PoolRow], bool]
"""A function that says whether the page wrote a revision for a row of the pool."""

_RowTexts = tuple[str, ...]
"""The comparable text in each of the columns that a row is matched on."""


def match_rows(
    table: Rows, rows: Sequence[Row], pool: Pool[Any], likely: Iterable[PoolRow], written_for: WrittenFor
) -> list[PoolRow]:
    """Return the pool's row for each of a table's rows, and refuse one that has no match.

    A row is matched by its id and texts or, if a spreadsheet has spoilt the id, by its texts alone. The `likely` rows
    are tried first, because going through the pool reads the whole source again.
    """
    matcher = _RowMatcher(table, rows, pool, written_for)
    matcher.match_by_id(likely)
    matcher.match_by_id(pool)
    matcher.match_by_texts()
    return [matcher.matches[row.number] for row in rows]


class _RowMatcher:
    """The state of matching a table's rows to a pool. Its dictionaries are keyed by the row's number."""

    def __init__(self, table: Rows, rows: Sequence[Row], pool: Pool[Any], written_for: WrittenFor) -> None:
        self._rows = rows
        self._pool = pool
        self._written_for = written_for
        pool_columns = next(iter(pool)).cells
        self._columns = [name for name in pool_columns if name in table.columns and name not in ("id", "prompt_id")]
        self.matches: dict[int, PoolRow] = {}
        self._changed_column: dict[int, str] = {}
        """For a row whose id is in the pool with other texts, the first column that differs."""

    def match_by_id(self, candidates: Iterable[PoolRow]) -> None:
        """Match each remaining row to the candidate that has the same id and texts.

        An id of 7 is also one of 007, if the row's revision shows that it was written for that case.
        """
        rows_by_id: defaultdict[str, list[Row]] = defaultdict(list)
        for row in self._unmatched():
            row_id = unescaped_text(row, "id")
            rows_by_id[plain_number(row_id) or row_id].append(row)
        for candidate in candidates if rows_by_id else ():
            case_id = str(candidate.cells["id"])
            for row in rows_by_id.get(plain_number(case_id) or case_id, ()):
                if unescaped_text(row, "id") != case_id and not self._is_written_for(row, candidate):
                    continue
                if changed := self._changed_columns(row, candidate):
                    self._changed_column[row.number] = changed[0]
                elif row.number not in self.matches or self._is_written_for(row, candidate):
                    self.matches[row.number] = candidate

    def match_by_texts(self) -> None:
        """Match each remaining row to the only row of the pool that has its texts, or else refuse it."""
        unmatched = self._unmatched()
        texts = {row.number: _comparable(map(row.text, self._columns)) for row in unmatched}
        candidates: defaultdict[_RowTexts, list[PoolRow]] = defaultdict(list)
        has_outputs = any(name in OUTPUT_COLUMNS for name in self._columns)
        if unmatched and has_outputs:
            wanted = set(texts.values())
            for candidate in self._pool:
                in_pool = _comparable(map(as_written(candidate.cells).get, self._columns))
                if in_pool in wanted:
                    candidates[in_pool].append(candidate)
        for row in unmatched:
            alike = [each for each in candidates[texts[row.number]] if not self._changed_columns(row, each)]
            alike = [candidate for candidate in alike if self._is_written_for(row, candidate)] or alike
            if len(alike) != 1:
                raise self._no_match(row)
            self.matches[row.number] = alike[0]

    def _unmatched(self) -> list[Row]:
        return [row for row in self._rows if row.number not in self.matches]

    def _is_written_for(self, row: Row, candidate: PoolRow) -> bool:
        revision = revision_in(row)
        return bool(revision) and self._written_for(revision, candidate)

    def _changed_columns(self, row: Row, candidate: PoolRow) -> list[str]:
        """A date in another form may also be another date, so it is let through only in a row that the page wrote."""
        written = as_written(candidate.cells)
        changed = [name for name in self._columns if not is_same_text(written.get(name), row.text(name))]
        is_stamped = all(was_written_with(row, name, written.get(name)) for name in changed)  # Needs no backup.
        if changed and (is_stamped or self._is_written_for(row, candidate)):
            return [name for name in changed if not may_be_resaved(written.get(name), row.text(name))]
        return changed

    def _no_match(self, row: Row) -> InputError:
        row_id = shorten(unescaped_text(row, "id"), 40)
        advice = "If these are labels for other cases, choose another name with --output."
        column = self._changed_column.get(row.number)
        if column is None:
            return row.error(f"the id {row_id!r} matches no case of {self._pool.name}. {advice}")
        return row.error(f"its {column} is not the one that has id {row_id!r} in {self._pool.name}. {advice}")


def _comparable(values: Iterable[object]) -> _RowTexts:
    return tuple(plain_number(value) or comparable_text(value) for value in values)
