"""Reads a picture's orientation, and keeps damaged metadata from hiding good pixels.

Cameras and editors often write metadata that breaks its standard. Pillow parses it while it
opens a file, and then refuses the whole file.
"""

import re
import warnings

from PIL import ExifTags, Image, TiffTags

# Pillow also warns of damaged metadata, which would put lines that are not JSON into the log.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")

_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_SIGNATURE = b"\xff\xd8"
_JPEG_START_OF_SCAN = 0xDA
_JPEG_APP_MARKERS = range(0xE0, 0xF0)
_AVIF_EXIF_ITEM = re.compile(rb"(infe\x02.{7})Exif", re.DOTALL)


def turn_to_upright(image: Image.Image) -> Image.Transpose | None:
    """The turn that the EXIF orientation asks for, if it can be read.

    ImageOps.exif_transpose also writes the EXIF back, which fails if any other tag is bad.
    """
    try:
        return _UNDO_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the EXIF parser raises many kinds
        return None


def skip_tiff_extras(image: Image.Image) -> None:
    """Keep Pillow from parsing a TIFF's EXIF and GPS directories, and XMP of the wrong type."""
    if not isinstance(image.info.get("xmp", b""), bytes):
        del image.info["xmp"]
    tags = image.getexif()
    for directory in TiffTags.TAGS_V2_GROUPS:
        if directory in tags:
            del tags[directory]


def strip(file: bytes) -> tuple[bytes, bytes | None]:
    """The file without its metadata, and the EXIF that was taken out."""
    if file.startswith(_PNG_SIGNATURE):
        return _strip_png(file)
    if file.startswith(_JPEG_SIGNATURE):
        return _strip_jpeg(file)
    if file[4:8] == b"ftyp":
        # An AVIF decoder skips items of unknown type. The orientation is stored apart from EXIF.
        return _AVIF_EXIF_ITEM.sub(rb"\1skip", file, count=1), None
    return file, None


def _strip_png(file: bytes) -> tuple[bytes, bytes | None]:
    """A chunk is 4 bytes of length, 4 of type, its data, and 4 of checksum."""
    kept = bytearray(_PNG_SIGNATURE)
    exif = None
    start = len(_PNG_SIGNATURE)
    while start < len(file):
        end = start + 12 + int.from_bytes(file[start : start + 4])
        chunk_type = file[start + 4 : start + 8]
        if not chunk_type.isalpha():
            break
        if chunk_type in _PNG_PIXEL_CHUNKS:
            kept += file[start:end]
        elif chunk_type == b"eXIf":
            exif = file[start + 8 : end - 4]
        start = end
    return bytes(kept) + file[start:], exif


def _strip_jpeg(file: bytes) -> tuple[bytes, bytes | None]:
    """A segment is 0xFF, a marker, 2 bytes of length that count themselves, and its data."""
    kept = bytearray(_JPEG_SIGNATURE)
    exif = None
    start = len(_JPEG_SIGNATURE)
    while start + 4 <= len(file) and file[start] == 0xFF:
        marker = file[start + 1]
        if marker == _JPEG_START_OF_SCAN:
            break
        end = start + 2 + int.from_bytes(file[start + 2 : start + 4])
        data = file[start + 4 : end]
        names_colour_space = data.startswith((b"JFIF", b"Adobe")) and len(data) >= 12
        if marker not in _JPEG_APP_MARKERS or names_colour_space:
            kept += file[start:end]
        elif exif is None and data.startswith(b"Exif\0\0"):
            exif = data
        start = end
    return bytes(kept) + file[start:], exif
