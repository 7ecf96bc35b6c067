"""Defines `evenhand why`, which finds the causes of a run's failures."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import RunId, with_options


@partial(with_options, without=["batch"])  # Each step waits for the last.
def why(
    options: JudgeOptions,
    run: RunId = None,
    against: Annotated[str | None, typer.Option(metavar="RUN", help="Say which causes grew since this run.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the causes as .json, to edit.")] = None,
    causes: Annotated[Path | None, typer.Option(metavar="FILE", help="Use saved causes, and propose none.")] = None,
    proposer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Proposes the causes. [default: the judge's model]")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only the failures on this metric. Repeatable.")
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only this target's or model's.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Where to look for the commonest slice. Repeatable.")
    ] = None,
    shows: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A further column that the models see. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another number gets another proposal.")] = 0,
) -> None:
    """Find why a run's cases failed, and which causes have grown.

    A model proposes a few causes, and every failure is sorted into them. One that is as common among passes is dropped.

    \b
    Examples:
      evenhand why --judge gpt-6-luna --output causes.json
      evenhand why --causes causes.json --against 20260105-093000-1a2b3c
    """
    from evenhand.jobs.causes.job import find_causes
    from evenhand.jobs.causes.outcomes import RUN_KIND

    with command_run(options, RUN_KIND, [Path(run)] if run else []) as command:
        found = command.run_job(
            find_causes,
            run,
            options.resolve_judge(),
            against=against,
            causes=causes,
            output=output,
            proposer=proposer,
            metric=metric,
            target=target,
            by=by,
            shows=shows,
            seed=seed,
        )
        command.finish(found, results=found.results())
