"""Joins a scaler and the encoders that were saved beside it into one transformer of raw fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, MinMaxScaler, OneHotEncoder, OrdinalEncoder

from noskew.errors import NoskewError, listing, shown
from noskew.schema import name_key
from noskew.training.importers.scaler_file import standard_scaler
from noskew.training.translate import translate


@dataclass(frozen=True)
class _Encoding:
    """How one field is encoded."""

    encoder: Any  # not yet fitted; it encodes this field as the user's encoder does
    levels: list[Any]
    output_names: list[list[str]]  # for each output column, the names that notebooks give it


def combine(
    scaler: Any,
    features: list[str] | None,
    encoders: dict[str, Any],
    model_width: int,
    model_columns: Sequence[str] = (),
) -> tuple[Any, list[str]]:
    """The transformer from raw fields to the model's inputs, and those fields' names.

    The scaler may have been fitted on all encoded columns, on the numbers alone, or on some of
    them by name. `model_columns` are the names that the model has for its inputs, if any.
    """
    encodings = {field: _encoding(field, encoder) for field, encoder in encoders.items()}
    scaler_columns = [str(name) for name in getattr(scaler, "feature_names_in_", [])]
    scaler_width = int(getattr(scaler, "n_features_in_", model_width))
    scales_some = bool(scaler_columns) and set(scaler_columns) < set(model_columns)
    if not features and model_columns and (scales_some or not scaler_columns):
        features = _fields_of_scaler(list(model_columns), encodings)
    may_bypass_scaler = scales_some or (features and encodings and scaler_width < model_width)
    if scaler_columns and not may_bypass_scaler:
        fields = _fields_of_scaler(scaler_columns, encodings)
        if features and list(map(name_key, features)) != list(map(name_key, fields)):
            raise NoskewError(
                f"--features differs from the scaler's own names, which are {listing(fields, 100)}"
            )
    elif features:
        fields = features
    else:
        raise NoskewError(
            f"the scaler does not name its {scaler_width} columns: "
            "name the fields in order with --features A,B,..."
        )
    _check_names(fields, encodings)

    numeric_count = len(fields) - len(encodings)
    encoded_width = numeric_count + sum(len(each.output_names) for each in encodings.values())
    scales_everything = encoded_width == scaler_width
    scales_numbers = scales_some or (encodings and scaler_width == numeric_count)
    scales_numbers = scales_numbers and encoded_width == model_width
    if not (scales_everything or scales_numbers):
        raise NoskewError(
            f"the fields make {encoded_width} columns, the scaler takes {scaler_width} and the "
            f"model {model_width}; "
            "--features lists the raw fields in the order of the model's inputs"
        )
    as_frame = isinstance(scaler, ColumnTransformer)
    if not scales_everything:
        scaler = _passing_encoded_columns(scaler, scaler_columns, fields, encodings)
    if not encodings:
        return scaler, fields
    encode = _fit_encoders(fields, encodings, as_frame)
    return make_pipeline(encode, scaler), fields


def _encoding(field: str, fitted: Any) -> _Encoding:
    if isinstance(fitted, LabelEncoder):
        levels = list(fitted.classes_)
        return _Encoding(OrdinalEncoder(categories=[levels]), levels, [[field]])
    if not isinstance(fitted, OneHotEncoder | OrdinalEncoder):
        raise NoskewError(
            f"the encoder of {shown(field)} is a {type(fitted).__name__}, "
            "not a Label-, Ordinal- or OneHotEncoder"
        )
    columns = list(getattr(fitted, "feature_names_in_", ["x0"]))
    lacks_field = len(fitted.categories_) > 1 and field not in columns
    if lacks_field or getattr(fitted, "infrequent_categories_", None):
        raise NoskewError(
            f"the encoder of {shown(field)} cannot be reproduced: "
            "it lacks that column, or buckets rare levels"
        )
    index = columns.index(field) if field in columns else 0
    levels = list(fitted.categories_[index])
    if isinstance(fitted, OrdinalEncoder):
        return _Encoding(OrdinalEncoder(categories=[levels]), levels, [[field]])
    dropped = []
    if fitted.drop_idx_ is not None and fitted.drop_idx_[index] is not None:
        dropped.append(levels[fitted.drop_idx_[index]])
    output_names = [
        [f"{field}_{level}", f"{columns[index]}_{level}", str(level)]
        for level in levels
        if level not in dropped
    ]
    encoder = OneHotEncoder(
        categories=[levels],
        drop=dropped or None,
        sparse_output=False,
        handle_unknown=fitted.handle_unknown,
    )
    return _Encoding(encoder, levels, output_names)


def _check_names(fields: list[str], encodings: dict[str, _Encoding]) -> None:
    if len(set(fields)) < len(fields) or "" in fields:
        raise NoskewError(f"the fields need names, each a different one: {listing(fields, 100)}")
    unknown = encodings.keys() - set(fields)
    if unknown:
        raise NoskewError(
            f"--encoder names {shown(min(unknown))}, and the fields are {listing(fields, 100)}"
        )


def _fields_of_scaler(columns: list[str], encodings: dict[str, _Encoding]) -> list[str]:
    """The scaler's columns, with each run of one-hot columns replaced by its field."""
    fields = list(columns)
    for field, encoding in encodings.items():
        start = _find_run(fields, encoding.output_names)
        fields[start : start + len(encoding.output_names)] = [field]
    return fields


def _find_run(columns: list[str], output_names: list[list[str]]) -> int:
    for start in range(len(columns) - len(output_names) + 1):
        if all(columns[start + step] in names for step, names in enumerate(output_names)):
            return start
    raise NoskewError(
        f"the scaler has no columns {listing(names[0] for names in output_names)} side by side; "
        "if the encoded columns bypass it, list all fields in the order of the model's inputs "
        "with --features"
    )


def _fit_encoders(fields: list[str], encodings: dict[str, _Encoding], as_frame: bool) -> Any:
    """One transformer that encodes the categories, and passes the numbers through."""
    row_count = max(len(encoding.levels) for encoding in encodings.values())
    sample = {}
    steps = []
    for index, field in enumerate(fields):
        if field in encodings:
            sample[field] = np.resize(np.array(encodings[field].levels, object), row_count).tolist()
            steps.append((f"part{index}", encodings[field].encoder, [field]))
        else:
            sample[field] = [0.0] * row_count
            steps.append((f"part{index}", "passthrough", [field]))
    transformer = ColumnTransformer(steps, sparse_threshold=0, verbose_feature_names_out=False)
    transformer.set_output(transform="pandas" if as_frame else "default")
    return transformer.fit(pd.DataFrame(sample))


def _passing_encoded_columns(
    scaler: Any, scaler_columns: list[str], fields: list[str], encodings: dict[str, _Encoding]
) -> Any:
    """A scaler that scales the numbers as `scaler` does, and leaves encoded columns as they are."""
    numeric = [field for field in fields if field not in encodings]
    if not set(scaler_columns) <= set(fields):
        raise NoskewError(
            f"the scaler's columns are {listing(scaler_columns, 100)}, "
            "which --features must include"
        )
    features, inputs = translate(scaler, scaler_columns or numeric)
    if any(each.kind != "value" or each.clip or features[each.feature].nullable for each in inputs):
        raise NoskewError(
            "a scaler beside encoders can only scale: put them all in one ColumnTransformer"
        )
    of_number = {features[each.feature].name: (each.center, each.scale) for each in inputs}
    is_min_max = type(scaler) is MinMaxScaler
    if is_min_max:  # it multiplies and adds, and trees tell that from subtracting and dividing
        statistics = zip(scaler.min_, scaler.scale_, strict=True)
        of_number = dict(zip(of_number, statistics, strict=True))
    of_column = []
    for field in fields:
        width = len(encodings[field].output_names) if field in encodings else 1
        of_column += [of_number.get(field, (0, 1))] * width
    offsets, scales = np.array(of_column, float).T
    if not is_min_max:
        return standard_scaler(offsets, scales)
    widened = MinMaxScaler().fit(np.zeros((1, len(scales))))
    widened.min_, widened.scale_ = offsets, scales
    return widened
