"""The evaluation that scoring gives."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evenhand.core.figures import figure
from evenhand.core.text import as_text, counted, shorten
from evenhand.display.sections import Block, Facts, Histograms, Listing, Section, Table
from evenhand.results.evaluation import Evaluation, apart
from evenhand.results.scores import ScoredCase
from evenhand.scoring.corrected import Correction
from evenhand.scoring.summary import HEADERS, MetricSummary, MetricTally
from evenhand.store.stored import StoredEvaluation

LOWEST_KEPT = 100


class Low(NamedTuple):
    name: str
    metric: str
    score: float | None
    reason: str


@dataclass(frozen=True)
class Scores(Evaluation):
    """A summary for each metric in `metrics`. The rows stay in the records, and are read from there when asked for."""

    metrics: dict[str, MetricSummary] = field(default_factory=dict)
    lowest: list[Low] = field(default_factory=list, repr=False)
    corrected: Correction | None = None
    cases: Iterable[ScoredCase] = apart()

    kind = "scores"

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Scores":
        summary, cases = stored.summary(Scores) or Scores(), stored.items(ScoredCase)
        if summary.metrics:
            return replace(summary, cases=cases)
        return ScoresTally(stored.run.min_coverage, cases).scores(cases, summary.corrected)

    def results(self) -> Iterator[dict[str, Any]]:
        """One for each row and metric, in file order."""
        return (item.to_dict() for item in self.cases)

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {key: as_text(value) if isinstance(value, list) else value for key, value in result.items()}
            for result in self.results()
        ]

    @property
    def asked(self) -> int:
        return sum(each.asked for each in self.metrics.values())

    @property
    def scored(self) -> int:
        return sum(each.scored for each in self.metrics.values())

    @property
    def coverage(self) -> float:
        return self.scored / max(1, self.asked)

    @property
    def conclusive(self) -> bool:
        return bool(self.metrics) and all(summary.conclusive for summary in self.metrics.values())

    @property
    def conclusion(self) -> str:
        return " ".join(each.conclusion for each in (*self.metrics.values(), self.corrected) if each)

    def to_dict(self) -> dict[str, Any]:
        """With several metrics there is no one mean, so each has its own under `metrics`."""
        each = {name: summary.to_dict() for name, summary in self.metrics.items()}
        overall = next(iter(each.values())) if len(each) == 1 else dict.fromkeys(("mean", "low", "high", "pass_rate"))
        whole = {"coverage": self.coverage, "conclusive": self.conclusive, "conclusion": self.conclusion}
        return overall | whole | {"metrics": each, "corrected": self.corrected and self.corrected.to_dict()}

    def section(self) -> Section:
        summaries = self.metrics.values()
        facts = [("Judged by", ", ".join(sorted({each.judge for each in summaries})))] if summaries else []
        for each in summaries:
            facts += [
                ("Unscored", f"{counted(count, 'row')} of {each.metric}: {why}") for why, count in each.causes.items()
            ]
        rows = [[each.metric, *each.cells()] for each in summaries]
        lowest = [[each.name, each.metric, figure(each.score), each.reason] for each in self.lowest]
        brief = Table("Lowest rows", ["Row", "Metric", "Score", "Reason"], lowest, (0, 1, 3))
        blocks: list[Block] = [
            Table("", ["Metric", *HEADERS], rows, bars=[each.mean for each in summaries]),
            *([self.corrected.table()] if self.corrected else []),
            Facts(facts),
            Histograms([(each.metric, each.histogram) for each in summaries if each.scored]),
            Listing("Every score, with any trouble first", "scores", "score", lambda: self.cases, brief),
        ]
        return Section("Scores", self.conclusion, blocks)


class ScoresTally:
    def __init__(self, min_coverage: float, items: Iterable[ScoredCase] = ()) -> None:
        self._min_coverage = min_coverage
        self._metrics: defaultdict[str, MetricTally] = defaultdict(MetricTally)
        self._lowest: list[tuple[float, int, ScoredCase]] = []
        self._count = 0
        for item in items:
            self.add(item)

    def add(self, item: ScoredCase) -> None:
        self._metrics[item.result.metric].add(item)
        self._count += 1
        if (score := item.result.score) != 1:  # Unscored rows come after the low ones, and before those that passed.
            place = item.result.threshold - 1e-6 if score is None else score
            keep = heapq.heappush if len(self._lowest) < LOWEST_KEPT else heapq.heappushpop
            keep(self._lowest, (-place, -self._count, item))

    def scores(self, cases: Iterable[ScoredCase], corrected: Correction | None = None) -> Scores:
        lowest = [
            Low(
                shorten(item.name, 200),
                item.result.metric,
                item.result.score,
                shorten(item.result.error or item.result.reason, 400),
            )
            for _, _, item in sorted(self._lowest, reverse=True)
        ]
        metrics = {name: tally.summary(self._min_coverage) for name, tally in self._metrics.items()}
        return Scores(metrics, lowest, corrected, cases)
