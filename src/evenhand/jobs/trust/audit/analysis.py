"""Turning the judges' verdicts and the labels into an `Audit`."""

import numpy as np

from evenhand.core.text import counted, shorten
from evenhand.data.case import Pair
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import (
    PAIR_SIDES,
    JudgeFigures,
    label_classes,
    measure,
    measure_agreement,
    verdict_classes,
)
from evenhand.jobs.trust.audit.recommendation import Recommendation, recommend
from evenhand.jobs.trust.audit.result import LISTED_DISAGREEMENTS, Audit, Disagreement
from evenhand.jobs.trust.audit.rules import winners
from evenhand.jobs.trust.audit.verdicts import Verdicts


def analyse(
    cases: LabelledCases,
    judges: list[Verdicts],
    *,
    threshold: float,
    min_coverage: float,
    unknown_names: list[str],
    several_metrics: bool,
) -> Audit:
    """Measure each judge, and recommend how to use them.

    Args:
        cases: The cases and their labels.
        judges: Each judge's verdicts.
        threshold: The score from which a label is a pass.
        min_coverage: The coverage that the audit needs to be conclusive.
        unknown_names: The judges whose names may mean nothing, or something else, in the settings.
        several_metrics: Whether the judges were asked more than one question, which rules out a recommendation.
    """
    figures = {verdicts.judge: measure(verdicts, cases, threshold) for verdicts in judges}
    if several_metrics:
        recommendation = Recommendation.withheld(
            "a judge's settings hold no metric. Audit the best metric alone to get one."
        )
    else:
        recommendation = recommend(judges, cases, threshold)
    notes = recommendation.notes + _notes_on_data(judges, cases, threshold)
    best = recommendation.best
    recommended = best if best and best.useful else None
    if recommended:
        doubtful_names = [name for name in recommended.judges if name in unknown_names]
        if doubtful_names:
            notes.append(
                f"Before you use the settings, make sure that evenhand knows {', '.join(doubtful_names)} by that name: "
                "as a model's id, or under [tool.evenhand.judges]."
            )
    return Audit(
        pairs=cases.pairs,
        case_count=len(cases.ids),
        labelled=int(np.isfinite(cases.labels).sum()),
        threshold=threshold,
        judges=_most_accurate_first(figures),
        agreement=measure_agreement(judges, cases, threshold),
        recommended=recommended,
        candidates=recommendation.candidates,
        disagreements=_worst_disagreements(judges, cases, threshold),
        min_coverage=min_coverage,
        rejected=None if recommended else best,
        units=cases.units.count(),
        notes=tuple(notes),
    )


def _most_accurate_first(figures: dict[str, JudgeFigures]) -> dict[str, JudgeFigures]:
    def accuracy_of(name: str) -> float:
        accuracy = figures[name].accuracy
        return accuracy.estimate if accuracy else -1

    return {name: figures[name] for name in sorted(figures, key=accuracy_of, reverse=True)}


def _notes_on_data(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> list[str]:
    notes = []
    for verdicts in judges:
        unseen = int((~verdicts.seen).sum())
        if unseen:
            notes.append(f"{verdicts.judge} has no verdict on {counted(unseen, 'case')}, left out of its figures.")
        one_order = int((verdicts.seen & ~verdicts.asked.all(axis=1)).sum())
        if one_order:
            notes.append(f"{verdicts.judge} saw {counted(one_order, 'pair')} in one order only. Live, it sees both.")
    if not cases.pairs and np.any((cases.labels > 0) & (cases.labels < 1)):
        notes.append(f"A label counts as a pass from {threshold:g} up, with its scale taken as 0 to 1.")
    return notes


def _worst_disagreements(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> list[Disagreement]:
    """Return the cases that some judge got wrong, with the greatest total distance from the label first."""
    votes = np.column_stack([verdicts.final for verdicts in judges])
    distances = np.abs(votes - cases.labels[:, None])
    # A judge with no verdict adds nothing, so a case that many judges get wrong comes first.
    totals = np.nansum(distances, axis=1)
    class_errors = np.abs(verdict_classes(judges, cases) - label_classes(cases, threshold)[:, None])
    wrong = np.flatnonzero((class_errors > 0).any(axis=1)).tolist()
    wrong.sort(key=lambda index: (-totals[index], cases.ids[index]))
    return [_disagreement(judges, cases, index, distances[index]) for index in wrong[:LISTED_DISAGREEMENTS]]


def _disagreement(judges: list[Verdicts], cases: LabelledCases, index: int, distances: Floats) -> Disagreement:
    item = cases.items[index]
    text = item.question if isinstance(item, Pair) else item.shown("output")
    case_verdicts: dict[str, str | float | None] = {}
    for verdicts in judges:
        value = verdicts.final[index]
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
    )


def _winner_or_score(value: float, pairs: bool) -> str | float:
    if pairs:
        return PAIR_SIDES[float(winners(np.array(value)))]
    return float(value)
