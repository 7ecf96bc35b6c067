"""Gathers everything that a report of one run says, whatever its format."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.advice import option
from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.core.figures import format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.core.text import dollars
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.units import UnitCount
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.gate.baseline import Baseline, default_path, load_baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.gate.identities import identify
from evenhand.jobs.gate.pairing import pair
from evenhand.jobs.gate.wording import gate_conclusion, gate_section
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.rank.result import Comparisons, PairwiseAnalysisResult
from evenhand.jobs.score.result import Scores, ScoresTally
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.metrics.base import column_in
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Document, Section, Table

JSON_VERSION = 1


@dataclass(frozen=True)
class Report:
    """The content of a report on one run.

    Attributes:
        run: The run, as the records hold it.
        changes: How its checks differ from the baseline's, or None if it is not compared with one.
    """

    run: StoredRun
    changes: BaselineChanges | None = None

    @classmethod
    def of(
        cls,
        run: StoredRun,
        baseline: Baseline | None,
        settings: Settings,
        by: Sequence[str] = (),
        max_drop: float | None = None,
    ) -> "Report":
        """Make the report on a run, compared with any baseline, and with figures for each value of the columns `by`."""
        columns = _resolve_columns(run, by) if run.scores else []
        if columns:
            sliced = [_with_slices(evaluation, columns, run.info.min_coverage) for evaluation in run.evaluations]
            run = replace(run, evaluations=sliced)
        if baseline is None:
            return cls(run)
        if max_drop is None and run.suite:
            max_drop = run.suite.max_drop
        if gate := next((scores.gate for scores in run.scores if scores.gate), None):
            columns = columns or gate.by
            max_drop = gate.max_drop if max_drop is None else max_drop
        return cls(run, BaselineChanges.between(baseline, run.scored_cases(), run.suite, settings, columns, max_drop))

    @classmethod
    def load(
        cls,
        settings: Settings,
        run_id: str | None = None,
        baseline: Path | None = None,
        by: Sequence[str] = (),
        max_drop: float | None = None,
    ) -> "Report":
        """Read a run from the records, and make its report. `by` and `max_drop` default to what `ci` was given."""
        run = StoredRun.load(settings, run_id)
        loaded_baseline = _baseline_for(run, baseline)
        if not by and run.suite and run.suite.by:
            with suppress(InputError, SettingsError):  # `ci` has already said what is wrong with those columns.
                return cls.of(run, loaded_baseline, settings, run.suite.by, max_drop)
        return cls.of(run, loaded_baseline, settings, by, max_drop)

    @property
    def title(self) -> str:
        return f"evenhand {self.run.info.kind} {self.run.info.title}".strip()

    @property
    def conclusion(self) -> str:
        """The run's most important finding, with a warning first if the run did not finish."""
        status = self.run.info.status
        if status == "done":
            return self._main_finding()
        return f"The run did not finish ({status}), so this is partial. {self._main_finding()}"

    def _main_finding(self) -> str:
        if len(self.run.evaluations) == 1 and (scores := self.run.scores) and scores[0].gate:
            return scores[0].conclusion
        if changes := self.changes:  # Bad news comes first.
            if changes.verdict == "regressed":
                return gate_conclusion(changes)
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
        """The lowest coverage of any evaluation in the run. Scores that have no metric do not count."""
        relevant = [result for result in self.run.evaluations if not isinstance(result, Scores) or result.metrics]
        return min((result.coverage for result in relevant), default=None)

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
        return {
            "Coverage": format_figure(self.coverage, ".1%"),
            "Spent": spent,
            "Calls": calls,
            "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(info.started)),
        }

    def document(self) -> Document:
        """Return the report as sections, for the Markdown and HTML renderers."""
        sections = []
        if self.changes:
            sections.append(gate_section(self.changes))
        sections += [evaluation.section() for evaluation in self._evaluations_with_baseline_scores()]
        if self.run.spending:
            tables = [self._cost_table("Metric", by="purpose"), self._cost_table("Model", by="model")]
            sections.append(Section("Cost", blocks=tables))
        return Document(
            self.title, self.conclusion, self.facts, sections, f"Run {self.run.info.id}", self.run.find_image
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the report as data for JSON. Its long lists are iterators, which can be read only once."""
        run = self.run
        pairwise = [result for result in run.evaluations if isinstance(result, PairwiseAnalysisResult | Comparisons)]
        target_comparisons = [result for result in run.evaluations if isinstance(result, TargetComparison)]
        cohorts = [result for result in run.evaluations if isinstance(result, Grades)]
        return {
            "version": JSON_VERSION,
            "run": to_json_data(run.info),
            "conclusion": self.conclusion,
            "coverage": self.coverage,
            "usage": run.usage.to_dict(),
            "cost": {"by_metric": self._cost_data(by="purpose"), "by_model": self._cost_data(by="model")},
            "metrics": self._metrics_data(),
            "slices": [one_slice.to_dict() for scores in run.scores for one_slice in scores.slices],
            "checks": (scored.in_full() for scored in run.scored_cases()),
            "tests": to_json_data(run.suite),
            "units": to_json_data(self.units),
            "changes": self.changes and {"conclusion": gate_conclusion(self.changes)} | self.changes.to_dict(),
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
        rows = [
            [name, f"{usage.calls:,}", f"{usage.cached:,}", dollars(usage.cost), dollars(usage.saved)]
            for name, usage in self.run.usage_by(by).items()
        ]
        return Table(f"By {heading.lower()}", [heading, "Calls", "Cached", "Spent", "Saved"], rows)

    def _evaluations_with_baseline_scores(self) -> Iterator[Evaluation]:
        earlier: list[Scores] = []
        for evaluation in self.run.evaluations:
            if self.changes and isinstance(evaluation, Scores) and any(evaluation is each for each in self.run.scores):
                read_cases = partial(_cases_with_baseline_scores, evaluation, tuple(earlier), self.changes.before)
                yield replace(evaluation, cases=Reiterable(read_cases))
                earlier.append(evaluation)
            else:
                yield evaluation


def _baseline_for(run: StoredRun, path: Path | None) -> Baseline | None:
    """Load the baseline at `path`. With no path, the project's own is used if it knows any of the run's checks."""
    if path:
        return load_baseline(path)
    if not run.scores or not default_path().exists():
        return None
    baseline = load_baseline(default_path())
    checks = identify(run.scored_cases()).checks
    # A name alone counts too, so that the report can say that rows with the same numbers are different cases.
    names = {(check.name, check.metric) for check in checks}
    is_known = any((line.check, line.metric) in names for line in baseline.checks)
    return baseline if is_known or any(pair(baseline.checks, checks).lines) else None


def _cases_with_baseline_scores(
    scores: Scores, earlier: Sequence[Scores], baseline_scores: Sequence[float]
) -> Iterator[ScoredCase]:
    """Yield the cases of `scores`, each with its score in the baseline if it has one.

    `baseline_scores` has a score or NaN for every case of the run, so those of the `earlier` evaluations are skipped.
    """
    start = sum(1 for evaluation in earlier for _ in evaluation.cases)
    for scored, before in zip(scores.cases, baseline_scores[start:], strict=False):
        yield scored if math.isnan(before) else replace(scored, before=before)


def _resolve_columns(run: StoredRun, names: Sequence[str]) -> list[str]:
    """Return what the run's cases call each column that the user named, or raise `InputError` if none has it."""
    columns = []
    for name in names:
        matches = (column_in(scored.case, name) for scored in run.scored_cases())
        column = next(filter(None, matches), None)
        if column is None:
            known = {key for scored in run.scored_cases() for key in scored.case.metadata}
            raise InputError(
                f"{option('by')}: {unknown_name('column', name, known)} A check's columns are its `metadata`."
            )
        columns.append(column)
    return columns


def _with_slices(evaluation: Evaluation, columns: Sequence[str], min_coverage: float) -> Evaluation:
    if not isinstance(evaluation, Scores):
        return evaluation
    tally = ScoresTally(min_coverage, evaluation.cases, Slicer(columns, option("by")))
    return replace(evaluation, slices=tally.scores(()).slices)
