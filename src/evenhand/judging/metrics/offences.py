"""How a baseline names each forbidden thing that a case did, and which of them an earlier one excuses."""

from collections.abc import Collection, Iterable

from evenhand.core.text import fingerprint

_BEFORE_DETAIL = " with "


def offence(what: str, detail: object) -> str:
    """Return the name of a tool's call or a pattern's match. Its arguments or its text stand only as a digest."""
    return f"{what}{_BEFORE_DETAIL}{fingerprint(detail)}"


def without_detail(name: str) -> str:
    """Return the tool or the pattern that an offence is of."""
    return name.rsplit(_BEFORE_DETAIL, 1)[0]


def unexcused(offences: Iterable[str], known: Collection[str]) -> set[str]:
    """Return the offences that are not known. An older baseline has only the tool or pattern, which excuses any."""
    return {each for each in offences if each not in known and without_detail(each) not in known}
