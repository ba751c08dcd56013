"""Brings a decoded picture of any mode to 8 bits a channel."""

from typing import cast

import numpy as np
from PIL import ExifTags, Image


def to_eight_bits(image: Image.Image, by_content: bool = False) -> Image.Image:
    """The picture in mode L, RGB or RGBA."""
    if is_deep_gray(image):
        return from_deep_gray(image, by_content)
    if image.has_transparency_data:
        mode = "RGBA"
    elif image.mode in ("1", "L"):
        mode = "L"
    else:
        mode = "RGB"
    return image if image.mode == mode else image.convert(mode)


def is_deep_gray(image: Image.Image) -> bool:
    """Pillow itself reduces deep colour pictures, to the high byte of each value."""
    return image.mode.startswith(("I", "F"))


def from_deep_gray(image: Image.Image, by_content: bool = False) -> Image.Image:
    """Scale by the file's depth, or `by_content`: by the bits that its brightest pixel needs.

    Floats and 32-bit integers have no agreed white, so they always go by their content.
    """
    if image.mode.startswith("I;16") and not by_content:
        tiff_tags = getattr(image, "tag_v2", {})
        bits = tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
        return Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
    image = image.convert("F")
    darkest, brightest = cast(tuple[float, float], image.getextrema())
    black = min(darkest, 0)
    white = next((top for top in (1, 255, 4095, 65535) if brightest <= top), brightest)
    return image.point(lambda value: (value - black) * (255 / (white - black))).convert("L")
