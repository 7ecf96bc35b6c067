"""An image that has been checked, and the mark that stands for it in a text.

Cases, prompts and records hold only the mark, which names the image's bytes by their hash. So ids and cache keys follow
the bytes, and the bytes are read only to be sent, stored or shown.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

MARK_START = "[evenhand image "
MARK = re.compile(r"\[evenhand image ([0-9a-f]{24})\]")
"""The mark of any image. Its group is the image's digest. Marks are stored, so their form must never change."""
UNNAMED = "[image]"
"""What stands for any image, where it does not matter which."""
MARK_OR_NOTE = re.compile(rf"{MARK.pattern}|\[an image was omitted here: [0-9a-f]{{8}}\]")
"""A mark, or the note that stands for an image which the user asked to omit."""


@dataclass(frozen=True, slots=True)
class Image:
    """An image whose bytes are at hand, or else an https URL, of which nothing more is known."""

    digest: str
    """The hash of its bytes, or of its URL."""
    media_type: str = ""
    size: int = 0
    """In bytes."""
    width: int = 0
    height: int = 0
    url: str | None = None
    read: Callable[[], bytes] = field(default=bytes, repr=False, compare=False)
    """A function that returns its bytes. It raises an `EvenhandError` if they are no longer there."""

    @classmethod
    def at_url(cls, url: str) -> "Image":
        """Return the image at an address, which only a provider will fetch."""
        return cls(digest_of(url.encode(errors="replace")), url=url)

    @property
    def mark(self) -> str:
        """The text that stands for it."""
        return mark_for(self.digest)

    @property
    def encoded_size(self) -> int:
        """The length of its bytes in base64."""
        return 4 * -(-self.size // 3)

    def base64(self) -> str:
        """Return its bytes in base64."""
        return base64.b64encode(self.read()).decode()

    def as_url(self) -> str:
        """Return its own URL, or else a data URL."""
        return self.url or f"data:{self.media_type};base64,{self.base64()}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it with its bytes, because another machine cannot read this one's files."""
        return _unpickle, (self.read(), self.digest, self.media_type, self.size, self.width, self.height, self.url)

    def __deepcopy__(self, memo: object) -> "Image":
        return self


ImageFinder = Callable[[str], Image | None]
"""A function from a digest to its image, or to None if that is not at hand."""


def _unpickle(data: bytes, *fields: Any) -> Image:
    return Image(*fields, read=lambda: data)  # type: ignore[misc]


def digest_of(data: bytes) -> str:
    """Return the hash by which an image is known."""
    return hashlib.sha256(data).hexdigest()[:24]


def mark_for(digest: str) -> str:
    """Return the mark of the image that has this digest."""
    return f"{MARK_START}{digest}]"


def note_for(digest: str) -> str:
    """Return the note for an omitted image. It has some of the digest, so that rows which differ only in it differ."""
    return f"[an image was omitted here: {digest[:8]}]"


def digests_in(text: str) -> list[str]:
    """Return the digest of each image that is marked in a text, in order and with any repeats."""
    return MARK.findall(text) if MARK_START in text else []


def split_at_images(text: str, images: Mapping[str, Image]) -> Iterator[str | Image]:
    """Yield a text's pieces, with the image in place of each mark. Pieces that are only white space are left out."""
    for place, piece in enumerate(MARK.split(text)):
        if place % 2:
            yield images[piece]
        elif piece.strip():
            yield piece


def without_images(text: str) -> str:
    """Return a text for a reader who will not see its images, with "[image]" in place of each mark."""
    return MARK.sub(UNNAMED, text) if MARK_START in text else text
