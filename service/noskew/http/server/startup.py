"""Starts uvicorn: alone, or as workers that are handed their connections."""

import asyncio
import logging
import os
import socket
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn

from noskew.errors import NoskewError
from noskew.http import app
from noskew.http.server import logs, supervisor
from noskew.http.server.protocol import Protocol
from noskew.http.server.settings import Settings, cpu_quota
from noskew.http.service import Service
from noskew.http.traffic import Board
from noskew.registry import models_folder

_BACKLOG = 2048

log = logging.getLogger("noskew")


class _Server(uvicorn.Server):
    def __init__(self, service: Service, channel: socket.socket | None) -> None:
        Protocol.settings = settings = service.settings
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
        self._service, self._channel, self._parent = service, channel, os.getppid()
        self._chores: set[asyncio.Task[object]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._chores.add(asyncio.create_task(self._patrol()))
        if self._channel:
            asyncio.get_running_loop().add_reader(self._channel, self._receive, self._channel)

    def _receive(self, channel: socket.socket) -> None:
        """Take the connections that the supervisor has dealt, and post counts when another worker asks."""
        loop = asyncio.get_running_loop()
        for connection in supervisor.dealt(channel):
            if connection is None:
                self._service.post()
            else:
                task = loop.create_task(self._adopt(connection))
                self._chores.add(task)
                task.add_done_callback(self._chores.discard)

    async def _adopt(self, connection: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Protocol(self.config, self.server_state, self.lifespan.state), connection
            )

    async def _patrol(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            now = asyncio.get_running_loop().time()
            for connection in list(self.server_state.connections):
                if isinstance(connection, Protocol):
                    connection.patrol(now)
            if self._channel and os.getppid() != self._parent:
                self.should_exit = True

    async def _wait_tasks_to_complete(self) -> None:
        await self._service.capacity.pace()  # behind the requests that have no task yet
        await super()._wait_tasks_to_complete()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again, so a clean stop exits with 0."""
        self.should_exit = self._service.draining = True


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise NoskewError(f"cannot listen on {settings.host} port {settings.port}: {reason}") from None


def serve(settings: Settings) -> None:
    logs.configure()
    root, listener = Path(models_folder(settings.models)).absolute(), _listen(settings)
    quota = cpu_quota() or 1
    count = settings.workers or quota
    threads = max(1, quota // count)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    log.info("listening on %s", url, extra={"fields": {"url": url, "workers": count, "threads": threads}})
    if count == 1:
        _Server(Service(settings, root, threads), None).run([listener])
        return

    def work(board: Board, channel: socket.socket) -> None:
        _Server(Service(settings, root, threads, board), channel).run([])

    supervisor.Supervisor(listener, count, work).run(settings.shutdown_delay)
