"""The evaluation that a comparison of targets gives."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np

from evenhand.core.figures import Interval
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.settings import Settings
from evenhand.core.text import as_text, counted, listed, shorten
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.grouped import grouped_mean, numbered
from evenhand.jobs.adaptive import LEVEL, AdaptiveSample
from evenhand.jobs.compare import blocks
from evenhand.jobs.compare.blocks import Fall, TargetSummary
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.changes import Change, Verdict, changes_in, more_cases, verdict_of
from evenhand.jobs.compare.wording import decision, win_rate
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.targets.base import Output
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.report.sections import Block, Facts, Listing, Section
from evenhand.store.stored import StoredEvaluation

FALLS_KEPT = 20


@dataclass(frozen=True, repr=False, kw_only=True)
class TargetComparison(Evaluation):
    """The result of `compare_targets`: each target against the first. `verdict` and `conclusion` are about the last.

    It has the members of every `Evaluation`, and these.

    Attributes:
        verdict: "better", "worse", "mixed", "same" or "unknown".
        changes: Each target's change on each metric, with its interval.
        slices: The same for each value of the columns in `by`, the worst first.
        regressions: The changes and slices in which any target is worse than the baseline, beyond chance.
        targets: Each target's scores, failures, cost and latency, the baseline first.
        baseline: The first target's name.
        more_cases: When the verdict is unknown, about how many more cases should settle it.
        adaptive: How many cases an adaptive job needed.
        judge: The judge's name, if one was asked.
        errors: The commonest reasons for unscored cases.
        fail_on_regression: Whether having no regression was the bar to meet.
        cases: A `ComparedCase` for each question and each target but the baseline.
    """

    conclusion: str = "Nothing was compared."
    verdict: Verdict = "unknown"
    changes: list[Change] = field(default_factory=list)
    slices: list[Change] = field(default_factory=list)
    targets: dict[str, TargetSummary] = field(default_factory=dict)
    coverage: float = 0.0
    conclusive: bool = False
    more_cases: int | None = None
    adaptive: AdaptiveSample | None = None
    judge: str | None = None
    errors: dict[str, int] = field(default_factory=dict)
    falls: list[Fall] = field(default_factory=list, repr=False)
    fail_on_regression: bool = False
    cases: Iterable[ComparedCase] = unstored_field()

    kind = "targets"
    case_type = ComparedCase
    derived = ("baseline",)
    instead_of_truth = 'Give the job `fail_on_regression=True`, or check `.verdict == "better"`.'

    @classmethod
    def of(
        cls,
        cases: Sequence[ComparedCase],
        changes: list[Change],
        slices: list[Change],
        settings: Settings,
        level: float = LEVEL,
    ) -> "TargetComparison":
        """`level` is what each overall change was held to."""
        if not changes:
            return cls()
        baseline, last = cases[0].before.target, changes[-1].target
        own, own_slices = ([each for each in found if each.target == last] for found in (changes, slices))
        least = min(changes, key=lambda each: each.cases / each.asked)
        conclusive = bool(least.cases) and reaches(least.cases / least.asked, settings.min_coverage)
        verdict, more = verdict_of(own, own_slices) if conclusive else "unknown", None
        targets = {name: _summary(name, cases, changes) for name in (baseline, *(each.target for each in changes))}
        if conclusive and verdict == "unknown":
            theirs = [each for each in cases if each.after.target == last and each.overall]
            open_metrics = (each.metric for each in own if each.finding == "unknown")
            needs = (more_cases(theirs, name, settings.min_effect, level / len(changes)) for name in open_metrics)
            more = min(filter(None, needs), default=None)
        if conclusive:
            said = f"{decision(baseline, own, own_slices, more)}{_also(changes, targets)}."
        else:
            scored = f"{least.cases:,} of {counted(least.asked, 'case')}"
            said = f"Inconclusive: {least.target} and {baseline} were both scored on only {scored}."
        return cls(
            conclusion=said,
            verdict=verdict,
            changes=changes,
            slices=slices,
            targets=targets,
            coverage=least.cases / least.asked,
            conclusive=conclusive,
            more_cases=more,
            judge=", ".join(sorted({name for each in cases for name in _judges(each)})) or None,
            errors=dict(Counter(shorten(error, 300) for each in cases for error in each.errors).most_common(3)),
            falls=_falls(cases),
        )

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "TargetComparison":
        items = stored.items(ComparedCase)
        if (summary := stored.summary(cls)) is None:
            cases, settings = list(items), Settings(min_coverage=stored.run.min_coverage)
            counted_in = ((each, [*([None] * each.overall), *each.slices]) for each in cases)
            # The cases so far are no fair sample, so they get figures but no finding.
            changes, slices = (
                [replace(each, finding="unknown") for each in found] for found in changes_in(counted_in, 0)
            )
            said = f"{counted(len({each.after.question.id for each in cases}), 'case')} had been compared."
            summary = cls.of(cases, changes, slices, settings).undecided(said)
        return replace(summary, cases=items)

    def undecided(self, conclusion: str) -> "TargetComparison":
        return replace(self, conclusion=conclusion, verdict="unknown", conclusive=False, more_cases=None)

    def without_figures(self) -> Self:
        return type(self)(conclusion=DRY_RUN, fail_on_regression=self.fail_on_regression)

    @property
    def baseline(self) -> str | None:
        return next(iter(self.targets), None)

    @property
    def regressions(self) -> list[Change]:
        return [each for each in (*self.changes, *self.slices) if each.regressed]

    @property
    def has_bar(self) -> bool:
        return self.fail_on_regression

    @property
    def shortfalls(self) -> list[str]:
        if self.fail_on_regression and self.conclusive and self.regressions:
            return [f"Regressed: {listed((each.name for each in self.regressions), longest=200)}."]
        return []

    def results(self) -> Iterator[dict[str, Any]]:
        """Yield a dictionary for each case, target and metric."""
        return (row for case in self.cases for row in case.to_rows())

    def to_rows(self) -> list[dict[str, Any]]:
        """Return `results()` as a flat table."""
        return list(map(flatten_row, self.results()))

    def section(self) -> Section:
        facts = [("Judged by", self.judge)] if self.judge else []
        facts += [("Adaptive", str(self.adaptive))] if self.adaptive else []
        facts += [("Failed", f"{name}: {each.failure}") for name, each in self.targets.items() if each.failure]
        facts += [("Unscored", f"{counted(count, 'case')}: {cause}") for cause, count in self.errors.items()]
        tests = [*self.changes, *self.slices]
        if any(each.finding == "unknown" and (each.low or 0) * (each.high or 0) > 0 for each in tests):
            facts.append(("Unclear", "Among several tests, chance alone can put an interval to one side."))
        falls = blocks.falls_table(self.falls, self.targets)
        shown: list[Block] = [
            *blocks.change_tables(list(self.targets), self.changes, self.slices),
            Listing(
                "Every case, worst first", "cases", "compared", lambda: self.cases, falls, 5, attrgetter("urgency")
            ),
            blocks.targets_table(self.targets),
            *blocks.plots(self.targets),
            Facts(facts),
        ]
        return Section("Comparison", self.conclusion, shown, self.notes, headline_first=True)


def _also(changes: Sequence[Change], targets: Mapping[str, TargetSummary]) -> str:
    """What would make the decision mislead if it were left out: failures, and a better choice than the last target."""
    baseline, *others, last = targets
    failed = [
        f"{name} {verb} on {counted(count, 'case')}"
        for name in (baseline, last)
        for verb, count in (("failed", targets[name].failed), ("was blank", targets[name].blank))
        if count
    ]
    gains = {name: [each for each in changes if each.target == name] for name in (*others, last)}
    ahead = [
        name
        for name in others
        if verdict_of(gains[name], ()) == "better"
        and all((a.difference or 0) > (b.difference or 0) for a, b in zip(gains[name], gains[last], strict=True))
    ]
    clauses = [*failed, *([f"{listed(ahead, 3)} scored higher"] if ahead else [])]
    return f"; {listed(clauses, longest=200)}" if clauses else ""


def _summary(name: str, cases: Sequence[ComparedCase], changes: Sequence[Change]) -> TargetSummary:
    is_baseline = name == cases[0].before.target
    own = [each for each in cases if each.after.target == (cases[0].after.target if is_baseline else name)]
    outputs: list[Output] = [each.before if is_baseline else each.after for each in own]
    made = [each for each in outputs if not (each.failure or each.unscored)]
    failures = Counter(each.failure for each in outputs if each.failure)
    latencies = [each.latency for each in outputs if each.latency is not None]
    p50, p95 = np.percentile(latencies, [50, 95]).tolist() if latencies else (None, None)
    sample = [each for each in own if each.overall]
    groups = numbered(each.group for each in sample)
    scores: dict[str, Interval | None] = {}
    for change in (each for each in changes if each.target == own[0].after.target):
        if change.metric == PURPOSE:
            scores[PURPOSE] = Interval(0.5, 0.5, 0.5) if is_baseline else change.interval and win_rate(change.interval)
        else:
            values = np.array([each.scores[change.metric][not is_baseline] for each in sample], dtype=float)
            scores[change.metric] = grouped_mean(values, groups)
    cost = total_cost(each.cost for each in made) if made else None
    blank, commonest = sum(each.case.blank for each in made), max(failures, key=failures.__getitem__, default=None)
    return TargetSummary(len(made), failures.total(), blank, cost, p50, p95, scores, commonest)


def _judges(case: ComparedCase) -> list[str]:
    verdicts = [case.comparison] if case.comparison is not None else [each for pair in case.results for each in pair]
    return [each.judge for each in verdicts if each.judge != "code"]


def _falls(cases: Sequence[ComparedCase]) -> list[Fall]:
    fell = ((change, place, name) for place, each in enumerate(cases) for name, change in each.changes.items())
    falls = []
    for change, place, metric in heapq.nsmallest(FALLS_KEPT, (each for each in fell if each[0] < 0)):
        output = cases[place].after
        id, asked = shorten(as_text(output.question.id), 40), shorten(cases[place].asked, 80)
        falls.append(Fall(id, asked, output.target, metric, change, shorten(cases[place].reason(metric), 200)))
    return falls
