"""One output against one metric."""

from dataclasses import dataclass, field
from typing import Any

from evenhand.core.json_output import to_json_data
from evenhand.core.secrets import hide_fields
from evenhand.core.text import as_text
from evenhand.data.case import Case
from evenhand.judging.results.pairs import ComparedPair
from evenhand.report.displayable import Displayable

_OF_LABELS = ("label", "expected_label", "probability")


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    supported: bool
    contradicted: bool | None = None
    """None if it is not supported, and the judge does not tell why."""
    evidence: str = ""
    quoted: bool = False
    """The evidence is the context's own words. Otherwise it is the judge's."""

    @property
    def verdict(self) -> str:
        if self.supported:
            return "supported"
        return {True: "contradicted", False: "not mentioned", None: "not supported"}[self.contradicted]

    def to_dict(self) -> dict[str, Any]:
        names = ("supported", "contradicted", "verdict", "evidence", "quoted")
        return {"claim": self.text} | {name: getattr(self, name) for name in names}


@dataclass(frozen=True, slots=True)
class ItemResult:
    """The answer to a checklist's item or, where `covered` is None, a judged dimension's points."""

    id: str
    description: str
    covered: bool | None
    points: float
    out_of: float
    """Below 0 for a penalty."""
    quote: str = ""
    reason: str = ""
    required: bool = False


@dataclass(frozen=True, slots=True)
class Score:
    """What a metric makes of a case, before there is a pass mark."""

    score: float
    reason: str
    claims: tuple[Claim, ...] = ()
    no_claims: bool = False
    items: tuple[ItemResult, ...] = ()
    label: str | None = None
    probability: float | None = None


@dataclass(frozen=True, slots=True)
class Result(Displayable):
    """A judge's verdict on one output. A failed judgment has an `error`, and no `score` or `passed`."""

    score: float | None
    passed: bool | None
    reason: str
    error: str | None
    cost: float | None
    metric: str
    metric_version: str
    judge: str
    threshold: float
    claims: tuple[Claim, ...] = ()
    samples: tuple[float, ...] = ()
    """Each score, when the judge was sampled more than once."""
    votes: tuple["Result", ...] = ()
    """Each member's result, when the judge is a panel."""
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them."""
    no_claims: bool = False
    """A metric of claims found none to check. The output then scores 1, however little it says."""
    items: tuple[ItemResult, ...] = ()
    """Each answer, when the metric is a checklist. For `context_precision`, each passage."""
    label: str | None = None
    """A classifier's choice. With nothing to score it against, it comes with no `score` and no `error`."""
    expected_label: str | None = None
    """The case's `expected`, spelt as the classifier's choice is."""
    probability: float | None = None
    """That of the label, from a local judge."""
    source_version: str | None = field(default=None, repr=False, compare=False)
    """The version by which baselines from before 0.3.0 know the metric, if it is a function."""

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "error", "claims", "items"))

    def __bool__(self) -> bool:
        return self.passed is True

    @property
    def only_labelled(self) -> bool:
        return self.score is None and self.label is not None

    @property
    def explanation(self) -> str:
        """The error or the reason, after any label."""
        missed = f" (expected {self.expected_label})" if self.expected_label not in (None, self.label) else ""
        return self.error or (self.reason if self.label is None else f"{self.label}{missed}: {self.reason}")

    @property
    def spread(self) -> float | None:
        """The highest repeat less the lowest."""
        return max(self.samples) - min(self.samples) if self.samples else None

    @property
    def disagreement(self) -> float | None:
        """The highest vote less the lowest."""
        scores = [vote.score for vote in self.votes if vote.score is not None]
        return max(scores) - min(scores) if scores else None

    def to_rows(self) -> list[dict[str, Any]]:
        """This verdict, then each vote."""
        columns = ("judge", "metric", "score", "passed", "reason", "error", "cost", *["label"] * bool(self.label))
        return [{column: getattr(each, column) for column in columns} for each in (self, *self.votes)]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "metric": self.metric,
            "score": self.score,
            "passed": self.passed,
            "reason": self.reason,
            "error": self.error,
            "cost": self.cost,
            "threshold": self.threshold,
            "judge": self.judge,
            "snapshots": list(self.snapshots),
            "metric_version": self.metric_version,
        }
        data |= {name: value for name in _OF_LABELS if (value := getattr(self, name)) is not None}
        if self.claims:
            data["claims"] = [claim.to_dict() for claim in self.claims]
        if self.no_claims:
            data["no_claims"] = True
        if self.items:
            data["items"] = to_json_data(self.items)
        if self.samples:
            data |= {"samples": list(self.samples), "spread": self.spread}
        if self.votes:
            data |= {"votes": [vote.to_dict() for vote in self.votes], "disagreement": self.disagreement}
        return data


@dataclass(frozen=True, slots=True)
class Check:
    """Where a judgment stands in a test suite, so that a later run can be paired with it."""

    test: str
    number: int
    """Its place among the test's judgments with that metric."""
    attempt: int = 0
    """Higher each time that the test is run again."""
    label: str | None = None
    asserted: bool = False
    """A score that was only measured neither passes nor fails."""
    wanted: tuple[str, ...] = ()
    """The verdicts that pass, when two outputs were compared."""

    def __post_init__(self) -> None:
        hide_fields(self, ("label",))


@dataclass(frozen=True, slots=True)
class ScoredCase:
    """One case with its result on one metric.

    Attributes:
        case: What was judged.
        result: The judge's verdict.
        check: Its place in a test, if a test asked for it.
    """

    case: Case
    result: Result
    check: Check | None = None
    compared: ComparedPair | None = None
    """The pair behind the score, when a test compared two outputs."""
    before: float | None = None
    """The baseline's score, in a report that has one."""

    @property
    def name(self) -> str:
        if self.check is None:
            return as_text(self.case.id) + (f" ({self.case.model})" if self.case.model else "")
        if self.check.label:
            return f"{self.check.test} ({self.check.label})"
        return self.check.test if self.check.number == 1 else f"{self.check.test} #{self.check.number}"

    @property
    def asserted(self) -> bool:
        return self.check is None or self.check.asserted

    @property
    def failed(self) -> bool:
        return self.result.passed is False and self.asserted

    @property
    def unscored(self) -> bool:
        return self.result.score is None and not self.result.only_labelled

    @property
    def flags(self) -> dict[str, bool]:
        split = len({vote.label or vote.passed for vote in self.result.votes} - {None}) > 1
        return {"failed": self.failed, "unscored": self.unscored, "split": split}

    def to_dict(self) -> dict[str, Any]:
        model = {} if self.case.model is None else {"model": self.case.model}
        return {"id": self.case.id, **model, **self.result.to_dict(), "metadata": self.case.metadata}

    def in_full(self) -> dict[str, Any]:
        """With the case, and its place in a test."""
        pair = self.compared.to_dict() if self.compared else {}
        return {
            **pair,
            **to_json_data(self.case),
            **to_json_data(self.check or {}),
            **self.to_dict(),
            "name": self.name,
        }
