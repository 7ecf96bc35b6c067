"""The figures, from the held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.core.text import shorten
from evenhand.data.case import Pair
from evenhand.evidence.agreement import spearman
from evenhand.evidence.grouped import jackknife, numbered
from evenhand.evidence.paired import paired_difference
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.align.question import CLOSE_ENOUGH, Said, Task
from evenhand.jobs.trust.align.result import Alignment, HeldOutCase
from evenhand.jobs.trust.audit.result import LISTED_DISAGREEMENTS
from evenhand.judging.judges.aligned import Adjustments
from evenhand.llm.gateway import current_run


@dataclass(frozen=True)
class Found:
    """What was learnt, and the verdicts on the held-out labels without it and with it. A dry run has none."""

    learnt: Adjustments
    before: Sequence[Said] = ()
    after: Sequence[Said] = ()
    stopped: str | None = None
    notes: Sequence[str] = ()


def measured(task: Task, judge: str, trained_on: int, unseen: list[Label], found: Found) -> Alignment:
    before, after = (task.verdicts([each.value for each in said]) for said in (found.before, found.after))
    whole = np.isfinite(before + after)
    result = Alignment(
        base=judge,
        question=str(task.subject) if task.pairs or task.metric else "its recorded scores",
        pairs=task.pairs,
        pass_or_fail=task.pass_or_fail,
        learnt=found.learnt,
        trained_on=trained_on,
        held_out=len(unseen),
        coverage=float(whole.sum() / len(unseen)),
        min_coverage=current_run().settings.min_coverage,
        error=next((each.reason for each in (*found.before, *found.after) if each.value is None), None),
        stopped=found.stopped,
    )
    if not whole.any():
        return result
    labels, groups = np.array([each.value for each in unseen]), numbered(each.group for each in unseen)
    gaps = np.abs(after - labels)
    gain = paired_difference(list(zip(1 - np.abs(before - labels), 1 - gaps, strict=True)), groups.tolist())
    assert gain is not None
    items = [
        HeldOutCase(label.id, _text(label), label.value, _number(old), _number(new), said.reason, label.note)
        for label, old, new, said in zip(unseen, before, after, found.after, strict=True)
    ]
    widest = [place for place in np.argsort(-gaps, kind="stable") if gaps[place] > CLOSE_ENOUGH]
    return replace(
        result,
        before=gain.before,
        after=gain.after,
        constant=1 - float(np.abs(labels[whole] - np.median(labels[whole])).mean()),
        gain_interval=(gain.low, gain.high) if found.learnt else (0.0, 0.0),
        correlation=jackknife(lambda kept: spearman(after[kept], labels[kept]), groups),
        disagreements=tuple(items[place] for place in widest[:LISTED_DISAGREEMENTS]),
        cases=items,
    )


def _text(label: Label) -> str:
    return shorten(label.item.question if isinstance(label.item, Pair) else label.item.shown("output"), 200)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
