"""Random changes of shape and pen that leave a digit the same digit."""

import numpy as np
import tensorflow as tf

from noskew.preprocessing.digits.framing import SIDE

_AXIS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_Y, _X = (grid.ravel() for grid in np.meshgrid(_AXIS, _AXIS, indexing="ij"))
_BUMPS = np.stack(
    [np.exp(-((_X - x) ** 2 + (_Y - y) ** 2) / 32) for x in (-9, -3, 3, 9) for y in (-9, -3, 3, 9)]
).astype(np.float32)


@tf.function(jit_compile=True)  # type: ignore[untyped-decorator]
def distort(images: tf.Tensor, dice: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Warp [N, 28, 28] images (0 to 1). `dice` is [N, 48] of standard normal numbers."""
    dice = tf.clip_by_value(dice, -2.2, 2.2) * strength
    turn, shear, zoom, stretch, right, down, weight, blur = (dice[:, i : i + 1] for i in range(8))
    x = _X * tf.exp(0.07 * zoom + 0.11 * stretch) + _Y * (0.13 * turn + 0.10 * shear) + 0.9 * right
    y = _Y * tf.exp(0.07 * zoom) - _X * 0.13 * turn + 0.9 * down
    warped = _sample(images, x + 0.9 * dice[:, 16:32] @ _BUMPS, y + 0.9 * dice[:, 32:48] @ _BUMPS)

    padded = tf.pad(warped, [[0, 0], [1, 1], [1, 1]])
    across = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    soft = (across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]) / 16
    mixed = warped + (soft - warped) * tf.clip_by_value(0.5 * blur[:, :, None], -0.5, 1)
    bolder = tf.nn.relu(weight)[:, :, None] * 0.7 * soft
    thinner = tf.nn.relu(-weight)[:, :, None] * 0.3 * (1 - soft)
    return tf.clip_by_value(mixed + bolder - thinner, 0, 1)


def _sample(images: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Bilinear look-up at offsets from the centre, with paper beyond the edge."""
    side = SIDE + 3
    flat = tf.reshape(tf.pad(images, [[0, 0], [1, 2], [1, 2]]), [-1, side * side])
    x, y = (tf.clip_by_value(axis + (SIDE + 1) / 2, 0, SIDE + 1) for axis in (x, y))
    corner = tf.cast(tf.floor(y) * side + tf.floor(x), tf.int32)
    a, b, c, d = (tf.gather(flat, corner + step, batch_dims=1) for step in (0, 1, side, side + 1))
    dx, dy = x - tf.floor(x), y - tf.floor(y)
    top, bottom = a + (b - a) * dx, c + (d - c) * dx
    return tf.reshape(top + (bottom - top) * dy, [-1, SIDE, SIDE])
