"""A run's budget, in SQLite so that all its processes share one cap."""

import math
import os
import sqlite3
import time
from concurrent.futures import Future
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from evenhand.store.database import Database, await_write
from evenhand.store.grouping import Grouped


class Fit(Enum):
    HELD = auto()
    LATER = auto()  # It may fit once the calls in flight are settled.
    NEVER = auto()


class _Posting(NamedTuple):
    """A hold, which needs room and expires, or a settlement, which takes a hold back."""

    held: int
    settled: int
    expires: float


class Ledger:
    def __init__(self, database: Database, run: str, budget: float) -> None:
        self.database = database
        self.run = run
        self.budget = budget
        self._post: Grouped[_Posting, Fit] = Grouped(
            lambda postings: await_write(database.write(partial(self._apply, postings)))
        )

    async def hold(self, dollars: float, seconds: float) -> Fit:
        """Set aside a call's worst-case cost. If it is not settled in `seconds`, it counts as spent."""
        return await self._post(_Posting(_billionths(dollars), 0, time.time() + seconds))

    async def settle(self, held: float, spent: float) -> None:
        await self._post(_Posting(-_billionths(held), _billionths(spent), 0))

    def _apply(self, postings: list[_Posting], connection: sqlite3.Connection) -> list[Fit]:
        committed, lasting = connection.execute(
            "SELECT total(settled + held), total(settled + held * (expires <= ?)) FROM ledger WHERE run = ?",
            (time.time(), self.run),
        ).fetchone()
        cap = math.floor(self.budget * 1e9)
        fits, taken = [], _Posting(0, 0, 0)
        for each in postings:
            if each.held > 0 and committed + taken.held + taken.settled + each.held > cap:
                fits.append(Fit.NEVER if lasting + taken.settled + each.held > cap else Fit.LATER)
            else:
                fits.append(Fit.HELD)
                taken = _Posting(taken.held + each.held, taken.settled + each.settled, max(taken.expires, each.expires))
        connection.execute(
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET held = held + excluded.held,"
            " settled = settled + excluded.settled, expires = max(expires, excluded.expires)",
            (self.run, os.getpid(), *taken),
        )
        return fits

    def abandon(self, pid: int) -> Future[object]:
        """Count a dead process's holds as spent, so that nobody waits for them."""
        sql = "UPDATE ledger SET settled = settled + held, held = 0 WHERE run = ? AND holder = ?"
        return self.database.write(lambda connection: connection.execute(sql, (self.run, pid)))


def _billionths(dollars: float) -> int:
    return math.ceil(dollars * 1e9)
