"""The audit job, which reads the labels, gets each judge's verdicts, and analyses and records them."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import AUDIT_RECHECK
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.data.case import Case
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import PairShape
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files import ReadOptions, Rows, Source
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.labels.ratings import may_have_raters
from evenhand.jobs.labels.spellings import Scale, check_scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.selection import seeded, whole
from evenhand.jobs.trust.audit.analysis import analyse
from evenhand.jobs.trust.audit.cases import CasesToAudit, LabelledCases, read_labelled
from evenhand.jobs.trust.audit.item_cases import has_only_items
from evenhand.jobs.trust.audit.item_raters import audit_item_raters
from evenhand.jobs.trust.audit.listing import AuditedCase, audited_cases
from evenhand.jobs.trust.audit.live import ask_judges, check_metrics, prepare_judges
from evenhand.jobs.trust.audit.recommendation import problem_with_labels
from evenhand.jobs.trust.audit.recorded import count_absent_as_unscored, open_verdicts, read_verdicts
from evenhand.jobs.trust.audit.result import Audit
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.judges.base import JudgeLike, validate_threshold
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.judges.shortcuts import make_metrics
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run


@job
async def aaudit_judges(
    source: Source,
    judges: JudgeLike | Sequence[JudgeLike] | None = None,
    *,
    verdicts: Source | None = None,
    metric: MetricLike | Sequence[MetricLike] | None = None,
    criteria: str | None = None,
    threshold: float | None = None,
    scale: Scale | None = None,
    label_scale: Scale | None = None,
    by: SliceColumns = None,
    recheck: int = AUDIT_RECHECK,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Measure judges against people's labels, and recommend how to use them.

    If several people labelled the same cases, it measures them too, and compares each judge with one more of them.
    Given such labels and no judge, verdicts, metric or criteria, it measures the raters alone and makes no call.

    Args:
        source: A path, several paths, rows or a frame, with labelled outputs or pairs.
        judges: One judge or a list. Each is measured on its own. By default it is the setting `judge_model`.
        verdicts: Verdicts that were recorded earlier, to measure in place of live judges.
        metric: For single outputs, the question that the labels answer. Each metric in a list is measured.
        criteria: For pairs, what makes one better.
        threshold: The score from which a verdict or a label is a pass, from 0 to 1.
        scale: The lowest and highest recorded score. It is also the labels' scale, unless `label_scale` is given.
        label_scale: The lowest and highest label.
        by: A column or several, for figures on each of their values.
        recheck: How many cases a live judge is asked about twice, for its repeatability.
        seed: Another number draws another `sample`.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    run = current_run()
    reading = seeded(reading, seed)
    requested = as_sequence(() if judges is None else judges)
    if verdicts is not None and (requested or metric is not None or criteria):
        keep = as_typed("--where judge=NAME for each", 'where={"judge": [...]}')
        raise InputError(
            f"Recorded verdicts take no judge, metric or criteria. To keep some of the file's judges, give {keep}."
        )
    if recheck < 0:
        raise InputError(f"recheck is a number of cases, so it cannot be {recheck}.")
    check_scale(scale)
    pass_mark = run.settings.threshold if threshold is None else threshold
    validate_threshold(pass_mark)

    threshold_chosen = threshold is not None or "threshold" in run.settings.model_fields_set
    source = list(source) if isinstance(source, Iterator) else source  # It may be read more than once.
    recorded = None if verdicts is None else open_verdicts(verdicts)
    metrics = [] if metric is None else make_metrics(metric)

    raters_alone = None
    if not (requested or recorded or metrics or criteria):
        if has_only_items(source, **reading):
            return await audit_item_raters(source, by, **reading)
        raters_alone = _open_raters(source, label_scale, scale, by, reading)
    cases = raters_alone or open_labels(source, recorded, metrics, criteria, label_scale, scale, reading, by)
    all_verdicts: list[Verdicts] = []
    unknown_names = []
    if recorded:
        all_verdicts = read_verdicts(recorded, cases, reading.get("where") or {}, scale, pass_mark)
        for judge_verdicts in all_verdicts:
            count_absent_as_unscored(judge_verdicts, cases)
        names = [judge_verdicts.judge for judge_verdicts in all_verdicts]
        unknown_names = [name for name in names if name not in run.settings.judges]
    elif not raters_alone:
        live_judges = prepare_judges(requested or [None], metrics, threshold)
        _check_checklist_labels(cases, metrics)
        if not reading.get("skip_invalid"):
            check_images_seen([live.judge for live in live_judges], cases.items, cases.name)
        # This warning comes before any call, while the user can still stop the job.
        problem = problem_with_labels(cases, pass_mark)
        if problem and (threshold_chosen or not cases.scale):
            warn_all([f"No recommendation: {problem}"])
        all_verdicts = await ask_judges(live_judges, cases, recheck)
        unknown_names = [
            live.name for live, judge in zip(live_judges, requested, strict=False) if not isinstance(judge, str)
        ]

    result = await asyncio.to_thread(
        analyse,
        cases,
        all_verdicts,
        threshold=pass_mark,
        threshold_chosen=threshold_chosen,
        min_coverage=run.settings.min_coverage,
        unknown_names=unknown_names,
        metrics=metrics,
    )
    recording = run.record(result.kind)
    for case in audited_cases(cases, all_verdicts, pass_mark):
        recording.add(case)
    return await finish(recording, replace(result, cases=recording.items(AuditedCase)))


audit_judges = blocking(aaudit_judges)


def open_labels(
    source: Source,
    recorded: Rows | None,
    metrics: Sequence[Metric],
    criteria: str | None,
    label_scale: Scale | None,
    scale: Scale | None,
    reading: ReadOptions,
    by: SliceColumns = None,
) -> LabelledCases:
    """Read a source's labelled outputs or pairs, and refuse options that do not suit them.

    If the verdicts are `recorded`, a case needs only an id. Otherwise each case is checked to be fit for judging.
    """
    judged_columns = [column for metric in metrics for column in metric.columns] or ["output"]
    columns = ["id"] if recorded else judged_columns
    cases = CasesToAudit(source, columns, ["label"], paired=True, beside=recorded, **reading)
    verdicts_on_pairs = recorded is not None and "winner" in recorded.columns
    pairs = isinstance(cases.shape, PairShape) or verdicts_on_pairs
    if pairs and recorded and not verdicts_on_pairs:
        raise InputError(f"{cases.name} holds pairs, so its verdicts need `order` and `winner` columns, not `score`.")
    if criteria and not pairs:
        raise InputError(
            f"{option('criteria')} is for pairs. "
            f"For single outputs, write your criteria as a {as_typed('--rubric', 'metric=Rubric(...)')}."
        )

    blanks = BlankCounter(cases)
    checks: list[CaseCheck] = []
    if not recorded:
        check_metrics(metrics, pairs)
        checks = [_check_side_of_pair] if pairs else [metric.precheck for metric in metrics]
        checks.append(blanks.see)
    labelled = read_labelled(cases, pairs, label_scale, scale, criteria, checks, recorded=bool(recorded), by=by)
    blanks.check()
    if not recorded or metrics or criteria:  # Recorded verdicts do not say what their judge was asked.
        for question in [JudgedQuestion.of(None, criteria)] if pairs else map(JudgedQuestion.of, metrics):
            question.note_difference_from(labelled.ratings)
    return labelled


def _open_raters(
    source: Source,
    label_scale: Scale | None,
    scale: Scale | None,
    by: SliceColumns,
    reading: ReadOptions,
) -> LabelledCases | None:
    """Read labels that no judge is to be asked about, or return None unless several raters labelled the same cases."""
    if not may_have_raters(Cases(source, (), ["label"], paired=True, **whole(reading)).rows):
        return None
    cases = CasesToAudit(source, (), ["label"], paired=True, **reading)
    pairs = True if isinstance(cases.shape, PairShape) else None
    labelled = read_labelled(cases, pairs, label_scale, scale, recorded=False, by=by)
    if labelled.ratings.shared:
        return labelled
    if any(rating.rater != rating.source.file for case in labelled.ratings.cases for rating in case.ratings):
        warn_all(["No case has labels from two raters, so how far they agree cannot be measured."])
    return None


def _check_checklist_labels(cases: LabelledCases, metrics: Sequence[Metric]) -> None:
    """Refuse to pay for a checklist's scores when nothing can be held against them."""
    if any(isinstance(metric, ChecklistMetric) for metric in metrics) and not cases.ratings.raters:
        use = as_typed("the checklist as the only metric", "audit_checklist")
        raise InputError(
            f"{cases.name} has no labels. For each row's whole score, add a `label` column. To go item by item, list "
            f"those that people found in a `covered` column, and use {use}."
        )


def _check_side_of_pair(case: Case) -> None:
    if case.input is None:
        raise InputError("it has no `instruction`, so a judge could not tell which output is better.")
    case.check_comparable()
