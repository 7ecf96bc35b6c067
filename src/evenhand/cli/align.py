"""`evenhand align`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.audit import Conditions, Criteria, RecordedScale, Threshold, conditions_in
from evenhand.cli.options import ReadingOptions, with_options
from evenhand.cli.score import Choices, Classify, LabelScale, Shows, metrics_named
from evenhand.cli.session import Judging
from evenhand.core.defaults import ALIGN_HOLDOUT, Stage
from evenhand.core.errors import InputError


@partial(with_options, without=["batch"])  # Each step of the search waits for the last.
def align(
    reading: ReadingOptions,
    options: Judging,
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
    seed: Annotated[int, typer.Option(metavar="N", help="For the split and the search.")] = 0,
    threshold: Threshold = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Calibrate on recorded verdicts, as for audit, with no call.")
    ] = None,
    scale: RecordedScale = None,
    label_scale: LabelScale = None,
    where: Conditions = None,
) -> None:
    """Make a judge agree with people's labels, and prove it on labels that it never saw.

    \b
    Example:
      evenhand align labels.csv --rubric "Is the reply helpful?" --judge gpt-6-luna --output judge.json
      evenhand score replies.csv --rubric "Is the reply helpful?" --judge judge.json
    """
    from evenhand.jobs.trust.align.job import align_judge

    questions = metrics_named(metric, rubric, shows, None, classify, choice)
    if len(questions) > 1:
        raise InputError("Labels answer one question, so give one --metric, --rubric or --classify.")
    with options.session("align", labels) as session:
        job = partial(align_judge, labels, session.judge(), metric=next(iter(questions), None), criteria=criteria)
        job = partial(job, proposer=proposer, up_to=up_to, holdout=holdout, seed=seed, threshold=threshold)
        job = partial(job, verdicts=verdicts, scale=scale, label_scale=label_scale, where=conditions_in(where or []))
        result = session.work(job, output=output, **reading.keywords)
        session.finish(result, results=result.results())
