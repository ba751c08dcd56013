"""All workers' counts in Prometheus's text format."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from noskew.predictor.predictor import Predictor
from noskew.serving.service import drift_report
from noskew.serving.stats import LATENCY_BUCKETS, Stats

# Each counter's help text and labels.
_COUNTERS = {
    "rows": ("Rows answered.", ["model"]),
    "batches": ("Calls of the network that answered those rows.", ["model"]),
    "warnings": ("Warnings given, one per row and field.", ["model", "code"]),
    "failed_loads": ("Versions that were found bad.", ["model"]),
    "fast_lane_requests": ("Requests that were answered without FastAPI.", []),
    "dropped_log_lines": ("Log lines that standard error had no room for.", []),
}


class Metrics(Collector):
    def __init__(self, live: list[Predictor], workers: list[Stats]) -> None:
        self._live, self._workers = live, workers

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._requests()
        yield from self._counters()
        yield from self._models()

    def _requests(self) -> Iterator[Metric]:
        totals: Counter[tuple[str, str, int]] = Counter()
        histograms: defaultdict[tuple[str, str], np.ndarray] = defaultdict(
            lambda: np.zeros(len(LATENCY_BUCKETS) + 2)
        )
        for worker in self._workers:
            for (route, model, status), histogram in worker.requests.items():
                totals[route, model, status] += int(sum(histogram[:-1]))
                histograms[route, model] += histogram
        requests = CounterMetricFamily(
            "noskew_requests", "Requests.", labels=["route", "model", "status"]
        )
        for (route, model, status), total in sorted(totals.items()):
            requests.add_metric([route, model, str(status)], total)
        latency = HistogramMetricFamily(
            "noskew_request_duration_seconds", "Latency.", labels=["route", "model"]
        )
        bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
        for labels, summed in sorted(histograms.items()):
            latency.add_metric(
                labels, list(zip(bounds, summed[:-1].cumsum(), strict=True)), summed[-1]
            )
        yield from (requests, latency)

    def _counters(self) -> Iterator[Metric]:
        totals: Counter[tuple[str, str, str]] = Counter()
        for live in self._live:  # so that these are there from the start
            totals["rows", live.name, ""] = totals["failed_loads", live.name, ""] = 0
        for worker in self._workers:
            totals.update(worker.counts)
        families = {
            name: CounterMetricFamily(f"noskew_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _COUNTERS.items()
        }
        for (name, *label_values), total in sorted(totals.items()):
            label_count = len(_COUNTERS[name][1])
            families[name].add_metric(label_values[:label_count], total)
        yield from families.values()

    def _models(self) -> Iterator[Metric]:
        version = GaugeMetricFamily(
            "noskew_live_version", "The version that answers.", labels=["model"]
        )
        rows = GaugeMetricFamily(
            "noskew_drift_rows", "Recent rows that drift is judged on.", labels=["model"]
        )
        score = GaugeMetricFamily(
            "noskew_drift_score", "Population stability index.", labels=["model", "field"]
        )
        drifted = GaugeMetricFamily(
            "noskew_drifted", "1 if the field has drifted.", labels=["model", "field"]
        )
        for live in self._live:
            report = drift_report(live, self._workers)
            version.add_metric([live.name], live.version)
            rows.add_metric([live.name], report["rows"])
            for field, verdict in report["features"].items():
                score.add_metric([live.name, field], verdict["score"])
                drifted.add_metric([live.name, field], verdict["drifted"])
        yield from (version, rows, score, drifted)
