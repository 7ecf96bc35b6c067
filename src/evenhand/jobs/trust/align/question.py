"""The question that is being aligned: how it is put to a judge, and how its cases and verdicts are worded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.outcomes import Planned
from evenhand.core.text import as_json
from evenhand.data.case import FIELDS, PROMPT_FIELDS, Case, Pair
from evenhand.evidence.intervals import Floats
from evenhand.jobs.optimize.proposals import abridged
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.audit.rules import passes
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.judging.judges.base import Judge, Scorer
from evenhand.judging.judges.calibration import lean_of
from evenhand.judging.metrics.base import JudgedMetric, Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.pairwise import CRITERIA

CLOSE_ENOUGH = 0.2001  # A smaller gap is for a calibration to close, and is no disagreement.
SHOWN = 1200  # Characters of each field, in an example or to the proposer.


@dataclass(frozen=True, slots=True)
class Said:
    """A judge's verdict on a labelled case."""

    value: float | None
    """A score, or output a's share of the win. None is unscored."""
    evidence: float | None
    """What a calibration reads: the score, or the lean. None where no judge spoke, as for a blank."""
    reason: str
    """Or the error."""


@dataclass(frozen=True)
class Task:
    pairs: bool
    metric: Metric | None
    criteria: str | None
    threshold: float
    pass_or_fail: bool
    """Whether that is all that the labels say. It is then the verdict that is held against them, not the score."""

    @property
    def subject(self) -> AlignedQuestion:
        return AlignedQuestion.of(self.metric, self.criteria)

    @property
    def nothing_learnt(self) -> Adjustments:
        return Adjustments(None if self.pairs else self.threshold)

    @property
    def can_calibrate(self) -> bool:
        """A classifier's score is that of its label, and the two must not part."""
        return not isinstance(self.metric, Classifier)

    @property
    def description(self) -> str:
        if self.metric:
            return self.metric.description
        return f"Its judge is told to pick the better of two answers, or a tie, by this: {self.criteria or CRITERIA}"

    async def ask(self, judge: Judge, learnt: Adjustments, label: Label, sample: int = 0) -> Said:
        aligned, item = AlignedJudge(judge, self.subject, learnt), label.item
        if isinstance(item, Pair):
            compared = await aligned.decide_pair(item, sample)
            if isinstance(compared, Planned):
                return Said(None, None, compared.stand_in)
            return Said(compared.share, lean_of(compared), compared.explanation)
        assert self.metric is not None
        result = await Scorer(aligned, self.metric, self.threshold)(item, sample)
        if isinstance(result, Planned):
            return Said(None, None, result.stand_in)
        by_judge = result.score is not None and await self.metric.compute(item) is None
        return Said(result.score, result.score if by_judge else None, result.error or result.reason)

    def verdicts(self, values: Sequence[float | None] | Floats) -> Floats:
        """On the scale of the labels. NaN is unscored."""
        scores = np.array(values, dtype=float)
        return passes(scores, self.threshold) if self.pass_or_fail else scores

    def worded(self, value: float) -> str:
        """A label or a verdict, in the judge's own terms."""
        if self.pairs:
            return "a tie" if value == 0.5 else f"answer {'A' if value > 0.5 else 'B'} is better"
        if isinstance(self.metric, Classifier) and (scores := self.metric.scores):
            nearest = min(abs(score - value) for score in scores.values())
            return " or ".join(as_json(label) for label, score in scores.items() if abs(score - value) == nearest)
        low, high = getattr(self.metric, "scale", (0, 1))
        return f"{low + value * (high - low):.3g} on a scale of {low:g} to {high:g}"

    def shown(self, item: Case | Pair) -> str:
        """What the judge sees of it, with each field as JSON so that it cannot pose as another."""
        if isinstance(item, Pair):
            fields = {name: item.a.text(name) for name in PROMPT_FIELDS}
            for side, case, steps in zip("AB", (item.a, item.b), item.steps, strict=True):
                fields |= {f"steps {side}": steps and case.text("trajectory"), f"answer {side}": case.text("output")}
        elif isinstance(self.metric, JudgedMetric):
            fields = self.metric.sections(item)
        else:
            fields = {name: item.text(name) for name in (*FIELDS[1:], "output")}
        return "\n".join(f"{name}: {as_json(abridged(text, SHOWN))}" for name, text in fields.items() if text)
