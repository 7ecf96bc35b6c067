"""Defines `evenhand sample`, which draws cases for people to label."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.options import Json, ReadingOptions, Seed, print_json, with_options
from evenhand.core.errors import InputError
from evenhand.core.text import counted

if TYPE_CHECKING:
    from evenhand.jobs.compare.result import TargetComparison


class Purpose(StrEnum):
    SCORE = "score"
    RANK = "rank"
    COMPARE = "compare"


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="A file that `score`, `rank` or `compare` reads, or a comparison's run:ID."),
]
Size = Annotated[int, typer.Option("--size", "-n", metavar="N", help="How many to draw.")]
For = Annotated[
    Purpose | None,
    typer.Option("--for", help="Outputs to score, pairs to rank or cases to compare. [default: by the columns]"),
]
Models = Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="As for `rank`. Repeatable.")]
Keep = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="COLUMN", help="A column to copy for --by. Raters will see it. Repeatable."),
]


@with_options
def sample(
    reading: ReadingOptions,
    files: Files,
    size: Size = 100,
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv, .tsv, .json or .jsonl file.")] = Path(
        "labels.csv"
    ),
    job: For = None,
    model: Models = None,
    keep: Keep = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Draw a blind random sample for people to label. Their labels then correct `score`, `rank` or `compare`.

    \b
    Examples:
      evenhand sample outputs.csv -n 100 --output labels.csv
      evenhand score outputs.csv --metric faithfulness --labels labels.csv
      evenhand sample answers.csv --for compare -n 100 --output labels.csv
    """
    from evenhand.data.files import check_writable
    from evenhand.data.files.writing import holds_objects
    from evenhand.jobs.compare.sampling import sample_cases
    from evenhand.jobs.labels.backup import backup_path
    from evenhand.jobs.labels.samples import sample_outputs, sample_pairs
    from evenhand.jobs.labels.sampling import can_be_ranked
    from evenhand.jobs.labels.tables import LONGEST_CELL, overlong_rows, write_table
    from evenhand.report.terminal import note, say

    check_writable(output, inputs=files)
    if output.exists() and output.stat().st_size:
        raise InputError(f"{output} already exists, and may hold labels. Choose another name with --output.")
    job = purpose_of(files, job, model, reading.keywords)
    comparison = recorded_comparison(files)
    if comparison is not None:
        rows = sample_cases(comparison, size, seed, model, pairs=job is Purpose.RANK, keep=keep, **reading.keywords)
    elif job is Purpose.COMPARE:
        rows = sample_cases(files, size, seed, model, keep=keep, **reading.keywords)
    elif job is Purpose.RANK:
        rows = sample_pairs(files, size, seed, model, keep=keep, **reading.keywords)
    else:
        rows = sample_outputs(files, size, seed, keep=keep, **reading.keywords)
    write_table(output, rows)
    backup_path(output).unlink(missing_ok=True)  # The labels of a file that was deleted are not this sample's.
    if not holds_objects(output) and (overlong := overlong_rows(rows)):
        note(
            f"Note: Excel cuts a cell at {LONGEST_CELL:,} characters, and {output} has a longer one in "
            f"{counted(len(overlong), 'row')}, starting at row {overlong[0]}. The file holds the whole text. "
            "For raters to see it all, use `evenhand label`."
        )
    if json:
        print_json({"output": str(output), "for": job, "rows": len(rows)})
        return
    noun, answers = ("pair", "a, b or tie") if job is Purpose.RANK else ("output", "yes or no, or a number")
    say(f"Wrote {counted(len(rows), noun)} to {output}. From the top down, write {answers} in the label column.")
    if job is Purpose.RANK and comparison is None and not model and not can_be_ranked(files, **reading.seeded(seed)):
        say(f"Then measure a judge against them with `evenhand audit {output}`. `rank` cannot use this source.")
    else:
        say(how_to_use(output, files, job, model, comparison, reading.flags(seed)))


def how_to_use(
    labels: Path,
    files: list[Path],
    job: Purpose,
    models: list[str] | None,
    comparison: "TargetComparison | None",
    selection: list[str],
) -> str:
    """Return a sentence that says which command takes a sample's labels. `selection` is the flags that chose rows."""
    if comparison is not None:
        targets = [word for name in comparison.targets for word in ("--target", f"{files[0]}:{name}")]
        return f"Then add --labels {labels} to `evenhand compare`, with the same outputs: {shlex.join(targets)}"
    chosen = [word for name in models or () for word in ("--model", name)]
    words = " ".join([*map(str, files), *chosen, *map(shlex.quote, selection)])
    return f"Then add --labels {labels} to `evenhand {job} {words}`."


def recorded_comparison(files: list[Path]) -> "TargetComparison | None":
    """Return the comparison that `run:ID` names, or None if the arguments are files."""
    run_id = _run_id(files)
    if run_id is None:
        return None
    from evenhand.jobs.compare.result import TargetComparison
    from evenhand.jobs.stored_runs import load_run

    found = [each for each in load_run(run_id).evaluations if isinstance(each, TargetComparison)]
    if not found:
        raise InputError(f"The run {run_id} holds no comparison. Give the id of a run of `evenhand compare`.")
    if len(found) > 1:
        raise InputError(f"The run {run_id} holds {len(found)} comparisons. In Python, give one to `sample_cases`.")
    return found[0]


def _run_id(files: list[Path]) -> str | None:
    runs = [str(each) for each in files if str(each).startswith("run:")]
    if runs and len(files) > 1:
        raise InputError(f"A sample is drawn from one recorded comparison, so give {runs[0]} alone.")
    return runs[0].removeprefix("run:") if runs else None


def purpose_of(
    files: list[Path], job: Purpose | None, models: list[str] | None, reading: dict[str, Any], singly: bool = False
) -> Purpose:
    """Return the job that a sample is for. With `singly`, rows that could go either way are single outputs."""
    from evenhand.jobs.labels.sampling import has_outputs, open_dataset
    from evenhand.report.terminal import note

    if models and job is Purpose.SCORE:
        raise InputError("--model chooses the models of a ranking, so it does not go with --for score.")
    if _run_id(files) is not None:
        if job is Purpose.SCORE:
            raise InputError("A recorded comparison is sampled --for compare or, as pairs, --for rank.")
        return job or Purpose.COMPARE
    if job or models:
        return job or Purpose.RANK
    if not singly and open_dataset(files, **reading).has("prompt", "model", "output"):
        note("Note: this file names models, so pairs are drawn. For single outputs, add --for score or compare.")
        return Purpose.RANK
    return Purpose.SCORE if has_outputs(files, **reading) else Purpose.RANK
