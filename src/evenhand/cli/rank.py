"""`evenhand rank`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import By, ReadingOptions, input_paths, with_options
from evenhand.cli.targets import TargetOptions
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.text import counted


@with_options
def rank(
    targets: TargetOptions,
    reading: ReadingOptions,
    options: JudgeOptions,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Rows of prompt, model and output, or prompt and a column a model."),
    ],
    votes: Annotated[
        bool, typer.Option("--votes", help="The file has model_a, model_b, winner and optionally prompt_id. No judge.")
    ] = False,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one answer better.")] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Rank only these. Repeat it.")] = None,
    adaptive: Annotated[
        bool, typer.Option("--adaptive", help="Drop beaten models, and stop when one is left.")
    ] = False,
    control: Annotated[Control | None, typer.Option(help="Also rank as if all answers were equally long.")] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A filled-in `evenhand sample`, to correct the win rates. Repeatable."),
    ] = None,
    preferences: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write prompt, chosen, rejected rows as .jsonl.")
    ] = None,
    best_vs_worst: Annotated[
        bool, typer.Option("--best-vs-worst", help="Write only each prompt's best answer against its worst.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="For --sample, --adaptive and the intervals.")] = 0,
    by: By = None,
) -> None:
    """Rank models by their answers, or by existing votes.

    \b
    Examples:
      evenhand rank answers.csv --judge local
      evenhand rank answers.csv --judge gpt-6-luna --budget 2 --adaptive
      evenhand rank --votes votes.csv
    """
    from evenhand.data.files import check_writable
    from evenhand.jobs.rank.job import rank_models
    from evenhand.jobs.rank.votes import rank_votes
    from evenhand.report.terminal import note

    need_answers = {
        "--judge": options.judge,
        "--criteria": criteria,
        "--model": model,
        "--target": targets.target,
        "--resume": targets.resume,
        "--adaptive": adaptive,
        "--labels": labels,
        "--preferences": preferences,
        "--batch": options.batch,
    }
    if votes and (stray := [flag for flag, value in need_answers.items() if value]):
        raise InputError(f"{stray[0]} does not go with --votes, which judges nothing.")
    if adaptive and options.batch:
        raise InputError("--adaptive chooses each pair from the verdicts so far, so it cannot use --batch.")
    if best_vs_worst and not preferences:
        raise InputError("--best-vs-worst chooses the rows that --preferences FILE writes. Give that too.")
    if preferences:
        check_writable(preferences, inputs=input_paths(files, *labels or (), *options.files, *targets.files))
    with command_run(options, "rank", files, has_targets=bool(targets.target), output=preferences) as command:
        if votes:
            ranking = command.run_job(rank_votes, files, control=control, seed=seed, by=by, **reading.keywords)
        else:
            rank = partial(rank_models, criteria=criteria, models=model or (), adaptive=adaptive, labels=labels)
            rank = partial(rank, targets=targets.resolve(), resume=targets.resume)
            ranking = command.run_job(
                rank, files, options.resolve_judge(), control=control, seed=seed, by=by, **reading.keywords
            )
        if preferences and ranking.coverage:  # A run that judged nothing must not wipe an earlier export.
            written = ranking.save_preferences(preferences, best_vs_worst=best_vs_worst)
            note(f"Wrote {counted(written, 'preference')} to {preferences}.")
        command.finish(ranking)
