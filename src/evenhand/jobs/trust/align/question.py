"""The question that is being aligned: how it is put to a judge, and how its cases and verdicts are worded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.images import without_images
from evenhand.core.outcomes import Planned
from evenhand.core.text import as_json
from evenhand.data.case import FIELDS, PROMPT_FIELDS, Case, Pair
from evenhand.evidence.intervals import Floats
from evenhand.jobs.optimize.proposals import abridged
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.audit.rules import passes, winners
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.judging.judges.base import Judge, Scorer
from evenhand.judging.judges.calibration import lean_of
from evenhand.judging.metrics.base import JudgedMetric, Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.pairwise import CRITERIA

CHARACTERS_SHOWN = 1200  # For each field, in an example or to the proposer.


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseVerdict:
    """A judge's verdict on one labelled case."""

    value: float | None
    """A score, or output a's share of the win. None is unscored."""
    calibration_input: float | None
    """What a calibration reads: the score, or a pair's lean. It is None where no judge was asked, as for a blank."""
    reason: str
    """The judge's reason, or the error."""

    @classmethod
    def unscored(cls, reason: str) -> "CaseVerdict":
        """Return the verdict for a case that has no score."""
        return cls(value=None, calibration_input=None, reason=reason)


@dataclass(frozen=True, kw_only=True)
class AlignmentTask:
    """The question that the labels answer: a metric on single outputs, or criteria for pairs."""

    pairs: bool
    metric: Metric | None
    criteria: str | None
    threshold: float
    pass_or_fail: bool
    """Whether every label is a pass or a fail. The judge's pass or fail is then compared with them, not its score."""

    @property
    def question(self) -> AlignedQuestion:
        """The question as an aligned judge stores it."""
        return AlignedQuestion.of(self.metric, self.criteria)

    @property
    def no_adjustments(self) -> Adjustments:
        """The adjustments that leave a judge as it is."""
        return Adjustments(None if self.pairs else self.threshold)

    @property
    def can_calibrate(self) -> bool:
        """Whether scores may be calibrated. A classifier's may not, because each must stay that of its label."""
        return not isinstance(self.metric, Classifier)

    @property
    def description(self) -> str:
        """The question in words, for the proposer."""
        if self.metric:
            return self.metric.description
        return f"Its judge is told to pick the better of two answers, or a tie, by this: {self.criteria or CRITERIA}"

    async def ask(self, judge: Judge, adjustments: Adjustments, label: Label, sample: int = 0) -> CaseVerdict:
        """Return the verdict of the judge, with these adjustments, on a labelled case."""
        aligned = AlignedJudge(judge, self.question, adjustments)
        item = label.item
        if isinstance(item, Pair):
            compared = await aligned.decide_pair(item, sample)
            if isinstance(compared, Planned):
                return CaseVerdict.unscored(compared.stand_in)
            return CaseVerdict(value=compared.share, calibration_input=lean_of(compared), reason=compared.explanation)
        assert self.metric is not None
        result = await Scorer(aligned, self.metric, self.threshold)(item, sample)
        if isinstance(result, Planned):
            return CaseVerdict.unscored(result.stand_in)
        by_judge = result.score is not None and await self.metric.compute(item) is None
        return CaseVerdict(
            value=result.score,
            calibration_input=result.score if by_judge else None,
            reason=result.error or result.reason,
        )

    def on_label_scale(self, verdicts: Sequence[CaseVerdict]) -> Floats:
        """Return verdicts as numbers that can be compared with the labels. NaN is unscored.

        Where people chose a side, or a pass or a fail, only the judge's side counts. To be surer of it is no gain.
        """
        scores = np.array([verdict.value for verdict in verdicts], dtype=float)
        if self.pairs:
            return winners(scores)
        return passes(scores, self.threshold) if self.pass_or_fail else scores

    def describe_value(self, value: float) -> str:
        """Return a label or a verdict in words, in the judge's own terms."""
        if self.pairs:
            if value == 0.5:
                return "a tie"
            return "answer A is better" if value > 0.5 else "answer B is better"
        if isinstance(self.metric, Classifier) and self.metric.scores:
            distances = {choice: abs(score - value) for choice, score in self.metric.scores.items()}
            nearest = min(distances.values())
            return " or ".join(as_json(choice) for choice, distance in distances.items() if distance == nearest)
        low, high = getattr(self.metric, "scale", (0, 1))
        return f"{low + value * (high - low):.3g} on a scale of {low:g} to {high:g}"

    def describe_case(self, item: Case | Pair) -> str:
        """Return what the judge sees of a case, with each field as JSON so that it cannot pose as another."""
        if isinstance(item, Pair):
            fields = {name: item.a.text(name) for name in PROMPT_FIELDS}
            for side, case, steps in zip("AB", (item.a, item.b), item.steps, strict=True):
                if steps:
                    fields[f"steps {side}"] = case.text("trajectory")
                fields[f"answer {side}"] = case.text("output")
        elif isinstance(self.metric, JudgedMetric):
            fields = self.metric.sections(item)
        else:
            fields = {name: item.text(name) for name in (*FIELDS[1:], "output")}
        # It goes into instructions, which take no image.
        fields = {"images": (item.a if isinstance(item, Pair) else item).beside_input} | fields
        texts = {name: without_images(text) for name, text in fields.items() if text}
        lines = [f"{name}: {as_json(abridged(text, CHARACTERS_SHOWN))}" for name, text in texts.items()]
        return "\n".join(lines)
