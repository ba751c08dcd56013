"""Image files into pixels."""

import binascii
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pybase64
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from noskew import schema
from noskew.errors import Finding, InvalidInput, NoskewError, TooLarge
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.digits import digit, paper
from noskew.preprocessing.digits.panel import inside_of_panel

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_WORKING_SIDE = 480  # a page is searched at about this size
_ZOOM_BELOW = 40  # a digit that is smaller than this at the working size is looked at again, closer
_LONGEST_SIDE = 1 << 16


def _invalid(code: str, message: str) -> InvalidInput:
    return InvalidInput([Finding((), "image", code, message)])


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (NoskewError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise TooLarge("the picture has more pixels than the limit") from None
    except UnidentifiedImageError:
        raise _invalid("not_an_image", f"is not a whole image file ({', '.join(FORMATS)})") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise _invalid("damaged_image", f"is truncated or damaged: {str(error)[:100]}") from None


def _from_base64(text: str) -> bytes:
    text = text.strip()
    if text.startswith("data:"):
        text = text.partition(",")[2]
    if "\n" in text:
        text = text.replace("\n", "").replace("\r", "")
    try:
        return pybase64.b64decode(text + "=" * (-len(text) % 4), b"-_" if "-" in text or "_" in text else None, True)
    except (binascii.Error, ValueError):
        raise _invalid("not_base64", "is not base64 or a data URL") from None


class Picture:
    """An image file whose header is read and within the limits. `memory` is what decoding it will take."""

    def __init__(self, file: bytes | str, jpeg_megapixels: float, other_megapixels: float) -> None:
        self._file = _from_base64(file) if isinstance(file, str) else file
        with _reading():
            self._image = image = Image.open(io.BytesIO(self._file), formats=FORMATS)
        self._jpeg = image.format in ("JPEG", "MPO")
        self.pixels = image.width * image.height
        limit = jpeg_megapixels if self._jpeg else other_megapixels
        if self.pixels > limit * 1e6 or max(image.size) > _LONGEST_SIDE:
            raise TooLarge(
                f"the picture is {image.width} x {image.height}, and the limit for {image.format} is "
                f"{limit:g} megapixels, with no side over {_LONGEST_SIDE}"
            )
        # A progressive JPEG is held whole whatever size is asked for.
        held = 0.25 + 2 * len(image.getbands()) * bool(image.info.get("progressive"))
        self.memory = int(self.pixels * (held if self._jpeg else 20)) + 60 * min(self.pixels, 2 * _WORKING_SIDE**2)

    def decode(self, wanted: schema.Image, batch: Batch, row: int) -> None:
        """Put the picture into a row of the batch."""
        side = _WORKING_SIDE if wanted.digits else 2 * max(wanted.height, wanted.width)
        with _reading():
            image = self._upright(self._image, side)
            if not wanted.digits:
                batch.values[row] = _resized(image, wanted).ravel()
                return
            found = self._digit(image)
        if found.is_speck:
            raise _invalid("blank", "no digit was found: the picture holds only specks")
        batch.values[row] = found.pixels.ravel()
        batch.warnings += [doubt._replace(rows=[row]) for doubt in found.doubts]

    @staticmethod
    def _upright(image: Image.Image, side: int) -> Image.Image:
        image.draft(
            None, (max(1, image.width * side // max(image.size)), max(1, image.height * side // max(image.size)))
        )
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):  # 16 bits or more, of which any number may be in use
            low, high = np.array(image.convert("F").getextrema(), float)
            full = next((top for top in (1, 255, 4095, 65535) if high <= top), high)
            return (
                image.convert("F")
                .point(lambda value: (value - min(low, 0)) * (255 / (full - min(low, 0))))
                .convert("L")
            )
        if image.has_transparency_data:
            return image if image.mode == "RGBA" else image.convert("RGBA")
        return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")

    def _digit(self, image: Image.Image) -> digit.Digit:
        colours, shrunk = _working_size(image)
        if panel := inside_of_panel(colours):
            with suppress(InvalidInput):  # an empty frame may itself be the digit
                inner = _search(image.crop(tuple(np.multiply(panel, image.size * 2).tolist())))
                if not (inner.doubts or inner.is_speck):
                    return inner
        found = digit.find(paper.lift(colours))
        top, left, bottom, right = found.box
        size = max(bottom - top, right - left)
        if size >= _ZOOM_BELOW or (shrunk == 1 and self.pixels == image.width * image.height):
            return found
        zoom = float(shrunk)
        if self._jpeg and shrunk == 1:
            closer = self._upright(Image.open(io.BytesIO(self._file), formats=FORMATS), 3 * _WORKING_SIDE)
            image, zoom = closer, closer.width / image.width
        region = np.array([left - size, top - size, right + size, bottom + size]) * zoom
        again = _search(image.crop(tuple(region.clip(0, image.size * 2).astype(int).tolist())))
        return replace(again, doubts=found.doubts or again.doubts)


def _working_size(image: Image.Image) -> tuple[NDArray[np.uint8], int]:
    shrunk = math.ceil(max(image.size) / (1.4 * _WORKING_SIDE))
    return _opaque(image.reduce(shrunk) if shrunk > 1 else image), shrunk


def _search(image: Image.Image) -> digit.Digit:
    return digit.find(paper.lift(_working_size(image)[0]))


def _opaque(image: Image.Image) -> NDArray[np.uint8]:
    """Where a picture is partly transparent, its drawing is either on an opaque card or is the opaque part."""
    if image.mode != "RGBA":
        return np.asarray(image)
    colours, alpha = np.asarray(image.convert("RGB")), np.asarray(image.getchannel("A"))
    if np.ptp(alpha) < 16:
        return colours
    opaque = alpha > (int(alpha.min()) + int(alpha.max())) // 2
    is_card = opaque.sum() > 0.7 * opaque.any(axis=0).sum() * opaque.any(axis=1).sum()
    if not is_card or np.ptp(colours[opaque], axis=0).max() < 48:
        return alpha
    return np.where(opaque[..., None], colours, np.median(colours[opaque], axis=0).astype(np.uint8))


def _resized(image: Image.Image, wanted: schema.Image) -> NDArray[np.uint8]:
    image = image.resize((wanted.width, wanted.height), Image.Resampling.BILINEAR)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("L" if wanted.channels == 1 else "RGB"))
