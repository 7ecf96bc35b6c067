"""Defines `evenhand run`, which runs a suite file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.garbage import keep_last_collection
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import BaselinePath, Conditions, MaxDrop, SampleSize, Seed, parse_where, with_options


@with_options
def run(
    options: JudgeOptions,
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="The suite.")] = Path("evals.yaml"),
    trials: Annotated[int | None, typer.Option(metavar="N", help="Run each target N times on each case.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Reuse the outputs of this suite's last run, if it did not finish.")
    ] = False,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Gate on the baseline, and not on every case passing.")
    ] = False,
    where: Conditions = None,
    sample: SampleSize = None,
    seed: Seed = 0,
    max_drop: MaxDrop = None,
    baseline: BaselinePath = None,
) -> None:
    """Run a suite's cases against its targets, and exit with 1 if its gate is not met.

    \b
    Examples:
      evenhand run
      evenhand run support.yaml --trials 5 --max-drop 0.05
    """
    from evenhand.jobs.suite.job import LoadedSuite

    with command_run(options, "run", [file], has_targets=True) as command:
        with redirect_stdout(sys.stderr):  # What a metric's module prints on import must not spoil --json.
            suite = LoadedSuite.load(file, options.resolve_judge())
        if any(":" in (metric.name or "") for metric in suite.suite.metrics):
            keep_last_collection()
        result = command.run_job(
            suite.run,
            trials=trials,
            resume=resume,
            where=parse_where(where),
            sample=sample,
            seed=seed,
            fail_on_regression=fail_on_regression,
            max_drop=max_drop,
            baseline=baseline,
        )
        command.finish(result, results=result.results())
