"""A metric's results in a few figures. Unscored rows count toward coverage and nothing else."""

import math
from array import array
from collections import Counter
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.evidence.grouped import mean_despite_gaps
from evenhand.jobs.score.classes import BLANK, Classes
from evenhand.judging.results.scores import ScoredCase

MAX_CAUSES = 100
BINS = 10
HEADERS = ("Mean", "95% interval", "Passed", "Scored")


@dataclass(frozen=True, slots=True)
class MetricSummary:
    metric: str
    judge: str
    asked: int
    scored: int
    passed: int
    mean: Interval | None
    conclusive: bool
    histogram: list[int]
    causes: dict[str, int]
    """The commonest reasons for unscored rows."""
    blank: int = 0
    no_claims: int = 0
    inputs: int | None = None
    """The interval rests on this many, because rows that share an input count together."""
    classes: Classes | None = None
    only_labelled: int = 0
    """Rows with a label and nothing to score it against. They are among the `scored`, but in no mean."""
    from_input: int = 0
    """Rows with no output, of which a classifier labelled the input."""

    @property
    def coverage(self) -> float:
        return self.scored / self.asked

    @property
    def pass_rate(self) -> float | None:
        return self.passed / (self.scored - self.only_labelled) if self.mean else None

    @property
    def conclusion(self) -> str:
        scored = f"{self.scored:,} of {self.asked:,} scored"
        if self.classes and self.mean is None:
            return f"The labels are {self.classes.tally}; {self.scored:,} of {self.asked:,} labelled{self._inputs}."
        mean = f"{format_figure(self.mean)} (95% interval {format_interval(self.mean)})"
        f1 = self.classes and self.classes.macro_f1
        also = f"and {self.passed:,} passed" if f1 is None else f"with macro-F1 {f1:.2f}"
        return f"{self.metric} averages {mean}, {also}; {scored}{self.empty}."

    @property
    def empty(self) -> str:
        """The rows that said nothing or had no right label, to end a sentence with."""
        counts = {"blank": self.blank, "with no claim": self.no_claims, "with no `expected`": self.only_labelled}
        return "".join(f", {count:,} {what}" for what, count in counts.items() if count) + self._inputs

    @property
    def _inputs(self) -> str:
        return f", {self.from_input:,} by the input, for lack of an output" if self.from_input else ""

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = [("Unscored", f"{counted(count, 'row')} of {self.metric}: {why}") for why, count in self.causes.items()]
        if self.no_claims:
            facts.append(
                ("No claim", f"{counted(self.no_claims, 'output')} made none, and so scored 1 on {self.metric}")
            )
        if self.only_labelled and self.mean:
            rows = counted(self.only_labelled, "row")
            facts.append(("Label only", f"{rows} had no `expected`, and so no part in the mean of {self.metric}"))
        return facts

    def cells(self) -> list[str]:
        """Under `HEADERS`."""
        return [
            format_figure(self.mean),
            format_interval(self.mean),
            format_figure(self.pass_rate, ".0%"),
            f"{self.scored:,} of {self.asked:,}",
        ]

    def to_dict(self) -> dict[str, Any]:
        mean = self.mean
        ends = {"mean": mean and mean.estimate, "low": mean and mean.low, "high": mean and mean.high}
        names = ("pass_rate", "coverage", "scored", "asked", "blank", "no_claims", "inputs", "conclusive", "judge")
        return ends | {name: getattr(self, name) for name in names} | (self.classes.to_dict() if self.classes else {})


class MetricTally:
    """Fed one result at a time, so that a live job and a stored run sum up alike, in little memory."""

    def __init__(self) -> None:
        self._metric = self._judge = ""
        self._passed = self._blank = self._no_claims = self._only_labelled = self._from_input = 0
        self._labels: Counter[tuple[str | None, str]] = Counter()
        self._scores, self._inputs, self._prompts = array("d"), array("q"), array("q")
        self._causes: Counter[str] = Counter()

    def add(self, item: ScoredCase) -> None:
        case, result = item.case, item.result
        self._metric, self._judge = result.metric, result.judge
        if result.label or result.expected_label:
            self._labels[result.expected_label, result.label or BLANK] += 1
            self._from_input += case.output is None and case.trajectory is None
        if result.only_labelled:
            self._only_labelled += 1
            return
        self._scores.append(math.nan if result.score is None else result.score)
        self._inputs.append(_digest(case.group))
        if self._inputs[-1] == self._inputs[0]:
            self._prompts.append(_digest(case.prompt_id or case.prompt))
        if result.score is None:
            cause = shorten(result.error or "", 300)
            self._causes[cause if cause in self._causes or len(self._causes) < MAX_CAUSES else "Other causes."] += 1
        else:
            self._passed += bool(result.passed)
            self._blank += case.output is not None and case.blank
            self._no_claims += result.no_claims

    def summary(self, min_coverage: float) -> MetricSummary:
        asked = np.array(self._scores)
        scores = asked[np.isfinite(asked)]
        # One input for all, such as "Summarise this", is the task. Then the rest of the prompt tells the rows apart.
        keys = self._prompts if len(self._prompts) == len(asked) else self._inputs
        inputs, groups = np.unique(keys, return_inverse=True)
        rows, scored = len(asked) + self._only_labelled, len(scores) + self._only_labelled
        return MetricSummary(
            self._metric,
            self._judge,
            rows,
            scored,
            self._passed,
            mean_despite_gaps(asked, groups) if len(scores) else None,
            bool(scored) and reaches(scored / rows, min_coverage),
            np.bincount((scores * BINS + 1e-9).astype(int).clip(max=BINS - 1), minlength=BINS).tolist(),
            dict(self._causes.most_common(3)),
            self._blank,
            self._no_claims,
            len(inputs),
            Classes.of(self._labels) if self._labels else None,
            self._only_labelled,
            self._from_input,
        )


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
