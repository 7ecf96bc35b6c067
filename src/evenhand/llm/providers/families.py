"""What a model's name says of the parameters and images that it takes, on whichever host it runs."""

import re

from evenhand.core.calls import ImageTokens
from evenhand.core.images import Image
from evenhand.llm.providers.vision import tokens_of

# GPT-5.1 to 5.4 reason only when asked. gpt-35 is Azure's 3.5.
_REASONS_BY_DEFAULT = re.compile(r"(ft:)?(o\d|gpt-(?!35)(5($|[-:]|\.([5-9]|\d\d))|[6-9]|\d\d))(?!.*-chat)")
_GEMINI_BEFORE_3 = re.compile(r"gemini-[12]\.")
_TEXT_ONLY = re.compile(r"(^|[/.:])(gpt-3\.?5|gpt-4($|-(0\d+|32k))|gpt-oss|o1-(mini|preview)|o3-mini)")
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|o\d)")
# gpt-4o-mini bills an image at gpt-4o's price, as 2,833 tokens and 5,667 more for each of up to eight tiles.
_GPT_4O_MINI_IMAGE = ImageTokens(likely=2833 + 4 * 5667, most=2833 + 8 * 5667)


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
    return effort == "none" or not _OPENAI_MODEL.match(model)


def reads_only_text(model: str) -> bool:
    """Return whether a model is one of OpenAI's that see no images."""
    return _TEXT_ONLY.search(model) is not None


def chat_image_tokens(model: str, image: Image) -> ImageTokens:
    """Return the tokens that an image is billed as through OpenAI's chat API, by a model that may be anyone's."""
    if "gpt-4o-mini" in model:
        return _GPT_4O_MINI_IMAGE
    return tokens_of(image, any_model=not _OPENAI_MODEL.match(model))
