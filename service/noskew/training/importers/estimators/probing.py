"""Made-up rows for the parity check, at and beside the thresholds of the model's trees.

Random rows almost never lie on a threshold, and real ones do.
"""

import numpy as np
import pandas as pd

from noskew.predictor.network import Network
from noskew.schema import Feature
from noskew.training.importers.estimators.columns import Field
from noskew.training.importers.estimators.features import usual_value
from noskew.training.importers.synthetic_rows import unseen_level

_ROWS = 1000
_UNUSUAL_SHARE = 0.08  # of each field's values are missing, and as many are unseen levels
_HALVINGS = 64  # down to neighbouring values of float64
_INEXACT_HALVINGS = 20  # after a logarithm, say, the last digits depend on the processor


def made_up_rows(
    network: Network, fields: list[Field], features: list[Feature], is_exact: bool
) -> pd.DataFrame:
    """With every level, and whatever missing values and unseen levels the features accept."""
    random = np.random.default_rng(0)
    count = max(_ROWS, *(len(feature.categories or ()) for feature in features))
    inputs = np.column_stack(
        [_values(field, each, count, random) for field, each in zip(fields, features, strict=True)]
    )
    split = [
        place
        for place, (field, feature) in enumerate(zip(fields, features, strict=True))
        if field.thresholds and feature.categories is None
    ]
    if split:
        halvings = _HALVINGS if is_exact else _INEXACT_HALVINGS
        places = random.choice(split, _ROWS // 2)
        inputs = np.concatenate([inputs, *_beside_jumps(network, inputs, places, halvings)])
    return as_frame(answered(network, inputs), features)


def usual_rows(network: Network, fields: list[Field], features: list[Feature]) -> pd.DataFrame:
    """A few rows that the graph answers, with the features' own examples first if it does."""
    random = np.random.default_rng(0)
    pairs = zip(fields, features, strict=True)
    inputs = np.column_stack([_values(field, feature, 100, random) for field, feature in pairs])
    inputs[0] = [0 if each.categories else each.example for each in features]
    return as_frame(answered(network, inputs), features)


def answered(network: Network, inputs: np.ndarray) -> np.ndarray:
    """Without rows for which the model is undefined, as the logarithm of a negative number is."""
    is_answered = np.isfinite(network(inputs)[0]).all(axis=1)
    return inputs[is_answered] if is_answered.any() else inputs


def _values(field: Field, feature: Feature, count: int, random: np.random.Generator) -> np.ndarray:
    """As the graph takes them: numbers, or the positions of levels."""
    is_missing = feature.nullable & (random.random(count) < _UNUSUAL_SHARE)
    if feature.categories is not None:
        level_count = len(feature.categories)
        is_unseen = feature.accepts_unseen & (random.random(count) < _UNUSUAL_SHARE)
        values = np.where(is_unseen, level_count, random.integers(level_count, size=count))
        values = np.where(is_missing, np.nan, values)
        values[:level_count] = np.arange(level_count)[:count]
        return values
    if field.levels:
        values = random.choice(np.array(field.levels, float), count)
    elif sum(map(len, field.thresholds)):
        at = random.choice(np.concatenate(field.thresholds), count)
        beside = [np.nextafter(at, np.inf), np.nextafter(at, -np.inf), at.round(), at.round(2)]
        options = np.array([at, at, *beside, at * random.normal(1, 0.1, count)])
        values = options[random.integers(len(options), size=count), np.arange(count)]
    else:
        center = usual_value(field)
        values = random.normal(*(field.spread or (center, max(1, abs(center) / 3))), count)
    if not field.levels:
        values[random.random(count) < _UNUSUAL_SHARE / 4] = 0  # missing, to some models
    return np.where(is_missing, np.nan, values)


def _beside_jumps(
    network: Network, inputs: np.ndarray, places: np.ndarray, halvings: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that differ by the least amount in one field, and get different answers.

    If the original agrees on both, its threshold is at exactly the same value. Bisection finds
    them in the field's own units, through whatever steps come before the trees.
    """
    rows = np.arange(len(places))
    low, high = inputs[rows], inputs[rows]
    high[rows, places] = inputs[len(places) + rows, places]
    at_low, at_high = network(low)[0], network(high)[0]
    differs = (at_low != at_high).any(axis=1) & ~np.isnan(low + high)[rows, places]
    low, high, at_low, at_high = low[differs], high[differs], at_low[differs], at_high[differs]
    for _ in range(halvings if differs.any() else 0):
        middle = (low + high) / 2
        at_middle = network(middle)[0]
        is_lower = np.abs(at_middle - at_low).sum(axis=1) > np.abs(at_high - at_middle).sum(axis=1)
        high[is_lower], at_high[is_lower] = middle[is_lower], at_middle[is_lower]
        low[~is_lower], at_low[~is_lower] = middle[~is_lower], at_middle[~is_lower]
    return low, high


def as_frame(inputs: np.ndarray, features: list[Feature]) -> pd.DataFrame:
    columns = {}
    for feature, values in zip(features, inputs.T, strict=True):
        if feature.categories is None:
            columns[feature.name] = pd.Series(values)
        else:
            levels = [*feature.categories, unseen_level(feature.categories), np.nan]
            positions = np.nan_to_num(values, nan=-1).astype(int)
            columns[feature.name] = pd.Series(np.array(levels, object)[positions], dtype=object)
    return pd.DataFrame(columns)
