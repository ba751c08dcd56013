"""The manifest's features, from what the conversion and the model itself show of the fields."""

from collections import defaultdict

import numpy as np
import pandas as pd
from msgspec.structs import replace

from noskew.schema import Feature
from noskew.training import statistics
from noskew.training.importers.estimators.columns import Field
from noskew.training.importers.estimators.original import Original
from noskew.training.importers.synthetic_rows import unseen_level
from noskew.training.translate import type_of_levels


def plain_feature(field: Field) -> Feature:
    """It takes no missing value and no unseen level yet."""
    if field.is_category and field.levels:
        fill = field.fill if field.fill in field.levels else None
        kind = type_of_levels(field.levels)
        return Feature(field.name, kind, field.levels[0], fill=fill, categories=field.levels)
    dtype = str(field.dtype).lower()
    if dtype.startswith("bool"):  # a level's position is then its value
        fill = None if field.fill not in (0, 1) else bool(field.fill)
        return Feature(field.name, "boolean", False, fill=fill, categories=[False, True])
    if dtype.startswith(("int", "uint")):
        return Feature(field.name, "integer", round(usual_value(field)), fill=field.fill)
    return Feature(field.name, "number", statistics.rounded(usual_value(field)), fill=field.fill)


def usual_value(field: Field) -> float:
    if field.levels:
        return float(field.levels[0])
    if sum(map(len, field.thresholds)):
        thresholds = np.concatenate(field.thresholds)
        median = float(np.median(thresholds))
        lie_between_whole_numbers = np.allclose(2 * thresholds, (2 * thresholds).round())
        return float(np.floor(median + 1e-6)) if lie_between_whole_numbers else median
    if isinstance(field.fill, int | float) and not field.spread:
        return field.fill
    return field.spread[0] if field.spread else 1.0


def with_what_it_accepts(
    original: Original, fields: list[Field], features: list[Feature], row: pd.DataFrame
) -> list[Feature]:
    """Ask the model whether it answers a row with a missing value, or with an unseen level."""

    def answers(changes: dict[str, object]) -> bool:
        return original.answers(row.assign(**changes))

    # Numbers that go through the same steps fare alike, and a wide table has many.
    groups = defaultdict(list)
    for field in fields:
        groups[field.name if field.levels else frozenset(field.steps)].append(field.name)
    nullable = set()
    for names in groups.values():
        if answers(dict.fromkeys(names, np.nan)):
            nullable.update(names)

    accepting = []
    for field, feature in zip(fields, features, strict=True):
        feature = replace(feature, nullable=field.name in nullable)
        if feature.categories is None and feature.example != row[field.name].iloc[0]:
            feature = replace(
                feature, example=float(row[field.name].iloc[0])
            )  # one that it answers
        has_more_levels = field.is_category and feature.type != "boolean"
        if has_more_levels and answers({field.name: unseen_level(field.levels or [])}):
            feature = replace(feature, accepts_unseen=True, case_sensitive=True)
        accepting.append(feature)
    return accepting
