"""Defines `evenhand sample`, which draws cases for people to label."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli.options import Json, ReadingOptions, print_json, with_options
from evenhand.core.errors import InputError
from evenhand.core.text import counted


class Purpose(StrEnum):
    SCORE = "score"
    RANK = "rank"


Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="A file that `score` or `rank` reads.")]
Size = Annotated[int, typer.Option("--size", "-n", metavar="N", help="How many to draw.")]
For = Annotated[
    Purpose | None, typer.Option("--for", help="Outputs to score or pairs to rank. [default: by the columns]")
]
Models = Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="As for `rank`. Repeatable.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Another number draws another sample.")]


@with_options
def sample(
    reading: ReadingOptions,
    files: Files,
    size: Size = 100,
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv or .jsonl file.")] = Path("labels.csv"),
    job: For = None,
    model: Models = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Draw a blind random sample for people to label. Their labels then correct `score` or `rank`.

    \b
    Example:
      evenhand sample outputs.csv -n 100 --output labels.csv
      evenhand score outputs.csv --metric faithfulness --labels labels.csv
    """
    from evenhand.data.files import check_writable
    from evenhand.jobs.labels.sampling import sample_outputs, sample_pairs
    from evenhand.jobs.labels.tables import write_table
    from evenhand.report.terminal import say

    check_writable(output, inputs=files)
    if output.exists() and output.stat().st_size:
        raise InputError(f"{output} already exists, and may hold labels. Choose another name with --output.")
    job = purpose_of(files, job, model, reading.keywords)
    draw = partial(sample_pairs, models=model) if job is Purpose.RANK else sample_outputs
    rows = draw(files, size, seed, **reading.keywords)
    write_table(output, rows)
    if json:
        print_json({"output": str(output), "for": job, "rows": len(rows)})
        return
    noun, answers = ("pair", "a, b or tie") if job is Purpose.RANK else ("output", "yes or no, or a number")
    say(f"Wrote {counted(len(rows), noun)} to {output}. From the top down, write {answers} in the label column.")
    say(f"Then add --labels {output} to `evenhand {job} {' '.join(map(str, files))}`.")


def purpose_of(
    files: list[Path], job: Purpose | None, models: list[str] | None, reading: dict[str, Any], singly: bool = False
) -> Purpose:
    """Return the job that a sample is for. With `singly`, rows that could go either way are single outputs."""
    from evenhand.jobs.labels.sampling import has_outputs, open_dataset
    from evenhand.report.terminal import note

    if models and job is Purpose.SCORE:
        raise InputError("--model chooses the models of a ranking, so it does not go with --for score.")
    if job or models:
        return job or Purpose.RANK
    if not singly and open_dataset(files, **reading).has("prompt", "model", "output"):
        note("Note: this file names models, so pairs are drawn. For single outputs, add --for score.")
        return Purpose.RANK
    return Purpose.SCORE if has_outputs(files, **reading) else Purpose.RANK
