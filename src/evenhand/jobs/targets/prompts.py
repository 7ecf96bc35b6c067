"""Which of a suite's cases are different prompts. Only its targets know which columns they are given."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evenhand.core.text import as_text, fingerprint
from evenhand.data.case import Case
from evenhand.evidence.units import as_variant, digest
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.suite_gate import SCRIPT
from evenhand.jobs.targets.base import Target
from evenhand.jobs.targets.recorded import Recorded
from evenhand.jobs.targets.sessions import Session
from evenhand.judging.metrics.expectations import EXPECT


def conversation_id(script: Any, user: Any, system: Any, context: Any) -> str:
    """Return the `prompt_id` of a conversation that has none. Those that all open with "Hello" are still different."""
    return fingerprint(script or [], user, system, context)


def told_apart(questions: DiskList[Case], targets: Sequence[Target]) -> DiskList[Case]:
    """Return the questions, with a `prompt_id` for each that asks what another does but gives a target other values."""
    live = [target for target in targets if not isinstance(target, Recorded)]
    first_ids: defaultdict[int, dict[int, object]] = defaultdict(dict)
    keys: dict[int, tuple[int, int]] = {}
    for place, question in enumerate(questions):
        if not question.fault and not _has_users_prompt_id(question):
            asked = digest(question.prompt_id or question.prompt.partition("\0")[0])
            given = digest(repr(_given(question, live)))
            first_ids[asked].setdefault(given, question.id)
            keys[place] = asked, given
    variants = {place: first_ids[asked][given] for place, (asked, given) in keys.items() if len(first_ids[asked]) > 1}
    if not variants:
        return questions
    return DiskList(
        as_variant(question, as_text(variants[place])) if place in variants else question
        for place, question in enumerate(questions)
    )


def _has_users_prompt_id(question: Case) -> bool:
    columns = question.metadata
    made_up = conversation_id(columns.get(SCRIPT), columns.get("user"), question.system, question.context)
    return bool(question.prompt_id) and question.prompt_id != made_up


def _given(question: Case, targets: Sequence[Target]) -> object:
    """Return what the targets are given. An earlier run's may have been given any column."""
    if targets:
        return [target.given(Session(question, id="")) for target in targets]
    return question.prompt, {name: value for name, value in question.metadata.items() if name != EXPECT}
