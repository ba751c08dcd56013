"""An image file reaches a network as the real loaders would have given it."""

import tracemalloc

import keras
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from noskew import schema
from noskew.errors import InvalidInput
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.pictures.images import Picture
from pages import encoded

HEIGHT, WIDTH = 20, 24
NOISE = np.random.default_rng(0).integers(0, 256, (131, 203, 4), np.uint8)
TRANSPARENT = Image.fromarray(NOISE)
PHOTO = Image.fromarray(NOISE[..., :3])
SIDEWAYS = Image.Exif()
SIDEWAYS[0x0112] = 6
SCREENSHOT = PngImagePlugin.PngInfo()
SCREENSHOT.add(b"sRGB", b"\0")
SCREENSHOT.add(b"gAMA", (45455).to_bytes(4))
FILES = {
    "photo.jpg": encoded(PHOTO, "JPEG"),
    "fine.jpg": encoded(PHOTO, "JPEG", quality=98, subsampling=0),
    "progressive.jpg": encoded(PHOTO, "JPEG", progressive=True),
    "grey.jpg": encoded(PHOTO.convert("L"), "JPEG"),
    "sideways.jpg": encoded(PHOTO, "JPEG", exif=SIDEWAYS),
    "photo.png": encoded(PHOTO),
    "small.png": encoded(PHOTO.crop((0, 0, 7, 9))),
    "fitting.png": encoded(PHOTO.crop((0, 0, WIDTH, HEIGHT))),
    "screenshot.png": encoded(PHOTO, pnginfo=SCREENSHOT),
    "transparent.png": encoded(TRANSPARENT),
    "grey-transparent.png": encoded(TRANSPARENT.convert("LA")),
    "palette.png": encoded(TRANSPARENT.quantize(32)),
    "one-bit.png": encoded(PHOTO.convert("1")),
}


def decoded(file, resize, channels=3):
    wanted = schema.Image(HEIGHT, WIDTH, channels, [HEIGHT, WIDTH, channels], "raw", False, resize)
    batch = Batch(np.zeros((1, wanted.size)))
    Picture(file, 64, 16, resize).decode(wanted, batch, 0)
    return batch


def pixels(file, resize, channels=3):
    return decoded(file, resize, channels).values.reshape(HEIGHT, WIDTH, channels)


def from_keras_dataset(folder, color_mode):
    size = (HEIGHT, WIDTH)
    dataset = keras.utils.image_dataset_from_directory(
        folder, None, color_mode=color_mode, image_size=size, shuffle=False, verbose=False
    )
    return next(iter(dataset)).numpy()


def from_load_img(folder, color_mode):
    return [
        keras.utils.img_to_array(keras.utils.load_img(path, color_mode, (HEIGHT, WIDTH)))
        for path in sorted(folder.iterdir())
    ]


def from_pillow(folder, color_mode):
    mode = "RGB" if color_mode == "rgb" else "L"
    images = [Image.open(path).convert(mode) for path in sorted(folder.iterdir())]
    return [
        np.atleast_3d(image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)) for image in images
    ]


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(("color_mode", "channels"), [("rgb", 3), ("grayscale", 1)])
@pytest.mark.parametrize(
    ("resize", "loader"),
    [("bilinear", from_keras_dataset), ("nearest", from_load_img), ("antialiased", from_pillow)],
)
def test_each_resize_equals_its_loader(tmp_path, resize, loader, color_mode, channels):
    for name, file in FILES.items():
        (tmp_path / name).write_bytes(file)
    for name, expected in zip(sorted(FILES), loader(tmp_path, color_mode), strict=True):
        found = pixels(FILES[name], resize, channels)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)


def test_a_photo_that_is_left_sideways_gets_a_warning():
    (warning,) = decoded(FILES["sideways.jpg"], "bilinear").warnings
    assert warning.code == "not_turned"
    assert decoded(FILES["photo.jpg"], "bilinear").warnings == []


def test_a_model_without_resize_gets_an_upright_antialiased_picture_on_white():
    file = encoded(TRANSPARENT.transpose(Image.Transpose.ROTATE_90), exif=SIDEWAYS)
    small = TRANSPARENT.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
    expected = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small)
    np.testing.assert_array_equal(pixels(file, None), expected.convert("RGB"))


@pytest.mark.parametrize("resize", [None, "nearest", "bilinear", "antialiased"])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_by_their_depth(kind, resize):
    dim = NOISE[..., 0] // 17
    deep = encoded(Image.fromarray(dim.astype(np.uint16) * 257), kind)
    np.testing.assert_array_equal(
        pixels(deep, resize), pixels(encoded(Image.fromarray(dim)), resize)
    )


@pytest.mark.parametrize("resize", ["nearest", "bilinear"])
def test_half_a_jpeg_is_refused(resize):
    with pytest.raises(InvalidInput, match="truncated or damaged"):
        pixels(FILES["photo.jpg"][:5000], resize)


def test_the_memory_of_a_whole_jpeg_is_reserved():
    file = encoded(Image.new("RGB", (4000, 3000)), "JPEG")
    tracemalloc.start()
    pixels(file, "bilinear")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    reserved_for_a_fraction = Picture(file, 64, 16).memory
    assert 3 * 12e6 < peak < Picture(file, 64, 16, "bilinear").memory - reserved_for_a_fraction
