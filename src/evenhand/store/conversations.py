"""Reading and writing conversations' records in the database.

Where two processes answer the same question, the first answer stands for both.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from evenhand.core.errors import InputError
from evenhand.core.images import Image, digests_in
from evenhand.core.secrets import hide
from evenhand.data.chats.messages import MAX_MESSAGES
from evenhand.store.conversation_record import (
    ConversationRecord,
    DimensionScore,
    Fact,
    Miss,
    ScopeAnswers,
    Turn,
    differs,
    edit_refused,
    now,
)
from evenhand.store.database import Database, await_write
from evenhand.store.images import find_images, save_images
from evenhand.store.texts import sweep_unused_images

T = TypeVar("T")

MAX_CONTEXT_TURNS = 20
"""The most earlier messages that are ever shown to a judge with a turn."""

_CHILD_TABLES = ("turns", "answered", "facts", "judgments", "grades")
# Every part of a record is selected in the same five columns, so that one statement can read any set of parts: the
# kind of row, a number to order by, a key, and two columns of data.
_SELECT = {
    "heading": "SELECT 'heading', 0, checklist, metadata, changed FROM conversations WHERE id = ?1",
    "turns": "SELECT 'turn', turn, role, text, '' FROM turns WHERE conversation = ?1",
    "answered": "SELECT 'answered', 0, scope || ' ' || judge, questions, reasons FROM answered WHERE conversation = ?1",
    "facts": "SELECT 'fact', id, '', data, '' FROM facts WHERE conversation = ?1",
    "judgments": "SELECT 'judgment', 0, key, data, '' FROM judgments WHERE conversation = ?1",
    "grades": "SELECT 'grade', revision, '', data, '' FROM grades WHERE conversation = ?1",
}


class ConversationForgotten(InputError):
    """The record was deleted while a judge was reading it."""


class EarlierTurnArrived(Exception):
    """Turn 0 arrived while a judge was reading the conversation as if it began at 1."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AddedTurn:
    """A message that has just been stored, and what can be judged because of it."""

    turn: int
    record: ConversationRecord
    """Only as much of the record as `ready` needs, so that a message costs the same however many came before it."""
    ready: range
    """The turns to judge now: this one and any that are still unread, as far as the first gap."""
    first_turn: int
    """The number that the conversation starts from."""


@dataclass(frozen=True, slots=True)
class ConversationStore:
    """The conversations in one database. Each method that writes is one transaction.

    A `checklist` argument is a checklist's fingerprint and its JSON, as `Checklist.stored` gives them.
    """

    database: Database

    def ids(self) -> list[str]:
        """Return the id of every conversation."""
        return [row[0] for row in self.database.read("SELECT id FROM conversations")]

    def metadata(self) -> dict[str, dict[str, Any]]:
        """Return the metadata of every conversation, by id."""
        rows = self.database.read("SELECT id, metadata FROM conversations")
        return {id: json.loads(data or "{}") for id, data in rows}

    def checklist(self, fingerprint: str) -> str:
        """Return a stored checklist as JSON."""
        rows = self.database.read("SELECT data FROM checklists WHERE fingerprint = ?", [fingerprint])
        return str(rows[0]["data"])

    def copy_from(self, other: "ConversationStore", id: str) -> None:
        """Copy one record from another store, unless it is here already."""
        if self.database.read("SELECT 1 FROM conversations WHERE id = ?", [id]):
            return
        tables = {"conversations": other.database.read("SELECT * FROM conversations WHERE id = ?", [id])}
        for table in _CHILD_TABLES:
            tables[table] = other.database.read(f"SELECT * FROM {table} WHERE conversation = ?", [id])
        tables["checklists"] = other.database.read("SELECT * FROM checklists")
        self.database.write(partial(_insert_copies, tables)).result()
        if images := other.images_in(other.load_turns(id).turns):
            self.database.write(lambda db: save_images(db, images)).result()

    def images_in(self, turns: Iterable[Turn]) -> list[Image]:
        """Return the stored images that some turns mark."""
        digests = [digest for turn in turns for digest in digests_in(turn.text)]
        return list(find_images(self.database, digests).values()) if digests else []

    def load_turns(self, id: str) -> ConversationRecord:
        """Return a record that holds only the conversation's turns."""
        return _record_from(id, self.database.read(_select_parts(["turns"]), [id]))

    def load(self, id: str) -> ConversationRecord:
        """Return a whole record, which is empty if the id is unknown.

        It is read in one statement, so it is consistent whatever other processes are writing.
        """
        return _record_from(id, self.database.read(_select_parts(_SELECT), [id]))

    async def add_turn(
        self, id: str, checklist: tuple[str, str], turn: int | None, role: str, text: str, images: Sequence[Image] = ()
    ) -> AddedTurn:
        """Store one message under its number or, with no number, as the next turn. `images` are those it marks."""

        def change(db: sqlite3.Connection) -> AddedTurn:
            # This is read first, so that the caller sees which checklist was in use until now.
            record = _read_parts(db, id, "heading", "facts")
            _use_checklist(db, id, checklist)
            number = _next_turn(db, id) if turn is None else turn
            is_new = _insert_turn(db, id, Turn(number, role, text))
            save_images(db, images)
            ready = _ready_turns(db, id, number, is_new=is_new)
            scopes = {*map(str, ready), *(fact.scope for fact in record.facts)}
            recent = _record_from(id, [*_turn_rows_with_context(db, id, ready), *_answer_rows(db, id, scopes)])
            record = replace(record, turns=sorted(recent.turns), answered=recent.answered, reasons=recent.reasons)
            return AddedTurn(turn=number, record=record, ready=ready, first_turn=_first_turn(db, id))

        return await self._write(change)

    async def add_turns(
        self, id: str, checklist: tuple[str, str], turns: Iterable[Turn], images: Sequence[Image] = ()
    ) -> None:
        """Store several numbered messages with their images, and note the checklist as the one last used."""

        def change(db: sqlite3.Connection) -> None:
            _use_checklist(db, id, checklist)
            for turn in turns:
                _insert_turn(db, id, turn)
            save_images(db, images)

        await self._write(change)

    async def add_answers(self, record: ConversationRecord, first_turn: int, answers: ScopeAnswers) -> None:
        """Store the answers of one reply, and update `record` with them and with any that were stored first.

        Raises:
            ConversationForgotten: The record has been deleted.
            EarlierTurnArrived: The conversation no longer starts from `first_turn`.
        """
        id, scope = record.id, answers.scope

        def change(db: sqlite3.Connection) -> None:
            _require_record(db, id)
            if _first_turn(db, id) != first_turn:
                raise EarlierTurnArrived
            stored = _read_parts(db, id, "facts", "judgments")
            record.facts = stored.facts
            record.judgments = stored.judgments
            in_scope = _record_from(id, _answer_rows(db, id, [scope]))
            record.answered[scope] = in_scope.answered.get(scope, {})
            record.reasons |= in_scope.reasons

            new = record.add_answers(answers)
            if new.questions:
                _insert_answered(db, id, scope, new.judge, new.questions, new.reasons)
            elif scope.isdigit():  # A row with no questions marks a turn that was tried, so later ones do not retry it.
                _insert_answered(db, id, scope, new.judge, questions=(), reasons=None)
            _insert_facts(db, id, new.facts)
            _insert_judgments(db, id, new.judgments)

        await self._write(change)

    async def add_metadata(self, id: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Add to a conversation's metadata, and return all of it."""

        def change(db: sqlite3.Connection) -> dict[str, Any]:
            combined = _read_parts(db, id, "heading").metadata | dict(metadata)
            sql = "UPDATE conversations SET metadata = ?, changed = ? WHERE id = ?"
            db.execute(sql, [json.dumps(combined), now("microseconds"), id])
            return combined

        return await self._write(change)

    async def add_correction(self, id: str, correction: Fact) -> Fact:
        """Store a person's correction, and return it with the time at which it was recorded."""

        def change(db: sqlite3.Connection) -> Fact:
            _require_record(db, id)
            # The latest correction stands, even if another machine's clock is ahead of this one's.
            earlier_times = [fact.recorded for fact in _read_parts(db, id, "facts").facts if fact.judge is None]
            dated = replace(correction, recorded=max([now("microseconds"), *earlier_times]))
            _insert_facts(db, id, [dated])
            return dated

        return await self._write(change)

    async def issue_grade(
        self, id: str, checklist: tuple[str, str], basis: str, grade: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Store a grade as the next revision, unless one has this basis already, and return what is stored."""

        def change(db: sqlite3.Connection) -> Any:
            _require_record(db, id)
            _use_checklist(db, id, checklist)
            revision = _scalar(db, "SELECT count(*) + 1 FROM grades WHERE conversation = ?", [id])
            _insert_grade(db, id, {**grade, "basis": basis, "revision": revision, "issued": now()})
            return _scalar(db, "SELECT data FROM grades WHERE conversation = ? AND basis = ?", [id, basis])

        stored: dict[str, Any] = json.loads(await self._write(change))
        return stored

    async def merge(
        self,
        id: str,
        checklists: Mapping[str, str],
        combine: Callable[[ConversationRecord], ConversationRecord],
        images: Sequence[Image] = (),
    ) -> ConversationRecord:
        """Replace a record by what `combine` makes of it, and return that. If `combine` raises, nothing changes.

        The new record must have all the old one's turns, and start with its facts and its grades. `checklists` has the
        JSON, by fingerprint, of each checklist that it refers to, and `images` the images that its turns mark.
        """
        return await self._write(lambda db: merge_record(db, id, checklists, combine, images))

    def forget(self, ids: Iterable[str]) -> None:
        """Delete records, and rewrite the database file so that none of their text is left in it."""

        def change(db: sqlite3.Connection) -> None:
            db.executemany("DELETE FROM conversations WHERE id = ?", [[id] for id in ids])
            sweep_unused_images(db)

        self.database.write(change).result()
        self.database.shrink()  # Zeroing deleted rows misses the copies left behind when pages were split.

    async def _write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        return await await_write(self.database.write(change))


def merge_record(
    db: sqlite3.Connection,
    id: str,
    checklists: Mapping[str, str],
    combine: Callable[[ConversationRecord], ConversationRecord],
    images: Sequence[Image] = (),
) -> ConversationRecord:
    """Do what `ConversationStore.merge` does, inside a transaction that is open."""
    old = _read_parts(db, id, *_SELECT)
    new = combine(old)
    if new == old:
        return old
    db.executemany("INSERT OR IGNORE INTO checklists VALUES (?, ?)", checklists.items())
    db.execute(
        "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT DO UPDATE SET checklist = ?2, metadata = ?3, changed = ?4",
        [id, new.checklist, json.dumps(new.metadata), new.changed],
    )
    turn_rows = [[id, turn.turn, turn.role, turn.text] for turn in new.turns]
    db.executemany("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", turn_rows)
    save_images(db, images)
    _replace_answered(db, id, new)
    _insert_facts(db, id, new.facts[len(old.facts) :])
    _insert_judgments(db, id, new.judgments)
    for grade in new.grades[len(old.grades) :]:
        _insert_grade(db, id, grade)
    return new


def _select_parts(parts: Iterable[str]) -> str:
    return " UNION ALL ".join(_SELECT[part] for part in parts) + " ORDER BY 2"


def _read_parts(db: sqlite3.Connection, id: str, *parts: str) -> ConversationRecord:
    return _record_from(id, db.execute(_select_parts(parts), [id]))


def _record_from(id: str, rows: Iterable[Sequence[Any]]) -> ConversationRecord:
    """Build a record from rows that the statements in `_SELECT` gave."""
    record = ConversationRecord(id)
    for kind, number, key, stored_data, stored_extra in rows:
        data, extra = hide(stored_data), hide(stored_extra)  # Earlier releases stored secrets as they came.
        match kind:
            case "turn":
                record.turns.append(Turn(number, key, data))
            case "answered":
                scope, _, judge = key.partition(" ")
                record.answered.setdefault(scope, {}).update(dict.fromkeys(data.split(), judge))
                if extra:
                    reasons = record.reasons.setdefault(scope, {})
                    for question, (turn, quote, reason) in json.loads(extra).items():
                        reasons[question] = Miss(turn, quote, reason)
            case "fact":
                record.facts.append(Fact(**json.loads(data)))
            case "judgment":
                record.judgments[key] = DimensionScore(**json.loads(data))
            case "grade":
                record.grades.append(json.loads(data))
            case "heading":
                record.checklist = key
                record.metadata = json.loads(data or "{}")
                record.changed = extra or ""
    return record


def _scalar(db: sqlite3.Connection, sql: str, values: Sequence[object]) -> Any:
    return db.execute(sql, values).fetchone()[0]


def _first_turn(db: sqlite3.Connection, id: str) -> int:
    first: int = _scalar(db, "SELECT min(turn) FROM turns WHERE conversation = ?", [id])
    return first


def _next_turn(db: sqlite3.Connection, id: str) -> int:
    last: int | None = _scalar(db, "SELECT max(turn) FROM turns WHERE conversation = ?", [id])
    return (last or 0) + 1


def _answer_rows(db: sqlite3.Connection, id: str, scopes: Iterable[str]) -> list[sqlite3.Row]:
    sql = f"{_SELECT['answered']} AND scope = ?2"
    return [row for scope in scopes for row in db.execute(sql, [id, scope])]


def _turn_rows_with_context(db: sqlite3.Connection, id: str, turns: range) -> list[sqlite3.Row]:
    """Return the rows of some turns, after those of the earlier turns that a judge may be shown with them."""
    sql = f"{_SELECT['turns']} AND turn < ?2 AND text != '' AND role != 'system' ORDER BY turn DESC LIMIT ?3"
    context = db.execute(sql, [id, turns.start, MAX_CONTEXT_TURNS]).fetchall()
    wanted = db.execute(f"{_SELECT['turns']} AND turn >= ?2 AND turn < ?3", [id, turns.start, turns.stop])
    return [*reversed(context), *wanted]


def _ready_turns(db: sqlite3.Connection, id: str, number: int, *, is_new: bool) -> range:
    """Return the turns to judge now that turn `number` is here. There are none if a gap comes before it."""
    sql = "SELECT min(turn), max(turn), count(*) FROM turns WHERE conversation = ?"
    first, last, count = db.execute(sql, [id]).fetchone()
    if first > 1:
        return range(0)
    last_before_gap = last
    if last - first >= count:
        sql = (
            "SELECT min(turn) FROM turns AS this WHERE conversation = ?1"
            " AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?1 AND turn = this.turn + 1)"
        )
        last_before_gap = _scalar(db, sql, [id])
    if number > last_before_gap:
        return range(0)
    sql = "SELECT max(CAST(scope AS INTEGER)) FROM answered WHERE conversation = ? AND scope GLOB '[0-9]*'"
    last_read = _scalar(db, sql, [id])
    start = first if last_read is None else min(number, last_read + 1)
    end = last_before_gap if is_new else number
    return range(start, end + 1)


def _insert_turn(db: sqlite3.Connection, id: str, turn: Turn) -> bool:
    """Store a turn, and return whether it is new.

    Any later turn was read without a new one, so its answers are deleted and it will be read again.
    """
    sql = "SELECT turn, role, text FROM turns WHERE conversation = ? AND turn >= ? ORDER BY turn LIMIT 1"
    same_or_later = db.execute(sql, [id, turn.turn]).fetchone()
    if same_or_later and same_or_later["turn"] == turn.turn:
        if differs(Turn(turn.turn, same_or_later["role"], same_or_later["text"]), turn):
            raise edit_refused(id, turn.turn)
        return False
    if turn.turn > MAX_MESSAGES:
        raise InputError(f"Turns count messages, one by one, up to {MAX_MESSAGES:,}. This is turn {turn.turn:,}.")
    db.execute("INSERT INTO turns VALUES (?, ?, ?, ?)", [id, turn.turn, turn.role, hide(turn.text)])
    if same_or_later:
        db.execute("DELETE FROM answered WHERE conversation = ? AND CAST(scope AS INTEGER) > ?", [id, turn.turn])
    return True


def _insert_answered(
    db: sqlite3.Connection,
    id: str,
    scope: str,
    judge: str,
    questions: Iterable[str],
    reasons: Mapping[str, Miss] | None,
) -> None:
    reasons_json = None if reasons is None else json.dumps(reasons)
    values = [id, scope, " ".join(questions), judge, reasons_json]
    db.execute("INSERT OR IGNORE INTO answered VALUES (?, ?, ?, ?, ?)", values)


def _replace_answered(db: sqlite3.Connection, id: str, record: ConversationRecord) -> None:
    """Rewrite which questions have answers, as one row for each scope and judge."""
    db.execute("DELETE FROM answered WHERE conversation = ?", [id])
    for scope, judge_by_question in record.answered.items():
        for judge in set(judge_by_question.values()) or [""]:
            questions = [question for question, name in judge_by_question.items() if name == judge]
            reasons = record.reasons.get(scope)
            if reasons is not None:
                reasons = {question: reasons[question] for question in questions if question in reasons}
            _insert_answered(db, id, scope, judge, questions, reasons)


def _insert_facts(db: sqlite3.Connection, id: str, facts: Iterable[Fact]) -> None:
    rows = [[id, json.dumps(vars(fact))] for fact in facts]
    db.executemany("INSERT INTO facts (conversation, data) VALUES (?, ?)", rows)


def _insert_judgments(db: sqlite3.Connection, id: str, judgments: Mapping[str, DimensionScore]) -> None:
    rows = [[id, key, json.dumps(vars(score))] for key, score in judgments.items()]
    db.executemany("INSERT OR REPLACE INTO judgments VALUES (?, ?, ?)", rows)


def _insert_grade(db: sqlite3.Connection, id: str, grade: Mapping[str, Any]) -> None:
    values = [id, grade["revision"], grade["basis"], json.dumps(grade)]
    db.execute("INSERT OR IGNORE INTO grades VALUES (?, ?, ?, ?)", values)


def _insert_copies(tables: Mapping[str, list[sqlite3.Row]], db: sqlite3.Connection) -> None:
    for table, rows in tables.items():
        for row in rows:
            # A fact's id only orders its record's facts, and another record may have that id here.
            values = (None, *row[1:]) if table == "facts" else row
            placeholders = ", ".join("?" * len(row))
            db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", values)


def _use_checklist(db: sqlite3.Connection, id: str, checklist: tuple[str, str]) -> None:
    """Note the checklist as the one last used, and create the record if there is none."""
    fingerprint, text = checklist
    row = db.execute("SELECT checklist FROM conversations WHERE id = ?", [id]).fetchone()
    if row and row["checklist"] == fingerprint:
        return
    db.execute("INSERT OR IGNORE INTO checklists VALUES (?, ?)", [fingerprint, text])
    db.execute(
        "INSERT INTO conversations VALUES (?1, ?2, NULL, ?3) ON CONFLICT DO UPDATE SET checklist = ?2, changed = ?3",
        [id, fingerprint, now("microseconds")],
    )


def _require_record(db: sqlite3.Connection, id: str) -> None:
    if not db.execute("SELECT 1 FROM conversations WHERE id = ?", [id]).fetchone():
        raise ConversationForgotten(f"The conversation {id!r} has been deleted.")
