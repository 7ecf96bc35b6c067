"""Defines `evenhand audit`, which measures judges against people's labels."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.metric_options import ChecklistPath, Criteria, LabelScale, Shows, Threshold, metrics_from_options
from evenhand.cli.options import By, ReadingOptions, Seed, input_paths, with_options
from evenhand.core.defaults import AUDIT_RECHECK
from evenhand.core.errors import InputError

RecordedScale = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="The scale of recorded scores, and of labels. [default: 0 1]"),
]


@with_options
def audit(
    reading: ReadingOptions,
    options: JudgeOptions,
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
    by: By = None,
    recheck: Annotated[int, typer.Option(metavar="N", help="Cases to ask twice, for repeatability.")] = AUDIT_RECHECK,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each case, its label and the verdicts as .csv, .tsv, .json or .jsonl."
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Measure judges against people's labels, and recommend how to use them.

    Each --judge is measured on its own. With --strategy, they are measured as one panel.
    A rater column, or a file for each person, also shows how far they agree. With no judge, that is all it does.

    \b
    Examples:
      evenhand audit labels.csv --judge gpt-6-luna --judge gpt-6-sol --budget 1
      evenhand audit labels.csv --verdicts verdicts.jsonl
      evenhand audit ann.csv bo.csv --by topic
    """
    from evenhand.data.files import check_writable, write_rows
    from evenhand.data.files.writing import holds_objects
    from evenhand.jobs.trust.audit.item_cases import has_only_items
    from evenhand.jobs.trust.audit.item_raters import audit_checklist_raters
    from evenhand.jobs.trust.audit.items import audit_checklist
    from evenhand.jobs.trust.audit.job import audit_judges
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.judging.judges.registry import has_default_judge

    metrics = metrics_from_options(names=metric, rubrics=rubric, shows=shows) or None
    has_own_lists = metrics == ["checklist"] and not checklist and has_only_items(labels, **reading.keywords)
    for_scores = verdicts or criteria or scale or label_scale or threshold is not None
    if (checklist and metrics) or ((checklist or has_own_lists) and for_scores):
        raise InputError("A checklist is measured item by item, so it takes no verdicts, metric, scale or threshold.")
    if output:
        check_writable(output, inputs=input_paths(labels, verdicts, checklist, *options.files))
    with command_run(options, "audit", labels, output=output) as command:
        # With no --strategy, several judges are not a panel: each is measured on its own.
        panel = options.resolve_judge() if options.strategy else None
        judges = panel or options.judge or []
        items = Checklist.load(checklist) if checklist else None
        if (items or has_own_lists) and (judges or has_default_judge()):
            by_item = command.run_job(audit_checklist, labels, items, judges, seed=seed, by=by, **reading.keywords)
            if output and by_item.coverage:  # A run that judged nothing must not wipe an earlier export.
                write_rows(output, by_item.to_rows())
            command.finish(by_item)

        if items or has_own_lists:
            result = command.run_job(audit_checklist_raters, labels, items, seed=seed, by=by, **reading.keywords)
        else:
            result = command.run_job(
                audit_judges,
                labels,
                judges,
                verdicts=verdicts,
                metric=metrics,
                criteria=criteria,
                recheck=recheck,
                threshold=threshold,
                scale=scale,
                label_scale=label_scale,
                seed=seed,
                by=by,
                **reading.keywords,
            )
        if output and result.coverage:
            write_rows(output, result.results() if holds_objects(output) else (case.to_row() for case in result.cases))
        command.finish(result)
