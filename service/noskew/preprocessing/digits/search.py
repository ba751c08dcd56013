"""The steps from a decoded picture to its digit: crop a border, extract the ink, zoom in."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from noskew.errors import Finding, InvalidInput
from noskew.preprocessing.digits.border import inside_border
from noskew.preprocessing.digits.digit import Digit, segment_digit
from noskew.preprocessing.digits.ink import extract_ink

WORKING_SIDE = 480  # a picture is searched at about this size
_ZOOM_BELOW = 40  # pixels at the working size; a smaller digit is read again, in more detail

DecodeLarger = Callable[[int], Image.Image]  # the same picture, with at least this longer side


def find_digit(image: Image.Image, decode_larger: DecodeLarger | None) -> Digit:
    """`decode_larger` is given if the file holds more detail than `image` does."""
    colours = _at_working_size(image)
    found = _digit_inside_border(image, colours)
    if found is None:
        found = _zoom_if_small(segment_digit(extract_ink(colours)), image, decode_larger)
    if found.is_speck:
        message = "no digit was found: the picture holds only specks"
        raise InvalidInput([Finding((), "image", "blank", message)])
    return found


def _digit_inside_border(image: Image.Image, colours: NDArray[np.uint8]) -> Digit | None:
    """None unless there is a border with one clear digit inside: it may itself be a square 0."""
    shares = inside_border(colours)
    if shares is None:
        return None
    left, top, right, bottom = shares
    width, height = image.size
    try:
        found = _digit_in(image.crop((left * width, top * height, right * width, bottom * height)))
    except InvalidInput:
        return None
    return None if found.warnings or found.is_speck else found


def _zoom_if_small(found: Digit, image: Image.Image, decode_larger: DecodeLarger | None) -> Digit:
    top, left, bottom, right = found.box
    size = max(bottom - top, right - left)
    if size >= _ZOOM_BELOW:
        return found
    zoom: float = _reduction(image)
    if zoom == 1:
        if decode_larger is None:
            return found
        larger = decode_larger(3 * WORKING_SIDE)
        zoom = larger.width / image.width
        image = larger
    region = np.array([left - size, top - size, right + size, bottom + size]) * zoom
    region = region.clip(0, [image.width, image.height, image.width, image.height])
    closer = _digit_in(image.crop(tuple(region.astype(int).tolist())))
    return replace(closer, warnings=found.warnings or closer.warnings)


def _digit_in(image: Image.Image) -> Digit:
    return segment_digit(extract_ink(_at_working_size(image)))


def _reduction(image: Image.Image) -> int:
    """The whole factor by which the image is reduced to the working size."""
    return math.ceil(max(image.size) / (1.4 * WORKING_SIDE))


def _at_working_size(image: Image.Image) -> NDArray[np.uint8]:
    factor = _reduction(image)
    return _without_alpha(image.reduce(factor) if factor > 1 else image)


def _without_alpha(image: Image.Image) -> NDArray[np.uint8]:
    """In a partly transparent picture, the opaque part is either the drawing or its paper."""
    if image.mode != "RGBA":
        return np.asarray(image)
    colours = np.asarray(image.convert("RGB"))
    alpha = np.asarray(image.getchannel("A"))
    if np.ptp(alpha) < 16:
        return colours
    opaque = alpha > (int(alpha.min()) + int(alpha.max())) // 2
    fills_its_box = opaque.sum() > 0.7 * opaque.any(axis=0).sum() * opaque.any(axis=1).sum()
    if not fills_its_box or np.ptp(colours[opaque], axis=0).max() < 48:
        return alpha
    paper_colour = np.median(colours[opaque], axis=0).astype(np.uint8)
    return np.where(opaque[..., None], colours, paper_colour)
