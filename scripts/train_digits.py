"""Train `digits` (convolutional) and `digits-dense` on MNIST."""

import gzip
import hashlib
from pathlib import Path

import numpy as np

import noskew.training  # noqa: F401  (quietens TensorFlow, so comes before it)
from noskew.cli.main import run
from noskew.training.digits.trainer import Pictures, train_digits
from noskew.training.job import Job, download, recipe_options

import keras  # isort: skip
from keras import layers  # isort: skip

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
CREDIT = "Data: MNIST, by Yann LeCun and Corinna Cortes, CC BY-SA 3.0."


def normalised(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, layers.BatchNormalization(momentum=0.9), layers.ReLU()]


def convolutional() -> keras.Sequential:
    """Strides in place of pooling and padding keep it to half a million multiplications."""
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            *normalised(layers.Conv2D(16, 5, strides=2, use_bias=False)),
            *normalised(layers.Conv2D(32, 4, strides=2, use_bias=False)),
            *normalised(layers.Conv2D(64, 3, use_bias=False)),
            layers.Flatten(),
            *normalised(layers.Dense(128, use_bias=False)),
            layers.Dropout(0.1),
            layers.Dense(10),
        ]
    )


def dense() -> keras.Sequential:
    return keras.Sequential(
        [
            keras.Input((784,)),
            *normalised(layers.Dense(384, use_bias=False)),
            *normalised(layers.Dense(128, use_bias=False)),
            layers.Dropout(0.1),
            layers.Dense(10),
        ]
    )


MODELS = {"digits": (convolutional, 90, "convolutional"), "digits-dense": (dense, 40, "dense")}


def read(data: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    if data.is_file():
        with np.load(data) as arrays:
            return arrays[f"x_{part}"], arrays[f"y_{part}"].astype(np.int64)
    stem = "t10k" if part == "test" else part
    pixels, labels = (
        gzip.decompress((data / f"{stem}-{x}-ubyte.gz").read_bytes()) for x in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(
        labels, np.uint8, offset=8
    ).astype(np.int64)


def main() -> None:
    parser = recipe_options(__doc__, "the folder of MNIST's four idx files, or mnist.npz (default: download it)")
    parser.add_argument("--pixels", choices=["unit", "signed"], default="unit", help="scale to 0..1, or to -1..1")
    parser.add_argument("--only", choices=MODELS, help="train one of the two")
    parser.add_argument("--epochs", type=int, help="default: 90, and 40 for digits-dense")
    options = parser.parse_args()
    data = options.data or download(URL, SHA256)
    (pixels, labels), test = read(data, "train"), Pictures(*read(data, "test"))
    held = len(labels) // 6  # the first 10,000
    train, validation = Pictures(pixels[held:], labels[held:]), Pictures(pixels[:held], labels[:held])
    digest = hashlib.sha256(pixels.tobytes() + labels.tobytes()).hexdigest()
    for name in [options.only] if options.only else MODELS:
        build, epochs, kind = MODELS[name]
        job = Job(
            name, options.models, options.seed, digest, f"Reads one handwritten digit, with a {kind} network.", CREDIT
        )
        train_digits(job, build, train, validation, test, options.pixels, options.epochs or epochs)


if __name__ == "__main__":
    run(main)
