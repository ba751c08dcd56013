"""Fits a table's scaler, from stock scikit-learn parts, on the training rows alone."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from noskew.errors import NoskewError, shown
from noskew.progress import say
from noskew.schema import Feature, Input, Label
from noskew.training import statistics
from noskew.training.data.dataset import Dataset, in_order
from noskew.training.data.levels import MOST_LEVELS, RARE
from noskew.training.translate import MISSING_LEVEL, translate


def fit_scaler(
    dataset: Dataset, add_missing_indicators: bool
) -> tuple[Any, list[Feature], list[Input]]:
    """The fitted transformer, and the same in the manifest's terms.

    Its outputs are the numbers, then the one-hot categories, then any missing-value indicators.
    """
    frame = dataset.frame
    rows = frame.iloc[dataset.train]
    for name in frame:
        if rows[name].isna().all():
            raise NoskewError(
                f"the column {shown(name)} is empty in the training rows: leave it out with --drop"
            )
    has_missing = frame.isna().any()
    numeric = [name for name in frame if name not in dataset.categorical]

    parts: list[tuple[Any, list[str]]] = [(SimpleImputer(strategy="median"), numeric)]
    rare_levels = {}
    for name in dataset.categorical:
        encoder, rare_levels[name] = _one_hot_encoder(frame[name], rows[name])
        parts.append((encoder, [name]))
    if add_missing_indicators:
        incomplete = [name for name in numeric if has_missing[name]]
        parts.append((MissingIndicator(features="all"), incomplete))

    standardiser = StandardScaler()
    scaler = standardiser
    if dataset.categorical or has_missing.any():
        named = [
            (f"part{index}", step, names) for index, (step, names) in enumerate(parts) if names
        ]
        scaler = make_pipeline(ColumnTransformer(named, sparse_threshold=0), standardiser)
    with warnings.catch_warnings(action="ignore"):
        scaler.fit(rows)
    _recentre_on_median(standardiser, rows[numeric])

    translated, inputs = translate(scaler, list(frame))
    features = []
    for feature in translated:
        nullable = bool(has_missing[feature.name])
        feature = replace(
            feature,
            nullable=nullable,
            fill=feature.fill if nullable else None,
            rare=rare_levels.get(feature.name, []),
            missing_words=dataset.missing_words.get(feature.name, []),
        )
        features.append(statistics.with_statistics(feature, rows[feature.name]))
    return scaler, features, inputs


def _recentre_on_median(scaler: StandardScaler, numbers: pd.DataFrame) -> None:
    """Centre a column on its median if a placeholder such as 999999999 drags its mean far off.

    Centred on such a mean, the ordinary values would lose their digits in float32.
    """
    for index, (name, column) in enumerate(numbers.items()):
        low, median, high = column.quantile([0.1, 0.5, 0.9])
        if high > low and abs(scaler.mean_[index] - median) > 30 * (high - low):
            scaler.mean_[index] = median
            extreme = column[(column - median).abs().idxmax()]
            say(
                f"warning: {name} has extreme values such as {extreme:.10g}; "
                "if they stand for missing values, leave those cells empty"
            )


def _one_hot_encoder(column: pd.Series, training_rows: pd.Series) -> tuple[Any, list[Label]]:
    """An encoder with one output per common level, and the rare levels, which get all zeros."""
    counts = training_rows.value_counts()
    levels = in_order(column)
    by_count = sorted(levels, key=lambda level: -counts.get(level, 0))[:MOST_LEVELS]
    common = {level for level in by_count if counts.get(level, 0) >= RARE} or set(by_count[:1])
    categories = [level for level in levels if level in common]
    rare = [level for level in levels if level not in common]
    is_text = column.dtype == object
    has_missing = column.isna().any()
    if has_missing:
        categories.append(MISSING_LEVEL if is_text else np.nan)
    encoder = OneHotEncoder(
        categories=[categories], handle_unknown="ignore" if rare else "error", sparse_output=False
    )
    if is_text and has_missing:
        imputer = SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=MISSING_LEVEL)
        return make_pipeline(imputer, encoder), rare
    return encoder, rare
