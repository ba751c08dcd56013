"""Gathers the scaler's plain columns back into the fields that a client sends."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from noskew.preprocessing.columns.parts import part_name
from noskew.preprocessing.columns.quantity import QuantityType
from noskew.preprocessing.columns.types import column_type
from noskew.schema import Feature, Input
from noskew.tables.dates import iso_text
from noskew.training import statistics
from noskew.training.data import texts
from noskew.training.data.dataset import Dataset
from noskew.training.table.field_encodings import Encoding

_HISTOGRAM_ROWS = 4000  # of a text, each of which must be encoded


def gather_fields(
    dataset: Dataset, encodings: Mapping[str, Encoding], columns: list[Feature], inputs: list[Input]
) -> tuple[list[Feature], list[Input]]:
    """The manifest's features and inputs, from those of the expanded frame."""
    plain = {column.name: column for column in columns}
    features: list[Feature] = []
    origins: dict[str, tuple[int, int | None]] = {}  # of each column: its field and its part
    for name in dataset.frame:
        if name in origins:
            continue
        if name in encodings:
            feature = _encoded(dataset, name, encodings[name])
        else:
            feature = _with_units(plain[name], dataset.notations.get(name))
            origins[name] = len(features), None
        for place, part in enumerate(feature.parts):
            origins[part_name(name, part)] = len(features), place
        features.append(feature)

    gathered = []
    for each in inputs:
        column = columns[each.feature]
        field, position = origins[column.name]
        if position is None or each.kind == "missing":  # a part is missing where its field is
            gathered.append(replace(each, feature=field))
        else:
            gathered.append(
                replace(each, feature=field, part=position, fill=float(column.fill or 0))
            )
    return features, gathered


def _with_units(feature: Feature, notation: Feature | None) -> Feature:
    if notation is None:
        return feature
    feature = replace(feature, units=notation.units, decimal=notation.decimal, parts=notation.parts)
    if not feature.parts:
        return feature
    return replace(feature, example=QuantityType(feature).cell(float(feature.example or 0)))


def _encoded(dataset: Dataset, name: str, encoding: Encoding) -> Feature:
    is_text = name in dataset.texts
    column = dataset.frame[name].iloc[dataset.train]
    was_nullable = any(each.nullable for each in dataset.live_features if each.name == name)
    feature = replace(
        dataset.notations.get(name, Feature(name, "text" if is_text else "date")),
        nullable=was_nullable or bool(dataset.frame[name].isna().any()),
        missing_words=dataset.missing_words.get(name, []),
        parts=list(encoding.names),
        encoding=msgspec.to_builtins(encoding),
    )
    if is_text:
        feature = replace(feature, example=texts.example(dataset.frame[name]))
        sample = column.iloc[:: 1 + len(column) // _HISTOGRAM_ROWS]
        values = column_type(feature).read(sample.fillna("").tolist())[0][:, 0]
        return replace(feature, histogram=statistics.histogram(feature, values))
    known = dataset.frame[name].dropna()
    feature = replace(feature, range=(float(known.min()), float(known.max())))
    field = column_type(feature)
    return replace(
        feature,
        example=field.cell(known.quantile(0.5, interpolation="lower")),
        histogram=statistics.histogram(feature, column.to_numpy(float), field.drift_edges()),
    )


def as_sent(dataset: Dataset, rows: NDArray[np.intp]) -> pd.DataFrame:
    """Some rows of the frame, as a client would send them."""
    frame = dataset.frame.iloc[rows].copy()
    for name in dataset.dates:
        frame[name] = frame[name].map(iso_text, na_action="ignore").astype(object)
    for name, notation in dataset.notations.items():
        if notation.units and notation.parts:
            indicators = [frame.pop(part_name(name, part)) for part in notation.parts]
            places = np.column_stack(indicators) @ np.arange(1, len(indicators) + 1)
            field = QuantityType(notation)
            cells = [
                None if np.isnan(value) else field.cell(value, int(place))
                for value, place in zip(frame[name], places, strict=True)
            ]
            frame[name] = pd.Series(cells, frame.index, object)
    return frame
