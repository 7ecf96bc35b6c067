"""Defines the options that say what outputs are judged on, and turns them into metrics."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.garbage import keep_last_collection
from evenhand.core.defaults import Turns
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
TurnsOption = Annotated[
    Turns, typer.Option("--turns", help="In a conversation, judge the last turn, or all and keep the worst.")
]


@dataclass(frozen=True)
class ToolOptions:
    """The options of the metrics of tool calls."""

    ignore_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A tool whose calls do not count, or a pattern such as 'get_*'. Repeatable."),
    ] = None
    allow_extra: Annotated[
        bool, typer.Option("--allow-extra", help="Tool calls that were not expected do not count against.")
    ] = False
    partial_arguments: Annotated[
        bool, typer.Option("--partial-arguments", help="A tool call may have more arguments than those expected.")
    ] = False

    def applied_to(self, metrics: "list[MetricLike]") -> "list[MetricLike]":
        """Return the metrics with these options on each built-in metric of tool calls."""
        if self == ToolOptions():
            return metrics
        from evenhand.judging.metrics.registry import BUILT_IN
        from evenhand.judging.metrics.tools import ToolCorrectness

        changed = list(metrics)
        for place, metric in enumerate(metrics):
            named = BUILT_IN.get(metric) if isinstance(metric, str) else None
            if isinstance(named, ToolCorrectness):
                changed[place] = ToolCorrectness(
                    ignore=self.ignore_tool or (),
                    allow_extra=self.allow_extra or named.allow_extra,
                    ordered=named.ordered,
                    partial_arguments=self.partial_arguments,
                )
        if changed == metrics:
            raise InputError(
                "--ignore-tool, --allow-extra and --partial-arguments go with --metric tool_correctness, "
                "tool_correctness_ordered or tool_recall."
            )
        return changed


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
    """Import a metric that is given as module:function or file.py:function. Any other name is left for the job."""
    if ":" not in name:
        return name
    from evenhand.jobs.targets.functions.importing import import_reference

    keep_last_collection()
    own_path = list(sys.path)
    with redirect_stdout(sys.stderr):  # What a module prints on import must not spoil --json.
        metric: MetricLike = import_reference(name, "metric")
    sys.path[:] = dict.fromkeys([*own_path, *sys.path])  # The user's files must not hide a library of ours.
    return metric
