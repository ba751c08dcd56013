"""An image file into a row of pixels, within the limits on its size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from noskew import schema
from noskew.errors import TooLarge
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.digits.search import WORKING_SIDE, find_digit
from noskew.preprocessing.pictures import files

_LONGEST_SIDE = 1 << 16


class Picture:
    """An image file, as bytes or base64, whose header is read and within the limits.

    `pixels` is its width times its height, and `memory` the bytes that decoding it will take.
    """

    def __init__(self, file: bytes | str, jpeg_megapixels: float, other_megapixels: float) -> None:
        self._file = files.from_base64(file) if isinstance(file, str) else file
        with files.refusing_unreadable():
            header = files.read_header(self._file)
        self._header = header
        self.pixels = header.width * header.height
        limit = jpeg_megapixels if _is_jpeg(header) else other_megapixels
        if self.pixels > limit * 1e6 or max(header.size) > _LONGEST_SIDE:
            raise TooLarge(
                f"the picture is {header.width} x {header.height}, and the limit for "
                f"{header.format} is {limit:g} megapixels, with no side over {_LONGEST_SIDE}"
            )
        self.memory = _memory_to_decode(header)

    def decode(self, wanted: schema.Image, batch: Batch, row: int) -> None:
        """Put the picture into a row of the batch."""
        with files.refusing_unreadable():
            if wanted.digits:
                self._decode_digit(batch, row)
            else:
                image = files.decode(self._file, self._header, 2 * max(wanted.height, wanted.width))
                batch.values[row] = _resized(image, wanted).ravel()

    def _decode_digit(self, batch: Batch, row: int) -> None:
        image = files.decode(self._file, self._header, WORKING_SIDE)
        was_reduced = image.width * image.height < self.pixels
        digit = find_digit(image, self._decode_again if was_reduced else None)
        batch.values[row] = digit.pixels.ravel()
        batch.warnings += [warning._replace(rows=[row]) for warning in digit.warnings]

    def _decode_again(self, side: int) -> Image.Image:
        return files.decode(self._file, files.read_header(self._file), side)


def _is_jpeg(header: Image.Image) -> bool:
    return header.format in ("JPEG", "MPO")


def _memory_to_decode(header: Image.Image) -> int:
    pixels = header.width * header.height
    if not _is_jpeg(header):
        bytes_per_pixel = 20.0
    elif header.info.get("progressive"):  # it is held whole, whatever size is asked for
        bytes_per_pixel = 0.25 + 2 * len(header.getbands())
    else:
        bytes_per_pixel = 0.25
    digit_search = 60 * min(pixels, 2 * WORKING_SIDE**2)
    return int(pixels * bytes_per_pixel) + digit_search


def _resized(image: Image.Image, wanted: schema.Image) -> NDArray[np.uint8]:
    image = image.resize((wanted.width, wanted.height), Image.Resampling.BILINEAR)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("L" if wanted.channels == 1 else "RGB"))
