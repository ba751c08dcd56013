"""What the manifest remembers of the training rows: summaries, never a row."""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from noskew.predictor import drift
from noskew.schema import Feature, Histogram

_BINS = 10


def histogram(feature: Feature, column: NDArray[np.floating]) -> Histogram:
    """`column` holds numbers, or positions of categories; gaps are NaN."""
    if feature.categories is not None:
        edges, size = [], len(feature.categories) + 2
    else:
        known = column[~np.isnan(column)]
        # Each edge lies halfway to the next value, so that rounding moves no row across it.
        distinct = np.unique(known)
        at = np.unique(distinct.searchsorted(np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")))
        at = np.unique(at.clip(max=len(distinct) - 2)) if len(distinct) > 1 else at[:0]
        edges = ((distinct[at] + distinct[at + 1]) / 2).tolist()
        size = len(edges) + 2
    return Histogram(np.bincount(drift.bins(feature, column, edges), minlength=size).tolist(), edges)


def rounded(value: float) -> int | float:
    short = float(f"{value:.6g}")
    return int(short) if short.is_integer() and abs(short) < 2**53 else short


def described(feature: Feature, column: pd.Series) -> Feature:
    """The feature with the statistics of these rows."""
    if feature.categories is not None:
        positions = {category: at for at, category in enumerate(feature.categories)}
        coded = column.map(positions).astype(float).fillna(len(positions)).mask(column.isna()).to_numpy()
        counted = histogram(feature, coded)
        return replace(feature, histogram=counted, example=feature.categories[int(np.argmax(counted.counts[:-2]))])
    known = column.dropna().astype(float)
    if known.empty:
        return feature
    typical = rounded(middle := float(known.quantile(0.5, interpolation="lower")))
    return replace(
        feature,
        example=typical if known.min() <= typical <= known.max() else middle,
        mean=float(known.mean()),
        std=float(known.std(ddof=0)),
        range=(float(known.min()), float(known.max())),
        histogram=histogram(feature, column.to_numpy(float)),
    )
