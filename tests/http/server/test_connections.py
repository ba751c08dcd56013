"""What one connection does with pipelining, upgrades, half-closes and requests that are no HTTP."""

import json
import socket
import subprocess
from contextlib import suppress

import pytest

from support import MPG, SHIPPED, eventually, needs
from wire import arriving_together, ask, get, post, read_answers

URL = "/models/auto-mpg/predict"
ROW = list(MPG.values())
UPGRADE = b"Connection: Upgrade, HTTP2-Settings", b"Upgrade: h2c", b"HTTP2-Settings: AAMAAABk"


@pytest.fixture(scope="module")
def server(serve):
    with serve(SHIPPED, access_log=1, header_timeout=1, body_timeout=1) as running:
        running.answer("auto-mpg", MPG)  # from now on, the fast lane knows the route
        yield running


def test_an_offer_of_http2_is_ignored_and_the_connection_goes_on(server):
    request = post(URL, MPG, *UPGRADE)
    expected = server.post(URL, json=MPG).content
    chunked = request.partition(b"Content-Length")[0] + b"\r\n".join(
        [*UPGRADE, b"Transfer-Encoding: chunked"]
    )
    body = json.dumps(MPG).encode()
    with server.connect() as connection:
        assert ask(connection, request).body == expected
        connection.sendall(request[: -len(body)])
        server.get("/health/live")  # so that the body is a packet of its own
        assert ask(connection, body).body == expected
        assert (
            ask(connection, chunked + b"\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)).body
            == expected
        )
        connection.sendall(request * 3)
        assert [answer.body for answer in read_answers(connection, 3)] == [expected] * 3


@needs("curl")
def test_curl_asking_for_http2_gets_a_prediction(server):
    command = ["curl", "-sS", "--noproxy", "*", "--http2", server.url + URL, "-d", json.dumps(MPG)]
    assert json.loads(subprocess.check_output(command)) == server.answer("auto-mpg", MPG)


@pytest.mark.parametrize("in_one_packet", [True, False])
def test_pipelined_requests_are_answered_in_order(server, in_one_packet):
    sizes = [2000, 1, 400, 1, 0, 3, 1]
    requests = [post(URL, [ROW] * size) for size in sizes]
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for packet in [b"".join(requests)] if in_one_packet else requests:
            connection.sendall(packet)
        answers = read_answers(connection, len(sizes))
    assert [len(json.loads(each.body).get("predictions", [])) for each in answers] == sizes


def test_a_client_that_pipelines_and_leaves_causes_no_error(server):
    request, before = post(URL, MPG), server.metric("noskew_requests_total", model="auto-mpg")
    for _ in range(20):
        with server.connect() as connection:
            connection.sendall(request + get("/health/live") + request * 2)
    eventually(lambda: server.metric("noskew_requests_total", model="auto-mpg") >= before + 20)
    assert server.metric("noskew_requests_total", status="500") == 0


def test_a_client_that_never_reads_is_not_read_from_either(serve):
    """Its replies fill the socket, and then its requests must wait in the kernel."""
    burst = post(URL, [ROW] * 100) * 100
    with serve() as server, server.connect() as connection:
        server.answer("auto-mpg", [ROW] * 100)
        memory, sent = server.process.memory_info().rss, 0
        connection.settimeout(2)
        with suppress(TimeoutError):
            while sent < 200e6:
                connection.sendall(burst)
                sent += len(burst)
        assert sent < 100e6
        assert server.process.memory_info().rss - memory < 30e6
        assert server.answer("auto-mpg", MPG)["version"] == 1


@pytest.mark.parametrize("count", [1, 400, 20_000])
def test_a_client_that_closes_its_own_side_still_gets_the_reply(server, count):
    request = post(URL, [ROW] * count)
    for _ in range(4):
        with server.connect() as connection:
            connection.sendall(request[:-9])
            assert server.get("/health/live").status_code == 200
            connection.sendall(request[-9:])
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                head, _, body = stream.read().partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200 OK")
        assert len(json.loads(body)["predictions"]) == count


def test_clients_that_close_their_side_while_their_requests_wait_get_whole_replies(server):
    request = post(URL, [MPG] * 600)  # over the 64 KiB at which uvicorn pauses reading
    with arriving_together(server, [request] * 12, half_close=True) as connections:
        starts = [connection.makefile("rb").readline() for connection in connections]
    assert starts == [b"HTTP/1.1 200 OK\r\n"] * 12


def test_the_body_of_a_refused_request_does_not_count_towards_the_next_head(server):
    request = post("/nope", bytes(100_000))
    with server.connect() as connection:
        assert ask(connection, request).status == 404
        connection.sendall(b"GET /health/live HTTP/1.1\r\nHo")
        server.get("/health/live")
        assert ask(connection, b"st: localhost\r\n\r\n").status == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 no HTTP\r\n\r\n", 400),
        (b"CONNECT localhost:80 HTTP/1.1\r\n\r\n", 400),
        (post(URL, MPG, b"Content-Length: 3"), 400),
        (b"POST %b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n" % URL.encode(), 400),
        (b"GET / HTTP/1.1\r\nHo", 408),
        (post(URL, MPG)[:-5], 408),
        (post(URL, MPG, b"X: " + b"a" * 40_000), 431),
    ],
    ids=["no HTTP", "CONNECT", "two lengths", "bad chunk", "slow head", "slow body", "long head"],
)
def test_a_request_that_the_connection_refuses_has_an_id_and_counts_once(server, sent, status):
    before = server.metric("noskew_requests_total", status=str(status))
    with server.connect() as connection:
        answer = ask(connection, sent)
        assert (answer.status, connection.recv(1)) == (status, b"")
    assert json.loads(answer.body)["detail"]
    request_id = answer.headers["x-request-id"]
    logged = eventually(
        lambda: [line for line in server.log() if line.get("request_id") == request_id]
    )
    assert [line["status"] for line in logged] == [status]
    assert server.metric("noskew_requests_total", status=str(status)) == before + 1


def test_requests_before_a_broken_one_are_answered(server):
    with server.connect() as connection:
        connection.sendall(post(URL, MPG) * 2 + b"no HTTP\r\n\r\n")
        assert [answer.status for answer in read_answers(connection, 2)] == [200, 200]
        assert connection.recv(1) == b""
