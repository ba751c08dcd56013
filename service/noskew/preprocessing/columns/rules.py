"""The rules on a table's values, and the scaling fitted in training, over whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, listing
from noskew.preprocessing.batch import GAP, Prepared, Tensor, Values, note
from noskew.schema import TEXTUAL, Feature, Schema

LARGEST = float(np.finfo(np.float32).max)
_MARGIN = 0.1  # of the training range's span, beyond which a number gets a warning


class _Levels:
    """Finds a feature's categories by value. After them come the "other" bucket and the gap."""

    def __init__(self, feature: Feature) -> None:
        categories = feature.categories or []
        self.other = len(categories)
        self.gap = self.other + 1 if feature.fill is None else categories.index(feature.fill)
        if feature.type in TEXTUAL:
            known = positions = np.arange(self.other + 1)
        else:
            known = np.array([*categories, *feature.rare], np.float64)
            positions = np.minimum(np.arange(len(known)), self.other)
        order = np.argsort(known)
        self._known, self._positions = known[order].astype(np.float64), positions[order].astype(np.float64)

    def find(self, column: Values) -> tuple[Values, NDArray[np.bool_]]:
        """Each value's position, and whether it is known."""
        at = self._known[:-1].searchsorted(column)
        return self._positions[at], self._known[at] == column


def _column(values: Any) -> Values:
    return np.array(values, np.float64).reshape(-1, 1)


class TableRules:
    """Works on [features, rows], since NumPy is several times faster along a long last axis."""

    def __init__(self, schema: Schema) -> None:
        self._features = features = schema.features
        self._levels = {at: _Levels(each) for at, each in enumerate(features) if each.categories is not None}
        self._numeric = np.array([each.categories is None for each in features])
        low, high = map(_column, zip(*(each.range or (-LARGEST, LARGEST) for each in features), strict=True))
        self._low = np.maximum(low - _MARGIN * (high - low), -LARGEST)
        self._high = np.minimum(high + _MARGIN * (high - low), LARGEST)
        for each in schema.inputs:  # without a range, the scaler still shows which numbers are never near zero
            if each.kind == "value" and not features[each.feature].range and each.center > 3 * abs(each.scale):
                low[each.feature] = self._low[each.feature] = each.center - 3 * abs(each.scale)
        self._near_zero = (np.maximum(low, -high).ravel().clip(0, 8) / 2 * self._numeric).tolist()
        self._fill = [self._levels[at].gap if at in self._levels else x.fill or 0 for at, x in enumerate(features)]
        inputs = schema.inputs
        self._center, self._scale = _column([each.center for each in inputs]), _column([each.scale for each in inputs])
        self._source = np.array([each.feature for each in inputs])
        self._direct = [(each.feature, each.kind) for each in inputs] == [(at, "value") for at in range(len(features))]
        self._one_hot = np.flatnonzero([each.kind == "level" for each in inputs])
        self._level = _column([inputs[at].level for at in self._one_hot])
        self._missing = np.flatnonzero([each.kind == "missing" for each in inputs])
        clips = zip(*(each.clip or (-np.inf, np.inf) for each in inputs), strict=True)
        self._clip = list(map(_column, clips)) if any(each.clip for each in inputs) else None

    def prepare(self, values: Values) -> Prepared:
        coded = values.T.copy()
        usual = coded >= self._low
        usual &= coded <= self._high
        for at, levels in self._levels.items():
            coded[at], usual[at] = levels.find(coded[at])
        if np.count_nonzero(usual) == usual.size:
            return Prepared(self._scaled(coded), coded.T, [], [])

        errors: list[Finding] = []
        warnings: list[Finding] = []
        small, gappy = [], []
        for at, all_usual in enumerate(np.logical_and.reduce(usual, 1).tolist()):
            if not all_usual:
                rows = np.logical_not(usual[at]).nonzero()[0]
                if self._near_zero[at]:
                    small.append(rows[np.abs(values[rows, at]) < self._near_zero[at]])
                if self._inspect(at, rows, values[rows, at], coded[at], errors, warnings):
                    gappy.append(at)
        if len(small) > 1 and len(rows := (np.bincount(np.concatenate(small)) > 1).nonzero()[0]):
            # Several numbers are nearer to zero than to their range. Are all of them near zero?
            message = "these values look standardised already; send raw values, the server scales them"
            note(errors, rows[~(np.abs(values[rows][:, self._numeric]) > 12).any(1)], None, "already_scaled", message)
        with np.errstate(over="ignore"):
            return Prepared(self._scaled(coded, gappy), coded.T, errors, warnings)

    def _inspect(
        self,
        at: int,
        rows: NDArray[np.intp],
        raw: Values,
        coded: Values,
        errors: list[Finding],
        warnings: list[Finding],
    ) -> bool:
        """Say what is unusual in some rows of one column, and whether that leaves gaps among its `coded` values."""
        feature, name = self._features[at], self._features[at].name
        usable = np.abs(raw) <= LARGEST
        if gappy := np.count_nonzero(usable) < len(usable):
            gaps = np.isnan(raw)
            coded[rows[~usable]] = GAP
            note(errors, rows[~usable & ~gaps], name, "not_a_number", "must be a finite number that fits float32")
            if not feature.nullable:
                note(errors, rows[gaps], name, "missing_value", "needs a value: it had no gaps in training")
            elif feature.fill is not None:
                message = f"was empty, and was filled with {feature.fill} as in training"
                note(warnings, rows[gaps], name, "imputed", message)
            rows = rows[usable]
        if at in self._levels:
            coded[rows] = self._levels[at].other
            if feature.rare:
                note(warnings, rows, name, "unseen_category", "was not seen in training, and counts as a rare level")
            elif len(rows):
                message = f"is not a known category; use one of {listing(feature.categories or [], 60)}"
                note(errors, rows, name, "unknown_category", message)
        elif feature.range:
            low, high = feature.range
            note(warnings, rows, name, "out_of_range", f"is outside the training range, {low:.10g} to {high:.10g}")
        return bool(gappy)

    def _scaled(self, coded: Values, gappy: Sequence[int] = ()) -> Tensor:
        """As scikit-learn does it: in float64, and float32 last. `gappy` lists the features that have gaps."""
        filled = coded.copy() if gappy else coded
        for at in gappy:
            filled[at, np.isnan(coded[at])] = self._fill[at]
        if self._direct:
            scaled = filled - self._center
        else:
            scaled = filled.take(self._source, axis=0)
            scaled[self._one_hot] = scaled[self._one_hot] == self._level
            if self._missing.size:
                scaled[self._missing] = np.isnan(coded[self._source[self._missing]])
            scaled -= self._center
        scaled /= self._scale
        if self._clip:
            scaled = np.minimum(np.maximum(scaled, self._clip[0]), self._clip[1])
        inputs: Tensor = scaled.T.astype(np.float32, order="C")
        return inputs
