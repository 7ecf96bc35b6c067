"""Recognising images, audio and files in each vendor's shape, and keeping them out of text. Nothing is opened."""

import json
import re
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.images import MARK_OR_NOTE
from evenhand.core.text import as_json, json_form
from evenhand.data.chats.keys import Keys
from evenhand.data.chats.parts import ImagePart, TextPart, UnreadablePart

Attachment = ImagePart | UnreadablePart

HOLDS_AN_IMAGE = "it holds an image that cannot be sent, as it has no path, URL or bytes. Give the image itself."
_MEDIUM_OF_TYPE = {
    **dict.fromkeys(("image", "imageurl", "inputimage", "outputimage", "computerscreenshot"), "image"),
    **dict.fromkeys(("audio", "audiourl", "inputaudio", "outputaudio"), "audio"),
    **dict.fromkeys(("video", "videourl"), "video"),
    **dict.fromkeys(("file", "inputfile", "document", "documenturl", "containerupload"), "file"),
    **dict.fromkeys(("blob", "uri", "media", "binary"), "file"),
}
# These name a part only in a message. In other data, such as a passage's metadata, they are ordinary words.
_COMMON_WORDS = ("image", "audio", "video", "file", "document", "blob", "uri", "media", "binary")
_GEMINI_WRAPPERS = ("inlinedata", "filedata")
_WRAPPERS = ("imageurl", "image", "inputaudio", "audio", "video", "document", "file", "source")
_DATA_KEYS = ("data", "base64", "bytes", "filedata")
_ADDRESS_KEYS = ("url", "imageurl", "uri", "fileuri", "path", "image")
_DATA_URL = re.compile(r"data:([\w.+/-]*)[\w;=.-]{0,60};base64,")
MARKDOWN_IMAGE = re.compile(r"!\[([^\[\]]*+)\]\((data:[\w.+/-]*;base64,[\w+/=\s-]*+)(?:\"[^\"\n]*+\")?\)")
_BASE64_STARTS = {"iVBORw0KGgo": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "UklGR": "image/webp"}
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/")


def attachment_part(value: Any) -> Attachment | None:
    """Return the attachment that a part of a message is, or None if it is something else."""
    keys = Keys(value)
    medium = _medium_of(keys)
    if medium is None:
        return None
    while keys.unwrap(*_GEMINI_WRAPPERS, *_WRAPPERS):
        pass
    media_type = keys.text("mediatype", "mimetype", "imagemimetype", "contenttype")
    if medium == "image" and not media_type and (file_format := keys.text("format")):
        media_type = f"image/{file_format}"
    data = keys.get(*_DATA_KEYS, "content")
    source = keys.get(*_ADDRESS_KEYS, "value") if data is None else _from_base64(data, media_type)
    if isinstance(source, str) and (stated := _DATA_URL.match(source)):
        media_type = media_type or stated[1] or None

    if medium == "file":
        medium = keys.text("modality") or (media_type or "file").partition("/")[0]
    if medium != "image":
        return _unreadable(medium, media_type or keys.text("format"))
    if isinstance(source, str | bytes):
        return ImagePart(source, media_type)
    if keys.has("fileid", "s3location"):
        return UnreadablePart("it holds an image that only its provider can open. Give the image itself.")
    return ImagePart("", media_type)


def listed_image(value: Any) -> Attachment:
    """Return an entry of a message's `images`, which for Ollama is a path, bytes or bare base64."""
    if not isinstance(value, str | bytes):
        if part := attachment_part(value):
            return part
        value = Keys(value).get("value") or ""
    if isinstance(value, str):
        media_type = next((kind for start, kind in _BASE64_STARTS.items() if value.startswith(start)), None)
        if media_type:
            return ImagePart(_from_base64(value, media_type), media_type)
    return ImagePart(value)


def listed_attachment(value: Any) -> Attachment:
    """Return an entry of a message's `attachments`. It need not state a type, as it is known to be a file."""
    described = value if isinstance(value, dict) else {"url": value}
    return attachment_part(described) or attachment_part(described | {"type": "file"}) or _unreadable("file", None)


def text_and_attachments(text: str) -> list[TextPart | Attachment]:
    """Split a text around the images that Markdown embeds in it. A text that is one data URL is an attachment."""
    if _DATA_URL.match(text):
        return [_from_data_url(text)]
    if ";base64," not in text:
        return [TextPart(text)]
    parts: list[TextPart | Attachment] = []
    start = 0
    for image in MARKDOWN_IMAGE.finditer(text):
        parts += [TextPart(text[start : image.start()] + image[1]), _from_data_url(image[2].strip())]
        start = image.end()
    parts.append(TextPart(text[start:]))
    return [part for part in parts if part != TextPart("")]


def mark_of_attachment(attachment: Attachment) -> str:
    """Return the mark that data/images/ has put in place of an image. Any other attachment raises `InputError`."""
    source = attachment.source if isinstance(attachment, ImagePart) else None
    if isinstance(source, str) and (mark := MARK_OR_NOTE.search(source)):
        return mark[0]
    raise InputError(HOLDS_AN_IMAGE if isinstance(attachment, ImagePart) else attachment.cause)


def as_data(value: Any) -> Any:
    """Return a value as plain JSON data, or raise `InputError` if some of it would be only a printout."""
    try:
        return json.loads(json.dumps(value, default=_data_form))
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it cannot be written as JSON ({error}). Give its text.") from None


def data_text(value: Any) -> str:
    """Return text as it is and other data as JSON, or raise `InputError` for an attachment with no mark."""
    if isinstance(value, str) and ";base64," not in value:
        return value
    data = value if isinstance(value, str) else as_data(value)
    waiting = [data]
    while waiting:
        each = waiting.pop()
        if attachment := attachment_in_data(each):
            mark_of_attachment(attachment)
        if isinstance(each, dict):
            waiting += each.values()
        elif isinstance(each, list):
            waiting += each
    return data if isinstance(data, str) else as_json(data)


def attachment_in_data(value: Any) -> Attachment | None:
    """Return the attachment that a value is, where any other data could stand too, as in a tool's result."""
    if isinstance(value, str):
        return next((part for part in text_and_attachments(value) if not isinstance(part, TextPart)), None)
    if not isinstance(value, dict):
        return None
    keys = Keys(value)
    medium = _medium_of(keys)
    if medium is None:
        return None
    if keys.type in _COMMON_WORDS:
        has_source = isinstance(keys.get("source"), dict)
        is_attached = has_source or keys.has(*_DATA_KEYS, "image", "file", "modality")
    elif keys.type:
        is_attached = True
    else:
        inner = Keys(keys.get(*_GEMINI_WRAPPERS, *_WRAPPERS))
        is_attached = inner.has("data", "fileuri") if keys.has(*_GEMINI_WRAPPERS) else _has_bedrock_source(inner)
    return attachment_part(value) if is_attached else None


def _medium_of(keys: Keys) -> str | None:
    """Return "image", "audio", "video", or "file" for an attachment that may be any of them."""
    if keys.type:
        return _MEDIUM_OF_TYPE.get(keys.type)
    if keys.has(*_GEMINI_WRAPPERS):
        return "file"
    if kind := keys.text("kind"):  # Pydantic AI.
        return _MEDIUM_OF_TYPE.get(kind.replace("-", ""))
    return next((_MEDIUM_OF_TYPE[name] for name in ("image", "audio", "video", "document") if keys.has(name)), None)


def _has_bedrock_source(keys: Keys) -> bool:
    return Keys(keys.get("source")).has("bytes", "s3location")


def _from_base64(data: Any, media_type: str | None) -> Any:
    if not isinstance(data, str) or data.startswith(("data:", "https://", "http://")):
        return data
    return f"data:{media_type or ''};base64,{data.translate(_URL_SAFE_TO_STANDARD)}"


def _from_data_url(url: str) -> Attachment:
    media_type = url.removeprefix("data:").partition(";")[0]
    medium = media_type.partition("/")[0]
    return ImagePart(url, media_type) if medium == "image" else _unreadable(medium, media_type)


def _unreadable(medium: str, media_type: str | None) -> UnreadablePart:
    if media_type in ("application/pdf", "pdf"):
        what = "a PDF"
    else:
        what = {"audio": "audio", "video": "a video"}.get(medium, "an attached file")
    return UnreadablePart(f"it holds {what}, which a judge cannot read. Give its text, or leave that part out.")


def _data_form(value: object) -> object:
    if isinstance(value, BaseException):  # Its text alone may be empty, or read like any result.
        return {"error": f"{type(value).__name__}: {value}".removesuffix(": ")}
    if isinstance(value, bytes | bytearray | memoryview):
        raise InputError("it holds bytes, and a judge reads only text. Decode them, or leave them out.")
    form = json_form(value)
    if isinstance(form, str) and type(value).__str__ is object.__str__:
        raise InputError(f"it holds a {type(value).__name__}, whose text cannot be found. Give its text.")
    return form
