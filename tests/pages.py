"""Puts a 28 x 28 digit on a page, in the ways that people's files differ."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def stroke(digit, side=280, page=(400, 400), at=None):
    """The digit as a mask on a page."""
    mask = Image.new("L", page)
    large = Image.fromarray(digit.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
    sharp = large.point(lambda level: min(255, max(0, (level - 80) * 4)))
    centred = ((page[0] - side) // 2, (page[1] - side) // 2)
    mask.paste(sharp, at or centred)
    return mask


def inked(mask, ink="black", paper="white"):
    paper = paper if isinstance(paper, Image.Image) else Image.new("RGB", mask.size, paper)
    return Image.composite(Image.new("RGB", mask.size, ink), paper, mask)


def hairline(digit):
    """The stroke's middle line, two pixels wide, found by Zhang-Suen thinning."""
    shape = np.pad(np.asarray(stroke(digit, 100, (100, 100))) > 128, 1)
    for step in range(24):
        ring = [
            np.roll(shape, shift, (0, 1))
            for shift in ((1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1))
        ]
        neighbours = np.sum(ring, axis=0)
        crossings = np.sum([~ring[index - 1] & ring[index] for index in range(8)], axis=0)
        north, east, south, west = ring[::2] if step % 2 else ring[4::2] + ring[:4:2]
        is_outline = (neighbours >= 3) & (neighbours <= 6) & (crossings == 1)
        shape &= ~is_outline | (east & south & (north | west))
    image = Image.new("L", (700, 700))
    for y, x in zip(*np.nonzero(shape), strict=True):
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            if shape[y + down, x + right]:
                ImageDraw.Draw(image).line([7 * x, 7 * y, 7 * (x + right), 7 * (y + down)], 255, 2)
    return image


def ruled(random, colour, squared=False, tilt=0.0, width=2):
    paper = Image.new("RGB", (700, 700), (250, 248, 240))
    for at in range(random.integers(30), 700, random.integers(30, 70)):
        ImageDraw.Draw(paper).line([0, at, 700, at], colour, width)
        if squared:
            ImageDraw.Draw(paper).line([at, 0, at, 700], colour, width)
    return paper.rotate(tilt, Image.Resampling.BICUBIC).crop((150, 150, 550, 550))


def shaded(image, random, softness):
    y, x = np.mgrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
    angle = random.uniform(0, 6.3)
    light = 0.72 + 0.28 * np.tanh(
        (x * np.cos(angle) + y * np.sin(angle) + random.uniform(-0.5, 0.5)) / softness
    )
    pixels = np.asarray(image) * light[..., None] + random.normal(0, 4, (*light.shape, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def specked(image, random, count, radius):
    for x, y in random.uniform(0, 400, (count, 2)):
        ImageDraw.Draw(image).circle((x, y), random.uniform(0.5, radius), "black")
    return image


def on_a_desk(digit):
    desk = Image.new("RGB", (600, 520), (60, 40, 30))
    desk.paste(inked(stroke(digit, 220), "navy"), (90, 50))
    return desk.rotate(4, fillcolor=(60, 40, 30))


def oriented(digit, orientation):
    """Stored turned, with the EXIF tag that turns it back."""
    turn = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}.get(orientation)
    image, exif = inked(stroke(digit, page=(500, 340))), Image.Exif()
    exif[0x0112] = orientation
    return encoded(
        image if turn is None else image.transpose(Image.Transpose(turn)), "JPEG", exif=exif
    )


def alpha_only(digit, colour):
    image = Image.new("RGBA", (400, 400), colour)
    image.putalpha(stroke(digit))
    return image


def tight(mask):
    return mask.crop(mask.getbbox())


# Each takes a digit `d` and a random generator `r`, and gives a file.
VARIATIONS = {
    "as it is": lambda d, r: encoded(Image.fromarray(d.astype(np.uint8))),
    "small, inverted": lambda d, r: encoded(Image.fromarray(255 - d.astype(np.uint8))),
    "dark on light": lambda d, r: encoded(inked(stroke(d))),
    "light on dark": lambda d, r: encoded(inked(stroke(d), "white", (30, 60, 40))),
    "yellow on white": lambda d, r: encoded(inked(stroke(d), "yellow"), "WEBP"),
    "red on green": lambda d, r: encoded(inked(stroke(d), (230, 40, 40), (40, 140, 40)), "BMP"),
    "pencil": lambda d, r: encoded(
        shaded(inked(stroke(d), (150, 150, 150), (225, 220, 210)), r, 2), "JPEG"
    ),
    "ruled": lambda d, r: encoded(inked(stroke(d), "navy", ruled(r, (130, 170, 230)))),
    "ruled in black": lambda d, r: encoded(inked(stroke(d), "black", ruled(r, "black"))),
    "squared, tilted": lambda d, r: encoded(
        inked(stroke(d), "black", ruled(r, (110, 110, 130), True, r.uniform(-6, 6)))
    ),
    "squared, shadow": lambda d, r: encoded(
        shaded(inked(stroke(d), "blue", ruled(r, (150, 170, 210), True, 2)), r, 0.2), "JPEG"
    ),
    "soft shadow": lambda d, r: encoded(shaded(inked(stroke(d), (40, 40, 90)), r, 0.6), "JPEG"),
    "hard shadow": lambda d, r: encoded(shaded(inked(stroke(d), (40, 40, 90)), r, 0.02), "JPEG"),
    "specks": lambda d, r: encoded(specked(inked(stroke(d), (70, 70, 70)), r, 40, 3.5)),
    "dust": lambda d, r: encoded(specked(inked(stroke(d)), r, 600, 1)),
    "hairline": lambda d, r: encoded(inked(hairline(d))),
    "hairline, shadow": lambda d, r: encoded(shaded(inked(hairline(d), "blue"), r, 0.1), "JPEG"),
    "fat": lambda d, r: encoded(inked(stroke(d).filter(ImageFilter.MaxFilter(15)))),
    "corner": lambda d, r: encoded(inked(stroke(d, 50, (900, 700), (845, 3)))),
    "tiny in a large page": lambda d, r: encoded(
        inked(stroke(d, 40, (2000, 1500), (30, 1400))).convert("L"), compress_level=1
    ),
    "cropped tight": lambda d, r: encoded(inked(tight(stroke(d)))),
    "16 x 16": lambda d, r: encoded(
        ImageOps.pad(tight(stroke(d).filter(ImageFilter.MaxFilter(5))), (16, 16))
    ),
    "16 x 16, enlarged": lambda d, r: encoded(
        Image.open(io.BytesIO(VARIATIONS["16 x 16"](d, r))).resize((128, 128))
    ),
    "on a desk": lambda d, r: encoded(on_a_desk(d), "JPEG"),
    "letterboxed": lambda d, r: encoded(ImageOps.expand(inked(stroke(d)), (120, 0), "black")),
    "canvas in a margin": lambda d, r: encoded(
        ImageOps.expand(inked(stroke(d), "yellow", "purple"), 40, "white")
    ),
    "box on a form": lambda d, r: encoded(
        ImageOps.expand(ImageOps.expand(inked(stroke(d)), 4, "black"), 30, "white")
    ),
    "black in alpha": lambda d, r: encoded(alpha_only(d, "black")),
    "white in alpha": lambda d, r: encoded(alpha_only(d, "white")),
    "palette": lambda d, r: encoded(inked(stroke(d), "maroon", "beige").quantize(8), "GIF"),
    "one bit": lambda d, r: encoded(inked(stroke(d)).convert("1"), "TIFF"),
    "16 bits": lambda d, r: encoded(
        Image.fromarray(60000 - np.asarray(stroke(d)).astype(np.uint16) * 200)
    ),
    "EXIF": lambda d, r: oriented(d, int(r.integers(1, 9))),
}
