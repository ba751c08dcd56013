"""Reads a fitted scikit-learn transformer into the manifest's terms, so that the server never unpickles it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline

from noskew.errors import NoskewError, shown
from noskew.schema import Feature, Input, Label
from noskew.training.data.dataset import plain

_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean"}  # of mixed levels, the first counts
GAP_LEVEL = ""  # what a text category's gaps are filled with, to be a level of their own


def translate(transformer: Any, names: Sequence[str]) -> tuple[list[Feature], list[Input]]:
    """The features that the transformer takes, and how each of its outputs is made from them."""
    reader = _Translation(names)
    return reader.features, reader.step(transformer, [Input(at, "value") for at in range(len(names))])


def _unsupported(step: Any, why: str = "") -> NoskewError:
    return NoskewError(f"the scaler's step {type(step).__name__} cannot be reproduced" + (f": {why}" if why else ""))


def _label(value: Any) -> Label:
    return plain(value.item() if isinstance(value, np.generic) else value)


class _Translation:
    """Follows each column through the steps, as an Input that says what has been done to it so far."""

    def __init__(self, names: Sequence[str]) -> None:
        self.features = [Feature(name, "number") for name in names]

    def _change(self, column: Input, **changes: Any) -> None:
        self.features[column.feature] = replace(self.features[column.feature], **changes)

    def step(self, step: Any, columns: list[Input]) -> list[Input]:
        kind = type(step)
        if step is None or step == "passthrough" or (kind is steps.FunctionTransformer and step.func is None):
            return columns
        if step == "drop" or not columns:
            return []
        if kind is Pipeline:
            for _, each in step.steps:
                columns = self.step(each, columns)
            return columns
        if kind is ColumnTransformer:
            return self._parts(step, columns)
        if kind is steps.StandardScaler:
            return self._scale(step, columns, step.mean_ if step.with_mean else None, step.scale_)
        if kind is steps.RobustScaler:
            return self._scale(step, columns, step.center_, step.scale_)
        if kind is steps.MaxAbsScaler and not getattr(step, "clip", False):
            return self._scale(step, columns, None, step.scale_)
        if kind is steps.MinMaxScaler:
            scaled = self._scale(step, columns, -step.min_ / step.scale_, 1 / step.scale_)
            return (
                [replace(each, clip=tuple(map(float, step.feature_range))) for each in scaled] if step.clip else scaled
            )
        if kind in (SimpleImputer, MissingIndicator, steps.OneHotEncoder, steps.OrdinalEncoder):
            if any(each != Input(each.feature, "value") or self.features[each.feature].categories for each in columns):
                raise _unsupported(step, "it must come before any scaling or encoding of its columns")
            if kind is SimpleImputer:
                return self._impute(step, columns)
            return self._indicate(step, columns) if kind is MissingIndicator else self._encode(step, columns)
        raise _unsupported(
            step, "Standard, MinMax and Robust scalers, SimpleImputer and one-hot or ordinal encoders can"
        )

    def _parts(self, step: Any, columns: list[Input]) -> list[Input]:
        if step.transformer_weights:
            raise _unsupported(step, "it has transformer_weights")
        places = step._transformer_to_input_indices  # the one record of what selectors and masks chose
        return [
            output
            for name, part, _ in step.transformers_
            for output in self.step(part, [columns[at] for at in places[name]])
        ]

    def _scale(self, step: Any, columns: list[Input], center: Any, scale: Any) -> list[Input]:
        if any(each.clip for each in columns):
            raise _unsupported(step, "it follows a scaler that clips")
        if len(columns) != step.n_features_in_:
            raise _unsupported(step, f"it takes {step.n_features_in_} columns, and is given {len(columns)}")
        centers = np.zeros(len(columns)) if center is None else center
        scales = np.ones(len(columns)) if scale is None else scale
        if not (np.isfinite(centers).all() and np.isfinite(scales).all()):
            raise _unsupported(step, "its statistics are not finite")
        return [
            replace(each, center=each.center + float(shift) * each.scale, scale=each.scale * float(factor))
            for each, shift, factor in zip(columns, centers, scales, strict=True)
        ]

    def _indicate(self, step: Any, columns: list[Input]) -> list[Input]:
        return [Input(columns[at].feature, "missing") for at in step.features_]

    def _impute(self, step: Any, columns: list[Input]) -> list[Input]:
        if not pd.isna(step.missing_values) or pd.isna(step.statistics_).any():
            raise _unsupported(step, "it must fill NaN, and have a value for every column")
        vars(step).setdefault("_fill_dtype", step._fit_dtype)  # or one pickled by an older scikit-learn cannot run
        for column, fill in zip(columns, step.statistics_, strict=True):
            self._change(column, nullable=True, fill=_label(fill))
        return columns + (self._indicate(step.indicator_, columns) if step.indicator_ else [])

    def _encode(self, step: Any, columns: list[Input]) -> list[Input]:
        outputs = []
        infrequent = getattr(step, "infrequent_categories_", None) or [None] * len(columns)
        dropped = getattr(step, "drop_idx_", None)
        for at, (column, found) in enumerate(zip(columns, step.categories_, strict=True)):
            fill = self.features[column.feature].fill
            levels = [None if pd.isna(x) or (x == GAP_LEVEL == fill) else _label(x) for x in found]
            rare = [] if infrequent[at] is None else [None if pd.isna(x) else _label(x) for x in infrequent[at]]
            usual = [level for level in levels if level not in rare]
            categories = [level for level in usual if level is not None]
            if None in rare or (type(step) is steps.OrdinalEncoder and (rare or None in levels)):
                raise _unsupported(
                    step, f"of how it treats the gaps or rare levels of {shown(self.features[column.feature].name)}"
                )
            kinds = {type(level) for level in (*categories, *rare)}
            kind = next((name for each, name in _TYPES.items() if each in kinds), "string")
            fill = fill if fill in categories else None
            self._change(
                column,
                type=kind,
                categories=categories,
                rare=rare,
                fill=fill,
                nullable=None in levels or fill is not None,
            )
            if type(step) is steps.OrdinalEncoder:
                outputs.append(column)
                continue
            positions = [len(categories) + 1 if x is None else categories.index(x) for x in usual] + [
                len(categories)
            ] * bool(rare)
            if dropped is not None and dropped[at] is not None:
                gone = levels[dropped[at]]
                del positions[-1 if gone in rare else usual.index(gone)]
            outputs += [Input(column.feature, "level", level=position) for position in positions]
        return outputs
