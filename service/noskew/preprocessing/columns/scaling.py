"""The scaling and encoding fitted in training, over whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from noskew.preprocessing.batch import Mask, Tensor, Values
from noskew.preprocessing.columns.base import ColumnType
from noskew.schema import Schema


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


def per_row(values: Any) -> Values:
    """One value for each row of a [features, rows] array, shaped to broadcast against it."""
    return np.array(values, np.float64).reshape(-1, 1)


class Scaler:
    """Turns [features, rows] of numbers and category positions into the network's inputs."""

    def __init__(self, schema: Schema, levels: dict[int, Levels]) -> None:
        features, inputs = schema.features, schema.inputs
        self._fill = [
            levels[index].gap if index in levels else feature.fill or 0
            for index, feature in enumerate(features)
        ]
        self._center = per_row([each.center for each in inputs])
        self._scale = per_row([each.scale for each in inputs])
        self._source = np.array([each.feature for each in inputs], np.intp)
        only_values = all(each.kind == "value" for each in inputs)
        self._one_to_one = only_values and self._source.tolist() == list(range(len(features)))
        self._one_hot = np.flatnonzero([each.kind == "level" for each in inputs])
        self._level = per_row([inputs[index].level for index in self._one_hot])
        self._missing_flags = np.flatnonzero([each.kind == "missing" for each in inputs])
        self._clip = None
        if any(each.clip for each in inputs):
            low, high = zip(*(each.clip or (-np.inf, np.inf) for each in inputs), strict=True)
            self._clip = per_row(low), per_row(high)

    def transform(self, coded: Values, features_with_gaps: Sequence[int] = ()) -> Tensor:
        """As scikit-learn does it: in float64, and float32 last."""
        filled = coded.copy() if features_with_gaps else coded
        for index in features_with_gaps:
            filled[index, np.isnan(coded[index])] = self._fill[index]
        if self._one_to_one:
            scaled = filled - self._center
        else:
            scaled = filled.take(self._source, axis=0)
            scaled[self._one_hot] = scaled[self._one_hot] == self._level
            if self._missing_flags.size:
                scaled[self._missing_flags] = np.isnan(coded[self._source[self._missing_flags]])
            scaled -= self._center
        scaled /= self._scale
        if self._clip:
            scaled = np.minimum(np.maximum(scaled, self._clip[0]), self._clip[1])
        inputs: Tensor = scaled.T.astype(np.float32, order="C")
        return inputs


class Unscaled:
    """For a graph that does its own preprocessing: [rows, features] in float64.

    Trees compare with thresholds, so a value that was rounded to float32 may take another branch.
    A missing value stays NaN, and a category is its position.
    """

    def __init__(self, schema: Schema) -> None:
        self._is_nullable = [feature.nullable for feature in schema.features]

    def transform(self, coded: Values, features_with_gaps: Sequence[int] = ()) -> Any:
        inputs = coded.T.copy()
        for index in features_with_gaps:
            if not self._is_nullable[index]:  # those rows are refused, and only need a stand-in
                inputs[np.isnan(coded[index]), index] = 0
        return inputs
