"""Defines `evenhand align`, which makes a judge agree with people's labels."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.audit import RecordedScale
from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.metric_options import Choices, Classify, Criteria, LabelScale, Shows, Threshold, metrics_from_options
from evenhand.cli.options import ReadingOptions, input_paths, with_options
from evenhand.core.defaults import ALIGN_HOLDOUT, Stage
from evenhand.core.errors import InputError


@partial(with_options, without=["batch"])  # Each step of the search waits for the last.
def align(
    reading: ReadingOptions,
    options: JudgeOptions,
    labels: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Labelled outputs or pairs, as for audit, with an optional note."),
    ],
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="What single outputs are scored on.")] = None,
    rubric: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria for those.")] = None,
    classify: Classify = None,
    choice: Choices = None,
    shows: Shows = None,
    criteria: Criteria = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the aligned judge as .json.")] = None,
    proposer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Writes the guidelines. [default: the judge's model]")
    ] = None,
    up_to: Annotated[Stage, typer.Option(help="The last thing to try.")] = "guidelines",
    holdout: Annotated[float, typer.Option(metavar="SHARE", help="Of the labels, kept for the check.")] = ALIGN_HOLDOUT,
    seed: Annotated[int, typer.Option(metavar="N", help="For --sample, the split and the search.")] = 0,
    threshold: Threshold = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Calibrate on recorded verdicts, as for audit, with no call.")
    ] = None,
    scale: RecordedScale = None,
    label_scale: LabelScale = None,
) -> None:
    """Make a judge agree with people's labels, and prove it on labels that it never saw.

    \b
    Example:
      evenhand align labels.csv --rubric "Is the reply helpful?" --judge gpt-6-luna --output judge.json
      evenhand score replies.csv --rubric "Is the reply helpful?" --judge judge.json
    """
    from evenhand.data.files.writing import check_not_input
    from evenhand.jobs.trust.align.job import align_judge

    if output:
        check_not_input(output, input_paths(labels, verdicts, *options.files))
    questions = metrics_from_options(names=metric, rubrics=rubric, shows=shows, classify=classify, choices=choice)
    if len(questions) > 1:
        raise InputError("Labels answer one question, so give one --metric, --rubric or --classify.")
    with command_run(options, "align", labels, output=output) as command:
        result = command.run_job(
            align_judge,
            labels,
            options.resolve_judge(),
            metric=questions[0] if questions else None,
            criteria=criteria,
            proposer=proposer,
            up_to=up_to,
            holdout=holdout,
            seed=seed,
            threshold=threshold,
            verdicts=verdicts,
            scale=scale,
            label_scale=label_scale,
            output=output,
            **reading.keywords,
        )
        command.finish(result, results=result.results())
