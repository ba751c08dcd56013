"""Opens and decodes an image file, or names the reason why it cannot be read."""

import binascii
import io
from collections.abc import Iterator
from contextlib import contextmanager

import pybase64
from PIL import Image, UnidentifiedImageError

from noskew.errors import Finding, InvalidInput, NoskewError, TooLarge
from noskew.preprocessing.pictures import metadata

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")


def _invalid(code: str, message: str) -> InvalidInput:
    return InvalidInput([Finding((), "image", code, message)])


@contextmanager
def refusing_unreadable() -> Iterator[None]:
    """Turn what Pillow raises into errors that a user can act on."""
    try:
        yield
    except (NoskewError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise TooLarge("the picture has more pixels than the limit") from None
    except UnidentifiedImageError:
        message = f"is not a whole image file ({', '.join(FORMATS)})"
        raise _invalid("not_an_image", message) from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise _invalid("damaged_image", f"is truncated or damaged: {str(error)[:100]}") from None


def from_base64(text: str) -> bytes:
    """Read a data URL, or base64 in either alphabet, with or without padding and line breaks."""
    text = text.strip()
    if text.startswith("data:"):
        text = text.partition(",")[2]
    if "\n" in text:
        text = text.replace("\n", "").replace("\r", "")
    padding = "=" * (-len(text) % 4)
    altchars = b"-_" if "-" in text or "_" in text else None
    try:
        return pybase64.b64decode(text + padding, altchars, validate=True)
    except (binascii.Error, ValueError):
        raise _invalid("not_base64", "is not base64 or a data URL") from None


def read_header(file: bytes) -> Image.Image:
    """The image, of which only the size and format are known so far."""
    if _is_heic(file):
        message = "is a HEIC file, which is not read: save it as JPEG or PNG"
        raise _invalid("not_an_image", message)
    try:
        return Image.open(io.BytesIO(file), formats=FORMATS)
    except Exception as error:
        return _reopen_without_metadata(file, error)


def decode(file: bytes, header: Image.Image, side: int | None = None) -> Image.Image:
    """The picture as it is stored. `header` is from `read_header(file)`.

    Given a `side`, a large JPEG is decoded at a fraction of its size, down to that many pixels on
    its longer side.
    """
    image = header
    try:
        _load(image, side)
    except Exception as error:  # a PNG may have metadata after its pixels
        image = _reopen_without_metadata(file, error)
        _load(image, side)
    return image


def is_jpeg(header: Image.Image) -> bool:
    return header.format in ("JPEG", "MPO")


def _is_heic(file: bytes) -> bool:
    """HEIC and AVIF share a container, whose first box lists the brands that the file follows."""
    if file[4:8] != b"ftyp":
        return False
    box_size = min(int.from_bytes(file[:4]), 256)
    brands = {file[start : start + 4] for start in range(8, box_size, 4)}
    return b"avif" not in brands and not brands.isdisjoint(_HEIC_BRANDS)


def _reopen_without_metadata(file: bytes, error: Exception) -> Image.Image:
    """Try again after `error`, which is raised if metadata cannot have been its cause."""
    if isinstance(error, MemoryError | Image.DecompressionBombError):
        raise error
    bare_file, exif = metadata.strip(file)
    if bare_file == file:
        raise error
    image = Image.open(io.BytesIO(bare_file), formats=FORMATS)
    if exif:
        image.info["exif"] = exif  # its orientation may still be readable
    return image


def _load(image: Image.Image, side: int | None) -> None:
    if side:
        longer_side = max(image.size)
        width = max(1, image.width * side // longer_side)
        height = max(1, image.height * side // longer_side)
        image.draft(None, (width, height))
    if image.format == "TIFF":
        metadata.skip_tiff_extras(image)
    image.load()
