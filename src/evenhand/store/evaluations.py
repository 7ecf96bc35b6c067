"""Evaluations in the records: a summary, and the items behind it."""

import sqlite3
from dataclasses import dataclass, field

from evenhand.store.texts import Texts, pack, save_texts


@dataclass(slots=True)
class PendingRecords:
    """What waits to be added to one run's evaluations. Each is known by its key and its kind."""

    items: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    summaries: dict[tuple[str, str], str] = field(default_factory=dict)
    texts: Texts = field(default_factory=dict)
    count: int = 0

    def add(self, key: str, kind: str, item: object) -> None:
        self.items.setdefault((key, kind), []).append(pack(item, self.texts))
        self.count += 1

    def finish(self, key: str, kind: str, summary: object) -> None:
        self.items.setdefault((key, kind), [])
        self.summaries[key, kind] = pack(summary, self.texts)
        self.count += 1

    def save(self, connection: sqlite3.Connection, run: str) -> None:
        save_texts(connection, self.texts)
        for names, items in self.items.items():
            [(id,)] = connection.execute(
                "INSERT INTO evaluations (run, key, kind, summary) VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET summary = coalesce(excluded.summary, summary) RETURNING id",
                (run, *names, self.summaries.get(names)),
            )
            connection.executemany("INSERT INTO items (evaluation, data) VALUES (?, ?)", [(id, each) for each in items])
