"""Image formats, and files whose pixels are good but whose metadata is not."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from noskew import schema
from noskew.errors import InvalidInput
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.pictures.images import Picture
from pages import encoded, inked, stroke

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8))
ASCII, SHORT, LONG = 2, 3, 4
TURNED = (0x0112, SHORT, 1, struct.pack("<HH", 6, 0))


def pixels(file):
    wanted = schema.Image(
        height=12, width=16, channels=3, shape=[12, 16, 3], scaling="unit", digits=False
    )
    batch = Batch(np.zeros((1, wanted.size)))
    Picture(file, 64, 16).decode(wanted, batch, 0)
    return batch.values[0].tolist()


def exif(*tags):
    """Each tag is its number, its type, a count, and four bytes of value."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def jpeg_with(*segments):
    """Without the JFIF segment, as cameras write it."""
    added = [struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data for marker, data in segments]
    plain = encoded(PHOTO, "JPEG")
    return plain[:2] + b"".join(added) + plain[20:]


def chunk(kind, data, checksum=None):
    checksum = zlib.crc32(kind + data) if checksum is None else checksum
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)


def with_exif(kind, block):
    if kind == "JPEG":
        return jpeg_with((0xE1, b"Exif\0\0" + block))
    # Pillow refuses to write some bad blocks, so a good one is written and then overwritten.
    placeholder = exif().ljust(64, b"\0")
    file = encoded(PHOTO, kind, exif=b"Exif\0\0" + placeholder)
    assert placeholder in file
    return file.replace(placeholder, block.ljust(64, b"\0"))


BAD_EXIF = {
    "no TIFF header": b"written by a camera",
    "directory past the end": b"II*\0\xff\xff\0\0",
    "too many tags": b"II*\0\x08\0\0\0\xff\xff",
    "orientation as text": exif((0x0112, ASCII, 4, b"top\0")),
    "value past the end": exif((0x010F, ASCII, 500, b"\xff\xff\0\0")),
}
BAD_TAGS = {
    "resolution as text": [(0x011A, ASCII, 2, b"7\0\0\0"), (0x0128, SHORT, 1, b"\2\0\0\0")],
    "a number as text": [(0x0128, ASCII, 4, b"dpi\0")],
    "GPS directory as text": [(0x8825, ASCII, 4, b"n/a\0")],
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
@pytest.mark.parametrize("fault", BAD_EXIF)
def test_bad_exif_is_ignored(kind, fault):
    assert pixels(with_exif(kind, BAD_EXIF[fault])) == pixels(encoded(PHOTO, kind))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("fault", BAD_TAGS)
def test_the_orientation_is_followed_beside_a_bad_tag(kind, fault):
    turned = pixels(with_exif(kind, exif(TURNED)))
    assert turned != pixels(encoded(PHOTO, kind))
    assert pixels(with_exif(kind, exif(TURNED, *BAD_TAGS[fault]))) == turned


@pytest.mark.parametrize(
    "segment",
    [
        (0xE0, b"JFIF\0"),
        (0xE2, b"ICC_PROFILE\0"),
        (0xE2, b"MPF\0damaged"),
        (0xED, b"Photoshop 3.0\x008BIM\x04\x04"),
        (0xEE, b"Adobe"),
    ],
)
def test_a_bad_jpeg_segment_is_ignored(segment):
    turned = (0xE1, b"Exif\0\0" + exif(TURNED))
    assert pixels(jpeg_with(segment, turned)) == pixels(jpeg_with(turned))


BAD_CHUNKS = {
    "wrong checksum": chunk(b"tEXt", b"Software\0paint", checksum=0),
    "huge text": chunk(b"zTXt", b"History\0\0" + zlib.compress(bytes(2 << 20))),
    "huge profile": chunk(b"iCCP", b"screen\0\0" + zlib.compress(bytes(2 << 20))),
    "short resolution": chunk(b"pHYs", b"\0"),
    "EXIF that is not hexadecimal": chunk(b"tEXt", b"Raw profile type exif\0\nexif\n2\nzz"),
}


@pytest.mark.parametrize("position", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("fault", BAD_CHUNKS)
def test_a_bad_png_chunk_is_ignored(fault, position):
    clean = encoded(PHOTO.quantize(8), transparency=0)
    assert pixels(clean[:position] + BAD_CHUNKS[fault] + clean[position:]) == pixels(clean)


@pytest.mark.parametrize(
    "tag", [0x8769, 0x8825, 0xA005, 700], ids=["EXIF", "GPS", "interop", "XMP"]
)
@pytest.mark.parametrize("tag_type", [ASCII, LONG])
def test_a_bad_tiff_tag_is_ignored(tag, tag_type):
    file = encoded(PHOTO, "TIFF", tiffinfo={65000: "abc"})
    placeholder = struct.pack("<HHI", 65000, ASCII, 4)
    assert placeholder in file
    bad = struct.pack("<HHI", tag, tag_type, 4 if tag_type == ASCII else 1)
    assert pixels(file.replace(placeholder, bad)) == pixels(file)


def test_an_avif_is_read_and_turned_upright():
    tags = Image.Exif()
    tags[0x0112] = 6
    file = encoded(PHOTO.transpose(Image.Transpose.ROTATE_90), "AVIF", exif=tags, quality=100)
    brightness = np.reshape(pixels(file), (12, 16, 3)) @ [0.299, 0.587, 0.114]
    assert np.abs(brightness - np.asarray(PHOTO.convert("L"))).mean() < 5


@pytest.mark.parametrize("brands", [b"heic\0\0\0\0mif1heic", b"mif1\0\0\0\0mif1heix"])
def test_heic_is_named(brands):
    with pytest.raises(InvalidInput, match=r"HEIC.*save it as JPEG"):
        pixels(b"\0\0\0\x18ftyp" + brands + bytes(100))


def test_damaged_pixels_are_still_refused():
    file = encoded(PHOTO, exif=exif(TURNED))
    with pytest.raises(InvalidInput, match="truncated or damaged"):
        pixels(file[:-200])


def test_the_server_answers_such_files_and_logs_nothing_of_them(server, seven):
    page = inked(stroke(seven))
    for file in [
        encoded(page, "AVIF"),
        *(encoded(page, "JPEG", exif=b"Exif\0\0" + block) for block in BAD_EXIF.values()),
    ]:
        assert server.post("/models/digits/predict", content=file).json()["prediction"] == 7
    assert "exif" not in str(server.log()).lower()
