"""Grading a file of finished conversations."""

from evenhand.cases.loader import Cases
from evenhand.conversation.checklist import Checklist
from evenhand.conversation.cohort import Graded, Grades
from evenhand.conversation.standing import Method
from evenhand.conversation.tracking import Conversation
from evenhand.core.cases import Case
from evenhand.core.errors import InputError
from evenhand.core.messages import read_messages
from evenhand.datasets import Source
from evenhand.gateway import blocking, current_run, stream
from evenhand.judges.base import JudgeLike
from evenhand.store.conversations import Conversations


async def agrade_file(
    path: Source, checklist: Checklist, judge: JudgeLike | None = None, *, method: Method | None = None
) -> Grades:
    """Grade each `{id, messages}` row. All rows are checked, against their records too, before any call."""
    run, cases, speakers = current_run(), Cases(path, ["id", "messages"]), set[str]()

    def check(case: Case) -> None:
        messages = read_messages(case.trajectory, checklist.roles)
        Conversations(run.records).turns_only(str(case.id)).unseen(messages)
        speakers.update(role for role, _ in messages)

    run.progress.expect(cases.check(check))
    if checklist.graded_role not in speakers:
        raise InputError(f"{cases.name}: no message is from {checklist.graded_role!r}, the checklist's graded_role.")
    recording, results = run.record(Grades.kind), []
    async for grade in stream(
        cases, lambda case: Conversation(checklist, case.id, judge).agrade(method, messages=case.trajectory)
    ):
        recording.add(Graded(grade.id, grade.revision))
        results.append(grade)
    return await recording.finished(Grades.of(results, run.settings.min_coverage))


grade_file = blocking(agrade_file)
