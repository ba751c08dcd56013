"""Finds the digit among the marks on a page, and gives it the stroke and the layout of MNIST."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from noskew.errors import Finding, InvalidInput
from noskew.preprocessing.digits.layout import mnist_layout
from noskew.preprocessing.digits.morphology import Mask, Pieces, Plane, pieces, widen
from noskew.preprocessing.digits.paper import Ink

_FAINTEST = 0.06
_STROKE = 0.115  # of a digit's size, as is usual in MNIST
_SMALLEST = 6  # pixels


@dataclass(frozen=True)
class Digit:
    pixels: Plane  # 28 x 28, from 0 to 255
    box: tuple[int, ...]  # top, left, bottom, right on the page
    warnings: list[Finding]
    is_speck: bool


def _finding(code: str, message: str) -> list[Finding]:
    return [Finding((), "image", code, message)]


def find(ink: Ink) -> Digit:
    strength = ink.strength
    floor = max(_FAINTEST, 4.5 * ink.noise)
    if strength.max() < 1.3 * floor:
        raise InvalidInput(
            _finding("blank", "no digit was found: the picture is blank, or only noise")
        )
    # Specks may be darker than the pen, so the pen's own strength is measured on the main piece.
    rough = pieces(strength > max(floor, 0.2 * float(strength.max())))
    pen = float(np.quantile(strength[rough.labels == _weights(rough, strength).argmax() + 1], 0.9))
    marked = strength > max(0.75 * floor, 0.3 * pen)
    if (
        ink.solid is not None
        and ink.solid.sum() < 1.5 * marked.sum()
        and rough.sizes[:, 0].max() > len(strength) / 2
    ):
        marked |= ink.solid
    found = pieces(marked)
    main = int(_weights(found, strength).argmax())
    strength = np.where(marked & (strength < 0.3 * pen), 1, strength / pen).astype(np.float32)

    area = found.total(marked)
    width = _stroke_width(found.labels == main + 1)
    chosen = _gather(found, main, area, width)
    box = (
        *found.boxes[chosen, :2].min(axis=0).tolist(),
        *found.boxes[chosen, 2:].max(axis=0).tolist(),
    )
    top, left, bottom, right = max(box[0] - 1, 0), max(box[1] - 1, 0), box[2] + 1, box[3] + 1
    mask = found.mask(chosen)[top:bottom, left:right]
    crop = (strength[top:bottom, left:right] * widen(mask.astype(np.float32), 1)).clip(0, 1)
    is_speck = (
        max(mask.shape) - 2 < _SMALLEST
        or found.sizes[chosen].max() < 2.6 * width < len(strength) / 4
    )
    warnings = (
        [] if is_speck else _other_marks(found, main, chosen, area) or _odd_shape(mask, width)
    )
    return Digit(mnist_layout(_thickened(crop)), box, warnings, bool(is_speck))


def _at_edge(found: Pieces) -> NDArray[np.int64]:
    """How many edges of the page each piece touches."""
    edges: NDArray[np.int64] = (found.boxes == (0, 0, *found.labels.shape)).sum(axis=1)
    return edges


def _weights(found: Pieces, strength: Plane) -> NDArray[np.float64]:
    """How like a digit each piece is: strong, tall, and clear of the page's edge."""
    weights: NDArray[np.float64] = np.sqrt(found.total(strength * strength)) * found.sizes[:, 0]
    return weights * np.where(_at_edge(found), 0.3, 1)


def _stroke_width(mask: Mask) -> float:
    padded = np.pad(mask, 1)
    outline = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(
        padded[:, 1:] != padded[:, :-1]
    )
    return float(
        2.4 * np.count_nonzero(mask) / outline
    )  # an outline in pixel steps is a fifth too long


def _gather(found: Pieces, main: int, area: NDArray[np.float64], width: float) -> Mask:
    """The main piece, and the strokes near enough to be part of the same digit."""
    extent = found.sizes.max(axis=1)
    chosen: Mask = np.arange(len(area)) == main
    dots = (extent < 2 * width) | (extent < 0.12 * extent[main])
    stray = (_at_edge(found) > 0) & (_at_edge(found)[main] == 0) & (extent > extent[main])
    clean = np.count_nonzero(dots) <= 4  # on a page with many dots, they are dirt
    for _ in range(12):
        start, end = found.boxes[chosen, :2].min(axis=0), found.boxes[chosen, 2:].max(axis=0)
        gaps = np.maximum(found.boxes[:, :2] - end, start - found.boxes[:, 2:]).clip(0).max(axis=1)
        size = (end - start).max()
        strokes = ~dots & (gaps <= 0.25 * np.maximum(size, extent) + 1)
        near = ~stray & (strokes | (clean & (gaps <= 0.1 * size + 1) & (area >= 0.5 * width**2)))
        if not (near & ~chosen).any():
            break
        chosen |= near
    return chosen


def _other_marks(
    found: Pieces, main: int, chosen: Mask, area: NDArray[np.float64]
) -> list[Finding]:
    heights, boxes = found.sizes[:, 0], found.boxes
    overlap = np.minimum(boxes[:, 2:], boxes[main, 2:]) - np.maximum(boxes[:, :2], boxes[main, :2])
    apart = (overlap < 0.25 * np.minimum(found.sizes, found.sizes[main])).any(axis=1)
    inside = _at_edge(found) <= _at_edge(found)[main]
    rivals = apart & inside & (heights > 0.5 * heights[main]) & (area > 0.15 * area[main])
    if (rivals & ~chosen & (heights > 0.7 * heights[main]) & (area > 0.35 * area[main])).any():
        raise InvalidInput(
            _finding(
                "several_digits", "the picture holds several digits or marks: send one at a time"
            )
        )
    if rivals.any():
        return _finding(
            "several_digits", "the picture may hold several digits, and only one answer is given"
        )
    if area[~chosen & inside].sum() > 2 * area[chosen].sum():
        return _finding(
            "cluttered", "most marks in the picture are not part of the digit that was read"
        )
    return []


def _odd_shape(mask: Mask, width: float) -> list[Finding]:
    height, breadth = mask.shape
    if breadth > 1.6 * height:
        return _finding("not_a_digit", "the drawing is too wide for one digit")
    length = np.count_nonzero(mask) / width
    gaps = pieces(~np.pad(mask, 1))
    loops = np.count_nonzero(gaps.sizes.min(axis=1) > max(2, height / 25)) - 1
    if length > 5 * max(mask.shape) or loops > 3 or (mask.mean() > 0.45 and width > 0.33 * height):
        return _finding("not_a_digit", "the drawing looks like a scribble or a blot")
    return []


def _thickened(crop: Plane) -> Plane:
    """A hairline would fade when shrunk to 20 pixels."""
    width = _stroke_width(crop > 0.45)
    if width > 0.75 * _STROKE * max(crop.shape):
        return crop
    zoom = max(1, round(100 / max(crop.shape)))
    if zoom > 1:
        large = Image.fromarray(crop).resize(
            (crop.shape[1] * zoom, crop.shape[0] * zoom), Image.Resampling.BICUBIC
        )
        crop = np.asarray(large)
    radius = round((_STROKE * max(crop.shape) - width * zoom) / 2.3)
    return widen(np.pad((crop * 2 - 0.3).clip(0, 1), radius), radius)
