"""Putting images on a page, as small copies inside it. An image that is only a URL is named, and never loaded."""

import base64
import io
import re
from importlib.util import find_spec

from markupsafe import Markup

from evenhand.core.errors import EvenhandError
from evenhand.core.images import MARK, MARK_START, Image, ImageFinder

LONGEST_SIDE = 800  # Pixels.
SMALL_BYTES = 50_000
MAX_IMAGE_BYTES = 12_000_000  # For all of a page's images.


class PageImages:
    """The images of one page. Each is in it once, and the page's script fills in any further copy."""

    def __init__(self, find: ImageFinder) -> None:
        self._find = find
        self._embedded: set[str] = set()
        self._size = 0

    def placed_in(self, html: Markup) -> Markup:
        """Return some HTML with an element in place of each image's mark. No mark may be inside a tag."""
        return Markup(MARK.sub(self._element, str(html))) if MARK_START in html else html

    def _element(self, mark: re.Match[str]) -> str:
        digest = mark[1]
        if digest in self._embedded:
            return f'<img class="shown" data-copy="{digest}" alt="An image that is shown above">'
        if self._size > MAX_IMAGE_BYTES:
            return _note("An image is left out here, to keep this file small.")
        image = self._find(digest)
        if image is None:
            return _note("An image was here, which is not in the records.")
        if image.url:
            return _note(f"An image that this page does not load: {image.url}")
        try:
            source = _small_copy(image)
        except (EvenhandError, OSError):
            return _note("An image was here, which cannot be read.")
        self._embedded.add(digest)
        self._size += len(source)
        return f'<img class="shown" data-image="{digest}" alt="An image" src="{source}">'


def _note(text: str) -> str:
    return str(Markup('<small class="no-image">{}</small>').format(text))


def _small_copy(image: Image) -> str:
    """Return a data URL of the image, reduced to `LONGEST_SIDE`. Without Pillow, it is the image as it is."""
    if not find_spec("PIL"):
        return image.as_url()
    from PIL import Image as Pillow, ImageOps

    with Pillow.open(io.BytesIO(image.read())) as opened:
        # A photograph's EXIF data can say where it was taken, and a report is made to be passed on.
        if image.size <= SMALL_BYTES and not opened.getexif():
            return image.as_url()
        opened.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        upright = ImageOps.exif_transpose(opened)
    if upright.mode.startswith("I"):  # Converting 16 bits of grey would clip them to white.
        upright = upright.point(lambda value: value / 256)
    copy = io.BytesIO()
    upright.convert("RGBA").save(copy, "WEBP", quality=75, method=1)
    return f"data:image/webp;base64,{base64.b64encode(copy.getvalue()).decode()}"
