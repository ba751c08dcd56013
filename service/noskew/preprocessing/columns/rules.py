"""The rules on a table's values: what is refused, and what gets a warning."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from noskew.errors import Finding, shown
from noskew.preprocessing.batch import GAP, UNSEEN, Batch, Mask, Prepared, Values, note
from noskew.preprocessing.columns.base import LARGEST, ColumnType
from noskew.preprocessing.columns.scaling import Levels, PerColumn, Scaler, Unscaled
from noskew.schema import Schema

_LARGEST_STANDARD_SCORE = 12  # a row with a larger number is not standardised

RowNumbers = NDArray[np.intp]


class TableRules:
    def __init__(self, schema: Schema, types: Sequence[ColumnType]) -> None:
        self._features = features = schema.features
        self._types = types
        self._levels = {
            index: Levels(field)
            for index, field in enumerate(types)
            if field.feature.categories is not None
        }
        self._scaler = Scaler(schema, self._levels) if schema.inputs else Unscaled(schema)
        self._numeric = np.array(
            [field.takes_numbers and field.feature.categories is None for field in types]
        )
        self._typical = np.array([np.ravel(field.typical_values())[0] for field in types], float)
        self._outliers = [field.outlier() for field in types]
        usual_low, usual_high = np.array([field.usual_range() for field in types], float).T
        low, high = np.array([each.range or (-LARGEST, LARGEST) for each in features], float).T
        # Without a stored range, the scaler still shows which numbers are never near zero.
        for each in schema.inputs:
            lowest_likely = each.center - 3 * abs(each.scale)
            if each.kind == "value" and not features[each.feature].range and lowest_likely > 0:
                low[each.feature] = usual_low[each.feature] = lowest_likely
        self._low, self._high = PerColumn(usual_low), PerColumn(usual_high)
        distance_from_zero = np.maximum(low, -high).clip(0, 8)
        self._near_zero = (distance_from_zero / 2 * self._numeric).tolist()

    def prepare(self, batch: Batch) -> Prepared:
        """Check the rows, and scale them."""
        values = batch.values
        if batch.refused is not None:
            values = np.where(batch.refused, self._typical, values)
        usual = values >= self._low.like(values)
        usual &= values <= self._high.like(values)
        coded = values.copy() if self._levels else values
        for index, levels in self._levels.items():
            coded[:, index], usual[:, index] = levels.find(values[:, index])
        if np.count_nonzero(usual) == usual.size:
            return Prepared(self._scaler.transform(coded), coded, [], [])
        return self._prepare_unusual(values, coded, usual, batch.lenient)

    def _prepare_unusual(
        self, values: Values, coded: Values, usual: Mask, lenient: bool
    ) -> Prepared:
        errors: list[Finding] = []
        warnings: list[Finding] = []
        rows_near_zero, features_with_gaps, ignored_levels = [], [], []
        unusual = ~usual
        column_of_each = unusual.ravel().nonzero()[0] % len(self._features)
        for index in np.bincount(column_of_each).nonzero()[0].tolist():
            rows = unusual[:, index].nonzero()[0]
            raw = values[rows, index]
            if self._near_zero[index]:
                rows_near_zero.append(rows[np.abs(raw) < self._near_zero[index]])
            finite = np.abs(raw) <= LARGEST
            if np.count_nonzero(finite) < len(finite):
                features_with_gaps.append(index)
                coded = values.copy() if coded is values else coded
                coded[rows[~finite], index] = GAP
                self._check_gaps(index, rows[~finite], raw[~finite], errors, warnings)
                rows = rows[finite]
            if index in self._levels:
                coded[rows, index] = self._levels[index].other
                if self._features[index].ignores_unseen:
                    ignored_levels.append((index, rows))
            self._check_outliers(index, rows, errors, warnings)
        if len(rows_near_zero) > 1:
            self._check_standardised(values, rows_near_zero, errors)
        answered = self._excuse(coded, errors, warnings) if lenient else coded
        if ignored_levels:
            answered = answered.copy()  # drift still counts them among the other levels
            for index, rows in ignored_levels:
                answered[rows, index] = UNSEEN
        with np.errstate(over="ignore"):
            inputs = self._scaler.transform(answered, features_with_gaps)
        return Prepared(inputs, coded, errors, warnings)

    def _check_gaps(
        self,
        index: int,
        rows: RowNumbers,
        raw: Values,
        errors: list[Finding],
        warnings: list[Finding],
    ) -> None:
        """Judge the cells of one column that are missing, or are too large for float32."""
        feature, missing = self._features[index], np.isnan(raw)
        message = "must be a finite number that fits float32"
        note(errors, rows[~missing], feature.name, "not_a_number", message)
        if not feature.nullable:
            message = "needs a value: it had no gaps in training"
            note(errors, rows[missing], feature.name, "missing_value", message)
        elif feature.fill is not None:
            message = f"was empty, and was filled with {feature.fill} as in training"
            note(warnings, rows[missing], feature.name, "imputed", message)

    def _check_outliers(
        self, index: int, rows: RowNumbers, errors: list[Finding], warnings: list[Finding]
    ) -> None:
        """Judge the cells of one column that are unknown categories, or numbers out of range."""
        outlier = self._outliers[index]
        if outlier:
            code, message = outlier
            findings = errors if code == "unknown_category" else warnings
            note(findings, rows, self._features[index].name, code, message)

    def _check_standardised(
        self, values: Values, rows_near_zero: list[RowNumbers], errors: list[Finding]
    ) -> None:
        """Refuse rows whose numbers are all small, with several nearer to 0 than to their range."""
        suspects = (np.bincount(np.concatenate(rows_near_zero)) > 1).nonzero()[0]
        if len(suspects):
            numbers = values[suspects][:, self._numeric]
            has_large_number = (np.abs(numbers) > _LARGEST_STANDARD_SCORE).any(axis=1)
            message = (
                "these values look standardised already; send raw values, the server scales them"
            )
            note(errors, suspects[~has_large_number], None, "already_scaled", message)

    def _excuse(self, coded: Values, errors: list[Finding], warnings: list[Finding]) -> Values:
        """Put typical values in place of unseen gaps and categories, and warn of them instead."""
        excuses = {
            "missing_value": ("imputed", "was empty, which it never was in training"),
            "unknown_category": ("unseen_category", "was not seen in training"),
        }
        names = [feature.name for feature in self._features]
        answered = coded.copy()
        for error in [error for error in errors if error.code in excuses]:
            index = names.index(str(error.field))
            stand_in, typical = self._typical[index : index + 1], self._types[index].typical
            if index in self._levels:
                stand_in = self._levels[index].find(stand_in)[0]
            answered[error.rows, index] = stand_in
            code, reason = excuses[error.code]
            value = f"{typical:.6g}" if isinstance(typical, float) else shown(typical)
            errors.remove(error)
            warnings.append(error._replace(code=code, message=f"{reason}, and counts as {value}"))
        return answered
