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
from noskew.serving.stats import LATENCY_BUCKETS, RequestKey, Stats

_RIVAL = ["model", "version", "role", "live_version"]
# Each counter's help text and labels.
_COUNTERS = {
    "rows": ("Rows answered.", ["model", "version"]),
    "batches": ("Calls of the network that answered those rows.", ["model", "version"]),
    "warnings": ("Warnings given, one per row and field.", ["model", "version", "code"]),
    "compared_rows": ("Rows that both the live version and another one scored.", _RIVAL),
    "disagreement": ("Of those, rows with another class; or their absolute differences.", _RIVAL),
    "failed_rows": ("Rows that a canary or a shadow could not answer.", _RIVAL),
    "dropped_rows": ("Rows that a shadow had no time for.", _RIVAL),
    "failed_loads": ("Versions that were found bad.", ["model"]),
    "fast_lane_requests": ("Requests that were answered without FastAPI.", []),
    "dropped_log_rows": ("Rows that the prediction log had no time or room for.", ["model"]),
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
        totals: Counter[RequestKey] = Counter()
        histograms: defaultdict[tuple[str, str, str], np.ndarray] = defaultdict(
            lambda: np.zeros(len(LATENCY_BUCKETS) + 2)
        )
        for worker in self._workers:
            for key, histogram in worker.requests.items():
                totals[key] += int(sum(histogram[:-1]))
                histograms[key[:-1]] += histogram
        requests = CounterMetricFamily(
            "noskew_requests", "Requests.", labels=["route", "model", "version", "status"]
        )
        for (route, model, version, status), total in sorted(totals.items()):
            requests.add_metric([route, model, version, str(status)], total)
        latency = HistogramMetricFamily(
            "noskew_request_duration_seconds", "Latency.", labels=["route", "model", "version"]
        )
        bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
        for labels, summed in sorted(histograms.items()):
            latency.add_metric(
                labels, list(zip(bounds, summed[:-1].cumsum(), strict=True)), summed[-1]
            )
        yield from (requests, latency)

    def _counters(self) -> Iterator[Metric]:
        totals: Counter[tuple[str, ...]] = Counter()
        for live in self._live:  # so that these are there from the start
            totals["rows", live.name, str(live.version)] = totals["failed_loads", live.name] = 0
        for worker in self._workers:
            totals.update(worker.counts)
        families = {
            name: CounterMetricFamily(f"noskew_{name}", meaning, labels=labels)
            for name, (meaning, labels) in _COUNTERS.items()
        }
        for (name, *label_values), total in sorted(totals.items()):
            families[name].add_metric(label_values, total)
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
        predictions = GaugeMetricFamily(
            "noskew_predictions_drifted", "1 if the predictions have drifted.", labels=["model"]
        )
        for live in self._live:
            report = drift_report(live, self._workers)
            version.add_metric([live.name], live.version)
            rows.add_metric([live.name], report["rows"])
            for field, verdict in report["features"].items():
                score.add_metric([live.name, field], verdict["score"])
                drifted.add_metric([live.name, field], verdict["drifted"])
            if "prediction" in report:
                predictions.add_metric([live.name], report["prediction"]["drifted"])
        yield from (version, rows, score, drifted, predictions)
