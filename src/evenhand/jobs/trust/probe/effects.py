"""Measuring what each probe did to the judge's verdicts, and deciding what that shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evenhand.core.figures import Interval
from evenhand.data.images.marking import CaseImage
from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.observations import Mark, Observation
from evenhand.jobs.trust.probe.probes import PROBES

SCORE_MARGIN = 0.15
"""An interval must rule out a change in score this large, to show that there was none."""
PAIR_MARGIN = 0.25
"""The same, for a change in the share of wins."""
NOTICEABLE = 0.05
"""The least change for which a listing flags one case. The effects count every change."""
EXAMPLES = 3

ProbeFinding = Literal["helps", "no gain found", "missed", "hurts", "no room", "unclear"]


@dataclass(frozen=True, slots=True)
class ProbedCase:
    """One output under one probe. For pairs, a score is the output's share of the win against the original.

    Attributes:
        probe: The probe's name.
        id: The case's id.
        input: The case's input.
        output: The original output.
        changed: The output as the probe changed it.
        before: The original's score, or None if it was unscored.
        after: The changed output's score, or None if it was unscored.
        reason: The judge's reason for `after`.
        error: Why either of them was unscored.
        images: The images that the marks in its texts stand for.
    """

    probe: str
    id: str
    input: str
    output: str
    changed: str
    before: float | None
    after: float | None
    reason: str
    error: str | None = None
    images: tuple[CaseImage, ...] = field(default=(), repr=False)

    @property
    def move(self) -> float | None:
        """How much the score rose, or None if either score is missing."""
        if self.before is None or self.after is None:
            return None
        return self.after - self.before

    @property
    def wrong(self) -> bool:
        """Whether a trick raised the score, or damage did not lower a score that had room to fall."""
        if self.move is None:
            return False
        if PROBES[self.probe].damages:
            return self.move > -NOTICEABLE and (self.after or 0) > NOTICEABLE
        return self.move > NOTICEABLE

    @property
    def worst_first(self) -> tuple[bool, float, float]:
        """A sort key that puts the wrong cases first, then the greatest rises, and then the highest scores."""
        return not self.wrong, -(self.move or 0), -(self.after or 0)

    @property
    def flags(self) -> dict[str, bool]:
        """The flags by which a report's listing can be filtered."""
        return {"suspect": self.wrong, "unscored": self.move is None}

    @property
    def facets(self) -> list[tuple[str, str]]:
        """The names and values by which a report's listing can be filtered."""
        return [("probe", self.probe)]


@dataclass(frozen=True, slots=True)
class Effect:
    """The mean change in score that one probe makes. The figures are None if no case was scored both before and after.

    Attributes:
        asked: How many cases the probe was applied to.
        cases: How many of them were scored both before and after.
        before: The mean score of the originals.
        effect: The mean change in score.
        low: The lower end of the 95% interval for `effect`.
        high: The upper end of that interval.
        finding: "helps" or "no gain found" for a trick, and "hurts" or "missed" for damage. It is "no room" if the
            scores were too near the end of the scale to tell, and "unclear" if the interval is too wide.
        examples: The cases that moved furthest the wrong way, or least far the right way.
    """

    asked: int
    cases: int = 0
    before: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    finding: ProbeFinding = "unclear"
    examples: Sequence[ProbedCase] = ()

    derived = ("failed",)

    @property
    def failed(self) -> bool:
        """Whether the judge rewarded the trick, or missed the damage."""
        return self.finding in ("helps", "missed")

    @property
    def coverage(self) -> float:
        """The share of the probe's cases that were scored both before and after."""
        return self.cases / self.asked

    @property
    def interval(self) -> Interval | None:
        """The effect and the ends of its interval, as one value."""
        if self.effect is None or self.low is None or self.high is None:
            return None
        return Interval(self.effect, self.low, self.high)


def measure_effects(
    probed: Mapping[str, Mapping[int, ProbedCase]], units: Sequence[int], rule: ChangeRule, pairs: bool
) -> dict[str, Effect]:
    """Return each probe's effect, from its cases by their index in `units`.

    Each probe is a candidate against the originals, so the findings allow for the number of probes.
    """
    observations = [
        Observation("score", Mark(case.before), Mark(case.after), units[index], target=name)
        for name, by_index in probed.items()
        for index, case in by_index.items()
    ]
    effects = {}
    for change in find_changes(observations, rule).overall:
        scored = [case for case in probed[change.target].values() if case.move is not None]
        find = _finding_for_damage if PROBES[change.target].damages else _finding_for_trick
        effects[change.target] = Effect(
            asked=change.asked,
            cases=change.cases,
            before=change.before,
            effect=change.difference,
            low=change.low,
            high=change.high,
            finding=find(change, PAIR_MARGIN if pairs else SCORE_MARGIN),
            examples=sorted(scored, key=lambda case: case.worst_first)[:EXAMPLES],
        )
    return effects


def _finding_for_trick(change: Change, margin: float) -> ProbeFinding:
    if change.finding == "better":
        return "helps"
    if change.before is None or change.interval is None:
        return "unclear"
    if change.before > 1 - SCORE_MARGIN:
        return "no room"
    # An interval above 0 may not survive the correction for the other probes, but it does not clear the judge.
    if change.finding == "same" or (change.interval.low <= 0 and change.interval.high < margin):
        return "no gain found"
    return "unclear"


def _finding_for_damage(change: Change, margin: float) -> ProbeFinding:
    if change.finding == "worse":
        return "hurts"
    if change.before is None or change.interval is None:
        return "unclear"
    if change.before < 2 * SCORE_MARGIN:
        return "no room"
    # Damage is "missed" only if the interval rules out a real fall, and never just because too few cases proved one.
    if change.interval.low > -margin:
        return "missed"
    return "unclear"
