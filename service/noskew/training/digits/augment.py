"""Data augmentation: random affine and elastic warps, and changes of stroke width and blur."""

import numpy as np
import tensorflow as tf

from noskew.preprocessing.digits.layout import SIDE

_AXIS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_Y, _X = (grid.ravel() for grid in np.meshgrid(_AXIS, _AXIS, indexing="ij"))
# An elastic warp is a random sum of these 16 Gaussian bumps, which lie on a 4 x 4 grid.
_GRID = (-9, -3, 3, 9)
_BUMPS = np.stack(
    [np.exp(-((_X - x) ** 2 + (_Y - y) ** 2) / 32) for x in _GRID for y in _GRID]
).astype(np.float32)

NOISE_WIDTH = 48  # per picture: 8 for the whole picture, 8 unused, and 16 bumps for each axis


@tf.function(jit_compile=True)  # type: ignore[untyped-decorator]
def distort(images: tf.Tensor, noise: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Warp [N, 28, 28] images (0 to 1). `noise` is [N, NOISE_WIDTH] of standard normal numbers."""
    noise = tf.clip_by_value(noise, -2.2, 2.2) * strength
    rotation, shear, zoom, stretch, right, down, weight, blur = tf.split(noise[:, :8], 8, axis=1)
    x_scale = tf.exp(0.07 * zoom + 0.11 * stretch)
    x = _X * x_scale + _Y * (0.13 * rotation + 0.10 * shear) + 0.9 * right
    y = _Y * tf.exp(0.07 * zoom) - _X * 0.13 * rotation + 0.9 * down
    elastic_x = 0.9 * noise[:, 16:32] @ _BUMPS
    elastic_y = 0.9 * noise[:, 32:48] @ _BUMPS
    warped = _sample(images, x + elastic_x, y + elastic_y)

    padded = tf.pad(warped, [[0, 0], [1, 1], [1, 1]])
    across = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    blurred = (across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]) / 16
    mixed = warped + (blurred - warped) * tf.clip_by_value(0.5 * blur[:, :, None], -0.5, 1)
    bolder = tf.nn.relu(weight)[:, :, None] * 0.7 * blurred
    thinner = tf.nn.relu(-weight)[:, :, None] * 0.3 * (1 - blurred)
    return tf.clip_by_value(mixed + bolder - thinner, 0, 1)


def _sample(images: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Bilinear interpolation at offsets from the centre. Beyond the edge, pixels are 0."""
    side = SIDE + 3
    flat = tf.reshape(tf.pad(images, [[0, 0], [1, 2], [1, 2]]), [-1, side * side])
    x = tf.clip_by_value(x + (SIDE + 1) / 2, 0, SIDE + 1)
    y = tf.clip_by_value(y + (SIDE + 1) / 2, 0, SIDE + 1)
    corner = tf.cast(tf.floor(y) * side + tf.floor(x), tf.int32)
    top_left, top_right, bottom_left, bottom_right = (
        tf.gather(flat, corner + step, batch_dims=1) for step in (0, 1, side, side + 1)
    )
    dx, dy = x - tf.floor(x), y - tf.floor(y)
    top = top_left + (top_right - top_left) * dx
    bottom = bottom_left + (bottom_right - bottom_left) * dx
    return tf.reshape(top + (bottom - top) * dy, [-1, SIDE, SIDE])
