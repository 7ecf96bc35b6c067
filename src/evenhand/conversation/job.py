"""Grading a file of finished conversations."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from statistics import fmean
from typing import Any

from evenhand.conversation.checklist import Checklist
from evenhand.conversation.grades import Grade
from evenhand.conversation.history import store
from evenhand.conversation.messages import read_messages
from evenhand.conversation.standing import Method
from evenhand.conversation.tracking import Conversation
from evenhand.core.errors import InputError
from evenhand.core.outcomes import reaches
from evenhand.core.tabular import Tabular
from evenhand.core.text import counted
from evenhand.datasets import Table, read_table
from evenhand.gateway import blocking, current_run, stream
from evenhand.judges.base import JudgeLike


@dataclass(frozen=True)
class Grades(Tabular):
    results: list[Grade]
    min_coverage: float

    def __iter__(self) -> Iterator[Grade]:
        return iter(self.results)

    @property
    def totals(self) -> list[int]:
        return [grade.total for grade in self.results if grade.total is not None]

    @property
    def coverage(self) -> float:
        return len(self.totals) / len(self.results)

    @property
    def conclusive(self) -> bool:
        return bool(self.totals) and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        graded = f"{len(self.totals):,} of {counted(len(self.results), 'conversation')} graded"
        if not self.conclusive:
            return f"Inconclusive: {graded}."
        return f"{graded}, with a mean of {fmean(self.totals):.1f} out of {self.results[0].out_of}."

    def summary(self) -> dict[str, Any]:
        """Figures only: none of the conversations' text."""
        return {
            "mean": fmean(self.totals) if self.totals else None,
            "coverage": self.coverage,
            "conclusive": self.conclusive,
            "conclusion": self.conclusion,
        }

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each conversation, with a column for the points of each dimension."""
        rows = []
        for grade in self.results:
            row = grade.to_dict()
            points = {f"{name}_points": each for name, each in row.pop("dimensions").items()}
            lists = {key: "; ".join(map(str, row[key])) for key in ("covered", "flagged", "judges", "unknown_turns")}
            rows.append({key: row[key] for key in ("id", "total", "out_of")} | points | row | lists)
        return rows


async def agrade_file(
    path: str | PathLike[str], checklist: Checklist, judge: JudgeLike | None = None, *, method: Method | None = None
) -> Grades:
    """Grade each `{id, messages}` row. All rows are checked, against their records too, before any call."""
    run = current_run()
    table = read_table(path, ["id", "messages"])
    run.progress.expect(_count_checked(table, checklist))
    results = []
    async for grade in stream(
        table,
        lambda row: Conversation(checklist, row.text("id"), judge).agrade(method, messages=row.structured("messages")),
    ):
        # Only the id, so that forgetting a conversation leaves none of its text in a run.
        run.record("conversation", {"id": grade.id, "revision": grade.revision})
        results.append(grade)
    grades = Grades(results, run.settings.min_coverage)
    run.record("grade", grades.summary())
    await run.saved()
    return grades


grade_file = blocking(agrade_file)


def _count_checked(table: Table, checklist: Checklist) -> int:
    rows: dict[str, int] = {}
    spoke = False
    for row in table:
        if not (id := row.text("id")):
            raise row.error("the conversation has no id, which its record needs.")
        if rows.setdefault(id, row.number) != row.number:
            raise row.error(f"the id {id!r} is also in row {rows[id]}.")
        try:
            messages = read_messages(row.structured("messages"), checklist.roles)
            store().turns_only(id).unseen(messages)
        except InputError as error:
            raise row.error(str(error)) from None
        spoke = spoke or any(role == checklist.graded_role for role, _ in messages)
    if not spoke:
        raise InputError(f"{table.path}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")
    return len(rows)
