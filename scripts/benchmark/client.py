"""Sends single requests, and has wrk send many."""

import http.client
import json
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from bodies import BINARY_HEADER, Request

_START_TIMEOUT = 120  # seconds


class RefusedError(ConnectionError):
    """A reply other than 200."""


def ask(port: int, request: Request) -> np.ndarray:
    """The network's outputs, flat, whatever the format of the reply."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", request.path, request.body, request.headers)
        reply = connection.getresponse()
        body = reply.read()
    if reply.status != 200:
        raise RefusedError(f"{request.path} answered {reply.status}: {body[:300]!r}")
    json_length = reply.getheader(BINARY_HEADER)
    if json_length:
        return np.frombuffer(body, "<f4", offset=int(json_length))
    document = json.loads(body)
    if "outputs" in document:
        return np.ravel(document["outputs"][0]["data"])
    key = next(key for key in ("probabilities", "predictions", "prediction") if key in document)
    return np.ravel(document[key])


def wait_until_answered(port: int, request: Request) -> None:
    deadline = time.monotonic() + _START_TIMEOUT
    while True:
        try:
            ask(port, request)
            return
        except (OSError, http.client.HTTPException):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _on_the_wire(request: Request) -> bytes:
    headers = {"Host": "localhost", "Content-Length": str(len(request.body)), **request.headers}
    lines = [f"POST {request.path} HTTP/1.1", *map(": ".join, headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + request.body


def load(port: int, requests: list[Request], connections: int, seconds: int) -> dict[str, float]:
    """Requests a second as "rate", and the "median" and "p99" of their latency in ms."""
    script = Path(__file__).with_name("load.lua")
    with tempfile.NamedTemporaryFile() as file:
        for whole in map(_on_the_wire, requests):
            file.write(b"%d\n%b" % (len(whole), whole))
        file.flush()
        command = ["wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}s"]
        command += ["--timeout=30s", f"--script={script}", f"http://127.0.0.1:{port}"]
        output = subprocess.check_output([*command, "--", file.name], text=True)
    measures: dict[str, float] = json.loads(output.splitlines()[-1])
    failed = measures.pop("failed")
    if failed:
        raise RefusedError(f"{failed} requests to {requests[0].path} failed")
    ask(port, requests[0])  # returns once the server has worked off what wrk left behind
    return measures
