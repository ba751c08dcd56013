"""Requests that meet in one turn of the server's loop share a call of the network, and nothing else."""

import http.client
import json
from contextlib import closing

import numpy as np
import psutil
import pytest

from support import MPG, Server, eventually

URL = "/models/auto-mpg/predict"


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
    request = b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (URL.encode(), len(rows), rows)
    with Server() as server:
        for _ in range(50):
            with server.connect() as connection:
                connection.sendall(request)
        assert {status for status, _ in at_once(server, [(URL, json.loads(rows))] * 20)} == {200}
