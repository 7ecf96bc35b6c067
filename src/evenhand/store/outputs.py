"""Finding the outputs that earlier jobs have left in the records."""

from dataclasses import dataclass

from evenhand.store.database import Database


@dataclass(frozen=True, slots=True)
class OutputsEntry:
    """Where one target's outputs in one job are, and whether that job finished."""

    run: str
    key: str
    finished: bool


def outputs_entries(database: Database, kind: str, prefix: str) -> list[OutputsEntry]:
    """Return the evaluations of a kind whose key starts with `prefix`, newest first."""
    rows = database.read(
        "SELECT run, key, summary FROM evaluations WHERE kind = ? AND key GLOB ? ORDER BY id DESC", (kind, f"{prefix}*")
    )
    return [OutputsEntry(row["run"], row["key"], finished=row["summary"] is not None) for row in rows]
