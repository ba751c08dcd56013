"""Reads an image file as the loader of a network's training did, to the last bit.

    bilinear      Keras's image_dataset_from_directory, which is TensorFlow's decoding and resizing
    nearest       keras.utils.load_img
    antialiased   Pillow's bilinear filter, as in torchvision's Resize

All three decode the whole picture, drop its transparency, and ignore its EXIF orientation.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from noskew import schema
from noskew.preprocessing.batch import Tensor
from noskew.preprocessing.pictures import depth, files

Pixels = NDArray[np.uint8]  # height x width x channels

_FILTERS = {"nearest": Image.Resampling.NEAREST, "antialiased": Image.Resampling.BILINEAR}
_LIBPNG_GRAY_WEIGHTS = np.array([9797, 19234, 3737], np.int32)  # out of 2**15
_SRGB_GAMMA = 0.45455


def load(file: bytes, header: Image.Image, wanted: schema.Image) -> NDArray[Any]:
    """The pixels, from 0 to 255, as height x width x channels."""
    if wanted.resize in _FILTERS:
        image = _without_transparency(files.decode(file, header), wanted.channels)
        pixels: NDArray[Any] = _array(
            image.resize((wanted.width, wanted.height), _FILTERS[wanted.resize])
        )
    else:
        pixels = _as_tensorflow(file, header, wanted)
    return np.broadcast_to(pixels, (wanted.height, wanted.width, wanted.channels))


def _array(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)


def _without_transparency(image: Image.Image, channels: int) -> Image.Image:
    """In mode L if the picture or the network is grey, and otherwise in RGB."""
    if depth.is_deep_gray(image):
        return depth.from_deep_gray(image)
    image.info.pop("transparency", None)  # Pillow would warn that it is lost
    mode = "L" if channels == 1 or image.mode in ("1", "L", "LA") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _as_tensorflow(file: bytes, header: Image.Image, wanted: schema.Image) -> Tensor:
    """Each new pixel lies between four stored ones, whatever the ratio: nothing is averaged."""
    pixels = _decode_as_tensorflow(file, header, wanted.channels)
    height, width, channels = pixels.shape
    rows, row_weights = _neighbours(height, wanted.height)
    columns, column_weights = _neighbours(width, wanted.width)
    # Indexed by left or right, top or bottom, the new row, the new column, and the channel.
    places = columns[:, None, None, :] + width * rows[None, :, :, None]
    corners = pixels.reshape(-1, channels).take(places, axis=0)
    if channels > wanted.channels:
        corners = _gray_as_libpng(corners, header)
    left, right = corners.astype(np.float32)
    top, bottom = left + (right - left) * column_weights[:, None]
    resized: Tensor = top + (bottom - top) * row_weights[:, None, None]
    return resized


def _neighbours(stored: int, wanted: int) -> tuple[NDArray[np.intp], Tensor]:
    """Along one side: the stored pixels before and after each new one, and the latter's weight."""
    centres = np.arange(wanted, dtype=np.float32) + 0.5
    positions = centres * (np.float32(stored) / np.float32(wanted)) - 0.5
    before = np.floor(positions)
    neighbours = np.stack([before, np.ceil(positions)]).clip(0, stored - 1)
    return neighbours.astype(np.intp), (positions - before).astype(np.float32)


def _decode_as_tensorflow(file: bytes, header: Image.Image, channels: int) -> Pixels:
    """TensorFlow decodes a JPEG with libjpeg's fast transform, which Pillow does not offer.

    The two differ by up to 20 levels. Pillow reads the JPEGs that simplejpeg finds fault with.
    """
    if files.is_jpeg(header) and header.mode != "CMYK":
        colours = "GRAY" if channels == 1 else "RGB"
        buffer = np.empty(header.height * header.width * channels, np.uint8)
        with suppress(ValueError):
            pixels: Pixels = simplejpeg.decode_jpeg(file, colours, fastdct=True, buffer=buffer)
            return pixels
    image = files.decode(file, header)
    return _array(_without_transparency(image, 3 if image.format == "PNG" else channels))


def _gray_as_libpng(colours: Pixels, header: Image.Image) -> Pixels:
    """Where a PNG states a gamma, as screenshots do, its colours are mixed in linear light."""
    gamma = _SRGB_GAMMA if "srgb" in header.info else header.info.get("gamma") or 1
    if abs(gamma - 1) <= 0.05:
        gray = colours @ _LIBPNG_GRAY_WEIGHTS >> 15
    else:
        levels = np.arange(256) / 255
        to_linear = np.rint(255 * levels ** (1 / gamma)).astype(np.int32)
        from_linear = np.rint(255 * levels**gamma)
        gray = from_linear[(to_linear[colours] @ _LIBPNG_GRAY_WEIGHTS + 2**14) >> 15]
        gray = np.where(np.ptp(colours, axis=-1) == 0, colours[..., 0], gray)
    return np.asarray(gray, np.uint8)[..., None]
