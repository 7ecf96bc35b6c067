"""Matching a sample that people have labelled to the cases that it was drawn from, before anything is judged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.files import Row, Source, read_rows
from evenhand.evidence.intervals import Floats
from evenhand.jobs.answers import ModelAnswers, cases_in
from evenhand.jobs.labels.sampling import pair_id_function, sample_id_function
from evenhand.jobs.labels.spellings import Scale, read_scores, read_shares
from evenhand.jobs.labels.tables import comparable_text


@dataclass(frozen=True, slots=True)
class FilledRow:
    """A row of the sample that has a label, and that label from 0 to 1."""

    row: Row
    label: float


def output_labels(source: Source, scale: Scale | None, cases: Cases) -> Floats:
    """Return each case's label from 0 to 1, with NaN where there is none. A label that matches no case is refused."""
    unmatched = read_by_id(source, lambda rows: read_scores(rows, scale), "yes or no, or a number,")
    if len({filled.label for filled in unmatched.values()}) == 1:
        warn_all(["The labels are all of one class, so they cannot show where the judge errs and are used alone."])
    sample_id = sample_id_function(cases)
    labels = []
    for case in cases:
        filled = unmatched.pop(str(sample_id(case)).lstrip("'"), None)
        if filled is None:
            labels.append(math.nan)
        else:
            _check_same_output(filled.row, case, cases.name)
            labels.append(filled.label)
    sampler = as_typed("`evenhand sample --for score`", "sample_outputs")
    _refuse_unmatched(unmatched, f"row of {cases.name}", f"{sampler} drew from that file")
    return np.array(labels)


def pair_labels(source: Source, answers: ModelAnswers) -> Floats:
    """Return output a's share of each pair, with NaN where there is no label. A label that matches no pair is refused.

    People may have seen a pair either way round, and each way has its own id.
    """
    by_id = read_by_id(source, read_shares, "a, b or tie")
    unmatched = {label_id.lower(): filled for label_id, filled in by_id.items()}
    pair_id = pair_id_function(cases_in(answers.by_prompt.values()), answers.pairs)
    labels = []
    for pair in answers.pairs():
        forward = unmatched.pop(pair_id(pair), None)
        swapped = unmatched.pop(pair_id(pair.swapped()), None)
        if forward and swapped and forward.label != 1 - swapped.label:
            raise conflict(forward.row, swapped.row)
        if forward:
            labels.append(forward.label)
        elif swapped:
            labels.append(1 - swapped.label)
        else:
            labels.append(math.nan)
    sampler = as_typed("`evenhand sample`", "sample_pairs")
    origin = f"{sampler} drew from the same answers and models: a pair's id changes with either answer"
    _refuse_unmatched(unmatched, "pair of these answers", origin)
    return np.array(labels)


def read_by_id(
    source: Source, read_labels: Callable[[Sequence[Row]], list[float | None]], valid_labels: str
) -> dict[str, FilledRow]:
    """Return the rows that have a label, by id. `valid_labels` tells the user what to write if there are none."""
    table = read_rows(source, ("id", "label"), ("output",))
    rows = list(table)
    by_id: dict[str, FilledRow] = {}
    for row, label in zip(rows, read_labels(rows), strict=True):
        if label is None:
            continue
        label_id = (row.text("id") or "").lstrip("'")  # An apostrophe kept an id that looks like a formula as text.
        first = by_id.setdefault(label_id, FilledRow(row, label))
        if label != first.label:
            raise conflict(first.row, row)
    if not by_id:
        raise InputError(f"{table.name} has no labels yet. Write {valid_labels} in its label column.")
    return by_id


def _check_same_output(row: Row, case: Case, source_name: str) -> None:
    """Refuse a row whose output, if it has one, is not the case's."""
    text = row.text("output")
    if text and comparable_text(text) not in map(comparable_text, (case.output, case.shown("output"))):
        raise row.error(
            f"its output is not the one that has id {case.id!r} in {source_name}. Label a new sample or, if "
            "only a spreadsheet changed the text, delete the output column."
        )


def conflict(first: Row, second: Row) -> InputError:
    """Return the error for two rows that give one output or pair different labels."""
    return second.error(
        f"a conflicting duplicate: its label conflicts with that of row {first.number}, for the same id or pair. "
        "Keep one."
    )


def _refuse_unmatched(unmatched: dict[str, FilledRow], expected: str, origin: str) -> None:
    if not unmatched:
        return
    label_id = next(iter(unmatched))
    raise unmatched[label_id].row.error(
        f"the id {shorten(label_id, 40)!r} matches no {expected} ({counted(len(unmatched), 'id')} in all). "
        f"Label a table that {origin}."
    )
