"""Gathers everything that a report of one run says, whatever its format."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from evenhand.core.errors import SettingsError
from evenhand.core.figures import format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings
from evenhand.core.text import counted, dollars
from evenhand.evidence.units import UnitCount
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.found_causes import Causes
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.gate.changes import BaselineChanges, GateVerdict
from evenhand.jobs.gate.uses import BaselineUse
from evenhand.jobs.gate.wording import gate_conclusion
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.rank.result import Comparisons, PairwiseAnalysisResult
from evenhand.jobs.run_report.baselines import ReportedChanges, changes_to_report, compare_with
from evenhand.jobs.run_report.no_texts import NOTICE, tidied, tidied_text, without_texts
from evenhand.jobs.run_report.slicing import columns_of, sliced
from evenhand.jobs.score.checks import Checks
from evenhand.jobs.score.result import Scores
from evenhand.jobs.stored_runs import StoredRun
from evenhand.jobs.suite_gate import after_a_failure
from evenhand.jobs.trust.probe.result import Probing
from evenhand.judging.metrics.expectations import withheld_score
from evenhand.report.sections import Document, Section, Table

JSON_VERSION = 1


@dataclass(frozen=True)
class Report:
    """The content of a report on one run.

    Attributes:
        run: The run, as the records hold it.
        baselines: Its checks against a baseline. There are several only if it ran several suite files.
        has_texts: Whether it is whole. It is not after `without_texts`.
        undecided: Why the run's gate had no verdict, if it was asked for one.
    """

    run: StoredRun
    baselines: Sequence[ReportedChanges] = ()
    has_texts: bool = True
    undecided: str | None = None

    @classmethod
    def of_tests(
        cls, run: StoredRun, use: BaselineUse, baseline: Baseline | None, settings: Settings, *, needs_verdict: bool
    ) -> "Report":
        """Hold the tests that `ci` has just run to their baseline, store the verdict, and make the report."""
        by = run.suite.by if run.suite else ()
        changes = None
        try:
            run = sliced(run, by, settings, only=Scores) if by and run.scores else run
            changes = None if baseline is None else compare_with(baseline, run, settings)
        finally:  # If a column is wrong, the run has no verdict, but it keeps its baseline.
            cause = "there was no baseline" if baseline is None else "`ci` stopped with an error"
            undecided = cause if needs_verdict and changes is None else None
            replace(use, changes=changes, undecided=undecided).add_to(run.info, settings)
        baselines = [] if changes is None else [ReportedChanges(changes=changes, file=use.file, is_own=True)]
        return cls(run, baselines, undecided=undecided)

    @classmethod
    def load(
        cls,
        settings: Settings,
        run_id: str | None = None,
        baseline: Path | None = None,
        by: Sequence[str] = (),
        max_drop: float | None = None,
    ) -> "Report":
        """Read a run from the records, and make its report. The columns `by` are added to those of its gate."""
        run = StoredRun.load(settings, run_id)
        own_columns = [
            column for gate in (run.suite, *(each.gate for each in run.scores)) if gate for column in gate.by
        ]
        own_columns = columns_of(run.scores, own_columns)  # `ci` has already said what is wrong with the others.
        if by:
            run = sliced(run, [*own_columns, *by], settings)
        elif own_columns and run.suite:
            with suppress(SettingsError):
                run = sliced(run, own_columns, settings, only=Scores)
        undecided = next((use.undecided for use in BaselineUse.all_in(run)), None)
        return cls(run, changes_to_report(run, settings, baseline, by, max_drop), undecided=undecided)

    def without_texts(self) -> "Report":
        """Return the report with only its figures, and the names of metrics, judges, models and slices."""
        run, baselines = without_texts(self.run, self.baselines)
        return replace(self, run=run, baselines=baselines, has_texts=False)

    @property
    def changes(self) -> BaselineChanges | None:
        """How the run's checks differ from the baseline's. Of several suite files, it is the worst."""
        worst = self._worst_baseline
        return worst.changes if worst else None

    @property
    def _worst_baseline(self) -> ReportedChanges | None:
        return min(self.baselines, key=lambda each: get_args(GateVerdict).index(each.changes.verdict), default=None)

    @property
    def title(self) -> str:
        return f"evenhand {self.run.info.kind} {self.run.info.title}".strip()

    @property
    def conclusion(self) -> str:
        """The run's most important finding, with a warning first if it did not finish or its gate had no verdict."""
        status = self.run.info.status
        sentences = [
            "" if status == "done" else f"The run did not finish ({status}), so these are its results so far.",
            f"The gate could not be decided, as {self.undecided}." if self.undecided else "",
            self._main_finding(),
            self._selections(),
            self._verdicts_picked(),
            *(each.other_verdict for each in self.baselines if not each.suite),
        ]
        conclusion = " ".join(filter(None, sentences))
        return conclusion if self.has_texts else tidied_text(conclusion)

    def _missed_bar(self) -> str:
        """Return a sentence if a job missed a bar that the user set. Tests and a suite's gate have their own."""
        jobs = [
            each
            for each in self.run.evaluations
            if isinstance(each, Probing) or (isinstance(each, Scores | TargetComparison) and not each.gate)
        ]
        missed = [sentence for each in jobs if not isinstance(each, Checks) for sentence in each.shortfalls]
        if not missed:
            return ""
        more = f" It fell short in {counted(len(missed) - 1, 'more way')}." if missed[1:] else ""
        return f"Failed. {missed[0] if self.has_texts else tidied_text(missed[0])}{more}"

    def _selections(self) -> str:
        """Return a sentence if any job read only a part of its source. It has no value of any column."""
        evaluations = self.run.evaluations
        parts = [each.selection for each in evaluations if each.selection and each.selection.is_partial]
        if not parts:
            return ""
        if len(evaluations) == 1:
            return f"The run had {parts[0].brief}."
        return f"{counted(len(parts), 'evaluation')} had only some of their sources' rows."

    def _verdicts_picked(self) -> str:
        picked = any(each.selection and each.selection.verdicts_where for each in self.run.evaluations)
        return "A filter chose which recorded verdicts count." if picked else ""

    @property
    def changed_since(self) -> list[str]:
        """A warning for each result of the run that no longer holds, as after a grade was corrected."""
        return [each.changed_since for each in self.run.evaluations if isinstance(each, Grades) and each.changed]

    @property
    def headline(self) -> str:
        """The conclusion, after any bar that was missed or left open, and with those warnings."""
        missed = self._missed_bar()
        conclusion = after_a_failure(self.conclusion) if missed else self.conclusion
        return " ".join(filter(None, [missed or self._open_suite_gate(), conclusion, *self.changed_since]))

    def _open_suite_gate(self) -> str:
        """Return a sentence if a suite's gate is in doubt. Its own conclusion starts with the cases that passed."""
        gates = [scores.gate for scores in self.run.scores if scores.gate]
        is_open = any(gate.doubts for gate in gates) and not any(gate.shortfalls for gate in gates)
        says_so = self.conclusion.startswith("Inconclusive")
        return "The gate could not be decided." if is_open and not says_so else ""

    def _main_finding(self) -> str:
        if len(self.run.evaluations) == 1 and (scores := self.run.scores) and scores[0].gate:
            worst = self._worst_baseline
            if worst and worst.changes.verdict == "regressed" and (worst.own_changes or not worst.is_own):
                # The suite's own conclusion knows nothing of the report's options.
                return " ".join(dict.fromkeys([gate_conclusion(worst.changes), *scores[0].gate.shortfalls]))
            return scores[0].conclusion
        if changes := self.changes:  # Bad news comes first.
            if changes.verdict == "regressed":
                return gate_conclusion(changes) + (f" {changes.failures}" if changes.failed_tests else "")
            if changes.verdict == "inconclusive" and not changes.newly_failing_tests:
                return gate_conclusion(changes)
            if changes.failed_tests:
                return changes.failures
            if changes.verdict == "unproven":
                return gate_conclusion(changes)
        evaluations, checks = self.run.evaluations, self.run.checks
        if checks is not None and checks.suite and (checks.metrics or len(evaluations) == 1):
            return checks.conclusion
        if len(evaluations) > 1:
            return f"{len(evaluations):,} evaluations, each with its own conclusion."
        return evaluations[0].conclusion if evaluations else "Nothing was judged."

    @property
    def coverage(self) -> float | None:
        """The lowest coverage of any evaluation in the run. Scores that have no metric do not count.

        A run that did not finish has none, as the records hold only the cases that it reached.
        """
        if self.run.info.status != "done":
            return None
        relevant = [result for result in self.run.evaluations if not isinstance(result, Scores) or result.metrics]
        coverages = [result.coverage for result in relevant if result.coverage is not None]
        return min(coverages, default=None) if len(coverages) == len(relevant) else None

    @property
    def units(self) -> UnitCount | None:
        """How many independent units the run's cases are, in the evaluation that has most."""
        counts = [result.units for result in self.run.evaluations if isinstance(result, Scores | TargetComparison)]
        return max(filter(None, counts), key=lambda units: units.count, default=None)

    @property
    def facts(self) -> dict[str, str]:
        """The figures at the top of the report, by their labels."""
        info, usage = self.run.info, self.run.usage
        spent = dollars(usage.cost)
        if info.budget is not None:
            spent += f" of {dollars(info.budget)}"
        calls = f"{usage.calls:,}"
        if usage.cached:
            calls += f", and {usage.cached:,} cached"
        # The coverage of causes is the share classified, which would be taken for the share that their run scored.
        only_causes = {type(each) for each in self.run.evaluations} == {Causes}
        return {
            **({} if only_causes else {"Coverage": format_figure(self.coverage, ".1%")}),
            "Spent": spent,
            "Calls": calls,
            "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(info.started)),
        }

    def document(self) -> Document:
        """Return the report as sections, for the Markdown and HTML renderers."""
        marked = self.run
        for baseline in self.baselines:
            marked = baseline.with_marks(marked)
        is_partial = any(each.selection and each.selection.is_partial for each in self.run.scores)
        sections = [baseline.section(is_partial=is_partial) for baseline in self.baselines]
        sections += [evaluation.section() for evaluation in marked.evaluations]
        if self.run.spending:
            tables = [self._cost_table("Metric", by="purpose"), self._cost_table("Model", by="model")]
            sections.append(Section("Cost", blocks=tables))
        footer = f"Run {self.run.info.id}"
        if not self.has_texts:
            sections, footer = list(map(tidied, sections)), f"{footer}. {NOTICE}"
        return Document(self.title, self.headline, self.facts, sections, footer, self.run.find_image)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as data for JSON. Its long lists are iterators, which can be read only once."""
        run = self.run
        pairwise = [result for result in run.evaluations if isinstance(result, PairwiseAnalysisResult | Comparisons)]
        target_comparisons = [result for result in run.evaluations if isinstance(result, TargetComparison)]
        cohorts = [result for result in run.evaluations if isinstance(result, Grades)]
        return {
            "version": JSON_VERSION,
            "run": to_json_data(run.info),
            "has_texts": self.has_texts,
            "conclusion": self.conclusion,
            "changed_since": self.changed_since,
            "coverage": self.coverage,
            "usage": run.usage.to_dict(),
            "cost": {"by_metric": self._cost_data(by="purpose"), "by_model": self._cost_data(by="model")},
            "metrics": self._metrics_data(),
            "slices": [one_slice.to_dict() for scores in run.scores for one_slice in scores.slices],
            "checks": (each.in_full() | withheld_score(each.case, each.result) for each in run.scored_cases()),
            "tests": to_json_data(run.suite),
            "units": to_json_data(self.units),
            "changes": self._worst_baseline and self._worst_baseline.to_dict(),
            "summaries": [result.to_dict() | {"kind": result.kind} for result in run.evaluations],
            "pairs": (pair for result in pairwise for pair in result.results()),
            "cases": (row for result in target_comparisons for row in result.results()),
            "conversations": (grade.in_full() for grades in cohorts for grade in grades),
        }

    def _metrics_data(self) -> dict[str, Any]:
        """Return each metric's summary by its name. A name that comes again gets a number, as in "accuracy #2"."""
        summaries = {}
        times_seen = Counter[str]()
        for scores in self.run.scores:
            for name, summary in scores.metrics.items():
                times_seen[name] += 1
                key = name if times_seen[name] == 1 else f"{name} #{times_seen[name]}"
                summaries[key] = summary.to_dict()
        return summaries

    def _cost_data(self, by: str) -> dict[str, Any]:
        return {name: usage.to_dict() | {"saved": usage.saved} for name, usage in self.run.usage_by(by).items()}

    def _cost_table(self, heading: str, by: str) -> Table:
        rows = []
        for name, usage in self.run.usage_by(by).items():
            saved = dollars(usage.saved) if usage.saved else ""  # Replies with no known price add nothing to it.
            rows.append([name, f"{usage.calls:,}", f"{usage.cached:,}", dollars(usage.cost), saved])
        return Table(f"By {heading.lower()}", [heading, "Calls", "Cached", "Spent", "Saved"], rows)
