"""The cases on which judges and people differ, and the list in which a report shows every case whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from evenhand.core.figures import format_figure
from evenhand.core.text import shorten
from evenhand.data.case import Pair
from evenhand.data.cases.slices import Slice
from evenhand.evidence.intervals import Floats
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.listing import AuditedCase
from evenhand.jobs.trust.audit.measures import PAIR_SIDES, as_a_rater
from evenhand.jobs.trust.audit.rules import winners
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.jobs.trust.whole_cases import (
    CLOSE_ENOUGH,
    LISTED_DISAGREEMENTS,
    SHOWN_IN_TERMINAL,
    GivenVerdict,
    WholeCase,
    case_texts,
    in_one_cell,
    stored_texts,
)
from evenhand.report.sections import Listing, Table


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
        case: Each text of the case, such as its `input`, `context` and `output`, or `output_a` and `output_b`.
    """

    id: str
    text: str
    label: str | float
    verdicts: dict[str, str | float | None]
    gap: float
    reason: str
    case: dict[str, str] = field(default_factory=dict)


def worst_disagreements(judges: list[Verdicts], cases: LabelledCases, shows: Sequence[str]) -> list[Disagreement]:
    """Return the cases that some judge got wrong, with the greatest total distance from the label first."""
    if not judges:
        return []
    distances = np.abs(np.column_stack([verdicts.final for verdicts in judges]) - cases.labels[:, None])
    # A judge with no verdict adds nothing, so a case that many judges get wrong comes first.
    totals = np.nansum(distances, axis=1)
    errors = np.abs(np.column_stack([as_a_rater(verdicts, cases) for verdicts in judges]) - cases.labels[:, None])
    wrong = np.flatnonzero((errors > CLOSE_ENOUGH).any(axis=1)).tolist()
    wrong.sort(key=lambda index: (-totals[index], cases.ids[index]))
    return [_disagreement(judges, cases, index, distances[index], shows) for index in wrong[:LISTED_DISAGREEMENTS]]


def _disagreement(
    judges: list[Verdicts], cases: LabelledCases, index: int, distances: Floats, shows: Sequence[str]
) -> Disagreement:
    item = cases.items[index]
    text = item.question if isinstance(item, Pair) else item.shown("output")
    case_verdicts: dict[str, str | float | None] = {}
    for verdicts in judges:
        value = (verdicts.winners if cases.pairs else verdicts.final)[index]
        case_verdicts[verdicts.judge] = None if np.isnan(value) else _winner_or_score(value, cases.pairs)
    furthest_first = np.argsort(-distances, kind="stable")
    reasons = (judges[column].reasons.get(index) for column in furthest_first)
    reason = next(filter(None, reasons), "")
    return Disagreement(
        id=cases.ids[index],
        text=shorten(text, 200),
        label=_winner_or_score(cases.labels[index], cases.pairs),
        verdicts=case_verdicts,
        gap=float(np.nanmean(distances)),
        reason=shorten(reason, 300),
        case=stored_texts(item, shows),
    )


def _winner_or_score(value: float, pairs: bool) -> str | float:
    if pairs:
        return PAIR_SIDES[float(winners(np.array(value)))]
    return float(value)


def cases_listing(
    cases: Iterable[AuditedCase], worst: Sequence[Disagreement], scale: Scale | None, shows: Sequence[str]
) -> Listing:
    """Return the list of every case for a page, with a table of the worst disagreements for the other formats."""
    rows = []
    for each in worst:
        verdicts = [f"{judge}: {_format_verdict(verdict, scale)}" for judge, verdict in each.verdicts.items()]
        lines = [f"People: {_format_verdict(each.label, scale)}", *verdicts, each.reason]
        # A result that was stored by 0.2.0 or earlier has only the one text.
        rows.append([in_one_cell(each.id, each.case or {"text": each.text}), "\n".join(lines).strip()])
    brief = Table("Where judges and people differ most", ["Case", "Verdicts"], rows, text_columns=(0, 1))
    return Listing(
        "Each case, the widest disagreements first",
        "cases",
        "labelled",
        lambda: (_whole_case(case, scale, shows) for case in cases),
        brief,
        brief_rows=SHOWN_IN_TERMINAL,
        order=lambda case: (not any(case.flags.values()), -case.gap),
    )


def _whole_case(case: AuditedCase, scale: Scale | None, shows: Sequence[str]) -> WholeCase:
    opinions = []
    facets = [(column, Slice(column, value, None).name) for column, value in case.slices]
    if case.label is not None:
        label = _format_verdict(case.label_score, scale) if scale else case.label
        opinions.append(GivenVerdict("People", label))
        facets.append(("people's label", label))
    for name, rater in case.raters.items():
        label = rater.label if isinstance(rater.label, str) else ", ".join(rater.label) or "no item"
        opinions.append(GivenVerdict(name, label, rater.note))
    gaps, differs = [0.0], False
    for name, judged in case.verdicts.items():
        if judged.score is None:
            opinions.append(GivenVerdict(name, "unscored", judged.error or ""))
            continue
        opinions.append(
            GivenVerdict(name, _format_verdict(judged.score if scale else judged.verdict, scale), judged.reason)
        )
        if case.label_score is not None:
            gaps.append(abs(judged.score - case.label_score))
            if gaps[-1] > CLOSE_ENOUGH if scale else judged.verdict != case.label:
                differs = True
                if len(case.verdicts) > 1:
                    facets.append(("judge that differs", name))
        if len(case.verdicts) == 1 and not scale:
            facets.append(("judge's label", opinions[-1].verdict))
    return WholeCase(
        id=case.id,
        texts=case_texts(Pair(case.case, case.rival) if case.rival else case.case, shows),
        opinions=opinions,
        flags={
            "judge differs": differs,
            "raters differ": len({str(rater.label) for rater in case.raters.values()}) > 1,
            "unscored": any(judged.error for judged in case.verdicts.values()),
        },
        facets=facets,
        gap=sum(gaps),
    )


def _format_verdict(verdict: str | float | None, scale: Scale | None) -> str:
    """Return a class as it is, and a score in the points of the labels' scale."""
    if verdict is None:
        return "unscored"
    if isinstance(verdict, str):
        return verdict
    return f"{scale[0] + verdict * (scale[1] - scale[0]):.3g}" if scale else format_figure(verdict)
