"""What a model's name says of the parameters that it takes, on whichever host it runs."""

import re

# GPT-5.1 to 5.4 reason only when asked. gpt-35 is Azure's 3.5.
_REASONS_BY_DEFAULT = re.compile(r"(ft:)?(o\d|gpt-(?!35)(5($|[-:]|\.([5-9]|\d\d))|[6-9]|\d\d))(?!.*-chat)")
_GEMINI_BEFORE_3 = re.compile(r"gemini-[12]\.")


def is_openai_reasoner(model: str) -> bool:
    """Return whether a model is one of OpenAI's that reason by default, and so refuse temperature and max_tokens."""
    return _REASONS_BY_DEFAULT.match(model) is not None


def is_gemini_3_or_later(model: str) -> bool:
    """Return whether a model is Gemini 3 or later, as an alias such as gemini-flash-latest is."""
    return "gemini-" in model and not _GEMINI_BEFORE_3.search(model)


def suits_temperature_zero(model: str, effort: str | None = None) -> bool:
    """Return whether a model should be sent a temperature that the user did not ask for.

    OpenAI's refuse one while they reason. Gemini 3 may loop at a low one, and later ones ignore or refuse it.
    """
    if is_gemini_3_or_later(model):
        return False
    if effort is None:
        return not is_openai_reasoner(model)
    return effort == "none" or not re.match(r"(ft:)?(gpt-\d|o\d)", model)
