"""Requests that meet in one turn of the server's loop share a call of the network, and nothing else."""

import gzip
import http.client
import json
import socket
import struct
from contextlib import closing

import numpy as np
import psutil
import pytest

from support import MPG, Server, eventually

URL = "/models/auto-mpg/predict"


def raw(body, *headers):
    lines = [b"POST %b HTTP/1.1" % URL.encode(), b"Host: x", b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join([*lines, b"", body])


def call(connection):
    with closing(connection), connection.getresponse() as reply:
        return reply.status, reply.read()


def at_once(server, requests):
    """The server stands still until all are sent."""
    connections = [http.client.HTTPConnection("127.0.0.1", server.port, timeout=30) for _ in requests]
    for connection in connections:
        connection.request("GET", "/health/live")
        connection.getresponse().read()
    server.process.suspend()
    try:
        eventually(lambda: server.process.status() == psutil.STATUS_STOPPED)
        for connection, (path, body) in zip(connections, requests, strict=True):
            connection.request("POST", path, json.dumps(body).encode())
    finally:
        server.process.resume()
    return list(map(call, connections))


@pytest.mark.parametrize("sizes", [[1], [1, 2, 30], [400], [1, 7, 400, 900]])
@pytest.mark.parametrize("odd", [[], [{"horsepower": None}, {"weight": 9000}], [{"weight": 9000}, {"origin": 4}]])
def test_each_gets_the_reply_and_the_counts_that_it_would_get_alone(sizes, odd):
    random, requests = np.random.default_rng(0), []
    for number in range(40):
        records = [MPG | {"weight": int(x)} for x in random.integers(2000, 4000, sizes[number % len(sizes)])]
        if odd and number % 3:
            records[random.choice([0, -1, len(records) // 2])] |= odd[number % 3 - 1]
        rows = [list(record.values()) for record in records]
        shouted = [{key.upper(): value for key, value in record.items()} for record in records]  # read carefully
        ways = [(URL, rows), ("/v1/models/auto-mpg:predict", {"instances": rows}), (URL, records)]
        requests.append([*ways, ways[0], (URL, shouted) if len(sizes) > 1 else ways[1]][number % 5])

    def counts():
        return np.array([server.metric("noskew_rows_total"), server.metric("noskew_warnings_total")])

    with Server() as server:
        alone = [server.post(path, json=body) for path, body in requests]
        counted = counts()
        assert at_once(server, requests) == [(reply.status_code, reply.content) for reply in alone]
        assert counted[0] > 0 and (counted[1] > 0) == bool(odd)
        assert (counts() == 2 * counted).all()


def test_clients_that_leave_hold_up_no_other():
    rows = json.dumps([list(MPG.values())] * 400).encode()
    with Server() as server:
        for _ in range(50):
            with server.connect() as connection:
                connection.sendall(raw(rows))
        assert {status for status, _ in at_once(server, [(URL, json.loads(rows))] * 20)} == {200}


@pytest.mark.parametrize("count", [1, 400, 20_000])
def test_a_client_that_closes_its_own_side_still_gets_the_reply(count):
    request = raw(json.dumps([list(MPG.values())] * count).encode())
    with Server() as server:
        for _ in range(10):
            with server.connect() as connection, connection.makefile("rb") as reply:
                connection.sendall(request[:-9])
                assert server.get("/health/live").status_code == 200
                connection.sendall(request[-9:])
                connection.shutdown(socket.SHUT_WR)
                assert len(json.loads(reply.read().partition(b"\r\n\r\n")[2])["predictions"]) == count


def test_a_client_that_pipelines_and_leaves_causes_no_error():
    one = raw(json.dumps(MPG).encode())
    with Server() as server:
        for _ in range(20):
            with server.connect() as connection:
                connection.sendall(one + b"GET /health/live HTTP/1.1\r\n\r\n" + one * 2)
        eventually(lambda: server.metric("noskew_rows_total") >= 20)
        assert server.metric("noskew_requests_total", status="500") == 0


@pytest.mark.parametrize(("rows", "clients"), [(90_000, 6), (2000, 200)])
def test_a_shutdown_finishes_the_work_of_clients_that_left(rows, clients):
    text = json.dumps([list(MPG.values())] * rows).encode()
    request = raw(gzip.compress(text), b"Content-Encoding: gzip") if rows > 2000 else raw(text)
    with Server(access_log=1) as server:
        for _ in range(clients):
            with server.connect() as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # a reset
                connection.sendall(request)
                assert server.get("/health/live").status_code == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert sum(line.get("path") == URL for line in server.log()) == clients


def test_an_array_that_is_cut_short_is_refused_before_any_row_counts():
    with Server() as server:
        refusal = server.refusal("auto-mpg", json.dumps([list(MPG.values())] * 120_000)[:-5])
        assert (refusal[0]["type"], server.metric("noskew_rows_total")) == ("json_invalid", 0)
