"""Imputers and encoders. The user's own encoder is run on every level, to make a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from noskew.errors import NoskewError, shown
from noskew.training.importers.estimators.columns import Coded, Column, Filling, Number, dense
from noskew.training.importers.estimators.conversion import Conversion, raw_field
from noskew.training.importers.synthetic_rows import unseen_level
from noskew.training.translate import as_label


def impute(conversion: Conversion, imputer: Any, columns: list[Column]) -> list[Column]:
    """A column that was empty in training has nothing to be filled with, and is dropped."""
    filled = [
        _filled(conversion, column, Filling(imputer.missing_values, as_label(fill)))
        for column, fill in zip(columns, imputer.statistics_, strict=True)
        if fill is None or not pd.isna(fill)
    ]
    if imputer.indicator_ is None:
        return filled
    return filled + indicate_missing(conversion, imputer.indicator_, columns)


def _filled(conversion: Conversion, column: Column, filling: Filling) -> Column:
    if isinstance(column, Coded):
        return replace(column, values=_with_fill(column.values, filling))
    if column.filling:
        if repr(column.filling.marker) == repr(filling.marker):
            return column
        column = replace(column, tensor=conversion.tensor([column]), index=0)
    if column.origin and pd.isna(filling.marker):
        field = column.origin.field
        if raw_field(column):
            field.fill = filling.fill
            field.missing = None if filling.marker is None else field.missing
        else:
            field.fill = float(column.origin.center + column.origin.scale * filling.fill)
    return replace(column, filling=filling)


def _with_fill(values: np.ndarray, filling: Filling) -> np.ndarray:
    is_missing = pd.isna(values) if pd.isna(filling.marker) else values == filling.marker
    if isinstance(filling.marker, float):  # an imputer of NaN leaves None as it is
        is_missing &= [value is not None for value in values]
    filled = values.astype(object)
    filled[is_missing] = filling.fill
    return filled


def indicate_missing(conversion: Conversion, indicator: Any, columns: list[Column]) -> list[Column]:
    marker = indicator.missing_values
    flags: list[Column] = []
    for column in (columns[index] for index in indicator.features_):
        if raw_field(column) and isinstance(column, Number) and not column.filling:
            flags += conversion.columns_of(conversion.is_missing(column, marker), 1)
        else:
            is_missing = conversion.equals(conversion.tensor([column]), marker)
            flags += conversion.columns_of(conversion.graph.double(is_missing), 1)
    return flags


def as_coded(conversion: Conversion, column: Column, known: Any) -> Coded:
    """The column by its levels, of which a step knows `known`."""
    if isinstance(column, Coded):
        return column
    field = raw_field(column)
    levels = [as_label(level) for level in known if not pd.isna(level)]
    for level in levels:
        if not isinstance(level, str | int | float):
            name = shown(field.name) if field else "a column"
            raise NoskewError(
                f"the categories of {name} are of the type {type(level).__name__}: "
                "fit the model with that column as text, by astype(str)"
            )
    if column.filling and not pd.isna(column.filling.marker):
        levels = list(dict.fromkeys([*levels, as_label(column.filling.marker)]))
    if field and any(level is None for level in known):
        field.missing = field.fill = None
    missing = field.missing if field else np.nan
    values = np.array([*levels, unseen_level(levels), missing], object)
    if column.filling:
        values = _with_fill(values, column.filling)
    return Coded(conversion.positions(column, levels), values)


def as_codes(conversion: Conversion, column: Column, known: Any) -> Column:
    """A pandas category as a booster takes it: by its code, and NaN for an unseen level."""
    levels = list(map(as_label, known))
    field = raw_field(column)
    if field:
        field.category = pd.CategoricalDtype(known)
    coded = as_coded(conversion, column, levels)
    code_of = {level: code for code, level in enumerate(levels)}
    return replace(coded, values=np.array([code_of.get(x, np.nan) for x in coded.values], float))


def encode(conversion: Conversion, encoder: Any, columns: list[Column]) -> list[Column]:
    """A OneHotEncoder, an OrdinalEncoder or a TargetEncoder."""
    pairs = list(zip(columns, encoder.categories_, strict=True))
    inputs = [as_coded(conversion, column, known) for column, known in pairs]
    row_count = max(len(coded.values) for coded in inputs)
    is_strict = getattr(encoder, "handle_unknown", None) == "error"
    sample, refused_levels = {}, []
    for index, (coded, known) in enumerate(zip(inputs, encoder.categories_, strict=True)):
        values = pd.Series(coded.values, dtype=object)
        is_known = values.isin(known.tolist()) | (values.isna() & pd.isna(known).any())
        is_refused = (~is_known & is_strict).to_numpy()
        accepted = np.resize(np.where(is_refused, known[:1].astype(object), values), row_count)
        sample[index] = pd.Series(accepted, dtype=float if known.dtype.kind in "iufb" else object)
        refused_levels.append(is_refused)
    frame = pd.DataFrame(sample)
    frame.columns = getattr(encoder, "feature_names_in_", frame.columns)
    encoded = encoder.transform(frame)
    is_sparse = hasattr(encoded, "toarray")
    table = dense(encoded)

    widths = getattr(encoder, "_n_features_outs", [table.shape[1] // len(columns)] * len(columns))
    blocks = np.split(table, np.cumsum(widths)[:-1], axis=1)
    outputs: list[Column] = []
    for coded, block, is_refused in zip(inputs, blocks, refused_levels, strict=True):
        conversion.refuse_levels(coded, is_refused)
        for values in block[: len(coded.values)].T:
            outputs.append(Coded(coded.positions, values, is_sparse=is_sparse))
    return outputs
