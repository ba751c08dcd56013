"""Lays ink out as MNIST was made: fitted into 20 x 20, its centre of mass in the middle of 28 x 28."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 28
BOX = 20


def mnist_layout(ink: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn a map of ink (0 is paper, 1 is ink, not all paper) into 28 x 28 pixels from 0 to 255."""
    rows, columns = np.nonzero(ink > 0.15 * ink.max())
    crop = ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    height, width = (max(1, round(side * BOX / max(crop.shape))) for side in crop.shape)
    method = Image.Resampling.BICUBIC if max(crop.shape) < 2 * BOX else Image.Resampling.HAMMING
    small = np.asarray(Image.fromarray(crop).resize((width, height), method)).clip(0, None)
    small = np.minimum(small / np.quantile(small[small > 0.1 * small.max()], 0.85), 1)
    top = _offset(small.sum(axis=1))
    left = _offset(small.sum(axis=0))
    canvas = np.zeros((SIDE, SIDE), np.float32)
    canvas[top : top + height, left : left + width] = np.rint(small * 255)
    return canvas


def _offset(mass: NDArray[np.float32]) -> int:
    centre = float(mass @ np.arange(len(mass)) / mass.sum())
    return min(max(round(SIDE / 2 - centre), 0), SIDE - len(mass))
