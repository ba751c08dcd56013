import gzip
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from pages import encoded
from support import CAR, NOSKEW, SHIPPED, Server, eventually, needs
from wire import ask, post

URL = "/models/car-price/predict"
ROW = json.dumps(list(CAR.values())).encode()
MIB = 1 << 20


def head(length, *lines):
    return b"\r\n".join(
        [
            b"POST %b HTTP/1.1" % URL.encode(),
            b"Host: localhost",
            b"Content-Length: %d" % length,
            *lines,
            b"",
            b"",
        ]
    )


def rows(count, row=ROW):
    return b"[" + b",".join([row] * count) + b"]"


def test_the_default_limits(server):
    assert len(server.post(URL, content=rows(100_000)).json()["predictions"]) == 100_000
    csv = ",".join(CAR).encode() + (b"\n" + ROW[1:-1]) * 100_001
    for content, headers, status, words in [
        (rows(100_001), {}, 413, "100,000 rows (NOSKEW_MAX_ROWS)"),
        (csv, {"content-type": "text/csv"}, 413, "100,000 rows (NOSKEW_MAX_ROWS)"),
        (bytes(32 * MIB + 1), {}, 413, "33,554,432 bytes (NOSKEW_MAX_BODY_BYTES)"),
        (
            bytes(32 * MIB + 1),
            {"connection": "close"},
            413,
            "33,554,432 bytes (NOSKEW_MAX_BODY_BYTES)",
        ),
        (iter([bytes(MIB)] * 33), {}, 413, "33,554,432 bytes (NOSKEW_MAX_BODY_BYTES)"),
        (gzip.compress(bytes(33 * MIB)), {"content-encoding": "gzip"}, 413, "inflated"),
        (b"[" * 17 + b"]" * 17, {}, 422, "16 deep"),
        (b"[" * MIB + b"]" * MIB, {}, 422, "16 deep"),
        (
            b'{"km":%b}' % rows(300_000, b"1"),
            {},
            413,
            "250,000 JSON elements (NOSKEW_MAX_JSON_ELEMENTS)",
        ),
        (b"{}", {"x-long": "a" * 40_000}, 431, "32,768 bytes"),
    ]:
        reply = server.post(URL, content=content, headers=headers)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert server.answer("car-price", CAR, headers={"cookie": "a" * 20_000})["version"] == 1


def test_a_header_that_never_ends_is_refused(server):
    with server.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: " + b"a" * MIB)
        assert connection.recv(99).startswith(b"HTTP/1.1 431")


def test_slow_clients_meet_a_deadline(serve):
    with serve(SHIPPED, header_timeout=0.5, body_timeout=0.5, idle_timeout=0.5) as server:
        starts = {
            b"GET / HTTP/1.1\r\nHo": b"408",
            head(99) + b"[": b"408",
            b"": b"",
            b"GET / HTTP/1.1\r\n\r\n": b"200",
        }
        connections = {start: server.connect() for start in starts}
        for start, connection in connections.items():
            connection.sendall(start)
        for start, connection in connections.items():
            with connection, connection.makefile("rb") as reply:
                assert reply.read()[9:12] == starts[start]


def is_refused_at_once(server, length):
    with server.connect() as connection:
        connection.sendall(head(length, b"Expect: 100-continue"))
        return connection.recv(99).startswith(b"HTTP/1.1 503")


def test_a_full_budget_is_a_503_until_it_is_given_back(serve):
    with serve(SHIPPED, max_inflight_bytes=12 * MIB) as server:
        body = rows(1) + b" " * (2 * MIB)
        with server.connect() as hog:
            hog.sendall(head(3 * MIB) + b" " * (3 * MIB - 1))
            eventually(lambda: is_refused_at_once(server, len(body)))
            busy = server.post(URL, content=body)
            assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
            assert server.answer("car-price", CAR)["version"] == 2
        eventually(lambda: server.post(URL, content=body).status_code == 200)
        assert server.post(URL, content=body + b" " * (3 * MIB)).status_code == 413


@pytest.mark.slow
def test_requests_leave_no_memory_behind(serve):
    """The benchmark does the same with a million."""
    bodies = [rows(1), json.dumps(CAR | {"km": 1e6}).encode(), rows(2), b"[[1]]"]
    with serve() as server, server.connect() as connection:

        def memory_after(rounds):
            for body in bodies * rounds:
                ask(connection, post(URL, body))
            return server.process.memory_info().rss

        warm = memory_after(700)
        assert memory_after(1500) - warm < 300_000


def test_large_requests_give_their_memory_back_at_once(server):
    """Without a garbage collection, and while their connections stay open."""
    answered, refused = post(URL, rows(100_000)), post(URL, b'{"km":"%b"}' % (b"a" * 10 * MIB))
    with ExitStack() as stack:

        def memory_after(count):
            for request in [answered, refused] * count:
                ask(stack.enter_context(server.connect()), request)
            server.get("/health/live")
            return server.process.memory_info().rss

        warm = memory_after(2)
        assert memory_after(8) - warm < 40 * MIB


@needs("prlimit")
@pytest.mark.slow
def test_the_costliest_bodies_stay_under_a_gibibyte(seven):
    def filled(row):
        return rows(30 * MIB // (len(row) + 1), row)

    page, junk = Image.fromarray(seven.astype(np.uint8)), rows(20_000, b"[]")
    bodies = [
        (
            "/models/digits/predict",
            filled(json.dumps(seven[..., None].tolist(), separators=(",", ":")).encode()),
        ),
        ("/models/digits/predict", filled(b"[]")),
        (
            "/models/digits/predict",
            encoded(page.resize((4000, 4000), 0).convert("RGBA"), "WEBP", lossless=True, method=0),
        ),
        (
            "/models/digits/predict",
            encoded(
                page.resize((8000, 8000), 0).convert("RGB"), "JPEG", progressive=True, subsampling=0
            ),
        ),
        (
            "/v1/models/boston:predict",
            b"{%b}" % b",".join(b'"%d":%b' % (n, junk) for n in range(500)),
        ),
        (
            "/v2/models/digits/infer",
            b'{"inputs":[{"name":"x","datatype":"FP32","shape":[16000,784],"data":%b}]}'
            % rows(16000, json.dumps(seven.ravel().tolist(), separators=(",", ":"))[1:-1].encode()),
        ),
        (URL, b'{"km":"%b"}' % (b"a" * 30 * MIB + "😀".encode())),
        (
            URL,
            rows(
                100_000,
                json.dumps({key.upper(): str(value) for key, value in CAR.items()}).encode(),
            ),
        ),
    ]
    with Server(launcher=["prlimit", f"--as={1 << 30}", NOSKEW]) as server:

        def send(number):
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
            connection.request("POST", *bodies[number % len(bodies)])
            with connection.getresponse() as reply:
                return reply.status if reply.read() else None

        expected = [200, 422, 200, 200, 413, 200, 422, 200]
        assert [send(number) for number in range(len(bodies))] == expected
        with ThreadPoolExecutor(64) as pool:
            statuses = list(pool.map(send, range(64)))
        # Each gets its own answer or is told to try again, and not all are turned away.
        assert all(status in (expected[number % 8], 503) for number, status in enumerate(statuses))
        assert 200 in statuses
        assert server.answer("car-price", CAR)["version"] == 2
