"""The hidden backup of a labels file, which tells an edit in a spreadsheet from an old copy that one has saved.

Each row that the page writes names its revision, and the backup knows what every revision said. A cell is an edit only
if no copy of its revision has held that text. Otherwise it may be an old copy, and changes nothing. Each edit makes a
new revision, so an edit back is told from an old copy by being made in that one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex

from pydantic_core import to_jsonable_python

from evenhand.core.errors import InputError
from evenhand.core.text import as_json, as_text, caseless, listed
from evenhand.data.cases.escapes import unescaped_text
from evenhand.data.files import Row
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.jobs.labels.sampling import opaque_id
from evenhand.jobs.labels.tables import comparable_text, plain_number

BACKUP_FORMAT = "evenhand-labels-backup"
BACKUP_VERSION = 2
REVISION_COLUMN = "label_revision"
STATUS_COLUMN = "label_status"
"""In a file of settled labels, it says where each label came from."""
GAPS_COLUMN = "label_gaps"
"""In a settled file, how many drawn rows were missing from the raters' files."""
SIDES_COLUMN = "label_sides"
BOTH_WAYS = "both ways"
"""In a file of settled labels, this marks a pair whose raters had one id for both orders of its sides."""
OUTPUT_COLUMNS = ("output", "output_a", "output_b", "messages")

LabelValue = str | list[str] | None
"""An option's value or, for a checklist, the ids of the items found. None is no label."""


@dataclass(frozen=True, slots=True)
class AnswerCells:
    """The text of a row's label and note. An empty label is none, and a note is None if there is no such column."""

    label: str
    note: str | None

    @classmethod
    def in_row(cls, row: Row, label_column: str) -> "AnswerCells":
        note = unescaped_text(row, "note") if row.has("note") else None
        return cls(label=(row.text(label_column) or "").strip(), note=note)

    def has_label_of(self, other: "AnswerCells") -> bool:
        return _spelling(self.label).casefold() == _spelling(other.label).casefold()

    def has_note_of(self, other: "AnswerCells") -> bool:
        return _spelling(self.note or "") == _spelling(other.note or "")


def _spelling(text: str) -> str:
    return plain_number(text) or " ".join(text.split())


@dataclass(frozen=True, slots=True)
class RaterAnswer:
    """What a rater has said about one case: a label, a note, and whether they skipped it.

    In a file that settles several raters' labels, one that is `from_raters` is what they all said, and follows them.
    """

    label: LabelValue = None
    note: str = ""
    skipped: bool = False
    from_raters: bool = False

    @property
    def cells(self) -> AnswerCells:
        return AnswerCells(label="" if self.label is None else as_text(self.label), note=self.note)


@dataclass(frozen=True, slots=True)
class RowEdits:
    """Whether someone has changed a row's label, and its note, since that copy of the row was last seen."""

    label: bool
    note: bool


@dataclass(frozen=True, slots=True)
class AnswerHistory:
    """What each copy of one case's row has said.

    Attributes:
        revision: The name of the newest revision. It is empty for a row that the page has never changed or added.
        copies: For each revision, its cells as they were written.
        edited: For each revision, the cells of the edited copies that have been taken in.
        id: The case's id. It is None once the case is no longer in the file, as when the question has changed.
        outputs: A hash of the case's outputs, so that another file with the same ids is not taken for this one.
        quantities: The case's cells that a spreadsheet could respell, by their column.
        status: In a file of settled labels, the newest status.
    """

    revision: str = ""
    copies: dict[str, AnswerCells] = field(default_factory=dict)
    id: str | None = None
    outputs: str = ""
    edited: dict[str, list[AnswerCells]] = field(default_factory=dict)
    quantities: dict[str, str] = field(default_factory=dict)
    status: str = ""

    def _held_by(self, revision: str) -> list[AnswerCells]:
        return [self.copies[revision], *self.edited.get(revision, ())] if revision in self.copies else []

    def edits_in(self, revision: str, cells: AnswerCells) -> RowEdits:
        """Return which of a row's cells are new. An emptied label is never one, since it may be a lost one."""
        known = self.copies.get(revision)
        earlier = self._held_by(revision)
        if known is None and not revision:  # The column was deleted, so it could be a copy of any revision.
            earlier = list(self.copies.values())
        is_new_label = bool(cells.label) and not any(map(cells.has_label_of, earlier))
        may_erase_note = known is not None and cells.note is not None and bool(cells.label or not known.label)
        is_new_note = (bool(cells.note) or may_erase_note) and not any(map(cells.has_note_of, earlier))
        return RowEdits(label=is_new_label, note=is_new_note)

    def merged_note(self, revision: str, cells: AnswerCells, newest: RaterAnswer) -> str:
        """Return the note that an edited copy has, after the newest note if that copy never held it."""
        held, note = self._held_by(revision), cells.note or ""
        has_seen_newest = any(map(newest.cells.has_note_of, held)) if held else not self.copies
        return note if has_seen_newest or newest.note in note else f"{newest.note}\n{note}".strip()

    def having_seen(self, revision: str, cells: AnswerCells) -> "AnswerHistory":
        """Return the history with a copy's edits noted, so that they are not new when it is saved again."""
        known = self.copies.get(revision)
        if known is None and not revision and self.copies:
            return self
        if known is None:
            return replace(self, copies=self.copies | {revision: cells})
        edits = self.edits_in(revision, cells)
        if not (edits.label or edits.note):
            return self
        cells = AnswerCells(cells.label if edits.label else known.label, cells.note if edits.note else known.note)
        return replace(self, edited=self.edited | {revision: [*self.edited.get(revision, ()), cells]})

    def is_forked_by(self, key: str, revision: str, cells: AnswerCells) -> bool:
        """Return whether another page made a revision: it follows one that this page followed with something else.

        One that follows the newest proves nothing, since a crash can leave a file ahead of its backup.
        """
        if not revision or revision in self.copies:
            return False
        cells = replace(cells, note=cells.note or "")
        older = (replace(self, revision=each) for each in self.copies if each != self.revision)
        return any(each.revised(key, cells).revision == revision for each in older)

    def has_made(self, key: str, revision: str, cells: AnswerCells) -> bool:
        """Return whether this page wrote a revision, even if a crash then kept it from the backup."""
        return revision in self.copies or self.revised(key, replace(cells, note=cells.note or "")).revision == revision

    def revised(self, key: str, cells: AnswerCells) -> "AnswerHistory":
        """Return the history with a new revision. Its name follows from the case's key and all that came before.

        The first is random, so that two raters' pages differ even where their answers do not.
        """
        revision = opaque_id("r", key, self.revision or token_hex(8), as_json(cells))[:9]
        return replace(self, revision=revision, copies=self.copies | {revision: cells})


@dataclass(frozen=True, slots=True)
class LabelBackup:
    """The contents of the backup. Version 1 had only the answers.

    Attributes:
        answers: The newest answer to each case, by a key that reveals nothing about the case.
        histories: What the copies of each case's row have said, by the same key.
        rater: Whose answers they are, if they said.
    """

    answers: dict[str, RaterAnswer]
    histories: dict[str, AnswerHistory] = field(default_factory=dict)
    rater: str | None = None

    @classmethod
    def beside(cls, labels: Path) -> "LabelBackup | None":
        """Read the backup of a labels file, if there is one."""
        path = backup_path(labels)
        return read_versioned(path, cls, BACKUP_FORMAT, BACKUP_VERSION, "backup of labels") if path.is_file() else None

    def refuse_if_anothers(
        self, labels: Path, raters: Iterable[str], rows: Iterable[tuple[str, str, AnswerCells]]
    ) -> None:
        """Refuse to fill one rater's file with another's answers. `rows` has each row's key, revision and cells."""
        known = [(key, mark, cells) for key, mark, cells in rows if key in self.histories]
        names = sorted({name.strip() for name in raters} - {""})
        if all(answer.label is None for answer in self.answers.values()):
            return
        if self.rater and names:
            if caseless(self.rater.strip()) in map(caseless, names):
                return
            cause = f"names {listed(map(repr, names))}, but its backup holds the labels of {self.rater!r}"
        elif self._are_another_pages([row for row in known if row[1]]):
            cause = "is from another labelling page than its backup"
        elif self._would_fill_unmarked(known):
            cause = f"lacks labels that its backup holds, and has no `{REVISION_COLUMN}` to show that they are its own"
        else:
            return
        raise InputError(
            f"{labels} {cause}. If one rater's file was saved over another's, give it a name of its own, and put the "
            f"other back. To use it as it is, stop any `evenhand label` on it and move {backup_path(labels).name} away."
        )

    def _are_another_pages(self, marked: Sequence[tuple[str, str, AnswerCells]]) -> bool:
        is_forked = any(self.histories[key].is_forked_by(key, mark, cells) for key, mark, cells in marked)
        is_known = any(self.histories[key].has_made(key, mark, cells) for key, mark, cells in marked)
        return is_forked or (bool(marked) and not is_known)

    def _would_fill_unmarked(self, rows: Sequence[tuple[str, str, AnswerCells]]) -> bool:
        """A file with no revisions can be an old copy only if the page began with such a file."""
        if any(mark or "" in self.histories[key].copies for key, mark, _ in rows):
            return False
        return any(self.answers.get(key, RaterAnswer()).cells.label and not cells.label for key, _, cells in rows)

    def save_beside(self, labels: Path) -> None:
        with atomic_write(backup_path(labels)) as file:
            file.write(as_json({"format": BACKUP_FORMAT, "version": BACKUP_VERSION, **to_jsonable_python(self)}))


def backup_path(labels: Path) -> Path:
    real = labels.resolve()
    return real.with_name(f".{real.name}.backup")


def revision_in(row: Row) -> str:
    """Return the name of a row's revision, without the hashes of its texts that follow it."""
    return (row.text(REVISION_COLUMN) or "").strip().partition(" ")[0]


def outputs_hash(cells: Mapping[str, object]) -> str:
    """Return a hash of a row's outputs that a trip through a spreadsheet seldom changes."""
    values = (cells.get(name) for name in OUTPUT_COLUMNS)
    return opaque_id("o", *(plain_number(value) or comparable_text(value) for value in values))
