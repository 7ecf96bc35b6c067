"""Looking at a stored conversation, and deleting it. Neither needs a judge."""

import json
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

from evenhand.conversation.checklist import Checklist
from evenhand.conversation.grades import grade_from, unissued
from evenhand.conversation.standing import Standing, basis_of, last_method
from evenhand.core.errors import InputError, unknown
from evenhand.gateway import current_run
from evenhand.store.cache import FILE_NAME, Cache
from evenhand.store.conversations import Conversations


def store() -> Conversations:
    return Conversations(current_run().records)


def owner_of(id: str) -> str:
    return f"conversation:{id}"


def checklist_of(fingerprint: str) -> Checklist:
    return _parsed(store().checklist(fingerprint))


@lru_cache(maxsize=16)
def _parsed(text: str) -> Checklist:
    return Checklist.from_dict(json.loads(text))


def load_conversation(id: str, revision: int | None = None) -> dict[str, Any] | None:
    """A grade with its messages and facts as plain data, or None if the conversation is not on record.

    By default the grade is the last one issued or, if there is none, the record as it stands. Each message has
    `quotes`: the item, and the `start` and `end` in its text, of each fact that earned points there.
    """
    record = store().load(id)
    if record.checklist is None:
        return None
    if revision is not None and not 1 <= revision <= len(record.grades):
        raise InputError(f"{id!r} has no revision {revision}. It has {len(record.grades)}.")
    standing = Standing(record, checklist_of(record.checklist), last_method(record))
    grades = [grade_from(record, checklist_of(each["checklist"]), each) for each in record.grades]
    stored = record.grades[(revision or 0) - 1] if grades else None
    grade = grades[(revision or 0) - 1] if grades else unissued(standing, "")
    return grade.to_dict() | {
        "conclusion": grade.conclusion,
        "current": stored is None or stored["basis"] == basis_of(standing.tally()),
        "graded_role": grade.checklist.graded_role,
        "points": grade.checklist.points,
        "rows": grade.to_rows(),
        "messages": [
            turn._asdict()
            | {
                "quotes": [
                    {"item": fact.item, "start": (start := turn.text.find(fact.quote)), "end": start + len(fact.quote)}
                    for fact in grade.facts
                    if fact.turn == turn.turn
                ]
            }
            for turn in record.turns
            if stored is None or turn.turn <= stored["last_turn"]
        ],
        "history": [vars(fact) for fact in record.facts],
        "revisions": [each.to_dict() for each in grades],
    }


def not_on_record(id: str) -> InputError:
    ids = store().ids()
    nearest = unknown("conversation", id, ids)
    if ids and len(nearest) < 300:
        return InputError(nearest)
    return InputError(f"There is no conversation {id!r} in {current_run().records.path.parent}.")


def forget_conversation(*ids: str) -> None:
    """Delete conversations for good: their messages, facts, grades and cached replies."""
    ids = tuple(str(id).strip() for id in ids)
    if current_run().dry_run:
        return
    absent = [id for id in ids if store().load(id).checklist is None]
    # Even for an id that is absent, so that a deletion which was interrupted can be finished.
    store().forget(ids)
    forget_replies(ids)
    if absent:
        raise not_on_record(absent[0])


def forget_replies(ids: Sequence[str]) -> None:
    folder = current_run().settings.cache_dir
    if (folder / FILE_NAME).exists():  # The cache may be off now, and have been on before.
        with closing(Cache(folder)) as cache:
            cache.forget(map(owner_of, ids))
