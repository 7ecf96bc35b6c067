"""People's labels on single outputs: reading them, and correcting a judge's mean with them."""

import math
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.text import as_text, counted, shorten
from evenhand.datasets import Row, Table, read_flag, read_table
from evenhand.datasets.columns import Wanted
from evenhand.scoring.cases import cases_in
from evenhand.stats.intervals import Floats
from evenhand.stats.ppi import ppi_mean

Scale = tuple[float, float]


def check_scale(scale: Scale | None) -> None:
    if scale is not None and not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError(f"A scale runs from a lower number to a higher one, not from {scale[0]} to {scale[1]}.")


def read_labels(rows: Sequence[Row], scale: Scale | None, otherwise: Scale | None = None) -> list[float | None]:
    """Each row's label from 0 to 1. `otherwise` is the scale to assume if none is given and they exceed 0 to 1."""
    check_scale(scale)
    labels = [_label(row) for row in rows]
    if scale is None and otherwise and any(isinstance(label, float) and not 0 <= label <= 1 for label in labels):
        scale = otherwise
        message = f"The labels are read on the scale {scale[0]:g} to {scale[1]:g}. For another, give --label-scale."
        warnings.warn(message, EvenhandWarning, stacklevel=1)
    low, high = scale or (0, 1)
    for row, label in zip(rows, labels, strict=True):
        if isinstance(label, float) and not low <= label <= high:
            raise row.error(
                f"label is {label:g}, outside the scale {low:g} to {high:g}. "
                "Give the scale that people used, as in --label-scale 1 5."
            )
    return [
        None if label is None else float(label) if isinstance(label, bool) else (label - low) / (high - low)
        for label in labels
    ]


def _label(row: Row) -> float | bool | None:
    text = (row.text("label") or "").strip()
    if any(character.isdigit() for character in text):
        return row.number_in("label")
    try:
        return read_flag(row, "label")
    except InputError:
        raise row.error(f"label is {shorten(text, 40)!r}. Write yes or no, pass or fail, or a number.") from None


@dataclass(frozen=True, slots=True)
class Corrected:
    """The mean label that people would give over all the rows, beside the judge's own figures."""

    mean: float
    low: float
    high: float
    labels: int
    raw_mean: float | None
    raw_pass_rate: float | None


@dataclass(frozen=True, slots=True)
class Correction:
    overall: Corrected
    models: dict[str, Corrected]
    """For each model with a label, when the file has a `model` column."""
    pass_fail: bool
    """With pass and fail labels, the mean label is a pass rate."""

    @property
    def conclusion(self) -> str:
        found = self.overall
        verb, style = ("pass", ".0%") if self.pass_fail else ("give a mean of", ".2f")
        return (
            f"Going by {counted(found.labels, 'label')}, people would {verb} {found.mean:{style}} "
            f"(95% interval {found.low:{style}} to {found.high:{style}})."
        )

    def to_dict(self) -> dict[str, Any]:
        models = {name: asdict(each) for name, each in self.models.items()}
        return asdict(self.overall) | {"pass_fail": self.pass_fail, "models": models, "conclusion": self.conclusion}


class LabelledSample:
    """Labels matched to the rows of a file, before any row is judged."""

    def __init__(self, path: str | PathLike[str], scale: Scale | None, scored: Table) -> None:
        waiting = _filled_rows(path, scale)
        [model_column, *_] = Wanted(["model"], []).candidates(scored.columns).get("model", ["model"])
        self.labels = array("d")
        self.models: dict[str, list[int]] = defaultdict(list)
        for place, (scored_row, name, case) in enumerate(cases_in(scored)):
            row, label = waiting.pop(str(name).lstrip("'"), (None, math.nan))
            if row and row.text("output") and _gist(row.text("output")) != _gist(case.output):
                raise row.error(
                    f"its output is not the one that has id {name!r} in {scored.path}. Label a new sample or, if "
                    "only a spreadsheet changed the text, delete the output column."
                )
            self.labels.append(label)
            if model := (scored_row.text(model_column) or "").strip():
                self.models[model].append(place)
        for name, (row, _) in waiting.items():
            raise row.error(
                f"the id {shorten(name, 40)!r} matches no row of {scored.path} ({counted(len(waiting), 'id')} in all). "
                "Label a table that `evenhand sample --for score` drew from that file."
            )

    def correct(self, results: Iterable[Mapping[str, Any]]) -> Correction:
        """From one result a row, in file order."""
        scores, passed = np.array([(each["score"], each["passed"]) for each in results], dtype=float).T
        labels = np.array(self.labels)
        models = {
            model: _corrected(labels[rows], scores[rows], passed[rows])
            for model, rows in sorted(self.models.items())
            if np.isfinite(labels[rows]).any()
        }
        return Correction(_corrected(labels, scores, passed), models, set(labels[np.isfinite(labels)]) <= {0, 1})


def _corrected(labels: Floats, scores: Floats, passed: Floats) -> Corrected:
    labelled, scored = np.isfinite(labels), np.isfinite(scores)
    raw = [float(values[scored].mean()) if scored.any() else None for values in (scores, passed)]
    # Rows that the judge failed on may be unlike the rest, so they stay in: a constant predicts nothing about
    # them, which leaves their labels to speak for them.
    predicted = np.where(scored, scores, raw[0] or 0)
    found = ppi_mean(labels[labelled], predicted[labelled], predicted[~labelled])
    return Corrected(found.estimate, found.low, found.high, int(labelled.sum()), *raw)


def _filled_rows(path: str | PathLike[str], scale: Scale | None) -> dict[str, tuple[Row, float]]:
    rows = [row for row in read_table(path, ("id", "label"), ("output",)) if (row.text("label") or "").strip()]
    if not rows:
        raise InputError(f"{path} has no labels yet. Write yes or no, or a number, in its label column.")
    filled: dict[str, tuple[Row, float]] = {}
    for row, label in zip(rows, read_labels(rows, scale), strict=True):
        assert label is not None
        # An apostrophe is how an id that looks like a formula was kept as text.
        first, first_label = filled.setdefault((row.text("id") or "").lstrip("'"), (row, label))
        if label != first_label:
            raise row.error(f"a conflicting duplicate: row {first.number} has the same id and another label. Keep one.")
    if len({label for _, label in filled.values()}) == 1:
        warnings.warn(
            f"The labels in {path} are all of one class, so they cannot show where the judge errs and are used alone.",
            EvenhandWarning,
            stacklevel=1,
        )
    return filled


def _gist(output: object) -> str:
    """What survives a trip through a spreadsheet."""
    return "".join(filter(str.isalnum, as_text(output)[:5000])).casefold()[:1000]
