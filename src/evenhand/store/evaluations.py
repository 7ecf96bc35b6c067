"""Evaluations in the records: a summary, and the items behind it."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from evenhand.core.text import well_formed
from evenhand.store.names import NamedWork
from evenhand.store.texts import Referenced, pack, sweep_texts


@dataclass(slots=True)
class PendingRecords:
    """What waits to be added to one run's evaluations. Each is known by its key and its kind."""

    items: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    summaries: dict[tuple[str, str], str] = field(default_factory=dict)
    conclusions: dict[str, str] = field(default_factory=dict)
    names: list[NamedWork] = field(default_factory=list)
    referenced: Referenced = field(default_factory=Referenced)
    count: int = 0

    def add(self, key: str, kind: str, item: object) -> None:
        self.items.setdefault((key, kind), []).append(pack(item, self.referenced))
        self.count += 1

    def finish(self, key: str, kind: str, summary: object) -> None:
        self.items.setdefault((key, kind), [])
        self.summaries[key, kind] = pack(summary, self.referenced)
        if conclusion := getattr(summary, "conclusion", None):
            self.conclusions[key] = conclusion
        self.count += 1

    def name(self, work: NamedWork) -> None:
        self.names.append(work)
        self.count += 1

    def save(self, connection: sqlite3.Connection, run: str) -> None:
        self.referenced.save(connection)
        for names, items in self.items.items():
            [(id,)] = connection.execute(
                "INSERT INTO evaluations (run, key, kind, summary) VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET summary = coalesce(excluded.summary, summary) RETURNING id",
                (run, *names, self.summaries.get(names)),
            )
            connection.executemany("INSERT INTO items (evaluation, data) VALUES (?, ?)", [(id, each) for each in items])
        for key, conclusion in self.conclusions.items():
            save_conclusion(connection, run, key, conclusion)
        for work in self.names:
            work.save(connection)


def save_conclusion(connection: sqlite3.Connection, run: str, key: str, conclusion: str) -> None:
    """Store the sentence by which an evaluation is listed."""
    sql = "UPDATE evaluations SET conclusion = ? WHERE run = ? AND key = ?"
    connection.execute(sql, (well_formed(conclusion), run, key))


@dataclass(frozen=True, slots=True)
class Erasure:
    """Items to delete from a run's evaluations, and what to store in their place, such as a new summary."""

    run: str
    items: Sequence[int]
    instead: PendingRecords


def erase(connection: sqlite3.Connection, erasures: Iterable[Erasure]) -> None:
    """Make the erasures, and delete the texts that only the old items and summaries held."""
    for each in erasures:
        connection.executemany("DELETE FROM items WHERE id = ?", [[id] for id in each.items])
        each.instead.save(connection, each.run)
    sweep_texts(connection)
