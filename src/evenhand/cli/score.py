"""`evenhand score`."""

import pkgutil
import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.garbage import keep_last_collection
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import By, ReadingOptions, input_paths, with_options
from evenhand.cli.targets import AdaptiveFlag, TargetOptions, check_adaptive
from evenhand.core.defaults import METRIC_NAMES
from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.judging.metrics.registry import MetricLike

_SCORED_CHOICE = re.compile(r"(.*[^<>\s]) *= *(-?\d*\.?\d+)")  # Not "age>=18".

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


@with_options
def score(
    targets: TargetOptions,
    reading: ReadingOptions,
    options: JudgeOptions,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Rows with output, and optionally id, input, context and expected."),
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{', '.join(METRIC_NAMES)} or module:function. Repeatable."),
    ] = None,
    rubric: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria. Repeatable.")] = None,
    classify: Classify = None,
    choice: Choices = None,
    shows: Shows = None,
    checklist: ChecklistPath = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="The pass mark, from 0 to 1.")] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Sample the judge N times, and average.")] = 1,
    fail_under: Annotated[float | None, typer.Option(metavar="MEAN", help="Exit 1 if a mean is lower.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows as .csv or .jsonl.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="People's labels, from `evenhand sample`, to correct the mean.")
    ] = None,
    label_scale: LabelScale = None,
    by: By = None,
    adaptive: AdaptiveFlag = False,
) -> None:
    """Score outputs against metrics or a rubric.

    \b
    Example:
      evenhand score outputs.jsonl --metric faithfulness --judge local
    """
    from evenhand.data.files import check_writable, write_rows
    from evenhand.data.files.writing import flatten_row, holds_objects
    from evenhand.jobs.score.job import score_file

    check_adaptive(adaptive, options.batch)
    if output:
        check_writable(output, inputs=input_paths(files, labels, checklist))
    metrics = metrics_from_options(
        names=metric, rubrics=rubric, shows=shows, checklist=checklist, classify=classify, choices=choice
    )
    with command_run(options, "score", files) as command:
        score = partial(score_file, threshold=threshold, repeats=repeats, labels=labels, label_scale=label_scale)
        score = partial(score, targets=targets.resolve(), adaptive=adaptive, fail_under=fail_under)
        scores = command.run_job(score, files, metrics, options.resolve_judge(), by=by, **reading.keywords)
        if output and scores.scored:  # A run that scored nothing must not wipe an earlier export.
            write_rows(output, scores.results() if holds_objects(output) else map(flatten_row, scores.results()))
        command.finish(scores, results=scores.results())


def metrics_from_options(
    names: list[str] | None,
    rubrics: list[str] | None,
    shows: list[str] | None,
    checklist: Path | None = None,
    classify: str | None = None,
    choices: list[str] | None = None,
) -> "list[MetricLike]":
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.judging.metrics.classifier import Classifier
    from evenhand.judging.metrics.rubric import Rubric

    if shows and not (rubrics or classify):
        raise InputError("--shows gives a column to a --rubric or to --classify, and there is none.")
    own: list[MetricLike] = [Rubric(text, shows=shows or ()) for text in rubrics or []]
    if classify is not None or choices:
        if classify is None or len(choices or ()) < 2:
            raise InputError("--classify QUESTION goes with --choice LABEL, once for each of two or more labels.")
        own.append(Classifier(classify, _choices(choices or []), shows=shows or ()))
    return [*map(_metric_named, names or []), *own, *([Checklist.load(checklist)] if checklist else [])]


def _choices(given: list[str]) -> list[str] | dict[str, float]:
    scored = {match[1]: float(match[2]) for each in given if (match := _SCORED_CHOICE.fullmatch(each))}
    if 0 < len(scored) < len(given):
        raise InputError("Give a score to every --choice, once, as in --choice yes=0 --choice no=1, or to none.")
    return scored or given


def _metric_named(name: str) -> "MetricLike":
    if ":" not in name:
        return name
    keep_last_collection()
    sys.path.append(str(Path.cwd()))
    try:
        found: MetricLike = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The metric {name} cannot be imported: {error}.") from None
    return found
