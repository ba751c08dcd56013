"""Piecewise-linear encoding of numbers over quantile bins."""

from dataclasses import dataclass

import numpy as np

from noskew.preprocessing.batch import Tensor

_NARROWEST_BIN = 0.004  # steeper ramps would magnify float32 rounding
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Bins:
    """Each bin is a ramp from 0 to 1, centred: clip(input * slope + offset, 0, 1) - mean.

    The arrays are [binned inputs, bins]. `columns` says which inputs those are.
    """

    columns: list[int]
    slope: Tensor
    offset: Tensor
    mean: Tensor


def quantile_bins(inputs: Tensor, columns: list[int], max_bins: int) -> Bins:
    """A column that has fewer bins than the others is padded with ramps that are always 0."""
    slope, offset, mean = np.zeros((3, len(columns), max_bins), np.float32)
    for index, column in enumerate(inputs[:_SAMPLE_ROWS, columns].T):
        edges = _edges(column, max_bins)
        count = len(edges) - 1
        slope[index, :count] = 1 / np.diff(edges)
        offset[index, :count] = -edges[:-1] * slope[index, :count]
        mean[index] = (column[:, None] * slope[index] + offset[index]).clip(0, 1).mean(axis=0)
    used = max(1, int(slope.any(axis=0).sum()))
    return Bins(columns, slope[:, :used], offset[:, :used], mean[:, :used])


def _edges(column: Tensor, max_bins: int) -> np.ndarray:
    distinct = np.unique(column)
    quantiles = np.quantile(column, np.linspace(0, 1, max_bins + 1))
    proposed = distinct if len(distinct) <= max_bins else quantiles
    edges = [distinct[0]]
    for edge in proposed:
        if edge - edges[-1] >= _NARROWEST_BIN:
            edges.append(edge)
    return np.array(edges)
