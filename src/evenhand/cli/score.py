"""`evenhand score`."""

import pkgutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.session import Judging, judging
from evenhand.core.errors import InputError
from evenhand.core.outcomes import reaches
from evenhand.datasets import check_writable, write_rows
from evenhand.display.terminal import note
from evenhand.judges.base import checked_threshold
from evenhand.metrics.registry import BUILT_IN, MetricLike
from evenhand.metrics.rubric import Rubric
from evenhand.scoring.job import score_file

LabelScale = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The scale of people's labels, such as 1 5.")
]


@judging
def score(
    options: Judging,
    file: Annotated[Path, typer.Argument(help="Rows with output, and optionally id, input, context and expected.")],
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"{', '.join(BUILT_IN)} or module:function. Repeatable.")
    ] = None,
    rubric: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria. Repeatable.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="The pass mark, from 0 to 1.")] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Sample the judge N times, and average.")] = 1,
    fail_under: Annotated[float | None, typer.Option(metavar="MEAN", help="Exit 1 if a mean is lower.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows as .csv or .jsonl.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="People's labels, from `evenhand sample`, to correct the mean.")
    ] = None,
    label_scale: LabelScale = None,
) -> None:
    """Score outputs against metrics or a rubric.

    \b
    Example:
      evenhand score outputs.jsonl --metric faithfulness --judge local
    """
    checked_threshold(fail_under)
    if output:
        check_writable(output, inputs=[file, labels or file])
    metrics = [*map(metric_named, metric or []), *map(Rubric, rubric or [])]
    with options.session("score", file) as session:
        score = partial(score_file, threshold=threshold, repeats=repeats, labels=labels, label_scale=label_scale)
        scores = session.work(score, file, metrics, session.judge())
        if output:
            write_rows(output, scores.results())
        low = [
            f"The mean of {each.metric}, {each.mean.estimate:.3f}, is under {fail_under:g}."
            for each in scores.metrics.values()
            if fail_under is not None
            and scores.conclusive
            and each.mean
            and not reaches(each.mean.estimate, fail_under)
        ]
        for each in low:
            note(each)
        session.finish(scores, failed=bool(low), results=scores.results())


def metric_named(name: str) -> MetricLike:
    if ":" not in name:
        return name
    sys.path.append(str(Path.cwd()))
    try:
        found: MetricLike = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The metric {name} cannot be imported: {error}.") from None
    return found
