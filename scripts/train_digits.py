"""Train `digits` (convolutional) and `digits-dense` on MNIST."""

import gzip
import hashlib
from pathlib import Path

import numpy as np

from noskew import recipes  # before Keras, since it chooses the backend and quietens TensorFlow

import keras  # isort: skip
from keras import layers  # isort: skip

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
CREDIT = "Data: MNIST, by Yann LeCun and Corinna Cortes, CC BY-SA 3.0."


def with_batch_norm(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, layers.BatchNormalization(momentum=0.9), layers.ReLU()]


def convolutional() -> keras.Sequential:
    """Strides in place of pooling and padding keep it to half a million multiplications."""
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            *with_batch_norm(layers.Conv2D(16, 5, strides=2, use_bias=False)),
            *with_batch_norm(layers.Conv2D(32, 4, strides=2, use_bias=False)),
            *with_batch_norm(layers.Conv2D(64, 3, use_bias=False)),
            layers.Flatten(),
            *with_batch_norm(layers.Dense(128, use_bias=False)),
            layers.Dropout(0.1),
            layers.Dense(10),
        ]
    )


def dense() -> keras.Sequential:
    return keras.Sequential(
        [
            keras.Input((784,)),
            *with_batch_norm(layers.Dense(384, use_bias=False)),
            *with_batch_norm(layers.Dense(128, use_bias=False)),
            layers.Dropout(0.1),
            layers.Dense(10),
        ]
    )


# For each model: the function that builds its network, and its epochs.
MODELS = {"digits": (convolutional, 90), "digits-dense": (dense, 40)}


def read(data: Path, split: str) -> recipes.Pictures:
    """MNIST's `train` or `test` split, from mnist.npz or from a folder of idx files."""
    if data.is_file():
        with np.load(data) as arrays:
            return recipes.Pictures(arrays[f"x_{split}"], arrays[f"y_{split}"].astype(np.int64))
    stem = "t10k" if split == "test" else split
    pixels = read_idx(data / f"{stem}-images-idx3-ubyte.gz", header_bytes=16)
    labels = read_idx(data / f"{stem}-labels-idx1-ubyte.gz", header_bytes=8)
    return recipes.Pictures(pixels.reshape(-1, 28, 28), labels.astype(np.int64))


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def main() -> None:
    data_help = "the folder of MNIST's four idx files, or mnist.npz (default: download it)"
    parser = recipes.recipe_options(__doc__, data_help)
    parser.add_argument(
        "--pixels", choices=["unit", "signed"], default="unit", help="scale to 0..1, or to -1..1"
    )
    parser.add_argument("--only", choices=MODELS, help="train one of the two")
    parser.add_argument("--epochs", type=int, help="default: 90, and 40 for digits-dense")
    options = parser.parse_args()
    data = options.data or recipes.download(URL, SHA256)
    whole = read(data, "train")
    test = read(data, "test")
    held_out = len(whole.labels) // 6  # the first 10,000
    validation = recipes.Pictures(whole.pixels[:held_out], whole.labels[:held_out])
    train = recipes.Pictures(whole.pixels[held_out:], whole.labels[held_out:])
    for name in [options.only] if options.only else MODELS:
        build, default_epochs = MODELS[name]
        job = recipes.Job(
            name=name,
            models=options.models,
            seed=options.seed,
            data_sha256=hashlib.sha256(whole.pixels.tobytes() + whole.labels.tobytes()).hexdigest(),
            description=f"Reads one handwritten digit, with a {build.__name__} network.",
            credit=CREDIT,
        )
        epochs = options.epochs or default_epochs
        recipes.train_digits(job, build, train, validation, test, options.pixels, epochs)


if __name__ == "__main__":
    recipes.run(main)
