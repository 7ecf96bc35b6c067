"""The labels file while it is filled in. People may edit it meanwhile, so it is read again before each change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_json, counted, shorten
from evenhand.data.files import Row, Rows, read_rows
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.jobs.labels.sampling import Cells, Pool, blind
from evenhand.jobs.labels.tables import ESCAPED, gist, write_table, written
from evenhand.jobs.trust.label.forms import LabelForm, LabelValue

BACKUP_FORMAT, BACKUP_VERSION = "evenhand-labels-backup", 1
_OUTPUTS = ("output", "output_a", "output_b", "messages")
Face = tuple[int, Cells]
"""A row as the source gives it, with its item's place there."""


@dataclass(frozen=True, slots=True)
class RaterAnswer:
    label: LabelValue = None
    note: str = ""
    skipped: bool = False


@dataclass(frozen=True, slots=True)
class _Backup:
    answers: dict[str, RaterAnswer]


@dataclass(slots=True)
class LabelEntry:
    place: int
    cells: Cells
    added: Cells = field(default_factory=dict)
    """The columns that someone added to the file."""


class LabelFile:
    """A spreadsheet that had the file open can save an old copy over it, so a hidden file has the answers too."""

    def __init__(self, path: Path, pool: Pool[Any], form: LabelForm, n: int, seed: int) -> None:
        self.path, self.form, self._pool = path, form, pool
        self._backup, self._digest = _beside(path, "backup"), b""
        self.entries: dict[str, LabelEntry] = {}
        """By a key that changes with the texts or the question, and gives nothing away."""
        self._answers: dict[str, RaterAnswer] = {}
        if path.exists() and self._backup.exists():  # Deleting the file is how to start again.
            kept = read_versioned(self._backup, _Backup, BACKUP_FORMAT, BACKUP_VERSION, "backup of labels")
            self._answers = kept.answers
        drawn = pool.draw(n, seed)
        self._refresh()
        taken = {entry.place for entry in self.entries.values()}
        for place in [place for place in drawn if place not in taken][: max(n - len(taken), 0)]:
            self.entries[self._key(drawn[place])] = LabelEntry(place, drawn[place])
        turns = {place: turn for turn, place in enumerate(drawn)}  # Random again, if someone has sorted the file.
        self.entries = dict(sorted(self.entries.items(), key=lambda each: turns.get(each[1].place, -1)))
        self.save({})

    @classmethod
    @contextmanager
    def opened(cls, path: Path, pool: Pool[Any], form: LabelForm, n: int, seed: int) -> Iterator["LabelFile"]:
        """For one process at a time. The system lets go of the lock if that is killed."""
        try:
            lock = FileLock(_beside(path, "lock")).acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another `evenhand label` has {path} open. Use the address that it printed, or stop it first."
            ) from None
        with lock:
            yield cls(path, pool, form, n, seed)

    def answer(self, key: str) -> RaterAnswer:
        return self._answers.get(key, RaterAnswer())

    @property
    def labelled(self) -> int:
        return sum(self.answer(key).label is not None for key in self.entries)

    @property
    def skipped(self) -> list[str]:
        return [key for key in self.entries if self.answer(key).skipped and self.answer(key).label is None]

    def save(self, changes: dict[str, RaterAnswer]) -> None:
        """They are on disk when it returns."""
        answers = self._answers | changes

        def row(entry: LabelEntry, answer: RaterAnswer) -> Cells:
            given = {self.form.column: "" if answer.label is None else answer.label, "note": answer.note}
            return entry.cells | given | entry.added | self.form.terms

        write_table(self.path, (row(entry, answers.get(key, RaterAnswer())) for key, entry in self.entries.items()))
        self._answers, self._digest = answers, self._on_disk()
        with atomic_write(self._backup) as file:
            file.write(as_json({"format": BACKUP_FORMAT, "version": BACKUP_VERSION, **asdict(_Backup(answers))}))

    def sync(self) -> None:
        """Take in what others have done to the file, and put back any label that it lacks. A fault changes nothing."""
        if self._refresh():
            self.save({})

    def _refresh(self) -> bool:
        if (digest := self._on_disk()) == self._digest:
            return False
        read = self._read() if digest else {}
        lost = 0
        for key, entry in (self.entries | {key: entry for key, (entry, _) in read.items()}).items():
            given, known = read[key][1] if key in read else RaterAnswer(), self.answer(key)
            if given.label is None:
                lost += known.label is not None
                given = replace(known, note=given.note or known.note)
            self.entries[key], self._answers[key] = entry, given
        self._digest = digest
        warn_all([f"{self.path} had lost {counted(lost, 'label')}, now put back."] if lost else ())
        return bool(lost)

    def _read(self) -> dict[str, tuple[LabelEntry, RaterAnswer]]:
        try:
            table = read_rows(self.path, ("id", self.form.column), ("note", *_OUTPUTS, ESCAPED, *self.form.terms))
        except InputError as error:
            raise InputError(f"{error} It was left alone: mend it, or choose another name with --output.") from None
        rows = list(table)
        for row in rows:
            self._check_terms(row)
        read: dict[str, tuple[LabelEntry, RaterAnswer]] = {}
        numbers: dict[int, int] = {}
        for row, (place, cells), label in zip(rows, self._faces(table, rows), self.form.read(rows), strict=True):
            if (first := numbers.setdefault(place, row.number)) != row.number:
                raise row.error(f"it is the same case as row {first}. Keep one.")
            own = (*cells, self.form.column, "id", "note", ESCAPED, *self.form.terms)
            added = {name: written(row, name) for name in table.columns if name not in own}
            read[self._key(cells)] = LabelEntry(place, cells, added), RaterAnswer(label, written(row, "note"))
        return read

    def _check_terms(self, row: Row) -> None:
        for name, now in self.form.terms.items() if row.text(self.form.column) else ():
            if (then := written(row, name)) and gist(then) != gist(now):
                raise row.error(
                    f"its label answers another question: `{name}` is {shorten(then, 80)!r}. Give the options that it "
                    "was labelled with, or choose another name with --output. If only the wording changed, delete "
                    "that column."
                )

    def _faces(self, table: Rows, rows: Sequence[Row]) -> list[Face]:
        """The case of each row: by its id and texts or, as a spreadsheet makes 7 of 007, by its texts alone."""
        _, model = next(iter(self._pool))
        names = [name for name in model if name in table.columns and name not in ("id", "prompt_id")]
        texts = {row.number: tuple(gist(row.text(name)) for name in names) for row in rows}
        found: dict[int, Face] = {}
        differs: dict[int, str] = {}

        def gists(cells: Cells) -> tuple[str, ...]:
            return tuple(gist(cells[name]) for name in names)

        faces: Iterable[Face]
        for faces in ([(entry.place, entry.cells) for entry in self.entries.values()], self._pool):
            numbers = {written(row, "id"): row.number for row in rows if row.number not in found}
            for place, cells in faces if numbers else ():
                if number := numbers.get(str(cells["id"])):
                    both = zip(names, gists(cells), texts[number], strict=True)
                    if changed := [name for name, ours, theirs in both if ours != theirs]:
                        differs[number] = changed[0]
                    else:
                        found[number] = place, cells
        alike: defaultdict[tuple[str, ...], list[Face]] = defaultdict(list)
        left = {texts[row.number] for row in rows if row.number not in found}
        for place, cells in self._pool if left and set(names) & set(_OUTPUTS) else ():
            if (own := gists(cells)) in left:
                alike[own].append((place, cells))
        for row in (row for row in rows if row.number not in found):
            if len(alike[texts[row.number]]) != 1:
                raise self._stray(row, differs.get(row.number))
            (found[row.number],) = alike[texts[row.number]]
        return [found[row.number] for row in rows]

    def _stray(self, row: Row, differs: str | None) -> InputError:
        id, source = shorten(written(row, "id"), 40), self._pool.name
        other = "If these are labels for other cases, choose another name with --output."
        if differs is None:
            return row.error(f"the id {id!r} matches no case of {source}. {other}")
        return row.error(
            f"its {differs} is not the one that has id {id!r} in {source}. {other} "
            f"If only a spreadsheet changed the text, delete the {differs} column, and it will be written again."
        )

    def _key(self, cells: Cells) -> str:
        return blind("k", as_json(cells), as_json(self.form.terms))

    def _on_disk(self) -> bytes:
        """Empty for a file that is absent or empty."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        return data and sha256(data).digest()


def _beside(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f".{real.name}.{suffix}")
