"""Fitting a calibration, and choosing what to keep by cross-validation. Nothing here calls a judge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.evidence.grouped import numbered
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.align.question import Said, Task
from evenhand.jobs.trust.audit.rules import best_threshold
from evenhand.judging.judges.aligned import Adjustments
from evenhand.judging.judges.calibration import Curve, calibrated, share_by

FOLDS = 10
WORTH_KEEPING = 0.005  # In agreement. For less, the simpler judge stays.


def isotonic(scores: Floats, labels: Floats) -> Curve:
    """Isotonic regression, by pooling adjacent violators.

    The labels say nothing of scores beyond those seen. Below them the curve falls to 0, so that an output worse than
    any seen is not given the benefit of the doubt. Above them it keeps the correction that it had at the edge.
    """
    from scipy.optimize import isotonic_regression  # Slow to import.

    xs, which, counts = np.unique(scores.round(6), return_inverse=True, return_counts=True)
    ys = isotonic_regression(np.bincount(which, labels) / counts, weights=counts).x.round(6)
    inside_a_step = (np.diff(ys, prepend=np.nan) == 0) & (np.diff(ys, append=np.nan) == 0)
    points = dict(zip(xs[~inside_a_step].tolist(), ys[~inside_a_step].tolist(), strict=True))
    ends = {0.0: 0.0, 1.0: min(1.0, round(float(ys[-1] + 1 - xs[-1]), 6))}
    return tuple(sorted((ends | points).items()))


def pass_mark(scores: Floats, labels: Floats, threshold: float) -> Curve:
    """The best cut, moved to the threshold. Unlike a threshold of its own, that also holds in a panel."""
    mark = best_threshold(scores, scores, labels)
    return ((0.0, 0.0), (mark, threshold), (1.0, 1.0)) if mark < 1 else ()


def tie_margin(leans: Floats, labels: Floats) -> float:
    """The one that puts the verdicts nearest to the labels, and the narrowest of equals."""
    sizes, which = np.unique(np.abs(leans), return_inverse=True)
    saved_by_a_tie = np.abs((np.sign(leans) + 1) / 2 - labels) - np.abs(0.5 - labels)
    best = int(np.argmax(np.append(0, np.cumsum(np.bincount(which, saved_by_a_tie))[:-1])))
    return round(float(sizes[best - 1 : best + 1].mean()), 6) if best else 0.0


def fitted(task: Task, learnt: Adjustments, labels: Sequence[Label], said: Sequence[Said]) -> Adjustments:
    """With the calibration that suits these labels."""
    known = [
        (each.evidence, label.value) for label, each in zip(labels, said, strict=True) if each.evidence is not None
    ]
    if not known:
        return learnt
    evidence, values = np.array(known).T
    if task.pairs:
        return replace(learnt, tie_margin=tie_margin(evidence, values))
    curve = pass_mark(evidence, values, task.threshold) if task.pass_or_fail else isotonic(evidence, values)
    return replace(learnt, calibration=curve)


def corrected(learnt: Adjustments, said: Said) -> Said:
    """As the aligned judge would have it."""
    if said.evidence is not None and learnt.tie_margin is not None:
        return replace(said, value=share_by(said.evidence, learnt.tie_margin))
    if said.evidence is not None and learnt.calibration:
        return replace(said, value=calibrated(learnt.calibration, said.evidence))
    return said


def choose(
    task: Task, labels: Sequence[Label], tried: Iterable[tuple[Adjustments, Sequence[Said]]]
) -> tuple[Adjustments, float]:
    """The best of those tried, with or without a calibration, and its agreement.

    They come simplest first, and a later one must lead by more than a standard error, or chance would pick the dearest.
    """
    best, kept, values = task.nothing_learnt, np.zeros(len(labels)), [each.value for each in labels]
    for turn, (learnt, said) in enumerate(tried):
        for calibrate in (False, True) if task.can_calibrate else (False,):
            given = _cross_validated(task, learnt, labels, said) if calibrate else said
            # A failure counts as all wrong, so that failing on the hard cases earns nothing.
            agreement = np.nan_to_num(1 - np.abs(task.verdicts([each.value for each in given]) - values))
            gains = agreement - kept
            if not (turn or calibrate) or gains.mean() > max(
                WORTH_KEEPING, gains.std(ddof=1) / len(gains) ** 0.5 + 1e-9
            ):
                best, kept = fitted(task, learnt, labels, said) if calibrate else learnt, agreement
    return best, float(kept.mean())


def _cross_validated(task: Task, learnt: Adjustments, labels: Sequence[Label], said: Sequence[Said]) -> list[Said]:
    folds, fits = numbered(each.group for each in labels) % FOLDS, {}
    for fold in set(folds):
        rest = np.flatnonzero(folds != fold).tolist()
        fits[fold] = fitted(task, learnt, [labels[each] for each in rest], [said[each] for each in rest])
    return [corrected(fits[fold], each) for fold, each in zip(folds, said, strict=True)]
