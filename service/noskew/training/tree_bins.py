"""Bins the inputs of boosted trees beforehand.

With row weights, scikit-learn takes many times longer to find its bins than to grow its trees. It
skips that step for a column that has no more distinct values than bins.
"""

from collections.abc import Callable

import numpy as np

from noskew.predictor.scores import Numbers


def fit_bins(inputs: Numbers, max_bins: int) -> Callable[[Numbers], Numbers]:
    """A function that gives each input's bin, by the quantiles of these `inputs`."""
    edges = [_edges(column, max_bins) for column in inputs.T]

    def to_bins(rows: Numbers) -> Numbers:
        pairs = zip(edges, rows.T, strict=True)
        return np.column_stack([own.searchsorted(column) for own, column in pairs]).astype(float)

    return to_bins


def _edges(column: Numbers, max_bins: int) -> Numbers:
    distinct = np.unique(column)
    if len(distinct) > max_bins:
        distinct = np.unique(np.quantile(column, np.linspace(0, 1, max_bins)))
    midpoints: Numbers = (distinct[:-1] + distinct[1:]) / 2
    return midpoints
