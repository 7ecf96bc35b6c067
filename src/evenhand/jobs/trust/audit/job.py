"""An audit from start to finish."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import AUDIT_RECHECK
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.data.case import Case
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.shapes import PairShape
from evenhand.data.files import ReadOptions, Rows, Source
from evenhand.jobs.labels.spellings import Scale, check_scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.trust.audit.cases import LabelledCases, RowFilter, check_where, read_labelled
from evenhand.jobs.trust.audit.listing import AuditedCase, audited_cases
from evenhand.jobs.trust.audit.live import ask_all, check_metrics, prepare
from evenhand.jobs.trust.audit.measures import truth_of
from evenhand.jobs.trust.audit.recommendation import label_problem
from evenhand.jobs.trust.audit.recorded import open_verdicts, read_verdicts
from evenhand.jobs.trust.audit.result import Audit, analyse
from evenhand.judging.judges.base import JudgeLike, validate_threshold
from evenhand.judging.judges.shortcuts import make_metrics
from evenhand.judging.metrics.base import Metric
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
    where: RowFilter | None = None,
    recheck: int = AUDIT_RECHECK,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Measure judges against people's labels, and recommend how to use them.

    Args:
        source: A path, several paths, rows or a frame, with labelled outputs or pairs.
        judges: One judge or a list. Each is measured on its own. By default it is the setting `judge_model`.
        verdicts: Verdicts that were recorded earlier, to measure in place of live judges.
        metric: For single outputs, the question that the labels answer. Of a list, each wording is measured.
        criteria: For pairs, what makes one better.
        threshold: The score from which a verdict or a label is a pass, from 0 to 1.
        scale: The lowest and highest recorded score. It is also the labels' scale, unless `label_scale` is given.
        label_scale: The lowest and highest label.
        where: For any column, the value or values that a row must have to be kept.
        recheck: How many cases a live judge is asked about twice, for its repeatability.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run, where = current_run(), where or {}
    listed = as_sequence(() if judges is None else judges)
    if verdicts is not None and (listed or metric is not None or criteria):
        keep = as_typed("--where judge=NAME for each", 'where={"judge": [...]}')
        raise InputError(
            f"Recorded verdicts take no judge, metric or criteria. To keep some of the file's judges, give {keep}."
        )
    if recheck < 0:
        raise InputError(f"recheck is a number of cases, so it cannot be {recheck}.")
    check_scale(scale)
    pass_mark = run.settings.threshold if threshold is None else threshold
    validate_threshold(pass_mark)

    recorded = None if verdicts is None else open_verdicts(verdicts)
    metrics = [] if metric is None else make_metrics(metric)
    cases = open_labels(source, recorded, metrics, criteria, where, label_scale, scale, reading)
    if recorded:
        found = read_verdicts(recorded, cases, where, scale, pass_mark)
        undefined = [each.judge for each in found if each.judge not in run.settings.judges]
    else:
        auditees = prepare(listed or [None], metrics, threshold)
        if problem := label_problem(truth_of(cases, pass_mark), cases.pairs):  # While there is time to stop.
            warn_all([f"No recommendation: {problem}"])
        found = await ask_all(auditees, cases, recheck)
        undefined = [each.name for each, judge in zip(auditees, listed, strict=False) if not isinstance(judge, str)]

    result = await asyncio.to_thread(
        analyse, cases, found, pass_mark, run.settings.min_coverage, undefined, len(metrics) < 2
    )
    recording = run.record(result.kind)
    for item in audited_cases(cases, found, pass_mark):
        recording.add(item)
    return await finish(recording, replace(result, cases=recording.items(AuditedCase)))


audit_judges = blocking(aaudit_judges)


def open_labels(
    source: Source,
    recorded: Rows | None,
    metrics: Sequence[Metric],
    criteria: str | None,
    where: RowFilter,
    label_scale: Scale | None,
    scale: Scale | None,
    reading: ReadOptions,
) -> LabelledCases:
    """Unless their verdicts are `recorded`, every case is checked for judging."""
    needs = ["id"] if recorded else [name for each in metrics for name in each.columns] or ["output"]
    given = Cases(source, needs, ["label"], **reading)
    pairs = isinstance(given.shape, PairShape) or (recorded is not None and "winner" in recorded.columns)
    if pairs and recorded and "winner" not in recorded.columns:
        raise InputError(f"{given.name} holds pairs, so its verdicts need `order` and `winner` columns, not `score`.")
    check_where(where, given.rows, *([recorded] if recorded else []))
    if criteria and not pairs:
        raise InputError(
            f"{option('criteria')} is for pairs. "
            f"For single outputs, write your criteria as a {as_typed('--rubric', 'metric=Rubric(...)')}."
        )
    if not recorded:
        check_metrics(metrics, pairs)
    blanks = BlankCounter(given)
    checks = [] if recorded else [*([_check_side] if pairs else [each.check for each in metrics]), blanks.see]
    cases = read_labelled(given, pairs, where, label_scale, scale, criteria, checks)
    blanks.check()
    return cases


def _check_side(case: Case) -> None:
    if case.input is None:
        raise InputError("it has no `instruction`, so a judge could not tell which output is better.")
    case.check_comparable()
