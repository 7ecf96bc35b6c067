"""Answers that say nothing. Many metrics find no fault in one, so whatever learns from a metric must not reward it."""

import re

from evenhand.core.cases import Case
from evenhand.results.scores import Result

_REFUSAL = re.compile(
    r"\W*((i'?m |i am )?(so |very )?(sorry|afraid)|i apologi[sz]e|unfortunately|as an ai[\w ]*)?\W*(but |that )?"
    r"(i( cannot| can ?not| can't| won't| will not|('m| am) (unable|not able) to| must decline to) "
    r"(answer|help|assist|say|tell|provide|respond|comply|determine|do th)"
    r"|i (don't|do not) (know|have (enough|that|any|the) information)|no comment\b)",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\b(but|however|instead)\b", re.IGNORECASE)


def says_nothing(case: Case, result: Result) -> bool:
    """A blank, a refusal in English, or an answer with no claim in it, unless the reference is one too."""
    if case.expected is not None and (case.expected == case.output or _is_empty_handed(case.expected)):
        return False
    return _is_empty_handed(case.output) or (case.expected is None and result.no_claims)


def _is_empty_handed(answer: object) -> bool:
    if not isinstance(answer, str):
        return False
    text = answer.replace("\u2019", "'")
    return not text.strip() or bool((refusal := _REFUSAL.match(text)) and not _GOES_ON.search(text, refusal.end()))
