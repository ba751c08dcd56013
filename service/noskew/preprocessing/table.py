"""The rules on a table's values, and the scaling fitted in training, over whole arrays."""

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, listing
from noskew.preprocessing.batch import GAP, Prepared, Tensor, Values, note
from noskew.schema import Feature, Schema

LARGEST = float(np.finfo(np.float32).max)
_MARGIN = 0.1  # of the training range's span, beyond which a number gets a warning


class _Levels:
    """Finds a feature's categories by value. After them come the "other" bucket and the gap."""

    def __init__(self, feature: Feature) -> None:
        categories = feature.categories or []
        self.other = len(categories)
        self.gap = self.other + 1 if feature.fill is None else categories.index(feature.fill)
        if feature.type == "string":
            known = positions = np.arange(self.other + 1)
        else:
            known = np.array([*categories, *feature.rare], np.float64)
            positions = np.minimum(np.arange(len(known)), self.other)
        order = np.argsort(known)
        self._known, self._positions = known[order].astype(np.float64), positions[order].astype(np.float64)

    def find(self, column: Values) -> tuple[Values, NDArray[np.bool_]]:
        at = self._known[:-1].searchsorted(column)
        return self._positions[at], self._known[at] != column


class TableRules:
    def __init__(self, schema: Schema) -> None:
        self._features = features = schema.features
        self._levels = {at: _Levels(each) for at, each in enumerate(features) if each.categories is not None}
        self._numeric = np.array([each.categories is None for each in features])
        low, high = np.array([each.range or (-LARGEST, LARGEST) for each in features]).T
        self._low = np.maximum(low - _MARGIN * (high - low), -LARGEST)
        self._high = np.minimum(high + _MARGIN * (high - low), LARGEST)
        self._from_zero = np.maximum(np.maximum(low, -high), 0)
        self._fill = np.array(
            [self._levels[at].gap if at in self._levels else each.fill or 0 for at, each in enumerate(features)],
            np.float64,
        )
        self._center = np.array([each.center for each in schema.inputs])
        self._scale = np.array([each.scale for each in schema.inputs])
        self._source = np.array([each.feature for each in schema.inputs])
        self._direct = [(each.feature, each.kind) for each in schema.inputs] == [
            (at, "value") for at in range(len(features))
        ]
        self._is_level = np.array([each.kind == "level" for each in schema.inputs])
        self._level = np.array([each.level for each in schema.inputs], np.float64)
        self._missing = np.flatnonzero([each.kind == "missing" for each in schema.inputs])
        clips = [each.clip or (-np.inf, np.inf) for each in schema.inputs]
        self._clip = np.array(clips).T if any(each.clip for each in schema.inputs) else None

    def prepare(self, values: Values) -> Prepared:
        errors: list[Finding] = []
        warnings: list[Finding] = []
        usual = values >= self._low
        usual &= values <= self._high
        coded = values.copy() if self._levels else values
        for at, levels in self._levels.items():
            coded[:, at], unknown = levels.find(values[:, at])
            usual[:, at] = ~unknown
        if np.count_nonzero(usual) < usual.size:
            coded = coded.copy()
            for at in np.flatnonzero(~usual.all(axis=0)).tolist():
                self._inspect(at, values[:, at], ~usual[:, at], coded[:, at], errors, warnings)
            message = "these values look standardised already; send raw values, the server scales them"
            note(errors, self._standardised(values, usual), None, "already_scaled", message)
            with np.errstate(over="ignore"):
                return Prepared(self.scale(coded, gaps=True), coded, errors, warnings)
        return Prepared(self.scale(coded, gaps=False), coded, errors, warnings)

    def _inspect(
        self,
        at: int,
        raw: Values,
        odd: NDArray[np.bool_],
        coded: Values,
        errors: list[Finding],
        warnings: list[Finding],
    ) -> None:
        """Say what is unusual in one column, and leave only gaps and usable values in `coded`."""
        feature, name = self._features[at], self._features[at].name
        gaps, huge = np.isnan(raw), np.abs(raw) > LARGEST
        odd = odd & ~gaps & ~huge
        note(errors, huge, name, "not_a_number", "must be a finite number that fits float32")
        if not feature.nullable:
            note(errors, gaps, name, "missing_value", "needs a value: it had no gaps in training")
        elif feature.fill is not None:
            note(warnings, gaps, name, "imputed", f"was empty, and was filled with {feature.fill} as in training")
        if at in self._levels:
            coded[odd] = self._levels[at].other
            if feature.rare:
                note(warnings, odd, name, "unseen_category", "was not seen in training, and counts as a rare level")
            else:
                message = f"is not a known category; use one of {listing(feature.categories or [], 60)}"
                note(errors, odd, name, "unknown_category", message)
        elif feature.range:
            low, high = feature.range
            note(warnings, odd, name, "out_of_range", f"is outside the training range, {low:.10g} to {high:.10g}")
        coded[gaps | huge] = GAP

    def _standardised(self, values: Values, usual: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Rows whose numbers are all near zero, with several of them nearer to zero than to their range."""
        size = np.abs(values[:, self._numeric])
        far = ~usual[:, self._numeric] & (size < np.minimum(self._from_zero[self._numeric] / 2, 4))
        rows: NDArray[np.bool_] = (far.sum(axis=1) >= 2) & ~(size > 12).any(axis=1)
        return rows

    def scale(self, coded: Values, gaps: bool) -> Tensor:
        """As scikit-learn does it: in float64, and float32 last."""
        raw = np.where(np.isnan(coded), self._fill, coded) if gaps else coded
        if not self._direct:
            raw = raw.take(self._source, axis=1)
            np.copyto(raw, raw == self._level, where=self._is_level)
            if self._missing.size:
                raw[:, self._missing] = np.isnan(coded[:, self._source[self._missing]])
        scaled: Values = raw - self._center
        scaled /= self._scale
        if self._clip is not None:
            scaled.clip(*self._clip, out=scaled)
        return scaled.astype(np.float32)
