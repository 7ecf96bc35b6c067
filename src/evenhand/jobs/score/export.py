"""Writing a scoring's rows to a file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from evenhand.data.cases.escapes import ESCAPED_COLUMN, with_escaped_column
from evenhand.data.files import write_rows
from evenhand.data.files.writing import flatten_row, holds_objects
from evenhand.jobs.score.result import Scores
from evenhand.judging.metrics.expectations import shown_result
from evenhand.judging.results.scores import ScoredCase

_QUESTION_FIELDS = ("id", "model", "trial", "prompt_id", "system", "input", "context", "expected", "trajectory")


def write_scores(path: Path, scores: Scores) -> None:
    """Write a row for each case and metric. If targets made the outputs, write a file of answers with their scores."""
    if not scores.targets:
        write_rows(path, scores.results() if holds_objects(path) else map(flatten_row, scores.results()))
    elif holds_objects(path):
        # Further columns are at the top too, where a reader of the file looks for them.
        write_rows(path, ({**row["metadata"], **row} for row in _answer_rows(scores.cases)))
    else:
        write_rows(path, map(_flat_row, _answer_rows(scores.cases)))


def _flat_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row for a spreadsheet. Only a file in which some text needs an apostrophe has the column for that."""
    flat = flatten_row(row)
    escaped = with_escaped_column(flat)
    return escaped if escaped[ESCAPED_COLUMN] else flat


def _answer_rows(items: Iterable[ScoredCase]) -> Iterator[dict[str, Any]]:
    for _, of_one_output in groupby(items, key=lambda item: (item.case.id, item.case.model, item.case.trial)):
        yield _answer_row(list(of_one_output))


def _answer_row(items: Sequence[ScoredCase]) -> dict[str, Any]:
    """Return one output with its question and its results. Of several metrics, each column starts with one's name."""
    case = items[0].case.as_given(as_text=True)
    row = {name: getattr(case, name) for name in _QUESTION_FIELDS if getattr(case, name) is not None}
    row["output"] = None if case.fault else case.output
    for item in items:
        result = shown_result(item.case, item.result)
        if len(items) > 1:
            metric = result.pop("metric")
            result = {f"{metric}.{name}": value for name, value in result.items()}
        row |= result
    return row | {"metadata": case.metadata}
