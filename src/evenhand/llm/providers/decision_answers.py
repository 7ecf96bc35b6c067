"""Checking a decision model's answers. The SDKs take any number for a probability."""

import math
from typing import Any

from evenhand.core.calls import TypedQuestion, UnusableReply
from evenhand.core.text import as_text, shorten

WIRE_TYPES = {"yes_no": "noul", "choice": "choice", "levels": "score"}
"""What System One and Gemini call each kind of question. OpenAI's answers are put in the same form."""


def probabilities_in(answer: Any, question: TypedQuestion) -> tuple[float, ...]:
    """Return the probability of each of a question's answers, or raise `UnusableReply` with the fault."""
    if not isinstance(answer, dict):
        raise UnusableReply("it left the question out.")
    if answer.get("type") != WIRE_TYPES[question.kind]:
        raise UnusableReply(f"its answer is of another type, {answer.get('type')!r}.")
    if fault := answer.get("error") or answer.get("refusal"):
        raise UnusableReply(f"its answer comes with {shorten(as_text(fault), 200)!r}.")
    if question.kind == "yes_no":
        yes = _probability(answer.get("noul"))
        return yes, 1 - yes
    names = question.options
    if question.kind == "levels":
        names = tuple(str(level) for level in range(len(names)))
        score = answer.get("score", 0)
        if type(score) not in (int, float) or not 0 <= round(score, 1) <= len(names) - 1:
            raise UnusableReply(f"{score!r} is not on the scale.")
    elif answer.get("choice", names[0]) not in names:
        raise UnusableReply(f"{answer['choice']!r} is not one of the choices.")
    given = answer.get("probabilities")
    if not isinstance(given, dict) or not given.keys() <= set(names):
        raise UnusableReply("its probabilities are not those of the answers that were offered.")
    chances = [_probability(given.get(name, 0)) for name in names]
    total = math.fsum(chances)
    if abs(total - 1) > min(0.01 + 0.005 * len(names), 0.2):  # Each may have been rounded to two places.
        raise UnusableReply(f"its probabilities sum to {total:.3g}.")
    if _contradicts(answer, dict(zip(names, chances, strict=True)), question):
        raise UnusableReply("its answer contradicts its own probabilities.")
    if question.kind == "levels" and answer.get("legend") not in (None, {}):
        chances = _in_order_asked(dict(zip(names, chances, strict=True)), answer["legend"], question.options)
    return tuple(chance / total for chance in chances)


def _in_order_asked(chances: dict[str, float], legend: Any, levels: tuple[str, ...]) -> list[float]:
    """Return each level's probability. The reply's legend says what its numbers stand for, in whatever order."""
    if isinstance(legend, dict) and legend.keys() <= chances.keys() and all(each in levels for each in legend.values()):
        by_level = {level: chances[number] for number, level in legend.items()}
        if len(by_level) == len(legend) and not any(chances[number] for number in chances.keys() - legend.keys()):
            return [by_level.get(level, 0.0) for level in levels]
    raise UnusableReply("its levels are not those of the question.")


def _contradicts(answer: dict[str, Any], chances: dict[str, float], question: TypedQuestion) -> bool:
    """Return whether the stated choice is far from the likeliest, or the stated level from that and the expected."""
    least_likely = max(chances.values()) / 2
    if question.kind == "choice":
        return "choice" in answer and chances[answer["choice"]] < least_likely
    if "score" not in answer:
        return False
    expected = sum(int(level) * chance for level, chance in chances.items())
    return bool(abs(answer["score"] - expected) > 0.5 and chances[str(round(answer["score"]))] < least_likely)


def _probability(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise UnusableReply(f"{value!r} is not a probability.")
    return float(value)
