"""What a record means under a checklist: which facts stand, and what has still to be asked. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from evenhand.conversation.checklist import Checklist, Item, digest
from evenhand.conversation.questions import DimensionTask, Task, TurnTask, WholeTask
from evenhand.conversation.tally import coverage_score
from evenhand.store.conversations import Fact, Record, Turn

Method = Literal["per_turn", "single_prompt"]
METHODS = ("per_turn", "single_prompt")


@dataclass
class Standing:
    record: Record
    checklist: Checklist
    method: Method = "per_turn"

    @cached_property
    def transcript(self) -> str:
        return "all:" + digest(self.record.turns)

    def facts(self) -> dict[str, Fact]:
        """For each question, the fact that stands: the last correction, or else the earliest hit.

        After a correction to "not covered", only a turn that came later can earn the item.
        """
        standing = {fact.question: fact for fact in self.record.facts if fact.judge is None}
        single = self.method == "single_prompt"
        for fact in sorted(self.record.facts, key=lambda fact: fact.turn or 0):
            if fact.judge and (fact.scope == self.transcript if single else fact.scope.isdigit()):
                before = standing.get(fact.question)
                if before is None or (not before.covered and (fact.turn or 0) > int(before.scope)):
                    standing[fact.question] = fact
        return standing

    def covered(self) -> list[str]:
        facts = self.facts()
        return [id for id, key in self.checklist.questions.items() if key in facts and facts[key].covered]

    def open_items(self, turn: int, scope: str) -> list[Item]:
        """The items that have no answer in this scope, and were not settled before this turn."""
        answered = self.record.answered.get(scope, {})
        unasked = [item for item in self.checklist.items if self.checklist.questions[item.id] not in answered]
        facts = self.facts() if unasked else {}
        return [item for item in unasked if not _settles(facts.get(self.checklist.questions[item.id]), turn)]

    def turn_task(self, turn: Turn, previous: Turn | None) -> Task | None:
        if turn.role != self.checklist.graded_role or not turn.text.strip():
            return None
        items = self.open_items(turn.turn, str(turn.turn))
        return TurnTask([previous, turn] if previous else [turn], turn.role, items) if items else None

    def coverage_tasks(self) -> Iterator[tuple[str, Task]]:
        """Each with its scope. Lazy, so that a task leaves out what the one before it found."""
        if self.method == "single_prompt":
            items = self.open_items(self.record.turns[-1].turn, self.transcript)
            judged = {name: self.checklist.judged[name] for name in self.unjudged()}
            if items or judged:
                yield self.transcript, WholeTask(self.record.turns, self.checklist.graded_role, items, judged)
            return
        previous = None
        for turn in self.record.turns:
            if task := self.turn_task(turn, previous):
                yield str(turn.turn), task
            if turn.text and turn.role != "system":
                previous = turn

    def dimension_tasks(self) -> Iterator[Task]:
        role = self.checklist.graded_role
        for name in self.unjudged() if self.method == "per_turn" else ():
            judged = {name: self.checklist.judged[name]}
            yield DimensionTask(self.record.turns, role, (), judged, self.covered(), checklist=self.checklist)

    def judgment_key(self, name: str) -> str:
        """Corrections are left out: putting one item right must not roll the dice again on the rest."""
        return digest(name, self.checklist.judged[name].rubric, self.checklist.version, self.transcript, self.method)

    def unjudged(self) -> list[str]:
        return [name for name in self.checklist.judged if self.judgment_key(name) not in self.record.judgments]

    def tally(self) -> dict[str, Any]:
        """A grade as it is stored. It points at facts by their place in the log, which only grows."""
        facts, covered = self.facts(), self.covered()
        places = {id(fact): place for place, fact in enumerate(self.record.facts)}
        keys = {name: self.judgment_key(name) for name in self.checklist.judged}
        judged = {name: key for name, key in keys.items() if key in self.record.judgments}
        points = {
            name: round(self.record.judgments[key].score * self.checklist.judged[name].max)
            for name, key in judged.items()
        }
        scopes = [self.transcript] if self.method == "single_prompt" else filter(str.isdigit, self.record.answered)
        judges = {judge for scope in scopes for judge in self.record.answered.get(scope, {}).values()}
        return {
            "judges": sorted(judges | {self.record.judgments[key].judge for key in judged.values()}),
            "checklist": self.checklist.stored[0],
            "transcript": self.transcript,
            "last_turn": self.record.turns[-1].turn,
            "method": self.method,
            "facts": [places[id(facts[key])] for key in self.checklist.questions.values() if key in facts],
            "judged": judged,
            "dimensions": coverage_score(self.checklist, covered) | points,
        }


def last_method(record: Record) -> Method:
    """A regrade must not switch methods by itself."""
    if record.grades:
        method: Method = record.grades[-1]["method"]
        return method
    return "per_turn"


def basis_of(tally: dict[str, Any]) -> str:
    """The points are left out, so that an issued grade outlives any change to the arithmetic."""
    return digest([tally[key] for key in ("checklist", "transcript", "method", "facts", "judged")])


def _settles(fact: Fact | None, turn: int) -> bool:
    if fact is None:
        return False
    if fact.judge is None:
        return fact.covered or turn <= int(fact.scope)
    return (fact.turn or 0) < turn
