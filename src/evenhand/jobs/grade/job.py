"""Grading a file of finished conversations."""

from collections import defaultdict
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.chats.messages import read_messages
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.grade.cohort import Graded, Grades
from evenhand.jobs.grade.grades import Grade
from evenhand.jobs.grade.progress import GradingMethod
from evenhand.jobs.grade.tracking import Conversation
from evenhand.jobs.lifecycle import finish, job
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import JudgeLike
from evenhand.llm.gateway import blocking, current_run, stream
from evenhand.store.conversations import ConversationStore


@job
async def agrade_file(
    source: Source,
    checklist: Checklist,
    judge: JudgeLike | None = None,
    *,
    method: GradingMethod | None = None,
    by: SliceColumns = None,
    id_prefix: str = "",
    **reading: Unpack[ReadOptions],
) -> Grades:
    """Grade finished conversations against a checklist. All rows, and their records, are checked before any call.

    Args:
        source: A path, several paths, rows or a frame, with `messages`. A row with no `id` gets one from its messages.
        checklist: The items that earn points.
        judge: A judge or its name. By default it is the setting `judge_model`.
        method: "per_turn" or "single_prompt". By default it is that of a conversation's last grade, or "per_turn".
        by: A column or several, for the same figures on each of their values.
        id_prefix: Text to put before each id, which keeps this source's ids apart from those of others.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run, cases, speakers = current_run(), Cases(source, ["messages"], **reading), set[str]()
    slicer = Slicer.of(cases, by)

    def check(case: Case) -> None:
        messages = read_messages(case.trajectory, checklist.roles)
        ConversationStore(run.records).turns_only(f"{id_prefix}{case.id}".strip()).unseen(messages)
        speakers.update(role for role, _ in messages)

    run.progress.expect(cases.check(check, slicer.keys))
    if cases.ids_repeat:
        unmapped = as_typed("--map id=", 'fields={"id": ""}')
        raise InputError(
            f"{cases.name}: several models share an id, and each conversation's record needs its own. "
            f"With {unmapped}, each gets an id from its messages."
        )
    if checklist.graded_role not in speakers:
        raise InputError(f"{cases.name}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")

    async def grade(case: Case) -> tuple[Case, Grade]:
        metadata = ({"model": case.model} if case.model else {}) | dict(case.metadata)
        id = f"{id_prefix}{case.id}"
        if case.fault:
            unknown = dict.fromkeys(checklist.points)
            return case, Grade(id, unknown, method or "per_turn", checklist, error=case.fault, metadata=metadata)
        return case, await Conversation(checklist, id, judge, metadata=metadata).agrade(
            method, messages=case.trajectory
        )

    recording, results, parts = run.record(Grades.kind), [], defaultdict[SliceKey, list[Grade]](list)
    async for case, found in stream(cases, grade):
        recording.add(Graded(found.id, found.revision, case.fault))
        results.append(found)
        for key in slicer.keys(case):
            parts[key].append(found)
    slices = slicer.ordered({key: Grades.of(part, run.settings.min_coverage) for key, part in parts.items()})
    return await finish(recording, replace(Grades.of(results, run.settings.min_coverage), slices=slices))


grade_file = blocking(agrade_file)
