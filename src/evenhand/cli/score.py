"""Defines `evenhand score`, which scores outputs against metrics."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.metric_options import (
    ChecklistPath,
    Choices,
    Classify,
    LabelScale,
    Shows,
    Threshold,
    ToolOptions,
    TurnsOption,
    metrics_from_options,
)
from evenhand.cli.options import By, ReadingOptions, Seed, input_paths, with_options
from evenhand.cli.targets import AdaptiveFlag, TargetOptions, Trials, check_adaptive
from evenhand.core.defaults import METRIC_NAMES


@with_options
def score(
    targets: TargetOptions,
    tools: ToolOptions,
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
    threshold: Threshold = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Sample the judge N times, and average.")] = 1,
    fail_under: Annotated[float | None, typer.Option(metavar="MEAN", help="Exit 1 if a mean is lower.")] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows as .csv, .tsv, .json or .jsonl.")
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="People's labels, from `evenhand sample`, to correct the mean. Repeatable."),
    ] = None,
    label_scale: LabelScale = None,
    by: By = None,
    trials: Trials = 1,
    turns: TurnsOption = "last",
    adaptive: AdaptiveFlag = False,
    seed: Seed = 0,
) -> None:
    """Score outputs against metrics or a rubric.

    \b
    Example:
      evenhand score outputs.jsonl --metric faithfulness --judge local
    """
    from evenhand.data.files import check_writable
    from evenhand.jobs.score.export import write_scores
    from evenhand.jobs.score.job import score_file

    check_adaptive(adaptive, options.batch)
    if output:
        check_writable(output, inputs=input_paths(files, *labels or (), checklist, *options.files, *targets.files))
    metrics = metrics_from_options(
        names=metric, rubrics=rubric, shows=shows, checklist=checklist, classify=classify, choices=choice
    )
    metrics = tools.applied_to(metrics)
    with command_run(options, "score", files, has_targets=bool(targets.target), output=output) as command:
        scores = command.run_job(
            score_file,
            files,
            metrics,
            options.resolve_judge(),
            targets=targets.resolve(),
            resume=targets.resume,
            threshold=threshold,
            repeats=repeats,
            labels=labels,
            label_scale=label_scale,
            trials=trials,
            turns=turns,
            adaptive=adaptive,
            fail_under=fail_under,
            by=by,
            seed=seed,
            **reading.keywords,
        )
        if output and scores.scored:  # A run that scored nothing must not wipe an earlier export.
            write_scores(output, scores)
        command.finish(scores, results=scores.results())
