"""All workers' counts in Prometheus's text format."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from noskew.http.service import drift_report
from noskew.http.traffic import BUCKETS, Traffic
from noskew.predictor.predictor import Predictor

_COUNTERS = {
    "rows": ("Rows answered.", ["model"]),
    "warnings": ("Warnings given, one per row and field.", ["model", "code"]),
    "failed_loads": ("Versions that were found bad.", ["model"]),
}


class Metrics(Collector):
    def __init__(self, live: list[Predictor], traffic: list[Traffic]) -> None:
        self._live, self._traffic = live, traffic

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._requests()
        yield from self._counters()
        yield from self._models()

    def _requests(self) -> Iterator[Metric]:
        totals: Counter[tuple[str, str, int]] = Counter()
        tallies: defaultdict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(BUCKETS) + 2))
        for worker in self._traffic:
            for key, tally in worker.requests.items():
                totals[key] += int(sum(tally[:-1]))
                tallies[key[:2]] += tally
        requests = CounterMetricFamily("noskew_requests", "Requests.", labels=["route", "model", "status"])
        for (route, model, status), total in sorted(totals.items()):
            requests.add_metric([route, model, str(status)], total)
        latency = HistogramMetricFamily("noskew_request_duration_seconds", "Latency.", labels=["route", "model"])
        for labels, summed in sorted(tallies.items()):
            buckets = zip([*map(str, BUCKETS), "+Inf"], summed[:-1].cumsum(), strict=True)
            latency.add_metric(labels, list(buckets), summed[-1])
        yield from (requests, latency)

    def _counters(self) -> Iterator[Metric]:
        totals = Counter({(what, live.name, ""): 0 for live in self._live for what in ("rows", "failed_loads")})
        for worker in self._traffic:
            totals.update(worker.counts)
        for name, (meaning, labels) in _COUNTERS.items():
            family = CounterMetricFamily(f"noskew_{name}", meaning, labels=labels)
            for (what, *values), total in sorted(totals.items()):
                if what == name:
                    family.add_metric(values[: len(labels)], total)
            yield family

    def _models(self) -> Iterator[Metric]:
        version = GaugeMetricFamily("noskew_live_version", "The version that answers.", labels=["model"])
        rows = GaugeMetricFamily("noskew_drift_rows", "Recent rows that drift is judged on.", labels=["model"])
        score = GaugeMetricFamily("noskew_drift_score", "Population stability index.", labels=["model", "field"])
        drifted = GaugeMetricFamily("noskew_drifted", "1 if the field has drifted.", labels=["model", "field"])
        for live in self._live:
            report = drift_report(live, self._traffic)
            version.add_metric([live.name], live.version)
            rows.add_metric([live.name], report["rows"])
            for field, found in report["features"].items():
                score.add_metric([live.name, field], found["score"])
                drifted.add_metric([live.name, field], found["drifted"])
        yield from (version, rows, score, drifted)
