"""A run against the baseline, check by check."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from evenhand.core.outcomes import reaches
from evenhand.core.text import counted
from evenhand.display.sections import Bullets, Section, Table
from evenhand.report.baseline import BaselineScore, Key, keyed
from evenhand.report.stored import StoredRun
from evenhand.stats.paired import holm, paired_difference

ALPHA = 0.025  # One side of a 95% interval.
LARGE_FALL = 0.1

Verdict = Literal["regressed", "inconclusive", "no regression"]


@dataclass(frozen=True, slots=True)
class MetricChange:
    metric: str
    pairs: int
    before: float
    after: float
    p_value: float
    """Adjusted for the number of metrics."""
    verdict: Verdict


def judge_changes(pairs: Mapping[str, list[tuple[float, float]]], min_effect: float) -> list[MetricChange]:
    """From each metric's (before, after) scores. A regression is a fall beyond both chance and `min_effect`."""
    found = {metric: each for metric, scores in pairs.items() if (each := paired_difference(scores))}
    changes = []
    for (metric, each), p_value in zip(
        found.items(), holm([each.fall_p_value for each in found.values()]), strict=True
    ):
        before, after = each.before, each.after
        verdict: Verdict = "no regression"
        if p_value <= ALPHA and reaches(before - after, min_effect):
            verdict = "regressed"
        elif reaches(before - after, max(LARGE_FALL, min_effect)):
            verdict = "inconclusive"
        changes.append(MetricChange(metric, each.pairs, before, after, p_value, verdict))
    return changes


@dataclass
class Changes:
    metrics: list[MetricChange] = field(default_factory=list)
    newly_failing: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    before: dict[Key, float] = field(default_factory=dict, repr=False)
    """The baseline's score for each (name, metric) that was compared."""

    derived = ("verdict", "conclusion")

    @classmethod
    def between(cls, baseline: Mapping[Key, BaselineScore], run: StoredRun, min_effect: float) -> "Changes":
        changes = cls()
        checks = keyed(run.scored_cases())
        pairs: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for key, check in checks.items():
            result, old = check.result, baseline.get(key)
            label = f"{check.name}: {result.metric}"
            if check.failed:
                (changes.still_failing if old and not old.passed else changes.newly_failing).append(label)
            if old is None:
                changes.new.append(label)
            elif old.judge != result.judge:
                changes.not_comparable.append(f"{label} (judged by {old.judge} then, and {result.judge} now)")
            elif old.metric_version != result.metric_version:
                changes.not_comparable.append(f"{label} (the metric's text has changed)")
            elif result.score is not None:
                pairs[result.metric].append((old.score, round(result.score, 4)))
                changes.before[check.name, result.metric] = old.score
        changes.vanished = [": ".join(key) for key in baseline if key not in checks]
        changes.metrics = judge_changes(dict(sorted(pairs.items())), min_effect)
        return changes

    @property
    def verdict(self) -> Verdict:
        verdicts = {change.verdict for change in self.metrics}
        if "regressed" in verdicts:
            return "regressed"
        return "inconclusive" if "inconclusive" in verdicts or self.not_comparable or not verdicts else "no regression"

    @property
    def conclusion(self) -> str:
        falls = ", and ".join(
            f"{change.metric} fell from {change.before:.2f} to {change.after:.2f} over {counted(change.pairs, 'check')}"
            for change in self.metrics
            if change.verdict == self.verdict
        )
        if self.verdict == "regressed":
            return f"Regression: {falls}, beyond chance."
        if self.verdict == "no regression":
            return f"No regression in {counted(len(self.before), 'check')} compared with the baseline."
        if falls:
            return f"Inconclusive: {falls}, which is too few to rule out chance."
        if self.not_comparable:
            return (
                f"Inconclusive: {counted(len(self.not_comparable), 'check')} had another judge or metric version in "
                "the baseline. If the change is meant, run: evenhand baseline save"
            )
        return "Inconclusive: no scored check is also in the baseline."

    def section(self) -> Section:
        rows = [
            [
                each.metric,
                f"{each.pairs:,}",
                f"{each.before:.2f}",
                f"{each.after:.2f}",
                f"{each.after - each.before:+z.3f}",
                f"{each.p_value:.3f}" if each.p_value >= 0.001 else "under 0.001",
                each.verdict,
            ]
            for each in self.metrics
        ]
        blocks = (
            Table("", ["Metric", "Pairs", "Before", "After", "Change", "p", "Verdict"], rows, (0, 6)),
            Bullets("Newly failing", self.newly_failing),
            Bullets("Already failing in the baseline", self.still_failing),
            Bullets("Not comparable", self.not_comparable),
            Bullets("New", self.new),
            Bullets("Vanished", self.vanished),
        )
        return Section("Changes from the baseline", self.conclusion, blocks)
