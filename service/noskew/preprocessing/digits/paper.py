"""Takes the paper out of a picture: its colour, shadows, grain and ruled lines. What is left is ink."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from noskew.preprocessing.digits.morphology import Mask, Plane, border, close, smooth, widen

_TINY = 32  # a picture this small is cropped to its digit, and has no room for shadows or lines
_SLOPES = np.linspace(-0.2, 0.2, 81)  # of ruled lines: up to 11 degrees
_COARSEST = 0.1  # grain in a shadow; where one part of the page has more, that is ink
_STOPS = 40  # places along a ruled line at which it is looked for


@dataclass(frozen=True)
class Ink:
    strength: Plane  # 0 is paper; 1 is black on white
    noise: float  # the paper's grain, on the same scale
    solid: Mask | None = None  # as dark as ink, and wide or along the edge: a stroke only if joined to the digit


def lift(colours: NDArray[np.uint8]) -> Ink:
    """`colours` is [height, width] or [height, width, 3]."""
    gray = _plainest(colours) if colours.ndim == 3 else colours.astype(np.float32)
    grain = float(np.quantile(np.abs(np.diff(gray[::3])), 0.7) / 2) if gray.shape[1] > _TINY else 0.0
    if grain >= 1 and min(gray.shape) > 3 * _TINY:
        gray = smooth(gray)
    low, high = float(gray.min()), float(gray.max())
    tiny = max(gray.shape) <= _TINY
    paper, dark, even = _survey(gray, low, high, tiny)
    if not dark:
        gray, paper, low = 255 - gray, 255 - paper, 255 - high
    if even:
        ink, solid = (paper - gray) / max(paper, 64), None
    else:
        behind = close(gray, max(gray.shape) // 8)
        ink = (behind - gray) / np.maximum(behind, max(64, paper / 3))
        solid = paper - behind > 0.7 * (paper - low)
    if tiny:
        return Ink(ink.clip(0), float(np.quantile(np.abs(border(ink)), 0.3)) * 1.5)
    # Grain is strongest in shadow, so it is measured in each ninth of the page, below the level of any ink.
    rows, columns = (max(1, side // 6) for side in ink.shape)
    ninths = np.lib.stride_tricks.sliding_window_view(ink[::2, ::2], (rows, columns))[::rows, ::columns]
    lowers, middles = np.quantile(ninths, [0.05, 0.3], axis=(2, 3)).reshape(2, -1)
    middle, noise = (
        float(min(each.min(), cap) if even else max(np.median(each), each.clip(max=cap).max()))
        for each, cap in ((middles, _COARSEST), (1.2 * (middles - lowers), _COARSEST / 4))
    )
    return Ink(_unruled((ink - np.float32(middle)).clip(0), noise), noise, solid)


def _survey(gray: Plane, low: float, high: float, tiny: bool) -> tuple[float, bool, bool]:
    """The paper's level, whether the ink is darker, and whether the paper is one even level."""
    edge, span = np.sort(border(gray)), high - low
    paper = float(edge[len(edge) // 2])
    if tiny or _is_cropped(gray, low, high):
        # Fat strokes may cover half of such a border, but seldom its corners.
        corners = gray[[0, 0, -1, -1], [0, -1, 0, -1]].repeat(len(edge) // 8)
        paper = float(np.median(np.concatenate([edge, corners])))
        return paper, paper - low > high - paper, True
    even = edge[-1 - len(edge) // 50] - edge[len(edge) // 50] <= 0.08 * span
    dark = paper - low > high - paper
    if even or min(paper - low, high - paper) < 0.04 * span:
        shape = (gray < (paper + low) / 2) if dark else (gray > (paper + high) / 2)
        if (even and shape.any(axis=1).mean() > 0.95) or not _is_sheet(shape):
            return paper, dark, bool(even)
        if even:  # what surrounds the sheet is a desk
            return low if dark else high, not dark, False
    return paper, _has_dark_strokes(gray), False


def _is_cropped(gray: Plane, low: float, high: float) -> bool:
    """Is this a clean drawing that is cut so close that its strokes reach the sides?"""
    span = high - low
    top, bottom, left, right = (np.ptp(side) > 0.3 * span for side in (gray[:3], gray[-3:], gray[:, :3], gray[:, -3:]))
    between = float((np.abs(gray[::2, ::2] - (low + high) / 2) < 0.38 * span).mean())
    if top and bottom and left and right and between < 0.12:
        return True
    # An enlarged one is blurred, and is told from a shadow by its bare corners.
    corners = gray[[0, 0, -1, -1], [0, -1, 0, -1]]
    bare = max(np.count_nonzero(np.abs(corners - level) < 0.1 * span) for level in (low, high))
    return bool(top and bottom and between < 0.4 and bare >= 3)


def _plainest(colours: NDArray[np.uint8]) -> Plane:
    """Brightness, unless one channel shows the ink much better, as blue shows yellow ink on white."""
    image = Image.fromarray(colours)
    planes = [image.convert("L"), *image.split()]
    reach = []
    for plane in planes:
        below = np.cumsum(plane.histogram())
        low, middle, high = below.searchsorted([below[-1] / 4000 + 1, below[-1] / 2, below[-1] * 3999 / 4000])
        reach.append(max(middle - low, high - middle))
    best = int(np.argmax(reach))
    return np.asarray(planes[best if reach[best] > 1.6 * reach[0] else 0], np.float32)


def _is_sheet(shape: Mask) -> bool:
    """Is this no digit but a shadow, or a sheet of paper on a desk: large, wide, and without bays or holes?"""
    rows = shape[shape.any(axis=1)]
    spans = rows.shape[1] - rows.argmax(axis=1) - rows[:, ::-1].argmax(axis=1)
    columns = shape.T[shape.any(axis=0)]
    heights = columns.shape[1] - columns.argmax(axis=1) - columns[:, ::-1].argmax(axis=1)
    area = np.count_nonzero(shape)
    return bool(
        area > 0.2 * shape.size and area > 0.86 * max(spans.sum(), heights.sum()) and len(columns) > len(rows) / 2
    )


def _has_dark_strokes(gray: Plane) -> bool:
    """Strokes stand out from the local median, on one side of it. Shadows do not."""
    small = Image.fromarray(gray).resize((_TINY, _TINY), Image.Resampling.BOX).filter(ImageFilter.MedianFilter(13))
    detail = gray - np.asarray(small.resize(gray.shape[::-1], Image.Resampling.BILINEAR))
    return bool((detail * detail * detail).sum() < 0)


def _unruled(ink: Plane, noise: float) -> Plane:
    """Remove straight lines that cross the whole picture, and mend the strokes that they crossed."""
    peak = float(ink.max())
    thick = widen(ink, 1)
    marked = thick > max(0.1 * peak, 4 * noise)
    (across, count), (down, count_down) = _lines(thick, marked), _lines(thick.T, marked.T)
    lines = np.maximum(across, down.T)
    # One or two lines as dark as the rest may be the strokes of a digit that fills the picture.
    if count + count_down == 0 or (count + count_down < 3 and lines.max() > 0.7 * peak):
        return ink
    bands = close(np.pad(-lines, 1), max(ink.shape) // 50 + 2) < 0
    if np.count_nonzero(bands) > 0.25 * np.count_nonzero(lines) and lines.max() > 0.7 * peak:  # too wide to be ruling
        return ink
    left = (ink - 1.15 * widen(lines, 1)).clip(0)
    mended: Plane = np.where(ink > 1.4 * widen(lines, 1), ink, np.minimum(ink, close(left, 4)))
    rim = max(ink.shape) // 60 + 1  # where a line that only grazes the page is too short to be found
    mended[:rim] = mended[-rim:] = mended[:, :rim] = mended[:, -rim:] = 0
    return np.where(mended > 0.12 * peak, mended, np.float32(0))


def _lines(ink: Plane, marked: Mask) -> tuple[Plane, int]:
    """The near-horizontal lines at their own strength, and how many there are."""
    height, width = ink.shape
    lines = np.zeros(ink.shape, np.float32)
    rim = max(2, width // 12)
    if not (marked[:, :rim].any() and marked[:, -rim:].any()):
        return lines, 0
    stops = np.linspace(0, width - 1, _STOPS).astype(np.int64)
    reach = width // 9 + 1
    inside = np.pad(np.ones(height, np.uint8), 2 * reach)
    hits = np.pad(marked[:, stops].T.astype(np.uint8), ((0, 0), (2 * reach, 2 * reach)))
    shifts = np.rint(_SLOPES[:, None] * (stops - width / 2)).astype(np.int64) + reach
    length = height + 2 * reach
    found = np.lib.stride_tricks.sliding_window_view(hits, length, axis=1)[np.arange(_STOPS), shifts].sum(1, np.uint8)
    room = np.lib.stride_tricks.sliding_window_view(inside, length)[shifts].sum(1, np.uint8)
    whole = (found >= 0.92 * room) & (room == _STOPS)
    if not whole.any() or whole.mean() > 0.3:
        return lines, 0
    count = np.count_nonzero(np.diff(whole.any(axis=0).astype(np.int8), prepend=0) == 1)
    # A line that leaves through the top or the bottom counts if it runs as the whole ones do.
    slope, middle = np.nonzero((found >= 0.92 * room) & (room >= 4) & (whole | (whole.sum(axis=1) >= 3)[:, None]))
    x = np.arange(width)
    y = middle[:, None] - reach + np.rint(_SLOPES[slope, None] * (x - width / 2)).astype(np.int64)
    on_page = (y >= 0) & (y < height)
    sampled = np.sort(np.where(on_page[:, stops], ink[y[:, stops].clip(0, height - 1), stops], 0), axis=1)
    level = sampled[np.arange(len(y)), _STOPS - 1 - on_page[:, stops].sum(axis=1) // 3]
    np.maximum.at(lines.reshape(-1), (y * width + x)[on_page], level.repeat(on_page.sum(axis=1)))
    return lines, int(count)
