"""Everything that a report of one run says."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.core.figures import format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.core.text import dollars
from evenhand.data.cases.slices import Slicer
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.gate import baseline as baselines
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.gate.changes import BaselineChanges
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
    run: StoredRun
    changes: BaselineChanges | None = None

    @classmethod
    def of(cls, run: StoredRun, baseline: Baseline | None, settings: Settings, by: Sequence[str] = ()) -> "Report":
        """With figures for each value of the columns `by`."""
        columns = _columns(run, by) if run.scores else []
        if columns:
            sliced = (_sliced(each, columns, run.info.min_coverage) for each in run.evaluations)
            run = replace(run, evaluations=list(sliced))
        if baseline is None:
            return cls(run)
        return cls(run, BaselineChanges.between(baseline, run.scored_cases(), run.suite, settings, columns))

    @classmethod
    def load(
        cls, settings: Settings, run_id: str | None = None, baseline: Path | None = None, by: Sequence[str] = ()
    ) -> "Report":
        """With no `baseline`, the project's own is used if it knows any of the run's checks."""
        run = StoredRun.load(settings, run_id)

        def old() -> Baseline | None:
            if not baseline and not (run.scores and baselines.default_path().exists()):
                return None
            found = baselines.load(baseline or baselines.default_path())
            return found if baseline or found.knows_any(run.scored_cases()) else None

        if not by and run.suite and run.suite.by:
            with suppress(InputError, SettingsError):  # `ci` has said what is wrong with them.
                return cls.of(run, old(), settings, run.suite.by)
        return cls.of(run, old(), settings, by)

    @property
    def title(self) -> str:
        return f"evenhand {self.run.info.kind} {self.run.info.title}".strip()

    @property
    def conclusion(self) -> str:
        evaluations, status = self.run.evaluations, self.run.info.status
        changes, checks = self.changes, self.run.checks
        if changes and changes.verdict in ("regressed", "inconclusive"):  # Bad news comes first.
            said = changes.conclusion
        elif changes and changes.failed_tests:
            said = changes.failures
        elif changes and changes.verdict == "unproven":
            said = changes.conclusion
        elif checks is not None and checks.suite and (checks.metrics or len(evaluations) == 1):
            said = checks.conclusion
        elif len(evaluations) > 1:
            said = f"{len(evaluations):,} evaluations, each with its own conclusion."
        else:
            said = evaluations[0].conclusion if evaluations else "Nothing was judged."
        return said if status == "done" else f"The run did not finish ({status}), so this is partial. {said}"

    @property
    def coverage(self) -> float | None:
        """The lowest of any part of the run."""
        parts = (each for each in self.run.evaluations if not isinstance(each, Scores) or each.metrics)
        return min((each.coverage for each in parts), default=None)

    @property
    def facts(self) -> dict[str, str]:
        info, usage = self.run.info, self.run.usage
        return {
            "Coverage": format_figure(self.coverage, ".1%"),
            "Spent": dollars(usage.cost) + ("" if info.budget is None else f" of {dollars(info.budget)}"),
            "Calls": f"{usage.calls:,}" + (f", and {usage.cached:,} cached" if usage.cached else ""),
            "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(info.started)),
        }

    def document(self) -> Document:
        sections = [each.section() for each in self._beside_baseline()]
        sections = [
            *([self.changes.section()] if self.changes else []),
            *sections,
            *([self._cost()] * bool(self.run.spending)),
        ]
        return Document(self.title, self.conclusion, self.facts, sections, f"Run {self.run.info.id}")

    def to_dict(self) -> dict[str, Any]:
        """The long lists are iterators."""
        run, evaluations = self.run, self.run.evaluations
        cost = {
            name: {key: usage.to_dict() | {"saved": usage.saved} for key, usage in run.usage_by(by).items()}
            for name, by in (("by_metric", "purpose"), ("by_model", "model"))
        }
        metrics, seen = {}, Counter[str]()
        for name, summary in (item for each in run.scores for item in each.metrics.items()):
            seen[name] += 1
            metrics[name if seen[name] == 1 else f"{name} #{seen[name]}"] = summary.to_dict()
        paired = [each for each in evaluations if isinstance(each, PairwiseAnalysisResult | Comparisons)]
        return {
            "version": JSON_VERSION,
            "run": to_json_data(run.info),
            "conclusion": self.conclusion,
            "coverage": self.coverage,
            "usage": run.usage.to_dict(),
            "cost": cost,
            "metrics": metrics,
            "slices": [part.to_dict() for each in run.scores for part in each.slices],
            "checks": (item.in_full() for item in run.scored_cases()),
            "tests": to_json_data(run.suite),
            "changes": to_json_data(self.changes),
            "summaries": [each.to_dict() | {"kind": each.kind} for each in evaluations],
            "pairs": (pair for each in paired for pair in each.results()),
            "cases": (row for each in evaluations if isinstance(each, TargetComparison) for row in each.results()),
            "conversations": (grade.in_full() for each in evaluations if isinstance(each, Grades) for grade in each),
        }

    def _beside_baseline(self) -> Iterator[Evaluation]:
        earlier: list[Scores] = []
        for each in self.run.evaluations:
            if self.changes and isinstance(each, Scores):
                yield replace(each, cases=Reiterable(partial(_with_before, each, tuple(earlier), self.changes.before)))
                earlier.append(each)
            else:
                yield each

    def _cost(self) -> Section:
        tables = [
            Table(
                f"By {noun.lower()}",
                [noun, "Calls", "Cached", "Spent", "Saved"],
                [
                    [name, f"{usage.calls:,}", f"{usage.cached:,}", dollars(usage.cost), dollars(usage.saved)]
                    for name, usage in self.run.usage_by(by).items()
                ],
            )
            for noun, by in (("Metric", "purpose"), ("Model", "model"))
        ]
        return Section("Cost", blocks=tables)


def _with_before(scores: Scores, earlier: Sequence[Scores], before: Sequence[float]) -> Iterator[ScoredCase]:
    start = sum(1 for each in earlier for _ in each.cases)
    for item, score in zip(scores.cases, before[start:], strict=False):
        yield item if math.isnan(score) else replace(item, before=score)


def _columns(run: StoredRun, by: Sequence[str]) -> list[str]:
    """What the cases call the columns that the user has named."""
    columns = []
    for name in by:
        found = (column_in(item.case, name) for item in run.scored_cases())
        if not (column := next(filter(None, found), None)):
            known = {each for item in run.scored_cases() for each in item.case.metadata}
            raise InputError(f"--by: {unknown_name('column', name, known)} A check's columns are its `metadata`.")
        columns.append(column)
    return columns


def _sliced(evaluation: Evaluation, columns: Sequence[str], min_coverage: float) -> Evaluation:
    if not isinstance(evaluation, Scores):
        return evaluation
    tally = ScoresTally(min_coverage, evaluation.cases, Slicer(columns, "--by"))
    return replace(evaluation, slices=tally.scores(()).slices)
