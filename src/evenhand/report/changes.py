"""A run against the baseline, check by check."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Literal

from evenhand.core.outcomes import reaches
from evenhand.core.text import counted
from evenhand.report.baseline import Key, Line, keyed
from evenhand.report.stored import StoredRun, failed
from evenhand.stats.regression import fall_p_value, holm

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
    p_values = holm([fall_p_value([after - before for before, after in scores]) for scores in pairs.values()])
    changes = []
    for (metric, scores), p_value in zip(pairs.items(), p_values, strict=True):
        before, after = map(fmean, zip(*scores, strict=True))
        verdict: Verdict = "no regression"
        if p_value <= ALPHA and reaches(before - after, min_effect):
            verdict = "regressed"
        elif reaches(before - after, max(LARGE_FALL, min_effect)):
            verdict = "inconclusive"
        changes.append(MetricChange(metric, len(scores), before, after, p_value, verdict))
    return changes


@dataclass
class Changes:
    metrics: list[MetricChange] = field(default_factory=list)
    newly_failing: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    before: dict[Key, float] = field(default_factory=dict)
    """The baseline's score for each (name, metric) that was compared."""

    @classmethod
    def between(cls, baseline: Mapping[Key, Line], run: StoredRun, min_effect: float) -> "Changes":
        changes = cls()
        checks = keyed(run.checks)
        pairs: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for key, check in checks.items():
            label, old = f"{check['name']}: {check['metric']}", baseline.get(key)
            if failed(check):
                (changes.still_failing if old and not old.passed else changes.newly_failing).append(label)
            if old is None:
                changes.new.append(label)
            elif old.judge != check["judge"]:
                changes.not_comparable.append(f"{label} (judged by {old.judge} then, and {check['judge']} now)")
            elif old.metric_version != check["metric_version"]:
                changes.not_comparable.append(f"{label} (the metric's text has changed)")
            elif check["score"] is not None:
                pairs[check["metric"]].append((old.score, round(check["score"], 4)))
                changes.before[check["name"], check["metric"]] = old.score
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

    def lists(self) -> dict[str, list[str]]:
        """The lists that are not empty, by heading."""
        named = {
            "Newly failing": self.newly_failing,
            "Already failing in the baseline": self.still_failing,
            "Not comparable": self.not_comparable,
            "New": self.new,
            "Vanished": self.vanished,
        }
        return {heading: names for heading, names in named.items() if names}

    def to_dict(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if name != "before"}
        return (
            {"verdict": self.verdict, "conclusion": self.conclusion}
            | data
            | {"metrics": list(map(asdict, self.metrics))}
        )
