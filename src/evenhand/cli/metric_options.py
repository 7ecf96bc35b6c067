"""Defines the options that say what outputs are judged on, and turns them into metrics."""

import pkgutil
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.garbage import keep_last_collection
from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.judging.metrics.registry import MetricLike

_SCORED_CHOICE = re.compile(r"(.*[^<>\s]) *= *(-?\d*\.?\d+)")  # It matches "yes=1", but not "age>=18".

Shows = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A further column that rubrics and classifiers see. Repeatable."),
]
Classify = Annotated[str | None, typer.Option(metavar="QUESTION", help="Have the judge answer with one --choice.")]
Choices = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL[=SCORE]", help="Repeatable. Without scores, labels are held against expected."),
]
ChecklistPath = Annotated[
    Path | None, typer.Option("--checklist", metavar="FILE", help="Yes-or-no items, the same for all rows.")
]
LabelScale = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The scale of people's labels, such as 1 5.")
]
Criteria = Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")]
Threshold = Annotated[float | None, typer.Option(metavar="SCORE", help="The pass mark, from 0 to 1.")]


def metrics_from_options(
    *,
    names: list[str] | None,
    rubrics: list[str] | None,
    shows: list[str] | None,
    checklist: Path | None = None,
    classify: str | None = None,
    choices: list[str] | None = None,
) -> "list[MetricLike]":
    """Return the metrics that the options ask for: those named, then the rubrics, the classifier and the checklist."""
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.judging.metrics.classifier import Classifier
    from evenhand.judging.metrics.rubric import Rubric

    if shows and not (rubrics or classify):
        raise InputError("--shows gives a column to a --rubric or to --classify, and there is none.")
    questions: list[MetricLike] = [Rubric(text, shows=shows or ()) for text in rubrics or []]
    if classify is not None or choices:
        if classify is None or choices is None or len(choices) < 2:
            raise InputError("--classify QUESTION goes with --choice LABEL, once for each of two or more labels.")
        questions.append(Classifier(classify, _parse_choices(choices), shows=shows or ()))
    metrics = [*map(_resolve_metric, names or []), *questions]
    if checklist:
        metrics.append(Checklist.load(checklist))
    return metrics


def _parse_choices(choices: list[str]) -> list[str] | dict[str, float]:
    """Return each label with its score if the choices are written LABEL=SCORE, and otherwise the plain labels."""
    scores = {}
    for choice in choices:
        if match := _SCORED_CHOICE.fullmatch(choice):
            scores[match[1]] = float(match[2])
    if 0 < len(scores) < len(choices):
        raise InputError("Give a score to every --choice, once, as in --choice yes=0 --choice no=1, or to none.")
    return scores or choices


def _resolve_metric(name: str) -> "MetricLike":
    """Import a metric that is given as module:function. A built-in metric's name is left for the job to look up."""
    if ":" not in name:
        return name
    keep_last_collection()
    sys.path.append(str(Path.cwd()))
    try:
        metric: MetricLike = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The metric {name} cannot be imported: {error}.") from None
    return metric
