"""The checklist audit job, which compares the items that judges find with those that people found."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import counted, shorten
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.common_cases import best_first, common_cases
from evenhand.jobs.grade.asking import checklist_judge, covered_in
from evenhand.jobs.grade.images import GradedMessages
from evenhand.jobs.labels.sampling import has_only_conversations
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.selection import seeded
from evenhand.jobs.trust.audit.cases import CasesToAudit, notes_on_settled
from evenhand.jobs.trust.audit.differences import judge_differences
from evenhand.jobs.trust.audit.item_cases import CasesWithItems, ItemNames, read_item_cases
from evenhand.jobs.trust.audit.item_labels import ItemLabels
from evenhand.jobs.trust.audit.item_results import ChecklistAudit, ChecklistCase, ItemsFound, measure_checklist
from evenhand.jobs.trust.audit.listing import raters_verdicts
from evenhand.jobs.trust.audit.live import check_distinct_names
from evenhand.jobs.trust.audit.raters import measure_raters
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.judges.registry import has_default_judge, resolve_judge
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.llm.gateway import blocking, current_run, gather

_ItemsAnswer = set[str] | Unscored | Planned
"""The ids of the items that a judge found in one case, or why it gave none."""


@job
async def aaudit_checklist(
    source: Source,
    checklist: Checklist | None = None,
    judges: JudgeLike | Sequence[JudgeLike] | None = None,
    *,
    by: SliceColumns = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> ChecklistAudit:
    """Measure judges' answers to a checklist against the items that people found, item by item.

    A row's `output` is judged as `score` does. With only `messages`, it is judged as `grade` does, turn by turn, and
    no conversation is put on record. With several raters and no judge given or set, it measures the raters alone.

    Args:
        source: A path, several paths, rows or a frame. Its `covered` column lists the items that people found.
        checklist: The items to ask about. By default each row has its own, in a `criteria` column.
        judges: One judge or a list. Each is measured on its own. By default it is the setting `judge_model`.
        by: A column or several, for figures on each of their values.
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
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    conversations = checklist is not None and has_only_conversations(source, **reading)
    if conversations and run.prefetched is not None:  # Only the command line can ask for a batch.
        raise InputError("--batch does not work with conversations: each call depends on the facts found before it.")
    metric = ChecklistMetric(checklist)
    cases = CasesToAudit(source, ["messages"] if conversations else metric.columns, ["covered"], **reading)
    if checklist and conversations:
        read = _read_conversations(cases, checklist, by)
    else:
        read = read_item_cases(cases, metric, by, check=metric.check)
    askers = {}
    raters_alone = read.ratings.shared and not as_sequence(() if judges is None else judges) and not has_default_judge()
    for name, judge in ({} if raters_alone else _judges_by_name(judges, conversations)).items():
        if not reading.get("skip_invalid"):
            check_images_seen([judge], read.cases, cases.name)
        if checklist and conversations:
            askers[name] = partial(_items_in_conversation, checklist, judge)
        else:
            askers[name] = partial(_items_in_output, Scorer(judge, metric))
    warn_all(read.notes)

    answers = {name: await gather(read.cases, ask) for name, ask in askers.items()}
    labels = ItemLabels.of(read, own_lists=checklist is None)
    result = await asyncio.to_thread(_analyse, read, labels, answers, run.settings.min_coverage)
    recording = run.record(ChecklistAudit.kind)
    for index, (case, covered) in enumerate(zip(read.cases, labels.majorities(), strict=True)):
        recording.add(
            ChecklistCase(
                id=str(case.id),
                covered=covered,
                verdicts={name: _items_found(read.items[index], own[index]) for name, own in answers.items()},
                raters=raters_verdicts(read.ratings, read.ratings.cases[index]) if result.raters else {},
            )
        )
    return await finish(recording, replace(result, cases=recording.items(ChecklistCase)))


audit_checklist = blocking(aaudit_checklist)


def _judges_by_name(judges: JudgeLike | Sequence[JudgeLike] | None, conversations: bool) -> dict[str, Judge]:
    names, resolved = [], []
    for requested in as_sequence(() if judges is None else judges) or [None]:
        judge = checklist_judge(requested) if conversations else resolve_judge(requested)
        names.append(requested if isinstance(requested, str) else judge.name)
        resolved.append(judge)
    check_distinct_names(names)
    return dict(zip(names, resolved, strict=True))


def _read_conversations(cases: CasesToAudit, checklist: Checklist, by: SliceColumns) -> CasesWithItems:
    roles_seen = set[str]()

    def check(case: Case) -> None:
        roles_seen.update(role for role, _ in GradedMessages.of(case, checklist.roles).messages)

    read = read_item_cases(cases, ChecklistMetric(checklist), by, check)
    if checklist.graded_role not in roles_seen:
        raise InputError(f"{cases.name}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")
    return read


def _analyse(
    read: CasesWithItems, labels: ItemLabels, found: Mapping[str, Sequence[_ItemsAnswer]], min_coverage: float
) -> ChecklistAudit:
    answers = {}
    for judge, own in found.items():
        answers[judge] = labels.answers([each if isinstance(each, set) else None for each in own])
    judges = [replace(each, error=_first_error(found[each.judge])) for each in measure_checklist(labels, answers)]
    agreements = {judge: labels.agreement(own) for judge, own in answers.items()}
    agreements = {judge: agreements[judge] for judge in best_first(agreements)}
    in_common = []
    if (common := common_cases(agreements.values())) is not None and common.any():
        kept = common[labels.cases]
        in_common = measure_checklist(labels, {judge: np.where(kept, own, np.nan) for judge, own in answers.items()})
    is_labelled = np.isfinite(labels.agreement(labels.truth))
    raters = measure_raters(labels.with_judges(read, answers), min_coverage=min_coverage)
    notes = list(raters.notes_on_tie_breaks() if raters else notes_on_settled(read.ratings))
    if found and (split := int(np.isnan(labels.truth).sum())):
        notes.append(
            f"The raters are evenly split on {counted(split, 'answer')}. Those have no majority, so agreement leaves "
            "them out. The comparison with one more person keeps them."
        )
    return ChecklistAudit(
        case_count=len(read.cases),
        judges=judges,
        in_common=in_common,
        min_coverage=min_coverage,
        units=read.units.count(),
        own_lists=labels.own_lists,
        disputes_left_out=read.disputes_left_out,
        raters=raters,
        differences=judge_differences(agreements, dict.fromkeys(answers, is_labelled), labels.units, read.slices),
        slices=labels.slices(read, answers),
        notes=tuple(notes),
    )


def _first_error(answers: Sequence[_ItemsAnswer]) -> str | None:
    return next((shorten(answer.reason, 300) for answer in answers if isinstance(answer, Unscored)), None)


def _items_found(items: ItemNames, answer: _ItemsAnswer) -> ItemsFound:
    if isinstance(answer, Unscored):
        return ItemsFound(covered=None, error=answer.reason)
    if isinstance(answer, Planned):
        return ItemsFound(covered=None, error=answer.stand_in)
    return ItemsFound(covered=[item_id for item_id in items if item_id in answer])


async def _items_in_output(scorer: Scorer, case: Case) -> _ItemsAnswer:
    result = await scorer(case)
    if isinstance(result, Planned):
        return result
    if not result.items:
        return Unscored(result.error or "The judge gave a score, and no answer to each item.")
    return {item.id for item in result.items if item.covered}


async def _items_in_conversation(checklist: Checklist, judge: Judge, case: Case) -> _ItemsAnswer:
    if case.fault:
        return Unscored(case.fault)
    return await covered_in(GradedMessages.of(case, checklist.roles), checklist, judge, str(case.id))
