"""Signals, stuck workers, sockets and the log pipe, on real servers."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from support import CAR, NOSKEW, SHIPPED, Server, environment, eventually, free_port

URL = "/models/car-price/predict"
BODY = json.dumps(CAR).encode()
NEW_CONNECTION = {"connection": "close"}

# SIGUSR1 blocks the event loop for good, as a deadlock would.
HANGS_ON_SIGUSR1 = """
import signal, time
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
"""
IMPATIENT = """
from noskew.http.server import supervisor
supervisor._HUNG_AFTER = 4
"""


def launcher(*snippets):
    """Runs the command after some code of the test's own."""
    return sys.executable, "-c", "\n".join([*snippets, "from noskew.cli.main import main; main()"])


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def request_in_flight(server):
    """Yields a connection whose request lacks only its body."""
    with server.connect() as connection:
        head = f"POST {URL} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        connection.sendall(f"{head}Content-Length: {len(BODY)}\r\n\r\n".encode())
        assert connection.recv(99).startswith(b"HTTP/1.1 100")
        yield connection


def wait_for_workers(server):
    for _ in range(3):
        server.get("/health/live", headers=NEW_CONNECTION)


def wait_until_draining(server):
    eventually(lambda: all(each.status != "LISTEN" for each in server.process.net_connections()))


@pytest.mark.parametrize("stuck_by", [signal.SIGSTOP, signal.SIGUSR1], ids=["stopped", "hung"])
def test_a_stuck_worker_is_passed_over_and_then_replaced(stuck_by):
    with Server(SHIPPED, "--workers", 2, launcher=launcher(HANGS_ON_SIGUSR1, IMPATIENT)) as server:
        wait_for_workers(server)
        stuck, healthy = server.process.children()
        stuck.send_signal(stuck_by)
        for _ in range(6):
            server.answer("car-price", CAR, headers=NEW_CONNECTION)
        assert not has_ended(stuck), "the answers had to wait for the replacement"
        eventually(lambda: has_ended(stuck) and len(set(server.process.children()) - {stuck}) == 2)
        assert not has_ended(healthy)


def test_workers_that_were_suspended_with_their_supervisor_are_kept():
    with Server(SHIPPED, "--workers", 2, launcher=launcher(IMPATIENT)) as server:
        wait_for_workers(server)
        workers = server.process.children()
        os.killpg(server.process.pid, signal.SIGSTOP)
        time.sleep(4.5)
        server.process.resume()
        time.sleep(0.2)
        os.killpg(server.process.pid, signal.SIGCONT)
        server.answer("car-price", CAR)
        assert server.process.children() == workers


@pytest.mark.parametrize(
    ("workers", "stuck_by"), [(1, signal.SIGUSR1), (2, signal.SIGUSR1), (2, signal.SIGSTOP)]
)
def test_shutdown_has_a_deadline(workers, stuck_by):
    hangs = launcher(HANGS_ON_SIGUSR1)
    with Server(SHIPPED, "--workers", workers, launcher=hangs, shutdown_timeout=1) as server:
        wait_for_workers(server)
        processes = server.process.children() or [server.process]
        processes[0].send_signal(stuck_by)
        time.sleep(0.2)
        server.process.terminate()
        assert server.process.wait(10) == 0
        eventually(lambda: all(map(has_ended, processes)))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT])
def test_a_signal_from_the_terminal_drains(workers, number):
    with Server(SHIPPED, "--workers", workers) as server, request_in_flight(server) as connection:
        os.killpg(server.process.pid, number)
        wait_until_draining(server)
        connection.sendall(BODY)
        assert b'"prediction"' in connection.makefile("rb").read()
        assert server.process.wait(15) == 0


def test_under_nohup_a_hangup_is_ignored():
    with Server(SHIPPED, launcher=("sh", "-c", 'trap "" HUP; exec "$@"', "sh", NOSKEW)) as server:
        server.process.send_signal(signal.SIGHUP)
        time.sleep(0.5)
        assert server.get("/health/ready").status_code == 200


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_ctrl_c_exits(workers):
    with Server(SHIPPED, "--workers", workers) as server, request_in_flight(server):
        children = server.process.children()
        os.killpg(server.process.pid, signal.SIGINT)
        wait_until_draining(server)
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(10) == 130
        eventually(lambda: all(map(has_ended, children)), 5)


@contextmanager
def piped_server(*arguments, **variables):
    """Yields a server whose log goes to a pipe that nobody reads yet, and a client."""
    port = free_port()
    process = subprocess.Popen(
        [NOSKEW, "serve", "--models", SHIPPED, "--port", str(port), *arguments],
        env=environment(**variables),
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=10)

    def is_up():
        with suppress(httpx.ConnectError):
            return client.get("/health/live").is_success

    with process, client:
        try:
            eventually(is_up, 60)
            yield process, client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_the_ipv6_wildcard_listens_on_both_stacks():
    with piped_server("--host", "::", NOSKEW_API_KEY="key") as (_, client):
        for host in ("127.0.0.1", "[::1]"):
            assert client.get(f"http://{host}:{client.base_url.port}/health/live").is_success


def test_more_clients_than_the_soft_limit_of_open_files_are_served():
    limited = ("sh", "-c", 'ulimit -Sn 64; exec "$@"', "sh", NOSKEW)
    with Server(SHIPPED, launcher=limited) as server, ExitStack() as stack:
        for _ in range(100):
            connection = stack.enter_context(server.connect())
            connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(999).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_blocked_log_pipe_stops_neither_requests_nor_the_exit(workers):
    with piped_server("--access-log", "--workers", workers) as (process, client):
        for _ in range(600):  # about twice the lines that a pipe holds
            assert client.post(URL, json=CAR).is_success
        process.terminate()
        assert process.wait(10) == 0
        lines = [json.loads(line) for line in process.stderr]
        assert 0 < sum(line.get("path") == URL for line in lines) < 600


def test_each_log_line_is_written_or_counted_as_dropped():
    program = """
import logging
from noskew.http.server import logs
logs.configure()
for number in range(15_000):
    logging.getLogger("noskew").info("line %d", number)
print(logs.dropped_lines(), flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        dropped = int(process.stdout.readline())
        written = [json.loads(line) for line in process.stderr.readlines()]
    assert dropped > 0
    assert len(written) + dropped == 15_000
