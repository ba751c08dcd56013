"""Compares recent inputs and predictions with the training histograms."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.predictor import Predictor
from noskew.schema import Feature

WINDOW = 2000
FEWEST_ROWS = 50
_SHIFT = 0.25  # the customary population stability index of a large shift
_Z = 3.7  # chance alone passes the noise threshold once in 10,000 times


def bins(
    feature: Feature, column: NDArray[np.floating], edges: Sequence[float]
) -> NDArray[np.int64]:
    """The histogram bin of each number, or position of a category; gaps are last."""
    gaps = np.isnan(column)
    if feature.categories is not None:
        return np.where(gaps, len(feature.categories) + 1, column).astype(np.int64)
    found = np.searchsorted(np.array(edges, np.float32), column.astype(np.float32))
    return np.where(gaps, len(edges) + 1, found)


class Sample(NamedTuple):
    """One worker's latest rows with their predictions as float32, and their times as float64."""

    rows: bytes
    times: bytes


def report(predictor: Predictor, samples: Sequence[Sample]) -> dict[str, Any]:
    """Judge the latest rows of all workers together. `drifted` is about the inputs alone."""
    manifest = predictor.manifest
    values = np.frombuffer(b"".join(sample.rows for sample in samples), np.float32)
    times = np.frombuffer(b"".join(sample.times for sample in samples))
    rows = values.reshape(-1, len(manifest.features) + 1)[np.argsort(times)[-WINDOW:]]
    result: dict[str, Any] = {"rows": len(rows), "drifted": False, "features": {}}
    if not any(feature.histogram for feature in manifest.features):
        return result | {"message": "this version stores no histograms: import it with --check"}
    if len(rows) < FEWEST_ROWS:
        return result | {"message": f"too few rows to judge: {len(rows)} of at least {FEWEST_ROWS}"}
    # A row that is sent again is no new evidence.
    evidence = max(FEWEST_ROWS, len({row.tobytes() for row in rows}))
    for field, column in zip(predictor.reader.types, rows.T[:-1], strict=True):
        if field.feature.histogram:
            result["features"][field.name] = _judge(field.feature, column, evidence, field.shown)
    result["drifted"] = any(each["drifted"] for each in result["features"].values())
    if manifest.prediction_histogram:
        classes, histogram = manifest.classes or None, manifest.prediction_histogram
        prediction = Feature("prediction", "number", categories=classes, histogram=histogram)
        result["prediction"] = _judge(prediction, rows[:, -1], evidence, "{:.10g}".format)
    return result


def _judge(
    feature: Feature, column: NDArray[np.floating], evidence: int, shown: Callable[[float], str]
) -> dict[str, Any]:
    """The verdict, and the bins that have any row."""
    assert feature.histogram
    trained, edges = np.array(feature.histogram.counts), feature.histogram.edges
    recent = np.bincount(bins(feature, column, edges), minlength=len(trained))
    if feature.categories is not None:
        names = [*map(str, feature.categories), "other", "missing"]
    else:
        texts = [shown(float(f"{edge:.6g}") if abs(edge) < 1e6 else edge) for edge in edges]
        names = [*_range_names(texts), "missing"]
    used = np.flatnonzero(trained + recent)
    return _compare(trained, recent, evidence) | {
        "bins": [names[at] for at in used],
        "trained": trained[used].tolist(),
        "recent": recent[used].tolist(),
    }


def _range_names(edges: list[str]) -> list[str]:
    if not edges:
        return ["any"]
    between = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *between, f"over {edges[-1]}"]


def _compare(trained: NDArray[np.int64], found: NDArray[np.int64], evidence: int) -> dict[str, Any]:
    """The population stability index, against a threshold that allows for sampling noise."""
    used = trained + found > 0
    noise = 1 / evidence + 1 / trained.sum()
    expected, actual = (counts[used] / counts.sum() + noise / 2 for counts in (trained, found))
    score = float((actual - expected) @ np.log(actual / expected))
    freedom = max(1, int(used.sum()) - 1)
    # The quantile, by Wilson and Hilferty's approximation.
    chi_squared = freedom * (1 - 2 / (9 * freedom) + _Z * math.sqrt(2 / (9 * freedom))) ** 3
    threshold = max(_SHIFT, float(chi_squared * noise))
    return {
        "score": round(score, 4),
        "threshold": round(threshold, 4),
        "drifted": score > threshold,
    }
