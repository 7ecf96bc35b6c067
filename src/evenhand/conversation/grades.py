"""A grade, with the facts that it rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.conversation.checklist import Checklist
from evenhand.conversation.standing import Standing
from evenhand.conversation.tally import worth
from evenhand.core.tabular import Tabular
from evenhand.store.conversations import Fact, Judgment, Record


@dataclass(frozen=True)
class Grade(Tabular):
    """An incomplete grade has an `error`, no `total`, and None for each dimension that is not known."""

    id: str
    dimensions: dict[str, int | None]
    method: str
    judges: list[str]
    facts: tuple[Fact, ...] = field(repr=False)
    """The fact behind each covered item."""
    withdrawn: tuple[Fact, ...] = field(repr=False)
    """The correction behind each item that a person marked as not covered."""
    judged: Mapping[str, Judgment] = field(repr=False)
    checklist: Checklist = field(repr=False)
    revision: int | None = None
    issued: str | None = None
    unknown_turns: tuple[int, ...] = ()
    error: str | None = None

    @property
    def complete(self) -> bool:
        return self.error is None

    @property
    def total(self) -> int | None:
        return sum(points or 0 for points in self.dimensions.values()) if self.complete else None

    @property
    def out_of(self) -> int:
        return sum(self.checklist.points.values())

    @property
    def covered(self) -> list[str]:
        return [fact.item for fact in self.facts]

    @property
    def flagged(self) -> list[str]:
        """Items that a judged dimension's call thinks were missed. They earn nothing until a person corrects them."""
        missed = {item for each in self.judged.values() for item in each.missed}
        missed -= {fact.item for fact in (*self.facts, *self.withdrawn)}
        return [item.id for item in self.checklist.items if item.id in missed]

    @property
    def conclusion(self) -> str:
        if not self.complete:
            return f"{self.id} is incomplete. {self.error}"
        parts = ", ".join(f"{name} {self.dimensions[name]} of {most}" for name, most in self.checklist.points.items())
        return f"{self.id}: {self.total} of {self.out_of} ({parts})."

    def __str__(self) -> str:
        return self.conclusion

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each item, then one for each judged dimension. `covered` is None where it is unknown."""
        facts = {fact.item: fact for fact in (*self.facts, *self.withdrawn)}
        worths, flagged, rows = worth(self.checklist), self.flagged, []
        for item in self.checklist.items:
            fact = facts.get(item.id)
            covered = fact.covered if fact else None if self.dimensions[item.dimension] is None else False
            rows.append(
                {"item": item.id, "description": item.description, "dimension": item.dimension, "covered": covered}
                | {"points": None if covered is None else worths[item.id] * covered, "out_of": worths[item.id]}
                | {name: getattr(fact, name, None) for name in ("turn", "quote", "judge", "reason", "by")}
                | {"flagged": item.id in flagged}
            )
        for name, judged in self.checklist.judged.items():
            rows.append(
                dict.fromkeys(rows[0])
                | {"description": judged.rubric, "dimension": name, "points": self.dimensions[name]}
                | {"out_of": judged.max}
                | {key: getattr(self.judged.get(name), key, None) for key in ("judge", "reason")}
            )
        return rows

    def to_dict(self) -> dict[str, Any]:
        names = "id total out_of dimensions covered flagged method judges revision issued unknown_turns error"
        return {name: getattr(self, name) for name in names.split()} | {"checklist_version": self.checklist.version}


def grade_from(record: Record, checklist: Checklist, stored: Mapping[str, Any]) -> Grade:
    facts = [record.facts[place] for place in stored["facts"]]
    return Grade(
        record.id,
        {name: stored["dimensions"].get(name) for name in checklist.points},
        stored["method"],
        stored["judges"],
        tuple(fact for fact in facts if fact.covered),
        tuple(fact for fact in facts if not fact.covered),
        {name: record.judgments[key] for name, key in stored["judged"].items()},
        checklist,
        *(stored.get(key, default) for key, default in _UNISSUED.items()),
    )


_UNISSUED = {"revision": None, "issued": None, "unknown_turns": (), "error": None}


def unissued(standing: Standing, cause: str) -> Grade:
    """The record as it is, with whatever is unknown left blank."""
    tally = standing.tally()
    scopes = [scope for scope, _ in standing.coverage_tasks()]
    turns = tuple(int(scope) for scope in scopes if scope.isdigit())
    if turns:
        lacking = (
            f"{'Turn' if len(turns) == 1 else 'Turns'} {_some(turns)} {'is' if len(turns) == 1 else 'are'} unknown."
        )
    else:
        lacking = "The transcript is not graded." if scopes else f"Not judged: {', '.join(standing.unjudged())}."
    if scopes:
        tally["dimensions"] = {name: tally["dimensions"][name] for name in tally["judged"]}
    if scopes or standing.unjudged():
        tally |= {"unknown_turns": turns, "error": f"{lacking} {cause}".strip()}
    return grade_from(standing.record, standing.checklist, tally)


def _some(turns: Sequence[int]) -> str:
    return ", ".join(map(str, turns[:5])) + (f" and {len(turns) - 5} more" if len(turns) > 5 else "")
