"""Auditing judges on a checklist, item by item, against the items that people found."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import counted
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.shapes import OutputShape
from evenhand.data.chats.messages import read_messages
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.grade.asking import checklist_judge, covered_in
from evenhand.jobs.labels.sampling import has_only_conversations
from evenhand.jobs.labels.spellings import read_covered
from evenhand.jobs.labels.tables import unescaped
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.trust.audit.cases import RowFilter, check_where, matching
from evenhand.jobs.trust.audit.item_results import ChecklistAudit, ChecklistCase, ItemsFound, JudgeOnItems
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.llm.gateway import blocking, current_run, gather


@dataclass(frozen=True, slots=True)
class _Labelled:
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
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run = current_run()
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    talks = has_only_conversations(source, **reading)
    if talks and run.prefetched is not None:
        raise InputError("--batch does not work with conversations: each call depends on the facts found before it.")
    rows, notes = _read(
        Cases(source, ["messages" if talks else "output"], ["covered"], **reading), checklist, where, talks
    )
    listed = as_sequence(() if judges is None else judges) or [None]
    found = [checklist_judge(each) if talks else resolve_judge(each) for each in listed]
    names = [given if isinstance(given, str) else judge.name for given, judge in zip(listed, found, strict=True)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two judges are both called {twice!r}. Give each once, or set a `name` for each.")
    askers = [
        partial(_in_conversation, checklist, judge) if talks else partial(_in_output, Scorer(judge, checklist))
        for judge in found
    ]
    warn_all(notes)

    truth = np.array([[item.id in row.covered for item in checklist.items] for row in rows], dtype=float)
    groups = np.unique([row.case.group for row in rows], return_inverse=True)[1]
    measured, verdicts = [], {}
    for name, ask in zip(names, askers, strict=True):
        answers = await gather([row.case for row in rows], ask)
        verdicts[name] = [_items_found(checklist, each) for each in answers]
        said = [[item.id in each if isinstance(each, set) else np.nan for item in checklist.items] for each in answers]
        errors = [each.reason for each in answers if isinstance(each, Unscored)]
        measure = partial(JudgeOnItems.of, name, checklist, truth, np.array(said, dtype=float), groups, errors)
        measured.append(await asyncio.to_thread(measure))
    recording = run.record(ChecklistAudit.kind)
    for place, row in enumerate(rows):
        own = {name: verdicts[name][place] for name in names}
        recording.add(ChecklistCase(str(row.case.id), _in_order(checklist, row.covered), own))
    result = ChecklistAudit(
        case_count=len(rows),
        judges=measured,
        min_coverage=run.settings.min_coverage,
        cases=recording.items(ChecklistCase),
    )
    return await finish(recording, result)


audit_checklist = blocking(aaudit_checklist)


def _read(
    cases: Cases, checklist: Checklist, where: RowFilter | None, talks: bool
) -> tuple[list[_Labelled], Sequence[str]]:
    if "covered" not in cases.rows.fields:
        raise InputError(f"{cases.name}: there is no 'covered' column, with the ids of the items that people found.")
    if type(cases.shape) is not OutputShape:
        raise InputError(f"{cases.name}: each row needs one output, for its `covered` to be about.")
    check_where(where or {}, cases.rows)
    speakers = set[str]()

    def check(case: Case) -> None:
        if talks:
            speakers.update(role for role, _ in read_messages(case.trajectory, checklist.roles))
        else:
            ChecklistMetric(checklist).check(case)

    wanted = {row.place: row for row in matching(cases.rows, where or {})}
    # Whoever writes lists writes an empty one for no item, so there a blank is a row that was not labelled.
    lists = any(isinstance(row.structured("covered"), list) for row in wanted.values())
    unlabelled = {place for place, row in wanted.items() if lists and row.has("covered") and not row.text("covered")}
    rows, blanks = [], 0
    for row, found in cases.by_row(check, only=wanted.keys() - unlabelled):
        for case in (unescaped(each, row) for each in found):
            try:
                rows.append(_Labelled(case, set() if case.fault else read_covered(row, checklist.questions)))
            except InputError as error:
                if not cases.rows.lenient:
                    raise
                rows.append(_Labelled(replace(case, fault=str(error)), set()))
            blanks += row.get("covered") in (None, "")
    if blanks == len(rows):
        raise InputError(f"{cases.name}: `covered` is blank in every row, so there are no labels.")
    if talks and checklist.graded_role not in speakers:
        raise InputError(f"{cases.name}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")
    note = f"`covered` is blank in {counted(blanks, 'row')}, and so means no item. Leave out unlabelled rows."
    left_out = f"Left out {counted(len(unlabelled), 'row')} with no label. For no item, `covered` is []."
    return rows, [note] * bool(blanks) + [left_out] * bool(unlabelled)


def _items_found(checklist: Checklist, answer: set[str] | Unscored | Planned) -> ItemsFound:
    if isinstance(answer, set):
        return ItemsFound(_in_order(checklist, answer))
    return ItemsFound(None, answer.reason if isinstance(answer, Unscored) else answer.stand_in)


def _in_order(checklist: Checklist, ids: set[str]) -> list[str]:
    return [item.id for item in checklist.items if item.id in ids]


async def _in_output(scorer: Scorer, case: Case) -> set[str] | Unscored | Planned:
    result = await scorer(case)
    if isinstance(result, Planned):
        return result
    if not result.items:
        return Unscored(result.error or "The judge gave a score, and no answer to each item.")
    return {each.id for each in result.items if each.covered}


async def _in_conversation(checklist: Checklist, judge: Judge, case: Case) -> set[str] | Unscored | Planned:
    if case.fault:
        return Unscored(case.fault)
    return await covered_in(read_messages(case.trajectory, checklist.roles), checklist, judge, str(case.id))
