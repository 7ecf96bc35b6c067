"""The evaluation that grading many conversations gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from evenhand.cases.slices import Slice, by_column
from evenhand.conversation.grades import Grade, points_text
from evenhand.conversation.history import explain
from evenhand.core.figures import Interval, figure, span
from evenhand.core.outcomes import reaches
from evenhand.core.plain import plain
from evenhand.core.text import counted, shorten
from evenhand.datasets.writing import flat
from evenhand.display.sections import Facts, Listing, Section, Table
from evenhand.results.evaluation import Evaluation, apart
from evenhand.stats.intervals import mean_interval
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
    low: float | None = None
    high: float | None = None
    """The ends of the mean's 95% interval."""
    graded: int | None = None
    slices: "list[Slice[Grades]]" = field(default_factory=list)
    results: Sequence[Grade] = apart()
    deleted: int = apart(0)

    kind = "grades"

    @classmethod
    def of(cls, results: Sequence[Grade], min_coverage: float) -> "Grades":
        totals = [grade.total for grade in results if grade.total is not None]
        graded = f"{len(totals):,} of {counted(len(results), 'conversation')} graded"
        coverage, doubtful = len(totals) / max(1, len(results)), f"Inconclusive: {graded}."
        if not totals:
            return cls(conclusion=doubtful, graded=0, results=results)
        most, mean, conclusive = results[0].out_of, fmean(totals), reaches(coverage, min_coverage)
        share = mean_interval([total / most for total in totals])
        conclusion = f"{graded}, with a mean of {mean:.1f} out of {most}." if conclusive else doubtful
        return cls(
            mean, coverage, conclusive, conclusion, most * share.low, most * share.high, len(totals), results=results
        )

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
        return list(map(flat, rows))

    def to_dict(self) -> dict[str, Any]:
        slices = [each.to_dict() for each in self.slices]
        return {**plain(replace(self, slices=[])), "slices": slices}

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
        slices = (_slices_table(column, each) for column, each in by_column(self.slices).items())
        return Section(
            "Conversations", self.conclusion, [*slices, Facts([each for each in facts.items() if each[1]]), listing]
        )


def _slices_table(column: str, slices: Sequence[Slice[Grades]]) -> Table:
    found = [each.figures for each in slices]
    bars = [None if each.mean is None else Interval(each.mean, each.low or 0, each.high or 0) for each in found]
    rows = [
        [each.name, figure(bar, ".1f"), span(bar, ".1f"), each.figures.graded]
        for each, bar in zip(slices, bars, strict=True)
    ]
    return Table(f"By {column}", [column, "Mean", "95% interval", "Graded"], rows, bars=bars, bar_style=".0f")
