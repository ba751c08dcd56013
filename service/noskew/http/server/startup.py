"""Starts uvicorn: alone, or as workers that a supervisor hands their connections."""

import asyncio
import logging
import os
import resource
import signal
import socket
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn

from noskew.errors import NoskewError
from noskew.http import app
from noskew.http.server import logs
from noskew.http.server.protocol import Protocol
from noskew.http.server.settings import Settings, cpu_quota
from noskew.http.server.signals import STOP_SIGNALS, Shutdown
from noskew.http.server.supervisor import Channel, Supervisor
from noskew.http.service import Service
from noskew.http.traffic import Board
from noskew.registry import served_folders

_BACKLOG = 2048
_CHECK_INTERVAL = 0.25  # seconds between heartbeats, and between checks of connections' deadlines
_EXIT_GRACE = 1.0  # seconds that a process gets to exit by itself, after the shutdown timeout
_MACOS_MAX_OPEN_FILES = 10_240  # macOS reports no hard limit, but may refuse more than this

log = logging.getLogger("noskew")


class _Server(uvicorn.Server):
    """One process that answers requests. It has a channel if it is one of several workers."""

    def __init__(self, service: Service, channel: Channel | None) -> None:
        settings = service.settings
        Protocol.settings = settings
        config = uvicorn.Config(
            app.create(service),
            loop="uvloop",
            http=Protocol,
            ws="none",
            lifespan="on",
            interface="asgi3",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=settings.shutdown_timeout,
            timeout_lame_duck=settings.shutdown_delay,
        )
        super().__init__(config)
        self.server_state.connections = service.connections
        self._service = service
        self._channel = channel
        self._parent_pid = os.getppid()
        self._shutdown = Shutdown(_exit_deadline(settings), self._drain)
        self._background_tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn's own, this raises no signal again, so a clean stop exits with 0."""
        self._shutdown.listen([signal.SIGTERM] if self._channel else STOP_SIGNALS)
        yield

    def _drain(self) -> None:
        self.should_exit = True
        self._service.draining = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._start_task(self._check_periodically())
        if self._channel:
            loop = asyncio.get_running_loop()
            loop.add_reader(self._channel.receiver, self._read_channel, self._channel)

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    def _read_channel(self, channel: Channel) -> None:
        for connection in channel.receive():
            if connection is None:
                self._service.post()
            else:
                self._start_task(self._serve_connection(connection))

    async def _serve_connection(self, connection: socket.socket) -> None:
        def create_protocol() -> Protocol:
            return Protocol(self.config, self.server_state, self.lifespan.state)

        with suppress(OSError):  # the client has left already
            await asyncio.get_running_loop().connect_accepted_socket(create_protocol, connection)

    async def _check_periodically(self) -> None:
        while True:
            if self._channel:
                self._channel.beat()
                if os.getppid() != self._parent_pid:  # the supervisor was killed
                    self._shutdown.begin()
            now = asyncio.get_running_loop().time()
            for connection in list(self.server_state.connections):
                if isinstance(connection, Protocol):
                    connection.patrol(now)
            await asyncio.sleep(_CHECK_INTERVAL)

    async def _wait_tasks_to_complete(self) -> None:
        # Requests that wait for their turn have no task yet, so queue up behind them first.
        await self._service.capacity.pace()
        await super()._wait_tasks_to_complete()


def _exit_deadline(settings: Settings) -> float:
    return settings.shutdown_delay + settings.shutdown_timeout + _EXIT_GRACE


def _raise_open_file_limit() -> None:
    """Each connection is an open file, and the usual soft limit is only 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MACOS_MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _listen(host: str, port: int) -> socket.socket:
    is_ipv6 = ":" in host
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            backlog=_BACKLOG,
            dualstack_ipv6=is_ipv6 and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise NoskewError(f"cannot listen on {host} port {port}: {reason}") from None


def serve(settings: Settings) -> None:
    logs.configure()
    _raise_open_file_limit()
    root, fallback = served_folders(settings.models)
    listener = _listen(settings.host, settings.port)
    cpus = cpu_quota() or 1
    workers = settings.workers or cpus
    threads = max(1, cpus // workers)

    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    fields = {"url": url, "workers": workers, "threads": threads}
    log.info("listening on %s", url, extra={"fields": fields})

    def run_worker(board: Board | None, channel: Channel | None) -> None:
        service = Service(settings, root.absolute(), threads, board)
        service.registry.fall_back_to(fallback)
        _Server(service, channel).run([] if channel else [listener])

    if workers == 1:
        run_worker(None, None)
    else:
        supervisor = Supervisor(listener, workers, run_worker)
        supervisor.run(settings.shutdown_delay, _exit_deadline(settings) + _EXIT_GRACE)
