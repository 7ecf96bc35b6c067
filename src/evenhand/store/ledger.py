"""A run's budget, in SQLite so that all its processes share one cap."""

import math
import os
import sqlite3
import time
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto

from evenhand.store.database import Database


class Fit(Enum):
    HELD = auto()
    LATER = auto()  # It may fit once the calls in flight are settled.
    NEVER = auto()


@dataclass(frozen=True, slots=True)
class Ledger:
    database: Database
    run: str
    budget: float

    def hold(self, dollars: float, seconds: float) -> Future[Fit]:
        """Set aside a call's worst-case cost. If it is not settled in `seconds`, it counts as spent."""
        amount = _billionths(dollars)

        def change(connection: sqlite3.Connection) -> Fit:
            now = time.time()
            committed, in_flight = connection.execute(
                "SELECT total(settled + held), total(held * (expires > ?)) FROM ledger WHERE run = ?", (now, self.run)
            ).fetchone()
            room = math.floor(self.budget * 1e9) - committed
            if amount > room:
                return Fit.NEVER if amount > room + in_flight else Fit.LATER
            connection.execute(
                "INSERT INTO ledger VALUES (?, ?, ?, 0, ?) ON CONFLICT DO UPDATE"
                " SET held = held + excluded.held, expires = max(expires, excluded.expires)",
                (self.run, os.getpid(), amount, now + seconds),
            )
            return Fit.HELD

        return self.database.write(change)

    def settle(self, held: float, spent: float) -> Future[object]:
        values = (_billionths(held), _billionths(spent), self.run, os.getpid())
        sql = "UPDATE ledger SET held = held - ?, settled = settled + ? WHERE run = ? AND holder = ?"
        return self.database.write(lambda connection: connection.execute(sql, values))

    def abandon(self, pid: int) -> Future[object]:
        """Count a dead process's holds as spent, so that nobody waits for them."""
        sql = "UPDATE ledger SET settled = settled + held, held = 0 WHERE run = ? AND holder = ?"
        return self.database.write(lambda connection: connection.execute(sql, (self.run, pid)))


def _billionths(dollars: float) -> int:
    return math.ceil(dollars * 1e9)
