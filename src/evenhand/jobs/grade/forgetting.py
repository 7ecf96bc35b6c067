"""Deleting conversations, and all that the runs which graded them say of them."""

from collections.abc import Collection

from evenhand.core.errors import InputError
from evenhand.jobs.grade.cohort import FORGOTTEN, GradeReference, Grades
from evenhand.jobs.grade.history import forget_replies, not_on_record
from evenhand.jobs.lifecycle import async_twin
from evenhand.llm.gateway import current_run
from evenhand.store.conversations import ConversationStore
from evenhand.store.evaluations import Erasure, PendingRecords, erase
from evenhand.store.records import RunStore
from evenhand.store.stored import StoredEvaluation, stored_evaluations


def forget_conversation(*ids: str | int) -> None:
    """Delete conversations for good: their messages, facts, grades and cached replies.

    Each run that graded one loses its id, and has its figures worked out again from the other conversations.

    Args:
        ids: The conversations' ids, given one by one.
    """
    if not all(isinstance(id, str | int) for id in ids):
        raise InputError("`ids` must each be text or a whole number, given one by one.")
    names = [str(id).strip() for id in ids]
    run = current_run()
    if run.dry_run or not names:
        return
    store = ConversationStore(run.records)
    known = {id for id in names if store.load(id).checklist is not None}
    run.journal.wait()
    # Runs are searched even for an id that has no record, so that a deletion which was interrupted can be finished.
    known |= _erase_from_runs(store, set(names))
    store.forget(names)  # It comes after the erasures, because it rewrites the file.
    forget_replies(names)
    if absent := [id for id in names if id not in known]:
        raise not_on_record(store, absent[0])


aforget_conversation = async_twin(forget_conversation)


def _erase_from_runs(store: ConversationStore, forgotten: Collection[str]) -> set[str]:
    """Erase the conversations from every run, and return the ids that were found there.

    An earlier release left in its runs the conversations that it deleted. Those are erased too.
    """
    on_record = set(store.ids())

    def is_gone(row: GradeReference) -> bool:
        if row.id in forgotten:
            return True
        # It is looked up again, because another process may have recorded it since the ids were read.
        return not row.fault and row.id not in on_record and store.load(row.id).checklist is None

    erased_ids: set[str] = set()
    erasures = []
    for run in RunStore(store.database).newest():
        for stored in stored_evaluations(store.database, run, Grades.kind):
            rows = stored.items(GradeReference).with_ids()
            gone = {item_id: row.id for item_id, row in rows if is_gone(row)}
            if gone:
                erased_ids.update(gone.values())
                erasures.append(Erasure(run.id, list(gone), _replacement(stored, forgotten, len(gone))))
    if erasures:
        store.database.write(lambda connection: erase(connection, erasures)).result()
    return erased_ids


def _replacement(stored: StoredEvaluation, forgotten: Collection[str], count: int) -> PendingRecords:
    """Return what to record in place of `count` erased rows.

    A finished job gets a new summary. An unfinished one may yet write a summary that counts them, so it gets a
    placeholder for each.
    """
    records = PendingRecords()
    if stored.finished:
        records.finish(stored.key, stored.kind, Grades.restore(stored, forgotten))
    else:
        for _ in range(count):
            records.add(stored.key, stored.kind, FORGOTTEN)
    return records
