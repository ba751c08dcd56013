"""Finds a border around a digit: a desk around a sheet, a canvas's margin, a box on a form."""

import numpy as np
from numpy.typing import NDArray

from noskew.preprocessing.digits.morphology import Mask, connected_components, corner_pixels

_SMALLEST_PICTURE = 48  # pixels; in a smaller one, a border cannot be told from a stroke
_CONTRAST = 50  # with the corners, in any channel


def inside_border(colours: NDArray[np.uint8]) -> tuple[float, float, float, float] | None:
    """The left, top, right and bottom of what is inside, as shares of the picture.

    There is a border if the picture's largest shape is a nearly upright rectangle.
    """
    height, width = colours.shape[:2]
    if min(height, width) < _SMALLEST_PICTURE:
        return None
    differs = _differs_from_corners(colours)
    if differs.sum(axis=1).max() < 0.25 * width or differs.sum(axis=0).max() < 0.25 * height:
        return None
    components = connected_components(differs)
    largest = int(components.sizes.prod(axis=1).argmax())
    top, left, bottom, right = components.boxes[largest].tolist()
    shape = components.labels[top:bottom, left:right] == largest + 1
    aspect_ratio = shape.shape[0] / shape.shape[1]
    if min(shape.shape) < _SMALLEST_PICTURE / 2 or not 0.4 < aspect_ratio < 2.5:
        return None
    insets = []
    for turned in (shape.T, shape, shape.T[::-1], shape[::-1]):  # each side in turn is on top
        inset = _inset_of_straight_top(turned)
        if inset is None:
            return None
        insets.append(inset)
    return (
        (left + insets[0]) / width,
        (top + insets[1]) / height,
        (right - insets[2]) / width,
        (bottom - insets[3]) / height,
    )


def _differs_from_corners(colours: NDArray[np.uint8]) -> Mask:
    channels = np.atleast_3d(colours)
    differs = np.zeros(colours.shape[:2], np.bool_)
    for index, median in enumerate(np.median(corner_pixels(channels), axis=0).tolist()):
        channel, level = channels[..., index], int(median)
        differs |= (channel > level + _CONTRAST) | (channel < level - _CONTRAST)
    return differs


def _inset_of_straight_top(shape: Mask) -> float | None:
    """How many pixels to cut to remove the shape's top side, or None if that side is curved."""
    height, width = shape.shape
    depths = shape.argmax(axis=0)[width // 12 : -width // 12]
    straight_line = np.linspace(depths[0], depths[-1], len(depths))
    if depths.max() > 0.15 * height:
        return None
    if np.quantile(np.abs(depths - straight_line), 0.8) > 1 + 0.006 * height:
        return None
    return float(int(depths.max()) + 0.03 * height + 2)
