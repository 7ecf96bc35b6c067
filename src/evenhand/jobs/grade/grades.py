"""A grade, with the facts that it rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from evenhand.core.json_output import to_json_data
from evenhand.core.text import listed, shorten
from evenhand.jobs.grade.progress import Standing
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem
from evenhand.judging.checklists.tally import worth
from evenhand.report.displayable import Displayable
from evenhand.store.conversation_record import ConversationRecord, DimensionScore, Fact, Turn


@dataclass(frozen=True, slots=True)
class Award:
    """An item's points and their cause or, with no `item`, a judged dimension's. None is unknown."""

    item: str | None
    description: str
    dimension: str
    covered: bool | None
    points: float | None
    out_of: float
    """Below 0 for a penalty."""
    turn: int | None = None
    quote: str | None = None
    judge: str | None = None
    reason: str | None = None
    """Why the judge said no or gave these points or, with no `judge`, why a person did."""
    by: str | None = None
    flagged: bool | None = None
    required: bool = False
    taken_back: int | None = None
    """The turn in which the speaker may have taken it back."""

    @property
    def corrected(self) -> bool:
        return self.judge is None and self.reason is not None

    @property
    def worth(self) -> str:
        return points_text(self.points) + (" (penalty)" if self.out_of < 0 else f" of {points_text(self.out_of)}")

    @property
    def badge(self) -> tuple[str, str]:
        """Its kind and its text."""
        if self.points is None:
            return "unknown", "unknown"
        if self.item is None:
            return "plain", "corrected" if self.corrected else "judged"
        where = "corrected" if self.corrected else "covered" if self.turn is None else f"turn {self.turn}"
        if self.out_of < 0:
            return ("bad", where) if self.covered else ("good", "avoided")
        return ("good", where) if self.covered else ("bad", "required" if self.required else "missed")

    @property
    def remark(self) -> str:
        """What an appeal needs, besides the words that earned it."""
        said = f' ("{shorten(self.quote, 300)}")' if self.quote else ""
        if self.corrected:
            return f"Corrected{' by ' + self.by if self.by else ''}: {self.reason}"
        if self.taken_back is not None:
            return f"Flagged for review: turn {self.taken_back} may take it back."
        why = shorten(self.reason or "", 600) if self.out_of > 0 else ""
        why = f"Turn {self.turn}{said}: {why}" if why and self.turn is not None else why
        return f"{why} {'Flagged for review: it may have been covered.' * bool(self.flagged)}".strip()


@dataclass(frozen=True, slots=True)
class Quote:
    """Where in a message's text an item was earned."""

    item: str
    start: int
    end: int
    penalty: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Grade(Displayable):
    """One conversation's grade. An incomplete one has an `error`, no `total`, and None for each unknown dimension.

    `assert grade` holds only if it `passed`. It raises `TypeError` if the checklist sets no bar to meet.

    Attributes:
        id: The conversation's id.
        total: Its points.
        out_of: The most points that the checklist gives.
        passed: Whether it reached the pass mark and has every required item. It is None if the grade is incomplete,
            or the checklist has neither.
        dimensions: The points of each dimension.
        covered: The ids of the items that it covered, penalties too.
        facts: The fact behind each covered item, with its turn and quote.
        flagged: The ids of the items that a person should review.
        conclusion: The grade in one sentence.
        method: "per_turn" or "single_prompt".
        checklist: What it was graded against.
        judges: The names of the judges that answered.
        revision: Its number among the conversation's grades. It is None if the grade was not issued.
        issued: When it was issued.
        complete: Whether everything that bears on the points is known.
        error: Why it is incomplete.
        unknown_turns: The turns that no judge has answered for.
        missing_turns: The turns that are not on record.
        metadata: The conversation's other columns.
    """

    id: str
    dimensions: dict[str, int | None]
    method: str
    checklist: Checklist = field(repr=False)
    judges: list[str] = field(default_factory=list)
    facts: tuple[Fact, ...] = field(default=(), repr=False)
    withdrawn: tuple[Fact, ...] = field(default=(), repr=False)
    """The correction behind each item that a person marked as not covered."""
    taken_back: tuple[Fact, ...] = field(default=(), repr=False)
    """The words with which the speaker seems to take back a covered item."""
    judged: Mapping[str, DimensionScore] = field(default_factory=dict, repr=False)
    rulings: tuple[Fact, ...] = field(default=(), repr=False)
    """The correction behind each judged dimension that a person gave points for."""
    reasons: Mapping[str, Sequence[Any]] = field(default_factory=dict, repr=False)
    """The turn, nearest quote, reason and judge of each no."""
    revision: int | None = None
    issued: str | None = None
    unknown_turns: tuple[int, ...] = ()
    missing_turns: tuple[int, ...] = ()
    """A complete grade has some only if a person or an earlier release gave it."""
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
        return self.checklist.out_of

    @property
    def covered(self) -> list[str]:
        """Penalties too."""
        return [fact.item for fact in self.facts]

    @property
    def missed_required(self) -> list[str]:
        covered = set(self.covered)
        return [item.id for item in self.checklist.items if item.required and item.id not in covered]

    @property
    def has_bar(self) -> bool:
        """Whether the checklist has a pass mark or a required item."""
        return self.checklist.pass_mark is not None or any(item.required for item in self.checklist.items)

    @property
    def passed(self) -> bool | None:
        if (total := self.total) is None or not self.has_bar:
            return None
        return total >= (self.checklist.pass_mark or 0) and not self.missed_required

    def __bool__(self) -> bool:
        if not self.has_bar:
            raise TypeError(
                "This Grade had no bar to meet, so it is neither true nor false. "
                "Give the checklist a `pass_mark` or a required item, or check `.total` or `.complete`."
            )
        return self.passed is True

    @property
    def flagged(self) -> list[str]:
        """Items for a person to review: taken back later, or thought to have been missed. No points move by that."""
        flagged = {item for each in self.judged.values() for item in each.missed}
        flagged -= {fact.item for fact in (*self.facts, *self.withdrawn)}
        flagged |= {fact.item for fact in self.taken_back}
        return [item.id for item in self.checklist.items if item.id in flagged]

    @property
    def conclusion(self) -> str:
        if not self.complete:
            return f"{self.id} is incomplete. {self.error}"
        parts = ", ".join(f"{name} {self.dimensions[name]} of {most}" for name, most in self.checklist.points.items())
        verdict = {None: "", True: ", passed", False: ", not passed"}[self.passed]
        lacking = f" without {listed(self.missed_required)}" if self.missed_required else ""
        review = f", with {listed(self.flagged)} flagged for review" if self.flagged else ""
        gaps = f" {_turns_are(self.missing_turns, 'missing')}" if self.missing_turns else ""
        return f"{self.id}: {self.total} of {self.out_of} ({parts}){verdict}{lacking}{review}.{gaps}"

    def __str__(self) -> str:
        return self.conclusion

    @property
    def flags(self) -> dict[str, bool]:
        failed = {} if self.passed is None else {"failed": not self.passed}
        return {"incomplete": not self.complete, "flagged": bool(self.flagged)} | failed

    @property
    def awards(self) -> list[Award]:
        """One for each item, then one for each judged dimension."""
        facts = {fact.item: fact for fact in (*self.facts, *self.withdrawn)}
        worths, flagged = worth(self.checklist), set(self.flagged)
        taken_back = {fact.item: fact.turn for fact in self.taken_back}
        awards = [
            replace(
                self._award(item, facts.get(item.id), worths[item.id]),
                flagged=item.id in flagged,
                required=item.required,
                taken_back=taken_back.get(item.id),
            )
            for item in self.checklist.items
        ]
        causes = {**self.judged, **{fact.item: fact for fact in self.rulings}}
        for name, judged in self.checklist.judged.items():
            why: dict[str, Any] = {key: getattr(causes.get(name), key, None) for key in ("judge", "reason", "by")}
            awards.append(Award(None, judged.rubric, name, None, self.dimensions[name], judged.max, **why))
        return awards

    def _award(self, item: ChecklistItem, fact: Fact | None, most: float) -> Award:
        what = (item.id, item.description, item.dimension)
        if fact:
            points = most if fact.covered else 0.0
            return Award(*what, fact.covered, points, most, fact.turn, fact.quote, fact.judge, fact.reason, fact.by)
        if self.dimensions[item.dimension] is None:
            return Award(*what, None, None, most)
        turn, quote, reason, judge = self.reasons.get(item.id, [None] * 4)
        return Award(*what, False, 0.0, most, turn, quote or None, judge, reason)

    def quotes_in(self, turn: Turn) -> list[Quote]:
        found = [(fact, turn.text.find(fact.quote)) for fact in self.facts if fact.turn == turn.turn]
        penalties = {item.id for item in self.checklist.items if item.penalty} if found else ()
        return [Quote(fact.item, start, start + len(fact.quote), fact.item in penalties) for fact, start in found]

    def to_rows(self) -> list[dict[str, Any]]:
        return list(map(to_json_data, self.awards))

    def in_full(self) -> dict[str, Any]:
        """With its awards and messages."""
        return self.to_dict() | {
            "conclusion": self.conclusion,
            "graded_role": self.checklist.graded_role,
            "points": self.checklist.points,
            "rows": self.to_rows(),
            "messages": [turn._asdict() | {"quotes": to_json_data(self.quotes_in(turn))} for turn in self.turns],
        }

    def to_dict(self) -> dict[str, Any]:
        names = "id total out_of passed dimensions covered flagged method judges revision issued"
        return {name: getattr(self, name) for name in (*names.split(), "unknown_turns", "missing_turns", "error")} | {
            "checklist_version": self.checklist.version,
            "metadata": self.metadata,
        }


def grade_from(record: ConversationRecord, checklist: Checklist, stored: Mapping[str, Any]) -> Grade:
    facts, rulings, taken_back = (tuple(record.facts[place] for place in stored.get(key, ())) for key in FACT_LISTS)
    return Grade(
        record.id,
        {name: stored["dimensions"].get(name) for name in checklist.points},
        stored["method"],
        checklist,
        stored["judges"],
        tuple(fact for fact in facts if fact.covered),
        tuple(fact for fact in facts if not fact.covered),
        taken_back,
        {name: record.judgments[key] for name, key in stored["judged"].items()},
        rulings,
        stored.get("reasons", {}),
        stored.get("revision"),
        stored.get("issued"),
        missing_turns=tuple(gap for gap in record.gaps() if gap < stored["last_turn"]),
        metadata=record.metadata,
    )


FACT_LISTS = ("facts", "rulings", "taken_back")
"""The keys of a stored grade that hold places in the log of facts."""


def unissued(standing: Standing, cause: str = "", turns: int = 0) -> Grade:
    """The record as it is, with whatever is unknown left blank. It should have at least `turns` messages."""
    record, unknown, unjudged = standing.record, standing.unknown(), standing.unjudged()
    grade = grade_from(record, standing.checklist, standing.tally() | {"reasons": standing.reasons()})
    last = record.turns[-1].turn
    to_come = range(last + 1, last + 1 + turns - len(record.turns) - len(standing.gaps))
    missing, short = (*standing.gaps, *to_come), len(record.turns) < turns
    unread = tuple(int(scope) for scope in unknown if scope.isdigit())
    lacking = [f"Not judged: {', '.join(unjudged)}."] * bool(unjudged)
    if unknown or short:
        judged = {name: grade.dimensions[name] for name in standing.checklist.judged}
        grade = replace(grade, dimensions=dict.fromkeys(grade.dimensions) | judged)
        named = [_turns_are(each, what) for each, what in ((missing, "missing"), (unread, "unknown")) if each]
        lacking = named or ["The transcript is not graded."]
    error = " ".join([*lacking, cause]).strip() if lacking else None
    return replace(grade, unknown_turns=unread, missing_turns=missing, error=error)


def _turns_are(turns: Sequence[int], what: str) -> str:
    runs = ([turn for _, turn in run] for _, run in groupby(enumerate(turns), lambda each: each[1] - each[0]))
    named = listed(name for run in runs for name in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)))
    return f"Turn {named} is {what}." if len(turns) == 1 else f"Turns {named} are {what}."


def points_text(points: float | None) -> str:
    return "?" if points is None else f"{round(points, 1):g}"
