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
from evenhand.store.grouping import GroupCommit


class Fit(Enum):
    """Whether an amount could be set aside."""

    HELD = auto()
    LATER = auto()  # It may fit once the calls in flight are settled.
    NEVER = auto()


class _Posting(NamedTuple):
    """A hold, which needs room and expires, or a settlement, which takes one back, in billionths of a dollar."""

    held: int = 0
    settled: int = 0
    expires: float = 0.0


class Ledger:
    """What one run has set aside and spent, against its `budget` in dollars."""

    def __init__(self, database: Database, run: str, budget: float) -> None:
        self.database = database
        self.run = run
        self.budget = budget
        self._post: GroupCommit[_Posting, Fit] = GroupCommit(
            lambda postings: await_write(database.write(partial(self._apply, postings)))
        )

    async def hold(self, dollars: float, seconds: float) -> Fit:
        """Set aside a call's worst-case cost. If it is not settled in `seconds`, it counts as spent."""
        return await self._post(_Posting(held=_billionths(dollars), expires=time.time() + seconds))

    async def settle(self, held: float, spent: float) -> None:
        """Release an amount that was held, and record what was really spent."""
        await self._post(_Posting(held=-_billionths(held), settled=_billionths(spent)))

    def _apply(self, postings: list[_Posting], connection: sqlite3.Connection) -> list[Fit]:
        # `lasting` leaves out the holds that may yet be released.
        committed, lasting = connection.execute(
            "SELECT total(settled + held), total(settled + held * (expires <= ?)) FROM ledger WHERE run = ?",
            (time.time(), self.run),
        ).fetchone()
        cap = math.floor(self.budget * 1e9)
        fits, taken = [], _Posting()
        for each in postings:
            if each.held > 0 and committed + taken.held + taken.settled + each.held > cap:
                fits.append(Fit.NEVER if lasting + taken.settled + each.held > cap else Fit.LATER)
            else:
                fits.append(Fit.HELD)
                taken = _Posting(
                    held=taken.held + each.held,
                    settled=taken.settled + each.settled,
                    expires=max(taken.expires, each.expires),
                )
        connection.execute(
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET held = held + excluded.held,"
            " settled = settled + excluded.settled, expires = max(expires, excluded.expires)",
            (self.run, os.getpid(), taken.held, taken.settled, taken.expires),
        )
        return fits

    def abandon(self, pid: int) -> Future[object]:
        """Count a dead process's holds as spent, so that nobody waits for them."""
        sql = "UPDATE ledger SET settled = settled + held, held = 0 WHERE run = ? AND holder = ?"
        return self.database.write(lambda connection: connection.execute(sql, (self.run, pid)))


def _billionths(dollars: float) -> int:
    return math.ceil(dollars * 1e9)
