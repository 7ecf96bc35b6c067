"""The evaluation that a comparison of targets gives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

from evenhand.core.figures import format_fall
from evenhand.core.outcomes import reaches
from evenhand.core.settings import Settings
from evenhand.core.text import commonest_causes, counted, listed, shorten
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.changes import Change, ChangeRule, Changes, Verdict, verdict_of
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import (
    apply_gate,
    what_is_ruled_out,
    why_nothing_could_fall,
    why_undecided,
    without_doubts,
)
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.evidence.planning import more_cases
from evenhand.evidence.trials import UNEVEN
from evenhand.evidence.units import UnitCount
from evenhand.jobs.adaptive import AdaptiveSample
from evenhand.jobs.cascade.summary import CascadeSummary
from evenhand.jobs.compare import blocks
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.corrected import CorrectedChanges
from evenhand.jobs.compare.summaries import ComparedCounts, FallenCase, TargetSummary, greatest_falls, summarise_target
from evenhand.jobs.compare.trials import has_uneven_trials
from evenhand.jobs.compare.wording import TOO_FEW_TIES, decision
from evenhand.jobs.evaluation import DRY_RUN, ONLY_REACHED, Evaluation, unstored_field
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.skipped import SkippedBlanks
from evenhand.jobs.suite_gate import SuiteGate
from evenhand.jobs.targets.activity import ReplayedRun
from evenhand.judging.metrics.expectations import PASS_RATE
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.report.sections import Block, Facts, Listing, Section
from evenhand.store.stored import StoredEvaluation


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
        more_cases: When the verdict is unknown, about how many more cases would settle even a small change.
        adaptive: How many cases an adaptive job needed.
        judge: The judge's name, if one was asked.
        flipped: In pairs, how many were ties only because the judge followed position.
        errors: The commonest reasons for unscored cases.
        items: The change in each item of a checklist, the worst first. They do not decide the verdict.
        trials: With trials, each metric's change in pass^k. A fall is named in the conclusion, and does not decide it.
        units: How many independent units the cases are, and what told them apart.
        fail_on_regression: Whether having no regression was the bar to meet.
        max_drop: The fall that had to be ruled out for every metric, if that was the bar.
        corrected: The changes as people's labels correct them, if there were labels. The conclusion, the verdict,
            `regressions` and `passed` then follow these. The other figures stay the judge's.
        gate: What a suite's gate found, if the comparison is of a suite.
        cascade: What a fitted cascade asked and saved, if a metric's judge is one.
        cases: A `ComparedCase` for each question and each target but the baseline.
    """

    conclusion: str = "Nothing was compared."
    verdict: Verdict = "unknown"
    changes: list[Change] = field(default_factory=list)
    slices: list[Change] = field(default_factory=list)
    targets: dict[str, TargetSummary] = field(default_factory=dict)
    coverage: float | None = 0.0
    conclusive: bool = False
    more_cases: int | None = None
    adaptive: AdaptiveSample | None = None
    judge: str | None = None
    flipped: int = 0
    errors: dict[str, int] = field(default_factory=dict)
    falls: list[FallenCase] = field(default_factory=list, repr=False)
    items: list[Change] = field(default_factory=list)
    trials: list[Change] = field(default_factory=list)
    units: UnitCount | None = None
    fail_on_regression: bool = False
    max_drop: float | None = None
    corrected: CorrectedChanges | None = None
    gate: SuiteGate | None = None
    cascade: CascadeSummary | None = None
    has_trials: bool = field(default=False, repr=False)
    """Whether the changes count trials, and not cases."""
    skipped: SkippedBlanks | None = field(default=None, repr=False)
    """The blanks on the questions that no target answered, which are in no figure."""
    replayed: ReplayedRun | None = field(default=None, repr=False)
    """The run that the last target's outputs are from, if it made none."""
    cases: Iterable[ComparedCase] = unstored_field()
    sliced_later: tuple[str, ...] = unstored_field()
    """The columns of `slices` that a report has added. They had no part in the verdict."""

    kind = "targets"
    case_type = ComparedCase
    derived = ("baseline",)
    instead_of_truth = 'Give the job `fail_on_regression=True` or `max_drop=`, or check `.verdict == "better"`.'

    @classmethod
    def of(
        cls,
        cases: DiskList[ComparedCase],
        changes: Changes,
        settings: Settings,
        trials: Sequence[Change] = (),
        *,
        fail_on_regression: bool = False,
        max_drop: float | None = None,
        corrected: CorrectedChanges | None = None,
        unchecked: int = 0,
    ) -> "TargetComparison":
        """Return the result of a comparison, with its verdict and conclusion.

        Args:
            cases: Each question, with the outputs of the baseline and of one other target.
            changes: The change in each metric, overall and by slice.
            settings: They give `min_coverage` and `min_effect`.
            trials: The changes in pass^k.
            fail_on_regression: Whether having no regression is the bar.
            max_drop: The fall that must be ruled out, if that is the bar.
            corrected: The changes as people's labels correct them, which then decide.
            unchecked: How many of a fitted cascade's cheap passes stand.
        """
        if not changes.overall:
            return cls(fail_on_regression=fail_on_regression, max_drop=max_drop)
        counts = ComparedCounts(cases)
        baseline, candidates = cases[0].before.target, list(counts.candidates)
        deciding = corrected.in_place_of(changes) if corrected else changes
        overall = [change for change in deciding.overall if change.target == candidates[-1]]
        slices = [change for change in deciding.slices if change.target == candidates[-1]]
        targets = {name: summarise_target(name, cases, changes.overall) for name in (baseline, *candidates)}

        least = min(changes.overall, key=attrgetter("coverage"))
        is_covered = least.coverage > 0 and reaches(least.coverage, settings.min_coverage)
        is_positional = counts.flipped > max(FEWEST_TO_PROVE, counts.changed)
        verdict, more = verdict_of(overall, slices), None
        if is_covered and verdict == "unknown" and max_drop is None and not corrected and not is_positional:
            more = _more_cases(cases, overall, settings.min_effect, tests=len(changes.overall))
        has_trials = len(counts.trials) > 1
        noun = "trial" if has_trials else "case"
        # The number is enough for the least change that counts. A larger one, if it is real, is proved far sooner.
        is_small = all(abs(change.difference or 0) < settings.min_effect for change in overall)
        decided = decision(baseline, overall, slices, more if is_small else None, noun)
        decided += _caveats(deciding.overall, trials, targets, noun)
        for name, count in (+counts.unopposed).items():
            decided += f"; {name} fails {counted(count, noun)} on which {baseline} is unscored"
        if unseen := {each.slice_name: None for each in slices if not each.coverage and not corrected}:
            decided += f"; nothing was scored on both sides in {listed(unseen, 3)}"
        if unchecked:
            decided += f"; a cascade left {counted(unchecked, 'verdict')} unchecked"
        if is_positional:
            decided += f"; the judge followed position on {counts.flipped:,} of {counted(len(cases), 'pair')}"
        decided += "."
        scored = f"{least.cases + least.not_applicable:,} of {counted(least.asked, noun)}"
        gaps = f"{least.target} and {baseline} were both scored on only {scored}"
        if not least.cases + least.not_applicable:
            gaps = f"{least.target} and {baseline} have no scored {noun} in common"
        if len({change.metric for change in changes.overall}) > 1:
            gaps += f" for {shorten(least.metric, 60)}"
        if least.before is not None and least.after is not None and least.after < least.before - settings.min_effect:
            gaps += f", on which it {format_fall(least.before, least.after)}"
        if corrected:
            skips = f" ({counted(corrected.skipped, 'case')} had a skipped row)" if corrected.skipped else ""
            used = corrected.labels_by_target[overall[0].target]
            decided = f"Going by {counted(used, 'label')}{skips}, {decided}"
            if is_covered and corrected.obstacle:
                is_covered, gaps = False, corrected.obstacle
        if is_covered and has_uneven_trials(cases):
            is_covered, gaps = False, UNEVEN
        if is_covered:
            conclusion = decided
        elif verdict in ("worse", "mixed"):  # A fall is proved whatever the missing scores would have been.
            conclusion = f"{decided} {gaps}."
        else:
            conclusion, verdict = f"Inconclusive: {gaps}.", "unknown"

        result = cls(
            conclusion=conclusion,
            verdict=verdict,
            changes=changes.overall,
            slices=changes.slices,
            targets=targets,
            coverage=least.coverage,
            conclusive=is_covered,
            more_cases=more,
            judge=", ".join(sorted(counts.judges)) or None,
            flipped=counts.flipped,
            errors=commonest_causes(counts.errors, 3),
            falls=greatest_falls(cases),
            trials=list(trials),
            has_trials=has_trials,
            fail_on_regression=fail_on_regression,
            max_drop=max_drop,
            corrected=corrected,
        )
        return result._gated() if result.has_bar and is_covered else result

    def _gated(self) -> "TargetComparison":
        """Return it with what the gate adds to the conclusion. A gate that is undecided makes it inconclusive."""
        outcome = apply_gate(self._deciding, self.max_drop)
        if outcome.failed:
            return self
        if outcome.undecided:
            obstacle = why_undecided(outcome.undecided[0], self.max_drop, row=self._row)
            is_said = why_undecided(outcome.undecided[0], named=False, row=self._row) in self.conclusion
            conclusion = self.conclusion if is_said else f"{obstacle}. {self.conclusion}"
            return replace(self, conclusion=f"Inconclusive: {conclusion}", conclusive=False)
        if untested := why_nothing_could_fall(self._deciding, PASS_RATE):
            return replace(self, conclusion=f"Inconclusive: {untested}. {self.conclusion}", conclusive=False)
        if self.max_drop is not None:
            ruled_out = what_is_ruled_out(self._deciding, self.max_drop)
            return replace(self, conclusion=f"{ruled_out}. {self.conclusion.replace(TOO_FEW_TIES, '')}")
        return self

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "TargetComparison":
        items = stored.items(ComparedCase)
        summary = stored.summary(cls)
        if summary is None:
            summary = cls._so_far(DiskList(items), Settings(min_coverage=stored.run.min_coverage))
        return replace(summary, cases=items)

    @classmethod
    def _so_far(cls, cases: DiskList[ComparedCase], settings: Settings) -> "TargetComparison":
        """Sum up a job that did not end. Its cases are no fair sample, so they get figures but no finding."""
        observations = (
            each for case in cases for each in case.observations((None, *case.slices) if case.overall else case.slices)
        )
        found = find_changes(observations, ChangeRule(min_effect=0))
        overall = [replace(change, finding="unknown", doubt=None) for change in found.overall]
        slices = [replace(change, finding="unknown", doubt=None) for change in found.slices]
        compared = counted(len({case.after.question.id for case in cases}), "case")
        conclusion = f"{compared} had been compared. {ONLY_REACHED}"
        return replace(cls.of(cases, Changes(overall, slices), settings).undecided(conclusion), coverage=None)

    def undecided(self, conclusion: str) -> "TargetComparison":
        """Return it with no verdict, and this conclusion."""
        return replace(self, conclusion=conclusion, verdict="unknown", conclusive=False, more_cases=None)

    def without_figures(self) -> Self:
        return type(self)(
            conclusion=DRY_RUN, units=self.units, fail_on_regression=self.fail_on_regression, max_drop=self.max_drop
        )

    @property
    def baseline(self) -> str | None:
        return next(iter(self.targets), None)

    @property
    def _row(self) -> str:
        """The word for what the changes count."""
        return "trial" if self.has_trials else "case"

    @property
    def _deciding(self) -> list[Change]:
        """The changes that the gate goes by, overall and in each slice."""
        judged = Changes(self.changes, [each for each in self.slices if each.column not in self.sliced_later])
        changes = self.corrected.in_place_of(judged) if self.corrected else judged
        return [*changes.overall, *changes.slices]

    @property
    def regressions(self) -> list[Change]:
        return [each for each in self._deciding if each.regressed]

    @property
    def has_bar(self) -> bool:
        return self.fail_on_regression or self.max_drop is not None

    @property
    def shortfalls(self) -> list[str]:
        failed = apply_gate(self._deciding, self.max_drop).failed if self.has_bar else []
        missed = self.gate.shortfalls if self.gate else []
        if not failed:
            return missed
        allowed = "" if self.max_drop is None else f" A fall of {self.max_drop:g} is not ruled out."
        return [f"Regression: {listed((change.name for change in failed), longest=200)}.{allowed}", *missed]

    def results(self) -> Iterator[dict[str, Any]]:
        """Yield a dictionary for each case, target and metric."""
        return (row for case in self.cases for row in case.to_rows())

    def to_rows(self) -> list[dict[str, Any]]:
        """Return `results()` as a flat table."""
        return list(map(flatten_row, self.results()))

    def as_shown(self, changes: Sequence[Change]) -> Sequence[Change]:
        """Return some of its changes as a report shows them, which must agree with the verdict."""
        return without_doubts(changes) if self.passed else changes

    def section(self) -> Section:
        names = list(self.targets)
        falls = blocks.falls_table(self.falls, self.targets)
        # A suite goes by whole cases, and would otherwise have a table of slices for every expectation.
        slices = [
            each for each in self.slices if not self.gate or each.metric == PASS_RATE or each.regressed or each.doubt
        ]
        unit = self._row
        changes, trials, items = map(self.as_shown, (self.changes, self.trials, self.items))
        judged = blocks.change_tables(names, changes, self.as_shown(slices), unit, self.slices)
        shown: list[Block] = [
            *(self.corrected.tables(names, judged, unit) if self.corrected else judged),
            *blocks.further_changes("Cases that pass every trial", "Metric", names, trials),
            *blocks.further_changes("By checklist item, worst first", "Item", names, items, unit),
            Listing(
                f"Every {unit}, worst first",
                f"{unit}s",
                "compared",
                lambda: self.cases,
                falls,
                5,
                attrgetter("urgency"),
            ),
            blocks.targets_table(self.targets),
            *blocks.plots(self.targets),
            Facts(list(self._facts())),
        ]
        return Section("Comparison", self.conclusion, shown, self.notes, headline_first=self.gate is None)

    def _facts(self) -> Iterator[tuple[str, str]]:
        if self.gate:
            for name, passes in self.gate.targets.items():
                yield name, passes.conclusion
                yield from passes.facts
            yield from self.gate.failure_facts
        if self.sliced_later:
            yield "Slices", f"Those by {listed(self.sliced_later)} are this report's, and had no part in the verdict."
        if any(change.metric == PURPOSE for change in self.changes):
            yield (
                "Win rate",
                "A tie counts as half a win, and a narrow win, as in one order only, as less than a whole.",
            )
        if self.judge:
            yield "Judged by", self.judge
        if self.cascade:
            yield from self.cascade.facts
        if self.adaptive:
            yield "Adaptive", str(self.adaptive)
        elif self.units and self.changes and self.units.count < self.changes[0].asked:
            yield "Units", self.units.among(self.changes[0].asked)
        if self.flipped:
            yield "Flipped", f"{counted(self.flipped, 'pair')} tied only because the judge picked one slot both times"
        for name, target in self.targets.items():
            if target.failure:
                yield "No output", f"{name}: {target.failure}"
            for metric, trials in target.trials.items():
                if trials.flaky and (self.gate is None or metric == PASS_RATE):
                    flaky = f"{len(trials.flaky):,} of {counted(trials.cases, 'case')}"
                    yield "Flaky", f"{name} both passed and failed {metric} on {flaky}"
        for cause, count in self.errors.items():
            yield "Unscored", f"{counted(count, self._row)}: {cause}"
        for change in self.changes:
            if change.not_applicable:
                cases = counted(change.not_applicable, self._row)
                yield "No claim", f"{cases} had an answer with none, and so no part in the change of {change.name}"
        tests = [*self.changes, *self.slices]
        if any(each.finding == "unknown" and (each.low or 0) * (each.high or 0) > 0 for each in tests):
            yield "Unclear", "An interval can lie to one side by chance among several tests, or by too little to count."


def _more_cases(cases: DiskList[ComparedCase], changes: Sequence[Change], min_effect: float, tests: int) -> int | None:
    """Return how many more cases should settle one target's metrics. None helps where answers are missing."""
    if any(change.doubt for change in changes):
        return None
    own = [
        each
        for case in cases
        if case.overall and case.after.target == changes[0].target
        for each in case.observations()
    ]
    if any(each.before.is_unchecked or each.after.is_unchecked for each in own):
        return None  # Much of a fitted cascade's doubt is its sample's, which more cases hardly lessen.
    needs = [
        more_cases([each for each in own if each.metric == change.metric], min_effect, tests)
        for change in changes
        if change.finding == "unknown" and not change.partial
    ]
    return max(filter(None, needs), default=None)


def _caveats(
    changes: Sequence[Change], trials: Sequence[Change], targets: Mapping[str, TargetSummary], noun: str
) -> str:
    """Return what would make the decision mislead if it were left out: failures, and a better choice than the last."""
    baseline, *others, last = targets
    clauses = [
        f"{change.metric} {format_fall(change.before, change.after)}"
        for change in trials
        if change.regressed and change.target == last
    ]
    for name in (baseline, last):
        if failed := targets[name].failed:
            clauses.append(f"{name} failed on {counted(failed, noun)}")
        if blank := targets[name].blank:
            clauses.append(f"{name} was blank on {counted(blank, noun)}")

    def gains(name: str) -> list[float]:
        return [each.difference or 0 for each in changes if each.target == name and each.measure == "metric"]

    ahead = [
        name
        for name in others
        if verdict_of([each for each in changes if each.target == name], ()) == "better"
        and all(theirs > lasts for theirs, lasts in zip(gains(name), gains(last), strict=True))
    ]
    if behind := [name for name in others if any(each.regressed for each in changes if each.target == name)]:
        clauses.append(f"{listed(behind, 3)} scored lower than {baseline}")
    if ahead:
        clauses.append(f"{listed(ahead, 3)} scored higher")
    return f"; {listed(clauses, longest=200)}" if clauses else ""
