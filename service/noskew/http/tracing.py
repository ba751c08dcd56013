"""Sends an OpenTelemetry span for each request that takes rows, if OTEL_* variables ask for it.

FastAPI's own telemetry never sees the fast lane, and puts query strings into its spans. These
spans are made from the record of a finished request instead, and so are the same on both ways.
"""

import logging
import os
import threading
import time

from noskew import __version__
from noskew.serving.record import RequestRecord

_LONGEST_CLOSE = 2.0  # seconds; a collector that is down must not hold up a stop

log = logging.getLogger("noskew")


def _variable(*names: str) -> str:
    """The first of these that is set."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), "")


def from_environment() -> "Tracing | None":
    """A cluster may set the variables for every pod, so what cannot be done is only a warning."""
    exporter = _variable("OTEL_TRACES_EXPORTER").lower()
    endpoint = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    is_disabled = exporter == "none" or _variable("OTEL_SDK_DISABLED").lower() == "true"
    if is_disabled or not (exporter or endpoint):
        return None
    if exporter not in ("", "otlp") or protocol not in ("", "http/protobuf"):
        log.warning("no traces are sent: only the exporter otlp over http/protobuf is supported")
        return None
    try:
        return Tracing()
    except ModuleNotFoundError:
        log.warning("no traces are sent: they need noskew's extra `otel` (pip install '.[otel]')")
    except ValueError as error:
        log.warning("no traces are sent: an OTEL_* variable is wrong: %s", error)
    return None


class Tracing:
    """One for each worker. The SDK's own thread sends the spans, from a queue of limited length."""

    def __init__(self) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        defaults = Resource.create({"service.name": "noskew", "service.version": __version__})
        resource = defaults.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("noskew", __version__)
        self._propagator = propagate.get_global_textmap()
        self._server_kind, self._error_status = trace.SpanKind.SERVER, trace.StatusCode.ERROR

    def request_finished(self, record: RequestRecord) -> None:
        if not record.headers:
            return
        ended = time.time_ns()
        started = ended - int((time.perf_counter() - record.started) * 1e9)
        name, attributes = f"{record.method} {record.route}", _attributes(record)
        deployment = record.deployment
        versions = record.versions(deployment.model.predictor.version) if deployment else None
        for at, headers in enumerate(record.headers):
            carrier = {
                key.decode("latin-1"): text.decode("latin-1") for key, text in headers.items()
            }
            caller = self._propagator.extract(carrier)
            span = self._tracer.start_span(name, caller, self._server_kind, start_time=started)
            if not span.is_recording():  # the sampler has passed it over
                continue
            span.set_attributes(attributes)
            span.set_attribute("noskew.request_id", record.request_ids[at].decode())
            if record.status == 200:
                span.set_attribute("noskew.rows", record.rows_of_each()[at])
            if versions:
                span.set_attribute("noskew.version", versions[at])
            if record.status >= 500:
                span.set_status(self._error_status)
            span.end(ended)

    def close(self) -> None:
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_LONGEST_CLOSE)


def _attributes(record: RequestRecord) -> dict[str, str | int]:
    """They hold nothing of a request's body, query or answer."""
    attributes: dict[str, str | int] = {
        "http.request.method": record.method,
        "http.route": record.route,
        "http.response.status_code": record.status,
    }
    if record.deployment:
        attributes["noskew.model"] = record.deployment.model.name
    return attributes
