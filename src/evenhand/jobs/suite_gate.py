"""What a suite's gate found. It is part of the `Scores` or the `TargetComparison` that the suite gives."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

from evenhand.core.text import counted, listed
from evenhand.evidence.cascade_correction import CascadeCorrection
from evenhand.judging.metrics.expectations import EXPECT, PROHIBITIONS, ForbiddenKind, shown_result
from evenhand.judging.results.scores import ScoredCase

ENDED = "ended"
"""The column that says why a conversation ended."""
SCRIPT = "user_turns"
"""The column that holds a case's `turns`. The loader would take that name for `messages`."""

TARGET_FAILED = "the target failed"
NEWLY_FAILING = "Newly failing"

GatePart = Literal[
    "pass_rate",
    "latency_p95",
    "never_calls",
    "not_contains",
    "not_regex",
    "the baseline",
    "its new cases",
    "crashes and blank replies",
    "a leaked credential",
]

FORBIDDEN_VERBS: dict[ForbiddenKind, tuple[str, str]] = {"call": ("makes", "made"), "text": ("says", "said")}
"""How a sentence tells of each kind of thing that can be forbidden."""


@dataclass(frozen=True, slots=True)
class PassCounts:
    """How many trials, or cases, passed, failed and could not be judged."""

    passed: int
    failed: int
    unscored: int

    @classmethod
    def of(cls, passes: Iterable[bool | None]) -> "PassCounts":
        counts = Counter(passes)
        return cls(passed=counts[True], failed=counts[False], unscored=counts[None])

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.unscored


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetPasses:
    """How one target did on a suite.

    Attributes:
        cases: The cases. One passes if all its trials do, and fails if any does.
        trials: Each trial of each case.
        latency_p95: The seconds within which 95% of its replies came. A conversation counts its slowest.
        endings: How many conversations ended for each reason.
        correction: What a fitted cascade's sample says of the passes that it left unchecked. The counts are before it.
        target_failed: On how many cases the target failed, in any trial.
    """

    cases: PassCounts
    trials: PassCounts
    latency_p95: float | None = None
    endings: dict[str, int] = field(default_factory=dict)
    correction: CascadeCorrection | None = None
    target_failed: int = 0

    @property
    def conclusion(self) -> str:
        sentence = f"{self.cases.passed:,} of {counted(self.cases.total, 'case')} met every expectation"
        if self.correction:
            passed = f"{self.cases.passed - self.correction.failures:,.0f} of {counted(self.cases.total, 'case')}"
            sentence = f"About {passed} met every expectation, as corrected from the cascade's sample"
        if self.trials.total > self.cases.total:
            sentence += f" in every trial ({self.trials.passed:,} of {self.trials.total:,} trials passed)"
        if self.target_failed:
            sentence += f"; {TARGET_FAILED} on {counted(self.target_failed, 'case')}"
        if self.cases.unscored:
            sentence += f"; {self.cases.unscored:,} could not be judged"
        return f"{sentence}."

    @property
    def facts(self) -> Iterator[tuple[str, str]]:
        for why, count in self.endings.items():
            yield "Ended", f"{counted(count, 'conversation')}: {why}"


@dataclass(frozen=True, slots=True, kw_only=True)
class NewFailure:
    """A case that fails more often than it did.

    Attributes:
        id: The case's id.
        checks: The expectations and metrics that it failed.
        failed: How many of its trials failed.
        trials: How many it has.
        target_failed: Whether the target failed on it. `checks` leaves out those that failed only for that.
    """

    id: str
    checks: list[str]
    failed: int
    trials: int
    target_failed: bool = False
    failed_before: bool = field(default=False, repr=False)
    """Whether some of its trials failed before too."""
    unchecked_before: bool = field(default=False, repr=False)
    """Whether its earlier pass was only a cascade's cheap one, so that it may have failed then too."""

    def __str__(self) -> str:
        details = [TARGET_FAILED] if self.target_failed else []
        if self.checks:
            details.append(listed(self.checks, 3))
        if self.failed < self.trials:
            details.append(f"in {self.failed:,} of {self.trials:,} trials")
        return f"{self.id} ({', '.join(details)})" if details else self.id


@dataclass(frozen=True, slots=True, kw_only=True)
class SuiteGate:
    """A suite's verdict. It is met if it has no shortfall and no doubt.

    Attributes:
        name: The suite's name.
        targets: How each target did, in the suite's order, but with the reference first.
        shortfalls: A sentence for each part of the gate that was missed.
        doubts: A sentence for each part that is neither met nor missed.
        by: The columns that the cases were sliced by.
        max_drop: The fall that had to be ruled out, if any.
        changes: The changes from the baseline, as `ci --json` has them, if the baseline knows the suite.
        newly_failing: The last target's cases that fail more often than in the baseline, or with the first target.
    """

    name: str
    targets: dict[str, TargetPasses]
    shortfalls: list[str]
    doubts: list[str]
    by: list[str] = field(default_factory=list)
    max_drop: float | None = None
    changes: dict[str, Any] | None = None
    newly_failing: list[NewFailure] = field(default_factory=list)
    file: str | None = field(default=None, repr=False)
    """The suite's path from the folder of the records, by which `baseline save` finds its baseline."""
    missed: tuple[GatePart, ...] = field(default=(), repr=False)
    """The part that each shortfall is about, for a report that cannot quote the sentences, as they name cases."""
    broken_more_often: dict[ForbiddenKind, list[str]] = field(default_factory=dict, repr=False)
    """For each kind of forbidden thing, the cases that do it in a larger share of their trials than they did."""
    broken_as_before: dict[ForbiddenKind, list[str]] = field(default_factory=dict, repr=False)
    """For each kind, the cases that are excused, since they did the same before."""
    failing_new_cases: int = field(default=0, repr=False)
    """How many failing cases the baseline does not know, where only the pass rate holds them to anything."""
    reused: int = field(default=0, repr=False)
    """How many of the outputs were taken from an earlier run, by resuming it."""

    @property
    def last(self) -> TargetPasses:
        """How the last target did, which is the only one of a suite that is scored."""
        return next(reversed(self.targets.values()))

    @property
    def conclusion(self) -> str:
        """How the last target did, and why the gate is not met, or that it is though some cases did not pass."""
        verdict = ["Failed:"] if self.shortfalls else []
        is_met = len(self.targets) == 1 and not (self.shortfalls or self.doubts)
        met = ["The gate is met."] if is_met and self.last.cases.passed < self.last.cases.total else []
        doubts = map(after_a_failure, self.doubts) if self.shortfalls else self.doubts
        # A failure opens with its cause, which the count of passes is only if the pass rate was missed.
        lead = 0 if self.missed[:1] == ("pass_rate",) else 1
        cause, others = self.shortfalls[:lead], self.shortfalls[lead:]
        return " ".join([*verdict, *cause, self.last.conclusion, *met, *others, *self.caveats, *doubts, *self.reuse])

    @property
    def reuse(self) -> list[str]:
        """A sentence on any outputs that this run did not make."""
        return [f"This reuses {counted(self.reused, 'output')} from an earlier run."] if self.reused else []

    @property
    def caveats(self) -> list[str]:
        """Sentences on the cases that have got worse or break a prohibition, where the gate lets them through."""
        sentences = []
        failed_on = {PROHIBITIONS[part].forbids for part in self.missed if part in PROHIBITIONS}
        for kind, (_, done) in FORBIDDEN_VERBS.items():
            if (more := self.broken_more_often.get(kind)) and kind not in failed_on:
                sentences.append(f"A forbidden {kind} is {done} more often than before in {named_cases(more)}.")
        if self.failing_new_cases:
            sentences.append(f"The baseline does not know {counted(self.failing_new_cases, 'failing case')}.")
        if self.shortfalls:
            return sentences
        for kind, (_, done) in FORBIDDEN_VERBS.items():
            more = self.broken_more_often.get(kind, [])
            if excused := [id for id in self.broken_as_before.get(kind, []) if id not in more]:
                sentences.append(f"A forbidden {kind} is {done}, as before, in {named_cases(excused)}.")
        always = " in every trial" if self.last.trials.total > self.last.cases.total else ""
        known = [each for each in self.newly_failing if not each.unchecked_before]
        broken = Counter(each.failed_before for each in known if each.failed == each.trials)
        for failed_before, count in sorted(broken.items()):
            before = "sometimes passed" if failed_before else "passed"
            now = "fails" if count == 1 else "fail"
            sentences.append(f"{counted(count, 'case')} that {before} before now {now}{always}.")
        if unchecked := len(self.newly_failing) - len(known):
            which = counted(unchecked, "failing case")
            sentences.append(f"{which} had only the cheap judge's pass before, and may have failed then too.")
        return sentences

    @property
    def facts(self) -> Iterator[tuple[str, str]]:
        yield from self.last.facts
        if self.changes:
            yield "Baseline", self.changes["conclusion"]
        yield from self.failure_facts

    @property
    def failure_facts(self) -> Iterator[tuple[str, str]]:
        if cases := self.newly_failing:
            yield NEWLY_FAILING, f"{counted(len(cases), 'case')}: {listed(map(str, cases), longest=120)}"


def after_a_failure(doubt: str) -> str:
    """Return a sentence on what is in doubt without a verdict of its own, since a headline has only one."""
    return re.sub("^Inconclusive: ", "Also, ", doubt)


def named_cases(ids: Collection[str]) -> str:
    return f"{counted(len(ids), 'case')}: {listed(ids)}"


def trial_results(items: Iterable[ScoredCase]) -> Iterator[dict[str, Any]]:
    """Yield a dictionary for each trial of a scored suite, with the result of each of its checks."""
    for _, own in groupby(items, lambda item: (item.case.id, item.case.trial)):
        whole, *checks = own
        case, result = whole.case, whole.result
        yield {
            "id": case.id,
            "trial": 1 if case.trial is None else case.trial,
            "passed": result.passed,
            "reason": result.reason,
            "error": result.error,
            "input": case.input,
            "output": case.output,
            "trajectory": case.trajectory,
            ENDED: case.metadata.get(ENDED),
            "checks": [shown_result(each.case, each.result) for each in checks],
            "metadata": {name: each for name, each in case.metadata.items() if name not in (EXPECT, ENDED)},
        }
