"""The result of scoring one output against one metric."""

import math
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.defaults import Turns
from evenhand.core.json_output import json_fields, to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.secrets import hide_fields
from evenhand.core.text import as_text
from evenhand.data.case import Case
from evenhand.judging.results.pairs import ComparedPair
from evenhand.report.displayable import Displayable


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """One factual statement that a judge found in a text, and whether the context supports it."""

    text: str
    supported: bool
    contradicted: bool | None = None
    """Whether the context rules it out. It is None if the claim is not supported and the judge does not say why."""
    evidence: str = ""
    quoted: bool = False
    """Whether the evidence is in the context's own words. Otherwise it is in the judge's."""

    @property
    def verdict(self) -> str:
        """The verdict in words: "supported", "contradicted", "not mentioned" or "not supported"."""
        if self.supported:
            return "supported"
        if self.contradicted is None:
            return "not supported"
        return "contradicted" if self.contradicted else "not mentioned"

    def to_dict(self) -> dict[str, Any]:
        """Return the claim as JSON data."""
        return {
            "claim": self.text,
            "supported": self.supported,
            "contradicted": self.contradicted,
            "verdict": self.verdict,
            "evidence": self.evidence,
            "quoted": self.quoted,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemResult:
    """The answer to one item of a checklist, the points of one judged dimension, or the mark of one passage."""

    id: str
    description: str
    covered: bool | None
    """The yes or no. It is None for a judged dimension, which has only points."""
    points: float
    out_of: float
    """The points that a yes is worth. They are below 0 for a penalty."""
    quote: str = ""
    reason: str = ""
    required: bool = False
    tags: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON data, with `tags` only if it has any."""
        data = json_fields(self)
        if not self.tags:
            del data["tags"]
        return data


@dataclass(frozen=True, slots=True)
class Score:
    """What a metric makes of a case: a score from 0 to 1 and its reason. With a pass mark it becomes a `Result`."""

    score: float
    reason: str
    claims: tuple[Claim, ...] = field(default=(), kw_only=True)
    no_claims: bool = field(default=False, kw_only=True)
    items: tuple[ItemResult, ...] = field(default=(), kw_only=True)
    label: str | None = field(default=None, kw_only=True)
    probability: float | None = field(default=None, kw_only=True)
    probabilities: dict[str, float] = field(default_factory=dict, kw_only=True, hash=False)
    distribution: tuple[tuple[float, float], ...] = field(default=(), kw_only=True)
    """From a decision model, each score that it might have given, with its probability."""
    confidence: float | None = field(default=None, kw_only=True)
    """From a decision model, the probability of its least sure answer, for those that `distribution` leaves out."""
    parts: tuple["Score", ...] = field(default=(), kw_only=True, repr=False)
    """The scores that it is the worst of. It is no surer than any of them."""

    def confidence_at(self, threshold: float) -> float | None:
        """Return how sure a decision model is of the verdict at a pass mark, or None for any other judge.

        Args:
            threshold: The pass mark.
        """
        known = [] if self.confidence is None else [self.confidence]
        known += [sure for part in self.parts if (sure := part.confidence_at(threshold)) is not None]
        if self.distribution:
            passed = reaches(self.score, threshold)
            same_side = (chance for score, chance in self.distribution if reaches(score, threshold) == passed)
            known.append(min(1.0, math.fsum(same_side)))
        return min(known, default=None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Displayable):
    """A verdict on one output. It is true only if the output passed.

    A judgment that failed has an `error`, and no `score` or `passed`.
    """

    score: float | None
    """From 0 to 1, where higher is better."""
    passed: bool | None
    """Whether the score reaches the threshold and, for a checklist, every required item is covered."""
    reason: str
    error: str | None
    """Why there is no score, if the judgment failed."""
    cost: float | None
    """The dollars spent, or None if the judge's price is unknown."""
    metric: str
    metric_version: str
    """Only scores with the same version can be compared."""
    judge: str
    """The judge's name, or "code" for a metric that needs none."""
    threshold: float
    """The pass mark."""
    claims: tuple[Claim, ...] = ()
    """Each claim that was checked, for a metric such as `faithfulness`."""
    samples: tuple[float, ...] = ()
    """Each repeat's score, when the judge was asked more than once."""
    votes: tuple["Result", ...] = ()
    """Each member's result, when the judge is a panel or a cascade."""
    snapshots: tuple[str, ...] = ()
    """The models that answered, as their providers name them."""
    no_claims: bool = False
    """Whether a metric of claims found none to check. The output then scores 1, however little it says."""
    items: tuple[ItemResult, ...] = ()
    """Each item's answer, for a checklist, or each passage's mark, for `context_precision`."""
    label: str | None = None
    """A classifier's choice. With nothing to score it against, it comes with no `score` and no `error`."""
    expected_label: str | None = None
    """The case's `expected`, spelt as the classifier's choice is."""
    probability: float | None = None
    """The probability of the label, from a local judge or a decision model."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """From a decision model: the probability of each level or label, or of a yes to each claim, passage or item."""
    confidence: float | None = None
    """From a decision model: how sure it is of the answer that the verdict rests on. Near 0.5, that is in doubt."""
    decision: Score | None = field(default=None, repr=False, compare=False, metadata={"stored": False})
    """From a decision model: the score with its distribution, which gives the confidence at any other pass mark."""
    turns: Turns | None = None
    """It is "all" if every turn was judged, and "last" if the assistant said more than was judged."""
    turn: int | None = None
    """When several turns were judged, the number of the worst, from 1. The result is that turn's."""
    unchecked: bool = False
    """Whether it is a fitted cascade's cheap pass, which the strong judge was not asked about."""
    cheap_score: float | None = field(default=None, repr=False)
    """For a row of a fitted cascade's sample that would otherwise be `unchecked`, the score that it would have kept."""
    stands_for: float = field(default=0.0, repr=False)
    """How many `unchecked` rows such a row stands for."""
    reader: int = field(default=1, repr=False, compare=False)
    """The number of the way in which its messages were read. It is 1 for results from before 0.3.0."""
    source_version: str | None = field(default=None, repr=False, compare=False)
    """The version by which baselines from before 0.3.0 know the metric, if it is a function."""
    is_expectation: bool = field(default=False, repr=False, compare=False)
    """Whether its metric is an expectation, which only some of a suite's cases may have."""

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "error", "claims", "items"))

    def __bool__(self) -> bool:
        return self.passed is True

    @property
    def only_labelled(self) -> bool:
        """Whether a classifier gave a label that there was nothing to score against."""
        return self.score is None and self.label is not None

    @property
    def explanation(self) -> str:
        """The error if there is one, or else the reason, after any label."""
        if self.error:
            return self.error
        if self.label is None:
            return self.reason
        if self.expected_label in (None, self.label):
            return f"{self.label}: {self.reason}"
        return f"{self.label} (expected {self.expected_label}): {self.reason}"

    @property
    def spread(self) -> float | None:
        """The highest of the repeats' scores less the lowest, or None if there were no repeats."""
        return max(self.samples) - min(self.samples) if self.samples else None

    @property
    def disagreement(self) -> float | None:
        """The highest of the members' scores less the lowest, or None if there are no votes."""
        scores = [vote.score for vote in self.votes if vote.score is not None]
        return max(scores) - min(scores) if scores else None

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for this verdict, and then one for each vote."""
        columns = ["judge", "metric", "score", "passed", "reason", "error", "cost"]
        if self.label:
            columns.append("label")
        return [{column: getattr(each, column) for column in columns} for each in (self, *self.votes)]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data. Labels, claims, items, repeats and votes appear only if there are any."""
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
        for name in ("label", "expected_label", "probability", "confidence", "turns", "turn"):
            if getattr(self, name) is not None:
                data[name] = getattr(self, name)
        if self.probabilities:
            data["probabilities"] = dict(self.probabilities)
        if self.claims:
            data["claims"] = [claim.to_dict() for claim in self.claims]
        if self.no_claims:
            data["no_claims"] = True
        if self.unchecked:
            data["unchecked"] = True
        if self.items:
            data["items"] = to_json_data(self.items)
        if self.samples:
            data |= {"samples": list(self.samples), "spread": self.spread}
        if self.votes:
            data |= {"votes": [vote.to_dict() for vote in self.votes], "disagreement": self.disagreement}
        return data


@dataclass(frozen=True, slots=True)
class Check:
    """The place of a judgment in a test suite, by which a later run's judgment is paired with it."""

    test: str
    """The test's id in pytest."""
    number: int
    """Its place among the test's judgments with the same metric, from 1."""
    attempt: int = 0
    """How many times the test had already been run, as by a plugin that retries failures."""
    label: str | None = None
    """The name that the user gave it, which is then used in place of its number."""
    asserted: bool = False
    """Whether a low score fails the test. One that was only measured does not."""
    wanted: tuple[str, ...] = ()
    """The verdicts that pass, when two outputs were compared."""

    def __post_init__(self) -> None:
        hide_fields(self, ("test", "label"))  # pytest puts a parameter's value in the id.


@dataclass(frozen=True, slots=True)
class ScoredCase:
    """A case with its result for one metric, as it is kept in the records."""

    case: Case
    result: Result
    check: Check | None = None
    """Its place in a test suite, if it comes from one."""
    compared: ComparedPair | None = None
    """The pair behind the score, when a test compared two outputs."""
    before: float | None = None
    """The baseline's score, in a report that has a baseline."""
    suite: str | None = None
    """The name of its suite file, where it is held against a baseline."""
    newly_failing: bool | None = None
    """Whether it fails, and passed in the baseline. It is None unless it is in a report that has a baseline."""

    def __bool__(self) -> bool:
        return bool(self.result)

    @property
    def name(self) -> str:
        """What reports call it: its test, or else its row's id and model."""
        if self.check is None:
            id = as_text(self.case.id)
            if self.case.trial is not None:
                id += f", trial {self.case.trial}"
            return f"{id} ({self.case.model})" if self.case.model else id
        if self.check.label:
            return f"{self.check.test} ({self.check.label})"
        return self.check.test if self.check.number == 1 else f"{self.check.test} #{self.check.number}"

    @property
    def asserted(self) -> bool:
        """Whether a low score counts as a failure. It does, unless a test only measured it."""
        return self.check is None or self.check.asserted

    @property
    def failed(self) -> bool:
        """Whether it was asserted and judged, and did not pass."""
        return self.result.passed is False and self.asserted

    @property
    def unscored(self) -> bool:
        """Whether the judgment gave neither a score nor a label."""
        return self.result.score is None and not self.result.only_labelled

    @property
    def change(self) -> float:
        """How far its score is above the baseline's, which has four places. It is 0 if they cannot be compared."""
        if self.before is None or self.result.score is None or self.result.no_claims:
            return 0.0
        return round(self.result.score, 4) - self.before

    @property
    def flags(self) -> dict[str, bool]:
        """What a report can filter by. It is "split" if a panel's members disagreed."""
        verdicts = {vote.label or vote.passed for vote in self.result.votes} - {None}
        return {
            "fell": self.change < 0,
            "newly failing": bool(self.newly_failing),
            "failed": self.failed,
            "unscored": self.unscored,
            "split": len(verdicts) > 1,
            "rose": self.change > 0,
            "passed": self.result.passed is True,
        }

    @property
    def worst_first(self) -> tuple[float, ...]:
        """A sort key for a report: the greatest falls, then what fails or is in doubt, and then the lowest scores."""
        flags = self.flags
        troubles = (not flags[name] for name in ("newly failing", "failed", "unscored", "split"))
        return min(self.change, 0), *troubles, self.result.score or 0

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data, with the case's id, model and further columns but none of its texts."""
        data: dict[str, Any] = {"id": self.case.id}
        if self.case.model is not None:
            data["model"] = self.case.model
        if self.case.trial is not None:
            data["trial"] = self.case.trial
        return data | self.result.to_dict() | {"metadata": self.case.metadata_as_given()}

    def in_full(self) -> dict[str, Any]:
        """Return `to_dict` with the whole case, any pair, and its place in a test."""
        pair = self.compared.to_dict() if self.compared else {}
        return {
            **pair,
            **to_json_data(self.case.as_given(as_text=True)),
            **to_json_data(self.check or {}),
            **self.to_dict(),
            "name": self.name,
        }
