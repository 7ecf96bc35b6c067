"""Choosing the text to keep in a provider's prompt cache. A write costs a quarter more, and a read a tenth."""

import re
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.core.calls import Request

SHORTEST = 4000  # Bytes, or about the 1,024 tokens below which no vendor caches.
LIFETIME = 300.0  # Seconds that a vendor keeps a prefix which is not used, at the least.
MOST_KEPT = 20_000
_SECTION_END = re.compile(r"\n</\w+>\n\n")


class PrefixEnd(NamedTuple):
    """Where a prefix ends in a request. Of two, the greater ends the longer prefix."""

    message: int
    character: int


@dataclass(slots=True)
class SharedPrefix:
    """Text with which one or more requests have started, and its state in the provider's cache."""

    uses: int = 0
    last_used: float = 0.0
    being_written: bool = False
    written: bool = False


class PrefixTracker:
    """Counts the prefixes of the requests to one model."""

    def __init__(self) -> None:
        self._by_digest: OrderedDict[int, SharedPrefix] = OrderedDict()

    def repeated_in(self, request: Request) -> dict[PrefixEnd, SharedPrefix]:
        """Count a request, and return those of its prefixes that have now proved to be shared, shortest first."""
        repeated, now = {}, time.monotonic()
        for end, digest in _prefix_digests(request).items():
            prefix = self._by_digest.pop(digest, None)
            if prefix is None or now - prefix.last_used > LIFETIME:
                prefix = SharedPrefix()
            self._by_digest[digest] = prefix
            prefix.uses += 1
            prefix.last_used = now
            # A pair's two orders share the start of their last message, and a second use alone repays no write.
            uses_needed = 3 if end.message == len(request.messages) - 1 else 2
            if prefix.uses >= uses_needed:
                repeated[end] = prefix
        while len(self._by_digest) > MOST_KEPT:
            self._by_digest.popitem(last=False)
        return repeated


@contextmanager
def prefixes_to_mark(repeated: dict[PrefixEnd, SharedPrefix]) -> Iterator[tuple[PrefixEnd, ...]]:
    """Give the prefixes to mark for one attempt: the longest that can be read, and a longer one to write.

    Nothing can be read until its first write is answered, so calls meanwhile go unmarked and do not pay for it again.
    """
    to_read = [end for end, prefix in repeated.items() if prefix.written][-1:]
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


def _prefix_digests(request: Request) -> dict[PrefixEnd, int]:
    """Hash the prefixes that are long enough to cache. They end with a message, or with a section of the last one."""
    digests = {}
    digest, size = hash(str(request.schema)), 0  # The vendors put the schema first.
    for index, message in enumerate(request.messages):
        text = message.content
        if index == len(request.messages) - 1:
            ends = [match.end() for match in _SECTION_END.finditer(text) if match.end() < len(text)]
        else:
            ends = [len(text)]
        start = 0
        for end in ends:
            digest = hash((digest, message.role, text[start:end]))
            size += len(text[start:end].encode())
            start = end
            if size >= SHORTEST and end > 0:
                digests[PrefixEnd(index, end)] = digest
    return digests
