"""Reading a conversation's record under a checklist: which facts count, and what is still to be asked.

This module does no I/O. `store/conversation_record.py` defines the words "question", "scope", "hit" and "retraction".
A *ruling* is a correction in which a person gives the points of a judged dimension.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evenhand.jobs.grade.progress import GradingMethod
from evenhand.jobs.grade.questions import DimensionTask, Retraction, TranscriptTask, TurnTask, context_for
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem, digest
from evenhand.judging.checklists.tally import rounded_points
from evenhand.judging.metrics.items import LONGEST_REASON, ChecklistAnswers, ChecklistTask
from evenhand.store.conversation_record import NO_REASON, ConversationRecord, Fact, Miss, ScopeAnswers, Turn

FactsByQuestion = Mapping[str, Fact]

FACT_LISTS = ("facts", "rulings", "taken_back")
"""The keys of a stored grade that hold positions in the log of facts."""


@dataclass(frozen=True)
class Query:
    """A task for the judge, with the scope under which its answers are recorded."""

    scope: str
    task: ChecklistTask
    retractions: Mapping[str, Fact] = field(default_factory=dict)
    """For the id of each `Retraction` in the task, the hit that it asks about."""


@dataclass
class Assessment:
    """A conversation's record, as one checklist and one method read it.

    Answers may be added to the record while this is in use, but its turns must not change.
    """

    record: ConversationRecord
    checklist: Checklist
    method: GradingMethod = "per_turn"

    @cached_property
    def transcript_key(self) -> str:
        """The scope of the answers that are about exactly this transcript."""
        return "all:" + digest(self.record.turns)

    @cached_property
    def gaps(self) -> tuple[int, ...]:
        """The turns that are not on record, though a later one is."""
        return self.record.gaps()

    @cached_property
    def counts_as_whole(self) -> bool:
        """Whether the transcript has no gaps, or has been given a grade in spite of them."""
        return not self.gaps or any(grade["transcript"] == self.transcript_key for grade in self.record.grades)

    def current_facts(self) -> dict[str, Fact]:
        """Return the fact that counts for each question: the last correction, or else the earliest hit.

        After a correction to "not covered", only a turn that came later can earn the item.
        """
        log = self.record.facts
        corrections = sorted((fact for fact in log if fact.judge is None), key=lambda fact: fact.recorded)
        current = {fact.question: fact for fact in corrections}
        # If a turn was read again, its later fact replaces the earlier one.
        hits = {(fact.scope, fact.question): fact for fact in log if fact.judge and self._reads_scope(fact.scope)}
        for hit in sorted(hits.values(), key=lambda fact: fact.turn or 0):
            earlier = current.get(hit.question)
            if earlier is not None and (earlier.judge or _is_settled(earlier, hit.turn or 0)):
                continue
            if self.record.says_yes(hit.scope, hit.question):
                current[hit.question] = hit
        return current

    def covered_items(self, facts: FactsByQuestion) -> list[str]:
        """Return the ids of the items that the facts cover, in the checklist's order."""
        return [
            id for id, question in self.checklist.questions.items() if question in facts and facts[question].covered
        ]

    def coverage_queries(self, only_turns: Container[int] | None = None) -> Iterator[Query]:
        """Yield the queries that find out which items are covered.

        Add each query's answers to the record before taking the next, which then leaves out what has been found. A turn
        waits for all those before it, so the judge is asked the same things in whatever order they came.
        """
        if self.method == "single_prompt":
            return self._transcript_queries()
        if only_turns is None:
            end = self.record.turns[-1].turn + 1 if self.counts_as_whole else self.gaps[0]
            only_turns = range(end)
        return self._turn_queries(only_turns)

    def dimension_queries(self) -> Iterator[Query]:
        """Yield a query for each judged dimension that has no score. "single_prompt" asks for them with the items."""
        if self.method != "per_turn" or not self.counts_as_whole:
            return
        checklist = self.checklist
        covered = self.covered_items(self.current_facts())
        for name in self.unjudged_dimensions():
            task = DimensionTask(
                self.record.turns,
                checklist.graded_role,
                covered=covered,
                checklist=checklist,
                judged={name: checklist.judged[name]},
                context=checklist.context,
            )
            yield Query(scope="", task=task)

    def to_scope_answers(self, query: Query, reply: ChecklistAnswers) -> ScopeAnswers:
        """Return a judge's answers to a query in the form that the record keeps."""
        questions: list[str] = []
        facts: list[Fact] = []
        reasons: dict[str, Miss] = {}

        def add_fact(item: str, question: str, turn: int | None, quote: str, *, covered: bool) -> Fact:
            fact = Fact(
                item=item,
                turn=turn,
                quote=quote,
                judge=reply.judge,
                checklist_version=self.checklist.version,
                question=question,
                scope=query.scope,
                covered=covered,
            )
            questions.append(question)
            facts.append(fact)
            return fact

        def add_miss(question: str, miss: Miss) -> None:
            questions.append(question)
            reasons[question] = miss

        for id, answer in reply.answers.items():
            if earlier_hit := query.retractions.get(id):
                if answer.covered:
                    add_fact(earlier_hit.item, _retraction_key(earlier_hit), answer.turn, answer.quote, covered=False)
                else:
                    add_miss(_retraction_key(earlier_hit), NO_REASON)
            elif answer.covered:
                hit = add_fact(id, self.checklist.questions[id], answer.turn, answer.quote, covered=True)
                if answer.taken_back is not None:
                    later_text = query.task.quotable[answer.taken_back]
                    add_fact(id, _retraction_key(hit), answer.taken_back, later_text, covered=False)
            else:
                add_miss(self.checklist.questions[id], Miss(answer.turn, answer.quote[:LONGEST_REASON], answer.reason))
        return ScopeAnswers(
            scope=query.scope,
            judge=reply.judge,
            questions=questions,
            facts=facts,
            reasons=reasons,
            judgments={self._judgment_key(name): score for name, score in reply.judged.items()},
        )

    def unknown_scopes(self) -> list[str]:
        """Return the scopes whose missing answers could change the points, or hide a retraction.

        The scope "gaps" stands for the turns that are not on record.
        """
        facts = self.current_facts()
        covered = set(self.covered_items(facts))
        last_turn = self.record.turns[-1].turn
        # A person who made a correction had every turn up to this one before them.
        last_reviewed = max((int(fact.scope) for fact in facts.values() if fact.judge is None), default=-1)

        def could_change_points(turn: int, scope: str) -> bool:
            return any(item.id not in covered for item in self._unanswered_items(facts, turn, scope))

        def could_hide_retraction(turn: int) -> bool:
            return turn > last_reviewed and bool(self._retractable_hits(facts, turn))

        if not self.counts_as_whole:
            if could_change_points(last_turn, "gaps") or last_reviewed < last_turn or self.unjudged_dimensions():
                return ["gaps"]
            return []
        if self.method == "single_prompt":
            return [self.transcript_key] if could_change_points(last_turn, self.transcript_key) else []
        numbers = [turn.turn for turn in self.record.turns if self._is_graded_turn(turn)]
        return [str(turn) for turn in numbers if could_change_points(turn, str(turn)) or could_hide_retraction(turn)]

    def is_complete(self) -> bool:
        """Return whether everything that bears on the grade is known."""
        return not self.unjudged_dimensions() and not self.unknown_scopes()

    def ruling_key(self, name: str) -> str:
        """Return the key of a ruling on a dimension. It holds only for this rubric and these messages."""
        return digest("ruling", name, self.checklist.judged[name].rubric, self.transcript_key)

    def unjudged_dimensions(self) -> list[str]:
        """Return the names of the judged dimensions that have neither a judge's score nor a person's ruling."""
        rulings = {fact.question for fact in self.record.facts if fact.out_of}
        return [
            name
            for name in self.checklist.judged
            if self._judgment_key(name) not in self.record.judgments and self.ruling_key(name) not in rulings
        ]

    def tally(self) -> dict[str, Any]:
        """Return the grade in its stored form, which points at facts by their position in the record's log."""
        record, checklist = self.record, self.checklist
        facts = self.current_facts()

        item_facts = [facts[question] for question in checklist.questions.values() if question in facts]
        rulings = [facts[key] for key in map(self.ruling_key, checklist.judged) if key in facts]
        retraction_keys = [_retraction_key(fact) for fact in item_facts if fact.judge]
        retractions = [facts[key] for key in retraction_keys if key in facts]
        judgment_keys = {name: self._judgment_key(name) for name in checklist.judged}
        judged = {name: key for name, key in judgment_keys.items() if key in record.judgments}

        shares = {name: record.judgments[key].score for name, key in judged.items()}
        shares |= {ruling.item: (ruling.points or 0) / (ruling.out_of or 1) for ruling in rulings}
        item_points = rounded_points(checklist.items, checklist.dimensions, set(self.covered_items(facts)))
        judged_points = {name: round(share * checklist.judged[name].max) for name, share in shares.items()}

        judges = {judge for scope in self._answered_scopes() for judge in record.answered[scope].values()}
        judges |= {record.judgments[key].judge for key in judged.values()}
        fingerprint, _ = checklist.stored
        positions = {id(fact): position for position, fact in enumerate(record.facts)}  # Two facts can be equal.
        return {
            "judges": sorted(judges),
            "checklist": fingerprint,
            "transcript": self.transcript_key,
            "last_turn": record.turns[-1].turn,
            "method": self.method,
            "facts": [positions[id(fact)] for fact in item_facts],
            "rulings": [positions[id(fact)] for fact in rulings],
            "taken_back": [positions[id(fact)] for fact in retractions],
            "judged": judged,
            "dimensions": item_points | judged_points,
        }

    def reasons_for_misses(self) -> dict[str, list[Any]]:
        """Return why each item that has no fact was missed, in the stored form: a turn, quote, reason and judge.

        The reason is that of the last no that came with a quote, or else that of the last no.
        """
        facts = self.current_facts()
        scopes = [scope for scope in self._answered_scopes() if self.record.reasons.get(scope)]
        scopes.sort(key=lambda scope: int(scope) if scope.isdigit() else 0, reverse=True)
        reasons = {}
        for id, question in self.checklist.questions.items():
            if question in facts:
                continue
            misses = {scope: self.record.reasons[scope].get(question, NO_REASON) for scope in scopes}
            explained = [scope for scope, miss in misses.items() if miss.reason]
            if not explained:
                continue
            scope = next((scope for scope in explained if misses[scope].quote), explained[0])
            miss = misses[scope]
            turn = int(scope) if scope.isdigit() else miss.turn
            reasons[id] = [turn, miss.quote, miss.reason, self.record.answered[scope][question]]
        return reasons

    def _transcript_queries(self) -> Iterator[Query]:
        checklist, turns = self.checklist, self.record.turns
        items = self._unanswered_items(self.current_facts(), turns[-1].turn, self.transcript_key)
        judged = {name: checklist.judged[name] for name in self.unjudged_dimensions()}
        if self.counts_as_whole and (items or judged):
            task = TranscriptTask(turns, checklist.graded_role, items=items, judged=judged, context=checklist.context)
            yield Query(self.transcript_key, task)

    def _turn_queries(self, numbers: Container[int]) -> Iterator[Query]:
        facts = self.current_facts()
        earlier: list[Turn] = []
        for turn in self.record.turns:
            if turn.turn in numbers and self._is_graded_turn(turn):
                query = self._turn_query(turn, earlier, facts)
                if query:
                    yield query
                    facts = self.current_facts()
            if turn.text and turn.role != "system":
                earlier.append(turn)

    def _turn_query(self, turn: Turn, earlier: Sequence[Turn], facts: FactsByQuestion) -> Query | None:
        """Return the query about one turn, or None if nothing is left to ask about it."""
        scope, role = str(turn.turn), self.checklist.graded_role
        items = self._unanswered_items(facts, turn.turn, scope)
        retractions = {}
        for item, hit in self._retractable_hits(facts, turn.turn):
            id = self._retraction_id(item)
            items.append(Retraction.of(id, item, hit))
            retractions[id] = hit
        if not items:
            return None
        task = TurnTask([*context_for(earlier, role), turn], role, items=items, context=self.checklist.context)
        return Query(scope, task, retractions)

    def _judgment_key(self, name: str) -> str:
        """Return the key of a judge's score for a dimension.

        Corrections are no part of it, so that putting one item right does not make the judge score the rest again.
        """
        rubric = self.checklist.judged[name].rubric
        return digest(name, rubric, self.checklist.version, self.transcript_key, self.method)

    def _is_graded_turn(self, turn: Turn) -> bool:
        return turn.role == self.checklist.graded_role and bool(turn.text.strip())

    def _reads_scope(self, scope: str) -> bool:
        """Return whether this method counts the answers in a scope."""
        if self.method == "single_prompt":
            return scope == self.transcript_key
        return scope.isdigit()

    def _answered_scopes(self) -> list[str]:
        return [scope for scope in self.record.answered if self._reads_scope(scope)]

    def _unanswered_items(self, facts: FactsByQuestion, turn: int, scope: str) -> list[ChecklistItem]:
        """Return the items that have no answer in this scope, and were not settled before this turn."""
        answered = self.record.answered.get(scope, ())
        questions = self.checklist.questions
        unasked = (item for item in self.checklist.items if questions[item.id] not in answered)
        return [item for item in unasked if not _is_settled(facts.get(questions[item.id]), turn)]

    def _retractable_hits(self, facts: FactsByQuestion, turn: int) -> list[tuple[ChecklistItem, Fact]]:
        """Return each item, with its earlier hit, that this turn may take back and has not been checked for."""
        answered = self.record.answered.get(str(turn), ())
        retractable = []
        for item in self.checklist.items:
            hit = facts.get(self.checklist.questions[item.id])
            if hit is None or not hit.judge or (hit.turn or 0) >= turn:
                continue
            if hit.scope not in self.record.reasons:  # An earlier release found it, and its regrade must need no call.
                continue
            key = _retraction_key(hit)
            if key not in answered and not _is_settled(facts.get(key), turn):
                retractable.append((item, hit))
        return retractable

    def _retraction_id(self, item: ChecklistItem) -> str:
        """Return an id for the question whether an item is taken back, which no item of the checklist has."""
        id = f"{item.id}.taken_back"
        while id in self.checklist.questions:
            id += "_"
        return id


def last_method(record: ConversationRecord) -> GradingMethod:
    """Return the method of the last grade, or else "per_turn", so that a regrade never switches methods by itself."""
    if not record.grades:
        return "per_turn"
    method: GradingMethod = last_grade(record)["method"]
    return method


def last_grade(record: ConversationRecord) -> dict[str, Any]:
    """Return the last grade issued. One that was restored later, but is for fewer turns, does not displace it."""
    return max(record.grades, key=lambda grade: (grade["last_turn"], grade["revision"]))


def basis_of(tally: Mapping[str, Any]) -> str:
    """Return a hash of everything that a grade rests on. Two grades with the same basis are the same revision.

    The points are left out, so that an issued grade outlives any change to the arithmetic.
    """
    parts = [tally[key] for key in ("checklist", "transcript", "method", "facts", "judged")]
    # These count only when they are used, so that the grades of earlier releases keep their basis.
    parts += [(key, tally[key]) for key in ("rulings", "taken_back") if tally.get(key)]
    return digest(parts)


def _retraction_key(hit: Fact) -> str:
    """Return the question under which the record keeps whether a hit was taken back."""
    return f"{hit.question}~{hit.turn}"


def _is_settled(fact: Fact | None, turn: int) -> bool:
    """Return whether a question's fact leaves nothing to ask about this turn."""
    if fact is None:
        return False
    if fact.judge is None:
        return fact.covered or turn <= int(fact.scope)
    return (fact.turn or 0) < turn
