"""Probes: made-up rows that are stored with their answers, and replayed when a version loads."""

from typing import Any

from noskew.artifact.manifest import Manifest, Probe
from noskew.predictor.card import example
from noskew.predictor.predictor import Predictor
from noskew.schema import Feature

_VARIATIONS = 3  # of the example row; the last has a missing value wherever one is allowed


def make_probes(predictor: Predictor) -> list[Probe]:
    rows = _probe_rows(predictor.manifest)
    outputs = predictor.answer(rows).outputs.tolist()
    return [Probe(row, output) for row, output in zip(rows, outputs, strict=True)]


def _probe_rows(manifest: Manifest) -> list[list[Any]]:
    if manifest.image:
        return [example(manifest)["pixels"]]
    example_row = list(example(manifest).values())
    rows = [example_row]
    for variation in range(1, _VARIATIONS + 1):
        row: list[Any] = []
        for column, feature in enumerate(manifest.features):
            if feature.nullable and variation == _VARIATIONS:
                row.append(None)
            else:
                row.append(_varied_value(feature, example_row[column], column + variation))
        rows.append(row)
    return rows


def _varied_value(feature: Feature, example_value: Any, choice: int) -> Any:
    """One of the categories, or the middle of one quarter of the range."""
    if feature.categories:
        return feature.categories[choice % len(feature.categories)]
    low, high = feature.range or (float(example_value) * 0.9, float(example_value) * 1.1 + 0.1)
    return low + (high - low) * (choice % 4 + 0.5) / 4
