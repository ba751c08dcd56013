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
from noskew.preprocessing.columns.types import column_type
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
    In a retrain, it takes every missing value and category that the live version takes.
    """
    frame = dataset.frame
    rows = frame.iloc[dataset.train]
    for name in frame:
        if rows[name].isna().all():
            raise NoskewError(
                f"the column {shown(name)} is empty in the training rows: leave it out with --drop"
            )
    has_missing = frame.isna().any()
    nullable = {name: bool(has_missing[name]) or _was_nullable(name, dataset) for name in frame}
    live = {feature.name: feature for feature in dataset.live_features}
    numeric = [name for name in frame if name not in dataset.categorical]

    parts: list[tuple[Any, list[str]]] = [(SimpleImputer(strategy="median"), numeric)]
    rare_levels = {}
    for name in dataset.categorical:
        common, rare_levels[name] = _common_and_rare(frame[name], rows[name])
        ignores_unknown = bool(rare_levels[name]) or name in live
        encoder = _one_hot_encoder(frame[name], common, nullable[name], ignores_unknown)
        parts.append((encoder, [name]))
    if add_missing_indicators:
        incomplete = [name for name in numeric if has_missing[name]]
        parts.append((MissingIndicator(features="all"), incomplete))

    standardiser = StandardScaler()
    scaler = standardiser
    if dataset.categorical or any(nullable.values()):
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
        feature = replace(
            feature,
            nullable=nullable[feature.name],
            fill=feature.fill if nullable[feature.name] else None,
            rare=rare_levels.get(feature.name, []),
            missing_words=dataset.missing_words.get(feature.name, []),
        )
        if feature.categories and not feature.rare and feature.name in live:
            feature = replace(feature, accepts_unseen=_takes_more(live[feature.name], feature))
        features.append(statistics.with_statistics(feature, rows[feature.name]))
    return scaler, features, inputs


def _was_nullable(column: str, dataset: Dataset) -> bool:
    """Whether the live version takes a missing value in this field, or in the one it is part of."""
    return any(
        feature.nullable and (column == feature.name or column.startswith(f"{feature.name}["))
        for feature in dataset.live_features
    )


def _takes_more(live: Feature, new: Feature) -> bool:
    """Whether the live version answers a category that is unknown to the new one."""
    if live.rare or live.accepts_unseen:
        return True
    field = column_type(new)
    values = field.read(live.categories or [])[0]
    return not np.isin(values, field.known_values()[: len(new.categories or ())]).all()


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


def _common_and_rare(
    column: pd.Series, training_rows: pd.Series
) -> tuple[list[Label], list[Label]]:
    counts = training_rows.value_counts()
    levels = in_order(column)
    by_count = sorted(levels, key=lambda level: -counts.get(level, 0))[:MOST_LEVELS]
    common = {level for level in by_count if counts.get(level, 0) >= RARE} or set(by_count[:1])
    return [x for x in levels if x in common], [x for x in levels if x not in common]


def _one_hot_encoder(
    column: pd.Series, levels: list[Label], nullable: bool, ignores_unknown: bool
) -> Any:
    """It has one output for each of the levels. An unknown level gets all zeros, or is refused."""
    is_text = column.dtype == object
    missing_level = [MISSING_LEVEL if is_text else np.nan] if nullable else []
    encoder = OneHotEncoder(
        categories=[[*levels, *missing_level]],
        handle_unknown="ignore" if ignores_unknown else "error",
        sparse_output=False,
    )
    if is_text and nullable:
        imputer = SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=MISSING_LEVEL)
        return make_pipeline(imputer, encoder)
    return encoder
