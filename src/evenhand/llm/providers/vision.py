"""What each API takes in the way of images, and the tokens that an image is billed as."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.calls import USUAL_IMAGE, ImageTokens
from evenhand.core.errors import InputError
from evenhand.core.images import Image

MB = 1_000_000
MANY_IMAGES = 20

# A model that reads an image at its own size, as Qwen-VL does, makes a token of each 28 by 28 pixels.
_PIXELS_A_TOKEN = 28 * 28
_MOST_AT_OWN_SIZE = 16_384
_FEWEST_TOKENS = 250


@dataclass(frozen=True, kw_only=True)
class ImageLimits:
    """The images that an API takes. Sizes are those of the base64 that is sent."""

    request_bytes: int
    image_bytes: int | None = None
    side: int | None = None
    """The most pixels along a side."""
    side_among_many: int | None = None
    """The same, in a request of more than `MANY_IMAGES`."""
    takes_urls: bool = True
    takes_gifs: bool = True

    def check(self, images: Sequence[Image], model: str) -> None:
        """Raise `InputError` if one request to the `model` could not carry these images."""
        side = self.side_among_many if len(images) > MANY_IMAGES else self.side
        for image in images:
            if image.url and not self.takes_urls:
                raise InputError(
                    f"{model} needs an image's bytes, and evenhand fetches no URL. Download it, and give its path."
                )
            if image.media_type == "image/gif" and not self.takes_gifs:
                raise InputError(f"{model} takes no GIF. Save the image as PNG.")
            if self.image_bytes and image.encoded_size > self.image_bytes:
                raise InputError(
                    f"an image has {image.size / MB:.1f} MB, and {model} takes {_decoded(self.image_bytes)} at most. "
                    "Make it smaller."
                )
            if side and max(image.width, image.height) > side:
                among = "" if side == self.side else f" in a request of more than {MANY_IMAGES} images"
                raise InputError(
                    f"an image is {image.width:,} by {image.height:,} pixels, and {model} takes {side:,} a side "
                    f"at most{among}. Make it smaller."
                )
        if sum(image.encoded_size for image in images) > self.request_bytes:
            raise InputError(
                f"the images have {sum(image.size for image in images) / MB:.1f} MB in all, and {model} takes "
                f"{_decoded(self.request_bytes)} in a request. Make them smaller."
            )


def _decoded(encoded_bytes: int) -> str:
    return f"{encoded_bytes * 0.75 / MB:g} MB"


def tokens_of(image: Image, *, any_model: bool) -> ImageTokens:
    """Return the tokens that an image is billed as. With `any_model`, the model may not be one of the big vendors'."""
    at_own_size = min(_MOST_AT_OWN_SIZE, image.width * image.height // _PIXELS_A_TOKEN)
    if image.url:
        at_own_size = _MOST_AT_OWN_SIZE
    most = max(USUAL_IMAGE.most, at_own_size) if any_model else USUAL_IMAGE.most
    return ImageTokens(likely=min(max(at_own_size, _FEWEST_TOKENS), USUAL_IMAGE.likely), most=most)
