"""Rows for the parity check of an imported model, whose training rows are not at hand."""

from typing import Any

import numpy as np
import pandas as pd

from noskew.schema import Feature, Input

_TABLE_ROWS = 512

# The mean and the standard deviation of each input, in a model that standardises them itself.
Normalization = tuple[np.ndarray, np.ndarray]


def table(
    features: list[Feature], inputs: list[Input], normalization: Normalization | None = None
) -> pd.DataFrame:
    """Rows with every category, and with missing values. The first row is a typical one."""
    random = np.random.default_rng(0)
    distributions = _distributions(inputs, normalization)
    most_levels = max(len(feature.categories or []) + len(feature.rare) for feature in features)
    count = max(_TABLE_ROWS, most_levels + 3)
    columns = {}
    for index, feature in enumerate(features):
        if feature.categories:
            levels: list[Any] = [*feature.categories, *feature.rare]
            if feature.accepts_unseen:
                levels.append(unseen_level(levels))
            if feature.nullable:
                levels.append(np.nan)
            choices = random.permutation(count - 1) % len(levels)
            columns[feature.name] = [levels[0], *(levels[choice] for choice in choices)]
        else:
            center, scale = distributions.get(index, (0, 1))
            is_missing = feature.nullable & (random.random(count) < 0.1)
            values = np.where(is_missing, np.nan, random.normal(center, abs(scale), count))
            columns[feature.name] = [center, *values[1:]]
    return pd.DataFrame(columns)


def unseen_level(levels: list[Any]) -> Any:
    """A level of the same type as these, that is none of them."""
    texts = [level for level in levels if isinstance(level, str)]
    return "unseen " + max(texts, key=len) if texts else int(max(levels, default=0)) + 2


def _distributions(
    inputs: list[Input], normalization: Normalization | None
) -> dict[int, tuple[float, float]]:
    """Each number's centre and scale, as the scaler and any Normalization layer imply them."""
    centers = np.array([each.center for each in inputs])
    scales = np.array([each.scale for each in inputs])
    if normalization:
        centers = centers + normalization[0] * scales
        scales = scales * normalization[1]
    return {
        each.feature: (center, scale)
        for each, center, scale in zip(inputs, centers, scales, strict=True)
        if each.kind == "value"
    }
