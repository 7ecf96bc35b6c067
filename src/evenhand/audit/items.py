"""Auditing judges on a checklist, item by item, against the items that people found."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from evenhand.audit.cases import Where, check_where, matching
from evenhand.audit.item_results import ChecklistAudit, JudgeOnItems
from evenhand.cases.loader import Cases
from evenhand.cases.shapes import One
from evenhand.checklists.checklist import Checklist
from evenhand.conversation.asking import checklist_judge, covered_in
from evenhand.core.arguments import checked, one_or_more
from evenhand.core.cases import Case
from evenhand.core.errors import InputError, announce, unknown
from evenhand.core.messages import read_messages
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import counted
from evenhand.datasets import Reading, Row, Source, read_rows
from evenhand.datasets.cells import cell_text
from evenhand.gateway import blocking, current_run, gather
from evenhand.judges.base import Judge, JudgeLike, Scorer
from evenhand.judges.names import resolve_judge
from evenhand.metrics.checklist import ChecklistMetric


@dataclass(frozen=True, slots=True)
class _Labelled:
    case: Case
    covered: set[str]


@checked
async def aaudit_checklist(
    labels: Source,
    checklist: Checklist,
    judges: JudgeLike | Sequence[JudgeLike] | None = None,
    *,
    where: Where | None = None,
    **reading: Unpack[Reading],
) -> ChecklistAudit:
    """Measure each judge's answers against a `covered` column, which lists the ids of the items that people found.

    A row's `output` is judged as `score` does. With only `messages`, it is judged as `grade` does, turn by turn, and
    no conversation is put on record.
    """
    run = current_run()
    labels = list(labels) if isinstance(labels, Iterator) else labels  # It is read more than once.
    talks = read_rows(labels, [], ["messages", "output"], **reading).fields == ("messages",)
    if talks and run.prefetched is not None:
        raise InputError("--batch does not work with conversations: each call depends on the facts found before it.")
    rows, notes = _read(
        Cases(labels, ["messages" if talks else "output"], ["covered"], **reading), checklist, where, talks
    )
    listed = one_or_more(() if judges is None else judges) or [None]
    found = [checklist_judge(each) if talks else resolve_judge(each) for each in listed]
    names = [given if isinstance(given, str) else judge.name for given, judge in zip(listed, found, strict=True)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two judges are both called {twice!r}. Give each once, or set a `name` for each.")
    askers = [
        partial(_in_conversation, checklist, judge) if talks else partial(_in_output, Scorer(judge, checklist))
        for judge in found
    ]
    notes = announce(notes)

    truth = np.array([[item.id in row.covered for item in checklist.items] for row in rows], dtype=float)
    groups = np.unique([row.case.group for row in rows], return_inverse=True)[1]
    measured = []
    for name, ask in zip(names, askers, strict=True):
        answers = await gather([row.case for row in rows], ask)
        said = [[item.id in each if isinstance(each, set) else np.nan for item in checklist.items] for each in answers]
        errors = [each.reason for each in answers if isinstance(each, Unscored)]
        measure = partial(JudgeOnItems.of, name, checklist, truth, np.array(said, dtype=float), groups, errors)
        measured.append(await asyncio.to_thread(measure))
    result = ChecklistAudit(len(rows), measured, run.settings.min_coverage, notes)
    return await run.record(result.kind).finished(result)


audit_checklist = blocking(aaudit_checklist)


def _read(
    cases: Cases, checklist: Checklist, where: Where | None, talks: bool
) -> tuple[list[_Labelled], Sequence[str]]:
    if "covered" not in cases.rows.fields:
        raise InputError(f"{cases.name}: there is no 'covered' column, with the ids of the items that people found.")
    if type(cases.shape) is not One:
        raise InputError(f"{cases.name}: each row needs one output, for its `covered` to be about.")
    check_where(where or {}, cases.rows)
    speakers = set[str]()

    def check(case: Case) -> None:
        if talks:
            speakers.update(role for role, _ in read_messages(case.trajectory, checklist.roles))
        else:
            ChecklistMetric(checklist).check(case)

    rows, blanks = [], 0
    for row, found in cases.by_row(check, only={row.place for row in matching(cases.rows, where or {})}):
        for case in found:
            try:
                rows.append(_Labelled(case, set() if case.fault else _covered(row, checklist)))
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
    return rows, [note] * bool(blanks)


def _covered(row: Row, checklist: Checklist) -> set[str]:
    """From a list of ids, or from text with semicolons, commas or lines between them."""
    if not row.has("covered"):
        raise row.error("it has no `covered`. Where people found no item, give an empty list.")
    given, ids = row.structured("covered"), checklist.questions
    if not isinstance(given, list):
        text = "" if given is None else cell_text(given)
        parts = (part.strip() for part in re.split(r"[;\n]", text))
        given = [piece for part in parts for piece in ([part] if part in ids else part.split(","))]
    spellings = {id.casefold(): id for id in ids}
    names = [name if name in ids else spellings.get(name.casefold(), name) for name in map(_id_text, given) if name]
    if stray := next((name for name in names if name not in ids), None):
        raise row.error(f"`covered`: {unknown('item', stray, ids)}")
    return set(names)


def _id_text(value: object) -> str:
    return " ".join(cell_text(value).split())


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
