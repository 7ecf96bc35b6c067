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
from evenhand.data.case import Case
from evenhand.data.chats.messages import MAX_MESSAGES
from evenhand.data.values import to_builtin
from evenhand.jobs.grade.asking import TaskQuestion, checklist_judge
from evenhand.jobs.grade.assessment import Assessment, Query, basis_of, last_method
from evenhand.jobs.grade.grades import Grade, grade_from, unissued_grade
from evenhand.jobs.grade.history import cache_owner, forget_replies, load_checklist, not_on_record
from evenhand.jobs.grade.images import GradedMessages, check_seen
from evenhand.jobs.grade.progress import METHODS, GradingMethod
from evenhand.jobs.grade.state import ExportedState, merge_records
from evenhand.judging.checklists.checklist import Checklist, stored_checklist
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.metrics.items import ChecklistAnswers
from evenhand.llm.gateway import blocking, current_run, together
from evenhand.store.conversation_record import ConversationRecord, Fact, Turn, now
from evenhand.store.conversations import AddedTurn, ConversationForgotten, ConversationStore, EarlierTurnArrived


class Conversation:
    """One conversation, whose messages are recorded and judged as they come, and graded from those facts.

    This is only a handle on the stored record, which any process may open by its id.

    Args:
        checklist: The items that earn points.
        id: The conversation's id. By default it is a new random one.
        judge: A judge or its name, needed only for new questions. By default it is the setting `judge_model`.
        metadata: Values to add to the record's metadata, to list and slice conversations by.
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
        self._metadata = _storable_metadata(metadata) if metadata else {}

    @check_arguments
    async def aadd(self, role: str, text: Any, turn: int | None = None, *, tool_calls: Any = None) -> list[str]:
        """Record a message, and return the ids of the items that are newly covered.

        A turn is judged once all those before it are here, so the turn that fills a gap also gives the items of those
        that waited for it.

        Args:
            role: Who said it.
            text: The message's text, or its content as a list of parts.
            turn: Its number, counting every message from 0 or 1. By default it is the next one. Give it if you may
                retry, or if messages may arrive out of order.
            tool_calls: The calls to tools that the message makes.

        Raises:
            JudgeError: The judge failed. The message stays on record, and the turn is unknown until it is added again
                with its number, or `grade` retries it.
        """
        if turn is not None and (type(turn) is not int or not 0 <= turn < 2**62):
            raise InputError(f"A turn is a whole number, 0 or more, not {turn!r}.")
        message = {"role": role, "content": text, "tool_calls": tool_calls}
        [(role, text)], images = GradedMessages.of_one(message, self.checklist.roles)
        if images:
            check_seen(checklist_judge(self.judge), images)
        is_graded = role == self.checklist.graded_role
        if turn is None and is_graded:
            checklist_judge(self.judge)  # It must fail before the message is stored, or a retry would store it twice.
        added = await self._store.add_turn(self.id, self.checklist.stored, turn, role, text, images)
        self._warn_if_items_changed(added.record)
        await self._save_metadata(added.record)
        if not added.ready or (not is_graded and added.turn == added.ready[-1]):
            return []
        try:
            return await self._judge_ready_turns(added)
        except EarlierTurnArrived:
            return await self.aadd(role, text, added.turn)

    @check_arguments
    async def agrade(
        self, method: GradingMethod | None = None, *, messages: Sequence[Any] | None = None, turns: int | None = None
    ) -> Grade:
        """Return the conversation's grade, after asking the judge only what the record lacks.

        An unchanged record gives the grade that was issued for it.

        Args:
            method: "per_turn" or "single_prompt". By default it is that of the last grade, or else "per_turn".
            messages: The whole transcript, for a conversation that was not tracked or lacks some turns.
            turns: How many messages there should be. Only the caller can know that the last ones are missing.
        """
        transcript = None if messages is None else Case(trajectory=messages).with_images_marked()
        return await self.grade_case(method, transcript, turns)

    async def grade_case(self, method: GradingMethod | None, case: Case | None, turns: int | None = None) -> Grade:
        """Do what `agrade` does, for a transcript that has been read as a case.

        Args:
            method: As for `agrade`.
            case: A case whose `trajectory` is the whole transcript, or None to grade what is on record.
            turns: As for `agrade`.
        """
        if method not in (None, *METHODS):
            raise InputError(unknown_name("method", method, METHODS))
        expected_turns = turns or 0
        if not 0 <= expected_turns <= MAX_MESSAGES:
            raise InputError(f"`turns` is a number of messages, up to {MAX_MESSAGES:,}, not {expected_turns}.")
        while True:
            record = await self._load_record(case)
            assessment = Assessment(record, self.checklist, method or last_method(record))
            if len(record.turns) < expected_turns:
                return unissued_grade(assessment, expected_turns=expected_turns)
            with suppress(EarlierTurnArrived):  # Start again from the record that has it.
                return await self._issue_grade(assessment, ask_judge=True)

    async def atally(self) -> Grade:
        """Return the grade without calling a judge. Whatever the record lacks leaves the grade incomplete."""
        record = await self._load_record()
        return await self._issue_grade(Assessment(record, self.checklist, last_method(record)), ask_judge=False)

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
        """Overrule the record on an item or a judged dimension, and return the new fact.

        The old fact stays in the log, and the next grade is a new revision.

        Args:
            item: An item's id, or the name of a judged dimension.
            covered: True or False for an item, and whole points for a judged dimension.
            reason: Why. It is kept with the grade.
            turn: The turn that shows it, which must be one of the graded role's.
            quote: The words that show it, which must be in a message of the graded role.
            by: Who decided.
        """
        checklist = self.checklist
        self._check_correction(item, covered)
        reason = well_formed(reason.strip())
        if not reason:
            raise InputError("A correction needs a reason.")
        record = await self._load_record()
        if turn is not None or quote:
            turn, quote = self._find_evidence(record.turns, turn, quote)
        correction = Fact(
            item=item,
            turn=turn,
            quote=quote,
            judge=None,
            checklist_version=checklist.version,
            question="",
            scope=str(record.turns[-1].turn),
            reason=reason,
            by=by,
        )
        if isinstance(covered, bool):
            correction = replace(correction, question=checklist.questions[item], covered=covered)
        else:
            question = Assessment(record, checklist).ruling_key(item)
            correction = replace(correction, question=question, points=int(covered), out_of=checklist.judged[item].max)
        return await self._store.add_correction(self.id, hide(correction))

    async def aexport(self) -> dict[str, Any]:
        """Return the whole record as plain JSON data for `restore`. It has the checklists, but not the judge."""
        store = self._store
        fingerprint, checklist_json = self.checklist.stored
        stored = store.load(self.id)
        record = replace(stored, checklist=fingerprint, metadata=stored.metadata | self._metadata)
        if record != stored:
            record.changed = now("microseconds")
        checklists = {grade["checklist"]: store.checklist(grade["checklist"]) for grade in record.grades}
        checklists[fingerprint] = checklist_json
        images = {image.digest: image.as_url() for image in store.images_in(record.turns)}
        return ExportedState(record, checklists, images).to_dict()

    @staticmethod
    @check_arguments
    async def arestore(
        state: Mapping[str, Any] | str, judge: JudgeLike | None = None, *, checklist: Checklist | None = None
    ) -> "Conversation":
        """Open an exported conversation. The state adds to any record of it that is here, and takes nothing away.

        Args:
            state: What `export` returned, or that as JSON text.
            judge: A judge or its name, needed only for new questions. By default it is the setting `judge_model`.
            checklist: The checklist to go on under. By default it is the one that the conversation last used.
        """
        exported = ExportedState.read(state)
        theirs = exported.record
        store = current_run().conversations(theirs.id)
        if not theirs.turns:  # Nothing is on record until there is a message.
            last_used = stored_checklist(exported.checklists[theirs.checklist or ""])
            return Conversation(checklist or last_used, theirs.id, judge, metadata=theirs.metadata)
        merged = await store.merge(
            theirs.id, exported.checklists, lambda ours: merge_records(ours, theirs), exported.opened_images()
        )
        return Conversation(checklist or load_checklist(store, merged.checklist or ""), merged.id, judge)

    add = blocking(aadd)
    grade = blocking(agrade)
    tally = blocking(atally)
    correct = blocking(acorrect)
    export = blocking(aexport)
    restore = staticmethod(blocking(arestore))

    @property
    def history(self) -> list[Fact]:
        """Every fact on record, oldest first, including those that were superseded."""
        return self._store.load(self.id).facts

    @property
    def metadata(self) -> dict[str, Any]:
        """The record's metadata, with what this handle was given."""
        return {**self._store.load(self.id).metadata, **self._metadata}

    def __repr__(self) -> str:
        return f"<Conversation {self.id}>"

    @property
    def _store(self) -> ConversationStore:
        return current_run().conversations(self.id)

    async def _load_record(self, transcript: Case | None = None) -> ConversationRecord:
        """Return the record, after storing any new turns of a transcript, a changed checklist and new metadata."""
        record = self._store.load(self.id)
        messages, images = ([], []) if transcript is None else GradedMessages.of(transcript, self.checklist.roles)
        new_turns = record.new_turns(messages) if messages else []
        if new_turns:  # A transcript cannot be edited once it is on record, so first be sure that it can be graded.
            check_seen(checklist_judge(self.judge), images)
        elif not record.turns:
            raise InputError(f"The conversation {self.id!r} has no messages.")
        items_changed = self._warn_if_items_changed(record)
        if items_changed or new_turns:
            await self._store.add_turns(self.id, self.checklist.stored, new_turns, images)
            record = self._store.load(self.id)
        await self._save_metadata(record)
        return record

    async def _save_metadata(self, record: ConversationRecord) -> None:
        if record.metadata | self._metadata != record.metadata:
            record.metadata = await self._store.add_metadata(self.id, self._metadata)

    async def _judge_ready_turns(self, added: AddedTurn) -> list[str]:
        """Judge the turns that are ready, and return the items that the added turn and those after it earned."""
        assessment = Assessment(added.record, self.checklist)
        failure = None
        for query in assessment.coverage_queries(added.ready):
            reply = await self._ask(assessment, query, added.first_turn)
            if reply.error and int(query.scope) >= added.turn and failure is None:
                failure = f"Turn {query.scope} of {self.id!r} is on record, but is unknown. {reply.error}"
        if failure:
            raise JudgeError(failure)
        new_turns = range(added.turn, added.ready.stop)
        facts = assessment.current_facts()
        earned = {question for question, fact in facts.items() if fact.judge and fact.turn in new_turns}
        return [id for id, question in self.checklist.questions.items() if question in earned]

    async def _ask_what_is_missing(self, assessment: Assessment) -> str:
        """Ask the judge all that the record lacks. Return the first failure that matters, or "" if there is none."""
        first_turn = assessment.record.turns[0].turn
        replies = [await self._ask(assessment, query, first_turn) for query in assessment.coverage_queries()]
        # A dimension's judge is shown which items are covered, so it is asked only when that is fully known.
        if not any(reply.error for reply in replies) or not assessment.unknown_scopes():
            queries = assessment.dimension_queries()
            replies = await together(self._ask(assessment, query, first_turn) for query in queries)
        return next((reply.error for reply in replies if reply.error), "")

    async def _ask(self, assessment: Assessment, query: Query, first_turn: int) -> ChecklistAnswers:
        """Put one query to the judge, and store its answers before anything else is asked."""
        question = TaskQuestion(query.task, cache_owner(self.id), self._store.images_in(assessment.record.turns))
        reply = await checklist_judge(self.judge).decide(question)
        if isinstance(reply, Planned):  # A dry run gets no answers.
            reply = ChecklistAnswers("")
        try:
            await self._store.add_answers(assessment.record, first_turn, assessment.to_scope_answers(query, reply))
        except ConversationForgotten:
            await asyncio.to_thread(forget_replies, [self.id])
            raise
        return reply

    async def _issue_grade(self, assessment: Assessment, *, ask_judge: bool) -> Grade:
        """Return the grade that was issued for exactly this record, or else a new one.

        Only a complete grade is issued. An incomplete one is returned without a revision.
        """
        record = assessment.record
        tally = assessment.tally()
        basis = basis_of(tally)
        stored = next((grade for grade in record.grades if grade["basis"] == basis), None)
        if stored is None and not assessment.is_complete():
            cause = await self._ask_what_is_missing(assessment) if ask_judge else ""
            if not assessment.is_complete():
                return unissued_grade(assessment, cause)
            tally = assessment.tally()
        # Issuing a grade that is on record adds no revision, but does note its checklist as the one last used.
        if stored is None or record.checklist != tally["checklist"]:
            grade = tally | {"reasons": assessment.reasons_for_misses()}
            stored = await self._store.issue_grade(self.id, self.checklist.stored, basis_of(tally), grade)
        return grade_from(record, self.checklist, stored)

    def _check_correction(self, name: str, value: bool | float) -> None:
        items, judged = self.checklist.questions, self.checklist.judged
        if name not in items and name not in judged:
            raise InputError(unknown_name("item", name, [*items, *judged]))
        if name in items and isinstance(value, bool):
            return
        if name not in judged:
            raise InputError(f"{name!r} is an item, so it is covered or not (True or False), and takes no points.")
        if isinstance(value, bool) or value not in range(judged[name].max + 1):
            raise InputError(f"{name!r} is a judged dimension, so it takes whole points from 0 to {judged[name].max}.")

    def _find_evidence(self, turns: Sequence[Turn], number: int | None, quote: str) -> tuple[int, str]:
        """Return the turn and the exact words that a correction cites by a number, a quote or both."""
        role = self.checklist.graded_role
        for turn in turns:
            if turn.role != role or number not in (None, turn.turn):
                continue
            words = find_quote(quote, turn.text) if quote else turn.text
            if words:
                return turn.turn, words
        where = f"any message from {role}" if number is None else f"a message from {role} at turn {number}"
        if quote:
            raise InputError(f"That quote is not in {where}.")
        raise InputError(f"{self.id!r} does not have {where}.")

    def _warn_if_items_changed(self, record: ConversationRecord) -> bool:
        """Warn if items were added, removed or reworded since the record was last used, and return whether any were."""
        fingerprint, _ = self.checklist.stored
        if record.checklist is None or record.checklist == fingerprint:
            return False
        before = set(load_checklist(self._store, record.checklist).questions.items())
        after = set(self.checklist.questions.items())
        changed = sorted({id for id, _ in before ^ after})
        if changed:
            note = (
                f"The checklist has changed ({', '.join(changed)}). New or reworded items are asked afresh, and the "
                "others keep their facts. Grades that were issued stay on record as earlier revisions."
            )
            warn_all([note])
        return bool(changed)


def _storable_metadata(metadata: Mapping[str, Any]) -> Any:
    """Return metadata as it will read back from the record: plain JSON data, with secrets hidden."""
    try:
        plain = hide(to_builtin(dict(metadata)))
        return json.loads(well_formed(as_text(plain)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"`metadata` cannot be written as JSON ({error}).") from None


def reopen(id: str) -> Conversation:
    """Return a stored conversation, under the checklist that it last used."""
    store = current_run().conversations(id)
    fingerprint = store.load(id).checklist
    if fingerprint is None:
        raise not_on_record(store, id)
    return Conversation(load_checklist(store, fingerprint), id)
