"""Gives a digit the stroke width, size and position that digits have in MNIST."""

import numpy as np
from PIL import Image

from noskew.preprocessing.digits.morphology import Mask, Plane, dilate

SIDE = 28
_BOX = 20
_USUAL_STROKE = 0.115  # of a digit's size


def mnist_layout(ink: Plane) -> Plane:
    """Fit the ink into 20 x 20, with its centre of mass in the middle of 28 x 28.

    `ink` runs from 0 (paper) to 1, and is not all paper. The result runs from 0 to 255.
    """
    rows, columns = np.nonzero(ink > 0.15 * ink.max())
    crop = ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    height, width = (max(1, round(side * _BOX / max(crop.shape))) for side in crop.shape)
    method = Image.Resampling.BICUBIC if max(crop.shape) < 2 * _BOX else Image.Resampling.HAMMING
    small = np.asarray(Image.fromarray(crop).resize((width, height), method)).clip(0, None)
    full_strength = np.quantile(small[small > 0.1 * small.max()], 0.85)
    small = np.minimum(small / full_strength, 1)
    top = _centring_offset(small.sum(axis=1))
    left = _centring_offset(small.sum(axis=0))
    canvas = np.zeros((SIDE, SIDE), np.float32)
    canvas[top : top + height, left : left + width] = np.rint(small * 255)
    return canvas


def _centring_offset(mass: Plane) -> int:
    centre = float(mass @ np.arange(len(mass)) / mass.sum())
    return min(max(round(SIDE / 2 - centre), 0), SIDE - len(mass))


def stroke_width(mask: Mask) -> float:
    """Twice the area over the outline, which counted in pixel steps is a fifth too long."""
    padded = np.pad(mask, 1)
    horizontal_steps = np.count_nonzero(padded[1:] != padded[:-1])
    vertical_steps = np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    return float(2.4 * np.count_nonzero(mask) / (horizontal_steps + vertical_steps))


def thicken(ink: Plane) -> Plane:
    """Widen a hairline, which would fade when it is shrunk to 20 pixels."""
    width = stroke_width(ink > 0.45)
    if width > 0.75 * _USUAL_STROKE * max(ink.shape):
        return ink
    zoom = max(1, round(100 / max(ink.shape)))
    if zoom > 1:
        size = (ink.shape[1] * zoom, ink.shape[0] * zoom)
        ink = np.asarray(Image.fromarray(ink).resize(size, Image.Resampling.BICUBIC))
    radius = round((_USUAL_STROKE * max(ink.shape) - width * zoom) / 2.3)
    sharpened = (ink * 2 - 0.3).clip(0, 1)
    return dilate(np.pad(sharpened, radius), radius)
