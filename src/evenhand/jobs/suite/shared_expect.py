"""Adding the suite's own `expect` to a case's."""

from typing import Any

from evenhand.core.errors import InputError
from evenhand.jobs.suite.model import CallEntry, Expect
from evenhand.judging.metrics.call_values import covers

_OF_ONE_VALUE = ("equals", "json_schema")


def joined(shared: Expect, own: Expect | None) -> Expect:
    """Return what a case must meet in all, or raise `InputError` if the two cannot be joined."""
    if own is None:
        return shared
    added: dict[str, Any] = {}
    for name in shared.model_fields_set:
        of_suite, of_case = getattr(shared, name), getattr(own, name)
        if name not in own.model_fields_set:
            added[name] = of_suite
        elif name == "calls":
            added[name] = _joined_calls(of_suite, of_case)
        elif name not in _OF_ONE_VALUE:
            added[name] = [*of_case, *(each for each in of_suite if each not in of_case)]
        elif not (covers(of_suite, of_case) and covers(of_case, of_suite)):
            raise InputError(f"`{name}` is in the suite's `expect` too, and the two cannot be joined. Keep one.")
    return own.model_copy(update=added)


def _joined_calls(of_suite: list[CallEntry], of_case: list[CallEntry]) -> list[CallEntry]:
    """Each item needs a call of its own, so of two that the same call would meet, only the stricter is kept."""
    calls, unpaired = list(of_case), list(range(len(of_case)))
    for call in of_suite:
        place = next((n for n in unpaired if _implies(calls[n], call) or _implies(call, calls[n])), None)
        if place is None:
            calls.append(call)
            continue
        unpaired.remove(place)
        if not _implies(calls[place], call):
            calls[place] = call
    return calls


def _implies(strict: CallEntry, loose: CallEntry) -> bool:
    return _has_all_of(strict.model_dump(exclude_none=True), loose.model_dump(exclude_none=True))


def _has_all_of(strict: Any, loose: Any) -> bool:
    """An argument that is left out may be anything, so it does not imply a null."""
    if isinstance(strict, dict) and isinstance(loose, dict):
        return all(key in strict and _has_all_of(strict[key], each) for key, each in loose.items())
    return covers(strict, loose) and covers(loose, strict)
