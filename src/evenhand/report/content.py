"""Everything that a report of one run says."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenhand.config.settings import Settings
from evenhand.conversation.cohort import Grades
from evenhand.core.figures import figure
from evenhand.core.plain import plain
from evenhand.core.text import dollars
from evenhand.display.sections import Document, Section, Table
from evenhand.ranking.result import Comparisons, PairwiseAnalysisResult
from evenhand.report import baseline as baselines
from evenhand.report.changes import Changes
from evenhand.report.stored import StoredRun
from evenhand.results.evaluation import Evaluation
from evenhand.scoring.scores import Scores

JSON_VERSION = 1


@dataclass(frozen=True)
class Report:
    run: StoredRun
    changes: Changes | None = None

    @classmethod
    def load(cls, settings: Settings, run_id: str | None = None, baseline: Path | None = None) -> "Report":
        """With no `baseline`, the project's own is used if it knows any of the run's checks."""
        run = StoredRun.load(settings, run_id)
        if baseline or (run.scores and baselines.default_path().exists()):
            old = baselines.load(baseline or baselines.default_path())
            if baseline or not old.keys().isdisjoint(baselines.keyed(run.scored_cases())):
                return cls(run, Changes.between(old, run, settings.min_effect))
        return cls(run)

    @property
    def title(self) -> str:
        return f"evenhand {self.run.info.kind} {self.run.info.title}".strip()

    @property
    def conclusion(self) -> str:
        evaluations, status = self.run.evaluations, self.run.info.status
        if self.changes and self.changes.verdict != "no regression":  # Bad news comes first.
            said = self.changes.conclusion
        elif (checks := self.run.checks) and checks.suite and (checks.metrics or len(evaluations) == 1):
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
            "Coverage": figure(self.coverage, ".1%"),
            "Spent": dollars(usage.cost) + ("" if info.budget is None else f" of {dollars(info.budget)}"),
            "Calls": f"{usage.calls:,}" + (f", and {usage.cached:,} cached" if usage.cached else ""),
            "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(info.started)),
        }

    def document(self) -> Document:
        sections = [self._beside_baseline(each).section() for each in self.run.evaluations]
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
            "run": plain(run.info),
            "conclusion": self.conclusion,
            "coverage": self.coverage,
            "usage": run.usage.to_dict(),
            "cost": cost,
            "metrics": metrics,
            "checks": (item.in_full() for item in run.scored_cases()),
            "tests": run.checks and plain(run.checks.suite),
            "changes": plain(self.changes),
            "summaries": [each.to_dict() | {"kind": each.kind} for each in evaluations],
            "pairs": (pair.to_dict() for each in paired for pair in each.pairs),
            "conversations": (grade.in_full() for each in evaluations if isinstance(each, Grades) for grade in each),
        }

    def _beside_baseline(self, evaluation: Evaluation) -> Evaluation:
        if not self.changes or not isinstance(evaluation, Scores):
            return evaluation
        before = self.changes.before
        return replace(
            evaluation,
            cases=[replace(each, before=before.get((each.name, each.result.metric))) for each in evaluation.cases],
        )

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
