"""Compares recent inputs with the training histograms."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noskew.schema import Feature, Schema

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
    """One worker's latest rows as float32, and the time of each as float64."""

    rows: bytes
    times: bytes


def report(schema: Schema, samples: Sequence[Sample]) -> dict[str, Any]:
    """Judge the latest rows of all workers together."""
    values = np.frombuffer(b"".join(sample.rows for sample in samples), np.float32)
    times = np.frombuffer(b"".join(sample.times for sample in samples))
    rows = values.reshape(-1, len(schema.features))[np.argsort(times)[-WINDOW:]]
    result = {"rows": len(rows), "drifted": False, "features": {}}
    if not any(feature.histogram for feature in schema.features):
        return result | {"message": "this version stores no histograms: import it with --check"}
    if len(rows) < FEWEST_ROWS:
        return result | {"message": f"too few rows to judge: {len(rows)} of at least {FEWEST_ROWS}"}
    # A row that is sent again is no new evidence.
    evidence = max(FEWEST_ROWS, len({row.tobytes() for row in rows}))
    features = {}
    for feature, column in zip(schema.features, rows.T, strict=True):
        histogram = feature.histogram
        if histogram:
            found = np.bincount(
                bins(feature, column, histogram.edges), minlength=len(histogram.counts)
            )
            features[feature.name] = _compare(np.array(histogram.counts), found, evidence)
    return result | {
        "drifted": any(each["drifted"] for each in features.values()),
        "features": features,
    }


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
