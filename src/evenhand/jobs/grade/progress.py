"""What a record means under a checklist: which facts stand, and what has still to be asked. No I/O."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from evenhand.jobs.grade.questions import DimensionTask, Retraction, TurnTask, WholeTask, context_for
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem, digest
from evenhand.judging.checklists.tally import rounded_points
from evenhand.judging.metrics.items import LONGEST_REASON, ChecklistAnswers, ChecklistTask
from evenhand.store.conversation_record import NO_REASON, ConversationRecord, Fact, ScopeAnswers, Turn

GradingMethod = Literal["per_turn", "single_prompt"]
METHODS = ("per_turn", "single_prompt")
Facts = Mapping[str, Fact]
"""By question."""


@dataclass(frozen=True)
class Query:
    """A task, and where its answers go in the record."""

    scope: str
    task: ChecklistTask
    retractions: Mapping[str, Fact] = field(default_factory=dict)
    """The hit that each of its retractions is about."""


@dataclass
class Standing:
    record: ConversationRecord
    checklist: Checklist
    method: GradingMethod = "per_turn"

    @cached_property
    def transcript(self) -> str:
        return "all:" + digest(self.record.turns)

    @cached_property
    def gaps(self) -> tuple[int, ...]:
        return self.record.gaps()

    @cached_property
    def whole(self) -> bool:
        """Whether it has no gaps, or has been given a grade in spite of them."""
        return not self.gaps or any(grade["transcript"] == self.transcript for grade in self.record.grades)

    def facts(self) -> dict[str, Fact]:
        """For each question, the fact that stands: the last correction, or else the earliest hit.

        After a correction to "not covered", only a turn that came later can earn the item.
        """
        record, single = self.record, self.method == "single_prompt"
        corrections = sorted((fact for fact in record.facts if fact.judge is None), key=lambda fact: fact.recorded)
        standing = {fact.question: fact for fact in corrections}
        hits = {
            (fact.scope, fact.question): fact
            for fact in record.facts
            if fact.judge and (fact.scope == self.transcript if single else fact.scope.isdigit())
        }
        for fact in sorted(hits.values(), key=lambda fact: fact.turn or 0):
            before = standing.get(fact.question)
            free = before is None or not (before.judge or _settles(before, fact.turn or 0))
            if free and record.says_yes(fact.scope, fact.question):
                standing[fact.question] = fact
        return standing

    def covered(self, facts: Facts) -> list[str]:
        return [id for id, key in self.checklist.questions.items() if key in facts and facts[key].covered]

    def coverage_queries(self, only: Container[int] | None = None) -> Iterator[Query]:
        """Lazy, so that each leaves out what the one before it found.

        A turn waits for all those before it, so the judge is asked the same things in whatever order they came.
        """
        role, context, facts = self.checklist.graded_role, self.checklist.context, self.facts()
        if self.method == "single_prompt":
            items = self._open(facts, self.record.turns[-1].turn, self.transcript)
            judged = {name: self.checklist.judged[name] for name in self.unjudged()}
            if self.whole and (items or judged):
                task = WholeTask(self.record.turns, role, items=items, judged=judged, context=context)
                yield Query(self.transcript, task)
            return
        if only is None:
            only = range(self.record.turns[-1].turn + 1 if self.whole else self.gaps[0])
        earlier: list[Turn] = []
        for turn in self.record.turns:
            if turn.turn in only and turn.role == role and turn.text.strip():
                items, watched = self._open(facts, turn.turn, str(turn.turn)), self._watched(facts, turn.turn)
                if items or watched:
                    asked = {self._unused_id(item): (item, fact) for item, fact in watched}
                    items += [Retraction.of(id, *each) for id, each in asked.items()]
                    said = TurnTask([*context_for(earlier, role), turn], role, items=items, context=context)
                    yield Query(str(turn.turn), said, {id: fact for id, (_, fact) in asked.items()})
                    facts = self.facts()
            if turn.text and turn.role != "system":
                earlier.append(turn)

    def dimension_queries(self) -> Iterator[Query]:
        checklist, turns, covered = self.checklist, self.record.turns, self.covered(self.facts())
        for name in self.unjudged() if self.method == "per_turn" and self.whole else ():
            asked: dict[str, Any] = {"judged": {name: checklist.judged[name]}, "context": checklist.context}
            yield Query("", DimensionTask(turns, checklist.graded_role, covered=covered, checklist=checklist, **asked))

    def answers(self, query: Query, found: ChecklistAnswers) -> ScopeAnswers:
        """A judge's findings as the record keeps them."""
        scope, version, questions, facts, reasons = query.scope, self.checklist.version, [], [], {}
        for id, answer in found.answers.items():
            hit = query.retractions.get(id)
            questions.append(question := _retraction_key(hit) if hit else self.checklist.questions[id])
            if not answer.covered:
                reasons[question] = NO_REASON if hit else (answer.turn, answer.quote[:LONGEST_REASON], answer.reason)
                continue
            item = hit.item if hit else id
            facts.append(fact := Fact(item, answer.turn, answer.quote, found.judge, version, question, scope, not hit))
            if (turn := answer.taken_back) is not None:
                questions.append(question := _retraction_key(fact))
                facts.append(Fact(id, turn, query.task.quotable[turn], found.judge, version, question, scope, False))
        judgments = {self.judgment_key(name): each for name, each in found.judged.items()}
        return ScopeAnswers(scope, found.judge, questions, facts, reasons, judgments)

    def unknown(self) -> list[str]:
        """The scopes whose missing answers could change the points, or hide a retraction that nobody has looked for."""
        facts, role = self.facts(), self.checklist.graded_role
        covered, reviewed = set(self.covered(facts)), self._reviewed(facts)

        def open_in(turn: int, scope: str) -> bool:
            return any(item.id not in covered for item in self._open(facts, turn, scope))

        last = self.record.turns[-1].turn
        if not self.whole:
            return ["gaps"] * (open_in(last, "gaps") or reviewed < last or bool(self.unjudged()))
        if self.method == "single_prompt":
            return [self.transcript] * open_in(last, self.transcript)
        said = (turn.turn for turn in self.record.turns if turn.role == role and turn.text.strip())
        return [
            str(turn) for turn in said if open_in(turn, str(turn)) or (turn > reviewed and self._watched(facts, turn))
        ]

    def complete(self) -> bool:
        return not self.unjudged() and not self.unknown()

    def judgment_key(self, name: str) -> str:
        """Corrections are left out: putting one item right must not roll the dice again on the rest."""
        return digest(name, self.checklist.judged[name].rubric, self.checklist.version, self.transcript, self.method)

    def ruling_key(self, name: str) -> str:
        """A person's points hold for the rubric and the messages that they were given for."""
        return digest("ruling", name, self.checklist.judged[name].rubric, self.transcript)

    def unjudged(self) -> list[str]:
        ruled = {fact.question for fact in self.record.facts if fact.out_of}
        names = (name for name in self.checklist.judged if self.judgment_key(name) not in self.record.judgments)
        return [name for name in names if self.ruling_key(name) not in ruled]

    def tally(self) -> dict[str, Any]:
        """A grade as it is stored. It points at facts by their place in the log, which only grows."""
        facts, record, dimensions = self.facts(), self.record, self.checklist.judged
        places = {id(fact): place for place, fact in enumerate(record.facts)}
        standing = [facts[key] for key in self.checklist.questions.values() if key in facts]
        judged = {name: key for name in dimensions if (key := self.judgment_key(name)) in record.judgments}
        rulings = [facts[key] for key in map(self.ruling_key, dimensions) if key in facts]
        taken_back = [facts[key] for fact in standing if fact.judge and (key := _retraction_key(fact)) in facts]
        shares = {name: record.judgments[key].score for name, key in judged.items()}
        shares |= {fact.item: (fact.points or 0) / (fact.out_of or 1) for fact in rulings}
        judges = {judge for scope in self._scopes() for judge in record.answered[scope].values()}
        return {
            "judges": sorted(judges | {record.judgments[key].judge for key in judged.values()}),
            "checklist": self.checklist.stored[0],
            "transcript": self.transcript,
            "last_turn": record.turns[-1].turn,
            "method": self.method,
            "facts": [places[id(fact)] for fact in standing],
            "rulings": [places[id(fact)] for fact in rulings],
            "taken_back": [places[id(fact)] for fact in taken_back],
            "judged": judged,
            "dimensions": rounded_points(self.checklist.items, self.checklist.dimensions, set(self.covered(facts)))
            | {name: round(share * dimensions[name].max) for name, share in shares.items()},
        }

    def reasons(self) -> dict[str, list[Any]]:
        """For each item that has no fact, the turn, quote, reason and judge of its last near miss, or else last no."""
        facts, found = self.facts(), {}
        scopes = sorted(self._scopes(), key=lambda scope: int(scope) if scope.isdigit() else 0, reverse=True)
        said = [(scope, reasons) for scope in scopes if (reasons := self.record.reasons.get(scope))]
        for id, key in self.checklist.questions.items():
            if key not in facts and (misses := [(at, miss) for at, own in said if (miss := own.get(key)) and miss[2]]):
                scope, (turn, quote, reason) = max(misses, key=lambda each: bool(each[1][1]))
                found[id] = [int(scope) if scope.isdigit() else turn, quote, reason, self.record.answered[scope][key]]
        return found

    def _scopes(self) -> list[str]:
        single = self.method == "single_prompt"
        return [scope for scope in self.record.answered if (scope == self.transcript if single else scope.isdigit())]

    def _open(self, facts: Facts, turn: int, scope: str) -> list[ChecklistItem]:
        """The items that have no answer in this scope, and were not settled before this turn."""
        answered, keys = self.record.answered.get(scope, ()), self.checklist.questions
        unasked = (item for item in self.checklist.items if keys[item.id] not in answered)
        return [item for item in unasked if not _settles(facts.get(keys[item.id]), turn)]

    def _watched(self, facts: Facts, turn: int) -> list[tuple[ChecklistItem, Fact]]:
        """The earlier hits that this turn may take back. Earlier releases' are left out, to regrade with no call."""
        answered = self.record.answered.get(str(turn), ())
        return [
            (item, fact)
            for item in self.checklist.items
            if (fact := facts.get(self.checklist.questions[item.id]))
            and fact.judge
            and (fact.turn or 0) < turn
            and fact.scope in self.record.reasons
            and (key := _retraction_key(fact)) not in answered
            and not _settles(facts.get(key), turn)
        ]

    def _reviewed(self, facts: Facts) -> int:
        """The last turn that a person had before them when they made a correction."""
        return max((int(fact.scope) for fact in facts.values() if fact.judge is None), default=-1)

    def _unused_id(self, item: ChecklistItem) -> str:
        id = f"{item.id}.taken_back"
        while id in self.checklist.questions:
            id += "_"
        return id


def last_method(record: ConversationRecord) -> GradingMethod:
    """A regrade must not switch methods by itself."""
    method: GradingMethod = latest(record)["method"] if record.grades else "per_turn"
    return method


def latest(record: ConversationRecord) -> dict[str, Any]:
    """The last grade issued. One that was restored late, for fewer turns, does not displace it."""
    return max(record.grades, key=lambda grade: (grade["last_turn"], grade["revision"]))


def basis_of(tally: Mapping[str, Any]) -> str:
    """The points are left out, so that an issued grade outlives any change to the arithmetic."""
    more = {key: tally[key] for key in ("rulings", "taken_back") if tally.get(key)}
    return digest([*(tally[key] for key in ("checklist", "transcript", "method", "facts", "judged")), *more.items()])


def _retraction_key(hit: Fact) -> str:
    return f"{hit.question}~{hit.turn}"


def _settles(fact: Fact | None, turn: int) -> bool:
    if fact is None:
        return False
    if fact.judge is None:
        return fact.covered or turn <= int(fact.scope)
    return (fact.turn or 0) < turn
