"""The input of a network of pictures, and made-up pictures and files for its parity check."""

import io
import math
from pathlib import Path

import numpy as np
import PIL.Image
import simplejpeg
from onnx import TensorProto, helper

from noskew.errors import NoskewError
from noskew.predictor.card import drawn_seven
from noskew.schema import Image, PixelScaling
from noskew.training.importers import scaler_file
from noskew.training.importers.networks import onnx_file
from noskew.training.importers.networks.served_graph import Front
from noskew.training.importers.options import ImportOptions

_LOADERS = {
    "bilinear": "Keras's image_dataset_from_directory",
    "nearest": "keras.utils.load_img",
    "antialiased": "torchvision's Resize",
}
_SEVENS = _PHOTOS = 4


def picture_input(
    shape: list[int], scaling: PixelScaling, options: ImportOptions
) -> tuple[Image, Front]:
    """Clients send the channels last, wherever the network has them."""
    channels_first = len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3)
    given_shape = [*shape[1:], shape[0]] if channels_first else shape
    if len(shape) < 2:
        height = width = math.isqrt(math.prod(shape))
    else:
        height, width = given_shape[:2]
    channels = given_shape[2] if len(shape) > 2 else 1
    is_whole = height * width * channels == math.prod(shape)
    if not is_whole or channels not in (1, 3) or min(height, width) < 2:
        raise NoskewError(
            f"an input of shape {shape} is no picture: it must be a flat square, "
            "or height x width with 1 or 3 channels before or after; for a table use --scaler"
        )
    if options.digits and (height, width, channels) != (28, 28, 1):
        raise NoskewError(f"--digits needs an input of 28 x 28 pixels, and this model's is {shape}")
    resize = None if options.digits else options.resize or "bilinear"
    image = Image(height, width, channels, given_shape, scaling, options.digits, resize)
    return image, Front(given_shape, _normalization(options.scaler, image), channels_first)


def _normalization(option: str | None, image: Image) -> tuple[np.ndarray, np.ndarray] | None:
    if option in (None, "none"):
        return None
    wanted = '{"mean": [...], "std": [...]}'
    if Path(option).suffix.lower() != ".json":
        raise NoskewError(f"beside --pixels, --scaler must be a .json file of {wanted}")
    scaler = scaler_file.load_scaler(option, image.channels)
    mean, std = scaler.mean_, scaler.scale_
    if len(mean) not in (1, image.channels):
        raise NoskewError(
            f"{option} has {len(mean)} means, and the pictures have {image.channels} channels"
        )
    if image.scaling == "raw" and mean.max() < 1 and std.max() < 1:
        raise NoskewError(f"{option} is for pixels from 0 to 1: pass --pixels unit")
    if image.scaling != "raw" and max(mean.max(), std.max()) > 2:
        raise NoskewError(f"{option} is for pixels from 0 to 255: pass --pixels raw")
    return mean, std


def assumptions(image: Image, front: Front, options: ImportOptions) -> str:
    """What the network's file cannot confirm, so that the user can."""
    lines = [f"image files are read as by {_LOADERS[str(image.resize)]} (--resize {image.resize})"]
    if front.channels_first and not options.resize:
        lines.append("if training used torchvision's Resize, pass --resize antialiased")
    if front.channels_first and not options.scaler:
        lines.append(
            "if training used torchvision's Normalize, and the graph does not hold it, pass "
            '--scaler with a .json file of {"mean": [...], "std": [...]}'
        )
    return "\n".join(lines)


def made_up_pixels(image: Image) -> np.ndarray:
    random = np.random.default_rng(0)
    sevens = np.array(drawn_seven(image)) * random.uniform(0.6, 1, (_SEVENS, image.size))
    photos = [_photo(image.height, image.width, random) for _ in range(_PHOTOS)]
    return np.vstack([sevens, *(photo[..., : image.channels].ravel() for photo in photos)])


def made_up_files(image: Image) -> list[bytes]:
    """Larger and smaller than the network's input; in colour, grey, transparent and a palette."""
    random = np.random.default_rng(1)
    large = PIL.Image.fromarray(_photo(4 * image.height + 3, 5 * image.width + 1, random))
    small = PIL.Image.fromarray(_photo(image.height // 2 + 3, image.width + 2, random))
    return [
        _encoded(large.convert("RGB"), "JPEG"),
        _encoded(small.convert("L"), "JPEG"),
        _encoded(large.reduce(2), "PNG"),
        _encoded(small.convert("RGB").quantize(), "PNG"),
    ]


def _photo(height: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Smooth patches of colour and transparency, with grain."""
    patches = PIL.Image.fromarray(random.integers(0, 200, (4, 4, 4), np.uint8), "CMYK")
    smooth = np.asarray(patches.resize((width, height), PIL.Image.Resampling.BILINEAR))
    grainy: np.ndarray = smooth + random.integers(0, 56, smooth.shape, np.uint8)
    return grainy


def _encoded(picture: PIL.Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


def load_as_in_training(file: bytes, image: Image, has_tensorflow: bool) -> np.ndarray:
    """The file's pixels, by the libraries' own calls and none of the server's code."""
    size = (image.height, image.width)
    if image.resize == "bilinear" and has_tensorflow:
        import tensorflow as tf

        return np.asarray(tf.image.resize(tf.io.decode_image(file, image.channels), size))
    picture = PIL.Image.open(io.BytesIO(file))
    if image.resize == "bilinear":
        return _resize_as_tensorflow(_decode_as_tensorflow(file, picture, image.channels), size)
    filters = PIL.Image.Resampling
    method = filters.NEAREST if image.resize == "nearest" else filters.BILINEAR
    mode = "L" if image.channels == 1 else "RGB"
    return np.asarray(picture.convert(mode).resize(size[::-1], method))


def _decode_as_tensorflow(file: bytes, picture: PIL.Image.Image, channels: int) -> np.ndarray:
    if picture.format == "JPEG":
        colours = "GRAY" if channels == 1 else "RGB"
        return np.asarray(simplejpeg.decode_jpeg(file, colours, fastdct=True))
    pixels = np.asarray(picture.convert("RGB"))
    return pixels if channels == 3 else pixels @ [[9797], [19234], [3737]] >> 15


def _resize_as_tensorflow(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """ONNX's Resize is defined as TensorFlow's is."""
    sizes = helper.make_tensor("sizes", TensorProto.INT64, [4], [1, *size, pixels.shape[2]])
    node = helper.make_node("Resize", ["stored", "", "", "sizes"], ["resized"], mode="linear")
    stored, resized = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        for name in ("stored", "resized")
    )
    graph = helper.make_graph([node], "resize", [stored], [resized], [sizes])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    resize = onnx_file.runner(model)
    return np.asarray(resize({"stored": pixels[None].astype(np.float32)})[0][0])
