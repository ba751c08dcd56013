"""Spans, as a collector on loopback gets them."""

import os
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from noskew.http import tracing
from noskew.http.access import Access
from noskew.http.server.lane_heads import HeadReader
from noskew.http.server.settings import Settings
from support import CAR, SHIPPED, Server, free_port
from wire import post, together

PARENT = "00f067aa0ba902b7"


def traced(number, is_sampled=True):
    return {"traceparent": f"00-{number:032x}-{PARENT}-0{int(is_sampled)}"}


@contextmanager
def collector():
    """Yields its URL, and the list of the bodies that it has got."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", bodies
        listening.shutdown()


def exports_in(bodies):
    return [x for body in bodies for x in ExportTraceServiceRequest.FromString(body).resource_spans]


def spans_in(bodies):
    sent = exports_in(bodies)
    spans = [span for each in sent for scope in each.scope_spans for span in scope.spans]
    return sorted(spans, key=lambda span: span.trace_id)


def attributes(span):
    return {x.key: x.value.string_value or x.value.int_value for x in span.attributes}


def test_predictions_of_every_worker_join_their_callers_traces(monkeypatch):
    path = "/models/car-price/predict"
    with collector() as (url, bodies):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        with Server(SHIPPED, "--workers", 2) as server:
            for number in range(1, 9):  # each on a new connection, which the workers take in turn
                headers = traced(number) | {"x-request-id": f"call-{number}"}
                httpx.post(server.url + path, json=[CAR] * 2, headers=headers, trust_env=False)
            server.post(path, json=CAR | {"km": "a secret"}, headers=traced(9))
            server.post("/models/secret/predict", json=CAR, headers=traced(10))
            server.post(path, json=CAR, headers=traced(11, is_sampled=False))
            version = server.get("/models/car-price").json()["version"]
            assert server.metric("noskew_fast_lane_requests_total") >= 6
            server.process.terminate()
            assert server.process.wait(10) == 0

    spans = spans_in(bodies)
    assert len(exports_in(bodies)) >= 2
    assert [int.from_bytes(span.trace_id) for span in spans] == list(range(1, 11))
    assert {span.parent_span_id.hex() for span in spans} == {PARENT}
    assert len({span.span_id for span in spans}) == 10
    assert all(0 < span.end_time_unix_nano - span.start_time_unix_nano < 10**10 for span in spans)
    assert attributes(spans[7]) == {
        "http.request.method": "POST",
        "http.route": "/models/{name}/predict",
        "http.response.status_code": 200,
        "noskew.model": "car-price",
        "noskew.version": version,
        "noskew.rows": 2,
        "noskew.request_id": "call-8",
    }
    assert not any(b"secret" in body for body in bodies)


def test_merged_requests_have_a_span_each_with_its_own_rows(monkeypatch):
    path, sizes = "/models/car-price/predict", [1, 2, 5, 9]
    headers = [b"traceparent: %b" % traced(size)["traceparent"].encode() for size in sizes]
    requests = [post(path, [CAR] * size, line) for size, line in zip(sizes, headers, strict=True)]
    with collector() as (url, bodies):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        with Server(SHIPPED) as server:
            server.post(path, json=[CAR] * 50, headers=traced(50, is_sampled=False))
            assert [answer.status for answer in together(server, requests)] == [200] * 4
            server.process.terminate()
            assert server.process.wait(10) == 0
    assert [attributes(span)["noskew.rows"] for span in spans_in(bodies)] == sizes


def test_a_collector_that_is_down_holds_up_neither_requests_nor_a_stop(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
    with Server(SHIPPED) as server:
        for number in range(1, 30):
            server.answer("car-price", CAR, headers=traced(number))
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(8) == 0


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "", "OTEL_SERVICE_NAME": "prices"},
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
    ],
)
def test_nothing_is_sent_unless_the_variables_ask_for_it(variables, monkeypatch):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    monkeypatch.setattr(os, "environ", endpoint | variables)
    assert tracing.from_environment() is None


def test_the_lane_remembers_one_head_for_all_traces():
    heads = HeadReader(Settings(), Access(Settings()))
    for number in range(3):
        head, _ = heads.read(
            b"POST /a HTTP/1.1\r\nHost: localhost\r\nTraceparent: 00-%d\r\ntracestate: a=%d\r\n"
            b"Content-Length: 2\r\n\r\n" % (number, number)
        )
        assert (head.headers[b"traceparent"], head.body_length) == (b"00-%d" % number, 2)
    assert len(heads.known) == 1
