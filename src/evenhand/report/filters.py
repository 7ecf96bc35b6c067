"""The filters of a listing, which are the same for every list on a page.

Each item carries a mark for each of its flags and facets. A drop-down chooses one mark, a link chooses several, and
page.js shows the items that have them all.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from evenhand.core.text import caseless
from evenhand.report.sections import Filter

_FLAG_TITLES = {"split": "Split panel"}


class FilterOption(NamedTuple):
    """One choice in a drop-down, with the number of items that it keeps."""

    mark: str
    text: str
    items: int


class ListingFilters:
    """Gives a listing's items their marks, and then the choices for its drop-downs."""

    def __init__(self) -> None:
        self._flags: dict[str, None] = {}
        self._facets: dict[str, dict[str, str]] = {}
        """For each facet's name, the value that each mark stands for."""

    def marks(self, flags: Mapping[str, bool], facets: Iterable[tuple[str, str]]) -> list[str]:
        """Return the marks of an item that has these flags and facets."""
        self._flags |= dict.fromkeys(flags)
        marks = [_flag_mark(flag) for flag, is_set in flags.items() if is_set]
        for name, value in facets:
            mark = _facet_mark(name, value)
            self._facets.setdefault(name, {}).setdefault(mark, value)
            marks.append(mark)
        return list(dict.fromkeys(marks))

    def flag_options(self, counts: Counter[str]) -> list[FilterOption]:
        """Return a choice for each flag that some item has. `counts` says how many items have each mark."""
        options = [
            FilterOption(_flag_mark(flag), _FLAG_TITLES.get(flag, flag.capitalize()), counts[_flag_mark(flag)])
            for flag in self._flags
        ]
        return [option for option in options if option.items]

    def facet_options(self, counts: Counter[str], total: int) -> dict[str, list[FilterOption]]:
        """Return each facet's choices, in alphabetical order. A facet that tells no items apart is left out."""
        facets = {}
        for name, values in self._facets.items():
            options = [FilterOption(mark, value, counts[mark]) for mark, value in values.items() if counts[mark]]
            if any(option.items < total for option in options):
                facets[name] = sorted(options, key=lambda option: caseless(option.text))
        return facets


def marks_of(link: Filter) -> str:
    """Return the marks that a link chooses, with spaces between them."""
    marks = [_facet_mark(name, value) for name, value in link.facets.items()]
    return " ".join([*marks, _flag_mark(link.flag)] if link.flag else marks)


def _flag_mark(flag: str) -> str:
    return flag.replace(" ", "-")


@lru_cache(maxsize=4096)
def _facet_mark(name: str, value: str) -> str:
    """A hash is short, is safe in an address, and lets a link be drawn before the list that it opens."""
    return blake2b(f"{name}\0{value}".encode(errors="replace"), digest_size=5).hexdigest()
