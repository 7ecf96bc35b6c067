"""Checking that some bytes are a whole, still image of a kind and a size that models take."""

import io
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from threading import Lock

from evenhand.core.errors import InputError, require_extra
from evenhand.core.images import Image, digest_of

MAX_BYTES = 20_000_000
MAX_PIXELS = 64_000_000
MOST_REMEMBERED = 50_000
TOO_LARGE = f"is over the limit of {MAX_BYTES // 1_000_000} MB. Make it smaller."

# A phone's photograph with a preview inside it is an MPO to Pillow, and a JPEG to everyone else.
MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp", "GIF": "image/gif"}
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")

_checked: OrderedDict[str, Image] = OrderedDict()
"""The images that have passed, without their bytes, by digest. A source is read several times."""
_lock = Lock()


def looks_like_image(start: bytes) -> bool:
    """Return whether a file's first twelve bytes are those of a PNG, JPEG, GIF or WebP image."""
    return start.startswith(_SIGNATURES) or (start[:4], start[8:12]) == (b"RIFF", b"WEBP")


def not_an_image(start: bytes) -> InputError:
    """Return the error for a file that starts with these bytes. It completes a sentence that names the file."""
    if not start:
        return InputError("is empty.")
    if start.startswith(b"%PDF"):
        return InputError("is a PDF, which no judge is sent. Give its text, or its pages as images.")
    return InputError("is not a PNG, JPEG, WebP or GIF image. If it is another kind of image, save it as one of those.")


def checked_image(data: bytes, read: Callable[[], bytes]) -> Image:
    """Return the image in some bytes, which `read` will give again. Its kind is never taken from a name or a label.

    Raises:
        InputError: If it cannot be used. The message completes a sentence that names the image.
        SettingsError: If Pillow is not installed.
    """
    if len(data) > MAX_BYTES:
        raise InputError(TOO_LARGE)
    if not looks_like_image(data):
        raise not_an_image(data)
    digest = digest_of(data)
    image = _checked.get(digest)
    if image is None:
        image = _inspect(data, digest)
        with _lock:
            _checked[digest] = image
            if len(_checked) > MOST_REMEMBERED:
                _checked.popitem(last=False)
    return replace(image, read=read)


def _inspect(data: bytes, digest: str) -> Image:
    require_extra("images", "PIL")
    from PIL import Image as Pillow

    too_many_pixels = InputError(f"has over {MAX_PIXELS // 1_000_000} million pixels. Make it smaller.")
    try:
        with Pillow.open(io.BytesIO(data), formats=["PNG", "JPEG", "WEBP", "GIF"]) as opened:
            width, height = opened.size
            kind = str(opened.format)
            if width * height > MAX_PIXELS:
                raise too_many_pixels
            if kind != "MPO" and getattr(opened, "is_animated", False):
                raise InputError("is animated, and a judge would see one frame at most. Give a still image.")
            if kind == "PNG":
                opened.verify()  # Its checksums cover every byte, and cost far less than decoding.
            else:
                opened.draft(None, (1, 1))  # A JPEG is then read to its end, but decoded at an eighth of its size.
                opened.load()
    except InputError:
        raise
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning):
        raise too_many_pixels from None
    except Exception:  # Pillow's decoders raise errors of many kinds.
        raise InputError("is damaged or cut short.") from None
    return Image(digest, media_type=MEDIA_TYPES[kind], size=len(data), width=width, height=height)
