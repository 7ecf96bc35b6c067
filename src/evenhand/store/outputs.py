"""Finding the outputs that a job left behind when it was cut short."""

from itertools import takewhile

from evenhand.store.database import Database


def unfinished(database: Database, kind: str, prefix: str, since: float) -> list[tuple[str, str]]:
    """Return the run and key of the evaluations since the last one that ended, oldest first.

    Only those count whose key starts with `prefix`, and whose run was written to after `since`.
    """
    rows = database.read(
        "SELECT run, key, summary FROM evaluations JOIN runs ON runs.id = run"
        " WHERE evaluations.kind = ? AND key GLOB ? AND updated > ? ORDER BY evaluations.id DESC",
        (kind, f"{prefix}*", since),
    )
    return [(row["run"], row["key"]) for row in takewhile(lambda row: row["summary"] is None, rows)][::-1]
