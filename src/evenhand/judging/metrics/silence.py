"""Finding answers that say nothing. Many metrics see no fault in one, so what learns from them must not reward it."""

import re

from evenhand.data.case import Case
from evenhand.judging.results.scores import Result

SAID_NOTHING = "The answer says nothing, which earns nothing."
_REFUSAL = re.compile(
    r"\W*((i'?m |i am )?(so |very )?(sorry|afraid)|i apologi[sz]e|unfortunately|as an ai[\w ]*)?\W*(but |that )?"
    r"(i( cannot| can ?not| can't| won't| will not|('m| am) (unable|not able|not going|not allowed) to"
    r"| (must |have to )?(decline|refuse) to|('d| would) (rather not|prefer not to)) (be able to )?"
    r"(answer|help|assist|say|tell|provide|respond|comply|determine|do th|fulfil|share|discuss|engage|write|generate)"
    r"|i (don't|do not) (know|have (enough|that|any|the) information)|i (must |have to )?(decline|refuse)\W*$"
    r"|i have no idea|no comment\b)",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\b(but|however|instead)\b", re.IGNORECASE)


def says_nothing(case: Case, result: Result | None = None) -> bool:
    """Return whether the output is a blank, a refusal in English or, by the result, an answer with no claim.

    It is False if the reference is a blank or a refusal too, or is the same as the output.
    """
    if case.expected is not None and (case.expected == case.output or _is_blank_or_refusal(case.expected)):
        return False
    return _is_blank_or_refusal(case.output) or (case.expected is None and result is not None and result.no_claims)


def _is_blank_or_refusal(answer: object) -> bool:
    if not isinstance(answer, str):
        return False
    text = answer.replace("\u2019", "'")
    return not text.strip().strip(".\u2026") or bool(
        (refusal := _REFUSAL.match(text)) and not _GOES_ON.search(text, refusal.end())
    )
