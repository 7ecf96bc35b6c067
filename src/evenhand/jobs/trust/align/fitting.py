"""Fitting a calibration, and choosing what to keep by cross-validation. Nothing here calls a judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.evidence.grouped import numbered
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.align.question import AlignmentTask, CaseVerdict
from evenhand.jobs.trust.audit.rules import best_threshold
from evenhand.judging.judges.aligned import Adjustments
from evenhand.judging.judges.calibration import Curve, calibrated, share_by

FOLDS = 10
WORTH_KEEPING = 0.005  # The least gain in agreement for which the simpler judge is given up.


@dataclass(frozen=True, slots=True, kw_only=True)
class TriedAdjustments:
    """Adjustments that were tried, with the judge's verdict under them on each training label."""

    adjustments: Adjustments
    verdicts: Sequence[CaseVerdict]


@dataclass(frozen=True, slots=True, kw_only=True)
class ChosenAdjustments:
    """The best adjustments, with their agreement on the training labels. A calibration's is cross-validated."""

    adjustments: Adjustments
    agreement: float


def isotonic(scores: Floats, labels: Floats) -> Curve:
    """Return the curve from scores to labels that isotonic regression fits, by pooling adjacent violators.

    The labels say nothing of scores beyond those seen. Below them the curve falls to 0, so that an output worse than
    any seen is not given the benefit of the doubt. Above them it keeps the correction that it had at the edge.
    """
    from scipy.optimize import isotonic_regression  # Slow to import.

    xs, x_index, counts = np.unique(scores.round(6), return_inverse=True, return_counts=True)
    mean_labels = np.bincount(x_index, labels) / counts
    ys = isotonic_regression(mean_labels, weights=counts).x.round(6)
    inside_a_step = (np.diff(ys, prepend=np.nan) == 0) & (np.diff(ys, append=np.nan) == 0)
    points = dict(zip(xs[~inside_a_step].tolist(), ys[~inside_a_step].tolist(), strict=True))
    ends = {0.0: 0.0, 1.0: min(1.0, round(float(ys[-1] + 1 - xs[-1]), 6))}
    return tuple(sorted((ends | points).items()))


def pass_mark(scores: Floats, labels: Floats, threshold: float) -> Curve:
    """Return a curve that moves the best cut between passes and fails to the threshold.

    Unlike a threshold of the judge's own, a curve also holds when the judge is in a panel.
    """
    mark = best_threshold(scores, scores, labels)
    return ((0.0, 0.0), (mark, threshold), (1.0, 1.0)) if mark < 1 else ()


def tie_margin(leans: Floats, labels: Floats) -> float:
    """Return the margin for a tie that puts the verdicts nearest to the labels, and the narrowest of equals."""
    sizes, size_index = np.unique(np.abs(leans), return_inverse=True)
    saved_by_a_tie = np.abs((np.sign(leans) + 1) / 2 - labels) - np.abs(0.5 - labels)
    saved_up_to_size = np.cumsum(np.bincount(size_index, saved_by_a_tie))
    tied_sizes = int(np.argmax(np.append(0, saved_up_to_size[:-1])))
    if tied_sizes == 0:
        return 0.0
    return round(float(sizes[tied_sizes - 1 : tied_sizes + 1].mean()), 6)  # Halfway to the next size.


def fit_calibration(
    task: AlignmentTask, adjustments: Adjustments, labels: Sequence[Label], verdicts: Sequence[CaseVerdict]
) -> Adjustments:
    """Return the adjustments with the calibration that suits these labels: a tie margin, a pass mark or a curve."""
    points = [
        (verdict.calibration_input, label.value)
        for label, verdict in zip(labels, verdicts, strict=True)
        if verdict.calibration_input is not None
    ]
    if not points:
        return adjustments
    inputs, values = np.array(points).T
    if task.pairs:
        return replace(adjustments, tie_margin=tie_margin(inputs, values))
    curve = pass_mark(inputs, values, task.threshold) if task.pass_or_fail else isotonic(inputs, values)
    return replace(adjustments, calibration=curve)


def apply_calibration(adjustments: Adjustments, verdict: CaseVerdict) -> CaseVerdict:
    """Return the verdict that a judge with this calibration would give."""
    if verdict.calibration_input is None:
        return verdict
    if adjustments.tie_margin is not None:
        return replace(verdict, value=share_by(verdict.calibration_input, adjustments.tie_margin))
    if adjustments.calibration:
        return replace(verdict, value=calibrated(adjustments.calibration, verdict.calibration_input))
    return verdict


def choose_adjustments(
    task: AlignmentTask, labels: Sequence[Label], options: Iterable[TriedAdjustments]
) -> ChosenAdjustments:
    """Return the best of the options, with or without a calibration.

    They come simplest first, and a later one must lead by more than a standard error, or chance would pick the dearest.
    """
    best = task.no_adjustments
    best_agreement = np.zeros(len(labels))
    for index, option in enumerate(options):
        agreement = _agreement_by_label(task, labels, option.verdicts)
        if index == 0 or _clearly_better(agreement, best_agreement):
            best = option.adjustments
            best_agreement = agreement
        if task.can_calibrate:
            agreement = _agreement_by_label(task, labels, _cross_validate(task, labels, option))
            if _clearly_better(agreement, best_agreement):
                best = fit_calibration(task, option.adjustments, labels, option.verdicts)
                best_agreement = agreement
    return ChosenAdjustments(adjustments=best, agreement=float(best_agreement.mean()))


def _agreement_by_label(task: AlignmentTask, labels: Sequence[Label], verdicts: Sequence[CaseVerdict]) -> Floats:
    """Return 1 less each verdict's distance from its label.

    An unscored case counts as all wrong, so that failing on the hard cases earns nothing.
    """
    distances = np.abs(task.on_label_scale(verdicts) - [label.value for label in labels])
    agreement: Floats = np.nan_to_num(1 - distances)
    return agreement


def _clearly_better(agreement: Floats, best_agreement: Floats) -> bool:
    gains = agreement - best_agreement
    standard_error = gains.std(ddof=1) / len(gains) ** 0.5
    return bool(gains.mean() > max(WORTH_KEEPING, standard_error + 1e-9))


def _cross_validate(task: AlignmentTask, labels: Sequence[Label], option: TriedAdjustments) -> list[CaseVerdict]:
    """Return each verdict under a calibration that was fitted without its fold. A unit stays in one fold."""
    folds = numbered(label.unit for label in labels) % FOLDS
    fits = {}
    for fold in set(folds):
        others = np.flatnonzero(folds != fold).tolist()
        other_labels = [labels[index] for index in others]
        other_verdicts = [option.verdicts[index] for index in others]
        fits[fold] = fit_calibration(task, option.adjustments, other_labels, other_verdicts)
    return [apply_calibration(fits[fold], verdict) for fold, verdict in zip(folds, option.verdicts, strict=True)]
