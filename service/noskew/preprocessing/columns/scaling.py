"""The scaling and encoding fitted in training, over whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from noskew.preprocessing.batch import Mask, Tensor, Values
from noskew.preprocessing.columns.base import ColumnType
from noskew.schema import Schema

_MOST_REPEATED_VALUES = 1 << 16


class Levels:
    """Finds a feature's categories by value. After them come the "other" bucket and the gap."""

    def __init__(self, field: ColumnType) -> None:
        feature = field.feature
        categories = feature.categories or []
        self.other = len(categories)
        self.gap = self.other + 1 if feature.fill is None else categories.index(feature.fill)
        known = field.known_values()
        positions = np.minimum(np.arange(len(known)), self.other)
        order = np.argsort(known)
        self._known = known[order].astype(np.float64)
        self._positions = positions[order].astype(np.float64)

    def find(self, column: Values) -> tuple[Values, Mask]:
        """Each value's position, and whether it is known."""
        nearest = self._known[:-1].searchsorted(column)
        return self._positions[nearest], self._known[nearest] == column


class PerColumn:
    """One number for each column of a table, such as its mean.

    NumPy is twice as fast on two arrays of one shape as when it broadcasts a short row, so the row
    is kept repeated, for the largest batch so far.
    """

    def __init__(self, numbers: ArrayLike) -> None:
        self._row = self._repeated = np.array(numbers, np.float64).reshape(1, -1)

    def like(self, table: Values) -> Values:
        if len(table) == 1 or table.size > _MOST_REPEATED_VALUES:
            return self._row
        repeated = self._repeated  # which another thread may replace
        if len(repeated) < len(table):
            repeated = self._repeated = self._row.repeat(len(table), axis=0)
        return repeated[: len(table)]


class Scaler:
    """Turns [rows, features] of numbers and category positions into the network's inputs."""

    def __init__(self, schema: Schema, levels: dict[int, Levels]) -> None:
        features, inputs = schema.features, schema.inputs
        self._fill = [
            levels[index].gap if index in levels else feature.fill or 0
            for index, feature in enumerate(features)
        ]
        self._center = PerColumn([each.center for each in inputs])
        self._scale = PerColumn([each.scale for each in inputs])
        self._source = np.array([each.feature for each in inputs], np.intp)
        only_values = all(each.kind == "value" for each in inputs)
        self._one_to_one = only_values and self._source.tolist() == list(range(len(features)))
        self._one_hot = np.flatnonzero([each.kind == "level" for each in inputs])
        self._level = np.array([inputs[index].level for index in self._one_hot], np.float64)
        self._missing_flags = np.flatnonzero([each.kind == "missing" for each in inputs])
        self._clip = None
        if any(each.clip for each in inputs):
            low, high = zip(*(each.clip or (-np.inf, np.inf) for each in inputs), strict=True)
            self._clip = PerColumn(low), PerColumn(high)

    def transform(self, coded: Values, features_with_gaps: Sequence[int] = ()) -> Tensor:
        """As scikit-learn does it: in float64, and float32 last."""
        filled = coded.copy() if features_with_gaps else coded
        for index in features_with_gaps:
            filled[np.isnan(coded[:, index]), index] = self._fill[index]
        encoded = filled if self._one_to_one else self._encoded(filled, coded)
        scaled = encoded - self._center.like(encoded)
        scaled /= self._scale.like(scaled)
        if self._clip:
            low, high = self._clip
            np.maximum(scaled, low.like(scaled), out=scaled)
            np.minimum(scaled, high.like(scaled), out=scaled)
        return scaled.astype(np.float32, order="C")

    def _encoded(self, filled: Values, coded: Values) -> Values:
        """A column for each input. NumPy picks whole rows faster, so this works transposed."""
        encoded = filled.T[self._source]
        encoded[self._one_hot] = encoded[self._one_hot] == self._level[:, None]
        if self._missing_flags.size:
            encoded[self._missing_flags] = np.isnan(coded.T[self._source[self._missing_flags]])
        return encoded.T


class Unscaled:
    """For a graph that does its own preprocessing: [rows, features] in float64.

    Trees compare with thresholds, so a value that was rounded to float32 may take another branch.
    A missing value stays NaN, and a category is its position.
    """

    def __init__(self, schema: Schema) -> None:
        self._is_nullable = [feature.nullable for feature in schema.features]

    def transform(self, coded: Values, features_with_gaps: Sequence[int] = ()) -> Any:
        inputs = coded.copy()
        for index in features_with_gaps:
            if not self._is_nullable[index]:  # those rows are refused, and only need a stand-in
                inputs[np.isnan(coded[:, index]), index] = 0
        return inputs
