"""Grading a file of finished conversations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import EvenhandError, InputError
from evenhand.core.text import counted, listed
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.grade.asking import TaskQuestion, checklist_judge
from evenhand.jobs.grade.cohort import GradeReference, Grades
from evenhand.jobs.grade.grades import Grade
from evenhand.jobs.grade.images import GradedMessages, check_seen
from evenhand.jobs.grade.progress import GradingMethod
from evenhand.jobs.grade.tracking import Conversation
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.selection import SelectedCases, followed, seeded
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import resolve_judge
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
    seed: int = 0,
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
    cases = SelectedCases(source, ["messages"], **followed(seeded(reading, seed)))
    slicer = Slicer.of(cases, by)
    _check_cases(cases, slicer, checklist, id_prefix, judge)

    async def grade_case(case: Case) -> tuple[Case, Grade]:
        id = f"{id_prefix}{case.id}"
        metadata = {"model": case.model, **case.metadata} if case.model else dict(case.metadata)
        if case.fault:
            return case, Grade(
                id=id,
                dimensions=dict.fromkeys(checklist.points),
                method=method or "per_turn",
                checklist=checklist,
                error=case.fault,
                metadata=metadata,
            )
        conversation = Conversation(checklist, id, judge, metadata=metadata)
        return case, await conversation.grade_case(method, case)

    recording = run.record(Grades.kind)
    grades = []
    grades_by_slice = defaultdict[SliceKey, list[Grade]](list)
    async for case, grade in stream(cases, grade_case):
        recording.add(GradeReference(id=grade.id, revision=grade.revision, fault=case.fault, error=grade.error))
        grades.append(grade)
        for key in slicer.keys(case):
            grades_by_slice[key].append(grade)
    min_coverage = run.settings.min_coverage
    slices = slicer.ordered({key: Grades.of(members, min_coverage) for key, members in grades_by_slice.items()})
    whole = Grades.of(grades, min_coverage)
    conclusion = " ".join(filter(None, [whole.conclusion, _about_other_judges(grades, judge)]))
    return await finish(recording, replace(whole, conclusion=conclusion, slices=slices))


grade_file = blocking(agrade_file)


def _about_other_judges(grades: Sequence[Grade], given: JudgeLike | None) -> str:
    """Return what to say if the records held another judge's facts, which are never asked again."""
    try:
        judge = resolve_judge(given)
    except EvenhandError:  # Grades that are on record need no judge.
        return ""
    others = [set(grade.judges) - {judge.name, judge.name_for(TaskQuestion.metric)} for grade in grades]
    if not (count := sum(map(bool, others))):
        return ""
    return (
        f"{counted(count, 'grade')} {'rests' if count == 1 else 'rest'} on facts that were recorded by "
        f"{listed(sorted(set().union(*others)))}, not by {judge.name}. "
        f"To have it read them afresh, give a new {option('id_prefix')}."
    )


def _check_cases(cases: Cases, slicer: Slicer, checklist: Checklist, id_prefix: str, judge: JudgeLike | None) -> None:
    """Check every row, and that it agrees with any record of its id. Then tell the run how many rows to expect."""
    run = current_run()
    speakers: set[str] = set()

    def check(case: Case) -> None:
        messages, images = GradedMessages.of(case, checklist.roles)
        if images:
            check_seen(checklist_judge(judge), images)
        record = ConversationStore(run.records).load_turns(f"{id_prefix}{case.id}".strip())
        record.new_turns(messages)  # It raises if the row would edit a turn that is on record.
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
