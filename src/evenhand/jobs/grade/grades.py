"""One conversation's grade, with the facts that it rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evenhand.core.json_output import to_json_data
from evenhand.core.text import listed, shorten
from evenhand.jobs.grade.assessment import Assessment
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem
from evenhand.judging.checklists.tally import worth
from evenhand.report.displayable import Displayable
from evenhand.store.conversation_record import ConversationRecord, DimensionScore, Fact, Turn


class AwardBadge(NamedTuple):
    """The label that a report shows beside an award."""

    kind: str
    """Its style: "good", "bad", "plain" or "unknown"."""
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Award:
    """The points that one item or one judged dimension got, and their cause.

    Attributes:
        item: The item's id, or None for a judged dimension.
        description: The item's description, or the dimension's rubric.
        dimension: The dimension that the points count towards.
        covered: Whether the item was done. It is None if that is unknown, and for a judged dimension.
        points: The points given, or None if they are unknown.
        out_of: The points that it is worth, which are below 0 for a penalty.
        turn: The turn that earned it or, for a no, the turn that the reason is about.
        quote: The words that earned it, or that came nearest.
        judge: The judge that decided, or None if a person did.
        reason: Why the judge said no or gave these points or, with no `judge`, why a person did.
        by: Who made the correction.
        flagged: Whether a person should review the item.
        required: Whether a conversation must cover the item to pass.
        taken_back: The turn in which the speaker may have taken it back.
    """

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
    required: bool = False
    taken_back: int | None = None

    @property
    def corrected(self) -> bool:
        """Whether a person decided it."""
        return self.judge is None and self.reason is not None

    @property
    def worth(self) -> str:
        """The points as text, such as "5 of 10" or "-5 (penalty)"."""
        if self.out_of < 0:
            return f"{points_text(self.points)} (penalty)"
        return f"{points_text(self.points)} of {points_text(self.out_of)}"

    @property
    def badge(self) -> AwardBadge:
        """The label that a report shows beside it."""
        if self.points is None:
            return AwardBadge("unknown", "unknown")
        if self.item is None:
            return AwardBadge("plain", "corrected" if self.corrected else "judged")
        is_penalty = self.out_of < 0
        if not self.covered:
            if is_penalty:
                return AwardBadge("good", "avoided")
            return AwardBadge("bad", "required" if self.required else "missed")
        kind = "bad" if is_penalty else "good"
        if self.corrected:
            return AwardBadge(kind, "corrected")
        return AwardBadge(kind, "covered" if self.turn is None else f"turn {self.turn}")

    @property
    def remark(self) -> str:
        """What someone who appeals needs to know besides the quote: a correction, a reason, or a flag for review."""
        if self.corrected:
            return correction_text(self.by, self.reason)
        if self.taken_back is not None:
            return f"Flagged for review: turn {self.taken_back} may take it back."
        remark = shorten(self.reason or "", 600) if self.out_of > 0 else ""
        if remark and self.turn is not None:
            nearest = f' ("{shorten(self.quote, 300)}")' if self.quote else ""
            remark = f"Turn {self.turn}{nearest}: {remark}"
        if self.flagged:
            remark += " Flagged for review: it may have been covered."
        return remark.strip()


@dataclass(frozen=True, slots=True)
class Quote:
    """The span of a message's text that earned an item."""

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
    """For each missed item, a list of the turn, the nearest quote, the reason and the judge of its no."""
    revision: int | None = None
    issued: str | None = None
    unknown_turns: tuple[int, ...] = ()
    missing_turns: tuple[int, ...] = ()
    """A complete grade has some only if a person or an earlier release gave it."""
    error: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    turns: Sequence[Turn] = field(default=(), repr=False, compare=False)
    """The messages. Only a grade that was read back from the records has them."""
    now: "Grade | None" = field(default=None, repr=False, compare=False)
    """In a run that was read back, the conversation's current grade, if that has changed since the run."""

    @property
    def complete(self) -> bool:
        """Whether everything that bears on the points is known."""
        return self.error is None

    @property
    def total(self) -> int | None:
        """The sum of the dimensions' points, or None if the grade is incomplete."""
        if not self.complete:
            return None
        return sum(points or 0 for points in self.dimensions.values())

    @property
    def out_of(self) -> int:
        """The most points that the checklist gives."""
        return self.checklist.out_of

    @property
    def covered(self) -> list[str]:
        """The ids of the covered items, penalties included."""
        return [fact.item for fact in self.facts]

    @property
    def missed_required(self) -> list[str]:
        """The ids of the required items that are not covered."""
        covered = set(self.covered)
        return [item.id for item in self.checklist.items if item.required and item.id not in covered]

    @property
    def has_bar(self) -> bool:
        """Whether the checklist has a pass mark or a required item."""
        return self.checklist.pass_mark is not None or any(item.required for item in self.checklist.items)

    @property
    def passed(self) -> bool | None:
        """Whether it met the checklist's bar, or None if the grade is incomplete or there is no bar."""
        total = self.total
        if total is None or not self.has_bar:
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
        """The ids of the items for a person to review. A flag moves no points.

        An item is flagged if it was taken back later, or if the judge of a dimension thinks that it was overlooked.
        """
        flagged = {item for score in self.judged.values() for item in score.missed}
        flagged -= {fact.item for fact in (*self.facts, *self.withdrawn)}
        flagged |= {fact.item for fact in self.taken_back}
        return [item.id for item in self.checklist.items if item.id in flagged]

    @property
    def conclusion(self) -> str:
        """The grade in one sentence."""
        if not self.complete:
            return f"{self.id} is incomplete. {self.error}"
        parts = ", ".join(f"{name} {self.dimensions[name]} of {most}" for name, most in self.checklist.points.items())
        sentence = f"{self.id}: {self.total} of {self.out_of} ({parts})"
        if self.passed is not None:
            sentence += ", passed" if self.passed else ", not passed"
        if self.missed_required:
            sentence += f" without {listed(self.missed_required)}"
        if self.flagged:
            sentence += f", with {listed(self.flagged)} flagged for review"
        if self.missing_turns:
            return f"{sentence}. {_say_turns_are(self.missing_turns, 'missing')}"
        return f"{sentence}."

    def __str__(self) -> str:
        return self.conclusion

    @property
    def flags(self) -> dict[str, bool]:
        """The marks by which a report lets its reader filter conversations."""
        return {
            "changed since": self.now is not None,
            "incomplete": not self.complete,
            "flagged": bool(self.flagged),
            "failed": self.passed is False,
            "passed": self.passed is True,
        }

    @property
    def worst_first(self) -> tuple[bool, bool, float]:
        """A sort key for a report: grades that have changed since, then incomplete ones, and then the lowest."""
        return self.now is None, self.complete, (self.total or 0) / self.out_of

    @property
    def awards(self) -> list[Award]:
        """An award for each item, and then one for each judged dimension."""
        facts = {fact.item: fact for fact in (*self.facts, *self.withdrawn)}
        points_by_item = worth(self.checklist)
        flagged = set(self.flagged)
        taken_back = {fact.item: fact.turn for fact in self.taken_back}
        awards = []
        for item in self.checklist.items:
            unknown = Award(
                item=item.id,
                description=item.description,
                dimension=item.dimension,
                covered=None,
                points=None,
                out_of=points_by_item[item.id],
                flagged=item.id in flagged,
                required=item.required,
                taken_back=taken_back.get(item.id),
            )
            awards.append(self._with_outcome(unknown, item, facts.get(item.id)))
        return awards + [self._dimension_award(name) for name in self.checklist.judged]

    def _with_outcome(self, award: Award, item: ChecklistItem, fact: Fact | None) -> Award:
        """Return an item's award with its points and their cause filled in, if they are known."""
        if fact:
            return replace(
                award,
                covered=fact.covered,
                points=award.out_of if fact.covered else 0.0,
                turn=fact.turn,
                quote=fact.quote,
                judge=fact.judge,
                reason=fact.reason,
                by=fact.by,
            )
        if self.dimensions[item.dimension] is None:
            return award
        if item.id not in self.reasons:
            return replace(award, covered=False, points=0.0)
        turn, quote, reason, judge = self.reasons[item.id]
        return replace(award, covered=False, points=0.0, turn=turn, quote=quote or None, judge=judge, reason=reason)

    def _dimension_award(self, name: str) -> Award:
        dimension = self.checklist.judged[name]
        ruling = next((fact for fact in self.rulings if fact.item == name), None)
        cause = ruling or self.judged.get(name)
        return Award(
            item=None,
            description=dimension.rubric,
            dimension=name,
            covered=None,
            points=self.dimensions[name],
            out_of=dimension.max,
            judge=cause.judge if cause else None,
            reason=cause.reason if cause else None,
            by=ruling.by if ruling else None,
        )

    def quotes_in(self, turn: Turn) -> list[Quote]:
        """Return the spans of a message that earned items.

        Args:
            turn: One of the grade's `turns`.
        """
        facts = [fact for fact in self.facts if fact.turn == turn.turn]
        if not facts:
            return []
        penalties = {item.id for item in self.checklist.items if item.penalty}
        quotes = []
        for fact in facts:
            start = turn.text.find(fact.quote)
            quotes.append(Quote(fact.item, start=start, end=start + len(fact.quote), penalty=fact.item in penalties))
        return quotes

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each item and each judged dimension, with its points and their cause."""
        return [to_json_data(award) for award in self.awards]

    def in_full(self) -> dict[str, Any]:
        """Return all that `to_dict` does, and the grade's awards and messages too."""
        return self.to_dict() | {
            "conclusion": self.conclusion,
            "graded_role": self.checklist.graded_role,
            "points": self.checklist.points,
            "rows": self.to_rows(),
            **({} if self.now is None else {"now": self.now.to_dict()}),
            "messages": [turn._asdict() | {"quotes": to_json_data(self.quotes_in(turn))} for turn in self.turns],
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the grade's figures as plain data."""
        return {
            "id": self.id,
            "total": self.total,
            "out_of": self.out_of,
            "passed": self.passed,
            "dimensions": self.dimensions,
            "covered": self.covered,
            "flagged": self.flagged,
            "method": self.method,
            "judges": self.judges,
            "revision": self.revision,
            "issued": self.issued,
            "unknown_turns": self.unknown_turns,
            "missing_turns": self.missing_turns,
            "error": self.error,
            "checklist_version": self.checklist.version,
            "metadata": self.metadata,
        }


def grade_from(record: ConversationRecord, checklist: Checklist, stored: Mapping[str, Any]) -> Grade:
    """Build a `Grade` from its stored form. That of an earlier release may lack some keys."""

    def facts_under(key: str) -> tuple[Fact, ...]:
        return tuple(record.facts[position] for position in stored.get(key, ()))

    item_facts = facts_under("facts")
    return Grade(
        id=record.id,
        dimensions={name: stored["dimensions"].get(name) for name in checklist.points},
        method=stored["method"],
        checklist=checklist,
        judges=stored["judges"],
        facts=tuple(fact for fact in item_facts if fact.covered),
        withdrawn=tuple(fact for fact in item_facts if not fact.covered),
        taken_back=facts_under("taken_back"),
        judged={name: record.judgments[key] for name, key in stored["judged"].items()},
        rulings=facts_under("rulings"),
        reasons=stored.get("reasons", {}),
        revision=stored.get("revision"),
        issued=stored.get("issued"),
        missing_turns=tuple(gap for gap in record.gaps() if gap < stored["last_turn"]),
        metadata=record.metadata,
    )


def unissued_grade(assessment: Assessment, cause: str = "", expected_turns: int = 0) -> Grade:
    """Return the grade of a record as it stands, with whatever is unknown left blank.

    Args:
        assessment: The record and its checklist.
        cause: Why the judge did not answer, to add to the error of an incomplete grade.
        expected_turns: How many messages there should be at least.
    """
    record, checklist = assessment.record, assessment.checklist
    grade = grade_from(record, checklist, assessment.tally() | {"reasons": assessment.reasons_for_misses()})

    next_turn = record.turns[-1].turn + 1
    still_to_come = expected_turns - len(record.turns) - len(assessment.gaps)
    missing_turns = (*assessment.gaps, *range(next_turn, next_turn + still_to_come))
    unknown_scopes = assessment.unknown_scopes()
    unknown_turns = tuple(int(scope) for scope in unknown_scopes if scope.isdigit())

    problems = []
    if unknown_scopes or len(record.turns) < expected_turns:
        judged_points = {name: grade.dimensions[name] for name in checklist.judged}
        grade = replace(grade, dimensions=dict.fromkeys(grade.dimensions) | judged_points)
        if missing_turns:
            problems.append(_say_turns_are(missing_turns, "missing"))
        if unknown_turns:
            problems.append(_say_turns_are(unknown_turns, "unknown"))
        if not problems:
            problems.append("The transcript is not graded.")
    elif unjudged := assessment.unjudged_dimensions():
        problems.append(f"Not judged: {', '.join(unjudged)}.")
    error = " ".join([*problems, cause]).strip() if problems else None
    return replace(grade, unknown_turns=unknown_turns, missing_turns=missing_turns, error=error)


def _say_turns_are(turns: Sequence[int], state: str) -> str:
    """Return a sentence such as "Turns 2 to 5 are missing."."""
    consecutive_runs: list[list[int]] = []
    for turn in turns:
        if consecutive_runs and turn == consecutive_runs[-1][-1] + 1:
            consecutive_runs[-1].append(turn)
        else:
            consecutive_runs.append([turn])
    names: list[str] = []
    for run in consecutive_runs:
        if len(run) > 2:
            names.append(f"{run[0]} to {run[-1]}")
        else:
            names += map(str, run)
    if len(turns) == 1:
        return f"Turn {listed(names)} is {state}."
    return f"Turns {listed(names)} are {state}."


def correction_text(by: str | None, reason: str | None) -> str:
    """Return a correction as text: who made it, if that is known, and why."""
    return f"Corrected by {by}: {reason}" if by else f"Corrected: {reason}"


def points_text(points: float | None) -> str:
    """Return points with at most one decimal, or "?" if they are unknown."""
    return "?" if points is None else f"{round(points, 1):g}"
