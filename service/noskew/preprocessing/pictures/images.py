"""An image file into a row of pixels, within the limits on its size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from noskew import schema
from noskew.errors import Finding, TooLarge
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.digits.search import WORKING_SIDE, find_digit
from noskew.preprocessing.pictures import depth, files, loaders, metadata

_LONGEST_SIDE = 1 << 16
_NOT_TURNED = (
    "the file asks to be turned or mirrored, which training's loader did not do: "
    "the network saw it as it is stored"
)


class Picture:
    """An image file, as bytes or base64, whose header is read and within the limits.

    `pixels` is its width times its height, and `memory` the bytes that decoding it will take
    for a model with that `resize`.
    """

    def __init__(
        self,
        file: bytes | str,
        jpeg_megapixels: float,
        other_megapixels: float,
        resize: schema.Resize | None = None,
    ) -> None:
        self._file = files.from_base64(file) if isinstance(file, str) else file
        with files.refusing_unreadable():
            header = files.read_header(self._file)
        self._header = header
        self.pixels = header.width * header.height
        limit = jpeg_megapixels if files.is_jpeg(header) else other_megapixels
        if self.pixels > limit * 1e6 or max(header.size) > _LONGEST_SIDE:
            raise TooLarge(
                f"the picture is {header.width} x {header.height}, and the limit for "
                f"{header.format} is {limit:g} megapixels, with no side over {_LONGEST_SIDE}"
            )
        self.memory = _memory_to_decode(header, at_full_size=resize is not None)

    def decode(self, wanted: schema.Image, batch: Batch, row: int) -> None:
        """Put the picture into a row of the batch."""
        with files.refusing_unreadable():
            if wanted.digits:
                self._decode_digit(batch, row)
            elif wanted.resize:
                self._decode_as_in_training(wanted, batch, row)
            else:
                image = self._upright(self._header, 2 * max(wanted.height, wanted.width))
                batch.values[row] = _resized(depth.to_eight_bits(image), wanted).ravel()

    def _decode_as_in_training(self, wanted: schema.Image, batch: Batch, row: int) -> None:
        batch.values[row] = loaders.load(self._file, self._header, wanted).ravel()
        if metadata.turn_to_upright(self._header) is not None:
            batch.warnings.append(Finding([row], "image", "not_turned", _NOT_TURNED))

    def _decode_digit(self, batch: Batch, row: int) -> None:
        image = self._digit_page(self._header, WORKING_SIDE)
        was_reduced = image.width * image.height < self.pixels
        digit = find_digit(image, self._decode_again if was_reduced else None)
        batch.values[row] = digit.pixels.ravel()
        batch.warnings += [warning._replace(rows=[row]) for warning in digit.warnings]

    def _decode_again(self, side: int) -> Image.Image:
        return self._digit_page(files.read_header(self._file), side)

    def _digit_page(self, header: Image.Image, side: int) -> Image.Image:
        """Faint ink is still ink, so a deep picture is scaled by the bits that it uses."""
        return depth.to_eight_bits(self._upright(header, side), by_content=True)

    def _upright(self, header: Image.Image, side: int) -> Image.Image:
        image = files.decode(self._file, header, side)
        turn = metadata.turn_to_upright(image)
        return image if turn is None else image.transpose(turn)


def _memory_to_decode(header: Image.Image, at_full_size: bool) -> int:
    pixels = header.width * header.height
    if not files.is_jpeg(header):
        bytes_per_pixel = 20.0
    elif at_full_size:  # Pillow keeps 4 bytes a pixel, and then a copy in grey or in RGB
        bytes_per_pixel = 14 if header.mode == "CMYK" else 5
    else:
        bytes_per_pixel = 0.25
    if files.is_jpeg(header) and header.info.get("progressive"):
        bytes_per_pixel += 2 * len(header.getbands())  # held whole, whatever size is asked for
    digit_search = 60 * min(pixels, 2 * WORKING_SIDE**2)
    return int(pixels * bytes_per_pixel) + digit_search


def _resized(image: Image.Image, wanted: schema.Image) -> NDArray[np.uint8]:
    """For a model whose manifest names no `resize`."""
    image = image.resize((wanted.width, wanted.height), Image.Resampling.BILINEAR)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("L" if wanted.channels == 1 else "RGB"))
