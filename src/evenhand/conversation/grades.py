"""A grade, with the facts that it rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.conversation.checklist import Checklist
from evenhand.conversation.standing import Standing
from evenhand.conversation.tally import worth
from evenhand.core.plain import plain
from evenhand.display.described import Described
from evenhand.store.conversations import DimensionScore, Fact, Record, Turn


@dataclass(frozen=True, slots=True)
class Award:
    """An item's points and their cause or, with no `item`, a judged dimension's. None is unknown."""

    item: str | None
    description: str
    dimension: str
    covered: bool | None
    points: float | None
    out_of: float
    turn: int | None = None
    quote: str | None = None
    judge: str | None = None
    reason: str | None = None
    by: str | None = None
    flagged: bool | None = None


@dataclass(frozen=True, slots=True)
class Quote:
    """Where in a message's text an item was earned."""

    item: str
    start: int
    end: int


@dataclass(frozen=True)
class Grade(Described):
    """An incomplete grade has an `error`, no `total`, and None for each dimension that is not known."""

    id: str
    dimensions: dict[str, int | None]
    method: str
    judges: list[str]
    facts: tuple[Fact, ...] = field(repr=False)
    """The fact behind each covered item."""
    withdrawn: tuple[Fact, ...] = field(repr=False)
    """The correction behind each item that a person marked as not covered."""
    judged: Mapping[str, DimensionScore] = field(repr=False)
    checklist: Checklist = field(repr=False)
    revision: int | None = None
    issued: str | None = None
    unknown_turns: tuple[int, ...] = ()
    error: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    turns: Sequence[Turn] = field(default=(), repr=False, compare=False)
    """The messages, when it is read back from the records."""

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

    @property
    def flags(self) -> dict[str, bool]:
        return {"incomplete": not self.complete, "flagged": bool(self.flagged)}

    @property
    def awards(self) -> list[Award]:
        """One for each item, then one for each judged dimension."""
        facts = {fact.item: fact for fact in (*self.facts, *self.withdrawn)}
        worths, flagged, awards = worth(self.checklist), self.flagged, []
        for item in self.checklist.items:
            fact = facts.get(item.id)
            covered = fact.covered if fact else None if self.dimensions[item.dimension] is None else False
            points = None if covered is None else worths[item.id] * covered
            why = {name: getattr(fact, name, None) for name in ("turn", "quote", "judge", "reason", "by")}
            awards.append(
                Award(
                    item.id,
                    item.description,
                    item.dimension,
                    covered,
                    points,
                    worths[item.id],
                    **why,
                    flagged=item.id in flagged,
                )
            )
        for name, judged in self.checklist.judged.items():
            why = {key: getattr(self.judged.get(name), key, None) for key in ("judge", "reason")}
            awards.append(Award(None, judged.rubric, name, None, self.dimensions[name], judged.max, **why))
        return awards

    def quotes_in(self, turn: Turn) -> list[Quote]:
        found = [(fact, turn.text.find(fact.quote)) for fact in self.facts if fact.turn == turn.turn]
        return [Quote(fact.item, start, start + len(fact.quote)) for fact, start in found]

    def to_rows(self) -> list[dict[str, Any]]:
        return list(map(plain, self.awards))

    def in_full(self) -> dict[str, Any]:
        """With its awards and messages."""
        return self.to_dict() | {
            "conclusion": self.conclusion,
            "graded_role": self.checklist.graded_role,
            "points": self.checklist.points,
            "rows": self.to_rows(),
            "messages": [turn._asdict() | {"quotes": plain(self.quotes_in(turn))} for turn in self.turns],
        }

    def to_dict(self) -> dict[str, Any]:
        names = "id total out_of dimensions covered flagged method judges revision issued unknown_turns error"
        return {name: getattr(self, name) for name in names.split()} | {
            "checklist_version": self.checklist.version,
            "metadata": self.metadata,
        }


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
        **{key: stored.get(key, default) for key, default in _UNISSUED.items()},
        metadata=record.metadata,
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


def points_text(points: float | None) -> str:
    return "?" if points is None else f"{round(points, 1):g}"
