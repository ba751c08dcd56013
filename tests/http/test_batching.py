"""Requests that wait at the same time share a call of the network, and nothing else."""

import gzip
import json
import socket
import struct

import numpy as np
import pytest

from support import MPG, SHIPPED, eventually
from wire import post, together

URL = "/models/auto-mpg/predict"
ROW = list(MPG.values())


@pytest.fixture(scope="module")
def server(serve):
    with serve(SHIPPED, access_log=1) as running:
        yield running


def test_requests_that_arrive_together_share_calls_of_the_network(server):
    for _ in range(3):
        server.answer("auto-mpg", [ROW] * 40)  # from which the server learns that a row is cheap
    before = server.metric("noskew_batches_total")
    assert {answer.status for answer in together(server, [post(URL, MPG)] * 40)} == {200}
    assert 1 <= server.metric("noskew_batches_total") - before <= 4


def test_a_light_request_passes_heavy_ones_that_came_before_it(server):
    heavy = post(URL, [["far", *ROW[1:]]] + [ROW] * 900, b"X-Request-ID: heavy")
    light = post(URL, MPG, b"X-Request-ID: light")
    together(server, [heavy] * 40 + [light])

    def order():
        ids = [line.get("request_id") for line in server.log()]
        return [each for each in ids if each in ("heavy", "light")]

    eventually(lambda: len(order()) == 41)
    assert order().index("light") < 10


@pytest.mark.parametrize("sizes", [[1], [1, 2, 30], [400], [1, 7, 400, 900]])
@pytest.mark.parametrize(
    "odd", [[], [{"horsepower": None}, {"weight": 9000}], [{"weight": 9000}, {"origin": 4}]]
)
def test_each_gets_the_reply_and_the_counts_that_it_would_get_alone(server, sizes, odd):
    random, requests = np.random.default_rng(0), []
    for number in range(40):
        weights = random.integers(2000, 4000, sizes[number % len(sizes)])
        records = [MPG | {"weight": int(weight)} for weight in weights]
        if odd and number % 3:
            records[random.choice([0, -1, len(records) // 2])] |= odd[number % 3 - 1]
        rows = [list(record.values()) for record in records]
        quoted = [record | {"cylinders": "4"} for record in records]  # for the general decoder
        ways = [(URL, rows), ("/v1/models/auto-mpg:predict", {"instances": rows}), (URL, records)]
        requests.append([*ways, ways[0], (URL, quoted)][number % 5])

    def counts():
        return np.array(
            [server.metric("noskew_rows_total"), server.metric("noskew_warnings_total")]
        )

    before = counts()
    alone = [server.post(path, json=body) for path, body in requests]
    counted = counts() - before
    merged = together(server, [post(path, body) for path, body in requests])
    assert [(each.status, each.body) for each in merged] == [
        (each.status_code, each.content) for each in alone
    ]
    assert counted[0] > 0
    assert (counted[1] > 0) == bool(odd)
    assert (counts() - before == 2 * counted).all()


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        (b"Accept: text/csv", {}),
        (b"Content-Type: application/x-ndjson", {}),
        (b"Accept: */*", {"weight": "much"}),
    ],
)
def test_requests_that_arrive_together_keep_their_ids_formats_and_errors(server, header, fields):
    def request(number, *headers, **fields):
        record = MPG | {"weight": 2000 + number, "_id": f"car {number}"} | fields
        return post(URL, record, b"X-Request-ID: %d" % number, b"Accept: */*", *headers)

    def said(answer):
        return answer.status, answer.headers["x-request-id"], answer.body

    requests = [request(number) for number in range(10)]
    requests[3] = request(3, header, **fields)
    alone = [said(together(server, [each])[0]) for each in requests]
    assert list(map(said, together(server, requests))) == alone
    assert json.loads(alone[5][2])["id"] == "car 5"


def test_clients_that_leave_hold_up_no_other(server):
    request = post(URL, [ROW] * 400)
    for _ in range(50):
        with server.connect() as connection:
            connection.sendall(request)
    assert {answer.status for answer in together(server, [request] * 20)} == {200}


@pytest.mark.parametrize(("rows", "clients"), [(90_000, 6), (2000, 200)])
def test_each_request_is_logged_once_though_its_client_left_before_a_shutdown(serve, rows, clients):
    text = json.dumps([ROW] * rows).encode()
    request = (
        post(URL, gzip.compress(text), b"Content-Encoding: gzip")
        if rows > 2000
        else post(URL, text)
    )
    with serve(access_log=1) as server:
        for _ in range(clients):
            with server.connect() as connection:
                reset_on_close = struct.pack("ii", 1, 0)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset_on_close)
                connection.sendall(request)
                assert server.get("/health/live").status_code == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert sum(line.get("path") == URL for line in server.log()) == clients


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (json.dumps([ROW] * 120_000)[:-5], "json_invalid"),
        (json.dumps([ROW] * 5000 + [["far", *ROW[1:]]]), "not_a_number"),
    ],
    ids=["cut short", "bad at row 5,000"],
)
def test_no_row_of_a_refused_request_counts(serve, text, code):
    with serve() as server:
        assert server.refusal("auto-mpg", text)[0]["type"] == code
        assert server.metric("noskew_rows_total") == 0
        assert server.get("/models/auto-mpg/drift").json()["rows"] == 0
