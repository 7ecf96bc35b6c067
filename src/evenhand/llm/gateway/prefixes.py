"""Choosing the text to keep in a provider's prompt cache. A write costs a quarter more, and a read a tenth."""

import re
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evenhand.core.calls import Request

SHORTEST = 4000  # Bytes, or about the 1,024 tokens below which no vendor caches.
LIFETIME = 300.0  # Seconds without use. The shortest of the vendors'.
MOST_KEPT = 20_000
_SECTION_END = re.compile(r"\n</\w+>\n\n")

Place = tuple[int, int]


@dataclass(slots=True)
class Prefix:
    """The start of one or more requests."""

    uses: int = 0
    last_used: float = 0.0
    being_written: bool = False
    written: bool = False


class Prefixes:
    def __init__(self) -> None:
        self._known: OrderedDict[int, Prefix] = OrderedDict()

    def repeated_in(self, request: Request) -> dict[Place, Prefix]:
        """Count a request, and return those of its prefixes that have now proved to be shared, shortest first."""
        found, now = {}, time.monotonic()
        for place, digest in _boundaries(request):
            prefix = self._known.pop(digest, None)
            if prefix is None or now - prefix.last_used > LIFETIME:
                prefix = Prefix()
            self._known[digest] = prefix
            prefix.uses, prefix.last_used = prefix.uses + 1, now
            # A pair's two orders share the start of their last message, and a second use alone repays no write.
            if prefix.uses >= (3 if place[0] == len(request.messages) - 1 else 2):
                found[place] = prefix
        while len(self._known) > MOST_KEPT:
            self._known.popitem(last=False)
        return found


@contextmanager
def marked(repeated: dict[Place, Prefix]) -> Iterator[tuple[Place, ...]]:
    """For one attempt, the longest prefix to read and a longer one to write.

    Nothing can be read until its first write is answered, so calls meanwhile go unmarked and do not pay for it again.
    """
    to_read = [place for place, prefix in repeated.items() if prefix.written][-1:]
    longest = max(repeated, default=None)
    if longest is None or longest in to_read or repeated[longest].being_written:
        yield tuple(to_read)
        return
    repeated[longest].being_written = True
    try:
        yield (*to_read, longest)
        repeated[longest].written = True
    finally:
        repeated[longest].being_written = False


def _boundaries(request: Request) -> Iterator[tuple[Place, int]]:
    """The end of each message but the last, and of each section in the last, where enough text comes before."""
    digest, size = hash(str(request.schema)), 0  # The vendors put the schema first.
    for index, message in enumerate(request.messages):
        text, start = message.content, 0
        last = index == len(request.messages) - 1
        for end in [match.end() for match in _SECTION_END.finditer(text)] if last else [len(text)]:
            digest, size = hash((digest, message.role, text[start:end])), size + len(text[start:end].encode())
            start = end
            if size >= SHORTEST and 0 < end < len(text) + (not last):
                yield (index, end), digest
