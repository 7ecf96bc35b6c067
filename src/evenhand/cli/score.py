"""`evenhand score`."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.session import Judging, judging
from evenhand.cli.terminal import note, say, show_table
from evenhand.core.errors import Exit, InputError
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.datasets import check_writable, write_rows
from evenhand.judges.scorer import checked_threshold
from evenhand.metrics.registry import BUILT_IN, MetricLike
from evenhand.metrics.rubric import Rubric
from evenhand.scoring.job import Scores, score_file
from evenhand.scoring.labels import Correction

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
        judge = session.judge()
        scores = session.work(
            lambda: score_file(
                file, metrics, judge, threshold=threshold, repeats=repeats, labels=labels, label_scale=label_scale
            )
        )
        if output:
            write_rows(output, scores.results())
        code = Exit.DONE if scores.conclusive else Exit.INCONCLUSIVE
        for summary in scores.metrics.values():
            if (
                fail_under is not None
                and scores.conclusive
                and summary.mean
                and not reaches(summary.mean.estimate, fail_under)
            ):
                note(f"The mean of {summary.metric}, {summary.mean.estimate:.3f}, is under {fail_under:g}.")
                code = Exit.FAILED
        session.finish({"results": scores.results()} | scores.summary(), lambda: _show(scores), code)


def metric_named(name: str) -> MetricLike:
    if ":" not in name:
        return name
    sys.path.append(str(Path.cwd()))
    try:
        found: MetricLike = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The metric {name} cannot be imported: {error}.") from None
    return found


def _show(scores: Scores) -> None:
    rows: list[list[object]] = []
    for each in scores.metrics.values():
        figures = ["-"] * 3
        if mean := each.mean:
            figures = [f"{mean.estimate:.2f}", f"{mean.low:.2f} to {mean.high:.2f}", f"{each.pass_rate:.0%}"]
        rows.append([each.metric, *figures, f"{len(each.scores):,} of {each.asked:,}"])
    show_table(["Metric", "Mean", "95% interval", "Passed", "Scored"], rows)
    for each in scores.metrics.values():
        say()
        say(each.conclusion, "bold")
        say(f"Judged by {each.judge}." + (" Lowest rows:" if each.worst else ""))
        for result in each.worst:
            say(f"  {result['score']:.2f}  {shorten(str(result['id']), 40)}: {shorten(result['reason'], 240)}")
        for cause, count in each.causes.most_common(3):
            say(f"  {counted(count, 'row')} unscored: {cause}")
    say()
    if scores.corrected:
        _show_correction(scores.corrected)


def _show_correction(correction: Correction) -> None:
    title, style = ("pass rate", ".0%") if correction.pass_fail else ("mean", ".2f")
    rows: list[list[object]] = []
    for name, each in [*correction.models.items(), ("All rows", correction.overall)]:
        raw = each.raw_pass_rate if correction.pass_fail else each.raw_mean
        figures = ["-" if value is None else format(value, style) for value in (raw, each.mean, each.low, each.high)]
        rows.append([name, *figures[:2], " to ".join(figures[2:]), f"{each.labels:,}"])
    show_table(["", f"Judge's {title}", "Corrected", "95% interval", "Labels"], rows)
    say()
    say(correction.conclusion, "bold")
