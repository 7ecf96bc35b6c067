"""Conversations' records. Where two processes answer the same question, the first answer stands for both."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from evenhand.core.errors import InputError
from evenhand.core.secrets import hide
from evenhand.data.chats.messages import MAX_MESSAGES
from evenhand.store.conversation_record import (
    ConversationRecord,
    DimensionScore,
    Fact,
    ScopeAnswers,
    Turn,
    differs,
    edit_refused,
    now,
)
from evenhand.store.database import Database, await_write

T = TypeVar("T")
MOST_CONTEXT = 20
"""The most earlier messages that are ever shown with a turn."""
_PARTS = ("turns", "answered", "facts", "judgments", "grades")
_SELECT = {
    "heading": "SELECT 'heading', 0, checklist, metadata, changed FROM conversations WHERE id = ?1",
    "turns": "SELECT 'turn', turn, role, text, '' FROM turns WHERE conversation = ?1",
    "answered": "SELECT 'answered', 0, scope || ' ' || judge, questions, reasons FROM answered WHERE conversation = ?1",
    "facts": "SELECT 'fact', id, '', data, '' FROM facts WHERE conversation = ?1",
    "judgments": "SELECT 'judgment', 0, key, data, '' FROM judgments WHERE conversation = ?1",
    "grades": "SELECT 'grade', revision, '', data, '' FROM grades WHERE conversation = ?1",
}
_WHOLE = " UNION ALL ".join(_SELECT.values()) + " ORDER BY 2"


class ConversationForgotten(InputError):
    """The record was deleted while a judge was reading it."""


class EarlierTurnArrived(Exception):
    """Turn 0 arrived while a judge was reading the conversation as if it began at 1."""


@dataclass(frozen=True, slots=True)
class Arrival:
    """A message that has been stored, and what can be judged because of it."""

    turn: int
    record: ConversationRecord
    """Only as much as `ready` needs, so that a message costs the same however long the conversation is."""
    ready: range
    """The turns with no gap before them that have yet to be read, and this one if it has none."""
    first: int
    """The number that the conversation starts from."""


@dataclass(frozen=True, slots=True)
class ConversationStore:
    database: Database

    def ids(self) -> list[str]:
        return [row[0] for row in self.database.read("SELECT id FROM conversations")]

    def metadata(self) -> dict[str, dict[str, Any]]:
        """Of every conversation, by id."""
        rows = self.database.read("SELECT id, metadata FROM conversations")
        return {id: json.loads(data or "{}") for id, data in rows}

    def checklist(self, fingerprint: str) -> str:
        return str(self.database.read("SELECT data FROM checklists WHERE fingerprint = ?", [fingerprint])[0][0])

    def copy_from(self, other: "ConversationStore", id: str) -> None:
        """Take over one record, unless it is here already."""
        if not self.database.read("SELECT 1 FROM conversations WHERE id = ?", [id]):
            tables = {"conversations": "id"} | dict.fromkeys(_PARTS, "conversation")
            found = {
                name: other.database.read(f"SELECT * FROM {name} WHERE {key} = ?", [id]) for name, key in tables.items()
            }
            self.database.write(
                partial(_insert, found | {"checklists": other.database.read("SELECT * FROM checklists")})
            ).result()

    def turns_only(self, id: str) -> ConversationRecord:
        return _record(id, self.database.read(f"{_SELECT['turns']} ORDER BY 2", [id]))

    def load(self, id: str) -> ConversationRecord:
        """One statement, so that it is one moment's record whatever other processes are writing."""
        return _record(id, self.database.read(_WHOLE, [id]))

    async def add(self, id: str, checklist: tuple[str, str], turn: int | None, role: str, text: str) -> Arrival:
        def change(db: sqlite3.Connection) -> Arrival:
            record = _read(db, id, "heading", "facts")
            _open(db, id, checklist)
            last = db.execute("SELECT max(turn) FROM turns WHERE conversation = ?", [id]).fetchone()[0]
            number = (last or 0) + 1 if turn is None else turn
            new = _put(db, id, Turn(number, role, text))
            first, ready = _ready(db, id, number, new)
            before = "AND turn < ?2 AND text != '' AND role != 'system' ORDER BY turn DESC LIMIT ?3"
            context = db.execute(f"{_SELECT['turns']} {before}", [id, ready.start, MOST_CONTEXT]).fetchall()
            turns = db.execute(f"{_SELECT['turns']} AND turn >= ?2 AND turn < ?3", [id, ready.start, ready.stop])
            answered = _answered(db, id, {*map(str, ready), *(fact.scope for fact in record.facts)})
            tail = _record(id, [*reversed(context), *turns, *answered])
            record = replace(record, turns=sorted(tail.turns), answered=tail.answered, reasons=tail.reasons)
            return Arrival(number, record, ready, first)

        return await self._write(change)

    async def extend(self, id: str, checklist: tuple[str, str], turns: Iterable[Turn]) -> None:
        def change(db: sqlite3.Connection) -> None:
            _open(db, id, checklist)
            for turn in turns:
                _put(db, id, turn)

        await self._write(change)

    async def answer(self, record: ConversationRecord, first: int, answers: ScopeAnswers) -> None:
        """Store one reply whole, and bring `record` up to date with what stands."""
        id, scope = record.id, answers.scope

        def change(db: sqlite3.Connection) -> None:
            _require(db, id)
            if db.execute("SELECT min(turn) FROM turns WHERE conversation = ?", [id]).fetchone()[0] != first:
                raise EarlierTurnArrived
            stored, said = _read(db, id, "facts", "judgments"), _record(id, _answered(db, id, [scope]))
            record.facts, record.judgments = stored.facts, stored.judgments
            record.answered[scope] = said.answered.get(scope, {})
            record.reasons |= said.reasons
            _store(db, id, record.take(answers))

        await self._write(change)

    async def describe(self, id: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Add to the metadata, and return all of it."""

        def change(db: sqlite3.Connection) -> dict[str, Any]:
            whole = _read(db, id, "heading").metadata | dict(metadata)
            sql = "UPDATE conversations SET metadata = ?, changed = ? WHERE id = ?"
            db.execute(sql, [json.dumps(whole), now("microseconds"), id])
            return whole

        return await self._write(change)

    async def correct(self, id: str, fact: Fact) -> Fact:
        def change(db: sqlite3.Connection) -> Fact:
            _require(db, id)
            # The latest correction stands, even if another machine's clock is ahead of this one's.
            times = [each.recorded for each in _read(db, id, "facts").facts if each.judge is None]
            dated = replace(fact, recorded=max([now("microseconds"), *times]))
            _store(db, id, ScopeAnswers("", "", facts=[dated]))
            return dated

        return await self._write(change)

    async def issue(self, id: str, checklist: tuple[str, str], basis: str, grade: Mapping[str, Any]) -> dict[str, Any]:
        """Store a grade as the next revision, unless one has this basis already, and return what is stored."""

        def change(db: sqlite3.Connection) -> Any:
            _require(db, id)
            _open(db, id, checklist)
            revision = db.execute("SELECT count(*) + 1 FROM grades WHERE conversation = ?", [id]).fetchone()[0]
            _issue(db, id, {**grade, "basis": basis, "revision": revision, "issued": now()})
            return db.execute("SELECT data FROM grades WHERE conversation = ? AND basis = ?", [id, basis]).fetchone()[0]

        stored: dict[str, Any] = json.loads(await self._write(change))
        return stored

    async def merge(
        self, id: str, checklists: Mapping[str, str], merged: Callable[[ConversationRecord], ConversationRecord]
    ) -> ConversationRecord:
        """Replace a record by one that has all its turns, facts and grades, and more. If `merged` raises, it stays."""

        def change(db: sqlite3.Connection) -> ConversationRecord:
            old = _read(db, id, *_SELECT)
            if (new := merged(old)) == old:
                return old
            db.executemany("INSERT OR IGNORE INTO checklists VALUES (?, ?)", checklists.items())
            db.execute(
                "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4)"
                " ON CONFLICT DO UPDATE SET checklist = ?2, metadata = ?3, changed = ?4",
                [id, new.checklist, json.dumps(new.metadata), new.changed],
            )
            db.executemany("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", [[id, *turn] for turn in new.turns])
            db.execute("DELETE FROM answered WHERE conversation = ?", [id])
            for scope, judges in new.answered.items():
                for judge in set(judges.values()) or [""]:
                    questions = [question for question, each in judges.items() if each == judge]
                    reasons = new.reasons.get(scope)
                    own = reasons and {question: reasons[question] for question in questions if question in reasons}
                    _note(db, id, scope, judge, questions, own)
            _store(db, id, ScopeAnswers("", "", facts=new.facts[len(old.facts) :], judgments=new.judgments))
            for grade in new.grades[len(old.grades) :]:
                _issue(db, id, grade)
            return new

        return await self._write(change)

    def forget(self, ids: Iterable[str]) -> None:
        sql = "DELETE FROM conversations WHERE id = ?"
        self.database.write(lambda db: db.executemany(sql, [[id] for id in ids])).result()
        self.database.shrink()  # Zeroing deleted rows misses the copies left behind when pages were split.

    async def _write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        return await await_write(self.database.write(change))


def _record(id: str, rows: Iterable[Sequence[Any]]) -> ConversationRecord:
    record = ConversationRecord(id)
    for kind, number, key, stored, stored_more in rows:
        data, more = hide(stored), hide(stored_more)  # Earlier releases stored secrets as they came.
        match kind:
            case "turn":
                record.turns.append(Turn(number, key, data))
            case "answered":
                scope, _, judge = key.partition(" ")
                record.answered.setdefault(scope, {}).update(dict.fromkeys(data.split(), judge))
                if more:
                    record.reasons.setdefault(scope, {}).update(json.loads(more))
            case "fact":
                record.facts.append(Fact(**json.loads(data)))
            case "judgment":
                record.judgments[key] = DimensionScore(**json.loads(data))
            case "grade":
                record.grades.append(json.loads(data))
            case _:
                record.checklist, record.metadata, record.changed = key, json.loads(data or "{}"), more or ""
    return record


def _read(db: sqlite3.Connection, id: str, *parts: str) -> ConversationRecord:
    return _record(id, db.execute(" UNION ALL ".join(_SELECT[part] for part in parts) + " ORDER BY 2", [id]))


def _answered(db: sqlite3.Connection, id: str, scopes: Iterable[str]) -> list[sqlite3.Row]:
    return [row for scope in scopes for row in db.execute(f"{_SELECT['answered']} AND scope = ?2", [id, scope])]


def _ready(db: sqlite3.Connection, id: str, number: int, new: bool) -> tuple[int, range]:
    """The first turn's number, and the turns to read now that this one is here."""
    sql = "SELECT min(turn), max(turn), count(*) FROM turns WHERE conversation = ?"
    first, last, count = db.execute(sql, [id]).fetchone()
    if first > 1:
        return first, range(0)
    if last - first >= count:
        sql = (
            "SELECT min(turn) FROM turns AS this WHERE conversation = ?1"
            " AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?1 AND turn = this.turn + 1)"
        )
        last = db.execute(sql, [id]).fetchone()[0]
    if number > last:
        return first, range(0)
    sql = "SELECT max(CAST(scope AS INTEGER)) FROM answered WHERE conversation = ? AND scope GLOB '[0-9]*'"
    read = db.execute(sql, [id]).fetchone()[0]
    return first, range(first if read is None else min(number, read + 1), (last if new else number) + 1)


def _put(db: sqlite3.Connection, id: str, turn: Turn) -> bool:
    """Whether the turn is new. If so, any later turn was read without it, and is to be read again."""
    sql = "SELECT turn, role, text FROM turns WHERE conversation = ? AND turn >= ? ORDER BY turn LIMIT 1"
    found = db.execute(sql, [id, turn.turn]).fetchone()
    if found and found["turn"] == turn.turn:
        if differs(Turn(*found), turn):
            raise edit_refused(id, turn.turn)
        return False
    if turn.turn > MAX_MESSAGES:
        raise InputError(f"Turns count messages, one by one, up to {MAX_MESSAGES:,}. This is turn {turn.turn:,}.")
    db.execute("INSERT INTO turns VALUES (?, ?, ?, ?)", [id, turn.turn, turn.role, hide(turn.text)])
    if found:
        db.execute("DELETE FROM answered WHERE conversation = ? AND CAST(scope AS INTEGER) > ?", [id, turn.turn])
    return True


def _store(db: sqlite3.Connection, id: str, new: ScopeAnswers) -> None:
    if new.questions or new.scope.isdigit():
        _note(db, id, new.scope, new.judge, new.questions, new.reasons if new.questions else None)
    rows = [[id, json.dumps(vars(fact))] for fact in new.facts]
    db.executemany("INSERT INTO facts (conversation, data) VALUES (?, ?)", rows)
    rows = [[id, key, json.dumps(vars(each))] for key, each in new.judgments.items()]
    db.executemany("INSERT OR REPLACE INTO judgments VALUES (?, ?, ?)", rows)


def _note(db: sqlite3.Connection, id: str, scope: str, judge: str, questions: Iterable[str], reasons: object) -> None:
    values = [id, scope, " ".join(questions), judge, None if reasons is None else json.dumps(reasons)]
    db.execute("INSERT OR IGNORE INTO answered VALUES (?, ?, ?, ?, ?)", values)


def _issue(db: sqlite3.Connection, id: str, grade: Mapping[str, Any]) -> None:
    values = [id, grade["revision"], grade["basis"], json.dumps(grade)]
    db.execute("INSERT OR IGNORE INTO grades VALUES (?, ?, ?, ?)", values)


def _insert(tables: Mapping[str, list[sqlite3.Row]], db: sqlite3.Connection) -> None:
    for name, rows in tables.items():
        for row in rows:  # A fact's id only orders its record's facts, and another record may have it here.
            values = (None, *row[1:]) if name == "facts" else row
            db.execute(f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(row))})", values)


def _open(db: sqlite3.Connection, id: str, checklist: tuple[str, str]) -> None:
    """Note the checklist (its fingerprint and JSON) as the one last used."""
    row = db.execute("SELECT checklist FROM conversations WHERE id = ?", [id]).fetchone()
    if not row or row[0] != checklist[0]:
        db.execute("INSERT OR IGNORE INTO checklists VALUES (?, ?)", checklist)
        db.execute(
            "INSERT INTO conversations VALUES (?1, ?2, NULL, ?3)"
            " ON CONFLICT DO UPDATE SET checklist = ?2, changed = ?3",
            [id, checklist[0], now("microseconds")],
        )


def _require(db: sqlite3.Connection, id: str) -> None:
    if not db.execute("SELECT 1 FROM conversations WHERE id = ?", [id]).fetchone():
        raise ConversationForgotten(f"The conversation {id!r} has been deleted.")
