"""Fits a table's scaler, from stock scikit-learn parts, on the training rows alone."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from noskew.errors import NoskewError, shown
from noskew.progress import say
from noskew.schema import Feature, Input, Label
from noskew.training import statistics
from noskew.training.data.columns import RARE
from noskew.training.data.dataset import Dataset, in_order
from noskew.training.translate import GAP_LEVEL, translate

_MOST_LEVELS = 200  # the less common ones count as rare


def fit(data: Dataset, mark_gaps: bool) -> tuple[Any, list[Feature], list[Input]]:
    """The network's inputs are the numbers first, then the categories, then any marks of gaps."""
    frame, rows = data.frame, data.frame.iloc[data.train]
    gappy = frame.isna().any()
    numeric = [name for name in frame if name not in data.categorical]
    if empty := [name for name in frame if rows[name].isna().all()]:
        raise NoskewError(f"the column {shown(empty[0])} is empty in the training rows: leave it out with --drop")
    parts: list[tuple[Any, list[str]]] = [(SimpleImputer(strategy="median"), numeric)]
    rare = {}
    for name in data.categorical:
        encoder, rare[name] = _encoder(frame[name], rows[name])
        parts.append((encoder, [name]))
    if mark_gaps:
        parts.append((MissingIndicator(features="all"), [name for name in numeric if gappy[name]]))
    scaler = StandardScaler()
    if data.categorical or gappy.any():
        named = [(f"part{at}", step, columns) for at, (step, columns) in enumerate(parts) if columns]
        scaler = make_pipeline(ColumnTransformer(named, sparse_threshold=0), scaler)
    with warnings.catch_warnings(action="ignore"):
        scaler.fit(rows)
    _recentre(scaler[-1] if isinstance(scaler, Pipeline) else scaler, rows[numeric])
    features, inputs = translate(scaler, list(frame))
    features = [
        replace(
            each,
            nullable=bool(gappy[each.name]),
            fill=each.fill if gappy[each.name] else None,
            rare=rare.get(each.name, []),
        )
        for each in features
    ]
    return scaler, [statistics.described(each, rows[each.name]) for each in features], inputs


def _recentre(scaler: StandardScaler, numbers: pd.DataFrame) -> None:
    """Where a placeholder such as 999999999 drags the mean far off, float32 would lose the usual values' digits."""
    for at, (name, column) in enumerate(numbers.items()):
        low, middle, high = column.quantile([0.1, 0.5, 0.9])
        if abs(scaler.mean_[at] - middle) > 30 * (high - low) > 0:
            scaler.mean_[at] = middle
            extreme = column[(column - middle).abs().idxmax()]
            say(
                f"warning: {name} has extreme values such as {extreme:.10g}; if they mark gaps, leave those cells empty"
            )


def _encoder(everywhere: pd.Series, training: pd.Series) -> tuple[Any, list[Label]]:
    """One input per usual level. The "other" bucket is the row of zeros that any other level gets."""
    counts, levels = training.value_counts(), in_order(everywhere)
    ranked = sorted(levels, key=lambda level: -counts.get(level, 0))[:_MOST_LEVELS]
    usual = {level for level in ranked if counts.get(level, 0) >= RARE} or set(ranked[:1])
    is_text, gaps = everywhere.dtype == object, bool(everywhere.isna().any())
    categories = [level for level in levels if level in usual] + [GAP_LEVEL if is_text else np.nan] * gaps
    rare = [level for level in levels if level not in usual]
    encoder = OneHotEncoder(categories=[categories], handle_unknown="ignore" if rare else "error", sparse_output=False)
    if is_text and gaps:
        return make_pipeline(
            SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=GAP_LEVEL), encoder
        ), rare
    return encoder, rare
