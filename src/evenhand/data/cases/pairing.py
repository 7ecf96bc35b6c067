"""What shows that two models answered the same question, though their prompts are not quite the same.

Each function gives a key for a case, which is false if it cannot tell. Cases with one key belong together only if no
model has more than one of them.
"""

from collections.abc import Hashable
from dataclasses import replace

from evenhand.data.case import Case
from evenhand.data.cases.sides import requests_of


def by_script(case: Case) -> Hashable:
    """Return a key for chats that differ only in the models' own turns and calls."""
    requests = requests_of(case)
    return bool(requests) and (*requests, replace(case, input=None).prompt_and_trial)


def by_prompt_id(case: Case) -> Hashable:
    return case.prompt_id and (case.prompt_id, case.key("expected"), case.trial)


def by_id_and_input(case: Case) -> Hashable:
    return case.has_own_id and (str(case.id), case.key("input"), case.key("expected"), case.trial)


def by_question(case: Case) -> Hashable:
    """Return a key for prompts that differ only in the context that each model retrieved."""
    return replace(case, context=None).prompt_and_trial
