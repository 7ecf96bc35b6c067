"""Conversations' records. Where two processes answer the same question, the first answer stands for both."""

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, well_formed
from evenhand.store.database import Database

T = TypeVar("T")
_PARTS = ("turns", "answered", "facts", "judgments", "grades")


class Forgotten(InputError):
    """The record was deleted while a judge was reading it."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Turn(NamedTuple):
    turn: int
    role: str
    text: str


@dataclass(frozen=True)
class Fact:
    """A judge's hit, or a person's correction, which has a `reason` and no `judge`."""

    item: str
    turn: int | None
    quote: str
    judge: str | None
    checklist_version: str
    question: str
    """The key of the item's wording at the time."""
    scope: str
    """What was read: a turn's number or a transcript's hash. For a correction, the last turn so far."""
    covered: bool = True
    reason: str | None = None
    by: str | None = None
    recorded: str = field(default_factory=now)


@dataclass(frozen=True)
class DimensionScore:
    """A judged dimension's result."""

    score: float
    """From 0 to 1, so that new points need no new call."""
    reason: str
    judge: str
    missed: Sequence[str] = ()


@dataclass
class Record:
    id: str
    checklist: str | None
    """The fingerprint of the checklist last used, or None when nothing is on record."""
    turns: list[Turn]
    answered: dict[str, dict[str, str]]
    """By scope and question, the judge that answered."""
    facts: list[Fact]
    judgments: dict[str, DimensionScore] = field(default_factory=dict)
    grades: list[dict[str, Any]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    def unseen(self, messages: Sequence[tuple[str, str]]) -> list[Turn]:
        """The end of a transcript that is not on record yet. The rest must be exactly what is."""
        for turn, message in zip(self.turns, messages, strict=False):
            _check_same(self.id, turn, message)
        if len(messages) < len(self.turns):
            raise InputError(f"{self.id!r} has {len(self.turns)} messages on record, not {len(messages)}. {_ADVICE}")
        first = self.turns[-1].turn + 1 if self.turns else 1
        return [Turn(number, *message) for number, message in enumerate(messages[len(self.turns) :], first)]


_ADVICE = "Its facts rest on those. Give the edited conversation a new id, or delete the record with `evenhand forget`."


def _check_same(id: str, turn: Turn, message: tuple[str, str]) -> None:
    # A spreadsheet or an editor may change line ends and outer spaces, which is no edit.
    if turn.role != message[0] or (turn.text != message[1] and turn.text.split() != message[1].split()):
        raise InputError(f"Turn {turn.turn} of {id!r} differs from the messages on record. {_ADVICE}")


@dataclass(frozen=True, slots=True)
class Conversations:
    database: Database

    def ids(self) -> list[str]:
        return [row[0] for row in self.database.read("SELECT id FROM conversations")]

    def checklist(self, fingerprint: str) -> str:
        return str(self.database.read("SELECT data FROM checklists WHERE fingerprint = ?", [fingerprint])[0][0])

    def copy_from(self, other: "Conversations", id: str) -> None:
        """Take over one record, unless it is here already."""
        if not self.database.read("SELECT 1 FROM conversations WHERE id = ?", [id]):
            tables = {"conversations": "id"} | dict.fromkeys(_PARTS, "conversation")
            found = {
                name: other.database.read(f"SELECT * FROM {name} WHERE {key} = ?", [id]) for name, key in tables.items()
            }
            self.database.write(
                partial(_insert, found | {"checklists": other.database.read("SELECT * FROM checklists")})
            ).result()

    def turns_only(self, id: str) -> Record:
        rows = self.database.read("SELECT turn, role, text FROM turns WHERE conversation = ? ORDER BY turn", [id])
        return Record(id, None, list(map(Turn._make, rows)), {}, [])

    def load(self, id: str) -> Record:
        """One statement, so that it is one moment's record whatever other processes are writing."""
        rows = self.database.read(
            "SELECT 'checklist', 0, checklist, metadata FROM conversations WHERE id = ?"
            " UNION ALL SELECT 'turn', turn, role, text FROM turns WHERE conversation = ?"
            " UNION ALL SELECT 'answered', 0, scope || ' ' || judge, questions FROM answered WHERE conversation = ?"
            " UNION ALL SELECT 'fact', id, '', data FROM facts WHERE conversation = ?"
            " UNION ALL SELECT 'judgment', 0, key, data FROM judgments WHERE conversation = ?"
            " UNION ALL SELECT 'grade', revision, '', data FROM grades WHERE conversation = ? ORDER BY 2",
            [id] * 6,
        )
        record = Record(id, None, [], {}, [])
        for kind, number, key, data in rows:
            match kind:
                case "turn":
                    record.turns.append(Turn(number, key, data))
                case "answered":
                    scope, _, judge = key.partition(" ")
                    record.answered.setdefault(scope, {}).update(dict.fromkeys(data.split(), judge))
                case "fact":
                    record.facts.append(Fact(**json.loads(data)))
                case "judgment":
                    record.judgments[key] = DimensionScore(**json.loads(data))
                case "grade":
                    record.grades.append(json.loads(data))
                case _:
                    record.checklist, record.metadata = key, json.loads(data or "{}")
        return record

    async def add(self, id: str, checklist: tuple[str, str], turn: int | None, role: str, text: str) -> Record:
        """Store a message. The record that comes back has only this turn and the last one said before it."""

        def change(db: sqlite3.Connection) -> Record:
            before = _open(db, id, checklist)
            last = db.execute("SELECT max(turn) FROM turns WHERE conversation = ?", [id]).fetchone()[0]
            number = (last or 0) + 1 if turn is None else turn
            db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", [id, number, role, text])
            rows = db.execute(
                "SELECT turn, role, text FROM turns WHERE conversation = :id AND turn <= :n"
                " AND (turn = :n OR text != '' AND role != 'system') ORDER BY turn DESC LIMIT 2",
                {"id": id, "n": number},
            )
            turns = sorted(Turn(*row) for row in rows)
            _check_same(id, turns[-1], (role, text))
            return Record(id, before, turns, {str(number): _answered(db, id, str(number))}, _facts(db, id))

        return await self._write(change)

    async def extend(self, id: str, checklist: tuple[str, str], turns: Iterable[Turn]) -> None:
        def change(db: sqlite3.Connection) -> None:
            _open(db, id, checklist)
            for turn in turns:
                if not db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", [id, *turn]).rowcount:
                    sql = "SELECT turn, role, text FROM turns WHERE conversation = ? AND turn = ?"
                    _check_same(id, Turn(*db.execute(sql, [id, turn.turn]).fetchone()), (turn.role, turn.text))

        await self._write(change)

    async def answer(
        self,
        record: Record,
        scope: str,
        judge: str,
        questions: Iterable[str],
        hits: Iterable[Fact],
        judged: Mapping[str, DimensionScore],
    ) -> None:
        """Store one reply whole, and bring `record` up to date with what stands."""
        id = record.id

        def change(db: sqlite3.Connection) -> None:
            _require(db, id)
            before = _answered(db, id, scope)
            if new := [question for question in questions if question not in before]:
                db.execute("INSERT INTO answered VALUES (?, ?, ?, ?)", [id, scope, " ".join(new), judge])
            for fact in hits:
                if fact.question not in before:
                    _append(db, id, fact)
            for key, judgment in judged.items():
                db.execute("INSERT OR IGNORE INTO judgments VALUES (?, ?, ?)", [id, key, json.dumps(vars(judgment))])
                row = db.execute("SELECT data FROM judgments WHERE conversation = ? AND key = ?", [id, key]).fetchone()
                record.judgments[key] = DimensionScore(**json.loads(row[0]))
            record.answered[scope], record.facts = before | dict.fromkeys(new, judge), _facts(db, id)

        await self._write(change)

    async def describe(self, id: str, metadata: Mapping[str, Any]) -> None:
        sql = "UPDATE conversations SET metadata = ? WHERE id = ?"
        await self._write(lambda db: db.execute(sql, [well_formed(as_text(metadata)), id]).close())

    async def correct(self, id: str, fact: Fact) -> None:
        def change(db: sqlite3.Connection) -> None:
            _require(db, id)
            _append(db, id, fact)

        await self._write(change)

    async def issue(self, id: str, checklist: tuple[str, str], basis: str, grade: Mapping[str, Any]) -> dict[str, Any]:
        """Store a grade as the next revision, unless one has this basis already, and return what is stored."""

        def change(db: sqlite3.Connection) -> Any:
            _require(db, id)
            _open(db, id, checklist)
            revision = db.execute("SELECT count(*) + 1 FROM grades WHERE conversation = ?", [id]).fetchone()[0]
            data = json.dumps({**grade, "basis": basis, "revision": revision, "issued": now()})
            db.execute("INSERT OR IGNORE INTO grades VALUES (?, ?, ?, ?)", [id, revision, basis, data])
            return db.execute("SELECT data FROM grades WHERE conversation = ? AND basis = ?", [id, basis]).fetchone()[0]

        stored: dict[str, Any] = json.loads(await self._write(change))
        return stored

    def forget(self, ids: Iterable[str]) -> None:
        sql = "DELETE FROM conversations WHERE id = ?"
        self.database.write(lambda db: db.executemany(sql, [[id] for id in ids])).result()
        self.database.shrink()  # Zeroing deleted rows misses the copies left behind when pages were split.

    async def _write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.wrap_future(self.database.write(change))


def _insert(tables: Mapping[str, list[sqlite3.Row]], db: sqlite3.Connection) -> None:
    for name, rows in tables.items():
        for row in rows:  # A fact's id only orders its record's facts, and another record may have it here.
            values = (None, *row[1:]) if name == "facts" else row
            db.execute(f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(row))})", values)


def _open(db: sqlite3.Connection, id: str, checklist: tuple[str, str]) -> str | None:
    """Note the checklist (its fingerprint and JSON) as the one last used, and return the one before."""
    row = db.execute("SELECT checklist FROM conversations WHERE id = ?", [id]).fetchone()
    if not row or row[0] != checklist[0]:
        db.execute("INSERT OR IGNORE INTO checklists VALUES (?, ?)", checklist)
        sql = "INSERT INTO conversations VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET checklist = excluded.checklist"
        db.execute(sql, [id, checklist[0]])
    return row[0] if row else None


def _require(db: sqlite3.Connection, id: str) -> None:
    if not db.execute("SELECT 1 FROM conversations WHERE id = ?", [id]).fetchone():
        raise Forgotten(f"The conversation {id!r} has been deleted.")


def _answered(db: sqlite3.Connection, id: str, scope: str) -> dict[str, str]:
    rows = db.execute("SELECT questions, judge FROM answered WHERE conversation = ? AND scope = ?", [id, scope])
    return {question: judge for questions, judge in rows for question in questions.split()}


def _facts(db: sqlite3.Connection, id: str) -> list[Fact]:
    rows = db.execute("SELECT data FROM facts WHERE conversation = ? ORDER BY id", [id])
    return [Fact(**json.loads(row[0])) for row in rows]


def _append(db: sqlite3.Connection, id: str, fact: Fact) -> None:
    db.execute("INSERT INTO facts (conversation, data) VALUES (?, ?)", [id, json.dumps(vars(fact))])
