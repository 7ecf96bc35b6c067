"""The names that users give to runs and jobs, by which a history finds them."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.text import printable
from evenhand.store.database import Database

WHOLE_RUN = ""


def clean_name(name: object) -> str:
    """Return a name as it is stored and looked up, or raise `InputError` if it is none."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'{option("name")} must be text that is not blank, such as "prod", not {name!r}.')
    return " ".join(printable(name).split())


@dataclass(frozen=True, slots=True, kw_only=True)
class NamedWork:
    """A whole run, or one job of a run, that has a name.

    Attributes:
        run: The run's id.
        job: `WHOLE_RUN`, or a key that tells the job from the run's others.
        name: The name.
        started: When the work began, in seconds since 1970.
        evaluation: The key of the job's evaluation, once the job has ended.
        accepted: The hashes of the series whose level the user has accepted from here on.
    """

    run: str
    job: str
    name: str
    started: float
    evaluation: str | None = None
    accepted: frozenset[str] = frozenset()

    def save(self, connection: sqlite3.Connection) -> None:
        """Store it, or the evaluation that it has ended with."""
        connection.execute(
            "INSERT INTO names (run, job, name, started, evaluation) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET evaluation = excluded.evaluation",
            (self.run, self.job, self.name, self.started, self.evaluation),
        )


@dataclass(frozen=True, slots=True)
class NameStore:
    """The names in a records file."""

    database: Database

    def all(self) -> list[str]:
        return [row[0] for row in self.database.read("SELECT DISTINCT name FROM names ORDER BY name")]

    def of_run(self, run: str) -> list[str]:
        """Return a run's own name, and then those of its jobs."""
        rows = self.database.read("SELECT name FROM names WHERE run = ? ORDER BY job != '', started", [run])
        return list(dict.fromkeys(row[0] for row in rows))

    def work(self, name: str) -> list[NamedWork]:
        """Return all that has a name, in the order in which it began, whenever it came into these records."""
        rows = self.database.read("SELECT * FROM names WHERE name = ? ORDER BY started, rowid", [name])
        return [NamedWork(**{**row, "accepted": frozenset(json.loads(row["accepted"] or "[]"))}) for row in rows]

    def save_accepted(self, changed: Iterable[NamedWork]) -> None:
        """Store what each piece of work now has as `accepted`."""
        rows = [(json.dumps(sorted(work.accepted)), work.run, work.job) for work in changed]
        sql = "UPDATE names SET accepted = ? WHERE run = ? AND job = ?"
        self.database.write(lambda connection: connection.executemany(sql, rows)).result()
