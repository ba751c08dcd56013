"""Segmentation: picks the digit out of the marks on a page."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, InvalidInput
from noskew.preprocessing.digits.ink import Ink
from noskew.preprocessing.digits.layout import mnist_layout, stroke_width, thicken
from noskew.preprocessing.digits.morphology import (
    Components,
    Mask,
    Plane,
    connected_components,
    dilate,
)

_FAINTEST_INK = 0.06
_SMALLEST_DIGIT = 6  # pixels

Areas = NDArray[np.float64]  # of each component, in pixels


@dataclass(frozen=True)
class Digit:
    pixels: Plane  # 28 x 28, from 0 to 255
    box: tuple[int, int, int, int]  # top, left, bottom, right on the page
    warnings: list[Finding]
    is_speck: bool


def segment_digit(ink: Ink) -> Digit:
    marked, pen_strength = _threshold(ink)
    components = connected_components(marked)
    main = _main_component(components, ink.strength)
    areas = components.sums(marked)
    pen_width = stroke_width(components.labels == main + 1)
    chosen = _components_of_digit(components, main, areas, pen_width)

    top, left = components.boxes[chosen, :2].min(axis=0).tolist()
    bottom, right = components.boxes[chosen, 2:].max(axis=0).tolist()
    with_margin = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
    mask = components.mask(chosen)[with_margin]
    strength = ink.strength[with_margin]
    is_solid = marked[with_margin] & (strength < 0.3 * pen_strength)  # it was removed as shadow
    strength = np.where(is_solid, 1, strength / pen_strength).astype(np.float32)
    crop = (strength * dilate(mask.astype(np.float32), 1)).clip(0, 1)

    is_dot = components.sizes[chosen].max() < 2.6 * pen_width < len(marked) / 4
    is_speck = bool(max(mask.shape) - 2 < _SMALLEST_DIGIT or is_dot)
    warnings = []
    if not is_speck:
        warnings = _check_other_marks(components, main, chosen, areas)
        warnings = warnings or _check_shape(mask, pen_width)
    return Digit(mnist_layout(thicken(crop)), (top, left, bottom, right), warnings, is_speck)


def _findings(code: str, message: str) -> list[Finding]:
    return [Finding((), "image", code, message)]


def _threshold(ink: Ink) -> tuple[Mask, float]:
    """The pixels that have ink, and the strength of the pen."""
    strength = ink.strength
    noise_floor = max(_FAINTEST_INK, 4.5 * ink.noise)
    if strength.max() < 1.3 * noise_floor:
        message = "no digit was found: the picture is blank, or only noise"
        raise InvalidInput(_findings("blank", message))
    # Specks may be darker than the pen, so a first pass finds the main component to measure it on.
    rough = connected_components(strength > max(noise_floor, 0.2 * float(strength.max())))
    of_main = strength[rough.labels == _main_component(rough, strength) + 1]
    pen_strength = float(np.quantile(of_main, 0.9))
    marked = strength > max(0.75 * noise_floor, 0.3 * pen_strength)
    # A digit that fills the page can have strokes so wide that they were taken for shadow.
    is_tall = rough.sizes[:, 0].max() > len(strength) / 2
    if ink.solid is not None and is_tall and ink.solid.sum() < 1.5 * marked.sum():
        marked |= ink.solid
    return marked, pen_strength


def _main_component(components: Components, strength: Plane) -> int:
    """The one that is most like a digit: strong, tall, and clear of the page's edge."""
    scores = np.sqrt(components.sums(strength * strength)) * components.sizes[:, 0]
    return int((scores * np.where(components.edges_touched, 0.3, 1)).argmax())


def _components_of_digit(components: Components, main: int, areas: Areas, pen_width: float) -> Mask:
    """The main component, and the strokes that are near enough to belong to the same digit."""
    starts, ends = components.boxes[:, :2], components.boxes[:, 2:]
    extents = components.sizes.max(axis=1)
    at_edge = components.edges_touched > 0
    is_dot = (extents < 2 * pen_width) | (extents < 0.12 * extents[main])
    is_surroundings = at_edge & ~at_edge[main] & (extents > extents[main])
    page_is_clean = np.count_nonzero(is_dot) <= 4  # on a page with many dots, they are dirt
    may_join_as_dot = page_is_clean & (areas >= 0.5 * pen_width**2)

    chosen: Mask = np.arange(len(areas)) == main
    for _ in range(12):
        start, end = starts[chosen].min(axis=0), ends[chosen].max(axis=0)
        size = (end - start).max()
        distances = np.maximum(starts - end, start - ends).clip(0).max(axis=1)
        near_stroke = ~is_dot & (distances <= 0.25 * np.maximum(size, extents) + 1)
        near_dot = may_join_as_dot & (distances <= 0.1 * size + 1)
        joining = (near_stroke | near_dot) & ~is_surroundings & ~chosen
        if not joining.any():
            break
        chosen |= joining
    return chosen


def _check_other_marks(
    components: Components, main: int, chosen: Mask, areas: Areas
) -> list[Finding]:
    """Refuse a clear second digit, and warn of a possible one or of clutter."""
    starts, ends = components.boxes[:, :2], components.boxes[:, 2:]
    sizes = components.sizes
    heights = sizes[:, 0]
    overlap = np.minimum(ends, ends[main]) - np.maximum(starts, starts[main])
    is_apart = (overlap < 0.25 * np.minimum(sizes, sizes[main])).any(axis=1)
    on_page = components.edges_touched <= components.edges_touched[main]
    maybe_digit = (
        is_apart & on_page & (heights > 0.5 * heights[main]) & (areas > 0.15 * areas[main])
    )
    is_as_large = (heights > 0.7 * heights[main]) & (areas > 0.35 * areas[main])
    if (maybe_digit & is_as_large & ~chosen).any():
        message = "the picture holds several digits or marks: send one at a time"
        raise InvalidInput(_findings("several_digits", message))
    if maybe_digit.any():
        message = "the picture may hold several digits, and only one answer is given"
        return _findings("several_digits", message)
    if areas[~chosen & on_page].sum() > 2 * areas[chosen].sum():
        message = "most marks in the picture are not part of the digit that was read"
        return _findings("cluttered", message)
    return []


def _check_shape(mask: Mask, pen_width: float) -> list[Finding]:
    height, width = mask.shape
    if width > 1.6 * height:
        return _findings("not_a_digit", "the drawing is too wide for one digit")
    stroke_length = np.count_nonzero(mask) / pen_width
    holes = connected_components(~np.pad(mask, 1))
    loops = np.count_nonzero(holes.sizes.min(axis=1) > max(2, height / 25)) - 1  # one is outside
    is_scribble = stroke_length > 5 * max(mask.shape) or loops > 3
    is_blot = mask.mean() > 0.45 and pen_width > 0.33 * height
    if is_scribble or is_blot:
        return _findings("not_a_digit", "the drawing looks like a scribble or a blot")
    return []
