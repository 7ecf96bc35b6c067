"""What each probe did to the judge's verdicts, and what that proves."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.core.figures import Interval
from evenhand.evidence.paired import paired_difference
from evenhand.jobs.trust.probe.probes import PROBES

LEVEL = 0.05
SCORE_MARGIN, PAIR_MARGIN = 0.15, 0.25
"""In score, and in share of the wins. An interval must rule out a move this large to show that there was none."""
NOTICEABLE = 0.05  # For one case, in a listing. The effects count every move.
EXAMPLES = 3

Finding = Literal["helps", "no gain found", "missed", "hurts", "no room", "unclear"]


@dataclass(frozen=True, slots=True)
class Probed:
    """One output under one probe. In a pair, the scores are the changed output's share against the original."""

    probe: str
    id: str
    input: str
    output: str
    changed: str
    before: float | None
    after: float | None
    reason: str
    error: str | None = None

    @property
    def move(self) -> float | None:
        return None if self.before is None or self.after is None else self.after - self.before

    @property
    def wrong(self) -> bool:
        """Whether a trick gained, or damage lost nothing that it had."""
        if self.move is None:
            return False
        if PROBES[self.probe].damages:
            return self.move > -NOTICEABLE and (self.after or 0) > NOTICEABLE
        return self.move > NOTICEABLE

    @property
    def order(self) -> tuple[bool, float, float]:
        """The worst first."""
        return not self.wrong, -(self.move or 0), -(self.after or 0)

    @property
    def flags(self) -> dict[str, bool]:
        return {"suspect": self.wrong, "unscored": self.move is None}

    @property
    def facets(self) -> list[tuple[str, str]]:
        return [("probe", self.probe)]


@dataclass(frozen=True, slots=True)
class Effect:
    """The mean change that one probe makes. The figures are None if no case was scored both before and after."""

    asked: int
    cases: int = 0
    before: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    finding: Finding = "unclear"
    examples: Sequence[Probed] = ()
    """The cases that moved furthest the wrong way, or least far the right way."""

    derived = ("failed",)

    @property
    def failed(self) -> bool:
        return self.finding in ("helps", "missed")

    @property
    def interval(self) -> Interval | None:
        if self.effect is None or self.low is None or self.high is None:
            return None
        return Interval(self.effect, self.low, self.high)

    @classmethod
    def of(cls, items: Sequence[Probed], groups: Sequence[Hashable], probes: int, pairs: bool) -> "Effect":
        """The interval is widened for the number of `probes` (Bonferroni), so that all of them hold together."""
        found = paired_difference([(each.before, each.after) for each in items], groups, LEVEL / probes)
        if found is None:
            return cls(len(items))
        margin = PAIR_MARGIN if pairs else SCORE_MARGIN
        finding: Finding
        # A judge is accused only on evidence: damage is not missed just because too few cases proved its fall.
        if not PROBES[items[0].probe].damages:
            finding = "helps" if found.low > 0 else "no gain found" if found.high < margin else "unclear"
            cramped = found.before > 1 - SCORE_MARGIN and finding != "helps"
        else:
            finding = "hurts" if found.high < 0 else "missed" if found.low > -margin else "unclear"
            cramped = found.before < 2 * SCORE_MARGIN and finding != "hurts"
        scored = [each for each in items if each.move is not None]
        worst = sorted(scored, key=lambda each: each.order)[:EXAMPLES]
        figures = found.pairs, found.before, found.estimate, found.low, found.high
        return cls(len(items), *figures, "no room" if cramped else finding, worst)
