"""Scoring a file. Rows stream through, and their results wait on disk rather than in memory."""

import json
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.scores import Case
from evenhand.core.tabular import Tabular
from evenhand.core.text import as_text
from evenhand.datasets import Row
from evenhand.gateway import blocking, current_run, stream, together
from evenhand.judges.base import JudgeLike
from evenhand.judges.scorer import case_excerpts
from evenhand.judges.shortcuts import make_scorer
from evenhand.metrics.registry import MetricLike
from evenhand.scoring.cases import cases_in, count_checked, open_cases
from evenhand.scoring.labels import Correction, LabelledSample, Scale
from evenhand.scoring.summary import MetricSummary


class Scores(Tabular):
    """Every row's results, and a summary for each metric in `metrics`."""

    def __init__(self, metrics: Sequence[str], min_coverage: float) -> None:
        self.metrics = {name: MetricSummary(name, min_coverage) for name in metrics}
        self.corrected: Correction | None = None
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def add(self, result: dict[str, Any]) -> None:
        self.metrics[result["metric"]].add(result)
        self._spool.write(json.dumps(result).encode() + b"\n")

    def results(self) -> Iterator[dict[str, Any]]:
        """One for each row and metric, in file order."""
        position = 0
        while True:
            self._spool.seek(position)  # Each reader keeps its own place.
            lines = self._spool.readlines(1 << 16)
            if not lines:
                return
            position = self._spool.tell()
            yield from map(json.loads, lines)

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {key: as_text(value) if isinstance(value, list) else value for key, value in result.items()}
            for result in self.results()
        ]

    @property
    def conclusive(self) -> bool:
        return all(summary.conclusive for summary in self.metrics.values())

    @property
    def conclusion(self) -> str:
        return " ".join(each.conclusion for each in (*self.metrics.values(), self.corrected) if each)

    def summary(self) -> dict[str, Any]:
        """With several metrics there is no one mean, so each has its own under `metrics`."""
        each = {name: summary.to_dict() for name, summary in self.metrics.items()}
        overall = dict.fromkeys(("mean", "low", "high", "pass_rate")) if len(each) > 1 else next(iter(each.values()))
        coverage = sum(summary.coverage for summary in self.metrics.values()) / len(each)
        return overall | {
            "coverage": coverage,
            "conclusive": self.conclusive,
            "conclusion": self.conclusion,
            "metrics": each,
            "corrected": self.corrected and self.corrected.to_dict(),
        }


async def ascore_file(
    path: str | PathLike[str],
    metrics: MetricLike | Sequence[MetricLike],
    judge: JudgeLike | None = None,
    *,
    threshold: float | None = None,
    repeats: int = 1,
    labels: str | PathLike[str] | None = None,
    label_scale: Scale | None = None,
) -> Scores:
    """Score every row of a file against one metric or several. All rows are checked before any call.

    `labels` holds people's labels for a random sample of the rows, which correct the mean in `corrected`.
    """
    listed = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Sequence) else metrics
    scorers = [make_scorer(metric, judge, threshold, repeats) for metric in listed]
    found = [scorer.metric for scorer in scorers]
    names = Counter(metric.name for metric in found)
    if not names:
        raise InputError("Name a metric with --metric, or write your own with --rubric.")
    if len(names) < len(found):
        raise InputError(f"Two metrics are both called {names.most_common(1)[0][0]!r}.")
    if labels is not None and len(names) > 1:
        raise InputError("The labels answer one question, so --labels goes with one metric.")

    run = current_run()
    table = open_cases(path, found)
    run.progress.expect(count_checked(table, found))
    sample = None if labels is None else LabelledSample(labels, label_scale, table)

    async def judge_row(item: tuple[Row, str | int, Case]) -> list[dict[str, Any]]:
        _, name, case = item
        results = [{"id": name} | result.to_dict() for result in await together(scorer(case) for scorer in scorers)]
        shown = case_excerpts(case)
        for result in results:
            run.record("score", result | shown)
        return results

    scores = Scores(list(names), run.settings.min_coverage)
    async for results in stream(cases_in(table), judge_row):
        for result in results:
            scores.add(result)
    if sample:
        scores.corrected = sample.correct(scores.results())
        run.record("corrected", {"metric": found[0].name} | scores.corrected.to_dict())
    await run.saved()
    return scores


score_file = blocking(ascore_file)
