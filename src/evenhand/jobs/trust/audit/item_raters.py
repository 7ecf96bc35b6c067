"""An audit of the raters alone, when their labels are a checklist's items."""

import asyncio
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files import ReadOptions, Source
from evenhand.data.files.columns import Columns
from evenhand.jobs.labels.sampling import has_only_conversations
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.selection import seeded
from evenhand.jobs.trust.audit.cases import CasesToAudit
from evenhand.jobs.trust.audit.item_cases import read_item_cases
from evenhand.jobs.trust.audit.item_labels import ItemLabels
from evenhand.jobs.trust.audit.listing import AuditedCase, raters_verdicts
from evenhand.jobs.trust.audit.raters import measure_raters
from evenhand.jobs.trust.audit.result import Audit
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.llm.gateway import blocking, current_run


async def audit_item_raters(
    source: Source,
    by: SliceColumns,
    checklist: Checklist | None = None,
    *,
    asks_for_judge: bool = False,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Measure how far raters agree on a checklist, on each row's own criteria, or else on the items that any found."""
    run = current_run()
    needs = ["messages"] if has_only_conversations(source, **reading) else []
    cases = CasesToAudit(source, needs, ["covered"], **reading)
    metric = ChecklistMetric(checklist) if checklist or Columns(["criteria"]).fits(cases.rows.others) else None
    read = read_item_cases(cases, metric, by, check=metric.checklist if metric else lambda case: None)
    labels = ItemLabels.of(read, own_lists=metric is not None and checklist is None)
    raters = await asyncio.to_thread(measure_raters, labels.with_judges(read, {}))
    if raters is None and asks_for_judge:
        resolve_judge(None)  # Nothing can be measured without one, and this says how to set it.
    if raters is None:
        how = as_typed("--checklist FILE or, for each row's own criteria, --metric checklist", "audit_checklist")
        raise InputError(f"{cases.name} holds a checklist's labels. To measure a judge against them, use {how}.")
    warn_all([*read.notes, *raters.notes_on_tie_breaks()])

    recording = run.record(Audit.kind)
    for case, rated, slices in zip(read.cases, read.ratings.cases, read.slices, strict=True):
        recording.add(
            AuditedCase(
                id=str(case.id),
                case=case,
                rival=None,
                label=None,
                label_score=None,
                verdicts={},
                raters=raters_verdicts(read.ratings, rated),
                slices=tuple(slices),
            )
        )
    result = Audit(
        pairs=False,
        case_count=len(read.cases),
        labelled=sum(bool(rated.ratings) for rated in read.ratings.cases),
        threshold=run.settings.threshold,
        judges={},
        agreement=None,
        recommended=None,
        candidates=[],
        disagreements=[],
        min_coverage=run.settings.min_coverage,
        units=read.units.count(),
        raters=raters,
        disputes_left_out=read.disputes_left_out,
        slices=labels.slices(read, {}),
    )
    return await finish(recording, replace(result, cases=recording.items(AuditedCase)))


@job
async def aaudit_checklist_raters(
    source: Source,
    checklist: Checklist | None,
    *,
    by: SliceColumns = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Measure the raters alone, for a command that was given a checklist and has no judge."""
    return await audit_item_raters(source, by, checklist, asks_for_judge=True, **seeded(reading, seed))


audit_checklist_raters = blocking(aaudit_checklist_raters)
