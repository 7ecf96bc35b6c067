"""The checklist audit job, which compares the items that judges find with those that people found."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import counted, shorten
from evenhand.data.case import Case
from evenhand.data.cases.escapes import unescaped_case
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.shapes import OutputShape
from evenhand.data.files import ReadOptions, Row, Source
from evenhand.evidence.units import Units, find_units
from evenhand.jobs.grade.asking import checklist_judge, covered_in
from evenhand.jobs.grade.images import GradedMessages
from evenhand.jobs.labels.sampling import has_only_conversations
from evenhand.jobs.labels.spellings import read_covered
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.trust.audit.cases import RowFilter, check_where, matching_rows
from evenhand.jobs.trust.audit.item_results import (
    ChecklistAgreement,
    ChecklistAudit,
    ChecklistCase,
    ItemsFound,
    measure_checklist,
)
from evenhand.jobs.trust.audit.live import check_distinct_names
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.llm.gateway import blocking, current_run, gather

_ItemsAnswer = set[str] | Unscored | Planned
"""The ids of the items that a judge found in one case, or why it gave none."""


@dataclass(frozen=True, slots=True)
class _CaseWithItems:
    """A case, and the ids of the items that people found in it."""

    case: Case
    covered: set[str]


@job
async def aaudit_checklist(
    source: Source,
    checklist: Checklist,
    judges: JudgeLike | Sequence[JudgeLike] | None = None,
    *,
    where: RowFilter | None = None,
    **reading: Unpack[ReadOptions],
) -> ChecklistAudit:
    """Measure judges' answers to a checklist against the items that people found, item by item.

    A row's `output` is judged as `score` does. With only `messages`, it is judged as `grade` does, turn by turn, and
    no conversation is put on record.

    Args:
        source: A path, several paths, rows or a frame. Its `covered` column lists the items that people found.
        checklist: The items to ask about.
        judges: One judge or a list. Each is measured on its own. By default it is the setting `judge_model`.
        where: For any column, the value or values that a row must have to be kept.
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
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    conversations = has_only_conversations(source, **reading)
    if conversations and run.prefetched is not None:  # Only the command line can ask for a batch.
        raise InputError("--batch does not work with conversations: each call depends on the facts found before it.")
    cases = Cases(source, ["messages" if conversations else "output"], ["covered"], **reading)
    labelled, notes = _read_cases(cases, checklist, where or {}, conversations)
    askers = {}
    for name, judge in _judges_by_name(judges, conversations).items():
        if not reading.get("skip_invalid"):
            check_images_seen([judge], (entry.case for entry in labelled), cases.name)
        if conversations:
            askers[name] = partial(_items_in_conversation, checklist, judge)
        else:
            askers[name] = partial(_items_in_output, Scorer(judge, checklist))
    warn_all(notes)

    judged = [entry.case for entry in labelled]
    answers = {name: await gather(judged, ask) for name, ask in askers.items()}
    units = find_units(judged)
    agreements = await asyncio.to_thread(_measure, checklist, labelled, answers, units)
    recording = run.record(ChecklistAudit.kind)
    for index, entry in enumerate(labelled):
        recording.add(
            ChecklistCase(
                id=str(entry.case.id),
                covered=_in_checklist_order(checklist, entry.covered),
                verdicts={name: _items_found(checklist, own[index]) for name, own in answers.items()},
            )
        )
    result = ChecklistAudit(
        case_count=len(labelled),
        judges=agreements,
        min_coverage=run.settings.min_coverage,
        units=units.count(),
        cases=recording.items(ChecklistCase),
    )
    return await finish(recording, result)


audit_checklist = blocking(aaudit_checklist)


def _judges_by_name(judges: JudgeLike | Sequence[JudgeLike] | None, conversations: bool) -> dict[str, Judge]:
    names, resolved = [], []
    for requested in as_sequence(() if judges is None else judges) or [None]:
        judge = checklist_judge(requested) if conversations else resolve_judge(requested)
        names.append(requested if isinstance(requested, str) else judge.name)
        resolved.append(judge)
    check_distinct_names(names)
    return dict(zip(names, resolved, strict=True))


def _read_cases(
    cases: Cases, checklist: Checklist, where: RowFilter, conversations: bool
) -> tuple[list[_CaseWithItems], list[str]]:
    """Return the labelled cases that meet `where`, and notes on the rows whose `covered` is blank."""
    if "covered" not in cases.rows.fields:
        raise InputError(f"{cases.name}: there is no 'covered' column, with the ids of the items that people found.")
    if type(cases.shape) is not OutputShape:
        raise InputError(f"{cases.name}: each row needs one output, for its `covered` to be about.")
    check_where(where, cases.rows)
    roles_seen = set[str]()

    def check(case: Case) -> None:
        if conversations:
            roles_seen.update(role for role, _ in GradedMessages.of(case, checklist.roles).messages)
        else:
            ChecklistMetric(checklist).check(case)

    wanted = {row.place: row for row in matching_rows(cases.rows, where)}
    unlabelled = _unlabelled_places(wanted.values())
    labelled, blank_count = [], 0
    for row, row_cases in cases.by_row(check, only=wanted.keys() - unlabelled):
        for case in row_cases:
            labelled.append(_with_items(unescaped_case(case, row), row, checklist, cases.rows.lenient))
            if row.get("covered") in (None, ""):
                blank_count += 1
    if blank_count == len(labelled):
        raise InputError(f"{cases.name}: `covered` is blank in every row, so there are no labels.")
    if conversations and checklist.graded_role not in roles_seen:
        raise InputError(f"{cases.name}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")

    notes = []
    if blank_count:
        blank_rows = counted(blank_count, "row")
        notes.append(f"`covered` is blank in {blank_rows}, and so means no item. Leave out unlabelled rows.")
    if unlabelled:
        notes.append(f"Left out {counted(len(unlabelled), 'row')} with no label. For no item, `covered` is [].")
    return labelled, notes


def _unlabelled_places(rows: Collection[Row]) -> set[tuple[str, int]]:
    """Return the places of the rows that nobody has labelled.

    A file that holds lists has an empty list for "no item", so a blank there means no label. In any other file, a
    blank means that people found no item.
    """
    if not any(isinstance(row.structured("covered"), list) for row in rows):
        return set()
    return {row.place for row in rows if row.has("covered") and not row.text("covered")}


def _with_items(case: Case, row: Row, checklist: Checklist, skip_invalid: bool) -> _CaseWithItems:
    if case.fault:
        return _CaseWithItems(case, set())
    try:
        return _CaseWithItems(case, read_covered(row, checklist.questions))
    except InputError as error:
        if not skip_invalid:
            raise
        return _CaseWithItems(replace(case, fault=str(error)), set())


def _measure(
    checklist: Checklist, labelled: list[_CaseWithItems], answers: Mapping[str, Sequence[_ItemsAnswer]], units: Units
) -> list[ChecklistAgreement]:
    def as_row(answer: _ItemsAnswer) -> list[float]:
        if isinstance(answer, set):
            return [item.id in answer for item in checklist.items]
        return [np.nan] * len(checklist.items)

    truth = np.array([as_row(entry.covered) for entry in labelled], dtype=float)
    truth[[bool(entry.case.fault) for entry in labelled]] = np.nan  # Their labels were not read.
    tables = {judge: np.array(list(map(as_row, own)), dtype=float) for judge, own in answers.items()}
    agreements = measure_checklist(checklist, truth, tables, units.numbers())
    return [replace(figures, error=_first_error(answers[figures.judge])) for figures in agreements]


def _first_error(answers: Sequence[_ItemsAnswer]) -> str | None:
    return next((shorten(answer.reason, 300) for answer in answers if isinstance(answer, Unscored)), None)


def _items_found(checklist: Checklist, answer: _ItemsAnswer) -> ItemsFound:
    if isinstance(answer, Unscored):
        return ItemsFound(covered=None, error=answer.reason)
    if isinstance(answer, Planned):
        return ItemsFound(covered=None, error=answer.stand_in)
    return ItemsFound(covered=_in_checklist_order(checklist, answer))


def _in_checklist_order(checklist: Checklist, ids: set[str]) -> list[str]:
    return [item.id for item in checklist.items if item.id in ids]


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
