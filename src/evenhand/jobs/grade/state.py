"""A conversation's record as plain data, and how a copy that comes back joins the record that is here. No I/O."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from math import inf
from typing import Any

from pydantic import TypeAdapter

from evenhand.core.errors import InputError
from evenhand.core.secrets import hide
from evenhand.jobs.grade.grades import FACT_LISTS, grade_from
from evenhand.jobs.grade.progress import Standing, basis_of
from evenhand.judging.checklists.checklist import digest, stored_checklist
from evenhand.store.conversation_record import NO_REASON, ConversationRecord, Fact, Turn, differs

FORMAT, VERSION = "evenhand-conversation", 1
_UNCHANGED = "Nothing was changed."


@dataclass(frozen=True)
class State:
    record: ConversationRecord
    checklists: dict[str, str]
    """By fingerprint, as JSON text: a database may reorder an object's keys, and dimensions have an order."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}))
        return data | {"checksum": _checksum(data)}

    @classmethod
    def read(cls, data: Mapping[str, Any] | str) -> "State":
        try:
            given = json.loads(data) if isinstance(data, str) else dict(data)
            if not isinstance(given, dict) or given.get("format") != FORMAT:
                raise ValueError("it does not name its format")
            if given["version"] > VERSION:
                raise InputError(
                    f"The state has version {given['version']}, from a newer evenhand. Upgrade to read it."
                )
            if given.pop("checksum") != _checksum(given):
                raise ValueError("its checksum does not match")
            state = _adapter().validate_python(given)
            state._check()
        except InputError as error:
            raise InputError(f"{error} {_UNCHANGED}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = error if type(error) is ValueError else "it cannot be read"
            raise InputError(f"The state is damaged, or is not from `export`: {cause}. {_UNCHANGED}") from None
        return replace(state, record=hide(state.record))

    def _check(self) -> None:
        """Raise if a part refers to one that is not there."""
        checklists = {key: stored_checklist(text) for key, text in self.checklists.items()}
        if any(key != each.stored[0] for key, each in checklists.items()):
            raise ValueError("a checklist does not match its fingerprint")
        Standing(self.record, checklists[self.record.checklist or ""]).facts()
        for grade in self.record.grades:
            grade_from(self.record, checklists[grade["checklist"]], grade)


@cache
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


def _checksum(data: Mapping[str, Any]) -> str:
    """It outlives a store that sorts keys, or writes 1.0 as 1."""
    return digest(json.loads(json.dumps(data), parse_int=float))


def merged(ours: ConversationRecord, theirs: ConversationRecord) -> ConversationRecord:
    """All that either copy knows. Where both have an answer ours stands, unless only theirs is part of a grade."""
    turns = {turn.turn: turn for turn in (*theirs.turns, *ours.turns)}
    for turn in theirs.turns:
        if differs(turn, turns[turn.turn]):
            raise _conflict(ours, f"Turn {turn.turn}")
    older, newer = (theirs, ours) if ours.checklist and ours.changed >= theirs.changed else (ours, theirs)
    record = replace(newer, metadata=older.metadata | newer.metadata, turns=sorted(turns.values()))
    record.answered, record.reasons, record.facts, record.grades = {}, {}, [*ours.facts], [*ours.grades]
    kept = _join_answers(record, ours, theirs)
    _join_judgments(record, ours, theirs)
    places = _join_facts(record, theirs, kept)
    for grade in theirs.grades:
        moved = grade | {key: [places[place] for place in grade[key]] for key in FACT_LISTS if key in grade}
        if (basis := basis_of(moved)) not in (each["basis"] for each in record.grades):
            record.grades.append(moved | {"basis": basis, "revision": len(record.grades) + 1})
    return record


def _join_answers(
    record: ConversationRecord, ours: ConversationRecord, theirs: ConversationRecord
) -> set[tuple[str, str]]:
    """Return the scopes and questions whose answer is ours."""
    kept = set()
    sides = [(side, _valid_scopes(side, record.turns), _hits(side)) for side in (ours, theirs)]
    for scope in {*sides[0][1], *sides[1][1]}:
        ranked = [(side, hits) for side, valid, hits in sides if scope in valid]
        graded = [_is_graded(side, scope) for side, _ in ranked]
        answered, said = record.answered.setdefault(scope, {}), dict[str, bool]()
        for side, hits in ranked[::-1] if graded == [False, True] else ranked:
            if scope in side.reasons:
                record.reasons.setdefault(scope, {})
            for question, judge in side.answered[scope].items():
                yes = (scope, question) in hits
                if question not in said:
                    answered[question], said[question] = judge, yes
                    kept |= {(scope, question)} if side is ours else set()
                    if miss := side.reasons.get(scope, {}).get(question):
                        record.reasons[scope][question] = miss
                elif said[question] != yes and all(graded):
                    raise _conflict(ours, "An answer that grades were issued on")
                elif yes and not said[question]:  # Earlier releases kept no reason, and only one rules out a hit.
                    record.reasons.setdefault(scope, {}).setdefault(question, NO_REASON)
    return kept


def _join_facts(record: ConversationRecord, theirs: ConversationRecord, kept: set[tuple[str, str]]) -> list[int]:
    """Add to our log, which keeps its order because grades point into it. Return where each of theirs now is."""
    known = defaultdict[Fact, list[int]](list)  # A turn that is read again can give the very same fact again.
    for place, fact in enumerate(record.facts):
        known[fact].append(place)
    hits = {(fact.scope, fact.question): place for place, fact in enumerate(record.facts) if fact.judge}
    places = []
    for fact in theirs.facts:
        key = fact.scope, fact.question
        if known[fact]:
            places.append(known[fact].pop(0))
        elif fact.judge and key in kept and key in hits:  # At the end of the log, it would supersede ours.
            places.append(hits[key])
        else:
            places.append(len(record.facts))
            record.facts.append(fact)
    return places


def _join_judgments(record: ConversationRecord, ours: ConversationRecord, theirs: ConversationRecord) -> None:
    record.judgments = theirs.judgments | ours.judgments
    ours_used, theirs_used = (
        {key for each in side.grades for key in each["judged"].values()} for side in (ours, theirs)
    )
    for key in theirs_used:
        if key not in ours_used:
            record.judgments[key] = theirs.judgments[key]
        elif ours.judgments[key].score != theirs.judgments[key].score:
            raise _conflict(ours, "A judged dimension that grades were issued on")


def _valid_scopes(side: ConversationRecord, turns: list[Turn]) -> set[str]:
    """An answer lapses if it was given without an earlier turn that is now known."""
    gap = min({turn.turn for turn in turns} - {turn.turn for turn in side.turns}, default=inf)
    return {scope for scope in side.answered if not scope.isdigit() or int(scope) < gap}


def _hits(side: ConversationRecord) -> set[tuple[str, str]]:
    return {key for fact in side.facts if fact.judge and side.says_yes(*(key := (fact.scope, fact.question)))}


def _is_graded(side: ConversationRecord, scope: str) -> bool:
    if not scope.isdigit():
        return any(grade["method"] == "single_prompt" and grade["transcript"] == scope for grade in side.grades)
    return any(grade["method"] == "per_turn" and grade["last_turn"] >= int(scope) for grade in side.grades)


def _conflict(record: ConversationRecord, what: str) -> InputError:
    return InputError(
        f"{what} differs between the state and the record of {record.id!r} here. {_UNCHANGED} "
        "To keep both, restore it into another records_dir."
    )
