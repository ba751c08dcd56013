"""Grayscale morphology and connected components.

SciPy has these, but is too large for the serving install.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]  # one channel of a picture
Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]


def _filter(plane: Plane, size: int, combine: np.ufunc) -> Plane:
    """Combine the values in each square of `size`, which shrinks the plane by size - 1.

    Along each axis the window doubles in every step, so the time grows with log(size).
    """
    for _ in range(2):
        covered = 1
        while covered < size:
            step = min(covered, size - covered)
            plane = combine(plane[step:], plane[:-step])
            covered += step
        plane = plane.T
    return plane


def dilate(plane: Plane, radius: int) -> Plane:
    return _filter(np.pad(plane, radius, "edge"), 2 * radius + 1, np.maximum)


def closing(plane: Plane, radius: int) -> Plane:
    """Fill every dark detail that is narrower than 2 * radius. The edge is extended outward."""
    size = 2 * radius + 1
    dilated = _filter(np.pad(plane, 2 * radius, "edge"), size, np.maximum)
    return _filter(dilated, size, np.minimum)


def blur(plane: Plane) -> Plane:
    """A 3 x 3 binomial filter."""
    sums = _filter(np.pad(plane, 1, "edge"), 2, np.add)
    return _filter(sums, 2, np.add) / np.float32(16)


def edge_pixels(plane: Plane) -> Plane:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def corner_pixels(picture: np.ndarray) -> np.ndarray:
    return picture[[0, 0, -1, -1], [0, -1, 0, -1]]


@dataclass(frozen=True)
class Components:
    """The connected components of a mask. Component i has the label i + 1."""

    labels: Integers
    boxes: Integers  # [components, 4]: top, left, and one past the bottom and the right

    @property
    def sizes(self) -> Integers:
        """[components, 2]: height and width."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def edges_touched(self) -> Integers:
        """How many of the picture's four edges each component touches."""
        counts: Integers = (self.boxes == (0, 0, *self.labels.shape)).sum(axis=1)
        return counts

    def sums(self, plane: Plane | Mask) -> NDArray[np.float64]:
        """The sum of the plane over each component."""
        inside = self.labels > 0
        by_label = np.bincount(self.labels[inside], plane[inside], len(self.boxes) + 1)
        return by_label[1:].astype(np.float64)

    def mask(self, chosen: Mask) -> Mask:
        """The pixels of the chosen components."""
        pixels: Mask = np.concatenate([[False], chosen])[self.labels]
        return pixels


def connected_components(mask: Mask) -> Components:
    """Label 8-connected components, by joining runs of pixels to those they touch one row up."""
    stride = mask.shape[1] + 2
    padded = np.pad(mask, ((0, 0), (1, 1))).ravel()
    changes = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = changes[::2], changes[1::2]

    # The runs that a run touches in the row above are consecutive, so two searches find them.
    first_touched = ends.searchsorted(starts - stride)
    touch_counts = starts.searchsorted(ends - stride, "right") - first_touched
    first_pair = touch_counts.cumsum() - touch_counts
    lower_runs = np.arange(len(starts)).repeat(touch_counts)
    upper_runs = np.arange(len(lower_runs)) + (first_touched - first_pair).repeat(touch_counts)
    roots = _union_find(len(starts), upper_runs, lower_runs)
    distinct_roots, component_of_run = np.unique(roots, return_inverse=True)

    labels = np.zeros(mask.shape, np.int64)
    labels[mask] = (component_of_run + 1).repeat(ends - starts)
    # The bottom and the right are negated, so that one minimum finds all four sides.
    rows = starts // stride
    run_boxes = np.stack([rows, starts % stride, -(rows + 1), -(ends % stride)], axis=1)
    boxes = np.full((len(distinct_roots), 4), mask.size * 3)
    np.minimum.at(boxes, component_of_run, run_boxes)
    return Components(labels, np.abs(boxes))


def _union_find(count: int, first: Integers, second: Integers) -> Integers:
    """For each of `count` items, the lowest item that the pairs (first, second) connect it to."""
    roots = np.arange(count)
    while (roots[first] != roots[second]).any():
        higher = np.maximum(roots[first], roots[second])
        lower = np.minimum(roots[first], roots[second])
        np.minimum.at(roots, higher, lower)
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots
