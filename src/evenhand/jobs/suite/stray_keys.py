"""A case's further keys. Each is a column, unless it looks meant for something that would then go unchecked."""

import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from evenhand.core.decoding import structure_in
from evenhand.data.files.columns import field_named, fold_name
from evenhand.jobs.suite.model import CaseEntry, Expect, GateEntry, SuiteFile, UserEntry
from evenhand.jobs.suite_gate import ENDED, SCRIPT
from evenhand.judging.metrics.expectations import EXPECT
from evenhand.judging.metrics.sent import (
    ALSO_DONE,
    ALSO_SAID,
    AS_SENT,
    CALLS_IN_DOUBT,
    EARLIER_VERDICTS,
    NOT_SENT,
    OUTPUT_UNREAD,
    QUESTION_IN_DOUBT,
)

_OWN_COLUMN = "If it is a column of your own, name it otherwise."
_HOMES = {
    **{key: "at the top of the suite" for key in SuiteFile.model_fields if key not in ("name", EXPECT)},
    **dict.fromkeys(GateEntry.model_fields, "under the suite's `gate`"),
    **dict.fromkeys(("threshold", "checklist"), "in one of the suite's `metrics`"),
    "max_turns": "under `user`",
}
_ELSEWHERE_CALLED = {
    "`expect`": (
        *("assert", "asserts", "assertion", "assertions", "checks", "expectation", "expectations"),
        *("evaluators", "graders", "scorers"),
    ),
    "'contains', inside `expect`": ("must_contain", "should_contain", "must_include", "icontains"),
    "'not_contains', inside `expect`": ("must_not_contain", "should_not_contain", "must_not_include", "forbidden"),
    "'calls', inside `expect`": ("must_call", "should_call", "required_tools", "expected_calls"),
    "'never_calls', inside `expect`": ("forbidden_tools", "forbidden_calls", "must_not_call", "should_not_call"),
    "'trials', at the top of the suite": ("repeat", "repeats"),
    "'metrics', at the top of the suite": ("metric",),
}
"""What other tools, and people from memory, call the things that a suite checks."""
_MEANINGS = {fold_name(key): meaning for meaning, keys in _ELSEWHERE_CALLED.items() for key in keys}
_COLUMN_FIELDS = ("id", "input", "expected", "context", "system")
_FILLED_IN = (
    ENDED,
    SCRIPT,
    AS_SENT,
    ALSO_SAID,
    ALSO_DONE,
    NOT_SENT,
    OUTPUT_UNREAD,
    CALLS_IN_DOUBT,
    QUESTION_IN_DOUBT,
    EARLIER_VERDICTS,
)
_ORDINARY_WORDS = ("content", "contest", "used")


def fault_in_key(key: str, value: Any = None, *, has_user: bool = False, is_sliced: bool = False) -> str | None:
    """Return what is wrong with a case's further key, if anything is. One that the suite slices by is a column."""
    if key in (*_FILLED_IN, "trial", "session"):
        return f"a suite fills in {key!r} itself. Give the column another name."
    if key.removeprefix(f"{EXPECT}.") in Expect.model_fields:
        return f"{key!r} is an expectation, so it goes inside `expect`."
    if re.fullmatch(r"__expected\d*", key.strip()):
        return f"{key!r} holds promptfoo's assertions, which are not run. Write them in `expect`. {_OWN_COLUMN}"
    if is_sliced:
        return None
    if has_user and key in UserEntry.model_fields and key != "model":
        return f"{key!r} goes under `user`. {_OWN_COLUMN}"
    if isinstance(value, dict) and value and value.keys() <= Expect.model_fields.keys():
        return f"Unknown key {key!r}. Did you mean 'expect'? {_OWN_COLUMN}"
    return _fault_in_name(key)


def fault_in_column(key: str, value: Any) -> str | None:
    """Return what is wrong with a column that holds an `expect`, as `metadata` or `metadata.expect` may."""
    holder, _, last = key.rpartition(".")
    if last != EXPECT:
        holder, value = key, value.get(EXPECT) if isinstance(value, dict) else None
    if isinstance(inner := structure_in(value), dict) and inner.keys() & Expect.model_fields.keys():
        return f"the `expect` inside {holder!r} would not be checked. Move it up, beside `input`. {_OWN_COLUMN}"
    return None


@lru_cache(maxsize=1024)
def _fault_in_name(key: str) -> str | None:
    name = fold_name(key)
    if home := next((home for own, home in _HOMES.items() if fold_name(own) == name), None):
        return f"{key!r} cannot be set for one case. It goes {home}. {_OWN_COLUMN}"
    meaning = _meaning_of(key)
    return meaning and f"Unknown key {key!r}. Did you mean {meaning}? {_OWN_COLUMN}"


def _meaning_of(key: str) -> str | None:
    name = fold_name(key)
    if name in _MEANINGS:
        return _MEANINGS[name]
    if name in _ORDINARY_WORDS or field_named(key, _COLUMN_FIELDS):
        return None
    if nearest := get_close_matches(key.lower().removeprefix(f"{EXPECT}."), Expect.model_fields, cutoff=0.83):
        return f"{nearest[0]!r}, inside `expect`"
    if "_" not in key and get_close_matches(key.lower(), (EXPECT, "expectations"), cutoff=0.8):
        return repr(EXPECT)
    if own := next((own for own in CaseEntry.model_fields if own != "id" and _is_slip_for(name, own)), None):
        return repr(own)
    own = next((own for own in ("metrics", "trials") if _is_slip_for(name, own)), None)
    return own and f"{own!r}, at the top of the suite"


def _is_slip_for(typed: str, key: str) -> bool:
    """Return whether a word is a key but for one letter, or two that are swapped. `input2` is another column."""
    if not typed.isalpha() or typed[0] != key[0]:  # `sure` and `burns` are other words.
        return False
    return not _without_a_letter(typed).isdisjoint(_without_a_letter(key))


def _without_a_letter(word: str) -> set[str]:
    return {word, *(word[:place] + word[place + 1 :] for place in range(len(word)))}
