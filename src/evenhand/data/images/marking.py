"""Putting a mark in place of each image in a user's value, and putting the images back for the user's own code.

A value keeps its shape: only an image's path, URL or bytes is replaced. An image that gets no mark is refused by
whatever reads the value, so none is ever dropped or sent as text.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed, field_option
from evenhand.core.errors import EvenhandError, InputError
from evenhand.core.images import MARK_OR_NOTE, Image, digest_of, mark_for, note_for
from evenhand.core.secrets import hide_fields
from evenhand.data.chats.attachments import MARKDOWN_IMAGE, attachment_in_data, attachment_part
from evenhand.data.chats.keys import Keys, folded, unpacked
from evenhand.data.chats.parsing import parse_step
from evenhand.data.chats.parts import ChatMessage, ImagePart, UnreadablePart
from evenhand.data.images.checks import looks_like_image
from evenhand.data.images.opening import DATA_URL, ImageOpener, is_bare_base64, is_pillow_image

IMAGE_COLUMNS = ("image", "images")
_ARGUMENT_KEYS = ("arguments", "args", "toolinput")
_IMAGE_KEY = re.compile(r"^images$|\.image\.url$")  # As Ollama lists them, and as OpenInference flattens them.
_HINT = re.compile(r"image|screenshot|multimodal", re.IGNORECASE)
_LONGEST_NAME = 80


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseImage:
    """One of a case's images, with what is needed to give it back as it came.

    Attributes:
        mark: The text that stands for it in the case's values. For an omitted image, that is a note.
        image: The image. It is None if it was omitted or has a `fault`.
        fault: Why no judge can be sent it.
        omitted: Whether the user asked for a note in its place.
        in_column: Whether it came beside the input, in a column or an argument of its own.
        address: Its path or its URL, if it was given by one.
        prefix: What came before its base64, if it was given in base64.
        original: The value that was given, if that cannot be made again from the rest. It is not stored.
    """

    mark: str
    image: Image | None = None
    fault: str | None = None
    omitted: bool = False
    in_column: bool = False
    address: str | None = None
    prefix: str | None = None
    original: Any = field(default=None, repr=False, compare=False, metadata={"stored": False})

    def __post_init__(self) -> None:
        hide_fields(self, ("address", "original"))

    def as_given(self) -> Any:
        """Return it as the user gave it."""
        if self.original is not None:
            return self.original
        if self.image and self.address is None and self.prefix is None:
            return self.image.read()
        return self.as_text()

    def as_text(self) -> str:
        """Return it as a file of rows can hold it: as it was given, except that bytes become a data URL."""
        if self.address is not None:
            return self.address
        if isinstance(self.original, str):
            return self.original
        if self.image is None:
            return self.mark
        return self.image.as_url() if self.prefix is None else self.prefix + self.image.base64()


@dataclass(frozen=True, kw_only=True)
class ImageRules:
    """How the images of one source are taken."""

    in_values: ImageOpener = field(default_factory=ImageOpener)
    """It opens the images in messages and other values."""
    in_column: ImageOpener = field(default_factory=lambda: ImageOpener(folders=[Path.cwd()], anywhere=True))
    """It opens those that come beside the input."""
    omit: bool = False

    @classmethod
    def for_arguments(cls) -> "ImageRules":
        """Return the rules for what a program passes, whose messages may have been written by its own users."""
        advice = "Give it as a pathlib.Path, or give its bytes."
        return cls(in_values=ImageOpener(folders=[Path.cwd().resolve()], advice=advice))


class ImageMarker:
    """Marks the images in the values of one case.

    Args:
        rules: How they are taken. By default no path is opened, as suits a target's output.
        known: The images of the question, which a target may repeat by the same path.
    """

    def __init__(self, rules: ImageRules | None = None, known: Sequence[CaseImage] = ()) -> None:
        self._known = {each.address: each for each in known if each.address}
        self._rules = rules or ImageRules(in_column=ImageOpener(), omit=any(each.omitted for each in known))
        self._found: dict[str, CaseImage] = {}
        self._in_column: list[CaseImage] = []
        self._sources: set[str | bytes] = set()
        """The path, URL, bytes or base64 of each image that the parser has seen so far."""
        self._placeholders = 0

    @property
    def images(self) -> tuple[CaseImage, ...]:
        """All the images so far, with the column's first."""
        return (*self._in_column, *self._found.values())

    def column(self, cell: Any) -> Any:
        """Take the images that come beside the input. Return the cell, with marks for any that were inside it."""
        if isinstance(cell, list | tuple):
            return [self.column(each) for each in cell]
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return cell
        source = cell
        if isinstance(cell, Mapping):  # Hugging Face's datasets have {"bytes": ..., "path": ...}.
            part = attachment_part(cell) or attachment_part({**cell, "type": "image"})
            source = part.source if isinstance(part, ImagePart) and part.source else cell
        taken = self._take(source, self._rules.in_column, in_column=True)
        self._in_column.append(taken)
        return taken.mark if _is_inline(source) else cell

    def marked(self, value: Any, *, opens_paths: bool = True) -> Any:
        """Return a value with a mark in place of each image. A value with none is returned itself."""
        try:
            if not may_hold_image(value):
                return value
            self._placeholders = 0
            return self._walk(value, self._rules.in_values if opens_paths else ImageOpener())
        except RecursionError:  # Whatever reads it will refuse it.
            return value

    def _walk(self, value: Any, opener: ImageOpener, *, in_arguments: bool = False) -> Any:
        if isinstance(value, str | bytes) or is_pillow_image(value):
            return self._marked_scalar(value, opener)
        data = unpacked(value)
        if isinstance(data, list | tuple):
            items = [self._walk(each, opener, in_arguments=in_arguments) for each in data]
            return value if all(new is old for new, old in zip(items, data, strict=True)) else items
        if not isinstance(data, Mapping):
            return value
        self._note_sources(data)
        if self._is_image_part(data, in_arguments):
            return self._marked_part(data, opener)
        changed = {}
        for key, each in data.items():
            name = folded(key)
            if self._sources and _IMAGE_KEY.search(name) and not in_arguments:
                each = self._marked_addresses(each, opener)
            holds_arguments = name in _ARGUMENT_KEYS or (name == "input" and "name" in data)
            changed[key] = self._walk(each, opener, in_arguments=in_arguments or holds_arguments)
        return value if all(changed[key] is each for key, each in data.items()) else changed

    def _note_sources(self, value: Mapping[Any, Any]) -> None:
        """Let the parser say which of a message's texts are images. Elsewhere, the same shapes are only data."""
        with suppress(InputError):
            messages = (step for step in parse_step(value) if isinstance(step, ChatMessage))
            self._sources.update(_payload(part.source) for message in messages for part in message.images)

    def _is_image_part(self, value: Mapping[Any, Any], in_arguments: bool) -> bool:
        part = attachment_in_data(value)
        if isinstance(part, UnreadablePart):  # It may be an image that only its provider can open.
            return self._rules.omit and isinstance(attachment_part({**value, "url": "-"}), ImagePart)
        if part is None and not in_arguments and not Keys(value).has("role"):
            part = attachment_part(value)
            return isinstance(part, ImagePart) and _payload(part.source) in self._sources
        return part is not None

    def _marked_part(self, part: Mapping[Any, Any], opener: ImageOpener) -> Any:
        """Mark an image part. One with no source is a chat template's placeholder for the column's next image."""
        parsed = attachment_part(part)
        if isinstance(parsed, ImagePart):
            self._sources.add(_payload(parsed.source))
        marked = self._marked_addresses(part, opener)
        if marked != part or (isinstance(parsed, ImagePart) and parsed.source):
            return marked
        if self._placeholders < len(self._in_column):
            self._placeholders += 1
            return {**part, "url": self._in_column[self._placeholders - 1].mark}
        return {**part, "url": self._mark("", opener)} if self._rules.omit else part

    def _marked_addresses(self, value: Any, opener: ImageOpener) -> Any:
        """Mark what can only be an image here, which includes a path or a URL."""
        if isinstance(value, list | tuple):
            items = [self._marked_addresses(each, opener) for each in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, Mapping):
            changed = {key: self._marked_addresses(each, opener) for key, each in value.items()}
            return value if all(changed[key] is each for key, each in value.items()) else changed
        if isinstance(value, os.PathLike):  # Only a program can make one, so it is the caller's own.
            return self._mark(value, self._rules.in_column)
        if isinstance(value, str | bytes) and value and not _is_marked(value) and self._is_source(value):
            return self._mark(value, opener)
        return self._mark(value, opener) if is_pillow_image(value) else value

    def _is_source(self, value: str | bytes) -> bool:
        if _payload(value) in self._sources:
            return True
        return isinstance(value, str) and value.replace("-", "+").replace("_", "/") in self._sources  # As it is parsed.

    def _marked_scalar(self, value: Any, opener: ImageOpener) -> Any:
        if not isinstance(value, str):
            is_image = not isinstance(value, bytes) or looks_like_image(value)
            return self._mark(value, opener) if is_image else value
        if _is_image_url(value) or (is_bare_base64(value) and self._is_source(value)):
            return self._mark(value, opener)
        if ";base64," not in value:
            return value

        def with_mark(image: re.Match[str]) -> str:
            url = image[2].strip()
            return image[0].replace(url, self._mark(url, opener)) if _is_image_url(url) else image[0]

        marked = MARKDOWN_IMAGE.sub(with_mark, value)
        return value if marked == value else marked

    def _mark(self, source: Any, opener: ImageOpener) -> str:
        taken = self._take(source, opener, in_column=False)
        return self._found.setdefault(taken.mark, taken).mark

    def _take(self, source: Any, opener: ImageOpener, *, in_column: bool) -> CaseImage:
        address = os.fsdecode(source) if isinstance(source, str | os.PathLike) and not _is_inline(source) else None
        if address in self._known:
            return replace(self._known[address], in_column=False)
        image = fault = None
        if self._rules.omit:
            mark = note_for(_digest_of_source(source))
        else:
            try:
                image = opener.open(source)
            except EvenhandError as error:
                fault = f"{error} {_advice(in_column)}"
            mark = image.mark if image else mark_for(_digest_of_source(source))
        prefix = _prefix_of(source, image)
        can_be_made_again = prefix is not None or (image and isinstance(source, bytes))
        return CaseImage(
            mark=mark,
            image=image,
            fault=fault,
            omitted=self._rules.omit,
            in_column=in_column,
            address=address,
            prefix=prefix,
            original=None if can_be_made_again or source == address else source,
        )


def restored(value: Any, images: Iterable[CaseImage], *, as_text: bool = False) -> Any:
    """Return a value with each image as it was given in place of its mark. With `as_text`, bytes are a data URL."""
    by_mark: dict[str, CaseImage] = {}
    for image in images:
        by_mark.setdefault(image.mark, image)

    def restore(each: Any) -> Any:
        if type(each) is dict:
            return {key: restore(inner) for key, inner in each.items()}
        if type(each) is list:
            return [restore(inner) for inner in each]
        if not isinstance(each, str):
            return each
        if each in by_mark:
            return by_mark[each].as_text() if as_text else by_mark[each].as_given()
        return MARK_OR_NOTE.sub(lambda mark: by_mark[mark[0]].as_text() if mark[0] in by_mark else mark[0], each)

    return restore(value) if by_mark else value


def may_hold_image(value: Any) -> bool:
    """Return whether a value is worth parsing for images. Nearly every row's is not, and this is far quicker."""
    if type(value) is str:
        return ";base64," in value
    if type(value) is list:
        return any(may_hold_image(each) for each in value if each is not None)
    if type(value) is dict:
        for key, each in value.items():
            if _is_hint(key) or (type(each) is str and len(each) < _LONGEST_NAME and _is_hint(each)):
                return True
            if may_hold_image(each):
                return True
        return False
    if value is None or isinstance(value, int | float):
        return False
    if isinstance(value, bytes) or is_pillow_image(value):
        return True
    data = unpacked(value)
    if isinstance(data, str):
        return ";base64," in data
    if isinstance(data, Mapping):
        return may_hold_image(dict(data))
    return isinstance(data, list | tuple) and may_hold_image(list(data))


@lru_cache(maxsize=1024)
def _is_hint(name: object) -> bool:
    """Return whether a key, a type or a media type could belong to an image."""
    return _HINT.search(str(name)) is not None


def _payload(source: str | bytes) -> str | bytes:
    """Return a data URL's base64, because the parser makes one of bare base64. Other sources stay as they are."""
    return source.partition(";base64,")[2] if isinstance(source, str) and source.startswith("data:") else source


def _is_image_url(text: str) -> bool:
    start = DATA_URL.match(text)
    return bool(start and (start["type"] or "").lower().startswith("image/")) and not _is_marked(text)


def _is_marked(value: str | bytes) -> bool:
    return isinstance(value, str) and MARK_OR_NOTE.search(value, 0, 200) is not None


def _is_inline(source: Any) -> bool:
    """Return whether a source is the image itself, and not its address."""
    if isinstance(source, str):
        return source.lstrip().startswith("data:") or is_bare_base64(source)
    return isinstance(source, bytes | bytearray | memoryview) or is_pillow_image(source)


def _prefix_of(source: Any, image: Image | None) -> str | None:
    """Return what precedes an image's base64 in its source, if the source can be made again from the two."""
    if image is None or not isinstance(source, str) or not _is_inline(source):
        return None
    start = DATA_URL.match(source)
    prefix = start[0] if start else ""
    is_standard = all(source.find(letter, len(prefix)) < 0 for letter in "-_")
    return prefix if is_standard and len(source) == len(prefix) + image.encoded_size else None


def _digest_of_source(source: Any) -> str:
    """Return a hash that tells apart the images which were not opened."""
    if is_pillow_image(source):
        source = source.tobytes()
    return digest_of(source if isinstance(source, bytes) else str(source).encode(errors="replace"))


def _advice(in_column: bool) -> str:
    advice = how_to_omit()
    return f"{advice} If the column holds no images, add {field_option('image', '')}." if in_column else advice


def how_to_omit() -> str:
    """Return the sentence that tells the user how to do without a source's images."""
    return "To judge without images, add " + as_typed("--images omit", 'images="omit"') + "."
