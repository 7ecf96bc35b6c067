"""Defines `evenhand run`, which runs a suite file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.garbage import keep_last_collection
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import (
    BaselinePath,
    Conditions,
    MaxDrop,
    SampleSize,
    Seed,
    input_paths,
    parse_where,
    with_options,
)

if TYPE_CHECKING:
    from evenhand.jobs.compare.result import TargetComparison
    from evenhand.jobs.score.result import Scores


@with_options
def run(
    options: JudgeOptions,
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="The suite.")] = Path("evals.yaml"),
    trials: Annotated[int | None, typer.Option(metavar="N", help="Run each target N times on each case.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the last run, if it was cut short or lost cases to an outage.")
    ] = False,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Require a baseline, as well as the rest of the gate.")
    ] = False,
    where: Conditions = None,
    sample: SampleSize = None,
    seed: Seed = 0,
    max_drop: MaxDrop = None,
    baseline: BaselinePath = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the trials as .csv, .tsv, .json or .jsonl.")
    ] = None,
) -> None:
    """Run a suite's cases against its targets, and exit with 1 if its gate is not met.

    \b
    Examples:
      evenhand run
      evenhand run support.yaml --trials 5 --max-drop 0.05
    """
    from evenhand.data.files.writing import check_writable
    from evenhand.jobs.suite.job import LoadedSuite

    with command_run(options, "run", [file], has_targets=True, output=output) as command:
        with redirect_stdout(sys.stderr):  # What a metric's module prints on import must not spoil --json.
            suite = LoadedSuite.load(file, options.resolve_judge(), name=None, is_whole=not where and sample is None)
        if output:
            check_writable(output, inputs=input_paths(suite.files, baseline, *options.files))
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
        if output and result.coverage:  # A run that judged nothing must not wipe an earlier export.
            _write(output, result)
        command.finish(result, results=result.results())


def _write(path: Path, result: "Scores | TargetComparison") -> None:
    """Write the rows that `score --target` would, or for several targets those that `compare` would."""
    from evenhand.data.files.writing import flatten_row, holds_objects, write_rows
    from evenhand.jobs.score.export import write_scores
    from evenhand.jobs.score.result import Scores

    if isinstance(result, Scores):
        write_scores(path, result)
    else:
        write_rows(path, result.results() if holds_objects(path) else map(flatten_row, result.results()))
