"""HTTP as bytes on a socket, for what a client library would hide."""

import json
import socket
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from support import eventually


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes


def post(path, body, *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [
        b"POST %b HTTP/1.1" % path.encode(),
        b"Host: localhost",
        b"Content-Length: %d" % len(body),
    ]
    return b"\r\n".join([*lines, *headers, b"", body])


def get(path):
    return b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % path.encode()


def read_answers(connection, count=1):
    with connection.makefile("rb") as stream:
        answers = []
        for _ in range(count):
            status = int(stream.readline().split()[1])
            lines = iter(lambda: stream.readline().decode().strip(), "")
            headers = dict(line.split(": ", 1) for line in lines)
            answers.append(Answer(status, headers, stream.read(int(headers["content-length"]))))
        return answers


def ask(connection, request):
    connection.sendall(request)
    return read_answers(connection)[0]


@contextmanager
def arriving_together(server, requests, half_close=False):
    """Yields a connection for each request. The server stands still until all are sent."""
    connections = [server.connect() for _ in requests]
    try:
        for connection in connections:
            ask(connection, get("/health/live"))
        server.process.suspend()
        try:
            eventually(lambda: server.process.status() == psutil.STATUS_STOPPED)
            for connection, request in zip(connections, requests, strict=True):
                connection.sendall(request)
                if half_close:
                    connection.shutdown(socket.SHUT_WR)
        finally:
            server.process.resume()
        yield connections
    finally:
        for connection in connections:
            connection.close()


def together(server, requests):
    """The answers to requests that arrive in one turn of the server's loop."""
    with arriving_together(server, requests) as connections:
        return [read_answers(connection)[0] for connection in connections]
