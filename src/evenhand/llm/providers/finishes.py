"""Why a reply ended, in the words of OpenAI's and Anthropic's APIs and of the servers that imitate them."""

from evenhand.core.calls import Finish

_FINISHES: dict[str, Finish] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
    "refusal": "refusal",
    "sensitive": "refusal",
}


def finish_of(reason: object) -> Finish:
    """Return what a server's finish reason means. A reply with none is whole, and one with an unknown one is not."""
    return _FINISHES.get(str(reason or "stop").lower(), "broken")
