"""A sample that people have filled in, matched to what it was drawn from before anything is judged."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, shorten
from evenhand.data.cases.loader import Cases
from evenhand.data.files import Row, Source, read_rows
from evenhand.evidence.intervals import Floats
from evenhand.jobs.answers import ModelAnswers
from evenhand.jobs.labels.sampling import case_id, pair_ids
from evenhand.jobs.labels.spellings import Scale, read_scores, read_shares
from evenhand.jobs.labels.tables import gist

_Filled = dict[str, tuple[Row, float]]
_CONFLICT = "a conflicting duplicate: its label conflicts with that of row {}, for the same id or pair. Keep one."


def output_labels(source: Source, scale: Scale | None, cases: Cases) -> Floats:
    """One for each case, and NaN where there is none."""
    filled, labels = _read(source, lambda rows: read_scores(rows, scale), "yes or no, or a number,"), []
    if len({label for _, label in filled.values()}) == 1:
        warn_all(["The labels are all of one class, so they cannot show where the judge errs and are used alone."])
    for case in cases:
        row, label = filled.pop(str(case_id(case, cases)).lstrip("'"), (None, math.nan))
        if (
            row
            and row.text("output")
            and gist(row.text("output")) not in map(gist, (case.output, case.shown("output")))
        ):
            raise row.error(
                f"its output is not the one that has id {case.id!r} in {cases.name}. Label a new sample or, if "
                "only a spreadsheet changed the text, delete the output column."
            )
        labels.append(label)
    sampler = as_typed("`evenhand sample --for score`", "sample_outputs")
    _check_used(filled, f"row of {cases.name}", f"{sampler} drew from that file")
    return np.array(labels)


def pair_labels(source: Source, answers: ModelAnswers) -> Floats:
    """Output a's share of each pair, and NaN where there is no label."""
    filled = {id.lower(): each for id, each in _read(source, read_shares, "a, b or tie").items()}
    labels, pair_id = [], pair_ids(answers.by_prompt)
    for pair in answers.pairs():
        first, share = filled.pop(pair_id(pair), (None, math.nan))
        second, other = filled.pop(pair_id(pair.swapped()), (None, math.nan))
        if first and second and share != 1 - other:
            raise second.error(_CONFLICT.format(first.number))
        labels.append(share if first else 1 - other)
    sampler = as_typed("`evenhand sample`", "sample_pairs")
    _check_used(filled, "pair of these answers", f"{sampler} drew from the same answers and models")
    return np.array(labels)


def _read(source: Source, read: Callable[[Sequence[Row]], list[float | None]], advice: str) -> _Filled:
    table = read_rows(source, ("id", "label"), ("output",))
    rows, filled = list(table), _Filled()
    for row, label in zip(rows, read(rows), strict=True):
        if label is not None:
            # An apostrophe is how an id that looks like a formula was kept as text.
            first, first_label = filled.setdefault((row.text("id") or "").lstrip("'"), (row, label))
            if label != first_label:
                raise row.error(_CONFLICT.format(first.number))
    if not filled:
        raise InputError(f"{table.name} has no labels yet. Write {advice} in its label column.")
    return filled


def _check_used(left: _Filled, what: str, origin: str) -> None:
    for id, (row, _) in left.items():
        raise row.error(
            f"the id {shorten(id, 40)!r} matches no {what} ({counted(len(left), 'id')} in all). "
            f"Label a table that {origin}."
        )
