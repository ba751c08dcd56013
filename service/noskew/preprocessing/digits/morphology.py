"""The few image operations that finding ink needs. SciPy has them, and is too large for the serving install."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]


def _sweep(plane: Plane, size: int, combine: np.ufunc) -> Plane:
    """Combine each square of `size`, which shrinks the plane by size - 1."""
    for _ in range(2):
        covered = 1
        while covered < size:
            step = min(covered, size - covered)
            plane = combine(plane[step:], plane[:-step])
            covered += step
        plane = plane.T
    return plane


def widen(plane: Plane, radius: int) -> Plane:
    return _sweep(np.pad(plane, radius, "edge"), 2 * radius + 1, np.maximum)


def close(plane: Plane, radius: int) -> Plane:
    """Fill every dark detail that is narrower than 2 * radius. What is at the edge is taken to go on beyond it."""
    size = 2 * radius + 1
    return _sweep(_sweep(np.pad(plane, 2 * radius, "edge"), size, np.maximum), size, np.minimum)


def smooth(plane: Plane) -> Plane:
    return _sweep(_sweep(np.pad(plane, 1, "edge"), 2, np.add), 2, np.add) / np.float32(16)


def border(plane: Plane) -> Plane:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


@dataclass(frozen=True)
class Pieces:
    """The connected pieces of a mask. Piece i has the label i + 1."""

    labels: NDArray[np.int64]
    boxes: NDArray[np.int64]  # [pieces, 4]: top, left, and past the bottom and the right

    @property
    def sizes(self) -> NDArray[np.int64]:
        """[pieces, 2]: height and width."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    def total(self, plane: Plane | Mask) -> NDArray[np.float64]:
        inside = self.labels > 0
        return np.bincount(self.labels[inside], plane[inside], len(self.boxes) + 1)[1:].astype(np.float64)

    def mask(self, chosen: Mask) -> Mask:
        found: Mask = np.concatenate([[False], chosen])[self.labels]
        return found


def pieces(mask: Mask) -> Pieces:
    """Label 8-connected pieces, by joining each row's runs to those that they touch in the row above."""
    stride = mask.shape[1] + 2
    padded = np.pad(mask, ((0, 0), (1, 1))).ravel()
    changes = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = changes[::2], changes[1::2]
    first = ends.searchsorted(starts - stride)
    touching = starts.searchsorted(ends - stride, "right") - first
    below = np.arange(len(starts)).repeat(touching)
    above = np.arange(len(below)) + (first - touching.cumsum() + touching).repeat(touching)
    root = np.arange(len(starts))
    while (root[above] != root[below]).any():
        np.minimum.at(root, np.maximum(root[above], root[below]), np.minimum(root[above], root[below]))
        while (root != (further := root[root])).any():
            root = further
    roots, piece = np.unique(root, return_inverse=True)
    labels = np.zeros(mask.shape, np.int64)
    labels[mask] = (piece + 1).repeat(ends - starts)
    corners = np.full((len(roots), 4), mask.size * 3)
    np.minimum.at(corners, piece, np.stack([starts // stride, starts % stride, ~(ends // stride), -(ends % stride)], 1))
    return Pieces(labels, np.abs(corners))
