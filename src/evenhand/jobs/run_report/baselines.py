"""Chooses the baseline that a report compares a run with, and marks each of the run's checks against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.jobs.gate.baseline import Baseline, default_path, load_baseline, suites_run_in_part
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.gate.identities import check_names, identify
from evenhand.jobs.gate.pairing import pair
from evenhand.jobs.gate.uses import BaselineUse
from evenhand.jobs.gate.wording import gate_conclusion, gate_section
from evenhand.jobs.run_report.slicing import columns_of
from evenhand.jobs.score.result import Scores
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Section


@dataclass(frozen=True, kw_only=True)
class ReportedChanges:
    """Some of a run's checks against a baseline, as a report shows them.

    Attributes:
        changes: The figures and the verdict.
        file: The baseline's path.
        is_own: Whether it is the baseline that the run had. Otherwise it is the file as the report found it.
        suite: The suite file whose checks they are, or None for all the run's checks.
        own_changes: The verdict that the run had, if the report's options have given another.
    """

    changes: BaselineChanges
    file: str
    is_own: bool
    suite: str | None = None
    own_changes: BaselineChanges | None = None

    @property
    def other_verdict(self) -> str:
        """A sentence on the run's own verdict if it was another, or else nothing."""
        if self.own_changes is None:
            return ""
        tests = f" {self.own_changes.failures}" if self.own_changes.failed_tests else ""
        return f"The run's own verdict was another: {gate_conclusion(self.own_changes)}{tests}"

    def to_dict(self) -> dict[str, Any]:
        baseline = {"file": self.file, "is_own": self.is_own}
        return {"conclusion": gate_conclusion(self.changes), "baseline": baseline} | self.changes.to_dict()

    def section(self, *, is_partial: bool = False) -> Section:
        when = "as it was when the run used it" if self.is_own else "as it is now. The run was not held to it"
        facts = [("Baseline", f"{self.file}, {when}.")]
        if self.other_verdict:
            facts.append(("Verdict", self.other_verdict))
        section = gate_section(self.changes, facts, is_partial=is_partial)
        return replace(section, title=f"{section.title} of {self.suite}") if self.suite else section

    def with_marks(self, run: StoredRun) -> StoredRun:
        """Return the run with each of these checks marked with how it did in the baseline."""
        marked = {}
        compared = _scores_of(run, self.suite)
        for index, scores in enumerate(compared):
            marked[id(scores)] = replace(scores, cases=Reiterable(partial(self._marked, scores, compared[:index])))
        return replace(run, evaluations=[marked.get(id(each), each) for each in run.evaluations])

    def _marked(self, scores: Scores, earlier: Sequence[Scores]) -> Iterator[ScoredCase]:
        start = sum(1 for each in earlier for _ in each.cases)
        for place, (scored, before) in enumerate(zip(scores.cases, self.changes.before[start:], strict=False), start):
            yield replace(scored, before=before, newly_failing=place in self.changes.newly_failing_places)


def changes_to_report(
    run: StoredRun, settings: Settings, path: Path | None, by: Sequence[str], max_drop: float | None
) -> list[ReportedChanges]:
    """Return a run's changes from the baseline at `path`, or else from the one that it had.

    A verdict that the run stored stands, unless an option asks for another. A run that stored no baseline, as
    `score` does not, is compared with the project's if that knows any of its checks.
    """
    uses = BaselineUse.all_in(run)
    if path or not uses:
        own = uses[0].changes if len(uses) == 1 else None
        return _against_file(run, settings, path, by, max_drop, own)
    reported = []
    for use in uses:
        changes = use.changes
        if changes is None or by or max_drop is not None:
            baseline = use.baseline()
            if baseline is None or (changes is None and not _knows(baseline, run)):
                continue
            changes = compare_with(baseline, run, settings, by, max_drop, use.suite)
        own = _if_another(use.changes, changes)
        reported.append(ReportedChanges(changes=changes, file=use.file, is_own=True, suite=use.suite, own_changes=own))
    return reported


def compare_with(
    baseline: Baseline,
    run: StoredRun,
    settings: Settings,
    by: Sequence[str] = (),
    max_drop: float | None = None,
    suite: str | None = None,
) -> BaselineChanges:
    """Compare a run's checks with a baseline, by its own columns and any others, and by default its own `max_drop`."""
    scores = _scores_of(run, suite)
    gates = [gate for gate in (run.suite, *(each.gate for each in scores)) if gate]
    own_columns = next((gate.by for gate in gates if gate.by), [])
    if max_drop is None:
        max_drop = next((gate.max_drop for gate in gates if gate.max_drop is not None), None)
    cases = Reiterable(lambda: (case for each in scores for case in each.cases_for_baseline()))
    columns = columns_of(scores, [*own_columns, *by])
    tests = None if suite else run.suite
    return BaselineChanges.between(baseline, cases, tests, settings, columns, max_drop, suites_run_in_part(scores))


def _against_file(
    run: StoredRun,
    settings: Settings,
    path: Path | None,
    by: Sequence[str],
    max_drop: float | None,
    own: BaselineChanges | None,
) -> list[ReportedChanges]:
    if not path and not (run.scores and default_path().exists()):
        return []
    baseline = load_baseline(path or default_path())
    if not path and not _knows(baseline, run):
        return []
    changes = compare_with(baseline, run, settings, by, max_drop)
    file = path.as_posix() if path else default_path().name
    return [ReportedChanges(changes=changes, file=file, is_own=False, own_changes=_if_another(own, changes))]


def _if_another(own: BaselineChanges | None, reported: BaselineChanges) -> BaselineChanges | None:
    if own is None or (own.verdict, own.newly_failing_tests) == (reported.verdict, reported.newly_failing_tests):
        return None
    return own


def _knows(baseline: Baseline, run: StoredRun) -> bool:
    """Return whether a baseline knows any of a run's checks."""
    # A name alone counts too, so that the report can say that rows with the same numbers are different cases.
    names = {(line.check, line.metric) for line in baseline.checks}
    if not names.isdisjoint(check_names(run.scored_cases())):
        return True
    return any(pair(baseline.checks, identify(run.scored_cases()).checks).lines)


def _scores_of(run: StoredRun, suite: str | None) -> list[Scores]:
    return [scores for scores in run.scores if suite is None or (scores.gate and scores.gate.name == suite)]
