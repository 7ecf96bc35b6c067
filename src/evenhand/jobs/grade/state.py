"""Exporting a conversation's record as plain data, and merging an exported copy into the record that is here.

This module does no I/O. In a merge, "ours" is the record that is here and "theirs" is the exported copy.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import takewhile
from math import inf
from typing import Any

from pydantic import TypeAdapter

from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.core.secrets import hide
from evenhand.data.images.opening import ImageOpener
from evenhand.jobs.grade.assessment import FACT_LISTS, Assessment, basis_of
from evenhand.jobs.grade.grades import grade_from
from evenhand.judging.checklists.checklist import digest, stored_checklist
from evenhand.store.conversation_record import NO_REASON, ConversationRecord, DimensionScore, Fact, Turn, differs

FORMAT = "evenhand-conversation"
VERSION = 2
"""It added `images`. A state with none is still written as version 1, which earlier releases read."""
_UNCHANGED = "Nothing was changed."

_AnswerKey = tuple[str, str]
"""A scope and a question."""


@dataclass(frozen=True)
class ExportedState:
    """A conversation's whole record, with every checklist that it refers to."""

    record: ConversationRecord
    checklists: dict[str, str]
    """By fingerprint, as JSON text: a database may reorder an object's keys, and dimensions have an order."""
    images: dict[str, str] = field(default_factory=dict)
    """Each image that a turn marks, as a data URL or its own URL, by digest."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON data, with its format, version and checksum."""
        data: dict[str, Any] = json.loads(json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}))
        if not self.images:
            del data["images"]
            data["version"] = 1
        return data | {"checksum": _checksum(data)}

    @classmethod
    def read(cls, exported: Mapping[str, Any] | str) -> "ExportedState":
        """Read what `to_dict` gave, or its JSON text. Raise `InputError` if it is damaged or too new."""
        try:
            data = json.loads(exported) if isinstance(exported, str) else dict(exported)
            if not isinstance(data, dict) or data.get("format") != FORMAT:
                raise ValueError("it does not name its format")
            if data["version"] > VERSION:
                raise InputError(f"The state has version {data['version']}, from a newer evenhand. Upgrade to read it.")
            checksum = data.pop("checksum")
            if checksum != _checksum(data):
                raise ValueError("its checksum does not match")
            state = _adapter().validate_python(data)
            state.check_references()
        except InputError as error:
            raise InputError(f"{error} {_UNCHANGED}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = error if type(error) is ValueError else "it cannot be read"
            raise InputError(f"The state is damaged, or is not from `export`: {cause}. {_UNCHANGED}") from None
        return replace(state, record=hide(state.record))

    def opened_images(self) -> list[Image]:
        """Return its images, once they have been checked. No path among them is opened."""
        return [ImageOpener().open(url) for url in self.images.values()]

    def check_references(self) -> None:
        """Raise if a part refers to a checklist, fact or judgment that is not there."""
        checklists = {fingerprint: stored_checklist(text) for fingerprint, text in self.checklists.items()}
        for claimed, checklist in checklists.items():
            fingerprint, _ = checklist.stored
            if fingerprint != claimed:
                raise ValueError("a checklist does not match its fingerprint")
        Assessment(self.record, checklists[self.record.checklist or ""]).current_facts()
        for grade in self.record.grades:
            grade_from(self.record, checklists[grade["checklist"]], grade)


@cache
def _adapter() -> TypeAdapter[ExportedState]:
    return TypeAdapter(ExportedState)


def _checksum(data: Mapping[str, Any]) -> str:
    """Return a hash of the data that stays the same in a store that sorts keys, or writes 1.0 as 1."""
    return digest(json.loads(json.dumps(data), parse_int=float))


def merge_records(ours: ConversationRecord, theirs: ConversationRecord) -> ConversationRecord:
    """Return a record of all that either copy knows.

    Where both have an answer, ours stands, unless only theirs is part of a grade.

    Raises:
        StateConflict: The copies have different text for a turn, or have grades that rest on contradictory answers.
    """
    merged, _ = merge_with_revisions(ours, theirs)
    return merged


def merge_with_revisions(
    ours: ConversationRecord, theirs: ConversationRecord
) -> tuple[ConversationRecord, dict[int, int]]:
    """Return what `merge_records` does, and the revision that each of their revisions has become."""
    turns = {turn.turn: turn for turn in (*theirs.turns, *ours.turns)}
    for turn in theirs.turns:
        if differs(turn, turns[turn.turn]):
            raise _conflict(ours, f"Turn {turn.turn}")
    if ours.checklist and ours.changed >= theirs.changed:
        older, newer = theirs, ours
    else:
        older, newer = ours, theirs
    merged = replace(
        newer,
        metadata=older.metadata | newer.metadata,
        turns=sorted(turns.values()),
        answered={},
        reasons={},
        facts=list(ours.facts),
        grades=list(ours.grades),
    )
    our_answers = _merge_answers(merged, ours, theirs)
    merged.judgments = _merged_judgments(ours, theirs)
    new_positions = _merge_facts(merged, theirs, our_answers)
    return merged, _merge_grades(merged, theirs, new_positions)


class _MergeSide:
    """One of the two records of a merge, with which of its answers still hold."""

    def __init__(self, record: ConversationRecord, merged_turns: list[Turn]) -> None:
        self.record = record
        lacking = {turn.turn for turn in merged_turns} - {turn.turn for turn in record.turns}
        first_lacking = min(lacking, default=inf)
        # An answer lapses if it was given without an earlier turn that is now known.
        self.valid_scopes = {scope for scope in record.answered if not scope.isdigit() or int(scope) < first_lacking}
        self.hits: set[_AnswerKey] = {
            (fact.scope, fact.question)
            for fact in record.facts
            if fact.judge and record.says_yes(fact.scope, fact.question)
        }

    def has_graded(self, scope: str) -> bool:
        """Return whether one of its grades rests on the answers in a scope."""
        grades = self.record.grades
        if scope.isdigit():
            return any(grade["method"] == "per_turn" and grade["last_turn"] >= int(scope) for grade in grades)
        return any(grade["method"] == "single_prompt" and grade["transcript"] == scope for grade in grades)


def _merge_answers(merged: ConversationRecord, ours: ConversationRecord, theirs: ConversationRecord) -> set[_AnswerKey]:
    """Fill in the merged record's answers and reasons, and return which of the answers are ours."""
    our_side = _MergeSide(ours, merged.turns)
    their_side = _MergeSide(theirs, merged.turns)
    our_answers = set()
    for scope in our_side.valid_scopes | their_side.valid_scopes:
        sides = [side for side in (our_side, their_side) if scope in side.valid_scopes]
        if their_side.has_graded(scope) and not our_side.has_graded(scope):
            sides.reverse()
        for question, side in _merge_scope(merged, scope, sides).items():
            if side is our_side:
                our_answers.add((scope, question))
    return our_answers


def _merge_scope(merged: ConversationRecord, scope: str, sides: list[_MergeSide]) -> dict[str, _MergeSide]:
    """Take each answer in a scope from the first side that has one, and return that side for each question."""
    all_graded = all(side.has_graded(scope) for side in sides)
    answered = merged.answered.setdefault(scope, {})
    sources: dict[str, _MergeSide] = {}
    for side in sides:
        if scope in side.record.reasons:
            merged.reasons.setdefault(scope, {})
        for question, judge in side.record.answered[scope].items():
            if question not in sources:
                sources[question] = side
                answered[question] = judge
                if miss := side.record.reasons.get(scope, {}).get(question):
                    merged.reasons[scope][question] = miss
                continue
            says_yes = (scope, question) in side.hits
            kept_says_yes = (scope, question) in sources[question].hits
            if says_yes != kept_says_yes and all_graded:
                raise _conflict(merged, "An answer that grades were issued on")
            if says_yes and not kept_says_yes:
                # This side's hit joins the log. Only a reason rules it out, and earlier releases kept none.
                merged.reasons.setdefault(scope, {}).setdefault(question, NO_REASON)
    return sources


def _merge_facts(merged: ConversationRecord, theirs: ConversationRecord, our_answers: set[_AnswerKey]) -> list[int]:
    """Append their facts to our log, and return the position that each of theirs now has.

    Our facts keep their positions, because our grades point at them.
    """
    unmatched = defaultdict[Fact, list[int]](list)  # A turn that is read again can give the very same fact again.
    for position, fact in enumerate(merged.facts):
        unmatched[fact].append(position)
    our_hits = {(fact.scope, fact.question): position for position, fact in enumerate(merged.facts) if fact.judge}
    positions = []
    for fact in theirs.facts:
        key = (fact.scope, fact.question)
        if unmatched[fact]:
            positions.append(unmatched[fact].pop(0))
        elif fact.judge and key in our_answers and key in our_hits:  # At the end of the log, it would supersede ours.
            positions.append(our_hits[key])
        else:
            positions.append(len(merged.facts))
            merged.facts.append(fact)
    return positions


def _merge_grades(merged: ConversationRecord, theirs: ConversationRecord, new_positions: list[int]) -> dict[int, int]:
    """Append those of their grades that we lack, pointing into the merged log, and return each one's revision."""
    revisions = {}
    for their_grade in theirs.grades:
        grade = dict(their_grade)
        for key in FACT_LISTS:
            if key in grade:
                grade[key] = [new_positions[position] for position in grade[key]]
        basis = basis_of(grade)
        if all(issued["basis"] != basis for issued in merged.grades):
            merged.grades.append(grade | {"basis": basis, "revision": len(merged.grades) + 1})
        revisions[their_grade["revision"]] = next(each["revision"] for each in merged.grades if each["basis"] == basis)
    return revisions


def _merged_judgments(ours: ConversationRecord, theirs: ConversationRecord) -> dict[str, DimensionScore]:
    judgments = theirs.judgments | ours.judgments
    in_our_grades = _judgments_in_grades(ours)
    for key in _judgments_in_grades(theirs):
        if key not in in_our_grades:
            judgments[key] = theirs.judgments[key]
        elif ours.judgments[key].score != theirs.judgments[key].score:
            raise _conflict(ours, "A judged dimension that grades were issued on")
    return judgments


def _judgments_in_grades(record: ConversationRecord) -> set[str]:
    return {key for grade in record.grades for key in grade["judged"].values()}


class StateConflict(InputError):
    """Two copies of a conversation contradict each other."""

    what = ""
    """The part in which they differ."""


def _conflict(record: ConversationRecord, what: str) -> StateConflict:
    conflict = StateConflict(
        f"{what} differs between the state and the record of {record.id!r} here. {_UNCHANGED} "
        "To keep both, restore it into another records_dir."
    )
    conflict.what = what
    return conflict


def record_up_to(record: ConversationRecord, revision: int) -> ConversationRecord:
    """Return a record without the messages that came after one of its grades, or anything that was said of them."""
    last_turn = max(grade["last_turn"] for grade in record.grades[:revision])
    if all(turn.turn <= last_turn for turn in record.turns):
        return record
    grades = list(takewhile(lambda grade: grade["last_turn"] <= last_turn, record.grades))
    transcripts = {grade["transcript"] for grade in grades}

    def is_early(scope: str) -> bool:
        return int(scope) <= last_turn if scope.isdigit() else scope in transcripts

    # Grades point at facts by their position, so only the end of the log can go.
    needed = max((position + 1 for grade in grades for key in FACT_LISTS for position in grade.get(key, ())), default=0)
    facts = [*record.facts[:needed], *takewhile(lambda fact: is_early(fact.scope), record.facts[needed:])]
    lost_hits = {(fact.scope, fact.question) for fact in record.facts[len(facts) :] if fact.judge}
    answered = {
        scope: {question: judge for question, judge in judges.items() if (scope, question) not in lost_hits}
        for scope, judges in record.answered.items()
        if is_early(scope)
    }
    return replace(
        record,
        checklist=grades[-1]["checklist"],
        turns=[turn for turn in record.turns if turn.turn <= last_turn],
        answered=answered,
        reasons={scope: reasons for scope, reasons in record.reasons.items() if scope in answered},
        facts=facts,
        judgments={key: record.judgments[key] for grade in grades for key in grade["judged"].values()},
        grades=grades,
    )
