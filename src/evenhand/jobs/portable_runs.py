"""Exporting a run as one file, and adding such files to the records."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.images import digests_in
from evenhand.core.settings import Settings
from evenhand.jobs.grade.cohort import FORGOTTEN, GradeReference, Grades
from evenhand.jobs.grade.state import ExportedState, StateConflict, merge_with_revisions, record_up_to
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.stored_runs import current_settings, recorded_runs, restored
from evenhand.jobs.targets.base import OUTPUTS, Output
from evenhand.llm.gateway.current import open_run
from evenhand.store.conversation_record import ConversationRecord
from evenhand.store.conversations import ConversationStore, merge_record
from evenhand.store.database import Database
from evenhand.store.names import NameStore
from evenhand.store.records import RunInfo, RunStore, delete_runs, open_records
from evenhand.store.run_files import SUFFIX, RunFile, RunPart, is_run_file, names_a_file, write_run_file
from evenhand.store.run_rows import RunRow, RunRows, RunWriter, hold_still, progress_of
from evenhand.store.stored import StoredEvaluation, stored_evaluations

_APART = "Nothing was imported. Use the file in place of an id, or import it into another records_dir."


@check_arguments
def export_run(run: str | None, path: str | PathLike[str]) -> str:
    """Write a run as one file, which works wherever its id does, and return that id.

    Args:
        run: The run's id. None is the last run.
        path: The file to write, such as "run.evenhand". It may replace an exported run, but no other file.
    """
    return export_from(current_settings(), run, Path(path))


aexport_run = async_twin(export_run)


@check_arguments
def import_runs(*paths: str | PathLike[str]) -> list[str]:
    """Add exported runs to the records, all or none, and return the ids of those that were not there already.

    Args:
        paths: The files, given one by one.
    """
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError("`paths` must each be a path, given one by one.")
    if (run := open_run()) and run.dry_run:
        return []
    return import_into(current_settings(), [Path(path) for path in paths]).imported


aimport_runs = async_twin(import_runs)


def export_from(settings: Settings, run: str | None, path: Path) -> str:
    """Export a run from the records that some settings name, and return its id."""
    if run is not None and names_a_file(run):
        file = RunFile(run)
        return _export(file, file.run, path)
    with recorded_runs(settings) as runs:
        hold_still(runs.database)
        return _export(runs.database, run, path)


def _export(database: Database, run: str | None, path: Path) -> str:
    info = RunStore(database).find(run)
    _check_replaceable(path, database.path)
    try:
        write_run_file(path, _parts_of(database, info))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The run {info.id} cannot be exported: {error}.") from None
    return info.id


def _check_replaceable(path: Path, source: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    if path.samefile(source):
        raise InputError(f"Cannot write {path}: it is also the input. Choose another name.")
    if not is_run_file(path):
        raise InputError(f"Cannot write {path}: it exists, and is no exported run. Choose a name such as run{SUFFIX}.")


def _parts_of(database: Database, info: RunInfo) -> Iterator[RunPart]:
    """Yield all that a run's file holds. Conversations are read twice, so that only one is ever in memory."""
    store, rows = ConversationStore(database), RunRows(database, info.id)
    references = _grade_references(database, info)
    yield from rows
    checklists: dict[str, str] = {}
    for record in _conversations(store, references.values()):
        checklists |= _checklists_of(record, store)
        yield from rows.images(digest for turn in record.turns for digest in digests_in(turn.text))
    for fingerprint, text in checklists.items():
        yield RunRow("checklists", {"fingerprint": fingerprint, "data": text})
    yield from _conversations(store, references.values())


def _grade_references(database: Database, info: RunInfo) -> dict[int, GradeReference]:
    """Return the run's references to conversations' records, by their ids as items."""
    return {
        item: reference
        for stored in stored_evaluations(database, info, Grades.kind)
        for item, reference in stored.items(GradeReference).with_ids()
        if not reference.fault and reference != FORGOTTEN
    }


def _conversations(store: ConversationStore, references: Iterable[GradeReference]) -> Iterator[ConversationRecord]:
    """Yield the record of each conversation that a run graded, without the messages that came after that."""
    revisions: dict[str, list[int | None]] = {}
    for reference in references:
        revisions.setdefault(reference.id, []).append(reference.revision)
    for id, own in revisions.items():
        record = store.load(id)
        if record.checklist is None:
            raise InputError(
                f"The run still names the conversation {id!r}, which an earlier release deleted. "
                "To erase what is left of it, give its id to `evenhand forget`."
            )
        # Where the run issued no grade, its report shows the record as it stands.
        yield record if None in own else record_up_to(record, max(filter(None, own)))


def _checklists_of(record: ConversationRecord, store: ConversationStore) -> dict[str, str]:
    fingerprints = [record.checklist or "", *(grade["checklist"] for grade in record.grades)]
    return {fingerprint: store.checklist(fingerprint) for fingerprint in fingerprints}


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedRuns:
    """The ids of the runs that an import added or completed, and of those that the records had already."""

    imported: list[str]
    present: list[str]


@dataclass(frozen=True, slots=True)
class _Arrival:
    """A file whose run is to be added."""

    file: RunFile
    info: RunInfo

    @classmethod
    def read(cls, path: Path) -> "_Arrival":
        """Open a file and read all of it, so that nothing which cannot be read gets into the records."""
        file = RunFile(path)
        with file.refusing_damage():
            info = RunStore(file).find(file.run)
            for stored in stored_evaluations(file, info):
                _read_through(stored)
            names = NameStore(file)
            for name in names.all():
                names.work(name)
            store = ConversationStore(file)
            for record in _conversations(store, _grade_references(file, info).values()):
                ExportedState(record, _checklists_of(record, store)).check_references()
        return cls(file, info)

    def supersedes(self, database: Database) -> bool:
        """Return whether it is a later copy of a run that had not ended when it came into `database`."""
        if RunStore(database).find(self.info.id).started != self.info.started:
            raise InputError(f"{self.file.path} holds a run {self.info.id}, and another run has that id. {_APART}")
        theirs, ours = progress_of(self.file, self.info.id), progress_of(database, self.info.id)
        return theirs > ours and not ours.has_ended

    def add_to(self, connection: sqlite3.Connection) -> None:
        """Store the run, with its conversations merged into any records of them that are here."""
        store, references = ConversationStore(self.file), _grade_references(self.file, self.info)
        revisions = {
            record.id: self._merge(connection, record, store) for record in _conversations(store, references.values())
        }
        renumbered = {
            item: replace(reference, revision=revisions[reference.id][reference.revision])
            for item, reference in references.items()
            if reference.revision
        }
        writer = RunWriter(connection)
        for row in RunRows(self.file, self.info.id, renumbered):
            if row.table == "runs":  # With a clock that is ahead, it would stay "the last run" after later ones.
                row.values["updated"] = min(row.values["updated"], time.time())
            writer.add(row)

    def _merge(
        self, connection: sqlite3.Connection, theirs: ConversationRecord, store: ConversationStore
    ) -> dict[int, int]:
        """Merge a conversation into the records, and return the revision that each of its grades has there."""
        revisions: dict[int, int] = {}

        def combine(ours: ConversationRecord) -> ConversationRecord:
            merged, renumbered = merge_with_revisions(ours, theirs)
            revisions.update(renumbered)
            return merged

        try:
            merge_record(connection, theirs.id, _checklists_of(theirs, store), combine, store.images_in(theirs.turns))
        except StateConflict as conflict:
            raise InputError(
                f"{self.file.path}: {conflict.what} of the conversation {theirs.id!r} differs from the one on record. "
                f"{_APART}"
            ) from None
        return revisions


def _read_through(stored: StoredEvaluation) -> None:
    evaluation = restored(stored)
    items = stored.items(Output if stored.kind == OUTPUTS else object) if evaluation is None else evaluation.cases
    for _ in items:
        pass


def import_into(settings: Settings, paths: Sequence[Path]) -> ImportedRuns:
    """Add runs' files to the records that some settings name, in one transaction."""
    arrivals: dict[str, _Arrival] = {}
    for arrival in map(_Arrival.read, paths):
        earlier = arrivals.get(arrival.info.id)
        if earlier is None or arrival.supersedes(earlier.file):
            arrivals[arrival.info.id] = arrival
    if not arrivals:
        return ImportedRuns(imported=[], present=[])
    with closing(open_records(settings.records_dir)) as database:
        imported = database.write(partial(_add_all, list(arrivals.values()), database)).result()
    return ImportedRuns(imported=imported, present=[id for id in arrivals if id not in imported])


def _add_all(arrivals: Sequence[_Arrival], database: Database, connection: sqlite3.Connection) -> list[str]:
    """The records are read under the write lock, so that two imports at once cannot both add a run."""
    runs = RunStore(database)
    outdated = [each.info.id for each in arrivals if runs.has(each.info.id) and each.supersedes(database)]
    wanted = [each for each in arrivals if each.info.id in outdated or not runs.has(each.info.id)]
    if outdated:
        delete_runs(connection, outdated)
    for arrival in sorted(wanted, key=lambda each: each.info.started):
        arrival.add_to(connection)
    return [each.info.id for each in wanted]
