"""The labels file while it is filled in. People may edit it meanwhile, so it is read again before each change."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_json, counted, shorten
from evenhand.data.cases.escapes import ESCAPED_COLUMN, unescaped_text
from evenhand.data.files import Row, Rows, read_rows
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.jobs.labels.sampling import Cells, Pool, PoolRow, as_written, opaque_id
from evenhand.jobs.labels.tables import comparable_text, write_table
from evenhand.jobs.trust.label.forms import LabelForm, LabelValue
from evenhand.jobs.trust.label.matching import OUTPUT_COLUMNS, match_rows

BACKUP_FORMAT = "evenhand-labels-backup"
BACKUP_VERSION = 1


@dataclass(frozen=True, slots=True)
class RaterAnswer:
    """What a rater has said about one case: a label, a note, and whether they skipped it."""

    label: LabelValue = None
    note: str = ""
    skipped: bool = False


@dataclass(frozen=True, slots=True)
class _Backup:
    """The contents of the hidden backup: every answer, by its entry's key."""

    answers: dict[str, RaterAnswer]


@dataclass(slots=True)
class LabelEntry:
    """One case in the labels file.

    Attributes:
        row: Its row, as the pool gives it.
        added: Its cells in any columns that someone added to the file.
    """

    row: PoolRow
    added: Cells = field(default_factory=dict)

    @property
    def cells(self) -> Cells:
        return self.row.cells


class LabelFile:
    """A labels file that is open for labelling, with its cases and the answers so far.

    A spreadsheet that had the file open can save an old copy over it, so a hidden backup holds the answers too.

    Attributes:
        path: Where the file is.
        form: The question that its labels answer.
        entries: Its cases, by a key that changes with the texts or the question and reveals nothing about them.
    """

    def __init__(self, path: Path, pool: Pool[Any], form: LabelForm, n: int, seed: int) -> None:
        """Read the file if it exists, fill it up to `n` cases from the pool, and write it."""
        self.path = path
        self.form = form
        self.entries: dict[str, LabelEntry] = {}
        self._pool = pool
        self._backup_path = _hidden_sibling(path, "backup")
        self._last_digest = b""
        self._answers: dict[str, RaterAnswer] = {}
        if path.exists() and self._backup_path.exists():  # Deleting the file is how to start again.
            backup = read_versioned(self._backup_path, _Backup, BACKUP_FORMAT, BACKUP_VERSION, "backup of labels")
            self._answers = backup.answers
        drawn = pool.draw(n, seed)
        self._merge_from_disk()
        self._fill_up(drawn, n)
        self.save({})

    @classmethod
    @contextmanager
    def opened(cls, path: Path, pool: Pool[Any], form: LabelForm, n: int, seed: int) -> Iterator["LabelFile"]:
        """Open the file under a lock that keeps other processes out. The system frees it if this one is killed."""
        try:
            lock = FileLock(_hidden_sibling(path, "lock")).acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another `evenhand label` has {path} open. Use the address that it printed, or stop it first."
            ) from None
        with lock:
            yield cls(path, pool, form, n, seed)

    def answer(self, key: str) -> RaterAnswer:
        """Return what the rater has said about a case so far, which may be nothing."""
        return self._answers.get(key, RaterAnswer())

    @property
    def labelled(self) -> int:
        """How many cases have a label."""
        return sum(self.answer(key).label is not None for key in self.entries)

    @property
    def skipped(self) -> list[str]:
        """The keys of the cases that were skipped and have no label."""
        return [key for key in self.entries if self.answer(key).skipped and self.answer(key).label is None]

    @property
    def waiting(self) -> list[str]:
        """The keys of the cases that are neither labelled nor skipped."""
        return [key for key in self.entries if self.answer(key).label is None and not self.answer(key).skipped]

    def save(self, changes: dict[str, RaterAnswer]) -> None:
        """Write the file and its backup with these answers changed. They are on disk when this returns."""
        answers = self._answers | changes
        rows = (self._row_to_write(entry, answers.get(key, RaterAnswer())) for key, entry in self.entries.items())
        write_table(self.path, rows)
        self._last_digest = self._digest_on_disk()
        self._answers = answers
        with atomic_write(self._backup_path) as file:
            file.write(as_json({"format": BACKUP_FORMAT, "version": BACKUP_VERSION, **asdict(_Backup(answers))}))

    def sync(self) -> None:
        """Take in what others have done to the file, and put back any label that it has lost.

        If the file cannot be read, this raises and changes nothing.
        """
        if self._merge_from_disk():
            self.save({})

    def _fill_up(self, drawn: list[PoolRow], n: int) -> None:
        """Add the rows of drawn items until there are `n` items, and put all the rows in the order drawn."""
        present = {entry.row.place for entry in self.entries.values()}
        items = {entry.row.index for entry in self.entries.values()}
        for row in drawn:
            if row.place not in present and (row.index in items or len(items) < n):
                items.add(row.index)
                self.entries[self._key(row.cells)] = LabelEntry(row)
        # This makes the order random again, if someone has sorted the file.
        positions = {row.place: position for position, row in enumerate(drawn)}
        keys = sorted(self.entries, key=lambda key: positions.get(self.entries[key].row.place, -1))
        self.entries = {key: self.entries[key] for key in keys}

    def _row_to_write(self, entry: LabelEntry, answer: RaterAnswer) -> Cells:
        answer_cells = {self.form.column: "" if answer.label is None else answer.label, "note": answer.note}
        return as_written(entry.cells) | answer_cells | entry.added | self.form.question_cells

    def _merge_from_disk(self) -> bool:
        """Take in the file's rows and labels if it has changed, and return whether it lacks a label that it had."""
        digest = self._digest_on_disk()
        if digest == self._last_digest:
            return False
        file_answers: dict[str, RaterAnswer] = {}
        if digest:
            file_entries, file_answers = self._read()
            self.entries |= file_entries
        lost = 0
        for key in self.entries:
            in_file, known = file_answers.get(key, RaterAnswer()), self.answer(key)
            if in_file.label is not None:
                self._answers[key] = in_file
                continue
            if known.label is not None:
                lost += 1
            self._answers[key] = replace(known, note=in_file.note or known.note)
        self._last_digest = digest
        if lost:
            warn_all([f"{self.path} had lost {counted(lost, 'label')}, now put back."])
        return lost > 0

    def _read(self) -> tuple[dict[str, LabelEntry], dict[str, RaterAnswer]]:
        """Return the entries and the answers that the file on disk holds, both by key."""
        table = self._open_table()
        rows = list(table)
        for row in rows:
            self._check_question(row)
        known = [entry.row for entry in self.entries.values()]
        matches = match_rows(table, rows, self._pool, likely=known)
        labels = self.form.read(rows)
        own_columns = (self.form.column, "id", "note", ESCAPED_COLUMN, *self.form.question_cells)
        entries, answers = {}, {}
        first_row_numbers: dict[tuple[int, int], int] = {}
        for row, match, label in zip(rows, matches, labels, strict=True):
            first = first_row_numbers.setdefault(match.place, row.number)
            if first != row.number:
                raise row.error(f"it is the same case as row {first}. Keep one.")
            added_columns = [name for name in table.columns if name not in match.cells and name not in own_columns]
            added = {name: unescaped_text(row, name) for name in added_columns}
            key = self._key(match.cells)
            entries[key] = LabelEntry(match, added)
            answers[key] = RaterAnswer(label=label, note=unescaped_text(row, "note"))
        return entries, answers

    def _open_table(self) -> Rows:
        optional = ("note", *OUTPUT_COLUMNS, ESCAPED_COLUMN, *self.form.question_cells)
        try:
            return read_rows(self.path, ("id", self.form.column), optional)
        except InputError as error:
            raise InputError(f"{error} It was left alone: mend it, or choose another name with --output.") from None

    def _check_question(self, row: Row) -> None:
        """Refuse a row whose label answers another question, or is on another scale."""
        if not row.text(self.form.column):
            return
        for column, expected in self.form.question_cells.items():
            stated = unescaped_text(row, column)
            if stated and comparable_text(stated) != comparable_text(expected):
                raise row.error(
                    f"its label answers another question: `{column}` is {shorten(stated, 80)!r}. Give the options "
                    "that it was labelled with, or choose another name with --output. If only the wording changed, "
                    "delete that column."
                )

    def _key(self, cells: Cells) -> str:
        return opaque_id("k", as_json(cells), as_json(self.form.question_cells))

    def _digest_on_disk(self) -> bytes:
        """Return a hash of the file's contents, or no bytes if it is absent or empty."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        return sha256(data).digest() if data else b""


def _hidden_sibling(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f".{real.name}.{suffix}")
