"""A worker's counts, in plain dictionaries."""

from bisect import bisect_left

import msgspec

from noskew.predictor.drift import Sample

LATENCY_BUCKETS = (
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1, 0.25, 0.5, 1.0, 2.5, 10.0,
)  # fmt: skip


class Stats(msgspec.Struct):
    # By route, model and status: the requests in each latency bucket, then their total seconds.
    requests: dict[tuple[str, str, int], list[float]] = {}
    # By counter, model and warning code; "" where a counter has no such label.
    counts: dict[tuple[str, str, str], int] = {}
    # By model and version.
    drift_samples: dict[tuple[str, int], Sample] = {}

    def count(self, counter: str, model: str = "", code: str = "", amount: int = 1) -> None:
        key = counter, model, code
        self.counts[key] = self.counts.get(key, 0) + amount

    def count_requests(
        self, route: str, model: str, status: int, seconds: float, count: int
    ) -> None:
        histogram = self.requests.get((route, model, status))
        if histogram is None:
            histogram = self.requests[route, model, status] = [0.0] * (len(LATENCY_BUCKETS) + 2)
        histogram[bisect_left(LATENCY_BUCKETS, seconds)] += count
        histogram[-1] += seconds * count

    def copy(self) -> "Stats":
        requests = {key: histogram.copy() for key, histogram in self.requests.items()}
        return Stats(requests, self.counts.copy(), self.drift_samples.copy())
