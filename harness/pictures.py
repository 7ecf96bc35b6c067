"""Images that are made on the spot, for tests and benchmarks."""

import base64
import io
import random

from PIL import Image


def picture(colour="red", size=(32, 24), format="PNG", **options):
    """The bytes of an image of one colour."""
    saved = io.BytesIO()
    Image.new("RGB", size, colour).save(saved, format, **options)
    return saved.getvalue()


def noise(seed, side=577):
    """The bytes of a PNG that cannot be compressed. By default it has 1 MB."""
    saved = io.BytesIO()
    pixels = random.Random(seed).randbytes(3 * side * side)
    Image.frombytes("RGB", (side, side), pixels).save(saved, "PNG", compress_level=0)
    return saved.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(data)}"
