"""How far judges agree with people on each item of a checklist."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.evidence.agreement import cohen_kappa
from evenhand.evidence.grouped import Groups, grouped_mean, jackknife
from evenhand.evidence.intervals import Floats
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.judging.checklists.checklist import Checklist
from evenhand.report.sections import Block, Facts, Section, Table


@dataclass(frozen=True, slots=True)
class ItemAgreement:
    """A figure that is undefined is None, such as precision when the judge never said yes."""

    item: str
    labelled: int
    """The cases in which people found it."""
    precision: Interval | None
    recall: Interval | None
    kappa: Interval | None
    agreement: Interval | None
    constant: float
    """The agreement of always giving people's commonest answer."""

    @classmethod
    def of(cls, item: str, truth: Floats, said: Floats, groups: Groups) -> "ItemAgreement":
        return cls(
            item,
            int(truth.sum()),
            grouped_mean(np.where(said, truth, np.nan), groups),
            grouped_mean(np.where(truth, said, np.nan), groups),
            jackknife(lambda kept: cohen_kappa(truth[kept], said[kept]), groups),
            grouped_mean((truth == said).astype(float), groups),
            float(max(truth.mean(), 1 - truth.mean())),
        )


@dataclass(frozen=True, slots=True)
class JudgeOnItems:
    """Over the cases that the judge answered."""

    judge: str
    answered: int
    error: str | None = None
    """The first failure."""
    agreement: Interval | None = None
    constant: float | None = None
    gain: Interval | None = None
    """Its agreement less the constant's, paired by case."""
    items: Sequence[ItemAgreement] = ()

    @classmethod
    def of(
        cls, judge: str, checklist: Checklist, truth: Floats, said: Floats, groups: Groups, errors: Sequence[str]
    ) -> "JudgeOnItems":
        """`truth` and `said` have a row for each case and a column for each item. NaN is no answer."""
        kept, error = np.isfinite(said).all(axis=1), shorten(errors[0], 300) if errors else None
        if not kept.any():
            return cls(judge, 0, error)
        truth, said, groups = truth[kept], said[kept], groups[kept]
        right, constant = (truth == said).astype(float), (truth == (truth.mean(axis=0) > 0.5)).astype(float)
        half = grouped_mean((right - constant + 1) / 2, groups)  # The interval is for values from 0 to 1.
        gain = half and Interval(2 * half.estimate - 1, 2 * half.low - 1, 2 * half.high - 1)
        items = [
            ItemAgreement.of(item.id, truth[:, place], said[:, place], groups)
            for place, item in enumerate(checklist.items)
        ]
        return cls(judge, len(truth), error, grouped_mean(right, groups), float(constant.mean()), gain, items)


@dataclass(frozen=True, slots=True)
class ItemsFound:
    """The ids of the items that one judge found in one case. If it failed, there is an `error` and no list."""

    covered: list[str] | None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ChecklistCase:
    """One labelled case: the items that people found in it, and those that each judge did. It holds no message."""

    id: str
    covered: list[str]
    verdicts: dict[str, ItemsFound]


@dataclass(frozen=True, repr=False, kw_only=True)
class ChecklistAudit(Evaluation):
    """The result of `audit_checklist`: how far each judge agrees with people on a checklist's items.

    It has the members of every `Evaluation`, and these.

    Attributes:
        case_count: How many labelled cases there are. In JSON it is `cases`.
        judges: Each judge's agreement, overall and on each item.
        min_coverage: The coverage that it needed to be conclusive.
        cases: A `ChecklistCase` for each labelled case.
    """

    case_count: int = stored_as("cases")
    judges: list[JudgeOnItems]
    min_coverage: float
    cases: Iterable[ChecklistCase] = unstored_field()

    kind = "checklist audit"
    case_type = ChecklistCase
    instead_of_truth = "Check the `agreement` of each of its `.judges`, or `.conclusive`."

    def without_figures(self) -> Self:
        return replace(self, judges=[JudgeOnItems(each.judge, 0) for each in self.judges])

    @property
    def coverage(self) -> float:
        return min(each.answered for each in self.judges) / self.case_count

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if not self.conclusive:
            least = min(self.judges, key=lambda each: each.answered)
            return f"Inconclusive: {least.judge} answered {least.answered:,} of {counted(self.case_count, 'case')}."
        best = max(self.judges, key=lambda each: each.agreement.estimate if each.agreement else 0)
        gain = best.gain or Interval(0, 0, 0)
        verdict = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly better than"
        return (
            f"{best.judge} agrees with people on {format_figure(best.agreement, '.0%')} of answers, "
            f"{verdict} always the commonest answer ({format_figure(best.constant, '.0%')})."
        )

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each judge and item."""
        rows = []
        for judge in self.judges:
            for item in judge.items:
                row = {"judge": judge.judge, **to_json_data(item)}
                for name in ("precision", "recall", "kappa", "agreement"):
                    ends = row.pop(name) or {}
                    row |= {name: ends.get("estimate")} | {f"{name}_{end}": ends.get(end) for end in ("low", "high")}
                rows.append(row)
        return rows

    def section(self) -> Section:
        rows = [
            [
                each.judge,
                each.answered,
                *map(format_figure, (each.agreement, each.constant, each.gain)),
                format_interval(each.gain),
            ]
            for each in self.judges
        ]
        whole = Table("All items", ["Judge", "Cases", "Agrees", "Commonest", "Gain", "Its interval"], rows)
        failures = Facts([("Failed", f"{each.judge}: {each.error}") for each in self.judges if each.error])
        blocks: list[Block] = [*map(_items_table, self.judges), whole, failures]
        return Section("Checklist audit", self.conclusion, blocks, self.notes)


def _items_table(judge: JudgeOnItems) -> Table:
    rows = [
        [
            shorten(each.item, 30),
            each.labelled,
            *map(format_figure, (each.precision, each.recall, each.kappa)),
            format_interval(each.kappa),
            *map(format_figure, (each.agreement, each.constant)),
        ]
        for each in judge.items
    ]
    return Table(
        judge.judge, ["Item", "Found", "Precision", "Recall", "Kappa", "Its interval", "Agrees", "Commonest"], rows
    )
