"""The result of an audit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from evenhand.core.figures import format_figure
from evenhand.core.text import counted, shorten
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.trust.audit.listing import AuditedCase
from evenhand.jobs.trust.audit.measures import Agreement, JudgeFigures
from evenhand.jobs.trust.audit.recommendation import Setup, error_rates_clause
from evenhand.jobs.trust.audit.rules import SLACK
from evenhand.jobs.trust.audit.tables import judge_blocks, setup_blocks
from evenhand.report.sections import Facts, Section, Table

LISTED_DISAGREEMENTS = 10


@dataclass(frozen=True, slots=True)
class Disagreement:
    """A case on which at least one judge differs from people.

    Attributes:
        id: The case's id.
        text: The start of a pair's instruction, or of the single output.
        label: People's score or, for a pair, "a", "b" or "tie".
        verdicts: The same from each judge, or None where it gave none.
        gap: The judges' mean distance from the label, from 0 to 1.
        reason: The reason from the judge that is furthest from the label, of those that gave one.
    """

    id: str
    text: str
    label: str | float
    verdicts: dict[str, str | float | None]
    gap: float
    reason: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(Evaluation):
    """The result of `audit_judges`: how far each judge agrees with people's labels, and how best to use them.

    It has the members of every `Evaluation`, and these.

    Attributes:
        pairs: Whether the cases are pairs, rather than single outputs.
        case_count: How many cases there are. In JSON it is `cases`.
        labelled: How many of them have a label.
        threshold: The score from which a single output passes.
        judges: Each judge's figures, the most accurate first.
        agreement: How far the judges agree with each other, if there are several.
        recommended: The best way to use the judges, with the `settings` for it.
        candidates: Every way that was tried.
        disagreements: The cases in which the judges are furthest from the label.
        min_coverage: The coverage that it needed to be conclusive.
        rejected: The best way to use the judges, when it is not clearly better than always giving one verdict.
        units: How many independent units the cases are, and what told them apart.
        cases: An `AuditedCase` for each case, with its label and each judge's verdict and reason.
    """

    pairs: bool
    case_count: int = stored_as("cases")
    labelled: int
    threshold: float
    judges: dict[str, JudgeFigures]
    agreement: Agreement | None
    recommended: Setup | None
    candidates: list[Setup]
    disagreements: list[Disagreement]
    min_coverage: float
    rejected: Setup | None = None
    units: UnitCount | None = None
    cases: Iterable[AuditedCase] = unstored_field()

    kind = "audit"
    case_type = AuditedCase
    derived = ("inconclusive",)
    instead_of_truth = "Check `.judges[name].accuracy`, `.recommended` or `.conclusive`."

    def without_figures(self) -> Self:
        return replace(
            self, judges={}, agreement=None, recommended=None, candidates=[], disagreements=[], rejected=None
        )

    @property
    def coverage(self) -> float:
        """The share of all the judges' verdicts that were scored."""
        asked = sum(figures.asked for figures in self.judges.values())
        unscored = sum(figures.unscored for figures in self.judges.values())
        return 1 - unscored / asked if asked else 0.0

    @property
    def inconclusive(self) -> bool:
        """Whether too few verdicts were scored for the figures to stand."""
        return self.coverage == 0 or self.coverage < self.min_coverage - SLACK

    @property
    def conclusive(self) -> bool:
        return not self.inconclusive

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if self.inconclusive:
            return f"Inconclusive: {self.coverage:.1%} of verdicts were scored, under {self.min_coverage:.0%}."
        if best := self.recommended or self.rejected:
            return best.conclusion
        return self._conclusion_without_setup()

    def _conclusion_without_setup(self) -> str:
        """Name the judge whose accuracy has the highest lower bound, if there are any labels."""
        accuracies = {name: figures.accuracy for name, figures in self.judges.items() if figures.accuracy}
        if not accuracies:
            return "Without labels, the audit shows how steady the judges are but not whether they are right."
        name = max(accuracies, key=lambda name: accuracies[name].low)
        accuracy, figures = accuracies[name], self.judges[name]
        errors = ""
        if figures.bad_passed and figures.good_failed:
            errors = error_rates_clause(figures.bad_passed.estimate, figures.good_failed.estimate)
        return (
            f"{name} agrees with people on {accuracy.estimate:.1%} of its verdicts (95% interval "
            f"{accuracy.low:.1%} to {accuracy.high:.1%}){errors}, but this audit cannot support a recommendation."
        )

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each judge."""
        rows = []
        for name, figures in self.judges.items():
            row: dict[str, Any] = {"judge": name} | figures.to_dict()
            del row["errors"], row["confusion"]
            for key, (low, high) in row.pop("intervals").items():
                row |= {f"{key}_low": low, f"{key}_high": high}
            rows.append(row)
        return rows

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data. Its `kind` is "pairs" or "scores", and pairs have no `threshold`."""
        if self.pairs:
            return super().to_dict() | {"kind": "pairs", "threshold": None}
        return super().to_dict() | {"kind": "scores"}

    def section(self) -> Section:
        cases = counted(self.case_count, "pair" if self.pairs else "output")
        facts = [("Cases", f"{cases}, {self.labelled:,} labelled; {self.coverage:.1%} of verdicts scored")]
        if self.units and self.units.count < self.case_count:
            facts.append(("Units", self.units.among(self.case_count)))
        blocks = [
            Facts(facts),
            *judge_blocks(self.judges, self.agreement, self.recommended, self.pairs),
            _disagreements_table(self.disagreements),
            *setup_blocks(self.recommended if self.conclusive else None, self.candidates, self.pairs),
        ]
        return Section("Audit", self.conclusion, blocks, self.notes)


def _disagreements_table(disagreements: list[Disagreement]) -> Table:
    rows = [
        [
            f"{shorten(case.id, 40)}: {shorten(case.text, 80)}",
            _format_verdict(case.label),
            "; ".join(f"{judge} {_format_verdict(verdict)}" for judge, verdict in case.verdicts.items()),
            case.reason,
        ]
        for case in disagreements
    ]
    headers = ["Case", "People", "Judges", "Reason"]
    return Table("Where judges and people differ most", headers, rows, text_columns=(0, 1, 2, 3))


def _format_verdict(verdict: str | float | None) -> str:
    if verdict is None:
        return "unscored"
    return verdict if isinstance(verdict, str) else format_figure(verdict)
