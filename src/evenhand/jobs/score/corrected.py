"""A metric's mean as people's labels correct it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.text import counted, shorten
from evenhand.evidence.label_correction import DrawnLabels, chosen_by, mean_despite_skips
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Table


class JudgedRow(NamedTuple):
    """As little as a correction needs of a scored case."""

    model: str | None
    system: int
    input: int
    score: float | None
    passed: bool | None

    @classmethod
    def of(cls, item: ScoredCase) -> "JudgedRow":
        case = item.case
        return cls(
            case.model,
            hash(case.shown("system")),
            hash(case.prompt_id or case.key("input")),
            item.result.score,
            item.result.passed,
        )


@dataclass(frozen=True, slots=True)
class CorrectedMean:
    """The mean label that people would give over all the rows, beside the judge's own figures.

    The interval holds whatever the `skipped` rows deserved. If there are any, `at_worst` and `at_best` are the mean
    with a 0 for each of them, and with a 1.
    """

    mean: float
    low: float
    high: float
    labels: int
    raw_mean: float | None
    raw_pass_rate: float | None
    skipped: int = 0
    at_worst: float | None = None
    at_best: float | None = None

    @property
    def interval(self) -> Interval:
        return Interval(self.mean, self.low, self.high)


@dataclass(frozen=True, slots=True)
class Correction:
    overall: CorrectedMean | None
    """None if the labelled rows are plainly not a random sample."""
    models: dict[str, CorrectedMean]
    """For each model whose labels could be a random sample of its own rows."""
    pass_fail: bool
    """With pass and fail labels, the mean label is a pass rate."""
    chosen_by: str | None = None
    """What such a sample was picked by."""
    left_out: int = 0
    """The models with no figure."""

    @classmethod
    def of(cls, labels: DrawnLabels, judged: Sequence[JudgedRow], *, pass_fail: bool) -> "Correction":
        models = np.array([each.model for each in judged], dtype=object)
        names = sorted(set(models) - {None})
        own = {name: np.flatnonzero(models == name) for name in names}
        found = {name: _corrected(labels[rows], [judged[int(row)] for row in rows]) for name, rows in own.items()}
        kept = {name: each for name, each in found.items() if isinstance(each, CorrectedMean)}
        whole = _corrected(labels, judged)
        overall, bias = (whole, None) if isinstance(whole, CorrectedMean) else (None, whole)
        return cls(overall, kept, pass_fail, bias, len(names) - len(kept))

    @property
    def conclusion(self) -> str:
        verb, style = ("pass", ".0%") if self.pass_fail else ("give a mean of", ".2f")
        if self.models and len(self.models) + self.left_out > 1:  # A figure over several models describes none.
            order = sorted(self.models.items(), key=lambda each: each[1].mean)
            ends = [
                f"{each.mean:{style}} ({shorten(name, 40)}: {format_interval(each.interval, style)})"
                for name, each in order
            ]
            figures = f"{verb.removesuffix(' of')} from {ends[0]} to {ends[-1]}" if ends[1:] else f"{verb} {ends[0]}"
            labels = _basis(list(self.models.values()))
            some = f" on only {len(order)} of {len(order) + self.left_out} models" * bool(self.left_out)
            return f"Going by {labels}{some}, people would {figures}."
        if (found := self.overall) is None:
            return f"The labels correct nothing: they are not a random sample, as they depend on {self.chosen_by}."
        return (
            f"Going by {_basis([found])}, people would {verb} {found.mean:{style}} "
            f"(95% interval {format_interval(found.interval, style)})."
        )

    @property
    def notes(self) -> list[str]:
        note = (
            f"Which rows have a label depends on {self.chosen_by}, so there is no corrected figure for all the rows. "
            "Label the ones that `evenhand sample` draws."
        )
        return [note] if self.chosen_by else []

    def table(self) -> Table:
        title, style = ("pass rate", ".0%") if self.pass_fail else ("mean", ".2f")
        rows = []
        for name, each in [*self.models.items(), *([("All rows", self.overall)] if self.overall else [])]:
            raw, found = each.raw_pass_rate if self.pass_fail else each.raw_mean, each.interval
            rows.append(
                [
                    name,
                    format_figure(raw, style),
                    format_figure(found, style),
                    format_interval(found, style),
                    f"{each.labels:,}",
                ]
            )
        return Table(
            "Corrected by people's labels", ["", f"Judge's {title}", "Corrected", "95% interval", "Labels"], rows
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            **(to_json_data(self.overall) or dict.fromkeys(each.name for each in fields(CorrectedMean))),
            "pass_fail": self.pass_fail,
            "models": to_json_data(self.models),
            "chosen_by": self.chosen_by,
            "conclusion": self.conclusion,
        }


def _basis(means: Sequence[CorrectedMean]) -> str:
    labels, skipped = counted(sum(each.labels for each in means), "label"), sum(each.skipped for each in means)
    return f"{labels} ({counted(skipped, 'row')} skipped)" if skipped else labels


def _corrected(labels: DrawnLabels, judged: Sequence[JudgedRow]) -> CorrectedMean | str | None:
    """The figures, or else what the labelled rows were picked by. None with no label."""
    models, systems, inputs, *verdicts = zip(*judged, strict=True)
    scores, passed = np.array(verdicts, dtype=float)
    if (found := mean_despite_skips(labels, scores)) is None:
        return None
    mean, scored = found.interval, np.isfinite(scores)
    raw = [float(values[scored].mean()) if scored.any() else None for values in (scores, passed)]
    bias = chosen_by(labels.values, scores, {"the model": models, "the system prompt": systems, "the input": inputs})
    corrected = CorrectedMean(mean.estimate, mean.low, mean.high, found.labels, raw[0], raw[1])
    if skipped := int(labels.skipped.sum()):
        corrected = replace(corrected, skipped=skipped, at_worst=found.at_worst, at_best=found.at_best)
    return bias or corrected
