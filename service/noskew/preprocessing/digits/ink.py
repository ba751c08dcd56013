"""Background subtraction: removes the paper's colour, shadows, grain and ruled lines."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from noskew.preprocessing.digits.background import TINY, estimate_background
from noskew.preprocessing.digits.morphology import Mask, Plane, blur, closing, edge_pixels
from noskew.preprocessing.digits.ruled_lines import remove_ruled_lines

_STRONGEST_GRAIN = 0.1  # even in a shadow; anything stronger is ink


@dataclass(frozen=True)
class Ink:
    strength: Plane  # 0 is paper; 1 is black on white
    noise: float  # the paper's grain, on the same scale
    solid: Mask | None = None  # areas as dark as ink that were removed as shadow; may be strokes


def extract_ink(colours: NDArray[np.uint8]) -> Ink:
    """`colours` is [height, width] or [height, width, 3]."""
    gray = _best_channel(colours) if colours.ndim == 3 else colours.astype(np.float32)
    if min(gray.shape) > 3 * TINY and _is_grainy(gray):
        gray = blur(gray)
    darkest, brightest = float(gray.min()), float(gray.max())
    paper, ink_is_darker, is_even = estimate_background(gray, darkest, brightest)
    if not ink_is_darker:
        gray = 255 - gray
        paper = 255 - paper
        darkest = 255 - brightest
    if is_even:
        strength = (paper - gray) / max(paper, 64)
        solid = None
    else:
        local_paper = closing(gray, max(gray.shape) // 8)
        strength = (local_paper - gray) / np.maximum(local_paper, max(64, paper / 3))
        solid = paper - local_paper > 0.7 * (paper - darkest)
    if max(gray.shape) <= TINY:
        noise = 1.5 * float(np.quantile(np.abs(edge_pixels(strength)), 0.3))
        return Ink(strength.clip(0), noise)
    offset, noise = _measure_grain(strength, is_even)
    strength = (strength - np.float32(offset)).clip(0)
    return Ink(remove_ruled_lines(strength, noise), noise, solid)


def _best_channel(colours: NDArray[np.uint8]) -> Plane:
    """Brightness, unless one channel shows the ink much better, as blue does for yellow ink."""
    image = Image.fromarray(colours)
    channels = [image.convert("L"), *image.split()]
    contrasts = []
    for channel in channels:
        cumulative = np.cumsum(channel.histogram())
        total = cumulative[-1]
        ranks = [total / 4000 + 1, total / 2, total * 3999 / 4000]
        low, median, high = cumulative.searchsorted(ranks)
        contrasts.append(max(median - low, high - median))
    best = int(np.argmax(contrasts))
    chosen = best if contrasts[best] > 1.6 * contrasts[0] else 0
    return np.asarray(channels[chosen], np.float32)


def _is_grainy(gray: Plane) -> bool:
    steps_between_neighbours = np.abs(np.diff(gray[::3]))
    return bool(np.quantile(steps_between_neighbours, 0.7) >= 2)


def _measure_grain(strength: Plane, is_even: bool) -> tuple[float, float]:
    """The strength that bare paper has, and how much that varies.

    Grain is strongest in shadow, so each ninth of the page is measured by itself, at quantiles
    that are too low for ink to reach.
    """
    height, width = (max(1, side // 6) for side in strength.shape)
    ninths = sliding_window_view(strength[::2, ::2], (height, width))[::height, ::width]
    lows, levels = np.quantile(ninths, [0.05, 0.3], axis=(2, 3)).reshape(2, -1)

    def for_whole_page(of_ninths: np.ndarray, limit: float) -> float:
        if is_even:
            return float(min(of_ninths.min(), limit))
        return float(max(np.median(of_ninths), of_ninths.clip(max=limit).max()))

    offset = for_whole_page(levels, _STRONGEST_GRAIN)
    noise = for_whole_page(1.2 * (levels - lows), _STRONGEST_GRAIN / 4)
    return offset, noise
