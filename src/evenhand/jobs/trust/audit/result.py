"""An audit's findings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.core.figures import format_figure
from evenhand.core.text import counted, shorten
from evenhand.data.case import Pair
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.labels.sampling import FEWEST_PROMPTS
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.listing import AuditedCase
from evenhand.jobs.trust.audit.measures import (
    PAIR_SIDES,
    Agreement,
    JudgeFigures,
    measure,
    measure_agreement,
    sides_taken,
    truth_of,
)
from evenhand.jobs.trust.audit.recommendation import Advice, Setup, mistakes, recommend
from evenhand.jobs.trust.audit.rules import leaning
from evenhand.jobs.trust.audit.tables import judge_blocks, setup_blocks
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.report.sections import Facts, Section, Table

LISTED_DISAGREEMENTS = 10


@dataclass(frozen=True, slots=True)
class Disagreement:
    id: str
    text: str
    """The start of the instruction, or of the single output."""
    label: str | float
    verdicts: dict[str, str | float | None]
    gap: float
    """The judges' mean distance from the label, from 0 to 1."""
    reason: str
    """From the judge that is furthest from the label, of those that gave one."""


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
        asked = sum(each.asked for each in self.judges.values())
        return 1 - sum(each.unscored for each in self.judges.values()) / asked if asked else 0.0

    @property
    def inconclusive(self) -> bool:
        return self.coverage == 0 or self.coverage < self.min_coverage - 1e-9

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if self.inconclusive:
            return f"Inconclusive: {self.coverage:.1%} of verdicts were scored, under {self.min_coverage:.0%}."
        if best := self.recommended or self.rejected:
            return best.conclusion
        rated = {name: each.accuracy for name, each in self.judges.items() if each.accuracy}
        if not rated:
            return "Without labels, the audit shows how steady the judges are but not whether they are right."
        name, found = max(rated.items(), key=lambda item: item[1].low)
        rates = (
            each.estimate if each else None for each in (self.judges[name].bad_passed, self.judges[name].good_failed)
        )
        return (
            f"{name} agrees with people on {found.estimate:.1%} of its verdicts (95% interval "
            f"{found.low:.1%} to {found.high:.1%}){mistakes(*rates)}, but this audit cannot support a recommendation."
        )

    @property
    def conclusive(self) -> bool:
        return not self.inconclusive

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
        of_its_cases = {"kind": "pairs", "threshold": None} if self.pairs else {"kind": "scores"}
        return super().to_dict() | of_its_cases

    def section(self) -> Section:
        cases = f"{counted(self.case_count, 'pair' if self.pairs else 'output')}, {self.labelled:,} labelled"
        differences = [
            [
                f"{shorten(each.id, 40)}: {shorten(each.text, 80)}",
                _shown(each.label),
                "; ".join(f"{judge} {_shown(verdict)}" for judge, verdict in each.verdicts.items()),
                each.reason,
            ]
            for each in self.disagreements
        ]
        blocks = [
            Facts([("Cases", f"{cases}; {self.coverage:.1%} of verdicts scored")]),
            *judge_blocks(self.judges, self.agreement, self.recommended, self.pairs),
            Table(
                "Where judges and people differ most", ["Case", "People", "Judges", "Reason"], differences, (0, 1, 2, 3)
            ),
            *setup_blocks(self.recommended if self.conclusive else None, self.candidates, self.pairs),
        ]
        return Section("Audit", self.conclusion, blocks, self.notes)


def _shown(verdict: str | float | None) -> str:
    return verdict if isinstance(verdict, str) else "unscored" if verdict is None else format_figure(verdict)


def analyse(
    cases: LabelledCases,
    judges: list[Verdicts],
    threshold: float,
    min_coverage: float,
    undefined: list[str],
    one_metric: bool,
) -> Audit:
    """`undefined` lists the judges whose names may mean nothing, or something else, in the settings."""
    figures = {each.judge: measure(each, cases, threshold) for each in judges}
    several = ["No recommendation: a judge's settings hold no metric. Audit the best metric alone to get one."]
    advice = recommend(judges, cases, threshold) if one_metric else Advice(None, [], several)
    notes = advice.notes + _notes(judges, cases, threshold)
    recommended = advice.best if advice.best and advice.best.useful else None
    if recommended and (names := [name for name in recommended.judges if name in undefined]):
        notes.append(
            f"Before you use the settings, make sure that evenhand knows {', '.join(names)} by that name: "
            "as a model's id, or under [tool.evenhand.judges]."
        )
    return Audit(
        pairs=cases.pairs,
        case_count=len(cases.ids),
        labelled=int(np.isfinite(cases.labels).sum()),
        threshold=threshold,
        judges=dict(sorted(figures.items(), key=lambda item: -item[1].accuracy.estimate if item[1].accuracy else 1)),
        agreement=measure_agreement(judges, cases, threshold),
        recommended=recommended,
        candidates=advice.candidates,
        disagreements=_disagreements(judges, cases, threshold),
        min_coverage=min_coverage,
        rejected=None if recommended else advice.best,
        notes=tuple(notes),
    )


def _notes(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> list[str]:
    notes = []
    for each in judges:
        if missing := int((~each.seen).sum()):
            notes.append(f"{each.judge} has no verdict on {counted(missing, 'case')}, left out of its figures.")
        if one_order := int((each.seen & ~each.asked.all(axis=1)).sum()):
            notes.append(f"{each.judge} saw {counted(one_order, 'pair')} in one order only. Live, it sees both.")
    if not cases.pairs and np.any((cases.labels > 0) & (cases.labels < 1)):
        notes.append(f"A label counts as a pass from {threshold:g} up, with its scale taken as 0 to 1.")
    if not cases.by_prompt and len(set(cases.prompts)) < len(cases.ids):
        notes.append(f"With fewer than {FEWEST_PROMPTS} prompts, the figures hold for these prompts only.")
    return notes


def _disagreements(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> list[Disagreement]:
    votes = np.column_stack([each.final for each in judges])
    distances = np.abs(votes - cases.labels[:, None])
    # A judge with no verdict adds nothing, so a case that many judges get wrong comes first.
    totals = np.nansum(distances, axis=1)
    wrong = (np.abs(sides_taken(judges, cases) - truth_of(cases, threshold)[:, None]) > 0).any(axis=1)

    def shown(value: float) -> str | float:
        return PAIR_SIDES[float(leaning(np.array(value)))] if cases.pairs else float(value)

    found = []
    worst = sorted(np.flatnonzero(wrong).tolist(), key=lambda place: (-totals[place], cases.ids[place]))
    for place in worst[:LISTED_DISAGREEMENTS]:
        item = cases.items[place]
        reasons = (judges[judge].reasons.get(place) for judge in np.argsort(-distances[place], kind="stable"))
        found.append(
            Disagreement(
                cases.ids[place],
                shorten(item.question if isinstance(item, Pair) else item.shown("output"), 200),
                shown(cases.labels[place]),
                {each.judge: None if np.isnan(each.final[place]) else shown(each.final[place]) for each in judges},
                float(np.nanmean(distances[place])),
                shorten(next(filter(None, reasons), ""), 300),
            )
        )
    return found
