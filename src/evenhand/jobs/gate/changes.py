"""The gate: a comparison whose "before" is the baseline."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import Any, Literal

from evenhand.core.json_output import json_fields
from evenhand.core.outcomes import reaches
from evenhand.core.settings import Settings
from evenhand.core.text import counted
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.breaches import inexcusable_rises
from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import GateOutcome, apply_gate, why_nothing_could_fall, why_too_few_answers, why_undecided
from evenhand.evidence.observations import UNSCORED, Mark, Observation, SliceOrWhole
from evenhand.evidence.paired import TINY
from evenhand.evidence.trials import UNEVEN, TrialKeys, are_uneven, group_trials
from evenhand.evidence.unanswered import UnansweredPair, proved_rise
from evenhand.evidence.units import UnitCount
from evenhand.jobs.gate.baseline import (
    Baseline,
    BaselineScore,
    as_hex,
    enclosing_names,
    mean_mark,
    was_selected,
)
from evenhand.jobs.gate.breaches import CaseBreaches
from evenhand.jobs.gate.checks import GatedCheck
from evenhand.jobs.gate.identities import identify, masked
from evenhand.jobs.gate.pairing import pair, trials_to_average
from evenhand.jobs.score.checks import STOPPED_EARLY, SuiteOutcome
from evenhand.judging.metrics.expectations import PASS_RATE
from evenhand.judging.results.scores import ScoredCase

MOST_FALLS = 10
TRIAL_IN_NAME = re.compile(r", trial \d+")

GateVerdict = Literal["regressed", "inconclusive", "unproven", "no regression"]
"""From the worst. An unproven fall could be chance, and passes, because noise alone gives one in many builds."""


@dataclass(frozen=True, slots=True)
class FallenCheck:
    """One check that scored lower than in the baseline."""

    check: str
    metric: str
    before: float
    after: float
    reason: str


@dataclass
class BaselineChanges:
    """A run against the baseline: each metric's change, and the checks that fail, are new or have vanished.

    The records hold these fields, as part of a `BaselineUse`.
    """

    metrics: list[Change] = field(default_factory=list)
    slices: list[Change] = field(default_factory=list)
    units: UnitCount | None = None
    max_drop: float | None = None
    fell_most: list[FallenCheck] = field(default_factory=list)
    failed_tests: int = 0
    unjudged_tests: int = 0
    tests_with_errors: int = field(default=0, repr=False)
    stopped_early: bool = field(default=False, repr=False)
    """Whether pytest left tests unrun, as under `-x`. Any of them might have newly failed."""
    newly_failing_tests: list[str] = field(default_factory=list)
    newly_failing: list[str] = field(default_factory=list)
    """The checks that passed in the baseline, and fail now."""
    still_failing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    new_and_failing: list[str] = field(default_factory=list)
    """Those of `new` that fail."""
    vanished: list[str] = field(default_factory=list)
    not_reached: int = 0
    """How many of the baseline's checks were not made, as their tests did not pass or run. They have not vanished."""
    after_a_failure: int = field(default=0, repr=False)
    """How many of those are in tests that failed. A failure that is excused would hide any fall in them."""
    not_comparable: list[str] = field(default_factory=list)
    paired: int = 0
    expected: int = 0
    """The baseline's checks, less those of tests that were left out on purpose."""
    unchecked_before: set[str] = field(default_factory=set, repr=False)
    """The ids of the newly failing cases whose pass in the baseline was a cascade's cheap one."""
    cases: int = field(default=0, repr=False)
    new_cases: int = field(default=0, repr=False)
    """How many of the run's `cases` nothing would gate: they have no check in the baseline, and none that asserts."""
    allows_new_cases: bool = field(default=False, repr=False)
    """Whether most cases may be new, as in a suite that is not gated on changes."""
    newly_broken: list[str] = field(default_factory=list, repr=False)
    """The tests that newly fail outside a check."""
    uneven_trials: bool = field(default=False, repr=False)
    min_coverage: float = field(default=0.0, repr=False)
    min_effect: float = field(default=0.0, repr=False)
    causes: Counter[str] = field(default_factory=Counter, repr=False)
    """Why checks are not comparable."""
    before: list[float | None] = field(default_factory=list, repr=False)
    """For each of the run's checks in turn, the baseline's score, or None if it has none to compare."""
    newly_failing_places: set[int] = field(default_factory=set, repr=False)
    """The places in `before` of the checks that are `newly_failing`."""
    forbidden_before: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """The forbidden things that each case of a suite did in the baseline, by the case's id."""
    risen_breaches: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """The prohibitions that each case now breaks too often to be excused, by the case's id."""
    unexcused_cases: int = field(default=0, repr=False)
    """How many cases break a prohibition newly, or too often."""
    failed_with_target: list[str] = field(default_factory=list, repr=False)
    """The checks that fail only because their target did."""
    target_failures: Counter[Literal["case", "trial"]] = field(default_factory=Counter, repr=False)
    """On how many of a suite's cases, or trials, the target failed, if that made any check newly fail."""
    failed_as_often: int = field(default=0, repr=False)
    """How many of a suite's cases have a check that is `newly_failing`, and yet fail no more often as a whole."""
    suite_trials: int = field(default=0, repr=False)
    """How many of a suite's trials were compared."""
    unanswered_before: int = field(default=0, repr=False)
    """On how many of those the baseline's target failed, or gave a blank reply."""
    unanswered_rise: tuple[float, float] | None = field(default=None, repr=False)
    """On how many it did so before and does now, if that is a rise beyond chance."""

    @classmethod
    def between(
        cls,
        baseline: Baseline,
        cases: Iterable[ScoredCase],
        suite: SuiteOutcome | None,
        settings: Settings,
        by: Sequence[str] = (),
        max_drop: float | None = None,
        partly_run: Container[str | None] = (),
    ) -> "BaselineChanges":
        """Compare a run's checks with the baseline. `cases` may be read twice, and is never held whole.

        `partly_run` names the suite files of which only some cases were asked for, so that the rest are not missed.
        """
        self = cls(max_drop=max_drop, min_coverage=settings.min_coverage, min_effect=settings.min_effect)
        slicer = Slicer(by, "--by")
        checks = deque[GatedCheck]()
        identities = identify(cases, lambda item, _: checks.append(GatedCheck.of(item, slicer.columns)))
        pairing = pair(baseline.checks, identities.checks)
        self.units = identities.units

        observations, unanswered = [], []
        trials: defaultdict[str, list[tuple[TrialKeys, Hashable]]] = defaultdict(list)
        tests_with_failed_check, tests_newly_failing = set(), set()
        net_falls, with_new_failure = defaultdict[str, float](float), set()
        is_known = defaultdict[str | int, bool](bool)
        breaches: dict[tuple[str, str], CaseBreaches] = {}
        failing_places: dict[str, int] = {}
        to_average = trials_to_average(pairing, identities.checks)
        for place, (identity, own) in enumerate(zip(identities.checks, pairing.lines, strict=True)):
            check = checks.popleft()  # Its observation takes its place in memory.
            line, before, same_trial = _counterpart(check, own, to_average.get(place, ()))
            is_known[_case_name(check) if check.is_of_suite_file else identity.unit] |= bool(line) or check.asserts
            if check.failed and check.test is not None:
                tests_with_failed_check.add(check.test)
                if line is None or line.passed:
                    tests_newly_failing.add(check.test)
            is_comparable = self._add(check, line, before)
            if check.question:
                of_case = breaches.setdefault((_case_name(check), check.metric), CaseBreaches(str(check.case_id)))
                of_case.add(check, to_average.get(place, [own] if own else []))
            if check.failed and (check.question or check.metric == PASS_RATE):
                failing_places[f"{check.name}: {check.metric}"] = place
            if place in self.newly_failing_places:
                with_new_failure.add(_case_name(check))
            if is_comparable and check.metric == PASS_RATE and check.score is not None:
                net_falls[_case_name(check)] += (before.score or 0) - check.score
                self.suite_trials += 1
                self.unanswered_before += bool(line and line.unanswered)
            if line and check.is_of_suite_file and check.metric == PASS_RATE and check.score is not None:
                share = fmean(each.unanswered for each in to_average.get(place) or [line])
                unanswered.append(UnansweredPair(share, check.unanswered, line.fixed_unit or as_hex(identity.unit)))
            # The pass rate counts a crash already. In a prohibition's mean, it would read as a breach.
            if is_comparable and line is not None and not check.is_untested_prohibition:
                parts = (None, *chain(*map(slicer.keys_in, slicer.columns, check.values))) if by else (None,)
                if check.trial_keys:
                    trials[line.metric].append((check.trial_keys, check.trial))
                unit = line.fixed_unit or as_hex(identity.unit)
                observations.append(
                    Observation(line.metric, before, check.mark, unit, parts, same_trial=same_trial, trial=check.trial)
                )
        self._add_breaches(breaches, failing_places)
        self.unanswered_rise = proved_rise(unanswered)
        self.cases, self.new_cases = len(is_known), len(is_known) - sum(is_known.values())
        self.failed_as_often = sum(fall <= TINY for case, fall in net_falls.items() if case in with_new_failure)
        if set(self.failed_with_target).isdisjoint(self.newly_failing):
            self.target_failures.clear()
        self.uneven_trials = any(map(_are_uneven, trials.values()))
        suite_files = identities.suite_files
        del identities

        selected = was_selected(suite)
        asked_for = (line for line in pairing.unpaired if line.suite_file not in partly_run)
        missed = [line for line in asked_for if line.is_missed(suite, selected, suite_files)]
        unfinished = set(map(masked, [*suite.unfinished, *suite.failures])) if suite else set()
        self.stopped_early = suite is not None and suite.stopped_early
        may_be_gone = [] if self.stopped_early else missed
        vanished = [line for line in may_be_gone if unfinished.isdisjoint(enclosing_names(line.check))]
        self.vanished = sorted(f"{line.check}: {line.metric}" for line in vanished)
        self.not_reached = len(missed) - len(vanished)
        failed = set(map(masked, suite.failures)) if suite else set()
        self.after_a_failure = sum(not failed.isdisjoint(enclosing_names(line.check)) for line in missed)
        self.expected = len(self.before) - len(self.new) + len(missed)
        # A baseline holds no metadata, so a check that has vanished could have been in any slice.
        every_part: list[SliceOrWhole] = list({None, *(part for each in observations for part in each.parts)})
        observations += [
            Observation(line.metric, line.mark, UNSCORED, line.unit_if_vanished, every_part) for line in missed
        ]

        observations.sort(key=lambda observation: observation.metric)
        changes = find_changes(observations, ChangeRule.of(settings, max_drop))
        self.metrics, self.slices = changes.overall, changes.slices
        if suite:
            self.failed_tests, self.unjudged_tests = len(suite.failures), suite.unjudged
            self.tests_with_errors = suite.errors
            self.newly_broken = baseline.new_failures(tests_with_failed_check, suite)
            self.newly_failing_tests = sorted(tests_newly_failing.intersection(suite.failures).union(self.newly_broken))
        return self

    def _add(self, check: GatedCheck, line: BaselineScore | None, before: Mark) -> bool:
        """List a check wherever it belongs, and return whether its score can be compared with the line's."""
        label = f"{check.name}: {check.metric}"
        if check.failed_with_target:
            self.failed_with_target.append(label)
            if check.metric == PASS_RATE:
                self.target_failures["case" if check.trial is None else "trial"] += 1
        failed = check.failed and not check.is_untested_prohibition
        if failed and line is None:
            self.new_and_failing.append(label)
        elif failed and line and line.passed:
            self.newly_failing.append(label)
            self.newly_failing_places.add(len(self.before))
            if line.unchecked:
                self.unchecked_before.add(str(check.case_id))
        elif failed:
            self.still_failing.append(label)
        if line is None:
            self.new.append(label)
        elif cause := line.why_not_comparable(check.scoring):
            self.not_comparable.append(f"{label} ({cause})")
            self.causes[cause] += 1
        else:
            self.before.append(before.score)
            self.paired += check.score is not None
            is_tested = check.score is not None and not check.is_untested_prohibition
            if is_tested and before.score and (after := round(check.score or 0, 4)) < before.score - TINY:
                self._add_fall(FallenCheck(check.name, check.metric, before.score, after, check.reason))
            return True
        self.before.append(None)
        return False

    def _add_breaches(self, breaches: Mapping[tuple[str, str], CaseBreaches], places: Mapping[str, int]) -> None:
        """Note what is excused. A new breach is newly failing, even in a check that failed before."""
        unexcused, labels = set(), set()
        for (case, prohibition), each in breaches.items():
            if excused := each.excused:
                self.forbidden_before.setdefault(each.id, []).extend(sorted(excused))
            for check in each.new:
                unexcused.add(case)
                labels |= {f"{check.name}: {prohibition}", f"{check.name}: {PASS_RATE}"}
        for case, prohibition in inexcusable_rises({key: each.counts for key, each in breaches.items()}):
            unexcused.add(case)
            self.risen_breaches.setdefault(breaches[case, prohibition].id, []).append(prohibition)
        self.unexcused_cases = len(unexcused)
        moved = [label for label in self.still_failing if label in labels]
        self.still_failing = [label for label in self.still_failing if label not in labels]
        self.newly_failing += moved
        self.newly_failing_places.update(places[label] for label in moved)

    def _add_fall(self, fall: FallenCheck) -> None:
        """Keep the greatest falls. A case's worst trial stands for the rest, so that one case cannot fill the list."""
        worst: dict[tuple[str, str], FallenCheck] = {}
        for each in sorted([*self.fell_most, fall], key=lambda each: each.after - each.before):
            worst.setdefault((TRIAL_IN_NAME.sub("", each.check), each.metric), each)
        self.fell_most = list(worst.values())[:MOST_FALLS]

    @property
    def is_mostly_target_failures(self) -> bool:
        """Whether a suite's target failing accounts for half or more of the checks that newly fail."""
        crashed = len(set(self.failed_with_target).intersection(self.newly_failing))
        return bool(self.target_failures) and 2 * crashed >= len(self.newly_failing)

    @property
    def is_mostly_new(self) -> bool:
        """Whether the baseline lacks so many of the cases that a change in most of them cannot be seen."""
        return self.new_cases > self.cases / 2 and not self.allows_new_cases

    @property
    def too_few_answers(self) -> str | None:
        """A clause on a baseline that too seldom answered for a gate on changes. A run with no failure needs none."""
        if self.allows_new_cases or not (self.newly_failing or self.still_failing):
            return None
        row = "trial" if self.suite_trials > self.cases else "case"
        return why_too_few_answers("the baseline", self.unanswered_before, self.suite_trials, self.min_coverage, row)

    @property
    def outcome(self) -> GateOutcome:
        return apply_gate([*sorted(self.metrics, key=lambda each: each.difference or 0), *self.slices], self.max_drop)

    @property
    def obstacle(self) -> str | None:
        """A clause that says why the gate cannot pass though nothing is proved worse, or None if it can."""
        if self.stopped_early:
            return STOPPED_EARLY
        if self.causes:
            [(cause, _)] = self.causes.most_common(1)
            return f"{counted(len(self.not_comparable), 'check')} not comparable ({cause})"
        if not self.paired:
            different = ", so they are different cases" if self.new and self.vanished else ""
            return f"no scored check is also in the baseline{different}"
        if not reaches(self.paired / self.expected, self.min_coverage):
            return f"only {self.paired:,} of the baseline's {self.expected:,} checks could be compared"
        if self.after_a_failure:
            return f"tests failed before they reached {self.after_a_failure:,} of the baseline's checks"
        if self.is_mostly_new:
            return f"the baseline lacks {self.new_cases:,} of the run's {counted(self.cases, 'case')}"
        if self.too_few_answers:
            return self.too_few_answers
        if self.uneven_trials:
            return UNEVEN
        if undecided := self.outcome.undecided:
            return why_undecided(undecided[0], self.max_drop, row="check")  # Each trial of a case is counted.
        return why_nothing_could_fall(self.metrics, PASS_RATE)

    @property
    def verdict(self) -> GateVerdict:
        if self.outcome.failed:
            return "regressed"
        if self.obstacle:
            return "inconclusive"
        whole = [each for each in self.metrics if not each.partial]
        return "unproven" if any(self.verdict_of(each) == "unproven" for each in whole) else "no regression"

    def verdict_of(self, change: Change) -> GateVerdict:
        """Return the gate's verdict on one metric or slice."""
        outcome = apply_gate([change], self.max_drop)
        if outcome.failed:
            return "regressed"
        if outcome.undecided:
            return "inconclusive"
        fall = -(change.difference or 0)
        has_fallen = fall > 0 and reaches(fall, self.min_effect)
        return "unproven" if has_fallen and self.max_drop is None else "no regression"

    @property
    def failures(self) -> str:
        """A sentence on the failed tests: how many failed as in the baseline, and how many newly."""
        errors = f" pytest lists {self.tests_with_errors:,} of them under errors." if self.tests_with_errors else ""
        return self._failures + errors + (f" {STOPPED_EARLY}." if self.stopped_early else "")

    @property
    def _failures(self) -> str:
        new = len(self.newly_failing_tests)
        if self.unjudged_tests:  # pytest counts these as failed too.
            return (
                f"{counted(self.failed_tests + self.unjudged_tests, 'test')} failed: {new:,} newly, "
                f"{self.failed_tests - new:,} as in the baseline, and {self.unjudged_tests:,} unscored."
            )
        known = f"{counted(self.failed_tests - new, 'test')} failed as in the baseline"
        if not new:
            return f"{known}, and none newly."
        return f"{counted(new, 'test')} newly failed" + (f", and {known}." if new < self.failed_tests else ".")

    def to_dict(self) -> dict[str, Any]:
        data = json_fields(self) | {"verdict": self.verdict}
        for key, changes in (("metrics", self.metrics), ("slices", self.slices)):
            data[key] = [
                json_fields(each) | {"pairs": each.cases, "verdict": self.verdict_of(each)} for each in changes
            ]
        return data


def _case_name(check: GatedCheck) -> str:
    return TRIAL_IN_NAME.sub("", check.name)


def _are_uneven(trials: Sequence[tuple[TrialKeys, Hashable]]) -> bool:
    groups, _ = group_trials([keys for keys, _ in trials], [trial for _, trial in trials])
    return are_uneven(groups)


def _counterpart(
    check: GatedCheck, own: BaselineScore | None, trials: Sequence[BaselineScore]
) -> tuple[BaselineScore | None, Mark, Mark | None]:
    """Return the line that a check is listed against, with its observation's `before` and `same_trial`.

    `trials` has all the lines of its case, if the baseline has another number of them. Each trial is then compared with
    their mean, and those with no line of their own take the lines in turn.
    """
    if not trials:
        return own, own.mark if own else UNSCORED, None
    number = check.trial if isinstance(check.trial, int) else 1
    line = own or trials[(number - 1) % len(trials)]
    comparable = [each for each in trials if each is line or not each.why_not_comparable(check.scoring)]
    return line, mean_mark(line, comparable), own.mark if own else UNSCORED
