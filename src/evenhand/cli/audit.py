"""`evenhand audit`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import ReadingOptions, with_options
from evenhand.cli.score import ChecklistPath, LabelScale, Shows, metrics_named
from evenhand.cli.session import Judging
from evenhand.core.defaults import AUDIT_RECHECK
from evenhand.core.errors import InputError

Criteria = Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")]
Threshold = Annotated[float | None, typer.Option(metavar="SCORE", help="The pass mark, from 0 to 1.")]
RecordedScale = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="The scale of recorded scores, and of labels. [default: 0 1]"),
]
Conditions = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep only these rows of either file. Repeatable.")
]


@with_options
def audit(
    reading: ReadingOptions,
    options: Judging,
    labels: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Rows with id, instruction, output_a, output_b and label; or output and label."
        ),
    ],
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Recorded rows: id, judge, order, winner; or id, judge, score.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="What single outputs are scored on. Repeatable.")
    ] = None,
    rubric: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Your own criteria for those. Repeatable.")
    ] = None,
    shows: Shows = None,
    checklist: ChecklistPath = None,
    criteria: Criteria = None,
    threshold: Threshold = None,
    scale: RecordedScale = None,
    label_scale: LabelScale = None,
    where: Conditions = None,
    recheck: Annotated[int, typer.Option(metavar="N", help="Cases to ask twice, for repeatability.")] = AUDIT_RECHECK,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each case, its label and the verdicts as .csv or .jsonl.")
    ] = None,
) -> None:
    """Measure judges against people's labels, and recommend how to use them.

    Each --judge is measured on its own. With --strategy, they are measured as one panel.

    \b
    Examples:
      evenhand audit labels.csv --judge gpt-6-luna --judge gpt-6-sol --budget 1
      evenhand audit labels.csv --verdicts verdicts.jsonl
    """
    from evenhand.data.files import check_writable, write_rows
    from evenhand.data.files.writing import holds_objects
    from evenhand.jobs.trust.audit.items import audit_checklist
    from evenhand.jobs.trust.audit.job import audit_judges
    from evenhand.judging.checklists.checklist import Checklist

    measured = metrics_named(metric, rubric, shows) or None
    conditions = conditions_in(where or [])
    if checklist and (measured or verdicts or criteria or scale or label_scale or threshold is not None):
        raise InputError("--checklist is measured item by item, so it takes no verdicts, metric, scale or threshold.")
    if output:
        check_writable(output, inputs=[*labels, *filter(None, [verdicts, checklist])])
    with options.session("audit", labels) as session:
        judges = (session.judge() if options.strategy else options.judge) or []
        if checklist:
            by_item = partial(audit_checklist, labels, Checklist.load(checklist), judges, where=conditions)
            found = session.work(by_item, **reading.keywords)
            if output and found.coverage:
                write_rows(output, found.to_rows())
            session.finish(found)
        audit = partial(
            audit_judges, labels, judges, verdicts=verdicts, metric=measured, criteria=criteria, recheck=recheck
        )
        result = session.work(
            audit, threshold=threshold, scale=scale, label_scale=label_scale, where=conditions, **reading.keywords
        )
        if output and result.coverage:  # A run that judged nothing must not wipe an earlier export.
            write_rows(output, result.results() if holds_objects(output) else (each.to_row() for each in result.cases))
        session.finish(result)


def conditions_in(where: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for condition in where:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        conditions.setdefault(column.strip(), []).append(value.strip())
    return conditions
