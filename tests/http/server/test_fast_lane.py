"""The fast lane takes plain requests, gives them FastAPI's replies, and defers all others."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import HOME, MPG, Server, eventually
from wire import ask, post, read_answers, together

URL = "/models/auto-mpg/predict"
KEY = b"X-API-Key: s3cret"
ROW = list(MPG.values())
TENSOR = {"name": "x", "shape": [1, 7], "datatype": "FP32", "data": ROW}
SETTINGS = {
    "api_key": "s3cret",
    "cors_origins": "https://app.example",
    "max_rows": 500,
    "max_body_bytes": 20_000,
}
PLAIN = [
    (URL, MPG),
    (URL, MPG | {"weight": 9000, "name": "a: b"}),
    (URL + "?version=1", [ROW] * 400),
    ("/models/homes/predict", HOME | {"age": None}),
    ("/models/sizes/predict", {"area": 50, "<img src=x>": "Köln"}),
    ("/v1/models/auto-mpg/versions/1:predict", {"instances": [MPG | {"weight": 9000}]}),
    ("/v2/models/auto-mpg/infer", {"id": "a", "inputs": [TENSOR]}),
]
REFUSED = [
    (URL, MPG | {"origin": 4}),
    (URL, MPG | {"colour": "red"}),
    (URL, [ROW] * 501),
    (URL, json.dumps(MPG).encode() + b" " * 20_000),
    (URL, b"{"),
    (URL + "?version=2", MPG),
    ("/v1/models/auto-mpg:predict", {"instances": [[1]]}),
]
HEADERS = [
    b"Accept: text/csv",
    b"Accept-Encoding: gzip",
    b"Content-Encoding: gzip",
    b"Content-Type: text/csv",
    b"Connection: close",
    b"Origin: https://app.example",
    b"X-API-Key: wrong",
    b"X-Forwarded-For: 192.0.2.1 ",
]


@pytest.fixture(scope="module")
def lane(models):
    with Server(models, **SETTINGS) as server:
        server.client.headers["x-api-key"] = "s3cret"
        for path, body in PLAIN:
            server.post(path, json=body).raise_for_status()
        yield server


def lane_count(server):
    return server.metric("noskew_fast_lane_requests_total")


def answer_of(server, request):
    with server.connect() as connection:
        answer = ask(connection, request)
    assert answer.headers.pop("date")
    return answer


def test_its_replies_are_those_of_fastapi(lane, models):
    before = lane_count(lane)
    with Server(models, fast_lane=False, **SETTINGS) as fastapi:

        @settings(max_examples=300)
        @given(st.sampled_from(PLAIN + REFUSED), st.lists(st.sampled_from(HEADERS), max_size=2))
        def check(call, headers):
            request = post(*call, KEY, b"X-Request-ID: same", *headers)
            assert answer_of(lane, request) == answer_of(fastapi, request)

        check()
        fastapi.client.headers["x-api-key"] = "s3cret"
        assert lane_count(fastapi) == 0
    assert lane_count(lane) > before + 20


@pytest.mark.parametrize(("path", "body"), PLAIN, ids=range(len(PLAIN)))
def test_it_takes_plain_requests_however_they_are_cut_after_the_head(lane, path, body):
    request, before = post(path, body, KEY), lane_count(lane)
    with lane.connect() as connection:
        whole = ask(connection, request)
        assert (whole.status, lane_count(lane)) == (200, before + 1)
        for packet in (
            request[: request.index(b"\r\n\r\n") + 4],
            request.partition(b"\r\n\r\n")[2][:9],
        ):
            connection.sendall(packet)
            lane.get("/health/live")
        in_pieces = ask(connection, request.partition(b"\r\n\r\n")[2][9:])
    assert in_pieces.body == whole.body
    assert in_pieces.headers["x-request-id"] != whole.headers["x-request-id"]


def test_it_writes_no_error(lane):
    before = lane_count(lane)
    requests = [post(path, body, KEY) for path, body in REFUSED] + [post(URL, MPG)]
    with lane.connect() as connection:
        statuses = [ask(connection, request).status for request in requests]
    assert statuses == [422, 422, 413, 413, 422, 404, 400, 401]
    assert lane_count(lane) == before


def test_a_request_with_too_many_rows_is_deferred_without_its_neighbours():
    with Server(max_rows=5) as server:
        server.post(URL, json=MPG)
        answers = together(server, [post(URL, [ROW] * size) for size in (1, 3, 6, 5, 2, 2)])
        assert [answer.status for answer in answers] == [200, 200, 413, 200, 200, 200]
        sizes = [len(json.loads(answer.body).get("predictions", [])) for answer in answers]
        assert (sizes, lane_count(server)) == ([1, 3, 0, 5, 2, 2], 5)


def test_a_draining_server_answers_and_closes():
    with (
        Server(shutdown_delay=2) as server,
        server.connect() as connection,
        server.connect() as late,
    ):
        request = post(URL, MPG)
        for each in (connection, connection, late):
            assert "connection" not in ask(each, request).headers
        server.process.terminate()
        eventually(lambda: server.get("/health/ready").headers.get("connection") == "close")
        answer = ask(connection, request)
        assert (answer.status, answer.headers["connection"], connection.recv(1)) == (
            200,
            "close",
            b"",
        )
        late.sendall(request[:-5])
        eventually(
            lambda: not any(each.status == "LISTEN" for each in server.process.net_connections())
        )
        late.sendall(request[-5:])
        assert read_answers(late)[0].status == 200
        assert server.process.wait(15) == 0
