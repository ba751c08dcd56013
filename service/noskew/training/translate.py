"""Translates a fitted scikit-learn transformer into the manifest's features and inputs.

The server scales from the manifest alone, so it never opens a pickle.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from noskew.errors import NoskewError, shown
from noskew.schema import Feature, Input, Label
from noskew.training.data.dataset import plain

MISSING_LEVEL = ""  # a text category's missing values are filled with this, to be a level too

# A column whose levels have several types takes the first of them that is listed here.
_FEATURE_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean"}


def translate(
    transformer: Any, names: Sequence[str], *, with_unseen: bool = False
) -> tuple[list[Feature], list[Input]]:
    """The features that the transformer takes, and how each of its outputs is made from them.

    `with_unseen` lets each one-hot encoder's `handle_unknown` decide on unseen levels.
    """
    translator = _Translator(names, with_unseen)
    raw_columns = [Input(index, "value") for index in range(len(names))]
    inputs = translator.follow(transformer, raw_columns)
    return translator.features, inputs


class _Translator:
    """Follows each column through the steps, as an Input that says what was done to it so far."""

    def __init__(self, names: Sequence[str], with_unseen: bool) -> None:
        self._with_unseen = with_unseen
        self.features = [Feature(name, "number") for name in names]

    def follow(self, step: Any, columns: list[Input]) -> list[Input]:
        """The step's output columns. Types are matched exactly: a subclass may do anything."""
        kind = type(step)
        is_identity = kind is FunctionTransformer and step.func is None
        if step is None or step == "passthrough" or is_identity:
            return columns
        if step == "drop" or not columns:
            return []
        if kind is Pipeline:
            for _, inner_step in step.steps:
                columns = self.follow(inner_step, columns)
            return columns
        if kind is ColumnTransformer:
            return self._follow_column_transformer(step, columns)
        if kind is StandardScaler:
            return _scale(step, columns, step.mean_ if step.with_mean else None, step.scale_)
        if kind is RobustScaler:
            return _scale(step, columns, step.center_, step.scale_)
        if kind is MaxAbsScaler and not getattr(step, "clip", False):
            return _scale(step, columns, None, step.scale_)
        if kind is MinMaxScaler:
            return _scale_to_range(step, columns)
        if kind is SimpleImputer:
            self._require_raw(step, columns)
            return self._impute(step, columns)
        if kind is MissingIndicator:
            self._require_raw(step, columns)
            return _indicate_missing(step, columns)
        if kind in (OneHotEncoder, OrdinalEncoder):
            self._require_raw(step, columns)
            encoded = [self._encode(step, index, column) for index, column in enumerate(columns)]
            return [output for outputs in encoded for output in outputs]
        raise _unsupported(
            step,
            "Standard, MinMax and Robust scalers, SimpleImputer "
            "and one-hot or ordinal encoders can",
        )

    def _update_feature(self, column: Input, **changes: Any) -> None:
        self.features[column.feature] = replace(self.features[column.feature], **changes)

    def _require_raw(self, step: Any, columns: list[Input]) -> None:
        for column in columns:
            if column != Input(column.feature, "value") or self.features[column.feature].categories:
                raise _unsupported(
                    step, "it must come before any scaling or encoding of its columns"
                )

    def _follow_column_transformer(self, step: Any, columns: list[Input]) -> list[Input]:
        if step.transformer_weights:
            raise _unsupported(step, "it has transformer_weights")
        # No public attribute says which columns a selector or a mask chose.
        chosen = step._transformer_to_input_indices
        outputs = []
        for name, transformer, _ in step.transformers_:
            outputs += self.follow(transformer, [columns[index] for index in chosen[name]])
        return outputs

    def _impute(self, step: Any, columns: list[Input]) -> list[Input]:
        if not pd.isna(step.missing_values) or pd.isna(step.statistics_).any():
            raise _unsupported(step, "it must fill NaN, and have a value for every column")
        for column, fill in zip(columns, step.statistics_, strict=True):
            self._update_feature(column, nullable=True, fill=as_label(fill))
        if step.indicator_:
            return columns + _indicate_missing(step.indicator_, columns)
        return columns

    def _encode(self, encoder: Any, index: int, column: Input) -> list[Input]:
        """The outputs for the encoder's column at `index`. The level None is a missing value."""
        feature = self.features[column.feature]
        is_ordinal = type(encoder) is OrdinalEncoder
        levels = _levels(encoder.categories_[index])
        if feature.fill == MISSING_LEVEL:
            levels = [None if level == MISSING_LEVEL else level for level in levels]
        infrequent = getattr(encoder, "infrequent_categories_", None)
        rare = _levels(infrequent[index]) if infrequent and infrequent[index] is not None else []
        if None in rare or (is_ordinal and (rare or None in levels)):
            why = f"of how it treats the missing values or rare levels of {shown(feature.name)}"
            raise _unsupported(encoder, why)

        common = [level for level in levels if level not in rare]
        categories = [level for level in common if level is not None]
        fill = feature.fill if feature.fill in categories else None
        self._update_feature(
            column,
            type=type_of_levels([*categories, *rare]),
            categories=categories,
            rare=rare,
            fill=fill,
            nullable=None in levels or fill is not None,
        )
        if is_ordinal:
            return [column]
        if self._with_unseen and encoder.handle_unknown != "error":
            ignores_unseen = bool(rare) and encoder.handle_unknown == "ignore"
            self._update_feature(column, accepts_unseen=True, ignores_unseen=ignores_unseen)

        rare_position = len(categories)
        missing_position = len(categories) + 1
        positions = [
            missing_position if level is None else categories.index(level) for level in common
        ]
        if rare:
            positions.append(rare_position)
        drop_indices = getattr(encoder, "drop_idx_", None)
        if drop_indices is not None and drop_indices[index] is not None:
            dropped = levels[drop_indices[index]]
            del positions[-1 if dropped in rare else common.index(dropped)]
        return [Input(column.feature, "level", level=position) for position in positions]


def _scale(step: Any, columns: list[Input], centers: Any, scales: Any) -> list[Input]:
    """Compose (x - center) / scale with what each column has been through."""
    if any(column.clip for column in columns):
        raise _unsupported(step, "it follows a scaler that clips")
    if len(columns) != step.n_features_in_:
        why = f"it takes {step.n_features_in_} columns, and is given {len(columns)}"
        raise _unsupported(step, why)
    centers = np.zeros(len(columns)) if centers is None else centers
    scales = np.ones(len(columns)) if scales is None else scales
    if not (np.isfinite(centers).all() and np.isfinite(scales).all()):
        raise _unsupported(step, "its statistics are not finite")
    return [
        replace(
            column,
            center=column.center + float(center) * column.scale,
            scale=column.scale * float(scale),
        )
        for column, center, scale in zip(columns, centers, scales, strict=True)
    ]


def _scale_to_range(step: Any, columns: list[Input]) -> list[Input]:
    scaled = _scale(step, columns, -step.min_ / step.scale_, 1 / step.scale_)
    if not step.clip:
        return scaled
    low, high = step.feature_range
    return [replace(column, clip=(float(low), float(high))) for column in scaled]


def _indicate_missing(indicator: Any, columns: list[Input]) -> list[Input]:
    return [Input(columns[index].feature, "missing") for index in indicator.features_]


def _unsupported(step: Any, why: str) -> NoskewError:
    return NoskewError(f"the scaler's step {type(step).__name__} cannot be reproduced: {why}")


def type_of_levels(levels: Sequence[Label | None]) -> str:
    types = set(map(type, levels))
    return next((name for kind, name in _FEATURE_TYPES.items() if kind in types), "string")


def as_label(value: Any) -> Label:
    return plain(value.item() if isinstance(value, np.generic) else value)


def _levels(values: np.ndarray) -> list[Label | None]:
    return [None if pd.isna(value) else as_label(value) for value in values]
