"""Recording facts as a conversation happens, and grading it from them."""

import asyncio
import json
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned
from evenhand.core.secrets import hide
from evenhand.core.text import as_text, well_formed
from evenhand.data.chats.messages import MAX_MESSAGES, read_message, read_messages
from evenhand.data.values import to_builtin
from evenhand.jobs.grade.asking import TaskQuestion, checklist_judge
from evenhand.jobs.grade.grades import Grade, grade_from, unissued
from evenhand.jobs.grade.history import checklist_of, forget_replies, not_on_record, owner_of
from evenhand.jobs.grade.progress import METHODS, GradingMethod, Query, Standing, basis_of, last_method
from evenhand.jobs.grade.state import State, merged
from evenhand.judging.checklists.checklist import Checklist, stored_checklist
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.metrics.items import ChecklistAnswers
from evenhand.llm.gateway import blocking, current_run, together
from evenhand.store.conversation_record import ConversationRecord, Fact, Turn, now
from evenhand.store.conversations import ConversationForgotten, ConversationStore, EarlierTurnArrived


class Conversation:
    """A handle on one record, which any process may open by its id. The judge is needed only for new questions.

    `metadata` is added to the record's, to list and slice conversations by.
    """

    @check_arguments
    def __init__(
        self,
        checklist: Checklist,
        id: str | int | None = None,
        judge: JudgeLike | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.checklist = checklist
        self.id = uuid.uuid4().hex if id is None else well_formed(hide(str(id).strip()))
        if not self.id:
            raise InputError("A conversation's id cannot be blank.")
        self.judge = judge
        try:
            self._metadata = json.loads(well_formed(as_text(hide(to_builtin(dict(metadata)))))) if metadata else {}
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"`metadata` cannot be written as JSON ({error}).") from None

    @check_arguments
    async def aadd(self, role: str, text: Any, turn: int | None = None, *, tool_calls: Any = None) -> list[str]:
        """Record a message, and return the ids of the items that are newly covered.

        A turn is judged once all those before it are here, so the turn that fills a gap also gives the items of those
        that waited for it. If the judge fails, `JudgeError` is raised. The message stays on record, and the turn is
        unknown until it is added again with its number, or `grade` retries it.
        """
        if turn is not None and (type(turn) is not int or not 0 <= turn < 2**62):
            raise InputError(f"A turn is a whole number, 0 or more, not {turn!r}.")
        role, text = read_message({"role": role, "content": text, "tool_calls": tool_calls}, self.checklist.roles)
        graded = role == self.checklist.graded_role
        if turn is None and graded:
            checklist_judge(self.judge)  # Or the next try would record the message twice.
        arrival = await self._store.add(self.id, self.checklist.stored, turn, role, text)
        record, ready = arrival.record, arrival.ready
        self._say_if_changed(record)
        await self._describe(record)
        if not ready or (not graded and arrival.turn == ready[-1]):
            return []
        standing, failure = Standing(record, self.checklist), None
        try:
            for query in standing.coverage_queries(ready):
                found = await self._answer(standing, query, arrival.first)
                if found.error and int(query.scope) >= arrival.turn:
                    failure = (
                        failure or f"Turn {query.scope} of {self.id!r} is on record, but is unknown. {found.error}"
                    )
        except EarlierTurnArrived:
            return await self.aadd(role, text, arrival.turn)
        if failure:
            raise JudgeError(failure)
        facts, turns = standing.facts(), range(arrival.turn, ready.stop)
        hits = {key for key, fact in facts.items() if fact.judge and fact.turn in turns}
        return [id for id, key in self.checklist.questions.items() if key in hits]

    @check_arguments
    async def agrade(
        self, method: GradingMethod | None = None, *, messages: Sequence[Any] | None = None, turns: int | None = None
    ) -> Grade:
        """Ask only what the record lacks, then tally. An unchanged record gives the grade that was issued for it.

        `messages` is the whole transcript, for a conversation that was not tracked or lacks some turns. `turns` is how
        many messages there should be, because only the caller can know that the last ones are missing. The method is
        by default that of the last grade, or else "per_turn".
        """
        if method not in (None, *METHODS):
            raise InputError(unknown_name("method", method, METHODS))
        if not 0 <= (turns := turns or 0) <= MAX_MESSAGES:
            raise InputError(f"`turns` is a number of messages, up to {MAX_MESSAGES:,}, not {turns}.")
        while True:
            record = await self._open(messages)
            standing = Standing(record, self.checklist, method or last_method(record))
            if len(record.turns) < turns:
                return unissued(standing, turns=turns)
            with suppress(EarlierTurnArrived):
                return await self._graded(standing, ask=True)

    async def atally(self) -> Grade:
        """Like `grade`, but it never calls a judge: whatever the record lacks leaves the grade incomplete."""
        record = await self._open(None)
        return await self._graded(Standing(record, self.checklist, last_method(record)), ask=False)

    @check_arguments
    async def acorrect(
        self,
        item: str,
        covered: bool | float,
        reason: str,
        *,
        turn: int | None = None,
        quote: str = "",
        by: str | None = None,
    ) -> Fact:
        """Overrule the record: on an item with True or False, or on a judged dimension with its points.

        The old fact stays in the log, and the next grade is a new revision.
        """
        checklist = self.checklist
        self._check_correction(item, covered)
        if not (reason := well_formed(reason.strip())):
            raise InputError("A correction needs a reason.")
        record = await self._open(None)
        if turn is not None or quote:
            turn, quote = self._evidence(record.turns, turn, quote)
        fact = Fact(item, turn, quote, None, checklist.version, "", str(record.turns[-1].turn), True, reason, by)
        if isinstance(covered, bool):
            fact = replace(fact, question=checklist.questions[item], covered=covered)
        else:
            key = Standing(record, checklist).ruling_key(item)
            fact = replace(fact, question=key, points=int(covered), out_of=checklist.judged[item].max)
        return await self._store.correct(self.id, hide(fact))

    async def aexport(self) -> dict[str, Any]:
        """The whole record as plain JSON data, with its checklists and without the judge, for `restore`."""
        store, (fingerprint, text) = self._store, self.checklist.stored
        record = store.load(self.id)
        if (current := replace(record, checklist=fingerprint, metadata=record.metadata | self._metadata)) != record:
            current.changed = now("microseconds")
        earlier = {grade["checklist"]: store.checklist(grade["checklist"]) for grade in record.grades}
        return State(current, earlier | {fingerprint: text}).to_dict()

    @staticmethod
    @check_arguments
    async def arestore(
        state: Mapping[str, Any] | str, judge: JudgeLike | None = None, *, checklist: Checklist | None = None
    ) -> "Conversation":
        """Open an exported conversation. The state adds to any record of it that is here, and takes nothing away.

        It goes on under the checklist that it last used, unless another is given.
        """
        given = State.read(state)
        record, store = given.record, current_run().conversations(given.record.id)
        if not record.turns:  # Nothing is on record until there is a message.
            last_used = stored_checklist(given.checklists[record.checklist or ""])
            return Conversation(checklist or last_used, record.id, judge, metadata=record.metadata)
        record = await store.merge(record.id, given.checklists, lambda ours: merged(ours, given.record))
        return Conversation(checklist or checklist_of(store, record.checklist or ""), record.id, judge)

    add = blocking(aadd)
    grade = blocking(agrade)
    tally = blocking(atally)
    correct = blocking(acorrect)
    export = blocking(aexport)
    restore = staticmethod(blocking(arestore))

    @property
    def history(self) -> list[Fact]:
        """Every fact, oldest first, those that were superseded too."""
        return self._store.load(self.id).facts

    @property
    def metadata(self) -> dict[str, Any]:
        return {**self._store.load(self.id).metadata, **self._metadata}

    def __repr__(self) -> str:
        return f"<Conversation {self.id}>"

    @property
    def _store(self) -> ConversationStore:
        return current_run().conversations(self.id)

    async def _open(self, messages: Sequence[Any] | None) -> ConversationRecord:
        record = self._store.load(self.id)
        unseen = [] if messages is None else record.unseen(read_messages(messages, self.checklist.roles))
        if unseen:  # A transcript cannot be edited once it is on record, so first be sure that it can be graded.
            checklist_judge(self.judge)
        elif not record.turns:
            raise InputError(f"The conversation {self.id!r} has no messages.")
        if self._say_if_changed(record) or unseen:
            await self._store.extend(self.id, self.checklist.stored, unseen)
            record = self._store.load(self.id)
        await self._describe(record)
        return record

    async def _describe(self, record: ConversationRecord) -> None:
        if record.metadata | self._metadata != record.metadata:
            record.metadata = await self._store.describe(self.id, self._metadata)

    async def _ask_the_rest(self, standing: Standing) -> str:
        """Return the first failure."""
        first = standing.record.turns[0].turn
        found = [await self._answer(standing, query, first) for query in standing.coverage_queries()]
        # A judged dimension is handed only coverage that is complete.
        if not any(each.error for each in found) or not standing.unknown():
            found = await together(self._answer(standing, query, first) for query in standing.dimension_queries())
        return next((each.error for each in found if each.error), "")

    async def _answer(self, standing: Standing, query: Query, first: int) -> ChecklistAnswers:
        """Ask, and store the reply's findings before anything else is asked."""
        found = await checklist_judge(self.judge).decide(TaskQuestion(query.task, owner_of(self.id)))
        found = ChecklistAnswers("") if isinstance(found, Planned) else found
        try:
            await self._store.answer(standing.record, first, standing.answers(query, found))
        except ConversationForgotten:
            await asyncio.to_thread(forget_replies, [self.id])
            raise
        return found

    async def _graded(self, standing: Standing, *, ask: bool) -> Grade:
        """The grade that was issued for just this record, or else a new one. Only a complete grade is issued."""
        record, tally = standing.record, standing.tally()
        basis = basis_of(tally)
        stored = next((grade for grade in record.grades if grade["basis"] == basis), None)
        if stored is None and not standing.complete():
            cause = await self._ask_the_rest(standing) if ask else ""
            if not standing.complete():
                return unissued(standing, cause)
            tally = standing.tally()
        if stored is None or record.checklist != tally["checklist"]:
            grade = tally | {"reasons": standing.reasons()}
            stored = await self._store.issue(self.id, self.checklist.stored, basis_of(tally), grade)
        return grade_from(record, self.checklist, stored)

    def _check_correction(self, name: str, given: bool | float) -> None:
        items, judged = self.checklist.questions, self.checklist.judged
        if name not in items and name not in judged:
            raise InputError(unknown_name("item", name, [*items, *judged]))
        if name in items and isinstance(given, bool):
            return
        if name not in judged:
            raise InputError(f"{name!r} is an item, so it is covered or not (True or False), and takes no points.")
        if isinstance(given, bool) or given not in range(judged[name].max + 1):
            raise InputError(f"{name!r} is a judged dimension, so it takes whole points from 0 to {judged[name].max}.")

    def _evidence(self, turns: Sequence[Turn], number: int | None, quote: str) -> tuple[int, str]:
        role = self.checklist.graded_role
        for turn in turns:
            named = turn.role == role and number in (None, turn.turn)
            if named and (words := find_quote(quote, turn.text) if quote else turn.text):
                return turn.turn, words
        where = f"any message from {role}" if number is None else f"a message from {role} at turn {number}"
        raise InputError(f"That quote is not in {where}." if quote else f"{self.id!r} does not have {where}.")

    def _say_if_changed(self, record: ConversationRecord) -> bool:
        if record.checklist is None or record.checklist == self.checklist.stored[0]:
            return False
        before, after = checklist_of(self._store, record.checklist).questions.items(), self.checklist.questions.items()
        if changed := sorted({id for id, _ in set(before) ^ set(after)}):
            note = (
                f"The checklist has changed ({', '.join(changed)}). New or reworded items are asked afresh, and the "
                "others keep their facts. Grades that were issued stay on record as earlier revisions."
            )
            warn_all([note])
        return bool(changed)


def reopen(id: str) -> Conversation:
    """A stored conversation, under the checklist that it last used."""
    store = current_run().conversations(id)
    if (fingerprint := store.load(id).checklist) is None:
        raise not_on_record(store, id)
    return Conversation(checklist_of(store, fingerprint), id)
