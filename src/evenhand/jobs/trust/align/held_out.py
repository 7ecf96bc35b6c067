"""Measuring an alignment on the held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from evenhand.core.text import shorten
from evenhand.data.case import Pair
from evenhand.evidence.agreement import spearman
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.grouped import jackknife, numbered
from evenhand.jobs.trust.agreement_changes import ANY_LEAD, agreement_change
from evenhand.jobs.trust.align.labels import Label, LabelSplit
from evenhand.jobs.trust.align.question import AlignmentTask, CaseVerdict
from evenhand.jobs.trust.align.result import Alignment, HeldOutCase
from evenhand.jobs.trust.whole_cases import CLOSE_ENOUGH, LISTED_DISAGREEMENTS, stored_texts
from evenhand.judging.judges.aligned import Adjustments
from evenhand.llm.gateway import current_run


@dataclass(frozen=True, kw_only=True)
class LearningOutcome:
    """What was learnt, and the verdicts on the held-out labels without it and with it. A dry run has no verdicts."""

    adjustments: Adjustments
    before: Sequence[CaseVerdict] = ()
    after: Sequence[CaseVerdict] = ()
    stopped: str | None = None
    untried: Sequence[str] = ()
    notes: Sequence[str] = ()


def measure_alignment(task: AlignmentTask, judge_name: str, split: LabelSplit, outcome: LearningOutcome) -> Alignment:
    """Return the result, with the agreement before and after on the held-out labels."""
    settings = current_run().settings
    held_out = split.held_out
    before = task.on_label_scale(outcome.before)
    after = task.on_label_scale(outcome.after)
    both_scored = np.isfinite(before + after)
    errors = (verdict.reason for verdict in (*outcome.before, *outcome.after) if verdict.value is None)
    result = Alignment(
        base=judge_name,
        question=str(task.question) if task.pairs or task.metric else "its recorded scores",
        pairs=task.pairs,
        pass_or_fail=task.pass_or_fail,
        learnt=outcome.adjustments,
        trained_on=len(split.training),
        held_out=len(held_out),
        coverage=float(both_scored.sum() / len(held_out)),
        min_coverage=settings.min_coverage,
        units=split.held_out_units,
        error=next(errors, None),
        stopped=outcome.stopped,
        untried=tuple(outcome.untried),
    )
    if not both_scored.any():
        return result

    labels = np.array([label.value for label in held_out])
    units = numbered(label.unit for label in held_out)
    gaps_after = np.abs(after - labels)
    gain = agreement_change(1 - np.abs(before - labels), 1 - gaps_after, units, ChangeRule.of(settings))
    assert gain.interval is not None
    constant_agreement = 1 - np.abs(labels - median_low(labels[both_scored].tolist()))
    lead = agreement_change(constant_agreement, np.where(both_scored, 1 - gaps_after, np.nan), units, ANY_LEAD)
    cases = [
        HeldOutCase(
            id=label.id,
            text=_excerpt(label),
            label=label.value,
            before=_none_if_nan(old),
            after=_none_if_nan(new),
            reason=verdict.reason,
            note=label.note,
            case=stored_texts(label.item, task.metric.columns if task.metric else ()),
        )
        for label, old, new, verdict in zip(held_out, before, after, outcome.after, strict=True)
    ]
    widest_first = [index for index in np.argsort(-gaps_after, kind="stable") if gaps_after[index] > CLOSE_ENOUGH]
    return replace(
        result,
        before=gain.before,
        after=gain.after,
        constant=float(constant_agreement[both_scored].mean()),
        gain_interval=(gain.interval.low, gain.interval.high) if outcome.adjustments else (0.0, 0.0),
        finding=gain.finding if outcome.adjustments else "same",
        lead=lead.interval,
        lead_finding=lead.finding,
        correlation=jackknife(lambda kept: spearman(after[kept], labels[kept]), units),
        disagreements=tuple(cases[index] for index in widest_first[:LISTED_DISAGREEMENTS]),
        cases=cases,
    )


def _excerpt(label: Label) -> str:
    return shorten(label.item.question if isinstance(label.item, Pair) else label.item.shown("output"), 200)


def _none_if_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
