"""A change in a metric, as `findings.py` reports it, and the verdict that several changes come to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from evenhand.core.figures import Interval
from evenhand.core.json_output import json_fields
from evenhand.core.settings import Settings
from evenhand.data.cases.slices import Slice
from evenhand.evidence.observations import Measure, SliceOrWhole

LEVEL = 0.05
Finding = Literal["better", "worse", "same", "unknown"]
Verdict = Finding | Literal["mixed"]
Doubt = Literal[
    "few units",
    "large fall",
    "missing answers",
    "new zeros",
    "worse trials",
    "collapse",
    "few labels",
    "skipped labels",
    "small sample",
    "unchecked",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeRule:
    """How large a proved change must be to count."""

    min_effect: float
    doubling: bool = False
    """Whether a smaller fall counts too if it doubles the share of cases that fail."""

    @classmethod
    def of(cls, settings: Settings, max_drop: float | None = None) -> "ChangeRule":
        """A user who has said how large a fall matters is taken at their word."""
        is_default = max_drop is None and "min_effect" not in settings.model_fields_set
        return cls(min_effect=settings.min_effect, doubling=is_default)


@dataclass(frozen=True, slots=True)
class Change:
    """How far one metric moved from the baseline, overall or in one slice. The figures are None if no case has both.

    Attributes:
        column: The column that was sliced by, or None for the change over all cases.
        value: The slice's value.
        target: The candidate's name.
        metric: The metric's name, or that of a measure which is derived from it.
        asked: How many cases there were.
        cases: Those that were scored on both sides. The means and counts are over these.
        before: The baseline's mean.
        after: The candidate's mean.
        difference: `after` less `before`.
        low: The bottom of the difference's 95% interval. It holds whatever the unscored cases would have scored.
        high: The top of that interval.
        better: How many cases rose.
        worse: How many cases fell.
        finding: "better", "worse", "same" or "unknown".
        measure: "metric"; "claims" for the share of answers that make a claim; "unfloored" for a checklist's points
            with penalties taken in full; "required" for the share that covers its required items; or "pool" for the
            metrics that have too few units, taken together.
        units: How many independent units the scored cases are.
        not_applicable: How many cases the metric did not apply to, on either side.
        unchecked: How many of `cases` have a fitted cascade's cheap pass on either side. The means and the interval
            are corrected for those, and `better` and `worse` are not.
        partial: Whether it is an expectation that only some of a suite's cases have. A gate treats it as a slice.
        p_value: Of a fall, corrected for the others that were tested with it.
        fall_proved: Whether it fell beyond chance, by however little.
        doubt: Why a fall that is not proved still cannot be passed: "few units", "large fall", "missing answers",
            "new zeros", "worse trials", "collapse", a fitted cascade's "small sample" or "unchecked" or, in a change
            that people's labels correct, "few labels" or "skipped labels".
        possible_fall: The largest fall that is not ruled out, if the candidate's missing scores are all 0.
    """

    column: str | None
    value: str | None
    target: str
    metric: str
    asked: int
    cases: int = 0
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    better: int = 0
    worse: int = 0
    finding: Finding = "unknown"
    measure: Measure = field(default="metric", kw_only=True)
    units: int | None = field(default=None, kw_only=True)
    not_applicable: int = field(default=0, kw_only=True)
    unchecked: int = field(default=0, kw_only=True)
    partial: bool = field(default=False, kw_only=True)
    p_value: float | None = field(default=None, kw_only=True)
    fall_proved: bool = field(default=False, kw_only=True)
    doubt: Doubt | None = field(default=None, kw_only=True)
    possible_fall: float | None = field(default=None, kw_only=True)

    derived = ("regressed",)

    @property
    def regressed(self) -> bool:
        return self.finding == "worse"

    @property
    def finding_in_words(self) -> str:
        if self.doubt:
            return "in doubt"
        return "unclear" if self.finding == "unknown" else self.finding

    @property
    def coverage(self) -> float:
        """The share of the cases that were judged on both sides."""
        return (self.cases + self.not_applicable) / self.asked

    @property
    def part(self) -> SliceOrWhole:
        return None if self.column is None else (self.column, self.value)

    @property
    def is_of_all_cases(self) -> bool:
        return self.part is None and not self.partial

    @property
    def interval(self) -> Interval | None:
        if self.difference is None or self.low is None or self.high is None:
            return None
        return Interval(self.difference, self.low, self.high)

    @property
    def slice_name(self) -> str:
        return Slice(self.column or "", self.value, None).name

    @property
    def name(self) -> str:
        """As in "v2 on exact_match where topic is refunds"."""
        whose = f"{self.target} on " if self.target else ""
        where = f" where {self.column} is {self.slice_name}" if self.part else ""
        return f"{whose}{self.metric}{where}"

    def to_dict(self) -> dict[str, Any]:
        data = json_fields(self)
        if self.column is None:
            del data["column"], data["value"]
        return data


@dataclass(frozen=True, slots=True)
class Changes:
    """The change in each metric, over all the cases and in each slice."""

    overall: list[Change]
    slices: list[Change]
    """The worst first."""


def finding_of_interval(low: float, high: float) -> Finding:
    """Return the finding of a result that was stored by 0.2.0 or earlier, which went by the interval alone."""
    if low > 0:
        return "better"
    return "worse" if high < 0 else "unknown"


def verdict_of(overall: Sequence[Change], slices: Sequence[Change]) -> Verdict:
    """Return what one target's changes come to.

    A fall anywhere counts against it. It is better only if a whole metric rose and nothing is in doubt.
    """
    findings = {change.finding for change in (*overall, *slices)}
    if "worse" in findings:
        rose = any(change.finding == "better" and change.measure != "claims" for change in (*overall, *slices))
        return "mixed" if rose else "worse"
    if any(change.doubt for change in (*overall, *slices)):
        return "unknown"
    if any(change.finding == "better" and change.measure in ("metric", "pool") for change in overall):
        return "better"
    applicable = {change.finding for change in overall if change.not_applicable < change.asked and not change.partial}
    return "same" if applicable == {"same"} else "unknown"
