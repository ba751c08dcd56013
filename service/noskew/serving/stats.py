"""A worker's counts, in plain dictionaries."""

from bisect import bisect_left

import msgspec
import numpy as np
from numpy.typing import NDArray

from noskew.predictor.drift import Sample

LATENCY_BUCKETS = (
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1, 0.25, 0.5, 1.0, 2.5, 10.0,
)  # fmt: skip


RequestKey = tuple[str, str, str, int]  # the route, the model, its version, and the status


class Stats(msgspec.Struct):
    # The requests in each latency bucket, and then their total seconds.
    requests: dict[RequestKey, list[float]] = {}
    # By the counter's name, and the values of its labels.
    counts: dict[tuple[str, ...], float] = {}
    # By model and version.
    drift_samples: dict[tuple[str, int], Sample] = {}

    def count(self, *key: str, amount: float = 1) -> None:
        self.counts[key] = self.counts.get(key, 0) + amount

    def count_requests(self, key: RequestKey, seconds: float, count: int) -> None:
        histogram = self.requests.get(key)
        if histogram is None:
            histogram = self.requests[key] = [0.0] * (len(LATENCY_BUCKETS) + 2)
        histogram[bisect_left(LATENCY_BUCKETS, seconds)] += count
        histogram[-1] += seconds * count

    def copy(self) -> "Stats":
        requests = {key: histogram.copy() for key, histogram in self.requests.items()}
        return Stats(requests, self.counts.copy(), self.drift_samples.copy())


def latency_quantile(buckets: NDArray[np.float64], share: float) -> float:
    """In seconds, interpolated within its bucket, as Prometheus does."""
    below = np.concatenate([[0], buckets[:-1].cumsum()])
    return float(np.interp(share * buckets.sum(), below, [0, *LATENCY_BUCKETS]))
