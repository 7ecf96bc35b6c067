"""Recording facts as a conversation happens, and grading it from them."""

import asyncio
import uuid
import warnings
from collections.abc import Sequence
from typing import Any

from evenhand.conversation.asking import TaskQuestion, checklist_judge
from evenhand.conversation.checklist import Checklist
from evenhand.conversation.grades import Grade, grade_from, unissued
from evenhand.conversation.history import checklist_of, forget_replies, not_on_record, owner_of
from evenhand.conversation.questions import Task
from evenhand.conversation.quotes import find_quote
from evenhand.conversation.standing import METHODS, Method, Standing, basis_of, last_method
from evenhand.core.arguments import checked
from evenhand.core.errors import EvenhandWarning, InputError, JudgeError, unknown
from evenhand.core.messages import read_message, read_messages
from evenhand.core.outcomes import Planned, Unscored
from evenhand.gateway import blocking, current_run, together
from evenhand.judges.base import JudgeLike
from evenhand.store.conversations import Conversations, Fact, Forgotten, Record, Turn


class Conversation:
    """A handle on one record, which any process may open by its id. The judge is needed only for new questions."""

    @checked
    def __init__(self, checklist: Checklist, id: str | int | None = None, judge: JudgeLike | None = None) -> None:
        self.checklist = checklist
        self.id = uuid.uuid4().hex if id is None else str(id).strip()
        if not self.id:
            raise InputError("A conversation's id cannot be blank.")
        self.judge = judge

    @checked
    async def aadd(self, role: str, text: Any, turn: int | None = None, *, tool_calls: Any = None) -> list[str]:
        """Record a message, and return the ids of the items that it newly covers.

        If the judge fails, `JudgeError` is raised. The message stays on record, and the turn is unknown until
        it is added again with its number, or `grade` retries it.
        """
        if turn is not None and (type(turn) is not int or not 0 <= turn < 2**62):
            raise InputError(f"A turn is a whole number, 0 or more, not {turn!r}.")
        role, text = read_message({"role": role, "content": text, "tool_calls": tool_calls}, self.checklist.roles)
        if turn is None and role == self.checklist.graded_role:
            checklist_judge(self.judge)  # Or the next try would record the message twice.
        record = await self._store.add(self.id, self.checklist.stored, turn, role, text)
        self._say_if_changed(record)
        *before, added = record.turns
        standing, scope = Standing(record, self.checklist), str(added.turn)
        task = standing.turn_task(added, before[0] if before else None)
        if task and isinstance(failure := await self._answer(standing, scope, task), Unscored):
            raise JudgeError(f"Turn {added.turn} of {self.id!r} is on record, but is unknown. {failure.reason}")
        hits = {fact.question for fact in record.facts if fact.judge and fact.scope == scope}
        return [id for id, question in self.checklist.questions.items() if question in hits]

    @checked
    async def agrade(self, method: Method | None = None, *, messages: Sequence[Any] | None = None) -> Grade:
        """Ask only what the record lacks, then tally. An unchanged record gives the grade that was issued for it.

        `messages` is the whole transcript, for a conversation that was not tracked. The method is by default
        that of the last grade, or else "per_turn".
        """
        if method not in (None, *METHODS):
            raise InputError(unknown("method", method, METHODS))
        record = await self._open(messages)
        standing = Standing(record, self.checklist, method or last_method(record))
        failures = [await self._answer(standing, scope, task) for scope, task in standing.coverage_tasks()]
        # A judged dimension is handed only coverage that is complete.
        if not any(isinstance(each, Unscored) for each in failures):
            failures += await together(self._answer(standing, "", task) for task in standing.dimension_tasks())
        if failure := next(filter(None, failures), None):
            return unissued(standing, failure.reason if isinstance(failure, Unscored) else failure.stand_in)
        return await self._issue(standing)

    async def atally(self) -> Grade:
        """Like `grade`, but it never calls a judge: whatever the record lacks leaves the grade incomplete."""
        record = await self._open(None)
        standing = Standing(record, self.checklist, last_method(record))
        grade = unissued(standing, "")
        return await self._issue(standing) if grade.complete else grade

    @checked
    async def acorrect(
        self, item: str, covered: bool, reason: str, *, turn: int | None = None, quote: str = "", by: str | None = None
    ) -> Fact:
        """Overrule the record on one item. The old fact stays in the log, and the next grade is a new revision."""
        if item not in self.checklist.questions:
            raise InputError(unknown("item", item, self.checklist.questions))
        if not reason.strip():
            raise InputError("A correction needs a reason.")
        turns = (await self._open(None)).turns
        if turn is not None or quote:
            turn, quote = self._evidence(turns, turn, quote)
        question, last = self.checklist.questions[item], str(turns[-1].turn)
        fact = Fact(item, turn, quote, None, self.checklist.version, question, last, covered, reason.strip(), by)
        await self._store.correct(self.id, fact)
        return fact

    add = blocking(aadd)
    grade = blocking(agrade)
    tally = blocking(atally)
    correct = blocking(acorrect)

    @property
    def history(self) -> list[Fact]:
        """Every fact, oldest first, those that were superseded too."""
        return self._store.load(self.id).facts

    def __repr__(self) -> str:
        return f"<Conversation {self.id}>"

    @property
    def _store(self) -> Conversations:
        return current_run().conversations(self.id)

    async def _open(self, messages: Sequence[Any] | None) -> Record:
        record = self._store.load(self.id)
        unseen = [] if messages is None else record.unseen(read_messages(messages, self.checklist.roles))
        if unseen:  # A transcript cannot be edited once it is on record, so first be sure that it can be graded.
            checklist_judge(self.judge)
        record.turns += unseen
        if not record.turns:
            raise InputError(f"The conversation {self.id!r} has no messages.")
        if self._say_if_changed(record) or unseen:
            await self._store.extend(self.id, self.checklist.stored, unseen)
        return record

    async def _issue(self, standing: Standing) -> Grade:
        tally = standing.tally()
        basis = basis_of(tally)
        stored = next((grade for grade in standing.record.grades if grade["basis"] == basis), None)
        if stored is None or standing.record.checklist != tally["checklist"]:
            stored = await self._store.issue(self.id, self.checklist.stored, basis, tally)
        return grade_from(standing.record, self.checklist, stored)

    async def _answer(self, standing: Standing, scope: str, task: Task) -> Unscored | Planned | None:
        """Ask, and store the reply's findings before anything else is asked."""
        found = await checklist_judge(self.judge).decide(TaskQuestion(task, owner_of(self.id)))
        if isinstance(found, Unscored | Planned):
            return found
        questions, version = self.checklist.questions, self.checklist.version
        hits = [Fact(id, *hit, found.judge, version, questions[id], scope) for id, hit in found.hits.items()]
        asked = [questions[item.id] for item in task.items]
        judged = {standing.judgment_key(name): each for name, each in found.judged.items()}
        try:
            await self._store.answer(standing.record, scope, found.judge, asked, hits, judged)
        except Forgotten:
            await asyncio.to_thread(forget_replies, [self.id])
            raise
        return None

    def _evidence(self, turns: Sequence[Turn], number: int | None, quote: str) -> tuple[int, str]:
        role = self.checklist.graded_role
        for turn in turns:
            named = turn.role == role and number in (None, turn.turn)
            if named and (words := find_quote(quote, turn.text) if quote else turn.text):
                return turn.turn, words
        where = f"any message from {role}" if number is None else f"a message from {role} at turn {number}"
        raise InputError(f"That quote is not in {where}." if quote else f"{self.id!r} does not have {where}.")

    def _say_if_changed(self, record: Record) -> bool:
        if record.checklist is None or record.checklist == self.checklist.stored[0]:
            return False
        before, after = checklist_of(self._store, record.checklist).questions.items(), self.checklist.questions.items()
        if changed := sorted({id for id, _ in set(before) ^ set(after)}):
            warnings.warn(
                f"The checklist has changed ({', '.join(changed)}). New or reworded items are asked afresh, and the "
                "others keep their facts. Grades that were issued stay on record as earlier revisions.",
                EvenhandWarning,
                stacklevel=2,
            )
        return bool(changed)


def reopen(id: str) -> Conversation:
    """A stored conversation, under the checklist that it last used."""
    store = current_run().conversations(id)
    if (fingerprint := store.load(id).checklist) is None:
        raise not_on_record(store, id)
    return Conversation(checklist_of(store, fingerprint), id)
