"""`evenhand sample`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli.options import Json, ReadingOptions, print_json, with_options
from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.datasets import Dataset, check_writable, write_rows
from evenhand.datasets.columns import Columns
from evenhand.display.terminal import note, say
from evenhand.labels.sampling import sample_outputs, sample_pairs


class Purpose(StrEnum):
    SCORE = "score"
    RANK = "rank"


@with_options
def sample(
    reading: ReadingOptions,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="A file that `score` or `rank` reads.")],
    size: Annotated[int, typer.Option("--size", "-n", metavar="N", help="How many to draw.")] = 100,
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv or .jsonl file.")] = Path("labels.csv"),
    job: Annotated[
        Purpose | None, typer.Option("--for", help="Outputs to score or pairs to rank. [default: by the columns]")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="As for `rank`. Repeatable.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another number draws another sample.")] = 0,
    json: Json = False,
) -> None:
    """Draw a blind random sample for people to label. Their labels then correct `score` or `rank`.

    \b
    Example:
      evenhand sample outputs.csv -n 100 --output labels.csv
      evenhand score outputs.csv --metric faithfulness --labels labels.csv
    """
    check_writable(output, inputs=files)
    if output.exists() and output.stat().st_size:
        raise InputError(f"{output} already exists, and may hold labels. Choose another name with --output.")
    if model and job is Purpose.SCORE:
        raise InputError("--model chooses the models of a ranking, so it does not go with --for score.")
    job = job or (Purpose.RANK if model else _purpose(files, reading.keywords))
    draw = partial(sample_pairs, models=model) if job is Purpose.RANK else sample_outputs
    rows = draw(files, size, seed, **reading.keywords)
    write_rows(output, rows)
    if json:
        print_json({"output": str(output), "for": job, "rows": len(rows)})
        return
    noun, answers = ("pair", "a, b or tie") if job is Purpose.RANK else ("output", "yes or no, or a number")
    say(f"Wrote {counted(len(rows), noun)} to {output}. From the top down, write {answers} in the label column.")
    say(f"Then add --labels {output} to `evenhand {job} {' '.join(map(str, files))}`.")


def _purpose(files: list[Path], reading: dict[str, Any]) -> Purpose:
    dataset = Dataset(files, Columns((), ("prompt", "model", "output", "messages")), **reading)
    if dataset.has("prompt", "model", "output"):
        note("Note: this file names models, so pairs are drawn. For single outputs, add --for score.")
        return Purpose.RANK
    return (
        Purpose.SCORE if dataset.has("output") or dataset.has("messages") or not dataset.has("prompt") else Purpose.RANK
    )
