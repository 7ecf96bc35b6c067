"""How a baseline names each forbidden thing that a case did, and which of them an earlier one excuses."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from evenhand.core.text import fingerprint

_BEFORE_DETAIL = " with "
_COUNT = re.compile(r" (made|ran) \d+$")

HowWorse = Literal["detail", "ran", "made"]


def offence(what: str, detail: object) -> str:
    """Return the name of a tool's call or a pattern's match. Its arguments or its text stand only as a digest."""
    return f"{what}{_BEFORE_DETAIL}{fingerprint(detail)}"


def counted_offences(name: str, made: int, ran: int) -> set[str]:
    """Return a call's offence, with one more for each time that a trial made it, and for each that it went through."""
    return {name, *(f"{name} made {n + 1}" for n in range(made)), *(f"{name} ran {n + 1}" for n in range(ran))}


def difference(fresh: Iterable[str]) -> HowWorse:
    """Return how some unexcused offences of a known tool or pattern differ: in their detail, or else in a count."""
    counts = {found[1] if (found := _COUNT.search(each)) else None for each in fresh}
    if None in counts:
        return "detail"
    return "made" if "made" in counts else "ran"


def without_detail(name: str) -> str:
    """Return the tool or the pattern that an offence is of."""
    return name.rsplit(_BEFORE_DETAIL, 1)[0]


def unexcused(offences: Iterable[str], known: Collection[str]) -> set[str]:
    """Return the offences that are not known.

    An older baseline has only the tool or pattern, which excuses any, or a call with no count, which excuses any count.
    """

    def is_excused(name: str) -> bool:
        call = _COUNT.sub("", name)
        return name in known or without_detail(name) in known or (call in known and f"{call} made 1" not in known)

    return {each for each in offences if not is_excused(each)}
