"""The evaluation that grading many conversations gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from evenhand.conversation.grades import Grade, points_text
from evenhand.conversation.history import explain
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.display.sections import Facts, Listing, Section, Table
from evenhand.results.evaluation import Evaluation, apart
from evenhand.store.conversations import Conversations
from evenhand.store.stored import StoredEvaluation


@dataclass(frozen=True, slots=True)
class Graded:
    """All that a run keeps of a conversation, so that forgetting one leaves none of its text there."""

    id: str
    revision: int | None


@dataclass(frozen=True)
class Grades(Evaluation):
    """The figures, and in `results` each conversation's grade."""

    mean: float | None = None
    coverage: float = 0.0
    conclusive: bool = False
    conclusion: str = ""
    results: Sequence[Grade] = apart()
    deleted: int = apart(0)

    kind = "grades"

    @classmethod
    def of(cls, results: Sequence[Grade], min_coverage: float) -> "Grades":
        totals = [grade.total for grade in results if grade.total is not None]
        graded = f"{len(totals):,} of {counted(len(results), 'conversation')} graded"
        mean, coverage = fmean(totals) if totals else None, len(totals) / max(1, len(results))
        if not totals or not reaches(coverage, min_coverage):
            return cls(mean, coverage, False, f"Inconclusive: {graded}.", results)
        return cls(mean, coverage, True, f"{graded}, with a mean of {mean:.1f} out of {results[0].out_of}.", results)

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Grades":
        found = [explain(Conversations(stored.database), each.id, each.revision) for each in stored.items(Graded)]
        results = [each.grade for each in found if each]
        summary = stored.summary(Grades) or cls.of(results, stored.run.min_coverage)
        return replace(summary, results=results, deleted=len(found) - len(results))

    def __iter__(self) -> Iterator[Grade]:
        return iter(self.results)

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each conversation, with a column for the points of each dimension."""
        rows = []
        for grade in self.results:
            row = grade.to_dict()
            points = {f"{name}_points": each for name, each in row.pop("dimensions").items()}
            lists = {key: "; ".join(map(str, row[key])) for key in ("covered", "flagged", "judges", "unknown_turns")}
            rows.append({key: row[key] for key in ("id", "total", "out_of")} | points | row | lists)
        return rows

    def section(self) -> Section:
        dimensions = list(self.results[0].dimensions) if self.results else []
        rows = [
            [
                shorten(each.id, 40),
                *map(points_text, (each.total, *map(each.dimensions.get, dimensions))),
                f"{len(each.covered)} of {len(each.checklist.items)}",
                each.method,
                each.revision or "-",
            ]
            for each in self.results
        ]
        facts = {
            "Judged by": ", ".join(sorted({judge for each in self for judge in each.judges})),
            "Incomplete": " ".join([each.conclusion for each in self if not each.complete][:3]),
            "Flagged": shorten(", ".join(each.id for each in self if each.flagged), 200),
            "Deleted": f"{counted(self.deleted, 'conversation')} since this run, and so left out" * bool(self.deleted),
        }
        table = Table("", ["Conversation", "Total", *dimensions, "Items", "Method", "Revision"], rows)
        listing = Listing("Every conversation", "conversations", "conversation", lambda: self.results, table)
        return Section("Conversations", self.conclusion, [Facts([each for each in facts.items() if each[1]]), listing])
