"""Finds the inside of a frame around a digit: a sheet on a desk, a canvas in a margin, a box on a form."""

import numpy as np
from numpy.typing import NDArray

from noskew.preprocessing.digits.morphology import pieces

_SMALLEST = 48  # pixels; in a smaller picture, a frame cannot be told from a stroke


def inside_border(colours: NDArray[np.uint8]) -> tuple[float, float, float, float] | None:
    """Left, top, right and bottom, as shares of the picture, if its largest shape is a near-upright rectangle."""
    height, width = colours.shape[:2]
    if min(height, width) < _SMALLEST:
        return None
    planes = np.atleast_3d(colours)
    outside = np.median(planes[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    differs = np.zeros((height, width), np.bool_)
    for channel, level in enumerate(outside.tolist()):
        differs |= (planes[..., channel] > int(level) + 50) | (planes[..., channel] < int(level) - 50)
    if differs.sum(axis=1).max() < 0.25 * width or differs.sum(axis=0).max() < 0.25 * height:
        return None
    found = pieces(differs)
    largest = int(found.sizes.prod(axis=1).argmax())
    top, left, bottom, right = found.boxes[largest].tolist()
    shape = found.labels[top:bottom, left:right] == largest + 1
    if min(shape.shape) < _SMALLEST / 2 or not 0.4 < shape.shape[0] / shape.shape[1] < 2.5:
        return None
    insets = []
    for side in (shape.T, shape, shape.T[::-1], shape[::-1]):
        depths = side.argmax(axis=0)[side.shape[1] // 12 : -side.shape[1] // 12]
        # A straight side lies on one line, which for a round stroke's middle does not hold.
        line = np.linspace(depths[0], depths[-1], len(depths))
        if depths.max() > 0.15 * len(side) or np.quantile(np.abs(depths - line), 0.8) > 1 + 0.006 * len(side):
            return None
        insets.append(int(depths.max()) + 0.03 * len(side) + 2)
    return (
        (left + insets[0]) / width,
        (top + insets[1]) / height,
        (right - insets[2]) / width,
        (bottom - insets[3]) / height,
    )
