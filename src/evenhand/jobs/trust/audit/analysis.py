"""Turning the judges' verdicts and the labels into an `Audit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.core.text import counted
from evenhand.evidence.common_cases import best_first, common_cases
from evenhand.evidence.grouped import Mask, grouped_mean
from evenhand.evidence.weak_spots import CaseParts
from evenhand.jobs.trust.audit.cases import LabelledCases, notes_on_settled
from evenhand.jobs.trust.audit.differences import JudgeDifference, judge_differences
from evenhand.jobs.trust.audit.disagreements import worst_disagreements
from evenhand.jobs.trust.audit.measures import (
    JudgeFigures,
    agreement_by_case,
    as_a_rater,
    measure,
    measure_agreement,
    only_on,
    right_by_round,
)
from evenhand.jobs.trust.audit.raters import RatedAnswers, RaterFigures, measure_raters
from evenhand.jobs.trust.audit.recommendation import Recommendation, recommend
from evenhand.jobs.trust.audit.result import Audit
from evenhand.jobs.trust.audit.slices import measure_slices, members_by_clause
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.metrics.base import Metric


def analyse(
    cases: LabelledCases,
    judges: list[Verdicts],
    *,
    threshold: float,
    threshold_chosen: bool,
    min_coverage: float,
    unknown_names: list[str],
    metrics: Sequence[Metric],
) -> Audit:
    """Measure the raters and each judge, and recommend how to use them.

    Args:
        cases: The cases and their labels.
        judges: Each judge's verdicts.
        threshold: The score from which a label is a pass.
        threshold_chosen: Whether the user gave that score.
        min_coverage: The coverage that the audit needs to be conclusive.
        unknown_names: The judges whose names may mean nothing, or something else, in the settings.
        metrics: What the judges were asked about single outputs. More than one rules out a recommendation.
    """
    figures = _best_first({verdicts.judge: measure(verdicts, cases, threshold) for verdicts in judges})
    agreements = {verdicts.judge: agreement_by_case(verdicts, cases, threshold) for verdicts in judges}
    common = common_cases(agreements.values())
    if common is not None:
        figures = {name: figures[name] for name in best_first(agreements)}
    beside_raters = partial(
        raters_of, cases, pass_mark=threshold if threshold_chosen else None, min_coverage=min_coverage
    )
    raters = beside_raters(judges)
    if raters:
        raters = _in_order_of(figures, raters)
        figures = {name: figures[name] for name in sorted(figures, key=lambda name: not _is_as_good(name, raters))}
    if not judges:
        recommendation = Recommendation(best=None, candidates=[], notes=[])
    elif raters and raters.barely_agree:
        recommendation = Recommendation.withheld(
            "the raters barely agree. Make their question clearer, and label again."
        )
    elif len(metrics) > 1:
        recommendation = Recommendation.withheld(
            "a judge's settings hold no metric. Audit the best metric alone to get one."
        )
    elif raters:
        recommendation, raters = _recommend_beside_raters(judges, cases, threshold, raters, beside_raters)
    else:
        recommendation = recommend(judges, cases, threshold, among=figures)
    has_classes = threshold_chosen or not cases.scale
    notes = recommendation.notes if has_classes else []
    notes += _notes_on_data(judges, cases, threshold)
    notes += raters.notes_on_tie_breaks() if raters else notes_on_settled(cases.ratings)
    if judges and cases.scale and has_classes:
        notes.append(f"A label counts as a pass from {threshold:g} up, with its scale taken as 0 to 1.")
    best = recommendation.best
    recommended = best if best and best.useful else None
    if recommended and has_classes and not (raters and raters.any_falls_short(recommended.judges)):
        doubtful_names = [name for name in recommended.judges if name in unknown_names]
        if doubtful_names:
            notes.append(
                f"Before you use the settings, make sure that evenhand knows {', '.join(doubtful_names)} by that name: "
                "as a model's id, or under [tool.evenhand.judges]."
            )
    shows = tuple(dict.fromkeys(column for metric in metrics for column in metric.columns))
    return Audit(
        pairs=cases.pairs,
        case_count=len(cases.ids),
        labelled=int(np.isfinite(cases.labels).sum()),
        shared_labelled=int(np.all([np.isfinite(cases.labels), *(each.seen for each in judges)], axis=0).sum()),
        skipped=cases.skipped,
        labels_by_rater=cases.ratings.counts_of_parts(),
        split=cases.split_count,
        disputes_left_out=cases.disputes_left_out,
        threshold=threshold,
        judges=figures,
        common_cases=None if common is None else int(common.sum()),
        in_common=_measure_in_common(judges, cases, threshold, common),
        agreement=measure_agreement(judges, cases, threshold),
        recommended=recommended,
        candidates=recommendation.candidates,
        disagreements=worst_disagreements(judges, cases, shows),
        min_coverage=min_coverage,
        rejected=None if recommended else best,
        units=cases.units.count(),
        raters=raters,
        scale=cases.scale,
        constant_error=_constant_error(cases, [each for each in judges if each.judge == next(iter(figures))]),
        threshold_chosen=threshold_chosen,
        shows=shows,
        differences=_differences(judges, cases, list(figures)),
        slices=measure_slices(cases, judges, threshold),
        notes=tuple(notes),
    )


def _measure_in_common(
    judges: list[Verdicts], cases: LabelledCases, threshold: float, common: Mask | None
) -> dict[str, JudgeFigures]:
    """Return the judges' figures on the cases that all scored, unless that would leave out most of the labels."""
    if common is None or 2 * common.sum() < np.isfinite(cases.labels).sum():
        return {}
    return {verdicts.judge: measure(only_on(common, verdicts), cases, threshold) for verdicts in judges}


def _recommend_beside_raters(
    judges: list[Verdicts],
    cases: LabelledCases,
    threshold: float,
    raters: RaterFigures,
    beside_raters: Callable[[list[Verdicts]], RaterFigures | None],
) -> tuple[Recommendation, RaterFigures]:
    """Recommend a setup, and hold it to the judges' test. If any judge passed that, so must what is recommended."""
    passed = [name for name in raters.judges if _is_as_good(name, raters)]
    among = [each.judge for each in judges if not (passed and raters.any_falls_short([each.judge]))]
    found = recommend(judges, cases, threshold, among)
    if not found.best or not found.verdicts:
        return found, raters
    name = found.verdicts.judge
    first = next(each for each in judges if each.judge == name)
    is_tested = found.best.judges == [name] and np.array_equal(
        as_a_rater(found.verdicts, cases), as_a_rater(first, cases), equal_nan=True
    )
    tested = raters if is_tested else beside_raters([found.verdicts])
    if passed and not _is_as_good(name, tested):
        return replace(found, best=recommend(judges, cases, threshold, passed[:1], as_it_is=True).best), raters
    return found, raters if is_tested or not tested else replace(raters, setup=tested.judges.get(name))


def raters_of(
    cases: LabelledCases, judges: list[Verdicts], pass_mark: float | None = None, min_coverage: float = 0.0
) -> RaterFigures | None:
    """Return how far the raters agree, with each judge beside them, or None if no case has several labels."""
    answers = RatedAnswers(
        names=cases.ratings.raters,
        labels=cases.rater_labels,
        cases=np.arange(len(cases.ids)),
        units=cases.groups,
        verdicts={verdicts.judge: as_a_rater(verdicts, cases) for verdicts in judges},
        asked={verdicts.judge: verdicts.seen for verdicts in judges},
        slot_guesses={verdicts.judge: verdicts.slot_guesses for verdicts in judges},
        parts=CaseParts(
            spell=partial(_spelt, cases),
            pass_mark=pass_mark if cases.scale else None,
            slices=members_by_clause(cases.slices),
        ),
    )
    raters = measure_raters(answers, cases.scale, min_coverage)
    if raters is None or cases.ratings.kind != "yes or no":
        return raters
    graded = [each for each in judges if np.any((each.final > 0) & (each.final < 1))]
    return replace(raters, thresholds={each.judge: each.threshold for each in graded})


def _spelt(cases: LabelledCases, label: float) -> str:
    """Return a label from 0 to 1 as a rater gave it."""
    if cases.scale:
        low, high = cases.scale
        return f"{low + label * (high - low):g}"
    return {0: "b", 0.5: "tie", 1: "a"}[label] if cases.pairs else "yes" if label else "no"


def _best_first(figures: dict[str, JudgeFigures]) -> dict[str, JudgeFigures]:
    """Order the judges by their error on a scale, and otherwise by their accuracy."""

    def merit(name: str) -> float:
        error, accuracy = figures[name].mean_error, figures[name].accuracy
        if error:
            return 1 - error.estimate
        return accuracy.estimate if accuracy else -1

    return {name: figures[name] for name in sorted(figures, key=merit, reverse=True)}


def _in_order_of(figures: dict[str, JudgeFigures], raters: RaterFigures) -> RaterFigures:
    """Order the standings as the judges' figures are, so that a conclusion does not call two judges the best.

    A judge that is proved as good as a person still comes before one that is not.
    """
    names = [name for name in figures if name in raters.judges]
    names.sort(key=lambda name: not _is_as_good(name, raters))
    return replace(raters, judges={name: raters.judges[name] for name in names})


def _is_as_good(judge: str, raters: RaterFigures | None) -> bool:
    return raters is not None and judge in raters.judges and raters.judges[judge].finding == "as good"


def _constant_error(cases: LabelledCases, best: list[Verdicts]) -> float | None:
    """Return the mean error of the median label, on the cases that the best judge scored, if there is such a judge."""
    if not cases.scale or not best:
        return None
    labels = cases.labels[np.isfinite(cases.labels + best[0].final)]
    return float(np.abs(labels - np.median(labels)).mean()) if len(labels) else None


def _differences(judges: list[Verdicts], cases: LabelledCases, best_first: list[str]) -> list[JudgeDifference]:
    agreements = {each.judge: 1 - np.abs(as_a_rater(each, cases) - cases.labels) for each in judges}
    asked = {each.judge: each.seen & np.isfinite(cases.labels) for each in judges}
    return judge_differences({name: agreements[name] for name in best_first}, asked, cases.groups, cases.slices)


def _about_absent_rows(verdicts: Verdicts, cases: LabelledCases, threshold: float) -> str:
    note = f"{verdicts.judge} has no row for {verdicts.absent:,} of {counted(int(verdicts.asked.sum()), 'verdict')}"
    note += ", so those count as unscored."
    right = np.where(np.isfinite(verdicts.rounds), right_by_round(verdicts, cases, threshold), np.nan)
    if not cases.scale and (accuracy := grouped_mean(right, cases.groups)):
        note += (
            f" Of those that it scored, {accuracy.estimate:.1%} are right "
            f"(95% interval {accuracy.low:.1%} to {accuracy.high:.1%})."
        )
    return f"{note} If it was run on a random part of the cases, give only that part's labels to get a conclusion."


def _notes_on_data(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> list[str]:
    notes = []
    for verdicts in judges:
        if verdicts.absent:
            notes.append(_about_absent_rows(verdicts, cases, threshold))
        unseen = int((~verdicts.seen).sum())
        if unseen:
            notes.append(f"{verdicts.judge} has no verdict on {counted(unseen, 'case')}, left out of its figures.")
        one_order = int((np.isfinite(verdicts.final) & ~verdicts.asked.all(axis=1)).sum())
        if one_order:
            notes.append(f"{verdicts.judge} saw {counted(one_order, 'pair')} in one order only. Live, it sees both.")
    if judges and (split := cases.split_count):
        notes.append(
            f"The raters are evenly split on {counted(split, 'case')}. Those have no majority, so accuracy leaves "
            "them out. The comparison with one more person keeps them."
        )
    return notes
