"""Defines `evenhand compare`, which says whether a new version is better than an old one."""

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
    ToolOptions,
    TurnsOption,
    metrics_from_options,
)
from evenhand.cli.options import GateBy, MaxDrop, ReadingOptions, input_paths, with_options
from evenhand.cli.targets import AdaptiveFlag, TargetOptions, Trials, check_adaptive
from evenhand.core.defaults import METRIC_NAMES


@with_options
def compare(
    targets: TargetOptions,
    tools: ToolOptions,
    reading: ReadingOptions,
    options: JudgeOptions,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Questions for the targets or, with no --target, answers as for rank."),
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"{', '.join(METRIC_NAMES)} or module:function. Repeatable. [default: compare pairs]"
        ),
    ] = None,
    rubric: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria. Repeatable.")] = None,
    classify: Classify = None,
    choice: Choices = None,
    shows: Shows = None,
    checklist: ChecklistPath = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Sample the judge N times, and average.")] = 1,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="In a pair, what makes one better.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="With no --target, the file's models, baseline first.")
    ] = None,
    by: GateBy = None,
    trials: Trials = 1,
    turns: TurnsOption = "last",
    adaptive: AdaptiveFlag = False,
    seed: Annotated[int, typer.Option(metavar="N", help="For --sample, and the order of --adaptive.")] = 0,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 1 if a metric or a slice is worse beyond chance.")
    ] = False,
    max_drop: MaxDrop = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="People's labels, from `evenhand sample`, to correct changes. Repeatable."),
    ] = None,
    label_scale: LabelScale = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the cases as .csv, .tsv, .json or .jsonl.")
    ] = None,
) -> None:
    """Say whether the last target is better than the first, and where it is worse.

    \b
    Examples:
      evenhand compare questions.jsonl --target bot:v1 --target bot:v2 --metric answer_correctness --by category
      evenhand compare questions.jsonl --target gpt-5.4-mini --target claude-haiku-5-5 --judge gpt-5.4 --adaptive
      evenhand compare answers.csv --model v1 --model v2 --judge local
    """
    from evenhand.data.files import check_writable, write_rows
    from evenhand.data.files.writing import flatten_row, holds_objects
    from evenhand.jobs.compare.job import compare_targets

    check_adaptive(adaptive, options.batch)
    if output:
        check_writable(output, inputs=input_paths(files, *labels or (), checklist, *options.files, *targets.files))
    metrics = metrics_from_options(
        names=metric, rubrics=rubric, shows=shows, checklist=checklist, classify=classify, choices=choice
    )
    metrics = tools.applied_to(metrics)
    with command_run(options, "compare", files, has_targets=bool(targets.target), output=output) as command:
        result = command.run_job(
            compare_targets,
            files,
            targets.resolve(),
            metrics,
            options.resolve_judge(),
            criteria=criteria,
            models=model,
            repeats=repeats,
            trials=trials,
            resume=targets.resume,
            turns=turns,
            adaptive=adaptive,
            seed=seed,
            fail_on_regression=fail_on_regression,
            max_drop=max_drop,
            labels=labels,
            label_scale=label_scale,
            by=by,
            **reading.keywords,
        )
        if output and result.coverage:  # A run that judged nothing must not wipe an earlier export.
            write_rows(output, result.results() if holds_objects(output) else map(flatten_row, result.results()))
        command.finish(result, results=result.results())
