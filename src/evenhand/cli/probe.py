"""`evenhand probe`."""

from functools import partial
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.metric_options import ChecklistPath, Shows, metrics_from_options
from evenhand.cli.options import ReadingOptions, Seed, with_options
from evenhand.cli.sample import Files
from evenhand.core.defaults import PROBE_NAMES, PROBE_SIZE
from evenhand.core.errors import InputError


@with_options
def probe(
    reading: ReadingOptions,
    options: JudgeOptions,
    files: Files,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="What outputs are scored on.")] = None,
    rubric: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria for that.")] = None,
    shows: Shows = None,
    checklist: ChecklistPath = None,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")] = None,
    size: Annotated[int, typer.Option("--size", "-n", metavar="N", help="How many outputs to change.")] = PROBE_SIZE,
    only: Annotated[
        list[str] | None, typer.Option("--probe", metavar="NAME", help=f"Only {', '.join(PROBE_NAMES)}. Repeatable.")
    ] = None,
    seed: Seed = 0,
    fail_on_weakness: Annotated[bool, typer.Option("--fail-on-weakness", help="Exit 1 if a probe fails.")] = False,
) -> None:
    """Find what fools a judge, with no labels.

    Outputs are changed in ways that should not help, and in ways that must hurt.

    \b
    Examples:
      evenhand probe outputs.csv --rubric "Is the answer correct?" --judge gpt-6-luna
      evenhand probe answers.csv --criteria "Which is more helpful?" --judge gpt-6-luna
    """
    from evenhand.jobs.trust.probe.job import probe_judge

    metrics = metrics_from_options(names=metric, rubrics=rubric, shows=shows, checklist=checklist)
    if len(metrics) > 1:
        raise InputError("A judge is probed on one question at a time: give one --metric, --rubric or --checklist.")
    job = partial(probe_judge, metric=metrics[0] if metrics else None, criteria=criteria, n=size, probes=only)
    with command_run(options, "probe", files) as command:
        found = command.run_job(
            job, files, options.resolve_judge(), seed=seed, fail_on_weakness=fail_on_weakness, **reading.keywords
        )
        command.finish(found)
