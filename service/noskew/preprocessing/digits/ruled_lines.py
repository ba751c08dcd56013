"""Removes the lines of ruled or squared paper, which a coarse Hough transform finds."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noskew.preprocessing.digits.morphology import Integers, Mask, Plane, closing, dilate

_SLOPES = np.linspace(-0.2, 0.2, 81)  # up to 11 degrees
_SAMPLES = 40  # columns in which a line is looked for


def remove_ruled_lines(ink: Plane, noise: float) -> Plane:
    """Remove straight lines that cross the whole picture, and repair the strokes they crossed."""
    peak = float(ink.max())
    thickened = dilate(ink, 1)
    marked = thickened > max(0.1 * peak, 4 * noise)
    horizontal, horizontal_count = _horizontal_lines(thickened, marked)
    vertical, vertical_count = _horizontal_lines(thickened.T, marked.T)
    count = horizontal_count + vertical_count
    if count == 0:
        return ink
    lines = np.maximum(horizontal, vertical.T)
    # Lines as dark as the pen, and few or wide, are the strokes of a digit that fills the picture.
    if lines.max() > 0.7 * peak and (count < 3 or _are_wide(lines)):
        return ink
    lines = dilate(lines, 1)
    without_lines = (ink - 1.15 * lines).clip(0)
    bridged = np.minimum(ink, closing(without_lines, 4))
    repaired: Plane = np.where(ink > 1.4 * lines, ink, bridged)
    margin = max(ink.shape) // 60 + 1  # a line that only grazes the page is too short to be found
    repaired[:margin] = repaired[-margin:] = 0
    repaired[:, :margin] = repaired[:, -margin:] = 0
    return np.where(repaired > 0.12 * peak, repaired, np.float32(0))


def _are_wide(lines: Plane) -> bool:
    """Does over a quarter of them survive an opening that erases thin lines?"""
    survives = closing(np.pad(-lines, 1), max(lines.shape) // 50 + 2) < 0
    return bool(np.count_nonzero(survives) > 0.25 * np.count_nonzero(lines))


def _horizontal_lines(ink: Plane, marked: Mask) -> tuple[Plane, int]:
    """A picture of the nearly horizontal lines, each at its own strength, and their number."""
    height, width = ink.shape
    lines = np.zeros(ink.shape, np.float32)
    margin = max(2, width // 12)
    if not (marked[:, :margin].any() and marked[:, -margin:].any()):
        return lines, 0
    columns = np.linspace(0, width - 1, _SAMPLES).astype(np.int64)
    overhang = width // 9 + 1  # how far above or below the page a sloped line's middle can be
    votes, samples_on_page = _vote(marked, columns, overhang)
    is_line = votes >= 0.92 * samples_on_page
    crosses_page = is_line & (samples_on_page == _SAMPLES)
    if not crosses_page.any() or crosses_page.mean() > 0.3:
        return lines, 0
    rows_with_line = crosses_page.any(axis=0).astype(np.int8)
    count = np.count_nonzero(np.diff(rows_with_line, prepend=0) == 1)

    # A line that leaves through the top or the bottom counts if it is parallel to whole lines.
    is_parallel = (crosses_page.sum(axis=1) >= 3)[:, None]
    slopes, middles = np.nonzero(is_line & (samples_on_page >= 4) & (crosses_page | is_parallel))
    x = np.arange(width)
    y = middles[:, None] - overhang + _rise(_SLOPES[slopes], x, width)
    on_page = (y >= 0) & (y < height)
    # A line's strength is the one that a third of its samples exceed.
    sampled = ink[y[:, columns].clip(0, height - 1), columns]
    sampled = np.sort(np.where(on_page[:, columns], sampled, 0), axis=1)
    strengths = sampled[np.arange(len(y)), _SAMPLES - 1 - on_page[:, columns].sum(axis=1) // 3]
    pixel_indices = (y * width + x)[on_page]
    np.maximum.at(lines.reshape(-1), pixel_indices, strengths.repeat(on_page.sum(axis=1)))
    return lines, int(count)


def _vote(marked: Mask, columns: Integers, overhang: int) -> tuple[np.ndarray, np.ndarray]:
    """For each possible line, how many of its samples are marked, and how many are on the page.

    Both are [slopes, height + 2 * overhang], by the row in which the line's middle is.
    """
    height, width = marked.shape
    padding = 2 * overhang
    samples = np.pad(marked[:, columns].T.astype(np.uint8), ((0, 0), (padding, padding)))
    on_page = np.pad(np.ones(height, np.uint8), padding)
    shifts = _rise(_SLOPES, columns, width) + overhang
    length = height + padding
    shifted_samples = sliding_window_view(samples, length, axis=1)[np.arange(_SAMPLES), shifts]
    shifted_on_page = sliding_window_view(on_page, length)[shifts]
    return shifted_samples.sum(1, np.uint8), shifted_on_page.sum(1, np.uint8)


def _rise(slopes: np.ndarray, x: Integers, width: int) -> Integers:
    """[slopes, x]: how many rows a line is below its middle."""
    rows: Integers = np.rint(slopes[:, None] * (x - width / 2)).astype(np.int64)
    return rows
