"""The result of a checklist audit: how far each judge agrees with people on each item."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.data.cases.slices import Slice
from evenhand.evidence.agreement import cohen_kappa
from evenhand.evidence.changes import Finding, finding_of_interval
from evenhand.evidence.grouped import Groups, grouped_mean, jackknife
from evenhand.evidence.intervals import Floats
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.trust.agreement_changes import leads_over_constant
from evenhand.jobs.trust.audit.differences import JudgeDifference, differences_table
from evenhand.jobs.trust.audit.item_labels import ItemLabels
from evenhand.jobs.trust.audit.listing import RaterVerdict
from evenhand.jobs.trust.audit.raters import RaterFigures
from evenhand.jobs.trust.audit.slices import AuditedSlice, slice_tables, without_figures_clause
from evenhand.jobs.trust.undisputed import about_disputes_left_out
from evenhand.report.sections import Block, Facts, Section, Table

FEWEST_CASES = 5
"""A row's own criterion gets figures of its own if it was asked of this many cases."""
MOST_CRITERIA_SHOWN = 10

_COMPARISONS = {"better": "better than", "worse": "worse than"}


@dataclass(frozen=True, slots=True)
class ItemAgreement:
    """How far one judge agrees with people on one item of a checklist.

    A figure that is undefined is None, such as precision when the judge never said yes.

    Attributes:
        item: The item's id or, for a row's own criterion, its words.
        labelled: In how many cases people found the item.
        precision: Of the cases in which the judge found it, the share in which people did too.
        recall: Of the cases in which people found it, the share in which the judge did too.
        kappa: Cohen's kappa between the judge and people.
        agreement: The share of cases in which the judge gave people's answer.
        constant: The agreement that always giving people's commonest answer would have.
    """

    item: str
    labelled: int
    precision: Interval | None
    recall: Interval | None
    kappa: Interval | None
    agreement: Interval | None
    constant: float

    @classmethod
    def measure(cls, item: str, truth: Floats, answers: Floats, groups: Groups) -> "ItemAgreement":
        """Compare the judge's answers with people's. Each is 1 for a case with the item, and 0 for one without."""
        return cls(
            item=item,
            labelled=int(truth.sum()),
            precision=grouped_mean(np.where(answers, truth, np.nan), groups),
            recall=grouped_mean(np.where(truth, answers, np.nan), groups),
            kappa=jackknife(lambda kept: cohen_kappa(truth[kept], answers[kept]), groups),
            agreement=grouped_mean((truth == answers).astype(float), groups),
            constant=float(max(truth.mean(), 1 - truth.mean())),
        )


@dataclass(frozen=True, slots=True)
class ChecklistAgreement:
    """How far one judge agrees with people on a whole checklist, over the cases that the judge answered.

    Attributes:
        judge: The judge's name.
        answered: How many cases it answered.
        error: The cause of its first failure.
        agreement: The share of its answers, over all items, that are the same as people's.
        constant: The agreement that always giving people's commonest answer to each item would have.
        gain: `agreement` less `constant`, paired by case. Its interval allows for the missing answers.
        items: The figures for each item.
        finding: What the gain shows, given the number of judges: "better", "worse", "same" or "unknown".
        overall: The figures of all the items taken together.
    """

    judge: str
    answered: int
    error: str | None = None
    agreement: Interval | None = None
    constant: float | None = None
    gain: Interval | None = None
    items: Sequence[ItemAgreement] = ()
    finding: Finding | None = None
    overall: ItemAgreement | None = None

    def __post_init__(self) -> None:
        if self.finding is None and self.gain:
            object.__setattr__(self, "finding", finding_of_interval(self.gain.low, self.gain.high))


def measure_checklist(labels: ItemLabels, answers: Mapping[str, Floats]) -> list[ChecklistAgreement]:
    """Compare each judge's answer to each question with people's. NaN means no answer."""
    judges_right = {judge: labels.agreement(own) for judge, own in answers.items()}
    leads = leads_over_constant(labels.agreement(labels.guesses), judges_right, labels.units)
    return [
        replace(
            _measure_items(lead.target, labels, answers[lead.target]),
            agreement=grouped_mean(judges_right[lead.target], labels.units),
            constant=lead.before,
            gain=lead.interval,
            finding=lead.finding,
        )
        for lead in leads
    ]


def _measure_items(judge: str, labels: ItemLabels, answers: Floats) -> ChecklistAgreement:
    def measure(name: str, questions: Sequence[int]) -> ItemAgreement:
        units = np.unique(labels.units[labels.cases[questions]], return_inverse=True)[1]
        return ItemAgreement.measure(name, labels.truth[questions], answers[questions], units)

    compared = np.flatnonzero(np.isfinite(answers + labels.truth)).tolist()
    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for question in compared:
        by_name[labels.names[question]].append(question)
    fewest = FEWEST_CASES if labels.own_lists else 1
    return ChecklistAgreement(
        judge=judge,
        answered=len(np.unique(labels.cases[np.isfinite(answers)])),
        items=[measure(name, by_name[name]) for name in dict.fromkeys(labels.names) if len(by_name[name]) >= fewest],
        overall=measure("All", compared) if compared else None,
    )


@dataclass(frozen=True, slots=True)
class ItemsFound:
    """What one judge found in one case.

    Attributes:
        covered: The ids of the items that it found, or None if it failed.
        error: Why it failed, if it did.
    """

    covered: list[str] | None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ChecklistCase:
    """One labelled case of a checklist audit. It holds none of the case's messages.

    Attributes:
        id: The case's id.
        covered: The ids of the items that people found: with several raters, that most of them did.
        verdicts: What each judge found, by the judge's name.
        raters: What each rater found, if the audit has several.
    """

    id: str
    covered: list[str]
    verdicts: dict[str, ItemsFound]
    raters: dict[str, RaterVerdict] = field(default_factory=dict)


@dataclass(frozen=True, repr=False, kw_only=True)
class ChecklistAudit(Evaluation):
    """The result of `audit_checklist`: how far each judge agrees with people on a checklist's items.

    It has the members of every `Evaluation`, and these.

    Attributes:
        case_count: How many labelled cases there are. In JSON it is `cases`.
        judges: Each judge's agreement, overall and on each item. It is empty in an audit of the raters alone.
        in_common: The same on the cases that every judge answered, if they did not all answer the same ones.
        min_coverage: The coverage that it needed to be conclusive.
        units: How many independent units the cases are, and what told them apart.
        own_lists: Whether each row had its own criteria.
        raters: How far the raters agree, and each judge beside them, if several people labelled the same cases.
        differences: The best judge against each of the next five, case by case: overall, and then in each slice.
        slices: The figures for each value of the `by` columns.
        disputes_left_out: How many disputed cases a `where` on `label_status` left out.
        cases: A `ChecklistCase` for each labelled case.
    """

    case_count: int = stored_as("cases")
    judges: list[ChecklistAgreement]
    min_coverage: float
    units: UnitCount | None = None
    own_lists: bool = False
    in_common: list[ChecklistAgreement] = field(default_factory=list)
    raters: RaterFigures | None = None
    differences: list[JudgeDifference] = field(default_factory=list)
    slices: list[Slice[AuditedSlice]] = field(default_factory=list)
    disputes_left_out: int = 0
    cases: Iterable[ChecklistCase] = unstored_field()

    kind = "checklist audit"
    case_type = ChecklistCase
    instead_of_truth = "Check the `agreement` of each of its `.judges`, or `.conclusive`."

    def without_figures(self) -> Self:
        judges = [ChecklistAgreement(judge=figures.judge, answered=0) for figures in self.judges]
        return replace(self, judges=judges, in_common=[], raters=None, differences=[], slices=[])

    @property
    def coverage(self) -> float:
        """The share of the cases that were answered by the judge that answered fewest. Raters alone miss none."""
        if not self.judges:
            return 1.0
        return min(figures.answered for figures in self.judges) / self.case_count

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        return " ".join([*about_disputes_left_out(self.disputes_left_out), self._finding()])

    def _finding(self) -> str:
        if not self.conclusive:
            least = min(self.judges, key=lambda figures: figures.answered)
            return f"Inconclusive: {least.judge} answered {least.answered:,} of {counted(self.case_count, 'case')}."
        if self.raters and (self.raters.barely_agree or not self.judges):
            return self.raters.conclusion
        best = max(self.judges, key=lambda figures: figures.agreement.estimate if figures.agreement else 0)
        if self.differences:  # Their judge is the best case by case, whatever each left unanswered.
            best = next(figures for figures in self.judges if figures.judge == self.differences[0].judge)
        comparison = _COMPARISONS.get(best.finding or "unknown", "not clearly better than")
        about_raters = f"{self.raters.conclusion} " if self.raters else ""
        unscored = ""
        # An audit that 0.2.0 stored has no `units`, and keeps the conclusion that it had.
        if self.units and best.answered < self.case_count and not (self.raters and self.raters.tells_of(best.judge)):
            cases = f"{self.case_count - best.answered:,} of {counted(self.case_count, 'case')}"
            unscored = f" It left {cases} unscored{without_figures_clause(self.slices, best.judge)}."
        return (
            f"{about_raters}{best.judge} agrees with people on {format_figure(best.agreement, '.0%')} of answers, "
            f"{comparison} always the commonest answer ({format_figure(best.constant, '.0%')}).{unscored}"
        )

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each judge and item or, if no item has figures of its own, for each judge.

        With no judge, there is a row for each rater.
        """
        if self.raters and not self.judges:
            return self.raters.to_rows()
        rows = []
        for figures in self.judges:
            for item in figures.items or filter(None, [figures.overall]):
                row = {"judge": figures.judge, **to_json_data(item)}
                for name in ("precision", "recall", "kappa", "agreement"):
                    interval = row.pop(name) or {}
                    row[name] = interval.get("estimate")
                    row[f"{name}_low"] = interval.get("low")
                    row[f"{name}_high"] = interval.get("high")
                rows.append(row)
        return rows

    def section(self) -> Section:
        blocks: list[Block] = list(self.raters.blocks()) if self.raters else []
        blocks += map(_criteria_table if self.own_lists else _items_table, self.judges)
        blocks += [_overall_table(self.judges, self.in_common), differences_table(self.differences, None)]
        blocks += slice_tables(self.slices, None)
        facts = [("Failed", f"{figures.judge}: {figures.error}") for figures in self.judges if figures.error]
        if self.units and self.units.count < self.case_count:
            facts.append(("Units", self.units.among(self.case_count)))
        blocks.append(Facts(facts))
        return Section("Checklist audit", self.conclusion, blocks, self.notes)


def _overall_table(judges: list[ChecklistAgreement], in_common: list[ChecklistAgreement]) -> Table:
    rows = [
        [
            figures.judge,
            figures.answered,
            format_figure(figures.agreement),
            format_figure(figures.constant),
            format_figure(figures.gain),
            format_interval(figures.gain),
        ]
        for figures in in_common or judges
    ]
    caption = "All items, on the cases that every judge answered" if in_common else "All items"
    return Table(caption, ["Judge", "Cases", "Agrees", "Commonest", "Gain", "Its interval"], rows)


def _criteria_table(figures: ChecklistAgreement) -> Table:
    """Rows' own criteria may be thousands, so they are summed up, and only those with least agreement follow."""
    hardest = sorted(figures.items, key=lambda item: item.agreement.estimate if item.agreement else 1)
    rows = [
        [
            shorten(item.item, 120),
            f"{item.labelled:,}",
            *map(format_figure, (item.precision, item.recall, item.kappa, item.agreement)),
        ]
        for item in filter(None, [figures.overall, *hardest[:MOST_CRITERIA_SHOWN]])
    ]
    caption = f"{figures.judge}, on all the criteria" + (" and those on which it agrees least" if hardest else "")
    return Table(caption, ["Criterion", "Found", "Precision", "Recall", "Kappa", "Agrees"], rows)


def _items_table(figures: ChecklistAgreement) -> Table:
    headers = ["Item", "Found", "Precision", "Recall", "Kappa", "Its interval", "Agrees", "Commonest"]
    rows = [
        [
            shorten(item.item, 30),
            item.labelled,
            format_figure(item.precision),
            format_figure(item.recall),
            format_figure(item.kappa),
            format_interval(item.kappa),
            format_figure(item.agreement),
            format_figure(item.constant),
        ]
        for item in figures.items
    ]
    return Table(figures.judge, headers, rows)
