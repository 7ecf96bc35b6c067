"""Arguments as users give them."""

from collections.abc import Sequence
from typing import Any


def one_or_more(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
