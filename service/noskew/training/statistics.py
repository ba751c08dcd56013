"""What the manifest remembers of the training rows: summaries, never a row."""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from noskew.predictor import drift
from noskew.predictor.answers import Answers
from noskew.schema import Feature, Histogram

_BINS = 10


def histogram(
    feature: Feature, column: NDArray[np.floating], edges: list[float] | None = None
) -> Histogram:
    """`column` holds numbers, or positions of categories. A missing value is NaN."""
    if feature.categories is not None:
        edges = []
        bin_count = len(feature.categories) + 2  # then other levels, and missing values
    else:
        edges = edges or _decile_edges(column[~np.isnan(column)])
        bin_count = len(edges) + 2  # then numbers past the last edge, and missing values
    counts = np.bincount(drift.bins(feature, column, edges), minlength=bin_count)
    return Histogram(counts.tolist(), edges)


def prediction_histogram(answers: Answers) -> Histogram:
    """Of a regression's values, or of the classes that were answered."""
    feature = Feature("prediction", "number", categories=answers.labels.values or None)
    return histogram(feature, answers.predictions().astype(np.float64))


def _decile_edges(values: NDArray[np.floating]) -> list[float]:
    """Each edge lies halfway between two values, so that rounding moves no row across it."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return []
    deciles = np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower")
    below = np.unique(distinct.searchsorted(deciles).clip(max=len(distinct) - 2))
    edges: list[float] = ((distinct[below] + distinct[below + 1]) / 2).tolist()
    return edges


def rounded(value: float) -> int | float:
    """To six significant digits, and as an integer if it is one."""
    short = float(f"{value:.6g}")
    return int(short) if short.is_integer() and abs(short) < 2**53 else short


def with_statistics(feature: Feature, column: pd.Series) -> Feature:
    """The feature with this column's histogram, typical value and, for a number, its range."""
    if feature.categories is not None:
        positions = {category: position for position, category in enumerate(feature.categories)}
        other = len(positions)
        coded = column.map(positions).astype(float).fillna(other).mask(column.isna())
        counted = histogram(feature, coded.to_numpy())
        commonest = feature.categories[int(np.argmax(counted.counts[:-2]))]
        return replace(feature, histogram=counted, example=commonest)
    known = column.dropna().astype(float)
    if known.empty:
        return feature
    median = float(known.quantile(0.5, interpolation="lower"))
    short_median = rounded(median)
    return replace(
        feature,
        example=short_median if known.min() <= short_median <= known.max() else median,
        mean=float(known.mean()),
        std=float(known.std(ddof=0)),
        range=(float(known.min()), float(known.max())),
        histogram=histogram(feature, column.to_numpy(float)),
    )
