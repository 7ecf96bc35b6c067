"""A run against the baseline, check by check."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import get_args

from evenhand.core.outcomes import reaches
from evenhand.core.settings import Settings
from evenhand.core.text import counted, shorten
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.jobs.gate.baseline import Baseline, keyed
from evenhand.jobs.gate.regression import MetricChange, Paired, Verdict, judge_changes, pooled
from evenhand.jobs.score.checks import SuiteOutcome
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Block, Bullets, Facts, Section, Table

MOST_FALLS = 10
LONGEST_TEST = 10
"""A test with more checks of one metric is taken for a loop over cases."""
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True, slots=True)
class Fall:
    check: str
    metric: str
    before: float
    after: float
    reason: str


@dataclass
class BaselineChanges:
    metrics: list[MetricChange] = field(default_factory=list)
    slices: list[MetricChange] = field(default_factory=list)
    fell_most: list[Fall] = field(default_factory=list)
    failed_tests: int = 0
    newly_failing_tests: list[str] = field(default_factory=list)
    newly_failing: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    paired: int = 0
    expected: int = 0
    """The baseline's checks, less those of tests that were left out on purpose."""
    newly_broken: list[str] = field(default_factory=list, repr=False)
    """The tests that newly fail outside a check."""
    min_coverage: float = field(default=0.0, repr=False)
    causes: Counter[str] = field(default_factory=Counter, repr=False)
    """Why checks are not comparable."""
    before: "array[float]" = field(default_factory=lambda: array("d"), repr=False)
    """For each of the run's checks in turn, the baseline's score, or NaN if the two were not compared."""

    derived = ("verdict", "conclusion")

    @classmethod
    def between(
        cls,
        baseline: Baseline,
        cases: Iterable[ScoredCase],
        suite: SuiteOutcome | None,
        settings: Settings,
        by: Sequence[str] = (),
    ) -> "BaselineChanges":
        """`cases` is never held whole, and may be read more than once. A `baseline` serves only once."""
        changes, slicer, unmet = cls(min_coverage=settings.min_coverage), Slicer(by, "--by"), baseline.used_up()
        group_of, failing, explained = _grouping(cases), set(), set()
        whole, sliced, falls = list[Paired](), list[Paired](), changes.fell_most
        for (name, metric), check in keyed(cases):
            result, old, before = check.result, unmet[metric].pop(name, None), math.nan
            if check.failed and check.check:
                explained.add(check.check.test)
            label = f"{check.name}: {result.metric}"
            if check.failed and old and not old.passed:
                changes.still_failing.append(label)
            elif check.failed:
                changes.newly_failing.append(label)
                failing.add(check.check.test if check.check else "")
            if old is None:
                changes.new.append(label)
            elif cause := old.unlike(check):
                changes.not_comparable.append(f"{label} ({cause})")
                changes.causes[cause] += 1
            else:
                after = None if result.score is None else round(result.score, 4)
                whole.append(pair := Paired(old.metric, before := old.score, after, hash(group_of(check))))
                sliced += [pair._replace(slice=each) for each in slicer.keys(check.case)]
                if after is not None and after < old.score:
                    falls.append(Fall(check.name, result.metric, old.score, after, shorten(result.reason, 400)))
                    falls[:] = sorted(falls, key=lambda each: each.after - each.before)[:MOST_FALLS]
            changes.before.append(before)
        vanished = baseline.vanished((each for own in unmet.values() for each in own.values()), suite)
        del unmet  # It is as large as the baseline, and the statistics need room.
        changes.paired = sum(each.after is not None for each in whole)
        whole.sort(key=lambda each: each.metric)
        changes.metrics = judge_changes(whole + pooled(whole), settings.min_effect)
        # Tested apart from the metrics, so that asking for slices never hides a regression of the whole.
        changes.slices = sorted(judge_changes(sliced, settings.min_effect), key=_concern)
        changes.vanished = [": ".join(key) for key in vanished]
        changes.expected = len(changes.before) - len(changes.new) + len(vanished)
        if suite:
            changes.failed_tests, changes.newly_broken = len(suite.failures), baseline.new_failures(explained, suite)
            changes.newly_failing_tests = sorted(failing.intersection(suite.failures).union(changes.newly_broken))
        return changes

    @property
    def failures(self) -> str:
        new = len(self.newly_failing_tests)
        known = f"{counted(self.failed_tests - new, 'test')} failed as in the baseline"
        if not new:
            return f"{known}, and none newly."
        return f"{counted(new, 'test')} newly failed" + (f", and {known}." if new < self.failed_tests else ".")

    @property
    def covered(self) -> bool:
        return self.paired > 0 and reaches(self.paired / self.expected, self.min_coverage)

    @property
    def verdict(self) -> Verdict:
        verdicts = [each.verdict for each in self._deciding]
        if self.not_comparable or not self.covered:
            verdicts.append("inconclusive")
        return min(verdicts, key=WORST_FIRST.index)

    @property
    def _deciding(self) -> list[MetricChange]:
        """Of many slices one always dips, so a slice decides nothing unless it regressed."""
        return sorted(self.metrics, key=_concern) + [each for each in self.slices if each.regressed]

    @property
    def conclusion(self) -> str:
        verdict = self.verdict
        if verdict == "inconclusive" and self.causes:
            [(cause, _)] = self.causes.most_common(1)
            return f"Inconclusive: {counted(len(self.not_comparable), 'check')} not comparable ({cause})."
        if verdict == "inconclusive" and not self.covered:
            if not self.paired:
                return "Inconclusive: no scored check is also in the baseline."
            return f"Inconclusive: only {self.paired:,} of the baseline's {self.expected:,} checks could be compared."
        worst, *others = (each for each in self._deciding if each.verdict == verdict)
        unruled = f"a fall of {-worst.low:.2f}"
        if verdict == "no regression":
            gone = f" ({len(self.vanished):,} vanished)" if self.vanished else ""
            doubt = f", though {unruled} in {worst.name} is not ruled out" * (worst.difference < 0 <= worst.high)
            return f"No regression in {counted(self.paired, 'check')} compared with the baseline{gone}{doubt}."
        fell = f"{worst.name} fell from {worst.before:.2f} to {worst.after:.2f}"
        if verdict == "unproven":
            among = f" among {len(self.metrics)} metrics" * (worst.high < 0)
            return f"{fell}, which could be chance{among} (95% interval {_span(worst)}); {unruled} is not ruled out."
        fell += f" over {counted(worst.pairs, 'check')}"
        if verdict == "inconclusive":
            return f"Inconclusive: {fell}, in too few tests to rule out chance."
        more = f", as did {others[0].name}" + f" and {len(others) - 1:,} more" * (len(others) > 1) if others else ""
        return f"Regression: {fell}, beyond chance{more}."

    def section(self) -> Section:
        falls = [[e.check, e.metric, f"{e.before:.2f}", f"{e.after:.2f}", e.reason] for e in self.fell_most]
        columns = dict.fromkeys(each.column for each in self.slices)
        blocks: list[Block] = [
            _table("", self.metrics),
            *(_table(f"By {name}, worst first", [e for e in self.slices if e.column == name]) for name in columns),
            Bullets("Newly failing", self.newly_failing + self.newly_broken),
            Table("Fell most", ["Check", "Metric", "Before", "After", "Reason"], falls, (0, 1, 4)),
            Bullets("Already failing in the baseline", self.still_failing),
            Bullets("Not comparable", self.not_comparable),
            Bullets("New", self.new),
            Bullets("Vanished", self.vanished),
        ]
        if self.not_comparable or (self.vanished and not self.covered):
            blocks.append(Facts([("If meant", "Save a new baseline with: evenhand baseline save")]))
        return Section("Changes from the baseline", self.conclusion, blocks)


def _grouping(checks: Iterable[ScoredCase]) -> Callable[[ScoredCase], Hashable]:
    """The checks of one test rise and fall together, so they count as one.

    A loop over cases would then never regress, so its checks count by input. Those with no input cannot be told from
    parts of one output, and stay together unless that leaves too few tests to prove anything.
    """

    @cache
    def counts() -> dict[str, tuple[int, set[int]]]:
        """For each metric, how many tests have it, and the hashes of those that are loops."""
        sizes: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for each in checks:
            if each.check:
                sizes[each.result.metric][hash(each.check.test)] += 1
        return {name: (len(own), {test for test in own if own[test] > LONGEST_TEST}) for name, own in sizes.items()}

    def group(item: ScoredCase) -> Hashable:
        if item.check is None:
            return item.case.group
        tests, loops = counts()[item.result.metric]
        apart = item.case.input is not None or tests < FEWEST_TO_PROVE
        return item.check.test, item.case.group if apart and hash(item.check.test) in loops else None

    return group


def _concern(change: MetricChange) -> tuple[int, float, str]:
    return WORST_FIRST.index(change.verdict), change.difference, change.name


def _span(change: MetricChange) -> str:
    return f"{change.low:+.2f} to {change.high:+.2f}"


def _table(caption: str, changes: Sequence[MetricChange]) -> Table:
    rows = [
        [
            f"{each.slice.name}: {each.metric}" if each.slice else each.metric,
            f"{each.pairs:,}",
            f"{each.before:.2f}",
            f"{each.after:.2f}",
            _span(each),
            f"{each.p_value:.3f}" if each.p_value >= 0.001 else "<0.001",
            each.verdict,
        ]
        for each in changes
    ]
    return Table(caption, ["Metric", "Pairs", "Before", "After", "Change (95%)", "p", "Verdict"], rows, (0, 6))
