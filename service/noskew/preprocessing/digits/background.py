"""Tells a grayscale picture's paper from its ink."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from noskew.preprocessing.digits.morphology import Mask, Plane, corner_pixels, edge_pixels

TINY = 32  # a picture this small is cropped to its digit, and has no room for shadows or lines


class Background(NamedTuple):
    level: float  # the paper's brightness
    ink_is_darker: bool
    is_even: bool  # the paper has one level throughout: no shadow, and no desk around it


def estimate_background(gray: Plane, darkest: float, brightest: float) -> Background:
    edge = np.sort(edge_pixels(gray))
    if max(gray.shape) <= TINY or _is_tightly_cropped(gray, darkest, brightest):
        # Thick strokes may cover half of such an edge, but seldom its corners, which count more.
        corners = corner_pixels(gray).repeat(len(edge) // 8)
        level = float(np.median(np.concatenate([edge, corners])))
        return Background(level, ink_is_darker=level - darkest > brightest - level, is_even=True)

    level = float(edge[len(edge) // 2])
    span = brightest - darkest
    outliers = len(edge) // 50
    is_even = bool(edge[-1 - outliers] - edge[outliers] <= 0.08 * span)
    ink_is_darker = level - darkest > brightest - level
    is_extreme = min(level - darkest, brightest - level) < 0.04 * span
    if is_even or is_extreme:
        shape = gray < (level + darkest) / 2 if ink_is_darker else gray > (level + brightest) / 2
        fills_the_height = is_even and shape.any(axis=1).mean() > 0.95
        if fills_the_height or not _is_sheet_or_shadow(shape):
            return Background(level, ink_is_darker, is_even)
        if is_even:  # the edge shows a desk, and the shape is the paper
            paper = darkest if ink_is_darker else brightest
            return Background(paper, ink_is_darker=not ink_is_darker, is_even=False)
    return Background(level, _has_dark_strokes(gray), is_even=False)


def _is_tightly_cropped(gray: Plane, darkest: float, brightest: float) -> bool:
    """Is this a clean drawing that is cut so close that its strokes reach the sides?"""
    span = brightest - darkest
    sides = (gray[:3], gray[-3:], gray[:, :3], gray[:, -3:])
    top, bottom, left, right = (np.ptp(side) > 0.3 * span for side in sides)
    is_midtone = np.abs(gray[::2, ::2] - (darkest + brightest) / 2) < 0.38 * span
    midtone_share = float(is_midtone.mean())
    if top and bottom and left and right and midtone_share < 0.12:
        return True
    # An enlarged drawing has midtones, as a shadow does, but its corners are clean.
    corners = corner_pixels(gray)
    clean_corners = max(
        np.count_nonzero(np.abs(corners - level) < 0.1 * span) for level in (darkest, brightest)
    )
    return bool(top and bottom and midtone_share < 0.4 and clean_corners >= 3)


def _is_sheet_or_shadow(shape: Mask) -> bool:
    """Unlike a digit, those are large, wide and nearly convex."""
    widths = _row_spans(shape)
    heights = _row_spans(shape.T)
    area = np.count_nonzero(shape)
    is_large = area > 0.2 * shape.size
    is_convex = area > 0.86 * max(widths.sum(), heights.sum())
    is_wide = len(heights) > len(widths) / 2
    return bool(is_large and is_convex and is_wide)


def _row_spans(shape: Mask) -> np.ndarray:
    """For each row that the shape is in, the length from its first pixel to its last."""
    rows = shape[shape.any(axis=1)]
    spans: np.ndarray = rows.shape[1] - rows.argmax(axis=1) - rows[:, ::-1].argmax(axis=1)
    return spans


def _has_dark_strokes(gray: Plane) -> bool:
    """Strokes skew the differences from the local median to their side. Shadows do not."""
    small = Image.fromarray(gray).resize((TINY, TINY), Image.Resampling.BOX)
    median = small.filter(ImageFilter.MedianFilter(13))
    detail = gray - np.asarray(median.resize(gray.shape[::-1], Image.Resampling.BILINEAR))
    return bool((detail * detail * detail).sum() < 0)
