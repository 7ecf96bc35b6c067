"""The labels file while it is filled in. People may edit it meanwhile, so it is read again before each change."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_json, counted, listed
from evenhand.jobs.labels.backup import REVISION_COLUMN, AnswerHistory, LabelBackup, RaterAnswer, outputs_hash
from evenhand.jobs.labels.further_columns import further_cells, further_columns
from evenhand.jobs.labels.sampling import ORDER_COLUMN, Cells, Pool, PoolRow, as_written, opaque_id, place_in_draw
from evenhand.jobs.labels.seen_texts import quantities_in, text_hashes
from evenhand.jobs.labels.tables import write_table
from evenhand.jobs.trust.label.file_rows import RATER_COLUMN, FileRow, is_same_rater, is_settled, read_file_rows
from evenhand.jobs.trust.label.forms import LabelForm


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


@dataclass(slots=True)
class _Differences:
    """The keys of the cases in which the file on disk differed from the newest answers.

    Attributes:
        lost: It lacked their labels.
        older: It had an older label or note.
        edited: Someone had given them a new label in the file.
    """

    lost: list[str] = field(default_factory=list)
    older: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)


class LabelFile:
    """A labels file that is open for labelling, with its cases and the answers so far.

    A spreadsheet that had the file open can save an old copy over it, so a hidden backup holds the answers too.

    Attributes:
        path: Where the file is.
        form: The question that its labels answer.
        rater: Whose labels they are, if they have said.
        entries: Its cases, by their `case_key`.
        notices: What was done about others' changes to the file, until the page has said so.
        done: The word for a case that has been answered.
    """

    done = "labelled"

    def __init__(
        self, path: Path, pool: Pool[Any], form: LabelForm, n: int, seed: int, rater: str | None = None
    ) -> None:
        """Read the file if it exists, fill it up to `n` cases from the pool, and write it. Hold `locked` first."""
        if path.exists() and path.stat().st_size:
            self._check_kind(path)
        backup = LabelBackup.beside(path) if path.exists() else None  # Deleting the file is how to start again.
        self.path = path
        self.form = form
        self.rater = rater or (backup.rater if backup else None)
        self.entries: dict[str, LabelEntry] = {}
        self.notices: list[str] = []
        self._pool = pool
        self._text_hashes: dict[str, str] = {}
        self._answers = backup.answers if backup else {}
        self._histories = backup.histories if backup else {}
        drawn = pool.draw(n, seed)
        self._last_digest = self._digest_on_disk()
        rows = self._rows_on_disk() if self._last_digest else []
        if backup:
            self._check_rater_of(backup, rows)
            self._refuse_anothers(backup, rows)
        self._add_answered_cases(rows)
        differences = self._merge(rows)
        self._fill_up(drawn, n)
        self._record_draw(rows)
        self._further_columns = further_columns([entry.cells for entry in self.entries.values()])
        self.save({})
        if backup:
            self._report(differences)

    def shown(self, key: str) -> Cells:
        """Return the cells of a case that the page shows."""
        return self.entries[key].cells

    def advice(self, key: str) -> dict[str, Any]:
        """Return what the page shows of others' answers to a case. A rater is shown none."""
        return {}

    def answer(self, key: str) -> RaterAnswer:
        """Return what the rater has said about a case so far, which may be nothing."""
        return self._answers.get(key, RaterAnswer())

    @property
    def asked(self) -> list[str]:
        """The keys of the cases that the page asks about, in order."""
        return list(self.entries)

    @property
    def labelled(self) -> int:
        """How many of those have a label."""
        return sum(self.answer(key).label is not None for key in self.asked)

    @property
    def skipped(self) -> list[str]:
        """The keys of the cases that were skipped and have no label."""
        return [key for key in self.asked if self.answer(key).skipped and self.answer(key).label is None]

    @property
    def waiting(self) -> list[str]:
        """The keys of the cases that are neither labelled nor skipped."""
        return [key for key in self.asked if self.answer(key).label is None and not self.answer(key).skipped]

    def save(self, changes: dict[str, RaterAnswer]) -> None:
        """Write the file and its backup with these answers changed. They are on disk when this returns."""
        answers = self._answers | changes
        histories = {key: replace(history, id=None) for key, history in self._histories.items()}
        rows = []
        for place, key in enumerate(self.entries, 1):
            answer = answers.get(key, RaterAnswer())
            histories[key] = self._history_with(key, answer)
            rows.append(self._row_to_write(key, answer, histories[key].revision) | self._pool.order_cells(place))
        write_table(self.path, rows)
        self._last_digest = self._digest_on_disk()
        self._answers, self._histories = answers, histories
        LabelBackup(answers=answers, histories=histories, rater=self.rater).save_beside(self.path)

    def sync(self) -> None:
        """Take in what others have done to the file, and put back any answer that it has lost.

        If the file cannot be read, this raises and changes nothing.
        """
        digest = self._digest_on_disk()
        if digest == self._last_digest:
            return
        before = dict(self._answers), dict(self._histories)
        rows = self._rows_on_disk() if digest else []
        self._refuse_anothers(LabelBackup(self._answers, self._histories, self.rater), rows)
        differences = self._merge(rows)
        self._last_digest = digest
        self._report(differences)
        if differences.lost or differences.older or (self._answers, self._histories) != before:
            self.save({})

    def _check_kind(self, path: Path) -> None:
        """Refuse to go on with a settled file, whose statuses only settling can keep true."""
        if is_settled(path):
            raise InputError(
                f"{path} holds settled labels. To go on with it, give the raters' files to `evenhand label --settle`. "
                "To label afresh, choose another name with --output."
            )

    def _check_rater_of(self, backup: LabelBackup, rows: list[FileRow]) -> None:
        """Refuse to put one rater's labels back under another's name, in a file that names neither."""
        if not (self.rater and backup.rater) or all(answer.label is None for answer in backup.answers.values()):
            return
        if not any(is_same_rater(name, self.rater) for name in (backup.rater, *(row.rater for row in rows))):
            raise InputError(
                f"{self.path} holds the labels of {backup.rater!r}. Give each rater an --output of their own."
            )

    def _refuse_anothers(self, backup: LabelBackup, rows: list[FileRow]) -> None:
        marks = ((case_key(row.case.cells, self.form), row.revision, row.cells) for row in rows)
        backup.refuse_if_anothers(self.path, (row.rater for row in rows), marks)

    def _add_answered_cases(self, rows: list[FileRow]) -> None:
        """Find the labelled cases that the file has no row for, as an old copy of a smaller sample would not."""
        in_file = {case_key(row.case.cells, self.form) for row in rows}
        absent = {key for key, answer in self._answers.items() if answer.label is not None} - in_file
        places = {row.case.place for row in rows}
        for row in self._pool if absent else ():
            if row.place not in places and (key := case_key(row.cells, self.form)) in absent:
                places.add(row.place)
                self.entries[key] = LabelEntry(row)

    def _fill_up(self, drawn: list[PoolRow], n: int) -> None:
        """Add the rows of drawn items until there are `n` items, and put all the rows in the order drawn."""
        stated = self._stated_places()
        present = {entry.row.place for entry in self.entries.values()}
        items = {entry.row.index for entry in self.entries.values()}
        for row in drawn:
            if row.place not in present and (row.index in items or len(items) < n):
                items.add(row.index)
                self.entries[case_key(row.cells, self.form)] = LabelEntry(row)
        # This makes the order random again, if someone has sorted the file.
        positions = {row.place: position for position, row in enumerate(drawn)}
        keys = sorted(self.entries) if self._pool.is_numbered else list(self.entries)  # A key is a hash.
        keys.sort(key=lambda key: (stated.get(key, math.inf), positions.get(self.entries[key].row.place, -1)))
        self.entries = {key: self.entries[key] for key in keys}

    def _record_draw(self, on_disk: list[FileRow]) -> None:
        """Mark the rows that the file lacks. The others keep their own record, as the source may have grown."""
        new = {entry.row.place for entry in self.entries.values()} - {row.case.place for row in on_disk}
        record = self._pool.draw_cells() if new else {}
        for entry in self.entries.values():
            if entry.row.place in new:
                entry.added |= record

    def _stated_places(self) -> dict[str, int]:
        """Return the places that the file gives its rows, if they have no gap. Its draw may have had another seed."""
        cells = {key: entry.added.get(ORDER_COLUMN) for key, entry in self.entries.items()}
        places = {key: place for key, cell in cells.items() if (place := place_in_draw(cell))}
        return places if sorted(places.values()) == list(range(1, len(places) + 1)) else {}

    def _history_with(self, key: str, answer: RaterAnswer) -> AnswerHistory:
        """Return a case's history as it is once its row has been written with this answer."""
        history = self._histories.get(key)
        if history is None or answer.cells != self.answer(key).cells:
            history = (history or AnswerHistory()).revised(key, answer.cells)
        elif not history.revision:
            history = replace(history, copies=history.copies | {"": answer.cells})
        if history.id is None or key not in self._text_hashes:
            cells = as_written(self.entries[key].cells)
            history = replace(
                history, id=str(cells["id"]), outputs=outputs_hash(cells), quantities=quantities_in(cells)
            )
            self._text_hashes[key] = text_hashes(cells)
        return history

    def _row_to_write(self, key: str, answer: RaterAnswer, revision: str) -> Cells:
        entry = self.entries[key]
        answer_cells = {self.form.column: "" if answer.label is None else answer.label, "note": answer.note}
        rater = {RATER_COLUMN: self.rater} if self.rater else {}
        stamp = f"{revision} {self._text_hashes[key]}" if revision else None
        own_cells = rater | self.form.question_cells | {REVISION_COLUMN: stamp}
        further = further_cells(entry.cells, self._further_columns)
        return as_written(entry.cells) | answer_cells | further | entry.added | own_cells

    def _rows_on_disk(self) -> list[FileRow]:
        def written_for(revision: str, row: PoolRow) -> bool:
            return revision in self._histories.get(case_key(row.cells, self.form), AnswerHistory()).copies

        likely = [entry.row for entry in self.entries.values()]
        return read_file_rows(self.path, self._pool, self.form, self.rater, likely, written_for)

    def _merge(self, rows: list[FileRow]) -> _Differences:
        """Take in the file's cases and the edits to their answers."""
        by_key = {case_key(row.case.cells, self.form): row for row in rows}
        self.entries |= {key: LabelEntry(row.case, row.added) for key, row in by_key.items()}
        differences = _Differences()
        for key in self.entries:
            before, row = self.answer(key), by_key.get(key)
            if row is not None:
                self._take_edits(key, row)
            newest = self.answer(key)
            if newest.label != before.label:
                differences.edited.append(key)
            elif newest.label is not None and (row is None or row.label is None):
                differences.lost.append(key)
            elif row is not None and (row.label != newest.label or not row.cells.has_note_of(newest.cells)):
                differences.older.append(key)
        return differences

    def _take_edits(self, key: str, row: FileRow) -> None:
        history, answer = self._histories.get(key, AnswerHistory()), self.answer(key)
        edits = history.edits_in(row.revision, row.cells)
        if edits.label:
            answer = replace(answer, label=row.label)
        if edits.note:
            answer = replace(answer, note=history.merged_note(row.revision, row.cells, answer))
        history = history.having_seen(row.revision, row.cells)
        if edits.label or edits.note:
            self._answers[key] = replace(answer, from_raters=False)
        if edits.label or edits.note or (row.revision and not history.revision):
            history = history.revised(key, answer.cells)
        self._histories[key] = history

    def _report(self, differences: _Differences) -> None:
        warnings = []
        if lost := differences.lost:
            warnings.append(f"{self.path} had lost {counted(len(lost), 'label')}, now put back{self._numbers(lost)}.")
        if older := differences.older:
            answers = counted(len(older), "older answer")
            warnings.append(
                f"{self.path} was saved with {answers}{self._numbers(older)}. What is newer stands. "
                "To change one back, use the page, or open the file afresh."
            )
        self.notices += warn_all(warnings)
        if edited := differences.edited:
            self.notices.append(f"Took in {counted(len(edited), 'label')} from {self.path}{self._numbers(edited)}.")

    def _numbers(self, keys: list[str]) -> str:
        """Return the page's numbers for some cases, in brackets."""
        wanted = set(keys)
        numbers = [str(number) for number, key in enumerate(self.asked, 1) if key in wanted]
        if not numbers:
            return ""
        return f" ({'case' if len(numbers) == 1 else 'cases'} {listed(numbers, most=12)})"

    def _digest_on_disk(self) -> bytes:
        """Return a hash of the file's contents, or no bytes if it is absent or empty."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        return sha256(data).digest() if data else b""


def case_key(cells: Cells, form: LabelForm) -> str:
    """Return a key that changes with a case's texts or the question, and reveals nothing about them."""
    return opaque_id("k", as_json(cells), as_json(form.question_cells))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from labelling in a file. The system frees the lock if this one is killed."""
    real = path.resolve()
    try:
        lock = FileLock(real.with_name(f".{real.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another `evenhand label` has {path} open. Use the address that it printed, or stop it first."
        ) from None
    with lock:
        yield
